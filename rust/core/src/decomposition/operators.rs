//! Explicit and implicit Gram matrices as operators for Lanczos.

use std::cell::RefCell;
use std::ops::Range;

use pulp::Simd;

use super::block::{BLOCK_WIDTH, Block, as_right_operand, convert_precision, sum_blocks};
use super::deflation::find_leading_eigenpairs;
use super::gram_spectrum::{F32_SAFE_RANGE, GramSpectrum, MIN_EIGENVALUE_RATIO_F32};
use super::lanczos::SymmetricOperator;
use super::{CenteredMatrix, SvdSettings};
use crate::linalg::factorization::Spectrum;
use crate::linalg::gemm::{self, LeftOperand, TILE_ROWS, WriteMode};
use crate::linalg::vector::dot_f64;
use crate::linalg::vector_f64;
use crate::matrix::{Entries, Matrix, Row};
use crate::runtime::memory::{self, AlignedBuffer, TryGrow};
use crate::runtime::{Context, Random};
use crate::simd::{self, Float};
use crate::{Result, with_entries};

/// The target size of the centered dense rows that stay in the cache between the two products.
const CENTERED_BUFFER_BYTES: usize = 1 << 22;
/// The average number of terms in an `f32` sum of a sparse product before it is added to `f64`.
const SPARSE_TERMS_PER_SUM: usize = 64;

/// Runs Lanczos on the implicit `AᵀA`, or on `AAᵀ` if `transpose` contains a sparse `Xᵀ`. Returns
/// `None` if the products are outside the range of `W`.
pub fn solve<T: Float, W: Float>(
    context: &Context,
    a: &CenteredMatrix<T>,
    transpose: Option<Matrix<T>>,
    settings: SvdSettings,
    random: &mut Random,
) -> Result<Option<GramSpectrum>> {
    let trace = a.compute_sum_of_squares(context)?;
    if size_of::<W>() == 4 && !F32_SAFE_RANGE.contains(&trace) {
        return Ok(None);
    }
    let SvdSettings { n_components, tolerances, .. } = settings;
    let mut find_eigenpairs = |operator: &dyn SymmetricOperator<W>| {
        find_leading_eigenpairs(context, operator, n_components, tolerances, true, random)
    };
    let (spectrum, lanczos_error_scale) = if !a.is_sparse() {
        find_eigenpairs(&DenseGram { a, buffers: RefCell::default() })?
    } else if let Some(matrix) = transpose {
        let len = if a.is_centered() { a.shape().0 } else { 0 };
        let centering =
            memory::collect((0..len).map(|row| a.row_scale(row) / a.total_weight.sqrt()))?;
        find_eigenpairs(&SparseGram { matrix, centering_vector: &centering, is_transposed: true })?
    } else {
        let centering = memory::collect(a.mean.iter().map(|mean| a.total_weight.sqrt() * mean))?;
        find_eigenpairs(&SparseGram {
            matrix: a.x,
            centering_vector: &centering,
            is_transposed: false,
        })?
    };
    // A sparse matrix is centered after the product, so the rounding error includes a term for the
    // mean. That term decreases in proportion when dominant directions are deflated, except for the
    // part of the mean outside those directions, which `AᵀA` still subtracts after the product.
    let mean_term = if a.is_sparse() { a.total_weight * dot_f64(&a.mean, &a.mean) } else { 0.0 };
    let mut mean_error_scale = mean_term * (lanczos_error_scale / spectrum.values[0]).min(1.0);
    if mean_term > 0.0 && transpose.is_none() {
        let squared_norm = compute_deflated_squared_norm(&a.mean, &spectrum, lanczos_error_scale)?;
        mean_error_scale = mean_error_scale.max(a.total_weight * squared_norm);
    }
    let error_scale = lanczos_error_scale + mean_error_scale;
    Ok(Some(GramSpectrum {
        spectrum,
        has_left_vectors: transpose.is_some(),
        trace,
        error_scale,
        min_f32_eigenvalue: MIN_EIGENVALUE_RATIO_F32 * error_scale,
        n_zero_columns: 0,
    }))
}

