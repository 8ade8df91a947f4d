//! Planning and learning in finite Markov decision processes (MDPs).
//!
//! Arrays of Q-values have the shape `(n_states, n_actions)`, in row-major order.

mod mdp;
mod q_learning;

pub use mdp::{Mdp, ValueIterationResult};
pub use q_learning::{Environment, QLearningFit, QLearningSettings, Transition, fit_q_learning};

/// Returns the first maximum of `values`, which must not be empty.
#[inline]
fn find_max(values: &[f64]) -> f64 {
    values.iter().fold(values[0], |max, &value| if value > max { value } else { max })
}
