//! Conversion of optimizer names, schedule names and stopping criteria from Python.

use clfast_core::linear::StoppingCriteria;
use clfast_core::optim::{Optimizer, Schedule};
use pyo3::prelude::*;

use crate::call_context::create_option_error;

/// Returns the optimizer for the `solver` parameter. RMSProp uses only `decays[0]`.
pub fn parse_optimizer(
    name: &str,
    momentum: f64,
    nesterov: bool,
    decays: [f64; 2],
    epsilon: f64,
) -> PyResult<Optimizer> {
    Ok(match name {
        "sgd" => Optimizer::Momentum { momentum, nesterov },
        "adagrad" => Optimizer::AdaGrad { epsilon },
        "rmsprop" => Optimizer::RmsProp { decay: decays[0], epsilon },
        "adam" => Optimizer::Adam { decays, epsilon },
        _ => return Err(create_option_error("solver", name)),
    })
}

/// Returns the schedule for the `learning_rate` parameter.
pub fn parse_schedule(name: &str, initial: f64, power: f64, n_steps: f64) -> PyResult<Schedule> {
    Ok(match name {
        "constant" => Schedule::Constant(initial),
        "adaptive" => Schedule::Adaptive(initial),
        "linear" => Schedule::Linear { initial, n_steps },
        "invscaling" => Schedule::InverseScaling { initial, power },
        _ => return Err(create_option_error("learning_rate", name)),
    })
}

/// The stub's `Stopping`.
#[derive(Clone, Copy, FromPyObject)]
#[pyo3(from_item_all)]
pub struct Stopping {
    tolerance: f64,
    max_iterations: usize,
}

impl From<Stopping> for StoppingCriteria {
    fn from(stopping: Stopping) -> Self {
        Self { tolerance: stopping.tolerance, max_iterations: stopping.max_iterations }
    }
}
