//! A dense SVD of `A`, which never forms `AᵀA`.
//!
//! A tall matrix is first reduced to its triangular factor `R` by Householder QR of blocks of rows,
//! as in TSQR (Demmel, Grigori, Hoemmen and Langou, 2012, "Communication-optimal Parallel and
//! Sequential QR and LU Factorizations").

use std::ops::Range;

use super::{CenteredMatrix, Svd, components};
use crate::linalg::factorization;
use crate::matrix::chunk_ranges;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::Float;
use crate::{Result, ensure};

/// The minimum number of elements in a block of rows.
const MIN_BLOCK_ELEMENTS: usize = 1 << 16;
/// The maximum number of row partitions that are reduced in parallel.
const MAX_PARTITIONS: usize = 8;

/// Returns the leading `n_components` of the full SVD.
pub fn solve<T: Float>(
    context: &Context,
    a: &CenteredMatrix<T>,
    n_components: usize,
) -> Result<Svd<T>> {
    let matrix = reduce_rows(context, a)?;
    let n_columns = a.shape().1;
    let n_rows = matrix.len() / n_columns;
    let mut spectrum = context
        .run_detached(8 * matrix.len() * n_rows.min(n_columns), move || {
            factorization::svd(&matrix, (n_rows, n_columns), n_components)
        })?;
    let sum_of_squares: f64 = spectrum.values.iter().map(|value| value * value).sum();
    ensure!(
        sum_of_squares.is_finite(),
        "X is so large that its variances overflow: the largest singular value is {:.1e}; scale X",
        spectrum.values[0]
    );
    spectrum.values.truncate(n_components);
    let right_vectors = components::from_right_vectors(context, &spectrum)?;
    Ok(Svd { singular_values: spectrum.values, right_vectors, sum_of_squares })
}

/// Returns a row-major matrix with the singular values and right singular vectors of `a`: the
/// stacked `R` factors of its row partitions if it is tall, and a copy otherwise.
fn reduce_rows<T: Float>(context: &Context, a: &CenteredMatrix<T>) -> Result<Vec<f64>> {
    let (n_rows, n_columns) = a.shape();
    let append_rows = |matrix: &mut Vec<f64>, rows: Range<usize>| {
        let start = matrix.len();
        matrix.try_grow_to(start + memory::checked_element_count(rows.len(), n_columns)?)?;
        rows.zip(matrix[start..].chunks_mut(n_columns))
            .for_each(|(row, out)| a.write_row(row, out));
        Result::Ok(())
    };
    let mut reduced = Vec::new();
    if n_rows < 2 * n_columns {
        append_rows(&mut reduced, 0..n_rows)?;
        return Ok(reduced);
    }
    // Each QR also processes the previous `R`, so a block must have many more rows than `R`.
    let rows_per_block = (6 * n_columns).max(MIN_BLOCK_ELEMENTS / n_columns);
    let n_partitions = 1 << (n_rows / rows_per_block).clamp(1, MAX_PARTITIONS).ilog2();
    let r_factors = context.map(chunk_ranges(n_rows, n_rows.div_ceil(n_partitions)), |rows| {
        let n_blocks = rows.len().div_ceil(rows_per_block);
        let mut matrix = Vec::new();
        for block in chunk_ranges(rows.len(), rows.len().div_ceil(n_blocks)) {
            append_rows(&mut matrix, rows.start + block.start..rows.start + block.end)?;
            matrix = context.run_detached(matrix.len() * n_columns, move || {
                factorization::compute_r_factor(&matrix, n_columns)
            })?;
        }
        Ok(matrix)
    })?;
    r_factors.iter().try_for_each(|r_factor| reduced.try_extend(r_factor))?;
    Ok(reduced)
}