/// Returns the squared norm of the part of `vector` that is orthogonal to the eigenvectors whose
/// eigenvalues exceed `threshold`.
fn compute_deflated_squared_norm(
    vector: &[f64],
    spectrum: &Spectrum,
    threshold: f64,
) -> Result<f64> {
    let n_deflated = spectrum.values.partition_point(|&value| value > threshold);
    let mut residual = memory::collect(vector.iter().copied())?;
    let eigenvectors = spectrum.vectors.chunks(vector.len()).take(n_deflated);
    vector_f64::orthogonalize(&mut residual, eigenvectors);
    Ok(dot_f64(&residual, &residual))
}

/// Sets `out` to `rows · block`, in chunks of `block` that fit in the L1 cache.
fn multiply_rows<W: Float>(rows: &[&[W]], block: &[W], out: &mut [W]) {
    let depth = 16 * W::PER_CACHE_LINE;
    for (index, chunk) in block.chunks(depth * BLOCK_WIDTH).enumerate() {
        let mode = if index == 0 { WriteMode::Replace } else { WriteMode::Add };
        let left = LeftOperand { rows, column_stride: 1, column_offset: index * depth };
        gemm::multiply(left, as_right_operand(chunk), out, BLOCK_WIDTH, mode);
    }
}

/// A stored symmetric matrix.
pub struct ExplicitMatrix<'a, W> {
    pub values: &'a [W],
    pub dim: usize,
}

impl<W: Float> SymmetricOperator<W> for ExplicitMatrix<'_, W> {
    fn dim(&self) -> usize {
        self.dim
    }

    fn estimate_cost(&self) -> f64 {
        self.values.len() as f64
    }

    fn matmul(&self, context: &Context, block: &[W]) -> Result<Block<W>> {
        const ROWS_PER_TASK: usize = 96;
        let mut product = AlignedBuffer::zeroed(block.len())?;
        context.for_each(
            self.values
                .chunks(ROWS_PER_TASK * self.dim)
                .zip(product.chunks_mut(ROWS_PER_TASK * BLOCK_WIDTH)),
            |(rows, out)| {
                multiply_rows(&Vec::from_iter(rows.chunks(self.dim)), block, out);
                Ok(())
            },
        )?;
        Ok(product)
    }
}

/// `AᵀA` for a dense `A`. Both products use each chunk of rows while it is in the cache.
struct DenseGram<'a, T, W> {
    a: &'a CenteredMatrix<'a, T>,
    /// A buffer of centered rows for each thread.
    buffers: RefCell<Vec<Vec<W>>>,
}

