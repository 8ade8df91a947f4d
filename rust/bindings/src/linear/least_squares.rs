//! Ordinary least squares, ridge regression and the elastic net.

use clfast_core::linear::lasso;
use clfast_core::linear::ridge::{self, RegressionProblem};
use clfast_core::matrix;
use clfast_core::optim::coordinate_descent::Penalty;
use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;

use super::{ElasticNetPenalty, LinearFit};
use crate::call_context::CallContext;
use crate::matrix::{InputArray1, InputArray2, Matrix, as_slice, into_numpy, with_matrix};
use crate::optim::Stopping;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<LassoFit>()?;
    module.add_class::<RidgeFit>()?;
    module.add_function(wrap_pyfunction!(fit_ridge, module)?)?;
    module.add_function(wrap_pyfunction!(compute_leave_one_out_residuals, module)?)?;
    module.add_function(wrap_pyfunction!(fit_lasso, module)?)
}

/// The `RegressionTargets` of the stub. `y` has shape `(n_samples, n_targets)`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct RegressionTargets<'py> {
    y: InputArray2<'py, f64>,
    sample_weights: InputArray1<'py, f64>,
    fit_intercept: bool,
}

impl RegressionTargets<'_> {
    fn to_problem<'a, T>(&'a self, x: matrix::Matrix<'a, T>) -> PyResult<RegressionProblem<'a, T>> {
        Ok(RegressionProblem {
            x,
            y: as_slice(&self.y)?,
            sample_weights: as_slice(&self.sample_weights)?,
            fit_intercept: self.fit_intercept,
        })
    }
}

/// A fit of all targets. `rank` and `singular_values` are set only by a direct solve with
/// `alpha=0`.
#[pyclass(frozen, get_all, module = "clfast._core")]
struct RidgeFit {
    solution: Py<LinearFit>,
    rank: Option<usize>,
    singular_values: Option<Vec<f64>>,
}

/// Fits ridge regression, or ordinary least squares if `alpha=0`.
#[pyfunction]
fn fit_ridge(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    targets: RegressionTargets,
    alpha: f64,
    stopping: Stopping,
) -> PyResult<RidgeFit> {
    with_matrix!(x, x => {
        let problem = targets.to_problem(x)?;
        let (solution, rank_info) =
            context.run(py, |context| ridge::fit(context, &problem, alpha, stopping.into()))?;
        Ok(RidgeFit {
            solution: Py::new(py, LinearFit::new(py, solution)?)?,
            rank: rank_info.as_ref().map(|info| info.rank),
            singular_values: rank_info.map(|info| info.singular_values),
        })
    })
}

/// Returns the weighted residuals of ridge regression, of shape `(n_samples, n_targets, n_alphas)`.
#[pyfunction]
fn compute_leave_one_out_residuals(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    targets: RegressionTargets,
    alphas: Vec<f64>,
) -> PyResult<Py<PyAny>> {
    with_matrix!(x, x => {
        let problem = targets.to_problem(x)?;
        let residuals = context
            .run(py, |context| ridge::compute_leave_one_out_residuals(context, &problem, &alphas))?;
        into_numpy(py, residuals, [x.n_rows(), targets.y.shape()[1], alphas.len()])
    })
}

/// The elastic-net fit of one target.
#[pyclass(frozen, get_all, module = "clfast._core")]
struct LassoFit {
    solution: Py<LinearFit>,
    duality_gap: f64,
}

/// Returns one elastic-net fit per target. With `positive`, the weights are non-negative.
#[pyfunction]
#[pyo3(signature = (context, x, targets, penalty, stopping, *, positive, initial_weights=None))]
fn fit_lasso(
    context: &CallContext,
    x: &Matrix,
    targets: RegressionTargets,
    penalty: ElasticNetPenalty,
    stopping: Stopping,
    positive: bool,
    initial_weights: Option<InputArray2<f64>>,
) -> PyResult<Vec<LassoFit>> {
    let py = targets.y.py();
    let penalty = Penalty { l1: penalty.l1, l2: penalty.l2, positive };
    let initial_weights = initial_weights.as_ref().map(|array| as_slice(array)).transpose()?;
    with_matrix!(x, x => {
        let problem = targets.to_problem(x)?;
        let fits = context.run(py, |context| {
            lasso::fit(context, &problem, penalty, stopping.into(), initial_weights)
        })?;
        let convert_fit = |lasso::Fit { solution, duality_gap }| {
            Ok(LassoFit { solution: Py::new(py, LinearFit::new(py, solution)?)?, duality_gap })
        };
        fits.into_iter().map(convert_fit).collect()
    })
}
