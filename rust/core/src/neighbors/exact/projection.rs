//! Scaling, projection and quantization of dense samples, for lower bounds on their distances.
//!
//! Samples are normalized for the cosine, and otherwise centered and scaled into the unit ball. With
//! the offset `o(a) ≤ |a|² / 2`, the reduced distance of `a` and `b` is then at least
//! `distance_unit · (o(a) + o(b) - a·b)`. By the Cauchy-Schwarz inequality, that still holds if each
//! sample is replaced by its leading principal components and the norm of its residual. Products of
//! `i16` values are faster still, and give the distance to within the quantization error.

use super::bounding_boxes::Coordinates;
use crate::Result;
use crate::linalg::gemm::Panels;
use crate::linalg::quantized::{self, MAX_NORM};
use crate::linalg::{factorization, gram, moments, vector, vector_f64};
use crate::matrix::chunk_ranges;
use crate::neighbors::Metric;
use crate::neighbors::dataset::Dataset;
use crate::runtime::{Context, memory};
use crate::simd::{self, Float};

/// The number of samples from which the principal components and their pruning rate are estimated.
const SUBSAMPLE_SIZE: usize = 2048;
/// The number of principal components is a multiple of this.
const COMPONENT_STEP: usize = 16;
/// The number of principal components of a bounding box.
const N_BOX_DIMENSIONS: usize = 8;
/// The cost of one exact distance, relative to that of one dot product within a matrix product.
const EXACT_DISTANCE_COST: f64 = 80.0;
/// The dimension is reduced only if the estimated cost is below this fraction of the original.
const MAX_RELATIVE_COST: f64 = 0.7;
/// Quantization may enlarge a pruning threshold by this factor, for all but 1/16 of the queries.
const MAX_THRESHOLD_GROWTH: f64 = 1.03;
const ROWS_PER_TASK: usize = 48;

/// The conversion from reduced distances to the units of the lower bounds.
#[derive(Clone, Copy)]
pub struct BoundScale {
    distance_unit: f64,
    /// The largest error of the square root of a bound.
    quantization_error: f64,
}

impl BoundScale {
    /// Returns the largest bound that a sample within `distance` can have.
    #[inline]
    pub fn to_threshold(self, distance: f64) -> f64 {
        let scaled = distance / self.distance_unit;
        let error = self.quantization_error;
        scaled + if error > 0.0 { error * (2.0 * scaled.sqrt() + error) } else { 0.0 }
    }
}

/// The factor by which projected values are multiplied before they are rounded to `i16`.
#[derive(Clone, Copy)]
pub struct Quantizer(f64);

pub struct Projection {
    /// Empty for the cosine.
    mean: Vec<f64>,
    scale: f64,
    pub distance_unit: f64,
    /// The length of a row of [`Self::transform`].
    pub n_dimensions: usize,
    components: Option<Panels<f64>>,
    /// The first [`N_BOX_DIMENSIONS`] of `components`.
    box_components: Option<Panels<f64>>,
}

impl Projection {
    pub fn new<T: Float>(context: &Context, samples: &Dataset<T>) -> Result<Self> {
        let x = &samples.x;
        let mut projection = Self {
            mean: Vec::new(),
            scale: 0.0,
            distance_unit: 1.0,
            n_dimensions: x.n_columns(),
            components: None,
            box_components: None,
        };
        if samples.metric == Metric::Euclidean {
            let mean = moments::compute_weighted_sum(context, x, |_| (x.n_rows() as f64).recip())?;
            let squared_norms = moments::map_rows(context, x, |row| {
                vector_f64::squared_distance(x.row(row).values(), &mean)
            })?;
            let max_squared_norm = squared_norms.into_iter().fold(1e-280, f64::max);
            projection.mean = mean;
            projection.scale = max_squared_norm.sqrt().recip();
            projection.distance_unit = 2.0 * max_squared_norm;
        }
        Ok(projection)
    }

