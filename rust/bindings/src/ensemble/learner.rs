//! Adapts a Python object that implements the stub's `Learner` protocol to the [`Learner`] trait.

use clfast_core::Result;
use clfast_core::ensemble::{ArtificialSamples, Learner, TrainingSet};
use clfast_core::runtime::{Context, memory};
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::call_context::{Callback, to_py_err};
use crate::matrix::{InputArray2, as_slice, into_numpy, into_numpy_1d};

impl Learner for Callback {
    type Member = Py<PyAny>;

    fn fit(&self, _: &Context, training_set: &TrainingSet) -> Result<Py<PyAny>> {
        self.invoke(|learner| {
            let py = learner.py();
            let arguments = (
                PyArray1::from_slice(py, training_set.labels),
                PyArray1::from_slice(py, training_set.weights),
                training_set.weights_are_counts,
                training_set.features.map(|features| PyArray1::from_slice(py, features)),
                training_set.artificial.map(|samples| to_python(py, samples)).transpose()?,
                training_set.seed,
            );
            learner.call_method1("fit", arguments).map(Bound::unbind)
        })
    }

    fn predict_proba(
        &self,
        _: &Context,
        members: &[&Py<PyAny>],
        artificial: Option<&ArtificialSamples>,
    ) -> Result<Vec<f64>> {
        self.invoke(|learner| {
            let artificial =
                artificial.map(|samples| to_python(learner.py(), samples)).transpose()?;
            let result = learner.call_method1("predict_proba", (members.to_vec(), artificial))?;
            let probabilities: InputArray2<f64> = result.extract()?;
            memory::collect(as_slice(&probabilities)?.iter().copied()).map_err(to_py_err)
        })
    }
}

/// Copies `samples` to a dense array, or to the `(data, indices, indptr)` of a SciPy CSR matrix.
pub fn to_python(py: Python, samples: &ArtificialSamples) -> PyResult<Py<PyAny>> {
    let copy_values = |values: &[f64]| memory::collect(values.iter().copied()).map_err(to_py_err);
    let matrix = match samples {
        ArtificialSamples::Dense { values, shape } => {
            return into_numpy(py, copy_values(values)?, *shape);
        }
        ArtificialSamples::Sparse(matrix) => matrix.view(),
    };
    let mut indices = memory::with_capacity(matrix.values().len()).map_err(to_py_err)?;
    let mut indptr = memory::zeroed::<i64>(matrix.n_rows() + 1).map_err(to_py_err)?;
    for (row, row_end) in indptr[1..].iter_mut().enumerate() {
        matrix.row(row).for_each(|column, _| indices.push(column as i64));
        *row_end = indices.len() as i64;
    }
    let data = copy_values(matrix.values())?;
    let arrays = (into_numpy_1d(py, data), into_numpy_1d(py, indices), into_numpy_1d(py, indptr));
    Ok(arrays.into_pyobject(py)?.into_any().unbind())
}
