//! An MDP with a known model, and value iteration (Bellman, 1957, "A Markovian decision process").
//!
//! With the transition probabilities `P` and the expected rewards `R`, each iteration sets
//! `Q(s, a) = R(s, a) + discount · Σ_t P(t | s, a) V(t)` and then `V(s) = max_a Q(s, a)`.

use super::{Environment, Transition, find_max};
use crate::linalg::vector_f64;
use crate::linear::StoppingCriteria;
use crate::matrix::Matrix;
use crate::runtime::{Context, Random, memory};
use crate::simd::Float;
use crate::{Result, ensure};

/// The approximate number of multiply-adds in one task.
const TASK_COST: usize = 1 << 14;
/// The overhead of one row of `P`, in multiply-adds.
const ROW_COST: usize = 4;

/// The model of an MDP.
#[derive(Clone, Copy)]
pub struct Mdp<'a, T> {
    transitions: Matrix<'a, T>,
    rewards: &'a [f64],
    n_actions: usize,
}

/// The result of [`Mdp::iterate_values`].
pub struct ValueIterationResult {
    /// `Q` in the last iteration.
    pub q_values: Vec<f64>,
    /// The number of iterations.
    pub n_iterations: usize,
    /// Whether the last iteration changed no element of `V` by more than the tolerance.
    pub converged: bool,
}

impl<'a, T: Float> Mdp<'a, T> {
    /// Creates an MDP from `P` and `R`, which have one row for each pair of a state and an action.
    /// One minus the sum of a row of `transitions` is the probability that the episode terminates.
    pub fn new(transitions: Matrix<'a, T>, rewards: &'a [f64]) -> Result<Self> {
        let n_rows = transitions.n_rows();
        let n_states = transitions.n_columns();
        ensure!(
            rewards.len() == n_rows && n_rows.is_multiple_of(n_states),
            "transitions has {n_rows} rows and rewards has length {}, but both must be the same \
             multiple of n_states={n_states}",
            rewards.len()
        );
        Ok(Self { transitions, rewards, n_actions: n_rows / n_states })
    }

    /// Runs value iteration from `V = initial_values`.
    pub fn iterate_values(
        &self,
        context: &Context,
        initial_values: &[f64],
        discount: f64,
        stopping: StoppingCriteria,
    ) -> Result<ValueIterationResult> {
        let n_states = self.transitions.n_columns();
        ensure!(
            initial_values.len() == n_states,
            "initial_values has length {}, but transitions has n_states={n_states}",
            initial_values.len()
        );
        let n_rows = self.rewards.len();
        let mut values = memory::collect(initial_values.iter().copied())?;
        let mut q_values = memory::zeroed::<f64>(n_rows)?;
        let task_rows =
            1 + TASK_COST * n_rows / (ROW_COST * n_rows + self.transitions.values().len());
        context.with_persistent_workers(|| {
            let mut n_iterations = 0;
            let mut converged = false;
            while !converged && n_iterations < stopping.max_iterations {
                context.for_each(q_values.chunks_mut(task_rows).enumerate(), |(task, block)| {
                    for (row, q_value) in (task * task_rows..).zip(block) {
                        let next_value = vector_f64::dot(&self.transitions.row(row), &values);
                        *q_value = self.rewards[row] + discount * next_value;
                    }
                    Ok(())
                })?;
                let mut max_change = 0.0_f64;
                for (value, state_q_values) in
                    values.iter_mut().zip(q_values.chunks(self.n_actions))
                {
                    let new_value = find_max(state_q_values);
                    ensure!(
                        new_value.is_finite(),
                        "rewards is so large that the values overflow: a state value is \
                         {new_value} with discount={discount}; scale rewards"
                    );
                    // Rounding errors alone can change a large value in every iteration.
                    let rounding_error = 4.0 * f64::EPSILON * new_value.abs();
                    max_change = max_change.max((new_value - *value).abs() - rounding_error);
                    *value = new_value;
                }
                n_iterations += 1;
                converged = max_change <= stopping.tolerance;
            }
            Ok(ValueIterationResult { q_values, n_iterations, converged })
        })
    }
}

impl<T: Float> Environment for Mdp<'_, T> {
    fn reset(&mut self, random: &mut Random) -> Result<usize> {
        Ok(random.next_index(self.transitions.n_columns()))
    }

    fn step(&mut self, state: usize, action: usize, random: &mut Random) -> Result<Transition> {
        let row = state * self.n_actions + action;
        let mut remaining_mass = random.next_f64();
        let mut next_state = None;
        self.transitions.row(row).for_each(|candidate_state, probability| {
            remaining_mass -= probability.into();
            next_state = next_state.or((remaining_mass < 0.0).then_some(candidate_state));
        });
        Ok(Transition { next_state, reward: self.rewards[row], is_truncated: false })
    }
}
