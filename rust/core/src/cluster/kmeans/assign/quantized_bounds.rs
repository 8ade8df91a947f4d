//! Bounds on Euclidean distances, from samples and centers that are quantized to `i16`.
//!
//! Squared distances between quantized vectors are exact integers. Quantization moves a vector with
//! `d` features by at most `√d / 2` steps, so the triangle inequality bounds the true distances.
//! Each SIMD lane processes one sample. The low bits of a score store the index of its center, so
//! the two smallest scores are found without a branch or a shuffle.

use bytemuck::{cast_slice, cast_slice_mut};

use super::gemm_bounds::{BOUND_MARGIN, DistanceBounds};
use crate::Result;
use crate::cluster::kmeans::dataset::Quantizer;
use crate::cluster::kmeans::{Centers, Dataset};
use crate::linalg::quantized::quantize;
use crate::linalg::vector_f64;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::{self, Float, Int16Simd, WithInt16Simd};

/// The number of centers that are multiplied with a tile at the same time.
const GROUP_SIZE: usize = 4;
/// The maximum number of samples in a tile, which fills two SIMD registers.
const MAX_TILE_SIZE: usize = 32;
/// The maximum number of features of a sample that are prefetched.
const MAX_PREFETCH_FEATURES: usize = 256;

pub struct QuantizedScorer<'a, T> {
    dataset: &'a Dataset<'a, T>,
    quantizer: Quantizer<T>,
    /// The negated, quantized centers, indexed by group and then by pair of features.
    packed_centers: Vec<[u32; GROUP_SIZE]>,
    /// Half the squared norm of each quantized center. The padding exceeds every score.
    biases: Vec<[u32; GROUP_SIZE]>,
}

impl<'a, T: Float> QuantizedScorer<'a, T> {
    /// Creates a scorer for the centers at `center_indices`, or returns `None` if the scale of the
    /// data is out of range. `strategy::choose_plan` checks the shape and the distortion.
    pub fn new(
        dataset: &'a Dataset<'a, T>,
        centers: &Centers<T>,
        center_indices: &[usize],
    ) -> Result<Option<Self>> {
        let radius = center_indices
            .iter()
            .map(|&center| {
                vector_f64::squared_distance(centers.row(center), &dataset.origin).sqrt()
            })
            .fold(dataset.max_sample_term.sqrt(), f64::max);
        let Some(quantizer) = dataset.create_quantizer(radius)? else { return Ok(None) };
        let n_pairs = dataset.n_features().div_ceil(2);
        let n_groups = center_indices.len().div_ceil(GROUP_SIZE);
        let mut packed_centers = memory::zeroed::<[u32; GROUP_SIZE]>(n_groups * n_pairs)?;
        let mut biases = memory::collect((0..n_groups).map(|_| [i32::MAX as u32; GROUP_SIZE]))?;
        let mut pairs = vec![0_u32; n_pairs];
        for (index, &center) in center_indices.iter().enumerate() {
            let group = index / GROUP_SIZE;
            let offset = index % GROUP_SIZE;
            let values: &mut [i16] = cast_slice_mut(&mut pairs);
            quantize(centers.row(center), &quantizer.origin, T::ZERO - quantizer.scale, values);
            biases[group][offset] =
                values.iter().map(|&value| i32::from(value).pow(2) as u32).sum::<u32>() / 2;
            for (group_pairs, &pair) in packed_centers[group * n_pairs..].iter_mut().zip(&pairs) {
                group_pairs[offset] = pair;
            }
        }
        Ok(Some(Self { dataset, quantizer, packed_centers, biases }))
    }

    /// Calls `visit(position, bounds)` for each of `samples`, in order. Returns `false`, without
    /// any call, if the processor has no `i16` SIMD.
    pub fn scan_samples(
        &self,
        samples: &[u32],
        buffer: &mut Vec<u32>,
        visit: impl FnMut(usize, DistanceBounds<T>),
    ) -> Result<bool> {
        // The buffer contains a tile, one quantized sample, and padding for alignment.
        buffer.try_grow_to((MAX_TILE_SIZE + 1) * self.n_features().div_ceil(2) + MAX_TILE_SIZE)?;
        Ok(simd::dispatch_int16(ScanKernel { scorer: self, samples, buffer, visit }))
    }

    #[inline(always)]
    fn n_features(&self) -> usize {
        self.quantizer.origin.len()
    }

