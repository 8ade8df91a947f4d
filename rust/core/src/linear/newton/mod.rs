//! The truncated Newton method for `loss(w) + l2 |w|² / 2`, with a smooth loss.
//!
//! Conjugate gradient computes each direction `d`, so the Hessian is never formed. `g` is the
//! gradient, and `r = -g` is the initial residual. The intercepts are the last row of `w`.
//! Independent outputs are updated together, so one pass over the data serves all of them.
//!
//! Lin, Weng and Keerthi (2008), "Trust region Newton method for large-scale logistic regression".
//! Hsia, Chiang and Lin (2018), "Preconditioned conjugate gradient methods in truncated Newton
//! frameworks for large-scale linear classification".

mod line_search;
mod oracle;
mod problem;

pub use oracle::{InMemoryOracle, LossOracle};
pub use problem::Problem;

use self::line_search::LineSearch;
use super::newton_control::{NewtonControl, SquaredGradientNorms};
use super::objective::LossSums;
use super::solution::create_overflow_error;
use super::{Loss, Parameters, Solution, StoppingCriteria};
use crate::Result;
use crate::linalg::interleaved::update_and_sum;
use crate::optim::conjugate_gradient::ConjugateGradient;
use crate::runtime::{Context, memory};
use crate::simd::Float;

/// The weight of the loss's Hessian diagonal in the preconditioner. A weight of 1 would disperse
/// the cluster of eigenvalues at `l2` (Hsia, Chiang and Lin, 2018).
const PRECONDITIONER_DIAGONAL_WEIGHT: f64 = 0.05;
/// The maximum number of conjugate gradient iterations per step, unless the loss is quadratic.
const MAX_CG_ITERATIONS: usize = 500;
/// Unpenalized least squares is rescaled if the scatter of every feature is below this value.
const MIN_UNSCALED_SCATTER: f64 = 1e-40;
const MAX_LINE_SEARCH_TRIALS: usize = 40;
const MAX_STEP_SIZE: f64 = 4.0;
/// The constant of the curvature condition in the strong Wolfe conditions.
const WOLFE_CURVATURE: f64 = 0.1;
/// The relative increase of the objective that the line search accepts as rounding error.
const MAX_RELATIVE_INCREASE: f64 = 1e-12;
/// The total progress that one call of [`Newton::solve`] reports.
pub const PROGRESS_UNITS: usize = 100;

pub struct Newton<'a, W, O> {
    problem: Problem<'a>,
    oracle: O,
    weights: Vec<W>,
    /// The L2 strength of each weight.
    penalties: Vec<W>,
    /// The diagonal metric that makes gradient norms invariant to the scales of the features.
    metric: Vec<W>,
    cg: ConjugateGradient<W>,
    /// The reference values of the relative stopping criteria.
    gradient_at_zero: Vec<W>,
    sums_at_zero: Vec<LossSums>,
}

impl<'a, W: Float, O: LossOracle<W>> Newton<'a, W, O> {
    /// Creates a solver whose weights are zero.
    pub fn new(context: &Context, problem: Problem<'a>, oracle: O) -> Result<Self> {
        let n_weights =
            memory::checked_element_count(problem.scatter.len() + 1, problem.n_outputs)?;
        let mut solver = Self {
            problem,
            oracle,
            weights: memory::zeroed(n_weights)?,
            penalties: memory::zeroed(n_weights)?,
            metric: memory::zeroed(n_weights)?,
            cg: ConjugateGradient::new(n_weights)?,
            gradient_at_zero: memory::zeroed(n_weights)?,
            sums_at_zero: Vec::new(),
        };
        solver.sums_at_zero = solver.evaluate_current_point(context)?;
        solver.oracle.compute_gradient(context, &mut solver.gradient_at_zero)?;
        Ok(solver)
    }

