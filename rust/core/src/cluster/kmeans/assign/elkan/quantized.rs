//! Elkan's bounds on an `i16` copy of the samples. It assigns most samples with half the memory
//! traffic and arithmetic of `f32`, and updates the bounds of the ambiguous ones.

use super::{Block, candidates, count_candidates, encode_lower_bound};
use crate::Result;
use crate::cluster::kmeans::assign::gemm_bounds::BOUND_MARGIN;
use crate::cluster::kmeans::dataset::Quantizer;
use crate::cluster::kmeans::{Centers, Dataset};
use crate::linalg::quantized::{self, QuantizationStats, QuantizedPanels};
use crate::linalg::vector_f64;
use crate::runtime::memory::{self, AlignedBuffer, TryGrow};
use crate::simd::{self, Float};

/// The number of samples in one product with all centers.
const GEMM_BATCH_SIZE: usize = 10;
/// An upper bound on the error of a squared distance whose dot product is rounded to `f32`.
const PRODUCT_ROUNDING_ERROR: f64 = 256.0;

/// The quantized copy of the samples. Each `u32` stores a pair of `i16` features.
pub struct QuantizedDataset<T> {
    encoder: Encoder<T>,
    pairs: AlignedBuffer<u32>,
    /// An `error_bound` of zero marks a sample that is not quantized yet.
    statistics: Vec<QuantizationStats>,
}

/// The quantization parameters that the samples and the centers have in common.
pub struct Encoder<T> {
    quantizer: Quantizer<T>,
    /// The maximum distance of a quantized vector from the origin of the dataset.
    radius: f64,
    /// The number of pairs in a padded vector.
    stride: usize,
}

/// The quantized centers of one iteration.
pub struct QuantizedCenters<'a, T> {
    encoder: &'a Encoder<T>,
    pairs: AlignedBuffer<u32>,
    panels: QuantizedPanels,
    pub(super) squared_norms: Vec<f64>,
    /// The maximum quantization error of a center, in steps.
    max_error: f64,
    /// The length of one quantization step.
    step: f64,
}

/// The part of the [`QuantizedDataset`] that corresponds to one [`Block`].
pub struct QuantizedBlock<'a> {
    pairs: &'a mut [u32],
    statistics: &'a mut [QuantizationStats],
}

impl<T: Float> QuantizedDataset<T> {
    /// Allocates the copy, or returns `None` if the scale of the data is out of range.
    pub fn new(dataset: &Dataset<T>) -> Result<Option<Self>> {
        let n_samples = dataset.n_samples();
        let radius = 1.0001 * dataset.max_sample_term.sqrt();
        let Some(quantizer) = dataset.create_quantizer(radius)? else { return Ok(None) };
        let stride = quantized::count_padded_pairs(dataset.n_features());
        Ok(Some(Self {
            encoder: Encoder { quantizer, radius, stride },
            pairs: AlignedBuffer::zeroed(memory::checked_element_count(n_samples, stride)?)?,
            statistics: memory::zeroed(n_samples)?,
        }))
    }

    pub fn split_into_blocks(
        &mut self,
        block_size: usize,
    ) -> (&Encoder<T>, impl Iterator<Item = QuantizedBlock<'_>>) {
        let blocks = self
            .pairs
            .chunks_mut(block_size * self.encoder.stride)
            .zip(self.statistics.chunks_mut(block_size))
            .map(|(pairs, statistics)| QuantizedBlock { pairs, statistics });
        (&self.encoder, blocks)
    }
}

impl<T: Float> Encoder<T> {
    /// Quantizes `centers`, or returns `None` if one is outside `radius`. A mean of samples is
    /// always inside, but a user-provided initial center may not be.
    pub fn quantize_centers(
        &self,
        dataset: &Dataset<T>,
        centers: &Centers<T>,
    ) -> Result<Option<QuantizedCenters<'_, T>>> {
        let mut pairs =
            AlignedBuffer::zeroed(memory::checked_element_count(centers.len(), self.stride)?)?;
        let mut squared_norms = memory::with_capacity(centers.len())?;
        let mut max_error = 0.0_f64;
        for (center, pairs) in pairs.chunks_mut(self.stride).enumerate() {
            let values = centers.row(center);
            if vector_f64::squared_distance(values, &dataset.origin).sqrt() > self.radius {
                return Ok(None);
            }
            let statistics = self.quantize_vector(values, pairs);
            squared_norms.push(statistics.squared_norm.into());
            max_error = max_error.max(statistics.error_bound.into());
        }
        let panels = QuantizedPanels::new(&pairs, dataset.n_features())?;
        let step = 1.0 / self.quantizer.scale.into();
        Ok(Some(QuantizedCenters { encoder: self, pairs, panels, squared_norms, max_error, step }))
    }

    fn quantize_vector(&self, values: &[T], pairs: &mut [u32]) -> QuantizationStats {
        quantized::quantize_with_stats(values, &self.quantizer.origin, self.quantizer.scale, pairs)
    }
}

