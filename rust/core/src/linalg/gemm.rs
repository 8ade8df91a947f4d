//! Dense matrix multiplication with register tiles and packed panels (Goto and van de Geijn, 2008,
//! "Anatomy of High-Performance Matrix Multiplication"). `depth` is the inner dimension.
//!
//! It is used instead of faer's for two reasons. The rows of the left operand can be gathered
//! without a copy. And each element of the result is one chain of multiply-adds along the depth, so
//! its bits depend neither on its position in a tile nor on how the caller partitions the work.

use std::ops::Range;

use pulp::Simd;

use crate::Result;
use crate::matrix::chunk_ranges;
use crate::runtime::memory::{self, AlignedBuffer};
use crate::simd::{self, Float};

/// The number of rows in a tile. With 2 or 4 registers in each row, the accumulators occupy three
/// quarters of the register file.
pub const TILE_ROWS: usize = 6;
/// The number of accumulators for a single row, which hides the latency of a multiply-add.
const SINGLE_ROW_REGISTERS: usize = 8;
/// The depth of a block of a panel, which stays in the L1 cache for consecutive tiles.
const BLOCK_DEPTH: usize = 128;
/// The number of cache lines up to which the entire right operand stays in the L1 cache.
const MAX_L1_CACHE_LINES: usize = 256;

/// The left operand. Each row is a separate slice, so a subset or a transpose needs no copy.
#[derive(Clone, Copy)]
pub struct LeftOperand<'a, T> {
    /// A slice that starts at the first element of each row.
    pub rows: &'a [&'a [T]],
    /// The offset between consecutive elements of a row.
    pub column_stride: usize,
    /// The number of leading columns to skip.
    pub column_offset: usize,
}

impl<'a, T> LeftOperand<'a, T> {
    /// Creates an operand from contiguous rows.
    pub fn from_rows(rows: &'a [&'a [T]]) -> Self {
        Self { rows, column_stride: 1, column_offset: 0 }
    }
}

/// The right operand, in panels of [`Float::PER_CACHE_LINE`] columns.
#[derive(Clone, Copy)]
pub struct RightOperand<'a, T> {
    /// The elements, including the padding.
    pub values: &'a [T],
    /// The offset between consecutive rows.
    pub row_stride: usize,
    /// The offset between consecutive panels.
    pub panel_stride: usize,
    /// The number of rows.
    pub depth: usize,
    /// The number of columns, a multiple of the panel width.
    pub width: usize,
}

impl<'a, T: Float> RightOperand<'a, T> {
    /// Creates an operand from a row-major matrix whose rows are padded to full cache lines.
    pub fn from_row_major(values: &'a [T], stride: usize, depth: usize, n_columns: usize) -> Self {
        let width = n_columns.next_multiple_of(T::PER_CACHE_LINE);
        Self { values, row_stride: stride, panel_stride: T::PER_CACHE_LINE, depth, width }
    }
}

/// Returns a row stride of full cache lines that maps the elements of a column to many cache sets.
pub fn compute_padded_stride<T: Float>(n_columns: usize) -> usize {
    let n_cache_lines = n_columns.div_ceil(T::PER_CACHE_LINE);
    (n_cache_lines + usize::from(n_cache_lines.is_multiple_of(4))).saturating_mul(T::PER_CACHE_LINE)
}

/// How a product is written to the output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WriteMode {
    /// `out = product`.
    Replace,
    /// `out += product`.
    Add,
}

