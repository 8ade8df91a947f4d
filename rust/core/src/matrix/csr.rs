//! Index types and owned compressed sparse rows.

use bytemuck::Pod;

use super::{Matrix, Pattern};
use crate::Result;
use crate::runtime::{Context, memory};
use crate::simd::Float;

mod sealed {
    pub struct AnyPattern<'a>(pub(in crate::matrix) super::Pattern<'a>);

    pub trait Sealed: Sized {
        fn to_pattern<'a>(row_starts: &'a [Self], columns: &'a [Self]) -> AnyPattern<'a>;
        fn from_usize(offset: usize) -> Self;
    }
}

/// The index types of SciPy's sparse matrices.
pub trait Index: Pod + Ord + Send + Sync + Into<i64> + sealed::Sealed {
    /// Converts the index to `usize`. A negative index wraps to a value that exceeds any length.
    #[inline(always)]
    fn to_usize(self) -> usize {
        self.into() as usize
    }
}

impl Index for i32 {}
impl Index for i64 {}

impl sealed::Sealed for i32 {
    fn to_pattern<'a>(row_starts: &'a [Self], columns: &'a [Self]) -> sealed::AnyPattern<'a> {
        sealed::AnyPattern(Pattern::Csr32 { row_starts, columns })
    }

    #[inline(always)]
    fn from_usize(offset: usize) -> Self {
        offset as Self
    }
}

impl sealed::Sealed for i64 {
    fn to_pattern<'a>(row_starts: &'a [Self], columns: &'a [Self]) -> sealed::AnyPattern<'a> {
        sealed::AnyPattern(Pattern::Csr64 { row_starts, columns })
    }

    #[inline(always)]
    fn from_usize(offset: usize) -> Self {
        offset as Self
    }
}

/// The minimum numbers of stored values, in total and per row, for a parallel transpose.
const MIN_PARALLEL_NNZ: usize = 1 << 17;
const MIN_PARALLEL_NNZ_PER_ROW: usize = 32;
const MAX_TRANSPOSE_THREADS: usize = 4;

/// A sparse matrix that owns its arrays.
pub struct Csr<T>(Storage<T>);

enum Storage<T> {
    I32(CsrArrays<T, i32>),
    I64(CsrArrays<T, i64>),
}

impl<T: Float> Csr<T> {
    /// Builds the transpose of `matrix`. A product with it sums each column of `matrix` in a fixed
    /// order, with no partial results to merge.
    pub fn from_transpose(context: &Context, matrix: &Matrix<T>) -> Result<Self> {
        Ok(Self(match fits_i32(matrix) {
            true => Storage::I32(CsrArrays::from_transpose(context, matrix)?),
            false => Storage::I64(CsrArrays::from_transpose(context, matrix)?),
        }))
    }

    /// Builds a matrix from the columns of `matrix` selected by `column_mask`, in order. For each
    /// nonzero `singleton_values[row]`, it appends a column with that value only in `row`.
    pub fn from_selected_columns(
        context: &Context,
        matrix: &Matrix<T>,
        column_mask: &[bool],
        singleton_values: &[T],
    ) -> Result<Self> {
        Ok(Self(match fits_i32(matrix) {
            true => Storage::I32(CsrArrays::from_selected_columns(
                context,
                matrix,
                column_mask,
                singleton_values,
            )?),
            false => Storage::I64(CsrArrays::from_selected_columns(
                context,
                matrix,
                column_mask,
                singleton_values,
            )?),
        }))
    }

    /// Returns a borrowed view.
    pub fn view(&self) -> Matrix<'_, T> {
        match &self.0 {
            Storage::I32(arrays) => arrays.view(),
            Storage::I64(arrays) => arrays.view(),
        }
    }
}

fn fits_i32<T: Float>(matrix: &Matrix<T>) -> bool {
    matrix.values().len().max(matrix.n_columns()).saturating_add(matrix.n_rows())
        < i32::MAX as usize
}

struct CsrArrays<T, I> {
    n_columns: usize,
    row_starts: Vec<I>,
    columns: Vec<I>,
    values: Vec<T>,
}

/// The part of a transpose that one thread fills: a range of the input's columns.
struct TransposeBand<'a, T, I> {
    first_column: usize,
    /// The position of `columns[0]` and `values[0]` in the complete output.
    offset: usize,
    /// The next output position for each input column.
    cursors: &'a mut [I],
    columns: &'a mut [I],
    values: &'a mut [T],
}

