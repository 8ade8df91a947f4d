//! FastICA on whitened samples `x` (Hyvärinen, 1999, "Fast and Robust Fixed-Point Algorithms for
//! Independent Component Analysis").
//!
//! It finds orthonormal rows `w` of the unmixing matrix at which `E[G(w·x)]` is extremal, where `G`
//! is a contrast function with the derivative `g`. Each iteration sets
//! `w ← E[x g(w·x)] - E[g'(w·x)] w`, and then orthonormalizes the rows.

use pulp::Simd;

use crate::linalg::gemm::{self, LeftOperand, Panels, RightOperand, WriteMode};
use crate::linalg::{factorization, moments, vector, vector_f64};
use crate::matrix::{Matrix, Row, chunk_ranges};
use crate::runtime::{Context, memory};
use crate::simd::{self, Float, math};
use crate::{Error, Result, ensure};

/// The number of samples in one GEMM.
const BLOCK_ROWS: usize = 96;
/// The maximum number of partitions of the samples that are reduced in parallel.
const MAX_PARTITIONS: usize = 16;
/// The bound on an element of the updated unmixing matrix, so that its square cannot overflow.
const MAX_MAGNITUDE: f64 = 1e100;

/// The contrast function `G`, which measures the non-Gaussianity of a source `y`.
#[derive(Clone, Copy)]
pub enum Contrast {
    /// `ln cosh(alpha y) / alpha`, with the parameter `alpha`.
    LogCosh(f64),
    /// `-exp(-y² / 2)`.
    Exp,
    /// `y⁴ / 4`.
    Cube,
}

/// The parameters of [`fit_fastica`].
#[derive(Clone, Copy)]
pub struct FastIcaSettings {
    /// The contrast function.
    pub contrast: Contrast,
    /// Whether all sources are estimated together with symmetric decorrelation, or one at a time
    /// with deflation.
    pub is_parallel: bool,
    /// The maximum number of iterations for each source.
    pub max_iter: usize,
    /// The iteration stops when `1 - |cos|` between consecutive estimates of each row is below
    /// this.
    pub tol: f64,
}

/// The result of [`fit_fastica`].
pub struct FastIcaFit {
    /// The orthogonal unmixing matrix, with a row for each source.
    pub unmixing: Vec<f64>,
    /// The largest number of iterations for any source.
    pub n_iter: usize,
    /// Whether every source converged.
    pub converged: bool,
}

/// Estimates the unmixing matrix of the whitened `x`, starting from the square matrix `w_init`.
pub fn fit_fastica<T: Float>(
    context: &Context,
    x: &Matrix<T>,
    w_init: &[f64],
    settings: FastIcaSettings,
) -> Result<FastIcaFit> {
    let FastIcaSettings { contrast, is_parallel, max_iter, tol } = settings;
    let dim = x.n_columns();
    ensure!(
        w_init.len() == dim * dim,
        "w_init has {} elements, but must have the shape ({dim}, {dim})",
        w_init.len()
    );
    let orthonormalize = |rows: Vec<f64>, previous_rows: &[f64]| {
        if is_parallel {
            decorrelate_symmetric(&rows, dim)
        } else {
            Ok(deflate_row(rows, previous_rows))
        }
    };
    let mut fit = FastIcaFit { unmixing: Vec::new(), n_iter: 0, converged: true };
    context.set_progress_total(max_iter.saturating_mul(if is_parallel { 1 } else { dim }));
    for initial_rows in w_init.chunks(if is_parallel { dim * dim } else { dim }) {
        let mut rows = orthonormalize(initial_rows.to_vec(), &[])?;
        let mut n_iter = 0;
        let mut max_change = f64::INFINITY;
        context.with_persistent_workers(|| {
            while n_iter < max_iter && max_change >= tol {
                let updated =
                    orthonormalize(compute_update(context, x, &rows, contrast)?, &fit.unmixing)?;
                let cosines =
                    updated.chunks(dim).zip(rows.chunks(dim)).map(|(a, b)| vector::dot_f64(a, b));
                max_change = cosines.fold(0.0, |max, cosine| (cosine.abs() - 1.0).abs().max(max));
                rows = updated;
                n_iter += 1;
                context.advance_progress(1);
            }
            Result::Ok(())
        })?;
        fit.n_iter = fit.n_iter.max(n_iter);
        fit.converged &= max_change < tol;
        fit.unmixing.extend(rows);
    }
    Ok(fit)
}

