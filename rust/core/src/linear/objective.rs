//! The data term `Σ_i sample_weight_i loss(y_i, scores_i)` and its derivatives in the scores.

use pulp::Simd;

use super::Loss;
use super::solution::create_overflow_error;
use crate::matrix::chunk_ranges;
use crate::runtime::{Context, memory};
use crate::simd::{self, Float, math};
use crate::{Result, ensure};

/// The number of scores that one parallel task evaluates.
pub(super) const ELEMENTS_PER_TASK: usize = 1 << 12;

/// The training targets.
#[derive(Debug, Clone, Copy)]
pub enum Targets<'a> {
    /// Regression targets, of shape `(n_samples, n_outputs)`.
    Values(&'a [f64]),
    /// Class labels. Two classes have one output, and more classes have one output per class.
    Classes {
        /// The class index of each sample.
        labels: &'a [u32],
        /// The weight of each class. In one-vs-rest, it applies only to the positive class.
        class_weights: &'a [f64],
    },
}

impl Targets<'_> {
    /// Checks the targets against `n_samples`, and returns the number of outputs.
    pub(super) fn validate(&self, n_samples: usize) -> Result<usize> {
        let (n_entries, entries_per_sample) = match *self {
            Self::Values(values) => (values.len(), (values.len() / n_samples.max(1)).max(1)),
            Self::Classes { labels, class_weights } => {
                let n_classes = class_weights.len();
                ensure!(n_classes >= 2, "y has {n_classes} class; at least 2 are required");
                let max_label = labels.iter().copied().max().unwrap_or(0) as usize;
                ensure!(
                    max_label < n_classes,
                    "y has class index {max_label}, but class_weights has length {n_classes}"
                );
                (labels.len(), 1)
            }
        };
        ensure!(
            n_entries == entries_per_sample * n_samples,
            "y has {n_entries} entries, but X has n_samples={n_samples}"
        );
        Ok(match *self {
            Self::Classes { class_weights, .. } if class_weights.len() > 2 => class_weights.len(),
            _ => entries_per_sample,
        })
    }
}

/// The treatment of the intercept.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Intercept {
    /// The intercept is fixed at zero.
    None,
    /// The intercept is fitted without a penalty.
    Unpenalized,
    /// The intercept is the term of a constant feature with this value, whose weight is penalized.
    Feature(f64),
}

/// The weighted sum of the losses of the samples.
#[derive(Clone, Copy)]
pub struct Objective<'a> {
    /// The loss of each output, or `None` for the softmax cross-entropy of all outputs.
    pub(super) loss: Option<Loss>,
    targets: Targets<'a>,
    pub(super) sample_weights: &'a [f64],
    pub(super) n_outputs: usize,
    /// A constant to add to each score, or empty.
    pub(super) offsets: &'a [f64],
    /// The index of this objective's first output among the outputs of `targets`.
    first_output: usize,
    /// The number of outputs of `targets`.
    n_total_outputs: usize,
}

/// Sums over the samples, for one group of outputs.
#[derive(Clone, Copy, Default)]
pub(super) struct LossSums {
    pub loss: f64,
    /// The derivative of the loss along the search direction.
    pub directional_derivative: f64,
    /// The sum of the second derivatives with respect to the scores.
    pub curvature: f64,
}

/// The point `scores + step_sizes * direction` of a line search.
pub(super) struct TrialPoint<'a, W> {
    pub scores: &'a [f64],
    /// The change of each score per unit step.
    pub direction: &'a [W],
    /// The step size of each group of outputs.
    pub step_sizes: &'a [f64],
}

/// The inputs and outputs of one task. Each slice has shape `(n_block_samples, n_outputs)`.
struct SampleBlock<'a, W> {
    first_sample: usize,
    scores: &'a mut [f64],
    direction: &'a [W],
    derivatives: &'a mut [W],
    curvatures: &'a mut [W],
}

