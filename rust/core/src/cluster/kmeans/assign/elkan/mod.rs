//! Elkan's bounds (Elkan, 2003, "Using the triangle inequality to accelerate k-means"). Each sample
//! has an upper bound on the distance to its assigned center, and a lower bound for each center.
//!
//! A lower bound is stored with the cumulative drift of its center added, so an iteration only
//! reads it. A center is a candidate if its lower bound does not exceed the sample's upper bound.

mod candidates;
mod quantized;

use pulp::Simd;

use self::quantized::QuantizedDataset;
use super::gemm_bounds::{BOUND_MARGIN, GemmScorer};
use super::strategy::Kernel;
use super::task_size::compute_samples_per_task;
use crate::Result;
use crate::cluster::kmeans::{Centers, Dataset};
use crate::runtime::Context;
use crate::runtime::memory::{self, AlignedBuffer};
use crate::simd::{self, Float};

/// The cost of computing a single distance, relative to one distance in a GEMM.
const SINGLE_DISTANCE_COST: usize = 4;
/// The cost of a sample that quantization leaves ambiguous, relative to the benefit of one sample.
const AMBIGUITY_COST: isize = 2;
/// The quantized copy is dropped if its net cost in an iteration exceeds `n_samples` over this.
const MAX_NET_COST_DIVISOR: isize = 16;
/// The number of positions by which the prefetch of a sample precedes its use.
const PREFETCH_DISTANCE: usize = 2;

pub struct ElkanBounds<T> {
    upper_bounds: Vec<T>,
    /// Row-major, with shape `(n_samples, cumulative_drifts.len())`. The bounds of the assigned
    /// center and of the padding are infinite.
    lower_bounds: AlignedBuffer<T>,
    /// An upper bound on the total drift of each center, padded to a multiple of the cache line.
    cumulative_drifts: Vec<T>,
    quantized_dataset: Option<QuantizedDataset<T>>,
}

impl<T: Float> ElkanBounds<T> {
    pub fn new(dataset: &Dataset<T>, n_centers: usize, kernel: Kernel) -> Result<Self> {
        let n_samples = dataset.n_samples();
        let stride = n_centers.next_multiple_of(T::PER_CACHE_LINE);
        Ok(Self {
            upper_bounds: memory::zeroed(n_samples)?,
            lower_bounds: AlignedBuffer::zeroed(memory::checked_element_count(n_samples, stride)?)?,
            cumulative_drifts: memory::zeroed(stride)?,
            quantized_dataset: match kernel {
                Kernel::Quantized => QuantizedDataset::new(dataset)?,
                _ => None,
            },
        })
    }

