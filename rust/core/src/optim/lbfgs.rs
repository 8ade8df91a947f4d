//! L-BFGS for the minimum of a differentiable function (Liu and Nocedal, 1989, "On the limited
//! memory BFGS method for large scale optimization").
//!
//! A correction pair is a step `s` and the corresponding change `y` of the gradient. The line
//! search bisects until the weak Wolfe conditions hold.

use crate::Result;
use crate::linalg::vector::dot_f64;
use crate::linalg::vector_f64::add_scaled;
use crate::matrix::Row;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};

/// The number of stored correction pairs.
const HISTORY_SIZE: usize = 10;
const MAX_LINE_SEARCH_STEPS: usize = 50;
/// The constant `c₁` of the Armijo condition.
const ARMIJO_FACTOR: f64 = 1e-4;
/// The constant `c₂` of the curvature condition.
const CURVATURE_FACTOR: f64 = 0.9;
/// The solver has converged if an iteration decreases the objective by at most this fraction.
const MIN_RELATIVE_DECREASE: f64 = 2.2e-9;

/// The stopping criteria of [`minimize`].
#[derive(Debug, Clone, Copy)]
pub struct StoppingCriteria {
    /// The solver has converged if the maximum norm of the gradient is at most this value.
    pub tolerance: f64,
    /// The maximum number of iterations.
    pub max_iterations: usize,
    /// The maximum number of evaluations of the objective.
    pub max_evaluations: usize,
}

/// Minimizes an objective from `point`, which it overwrites with the result.
///
/// `evaluate(point, gradient)` returns the objective and writes its gradient. The result is the
/// objective at the start and after each iteration, and whether the solver stopped before it
/// reached `max_iterations` or `max_evaluations`.
pub fn minimize(
    context: &Context,
    point: &mut Vec<f64>,
    mut evaluate: impl FnMut(&[f64], &mut [f64]) -> Result<f64>,
    stopping: StoppingCriteria,
) -> Result<(Vec<f64>, bool)> {
    let dim = point.len();
    let allocate_vector = || memory::zeroed::<f64>(dim);
    let mut gradient = allocate_vector()?;
    let mut direction = allocate_vector()?;
    let mut trial_point = allocate_vector()?;
    let mut trial_gradient = allocate_vector()?;
    let mut history = memory::with_capacity(HISTORY_SIZE)?;
    for _ in 0..HISTORY_SIZE.min(stopping.max_iterations) {
        history.push(CorrectionPair { s: allocate_vector()?, y: allocate_vector()?, s_dot_y: 0.0 });
    }
    let mut objectives = vec![evaluate(point, &mut gradient)?];
    let mut n_evaluations = 1;
    context.set_progress_total(stopping.max_iterations);
    for _ in 0..stopping.max_iterations {
        let objective = objectives[objectives.len() - 1];
        let is_stationary = gradient.iter().all(|element| element.abs() <= stopping.tolerance);
        if !objective.is_finite() || is_stationary {
            return Ok((objectives, true));
        }
        compute_direction(&history, &gradient, &mut direction);
        let directional_derivative = dot_f64(&gradient, &direction);
        let mut step_size = 1.0;
        let mut lower_bound = 0.0;
        let mut upper_bound = f64::INFINITY;
        let mut accepted_objective = None;
        for n_steps in 1..=MAX_LINE_SEARCH_STEPS {
            if n_evaluations >= stopping.max_evaluations {
                return Ok((objectives, false));
            }
            context.check_interrupt()?;
            trial_point.copy_from_slice(point);
            add_scaled(&Row::Dense(&direction), step_size, &mut trial_point);
            let trial_objective = evaluate(&trial_point, &mut trial_gradient)?;
            n_evaluations += 1;
            let satisfies_armijo =
                trial_objective <= objective + ARMIJO_FACTOR * step_size * directional_derivative;
            // Near a nonsmooth point, such as that of ReLU, the curvature condition can fail for
            // every step size that satisfies the Armijo condition, so it is eventually dropped.
            let satisfies_curvature = n_steps > MAX_LINE_SEARCH_STEPS / 4
                || dot_f64(&trial_gradient, &direction)
                    >= CURVATURE_FACTOR * directional_derivative;
            if !satisfies_armijo {
                upper_bound = step_size;
            } else if satisfies_curvature {
                accepted_objective = Some(trial_objective);
                break;
            } else {
                lower_bound = step_size;
            }
            step_size = if upper_bound.is_finite() {
                (lower_bound + upper_bound) / 2.0
            } else {
                4.0 * step_size
            };
        }
        let Some(new_objective) = accepted_objective else { return Ok((objectives, true)) };
        history.rotate_right(1);
        let pair = &mut history[0];
        write_difference(&trial_point, point, &mut pair.s);
        write_difference(&trial_gradient, &gradient, &mut pair.y);
        pair.s_dot_y = dot_f64(&pair.s, &pair.y);
        std::mem::swap(point, &mut trial_point);
        std::mem::swap(&mut gradient, &mut trial_gradient);
        objectives.try_push(new_objective)?;
        context.advance_progress(1);
        if objective - new_objective <= MIN_RELATIVE_DECREASE * objective.abs() {
            return Ok((objectives, true));
        }
    }
    Ok((objectives, false))
}