    /// Returns whether the search is large enough to amortize an eigendecomposition and projection.
    pub fn may_reduce(&self, n_samples: usize, n_queries: usize) -> bool {
        (64..=2048).contains(&self.n_dimensions)
            && n_samples.min(n_queries) >= self.n_dimensions.max(1000)
            && n_samples.saturating_mul(n_queries) >= 100 * self.n_dimensions.pow(2)
    }

    /// Returns whether the search is large enough to amortize the pilot search for quantization.
    pub fn may_quantize(&self, n_samples: usize, n_queries: usize) -> bool {
        simd::has_int16_simd()
            && (32..=quantized::MAX_COLUMNS).contains(&self.n_dimensions)
            && n_samples.min(n_queries) >= 500
    }

    /// Returns a quantizer whose range covers the samples and the queries, if its error is small
    /// relative to nearly all `kth_distances`. An outlier can make it too coarse.
    pub fn select_quantizer<U: Float>(
        &self,
        context: &Context,
        queries: &Dataset<U>,
        kth_distances: &[f64],
    ) -> Result<Option<Quantizer>> {
        if !simd::has_int16_simd() {
            return Ok(None);
        }
        let mut max_norm = 1.0_f64;
        if !self.mean.is_empty() {
            let mean = moments::ReferencePoint::new(&self.mean);
            let squared_norms = moments::map_rows(context, &queries.x, |row| {
                mean.squared_distance(&queries.x.row(row), 1.0)
            })?;
            max_norm =
                max_norm.max(squared_norms.into_iter().fold(0.0, f64::max).sqrt() * self.scale);
        }
        let quantizer = Quantizer(MAX_NORM / max_norm);
        let scale = self.get_quantized_scale(quantizer);
        let is_imprecise = |&&distance: &&f64| {
            scale.to_threshold(distance) > MAX_THRESHOLD_GROWTH * distance / scale.distance_unit
        };
        let n_imprecise = kth_distances.iter().filter(is_imprecise).count();
        Ok((max_norm < 1e9 && 16 * n_imprecise <= kth_distances.len()).then_some(quantizer))
    }

    /// Returns the scale of bounds from [`Self::transform`].
    pub fn get_float_scale(&self) -> BoundScale {
        BoundScale { distance_unit: self.distance_unit, quantization_error: 0.0 }
    }

    /// Returns the scale of bounds from [`Self::quantize`]. A bound is half a squared distance, and
    /// rounding moves each coordinate of both samples by at most 0.5.
    pub fn get_quantized_scale(&self, Quantizer(factor): Quantizer) -> BoundScale {
        BoundScale {
            distance_unit: self.distance_unit / (factor * factor),
            quantization_error: 0.72 * (self.n_dimensions as f64).sqrt() + 0.1,
        }
    }

