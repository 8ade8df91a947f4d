//! Column-major access to a design matrix, for coordinate descent.

use crate::Result;
use crate::linalg::design_matrix::DesignMatrix;
use crate::linalg::{WeightMatrix, vector_f64};
use crate::matrix::{Row, chunk_ranges};
use crate::runtime::{Context, memory};
use crate::simd::Float;

/// The shape of a tile of the dense transposition.
const TILE_ROWS: usize = 64;
const TILE_COLUMNS: usize = 16;
const MULTIPLY_ADDS_PER_TASK: usize = 1 << 16;

/// The columns of a design matrix, followed by a column of ones for the intercept.
///
/// A column with a large mean is correlated with the intercept, which slows coordinate descent. So
/// in a centered design, each column with a density of at least 1/2 is stored dense and centered.
pub struct ColumnMatrix<'a, T> {
    design: &'a DesignMatrix<'a, T>,
    /// The value that was subtracted from each column.
    pub origin: Vec<f64>,
    /// The weighted sum of squares of each column as stored. It can be zero for a constant column.
    pub scatter: Vec<f64>,
    /// The index of each column in `dense_values`, or `None` for a sparse column.
    dense_indices: Vec<Option<usize>>,
    dense_values: Vec<T>,
}

impl<'a, T: Float> ColumnMatrix<'a, T> {
    pub fn new(context: &Context, design: &'a DesignMatrix<'a, T>) -> Result<Self> {
        let n_rows = design.x.n_rows();
        let n_columns = design.x.n_columns();
        let transpose = design.transpose();
        let should_densify = |nnz: usize| !design.origin.is_empty() && 2 * nnz >= n_rows;
        let mut n_dense = 0;
        let dense_indices = memory::collect((0..n_columns + 1).map(|column| {
            let is_dense = column == n_columns
                || transpose.is_none_or(|sparse| should_densify(sparse.row(column).values().len()));
            n_dense += usize::from(is_dense);
            is_dense.then(|| n_dense - 1)
        }))?;
        let origin = memory::collect((0..n_columns).map(|column| {
            *design.origin.get(column).filter(|_| dense_indices[column].is_some()).unwrap_or(&0.0)
        }))?;
        let mut dense_values =
            memory::zeroed::<T>(memory::checked_element_count(n_dense, n_rows)?)?;
        let (feature_values, ones) = dense_values.split_at_mut((n_dense - 1) * n_rows);
        ones.fill(T::ONE);
        let center_value = |column: usize, value: T| T::from_f64(value.into() - origin[column]);
        match transpose {
            Some(transpose) => {
                let columns = (0..n_columns).filter(|&column| dense_indices[column].is_some());
                for (column, out) in columns.zip(feature_values.chunks_mut(n_rows)) {
                    out.fill(center_value(column, T::ZERO));
                    transpose
                        .row(column)
                        .for_each(|row, value| out[row] = center_value(column, value));
                }
            }
            None => context.for_each(
                chunk_ranges(n_columns, TILE_COLUMNS)
                    .zip(feature_values.chunks_mut(TILE_COLUMNS * n_rows)),
                |(columns, out)| {
                    for rows in chunk_ranges(n_rows, TILE_ROWS) {
                        for (column, out) in columns.clone().zip(out.chunks_mut(n_rows)) {
                            let values = design.x.values()[rows.start * n_columns + column..]
                                .iter()
                                .step_by(n_columns);
                            out[rows.clone()]
                                .iter_mut()
                                .zip(values)
                                .for_each(|(out, &value)| *out = center_value(column, value));
                        }
                    }
                    Ok(())
                },
            )?,
        }
        let mut scatter = design.compute_scatter(context, &origin)?;
        memory::TryGrow::try_push(&mut scatter, design.total_weight)?;
        Ok(Self { design, origin, scatter, dense_indices, dense_values })
    }

    #[inline(always)]
    pub fn n_rows(&self) -> usize {
        self.design.x.n_rows()
    }

    #[inline]
    pub fn column(&self, column: usize) -> Row<'_, T> {
        let n_rows = self.n_rows();
        match (self.dense_indices[column], self.design.transpose()) {
            (None, Some(transpose)) => transpose.row(column),
            (index, _) => Row::Dense(&self.dense_values[index.unwrap_or(0) * n_rows..][..n_rows]),
        }
    }

    /// Returns `selfᵀ rhs`, for `rhs` of shape `(n_rows, n_outputs)`.
    pub fn transpose_matmul(
        &self,
        context: &Context,
        rhs: &[f64],
        n_outputs: usize,
    ) -> Result<Vec<f64>> {
        let n_columns = self.scatter.len();
        let mean_nnz = self.design.x.values().len() / n_columns + 1;
        let columns_per_task = (MULTIPLY_ADDS_PER_TASK / n_outputs / mean_nnz).max(1);
        let mut products = memory::zeroed(memory::checked_element_count(n_columns, n_outputs)?)?;
        let tasks = chunk_ranges(n_columns, columns_per_task)
            .zip(products.chunks_mut(columns_per_task * n_outputs));
        context.for_each(tasks, |(columns, out)| {
            for (column, out) in columns.zip(out.chunks_exact_mut(n_outputs)) {
                match out {
                    _ if self.scatter[column] == 0.0 => {}
                    [product] => *product = vector_f64::dot_unrolled(&self.column(column), rhs),
                    _ => WeightMatrix::with_stride(rhs, n_outputs, n_outputs)
                        .multiply(&self.column(column), out),
                }
            }
            Ok(())
        })?;
        Ok(products)
    }
}
