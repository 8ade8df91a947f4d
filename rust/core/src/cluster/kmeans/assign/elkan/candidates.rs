//! Quantized distances from each sample to its assigned center, and then to the candidates that its
//! lower bounds do not prune. Each stage processes a batch of samples, because the stages of a
//! single sample form a dependency chain that would stall the processor.

use super::quantized::{QuantizedPass, select_nearer};
use super::{Block, compute_candidate_mask, encode_lower_bound};
use crate::Result;
use crate::linalg::quantized;
use crate::runtime::memory;
use crate::simd::{self, Float, Int16Simd, WithInt16Simd};

/// The number of centers that are multiplied with one sample at the same time.
const GROUP_SIZE: usize = 4;
/// The number of elements past the end of a candidate list that may be overwritten.
const LIST_PADDING: usize = 8;
/// The number of samples in each stage.
const BATCH_SIZE: usize = 6;

/// Assigns `samples`, except that those with too many candidates are added to `full_scan_samples`.
pub(super) fn evaluate_candidates<T: Float>(
    pass: &mut QuantizedPass<T>,
    samples: &[u32],
    full_scan_samples: &mut Vec<u32>,
) -> Result<()> {
    let capacity = BATCH_SIZE * (pass.block.cumulative_drifts.len() + LIST_PADDING);
    let candidates = &mut memory::zeroed(capacity)?;
    let products = &mut memory::zeroed(capacity)?;
    let kernel = CandidateKernel { pass, samples, candidates, products, full_scan_samples };
    assert!(simd::dispatch_int16(kernel));
    Ok(())
}

struct CandidateKernel<'a, 'b, 'c, 'd, T> {
    pass: &'a mut QuantizedPass<'b, 'c, 'd, T>,
    samples: &'a [u32],
    /// The concatenated candidate lists of a batch, each padded to a multiple of [`GROUP_SIZE`].
    candidates: &'a mut [usize],
    /// The dot product for each element of `candidates`.
    products: &'a mut [i32],
    full_scan_samples: &'a mut Vec<u32>,
}