    /// Quantizes `samples` into the columns of `tile`, and prefetches `next_samples`.
    #[inline(always)]
    fn pack_tile(
        &self,
        samples: &[u32],
        next_samples: &[u32],
        tile_size: usize,
        pairs: &mut [u32],
        tile: &mut [u32],
    ) {
        let values = self.dataset.x.values();
        let n_features = self.n_features();
        for (lane, &sample) in (0..tile_size).zip(samples) {
            if let Some(&next_sample) = next_samples.get(lane) {
                let start = values.as_ptr().wrapping_add(next_sample as usize * n_features);
                let prefetch_len = n_features.min(MAX_PREFETCH_FEATURES) + T::PER_CACHE_LINE - 1;
                for offset in (0..prefetch_len).step_by(T::PER_CACHE_LINE) {
                    simd::prefetch(start.wrapping_add(offset));
                }
            }
            quantize(
                &values[sample as usize * n_features..][..n_features],
                &self.quantizer.origin,
                self.quantizer.scale,
                cast_slice_mut(pairs),
            );
            tile.chunks_exact_mut(tile_size)
                .zip(&*pairs)
                .for_each(|(lanes, &pair)| lanes[lane] = pair);
        }
    }

    /// Returns the minimum score, the second smallest score and the squared norm of each sample of
    /// `tile`. A score plus half the squared norm is half the squared distance, except that the
    /// bits of `index_mask` store the center index.
    #[inline(always)]
    fn find_two_smallest<S: Int16Simd>(
        &self,
        simd: S,
        tile: &[[S::u32s; 2]],
        index_mask: u32,
    ) -> [[S::u32s; 2]; 3] {
        let mut minima = [simd.splat_i32s(i32::MAX); 2];
        let mut second_minima = [simd.splat_i32s(i32::MAX); 2];
        let mut center_index = simd.splat_u32s(0);
        let increment = simd.splat_u32s(1);
        let score_mask = simd.splat_u32s(!index_mask);
        for (group, biases) in self.packed_centers.chunks_exact(tile.len()).zip(&self.biases) {
            let mut sums = [[increment; 2]; GROUP_SIZE];
            for center in 0..GROUP_SIZE {
                sums[center] = [simd.splat_u32s(biases[center]); 2];
            }
            for (sample_pairs, center_pairs) in tile.iter().zip(group) {
                for center in 0..GROUP_SIZE {
                    let pair = simd.splat_u32s(center_pairs[center]);
                    for register in 0..2 {
                        let products = simd.multiply_add_pairs(sample_pairs[register], pair);
                        sums[center][register] = simd.add_u32s(sums[center][register], products);
                    }
                }
            }
            for center_sums in sums {
                for register in 0..2 {
                    let high_bits = simd.and_u32s(center_sums[register], score_mask);
                    let score = simd.transmute_i32s_u32s(simd.or_u32s(high_bits, center_index));
                    second_minima[register] = simd
                        .min_i32s(second_minima[register], simd.max_i32s(minima[register], score));
                    minima[register] = simd.min_i32s(minima[register], score);
                }
                center_index = simd.add_u32s(center_index, increment);
            }
        }
        let mut squared_norms = [simd.splat_u32s(0); 2];
        for sample_pairs in tile {
            for register in 0..2 {
                let products =
                    simd.multiply_add_pairs(sample_pairs[register], sample_pairs[register]);
                squared_norms[register] = simd.add_u32s(squared_norms[register], products);
            }
        }
        [bytemuck::cast(minima), bytemuck::cast(second_minima), squared_norms]
    }
}

struct ScanKernel<'a, T, V> {
    scorer: &'a QuantizedScorer<'a, T>,
    samples: &'a [u32],
    buffer: &'a mut [u32],
    visit: V,
}

