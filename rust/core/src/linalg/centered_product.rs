//! The products `A B` and `Aᵀ B` for a dense `A = X - 1 originᵀ` that is never stored.
//!
//! `origin` is subtracted in `f64` before a row is rounded to the working precision `W`, which
//! avoids cancellation when the data is far from zero. `B` is the row-major `rhs`.

use std::ops::Range;

use pulp::Simd;

use super::gemm::{
    self, LeftOperand, Panels, RightOperand, TILE_ROWS, WriteMode, compute_padded_stride,
};
use super::{gram, moments, vector, vector_f64};
use crate::Result;
use crate::matrix::{Matrix, Row, chunk_ranges};
use crate::runtime::Context;
use crate::runtime::memory::{self, AlignedBuffer};
use crate::simd::{self, Float};

/// With fewer columns in `rhs`, vector operations on one row at a time are faster than GEMM.
const MIN_GEMM_OUTPUTS: usize = 4;
/// The target number of elements in a block of centered rows, which must fit in the L2 cache.
const BLOCK_ELEMENTS: usize = 1 << 15;

/// The dense matrix `A`. An empty `origin` means zero.
#[derive(Clone, Copy)]
pub struct CenteredRows<'a, T> {
    pub x: Matrix<'a, T>,
    pub origin: &'a [f64],
}

impl<T: Float> CenteredRows<'_, T> {
    fn compute_rows_per_block(&self) -> usize {
        (BLOCK_ELEMENTS / self.x.n_columns()).clamp(12, 192) / TILE_ROWS * TILE_ROWS
    }

    fn write_block<W: Float>(&self, rows: Range<usize>, stride: usize, block: &mut [W]) {
        for (row, out) in rows.zip(block.chunks_mut(stride)) {
            vector_f64::write_centered(&self.x.row(row), 1.0, self.origin, out);
        }
    }

    /// Returns a row of `A`. It is written to `buffer` only if it needs centering or conversion.
    #[inline(always)]
    fn get_row<'a, S: Simd, W: Float>(
        &'a self,
        simd: S,
        row: usize,
        buffer: &'a mut [W],
    ) -> Row<'a, W> {
        if self.origin.is_empty() && size_of::<T>() == size_of::<W>() {
            return Row::Dense(bytemuck::cast_slice(self.x.row(row).values()));
        }
        vector_f64::write_centered_with(simd, &self.x.row(row), 1.0, self.origin, buffer);
        Row::Dense(&buffer[..self.x.n_columns()])
    }

    /// Sets `out` to `A rhs`. Rows in which a non-empty `mask` is zero may be skipped.
    pub fn matmul_masked<W: Float>(
        &self,
        context: &Context,
        rhs: &[W],
        n_outputs: usize,
        mask: &[W],
        out: &mut [W],
    ) -> Result<()> {
        let n_columns = self.x.n_columns();
        let rows_per_block = self.compute_rows_per_block();
        let rows_per_task = self.x.rows_per_block().next_multiple_of(rows_per_block);
        let stride = compute_padded_stride::<W>(n_columns);
        let tasks = chunk_ranges(self.x.n_rows(), rows_per_task)
            .zip(out.chunks_mut(rows_per_task * n_outputs));
        let get_element = |column, output| rhs[column * n_outputs + output];
        if n_outputs < MIN_GEMM_OUTPUTS {
            let vectors = memory::collect(
                (0..n_outputs * n_columns)
                    .map(|index| get_element(index % n_columns, index / n_columns)),
            )?;
            return context.for_each(tasks, |(rows, out)| {
                write_dot_products(
                    self,
                    rows,
                    &vectors,
                    mask,
                    &mut memory::zeroed(n_columns)?,
                    out,
                );
                Ok(())
            });
        }
        let panels = Panels::from_fn(n_columns, n_outputs, get_element)?;
        context.for_each_with(
            &mut context.create_scratch(),
            tasks,
            |buffers: &mut Option<_>, (rows, out)| {
                let allocate_block = |stride| AlignedBuffer::<W>::zeroed(rows_per_block * stride);
                let [block, products] = match buffers {
                    Some(buffers) => buffers,
                    None => {
                        buffers.insert([allocate_block(stride)?, allocate_block(panels.width())?])
                    }
                };
                for (out, start) in
                    out.chunks_mut(rows_per_block * n_outputs).zip(rows.step_by(rows_per_block))
                {
                    let n_rows = out.len() / n_outputs;
                    self.write_block(start..start + n_rows, stride, block);
                    panels.multiply(&Vec::from_iter(block.chunks(stride).take(n_rows)), products);
                    for (out, products) in
                        out.chunks_mut(n_outputs).zip(products.chunks(panels.width()))
                    {
                        out.copy_from_slice(&products[..n_outputs]);
                    }
                }
                Ok(())
            },
        )
    }

    /// Sets `out` to `Aᵀ rhs`. Sums in `W` are added to `f64` totals after about
    /// [`gram::BLOCK_DEPTH`] rows, which bounds their rounding error.
    pub fn transpose_matmul<W: Float>(
        &self,
        context: &Context,
        rhs: &[W],
        n_outputs: usize,
        out: &mut [W],
    ) -> Result<()> {
        let n_columns = self.x.n_columns();
        let rows_per_block =
            if n_outputs < MIN_GEMM_OUTPUTS { 1 } else { self.compute_rows_per_block() };
        let rows_per_sum = gram::BLOCK_DEPTH.next_multiple_of(rows_per_block);
        let stride = compute_padded_stride::<W>(n_columns);
        let partial_sums = context.map(self.x.partition_rows(n_outputs * stride), |partition| {
            let mut totals =
                memory::zeroed::<f64>(memory::checked_element_count(n_outputs, stride)?)?;
            let mut block = AlignedBuffer::<W>::zeroed(rows_per_block * stride)?;
            let mut sums = AlignedBuffer::<W>::zeroed(n_outputs * stride)?;
            for sum_start in partition.clone().step_by(rows_per_sum) {
                let rows = sum_start..partition.end.min(sum_start + rows_per_sum);
                context.check_interrupt()?;
                sums.fill(W::ZERO);
                if n_outputs < MIN_GEMM_OUTPUTS {
                    add_scaled_rows(self, rows, rhs, n_outputs, &mut block, &mut sums);
                } else {
                    for start in rows.clone().step_by(rows_per_block) {
                        let depth = rows_per_block.min(rows.end - start);
                        self.write_block(start..start + depth, stride, &mut block);
                        let rhs_columns =
                            Vec::from_iter((0..n_outputs).map(|output| &rhs[output..]));
                        let left = LeftOperand {
                            rows: &rhs_columns,
                            column_stride: n_outputs,
                            column_offset: start,
                        };
                        let right = RightOperand::from_row_major(&block, stride, depth, n_columns);
                        gemm::multiply(left, right, &mut sums, stride, WriteMode::Add);
                    }
                }
                vector_f64::add_scaled(&Row::Dense(&sums), 1.0, &mut totals);
            }
            Ok(totals)
        })?;
        let totals = moments::sum_in_order(partial_sums);
        super::write_columns(context, n_outputs, |output| (&totals[output * stride..], 1.0), out)
    }
}