impl<'a> Objective<'a> {
    /// Creates an objective. With more than two classes, the logistic loss becomes the softmax
    /// cross-entropy, which ignores the class weights.
    pub fn new(
        loss: Loss,
        targets: Targets<'a>,
        sample_weights: &'a [f64],
        n_samples: usize,
    ) -> Result<Self> {
        let n_outputs = targets.validate(n_samples)?;
        ensure!(
            sample_weights.len() == n_samples,
            "sample_weight has length {}, but X has n_samples={n_samples}",
            sample_weights.len()
        );
        let total_weight: f64 = sample_weights.iter().sum();
        ensure!(
            total_weight > 0.0 && total_weight.is_finite(),
            "the sample weights sum to {total_weight}; the sum must be positive and not too large"
        );
        let is_softmax = loss == Loss::Logistic && n_outputs > 1;
        Ok(Self {
            loss: (!is_softmax).then_some(loss),
            targets,
            sample_weights,
            n_outputs,
            offsets: &[],
            first_output: 0,
            n_total_outputs: n_outputs,
        })
    }

    /// Adds `offsets` to the scores. If they are the scores of a source model, the penalty shrinks
    /// the fit toward that model.
    pub fn with_offsets(self, offsets: &'a [f64]) -> Result<Self> {
        let n_scores = self.sample_weights.len() * self.n_outputs;
        ensure!(
            offsets.len() == n_scores,
            "offsets has {} elements, but n_samples * n_outputs is {n_scores}",
            offsets.len()
        );
        for offset in offsets {
            ensure!(
                offset.is_finite(),
                "the scores of the source model on X are too large; they must be finite, but one \
                 is {offset}"
            );
        }
        Ok(Self { offsets, ..self })
    }

    /// Returns the number of independent subproblems: one per output, or one for a softmax.
    pub(super) fn n_groups(&self) -> usize {
        if self.loss.is_some() { self.n_outputs } else { 1 }
    }

    /// Returns the objective of one independent subproblem.
    pub(super) fn select_group(&self, group: usize) -> Self {
        Self { n_outputs: self.n_outputs / self.n_groups(), first_output: group, ..*self }
    }

    /// Returns the class index of `sample`.
    #[inline(always)]
    pub(super) fn get_label(&self, sample: usize) -> usize {
        let Targets::Classes { labels, .. } = self.targets else {
            unreachable!("get_label requires Targets::Classes, but got Targets::Values")
        };
        labels[sample] as usize
    }

    /// Returns the target of `sample` for `output`, and the weight of its loss.
    #[inline(always)]
    pub(super) fn get_weighted_target(&self, sample: usize, output: usize) -> (f64, f64) {
        let Self { first_output, n_total_outputs, .. } = *self;
        let weight = self.sample_weights[sample];
        match self.targets {
            Targets::Values(values) => {
                (values[sample * n_total_outputs + first_output + output], weight)
            }
            Targets::Classes { labels, class_weights } => match labels[sample] as usize {
                label if n_total_outputs == 1 => {
                    (2.0 * label as f64 - 1.0, weight * class_weights[label])
                }
                label if label == first_output + output => (1.0, weight * class_weights[label]),
                _ => (-1.0, weight),
            },
        }
    }

