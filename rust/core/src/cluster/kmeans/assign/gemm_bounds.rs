//! Distance bounds for dense samples, from one matrix product in the precision of the input.
//!
//! Let `x` be a sample with `d` features, `c` a center, `o` the origin and `p = c - o`. The score
//! `|p|²/2 + o·p - x·p` equals `(|x - c|² - |x - o|²) / 2`. The cosine score is `-x·c`. The
//! rounding error of a score is at most about `d ε |x| |p|`, and centers that score within that
//! error of the minimum are compared by their exact distances.

use pulp::Simd;

use crate::Result;
use crate::cluster::kmeans::{Centers, Dataset};
use crate::linalg::gemm::Panels;
use crate::linalg::vector::dot_f64;
use crate::linalg::vector_f64;
use crate::matrix::Row;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::{self, Float};

/// The maximum number of samples in one matrix product.
const MAX_BLOCK_SIZE: usize = 48;
/// The block size is a multiple of this number of samples.
const BLOCK_SIZE_STEP: usize = 6;
/// The relative margin of every bound. It covers the rounding of the bound and of the distance.
pub const BOUND_MARGIN: f64 = 2e-6;

pub struct GemmScorer<'a, T> {
    dataset: &'a Dataset<'a, T>,
    /// The vectors `-p`, packed for GEMM.
    panels: Panels<T>,
    /// The part of each score that depends only on the center. It is infinite in the padding.
    biases: Vec<T>,
    /// The maximum of `|p|`.
    max_center_norm: f64,
    origin_norm: f64,
}

/// Bounds on the Euclidean distances (not squared) from one sample to a list of centers.
#[derive(Clone, Copy)]
pub struct DistanceBounds<T> {
    /// The position in the list of the center with the lowest score.
    pub best_index: usize,
    /// An upper bound on the distance to that center.
    pub upper: T,
    /// Lower bounds on the distances to all centers (element 0), and to all except `best_index`
    /// (element 1). Callers index it with a boolean to avoid a branch.
    pub lower: [T; 2],
}

/// The scores of one sample.
pub struct SampleScores<'a, T> {
    /// The position of the sample in the scanned list.
    pub position: usize,
    pub values: &'a [T],
    min_score: f64,
    second_min_score: f64,
    pub bounds: DistanceBounds<T>,
    /// An upper bound on the absolute error of each score.
    pub error_bound: f64,
    /// `|x - o|²` for the Euclidean distortion.
    pub squared_norm: f64,
}

impl<'a, T: Float> GemmScorer<'a, T> {
    /// Creates a scorer for the centers at `center_indices`.
    pub fn new(
        dataset: &'a Dataset<'a, T>,
        centers: &Centers<T>,
        center_indices: &[usize],
    ) -> Result<Self> {
        let origin = &dataset.origin;
        let n_features = dataset.n_features();
        let rows = memory::collect(center_indices.iter().map(|&center| centers.row(center)))?;
        let panels = Panels::from_fn(n_features, rows.len(), |feature: usize, index: usize| {
            T::from_f64(origin.get(feature).copied().unwrap_or(0.0) - rows[index][feature].into())
        })?;
        let mut biases = memory::collect((0..panels.width()).map(|_| T::from_f64(f64::INFINITY)))?;
        let mut max_center_norm = 0.0_f64;
        let mut offset = memory::zeroed::<f64>(n_features)?;
        for (bias, row) in biases.iter_mut().zip(rows) {
            vector_f64::write_centered(&Row::Dense(row), 1.0, origin, &mut offset);
            let squared_norm = dot_f64(&offset, &offset);
            max_center_norm = max_center_norm.max(squared_norm.sqrt());
            *bias = if origin.is_empty() {
                T::ZERO
            } else {
                T::from_f64(squared_norm / 2.0 + dot_f64(&offset, origin))
            };
        }
        let origin_norm = origin.iter().map(|value| value * value).sum::<f64>().sqrt();
        Ok(Self { dataset, panels, biases, max_center_norm, origin_norm })
    }

