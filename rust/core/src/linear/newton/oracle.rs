//! The interface through which Newton's method reads the data: the loss, its gradient and
//! Hessian-vector products. In-memory and distributed fits implement it, so they take the same
//! steps.

use pulp::Simd;

use crate::Result;
use crate::linalg::design_matrix::LinearOperator;
use crate::linalg::interleaved::{self, update_and_sum};
use crate::linear::Objective;
use crate::linear::objective::{ELEMENTS_PER_TASK, LossSums, TrialPoint};
use crate::matrix::chunk_ranges;
use crate::runtime::{Context, memory};
use crate::simd::{self, Float};

/// A loss with a current point, which is initially zero.
///
/// Vectors have shape `(n_features + 1, n_outputs)`, with the intercepts in the last row.
/// `step_sizes` and `factors` have one element per group of outputs.
pub trait LossOracle<W> {
    /// Sets the search direction.
    fn set_direction(&mut self, context: &Context, direction: &[W]) -> Result<()>;
    /// Adds `step_sizes * direction` to the current point.
    fn apply_step(&mut self, step_sizes: &[f64]);
    /// Multiplies the current point by `factors`.
    fn scale_point(&mut self, factors: &[f64]);
    /// Evaluates the loss at the current point plus `step_sizes * direction`.
    fn evaluate(&mut self, context: &Context, step_sizes: &[f64]) -> Result<Vec<LossSums>>;
    /// Computes the gradient at the last evaluated point. It is valid once per evaluation.
    fn compute_gradient(&mut self, context: &Context, out: &mut [W]) -> Result<()>;
    /// Multiplies `vector` by the Hessian at the last evaluated point. It invalidates the
    /// direction.
    fn multiply_hessian(&mut self, context: &Context, vector: &[W], out: &mut [W]) -> Result<()>;
}

/// The oracle for samples in memory. It caches the scores, so a step needs no matrix product.
/// Its buffers have shape `(n_samples, n_outputs)`.
pub struct InMemoryOracle<'a, W> {
    design: &'a dyn LinearOperator<W>,
    objective: Objective<'a>,
    scores: Vec<f64>,
    derivatives: Vec<W>,
    curvatures: Vec<W>,
    score_deltas: Vec<W>,
}

impl<'a, W: Float> InMemoryOracle<'a, W> {
    pub fn new(design: &'a dyn LinearOperator<W>, objective: Objective<'a>) -> Result<Self> {
        let n_scores =
            memory::checked_element_count(objective.sample_weights.len(), objective.n_outputs)?;
        Ok(Self {
            design,
            objective,
            scores: memory::zeroed(n_scores)?,
            derivatives: memory::zeroed(n_scores)?,
            curvatures: memory::zeroed(n_scores)?,
            score_deltas: memory::zeroed(n_scores)?,
        })
    }

    /// Sets `score_deltas` to the scores of `direction`. With `skip_zero_curvature`, only the
    /// elements with a nonzero curvature are computed.
    fn compute_score_deltas(
        &mut self,
        context: &Context,
        direction: &[W],
        skip_zero_curvature: bool,
    ) -> Result<()> {
        let n_outputs = self.objective.n_outputs;
        let mask = if skip_zero_curvature { &*self.curvatures } else { &[] };
        let (weights, intercepts) = direction.split_at(direction.len() - n_outputs);
        self.design.matmul_masked(context, weights, n_outputs, mask, &mut self.score_deltas)?;
        let intercepts = Vec::from_iter(intercepts.iter().map(|&intercept| intercept.into()));
        let add_intercept = |[delta]: &mut [W; 1], []: [W; 0], intercept| {
            *delta += intercept;
            W::ZERO
        };
        update_and_sum(context, [&mut self.score_deltas], [], &intercepts, add_intercept).map(drop)
    }