/// Returns `E[x g(w·x)] - E[g'(w·x)] w` for each row `w` of `unmixing`.
fn compute_update<T: Float>(
    context: &Context,
    x: &Matrix<T>,
    unmixing: &[f64],
    contrast: Contrast,
) -> Result<Vec<f64>> {
    let n_samples = x.n_rows();
    let dim = x.n_columns();
    let n_sources = unmixing.len() / dim;
    let panels =
        Panels::from_fn(dim, n_sources, |feature, source| unmixing[source * dim + feature])?;
    let width = panels.width();
    let stride = dim.next_multiple_of(<f64 as Float>::PER_CACHE_LINE);
    // One buffer contains the sums of `x g` and, from this offset, the sums of `g'`.
    let derivative_offset = n_sources * stride;
    let rows_per_task = n_samples.div_ceil(MAX_PARTITIONS).max(4 * BLOCK_ROWS);
    let partial_sums = context.map(chunk_ranges(n_samples, rows_per_task), |rows| {
        let mut samples = memory::zeroed::<f64>(BLOCK_ROWS * stride)?;
        let mut sources = memory::zeroed::<f64>(BLOCK_ROWS * width)?;
        let mut sums = memory::zeroed::<f64>(derivative_offset + width)?;
        for block in chunk_ranges(rows.len(), BLOCK_ROWS) {
            for (row, out) in block.clone().zip(samples.chunks_mut(stride)) {
                vector_f64::write_centered(&x.row(rows.start + row), 1.0, &[], &mut out[..dim]);
            }
            context.check_interrupt()?;
            panels
                .multiply(&Vec::from_iter(samples.chunks(stride).take(block.len())), &mut sources);
            apply_nonlinearity(
                contrast,
                &mut sources[..block.len() * width],
                &mut sums[derivative_offset..],
            );
            let columns = Vec::from_iter((0..n_sources).map(|source| &sources[source..]));
            let left = LeftOperand { rows: &columns, column_stride: width, column_offset: 0 };
            let right = RightOperand::from_row_major(&samples, stride, block.len(), dim);
            gemm::multiply(left, right, &mut sums, stride, WriteMode::Add);
        }
        Ok(sums)
    })?;
    let sums = moments::sum_in_order(partial_sums);
    let updated = memory::collect((0..n_sources * dim).map(|index| {
        let source = index / dim;
        let feature = index % dim;
        (sums[source * stride + feature] - sums[derivative_offset + source] * unmixing[index])
            / n_samples as f64
    }))?;
    if let Some(value) = updated.iter().find(|value| value.is_nan() || value.abs() >= MAX_MAGNITUDE)
    {
        return Err(Error::Invalid(format!(
            "X is too large for FastICA: the unmixing matrix contains {value:.1e}, and its \
             magnitudes must be below {MAX_MAGNITUDE:e}; whiten X"
        )));
    }
    Ok(updated)
}

/// Replaces each element `y` of `sources` with `g(y)`, and adds `g'(y)` to the sum of its column.
#[pulp::with_simd(apply_nonlinearity = simd::arch())]
#[inline(always)]
fn apply_nonlinearity_with<'a, S: Simd>(
    _: S,
    contrast: Contrast,
    sources: &'a mut [f64],
    derivative_sums: &'a mut [f64],
) {
    for row in sources.chunks_mut(derivative_sums.len()) {
        macro_rules! update_row {
            ($y:ident, $temporary:ident = $definition:expr => $g:expr, $derivative:expr) => {
                for (value, sum) in row.iter_mut().zip(&mut *derivative_sums) {
                    let $y = *value;
                    let $temporary = $definition;
                    *value = $g;
                    *sum += $derivative;
                }
            };
        }
        match contrast {
            Contrast::LogCosh(alpha) => {
                update_row!(y, tanh = math::tanh(alpha * y) => tanh, alpha * (1.0 - tanh * tanh))
            }
            Contrast::Exp => {
                update_row!(y, exp = math::exp(-0.5 * y * y) => y * exp, (1.0 - y * y) * exp)
            }
            Contrast::Cube => update_row!(y, square = y * y => y * square, 3.0 * square),
        }
    }
}

/// Returns `U Vᵀ`, the orthogonal matrix that is nearest to the square `matrix = U Σ Vᵀ`.
fn decorrelate_symmetric(matrix: &[f64], dim: usize) -> Result<Vec<f64>> {
    let [left, right] = factorization::svd_with_left_vectors(matrix, (dim, dim), dim, dim)?;
    let mut product = memory::zeroed(dim * dim)?;
    for (left, right) in left.vectors.chunks(dim).zip(right.vectors.chunks(dim)) {
        for (row, &factor) in product.chunks_mut(dim).zip(left) {
            vector_f64::add_scaled(&Row::Dense(right), factor, row);
        }
    }
    Ok(product)
}

/// Orthogonalizes `row` against `previous_rows` by Gram-Schmidt, and normalizes it.
fn deflate_row(mut row: Vec<f64>, previous_rows: &[f64]) -> Vec<f64> {
    let previous_rows = previous_rows.chunks(row.len());
    vector_f64::orthogonalize(&mut row, previous_rows);
    let norm = vector::dot_f64(&row, &row).sqrt().max(f64::MIN_POSITIVE);
    row.iter().map(|value| value / norm).collect()
}
