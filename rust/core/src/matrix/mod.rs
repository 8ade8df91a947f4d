//! Validated views of dense and CSR matrices with one interface, so each kernel is written once.
//!
//! A [`Matrix`] is validated on construction: its values are finite, and its column indices are in
//! range, sorted and distinct. Inner loops rely on these invariants. Only the tree kernels accept a
//! matrix constructed with [`MissingValues::Allowed`].
//!
//! Memory safety depends only on the indices. The values may be a Python array that another thread
//! writes, so no unchecked access may depend on a value, and no loop may assume that two reads of a
//! value are equal.

mod csr;
mod pattern;
mod row;
mod validate;

use std::ops::Range;

pub use csr::{Csr, Index};
pub use pattern::CsrPattern;
pub use row::{Entries, Row, SparseRow};

use crate::runtime::{Context, memory};
use crate::simd::{Float, prefetch};
use crate::{Result, ensure};

/// The stored values per row block: about 50 µs of work, which equals the cost of waking a thread.
const VALUES_PER_BLOCK: usize = 1 << 16;

const MAX_PARTITIONS: usize = 32;

/// Whether NaN is accepted as a missing value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MissingValues {
    /// NaN is an error.
    Rejected,
    /// NaN marks a missing value.
    Allowed,
}

/// A borrowed matrix with finite values.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T> {
    n_rows: usize,
    n_columns: usize,
    values: &'a [T],
    pattern: Pattern<'a>,
}

#[derive(Clone, Copy)]
enum Pattern<'a> {
    Dense,
    Csr32 { row_starts: &'a [i32], columns: &'a [i32] },
    Csr64 { row_starts: &'a [i64], columns: &'a [i64] },
}

impl<'a, T: Float> Matrix<'a, T> {
    /// Creates a view of `values` in row-major order.
    pub fn from_dense(context: &Context, values: &'a [T], shape: (usize, usize)) -> Result<Self> {
        Self::from_dense_with_missing(context, values, shape, MissingValues::Rejected)
    }

    /// Creates a view of `values` in row-major order, in which `missing_values` can allow NaN.
    pub fn from_dense_with_missing(
        context: &Context,
        values: &'a [T],
        shape: (usize, usize),
        missing_values: MissingValues,
    ) -> Result<Self> {
        let (n_rows, n_columns) = shape;
        ensure!(
            n_rows.checked_mul(n_columns) == Some(values.len()),
            "X has {} values, but its shape {shape:?} requires {n_rows} * {n_columns}",
            values.len()
        );
        let matrix = Self { n_rows, n_columns, values, pattern: Pattern::Dense };
        validate::check_finite(context, &matrix, missing_values)?;
        Ok(matrix)
    }

    /// Creates a view of CSR arrays. Returns `None` if they are valid but not in canonical format
    /// (a row has unsorted or duplicate column indices), so that the caller can canonicalize them.
    pub fn from_csr<I: Index>(
        context: &Context,
        values: &'a [T],
        columns: &'a [I],
        row_starts: &'a [I],
        shape: (usize, usize),
        missing_values: MissingValues,
    ) -> Result<Option<Self>> {
        let format =
            validate::check_csr_pattern(context, values.len(), columns, row_starts, shape)?;
        if format == validate::CsrFormat::NonCanonical {
            return Ok(None);
        }
        Self::from_valid_indices(context, values, columns, row_starts, shape.1, missing_values)
            .map(Some)
    }

    /// Creates a view of `values` at the positions in `pattern`.
    pub fn from_pattern<I: Index>(
        context: &Context,
        values: &'a [T],
        pattern: &'a CsrPattern<I>,
        missing_values: MissingValues,
    ) -> Result<Self> {
        let (n_rows, n_columns) = pattern.shape();
        let columns = pattern.columns();
        let row_starts = pattern.row_starts();
        validate::check_row_starts(row_starts, n_rows, columns.len(), values.len())?;
        Self::from_valid_indices(context, values, columns, row_starts, n_columns, missing_values)
    }