    /// Switches to the number of principal components with the lowest estimated cost, if that is
    /// cheaper than all features. `kth_distances` belong to the queries at `pilot_query_indices`.
    pub fn reduce<T: Float, U: Float>(
        &mut self,
        context: &Context,
        samples: &Dataset<T>,
        queries: &Dataset<U>,
        pilot_query_indices: &[usize],
        kth_distances: &[f64],
    ) -> Result<()> {
        let n_features = self.n_dimensions;
        let n_samples = samples.x.n_rows();
        let subsample = Vec::from_iter((0..n_samples).step_by(n_samples.div_ceil(SUBSAMPLE_SIZE)));
        let scatter = gram::compute_dense_gram::<f64>(
            context,
            subsample.len(),
            n_features,
            |range, panels, buffer| {
                for (row, &index) in subsample[range].iter().enumerate() {
                    self.scale_row(samples, index, &mut buffer[..n_features]);
                    panels.set_row(row, buffer);
                }
            },
        )?;
        let max_components = n_features / 2;
        let eigenvectors = context
            .run_detached(10 * n_features.pow(3), move || {
                factorization::symmetric_eigen(&scatter, n_features, max_components)
            })?
            .vectors;
        let pack_components = |n_components: usize| {
            Panels::from_fn(n_features, n_components, |feature, component| {
                eigenvectors[component * n_features + feature]
            })
        };
        let all_components = pack_components(max_components)?;
        let projected_samples =
            self.project(samples, subsample.iter().copied(), &all_components)?;
        let projected_queries =
            self.project(queries, pilot_query_indices.iter().copied(), &all_components)?;
        let sizes = Vec::from_iter((COMPONENT_STEP..=max_components).step_by(COMPONENT_STEP));
        let tasks = projected_queries.iter().zip(kth_distances);
        let unpruned_counts =
            context.map(tasks, |((query, query_squared_norm), kth_distance)| {
                let mut counts = vec![0_usize; sizes.len()];
                for (sample, sample_squared_norm) in &projected_samples {
                    let mut query_residual = *query_squared_norm;
                    let mut sample_residual = *sample_squared_norm;
                    let mut product = 0.0;
                    let chunks = query.chunks(COMPONENT_STEP).zip(sample.chunks(COMPONENT_STEP));
                    for ((a, b), count) in chunks.zip(&mut counts) {
                        query_residual -= vector::dot_f64(a, a);
                        sample_residual -= vector::dot_f64(b, b);
                        product += vector::dot_f64(a, b);
                        let bound = (query_squared_norm + sample_squared_norm) / 2.0
                            - product
                            - (query_residual * sample_residual).abs().sqrt();
                        if bound > kth_distance / self.distance_unit {
                            break;
                        }
                        *count += 1;
                    }
                }
                Ok(counts)
            })?;
        let estimate_cost = |i: usize| {
            let n_unpruned = unpruned_counts.iter().map(|counts| counts[i]).sum::<usize>();
            let fraction = n_unpruned as f64 / (subsample.len() * pilot_query_indices.len()) as f64;
            sizes[i] as f64 + EXACT_DISTANCE_COST * fraction * n_features as f64
        };
        let best = (0..sizes.len()).min_by(|&a, &b| estimate_cost(a).total_cmp(&estimate_cost(b)));
        if let Some(i) = best.filter(|&i| estimate_cost(i) < MAX_RELATIVE_COST * n_features as f64)
        {
            self.components = Some(pack_components(sizes[i])?);
            self.n_dimensions = sizes[i] + 1;
            self.box_components = Some(pack_components(N_BOX_DIMENSIONS)?);
        }
        Ok(())
    }

    /// Returns the coordinates for bounding boxes, which are empty in too many dimensions.
    pub fn compute_box_coordinates<V: Float>(
        &self,
        context: &Context,
        dataset: &Dataset<V>,
    ) -> Result<Coordinates> {
        let n_dimensions =
            if self.box_components.is_some() { N_BOX_DIMENSIONS } else { self.n_dimensions };
        if n_dimensions > 2 * N_BOX_DIMENSIONS {
            return Ok(Coordinates::EMPTY);
        }
        let n_rows = dataset.x.n_rows();
        let mut values = memory::zeroed(memory::checked_element_count(n_rows, n_dimensions)?)?;
        let tasks = chunk_ranges(n_rows, ROWS_PER_TASK)
            .zip(values.chunks_mut(ROWS_PER_TASK * n_dimensions));
        context.for_each(tasks, |(range, values)| {
            let outputs = values.chunks_mut(n_dimensions);
            if let Some(components) = &self.box_components {
                let rows = self.project(dataset, range, components)?;
                outputs.zip(rows).for_each(|(output, (row, _))| output.copy_from_slice(&row));
            } else {
                range.zip(outputs).for_each(|(i, output)| _ = self.scale_row(dataset, i, output));
            }
            Ok(())
        })?;
        Ok(Coordinates { values, n_dimensions })
    }

    /// Writes the centered and scaled sample at `index`, and returns its squared norm.
    fn scale_row<V: Float>(&self, dataset: &Dataset<V>, index: usize, output: &mut [f64]) -> f64 {
        vector_f64::write_centered(&dataset.x.row(index), 1.0, &self.mean, output);
        let scale = if self.mean.is_empty() { dataset.get_inverse_norm(index) } else { self.scale };
        output.iter_mut().for_each(|value| *value *= scale);
        if self.mean.is_empty() { 1.0 } else { vector::dot_f64(output, output) }
    }

