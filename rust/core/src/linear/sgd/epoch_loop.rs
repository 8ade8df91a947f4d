//! The epoch loop of a group of outputs: initialization, early stopping and divergence detection.
//! See [`super`] for the symbols.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::adaptive::Moments;
use super::layout::{Layout, PrefetchRows};
use super::scaled_weights::ScaledWeights;
use super::shuffle::SampleOrder;
use super::step::{TrainingState, run_steps};
use super::{InitialState, Problem, Settings, StepRule, Targets, create_overflow_error};
use crate::Result;
use crate::optim::PlateauDetector;
use crate::runtime::Context;
use crate::simd::Float;

/// A fit has diverged if a derivative of the loss exceeds this multiple of `max |y| + 1`.
const DIVERGENCE_FACTOR: f64 = 1e3;
/// The number of validation samples between two checks for an interrupt.
const INTERRUPT_INTERVAL: usize = 256;

pub struct OutputGroup<'a, T, const N: usize> {
    state: TrainingState<'a, T, N>,
    plateau_detectors: Option<[PlateauDetector; N]>,
    n_epochs: usize,
}

impl<'a, T: Float, const N: usize> OutputGroup<'a, T, N> {
    pub fn new(
        problem: &'a Problem<'a, T>,
        settings: &'a Settings,
        layout: Layout,
        outputs: Range<usize>,
        initial: &InitialState<T>,
        clip_steps: bool,
    ) -> Result<Self> {
        let n_lanes = outputs.len();
        let moments = match settings.step_rule {
            StepRule::PerWeight(_, optimizer) => Some(Box::new(Moments::new(
                problem,
                optimizer,
                layout,
                outputs.clone(),
                initial.optimizer_state,
                settings.first_step,
            )?)),
            _ => None,
        };
        let is_averaged = settings.average_from.is_some();
        let has_cumulative_l1 = settings.l1 > 0.0 && moments.is_none();
        let mut weights = ScaledWeights::zeroed(layout, n_lanes, is_averaged, has_cumulative_l1)?;
        let n_averaged = match (initial.average, settings.average_from) {
            (Some(_), Some(average_from)) => (settings.first_step - average_from).max(0.0),
            _ => 0.0,
        };
        let for_each_group_weight = |matrix: &[T], callback: &mut dyn FnMut(usize, usize, T)| {
            for (feature, row) in matrix.chunks(problem.n_outputs()).enumerate() {
                for (lane, &weight) in row[outputs.clone()].iter().enumerate() {
                    callback(lane, feature, weight);
                }
            }
        };
        let mut rate_factor = [0.0; N];
        let mut intercept = [0.0; N];
        let mut average_intercept = [0.0; N];
        rate_factor[..n_lanes].fill(1.0);
        if let Some(iterate) = initial.iterate {
            for_each_group_weight(iterate.weights, &mut |lane, feature, weight| {
                weights.set_weight(lane, feature, weight);
            });
            intercept[..n_lanes].copy_from_slice(&iterate.intercepts[outputs.clone()]);
        }
        if let Some(average) = initial.average {
            for_each_group_weight(average.weights, &mut |lane, feature, weight| {
                weights.set_iterate_sum(lane, feature, n_averaged * weight.into());
            });
            average_intercept[..n_lanes].copy_from_slice(&average.intercepts[outputs.clone()]);
        }
        let state = TrainingState {
            problem,
            settings,
            outputs,
            weights,
            moments,
            rate_factor,
            intercept,
            intercept_sum: average_intercept.map(|average| n_averaged * average),
            n_averaged: [n_averaged; N],
            total_l1_penalty: [0.0; N],
            max_derivative: [0.0; N],
            epoch_loss: [0.0; N],
            epoch_weight: 0.0,
            clip_curvature: settings.loss.get_quadratic_curvature().filter(|_| clip_steps),
            step_number: settings.first_step,
        };
        let plateau_detectors = settings.plateau.map(|detector| [detector; N]);
        Ok(Self { state, plateau_detectors, n_epochs: 0 })
    }

    /// Runs epochs until every output has stopped, or until any group sets `diverged`.
    pub fn run_epochs(&mut self, context: &Context, diverged: &AtomicBool) -> Result<()> {
        let TrainingState { problem, settings, .. } = self.state;
        let divergence_threshold = self.compute_divergence_threshold();
        let rows_per_block = problem.x.rows_per_block();
        let mut order = SampleOrder::new(problem, settings.seed)?;
        while self.n_epochs < settings.max_epochs && !self.has_converged() {
            let samples = order.start_epoch();
            let mut position = 0;
            while position < samples.len() {
                let end = samples.len().min(position + rows_per_block);
                position = run_steps(&mut self.state, samples, position..end);
                context.check_interrupt()?;
                if self.state.max_derivative.iter().any(|&value| value > divergence_threshold) {
                    diverged.store(true, Relaxed);
                }
                if diverged.load(Relaxed) {
                    return Ok(());
                }
            }
            self.finish_epoch(context, samples.len())?;
            context.advance_progress(1);
        }
        Ok(())
    }

    fn compute_divergence_threshold(&self) -> f64 {
        let TrainingState { problem, settings, clip_curvature, .. } = self.state;
        if clip_curvature.is_some() || settings.loss.get_quadratic_curvature().is_none() {
            return f64::INFINITY;
        }
        let max_target = match problem.targets {
            Targets::Values(values) => values.iter().map(|y| y.abs()).fold(0.0, f64::max),
            Targets::Classes { .. } => 1.0,
        };
        DIVERGENCE_FACTOR * (max_target + 1.0)
    }