    /// Sets the weights of a new solver. `weights` ends with the intercepts.
    pub fn set_initial_weights(
        &mut self,
        context: &Context,
        weights: impl Iterator<Item = f64>,
    ) -> Result<()> {
        for (index, (out, weight)) in self.cg.solution.iter_mut().zip(weights).enumerate() {
            let feature = index / self.problem.n_outputs;
            let (scatter, _) = self.problem.get_scatter_and_penalty_factor(feature);
            *out = W::from_f64(if scatter > 0.0 { weight } else { 0.0 });
        }
        self.oracle.set_direction(context, &self.cg.solution)?;
        self.apply_step(context, &vec![1.0; self.n_groups()])
    }

    /// Minimizes the objective, starting from the current weights. One iteration is a Newton step
    /// or, for least squares, a conjugate gradient iteration.
    pub fn solve(
        &mut self,
        context: &Context,
        l2: f64,
        stopping: StoppingCriteria,
    ) -> Result<Solution<W>> {
        let problem = self.problem;
        let StoppingCriteria { tolerance, max_iterations } = stopping;
        let is_quadratic = problem.loss == Some(Loss::Squared);
        let sums_at_zero = &self.sums_at_zero;
        problem.map_diagonal(context, &mut self.penalties, l2, sums_at_zero, &|l2, _| l2)?;
        problem.map_diagonal(context, &mut self.metric, l2, sums_at_zero, &|l2, diagonal| {
            1.0 / (l2 + diagonal)
        })?;
        // Unpenalized least squares reaches the minimum-norm solution only with a constant
        // preconditioner.
        let constant_preconditioner =
            (is_quadratic && l2 == 0.0).then(|| compute_constant_preconditioner(problem.scatter));
        let compute_preconditioner = |l2: f64, diagonal: f64| {
            constant_preconditioner
                .unwrap_or_else(|| 1.0 / (l2 + PRECONDITIONER_DIAGONAL_WEIGHT * diagonal))
        };
        let norms_at_zero = self.compute_squared_scaled_norms(context, &self.gradient_at_zero)?;
        let mut sums = self.reset_groups_worse_than_zero(context)?;
        let mut controls =
            Vec::from_iter(self.sums_at_zero.iter().map(|sums| {
                NewtonControl::new(problem.loss, l2, tolerance, sums.loss, W::EPSILON)
            }));
        let mut n_iterations = 0;
        let mut progress = 0;
        loop {
            let euclidean_norms = self.update_residual(context)?;
            let penalty_values = self.compute_penalty_values(context)?;
            let norms = self.compute_squared_scaled_norms(context, &self.cg.residual)?;
            let forcing_terms =
                Vec::from_iter(controls.iter_mut().enumerate().map(|(group, control)| {
                    let norms = SquaredGradientNorms {
                        scaled: norms[group],
                        scaled_at_zero: norms_at_zero[group],
                        euclidean: euclidean_norms[group],
                    };
                    control.update_forcing_term(norms, sums[group].loss + penalty_values[group])
                }));
            let converged = forcing_terms.iter().all(|&forcing_term| forcing_term == 1.0);
            // The logarithm of the gradient norm decreases approximately linearly with time.
            let relative_norm =
                (norms.iter().sum::<f64>() / norms_at_zero.iter().sum::<f64>()).sqrt();
            let fraction =
                if converged { 1.0 } else { (relative_norm.ln() / tolerance.ln()).min(1.0) };
            let increment = ((fraction * PROGRESS_UNITS as f64) as usize).saturating_sub(progress);
            context.advance_progress(increment);
            progress += increment;
            if converged || n_iterations >= max_iterations {
                return Ok(Solution { parameters: self.to_parameters()?, n_iterations, converged });
            }
            let preconditioner = &mut self.cg.inverse_diagonal;
            problem.map_diagonal(context, preconditioner, l2, &sums, &compute_preconditioner)?;
            let max_cg_iterations =
                if is_quadratic { max_iterations - n_iterations } else { MAX_CG_ITERATIONS };
            let n_cg_iterations =
                self.find_direction(context, &forcing_terms, max_cg_iterations)?;
            let step_sizes;
            (step_sizes, sums) = self.search_line(context, &sums, &mut controls)?;
            self.apply_step(context, &step_sizes)?;
            n_iterations += if is_quadratic { n_cg_iterations.max(1) } else { 1 };
        }
    }