    fn from_valid_indices<I: Index>(
        context: &Context,
        values: &'a [T],
        columns: &'a [I],
        row_starts: &'a [I],
        n_columns: usize,
        missing_values: MissingValues,
    ) -> Result<Self> {
        let n_rows = row_starts.len() - 1;
        let values = &values[..row_starts[n_rows].to_usize()];
        let matrix =
            Self { n_rows, n_columns, values, pattern: I::to_pattern(row_starts, columns).0 };
        validate::check_finite(context, &matrix, missing_values)?;
        Ok(matrix)
    }

    /// Returns the number of rows.
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// Returns the number of columns.
    pub fn n_columns(&self) -> usize {
        self.n_columns
    }

    /// Returns all stored values.
    pub fn values(&self) -> &'a [T] {
        self.values
    }

    /// Returns whether the matrix is in CSR format.
    pub fn is_sparse(&self) -> bool {
        !matches!(self.pattern, Pattern::Dense)
    }

    /// Returns the row at `index`.
    #[inline(always)]
    pub fn row(&self, index: usize) -> Row<'a, T> {
        match self.pattern {
            Pattern::Dense => Row::Dense(&self.values[index * self.n_columns..][..self.n_columns]),
            Pattern::Csr32 { row_starts, columns } => {
                Row::Sparse32(self.get_sparse_row(row_starts, columns, index))
            }
            Pattern::Csr64 { row_starts, columns } => {
                Row::Sparse64(self.get_sparse_row(row_starts, columns, index))
            }
        }
    }

    #[inline(always)]
    fn get_sparse_row<I: Index>(
        &self,
        row_starts: &[I],
        columns: &'a [I],
        index: usize,
    ) -> SparseRow<'a, T, I> {
        let span = row_starts[index].to_usize()..row_starts[index + 1].to_usize();
        SparseRow {
            columns: &columns[span.clone()],
            values: &self.values[span],
            n_columns: self.n_columns,
        }
    }

    /// Prefetches the offset that [`Self::row`] reads to locate the row at `index`.
    #[inline(always)]
    pub fn prefetch_row_start(&self, index: usize) {
        match self.pattern {
            Pattern::Dense => {}
            Pattern::Csr32 { row_starts, .. } => prefetch(row_starts.as_ptr().wrapping_add(index)),
            Pattern::Csr64 { row_starts, .. } => prefetch(row_starts.as_ptr().wrapping_add(index)),
        }
    }

    /// Returns the rows per task. For determinism, it is independent of the number of threads.
    pub fn rows_per_block(&self) -> usize {
        (VALUES_PER_BLOCK / (self.values.len() / self.n_rows.max(1) + 1)).max(1)
    }

    /// Splits the rows into blocks of [`Self::rows_per_block`].
    pub fn row_blocks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Send + use<T> {
        self.row_blocks_in(0..self.n_rows)
    }

    /// Splits `rows` into blocks of [`Self::rows_per_block`].
    pub fn row_blocks_in(
        &self,
        rows: Range<usize>,
    ) -> impl ExactSizeIterator<Item = Range<usize>> + Send + use<T> {
        chunk_ranges(rows.len(), self.rows_per_block())
            .map(move |block| rows.start + block.start..rows.start + block.end)
    }

    /// Splits the rows into a few large partitions for a reduction with `n_accumulators` in each.
    pub fn partition_rows(
        &self,
        n_accumulators: usize,
    ) -> impl ExactSizeIterator<Item = Range<usize>> + Send + use<T> {
        // Merging must cost far less than accumulating. A power of two balances the threads.
        let n_partitions = (self.values.len()
            / n_accumulators.saturating_mul(8).max(VALUES_PER_BLOCK))
        .clamp(1, MAX_PARTITIONS);
        self.partition_by_nnz(1 << n_partitions.ilog2()).into_iter()
    }

    /// Returns at most `n_partitions` row ranges with approximately equal numbers of stored values.
    fn partition_by_nnz(&self, n_partitions: usize) -> Vec<Range<usize>> {
        let find_boundary = |partition: usize| {
            let target_offset = (self.values.len().div_ceil(n_partitions) * partition) as i64;
            match self.pattern {
                _ if partition == n_partitions => self.n_rows,
                Pattern::Dense => self.n_rows.min(self.n_rows.div_ceil(n_partitions) * partition),
                Pattern::Csr32 { row_starts, .. } => row_starts[..self.n_rows]
                    .partition_point(|&offset| i64::from(offset) < target_offset),
                Pattern::Csr64 { row_starts, .. } => {
                    row_starts[..self.n_rows].partition_point(|&offset| offset < target_offset)
                }
            }
        };
        (0..n_partitions)
            .map(|partition| find_boundary(partition)..find_boundary(partition + 1))
            .filter(|rows| !rows.is_empty())
            .collect()
    }

    /// Counts the stored entries in each column.
    pub fn count_column_entries(&self, context: &Context) -> Result<Vec<usize>> {
        let mut partial_counts =
            context.map(self.partition_rows(self.n_columns / 2), |partition| {
                let mut counts = memory::zeroed::<usize>(self.n_columns)?;
                for block in self.row_blocks_in(partition) {
                    context.check_interrupt()?;
                    block.for_each(|row| self.row(row).for_each(|column, _| counts[column] += 1));
                }
                Ok(counts)
            })?;
        let mut counts = partial_counts.pop().map_or_else(|| memory::zeroed(self.n_columns), Ok)?;
        for partition_counts in &partial_counts {
            counts.iter_mut().zip(partition_counts).for_each(|(total, count)| *total += count);
        }
        Ok(counts)
    }

    /// Returns a matrix with the same sparsity pattern and new `values`, which must be finite.
    pub(crate) fn with_values<'b>(&self, values: &'b [T]) -> Matrix<'b, T>
    where
        'a: 'b,
    {
        assert_eq!(values.len(), self.values.len());
        Matrix { values, ..*self }
    }
}

