//! The proximal Newton method for `loss(w) + l1 |w|₁ + l2 |w|² / 2`, with a smooth loss.
//!
//! Each step minimizes a quadratic model of the loss plus the penalty, by coordinate descent on a
//! working set, and is followed by a backtracking line search.
//!
//! Yuan, Ho and Lin (2012), "An improved GLMNET for L1-regularized logistic regression".

use super::column_matrix::ColumnMatrix;
use super::newton_control::get_safety_factor;
use super::objective::TrialPoint;
use super::quadratic_model::QuadraticModel;
use super::solution::create_overflow_error;
use super::{Intercept, Loss, Objective, Parameters, Solution, StoppingCriteria};
use crate::Result;
use crate::optim::coordinate_descent::{self, Coordinate, ExplicitQuadratic, Penalty};
use crate::runtime::{Context, memory};
use crate::simd::Float;

const MAX_SWEEPS: usize = 1000;
const COORDINATES_PER_TASK: usize = 256;
/// The minimum curvature of a weight, as a fraction of the scatter of its feature.
const MIN_RELATIVE_CURVATURE: f64 = 1e-10;
/// The damping far from the optimum. A sample's Newton step in its score is at most `1 / damping`.
const MAX_DAMPING: f64 = 0.1;
/// The range of the relative tolerance of coordinate descent within one step.
const MIN_INNER_TOLERANCE: f64 = 1e-4;
const MAX_INNER_TOLERANCE: f64 = 1e-2;
/// Smaller sample weights are treated as zero, because their reciprocals could overflow.
const MIN_SAMPLE_WEIGHT: f64 = 1e-300;
const MAX_BACKTRACKS: i32 = 60;
/// The fraction of the predicted decrease that the Armijo condition requires.
const ARMIJO_FRACTION: f64 = 0.01;
/// The relative increase of the objective that the line search accepts as rounding error.
const MAX_RELATIVE_INCREASE: f64 = 1e-13;
/// A predicted decrease below this fraction of the objective is rounding error.
const MIN_RELATIVE_DECREASE: f64 = 1e-14;

/// The solver for one output, or for all outputs of a softmax.
pub struct ProximalNewton<'a, T> {
    columns: &'a ColumnMatrix<'a, T>,
    objective: Objective<'a>,
    intercept: Intercept,
    /// The weights, with the intercepts in the last row.
    weights: Vec<f64>,
    /// The squared scaled norm of the gradient of the loss at zero.
    squared_norm_at_zero: f64,
    /// This buffer and the next three have shape `(n_samples, n_outputs)`.
    scores: Vec<f64>,
    derivatives: Vec<f64>,
    curvatures: Vec<f64>,
    score_deltas: Vec<f64>,
}

impl<'a, T: Float> ProximalNewton<'a, T> {
    /// Creates a solver at `initial_weights`, padded with zeros, or at zero if its loss is lower.
    pub fn new(
        context: &Context,
        columns: &'a ColumnMatrix<'a, T>,
        objective: Objective<'a>,
        intercept: Intercept,
        initial_weights: impl Iterator<Item = f64>,
    ) -> Result<Self> {
        let allocate_rows =
            |n_rows| memory::zeroed(memory::checked_element_count(n_rows, objective.n_outputs)?);
        let n_samples = objective.sample_weights.len();
        let mut solver = Self {
            columns,
            objective,
            intercept,
            weights: allocate_rows(columns.scatter.len())?,
            squared_norm_at_zero: 0.0,
            scores: allocate_rows(n_samples)?,
            derivatives: allocate_rows(n_samples)?,
            curvatures: allocate_rows(n_samples)?,
            score_deltas: allocate_rows(n_samples)?,
        };
        let loss_at_zero = solver.evaluate_loss(context, 0.0)?;
        let gradient = solver.compute_gradient(context)?;
        solver.squared_norm_at_zero = solver.compute_squared_norm(&gradient, Penalty::default());
        for (index, weight) in initial_weights.enumerate().filter(|&(_, weight)| weight != 0.0) {
            if solver.get_scatter(index) > 0.0 {
                solver.weights[index] = weight;
                solver.add_score_deltas(index, weight);
            }
        }
        // Confidently misclassified samples have almost no curvature, which gives poor steps.
        match solver.evaluate_loss(context, 1.0)? <= loss_at_zero {
            true => solver.scores.copy_from_slice(&solver.score_deltas),
            false => solver.weights.fill(0.0),
        }
        Ok(solver)
    }

