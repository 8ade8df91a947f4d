//! A representation of the weights in which the cost of a step is proportional to the number of
//! nonzeros of its sample (Bottou, 2012).
//!
//! The weights are `scale * v`, so L2 decay is one multiplication. The sum of the iterates is
//! `scale_sum * v - average_correction`. The correction cancels the contribution of each update of
//! `v` to the steps that preceded it.

use pulp::Simd;

use super::l1::L1Terms;
use super::layout::{Layout, PrefetchRows};
use crate::Result;
use crate::linalg::multi_output::{Lanes, MAX_LANES};
use crate::linalg::vector;
use crate::matrix::Row;
use crate::runtime::memory::AlignedBuffer;
use crate::simd::{self, Float};

/// A smaller `scale` is multiplied into `v`, which would otherwise overflow.
const MIN_SCALE: f64 = 1e-9;
/// The limit with averaging, where the rounding error of the sum is proportional to `1 / scale`.
const MIN_SCALE_AVERAGING: f64 = 1e-2;

/// The weights of a group of outputs. Lanes from `n_lanes` to `N` are unused.
pub struct ScaledWeights<T, const N: usize> {
    layout: Layout,
    n_lanes: usize,
    v: AlignedBuffer<T>,
    scale: [f64; N],
    min_scale: f64,
    average_correction: Option<AlignedBuffer<T>>,
    scale_sum: [f64; N],
    /// The signed L1 shrinkage that each weight has received.
    applied_penalty: Option<AlignedBuffer<T>>,
}

/// Direct access to weights whose `scale` is 1.
pub struct UnscaledWeights<'a, T, const N: usize> {
    pub weights: &'a mut [T],
    pub average_correction: Option<&'a mut [T]>,
    /// The increment of the average correction per unit change of a weight.
    pub scale_sum: [f64; N],
}

impl<T: Float, const N: usize> ScaledWeights<T, N> {
    pub fn zeroed(layout: Layout, n_lanes: usize, is_averaged: bool, has_l1: bool) -> Result<Self> {
        let allocate_buffer = || layout.allocate_zeroed(n_lanes);
        Ok(Self {
            layout,
            n_lanes,
            v: allocate_buffer()?,
            scale: [1.0; N],
            min_scale: if is_averaged { MIN_SCALE_AVERAGING } else { MIN_SCALE },
            average_correction: is_averaged.then(allocate_buffer).transpose()?,
            scale_sum: [0.0; N],
            applied_penalty: has_l1.then(allocate_buffer).transpose()?,
        })
    }

    /// Sets a weight. It is valid only before the first step.
    pub fn set_weight(&mut self, lane: usize, feature: usize, weight: T) {
        self.v[self.layout.get_index::<T>(lane, feature)] = weight;
    }

    /// Sets the sum of the previous iterates of a weight. It is valid only before the first step.
    pub fn set_iterate_sum(&mut self, lane: usize, feature: usize, sum: f64) {
        if let Some(correction) = &mut self.average_correction {
            correction[self.layout.get_index::<T>(lane, feature)] = T::from_f64(-sum);
        }
    }

    #[inline(always)]
    pub fn get_weight(&self, lane: usize, feature: usize) -> f64 {
        self.scale[lane] * self.v[self.layout.get_index::<T>(lane, feature)].into()
    }

    /// Returns the sum of the recorded iterates of a weight.
    #[inline(always)]
    pub fn get_iterate_sum(&self, lane: usize, feature: usize) -> f64 {
        let index = self.layout.get_index::<T>(lane, feature);
        let correction = self.average_correction.as_ref().map_or(0.0, |sums| sums[index].into());
        self.scale_sum[lane] * self.v[index].into() - correction
    }

    /// Computes `row · weights` in each lane.
    #[inline(always)]
    pub fn dot<S: Simd>(&self, simd: S, row: &Row<T>, prefetch_rows: &PrefetchRows<T>) -> [f64; N] {
        let products: [T; N] = self.layout.dot(simd, row, prefetch_rows, &self.v, self.n_lanes);
        per_lane!(lane => self.scale[lane] * products[lane].into())
    }

    /// Multiplies the weights of each lane by its factor, which is in `[0, 1]`. Returns whether `v`
    /// was rescaled, which takes a pass over all weights.
    #[inline(always)]
    pub fn apply_decay(&mut self, factors: &[f64; N]) -> bool {
        self.scale = per_lane!(lane => self.scale[lane] * factors[lane]);
        let needs_rescale =
            self.scale.iter().fold(false, |is_small, &scale| is_small | (scale < self.min_scale));
        if needs_rescale {
            self.reset_small_scales();
        }
        needs_rescale
    }

