//! Row-major matrices whose rows may be padded with zeros.

use std::ops::Range;

use crate::Result;
use crate::linalg::StridedRows;
use crate::linalg::gemm::{RightOperand, compute_padded_stride};
use crate::runtime::memory::{self, AlignedBuffer};
use crate::simd::Float;

/// An owned matrix whose rows start `stride` elements apart.
pub struct PaddedMatrix<W> {
    pub values: AlignedBuffer<W>,
    pub n_columns: usize,
    pub stride: usize,
}

/// A borrowed range of rows that start `stride` elements apart.
#[derive(Clone, Copy)]
pub struct PaddedView<'a, W> {
    pub values: &'a [W],
    pub n_columns: usize,
    pub stride: usize,
}

impl<W: Float> PaddedMatrix<W> {
    /// Creates a zero matrix whose rows are padded to a multiple of the cache line.
    pub fn new(n_rows: usize, n_columns: usize) -> Result<Self> {
        Self::with_stride(n_rows, n_columns, compute_padded_stride::<W>(n_columns))
    }

    /// Creates a zero matrix.
    pub fn with_stride(n_rows: usize, n_columns: usize, stride: usize) -> Result<Self> {
        let values = AlignedBuffer::zeroed(memory::checked_element_count(n_rows, stride)?)?;
        Ok(Self { values, n_columns, stride })
    }

    /// Creates a padded matrix with no rows, for use with [`Self::resize_rows`].
    pub fn with_columns(n_columns: usize) -> Self {
        let stride = compute_padded_stride::<W>(n_columns);
        Self { values: AlignedBuffer::default(), n_columns, stride }
    }

    pub fn resize_rows(&mut self, n_rows: usize) -> Result<()> {
        self.values.resize(memory::checked_element_count(n_rows, self.stride)?)
    }

    /// Copies the unpadded row-major `source` into the rows, converting its precision.
    pub fn copy_from_unpadded<U: Float>(&mut self, source: &[U]) {
        let source_rows = source.chunks(self.n_columns);
        for (row, source_row) in self.values.chunks_mut(self.stride).zip(source_rows) {
            for (element, &value) in row.iter_mut().zip(source_row) {
                *element = W::from_f64(value.into());
            }
        }
    }

    pub fn n_rows(&self) -> usize {
        self.as_view().n_rows()
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> &[W] {
        &self.values[index * self.stride..][..self.n_columns]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, index: usize) -> &mut [W] {
        &mut self.values[index * self.stride..][..self.n_columns]
    }

    /// Returns the row at `previous_index`, if any, and the mutable row at the larger `index`.
    #[inline(always)]
    pub fn get_row_pair(
        &mut self,
        previous_index: Option<usize>,
        index: usize,
    ) -> (Option<&[W]>, &mut [W]) {
        let (head, tail) = self.values.split_at_mut(index * self.stride);
        let previous_row = previous_index.map(|row| &head[row * self.stride..][..self.n_columns]);
        (previous_row, &mut tail[..self.n_columns])
    }

    pub fn as_view(&self) -> PaddedView<'_, W> {
        PaddedView { values: &self.values, n_columns: self.n_columns, stride: self.stride }
    }

    /// Returns a view of the first `n_rows` rows.
    pub fn get_leading_rows(&self, n_rows: usize) -> PaddedView<'_, W> {
        PaddedView { values: &self.values[..n_rows * self.stride], ..self.as_view() }
    }

    /// Returns the row-major elements without padding.
    pub fn into_unpadded(mut self) -> AlignedBuffer<W> {
        self.values.truncate_columns(self.stride, self.n_columns);
        self.values
    }
}

impl<'a, W: Float> PaddedView<'a, W> {
    pub fn from_unpadded(values: &'a [W], n_columns: usize) -> Self {
        Self { values, n_columns, stride: n_columns }
    }

    pub fn n_rows(&self) -> usize {
        self.values.len() / self.stride
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> &'a [W] {
        &self.values[index * self.stride..][..self.n_columns]
    }

    pub fn slice_rows(&self, rows: Range<usize>) -> Self {
        Self { values: &self.values[rows.start * self.stride..rows.end * self.stride], ..*self }
    }

    pub fn as_strided_rows(&self) -> StridedRows<'a, W> {
        StridedRows::new(self.values, self.stride)
    }

    /// Returns the right operand of a GEMM. The stride must be a multiple of the cache line.
    pub fn as_right_operand(&self) -> RightOperand<'a, W> {
        RightOperand::from_row_major(self.values, self.stride, self.n_rows(), self.n_columns)
    }
}
