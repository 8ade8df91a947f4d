//! Elastic-net and non-negative least squares, by coordinate descent on a working set.
//!
//! For each target, it minimizes
//! `Σ_i sample_weight_i (y_i - w·x_i - b)² / 2 + l1 |w|₁ + l2 |w|² / 2`.
//!
//! Friedman, Hastie and Tibshirani (2010), "Regularization paths for generalized linear models via
//! coordinate descent".

use super::column_matrix::ColumnMatrix;
use super::quadratic_model::QuadraticModel;
use super::ridge::{CenteredProblem, RegressionProblem, factorize_gram};
use super::solution::create_overflow_error;
use super::{MIN_F32_TOLERANCE, Parameters, Solution, StoppingCriteria};
use crate::Result;
use crate::linalg::design_matrix::{DesignMatrix, LinearOperator};
use crate::linalg::underflow;
use crate::optim::coordinate_descent::{self, Coordinate, ExplicitQuadratic, Penalty, Quadratic};
use crate::runtime::{Context, memory};
use crate::simd::Float;

/// With more dense features, forming the Gram matrix costs more than the passes that it saves.
const MAX_GRAM_DIM: usize = 1024;
/// The relative tolerance of coordinate descent on one working set.
const WORKING_SET_TOLERANCE: f64 = 1e-3;
/// The maximum gain at convergence, as a multiple of `tolerance² * target_scatter`.
const GAIN_TOLERANCE_FACTOR: f64 = 100.0;
/// A gain below this fraction of `target_scatter` is rounding error.
const NEGLIGIBLE_GAIN: f64 = 1e-28;
/// A gain below this fraction of `target_scatter` is rounding error if it has stopped decreasing.
const STALLED_GAIN: f64 = 1e-20;

/// The result for one target.
pub struct Fit<T> {
    /// The fitted model.
    pub solution: Solution<T>,
    /// The duality gap at `solution`.
    pub duality_gap: f64,
}

/// Fits each target independently.
///
/// A fit stops when the duality gap is at most the tolerance times the scatter of the target. One
/// iteration is `n_features` coordinate steps.
pub fn fit<T: Float>(
    context: &Context,
    problem: &RegressionProblem<T>,
    penalty: Penalty,
    stopping: StoppingCriteria,
    initial_weights: Option<&[f64]>,
) -> Result<Vec<Fit<T>>> {
    let CenteredProblem { design, y, y_means } = problem.center(context, problem.x)?;
    if penalty.is_negligible() {
        underflow::check_matrix(&problem.x, problem.fit_intercept, underflow::MIN_SCALE)?;
        underflow::check_targets(&y)?;
    }
    let n_features = design.x.n_columns();
    let n_targets = y_means.len();
    if let Some(weights) = initial_weights {
        Parameters { weights, intercepts: &*y_means }.check_shape(n_features, n_targets)?;
    }
    let data = if !design.x.is_sparse() && n_features <= MAX_GRAM_DIM.min(design.x.n_rows()) {
        Representation::Gram(NormalEquations::new(context, &design, &y, stopping)?)
    } else {
        Representation::Columns(ColumnMatrix::new(context, &design)?)
    };
    context.set_progress_total(n_targets);
    context.map(0..n_targets, |target| {
        let weighted_targets = y[target..].iter().step_by(n_targets).zip(design.sample_weights);
        let initial_weights = initial_weights
            .iter()
            .flat_map(|weights| weights[target..].iter().step_by(n_targets))
            .copied();
        let target_scatter = weighted_targets.clone().map(|(y, weight)| weight * y * y).sum();
        let solver = TargetSolver { penalty, stopping, target_scatter };
        let (Fit { mut solution, duality_gap }, origin) = match &data {
            Representation::Gram(equations) => {
                let gradient = memory::collect(
                    equations.rhs[target..].iter().step_by(n_targets).map(|product| -product),
                )?;
                let fit = solver.solve(
                    context,
                    &mut ExplicitQuadratic { hessian: &equations.gram, gradient },
                    |model| Ok(model.gradient.clone()),
                    &equations.scatter,
                    None,
                    initial_weights,
                )?;
                (fit, &design.origin)
            }
            Representation::Columns(columns) => {
                let mut model = QuadraticModel {
                    columns,
                    derivatives: memory::collect(weighted_targets.map(|(y, weight)| -weight * y))?,
                    curvatures: design.sample_weights,
                    mean_score_deltas: Vec::new(),
                    inverse_sample_weights: &[],
                };
                let fit = solver.solve(
                    context,
                    &mut model,
                    |model| columns.transpose_matmul(context, &model.derivatives, 1),
                    &columns.scatter[..n_features],
                    problem.fit_intercept.then_some(design.total_weight),
                    initial_weights,
                )?;
                (fit, &columns.origin)
            }
        };
        solution.parameters.intercepts[0] += y_means[target];
        context.advance_progress(1);
        let solution = Solution::concatenate(&[solution.into_uncentered(origin)])?;
        Ok(Fit { solution, duality_gap })
    })
}

