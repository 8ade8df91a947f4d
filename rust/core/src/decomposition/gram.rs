//! Eigendecomposition of the explicit Gram matrix, the smaller of `AᵀA` and `AAᵀ`. The rows are
//! centered while they are packed.

use super::CenteredMatrix;
use super::block::convert_precision;
use super::deflation::find_leading_eigenpairs;
use super::gram_spectrum::{F32_SAFE_RANGE, GramSpectrum, MIN_EIGENVALUE_RATIO_F32};
use super::lanczos::Tolerances;
use super::operators::ExplicitMatrix;
use crate::Result;
use crate::linalg::factorization::{self, Spectrum};
use crate::linalg::gram::{BLOCK_DEPTH, compute_dense_gram};
use crate::linalg::vector::dot_f64;
use crate::runtime::{Context, Random};
use crate::simd::Float;

const TOLERANCES_F32: Tolerances = Tolerances { strict: 1e-5, relaxed: 2e-4 };
const TOLERANCES_F64: Tolerances = Tolerances { strict: 1e-11, relaxed: 1e-5 };

/// Returns the leading `n_components` eigenpairs, or `None` if the products are outside the range
/// of `W`.
pub fn solve<T: Float, W: Float>(
    context: &Context,
    a: &CenteredMatrix<T>,
    n_components: usize,
    random: &mut Random,
) -> Result<Option<GramSpectrum>> {
    let (n_rows, n_columns) = a.shape();
    let dim = n_rows.min(n_columns);
    let has_left_vectors = n_rows < n_columns;
    let gram = compute_gram::<T, W>(context, a)?;
    let diagonal = gram.iter().step_by(dim + 1).copied();
    let trace = diagonal.clone().sum::<f64>();
    if size_of::<W>() == 4 && !F32_SAFE_RANGE.contains(&trace) {
        return Ok(None);
    }
    let max_diagonal = diagonal.clone().fold(0.0, f64::max);
    let n_zero_columns =
        if has_left_vectors { 0 } else { diagonal.filter(|&value| value == 0.0).count() };
    // The rounding error of an element is a few ε times the diagonal, and averages out over blocks.
    let n_blocks = n_rows.max(n_columns).div_ceil(BLOCK_DEPTH);
    let min_f32_eigenvalue = 0.05 * max_diagonal / (n_blocks as f64).sqrt().min(30.0);
    let is_lanczos_faster = 4 * n_components + 160 < dim;
    let mut spectrum = if is_lanczos_faster {
        solve_with_lanczos::<T, W>(context, &gram, dim, n_components, random)?
    } else {
        context.run_detached(4 * dim.pow(3), move || {
            factorization::symmetric_eigen(&gram, dim, n_components)
        })?
    };
    spectrum.values.truncate(n_components);
    let error_scale = spectrum.values[0];
    Ok(Some(GramSpectrum {
        spectrum,
        has_left_vectors,
        trace,
        error_scale,
        min_f32_eigenvalue,
        n_zero_columns,
    }))
}

/// Returns the smaller of `AᵀA` and `AAᵀ`.
fn compute_gram<T: Float, W: Float>(context: &Context, a: &CenteredMatrix<T>) -> Result<Vec<f64>> {
    let (n_rows, n_columns) = a.shape();
    if n_rows >= n_columns {
        return compute_dense_gram::<W>(context, n_rows, n_columns, |rows, panels, buffer| {
            for (panel_row, row) in rows.enumerate() {
                a.write_row(row, buffer);
                panels.set_row(panel_row, buffer);
            }
        });
    }
    // `select_solver` uses Lanczos for a sparse matrix of this shape, so `a` is dense.
    compute_dense_gram::<W>(context, n_columns, n_rows, |columns, panels, buffer| {
        let buffer = &mut buffer[..columns.len()];
        for row in 0..n_rows {
            a.write_row_slice(row, columns.clone(), buffer);
            panels.set_column(row, buffer);
        }
    })
}

/// Returns the leading `n_pairs` eigenpairs of `gram`.
fn solve_with_lanczos<T: Float, W: Float>(
    context: &Context,
    gram: &[f64],
    dim: usize,
    n_pairs: usize,
    random: &mut Random,
) -> Result<Spectrum> {
    let tolerances = if size_of::<T>() == 4 { TOLERANCES_F32 } else { TOLERANCES_F64 };
    // `f32` suffices for a flat spectrum, which also converges most slowly. The largest eigenvalue
    // is at most the Frobenius norm, and a requested eigenvalue is rarely below the mean.
    let mean_eigenvalue = gram.iter().step_by(dim + 1).sum::<f64>() / dim as f64;
    if size_of::<W>() == 4
        && mean_eigenvalue >= MIN_EIGENVALUE_RATIO_F32 * dot_f64(gram, gram).sqrt()
    {
        let operator = ExplicitMatrix::<W> { values: &convert_precision(gram)?, dim };
        let (spectrum, _) =
            find_leading_eigenpairs(context, &operator, n_pairs, tolerances, false, random)?;
        if spectrum.values[n_pairs - 1] >= MIN_EIGENVALUE_RATIO_F32 * spectrum.values[0] {
            return Ok(spectrum);
        }
    }
    let operator = ExplicitMatrix { values: gram, dim };
    Ok(find_leading_eigenpairs(context, &operator, n_pairs, tolerances, false, random)?.0)
}