    /// Returns each sample's coordinates in `components`, and its squared norm before projection.
    fn project<V: Float>(
        &self,
        dataset: &Dataset<V>,
        indices: impl ExactSizeIterator<Item = usize>,
        components: &Panels<f64>,
    ) -> Result<Vec<(Vec<f64>, f64)>> {
        let n_features = dataset.x.n_columns();
        let mut scaled = memory::zeroed(indices.len() * n_features)?;
        let mut projected = memory::zeroed(indices.len() * components.width())?;
        let rows = indices.zip(scaled.chunks_mut(n_features));
        let squared_norms = Vec::from_iter(rows.map(|(i, row)| self.scale_row(dataset, i, row)));
        components.multiply(&Vec::from_iter(scaled.chunks(n_features)), &mut projected);
        Ok(projected.chunks(components.width()).map(<[f64]>::to_vec).zip(squared_norms).collect())
    }

    /// Returns the samples at `indices` in row-major order, and their offsets, from which the
    /// rounding error of a product in `T` is subtracted.
    pub fn transform<V: Float, T: Float>(
        &self,
        dataset: &Dataset<V>,
        indices: &[usize],
    ) -> Result<(Vec<T>, Vec<f64>)> {
        let n_values = memory::checked_element_count(indices.len(), self.n_dimensions)?;
        let mut values = memory::with_capacity(n_values)?;
        let mut offsets = Vec::new();
        // The residual norm is the square root of a difference, so it has half the precision.
        let relative_error = (self.n_dimensions + 8) as f64 * T::EPSILON
            + if self.components.is_some() { 1e-5 } else { 0.0 };
        self.for_each_row(dataset, indices, |row, squared_norm| {
            values.extend(row.iter().map(|&value| T::from_f64(value)));
            // A product that may overflow must not prune its sample.
            offsets.push(if squared_norm < 1e30 {
                squared_norm * (0.5 - relative_error) - 1e-30
            } else {
                f64::NEG_INFINITY
            });
        })?;
        Ok((values, offsets))
    }

    /// Returns the samples at `indices` as pairs of `i16`, and their offsets, from which the error
    /// of converting a product to `f32` is subtracted.
    pub fn quantize<V: Float>(
        &self,
        dataset: &Dataset<V>,
        indices: &[usize],
        Quantizer(factor): Quantizer,
    ) -> Result<(Vec<u32>, Vec<f64>)> {
        let stride = quantized::count_padded_pairs(self.n_dimensions);
        let origin = memory::zeroed(self.n_dimensions)?;
        let mut pairs = memory::zeroed(memory::checked_element_count(indices.len(), stride)?)?;
        let mut offsets = Vec::new();
        self.for_each_row(dataset, indices, |row, _| {
            let output = &mut pairs[offsets.len() * stride..][..stride];
            let stats = quantized::quantize_with_stats(row, &origin, factor, output);
            offsets.push(f64::from(stats.squared_norm) / 2.0 - 64.0);
        })?;
        Ok((pairs, offsets))
    }

    /// Calls `visit` with the `n_dimensions` values and the squared norm of each sample.
    fn for_each_row<V: Float>(
        &self,
        dataset: &Dataset<V>,
        indices: &[usize],
        mut visit: impl FnMut(&[f64], f64),
    ) -> Result<()> {
        if let Some(components) = &self.components {
            let rows = self.project(dataset, indices.iter().copied(), components)?;
            for (mut row, squared_norm) in rows {
                row.push((squared_norm - vector::dot_f64(&row, &row)).max(0.0).sqrt());
                visit(&row, squared_norm);
            }
        } else {
            let mut row = memory::zeroed(self.n_dimensions)?;
            for &index in indices {
                let squared_norm = self.scale_row(dataset, index, &mut row);
                visit(&row, squared_norm);
            }
        }
        Ok(())
    }
}
