//! Steps with an adaptive learning rate per weight: AdaGrad, RMSProp and Adam.
//!
//! Updates are lazy. A step updates only the weights of its sample's stored features, and applies
//! the penalty of all steps since their last update.

use std::ops::Range;

use pulp::Simd;

use super::layout::Layout;
use super::scaled_weights::{ScaledWeights, UnscaledWeights};
use super::{OptimizerState, Problem, Settings, create_overflow_error};
use crate::matrix::{Entries, Row};
use crate::optim::{Optimizer, Step};
use crate::runtime::memory::{self, AlignedBuffer};
use crate::simd::math::flush_to_zero;
use crate::simd::{self, Float, prefetch};
use crate::{Result, with_entries};

/// The [`OptimizerState`] of one group of outputs. Index 0 is the first moment, and 1 the second.
pub struct Moments<T, const N: usize> {
    optimizer: Optimizer,
    layout: Layout,
    outputs: Range<usize>,
    weight_moments: [AlignedBuffer<T>; 2],
    intercept_moments: [[T; N]; 2],
    last_steps: Vec<f64>,
}

/// The sample of one step, and its per-lane quantities.
pub struct StepInput<'a, T, const N: usize> {
    pub row: &'a Row<'a, T>,
    pub step_number: f64,
    pub weighted_derivative: &'a [f64; N],
    pub learning_rate: &'a [f64; N],
}

impl<T: Float, const N: usize> Moments<T, N> {
    pub fn new(
        problem: &Problem<T>,
        optimizer: Optimizer,
        layout: Layout,
        outputs: Range<usize>,
        initial: Option<OptimizerState<&[T], &[f64]>>,
        first_step: f64,
    ) -> Result<Self> {
        let n_features = problem.x.n_columns();
        let allocate_buffer = || layout.allocate_zeroed(outputs.len());
        let mut weight_moments = [allocate_buffer()?, allocate_buffer()?];
        let mut intercept_moments = [[T::ZERO; N]; 2];
        let last_steps =
            memory::collect((0..n_features + 1).map(|feature| {
                initial.map_or(first_step - 1.0, |state| state.last_steps[feature])
            }))?;
        for (order, matrix) in initial.iter().flat_map(|state| state.moments).enumerate() {
            for (feature, row) in matrix.chunks(problem.n_outputs()).enumerate() {
                for (lane, &moment) in row[outputs.clone()].iter().enumerate() {
                    if feature < n_features {
                        weight_moments[order][layout.get_index::<T>(lane, feature)] = moment;
                    } else {
                        intercept_moments[order][lane] = moment;
                    }
                }
            }
        }
        Ok(Self { optimizer, layout, outputs, weight_moments, intercept_moments, last_steps })
    }

    /// Updates the moments, `weights` and `intercept` for one sample.
    pub fn take_step(
        &mut self,
        settings: &Settings,
        input: StepInput<T, N>,
        weights: &mut ScaledWeights<T, N>,
        intercept: &mut [f64; N],
    ) {
        let StepInput { row, step_number, weighted_derivative, learning_rate } = input;
        let UnscaledWeights { weights, average_correction, scale_sum } = weights.as_unscaled();
        let terms = UpdateTerms::<T, N> {
            step: self.optimizer.create_step(1.0, step_number),
            weighted_derivative: weighted_derivative.map(T::from_f64),
            learning_rate: learning_rate.map(T::from_f64),
            scale_sum: scale_sum.map(T::from_f64),
            l1: T::from_f64(settings.l1),
            l2: T::from_f64(settings.l2),
        };
        update_row(&terms, self, row, step_number, weights, average_correction);
        let [first_moments, second_moments] = &mut self.intercept_moments;
        for lane in (0..self.outputs.len())
            .filter(|&lane| settings.intercept_rate > 0.0 && learning_rate[lane] > 0.0)
        {
            let adaptive_rate = terms.step.update_moments(
                terms.weighted_derivative[lane],
                &mut first_moments[lane],
                &mut second_moments[lane],
            );
            intercept[lane] -= learning_rate[lane] * (adaptive_rate * first_moments[lane]).into();
        }
    }

    fn get_moment(&self, order: usize, lane: usize, feature: usize) -> T {
        match feature + 1 < self.last_steps.len() {
            true => self.weight_moments[order][self.layout.get_index::<T>(lane, feature)],
            false => self.intercept_moments[order][lane],
        }
    }
}

/// Concatenates the moments of `groups`, or returns `None` if `groups` is empty.
pub fn gather_state<'a, T: Float, const N: usize>(
    problem: &Problem<T>,
    groups: impl Iterator<Item = &'a Moments<T, N>>,
) -> Result<Option<OptimizerState<Vec<T>, Vec<f64>>>> {
    let groups = Vec::from_iter(groups);
    if groups.is_empty() {
        return Ok(None);
    }
    let n_rows = problem.x.n_columns() + 1;
    let gather_moments = |order: usize| {
        let mut matrix =
            memory::with_capacity(memory::checked_element_count(n_rows, problem.n_outputs())?)?;
        for feature in 0..n_rows {
            for group in &groups {
                let lanes = 0..group.outputs.len();
                matrix.extend(lanes.map(|lane| group.get_moment(order, lane, feature)));
            }
        }
        let is_finite = matrix.iter().all(|moment: &T| moment.is_finite());
        if is_finite { Ok(matrix) } else { Err(create_overflow_error()) }
    };
    // The group with the most epochs has executed every step, so the maximum is its value.
    let get_last_step =
        |feature: usize| groups.iter().map(|group| group.last_steps[feature]).fold(0.0, f64::max);
    Ok(Some(OptimizerState {
        moments: [gather_moments(0)?, gather_moments(1)?],
        last_steps: memory::collect((0..n_rows).map(get_last_step))?,
    }))
}

