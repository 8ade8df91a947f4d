//! Ensembles of trees or of Python estimators.

mod learner;

use clfast_core::ensemble::{self, SampleGenerator, Targets, TreeLearner, TreeSettings};
use clfast_core::runtime::Random;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use self::learner::to_python;
use crate::call_context::{CallContext, Callback, to_py_err};
use crate::matrix::{InputArray1, Matrix, as_slice, into_numpy_1d, with_matrix};
use crate::tree::{C45Settings, CartSettings, Tree, WeightedLabels};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<AdaBoostFit>()?;
    module.add_class::<DecorateFit>()?;
    module.add_class::<Subsample>()?;
    module.add_function(wrap_pyfunction!(fit_bagging, module)?)?;
    module.add_function(wrap_pyfunction!(draw_subsample, module)?)?;
    module.add_function(wrap_pyfunction!(fit_adaboost, module)?)?;
    module.add_function(wrap_pyfunction!(fit_decorate, module)?)?;
    module.add_function(wrap_pyfunction!(generate_artificial_samples, module)?)
}

/// The stub's `TreeLearner` dictionary, or an object that implements its `Learner` protocol.
pub enum BaseLearner {
    Tree { x: Py<Matrix>, n_categories: Vec<u32>, settings: TreeSettings },
    Python(Py<PyAny>),
}

impl<'py> FromPyObject<'_, 'py> for BaseLearner {
    type Error = PyErr;

    fn extract(learner: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if !learner.is_instance_of::<PyDict>() {
            return Ok(Self::Python(learner.to_owned().unbind()));
        }
        let settings = learner.get_item("settings")?;
        let settings = if settings.contains("max_features")? {
            TreeSettings::Cart(settings.extract::<CartSettings>()?.into())
        } else {
            TreeSettings::C45(settings.extract::<C45Settings>()?.into())
        };
        let x = learner.get_item("x")?.extract()?;
        let n_categories = learner.get_item("n_categories")?.extract()?;
        Ok(Self::Tree { x, n_categories, settings })
    }
}

/// Evaluates `$body` with `$learner` bound to the core learner for `$base_learner`. `$body` returns
/// `(members, metadata)`, and the members are converted to Python objects.
macro_rules! with_learner {
    (
        $py:expr, $call_context:expr, $base_learner:expr, $labels:expr,
        |$context:ident, $learner:ident, $targets:ident| $body:expr
    ) => {{
        let n_classes = $labels.n_classes;
        let labels = as_slice(&$labels.labels)?;
        let weights = as_slice(&$labels.weights)?;
        let $targets = Targets::new(labels, n_classes, weights).map_err(to_py_err)?;
        match $base_learner {
            BaseLearner::Python(object) => {
                let callback = Callback::new(object);
                let result = $call_context.run($py, |$context| {
                    let $learner = &callback;
                    $body
                });
                callback.propagate_error(result)?
            }
            BaseLearner::Tree { x, n_categories, settings } => {
                let (trees, metadata): (Vec<_>, _) = with_matrix!(x.get(), x => {
                    $call_context.run($py, |$context| {
                        let $learner =
                            &TreeLearner::new($context, x, &n_categories, n_classes, settings)?;
                        $context.with_persistent_workers(|| $body)
                    })
                })?;
                let to_object = |tree| Ok(Py::new($py, Tree(tree))?.into_any());
                (trees.into_iter().map(to_object).collect::<PyResult<Vec<_>>>()?, metadata)
            }
        }
    }};
}

/// See [`ensemble::BaggingSettings`]. `clfast.ensemble._bootstrap` maps these names to the keys in
/// model files.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct BaggingSettings {
    max_samples: usize,
    bootstrap: bool,
    max_features: usize,
    n_features: usize,
    bootstrap_features: bool,
    seed: u64,
}

impl From<BaggingSettings> for ensemble::BaggingSettings {
    fn from(settings: BaggingSettings) -> Self {
        Self {
            max_samples: settings.max_samples,
            bootstrap: settings.bootstrap,
            max_features: settings.max_features,
            n_features: settings.n_features,
            bootstrap_features: settings.bootstrap_features,
            seed: settings.seed,
        }
    }
}