/// Writes `left · right` to `out`, whose row stride is `out_stride`.
#[pulp::with_simd(multiply = simd::arch())]
#[inline(always)]
pub fn multiply_with<'a, S: Simd, T: Float>(
    simd: S,
    left: LeftOperand<'a, T>,
    right: RightOperand<'a, T>,
    out: &'a mut [T],
    out_stride: usize,
    mode: WriteMode,
) {
    let n_lanes = size_of::<T::Vector<S>>() / size_of::<T>();
    assert!(right.width.is_multiple_of(T::PER_CACHE_LINE) && right.depth > 0);
    let Some(last_panel) = (right.width / T::PER_CACHE_LINE).checked_sub(1) else { return };
    // The strides are arbitrary, and a bound that wrapped around would pass the assertions.
    let max_left_offset =
        left.column_offset.strict_add(right.depth - 1).strict_mul(left.column_stride);
    let last_row_start = (right.depth - 1).strict_mul(right.row_stride);
    let max_right_offset = last_row_start.strict_add(last_panel.strict_mul(right.panel_stride));
    assert!(max_right_offset.strict_add(T::PER_CACHE_LINE) <= right.values.len());
    assert!(left.rows.iter().all(|row| max_left_offset < row.len()));
    let mut start_column = 0;
    while left.rows.len() == 1 && start_column + SINGLE_ROW_REGISTERS * n_lanes <= right.width {
        // SAFETY: the assertions above cover `left` and `right`, and the tile ends within
        // `right.width`.
        unsafe {
            multiply_tile::<S, T, 1, SINGLE_ROW_REGISTERS>(
                simd,
                left,
                right,
                start_column,
                &mut out[start_column..],
                out_stride,
                mode,
            )
        };
        start_column += SINGLE_ROW_REGISTERS * n_lanes;
    }
    let max_registers = if S::REGISTER_COUNT >= 32 { 4 } else { 2 };
    // The loop order rereads the operand that fits in the L1 cache: all of `right` for each tile of
    // rows, or otherwise one strip of `right` for all rows.
    let tiles_per_band = if right.depth * right.width <= MAX_L1_CACHE_LINES * T::PER_CACHE_LINE {
        1
    } else {
        usize::MAX / TILE_ROWS
    };
    for (start_tile, rows) in left.rows.chunks(tiles_per_band * TILE_ROWS).enumerate() {
        for column in (start_column..right.width).step_by(max_registers * n_lanes) {
            for (tile, rows) in (start_tile..).zip(rows.chunks(TILE_ROWS)) {
                let left = LeftOperand { rows, ..left };
                let out = &mut out[tile * TILE_ROWS * out_stride + column..];
                macro_rules! run_tile {
                    ($rows:expr, $registers:literal) => {
                        // SAFETY: the assertions above cover `left` and `right`, and the tile
                        // ends within `right.width`.
                        unsafe {
                            multiply_tile::<S, T, $rows, $registers>(
                                simd, left, right, column, out, out_stride, mode,
                            )
                        }
                    };
                }
                match max_registers.min((right.width - column) / n_lanes) {
                    1 => run_tile!(TILE_ROWS, 1),
                    2 if max_registers == 2 && rows.len() <= 4 => run_tile!(4, 2),
                    4 if rows.len() <= 4 => run_tile!(4, 4),
                    2 => run_tile!(TILE_ROWS, 2),
                    3 => run_tile!(TILE_ROWS, 3),
                    _ => run_tile!(TILE_ROWS, 4),
                }
            }
        }
    }
}

/// Computes a tile of at most `ROWS` rows and `REGISTERS` registers that starts at `column`.
///
/// # Safety
/// Each row of `left` must have `right.depth` elements after `left.column_offset`, and each row of
/// `right` must have `REGISTERS` registers starting at `column`.
#[inline(always)]
unsafe fn multiply_tile<S: Simd, T: Float, const ROWS: usize, const REGISTERS: usize>(
    simd: S,
    left: LeftOperand<T>,
    right: RightOperand<T>,
    column: usize,
    out: &mut [T],
    out_stride: usize,
    mode: WriteMode,
) {
    // A partial tile is padded with its last row, and the extra results are discarded.
    let mut rows = [left.rows[left.rows.len() - 1].as_ptr(); ROWS];
    let mut sums = [[T::ZERO.splat(simd); REGISTERS]; ROWS];
    for index in 0..ROWS {
        if index < left.rows.len() {
            rows[index] = left.rows[index].as_ptr();
            if mode == WriteMode::Add {
                let initial_sums = &T::as_vectors::<S>(&out[index * out_stride..]).0[..REGISTERS];
                sums[index].copy_from_slice(initial_sums);
            }
        }
    }
    // A tile starts at a panel boundary or lies within one panel, so column offsets are additive.
    let n_lanes = size_of::<T::Vector<S>>() / size_of::<T>();
    let compute_offset = |column: usize| {
        column / T::PER_CACHE_LINE * right.panel_stride + column % T::PER_CACHE_LINE
    };
    let mut left_offset = left.column_offset * left.column_stride;
    let mut right_row = right.values.as_ptr().wrapping_add(compute_offset(column));
    for _ in 0..right.depth {
        let mut registers = [T::ZERO.splat(simd); REGISTERS];
        for (index, register) in registers.iter_mut().enumerate() {
            // SAFETY: the caller guarantees that each row of `right` has these registers.
            *register = unsafe {
                right_row
                    .add(compute_offset(index * n_lanes))
                    .cast::<T::Vector<S>>()
                    .read_unaligned()
            };
        }
        for index in 0..ROWS {
            // SAFETY: the caller guarantees that each row of `left` has this element.
            let value = unsafe { *rows[index].add(left_offset) }.splat(simd);
            for register in 0..REGISTERS {
                sums[index][register] =
                    T::mul_add(simd, value, registers[register], sums[index][register]);
            }
        }
        left_offset += left.column_stride;
        right_row = right_row.wrapping_add(right.row_stride);
    }
    for (index, sums) in sums.iter().enumerate() {
        if index < left.rows.len() {
            T::as_vectors_mut::<S>(&mut out[index * out_stride..]).0[..REGISTERS]
                .copy_from_slice(sums);
        }
    }
}

