//! The entry point of training, with its input, settings and result.

use std::ops::Range;

use super::divergence::create_divergence_error;
use super::epoch_loop::EpochLoop;
use super::full_batch::minimize_objective;
use super::trainer::Trainer;
use super::{Architecture, Dataset, Targets};
use crate::optim::{Optimizer, PlateauDetector, Schedule, lbfgs};
use crate::runtime::Context;
use crate::runtime::memory::{AlignedBuffer, TryGrow};
use crate::simd::Float;
use crate::{Result, ensure};

/// The number of elements that one task checks for non-finite values.
const ELEMENTS_PER_TASK: usize = 1 << 18;

/// The training data and the architecture to fit to it.
pub struct Problem<'a, T> {
    /// The samples.
    pub dataset: Dataset<'a, T>,
    /// One target per sample or, if no layer pools the sequences, per token.
    pub targets: Targets<'a>,
    /// The weight of each target.
    pub sample_weight: Option<&'a [f64]>,
    /// The samples that are excluded from training and scored for early stopping.
    pub validation_mask: Option<&'a [bool]>,
    /// The layers of the network.
    pub architecture: &'a Architecture,
}

/// The optimization algorithm.
#[derive(Debug, Clone, Copy)]
pub enum Solver {
    /// One optimizer step per batch.
    Minibatch(Optimizer),
    /// Like `Minibatch`, but the weights of features that do not occur in a sparse batch are not
    /// updated.
    LazyMinibatch(Optimizer),
    /// L-BFGS on the full training set.
    Lbfgs(lbfgs::StoppingCriteria),
}

/// The training settings. L-BFGS uses only `alpha` and `seed`.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The optimization algorithm.
    pub solver: Solver,
    /// The learning rate as a function of the number of samples seen. Inverse scaling is updated
    /// once per epoch, and counts epochs unless the optimizer is [`Optimizer::Momentum`].
    pub schedule: Schedule,
    /// The strength of the L2 penalty.
    pub alpha: f64,
    /// The dropout rate of the hidden units.
    pub dropout: f64,
    /// The dropout rate of the features or, for sequences, of the embeddings.
    pub input_dropout: f64,
    /// Whether the parameters of the input layer are constant.
    pub freeze_input_layer: bool,
    /// The maximum Euclidean norm of the full gradient of a step.
    pub clip_norm: Option<f64>,
    /// The maximum number of samples in a step.
    pub batch_size: usize,
    /// The maximum number of passes over the training samples.
    pub max_epochs: usize,
    /// The criterion for stopping before `max_epochs`, or for reducing an adaptive learning rate.
    pub plateau_detector: PlateauDetector,
    /// Whether the samples are shuffled before each epoch.
    pub shuffle: bool,
    /// The seed of the initialization, shuffling and dropout.
    pub seed: u64,
    /// Whether the result includes the optimizer moments.
    pub return_moments: bool,
}

/// The state from which training starts. The default is that of an untrained network.
#[derive(Clone, Copy, Default)]
pub struct InitialState<'a, T> {
    /// A prefix of the parameter tensors. The remaining tensors are initialized randomly.
    pub parameters: &'a [&'a [T]],
    /// A prefix of the tensors of each optimizer moment. The remaining tensors are zero.
    pub moments: [&'a [&'a [T]]; 2],
    /// The number of optimizer steps that `moments` include.
    pub n_steps: u64,
    /// The position in the learning rate schedule.
    pub n_samples_seen: f64,
    /// The loss of the model's first epoch, which is the baseline for detecting divergence.
    pub first_epoch_loss: Option<f64>,
}

/// The result of [`fit`].
pub struct FitResult<T> {
    /// The parameter tensors. With a validation set, they are from the epoch with the best score.
    pub parameters: Vec<AlignedBuffer<T>>,
    /// The tensors of each optimizer moment, if [`Settings::return_moments`] is set.
    pub moments: Vec<Vec<AlignedBuffer<T>>>,
    /// The mean objective of each epoch or, for L-BFGS, the objective at the start and after each
    /// iteration.
    pub loss_curve: Vec<f64>,
    /// The validation score after each epoch.
    pub validation_scores: Vec<f64>,
    /// The number of optimizer steps, including those of the initial state.
    pub n_steps: u64,
    /// Whether training met its stopping criterion.
    pub converged: bool,
}

