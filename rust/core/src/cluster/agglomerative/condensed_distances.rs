//! The condensed distance matrix: the strict upper triangle of all pairwise distances, row-major.

use std::ops::Range;

use pulp::Simd;

use crate::linalg::packed_rows::PackedRows;
use crate::linalg::vector_f64;
use crate::matrix::{Matrix, chunk_ranges};
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::{self, Float, prefetch};
use crate::{Error, Result, ensure};

/// The number of rows of the distance matrix that one task computes.
const SAMPLES_PER_TASK: usize = 48;
/// The number of samples that are transposed into a panel, one for each SIMD lane.
const PANEL_WIDTH: usize = 32;
/// The number of positions by which the prefetch of a distance precedes its use.
const PREFETCH_DISTANCE: usize = 24;
/// The exclusive limit of a distance, which prevents overflow in Ward's update.
const MAX_DISTANCE: f64 = 1e140;
/// A squared distance below this fraction of the squared norms is recomputed directly, because the
/// expanded form has lost digits to cancellation.
const RECOMPUTE_THRESHOLD: f64 = 1e-4;

/// The distance between two samples.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    /// The L2 norm of their difference.
    Euclidean,
    /// One minus their cosine similarity. It is 1 if either sample is zero.
    Cosine,
    /// The L1 norm of their difference.
    Manhattan,
    /// The input is a distance matrix, of which the strict upper triangle is read.
    Precomputed,
}

pub struct CondensedDistances {
    values: Vec<f64>,
    pub n_samples: usize,
}

/// The scratch buffers of one thread.
#[derive(Default)]
struct Scratch {
    /// One dense sample.
    sample: Vec<f64>,
    /// The dense samples that it is compared with.
    block: Vec<f64>,
    /// The packed operand of a product or of [`compute_panel_distances`].
    panel: Vec<f64>,
    products: Vec<f64>,
}

impl CondensedDistances {
    pub fn new<T: Float>(context: &Context, x: &Matrix<T>, metric: Metric) -> Result<Self> {
        let n_samples = x.n_rows();
        ensure!(
            metric != Metric::Precomputed || n_samples == x.n_columns(),
            "Distance matrix should be square, got matrix of shape ({n_samples}, {}) for \
             metric='precomputed'",
            x.n_columns()
        );
        let mut values =
            memory::zeroed::<f64>(memory::checked_element_count(n_samples, n_samples - 1)? / 2)?;
        let uses_products =
            metric == Metric::Cosine || (metric == Metric::Euclidean && x.is_sparse());
        let packed_indices = memory::collect(0..if uses_products { n_samples } else { 0 })?;
        let packed_rows = PackedRows::<f64>::new(context, x, &packed_indices, &[])?;
        let row_lengths = (0..n_samples).map(|sample| n_samples - 1 - sample);
        let mut outputs = memory::split_by_lengths(&mut values, row_lengths)?;
        let tasks =
            chunk_ranges(n_samples, SAMPLES_PER_TASK).zip(outputs.chunks_mut(SAMPLES_PER_TASK));
        context.for_each_with(&mut context.create_scratch(), tasks, |scratch, (samples, outputs)| {
            if metric == Metric::Precomputed {
                for (sample, output) in samples.zip(&mut *outputs) {
                    x.row(sample).for_each(|neighbor, distance| {
                        if neighbor > sample {
                            output[neighbor - sample - 1] = distance.into();
                        }
                    });
                }
            } else if uses_products {
                compute_from_products(context, x, &packed_rows, metric, samples, outputs, scratch)?;
            } else {
                compute_from_differences(context, x, metric, samples, outputs, scratch)?;
            }
            let mut distances = outputs.iter().flat_map(|output| output.iter());
            match distances.find(|&distance| !(0.0..MAX_DISTANCE).contains(distance)) {
                None => Ok(()),
                Some(distance) => Err(Error::Invalid(format!(
                    "X has a pairwise distance of {distance:.3e}, which is negative or too large; \
                     distances must be in [0, {MAX_DISTANCE:e})"
                ))),
            }
        })?;
        Ok(Self { values, n_samples })
    }

    #[inline]
    fn compute_index(&self, a: usize, b: usize) -> usize {
        let row = a.min(b);
        let column = a.max(b);
        row * (2 * self.n_samples - row - 3) / 2 + column - 1
    }

    #[inline]
    pub fn get(&self, a: usize, b: usize) -> f64 {
        self.values[self.compute_index(a, b)]
    }

    #[inline]
    pub fn get_mut(&mut self, a: usize, b: usize) -> &mut f64 {
        let index = self.compute_index(a, b);
        &mut self.values[index]
    }

    /// Prefetches a distance of `sample` for a loop that is at `neighbors[position]`. Only
    /// distances to lower indices need it, because the others are contiguous.
    #[inline]
    pub fn prefetch(&self, sample: usize, neighbors: &[usize], position: usize) {
        if let Some(&neighbor) =
            neighbors.get(position + PREFETCH_DISTANCE).filter(|&&neighbor| neighbor < sample)
        {
            prefetch(self.values.as_ptr().wrapping_add(self.compute_index(sample, neighbor)));
        }
    }
}

