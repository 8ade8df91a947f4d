//! Moments, precision factors and Mahalanobis distances of Gaussian components.

use clfast_core::gaussian;
use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;

use crate::call_context::CallContext;
use crate::matrix::{
    InputArray2, InputArray3, InputArrayDyn, Matrix, as_slice, into_numpy, into_numpy_1d,
    with_matrix,
};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<GaussianMoments>()?;
    module.add_function(wrap_pyfunction!(compute_gaussian_moments, module)?)?;
    module.add_function(wrap_pyfunction!(compute_precision_cholesky, module)?)?;
    module.add_function(wrap_pyfunction!(compute_squared_mahalanobis, module)?)
}

/// The total weight, mean and scatter matrix of each component.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct GaussianMoments {
    total_weights: Py<PyAny>,
    means: Py<PyAny>,
    scatters: Py<PyAny>,
}

/// Returns the moments for each column of `responsibilities`. Without `is_full`, `scatters`
/// contains only the diagonals.
#[pyfunction]
pub fn compute_gaussian_moments(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    responsibilities: InputArray2<f64>,
    is_full: bool,
) -> PyResult<GaussianMoments> {
    let n_components = responsibilities.shape()[1];
    let responsibilities = as_slice(&responsibilities)?;
    with_matrix!(x, x => {
        let moments = context.run(py, |context| {
            gaussian::compute_moments(context, &x, responsibilities, n_components, is_full)
        })?;
        let full_shape = [n_components, x.n_columns(), x.n_columns()];
        let diagonal_shape = &full_shape[..2];
        let scatter_shape = if is_full { &full_shape } else { diagonal_shape };
        Ok(GaussianMoments {
            total_weights: into_numpy_1d(py, moments.total_weights),
            means: into_numpy(py, moments.means, diagonal_shape)?,
            scatters: into_numpy(py, moments.scatters, scatter_shape)?,
        })
    })
}

/// Returns, for each covariance matrix, the upper triangular `U` for which `U Uᵀ` is its inverse.
#[pyfunction]
pub fn compute_precision_cholesky(
    py: Python,
    context: &CallContext,
    covariances: InputArray3<f64>,
) -> PyResult<Py<PyAny>> {
    let shape = covariances.shape();
    let covariances = as_slice(&covariances)?;
    let factors = context
        .run(py, |context| gaussian::compute_precision_cholesky(context, covariances, shape[2]))?;
    into_numpy(py, factors, shape)
}

/// Returns the squared Mahalanobis distance of each sample from each mean. `precision_cholesky`
/// contains the triangular factors or their diagonals.
#[pyfunction]
pub fn compute_squared_mahalanobis(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    means: InputArray2<f64>,
    precision_cholesky: InputArrayDyn<f64>,
) -> PyResult<Py<PyAny>> {
    let n_components = means.shape()[0];
    let means = as_slice(&means)?;
    let precision_cholesky = as_slice(&precision_cholesky)?;
    with_matrix!(x, x => {
        let distances = context.run(py, |context| {
            gaussian::compute_squared_mahalanobis(context, &x, means, precision_cholesky)
        })?;
        into_numpy(py, distances, [x.n_rows(), n_components])
    })
}