    fn finish_epoch(&mut self, context: &Context, n_samples: usize) -> Result<()> {
        self.n_epochs += 1;
        let state = &mut self.state;
        let checksum: f64 = state.epoch_loss.iter().chain(&state.intercept).sum();
        if !(checksum + state.epoch_weight).is_finite() {
            return Err(create_overflow_error());
        }
        if let Some(detectors) = &mut self.plateau_detectors {
            let losses = match state.problem.validation_mask {
                Some(mask) => compute_validation_losses(context, state, mask)?,
                None => compute_training_losses(state, n_samples),
            };
            let schedule = state.settings.step_rule.to_schedule();
            for lane in (0..N).filter(|&lane| detectors[lane].record_loss(losses[lane])) {
                match schedule.reduce_on_plateau(state.rate_factor[lane]) {
                    Some(reduced_factor) => state.rate_factor[lane] = reduced_factor,
                    None => {
                        // These values disable the gradient step and the L1 shrinkage of the lane.
                        state.rate_factor[lane] = 0.0;
                        state.total_l1_penalty[lane] = f64::NEG_INFINITY;
                    }
                }
            }
        }
        state.epoch_loss = [0.0; N];
        state.epoch_weight = 0.0;
        Ok(())
    }

    pub fn moments(&self) -> Option<&Moments<T, N>> {
        self.state.moments.as_deref()
    }

    pub fn n_epochs(&self) -> usize {
        self.n_epochs
    }

    pub fn has_converged(&self) -> bool {
        self.state.rate_factor == [0.0; N]
    }

    /// Returns the final or the `averaged` intercepts. They are equal until averaging starts.
    pub fn intercepts(&self, averaged: bool) -> impl Iterator<Item = f64> {
        let TrainingState { outputs, intercept, intercept_sum, n_averaged, .. } = &self.state;
        (0..outputs.len()).map(move |lane| {
            if averaged && n_averaged[lane] > 0.0 {
                intercept_sum[lane] / n_averaged[lane]
            } else {
                intercept[lane]
            }
        })
    }

    /// Writes this group's columns of `out`, whose rows are the features from `first_feature`.
    pub fn write_weights(
        &self,
        averaged: bool,
        first_feature: usize,
        n_outputs: usize,
        out: &mut [T],
    ) {
        let TrainingState { outputs, weights, n_averaged, .. } = &self.state;
        for (feature, out) in (first_feature..).zip(out.chunks_exact_mut(n_outputs)) {
            for (lane, out) in out[outputs.clone()].iter_mut().enumerate().take(N) {
                *out = T::from_f64(if averaged && n_averaged[lane] > 0.0 {
                    weights.get_iterate_sum(lane, feature) / n_averaged[lane]
                } else {
                    weights.get_weight(lane, feature)
                });
            }
        }
    }
}

/// Returns the objective divided by the mean sample weight, so that the tolerance is independent of
/// the scale of the sample weights.
fn compute_training_losses<T: Float, const N: usize>(
    state: &TrainingState<T, N>,
    n_samples: usize,
) -> [f64; N] {
    let Settings { l1, l2, step_rule, .. } = *state.settings;
    let is_penalized =
        l1 + l2 > 0.0 && matches!(step_rule, StepRule::Gradient(_) | StepRule::PerWeight(..));
    let penalties = if is_penalized { state.weights.compute_penalties(l1, l2) } else { [0.0; N] };
    let total_weight = state.epoch_weight.max(f64::MIN_POSITIVE);
    per_lane!(lane => (state.epoch_loss[lane] + n_samples as f64 * penalties[lane]) / total_weight)
}

/// Returns `1 - accuracy` or `1 - R²` of each output on the validation samples.
#[pulp::with_simd(compute_validation_losses = crate::simd::arch())]
#[inline(always)]
fn compute_validation_losses_with<'a, S: pulp::Simd, T: Float, const N: usize>(
    simd: S,
    context: &'a Context<'a>,
    state: &'a TrainingState<'a, T, N>,
    validation_mask: &'a [bool],
) -> Result<[f64; N]> {
    let problem = state.problem;
    let samples = (0..validation_mask.len())
        .filter(|&sample| validation_mask[sample])
        .map(|sample| (sample, problem.get_sample_weight(sample)));
    let mut losses = [0.0; N];
    for (position, (sample, weight)) in samples.clone().enumerate() {
        if position % INTERRUPT_INTERVAL == 0 {
            context.check_interrupt()?;
        }
        let row = problem.x.row(sample);
        let products = state.weights.dot(simd, &row, &PrefetchRows { cached: row, uncached: row });
        let (targets, _) = problem.get_weighted_targets::<N>(sample, state.outputs.start);
        for lane in 0..state.outputs.len() {
            let y = targets[lane];
            let p = products[lane] + state.intercept[lane];
            losses[lane] += match problem.targets {
                Targets::Values(_) => weight * (p - y) * (p - y),
                Targets::Classes { .. } => weight * f64::from((p > 0.0) != (y > 0.0)),
            };
        }
    }
    let total_weight: f64 = samples.clone().map(|(_, weight)| weight).sum();
    let normalizer = match problem.targets {
        Targets::Values(y) => {
            let sum: f64 = samples.clone().map(|(sample, weight)| weight * y[sample]).sum();
            let mean = sum / total_weight;
            samples.map(|(sample, weight)| weight * (y[sample] - mean).powi(2)).sum()
        }
        Targets::Classes { .. } => total_weight,
    };
    Ok(losses.map(|loss| if normalizer > 0.0 { loss / normalizer } else { loss }))
}
