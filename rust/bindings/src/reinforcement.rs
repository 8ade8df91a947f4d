//! Value iteration and Q-learning.

use clfast_core::reinforcement::{self, Environment, Mdp, Transition};
use clfast_core::runtime::Random;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::call_context::{CallContext, Callback};
use crate::matrix::{InputArray1, Matrix, as_slice, into_numpy, into_numpy_1d, with_matrix};
use crate::optim::Stopping;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<ValueIterationResult>()?;
    module.add_class::<QLearningFit>()?;
    module.add_function(wrap_pyfunction!(iterate_values, module)?)?;
    module.add_function(wrap_pyfunction!(fit_q_learning, module)?)
}

/// The result of `iterate_values`. `q_values` has one element for each row of `transitions`.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct ValueIterationResult {
    q_values: Py<PyAny>,
    n_iterations: usize,
    converged: bool,
}

/// Runs value iteration from the state values `initial_values`.
#[pyfunction]
pub fn iterate_values(
    py: Python,
    context: &CallContext,
    transitions: &Matrix,
    rewards: InputArray1<f64>,
    initial_values: InputArray1<f64>,
    discount: f64,
    stopping: Stopping,
) -> PyResult<ValueIterationResult> {
    let rewards = as_slice(&rewards)?;
    let initial_values = as_slice(&initial_values)?;
    let result = context.run(py, |context| {
        with_matrix!(transitions, transitions => {
            let mdp = Mdp::new(transitions, rewards)?;
            mdp.iterate_values(context, initial_values, discount, stopping.into())
        })
    })?;
    Ok(ValueIterationResult {
        q_values: into_numpy_1d(py, result.q_values),
        n_iterations: result.n_iterations,
        converged: result.converged,
    })
}

/// A Python object with the methods of the stub's `Environment`.
struct PythonEnvironment<'a>(&'a Callback);

impl Environment for PythonEnvironment<'_> {
    fn reset(&mut self, _: &mut Random) -> clfast_core::Result<usize> {
        self.0.invoke(|environment| {
            environment.call_method0(intern!(environment.py(), "reset"))?.extract()
        })
    }

    fn step(&mut self, _: usize, action: usize, _: &mut Random) -> clfast_core::Result<Transition> {
        let (next_state, reward, is_truncated) = self.0.invoke(|environment| {
            environment.call_method1(intern!(environment.py(), "step"), (action,))?.extract()
        })?;
        Ok(Transition { next_state, reward, is_truncated })
    }
}

/// The stub's `QLearningSettings`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct QLearningSettings {
    n_states: usize,
    n_actions: usize,
    n_steps: u64,
    max_episode_steps: u64,
    discount: f64,
    epsilon: f64,
    learning_rate: Option<f64>,
    seed: u64,
}

impl From<QLearningSettings> for reinforcement::QLearningSettings {
    fn from(settings: QLearningSettings) -> Self {
        Self {
            n_states: settings.n_states,
            n_actions: settings.n_actions,
            n_steps: settings.n_steps,
            max_episode_steps: settings.max_episode_steps,
            discount: settings.discount,
            epsilon: settings.epsilon,
            learning_rate: settings.learning_rate,
            seed: settings.seed,
        }
    }
}

/// The result of `fit_q_learning`.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct QLearningFit {
    q_values: Py<PyAny>,
    visit_counts: Py<PyAny>,
    episode_returns: Py<PyAny>,
}

/// Runs Q-learning. `environment` is an `Environment`, or the `(transitions, rewards)` of an MDP.
#[pyfunction]
pub fn fit_q_learning(
    py: Python,
    context: &CallContext,
    environment: Bound<PyAny>,
    settings: QLearningSettings,
) -> PyResult<QLearningFit> {
    let shape = [settings.n_states, settings.n_actions];
    let settings = settings.into();
    let fit = if environment.is_instance_of::<PyTuple>() {
        let (transitions, rewards): (PyRef<Matrix>, InputArray1<f64>) = environment.extract()?;
        let transitions = &*transitions;
        let rewards = as_slice(&rewards)?;
        context.run(py, |context| {
            with_matrix!(transitions, transitions => {
                let mut mdp = Mdp::new(transitions, rewards)?;
                reinforcement::fit_q_learning(context, &mut mdp, settings)
            })
        })?
    } else {
        let callback = Callback::new(environment.unbind());
        let result = context.run(py, |context| {
            reinforcement::fit_q_learning(context, &mut PythonEnvironment(&callback), settings)
        });
        callback.propagate_error(result)?
    };
    Ok(QLearningFit {
        q_values: into_numpy(py, fit.q_values, shape)?,
        visit_counts: into_numpy(py, fit.visit_counts, shape)?,
        episode_returns: into_numpy_1d(py, fit.episode_returns),
    })
}
