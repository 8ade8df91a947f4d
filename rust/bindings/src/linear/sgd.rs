//! Stochastic gradient descent for linear models.

use clfast_core::linear::sgd::{self, InitialState, OptimizerState, Problem, Settings, StepRule};
use clfast_core::linear::{Loss, Targets};
use clfast_core::optim::{PlateauDetector, Schedule};
use clfast_core::simd::Float;
use numpy::Element;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::{ClassTargets, borrow_parameters, extract_parameters, into_parameter_arrays};
use crate::call_context::{CallContext, create_option_error};
use crate::matrix::{
    InputArray1, InputArray2, Matrix, as_optional_slice, as_slice, extract_either, into_numpy,
    with_matrix,
};
use crate::optim::{parse_optimizer, parse_schedule};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<SgdFit>()?;
    module.add_function(wrap_pyfunction!(fit_sgd, module)?)
}

/// The standard decay rates and epsilon of Adam and RMSProp.
const MOMENT_DECAYS: [f64; 2] = [0.9, 0.999];
const OPTIMIZER_EPSILON: f64 = 1e-8;

/// The `SgdSettings` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct SgdSettings {
    loss: String,
    epsilon: f64,
    l1: f64,
    l2: f64,
    solver: String,
    learning_rate: String,
    n_steps: f64,
    clip_norm: Option<f64>,
    eta0: f64,
    power_t: f64,
    alpha: f64,
    intercept_rate: f64,
    max_epochs: usize,
    tol: Option<f64>,
    n_iter_no_change: usize,
    seed: Option<u64>,
    first_step: f64,
    average_from: Option<f64>,
}

impl SgdSettings {
    fn to_core_settings(&self) -> PyResult<Settings> {
        let loss = match &*self.loss {
            "hinge" => Loss::Hinge { margin: 1.0 },
            "perceptron" => Loss::Hinge { margin: 0.0 },
            "squared_hinge" => Loss::SquaredHinge,
            "log_loss" => Loss::Logistic,
            "modified_huber" => Loss::ModifiedHuber,
            "squared_error" => Loss::Squared,
            "huber" => Loss::Huber(self.epsilon),
            "epsilon_insensitive" => Loss::EpsilonInsensitive(self.epsilon),
            "squared_epsilon_insensitive" => Loss::SquaredEpsilonInsensitive(self.epsilon),
            name => return Err(create_option_error("loss", name)),
        };
        let step_rule = match (&*self.solver, &*self.learning_rate) {
            (_, "pa1") => StepRule::PassiveAggressive1(self.eta0),
            (_, "pa2") => StepRule::PassiveAggressive2(self.eta0),
            (_, "optimal") => StepRule::Gradient(Schedule::Optimal { alpha: self.alpha }),
            ("sgd", name) => {
                StepRule::Gradient(parse_schedule(name, self.eta0, self.power_t, self.n_steps)?)
            }
            (solver, name) => StepRule::PerWeight(
                parse_schedule(name, self.eta0, self.power_t, self.n_steps)?,
                parse_optimizer(solver, 0.0, false, MOMENT_DECAYS, OPTIMIZER_EPSILON)?,
            ),
        };
        Ok(Settings {
            loss,
            l1: self.l1,
            l2: self.l2,
            step_rule,
            clip_norm: self.clip_norm,
            intercept_rate: self.intercept_rate,
            max_epochs: self.max_epochs,
            plateau: self.tol.map(|tol| PlateauDetector::new(tol, self.n_iter_no_change)),
            seed: self.seed,
            first_step: self.first_step,
            average_from: self.average_from,
        })
    }
}

enum SgdTargets<'py> {
    Values(InputArray1<'py, f64>),
    Classes(ClassTargets<'py>),
}

extract_either!(SgdTargets, targets => targets.is_instance_of::<PyDict>(),
    Self::Classes(targets.extract()?),
    Self::Values(targets.extract()?)
);

/// The `SgdOptimizerState` of the stub. The moments have the dtype of the samples.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct SgdOptimizerState {
    first_moments: Py<PyAny>,
    second_moments: Py<PyAny>,
    last_steps: Py<PyAny>,
}