    pub fn assign_samples(
        &mut self,
        context: &Context,
        dataset: &Dataset<T>,
        centers: &Centers<T>,
        drifts: Option<&[f64]>,
        labels: &mut [u32],
    ) -> Result<()> {
        for (total, drift) in self.cumulative_drifts.iter_mut().zip(drifts.unwrap_or_default()) {
            *total = T::from_f64(((*total).into() + drift) * (1.0 + BOUND_MARGIN));
        }
        let cumulative_drifts = &self.cumulative_drifts[..];
        let stride = cumulative_drifts.len();
        let scorer = GemmScorer::new(dataset, centers, &memory::collect(0..centers.len())?)?;
        let samples_per_task =
            compute_samples_per_task(dataset, centers.len().div_ceil(SINGLE_DISTANCE_COST));
        let (encoder, mut quantized_blocks) = self
            .quantized_dataset
            .as_mut()
            .map(|quantized_dataset| quantized_dataset.split_into_blocks(samples_per_task))
            .unzip();
        let quantized_centers =
            encoder.map_or(Ok(None), |encoder| encoder.quantize_centers(dataset, centers))?;
        let tasks = labels
            .chunks_mut(samples_per_task)
            .zip(self.upper_bounds.chunks_mut(samples_per_task))
            .zip(self.lower_bounds.chunks_mut(samples_per_task * stride))
            .enumerate()
            .map(move |(task, ((labels, upper_bounds), lower_bounds))| {
                let start = task * samples_per_task;
                let block = Block {
                    dataset,
                    centers,
                    cumulative_drifts,
                    start,
                    labels,
                    upper_bounds,
                    lower_bounds,
                };
                (block, quantized_blocks.as_mut().and_then(Iterator::next))
            });
        let benefits = context.map_with(
            &mut context.create_scratch(),
            tasks,
            |buffer, (mut block, quantized_block)| {
                let start = block.start;
                let mut samples =
                    memory::collect(start as u32..(start + block.labels.len()) as u32)?;
                if let Some(drifts) = drifts {
                    apply_drifts(&mut block, drifts, &mut samples);
                }
                let mut benefit = 0;
                if let Some((quantized_centers, quantized_block)) =
                    quantized_centers.as_ref().zip(quantized_block)
                {
                    benefit += samples.len() as isize;
                    quantized_centers.refine_bounds(
                        &mut block,
                        quantized_block,
                        drifts.is_some(),
                        &mut samples,
                    )?;
                    benefit -= AMBIGUITY_COST * samples.len() as isize;
                }
                if drifts.is_some() || quantized_centers.is_some() {
                    resolve_candidates(&mut block, &mut samples);
                }
                scorer.scan_samples(&samples, buffer, |scores| {
                    let sample = samples[scores.position] as usize;
                    let offset = sample - start;
                    let center = scores.find_nearest(dataset, centers, sample);
                    let lower_bounds = &mut block.lower_bounds[offset * stride..][..stride];
                    let sample_term = scores.squared_norm - 2.0 * scores.error_bound;
                    write_lower_bounds(scores.values, sample_term, cumulative_drifts, lower_bounds);
                    lower_bounds[centers.len()..].fill(T::from_f64(f64::INFINITY));
                    lower_bounds[center] = T::from_f64(f64::INFINITY);
                    block.labels[offset] = center as u32;
                    block.upper_bounds[offset] = scores.compute_upper_bound(center);
                })?;
                Ok(benefit)
            },
        )?;
        // An outlier can make the quantization step so large that few samples are resolved.
        if benefits.iter().sum::<isize>() < -(dataset.n_samples() as isize / MAX_NET_COST_DIVISOR) {
            self.quantized_dataset = None;
        }
        Ok(())
    }
}

/// The labels and bounds of the consecutive samples of one task.
struct Block<'a, T> {
    dataset: &'a Dataset<'a, T>,
    centers: &'a Centers<T>,
    cumulative_drifts: &'a [T],
    /// The index of the first sample.
    start: usize,
    labels: &'a mut [u32],
    upper_bounds: &'a mut [T],
    lower_bounds: &'a mut [T],
}

/// Sets `lower_bounds` from the squared distances `sample_term + 2 * scores`.
#[pulp::with_simd(write_lower_bounds = simd::arch())]
#[inline(always)]
fn write_lower_bounds_with<'a, S: Simd, T: Float>(
    _: S,
    scores: &'a [T],
    sample_term: f64,
    cumulative_drifts: &'a [T],
    lower_bounds: &'a mut [T],
) {
    for ((lower, &score), &drift) in lower_bounds.iter_mut().zip(scores).zip(cumulative_drifts) {
        let squared_distance = sample_term + 2.0 * score.into();
        let distance = if squared_distance > 0.0 { squared_distance } else { 0.0 }.sqrt();
        *lower = encode_lower_bound(distance, drift);
    }
}

/// Returns the stored form of the lower bound `distance`, or zero if that overflows `T`.
#[inline(always)]
fn encode_lower_bound<T: Float>(distance: f64, cumulative_drift: T) -> T {
    let bound = (distance + cumulative_drift.into()) * (1.0 - BOUND_MARGIN);
    T::from_f64(if bound < T::MAX { bound } else { 0.0 })
}