impl<T: Float> QuantizedCenters<'_, T> {
    /// Updates the labels and bounds of `samples`, and retains the samples that remain ambiguous.
    pub(super) fn refine_bounds(
        &self,
        block: &mut Block<T>,
        quantized_block: QuantizedBlock,
        has_bounds: bool,
        samples: &mut Vec<u32>,
    ) -> Result<()> {
        let mut ambiguous_samples = memory::with_capacity(samples.len())?;
        let mut full_scan_samples = memory::with_capacity(samples.len())?;
        let mut pass = QuantizedPass {
            centers: self,
            block,
            quantized_block,
            ambiguous_samples: &mut ambiguous_samples,
        };
        if has_bounds {
            candidates::evaluate_candidates(&mut pass, samples, &mut full_scan_samples)?;
        } else {
            full_scan_samples.try_extend(samples)?;
        }
        let mut products = memory::zeroed(GEMM_BATCH_SIZE * self.panels.width())?;
        for batch in full_scan_samples.chunks(GEMM_BATCH_SIZE) {
            let mut rows = [&[][..]; GEMM_BATCH_SIZE];
            batch.iter().for_each(|&sample| pass.ensure_quantized(sample));
            rows.iter_mut()
                .zip(batch)
                .for_each(|(row, &sample)| *row = pass.get_sample_pairs(sample));
            self.panels.multiply(&rows[..batch.len()], &mut products);
            reset_bounds(&mut pass, batch, &products);
        }
        *samples = ambiguous_samples;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn row(&self, center: usize) -> &[u32] {
        &self.pairs[center * self.encoder.stride..][..self.encoder.stride]
    }
}

/// The state of [`QuantizedCenters::refine_bounds`] for one block.
pub(super) struct QuantizedPass<'a, 'b, 'c, T> {
    pub centers: &'a QuantizedCenters<'a, T>,
    pub block: &'a mut Block<'b, T>,
    quantized_block: QuantizedBlock<'c>,
    ambiguous_samples: &'a mut Vec<u32>,
}

/// Converts the quantized squared distances of one sample to bounds on its true distances.
#[derive(Clone, Copy)]
pub(super) struct BoundConverter {
    sample_squared_norm: f64,
    /// The quantization error of the sample plus the maximum error of a center, in steps.
    error: f64,
    step: f64,
}

impl BoundConverter {
    #[inline(always)]
    pub fn compute_squared_distance(self, center_squared_norm: f64, product: f64) -> f64 {
        self.sample_squared_norm + center_squared_norm - 2.0 * product
    }

    #[inline(always)]
    pub fn compute_upper_bound(self, squared_distance: f64) -> f64 {
        ((squared_distance + PRODUCT_ROUNDING_ERROR).sqrt() + self.error)
            * self.step
            * (1.0 + BOUND_MARGIN)
    }

    #[inline(always)]
    pub fn compute_lower_bound(self, squared_distance: f64) -> f64 {
        let min_squared_distance = if squared_distance > PRODUCT_ROUNDING_ERROR {
            squared_distance - PRODUCT_ROUNDING_ERROR
        } else {
            0.0
        };
        (min_squared_distance.sqrt() - self.error) * self.step
    }
}