impl SgdOptimizerState {
    fn new<T: Element>(py: Python, state: OptimizerState<Vec<T>, Vec<f64>>) -> PyResult<Self> {
        let OptimizerState { moments: [first_moments, second_moments], last_steps } = state;
        let n_rows = last_steps.len();
        let shape = [n_rows, first_moments.len() / n_rows];
        Ok(Self {
            first_moments: into_numpy(py, first_moments, shape)?,
            second_moments: into_numpy(py, second_moments, shape)?,
            last_steps: into_numpy(py, last_steps, n_rows)?,
        })
    }

    fn extract_arrays<'py, T: Element>(
        &self,
        py: Python<'py>,
    ) -> PyResult<OptimizerState<InputArray2<'py, T>, InputArray1<'py, f64>>> {
        Ok(OptimizerState {
            moments: [self.first_moments.extract(py)?, self.second_moments.extract(py)?],
            last_steps: self.last_steps.extract(py)?,
        })
    }
}

/// The result of `fit_sgd`. `iterate` and `average` are pairs of weights and intercepts.
#[pyclass(frozen, get_all, module = "clfast._core")]
struct SgdFit {
    iterate: Py<PyAny>,
    average: Py<PyAny>,
    optimizer_state: Py<PyAny>,
    n_epochs: usize,
    converged: bool,
    restarted: bool,
}

/// Fits a linear model. `iterate`, `average` and `optimizer_state` resume a previous fit.
#[pyfunction]
#[pyo3(signature = (
    context, x, targets, settings, *,
    sample_weights=None, validation_mask=None, iterate=None, average=None, optimizer_state=None
))]
#[expect(clippy::too_many_arguments, reason = "the optional arguments are keyword-only")]
fn fit_sgd<'py>(
    py: Python<'py>,
    context: &CallContext,
    x: &Matrix,
    targets: SgdTargets,
    settings: SgdSettings,
    sample_weights: Option<InputArray1<f64>>,
    validation_mask: Option<InputArray1<bool>>,
    iterate: Option<Bound<'py, PyAny>>,
    average: Option<Bound<'py, PyAny>>,
    optimizer_state: Option<SgdOptimizerState>,
) -> PyResult<SgdFit> {
    let targets = match &targets {
        SgdTargets::Values(values) => Targets::Values(as_slice(values)?),
        SgdTargets::Classes(targets) => targets.as_targets()?,
    };
    let sample_weights = as_optional_slice(&sample_weights)?;
    let validation_mask = as_optional_slice(&validation_mask)?;
    let settings = settings.to_core_settings()?;
    with_matrix!(x, x => {
        let problem = Problem { x, targets, sample_weights, validation_mask };
        run_sgd(py, context, &problem, &settings, iterate, average, optimizer_state)
    })
}

fn run_sgd<T: Float + Element>(
    py: Python,
    context: &CallContext,
    problem: &Problem<T>,
    settings: &Settings,
    iterate: Option<Bound<PyAny>>,
    average: Option<Bound<PyAny>>,
    optimizer_state: Option<SgdOptimizerState>,
) -> PyResult<SgdFit> {
    let optimizer_state = optimizer_state.map(|state| state.extract_arrays(py)).transpose()?;
    let iterate = extract_parameters(iterate)?;
    let average = extract_parameters(average)?;
    let initial = InitialState {
        iterate: iterate.as_ref().map(borrow_parameters).transpose()?,
        average: average.as_ref().map(borrow_parameters).transpose()?,
        optimizer_state: match &optimizer_state {
            Some(OptimizerState { moments, last_steps }) => Some(OptimizerState {
                moments: [as_slice(&moments[0])?, as_slice(&moments[1])?],
                last_steps: as_slice(last_steps)?,
            }),
            None => None,
        },
    };
    let fit = context.run(py, |context| sgd::fit(context, problem, settings, &initial))?;
    let average = fit.average.map(|average| into_parameter_arrays(py, average)).transpose()?;
    let optimizer_state =
        fit.optimizer_state.map(|state| SgdOptimizerState::new(py, state)).transpose()?;
    Ok(SgdFit {
        iterate: into_parameter_arrays(py, fit.iterate)?.into_py_any(py)?,
        average: average.into_py_any(py)?,
        optimizer_state: optimizer_state.into_py_any(py)?,
        n_epochs: fit.n_epochs,
        converged: fit.converged,
        restarted: fit.restarted,
    })
}