#[inline(always)]
fn is_zero<W: Float>(values: &[W]) -> bool {
    values.iter().all(|&value| value == W::ZERO)
}

/// Computes `rows` of `A rhs`, where `vectors` is `rhsᵀ`.
#[pulp::with_simd(write_dot_products = simd::arch())]
#[inline(always)]
fn write_dot_products_with<'a, S: Simd, T: Float, W: Float>(
    simd: S,
    matrix: &'a CenteredRows<'a, T>,
    rows: Range<usize>,
    vectors: &'a [W],
    mask: &'a [W],
    row_buffer: &'a mut [W],
    out: &'a mut [W],
) {
    let n_columns = row_buffer.len();
    let n_outputs = out.len() / rows.len();
    for (index, out) in rows.zip(out.chunks_exact_mut(n_outputs)) {
        if !mask.get(index * n_outputs..(index + 1) * n_outputs).is_some_and(is_zero) {
            let row = matrix.get_row(simd, index, row_buffer);
            vector::dot_products(simd, &row, &row, vectors, n_columns, out);
        }
    }
}

/// Adds the terms of `rows` in `rhsᵀ A` to `sums`, whose stride is the length of `row_buffer`.
#[pulp::with_simd(add_scaled_rows = simd::arch())]
#[inline(always)]
fn add_scaled_rows_with<'a, S: Simd, T: Float, W: Float>(
    simd: S,
    matrix: &'a CenteredRows<'a, T>,
    rows: Range<usize>,
    rhs: &'a [W],
    n_outputs: usize,
    row_buffer: &'a mut [W],
    sums: &'a mut [W],
) {
    let stride = row_buffer.len();
    for (index, factors) in rows.clone().zip(rhs[rows.start * n_outputs..].chunks_exact(n_outputs))
    {
        if !is_zero(factors) {
            let row = matrix.get_row(simd, index, row_buffer);
            for (output, &factor) in factors.iter().enumerate() {
                vector::add_scaled(simd, &row, factor, &mut sums[output * stride..]);
            }
        }
    }
}