/// A pair is ignored unless `s_dot_y` is positive.
struct CorrectionPair {
    s: Vec<f64>,
    y: Vec<f64>,
    s_dot_y: f64,
}

/// Writes `left - right` to `output`.
fn write_difference(left: &[f64], right: &[f64], output: &mut [f64]) {
    output.copy_from_slice(left);
    add_scaled(&Row::Dense(right), -1.0, output);
}

/// Computes the search direction by the two-loop recursion. `history` starts with the newest pair.
fn compute_direction(history: &[CorrectionPair], gradient: &[f64], direction: &mut [f64]) {
    let valid_pairs = history.iter().enumerate().filter(|(_, pair)| pair.s_dot_y > 0.0);
    direction.iter_mut().zip(gradient).for_each(|(element, derivative)| *element = -derivative);
    let mut alphas = [0.0; HISTORY_SIZE];
    for (index, pair) in valid_pairs.clone() {
        alphas[index] = dot_f64(&pair.s, direction) / pair.s_dot_y;
        add_scaled(&Row::Dense(&pair.y), -alphas[index], direction);
    }
    let scale = match valid_pairs.clone().next() {
        Some((_, newest_pair)) => newest_pair.s_dot_y / dot_f64(&newest_pair.y, &newest_pair.y),
        None => dot_f64(gradient, gradient).sqrt().recip(),
    };
    direction.iter_mut().for_each(|element| *element *= scale);
    for (index, pair) in valid_pairs.rev() {
        let beta = dot_f64(&pair.y, direction) / pair.s_dot_y;
        add_scaled(&Row::Dense(&pair.s), alphas[index] - beta, direction);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn minimizes_rosenbrock_function() {
        let evaluate_rosenbrock = |point: &[f64], gradient: &mut [f64]| {
            let x = point[0];
            let residual = point[1] - x * x;
            gradient.copy_from_slice(&[2.0 * (x - 1.0) - 400.0 * x * residual, 200.0 * residual]);
            Ok((1.0 - x).powi(2) + 100.0 * residual * residual)
        };
        let stopping =
            StoppingCriteria { tolerance: 1e-8, max_iterations: 60, max_evaluations: 100 };
        let mut point = vec![-1.2, 1.0];
        let (objectives, converged) =
            minimize(&Context::new(None, None), &mut point, evaluate_rosenbrock, stopping).unwrap();
        assert!(converged && objectives.is_sorted_by(|a, b| a > b));
        assert!(point.iter().all(|element| (element - 1.0).abs() < 1e-6), "{point:?}");
    }
}