    /// Minimizes the objective, starting from the current weights.
    ///
    /// It stops when the minimum-norm subgradient is at most `tolerance` times the gradient at
    /// zero, and the last step bounds the relative suboptimality by `tolerance`.
    pub fn solve(
        &mut self,
        context: &Context,
        penalty: Penalty,
        stopping: StoppingCriteria,
    ) -> Result<Solution<f64>> {
        let mut loss = self.evaluate_loss(context, 0.0)?;
        let mut predicted_decrease = f64::INFINITY;
        let mut previous_squared_norm = f64::INFINITY;
        let mut n_iterations = 0;
        loop {
            let gradient = self.compute_gradient(context)?;
            let squared_norm = self.compute_squared_norm(&gradient, penalty);
            let penalty_value: f64 = (self.weights.iter().enumerate())
                .map(|(index, &weight)| self.get_penalty(index, penalty).evaluate(weight))
                .sum();
            let objective_value = loss + penalty_value;
            if !(squared_norm + objective_value).is_finite() {
                return Err(create_overflow_error());
            }
            let relative_norm = (squared_norm / self.squared_norm_at_zero).sqrt();
            let suboptimality = get_safety_factor(self.objective.loss) * predicted_decrease;
            let is_near_optimal = relative_norm <= stopping.tolerance
                && suboptimality <= stopping.tolerance * objective_value;
            let is_stalled = predicted_decrease == 0.0 && squared_norm >= previous_squared_norm;
            let converged = is_near_optimal || is_stalled || squared_norm == 0.0;
            if converged || n_iterations >= stopping.max_iterations {
                let mut weights = memory::collect(self.weights.iter().copied())?;
                let intercepts = weights.split_off(weights.len() - self.objective.n_outputs);
                let parameters = Parameters { weights, intercepts };
                return Ok(Solution { parameters, n_iterations, converged });
            }
            let indices = coordinate_descent::select_working_set(&self.weights, |index| {
                self.estimate_gain(index, &gradient, penalty)
            })?;
            self.damp_curvatures(relative_norm.sqrt().min(MAX_DAMPING));
            let inner_tolerance = relative_norm.clamp(MIN_INNER_TOLERANCE, MAX_INNER_TOLERANCE);
            let working_set =
                self.minimize_model(context, &indices, &gradient, penalty, inner_tolerance)?;
            (loss, predicted_decrease) =
                self.search_line(context, &working_set, &gradient, loss)?;
            n_iterations += 1;
            previous_squared_norm = squared_norm;
        }
    }

    /// Returns the scatter of the feature of weight `index`, or zero if that weight is fixed.
    #[inline]
    fn get_scatter(&self, index: usize) -> f64 {
        let is_fixed = self.intercept == Intercept::None && self.is_intercept(index);
        if is_fixed { 0.0 } else { self.columns.scatter[index / self.objective.n_outputs] }
    }

    #[inline]
    fn is_intercept(&self, index: usize) -> bool {
        index + self.objective.n_outputs >= self.weights.len()
    }

    /// Returns the penalty of weight `index`, which differs from `penalty` only for an intercept.
    #[inline]
    fn get_penalty(&self, index: usize, penalty: Penalty) -> Penalty {
        match self.intercept {
            _ if !self.is_intercept(index) => penalty,
            Intercept::Feature(scaling) => {
                Penalty { l1: penalty.l1 / scaling, l2: penalty.l2 / scaling / scaling, ..penalty }
            }
            _ => Penalty::default(),
        }
    }

