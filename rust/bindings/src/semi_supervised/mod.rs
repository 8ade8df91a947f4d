//! Label spreading, the transductive SVM and semi-supervised naive Bayes.

mod naive_bayes;

use clfast_core::semi_supervised;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::call_context::CallContext;
use crate::matrix::{
    InputArray1, Matrix, MatrixView, as_slice, into_numpy, into_numpy_1d, with_matrix,
};
use crate::optim::Stopping;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    naive_bayes::register(module)?;
    module.add_class::<SpreadingFit>()?;
    module.add_class::<TransductiveFit>()?;
    module.add_function(wrap_pyfunction!(spread_labels, module)?)?;
    module.add_function(wrap_pyfunction!(fit_transductive, module)?)
}

/// The result of `spread_labels`. `distributions` has the shape `(n_samples, n_classes)`.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct SpreadingFit {
    distributions: Py<PyAny>,
    n_iterations: usize,
    converged: bool,
}

/// Runs label spreading on the normalized adjacency matrix `graph`.
#[pyfunction]
pub fn spread_labels(
    py: Python,
    context: &CallContext,
    graph: &Matrix,
    labels: InputArray1<i64>,
    n_classes: usize,
    alpha: f64,
    stopping: Stopping,
) -> PyResult<SpreadingFit> {
    let MatrixView::F64(graph) = graph.view() else {
        return Err(PyTypeError::new_err("graph has dtype float32, but must have dtype float64"));
    };
    let labels = as_slice(&labels)?;
    let fit = context.run(py, |context| {
        semi_supervised::spread_labels(context, &graph, labels, n_classes, alpha, stopping.into())
    })?;
    Ok(SpreadingFit {
        distributions: into_numpy(py, fit.distributions, [labels.len(), n_classes])?,
        n_iterations: fit.n_iterations,
        converged: fit.converged,
    })
}

/// The stub's `TransductiveSettings`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct TransductiveSettings {
    alpha: f64,
    unlabelled_weight: f64,
    class_priors: Vec<f64>,
    max_switches: usize,
    seed: u64,
}

/// The SVM of one output. The last element of `weights` is the intercept.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct TransductiveFit {
    weights: Py<PyAny>,
    n_epochs: usize,
    converged: bool,
}

/// Fits a transductive SVM for each output.
#[pyfunction]
pub fn fit_transductive(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    labels: InputArray1<i64>,
    settings: TransductiveSettings,
    stopping: Stopping,
) -> PyResult<Vec<TransductiveFit>> {
    let settings = semi_supervised::TransductiveSettings {
        alpha: settings.alpha,
        unlabelled_weight: settings.unlabelled_weight,
        class_priors: &settings.class_priors,
        max_switches: settings.max_switches,
        seed: settings.seed,
    };
    let labels = as_slice(&labels)?;
    let fits = context.run(py, |context| {
        with_matrix!(x, x => {
            semi_supervised::fit_transductive(context, x, labels, settings, stopping.into())
        })
    })?;
    let fits = fits.into_iter().map(|fit| TransductiveFit {
        weights: into_numpy_1d(py, fit.weights),
        n_epochs: fit.n_epochs,
        converged: fit.converged,
    });
    Ok(fits.collect())
}