impl<T: Float, W: Float> SymmetricOperator<W> for DenseGram<'_, T, W> {
    fn dim(&self) -> usize {
        self.a.shape().1
    }

    fn estimate_cost(&self) -> f64 {
        3.0 * self.a.nnz() as f64
    }

    fn matmul(&self, context: &Context, block: &[W]) -> Result<Block<W>> {
        let a = self.a;
        let dim = a.shape().1;
        // A stride of an odd number of cache lines avoids cache set conflicts within a column.
        let stride = (dim.div_ceil(W::PER_CACHE_LINE) | 1) * W::PER_CACHE_LINE;
        let rows_per_chunk = (CENTERED_BUFFER_BYTES / (stride * size_of::<W>())).clamp(24, 96)
            / TILE_ROWS
            * TILE_ROWS;
        let mut buffers = self.buffers.borrow_mut();
        buffers.resize_with(context.n_threads(), Vec::new);
        let partial_sums = context.map_with(
            &mut buffers,
            a.x.partition_rows(4 * dim * BLOCK_WIDTH),
            |buffer, partition| {
                buffer.try_grow_to(rows_per_chunk * stride + W::PER_CACHE_LINE)?;
                let padding =
                    buffer.as_ptr().align_offset(memory::CACHE_LINE).min(W::PER_CACHE_LINE);
                let centered = &mut buffer[padding..];
                let mut projected = AlignedBuffer::zeroed(rows_per_chunk * BLOCK_WIDTH)?;
                accumulate_in_batches(partition, 8 * rows_per_chunk, block.len(), |batch, sums| {
                    for start in batch.clone().step_by(rows_per_chunk) {
                        context.check_interrupt()?;
                        let rows = start..batch.end.min(start + rows_per_chunk);
                        rows.clone()
                            .zip(centered.chunks_mut(stride))
                            .for_each(|(row, out)| a.write_row(row, out));
                        let centered_rows =
                            Vec::from_iter(centered.chunks(stride).take(rows.len()));
                        multiply_rows(&centered_rows, block, &mut projected);
                        let columns = memory::collect((0..dim).map(|column| &centered[column..]))?;
                        let left =
                            LeftOperand { rows: &columns, column_stride: stride, column_offset: 0 };
                        let right = as_right_operand(&projected[..rows.len() * BLOCK_WIDTH]);
                        gemm::multiply(left, right, sums, BLOCK_WIDTH, WriteMode::Add);
                    }
                    Ok(())
                })
            },
        )?;
        sum_blocks(context, &partial_sums)
    }
}

/// Returns a block of `len` elements to which `add_terms` has added the terms of `rows`. `f32` sums
/// are added to `f64` totals after every `batch_size` rows, which bounds their rounding error.
fn accumulate_in_batches<W: Float>(
    rows: Range<usize>,
    batch_size: usize,
    len: usize,
    mut add_terms: impl FnMut(Range<usize>, &mut [W]) -> Result<()>,
) -> Result<Block<W>> {
    let mut sums = AlignedBuffer::zeroed(len)?;
    if size_of::<W>() == 8 || rows.len() <= batch_size {
        return add_terms(rows, &mut sums).map(|()| sums);
    }
    let mut totals = memory::zeroed::<f64>(len)?;
    for start in rows.clone().step_by(batch_size) {
        add_terms(start..rows.end.min(start + batch_size), &mut sums)?;
        vector_f64::add_scaled(&Row::Dense(&sums), 1.0, &mut totals);
        sums.fill(W::ZERO);
    }
    convert_precision(&totals)
}

/// The Gram matrix of a sparse `A = X - u mᵀ`, with the centering as a rank-one correction.
///
/// - `AᵀA = XᵀX - c cᵀ`, where `c = |u| m`.
/// - `AAᵀ = P X Xᵀ P`, where `P = I - c cᵀ` and `c = u / |u|`.
struct SparseGram<'a, T> {
    /// `X`, or `Xᵀ` if `is_transposed`.
    matrix: Matrix<'a, T>,
    /// `c`, or empty without centering.
    centering_vector: &'a [f64],
    /// Whether the operator is `AAᵀ`.
    is_transposed: bool,
}

impl<T: Float> SparseGram<'_, T> {
    /// Subtracts `c cᵀ block` from `out`.
    fn subtract_rank_one<W: Float>(&self, block: &[W], out: &mut [f64]) {
        let mut coefficients = [0.0; BLOCK_WIDTH];
        for (row, c) in block.as_chunks::<BLOCK_WIDTH>().0.iter().zip(self.centering_vector) {
            coefficients.iter_mut().zip(row).for_each(|(sum, &value)| *sum += c * value.into());
        }
        for (row, c) in out.as_chunks_mut::<BLOCK_WIDTH>().0.iter_mut().zip(self.centering_vector) {
            row.iter_mut()
                .zip(coefficients)
                .for_each(|(value, coefficient)| *value -= c * coefficient);
        }
    }
}