    /// Multiplies each row of `score_deltas` by the Hessian of that sample's loss in its scores.
    fn apply_score_hessian(&mut self, context: &Context) -> Result<()> {
        let Self { objective, curvatures, score_deltas, .. } = self;
        if objective.loss.is_some() {
            let scale_delta = |[delta]: &mut [W; 1], [curvature]: [W; 1], _| {
                *delta *= curvature;
                W::ZERO
            };
            return update_and_sum(context, [score_deltas], [curvatures], &[0.0], scale_delta)
                .map(drop);
        }
        let Objective { n_outputs, sample_weights, .. } = *objective;
        let samples_per_task = (4 * ELEMENTS_PER_TASK).div_ceil(n_outputs);
        let tasks = chunk_ranges(sample_weights.len(), samples_per_task)
            .zip(score_deltas.chunks_mut(samples_per_task * n_outputs));
        context.for_each(tasks, |(samples, score_deltas)| {
            let probabilities = &curvatures[samples.start * n_outputs..];
            apply_softmax_hessian(probabilities, &sample_weights[samples], score_deltas);
            Ok(())
        })
    }
}

impl<W: Float> LossOracle<W> for InMemoryOracle<'_, W> {
    fn set_direction(&mut self, context: &Context, direction: &[W]) -> Result<()> {
        self.compute_score_deltas(context, direction, false)
    }

    fn apply_step(&mut self, step_sizes: &[f64]) {
        let terms = self.scores.iter_mut().zip(&self.score_deltas).zip(step_sizes.iter().cycle());
        terms.for_each(|((score, &delta), step_size)| *score += step_size * delta.into());
    }

    fn scale_point(&mut self, factors: &[f64]) {
        let terms = self.scores.iter_mut().zip(factors.iter().cycle());
        terms.for_each(|(score, factor)| *score *= factor);
    }

    fn evaluate(&mut self, context: &Context, step_sizes: &[f64]) -> Result<Vec<LossSums>> {
        let point = TrialPoint { scores: &self.scores, direction: &self.score_deltas, step_sizes };
        self.objective.evaluate(context, point, &mut self.derivatives, &mut self.curvatures)
    }

    fn compute_gradient(&mut self, context: &Context, out: &mut [W]) -> Result<()> {
        backpropagate(context, self.design, self.objective.n_outputs, &mut self.derivatives, out)
    }

    fn multiply_hessian(&mut self, context: &Context, vector: &[W], out: &mut [W]) -> Result<()> {
        self.compute_score_deltas(context, vector, self.objective.loss.is_some())?;
        self.apply_score_hessian(context)?;
        backpropagate(context, self.design, self.objective.n_outputs, &mut self.score_deltas, out)
    }
}

/// Converts `derivatives` in the scores to the `gradient` in the weights and intercepts.
fn backpropagate<W: Float>(
    context: &Context,
    design: &dyn LinearOperator<W>,
    n_outputs: usize,
    derivatives: &mut [W],
    gradient: &mut [W],
) -> Result<()> {
    let (weight_gradient, intercept_gradient) = gradient.split_at_mut(gradient.len() - n_outputs);
    let sums = interleaved::sum_vectors(context, derivatives, n_outputs)?;
    for (out, sum) in intercept_gradient.iter_mut().zip(sums) {
        *out = W::from_f64(sum);
    }
    design.transpose_matmul(context, derivatives, n_outputs, weight_gradient)
}

#[pulp::with_simd(apply_softmax_hessian = simd::arch())]
#[inline(always)]
fn apply_softmax_hessian_with<'a, S: Simd, W: Float>(
    _: S,
    probabilities: &'a [W],
    sample_weights: &'a [f64],
    score_deltas: &'a mut [W],
) {
    let n_outputs = score_deltas.len() / sample_weights.len();
    let rows = score_deltas.chunks_exact_mut(n_outputs).zip(probabilities.chunks_exact(n_outputs));
    for ((deltas, probabilities), &weight) in rows.zip(sample_weights) {
        let mean = deltas
            .iter()
            .zip(probabilities)
            .fold(W::ZERO, |sum, (&delta, &probability)| sum + delta * probability);
        for (delta, &probability) in deltas.iter_mut().zip(probabilities) {
            *delta = W::from_f64(weight) * probability * (*delta - mean);
        }
    }
}