    fn n_groups(&self) -> usize {
        if self.problem.loss.is_some() { self.problem.n_outputs } else { 1 }
    }

    fn to_parameters(&self) -> Result<Parameters<Vec<W>, Vec<f64>>> {
        let (weights, intercepts) =
            self.weights.split_at(self.weights.len() - self.problem.n_outputs);
        Ok(Parameters {
            weights: memory::collect(weights.iter().copied())?,
            intercepts: intercepts.iter().map(|&intercept| intercept.into()).collect(),
        })
    }

    fn evaluate_current_point(&mut self, context: &Context) -> Result<Vec<LossSums>> {
        self.oracle.evaluate(context, &vec![0.0; self.n_groups()])
    }

    /// Returns the sum of `compute_term` over the elements of `inputs`, for each group.
    fn sum_by_group<const N: usize>(
        &self,
        context: &Context,
        inputs: [&[W]; N],
        compute_term: impl Fn([W; N]) -> W + Sync,
    ) -> Result<Vec<f64>> {
        let zeros = vec![0.0; self.n_groups()];
        update_and_sum(context, [], inputs, &zeros, |[], elements, _| compute_term(elements))
    }

    /// Sets the weights of a group to zero if that decreases its loss, and returns the new sums.
    /// Confidently misclassified samples have almost no curvature, which gives poor steps.
    fn reset_groups_worse_than_zero(&mut self, context: &Context) -> Result<Vec<LossSums>> {
        let sums = self.evaluate_current_point(context)?;
        let is_worse = |group: usize| sums[group].loss > self.sums_at_zero[group].loss;
        let factors =
            Vec::from_iter((0..sums.len()).map(|group| if is_worse(group) { 0.0 } else { 1.0 }));
        if !factors.contains(&0.0) {
            return Ok(sums);
        }
        self.weights
            .iter_mut()
            .zip(factors.iter().cycle())
            .for_each(|(weight, &factor)| *weight *= W::from_f64(factor));
        self.oracle.scale_point(&factors);
        self.evaluate_current_point(context)
    }

    fn compute_squared_scaled_norms(&self, context: &Context, gradient: &[W]) -> Result<Vec<f64>> {
        let norms =
            self.sum_by_group(context, [gradient, &self.metric], |[g, metric]| metric * g * g)?;
        let is_finite = norms.iter().all(|norm| norm.is_finite());
        if is_finite { Ok(norms) } else { Err(create_overflow_error()) }
    }

    fn compute_penalty_values(&self, context: &Context) -> Result<Vec<f64>> {
        let half = W::from_f64(0.5);
        self.sum_by_group(context, [&self.weights, &self.penalties], |[w, l2]| half * l2 * w * w)
    }

    /// Sets the residual to the negative gradient, and returns its squared norm for each group.
    fn update_residual(&mut self, context: &Context) -> Result<Vec<f64>> {
        let zeros = vec![0.0; self.n_groups()];
        let residual = &mut self.cg.residual;
        self.oracle.compute_gradient(context, residual)?;
        let inputs = [&*self.weights, &self.penalties, &self.metric];
        update_and_sum(context, [residual], inputs, &zeros, |[r], [w, l2, metric], _| {
            *r = if metric > W::ZERO { -(*r + l2 * w) } else { W::ZERO };
            *r * *r
        })
    }

    /// Solves for the Newton direction, and returns the number of conjugate gradient iterations.
    fn find_direction(
        &mut self,
        context: &Context,
        forcing_terms: &[f64],
        max_iterations: usize,
    ) -> Result<usize> {
        let Self { oracle, cg, penalties, .. } = self;
        let matvec = |vector: &[W], out: &mut [W]| oracle.multiply_hessian(context, vector, out);
        let n_iterations = cg.solve(context, matvec, penalties, forcing_terms, max_iterations)?;
        oracle.set_direction(context, &cg.solution)?;
        Ok(n_iterations)
    }

