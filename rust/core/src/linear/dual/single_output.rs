//! Dual coordinate descent for one output, with shrinking: a sample whose `α` is at a bound and has
//! a large gradient is temporarily removed from the active set. See [`super`] for the symbols.

use super::DualSolver;
use crate::Result;
use crate::linalg::vector_f64;
use crate::linear::{Loss, PREFETCH_DISTANCE, Parameters, Solution, StoppingCriteria};
use crate::runtime::{Context, Random, memory};
use crate::simd::{Float, prefetch};

/// The shrinking threshold, as a fraction of the gradient range of the previous pass.
const SHRINK_FRACTION: f64 = 0.25;
/// All samples are reactivated when the gradient range is this fraction of that of the last full
/// pass.
const UNSHRINK_FRACTION: f64 = 0.03;

/// The dual variable of a sample, stored with the constants that its step reads.
#[derive(Clone, Copy)]
struct DualVariable {
    alpha: f64,
    sign: f64,
    upper_bound: f64,
    diagonal_term: f64,
    step_size: f64,
}

pub fn solve<T: Float>(
    context: &Context,
    dual: &DualSolver<T>,
    output: usize,
    stopping: StoppingCriteria,
) -> Result<Solution<f64>> {
    let DualSolver { x, objective, .. } = dual;
    let is_squared_hinge = objective.loss == Some(Loss::SquaredHinge);
    let mut variables = memory::collect((0..x.n_rows()).map(|sample| {
        let (sign, loss_weight) = objective.get_weighted_target(sample, output);
        let (diagonal_term, step_size) = dual.compute_step_terms(sample, loss_weight);
        let upper_bound = if is_squared_hinge { f64::INFINITY } else { loss_weight / dual.l2 };
        DualVariable { alpha: 0.0, sign, upper_bound, diagonal_term, step_size }
    }))?;
    let mut samples = memory::collect(0..x.n_rows())?;
    samples.retain(|&sample| variables[sample].step_size > 0.0);
    let mut weights = memory::zeroed::<f64>(x.n_columns())?;
    let mut intercept = 0.0;
    let mut active_set = memory::collect(samples.iter().copied())?;
    let mut random = Random::new(dual.seed);
    let mut n_steps = 0;
    let mut converged = samples.is_empty();
    let mut shrink_threshold = f64::INFINITY;
    let mut unshrink_threshold = 0.0;
    let interrupt_interval = x.rows_per_block();
    while !converged && n_steps < stopping.max_iterations.saturating_mul(samples.len()) {
        random.shuffle(&mut active_set);
        let is_full_pass = active_set.len() == samples.len();
        let mut n_retained = 0;
        let mut min_gradient = 0.0_f64;
        let mut max_gradient = 0.0_f64;
        for position in 0..active_set.len() {
            if position % interrupt_interval == 0 {
                context.check_interrupt()?;
            }
            let peek_sample =
                |offset: usize| active_set[(position + offset).min(active_set.len() - 1)];
            x.prefetch_row_start(peek_sample(2 * PREFETCH_DISTANCE));
            prefetch(variables.as_ptr().wrapping_add(peek_sample(PREFETCH_DISTANCE)));
            x.row(peek_sample(PREFETCH_DISTANCE)).prefetch();
            let sample = active_set[position];
            let row = x.row(sample);
            let DualVariable { alpha, sign, upper_bound, diagonal_term, step_size } =
                variables[sample];
            let score = vector_f64::dot_unrolled(&row, &weights) + intercept;
            let gradient = sign * score - 1.0 + diagonal_term * alpha;
            if (alpha == 0.0 && gradient > shrink_threshold)
                || (alpha == upper_bound && gradient < -shrink_threshold)
            {
                continue;
            }
            active_set[n_retained] = sample;
            n_retained += 1;
            if (gradient > 0.0 && alpha > 0.0) || (gradient < 0.0 && alpha < upper_bound) {
                min_gradient = min_gradient.min(gradient);
                max_gradient = max_gradient.max(gradient);
                variables[sample].alpha = (alpha - gradient * step_size).max(0.0).min(upper_bound);
                let delta = sign * (variables[sample].alpha - alpha);
                vector_f64::add_scaled(&row, delta, &mut weights);
                intercept += delta * dual.squared_intercept_scaling;
            }
        }
        n_steps += active_set.len().max(1);
        active_set.truncate(n_retained);
        let gradient_range = max_gradient - min_gradient;
        shrink_threshold = SHRINK_FRACTION * gradient_range;
        converged = is_full_pass && gradient_range <= stopping.tolerance;
        if is_full_pass {
            unshrink_threshold = (UNSHRINK_FRACTION * gradient_range).max(stopping.tolerance / 2.0);
        } else if gradient_range <= unshrink_threshold {
            active_set.clone_from(&samples);
        }
    }
    context.advance_progress(1);
    let parameters = Parameters { weights, intercepts: vec![intercept] };
    Ok(Solution { parameters, n_iterations: n_steps.div_ceil(samples.len().max(1)), converged })
}