    /// Returns the sums of each group at `point`, and writes the weighted first and second
    /// derivatives of each score. For a softmax, `curvatures` receives the probabilities instead.
    pub(super) fn evaluate<W: Float>(
        &self,
        context: &Context,
        point: TrialPoint<W>,
        derivatives: &mut [W],
        curvatures: &mut [W],
    ) -> Result<Vec<LossSums>> {
        let n_outputs = self.n_outputs;
        let n_groups = point.step_sizes.len();
        let samples_per_task = ELEMENTS_PER_TASK.div_ceil(n_outputs);
        let tasks = chunk_ranges(self.sample_weights.len(), samples_per_task)
            .zip(derivatives.chunks_mut(samples_per_task * n_outputs))
            .zip(curvatures.chunks_mut(samples_per_task * n_outputs));
        let task_sums = context.map(tasks, |((samples, derivatives), curvatures)| {
            let elements = samples.start * n_outputs..samples.end * n_outputs;
            let offsets = self.offsets.get(elements.clone()).unwrap_or_default();
            let direction = &point.direction[elements.clone()];
            let scores = &mut memory::collect(point.scores[elements].iter().copied())?;
            for ((score, &delta), step_size) in
                scores.iter_mut().zip(direction).zip(point.step_sizes.iter().cycle())
            {
                *score += step_size * delta.into();
            }
            scores.iter_mut().zip(offsets).for_each(|(score, offset)| *score += offset);
            let first_sample = samples.start;
            let block = SampleBlock { first_sample, scores, direction, derivatives, curvatures };
            let mut sums = vec![LossSums::default(); n_groups];
            match self.loss {
                Some(loss) => self.evaluate_independent_outputs(loss, block, &mut sums),
                None => sums[0] = evaluate_softmax(self, block),
            }
            Ok(sums)
        })?;
        let mut sums = vec![LossSums::default(); n_groups];
        for (group, partial) in task_sums.iter().flat_map(|sums| sums.iter().enumerate()) {
            sums[group].loss += partial.loss;
            sums[group].directional_derivative += partial.directional_derivative;
            sums[group].curvature += partial.curvature;
        }
        let is_finite = sums.iter().all(|sums| sums.loss.is_finite());
        if is_finite { Ok(sums) } else { Err(create_overflow_error()) }
    }

    fn evaluate_independent_outputs<W: Float>(
        &self,
        loss: Loss,
        block: SampleBlock<W>,
        output_sums: &mut [LossSums],
    ) {
        let SampleBlock { first_sample, scores, direction, derivatives, curvatures } = block;
        for (sample, row_start) in (first_sample..).zip((0..scores.len()).step_by(self.n_outputs)) {
            for (output, sums) in output_sums.iter_mut().enumerate() {
                let (y, weight) = self.get_weighted_target(sample, output);
                let index = row_start + output;
                let (value, derivative) = loss.value_and_derivative(y, scores[index]);
                let curvature = weight * loss.compute_curvature(derivative);
                derivatives[index] = math::flush_to_zero(W::from_f64(weight * derivative));
                curvatures[index] = math::flush_to_zero(W::from_f64(curvature));
                sums.loss += weight * value;
                sums.directional_derivative += weight * derivative * direction[index].into();
                sums.curvature += curvature;
            }
        }
    }
}

#[pulp::with_simd(evaluate_softmax = simd::arch())]
#[inline(always)]
fn evaluate_softmax_with<'a, S: Simd, W: Float>(
    _: S,
    objective: &'a Objective<'a>,
    block: SampleBlock<'a, W>,
) -> LossSums {
    let SampleBlock { first_sample, scores, direction, derivatives, curvatures } = block;
    let n_outputs = objective.n_outputs;
    let mut sums = LossSums::default();
    for (position, row) in scores.chunks_exact_mut(n_outputs).enumerate() {
        let label = objective.get_label(first_sample + position);
        let weight = objective.sample_weights[first_sample + position];
        // This call replaces the scores in `row` with probabilities.
        sums.loss += weight * math::softmax_cross_entropy(row, label);
        for (class, (&probability, index)) in row.iter().zip(position * n_outputs..).enumerate() {
            let derivative = weight * (probability - f64::from(u8::from(class == label)));
            derivatives[index] = math::flush_to_zero(W::from_f64(derivative));
            curvatures[index] = math::flush_to_zero(W::from_f64(probability));
            sums.directional_derivative += derivative * direction[index].into();
            sums.curvature += weight * probability * (1.0 - probability);
        }
    }
    sums
}
