//! The memory layouts of a buffer with one element per output and feature.
//!
//! For sparse data, the outputs of a feature occupy one cache line, so one read of a sample serves
//! up to 16 outputs.

use pulp::Simd;

use super::Problem;
use crate::Result;
use crate::linalg::multi_output::{self, MAX_LANES};
use crate::linalg::vector;
use crate::matrix::Row;
use crate::runtime::memory::{self, AlignedBuffer};
use crate::simd::Float;

/// The element order of a group's buffers. It depends only on the data, not on the thread count.
#[derive(Debug, Clone, Copy)]
pub enum Layout {
    /// One vector of `stride` elements per output. Loops are vectorized over the features.
    OutputMajor { stride: usize },
    /// One cache line per feature. Loops are vectorized over the outputs.
    FeatureMajor { n_features: usize },
}

/// The samples to prefetch during a step. With shuffling, reading a sample and the weights of its
/// rare features would otherwise cause cache misses.
#[derive(Clone, Copy)]
pub struct PrefetchRows<'a, T> {
    /// A sample that is already cached. The weights of its features are prefetched.
    pub cached: Row<'a, T>,
    /// A later sample. Its indices and values are prefetched.
    pub uncached: Row<'a, T>,
}

impl Layout {
    pub fn from_problem<T: Float>(problem: &Problem<T>) -> Self {
        let n_features = problem.x.n_columns();
        if problem.x.is_sparse() && problem.n_outputs() > 1 {
            Self::FeatureMajor { n_features }
        } else {
            Self::OutputMajor { stride: n_features.next_multiple_of(T::PER_CACHE_LINE) }
        }
    }

    pub fn allocate_zeroed<T: Float>(self, n_lanes: usize) -> Result<AlignedBuffer<T>> {
        AlignedBuffer::zeroed(match self {
            Self::OutputMajor { stride } => memory::checked_element_count(n_lanes, stride)?,
            Self::FeatureMajor { n_features } => {
                memory::checked_element_count(n_features, T::PER_CACHE_LINE)?
            }
        })
    }

    #[inline(always)]
    pub fn get_index<T: Float>(self, lane: usize, feature: usize) -> usize {
        match self {
            Self::OutputMajor { stride } => lane * stride + feature,
            Self::FeatureMajor { .. } => feature * T::PER_CACHE_LINE + lane,
        }
    }

    /// Calls `callback(lane, index)` for every element, in memory order.
    #[inline(always)]
    pub fn for_each_element<T: Float>(
        self,
        n_lanes: usize,
        mut callback: impl FnMut(usize, usize),
    ) {
        match self {
            Self::OutputMajor { stride } => (0..n_lanes).for_each(|lane| {
                (lane * stride..(lane + 1) * stride).for_each(|index| callback(lane, index));
            }),
            Self::FeatureMajor { n_features } => (0..n_features).for_each(|feature| {
                (0..n_lanes).for_each(|lane| callback(lane, feature * T::PER_CACHE_LINE + lane));
            }),
        }
    }

    /// Computes `row · weights` in each lane.
    #[inline(always)]
    pub fn dot<S: Simd, T: Float, const N: usize>(
        self,
        simd: S,
        row: &Row<T>,
        prefetch_rows: &PrefetchRows<T>,
        weights: &[T],
        n_lanes: usize,
    ) -> [T; N] {
        let PrefetchRows { cached, uncached } = prefetch_rows;
        let mut products = [T::ZERO; N];
        match self {
            Self::OutputMajor { stride } => {
                let out = &mut products[..if N == 1 { 1 } else { n_lanes }];
                vector::dot_products(simd, row, uncached, weights, stride, out);
            }
            Self::FeatureMajor { .. } if N > 1 => {
                let lanes = multi_output::dot(simd, row, weights, cached, uncached);
                products.copy_from_slice(&lanes[..N]);
            }
            Self::FeatureMajor { .. } => unreachable!("Layout::FeatureMajor requires N > 1"),
        }
        products
    }

    /// Computes `weights += factors * row` in each lane.
    #[inline(always)]
    pub fn add_scaled<S: Simd, T: Float, const N: usize>(
        self,
        simd: S,
        row: &Row<T>,
        factors: &[T; N],
        weights: &mut [T],
        n_lanes: usize,
    ) {
        match self {
            Self::OutputMajor { stride } => {
                // A bit mask of the nonzero factors avoids one mispredicted branch per lane.
                let mut nonzero_mask = 0_u32;
                for (lane, &factor) in factors.iter().enumerate() {
                    nonzero_mask |= u32::from(factor != T::ZERO) << lane;
                }
                nonzero_mask &= (1 << n_lanes) - 1;
                while nonzero_mask != 0 {
                    let lane = nonzero_mask.trailing_zeros() as usize;
                    vector::add_scaled(simd, row, factors[lane], &mut weights[lane * stride..]);
                    nonzero_mask &= nonzero_mask - 1;
                }
            }
            Self::FeatureMajor { .. } if N > 1 => {
                let mut lanes = [T::ZERO; MAX_LANES];
                lanes[..N].copy_from_slice(factors);
                multi_output::add_scaled(simd, row, &lanes, weights);
            }
            Self::FeatureMajor { .. } => unreachable!("Layout::FeatureMajor requires N > 1"),
        }
    }
}
