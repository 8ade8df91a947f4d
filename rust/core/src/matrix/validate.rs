//! Validation of a [`Matrix`]. Each check is a branch-free parallel pass. Only after a failure does
//! a serial pass locate the invalid entry, so the message is the same for any number of threads.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Index, Matrix, MissingValues, chunk_ranges};
use crate::runtime::Context;
use crate::simd::{self, Float};
use crate::{Error, Result, ensure};

/// The values per task. Validation is cheap, so a smaller task would not amortize waking a thread.
const VALUES_PER_TASK: usize = 1 << 18;

/// Whether CSR indices are in canonical format, as SciPy defines it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CsrFormat {
    /// The column indices of every row are strictly increasing.
    Canonical,
    /// A row has unsorted or duplicate column indices.
    NonCanonical,
}

pub(super) fn check_finite<T: Float>(
    context: &Context,
    matrix: &Matrix<T>,
    missing_values: MissingValues,
) -> Result<()> {
    let is_invalid = |value: T| {
        !value.is_finite() && (missing_values == MissingValues::Rejected || !value.into().is_nan())
    };
    let contains_invalid =
        |values: &[T]| !all_finite(values) && values.iter().copied().any(is_invalid);
    let has_violation = AtomicBool::new(false);
    context.for_each(matrix.values().chunks(VALUES_PER_TASK), |values| {
        has_violation.fetch_or(contains_invalid(values), Relaxed);
        Ok(())
    })?;
    if !has_violation.into_inner() {
        return Ok(());
    }
    let mut invalid_entry = None;
    for row in
        (0..matrix.n_rows()).filter(|&row| contains_invalid(matrix.row(row).values())).take(1)
    {
        matrix.row(row).for_each(|column, value| {
            if is_invalid(value) {
                invalid_entry.get_or_insert((row, column, value));
            }
        });
    }
    invalid_entry.map_or(Ok(()), |(row, column, value)| {
        let name = if value.into().is_nan() { "NaN" } else { "infinity" };
        Err(Error::Invalid(format!(
            "X contains {name} in row {row}, column {column}; every value must be finite"
        )))
    })
}

#[pulp::with_simd(all_finite = simd::arch())]
#[inline(always)]
fn all_finite_with<'a, S: pulp::Simd, T: Float>(_: S, values: &'a [T]) -> bool {
    values.iter().fold(true, |is_finite, value| is_finite & value.is_finite())
}

pub(super) fn check_csr_pattern<I: Index>(
    context: &Context,
    n_values: usize,
    columns: &[I],
    row_starts: &[I],
    shape: (usize, usize),
) -> Result<CsrFormat> {
    let (n_rows, n_columns) = shape;
    let nnz = check_row_starts(row_starts, n_rows, columns.len(), n_values)?;
    let has_violation = AtomicBool::new(false);
    context.for_each(split_row_starts(row_starts), |block_starts| {
        let block = &columns[get_span(block_starts)];
        has_violation.fetch_or(!is_canonical(block, block_starts, n_columns), Relaxed);
        Ok(())
    })?;
    classify_format(has_violation.into_inner(), &columns[..nnz], n_columns)
}

/// Validates the row offsets, and returns the number of stored values.
pub(super) fn check_row_starts<I: Index>(
    row_starts: &[I],
    n_rows: usize,
    n_indices: usize,
    n_values: usize,
) -> Result<usize> {
    ensure!(
        row_starts.len().checked_sub(1) == Some(n_rows),
        "X.indptr has length {}, but must have length n_samples + 1, with n_samples={n_rows}",
        row_starts.len()
    );
    let nnz = row_starts[n_rows].to_usize();
    ensure!(
        row_starts[0].to_usize() == 0,
        "X.indptr starts at {}, but must start at 0",
        row_starts[0].into()
    );
    ensure!(
        row_starts.is_sorted(),
        "X.indptr decreases after index {}, but must be non-decreasing",
        row_starts.array_windows().take_while(|[start, end]| start <= end).count()
    );
    ensure!(
        nnz <= n_indices.min(n_values),
        "X.indptr ends at {nnz}, but X has {n_indices} indices and {n_values} values"
    );
    Ok(nnz)
}

/// Splits validated row offsets into tasks. Each includes the end offset of its last row.
pub(super) fn split_row_starts<I: Index>(
    row_starts: &[I],
) -> impl ExactSizeIterator<Item = &[I]> + Send {
    let n_rows = row_starts.len() - 1;
    let rows_per_block =
        (VALUES_PER_TASK / (row_starts[n_rows].to_usize() / n_rows.max(1) + 1)).max(1);
    chunk_ranges(n_rows, rows_per_block).map(|rows| &row_starts[rows.start..=rows.end])
}

/// Returns the positions of the stored values of a block of rows.
#[inline(always)]
pub(super) fn get_span<I: Index>(block_starts: &[I]) -> Range<usize> {
    block_starts[0].to_usize()..block_starts[block_starts.len() - 1].to_usize()
}

/// Returns the format of `columns`, where `has_violation` is whether any block failed
/// `is_canonical`. An index that is out of range is an error.
pub(super) fn classify_format<I: Index>(
    has_violation: bool,
    columns: &[I],
    n_columns: usize,
) -> Result<CsrFormat> {
    if !has_violation {
        return Ok(CsrFormat::Canonical);
    }
    match columns.iter().find(|column| column.to_usize() >= n_columns) {
        None => Ok(CsrFormat::NonCanonical),
        Some(&column) => Err(Error::Invalid(format!(
            "X has the column index {}, outside its width of {n_columns}; \
             indices must be in [0, {n_columns})",
            column.into()
        ))),
    }
}

/// Returns whether the indices in `block` are below `n_columns` and strictly increase in each row.
#[pulp::with_simd(is_canonical = simd::arch())]
#[inline(always)]
pub(super) fn is_canonical_with<'a, S: pulp::Simd, I: Index>(
    _: S,
    block: &'a [I],
    block_starts: &'a [I],
    n_columns: usize,
) -> bool {
    // The rows are sorted if every non-increasing pair in the block spans a row boundary.
    let offset = block_starts[0].to_usize();
    let mut n_descents = block.iter().zip(block.iter().skip(1)).filter(|(a, b)| a >= b).count();
    let mut is_in_range = true;
    for [start, end] in block_starts.array_windows().filter(|[start, end]| start < end) {
        let first_position = start.to_usize() - offset;
        let last_position = end.to_usize() - offset - 1;
        n_descents -=
            usize::from(first_position > 0 && block[first_position - 1] >= block[first_position]);
        is_in_range &= block[first_position].to_usize() < n_columns
            && block[last_position].to_usize() < n_columns;
    }
    is_in_range && n_descents == 0
}
