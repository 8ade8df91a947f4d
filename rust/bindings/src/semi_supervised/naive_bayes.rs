//! Semi-supervised naive Bayes, in memory and on shards. Values that Dask pickles are dicts.

use clfast_core::runtime::memory;
use clfast_core::semi_supervised::naive_bayes::{self as core, EmSettings, Parameters, Statistics};
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::call_context::{CallContext, Callback, to_py_err};
use crate::matrix::{InputArray1, Matrix, as_slice, into_numpy, into_numpy_1d, with_matrix};
use crate::optim::Stopping;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<MixtureFit>()?;
    module.add_function(wrap_pyfunction!(compute_length_scales, module)?)?;
    module.add_function(wrap_pyfunction!(fit_mixture, module)?)?;
    module.add_function(wrap_pyfunction!(fit_mixture_shards, module)?)?;
    module.add_function(wrap_pyfunction!(sum_mixture_shard, module)?)
}

/// The stub's `MixtureSettings`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct MixtureSettings {
    n_classes: usize,
    components_per_class: usize,
    alpha: f64,
    document_length: Option<f64>,
    seed: u64,
    unlabelled_weights: Vec<f64>,
    stopping: Stopping,
}

impl MixtureSettings {
    fn as_core(&self) -> EmSettings<'_> {
        let Self { n_classes, components_per_class, alpha, document_length, seed, .. } = *self;
        EmSettings {
            mixture: core::MixtureSettings {
                n_classes,
                components_per_class,
                alpha,
                document_length,
                seed,
            },
            unlabelled_weights: &self.unlabelled_weights,
            stopping: self.stopping.into(),
        }
    }
}

/// A fitted mixture. `feature_log_probs` has the shape `(n_features, n_components)`.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct MixtureFit {
    feature_log_probs: Py<PyAny>,
    component_log_priors: Py<PyAny>,
    unlabelled_weight: f64,
    objectives: Vec<f64>,
    converged: bool,
}

impl MixtureFit {
    fn new(py: Python, fit: core::MixtureFit) -> PyResult<Self> {
        let Parameters { feature_log_probs, component_log_priors } = fit.parameters;
        let n_components = component_log_priors.len();
        let shape = [feature_log_probs.len() / n_components, n_components];
        Ok(Self {
            feature_log_probs: into_numpy(py, feature_log_probs, shape)?,
            component_log_priors: into_numpy_1d(py, component_log_priors),
            unlabelled_weight: fit.unlabelled_weight,
            objectives: fit.objectives,
            converged: fit.converged,
        })
    }
}

/// Returns the factor that scales each sample to the sum `document_length`, or 1 without it.
#[pyfunction]
pub fn compute_length_scales(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    document_length: Option<f64>,
) -> PyResult<Py<PyAny>> {
    let scales = context.run(
        py,
        |context| with_matrix!(x, x => core::compute_length_scales(context, &x, document_length)),
    )?;
    Ok(into_numpy_1d(py, scales))
}

/// Runs EM for each of the unlabelled weights in `settings`, and returns the best fit.
#[pyfunction]
pub fn fit_mixture(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    labels: InputArray1<i64>,
    settings: MixtureSettings,
) -> PyResult<MixtureFit> {
    let labels = as_slice(&labels)?;
    let fit = context.run(
        py,
        |context| with_matrix!(x, x => core::fit_mixture(context, x, labels, settings.as_core())),
    )?;
    MixtureFit::new(py, fit)
}

/// The stub's `MixtureQuery`. Its arrays are one-dimensional.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct MixtureQuery<'py> {
    unlabelled_weight: f64,
    parameters: Option<ParameterArrays<'py>>,
    totals: Option<StatisticArrays<'py>>,
}

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct ParameterArrays<'py> {
    feature_log_probs: Bound<'py, PyAny>,
    component_log_priors: Bound<'py, PyAny>,
}

impl<'py> ParameterArrays<'py> {
    fn new(py: Python<'py>, parameters: &Parameters) -> PyResult<Self> {
        Ok(Self {
            feature_log_probs: copy_to_numpy(py, &parameters.feature_log_probs)?,
            component_log_priors: copy_to_numpy(py, &parameters.component_log_priors)?,
        })
    }

    fn into_core(self) -> PyResult<Parameters> {
        Ok(Parameters {
            feature_log_probs: copy_from_numpy(&self.feature_log_probs)?,
            component_log_priors: copy_from_numpy(&self.component_log_priors)?,
        })
    }
}

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct StatisticArrays<'py> {
    feature_counts: Bound<'py, PyAny>,
    component_counts: Bound<'py, PyAny>,
}