impl<T: Float, V: FnMut(usize, DistanceBounds<T>)> WithInt16Simd for ScanKernel<'_, T, V> {
    #[inline(always)]
    fn run<S: Int16Simd>(mut self, simd: S) {
        let scorer = self.scorer;
        let tile_size = 2 * size_of::<S::u32s>() / size_of::<u32>();
        let n_pairs = scorer.n_features().div_ceil(2);
        let index_mask = (scorer.biases.len() * GROUP_SIZE).next_power_of_two() as u32 - 1;
        let aligned_start =
            self.buffer.as_ptr().align_offset(memory::CACHE_LINE).min(MAX_TILE_SIZE);
        let (tile, pairs) = self.buffer[aligned_start..][..(tile_size + 1) * n_pairs]
            .split_at_mut(tile_size * n_pairs);
        pairs.fill(0);
        // Each feature of the sample and of the center is rounded by slightly over half a step.
        let quantization_error = 1.04 * (scorer.n_features() as f32).sqrt();
        // The error of a squared distance that the index bits and the halving cause.
        let truncation_error = 2.0 * (index_mask + 3) as f32;
        let max_step = T::from_f64((1.0 + BOUND_MARGIN) / scorer.quantizer.scale.into());
        let min_step = T::from_f64((1.0 - BOUND_MARGIN) / scorer.quantizer.scale.into());
        let clamped_sqrt = |value: f32| if value > 0.0 { value } else { 0.0 }.sqrt();
        let to_upper_bound = |squared_distance: f32| {
            let n_steps = clamped_sqrt(squared_distance + truncation_error) + quantization_error;
            T::from_f64(n_steps.into()) * max_step
        };
        let to_lower_bound = |squared_distance: f32| {
            let n_steps = clamped_sqrt(squared_distance - truncation_error) - quantization_error;
            T::from_f64(n_steps.into()) * min_step
        };
        for (tile_index, samples) in self.samples.chunks(tile_size).enumerate() {
            let next_samples = self.samples.get((tile_index + 1) * tile_size..).unwrap_or_default();
            scorer.pack_tile(samples, next_samples, tile_size, pairs, tile);
            let registers =
                scorer.find_two_smallest(simd, S::as_simd_u32s(tile).0.as_chunks().0, index_mask);
            let (minima, tail) = cast_slice::<_, i32>(&registers).split_at(tile_size);
            let (second_minima, squared_norms) = tail.split_at(tile_size);
            let mut upper_bounds = [T::ZERO; MAX_TILE_SIZE];
            let mut lower_bounds = [[T::ZERO; MAX_TILE_SIZE]; 2];
            for lane in 0..tile_size {
                let to_squared_distance =
                    |score: i32| 2.0 * score.saturating_add(squared_norms[lane] >> 1) as f32;
                upper_bounds[lane] = to_upper_bound(to_squared_distance(minima[lane]));
                lower_bounds[0][lane] = to_lower_bound(to_squared_distance(minima[lane]));
                lower_bounds[1][lane] = to_lower_bound(to_squared_distance(second_minima[lane]));
            }
            for lane in 0..samples.len().min(tile_size) {
                let bounds = DistanceBounds {
                    best_index: (minima[lane] as u32 & index_mask) as usize,
                    upper: upper_bounds[lane],
                    lower: [lower_bounds[0][lane], lower_bounds[1][lane]],
                };
                (self.visit)(tile_index * tile_size + lane, bounds);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::kmeans::Distortion;
    use crate::matrix::Matrix;
    use crate::runtime::{Context, Random};

    #[test]
    fn bounds_are_valid_and_tight_for_both_register_widths() {
        let context = Context::new(None, None);
        let mut random = Random::new(0);
        for (n_features, n_centers) in [(1, 2), (3, 9), (16, 4), (37, 70)] {
            let values =
                Vec::from_iter((0..100 * n_features).map(|_| 50.0 + random.next_f64() as f32));
            let x = Matrix::from_dense(&context, &values, (100, n_features)).unwrap();
            let dataset = Dataset::new(&context, x, Distortion::Euclidean, None).unwrap();
            let centers = Centers::new(&dataset, &values[..n_centers * n_features]).unwrap();
            let all_centers = Vec::from_iter(0..n_centers);
            let scorer = QuantizedScorer::new(&dataset, &centers, &all_centers).unwrap().unwrap();
            let visit = |sample: usize, bounds: DistanceBounds<f32>| {
                let compute_distance =
                    |center| centers.compute_distance(&dataset, sample, center).sqrt() as f32;
                let best_distance = compute_distance(bounds.best_index);
                let second_distance = (0..n_centers)
                    .filter(|&center| center != bounds.best_index)
                    .map(compute_distance)
                    .fold(f32::MAX, f32::min);
                for (smaller, larger) in [
                    (best_distance, bounds.upper),
                    (bounds.lower[0], best_distance),
                    (bounds.lower[1], second_distance),
                ] {
                    assert!((0.0..0.01).contains(&(larger - smaller)), "{smaller} {larger}");
                }
            };
            let samples = Vec::from_iter(0..100);
            let mut buffer = Vec::new();
            let has_scanned = scorer.scan_samples(&samples, &mut buffer, visit).unwrap();
            assert_eq!(has_scanned, simd::has_int16_simd());
            ScanKernel { scorer: &scorer, samples: &samples, buffer: &mut buffer, visit }
                .run(pulp::Scalar512b);
        }
    }
}