/// Adds `drifts` to the upper bounds, and reduces `samples` from all samples of `block` to those
/// that have a candidate.
#[pulp::with_simd(apply_drifts = simd::arch())]
#[inline(always)]
fn apply_drifts_with<'a, 'b, S: Simd, T: Float>(
    _: S,
    block: &'a mut Block<'b, T>,
    drifts: &'a [f64],
    samples: &'a mut Vec<u32>,
) {
    let Block { cumulative_drifts, start, .. } = *block;
    let stride = cumulative_drifts.len();
    let mut n_ambiguous = 0;
    for offset in 0..samples.len() {
        let upper = &mut block.upper_bounds[offset];
        let drift = drifts[block.labels[offset] as usize];
        *upper = T::from_f64(((*upper).into() + drift) * (1.0 + BOUND_MARGIN));
        samples[n_ambiguous] = (start + offset) as u32;
        let lower_bounds = &block.lower_bounds[offset * stride..][..stride];
        n_ambiguous += usize::from(count_candidates(lower_bounds, cumulative_drifts, *upper) > 0);
    }
    samples.truncate(n_ambiguous);
}

/// Assigns the samples that have few candidates by computing single distances. Retains in `samples`
/// those that have many candidates or a near-tie.
#[pulp::with_simd(resolve_candidates = simd::arch())]
#[inline(always)]
fn resolve_candidates_with<'a, 'b, S: Simd, T: Float>(
    simd: S,
    block: &'a mut Block<'b, T>,
    samples: &'a mut Vec<u32>,
) {
    let Block { dataset, centers, cumulative_drifts, start, .. } = *block;
    let stride = cumulative_drifts.len();
    let n_samples = samples.len();
    let relative_error = (dataset.n_features() as f64 + 8.0) * T::EPSILON + BOUND_MARGIN;
    let absolute_error = (dataset.n_features() as f64 * T::MIN_POSITIVE).sqrt();
    let to_upper_bound = |distance: f64| distance * (1.0 + relative_error) + absolute_error;
    let to_lower_bound = |distance: f64| distance * (1.0 - relative_error) - absolute_error;
    let mut n_ambiguous = 0;
    for position in 0..n_samples {
        let sample = samples[position] as usize;
        let prefetch_sample = samples[(position + PREFETCH_DISTANCE).min(n_samples - 1)] as usize;
        let values = dataset.row(sample).values();
        let prefetch_values = dataset.row(prefetch_sample).values();
        let offset = sample - start;
        let lower_bounds = &mut block.lower_bounds[offset * stride..][..stride];
        let mut nearest = block.labels[offset] as usize;
        let mut min_distance =
            compute_distance(simd, values, centers.row(nearest), prefetch_values);
        let upper = T::from_f64(to_upper_bound(min_distance));
        let n_candidates = count_candidates(lower_bounds, cumulative_drifts, upper);
        let mut is_ambiguous =
            n_candidates > 2 + stride / SINGLE_DISTANCE_COST || min_distance == f64::INFINITY;
        for line_start in (0..stride).step_by(T::PER_CACHE_LINE) {
            let mut mask = if is_ambiguous {
                0
            } else {
                let upper = T::from_f64(to_upper_bound(min_distance));
                compute_candidate_mask(
                    &lower_bounds[line_start..],
                    &cumulative_drifts[line_start..],
                    upper,
                )
            };
            while mask != 0 {
                let center = line_start + mask.trailing_zeros() as usize;
                mask &= mask - 1;
                let distance = compute_distance(simd, values, centers.row(center), values);
                lower_bounds[center] =
                    encode_lower_bound(to_lower_bound(distance), cumulative_drifts[center]);
                if to_upper_bound(distance) < to_lower_bound(min_distance) {
                    lower_bounds[nearest] = encode_lower_bound(
                        to_lower_bound(min_distance),
                        cumulative_drifts[nearest],
                    );
                    lower_bounds[center] = T::from_f64(f64::INFINITY);
                    nearest = center;
                    min_distance = distance;
                } else {
                    is_ambiguous |= to_lower_bound(distance) <= to_upper_bound(min_distance);
                }
            }
        }
        block.labels[offset] = nearest as u32;
        block.upper_bounds[offset] = T::from_f64(to_upper_bound(min_distance));
        samples[n_ambiguous] = sample as u32;
        n_ambiguous += usize::from(is_ambiguous);
    }
    samples.truncate(n_ambiguous);
}