impl<T: Float, W: Float> SymmetricOperator<W> for SparseGram<'_, T> {
    fn dim(&self) -> usize {
        self.matrix.n_columns()
    }

    fn estimate_cost(&self) -> f64 {
        16.0 * self.matrix.values().len() as f64
    }

    fn matmul(&self, context: &Context, block: &[W]) -> Result<Block<W>> {
        let dim = self.matrix.n_columns();
        let mut projected = None::<Block<W>>;
        if self.is_transposed && !self.centering_vector.is_empty() {
            let mut block_f64 = convert_precision(block)?;
            self.subtract_rank_one(block, &mut block_f64);
            projected = Some(convert_precision(&block_f64)?);
        }
        let rhs = projected.as_deref().unwrap_or(block);
        let nnz_per_row = self.matrix.values().len().div_ceil(self.matrix.n_rows()).max(1);
        let batch_size = (SPARSE_TERMS_PER_SUM * dim).div_ceil(nnz_per_row);
        let partial_sums = context.map(self.matrix.partition_rows(dim * 4), |partition| {
            accumulate_in_batches(partition, batch_size, block.len(), |batch, sums| {
                self.matrix.row_blocks_in(batch).try_for_each(|rows| {
                    add_outer_products(&self.matrix, rows, rhs, sums);
                    context.check_interrupt()
                })
            })
        })?;
        let product = sum_blocks(context, &partial_sums)?;
        if self.centering_vector.is_empty() {
            return Ok(product);
        }
        let mut product = convert_precision(&product)?;
        if self.is_transposed {
            self.subtract_rank_one(&convert_precision::<_, f64>(&product)?, &mut product);
        } else {
            self.subtract_rank_one(block, &mut product);
        }
        convert_precision(&product)
    }
}

/// Adds `x xᵀ rhs` to `sums` for each of the `rows` `x`. Fusing the two products avoids storing
/// `matrix · rhs`.
#[pulp::with_simd(add_outer_products = simd::arch())]
#[inline(always)]
fn add_outer_products_with<'a, S: Simd, T: Float, W: Float>(
    simd: S,
    matrix: &'a Matrix<'a, T>,
    rows: Range<usize>,
    rhs: &'a [W],
    sums: &'a mut [W],
) {
    let n_registers = BLOCK_WIDTH * size_of::<W>() / size_of::<W::Vector<S>>();
    assert!(matrix.n_columns() <= rhs.len().min(sums.len()) / BLOCK_WIDTH);
    let rhs = W::as_vectors::<S>(rhs).0;
    let sums = W::as_vectors_mut::<S>(sums).0;
    for row in rows {
        with_entries!(matrix.row(row), entries => {
            // Two accumulators alternate, which hides the latency of a multiply-add.
            let mut dots = [W::ZERO.splat(simd); BLOCK_WIDTH];
            let mut alternate_dots = [W::ZERO.splat(simd); BLOCK_WIDTH];
            for (column, value) in entries.indexed_values() {
                let value = W::from_f64(value.into()).splat(simd);
                let range = column * n_registers..(column + 1) * n_registers;
                // SAFETY: `column < matrix.n_columns()`, and `rhs` has at least that many rows.
                let rhs_row = unsafe { rhs.get_unchecked(range) };
                for register in 0..n_registers {
                    let updated = W::mul_add(simd, value, rhs_row[register], dots[register]);
                    dots[register] = alternate_dots[register];
                    alternate_dots[register] = updated;
                }
            }
            for register in 0..n_registers {
                dots[register] = W::add_vectors(simd, dots[register], alternate_dots[register]);
            }
            for (column, value) in entries.indexed_values() {
                let value = W::from_f64(value.into()).splat(simd);
                let range = column * n_registers..(column + 1) * n_registers;
                // SAFETY: `column < matrix.n_columns()`, and `sums` has at least that many rows.
                let sums = unsafe { sums.get_unchecked_mut(range) };
                for register in 0..n_registers {
                    sums[register] = W::mul_add(simd, value, dots[register], sums[register]);
                }
            }
        });
    }
}