    /// Estimates the decrease of the objective by a step in weight `index`. The estimate is
    /// invariant to the scale of the feature.
    #[inline]
    fn estimate_gain(&self, index: usize, gradient: &[f64], penalty: Penalty) -> f64 {
        let penalty = self.get_penalty(index, penalty);
        match penalty.compute_violation(self.weights[index], gradient[index]) {
            violation if violation == 0.0 || self.get_scatter(index) == 0.0 => 0.0,
            violation => violation * violation / (self.get_scatter(index) + penalty.l2),
        }
    }

    /// Computes the squared scaled norm of the minimum-norm subgradient.
    fn compute_squared_norm(&self, gradient: &[f64], penalty: Penalty) -> f64 {
        (0..gradient.len()).map(|index| self.estimate_gain(index, gradient, penalty)).sum()
    }

    /// Returns the loss at `scores + step_size * score_deltas`, and updates its derivatives.
    fn evaluate_loss(&mut self, context: &Context, step_size: f64) -> Result<f64> {
        let Self { objective, scores, score_deltas, derivatives, curvatures, .. } = self;
        let point = TrialPoint { scores, direction: score_deltas, step_sizes: &[step_size] };
        Ok(objective.evaluate(context, point, derivatives, curvatures)?[0].loss)
    }

    fn compute_gradient(&self, context: &Context) -> Result<Vec<f64>> {
        self.columns.transpose_matmul(context, &self.derivatives, self.objective.n_outputs)
    }

    /// Adds the effect of changing weight `index` by `delta` to `score_deltas`.
    fn add_score_deltas(&mut self, index: usize, delta: f64) {
        let n_outputs = self.objective.n_outputs;
        let score_deltas = &mut self.score_deltas[index % n_outputs..];
        self.columns
            .column(index / n_outputs)
            .for_each(|row, value| score_deltas[row * n_outputs] += delta * value.into());
    }

    /// Raises the curvature of each score to at least `damping` times its absolute derivative.
    /// A confidently misclassified sample has a derivative but almost no curvature, so the undamped
    /// quadratic model is nearly unbounded below.
    fn damp_curvatures(&mut self, damping: f64) {
        let Objective { loss, n_outputs, sample_weights, .. } = self.objective;
        let rows = self.curvatures.chunks_mut(n_outputs).zip(self.derivatives.chunks(n_outputs));
        for ((curvatures, derivatives), &weight) in
            rows.zip(sample_weights).filter(|&(_, &weight)| weight > 0.0)
        {
            if loss == Some(Loss::Logistic) {
                curvatures[0] = curvatures[0].max(damping * derivatives[0].abs());
            } else if loss.is_none() {
                for (probability, derivative) in curvatures.iter_mut().zip(derivatives) {
                    *probability = probability.max(-damping * derivative / weight);
                }
                let sum: f64 = curvatures.iter().sum();
                curvatures.iter_mut().for_each(|probability| *probability /= sum);
            }
        }
    }

    /// Minimizes the penalized quadratic model over the weights at `indices`.
    fn minimize_model(
        &self,
        context: &Context,
        indices: &[usize],
        gradient: &[f64],
        penalty: Penalty,
        tolerance: f64,
    ) -> Result<Vec<Coordinate>> {
        let Objective { n_outputs, sample_weights, .. } = self.objective;
        let softmax_weights = if n_outputs > 1 { sample_weights } else { &[] };
        let invert_weight =
            |&weight: &f64| if weight > MIN_SAMPLE_WEIGHT { weight.recip() } else { 0.0 };
        let mut model = QuadraticModel {
            columns: self.columns,
            derivatives: scale_and_transpose(&self.derivatives, n_outputs, &[])?,
            curvatures: &scale_and_transpose(&self.curvatures, n_outputs, softmax_weights)?,
            mean_score_deltas: memory::zeroed(softmax_weights.len())?,
            inverse_sample_weights: &memory::collect(softmax_weights.iter().map(invert_weight))?,
        };
        let chunks = context.map(indices.chunks(COORDINATES_PER_TASK), |indices| {
            memory::collect(indices.iter().map(|&index| {
                let min_curvature = MIN_RELATIVE_CURVATURE * self.get_scatter(index);
                Coordinate {
                    index,
                    value: self.weights[index],
                    curvature: model.compute_curvature(index).max(min_curvature),
                    penalty: self.get_penalty(index, penalty),
                }
            }))
        })?;
        let mut coordinates = chunks.concat();
        let Some(hessian) = model.compute_hessian(context, indices)? else {
            coordinate_descent::minimize(
                context,
                &mut model,
                &mut coordinates,
                tolerance,
                MAX_SWEEPS,
            )?;
            return Ok(coordinates);
        };
        // The explicit model is indexed by position in the working set.
        let gradient = Vec::from_iter(indices.iter().map(|&index| gradient[index]));
        for (position, coordinate) in coordinates.iter_mut().enumerate() {
            coordinate.index = position;
        }
        let mut model = ExplicitQuadratic { hessian: &hessian, gradient };
        let tolerance = tolerance * tolerance;
        coordinate_descent::minimize(context, &mut model, &mut coordinates, tolerance, MAX_SWEEPS)?;
        for (coordinate, &index) in coordinates.iter_mut().zip(indices) {
            coordinate.index = index;
        }
        Ok(coordinates)
    }