/// The constants of one step, in the precision of the weights.
struct UpdateTerms<T, const N: usize> {
    step: Step<T>,
    weighted_derivative: [T; N],
    learning_rate: [T; N],
    scale_sum: [T; N],
    l1: T,
    l2: T,
}

impl<T: Float, const N: usize> UpdateTerms<T, N> {
    /// Returns `[weight, first_moment, second_moment]` after a step that is `n_elapsed` steps after
    /// their last update, or `state` if `lane` has stopped. `value` is the sample's feature. With
    /// references instead of values, the selects become conditional stores, which do not vectorize.
    #[inline(always)]
    fn update_weight(&self, lane: usize, value: T, n_elapsed: T, state: [T; 3]) -> [T; 3] {
        let learning_rate = self.learning_rate[lane];
        let [old_weight, mut new_first_moment, mut new_second_moment] = state;
        let gradient = self.weighted_derivative[lane] * value + n_elapsed * self.l2 * old_weight;
        let adaptive_rate =
            self.step.update_moments(gradient, &mut new_first_moment, &mut new_second_moment);
        let new_weight = old_weight - learning_rate * adaptive_rate * new_first_moment;
        // Like the gradient step, the L1 step is limited to the learning rate. The limit matters if
        // all previous gradients were zero, which makes `adaptive_rate` very large.
        let l1_step = n_elapsed * self.l1 * adaptive_rate;
        let threshold = learning_rate * if l1_step < T::ONE { l1_step } else { T::ONE };
        let relu = |value: T| if value < T::ZERO { T::ZERO } else { value };
        let new_weight =
            flush_to_zero(relu(new_weight - threshold) - relu(-new_weight - threshold));
        let select = |new: T, old: T| if learning_rate > T::ZERO { new } else { old };
        [
            select(new_weight, state[0]),
            select(new_first_moment, state[1]),
            select(new_second_moment, state[2]),
        ]
    }
}

#[pulp::with_simd(update_row = simd::arch())]
#[inline(always)]
fn update_row_with<'a, S: Simd, T: Float, const N: usize>(
    _: S,
    terms: &'a UpdateTerms<T, N>,
    moments: &'a mut Moments<T, N>,
    row: &'a Row<'a, T>,
    step_number: f64,
    weights: &'a mut [T],
    mut average_correction: Option<&'a mut [T]>,
) {
    let Moments { weight_moments, last_steps, layout, outputs, .. } = moments;
    let [first_moments, second_moments] = weight_moments;
    let first_moments = &mut first_moments[..];
    let second_moments = &mut second_moments[..];
    if let (Layout::OutputMajor { stride }, Row::Dense(values)) = (*layout, row) {
        for lane in 0..outputs.len().min(N) {
            let range = lane * stride..lane * stride + values.len();
            let moments =
                first_moments[range.clone()].iter_mut().zip(&mut second_moments[range.clone()]);
            let increments = weights[range.clone()].iter_mut().zip(moments).zip(*values).map(
                #[inline(always)]
                |((weight, (first_moment, second_moment)), &value)| {
                    let state = [*weight, *first_moment, *second_moment];
                    [*weight, *first_moment, *second_moment] =
                        terms.update_weight(lane, value, T::ONE, state);
                    terms.scale_sum[lane] * (*weight - state[0])
                },
            );
            match &mut average_correction {
                None => increments.for_each(drop),
                Some(sums) => {
                    increments.zip(&mut sums[range]).for_each(|(increment, sum)| *sum += increment)
                }
            }
        }
        return last_steps.fill(step_number);
    }
    // For sparse data, a feature has one element with one output, and otherwise a cache line.
    let width = N.min(T::PER_CACHE_LINE);
    with_entries!(row, entries => {
        for (feature, _) in entries.indexed_values() {
            prefetch(first_moments.as_ptr().wrapping_add(feature * width));
            prefetch(second_moments.as_ptr().wrapping_add(feature * width));
        }
        for (feature, value) in entries.indexed_values() {
            let last_step = std::mem::replace(&mut last_steps[feature], step_number);
            let n_elapsed = T::from_f64(step_number - last_step);
            let range = feature * width..(feature + 1) * width;
            // Local copies cannot alias, so the compiler can keep each in a register.
            let mut local_weights = [T::ZERO; N];
            let mut local_first_moments = [T::ZERO; N];
            let mut local_second_moments = [T::ZERO; N];
            let mut increments = [T::ZERO; N];
            local_weights[..width].copy_from_slice(&weights[range.clone()]);
            local_first_moments[..width].copy_from_slice(&first_moments[range.clone()]);
            local_second_moments[..width].copy_from_slice(&second_moments[range.clone()]);
            for lane in 0..width {
                let state = [local_weights[lane], local_first_moments[lane], local_second_moments[lane]];
                [local_weights[lane], local_first_moments[lane], local_second_moments[lane]] =
                    terms.update_weight(lane, value, n_elapsed, state);
                increments[lane] = terms.scale_sum[lane] * (local_weights[lane] - state[0]);
            }
            weights[range.clone()].copy_from_slice(&local_weights[..width]);
            first_moments[range.clone()].copy_from_slice(&local_first_moments[..width]);
            second_moments[range.clone()].copy_from_slice(&local_second_moments[..width]);
            if let Some(sums) = &mut average_correction {
                let pairs = sums[range].iter_mut().zip(increments);
                pairs.for_each(|(sum, increment)| *sum += increment);
            }
        }
    });
}