    /// Computes `weights += steps * row` in each lane.
    #[inline(always)]
    pub fn add_scaled<S: Simd>(&mut self, simd: S, row: &Row<T>, steps: &[f64; N]) {
        let mut factors: [T; N] = per_lane!(lane => T::from_f64(steps[lane] / self.scale[lane]));
        for buffer in [Some(&mut self.v), self.average_correction.as_mut()].into_iter().flatten() {
            self.layout.add_scaled(simd, row, &factors, buffer, self.n_lanes);
            factors = per_lane!(lane => T::from_f64(factors[lane].into() * self.scale_sum[lane]));
        }
    }

    #[cold]
    fn reset_small_scales(&mut self) {
        let Self { v, average_correction, scale, scale_sum, min_scale, .. } = self;
        self.layout.for_each_element::<T>(self.n_lanes, |lane, index| {
            if scale[lane] < *min_scale {
                if let Some(correction) = average_correction {
                    correction[index] =
                        T::from_f64(correction[index].into() - scale_sum[lane] * v[index].into());
                }
                v[index] = T::from_f64(scale[lane] * v[index].into());
            }
        });
        for (scale, scale_sum) in scale.iter_mut().zip(scale_sum) {
            if *scale < *min_scale {
                *scale = 1.0;
                *scale_sum = 0.0;
            }
        }
    }

    /// Adds the current weights to the sum of the iterates, in each lane where `mask` is 1.
    #[inline(always)]
    pub fn record_iterate(&mut self, mask: &[f64; N]) {
        self.scale_sum = per_lane!(lane => self.scale_sum[lane] + mask[lane] * self.scale[lane]);
    }

    /// Shrinks the weights of the features of `row` by their unapplied part of `total_penalty`.
    #[inline(always)]
    pub fn apply_l1_penalty(&mut self, row: &Row<T>, total_penalty: &[f64; N]) {
        let Some(applied_penalty) = &mut self.applied_penalty else { return };
        let terms = L1Terms::<T, N>::new(total_penalty, &self.scale, &self.scale_sum);
        let correction = self.average_correction.as_deref_mut();
        terms.shrink_row(self.layout, self.n_lanes, row, &mut self.v, applied_penalty, correction);
    }

    /// Returns the buffers, for a step rule that never calls [`Self::apply_decay`].
    pub fn as_unscaled(&mut self) -> UnscaledWeights<'_, T, N> {
        UnscaledWeights {
            weights: &mut self.v,
            average_correction: self.average_correction.as_deref_mut(),
            scale_sum: self.scale_sum,
        }
    }

    /// Computes `l1 |w|₁ + l2 |w|² / 2` in each lane.
    pub fn compute_penalties(&self, l1: f64, l2: f64) -> [f64; N] {
        let mut l1_norms = [0.0; MAX_LANES];
        let mut squared_norms = [0.0; MAX_LANES];
        match self.layout {
            Layout::OutputMajor { stride } => {
                for (lane, v) in self.v.chunks(stride.max(1)).enumerate() {
                    squared_norms[lane] = vector::dot_f64(v, v);
                    if l1 > 0.0 {
                        l1_norms[lane] = v.iter().map(|&v| v.into().abs()).sum();
                    }
                }
            }
            Layout::FeatureMajor { .. } => (l1_norms, squared_norms) = compute_lane_norms(&self.v),
        }
        per_lane!(lane => {
            let scale = self.scale[lane];
            scale * (l1 * l1_norms[lane] + l2 * scale * squared_norms[lane] / 2.0)
        })
    }
}

/// Returns the L1 norm and the squared L2 norm of each lane of a feature-major buffer.
#[pulp::with_simd(compute_lane_norms = simd::arch())]
#[inline(always)]
fn compute_lane_norms_with<'a, S: Simd, T: Float>(_: S, v: &'a [T]) -> (Lanes<f64>, Lanes<f64>) {
    let mut l1_norms = [0.0; MAX_LANES];
    let mut squared_norms = [0.0; MAX_LANES];
    for cache_line in v.chunks_exact(T::PER_CACHE_LINE) {
        for lane in 0..T::PER_CACHE_LINE {
            let value: f64 = cache_line[lane].into();
            l1_norms[lane] += value.abs();
            squared_norms[lane] += value * value;
        }
    }
    (l1_norms, squared_norms)
}
