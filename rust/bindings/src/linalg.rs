//! Matrix products and row reductions that several estimators use.

use clfast_core::linalg::moments::{self, ReferencePoint};
use clfast_core::linalg::{self, WeightMatrix};
use clfast_core::runtime::memory;
use clfast_core::simd::Float;
use clfast_core::{Error, ensure, matrix};
use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;

use crate::call_context::CallContext;
use crate::matrix::{
    FloatArray, InputArray1, InputArray2, Matrix, as_optional_slice, as_slice, into_numpy,
    with_matrix,
};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<TopClasses>()?;
    module.add_function(wrap_pyfunction!(apply_affine, module)?)?;
    module.add_function(wrap_pyfunction!(compute_column_means, module)?)?;
    module.add_function(wrap_pyfunction!(compute_squared_distances, module)?)?;
    module.add_function(wrap_pyfunction!(find_top_classes, module)?)
}

/// Returns `(x - origin) @ weights + bias` in float64.
#[pyfunction]
#[pyo3(signature = (context, x, weights, bias, origin=None))]
pub fn apply_affine(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    weights: FloatArray,
    bias: InputArray1<f64>,
    origin: Option<InputArray1<f64>>,
) -> PyResult<Py<PyAny>> {
    let bias = as_slice(&bias)?;
    let origin = as_optional_slice(&origin)?.unwrap_or_default();
    with_matrix!(x, x => match &weights {
        FloatArray::F32(array) => compute_scores(py, context, x, origin, as_slice(array)?, bias),
        FloatArray::F64(array) => compute_scores(py, context, x, origin, as_slice(array)?, bias),
    })
}

fn compute_scores<T: Float, U: Float>(
    py: Python,
    context: &CallContext,
    x: matrix::Matrix<T>,
    origin: &[f64],
    weights: &[U],
    bias: &[f64],
) -> PyResult<Py<PyAny>> {
    let n_outputs = bias.len();
    let scores = context.run(py, |context| {
        let weights = WeightMatrix::new(weights, x.n_columns(), n_outputs)?;
        let mut scores =
            memory::zeroed::<f64>(memory::checked_element_count(x.n_rows(), n_outputs)?)?;
        linalg::apply_affine(context, &x, origin, weights, bias, &mut scores, |_, _| ())?;
        if let Some(index) = scores.iter().position(|score| score.is_nan()) {
            return Err(Error::Invalid(format!(
                "X is so large that the scores of row {} overflow to NaN; scale X",
                index / n_outputs
            )));
        }
        Ok(scores)
    })?;
    into_numpy(py, scores, [x.n_rows(), n_outputs])
}

/// Returns the mean of each column of `x`.
#[pyfunction]
pub fn compute_column_means(py: Python, context: &CallContext, x: &Matrix) -> PyResult<Py<PyAny>> {
    with_matrix!(x, x => {
        let means = context.run(py, |context| moments::compute_mean(context, &x))?;
        into_numpy(py, means, x.n_columns())
    })
}

/// Returns the squared Euclidean distance of each row of `x` from `point`.
#[pyfunction]
pub fn compute_squared_distances(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    point: InputArray1<f64>,
) -> PyResult<Py<PyAny>> {
    let point = as_slice(&point)?;
    with_matrix!(x, x => {
        let distances = context.run(py, |context| {
            ensure!(
                point.len() == x.n_columns(),
                "point has length {}, but X has n_features={}",
                point.len(),
                x.n_columns()
            );
            let point = ReferencePoint::new(point);
            moments::map_rows(context, &x, |row| point.squared_distance(&x.row(row), 1.0))
        })?;
        into_numpy(py, distances, x.n_rows())
    })
}

/// The most probable class of each sample, and its probability.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct TopClasses {
    indices: Py<PyAny>,
    probabilities: Py<PyAny>,
}

/// Returns the argmax of each row of `logits`, and its softmax probability.
#[pyfunction]
pub fn find_top_classes(
    py: Python,
    context: &CallContext,
    logits: InputArray2<f64>,
) -> PyResult<TopClasses> {
    let n_classes = logits.shape()[1].max(1);
    let logits = as_slice(&logits)?;
    let (indices, probabilities) =
        context.run(py, |_| Ok(linalg::argmax_with_probability(logits, n_classes)))?;
    let n_samples = indices.len();
    Ok(TopClasses {
        indices: into_numpy(py, indices, n_samples)?,
        probabilities: into_numpy(py, probabilities, n_samples)?,
    })
}
