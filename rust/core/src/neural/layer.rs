//! The interface that every layer type implements.

use std::ops::Range;

use super::dropout::Dropout;
use super::padded_matrix::{PaddedMatrix, PaddedView};
use crate::Result;
use crate::linalg::vector_f64;
use crate::matrix::Row;
use crate::runtime::Context;
use crate::simd::Float;

/// The number of rows between the row being processed and the row being prefetched.
pub const PREFETCH_DISTANCE: usize = 2;

/// Post-processes a block of a result while it is in the cache. The arguments are the block's row
/// offset in the batch and its elements.
pub type Epilogue<'a, W> = &'a (dyn Fn(usize, &mut [W]) + Sync);

/// Consumes part of a weight gradient. The arguments are a range of weight rows, their gradient,
/// and a subsequent row to prefetch.
pub type GradientSink<'a, W> = &'a mut dyn FnMut(Range<usize>, &[W], usize);

/// The input of a layer's forward pass.
#[derive(Clone, Copy)]
pub struct Batch<'a, W> {
    /// The indices of the batch's rows in the feature matrix, which the input layer stores.
    pub row_indices: &'a [usize],
    /// The dropout that the input layer applies to the features.
    pub feature_dropout: Dropout,
    /// The offset of each sample in `row_indices`, followed by the number of rows.
    pub sample_starts: &'a [usize],
    /// The output of the previous layer.
    pub input: PaddedView<'a, W>,
}

/// The size of the tasks in which a weight gradient is computed.
pub struct BandLayout {
    /// The number of weight rows in a band.
    pub n_rows: usize,
    /// The number of scratch rows that the gradient of a band requires.
    pub n_scratch_rows: usize,
}

/// A differentiable function with one weight matrix and one bias vector.
pub trait Layer<W: Float>: Send + Sync {
    /// Writes the output for `batch` to the leading rows of `output`.
    fn forward(
        &mut self,
        context: &Context,
        batch: Batch<W>,
        weights: PaddedView<W>,
        biases: &[W],
        output: &mut PaddedMatrix<W>,
        epilogue: Epilogue<W>,
    ) -> Result<()>;

    /// Computes the deltas of the input from those of the output.
    fn backward(
        &mut self,
        _context: &Context,
        _delta: PaddedView<W>,
        _weights: PaddedView<W>,
        _input_delta: &mut PaddedMatrix<W>,
        _epilogue: Epilogue<W>,
    ) -> Result<()> {
        unreachable!("backward is not called on the input layer")
    }

    /// Estimates the multiply-adds per weight column in the gradient of the current batch.
    fn estimate_gradient_cost(&self, n_rows: usize, n_weight_rows: usize) -> usize {
        n_rows.saturating_mul(n_weight_rows)
    }

    fn get_band_layout(&self, n_weight_rows: usize) -> BandLayout;

    /// Passes the gradient of the weight rows in `band` to `sink`, in ascending order. It may omit
    /// rows that the batch does not use.
    fn compute_weight_gradient(
        &self,
        input: PaddedView<W>,
        delta: PaddedView<W>,
        band: Range<usize>,
        scratch: &mut [W],
        sink: GradientSink<W>,
    );

    /// Writes the gradient of the biases to `gradient`. `sums` is scratch of the same length.
    fn compute_bias_gradient(&self, delta: PaddedView<W>, sums: &mut [f64], gradient: &mut [W]) {
        sums.fill(0.0);
        for row in 0..delta.n_rows() {
            vector_f64::add_scaled(&Row::Dense(delta.row(row)), 1.0, sums);
        }
        gradient.iter_mut().zip(&*sums).for_each(|(element, &sum)| *element = W::from_f64(sum));
    }
}