/// The form in which coordinate descent reads the data.
enum Representation<'a, T> {
    Gram(NormalEquations),
    Columns(ColumnMatrix<'a, T>),
}

/// The weighted products `gram = XᵀX` and `rhs = Xᵀy` of the centered data.
struct NormalEquations {
    gram: Vec<f64>,
    scatter: Vec<f64>,
    rhs: Vec<f64>,
}

impl NormalEquations {
    fn new<T: Float>(
        context: &Context,
        design: &DesignMatrix<T>,
        y: &[f64],
        stopping: StoppingCriteria,
    ) -> Result<Self> {
        let n_targets = y.len() / design.x.n_rows();
        let mut gram = Vec::new();
        if size_of::<T>() == 4 && stopping.tolerance >= MIN_F32_TOLERANCE {
            gram = design.compute_gram::<T>(context, false)?;
            if factorize_gram::<T>(context, gram.clone(), 0.0)?.is_none() {
                gram.clear();
            }
        }
        if gram.is_empty() {
            gram = design.compute_gram::<f64>(context, false)?;
        }
        let scatter = design.compute_scatter_from_gram(context, &gram)?;
        let mut weighted_y = memory::collect(
            y.iter().enumerate().map(|(index, y)| y * design.sample_weights[index / n_targets]),
        )?;
        let mut rhs =
            memory::zeroed(memory::checked_element_count(design.x.n_columns(), n_targets)?)?;
        design.transpose_matmul(context, &mut weighted_y, n_targets, &mut rhs)?;
        Ok(Self { gram, scatter, rhs })
    }
}

/// The solver for one target.
#[derive(Clone, Copy)]
struct TargetSolver {
    penalty: Penalty,
    stopping: StoppingCriteria,
    /// The weighted sum of squares of the centered target.
    target_scatter: f64,
}

