//! The input layer on a sparse feature matrix: `Z = X W`, with the weight gradient `Xᵀ Δ` for the
//! deltas `Δ` of `Z`. Its cost is proportional to the number of nonzeros in the batch.

use std::ops::Range;

use super::dropout::Dropout;
use super::layer::{BandLayout, Batch, Epilogue, GradientSink, Layer, PREFETCH_DISTANCE};
use super::padded_matrix::{PaddedMatrix, PaddedView};
use super::partition::{RowPartition, WEIGHT_LOAD_COST, WEIGHT_UPDATE_COST};
use crate::Result;
use crate::linalg::WeightMatrix;
use crate::matrix::{Matrix, Row, SparseRow};
use crate::runtime::{Context, memory};
use crate::simd::Float;

/// The maximum number of gradient tasks, for any number of features.
const MAX_BANDS: usize = 64;
/// Forward tasks are small, to balance the load when rows differ in length.
const NONZEROS_PER_TASK: usize = 256;
const MIN_ROWS_PER_TASK: usize = 8;

pub struct SparseInput<'a, T> {
    x: Matrix<'a, T>,
    /// Present only during training.
    transposed_batch: Option<TransposedBatch<T>>,
}

/// The nonzeros of a batch in column-major order.
struct TransposedBatch<T> {
    /// The features that occur in the batch, in ascending order.
    active_features: Vec<usize>,
    /// For each feature, the end offset of its nonzeros, or zero if it is not active.
    column_ends: Vec<usize>,
    /// For each nonzero, the position of its row in the batch.
    positions: Vec<i64>,
    values: Vec<T>,
}

impl<'a, T: Float> SparseInput<'a, T> {
    /// Creates a layer for batches of up to `max_rows` rows.
    pub fn new(x: Matrix<'a, T>, max_rows: usize, is_training: bool) -> Result<Self> {
        let transposed_batch = is_training.then(|| TransposedBatch::new(&x, max_rows));
        Ok(Self { x, transposed_batch: transposed_batch.transpose()? })
    }
}

impl<T: Float> TransposedBatch<T> {
    fn new(x: &Matrix<T>, max_rows: usize) -> Result<Self> {
        let max_row_nnz = (0..x.n_rows()).map(|row| x.row(row).values().len()).max().unwrap_or(0);
        let max_nnz = max_row_nnz.saturating_mul(max_rows).min(x.values().len());
        Ok(Self {
            active_features: memory::with_capacity(max_nnz.min(x.n_columns()))?,
            column_ends: memory::zeroed(x.n_columns())?,
            positions: memory::zeroed(max_nnz)?,
            values: memory::zeroed(max_nnz)?,
        })
    }

    /// Stores the rows of `x` at `row_indices`, after `dropout`, by a counting sort on the feature.
    fn load_rows(&mut self, x: &Matrix<T>, row_indices: &[usize], dropout: Dropout) {
        let Self { active_features, column_ends, positions, values } = self;
        active_features.drain(..).for_each(|feature| column_ends[feature] = 0);
        for &row in row_indices {
            x.row(row).for_each(|feature, _| {
                if column_ends[feature] == 0 {
                    active_features.push(feature);
                }
                column_ends[feature] += 1;
            });
        }
        active_features.sort_unstable();
        let mut column_start = 0;
        for &feature in &*active_features {
            column_start += std::mem::replace(&mut column_ends[feature], column_start);
        }
        for (position, &row) in (0..).zip(row_indices) {
            x.row(row).for_each(|feature, value| {
                let value = if dropout.rate > 0.0 {
                    value * dropout.compute_factor(position as usize, feature)
                } else {
                    value
                };
                positions[column_ends[feature]] = position;
                values[column_ends[feature]] = value;
                column_ends[feature] += 1;
            });
        }
    }

    /// Returns the start offset of the nonzeros of `active_features[index]`.
    fn get_column_start(&self, index: usize) -> usize {
        if index > 0 { self.column_ends[self.active_features[index - 1]] } else { 0 }
    }
}