impl<T: Float, I: Index> CsrArrays<T, I> {
    fn from_transpose(context: &Context, matrix: &Matrix<T>) -> Result<Self> {
        // `row_starts[i + 1]` is the write cursor of output row `i`, so it ends at the start of row
        // `i + 1`.
        let mut row_starts = memory::zeroed::<I>(matrix.n_columns().saturating_add(1))?;
        let mut nnz = 0;
        for (start, count) in row_starts[1..].iter_mut().zip(matrix.count_column_entries(context)?)
        {
            *start = I::from_usize(nnz);
            nnz += count;
        }
        let mut columns = memory::zeroed(nnz)?;
        let mut values = memory::zeroed(nnz)?;
        // Each thread fills one band of columns, and so must binary-search every row for it.
        let is_parallel = matrix.is_sparse()
            && nnz > (MIN_PARALLEL_NNZ_PER_ROW * matrix.n_rows()).max(MIN_PARALLEL_NNZ);
        let n_bands = if is_parallel { context.n_threads().min(MAX_TRANSPOSE_THREADS) } else { 1 };
        let mut remaining_cursors = &mut row_starts[1..];
        let mut remaining_columns = &mut columns[..];
        let mut remaining_values = &mut values[..];
        let mut bands = Vec::new();
        let mut first_column = 0;
        let mut offset = 0;
        for band in 1..=n_bands {
            let is_in_band =
                |cursor: &I| band == n_bands || cursor.to_usize() < nnz / n_bands * band;
            let band_width = remaining_cursors.partition_point(is_in_band);
            let end = remaining_cursors.get(band_width).map_or(nnz, |cursor| cursor.to_usize());
            let invariant = "the bands partition the columns";
            bands.push(TransposeBand {
                first_column,
                offset,
                cursors: remaining_cursors.split_off_mut(..band_width).expect(invariant),
                columns: remaining_columns.split_off_mut(..end - offset).expect(invariant),
                values: remaining_values.split_off_mut(..end - offset).expect(invariant),
            });
            first_column += band_width;
            offset = end;
        }
        context.for_each(bands.into_iter(), |band| {
            let TransposeBand { first_column, offset, cursors, columns, values } = band;
            for block in matrix.row_blocks() {
                context.check_interrupt()?;
                for row in block {
                    let mut entries = matrix.row(row);
                    if n_bands > 1 {
                        entries = entries.slice_columns(first_column..first_column + cursors.len());
                    }
                    entries.for_each(|column, value| {
                        let position = cursors[column - first_column].to_usize();
                        columns[position - offset] = I::from_usize(row);
                        values[position - offset] = value;
                        cursors[column - first_column] = I::from_usize(position + 1);
                    });
                }
            }
            Ok(())
        })?;
        Ok(Self { n_columns: matrix.n_rows(), row_starts, columns, values })
    }

    fn from_selected_columns(
        context: &Context,
        matrix: &Matrix<T>,
        column_mask: &[bool],
        singleton_values: &[T],
    ) -> Result<Self> {
        // `fits_i32` bounds the new column indices only for these lengths.
        assert!(
            column_mask.len() == matrix.n_columns() && singleton_values.len() <= matrix.n_rows()
        );
        let mut n_columns = 0;
        // The new index of each column plus one, or zero if the column is dropped.
        let column_map = memory::collect(column_mask.iter().map(|&is_selected| {
            n_columns += usize::from(is_selected);
            I::from_usize(if is_selected { n_columns } else { 0 })
        }))?;
        // Pages that are never written are not committed.
        let capacity = matrix.values().len() + singleton_values.len() + 1;
        let mut columns = memory::zeroed(capacity)?;
        let mut values = memory::zeroed(capacity)?;
        let mut row_starts = memory::zeroed(matrix.n_rows() + 1)?;
        let mut nnz = 0;
        for block in matrix.row_blocks() {
            context.check_interrupt()?;
            for row in block {
                matrix.row(row).for_each(|column, value| {
                    let mapped_column = column_map[column].to_usize();
                    columns[nnz] = I::from_usize(mapped_column.wrapping_sub(1));
                    values[nnz] = value;
                    nnz += usize::from(mapped_column > 0);
                });
                if let Some(&value) = singleton_values.get(row).filter(|&&value| value != T::ZERO) {
                    columns[nnz] = I::from_usize(n_columns);
                    values[nnz] = value;
                    nnz += 1;
                    n_columns += 1;
                }
                row_starts[row + 1] = I::from_usize(nnz);
            }
        }
        columns.truncate(nnz);
        values.truncate(nnz);
        Ok(Self { n_columns, row_starts, columns, values })
    }

    fn view(&self) -> Matrix<'_, T> {
        Matrix {
            n_rows: self.row_starts.len() - 1,
            n_columns: self.n_columns,
            values: &self.values,
            pattern: I::to_pattern(&self.row_starts, &self.columns).0,
        }
    }
}