    /// Returns a step size with a small directional derivative for each group, and the sums there.
    /// The search uses derivatives, because near the optimum the change of the objective is smaller
    /// than its rounding error.
    fn search_line(
        &mut self,
        context: &Context,
        initial_sums: &[LossSums],
        controls: &mut [NewtonControl],
    ) -> Result<(Vec<f64>, Vec<LossSums>)> {
        let inputs = [&*self.cg.solution, &self.weights, &self.penalties];
        let penalty_derivatives = self.sum_by_group(context, inputs, |[d, w, l2]| l2 * d * w)?;
        let penalty_curvatures = self.sum_by_group(context, inputs, |[d, _, l2]| l2 * d * d)?;
        let mut searches = Vec::from_iter(
            self.evaluate_current_point(context)?.iter().zip(&penalty_derivatives).map(
                |(sums, derivative)| LineSearch::new(sums.directional_derivative + derivative),
            ),
        );
        let mut step_sizes = Vec::from_iter(
            searches.iter().map(|search| f64::from(u8::from(search.initial_derivative < 0.0))),
        );
        for trial in 0.. {
            let sums = self.oracle.evaluate(context, &step_sizes)?;
            let evaluated_sizes = step_sizes.clone();
            let groups = searches.iter_mut().enumerate().filter(|_| trial < MAX_LINE_SEARCH_TRIALS);
            for (group, search) in groups {
                let step_size = evaluated_sizes[group];
                let initial_loss = initial_sums[group].loss;
                let derivative = sums[group].directional_derivative
                    + penalty_derivatives[group]
                    + step_size * penalty_curvatures[group];
                let penalty_increase = step_size
                    * (penalty_derivatives[group] + step_size * penalty_curvatures[group] / 2.0);
                let increase = sums[group].loss - initial_loss + penalty_increase;
                let is_accepted = derivative.abs() <= -WOLFE_CURVATURE * search.initial_derivative
                    && increase <= MAX_RELATIVE_INCREASE * initial_loss;
                let is_at_limit = derivative < 0.0 && step_size >= MAX_STEP_SIZE;
                if !(step_size == 0.0 || is_accepted || is_at_limit) {
                    let proposal = search.propose_step_size(step_size, derivative);
                    step_sizes[group] = if trial + 1 < MAX_LINE_SEARCH_TRIALS {
                        proposal.min(MAX_STEP_SIZE)
                    } else {
                        search.get_safe_step_size()
                    };
                }
            }
            if step_sizes == evaluated_sizes {
                for (control, search) in controls.iter_mut().zip(&searches) {
                    control.record_step(search.initial_derivative);
                }
                return Ok((step_sizes, sums));
            }
        }
        unreachable!("step_sizes cannot change after {MAX_LINE_SEARCH_TRIALS} trials")
    }

    fn apply_step(&mut self, context: &Context, step_sizes: &[f64]) -> Result<()> {
        let add_step = |[w]: &mut [W; 1], [d]: [W; 1], step_size: W| {
            *w += step_size * d;
            W::ZERO
        };
        update_and_sum(context, [&mut self.weights], [&self.cg.solution], step_sizes, add_step)?;
        self.oracle.apply_step(step_sizes);
        Ok(())
    }
}

/// Returns a scale that prevents underflow of the conjugate gradient curvatures, which are fourth
/// powers of the data. It is a power of two, so it causes no rounding.
fn compute_constant_preconditioner(scatter: &[f64]) -> f64 {
    let max_scatter = scatter.iter().copied().fold(0.0, f64::max);
    if 0.0 < max_scatter && max_scatter < MIN_UNSCALED_SCATTER {
        (-max_scatter.log2().floor()).exp2()
    } else {
        1.0
    }
}
