//! Detects divergence while the loss is still finite, by comparing the losses of a subsample and
//! the parameter norm before and after training.

use super::Settings;
use super::trainer::Trainer;
use crate::linalg::vector::dot_f64;
use crate::matrix::chunk_ranges;
use crate::runtime::{Context, memory};
use crate::simd::Float;
use crate::{Error, Result};

const MAX_SUBSAMPLE_SIZE: usize = 64;
/// The tail loss is the smallest of the largest `1 / TAIL_DIVISOR` of the losses. It is a quantile
/// so that one outlier is not reported as divergence.
const TAIL_DIVISOR: usize = 5;
/// Divergence requires a tail loss above this multiple of both the model's initial mean loss and
/// the mean loss of all-zero scores.
const MAX_BASELINE_RATIO: f64 = 100.0;
/// Divergence also requires a tail loss above this multiple of its value before training.
const MAX_TAIL_LOSS_GROWTH: f64 = 2.0;
/// The maximum growth factor of the squared parameter norm. It is checked separately, because
/// exploded weights can deactivate every ReLU, which leaves the loss small.
const MAX_SQUARED_NORM_GROWTH: f64 = 1e10;

pub struct DivergenceDetector {
    subsample: Vec<usize>,
    /// The losses of `subsample` before the first step, in ascending order.
    initial_losses: Vec<f64>,
    initial_squared_norm: f64,
}

impl DivergenceDetector {
    pub fn new<T: Float>(
        context: &Context,
        trainer: &mut Trainer<T>,
        samples: &[usize],
    ) -> Result<Self> {
        let ranges = chunk_ranges(samples.len(), samples.len().div_ceil(MAX_SUBSAMPLE_SIZE));
        let subsample = Vec::from_iter(ranges.map(|range| samples[range.start]));
        let initial_losses = compute_sorted_losses(context, trainer, &subsample)?;
        Ok(Self { subsample, initial_losses, initial_squared_norm: compute_squared_norm(trainer) })
    }

    /// Returns whether training has diverged. `first_epoch_loss` is set for a warm start.
    pub fn has_diverged<T: Float>(
        &self,
        context: &Context,
        trainer: &mut Trainer<T>,
        first_epoch_loss: Option<f64>,
    ) -> Result<bool> {
        let problem = trainer.problem;
        let n_targets = self.initial_losses.len() as f64;
        let zero_scores = memory::zeroed::<f64>(problem.architecture.n_outputs())?;
        let mut delta = zero_scores.clone();
        let mut null_loss = 0.0;
        trainer.visit_scores(context, &self.subsample, |index, _| {
            null_loss += problem.compute_loss(index, &zero_scores, 0.0, &mut delta) / n_targets;
        })?;
        let initial_loss =
            first_epoch_loss.unwrap_or(self.initial_losses.iter().sum::<f64>() / n_targets);
        let tail_loss = get_tail_loss(&compute_sorted_losses(context, trainer, &self.subsample)?);
        let max_squared_norm = MAX_SQUARED_NORM_GROWTH * (1.0 + self.initial_squared_norm);
        Ok(!tail_loss.is_finite()
            || compute_squared_norm(trainer) > max_squared_norm
            || (tail_loss > MAX_BASELINE_RATIO * initial_loss.max(null_loss)
                && tail_loss > MAX_TAIL_LOSS_GROWTH * get_tail_loss(&self.initial_losses)))
    }
}

fn get_tail_loss(sorted_losses: &[f64]) -> f64 {
    sorted_losses[sorted_losses.len() - sorted_losses.len().div_ceil(TAIL_DIVISOR)]
}

/// Returns the squared norm of all parameters except the input weights, which can be very numerous.
fn compute_squared_norm<T: Float>(trainer: &Trainer<T>) -> f64 {
    trainer.parameters().skip(1).map(|tensor| dot_f64(&tensor.values, &tensor.values)).sum()
}

/// Returns the losses of the targets of `samples` in ascending order, with infinity for NaN.
fn compute_sorted_losses<T: Float>(
    context: &Context,
    trainer: &mut Trainer<T>,
    samples: &[usize],
) -> Result<Vec<f64>> {
    let problem = trainer.problem;
    let mut losses = Vec::new();
    let mut delta = memory::zeroed(problem.architecture.n_outputs())?;
    trainer.visit_scores(context, samples, |index, scores| {
        losses.push(problem.compute_loss(index, scores, 0.0, &mut delta).min(f64::INFINITY))
    })?;
    losses.sort_by(f64::total_cmp);
    Ok(losses)
}

pub fn create_divergence_error(settings: &Settings) -> Error {
    Error::Invalid(format!(
        "the fit diverged: the learning rate (learning_rate_init={:?}), X or y is too large; lower \
         the rate, set clip_norm, or scale the data",
        settings.schedule.into_rate_fn()(1.0)
    ))
}