    /// Calls `visit` with the scores of each of `samples`, in order.
    #[inline]
    pub fn scan_samples(
        &self,
        samples: &[u32],
        buffer: &mut Vec<T>,
        mut visit: impl FnMut(SampleScores<T>),
    ) -> Result<()> {
        let dataset = self.dataset;
        let stride = self.panels.width();
        // With few features, access to the scores dominates, so they must fit in the L1 cache.
        let max_scores = T::PER_CACHE_LINE * (8 * dataset.n_features()).clamp(256, 4096);
        let block_size = (max_scores / stride).clamp(BLOCK_SIZE_STEP, MAX_BLOCK_SIZE)
            / BLOCK_SIZE_STEP
            * BLOCK_SIZE_STEP;
        buffer.try_grow_to((block_size + 1) * stride)?;
        let aligned_start = buffer.as_ptr().align_offset(memory::CACHE_LINE).min(stride);
        let buffer = &mut buffer[aligned_start..];
        let mut rows = [&[][..]; MAX_BLOCK_SIZE];
        let mut summary = BlockSummary::zeroed();
        for (block_index, block) in samples.chunks(block_size).enumerate() {
            for ((row, term), &sample) in rows.iter_mut().zip(&mut summary.sample_terms).zip(block)
            {
                *row = dataset.row(sample as usize).values();
                *term = dataset.sample_terms[sample as usize];
            }
            self.panels.multiply(&rows[..block.len()], buffer);
            // Loading the first cache lines of the next block overlaps with `summarize_block`.
            for &sample in samples.iter().skip((block_index + 1) * block_size).take(block_size) {
                let values = dataset.row(sample as usize).values();
                simd::prefetch(values.as_ptr());
                simd::prefetch(values.as_ptr().wrapping_add(T::PER_CACHE_LINE));
                simd::prefetch(&dataset.sample_terms[sample as usize]);
            }
            summarize_block(self, &mut buffer[..block.len() * stride], &mut summary);
            for (offset, values) in buffer.chunks_exact(stride).take(block.len()).enumerate() {
                visit(SampleScores {
                    position: block_index * block_size + offset,
                    values,
                    min_score: summary.min_scores[offset].into(),
                    second_min_score: summary.second_min_scores[offset].into(),
                    bounds: DistanceBounds {
                        best_index: summary.best_indices[offset] as usize,
                        upper: summary.upper_bounds[offset],
                        lower: [summary.lower_bounds[0][offset], summary.lower_bounds[1][offset]],
                    },
                    error_bound: summary.error_bounds[offset],
                    squared_norm: summary.sample_terms[offset],
                });
            }
        }
        Ok(())
    }
}

impl<T: Float> SampleScores<'_, T> {
    /// Returns the nearest center of `sample`. The scorer must contain all centers in order.
    #[inline(always)]
    pub fn find_nearest(&self, dataset: &Dataset<T>, centers: &Centers<T>, sample: usize) -> usize {
        if self.second_min_score > self.min_score + 2.0 * self.error_bound {
            self.bounds.best_index
        } else {
            self.resolve_near_tie(dataset, centers, sample)
        }
    }

    #[cold]
    fn resolve_near_tie(&self, dataset: &Dataset<T>, centers: &Centers<T>, sample: usize) -> usize {
        let max_score = self.min_score + 2.0 * self.error_bound;
        let mut nearest_center = 0;
        let mut min_distance = f64::INFINITY;
        for (center, &score) in self.values[..centers.len()].iter().enumerate() {
            // A NaN score does not exclude its center.
            if score.into() > max_score {
                continue;
            }
            let distance = centers.compute_distance(dataset, sample, center);
            if distance < min_distance {
                nearest_center = center;
                min_distance = distance;
            }
        }
        nearest_center
    }

    /// Returns an upper bound on the Euclidean distance to the center at position `index`.
    #[inline(always)]
    pub fn compute_upper_bound(&self, index: usize) -> T {
        if index == self.bounds.best_index {
            self.bounds.upper
        } else {
            to_upper_bound(self.squared_norm + 2.0 * (self.values[index].into() + self.error_bound))
        }
    }
}

#[inline(always)]
fn to_upper_bound<T: Float>(squared_distance: f64) -> T {
    let squared_distance = if squared_distance >= 0.0 { squared_distance } else { f64::INFINITY };
    T::from_f64(squared_distance.sqrt() * (1.0 + BOUND_MARGIN))
}

#[inline(always)]
fn to_lower_bound<T: Float>(squared_distance: f64) -> T {
    let squared_distance = if squared_distance > 0.0 { squared_distance } else { 0.0 };
    T::from_f64(squared_distance.sqrt() * (1.0 - BOUND_MARGIN))
}

/// The fields of [`SampleScores`] for a block, as a struct of arrays for SIMD across the samples.
struct BlockSummary<T> {
    sample_terms: [f64; MAX_BLOCK_SIZE],
    best_indices: [u32; MAX_BLOCK_SIZE],
    min_scores: [T; MAX_BLOCK_SIZE],
    second_min_scores: [T; MAX_BLOCK_SIZE],
    error_bounds: [f64; MAX_BLOCK_SIZE],
    upper_bounds: [T; MAX_BLOCK_SIZE],
    lower_bounds: [[T; MAX_BLOCK_SIZE]; 2],
}