/// Fits a network.
pub fn fit<T: Float>(
    context: &Context,
    problem: &Problem<T>,
    settings: &Settings,
    initial_state: &InitialState<T>,
) -> Result<FitResult<T>> {
    problem.dataset.check_sequence_starts()?;
    problem.architecture.check_layers(problem.dataset.x.n_columns())?;
    for tensors in initial_state.get_tensor_lists() {
        problem.architecture.check_tensors(tensors)?;
    }
    problem.check_shapes()?;
    let (train_samples, validation_samples) = problem.split_samples()?;
    let batch_size = match settings.solver {
        Solver::Lbfgs(_) => train_samples.len(),
        _ => settings.batch_size.clamp(1, train_samples.len()),
    };
    context.with_persistent_workers(|| {
        let mut trainer = Trainer::new(context, problem, initial_state, settings, batch_size)?;
        let mut result = FitResult {
            parameters: Vec::new(),
            moments: Vec::new(),
            loss_curve: Vec::new(),
            validation_scores: Vec::new(),
            n_steps: initial_state.n_steps,
            converged: false,
        };
        match settings.solver {
            Solver::Minibatch(optimizer) | Solver::LazyMinibatch(optimizer) => {
                let epoch_loop = EpochLoop {
                    settings,
                    optimizer,
                    batch_size,
                    train_samples,
                    validation_samples: &validation_samples,
                    n_samples_seen: initial_state.n_samples_seen,
                    first_epoch_loss: initial_state.first_epoch_loss,
                };
                epoch_loop.run_epochs(context, &mut trainer, &mut result)?;
                if settings.return_moments {
                    result.moments.resize_with(optimizer.n_moments(), Vec::new);
                }
            }
            Solver::Lbfgs(criteria) => {
                let alpha = settings.alpha;
                (result.loss_curve, result.converged) =
                    minimize_objective(context, &mut trainer, &train_samples, alpha, criteria)?;
            }
        }
        for buffers in trainer.tensors {
            let tensor_lists = std::iter::once(&mut result.parameters).chain(&mut result.moments);
            for (tensors, tensor) in tensor_lists.zip(buffers) {
                if !is_all_finite(context, &tensor.values)? {
                    return Err(create_divergence_error(settings));
                }
                tensors.push(tensor.into_unpadded());
            }
        }
        Ok(result)
    })
}

fn is_all_finite<T: Float>(context: &Context, values: &[T]) -> Result<bool> {
    let block_results = context.map(values.chunks(ELEMENTS_PER_TASK), |block| {
        Ok(block.iter().fold(true, |is_finite, value| is_finite & value.is_finite()))
    })?;
    Ok(!block_results.contains(&false))
}

impl<'a, T> InitialState<'a, T> {
    /// Returns the tensors of the parameters, of the first moment and of the second moment.
    pub(super) fn get_tensor_lists(&self) -> [&'a [&'a [T]]; 3] {
        [self.parameters, self.moments[0], self.moments[1]]
    }
}

impl<T: Float> Problem<'_, T> {
    #[inline]
    pub(super) fn get_weight(&self, target_index: usize) -> f64 {
        self.sample_weight.map_or(1.0, |weights| weights[target_index])
    }

    /// Returns the loss of `scores` for a target, and writes its gradient times `scale` to `delta`.
    #[inline]
    pub(super) fn compute_loss<W: Float>(
        &self,
        target_index: usize,
        scores: &[W],
        scale: f64,
        delta: &mut [W],
    ) -> f64 {
        self.targets.compute_loss(&self.dataset.x, target_index, scores, scale, delta)
    }

    /// Returns the indices of the targets that belong to `samples`.
    fn get_target_range(&self, samples: Range<usize>) -> Range<usize> {
        if self.architecture.has_pooling() { samples } else { self.dataset.get_row_range(samples) }
    }

    fn check_shapes(&self) -> Result<()> {
        let n_samples = self.dataset.n_samples();
        let n_targets = self.get_target_range(0..n_samples).len();
        let n_outputs = self.architecture.n_outputs();
        self.targets.check_shape(n_targets, self.dataset.x.n_columns(), n_outputs)?;
        if let Some(weights) = self.sample_weight {
            ensure!(
                weights.len() == n_targets,
                "sample_weight has length {}, but X requires n_targets={n_targets}",
                weights.len()
            );
        }
        if let Some(mask) = self.validation_mask {
            ensure!(
                mask.len() == n_samples,
                "validation_mask has length {}, but X has n_samples={n_samples}",
                mask.len()
            );
        }
        Ok(())
    }

    /// Returns the training samples and the validation samples that have a positive weight.
    fn split_samples(&self) -> Result<(Vec<usize>, Vec<usize>)> {
        let n_samples = self.dataset.n_samples();
        let has_positive_weight = |&sample: &usize| {
            self.get_target_range(sample..sample + 1).any(|index| self.get_weight(index) > 0.0)
        };
        let mut train_samples = Vec::new();
        let mut validation_samples = Vec::new();
        for sample in (0..n_samples).filter(has_positive_weight) {
            if self.validation_mask.is_some_and(|mask| mask[sample]) {
                validation_samples.try_push(sample)?;
            } else {
                train_samples.try_push(sample)?;
            }
        }
        ensure!(
            !train_samples.is_empty(),
            "0 of n_samples={n_samples} are training samples with a positive sample_weight, but \
             at least 1 is required"
        );
        Ok((train_samples, validation_samples))
    }
}