impl TargetSolver {
    /// Minimizes `model` plus the penalty. The current point of `model` must be zero. If
    /// `intercept_curvature` is set, the coordinate after the weights is an intercept.
    fn solve<Q: Quadratic>(
        &self,
        context: &Context,
        model: &mut Q,
        compute_gradient: impl Fn(&Q) -> Result<Vec<f64>>,
        scatter: &[f64],
        intercept_curvature: Option<f64>,
        initial_weights: impl Iterator<Item = f64>,
    ) -> Result<Fit<f64>> {
        let Self { penalty, stopping, target_scatter } = *self;
        let StoppingCriteria { tolerance, max_iterations } = stopping;
        let n_features = scatter.len();
        let gradient_at_zero = compute_gradient(model)?;
        let mut weights = memory::zeroed::<f64>(n_features)?;
        for (index, weight) in initial_weights.enumerate() {
            if scatter[index] > 0.0 && (weight > 0.0 || (weight < 0.0 && !penalty.positive)) {
                weights[index] = weight;
                model.update_coordinate(index, weight);
            }
        }
        let mut intercept = intercept_curvature.map(|curvature| Coordinate {
            index: n_features,
            value: 0.0,
            curvature,
            penalty: Penalty::default(),
        });
        coordinate_descent::minimize(context, model, intercept.as_mut_slice(), 0.0, 1)?;
        let is_penalized = penalty.l1 + penalty.l2 > 0.0;
        let gap_tolerance = if is_penalized { tolerance } else { tolerance * tolerance };
        let mut n_steps = 0;
        let mut n_working_sets = 0;
        let mut previous_gain = f64::INFINITY;
        loop {
            let gradient = compute_gradient(model)?;
            // The gain is proportional to the decrease of the objective by one coordinate step.
            let estimate_gain = |index: usize| match scatter[index] {
                0.0 => 0.0,
                scatter => {
                    penalty.compute_violation(weights[index], gradient[index]).powi(2)
                        / (scatter + penalty.l2)
                }
            };
            let total_gain = (0..n_features).map(estimate_gain).sum::<f64>();
            if !(total_gain + target_scatter).is_finite() {
                return Err(create_overflow_error());
            }
            // Without a penalty, the residuals give no dual feasible point, so the gain is used.
            let duality_gap = if is_penalized {
                self.compute_duality_gap(&weights, &gradient_at_zero, &gradient, scatter)
            } else {
                total_gain
            };
            let is_stalled = total_gain <= NEGLIGIBLE_GAIN * target_scatter
                || (total_gain <= STALLED_GAIN * target_scatter && total_gain >= previous_gain);
            let converged = (duality_gap <= gap_tolerance * target_scatter
                && total_gain <= GAIN_TOLERANCE_FACTOR * tolerance.powi(2) * target_scatter)
                || is_stalled;
            let n_iterations = n_working_sets.max(n_steps / n_features);
            if converged || n_iterations >= max_iterations {
                let intercepts = vec![intercept.map_or(0.0, |intercept| intercept.value)];
                let parameters = Parameters { weights, intercepts };
                let solution = Solution { parameters, n_iterations, converged };
                return Ok(Fit { solution, duality_gap });
            }
            let indices = coordinate_descent::select_working_set(&weights, estimate_gain)?;
            let create_coordinate = |&index: &usize| Coordinate {
                index,
                value: weights[index],
                curvature: scatter[index],
                penalty,
            };
            let mut working_set = memory::with_capacity(indices.len() + 1)?;
            working_set.extend(indices.iter().map(create_coordinate).chain(intercept));
            let max_steps = (max_iterations - n_iterations).saturating_mul(n_features);
            let max_sweeps = max_steps.div_ceil(working_set.len());
            let n_sweeps = coordinate_descent::minimize(
                context,
                model,
                &mut working_set,
                WORKING_SET_TOLERANCE,
                max_sweeps,
            )?;
            n_steps += working_set.len() * n_sweeps;
            if intercept.is_some() {
                intercept = working_set.pop();
            }
            working_set.iter().for_each(|coordinate| weights[coordinate.index] = coordinate.value);
            n_working_sets += 1;
            previous_gain = total_gain;
        }
    }

    /// Returns the smaller duality gap of two dual points: the residuals, and the residuals scaled
    /// so that no correlation with a feature exceeds `l1`.
    fn compute_duality_gap(
        &self,
        weights: &[f64],
        gradient_at_zero: &[f64],
        gradient: &[f64],
        scatter: &[f64],
    ) -> f64 {
        let penalty = self.penalty;
        let mut squared_residual_norm = self.target_scatter;
        let mut penalty_value = 0.0;
        let mut weights_dot_gradient = 0.0;
        let mut squared_violation_norm = 0.0;
        let mut max_violation = 0.0_f64;
        for index in (0..weights.len()).filter(|&index| scatter[index] > 0.0) {
            squared_residual_norm += weights[index] * (gradient[index] + gradient_at_zero[index]);
            penalty_value += penalty.evaluate(weights[index]);
            weights_dot_gradient += weights[index] * gradient[index];
            let violation = penalty.soft_threshold(-gradient[index]).abs();
            squared_violation_norm += violation * violation;
            max_violation = max_violation.max(violation);
        }
        let scale =
            if max_violation > 0.0 { penalty.l1 / (penalty.l1 + max_violation) } else { 1.0 };
        let scaled_gap = (1.0 - scale).powi(2) * squared_residual_norm.max(0.0) / 2.0
            + penalty_value
            + scale * weights_dot_gradient;
        let unscaled_gap =
            penalty_value + weights_dot_gradient + squared_violation_norm / (2.0 * penalty.l2);
        scaled_gap.min(unscaled_gap).max(0.0)
    }
}
