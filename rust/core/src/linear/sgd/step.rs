//! One SGD step for a group of outputs. The per-lane arithmetic is branch-free, so it is
//! vectorized.
//!
//! The SIMD dispatch encloses a block of steps, because one dispatch costs as much as a step on a
//! sample with few nonzeros. See [`super`] for the symbols.

use std::ops::Range;

use pulp::Simd;

use super::adaptive::{Moments, StepInput};
use super::layout::PrefetchRows;
use super::scaled_weights::ScaledWeights;
use super::{Problem, Settings, StepRule};
use crate::linalg::vector;
use crate::linear::PREFETCH_DISTANCE;
use crate::matrix::Row;
use crate::optim::compute_clip_factor;
use crate::simd::{self, Float};

/// The state that a step reads and updates. Each array has one output per lane.
pub struct TrainingState<'a, T, const N: usize> {
    pub problem: &'a Problem<'a, T>,
    pub settings: &'a Settings,
    pub outputs: Range<usize>,
    pub weights: ScaledWeights<T, N>,
    /// The state of [`StepRule::PerWeight`].
    pub moments: Option<Box<Moments<T, N>>>,
    /// The multiplier of the learning rate. It is zero in unused lanes and for stopped outputs.
    pub rate_factor: [f64; N],
    pub intercept: [f64; N],
    pub intercept_sum: [f64; N],
    pub n_averaged: [f64; N],
    /// The cumulative L1 penalty of a feature that is present in every sample.
    pub total_l1_penalty: [f64; N],
    /// The maximum absolute derivative of the loss, which is used to detect divergence.
    pub max_derivative: [f64; N],
    pub epoch_loss: [f64; N],
    pub epoch_weight: f64,
    /// The curvature of the loss if step sizes are clipped, and otherwise `None`.
    pub clip_curvature: Option<f64>,
    pub step_number: f64,
}

/// The per-lane quantities of one sample.
struct SampleTerms<'a, const N: usize> {
    /// The weight `c_i` of the loss, including the gradient clipping factor.
    loss_weight: &'a [f64; N],
    learning_rate: &'a [f64; N],
    loss: &'a [f64; N],
    derivative: &'a [f64; N],
    weighted_derivative: &'a [f64; N],
}

/// Takes one step per sample of `order[positions]`, and returns the next position. It returns early
/// after a step that rescales all weights, so that the caller can check for interrupts.
pub fn run_steps<T: Float, const N: usize>(
    state: &mut TrainingState<T, N>,
    order: &[usize],
    positions: Range<usize>,
) -> usize {
    simd::arch().dispatch(StepKernel { state, order, positions })
}

struct StepKernel<'a, 'b, T, const N: usize> {
    state: &'a mut TrainingState<'b, T, N>,
    order: &'a [usize],
    positions: Range<usize>,
}

impl<T: Float, const N: usize> pulp::WithSimd for StepKernel<'_, '_, T, N> {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        let Self { state, order, positions } = self;
        let x = state.problem.x;
        let compute_rate = state.settings.step_rule.to_schedule().into_rate_fn();
        let get_sample = |position: usize| order[position.min(order.len() - 1)];
        for position in positions.clone() {
            state.problem.prefetch_metadata(get_sample(position + 2 * PREFETCH_DISTANCE));
            let prefetch_rows = PrefetchRows {
                cached: x.row(get_sample(position + 1)),
                uncached: x.row(get_sample(position + PREFETCH_DISTANCE)),
            };
            let base_rate = compute_rate(state.step_number);
            if state.take_step(simd, order[position], &prefetch_rows, base_rate) {
                return position + 1;
            }
        }
        positions.end
    }
}

