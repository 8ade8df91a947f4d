//! Fuzzy ART.

use clfast_core::cluster::fuzzy_art::FuzzyArt;
use clfast_core::runtime::memory;
use pyo3::prelude::*;

use crate::call_context::{CallContext, to_py_err};
use crate::matrix::{
    InputArray1, InputArrayDyn, Matrix, as_slice, into_numpy, into_numpy_1d, with_matrix,
};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<FuzzyArtFit>()?;
    module.add_function(wrap_pyfunction!(fit_fuzzy_art, module)?)?;
    module.add_function(wrap_pyfunction!(predict_fuzzy_art, module)?)
}

/// The `FuzzyArtModel` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct FuzzyArtModel<'py> {
    feature_minima: InputArray1<'py, f64>,
    feature_ranges: InputArray1<'py, f64>,
    weights: InputArrayDyn<'py, f64>,
    alpha: f64,
}

impl FuzzyArtModel<'_> {
    fn to_core(&self) -> PyResult<FuzzyArt<'_>> {
        Ok(FuzzyArt {
            feature_minima: as_slice(&self.feature_minima)?,
            feature_ranges: as_slice(&self.feature_ranges)?,
            alpha: self.alpha,
            weights: memory::collect(as_slice(&self.weights)?.iter().copied())
                .map_err(to_py_err)?,
        })
    }
}

/// The category of each sample, and the updated weights.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct FuzzyArtFit {
    labels: Py<PyAny>,
    weights: Py<PyAny>,
}

/// Makes one training pass over `x`, starting from `model`.
#[pyfunction]
pub fn fit_fuzzy_art(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    model: FuzzyArtModel,
    vigilance: f64,
    learning_rate: f64,
) -> PyResult<FuzzyArtFit> {
    let mut model = model.to_core()?;
    let labels = context.run(
        py,
        |context| with_matrix!(x, x => model.partial_fit(context, &x, vigilance, learning_rate)),
    )?;
    let n_columns = 2 * model.feature_minima.len();
    let shape = [model.weights.len() / n_columns, n_columns];
    Ok(FuzzyArtFit {
        labels: into_numpy_1d(py, labels),
        weights: into_numpy(py, model.weights, shape)?,
    })
}

/// Returns the category of each sample.
#[pyfunction]
pub fn predict_fuzzy_art(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    model: FuzzyArtModel,
) -> PyResult<Py<PyAny>> {
    let model = model.to_core()?;
    let labels = context.run(py, |context| with_matrix!(x, x => model.predict(context, &x)))?;
    Ok(into_numpy_1d(py, labels))
}
