//! Gram matrices of dense and sparse data.
//!
//! The dense kernel multiplies each block of rows in the working precision `W`, and adds the result
//! to `f64` sums. It computes only the lower triangle.

use std::ops::Range;

use super::gemm::{self, LeftOperand, Panels, WriteMode};
use super::vector_f64;
use crate::Result;
use crate::matrix::{Matrix, chunk_ranges};
use crate::runtime::Context;
use crate::runtime::memory::{self, AlignedBuffer};
use crate::simd::{self, Float};

/// The number of terms that are accumulated in `W` before the sum is added to an `f64` total.
pub const BLOCK_DEPTH: usize = 256;
/// The number of rows of the result in a strip, the unit of work of a thread.
const STRIP_ROWS: usize = 96;
/// The number of columns of a strip in one GEMM.
const TILE_COLUMNS: usize = 64;
/// The number of rows in one GEMM on the diagonal, which limits the work in the upper triangle.
const DIAGONAL_BAND_ROWS: usize = 12;
/// The maximum total number of accumulators, unless there is only one partition.
const MAX_ACCUMULATORS: usize = 1 << 22;
/// The maximum number of row partitions.
const MAX_PARTITIONS: usize = 16;
/// The minimum number of multiply-adds in a partition.
const MIN_PARTITION_COST: usize = 1 << 22;

/// Returns `a diag(w) aᵀ` for a sparse `a`, where `w[column] = get_weight(column)`.
pub fn compute_sparse_gram<T: Float>(
    context: &Context,
    a: &Matrix<T>,
    transpose: &Matrix<T>,
    get_weight: impl Fn(usize) -> f64 + Sync,
) -> Result<Vec<f64>> {
    let mut gram = memory::zeroed(memory::checked_element_count(a.n_rows(), a.n_rows())?)?;
    context.for_each(gram.chunks_mut(a.n_rows()).enumerate(), |(row, out)| {
        a.row(row).for_each(|column, value| {
            vector_f64::add_scaled(&transpose.row(column), get_weight(column) * value.into(), out);
        });
        Ok(())
    })?;
    Ok(gram)
}

/// Returns `BᵀB` for a matrix `B` of shape `(n_rows, dim)`.
///
/// `pack_rows(rows, panels, buffer)` writes `rows` of `B` to `panels`, with `buffer` as scratch.
pub fn compute_dense_gram<W: Float>(
    context: &Context,
    n_rows: usize,
    dim: usize,
    pack_rows: impl Fn(Range<usize>, &mut Panels<W>, &mut [W]) + Sync,
) -> Result<Vec<f64>> {
    let width = dim.next_multiple_of(W::PER_CACHE_LINE);
    let cost = n_rows.saturating_mul(width * (width + 64));
    let max_partitions = (n_rows / BLOCK_DEPTH)
        .min(cost / MIN_PARTITION_COST)
        .min(MAX_ACCUMULATORS / memory::checked_element_count(dim, dim)?);
    let n_partitions = 1 << max_partitions.clamp(1, MAX_PARTITIONS).ilog2();
    // With more threads than partitions, the strips are divided into groups. The result does not
    // depend on `n_groups`.
    let n_groups =
        if dim > 2 * STRIP_ROWS { context.n_threads().div_ceil(n_partitions) } else { 1 };
    let rows_per_partition = n_rows.div_ceil(n_partitions).next_multiple_of(BLOCK_DEPTH);
    context.set_progress_total(n_rows * n_groups);
    let partial_sums = context.map(0..n_partitions * n_groups, |task| {
        let partition = task / n_groups;
        let group = task % n_groups;
        // Strip lengths increase, so assigning them in zigzag order balances the groups.
        let get_group =
            |strip: usize| (strip % (2 * n_groups)).min(2 * n_groups - 1 - strip % (2 * n_groups));
        let mut strips = chunk_ranges(dim, STRIP_ROWS)
            .enumerate()
            .filter(|&(strip, _)| get_group(strip) == group)
            .map(|(_, rows)| Ok((memory::zeroed::<f64>(rows.len() * rows.end)?, rows)))
            .collect::<Result<Vec<_>>>()?;
        let mut panels = Panels::zeroed(BLOCK_DEPTH, dim)?;
        let mut buffer = memory::zeroed(width.max(BLOCK_DEPTH))?;
        let mut tile = AlignedBuffer::<W>::zeroed(STRIP_ROWS * TILE_COLUMNS)?;
        let end = n_rows.min((partition + 1) * rows_per_partition);
        for start in (partition * rows_per_partition..end).step_by(BLOCK_DEPTH) {
            let depth = BLOCK_DEPTH.min(n_rows - start);
            pack_rows(start..start + depth, &mut panels, &mut buffer);
            for (sums, rows) in &mut strips {
                context.check_interrupt()?;
                add_strip(&panels, depth, rows.clone(), &mut tile, sums);
            }
            context.advance_progress(depth);
        }
        Ok(strips)
    })?;
    let mut gram = memory::zeroed::<f64>(dim * dim)?;
    for (sums, rows) in partial_sums.into_iter().flatten() {
        for (row, sums) in rows.clone().zip(sums.chunks(rows.end)) {
            gram[row * dim..=row * dim + row]
                .iter_mut()
                .zip(sums)
                .for_each(|(element, sum)| *element += sum);
        }
    }
    mirror_lower_triangle(&mut gram, dim);
    Ok(gram)
}

/// Copies the lower triangle to the upper one, in blocks of rows for cache locality.
fn mirror_lower_triangle(matrix: &mut [f64], dim: usize) {
    for rows in chunk_ranges(dim, 16) {
        for column in 0..rows.end {
            rows.clone()
                .filter(|&row| row > column)
                .for_each(|row| matrix[column * dim + row] = matrix[row * dim + column]);
        }
    }
}

/// Adds `rows` of the lower triangle of `panelsᵀ panels` to `sums`, whose row stride is `rows.end`.
fn add_strip<W: Float>(
    panels: &Panels<W>,
    depth: usize,
    rows: Range<usize>,
    tile: &mut [W],
    sums: &mut [f64],
) {
    let left_rows = Vec::from_iter(rows.clone().map(|column| panels.column(column)));
    for columns in chunk_ranges(rows.end, TILE_COLUMNS) {
        // On the diagonal, each band ends at the panel that contains its last diagonal element.
        let band_rows = if columns.end <= rows.start { STRIP_ROWS } else { DIAGONAL_BAND_ROWS };
        for band in
            chunk_ranges(rows.len(), band_rows).filter(|band| rows.start + band.end > columns.start)
        {
            let band_columns = columns.start..columns.end.min(rows.start + band.end);
            let left = LeftOperand {
                rows: &left_rows[band.clone()],
                column_stride: W::PER_CACHE_LINE,
                column_offset: 0,
            };
            let right = panels.submatrix(0..depth, band_columns.clone());
            gemm::multiply(left, right, tile, TILE_COLUMNS, WriteMode::Replace);
            let sums = &mut sums[band.start * rows.end..band.end * rows.end];
            add_tile(tile, sums, rows.end, band_columns);
        }
    }
}

#[pulp::with_simd(add_tile = simd::arch())]
#[inline(always)]
fn add_tile_with<'a, S: pulp::Simd, W: Float>(
    _: S,
    tile: &'a [W],
    sums: &'a mut [f64],
    stride: usize,
    columns: Range<usize>,
) {
    for (sums, products) in sums.chunks_mut(stride).zip(tile.chunks(TILE_COLUMNS)) {
        sums[columns.clone()]
            .iter_mut()
            .zip(products)
            .for_each(|(sum, &product)| *sum += product.into());
    }
}