    /// Halves the step toward the values in `working_set` until the Armijo condition holds, and
    /// applies it. Returns the new loss, and the predicted decrease of the full step minus
    /// rounding.
    fn search_line(
        &mut self,
        context: &Context,
        working_set: &[Coordinate],
        gradient: &[f64],
        initial_loss: f64,
    ) -> Result<(f64, f64)> {
        self.score_deltas.fill(0.0);
        for &Coordinate { index, value, .. } in working_set {
            if value != self.weights[index] {
                self.add_score_deltas(index, value - self.weights[index]);
            }
        }
        let interpolate = |weights: &[f64], target: &Coordinate, step_size: f64| match step_size {
            1.0 => target.value,
            _ => weights[target.index] + step_size * (target.value - weights[target.index]),
        };
        let compute_penalty_delta = |weights: &[f64], step_size: f64| -> f64 {
            working_set
                .iter()
                .map(|target| {
                    target.penalty.evaluate(interpolate(weights, target, step_size))
                        - target.penalty.evaluate(weights[target.index])
                })
                .sum()
        };
        let directional_derivative: f64 = working_set
            .iter()
            .map(|target| gradient[target.index] * (target.value - self.weights[target.index]))
            .sum();
        let predicted_delta =
            (directional_derivative + compute_penalty_delta(&self.weights, 1.0)).min(0.0);
        let penalty_value: f64 =
            working_set.iter().map(|target| target.penalty.evaluate(target.value)).sum();
        for step_size in (0..MAX_BACKTRACKS).map(|n_backtracks| 0.5_f64.powi(n_backtracks)) {
            let loss = self.evaluate_loss(context, step_size)?;
            // Near the optimum, the change of the objective is smaller than its rounding error.
            let max_delta = ARMIJO_FRACTION * step_size * predicted_delta
                + MAX_RELATIVE_INCREASE * initial_loss;
            if loss - initial_loss + compute_penalty_delta(&self.weights, step_size) <= max_delta {
                for target in working_set {
                    self.weights[target.index] = interpolate(&self.weights, target, step_size);
                }
                self.scores
                    .iter_mut()
                    .zip(&self.score_deltas)
                    .for_each(|(score, delta)| *score += step_size * delta);
                let rounding_error = MIN_RELATIVE_DECREASE * (initial_loss + penalty_value);
                return Ok((loss, (-predicted_delta - rounding_error).max(0.0)));
            }
        }
        Ok((self.evaluate_loss(context, 0.0)?, f64::INFINITY))
    }
}

/// Returns the transpose of `diag(row_factors) matrix`. Missing factors are 1.
fn scale_and_transpose(matrix: &[f64], n_columns: usize, row_factors: &[f64]) -> Result<Vec<f64>> {
    let mut transpose = memory::with_capacity(matrix.len())?;
    for column in 0..n_columns {
        let values = matrix[column..].iter().step_by(n_columns).enumerate();
        transpose.extend(values.map(|(row, value)| value * row_factors.get(row).unwrap_or(&1.0)));
    }
    Ok(transpose)
}