impl<T: Float> BlockSummary<T> {
    fn zeroed() -> Self {
        Self {
            sample_terms: [0.0; MAX_BLOCK_SIZE],
            best_indices: [0; MAX_BLOCK_SIZE],
            min_scores: [T::ZERO; MAX_BLOCK_SIZE],
            second_min_scores: [T::ZERO; MAX_BLOCK_SIZE],
            error_bounds: [0.0; MAX_BLOCK_SIZE],
            upper_bounds: [T::ZERO; MAX_BLOCK_SIZE],
            lower_bounds: [[T::ZERO; MAX_BLOCK_SIZE]; 2],
        }
    }
}

/// Adds the biases to each row of `scores`, and computes `summary` from the result and from
/// `summary.sample_terms`.
#[pulp::with_simd(summarize_block = simd::arch())]
#[inline(always)]
fn summarize_block_with<'a, 'b, S: Simd, T: Float>(
    simd: S,
    scorer: &'a GemmScorer<'b, T>,
    scores: &'a mut [T],
    summary: &'a mut BlockSummary<T>,
) {
    find_two_smallest(simd, scores, &scorer.biases, summary);
    let GemmScorer { dataset, max_center_norm, origin_norm, .. } = *scorer;
    let n_operations = dataset.n_features() as f64 + 8.0;
    let is_euclidean = dataset.is_dense_euclidean();
    let n_samples = scores.len() / scorer.biases.len();
    for offset in 0..n_samples.next_multiple_of(8).min(MAX_BLOCK_SIZE) {
        let term = summary.sample_terms[offset];
        let squared_norm = if is_euclidean { term } else { 0.0 };
        let norm_bound = if is_euclidean {
            term.sqrt() + 2.0 * origin_norm + max_center_norm
        } else {
            1.0 / term
        };
        let max_product = norm_bound * max_center_norm;
        let error_per_operation = T::EPSILON * max_product
            + f64::EPSILON * squared_norm
            + T::MIN_POSITIVE * (1.0 + norm_bound);
        let is_in_range = (max_product < T::MAX / 4.0) & (max_center_norm < T::MAX / 4.0);
        let error = if is_in_range { n_operations * error_per_operation } else { f64::INFINITY };
        let min_score: f64 = summary.min_scores[offset].into();
        let second_min_score: f64 = summary.second_min_scores[offset].into();
        summary.error_bounds[offset] = error;
        summary.upper_bounds[offset] = to_upper_bound(squared_norm + 2.0 * (min_score + error));
        summary.lower_bounds[0][offset] = to_lower_bound(squared_norm + 2.0 * (min_score - error));
        summary.lower_bounds[1][offset] =
            to_lower_bound(squared_norm + 2.0 * (second_min_score - error));
    }
}

/// Adds `biases` to each row of `scores`, and stores its argmin and two smallest values.
#[inline(always)]
fn find_two_smallest<S: Simd, T: Float>(
    simd: S,
    scores: &mut [T],
    biases: &[T],
    summary: &mut BlockSummary<T>,
) {
    let lane_indices: [T; 16] = std::array::from_fn(|lane| T::from_f64(lane as f64));
    let n_lanes = T::from_f64((size_of::<T::Vector<S>>() / size_of::<T>()) as f64).splat(simd);
    let initial_indices = T::as_vectors::<S>(&lane_indices).0[0];
    let infinity = T::from_f64(f64::INFINITY).splat(simd);
    for (offset, scores) in (0..MAX_BLOCK_SIZE).zip(scores.chunks_exact_mut(biases.len())) {
        let mut minima = infinity;
        let mut second_minima = infinity;
        let mut argmins = initial_indices;
        let mut indices = initial_indices;
        for (score, &bias) in
            T::as_vectors_mut::<S>(scores).0.iter_mut().zip(T::as_vectors::<S>(biases).0)
        {
            *score = T::add_vectors(simd, *score, bias);
            second_minima = T::min(simd, second_minima, T::max(simd, minima, *score));
            argmins = T::select_less_than(simd, *score, minima, indices, argmins);
            minima = T::min(simd, minima, *score);
            indices = T::add_vectors(simd, indices, n_lanes);
        }
        let min_score = T::reduce_min(simd, minima);
        let argmin = T::reduce_min(
            simd,
            T::select_less_than(simd, min_score.splat(simd), minima, infinity, argmins),
        );
        // The lane of `argmin` contributes its second minimum, and every other lane its minimum.
        let remaining =
            T::select_less_than(simd, argmins, argmin.splat(simd), minima, second_minima);
        let remaining = T::select_less_than(simd, argmin.splat(simd), argmins, minima, remaining);
        summary.best_indices[offset] = argmin.into() as u32;
        summary.min_scores[offset] = min_score;
        summary.second_min_scores[offset] = T::reduce_min(simd, remaining);
    }
}
