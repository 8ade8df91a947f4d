//! The cumulative L1 penalty, applied to the weights `scale * v` of [`super::scaled_weights`].
//!
//! `total_penalty` is the shrinkage that a weight would have received if every step updated it, and
//! `applied_penalty` is the signed shrinkage that it has received. An update applies the
//! difference, clipped so that the weight does not change sign.
//!
//! Tsuruoka, Tsujii and Ananiadou (2009), "Stochastic gradient descent training for L1-regularized
//! log-linear models with cumulative penalty".

use pulp::Simd;

use super::layout::Layout;
use crate::matrix::{Entries, Row};
use crate::simd::{self, Float, prefetch};
use crate::with_entries;

/// The per-lane constants of one update, in the precision of the weights.
pub struct L1Terms<T, const N: usize> {
    total_penalty: [T; N],
    scale: [T; N],
    inverse_scale: [T; N],
    scale_sum: [T; N],
}

impl<T: Float, const N: usize> L1Terms<T, N> {
    #[inline(always)]
    pub fn new(total_penalty: &[f64; N], scale: &[f64; N], scale_sum: &[f64; N]) -> Self {
        Self {
            total_penalty: per_lane!(lane => T::from_f64(total_penalty[lane])),
            scale: per_lane!(lane => T::from_f64(scale[lane])),
            inverse_scale: per_lane!(lane => T::from_f64(1.0 / scale[lane])),
            scale_sum: per_lane!(lane => T::from_f64(scale_sum[lane])),
        }
    }

    /// Shrinks the weights of the stored features of `row`. All buffers use `layout`.
    #[inline]
    pub fn shrink_row(
        self,
        layout: Layout,
        n_lanes: usize,
        row: &Row<T>,
        v: &mut [T],
        applied_penalty: &mut [T],
        average_correction: Option<&mut [T]>,
    ) {
        let kernel =
            L1Kernel { terms: self, layout, n_lanes, row, v, applied_penalty, average_correction };
        simd::arch().dispatch(kernel);
    }

    /// Shrinks one weight, and returns the increment of its average correction.
    #[inline(always)]
    fn shrink_weight(&self, lane: usize, v: &mut T, applied_penalty: &mut T) -> T {
        let relu = |value: T| if value > T::ZERO { value } else { T::ZERO };
        let total_penalty = self.total_penalty[lane];
        let max_decrease = relu(total_penalty + *applied_penalty) * self.inverse_scale[lane];
        let max_increase = relu(total_penalty - *applied_penalty) * self.inverse_scale[lane];
        let new_v = relu(*v - max_decrease) - relu(T::ZERO - *v - max_increase);
        let delta = new_v - *v;
        *applied_penalty += self.scale[lane] * delta;
        *v = new_v;
        self.scale_sum[lane] * delta
    }

    #[inline(always)]
    fn shrink_vector(
        &self,
        lane: usize,
        v: &mut [T],
        applied_penalty: &mut [T],
        average_correction: Option<&mut [T]>,
    ) {
        let increments = (v.iter_mut().zip(applied_penalty))
            .map(|(v, applied_penalty)| self.shrink_weight(lane, v, applied_penalty));
        match average_correction {
            None => increments.for_each(drop),
            Some(sums) => increments.zip(sums).for_each(|(increment, sum)| *sum += increment),
        }
    }
}

struct L1Kernel<'a, T, const N: usize> {
    terms: L1Terms<T, N>,
    layout: Layout,
    n_lanes: usize,
    row: &'a Row<'a, T>,
    v: &'a mut [T],
    applied_penalty: &'a mut [T],
    average_correction: Option<&'a mut [T]>,
}

impl<T: Float, const N: usize> pulp::WithSimd for L1Kernel<'_, T, N> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let Self { terms, layout, n_lanes, row, v, applied_penalty, mut average_correction } = self;
        if let (Layout::OutputMajor { stride }, Row::Dense(values)) = (layout, row) {
            for lane in 0..n_lanes.min(N) {
                let range = lane * stride..lane * stride + values.len();
                let sums = average_correction.as_deref_mut().map(|sums| &mut sums[range.clone()]);
                terms.shrink_vector(lane, &mut v[range.clone()], &mut applied_penalty[range], sums);
            }
            return;
        }
        // For sparse data, a feature has one element with one output, and otherwise a cache line.
        let width = N.min(T::PER_CACHE_LINE);
        with_entries!(row, entries => {
            entries.indexed_values().for_each(|(feature, _)| {
                prefetch(applied_penalty.as_ptr().wrapping_add(feature * width))
            });
            for (feature, _) in entries.indexed_values() {
                let range = feature * width..(feature + 1) * width;
                // Local copies cannot alias, so the compiler can keep each in a register.
                let mut local_v = [T::ZERO; N];
                let mut local_penalty = [T::ZERO; N];
                let mut increments = [T::ZERO; N];
                local_v[..width].copy_from_slice(&v[range.clone()]);
                local_penalty[..width].copy_from_slice(&applied_penalty[range.clone()]);
                for lane in 0..width {
                    increments[lane] =
                        terms.shrink_weight(lane, &mut local_v[lane], &mut local_penalty[lane]);
                }
                v[range.clone()].copy_from_slice(&local_v[..width]);
                applied_penalty[range.clone()].copy_from_slice(&local_penalty[..width]);
                if let Some(sums) = &mut average_correction {
                    let terms = sums[range].iter_mut().zip(increments);
                    terms.for_each(|(sum, increment)| *sum += increment);
                }
            }
        });
    }
}
