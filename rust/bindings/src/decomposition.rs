//! Truncated SVD and FastICA.

use clfast_core::decomposition::fastica::{self, Contrast};
use clfast_core::decomposition::{self, CenteredMatrix, Centering, Solver, Tolerances};
use pyo3::prelude::*;

use crate::call_context::{CallContext, create_option_error};
use crate::matrix::{
    InputArray1, InputArray2, Matrix, as_optional_slice, as_slice, into_numpy, with_matrix,
};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Svd>()?;
    module.add_class::<FastIcaFit>()?;
    module.add_function(wrap_pyfunction!(compute_svd, module)?)?;
    module.add_function(wrap_pyfunction!(fit_fastica, module)?)
}

/// The `SvdSettings` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct SvdSettings {
    n_components: usize,
    variance_ratio: Option<f64>,
    center: bool,
    solver: String,
    tol: f64,
    relaxed_tol: f64,
    seed: u64,
}

/// A truncated SVD. `right_vectors` has the shape `(n_features, n_components)`, and `mean` is empty
/// without centering.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct Svd {
    singular_values: Py<PyAny>,
    right_vectors: Py<PyAny>,
    mean: Py<PyAny>,
    sum_of_squares: f64,
}

/// Returns the truncated SVD of `x`. With `row_scales`, row `i` is centered by subtracting
/// `row_scales[i] * mean`.
#[pyfunction]
#[pyo3(signature = (context, x, settings, row_scales=None))]
pub fn compute_svd(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    settings: SvdSettings,
    row_scales: Option<InputArray1<f64>>,
) -> PyResult<Svd> {
    let SvdSettings { n_components, variance_ratio, center, solver, tol, relaxed_tol, seed } =
        settings;
    let solver = match &*solver {
        "auto" => Solver::Auto,
        "full_svd" => Solver::FullSvd,
        "gram" => Solver::Gram,
        "lanczos" => Solver::Lanczos,
        name => return Err(create_option_error("solver", name)),
    };
    let tolerances = Tolerances { strict: tol, relaxed: relaxed_tol };
    let settings =
        decomposition::SvdSettings { n_components, variance_ratio, solver, tolerances, seed };
    let centering = match as_optional_slice(&row_scales)? {
        Some(row_scales) => Centering::RowScales(row_scales),
        None if center => Centering::Mean,
        None => Centering::None,
    };
    with_matrix!(x, x => {
        let (svd, mean) = context.run(py, |context| {
            let a = CenteredMatrix::new(context, x, centering)?;
            Ok((decomposition::compute_svd(context, &a, settings)?, a.mean))
        })?;
        let n_means = mean.len();
        Ok(Svd {
            singular_values: into_numpy(py, svd.singular_values, n_components)?,
            right_vectors: into_numpy(py, svd.right_vectors, [x.n_columns(), n_components])?,
            mean: into_numpy(py, mean, n_means)?,
            sum_of_squares: svd.sum_of_squares,
        })
    })
}

/// The `FastIcaSettings` of the stub. `alpha` applies only to `fun="logcosh"`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct FastIcaSettings {
    fun: String,
    alpha: f64,
    is_parallel: bool,
    max_iter: usize,
    tol: f64,
}

/// The orthogonal unmixing matrix, and the convergence status of its iteration.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct FastIcaFit {
    unmixing: Py<PyAny>,
    n_iter: usize,
    converged: bool,
}

/// Runs FastICA on the whitened `x`, starting from the unmixing matrix `w_init`.
#[pyfunction]
pub fn fit_fastica(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    w_init: InputArray2<f64>,
    settings: FastIcaSettings,
) -> PyResult<FastIcaFit> {
    let FastIcaSettings { fun, alpha, is_parallel, max_iter, tol } = settings;
    let contrast = match &*fun {
        "logcosh" => Contrast::LogCosh(alpha),
        "exp" => Contrast::Exp,
        "cube" => Contrast::Cube,
        name => return Err(create_option_error("fun", name)),
    };
    let settings = fastica::FastIcaSettings { contrast, is_parallel, max_iter, tol };
    let w_init = as_slice(&w_init)?;
    with_matrix!(x, x => {
        let fit = context.run(py, |context| fastica::fit_fastica(context, &x, w_init, settings))?;
        Ok(FastIcaFit {
            unmixing: into_numpy(py, fit.unmixing, [x.n_columns(); 2])?,
            n_iter: fit.n_iter,
            converged: fit.converged,
        })
    })
}
