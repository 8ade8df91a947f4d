//! Fully connected layers: `Z = X W` for the input `X` and the weights `W`.
//!
//! With `Δ` the deltas of `Z`, the input deltas are `Δ Wᵀ` and the weight gradient is `Xᵀ Δ`. The
//! products with `X` skip its zeros, which are frequent after a ReLU. A zero term does not change a
//! sum, so the result is bit-identical to that of the full product.

use std::ops::Range;

use super::dropout::apply_dropout;
use super::layer::{BandLayout, Batch, Epilogue, GradientSink, Layer, PREFETCH_DISTANCE};
use super::padded_matrix::{PaddedMatrix, PaddedView};
use super::partition::RowPartition;
use crate::Result;
use crate::linalg::gemm_skip_zeros::{self, DenseOperand};
use crate::linalg::{gemm_nt, vector_f64};
use crate::matrix::Matrix;
use crate::runtime::Context;
use crate::simd::Float;

const BAND_LAYOUT: BandLayout = BandLayout { n_rows: 48, n_scratch_rows: 48 };
/// A batch with fewer consecutive rows is copied, because the padded stride of the copy distributes
/// each column over the cache sets.
const MIN_BORROWED_ROWS: usize = 256;

/// A fully connected layer on the output of another layer.
pub struct Dense;

impl<W: Float> Layer<W> for Dense {
    fn forward(
        &mut self,
        context: &Context,
        Batch { input, .. }: Batch<W>,
        weights: PaddedView<W>,
        _biases: &[W],
        output: &mut PaddedMatrix<W>,
        epilogue: Epilogue<W>,
    ) -> Result<()> {
        let stride = output.stride;
        let partition = RowPartition::new(context, input.n_rows(), weights.values.len());
        let tasks = partition.split_rows(output, input.n_rows());
        partition.run_tasks(context, tasks, |(positions, block)| {
            multiply_weights(input.slice_rows(positions.clone()), weights, block, stride);
            epilogue(positions.start, block);
        })
    }

    fn backward(
        &mut self,
        context: &Context,
        delta: PaddedView<W>,
        weights: PaddedView<W>,
        input_delta: &mut PaddedMatrix<W>,
        epilogue: Epilogue<W>,
    ) -> Result<()> {
        let stride = input_delta.stride;
        let partition = RowPartition::new(context, delta.n_rows(), weights.values.len());
        let tasks = partition.split_rows(input_delta, delta.n_rows());
        partition.run_tasks(context, tasks, |(positions, block)| {
            let delta_rows = delta.slice_rows(positions.clone()).as_strided_rows();
            let depth = delta.as_right_operand().width;
            gemm_nt::multiply(delta_rows, weights.as_strided_rows(), depth, block, stride);
            epilogue(positions.start, block);
        })
    }

    fn get_band_layout(&self, _n_weight_rows: usize) -> BandLayout {
        BAND_LAYOUT
    }

    fn compute_weight_gradient(
        &self,
        input: PaddedView<W>,
        delta: PaddedView<W>,
        band: Range<usize>,
        scratch: &mut [W],
        sink: GradientSink<W>,
    ) {
        let input_columns = DenseOperand {
            values: &input.values[band.start..],
            stride: input.stride,
            n_rows: band.len(),
            is_transposed: true,
        };
        gemm_skip_zeros::multiply(input_columns, delta.as_right_operand(), scratch, delta.stride);
        let width = delta.as_right_operand().width;
        if width == delta.stride {
            return sink(band.clone(), &scratch[..band.len() * width], band.end);
        }
        for (row, gradient) in band.zip(scratch.chunks(delta.stride)) {
            sink(row..row + 1, &gradient[..width], row + PREFETCH_DISTANCE);
        }
    }
}

/// Writes `input · weights` to `output`. `input` has at most [`gemm_skip_zeros::MAX_ROWS`] rows.
pub fn multiply_weights<W: Float>(
    input: PaddedView<W>,
    weights: PaddedView<W>,
    output: &mut [W],
    output_stride: usize,
) {
    let input_rows = DenseOperand {
        values: input.values,
        stride: input.stride,
        n_rows: input.n_rows(),
        is_transposed: false,
    };
    gemm_skip_zeros::multiply(input_rows, weights.as_right_operand(), output, output_stride);
}

/// The input layer on a dense feature matrix.
pub struct DenseInput<'a, T, W> {
    x: Matrix<'a, T>,
    copied_batch: PaddedMatrix<W>,
    /// The current batch, if it is read directly from `x`.
    borrowed_batch: Option<PaddedView<'a, W>>,
}

impl<'a, T: Float, W: Float> DenseInput<'a, T, W> {
    pub fn new(x: Matrix<'a, T>, max_rows: usize) -> Result<Self> {
        let copied_batch = PaddedMatrix::new(max_rows, x.n_columns())?;
        Ok(Self { x, copied_batch, borrowed_batch: None })
    }
}

impl<T: Float, W: Float> Layer<W> for DenseInput<'_, T, W> {
    fn forward(
        &mut self,
        context: &Context,
        batch: Batch<W>,
        weights: PaddedView<W>,
        biases: &[W],
        output: &mut PaddedMatrix<W>,
        epilogue: Epilogue<W>,
    ) -> Result<()> {
        let Batch { row_indices, feature_dropout, .. } = batch;
        let x = self.x;
        let n_rows = row_indices.len();
        let n_columns = x.n_columns();
        let can_borrow = size_of::<T>() == size_of::<W>()
            && feature_dropout.rate == 0.0
            && n_rows >= MIN_BORROWED_ROWS
            && row_indices.is_sorted_by(|a, b| a + 1 == *b);
        self.borrowed_batch = can_borrow.then(|| {
            PaddedView::from_unpadded(bytemuck::cast_slice(x.values()), n_columns)
                .slice_rows(row_indices[0]..row_indices[0] + n_rows)
        });
        if let Some(input) = self.borrowed_batch {
            let batch = Batch { input, ..batch };
            return Dense.forward(context, batch, weights, biases, output, epilogue);
        }
        let input_stride = self.copied_batch.stride;
        let output_stride = output.stride;
        let partition = RowPartition::new(context, n_rows, weights.values.len());
        let tasks = partition
            .split_rows(&mut self.copied_batch, n_rows)
            .zip(partition.split_rows(output, n_rows));
        partition.run_tasks(context, tasks, |((positions, input_block), (_, output_block))| {
            for (position, row) in positions.clone().zip(input_block.chunks_mut(input_stride)) {
                let prefetch_position = (position + PREFETCH_DISTANCE).min(positions.end - 1);
                x.row(row_indices[prefetch_position]).prefetch();
                vector_f64::write_centered(&x.row(row_indices[position]), 1.0, &[], row);
            }
            apply_dropout(feature_dropout, positions.start, input_block, input_stride);
            let input = PaddedView { values: input_block, n_columns, stride: input_stride };
            multiply_weights(input, weights, output_block, output_stride);
            epilogue(positions.start, output_block);
        })
    }

    fn get_band_layout(&self, _n_weight_rows: usize) -> BandLayout {
        BAND_LAYOUT
    }

    fn compute_weight_gradient(
        &self,
        _input: PaddedView<W>,
        delta: PaddedView<W>,
        band: Range<usize>,
        scratch: &mut [W],
        sink: GradientSink<W>,
    ) {
        let input = self.borrowed_batch.unwrap_or(self.copied_batch.as_view());
        Dense.compute_weight_gradient(input, delta, band, scratch, sink);
    }
}