/// Returns the features and values of `row`, which is at `position` in the batch, after `dropout`.
fn copy_with_dropout<T: Float>(
    row: &Row<T>,
    dropout: Dropout,
    position: usize,
) -> (Vec<i64>, Vec<T>) {
    let mut features = Vec::new();
    let mut values = Vec::new();
    row.for_each(|feature, value| {
        features.push(feature as i64);
        values.push(value * dropout.compute_factor(position, feature));
    });
    (features, values)
}

impl<T: Float, W: Float> Layer<W> for SparseInput<'_, T> {
    fn forward(
        &mut self,
        context: &Context,
        Batch { row_indices, feature_dropout, .. }: Batch<W>,
        weights: PaddedView<W>,
        _biases: &[W],
        output: &mut PaddedMatrix<W>,
        epilogue: Epilogue<W>,
    ) -> Result<()> {
        let x = self.x;
        let stride = output.stride;
        let mean_row_nnz = x.values().len() / x.n_rows() + 1;
        let cost_per_row = WEIGHT_LOAD_COST * weights.n_columns * mean_row_nnz;
        let mut partition = RowPartition::new(context, row_indices.len(), cost_per_row);
        partition.rows_per_task = (NONZEROS_PER_TASK / mean_row_nnz).max(MIN_ROWS_PER_TASK);
        let weights = WeightMatrix::with_stride(weights.values, weights.stride, weights.n_columns);
        // The first task also transposes the batch, while the other threads multiply.
        let mut transposed_batch = self.transposed_batch.as_mut();
        let tasks = partition
            .split_rows(output, row_indices.len())
            .map(move |task| (transposed_batch.take(), task));
        partition.run_tasks(context, tasks, |(transposed_batch, (positions, block))| {
            if let Some(transposed_batch) = transposed_batch {
                transposed_batch.load_rows(&x, row_indices, feature_dropout);
            }
            for (position, output_row) in positions.clone().zip(block.chunks_mut(stride)) {
                let row = x.row(row_indices[position]);
                if feature_dropout.rate > 0.0 {
                    let (features, values) = copy_with_dropout(&row, feature_dropout, position);
                    let row = SparseRow::new(&features, &values, x.n_columns());
                    weights.multiply_low_precision(&Row::Sparse64(row), output_row);
                } else {
                    weights.multiply_low_precision(&row, output_row);
                }
            }
            epilogue(positions.start, block);
        })
    }

    fn estimate_gradient_cost(&self, _n_rows: usize, _n_weight_rows: usize) -> usize {
        self.transposed_batch.as_ref().map_or(0, |batch| {
            let n_active = batch.active_features.len();
            batch.get_column_start(n_active) + WEIGHT_UPDATE_COST * n_active
        })
    }

    fn get_band_layout(&self, n_weight_rows: usize) -> BandLayout {
        BandLayout { n_rows: n_weight_rows.div_ceil(MAX_BANDS), n_scratch_rows: 1 }
    }

    fn compute_weight_gradient(
        &self,
        _input: PaddedView<W>,
        delta: PaddedView<W>,
        band: Range<usize>,
        scratch: &mut [W],
        sink: GradientSink<W>,
    ) {
        let Some(batch) = &self.transposed_batch else { return };
        let TransposedBatch { active_features, positions, values, .. } = batch;
        let start = active_features.partition_point(|&feature| feature < band.start);
        let end = active_features.partition_point(|&feature| feature < band.end);
        let delta_matrix = WeightMatrix::with_stride(delta.values, delta.stride, delta.n_columns);
        for index in start..end {
            let nonzeros = batch.get_column_start(index)..batch.get_column_start(index + 1);
            let column =
                SparseRow::new(&positions[nonzeros.clone()], &values[nonzeros], delta.n_rows());
            delta_matrix.multiply_low_precision(&Row::Sparse64(column), scratch);
            let feature = active_features[index];
            let prefetch_row = active_features[(index + PREFETCH_DISTANCE).min(end - 1)];
            sink(feature..feature + 1, &scratch[..delta.n_columns], prefetch_row);
        }
    }
}