/// Fits and returns the bagging members with indices in `start..stop`.
#[pyfunction]
pub fn fit_bagging(
    py: Python,
    context: &CallContext,
    learner: BaseLearner,
    targets: WeightedLabels,
    settings: BaggingSettings,
    start: usize,
    stop: usize,
) -> PyResult<Vec<Py<PyAny>>> {
    let settings = ensemble::BaggingSettings::from(settings);
    let (members, ()) =
        with_learner!(py, context, learner, targets, |context, learner, targets| {
            Ok((ensemble::fit_bagging(context, learner, targets, settings, start..stop)?, ()))
        });
    Ok(members)
}

/// The sample weights and the feature indices of one bagging member.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct Subsample {
    weights: Py<PyAny>,
    features: Option<Py<PyAny>>,
}

/// Reproduces the subsample that `fit_bagging` draws for the member at `member_index`.
#[pyfunction]
pub fn draw_subsample(
    py: Python,
    context: &CallContext,
    weights: InputArray1<f64>,
    settings: BaggingSettings,
    member_index: usize,
) -> PyResult<Subsample> {
    let weights = as_slice(&weights)?;
    let subsample = context.run(py, |context| {
        ensemble::draw_subsample(context, weights, settings.into(), member_index)
    })?;
    Ok(Subsample {
        weights: into_numpy_1d(py, subsample.weights),
        features: subsample.features.map(|features| into_numpy_1d(py, features)),
    })
}

/// The members of an AdaBoost.M1 ensemble, with their training error rates and vote weights.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct AdaBoostFit {
    members: Vec<Py<PyAny>>,
    error_rates: Py<PyAny>,
    vote_weights: Py<PyAny>,
}

/// Fits an AdaBoost.M1 ensemble with at most `n_estimators` members.
#[pyfunction]
pub fn fit_adaboost(
    py: Python,
    context: &CallContext,
    learner: BaseLearner,
    targets: WeightedLabels,
    n_estimators: usize,
    seed: u64,
) -> PyResult<AdaBoostFit> {
    let (members, (error_rates, vote_weights)) =
        with_learner!(py, context, learner, targets, |context, learner, targets| {
            let fit = ensemble::fit_adaboost(context, learner, targets, n_estimators, seed)?;
            Ok((fit.members, (fit.error_rates, fit.vote_weights)))
        });
    Ok(AdaBoostFit {
        members,
        error_rates: into_numpy_1d(py, error_rates),
        vote_weights: into_numpy_1d(py, vote_weights),
    })
}

/// See [`ensemble::DecorateSettings`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct DecorateSettings {
    n_estimators: usize,
    max_trials: usize,
    n_artificial: usize,
    seed: u64,
}

/// The members of a DECORATE ensemble, and the number of trials.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct DecorateFit {
    members: Vec<Py<PyAny>>,
    n_trials: usize,
}

/// Fits a DECORATE ensemble, whose artificial samples follow the marginal distributions of `x`.
#[pyfunction]
pub fn fit_decorate(
    py: Python,
    context: &CallContext,
    learner: BaseLearner,
    targets: WeightedLabels,
    x: &Matrix,
    n_categories: Vec<u32>,
    settings: DecorateSettings,
) -> PyResult<DecorateFit> {
    let DecorateSettings { n_estimators, max_trials, n_artificial, seed } = settings;
    let settings = ensemble::DecorateSettings { n_estimators, max_trials, n_artificial, seed };
    let generator = context.run(
        py,
        |context| with_matrix!(x, x => SampleGenerator::new(context, &x, &n_categories)),
    )?;
    let (members, n_trials) =
        with_learner!(py, context, learner, targets, |context, learner, targets| {
            let fit = ensemble::fit_decorate(context, learner, targets, &generator, settings)?;
            Ok((fit.members, fit.n_trials))
        });
    Ok(DecorateFit { members, n_trials })
}

/// Generates `n_samples` samples from the marginal distributions of `x`, as DECORATE does.
#[pyfunction]
pub fn generate_artificial_samples(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    n_categories: Vec<u32>,
    n_samples: usize,
    seed: u64,
) -> PyResult<Py<PyAny>> {
    let samples = context.run(py, |context| {
        let generator = with_matrix!(x, x => SampleGenerator::new(context, &x, &n_categories))?;
        generator.generate_samples(context, n_samples, &mut Random::new(seed))
    })?;
    to_python(py, &samples)
}