/// Writes the rows `samples` of the distance matrix to `outputs`, from coordinate differences.
///
/// Each distance is summed in feature order, as in SciPy. On decimal data, rounding decides which
/// of two equal distances is merged first, so the summation order affects the tree.
fn compute_from_differences<T: Float>(
    context: &Context,
    x: &Matrix<T>,
    metric: Metric,
    samples: Range<usize>,
    outputs: &mut [&mut [f64]],
    scratch: &mut Scratch,
) -> Result<()> {
    let Scratch { sample: neighbor_values, block, panel, .. } = scratch;
    let n_samples = x.n_rows();
    let n_features = x.n_columns();
    panel.try_grow_to(memory::checked_element_count(PANEL_WIDTH, n_features)?)?;
    block.try_grow_to(memory::checked_element_count(samples.len(), n_features)?)?;
    neighbor_values.try_grow_to(n_features)?;
    for (sample, values) in samples.clone().zip(block.chunks_mut(n_features)) {
        vector_f64::write_centered(&x.row(sample), 1.0, &[], values);
    }
    let panel = panel.as_chunks_mut::<PANEL_WIDTH>().0;
    for start in (samples.start + 1..n_samples).step_by(PANEL_WIDTH) {
        context.check_interrupt()?;
        let end = n_samples.min(start + PANEL_WIDTH);
        for neighbor in start..end {
            vector_f64::write_centered(&x.row(neighbor), 1.0, &[], neighbor_values);
            panel
                .iter_mut()
                .zip(&*neighbor_values)
                .for_each(|(lanes, &value)| lanes[neighbor - start] = value);
        }
        for ((sample, values), output) in
            samples.clone().zip(block.chunks(n_features)).zip(&mut *outputs)
        {
            let distances = compute_panel_distances(values, panel, metric == Metric::Euclidean);
            for neighbor in start.max(sample + 1)..end {
                output[neighbor - sample - 1] = distances[neighbor - start];
            }
        }
    }
    Ok(())
}

/// Returns the Euclidean or Manhattan distance from `values` to each column of `panel`.
#[pulp::with_simd(compute_panel_distances = simd::arch())]
#[inline(always)]
fn compute_panel_distances_with<'a, S: Simd>(
    simd: S,
    values: &'a [f64],
    panel: &'a [[f64; PANEL_WIDTH]],
    is_euclidean: bool,
) -> [f64; PANEL_WIDTH] {
    let mut sums = [0.0; PANEL_WIDTH];
    for (&value, lanes) in values.iter().zip(panel) {
        let value = simd.splat_f64s(value);
        for (sum, &neighbor_values) in
            S::as_mut_simd_f64s(&mut sums).0.iter_mut().zip(S::as_simd_f64s(lanes).0)
        {
            let difference = simd.sub_f64s(value, neighbor_values);
            let term = if is_euclidean {
                simd.mul_f64s(difference, difference)
            } else {
                simd.abs_f64s(difference)
            };
            *sum = simd.add_f64s(*sum, term);
        }
    }
    if is_euclidean {
        for sum in &mut sums {
            *sum = sum.sqrt();
        }
    }
    sums
}

/// Writes the rows `samples` of the distance matrix to `outputs`, from dot products.
fn compute_from_products<T: Float>(
    context: &Context,
    x: &Matrix<T>,
    packed_rows: &PackedRows<f64>,
    metric: Metric,
    samples: Range<usize>,
    outputs: &mut [&mut [f64]],
    scratch: &mut Scratch,
) -> Result<()> {
    let Scratch { sample: values, block: neighbor_values, panel, products } = scratch;
    let n_samples = x.n_rows();
    let squared_norms = &packed_rows.squared_norms;
    products.try_grow_to(samples.len() * n_samples)?;
    values.try_grow_to(x.n_columns())?;
    neighbor_values.try_grow_to(x.n_columns())?;
    let mut products = Vec::from_iter(products.chunks_mut(n_samples).take(samples.len()));
    let rows = Vec::from_iter(samples.clone().map(|sample| x.row(sample)));
    packed_rows.multiply(context, &rows, samples.start, &mut products, panel)?;
    for ((sample, products), output) in samples.zip(products).zip(outputs) {
        context.check_interrupt()?;
        vector_f64::write_centered(&x.row(sample), 1.0, &[], values);
        for (neighbor, distance) in (sample + 1..).zip(output.iter_mut()) {
            *distance = if metric == Metric::Cosine {
                let norm_product = squared_norms[sample].sqrt() * squared_norms[neighbor].sqrt();
                if norm_product > 0.0 {
                    (1.0 - products[neighbor] / norm_product).clamp(0.0, 2.0)
                } else {
                    1.0
                }
            } else {
                let squared_norm_sum = squared_norms[sample] + squared_norms[neighbor];
                let mut squared_distance = squared_norm_sum - 2.0 * products[neighbor];
                if squared_distance < RECOMPUTE_THRESHOLD * squared_norm_sum {
                    vector_f64::write_centered(&x.row(neighbor), 1.0, &[], neighbor_values);
                    squared_distance = vector_f64::squared_distance(values, neighbor_values);
                }
                squared_distance.sqrt()
            };
        }
    }
    Ok(())
}