impl<T: Float> QuantizedPass<'_, '_, '_, T> {
    /// Quantizes `sample` on first use, so that it is still in the cache for its products.
    #[inline(always)]
    pub fn ensure_quantized(&mut self, sample: u32) {
        let encoder = self.centers.encoder;
        let offset = sample as usize - self.block.start;
        if self.quantized_block.statistics[offset].error_bound == 0.0 {
            let pairs =
                &mut self.quantized_block.pairs[offset * encoder.stride..][..encoder.stride];
            self.quantized_block.statistics[offset] =
                encoder.quantize_vector(self.block.dataset.row(sample as usize).values(), pairs);
        }
    }

    #[inline(always)]
    pub fn get_sample_pairs(&self, sample: u32) -> &[u32] {
        let stride = self.centers.encoder.stride;
        &self.quantized_block.pairs[(sample as usize - self.block.start) * stride..][..stride]
    }

    #[inline(always)]
    pub fn create_converter(&self, sample: u32) -> BoundConverter {
        let statistics = self.quantized_block.statistics[sample as usize - self.block.start];
        BoundConverter {
            sample_squared_norm: statistics.squared_norm.into(),
            error: f64::from(statistics.error_bound) + self.centers.max_error,
            step: self.centers.step,
        }
    }

    #[inline(always)]
    pub fn prefetch_bounds(&self, sample: u32) {
        let offset = sample as usize - self.block.start;
        let stride = self.block.cumulative_drifts.len();
        let lower_bounds = self.block.lower_bounds.as_ptr().wrapping_add(offset * stride);
        (0..stride / T::PER_CACHE_LINE).for_each(|cache_line| {
            simd::prefetch(lower_bounds.wrapping_add(cache_line * T::PER_CACHE_LINE))
        });
        simd::prefetch(self.quantized_block.statistics.as_ptr().wrapping_add(offset));
    }

    /// Assigns `sample` to `center`, and records it as ambiguous if it has another candidate.
    #[inline(always)]
    pub fn assign_sample(&mut self, sample: u32, center: usize, upper: f64) {
        let Block { cumulative_drifts, start, .. } = *self.block;
        let stride = cumulative_drifts.len();
        let upper = T::from_f64(upper);
        let offset = sample as usize - start;
        let lower_bounds = &mut self.block.lower_bounds[offset * stride..][..stride];
        self.block.labels[offset] = center as u32;
        self.block.upper_bounds[offset] = upper;
        // The count includes `center`, because storing its infinite bound first would stall the
        // vector loads.
        if count_candidates(lower_bounds, cumulative_drifts, upper) > 1 {
            self.ambiguous_samples.push(sample);
        }
        lower_bounds[center] = T::from_f64(f64::INFINITY);
    }
}

/// Sets all bounds of `samples` from their `products` with every center.
#[pulp::with_simd(reset_bounds = simd::arch())]
#[inline(always)]
fn reset_bounds_with<'a, 'b, 'c, 'd, S: pulp::Simd, T: Float>(
    _: S,
    pass: &'a mut QuantizedPass<'b, 'c, 'd, T>,
    samples: &'a [u32],
    products: &'a [f32],
) {
    let Block { cumulative_drifts, start, .. } = *pass.block;
    let centers = pass.centers;
    let stride = cumulative_drifts.len();
    for (&sample, products) in samples.iter().zip(products.chunks(centers.panels.width())) {
        let converter = pass.create_converter(sample);
        let lower_bounds =
            &mut pass.block.lower_bounds[(sample as usize - start) * stride..][..stride];
        let squared_distances =
            centers.squared_norms.iter().zip(products).map(|(&squared_norm, &product)| {
                converter.compute_squared_distance(squared_norm, product.into())
            });
        for ((lower, squared_distance), &drift) in
            lower_bounds.iter_mut().zip(squared_distances.clone()).zip(cumulative_drifts)
        {
            *lower = encode_lower_bound(converter.compute_lower_bound(squared_distance), drift);
        }
        lower_bounds[centers.squared_norms.len()..].fill(T::from_f64(f64::INFINITY));
        let (nearest, min_squared_distance) =
            squared_distances.enumerate().fold((0, f64::INFINITY), select_nearer);
        pass.assign_sample(sample, nearest, converter.compute_upper_bound(min_squared_distance));
    }
}

/// Returns the `(center, squared_distance)` pair with the smaller distance, or `current` in a tie.
#[inline(always)]
pub(super) fn select_nearer(current: (usize, f64), candidate: (usize, f64)) -> (usize, f64) {
    std::hint::select_unpredictable(candidate.1 < current.1, candidate, current)
}