impl<T: Float> WithInt16Simd for CandidateKernel<'_, '_, '_, '_, T> {
    #[inline(always)]
    fn run<S: Int16Simd>(self, simd: S) {
        let Self { pass, samples, candidates, products, full_scan_samples } = self;
        let Block { cumulative_drifts, start, .. } = *pass.block;
        let centers = pass.centers;
        let stride = cumulative_drifts.len();
        for (batch_index, batch) in samples.chunks(BATCH_SIZE).enumerate() {
            let get_next_batch_sample = |index: usize| {
                samples[((batch_index + 1) * BATCH_SIZE + index).min(samples.len() - 1)]
            };
            let mut nearest = [(0, 0.0); BATCH_SIZE];
            let mut list_offsets = [0; BATCH_SIZE + 1];
            let mut needs_full_scan = [false; BATCH_SIZE];
            // Stage 1: the distance to the assigned center.
            for (index, &sample) in batch.iter().enumerate() {
                pass.ensure_quantized(sample);
                pass.prefetch_bounds(get_next_batch_sample(index));
                let center = pass.block.labels[sample as usize - start] as usize;
                let sample_pairs = pass.get_sample_pairs(sample);
                let [product] =
                    quantized::dot_products(simd, sample_pairs, [centers.row(center)], None);
                let squared_distance = pass
                    .create_converter(sample)
                    .compute_squared_distance(centers.squared_norms[center], product.into());
                nearest[index] = (center, squared_distance);
            }
            // Stage 2: the candidate lists.
            for (index, &sample) in batch.iter().enumerate() {
                let converter = pass.create_converter(sample);
                let (center, squared_distance) = nearest[index];
                let lower_bounds =
                    &mut pass.block.lower_bounds[(sample as usize - start) * stride..][..stride];
                let upper = T::from_f64(converter.compute_upper_bound(squared_distance));
                let list = &mut candidates[list_offsets[index]..];
                let n_candidates = list_candidates(lower_bounds, cumulative_drifts, upper, list);
                let lower = converter.compute_lower_bound(squared_distance);
                lower_bounds[center] = encode_lower_bound(lower, cumulative_drifts[center]);
                list[n_candidates..][..GROUP_SIZE].fill(center);
                needs_full_scan[index] = 2 * n_candidates > stride;
                let list_len = if needs_full_scan[index] { 0 } else { n_candidates };
                list_offsets[index + 1] =
                    list_offsets[index] + list_len.next_multiple_of(GROUP_SIZE);
            }
            // Stage 3: the dot products. Each group prefetches half a sample of the next batch.
            let mut n_groups = 0;
            for (index, &sample) in batch.iter().enumerate() {
                let sample_pairs = pass.get_sample_pairs(sample);
                let range = list_offsets[index]..list_offsets[index + 1];
                let outputs = products[range.clone()].as_chunks_mut().0;
                for (&[a, b, c, d], output) in candidates[range].as_chunks().0.iter().zip(outputs) {
                    let group = [centers.row(a), centers.row(b), centers.row(c), centers.row(d)];
                    let next_pairs = pass.get_sample_pairs(get_next_batch_sample(n_groups / 2));
                    let prefetch_address =
                        next_pairs[n_groups % 2 * next_pairs.len() / 2..].as_ptr();
                    *output =
                        quantized::dot_products(simd, sample_pairs, group, Some(prefetch_address));
                    n_groups += 1;
                }
            }
            // Stage 4: the lower bounds of the candidates, and the nearest one.
            for (index, &sample) in batch.iter().enumerate() {
                let converter = pass.create_converter(sample);
                let range = list_offsets[index]..list_offsets[index + 1];
                let lower_bounds =
                    &mut pass.block.lower_bounds[(sample as usize - start) * stride..][..stride];
                for (&center, &product) in candidates[range.clone()].iter().zip(&products[range]) {
                    let squared_distance = converter
                        .compute_squared_distance(centers.squared_norms[center], product.into());
                    let lower = converter.compute_lower_bound(squared_distance);
                    lower_bounds[center] = encode_lower_bound(lower, cumulative_drifts[center]);
                    nearest[index] = select_nearer(nearest[index], (center, squared_distance));
                }
            }
            // Stage 5: the labels and upper bounds.
            for (index, &sample) in batch.iter().enumerate() {
                if needs_full_scan[index] {
                    full_scan_samples.push(sample);
                } else {
                    let (center, squared_distance) = nearest[index];
                    let upper = pass.create_converter(sample).compute_upper_bound(squared_distance);
                    pass.assign_sample(sample, center, upper);
                }
            }
        }
    }
}

/// Writes the centers whose lower bound does not exceed `upper` to `list`, and returns their count.
#[inline(always)]
fn list_candidates<T: Float>(
    lower_bounds: &[T],
    cumulative_drifts: &[T],
    upper: T,
    list: &mut [usize],
) -> usize {
    let mut n_candidates = 0;
    let mut line_start = 0;
    while line_start < lower_bounds.len() {
        let mask_start = line_start;
        let mut mask = 0_u64;
        while line_start < lower_bounds.len().min(mask_start + 64) {
            let line_mask = compute_candidate_mask(
                &lower_bounds[line_start..],
                &cumulative_drifts[line_start..],
                upper,
            );
            mask |= u64::from(line_mask) << (line_start - mask_start);
            line_start += T::PER_CACHE_LINE;
        }
        let mut position = n_candidates;
        n_candidates += mask.count_ones() as usize;
        // Writing past the end of the list is cheaper than a mispredicted loop exit.
        loop {
            for candidate in &mut list[position..position + LIST_PADDING] {
                *candidate = mask_start + mask.trailing_zeros() as usize;
                mask &= mask.wrapping_sub(1);
            }
            position += LIST_PADDING;
            if mask == 0 {
                break;
            }
        }
    }
    n_candidates
}