/// Returns the number of centers whose lower bound does not exceed `upper`.
#[inline(always)]
fn count_candidates<T: Float>(lower_bounds: &[T], cumulative_drifts: &[T], upper: T) -> usize {
    let mut count = 0_u32;
    for (&lower, &drift) in lower_bounds.iter().zip(cumulative_drifts) {
        count += u32::from(lower <= drift + upper);
    }
    count as usize
}

/// Returns a bit mask of the candidates in the first cache line of `lower_bounds`.
#[inline(always)]
fn compute_candidate_mask<T: Float>(lower_bounds: &[T], cumulative_drifts: &[T], upper: T) -> u32 {
    let lower_bounds = &lower_bounds[..T::PER_CACHE_LINE];
    let drifts = &cumulative_drifts[..T::PER_CACHE_LINE];
    let infinity = T::from_f64(f64::INFINITY);
    let mut masks = [0; 16];
    for lane in 0..T::PER_CACHE_LINE {
        // An infinite bound marks the assigned center or padding.
        masks[lane] = -i32::from(
            (lower_bounds[lane] <= drifts[lane] + upper) & (lower_bounds[lane] < infinity),
        );
    }
    simd::pack_sign_bits(&masks[..T::PER_CACHE_LINE])
}

/// Returns `|sample - center|`, accumulated in `T`, and prefetches `prefetch_values`.
#[inline(always)]
fn compute_distance<S: Simd, T: Float>(
    simd: S,
    sample: &[T],
    center: &[T],
    prefetch_values: &[T],
) -> f64 {
    const UNROLL: usize = 4;
    let (sample_vectors, sample_tail) = T::as_vectors::<S>(sample);
    let (center_vectors, center_tail) = T::as_vectors::<S>(center);
    let (sample_chunks, sample_remainder) = sample_vectors.as_chunks::<UNROLL>();
    let (center_chunks, center_remainder) = center_vectors.as_chunks::<UNROLL>();
    let mut sums = [T::ZERO.splat(simd); UNROLL];
    let mut prefetch_address = prefetch_values.as_ptr().cast::<u8>();
    for (sample, center) in sample_chunks.iter().zip(center_chunks) {
        (0..size_of_val(sample))
            .step_by(memory::CACHE_LINE)
            .for_each(|offset| simd::prefetch(prefetch_address.wrapping_add(offset)));
        prefetch_address = prefetch_address.wrapping_add(size_of_val(sample));
        for index in 0..UNROLL {
            let difference = T::sub_vectors(simd, sample[index], center[index]);
            sums[index] = T::mul_add(simd, difference, difference, sums[index]);
        }
    }
    let mut sum = T::add_vectors(
        simd,
        T::add_vectors(simd, sums[0], sums[1]),
        T::add_vectors(simd, sums[2], sums[3]),
    );
    for (&sample, &center) in sample_remainder.iter().zip(center_remainder) {
        simd::prefetch(prefetch_address);
        prefetch_address = prefetch_address.wrapping_add(size_of_val(&sample));
        let difference = T::sub_vectors(simd, sample, center);
        sum = T::mul_add(simd, difference, difference, sum);
    }
    simd::prefetch(prefetch_address);
    let tail_terms = sample_tail
        .iter()
        .zip(center_tail)
        .map(|(&sample, &center)| (sample - center) * (sample - center));
    tail_terms.fold(T::reduce_sum(simd, sum), |sum, term| sum + term).into().sqrt()
}
