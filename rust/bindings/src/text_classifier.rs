//! The kernels that train `TextClassifier`.

use clfast_core::runtime::memory;
use clfast_core::text_classifier::{self as core, Labels};
use numpy::PyUntypedArrayMethods;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::call_context::{CallContext, Callback, to_py_err};
use crate::matrix::{
    InputArray1, InputArray2, InputArray3, Matrix, MatrixView, as_slice, into_numpy, into_numpy_1d,
};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<BalancedEm>()?;
    module.add_class::<BalancedScores>()?;
    module.add_class::<RidgeSolver>()?;
    module.add_class::<WeightsAndBias>()?;
    module.add_function(wrap_pyfunction!(diffuse_labels, module)?)?;
    module.add_function(wrap_pyfunction!(balance_scores, module)?)?;
    module.add_function(wrap_pyfunction!(fit_combination, module)?)
}

/// The weights and bias of a linear model.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct WeightsAndBias {
    weights: Py<PyAny>,
    bias: Py<PyAny>,
}

fn get_f32_view(matrix: &Matrix) -> PyResult<clfast_core::matrix::Matrix<'_, f32>> {
    match matrix.view() {
        MatrixView::F32(view) => Ok(view),
        MatrixView::F64(_) => {
            Err(PyTypeError::new_err("X has dtype float64, but must have dtype float32"))
        }
    }
}

fn copy_matrix(py: Python, values: &[f32], n_columns: usize) -> PyResult<Py<PyAny>> {
    let copy = memory::collect(values.iter().copied()).map_err(to_py_err)?;
    into_numpy(py, copy, [values.len() / n_columns, n_columns])
}

/// A Python object with the attributes of the stub's `Batch`.
#[derive(FromPyObject)]
pub struct Batch<'py> {
    matrix: PyRef<'py, Matrix>,
    transposed_matrix: PyRef<'py, Matrix>,
}

impl Batch<'_> {
    fn get_view(&self) -> PyResult<core::Batch<'_>> {
        Ok(core::Batch {
            features: get_f32_view(&self.matrix)?,
            transpose: get_f32_view(&self.transposed_matrix)?,
        })
    }
}

/// A Python object with the attributes of the stub's `BalanceSettings`.
#[derive(FromPyObject)]
pub struct BalanceSettings {
    priors: Vec<f64>,
    damping: f64,
    n_iterations: usize,
}

impl BalanceSettings {
    fn get_view(&self) -> core::BalanceSettings<'_> {
        let Self { ref priors, damping, n_iterations } = *self;
        core::BalanceSettings { priors, damping, n_iterations }
    }
}

/// Returns the label mass of each class at each sample.
#[pyfunction]
pub fn diffuse_labels(
    py: Python,
    context: &CallContext,
    graph: &Matrix,
    codes: InputArray1<i64>,
    n_classes: usize,
    alpha: f32,
    n_steps: usize,
) -> PyResult<Py<PyAny>> {
    let graph = get_f32_view(graph)?;
    let labels = Labels { codes: as_slice(&codes)?, n_classes };
    let mass =
        context.run(py, |context| core::diffuse_labels(context, &graph, labels, alpha, n_steps))?;
    into_numpy(py, mass, [graph.n_rows(), n_classes])
}

/// The result of `balance_scores`.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct BalancedScores {
    responsibilities: Py<PyAny>,
    offsets: Py<PyAny>,
}

/// Returns responsibilities whose means are close to the priors, and the logit offsets.
#[pyfunction]
pub fn balance_scores(
    py: Python,
    context: &CallContext,
    scores: InputArray2<f32>,
    codes: InputArray1<i64>,
    settings: BalanceSettings,
) -> PyResult<BalancedScores> {
    let shape = [scores.shape()[0], scores.shape()[1]];
    let labels = Labels { codes: as_slice(&codes)?, n_classes: shape[1] };
    let scores = as_slice(&scores)?;
    let (responsibilities, offsets) = context.run(py, |context| {
        let mut values = memory::collect(scores.iter().copied())?;
        let offsets = core::balance_scores(context, &mut values, labels, settings.get_view())?;
        Ok((values, offsets))
    })?;
    Ok(BalancedScores {
        responsibilities: into_numpy(py, responsibilities, shape)?,
        offsets: into_numpy_1d(py, offsets),
    })
}

/// EM for a mixture of multinomials, one batch at a time.
#[pyclass(module = "clfast._core")]
pub struct BalancedEm(core::BalancedEm);

#[pymethods]
impl BalancedEm {
    #[new]
    fn new(n_features: usize, n_classes: usize, smoothing: f32) -> PyResult<Self> {
        core::BalancedEm::new(n_features, n_classes, smoothing).map(Self).map_err(to_py_err)
    }

    fn add_counts(
        &mut self,
        py: Python,
        context: &CallContext,
        batch: Batch,
        responsibilities: InputArray2<f32>,
    ) -> PyResult<()> {
        let batch = batch.get_view()?;
        let responsibilities = as_slice(&responsibilities)?;
        context.run(py, |context| self.0.add_counts(context, batch, responsibilities))
    }