/// Splits `0..len` into consecutive ranges of at most `chunk_size`.
pub fn chunk_ranges(
    len: usize,
    chunk_size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    (0..len).step_by(chunk_size).map(move |start| start..len.min(start + chunk_size))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    fn is_canonical(columns: &[i32], row_starts: &[i32]) -> Result<bool> {
        let values = vec![1.0_f32; columns.len()];
        let context = Context::new(None, None);
        Ok(Matrix::from_csr(
            &context,
            &values,
            columns,
            row_starts,
            (2, 3),
            MissingValues::Rejected,
        )?
        .is_some())
    }

    #[test]
    fn csr_is_classified_as_canonical_non_canonical_or_invalid() {
        assert_eq!(is_canonical(&[0, 2, 1], &[0, 2, 3]), Ok(true));
        assert_eq!(is_canonical(&[2, 0, 1], &[0, 2, 3]), Ok(false));
        assert_eq!(is_canonical(&[1, 1, 1], &[0, 2, 3]), Ok(false));
        for (columns, row_starts) in [
            (&[0, 3, 1], &[0, 2, 3][..]),
            (&[5, 0, 1], &[0, 2, 3]),
            (&[-1, 2, 1], &[0, 2, 3]),
            (&[0, 2, 1], &[0, 2, 4]),
            (&[0, 2, 1], &[0, 3, 2]),
            (&[0, 2, 1], &[1, 2, 3]),
            (&[0, 2, 1], &[0, 3]),
        ] {
            assert!(matches!(is_canonical(columns, row_starts), Err(Error::Invalid(_))));
        }
    }

    #[test]
    fn non_finite_error_reports_row_and_column() {
        let values = [0.0, 1.0, 2.0, f64::NAN];
        let error = Matrix::from_dense(&Context::new(None, None), &values, (2, 2)).err().unwrap();
        assert!(error.to_string().contains("NaN in row 1, column 1"), "{error}");
    }
}