impl<T: Float, const N: usize> TrainingState<'_, T, N> {
    /// Takes one step, and returns whether it rescaled all weights.
    #[inline(always)]
    fn take_step<S: Simd>(
        &mut self,
        simd: S,
        sample: usize,
        prefetch_rows: &PrefetchRows<T>,
        base_rate: f64,
    ) -> bool {
        let Self { problem, settings, .. } = *self;
        let row = problem.x.row(sample);
        let sample_weight = problem.get_sample_weight(sample);
        let products = self.weights.dot(simd, &row, prefetch_rows);
        let (y, class_weight) = problem.get_weighted_targets::<N>(sample, self.outputs.start);
        let active_mask = self.compute_active_mask();
        let mut loss_weight: [f64; N] =
            per_lane!(lane => active_mask[lane] * class_weight[lane] * sample_weight);
        let p: [f64; N] = per_lane!(lane => products[lane] + self.intercept[lane]);
        let (loss, derivative) = settings.loss.evaluate_lanes(&y, &p, self.outputs.len());
        self.epoch_loss = per_lane!(lane => self.epoch_loss[lane] + loss_weight[lane] * loss[lane]);
        self.epoch_weight += sample_weight;
        if let Some(max_norm) = settings.clip_norm {
            let intercept_term = if settings.intercept_rate > 0.0 { 1.0 } else { 0.0 };
            let squared_norm = vector::dot_f64(row.values(), row.values()) + intercept_term;
            loss_weight = per_lane!(lane => {
                let squared_derivative = (loss_weight[lane] * derivative[lane]).powi(2);
                loss_weight[lane] * compute_clip_factor(squared_derivative * squared_norm, max_norm)
            });
        }
        let learning_rate: [f64; N] = per_lane!(lane => base_rate * self.rate_factor[lane]);
        let weighted_derivative: [f64; N] = per_lane!(lane => loss_weight[lane] * derivative[lane]);
        let mut rescaled = false;
        if let Some(moments) = &mut self.moments {
            let input = StepInput {
                row: &row,
                step_number: self.step_number,
                weighted_derivative: &weighted_derivative,
                learning_rate: &learning_rate,
            };
            moments.take_step(settings, input, &mut self.weights, &mut self.intercept);
        } else {
            let terms = SampleTerms {
                loss_weight: &loss_weight,
                learning_rate: &learning_rate,
                loss: &loss,
                derivative: &derivative,
                weighted_derivative: &weighted_derivative,
            };
            rescaled = self.apply_gradient(simd, &row, &terms);
        }
        if settings.average_from.is_some_and(|first_step| self.step_number >= first_step) {
            self.record_iterate();
        }
        self.step_number += 1.0;
        rescaled
    }

    /// Updates the parameters with one step size per output. Returns whether it rescaled all
    /// weights.
    #[inline(always)]
    fn apply_gradient<S: Simd>(&mut self, simd: S, row: &Row<T>, terms: &SampleTerms<N>) -> bool {
        let SampleTerms { learning_rate, derivative, weighted_derivative, .. } = *terms;
        let settings = self.settings;
        let active_mask = self.compute_active_mask();
        let decay = per_lane!(lane => select_max(1.0 - learning_rate[lane] * settings.l2, 0.0));
        let rescaled = self.weights.apply_decay(&decay);
        if weighted_derivative.iter().fold(false, |nonzero, &value| nonzero | (value != 0.0)) {
            self.max_derivative = per_lane!(lane => {
                select_max(active_mask[lane] * derivative[lane].abs(), self.max_derivative[lane])
            });
            let step_sizes = self.compute_step_sizes(row.values(), terms);
            let steps: [f64; N] = per_lane!(lane => -step_sizes[lane] * derivative[lane]);
            self.intercept =
                per_lane!(lane => self.intercept[lane] + settings.intercept_rate * steps[lane]);
            self.weights.add_scaled(simd, row, &steps);
        }
        if settings.l1 > 0.0 {
            self.total_l1_penalty =
                per_lane!(lane => self.total_l1_penalty[lane] + learning_rate[lane] * settings.l1);
            self.weights.apply_l1_penalty(row, &self.total_l1_penalty);
        }
        rescaled
    }

    #[inline(always)]
    fn compute_step_sizes(&mut self, values: &[T], terms: &SampleTerms<N>) -> [f64; N] {
        let SampleTerms { loss_weight, learning_rate, loss, .. } = *terms;
        let Settings { step_rule, intercept_rate, .. } = *self.settings;
        if let (StepRule::Gradient(_), None) = (step_rule, self.clip_curvature) {
            return per_lane!(lane => loss_weight[lane] * learning_rate[lane]);
        }
        let squared_norm = vector::dot_f64(values, values);
        // An infinite norm would silently give zero steps. It makes `epoch_weight` NaN, which is
        // reported as an overflow at the end of the epoch.
        self.epoch_weight += 0.0 * squared_norm;
        match step_rule {
            StepRule::Gradient(_) | StepRule::PerWeight(..) => {
                let curvature = self.clip_curvature.unwrap_or(0.0);
                let max_step_size = 1.0 / (curvature * (squared_norm + intercept_rate));
                per_lane!(lane => (loss_weight[lane] * learning_rate[lane]).min(max_step_size))
            }
            StepRule::PassiveAggressive1(_) if squared_norm == 0.0 => [0.0; N],
            StepRule::PassiveAggressive1(_) => per_lane!(lane => {
                loss_weight[lane] * learning_rate[lane].min(loss[lane] / squared_norm)
            }),
            StepRule::PassiveAggressive2(_) => per_lane!(lane => {
                loss_weight[lane] * loss[lane] / (squared_norm + 0.5 / learning_rate[lane])
            }),
        }
    }

    /// Returns one in each lane that is still training, and zero in the other lanes.
    #[inline(always)]
    fn compute_active_mask(&self) -> [f64; N] {
        per_lane!(lane => if self.rate_factor[lane] > 0.0 { 1.0 } else { 0.0 })
    }

    #[inline(always)]
    fn record_iterate(&mut self) {
        let active_mask = self.compute_active_mask();
        self.weights.record_iterate(&active_mask);
        self.intercept_sum =
            per_lane!(lane => self.intercept_sum[lane] + active_mask[lane] * self.intercept[lane]);
        self.n_averaged = per_lane!(lane => self.n_averaged[lane] + active_mask[lane]);
    }
}

/// Returns the maximum in one instruction. `f64::max` needs three, because it handles NaN.
#[inline(always)]
fn select_max(left: f64, right: f64) -> f64 {
    if left > right { left } else { right }
}
