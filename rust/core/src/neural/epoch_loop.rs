//! Minibatch training: shuffling, the learning rate schedule, gradient clipping and early stopping.

use super::divergence::{DivergenceDetector, create_divergence_error};
use super::dropout::{Dropout, DropoutMasks};
use super::padded_matrix::PaddedMatrix;
use super::trainer::Trainer;
use super::{FitResult, Settings, Solver};
use crate::Result;
use crate::linalg::vector::dot_f64;
use crate::optim::{Optimizer, Schedule, compute_clip_factor};
use crate::runtime::memory::TryGrow;
use crate::runtime::{Context, Random};
use crate::simd::Float;

pub struct EpochLoop<'a> {
    pub settings: &'a Settings,
    pub optimizer: Optimizer,
    pub batch_size: usize,
    pub train_samples: Vec<usize>,
    pub validation_samples: &'a [usize],
    pub n_samples_seen: f64,
    pub first_epoch_loss: Option<f64>,
}

impl EpochLoop<'_> {
    /// Trains until convergence or `max_epochs`, and records the history in `result`.
    pub fn run_epochs<T: Float>(
        mut self,
        context: &Context,
        trainer: &mut Trainer<T>,
        result: &mut FitResult<T>,
    ) -> Result<()> {
        let settings = self.settings;
        let Settings { schedule, mut plateau_detector, max_epochs, .. } = *settings;
        let n_samples = self.train_samples.len();
        let compute_rate = schedule.into_rate_fn();
        let mut random = Random::from_stream(settings.seed, result.n_steps);
        let mut rate_factor = 1.0;
        let mut checkpoint = BestCheckpoint { score: f64::NEG_INFINITY, parameters: Vec::new() };
        let divergence_detector = DivergenceDetector::new(context, trainer, &self.train_samples)?;
        context.set_progress_total(max_epochs.saturating_mul(n_samples));
        while result.loss_curve.len() < max_epochs && !result.converged {
            if settings.shuffle && self.batch_size < n_samples {
                random.shuffle(&mut self.train_samples);
            }
            let epoch_start = self.n_samples_seen;
            let mut total_loss = 0.0;
            for batch in self.train_samples.chunks(self.batch_size) {
                let schedule_position = match (schedule, self.optimizer) {
                    (Schedule::InverseScaling { .. }, Optimizer::Momentum { .. }) => epoch_start,
                    // The step of an adaptive optimizer is bounded by its learning rate, so a decay
                    // per sample instead of per epoch would end training prematurely.
                    (Schedule::InverseScaling { .. }, _) => epoch_start / n_samples as f64,
                    _ => self.n_samples_seen,
                };
                let rate = rate_factor * compute_rate(schedule_position + 1.0);
                let key = random.next_u32();
                let masks = DropoutMasks {
                    input: Dropout { rate: settings.input_dropout, key: !key },
                    hidden: Dropout { rate: settings.dropout, key },
                };
                result.n_steps += 1;
                let loss =
                    self.train_batch(context, trainer, batch, masks, rate, result.n_steps)?;
                total_loss += loss * batch.len() as f64;
                self.n_samples_seen += batch.len() as f64;
                context.advance_progress(batch.len());
            }
            let mut monitored_loss = total_loss / n_samples as f64;
            result.loss_curve.try_push(monitored_loss)?;
            if !self.validation_samples.is_empty() {
                let score = trainer.compute_score(context, self.validation_samples)?;
                result.validation_scores.try_push(score)?;
                checkpoint.update_best(score, trainer)?;
                monitored_loss = -score;
            }
            if !monitored_loss.is_finite() {
                return Err(create_divergence_error(settings));
            }
            if plateau_detector.record_loss(monitored_loss) {
                match schedule.reduce_on_plateau(rate_factor) {
                    Some(reduced_factor) => rate_factor = reduced_factor,
                    None => result.converged = true,
                }
            }
        }
        if divergence_detector.has_diverged(context, trainer, self.first_epoch_loss)? {
            return Err(create_divergence_error(settings));
        }
        for ([tensor, ..], best_tensor) in trainer.tensors.iter_mut().zip(checkpoint.parameters) {
            *tensor = best_tensor;
        }
        Ok(())
    }

    /// Takes one optimizer step, and returns the objective of `batch` before the step.
    fn train_batch<T: Float>(
        &self,
        context: &Context,
        trainer: &mut Trainer<T>,
        batch: &[usize],
        masks: DropoutMasks,
        learning_rate: f64,
        step_number: u64,
    ) -> Result<f64> {
        let (loss, total_weight) = trainer.backpropagate(context, batch, masks)?;
        let l2 = self.settings.alpha / total_weight;
        let is_lazy = matches!(self.settings.solver, Solver::LazyMinibatch(_));
        let mut clip_factor = 1.0;
        if let Some(clip_norm) = self.settings.clip_norm {
            let squared_norms =
                trainer.visit_gradient(context, l2, is_lazy, &compute_squared_gradient_norm)?;
            clip_factor =
                compute_clip_factor(squared_norms.weights + squared_norms.biases, clip_norm);
        }
        let step = self.optimizer.create_step(learning_rate, step_number as f64);
        let squared_norms =
            trainer.visit_gradient(context, l2, is_lazy, &|gradient, l2, buffers| {
                step.apply(gradient, l2, clip_factor, buffers)
            })?;
        let objective = loss + l2 * squared_norms.weights / 2.0;
        if !objective.is_finite() {
            return Err(create_divergence_error(self.settings));
        }
        Ok(objective)
    }
}

/// Returns `‖gradient + l2 * parameters‖²`.
fn compute_squared_gradient_norm<T: Float>(gradient: &[T], l2: f64, buffers: [&mut [T]; 3]) -> f64 {
    let [parameters, ..] = buffers;
    dot_f64(gradient, gradient)
        + l2 * (2.0 * dot_f64(gradient, parameters) + l2 * dot_f64(parameters, parameters))
}

/// A copy of the parameters with the highest validation score.
struct BestCheckpoint<T> {
    score: f64,
    parameters: Vec<PaddedMatrix<T>>,
}

impl<T: Float> BestCheckpoint<T> {
    fn update_best(&mut self, score: f64, trainer: &Trainer<T>) -> Result<()> {
        // A tie selects the later epoch, because the accuracy on a small validation set is often
        // constant while the model improves.
        if score >= self.score {
            self.score = score;
            for (index, tensor) in trainer.parameters().enumerate() {
                if index == self.parameters.len() {
                    let PaddedMatrix { n_columns, stride, .. } = *tensor;
                    let buffer = PaddedMatrix::with_stride(tensor.n_rows(), n_columns, stride)?;
                    self.parameters.push(buffer);
                }
                self.parameters[index].values.copy_from_slice(&tensor.values);
            }
        }
        Ok(())
    }
}