impl<'py> StatisticArrays<'py> {
    fn new(py: Python<'py>, statistics: &Statistics) -> PyResult<Self> {
        Ok(Self {
            feature_counts: copy_to_numpy(py, &statistics.feature_counts)?,
            component_counts: copy_to_numpy(py, &statistics.component_counts)?,
        })
    }

    fn into_core(self) -> PyResult<Statistics> {
        Ok(Statistics {
            feature_counts: copy_from_numpy(&self.feature_counts)?,
            component_counts: copy_from_numpy(&self.component_counts)?,
        })
    }
}

/// The stub's `MixtureSums`. Its arrays are one-dimensional.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct MixtureSums<'py> {
    feature_counts: Bound<'py, PyAny>,
    component_counts: Bound<'py, PyAny>,
    log_likelihood: f64,
    n_correct: usize,
}

fn copy_to_numpy<'py>(py: Python<'py>, values: &[f64]) -> PyResult<Bound<'py, PyAny>> {
    let values = memory::collect(values.iter().copied()).map_err(to_py_err)?;
    Ok(PyArray1::from_vec(py, values).into_any())
}

fn copy_from_numpy(array: &Bound<PyAny>) -> PyResult<Vec<f64>> {
    let array: InputArray1<f64> = array.extract()?;
    memory::collect(as_slice(&array)?.iter().copied()).map_err(to_py_err)
}

/// Runs one pass over the shard `x`, which follows `n_preceding_labelled` labelled samples.
#[pyfunction]
pub fn sum_mixture_shard<'py>(
    py: Python<'py>,
    context: &CallContext,
    x: &Matrix,
    labels: InputArray1<i64>,
    n_preceding_labelled: usize,
    settings: MixtureSettings,
    query: MixtureQuery,
) -> PyResult<MixtureSums<'py>> {
    let labels = as_slice(&labels)?;
    let settings = settings.as_core().mixture;
    let parameters = query.parameters.map(ParameterArrays::into_core).transpose()?;
    let totals = query.totals.map(StatisticArrays::into_core).transpose()?;
    let query = core::ShardQuery {
        unlabelled_weight: query.unlabelled_weight,
        parameters: parameters.as_ref(),
        totals: totals.as_ref(),
    };
    let sums = context.run(py, |context| {
        with_matrix!(x, x => {
            core::sum_mixture_shard(context, x, labels, n_preceding_labelled, settings, query)
        })
    })?;
    Ok(MixtureSums {
        feature_counts: PyArray1::from_vec(py, sums.statistics.feature_counts).into_any(),
        component_counts: PyArray1::from_vec(py, sums.statistics.component_counts).into_any(),
        log_likelihood: sums.log_likelihood,
        n_correct: sums.n_correct,
    })
}

/// Runs `fit_mixture` on shards. `sum_shards(query)` returns the sum of `sum_mixture_shard` over
/// them.
#[pyfunction]
#[pyo3(signature = (context, sum_shards, settings, *, n_labelled, n_unlabelled))]
pub fn fit_mixture_shards(
    py: Python,
    context: &CallContext,
    sum_shards: Py<PyAny>,
    settings: MixtureSettings,
    n_labelled: usize,
    n_unlabelled: usize,
) -> PyResult<MixtureFit> {
    let callback = Callback::new(sum_shards);
    let result = context.run(py, |context| {
        let shards = core::Shards {
            sum_shards: &|query| callback.invoke(|function| call_sum_shards(function, query)),
            n_labelled,
            n_unlabelled,
        };
        core::fit_mixture_shards(context, shards, settings.as_core())
    });
    MixtureFit::new(py, callback.propagate_error(result)?)
}

fn call_sum_shards(
    sum_shards: &Bound<PyAny>,
    query: core::ShardQuery,
) -> PyResult<core::ShardSums> {
    let py = sum_shards.py();
    let query = MixtureQuery {
        unlabelled_weight: query.unlabelled_weight,
        parameters: query
            .parameters
            .map(|parameters| ParameterArrays::new(py, parameters))
            .transpose()?,
        totals: query.totals.map(|totals| StatisticArrays::new(py, totals)).transpose()?,
    };
    let MixtureSums { feature_counts, component_counts, log_likelihood, n_correct } =
        sum_shards.call1((query,))?.extract()?;
    let statistics = StatisticArrays { feature_counts, component_counts }.into_core()?;
    Ok(core::ShardSums { statistics, log_likelihood, n_correct })
}