    fn update_weights(&mut self, py: Python, context: &CallContext) -> PyResult<()> {
        context
            .run(py, |context| context.with_persistent_workers(|| self.0.update_weights(context)))
    }

    fn compute_responsibilities(
        &mut self,
        py: Python,
        context: &CallContext,
        batch: Batch,
        codes: InputArray1<i64>,
        settings: Option<BalanceSettings>,
    ) -> PyResult<Py<PyAny>> {
        let batch = batch.get_view()?;
        let codes = as_slice(&codes)?;
        let settings = settings.as_ref().map(BalanceSettings::get_view);
        let responsibilities = context
            .run(py, |context| self.0.compute_responsibilities(context, batch, codes, settings))?;
        into_numpy(py, responsibilities, [codes.len(), self.0.bias.len()])
    }

    /// Returns a copy of the parameters.
    fn get_parameters(&self, py: Python) -> PyResult<WeightsAndBias> {
        let weights = copy_matrix(py, &self.0.weights, self.0.bias.len())?;
        Ok(WeightsAndBias { weights, bias: into_numpy_1d(py, self.0.bias.clone()) })
    }
}

/// Early-stopped ridge regression, one batch at a time.
#[pyclass(module = "clfast._core")]
pub struct RidgeSolver(core::RidgeSolver);

#[pymethods]
impl RidgeSolver {
    #[new]
    fn new(n_features: usize, n_classes: usize, penalty: f32) -> PyResult<Self> {
        core::RidgeSolver::new(n_features, n_classes, penalty).map(Self).map_err(to_py_err)
    }

    fn add_targets(
        &mut self,
        py: Python,
        context: &CallContext,
        batch: Batch,
        targets: InputArray2<f32>,
    ) -> PyResult<()> {
        let batch = batch.get_view()?;
        let targets = as_slice(&targets)?;
        context.run(py, |context| self.0.add_targets(context, batch, targets))
    }

    /// Runs up to `n_steps` steps. Each calls `read_batches()`, which yields `(batch, codes)`.
    fn solve(
        &mut self,
        py: Python,
        context: &CallContext,
        read_batches: Py<PyAny>,
        n_steps: usize,
    ) -> PyResult<()> {
        let callback = Callback::new(read_batches);
        let result = context.run(py, |context| {
            self.0.solve(context, n_steps, |visitor| {
                callback.invoke(|read_batches| visit_batches(read_batches, visitor))?
            })
        });
        callback.propagate_error(result)
    }

    fn get_weights(&self, py: Python) -> PyResult<Py<PyAny>> {
        copy_matrix(py, self.0.weights(), self.0.n_classes())
    }
}

/// Calls `visitor` without the GIL on each item of `read_batches()`. The outer error is a Python
/// exception, and the inner one is from `visitor`.
fn visit_batches(
    read_batches: &Bound<PyAny>,
    visitor: core::BatchVisitor,
) -> PyResult<clfast_core::Result<()>> {
    for item in read_batches.call0()?.try_iter()? {
        let (batch, codes): (Batch, InputArray1<i64>) = item?.extract()?;
        let batch = batch.get_view()?;
        let codes = as_slice(&codes)?;
        if let Err(error) = read_batches.py().detach(|| visitor(batch, codes)) {
            return Ok(Err(error));
        }
    }
    Ok(Ok(()))
}

/// A Python object with the attributes of the stub's `CombinationPrior`.
#[derive(FromPyObject)]
pub struct CombinationPrior {
    median_weights: Vec<f64>,
    log_weight_stds: Vec<f64>,
    log_prior_std: f64,
    bias_std: f64,
    bias_coupling: f64,
}

/// Returns the maximum a posteriori weight of each model, and the bias of each class.
#[pyfunction]
#[pyo3(signature = (context, *, labelled_scores, codes, pool_scores, labelled_fractions, prior))]
pub fn fit_combination(
    context: &CallContext,
    labelled_scores: InputArray3<f32>,
    codes: InputArray1<u32>,
    pool_scores: InputArray3<f32>,
    labelled_fractions: Vec<f64>,
    prior: CombinationPrior,
) -> PyResult<WeightsAndBias> {
    let py = codes.py();
    let scores = core::ValidationScores {
        labelled: as_slice(&labelled_scores)?,
        codes: as_slice(&codes)?,
        pool: as_slice(&pool_scores)?,
        labelled_fractions: &labelled_fractions,
    };
    let prior = core::CombinationPrior {
        median_weights: &prior.median_weights,
        log_weight_stds: &prior.log_weight_stds,
        log_prior_std: prior.log_prior_std,
        bias_std: prior.bias_std,
        bias_coupling: prior.bias_coupling,
    };
    let combination = context.run(py, |context| core::fit_combination(context, scores, prior))?;
    Ok(WeightsAndBias {
        weights: into_numpy_1d(py, combination.weights),
        bias: into_numpy_1d(py, combination.bias),
    })
}