/// A right operand packed into contiguous, zero-padded panels that are one cache line wide. A
/// larger row stride would cause cache set conflicts.
pub struct Panels<T> {
    values: AlignedBuffer<T>,
    depth: usize,
    width: usize,
}

impl<T: Float> Panels<T> {
    /// Creates a zero matrix.
    pub fn zeroed(depth: usize, n_columns: usize) -> Result<Self> {
        let width = n_columns.next_multiple_of(T::PER_CACHE_LINE);
        Ok(Self {
            values: AlignedBuffer::zeroed(memory::checked_element_count(depth | 1, width)?)?,
            depth,
            width,
        })
    }

    /// Packs the matrix with the elements `get_element(row, column)`.
    pub fn from_fn(
        depth: usize,
        n_columns: usize,
        get_element: impl Fn(usize, usize) -> T,
    ) -> Result<Self> {
        let mut panels = Self::zeroed(depth, n_columns)?;
        let panel_stride = panels.panel_stride();
        for (panel, start) in
            panels.values.chunks_mut(panel_stride).zip((0..).step_by(T::PER_CACHE_LINE))
        {
            for (row, panel_row) in
                panel.chunks_exact_mut(T::PER_CACHE_LINE).take(depth).enumerate()
            {
                (start..n_columns)
                    .zip(panel_row)
                    .for_each(|(column, out)| *out = get_element(row, column));
            }
        }
        Ok(panels)
    }

