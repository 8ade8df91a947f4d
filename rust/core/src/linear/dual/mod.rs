//! Dual coordinate descent for linear SVMs.
//!
//! It minimizes `αᵀ(Q + D)α / 2 - Σ_i α_i` subject to `0 <= α_i <= U_i`, where
//! `Q_ij = y_i y_j x_i·x_j` and `w = Σ_i α_i y_i x_i`. With `C_i = sample_weight_i / l2`, the hinge
//! has `U_i = C_i` and `D = 0`. The squared hinge has `U_i = ∞` and the diagonal
//! `D_ii = 1 / (2 C_i)`.
//!
//! It stops when the range of the projected gradient is at most the tolerance. One iteration is
//! `n_samples` coordinate steps.
//!
//! Hsieh, Chang, Lin, Keerthi and Sundararajan (2008), "A dual coordinate descent method for
//! large-scale linear SVM".

mod multi_output;
mod single_output;

use std::ops::Range;

use super::solution::create_overflow_error;
use super::{Intercept, Loss, MIN_F32_TOLERANCE, Objective, Solution, StoppingCriteria};
use crate::Result;
use crate::linalg::{moments, vector};
use crate::matrix::Matrix;
use crate::runtime::Context;
use crate::simd::Float;

/// The maximum ratio of a step to the exact coordinate minimizer. Over-relaxation reduces the
/// number of iterations, and any factor below 2 decreases the objective.
const RELAXATION_FACTOR: f64 = 1.5;
/// The number of iterations grows with the mean of `C_i |x_i|²`, and is small up to this value.
const MAX_CONDITION_ESTIMATE: f64 = 20.0;
/// The minimum number of outputs for the solver with one output per SIMD lane.
const MIN_SIMD_OUTPUTS: usize = 5;
/// The values of `l2` for which that solver is accurate in `f32`.
const F32_L2_RANGE: Range<f64> = 1e-6..1e6;

/// The solver for `objective + l2 |w|² / 2`.
pub struct DualSolver<'a, T> {
    x: Matrix<'a, T>,
    objective: Objective<'a>,
    l2: f64,
    seed: u64,
    /// The square of the constant feature that represents the intercept.
    squared_intercept_scaling: f64,
    /// The squared norm of each sample, including the constant feature.
    squared_norms: Vec<f64>,
}

impl<'a, T: Float> DualSolver<'a, T> {
    pub fn new(
        context: &Context,
        x: Matrix<'a, T>,
        objective: Objective<'a>,
        intercept: Intercept,
        l2: f64,
        seed: u64,
    ) -> Result<Self> {
        let squared_intercept_scaling =
            if let Intercept::Feature(scaling) = intercept { scaling * scaling } else { 0.0 };
        let squared_norms = moments::map_rows(context, &x, |row| {
            vector::dot_f64(x.row(row).values(), x.row(row).values()) + squared_intercept_scaling
        })?;
        if !squared_norms.iter().all(|squared_norm| squared_norm.is_finite()) {
            return Err(create_overflow_error());
        }
        Ok(Self { x, objective, l2, seed, squared_intercept_scaling, squared_norms })
    }

    /// Returns whether the solver is guaranteed to converge in few iterations.
    pub fn is_well_conditioned(&self) -> bool {
        let terms = self.squared_norms.iter().zip(self.objective.sample_weights);
        let weighted_sum: f64 = terms.map(|(squared_norm, weight)| squared_norm * weight).sum();
        self.objective.loss == Some(Loss::SquaredHinge)
            && weighted_sum <= MAX_CONDITION_ESTIMATE * self.l2 * self.x.n_rows() as f64
    }

    pub fn solve(&self, context: &Context, stopping: StoppingCriteria) -> Result<Solution<T>> {
        let n_outputs = self.objective.n_outputs;
        let is_precision_sufficient = size_of::<T>() == 8
            || (stopping.tolerance >= MIN_F32_TOLERANCE && F32_L2_RANGE.contains(&self.l2));
        context.set_progress_total(n_outputs);
        if self.x.is_sparse()
            && n_outputs >= MIN_SIMD_OUTPUTS
            && self.is_well_conditioned()
            && is_precision_sufficient
        {
            let n_groups = n_outputs
                .div_ceil(T::PER_CACHE_LINE)
                .next_multiple_of(context.n_threads())
                .min(n_outputs);
            let solve_group = |group| {
                let classes = group * n_outputs / n_groups..(group + 1) * n_outputs / n_groups;
                multi_output::solve(context, self, classes, stopping)
            };
            return Solution::concatenate(&context.map(0..n_groups, solve_group)?);
        }
        let solve_output = |output| single_output::solve(context, self, output, stopping);
        Solution::concatenate(&context.map(0..n_outputs, solve_output)?)
    }

    /// Returns `D_ii` and the step size of `sample`, whose loss has the weight `loss_weight`.
    #[inline(always)]
    fn compute_step_terms(&self, sample: usize, loss_weight: f64) -> (f64, f64) {
        if loss_weight == 0.0 {
            return (0.0, 0.0);
        }
        let is_squared_hinge = self.objective.loss == Some(Loss::SquaredHinge);
        let diagonal_term = if is_squared_hinge { self.l2 / (2.0 * loss_weight) } else { 0.0 };
        (diagonal_term, (self.squared_norms[sample] / RELAXATION_FACTOR + diagonal_term).recip())
    }
}