    /// Packs the matrix with the rows `get_row(row)`, each of length `n_columns`.
    pub fn from_rows<'a, U: Float>(
        depth: usize,
        n_columns: usize,
        get_row: impl Fn(usize) -> &'a [U],
    ) -> Result<Self> {
        let mut panels = Self::zeroed(depth, n_columns)?;
        let mut buffer = memory::zeroed(panels.width)?;
        for row in 0..depth {
            buffer
                .iter_mut()
                .zip(get_row(row))
                .for_each(|(out, &value)| *out = T::from_f64(value.into()));
            panels.set_row(row, &buffer);
        }
        Ok(panels)
    }

    /// Returns the offset between panels. An odd number of cache lines avoids cache set conflicts.
    fn panel_stride(&self) -> usize {
        (self.depth | 1) * T::PER_CACHE_LINE
    }

    /// Returns the number of columns, including the padding.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Sets a row to `values`, which includes the padding.
    #[inline]
    pub fn set_row(&mut self, row: usize, values: &[T]) {
        let panel_stride = self.panel_stride();
        for (panel, panel_row) in
            self.values.chunks_mut(panel_stride).zip(values.chunks_exact(T::PER_CACHE_LINE))
        {
            panel[row * T::PER_CACHE_LINE..][..T::PER_CACHE_LINE].copy_from_slice(panel_row);
        }
    }

    /// Sets the first `values.len()` elements of a column.
    #[inline]
    pub fn set_column(&mut self, column: usize, values: &[T]) {
        let start = column / T::PER_CACHE_LINE * self.panel_stride();
        for (panel_row, &value) in
            self.values[start..].chunks_exact_mut(T::PER_CACHE_LINE).zip(values)
        {
            panel_row[column % T::PER_CACHE_LINE] = value;
        }
    }

    /// Sets the first `n_columns` columns to the rows of `values`, whose row stride is `stride`.
    pub fn set_columns(&mut self, values: &[T], stride: usize, n_columns: usize) {
        let panel_stride = self.panel_stride();
        let depth = self.depth;
        for (panel, columns) in
            self.values.chunks_mut(panel_stride).zip(chunk_ranges(n_columns, T::PER_CACHE_LINE))
        {
            // Each pass over the panel transposes four columns, so that its stores are vectorized.
            for start in columns.clone().step_by(4) {
                let n_valid = (columns.end - start).min(4);
                let sources: [&[T]; 4] = std::array::from_fn(|lane| {
                    &values[(start + lane.min(n_valid - 1)) * stride..][..depth]
                });
                let mask = [0, 1, 2, 3].map(|lane| if lane < n_valid { T::ONE } else { T::ZERO });
                for (row, panel_row) in
                    panel.chunks_exact_mut(T::PER_CACHE_LINE).take(depth).enumerate()
                {
                    let gathered = [0, 1, 2, 3].map(|lane| sources[lane][row] * mask[lane]);
                    panel_row[start - columns.start..][..4].copy_from_slice(&gathered);
                }
            }
        }
    }

    /// Returns a slice that starts with a column, whose stride is [`Float::PER_CACHE_LINE`].
    pub fn column(&self, column: usize) -> &[T] {
        &self.values
            [column / T::PER_CACHE_LINE * self.panel_stride() + column % T::PER_CACHE_LINE..]
    }

    /// Returns a view of `rows` and `columns`. `columns` must start at a panel boundary, and is
    /// extended to the next one.
    pub fn submatrix(&self, rows: Range<usize>, columns: Range<usize>) -> RightOperand<'_, T> {
        RightOperand {
            values: &self.column(columns.start)[rows.start * T::PER_CACHE_LINE..],
            row_stride: T::PER_CACHE_LINE,
            panel_stride: self.panel_stride(),
            depth: rows.len(),
            width: columns.len().next_multiple_of(T::PER_CACHE_LINE),
        }
    }

    /// Sets `out`, whose row stride is [`Self::width`], to `rows · self`.
    pub fn multiply(&self, rows: &[&[T]], out: &mut [T]) {
        for block in chunk_ranges(self.depth, BLOCK_DEPTH) {
            let mode = if block.start == 0 { WriteMode::Replace } else { WriteMode::Add };
            let left = LeftOperand { rows, column_stride: 1, column_offset: block.start };
            multiply(left, self.submatrix(block, 0..self.width), out, self.width, mode);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn multiply_strided(column_stride: usize, row_stride: usize, panel_stride: usize) {
        let values = [0.0_f32; 64];
        let left = LeftOperand { rows: &[&values], column_stride, column_offset: 0 };
        let right = RightOperand { values: &values, row_stride, panel_stride, depth: 3, width: 48 };
        multiply(left, right, &mut [0.0; 48], 48, WriteMode::Replace);
    }

    #[test]
    #[should_panic(expected = "overflow")]
    fn overflowing_column_stride_panics() {
        multiply_strided(1 << 63, 0, 16);
    }

    #[test]
    #[should_panic(expected = "overflow")]
    fn overflowing_row_stride_panics() {
        multiply_strided(1, 1 << 63, 16);
    }

    #[test]
    #[should_panic(expected = "overflow")]
    fn overflowing_panel_stride_panics() {
        multiply_strided(1, 0, 1 << 63);
    }

    #[test]
    fn every_tile_shape_matches_naive_product() {
        for (n_rows, depth, n_columns) in
            [(1, 1, 1), (1, 130, 150), (7, 300, 17), (12, 5, 40), (5, 129, 70)]
        {
            let get_right = |row: usize, column: usize| ((row * 3 + column) % 7) as f32;
            let left: Vec<f32> = (0..n_rows * depth).map(|index| (index % 5) as f32).collect();
            let panels = Panels::from_fn(depth, n_columns, get_right).unwrap();
            let rows = Vec::from_iter(left.chunks(depth));
            let mut actual = vec![f32::NAN; n_rows * panels.width()];
            panels.multiply(&rows, &mut actual);
            // A tile spans several panels only with 512-bit registers.
            let mut actual_512 = vec![f32::NAN; actual.len()];
            multiply_with(
                pulp::Scalar512b,
                LeftOperand::from_rows(&rows),
                panels.submatrix(0..depth, 0..n_columns),
                &mut actual_512,
                panels.width(),
                WriteMode::Replace,
            );
            assert_eq!(actual_512, actual);
            for (row, actual) in rows.iter().zip(actual.chunks(panels.width())) {
                let compute_expected =
                    |column| (0..depth).map(|k| row[k] * get_right(k, column)).sum::<f32>();
                assert!((0..n_columns).all(|column| actual[column] == compute_expected(column)));
            }
        }
    }
}
