//! Solves `(G + alpha I) z = rhs` by Cholesky factorization, where `G` is the smaller Gram matrix.
//!
//! Iterative refinement computes the residuals from the samples instead of from `G`, which recovers
//! the precision that forming `G` loses.

use std::ops::Range;

use super::scaling::DiagonalScaling;
use super::{svd, uses_dual_form};
use crate::Result;
use crate::linalg::design_matrix::{DesignMatrix, LinearOperator};
use crate::linalg::factorization::Cholesky;
use crate::linalg::vector::dot_f64;
use crate::linalg::vector_f64::add_scaled;
use crate::matrix::Row;
use crate::runtime::{Context, memory};
use crate::simd::Float;

const MAX_REFINEMENTS: usize = 8;
/// Refinement stops if a correction is not at least this many times smaller than the previous one.
const MIN_REFINEMENT_REDUCTION: f64 = 4.0;
/// The maximum relative norm of the last correction for which a stopped refinement has converged.
const REFINEMENT_TOLERANCE: f64 = 1e-7;
/// The maximum size of a dense copy of a sparse matrix, which takes 32 MB.
const MAX_SPARSE_SVD_ELEMENTS: usize = 1 << 22;
/// The diagonal entries for which a Gram matrix in `f32` neither underflows nor overflows.
const F32_DIAGONAL_RANGE: Range<f64> = 1e-20..1e30;
/// The minimum pivot, as a multiple of the machine epsilon. Rounding error dominates smaller ones.
const MIN_PIVOT_EPSILONS: f64 = 1e3;

/// Returns the weights for `alpha > 0`, or `None` for a large, ill-conditioned sparse matrix.
pub fn solve_penalized<T: Float>(
    context: &Context,
    design: &DesignMatrix<T>,
    y: &[f64],
    alpha: f64,
) -> Result<Option<Vec<f64>>> {
    if size_of::<T>() == 4
        && !design.x.is_sparse()
        && let Some(weights) = solve_cholesky::<T, T>(context, design, y, alpha)?
    {
        return Ok(Some(weights));
    }
    // If `alpha` is below the rounding error, preconditioned conjugate gradient fits `y` but does
    // not give the minimum-norm weights.
    let n_elements = design.x.n_rows().saturating_mul(design.x.n_columns());
    let allows_svd = !design.x.is_sparse() || n_elements <= MAX_SPARSE_SVD_ELEMENTS;
    match solve_cholesky::<T, f64>(context, design, y, alpha)? {
        None if allows_svd => Ok(Some(svd::solve_svd(context, design, y, alpha, 0.0)?.0)),
        weights => Ok(weights),
    }
}

/// Returns the weights, or `None` if a Gram matrix in the precision `W` is too inaccurate.
fn solve_cholesky<T: Float, W: Float>(
    context: &Context,
    design: &DesignMatrix<T>,
    y: &[f64],
    alpha: f64,
) -> Result<Option<Vec<f64>>> {
    let is_dual = uses_dual_form(design);
    let mut gram = design.compute_gram::<W>(context, is_dual)?;
    let dim = gram.len().isqrt();
    if is_dual {
        let trace: f64 = gram.iter().step_by(dim + 1).sum();
        set_intercept_eigenvalue(design, &mut gram, trace / dim as f64)?;
    }
    let Some((scaling, cholesky)) = factorize_gram::<W>(context, gram, alpha)? else {
        return Ok(None);
    };
    let (weights, converged) =
        solve_with_refinement(context, design, y, alpha, &scaling, |rhs| cholesky.solve(rhs))?;
    Ok(converged.then_some(weights))
}

/// Factorizes `gram + alpha I` after scaling it to a unit diagonal. Returns `None` if the precision
/// `W` in which `gram` was computed is insufficient.
pub fn factorize_gram<W: Float>(
    context: &Context,
    mut gram: Vec<f64>,
    alpha: f64,
) -> Result<Option<(DiagonalScaling, Cholesky)>> {
    let stride = gram.len().isqrt() + 1;
    let mut diagonal = Vec::from_iter(gram.iter().step_by(stride).copied());
    let is_in_range =
        diagonal.iter().all(|entry| *entry == 0.0 || F32_DIAGONAL_RANGE.contains(entry));
    if size_of::<W>() == 4 && !(is_in_range && diagonal.iter().any(|&entry| entry > 0.0)) {
        return Ok(None);
    }
    for (entry, gram_entry) in diagonal.iter_mut().zip(gram.iter_mut().step_by(stride)) {
        *entry += alpha;
        *gram_entry = *entry;
    }
    let scaling = DiagonalScaling::new(&diagonal, true)?;
    let scaled_gram = scaling.scale_gram(gram);
    let dim = scaling.n_retained();
    let cholesky = context.run_detached(dim.pow(3) / 3, move || {
        Cholesky::new(&scaled_gram, dim, MIN_PIVOT_EPSILONS * W::EPSILON)
    })?;
    Ok(cholesky.map(|cholesky| (scaling, cholesky)))
}

/// Replaces the zero eigenvalue that centering gives the dual Gram matrix with `eigenvalue`. The
/// centered targets are orthogonal to its eigenvector, so the solution is unchanged.
pub fn set_intercept_eigenvalue<T: Float>(
    design: &DesignMatrix<T>,
    gram: &mut [f64],
    eigenvalue: f64,
) -> Result<()> {
    if !design.origin.is_empty() {
        let eigenvector = memory::collect(
            design.sample_weights.iter().map(|weight| (weight / design.total_weight).sqrt()),
        )?;
        for (row, component) in gram.chunks_mut(eigenvector.len()).zip(&eigenvector) {
            add_scaled(&Row::Dense(&eigenvector), eigenvalue * component, row);
        }
    }
    Ok(())
}

/// Returns the weights, and whether iterative refinement converged. `apply_inverse` multiplies its
/// argument by an approximate inverse of the scaled normal equations.
pub fn solve_with_refinement<T: Float>(
    context: &Context,
    design: &DesignMatrix<T>,
    y: &[f64],
    alpha: f64,
    scaling: &DiagonalScaling,
    apply_inverse: impl Fn(&mut [f64]),
) -> Result<(Vec<f64>, bool)> {
    let is_dual = uses_dual_form(design);
    let n_targets = y.len() / design.x.n_rows();
    let sample_factors = memory::collect(
        design.sample_weights.iter().map(|&weight| if is_dual { weight.sqrt() } else { weight }),
    )?;
    let apply_sample_factors = |matrix: &mut [f64]| {
        for (row, factor) in matrix.chunks_mut(n_targets).zip(&sample_factors) {
            row.iter_mut().for_each(|value| *value *= factor);
        }
    };
    let allocate_rows =
        |n_rows| memory::zeroed::<f64>(memory::checked_element_count(n_rows, n_targets)?);
    let mut weights = allocate_rows(design.x.n_columns())?;
    let mut transpose_product = allocate_rows(design.x.n_columns())?;
    let mut unknowns = allocate_rows(scaling.original_dim)?;
    let mut residuals = allocate_rows(design.x.n_rows())?;
    let mut solution_norm = 0.0;
    let mut previous_norm = 0.0;
    for iteration in 0..=MAX_REFINEMENTS {
        if iteration > 0 {
            design.matmul(context, &weights, n_targets, &mut residuals)?;
        }
        residuals.iter_mut().zip(y).for_each(|(residual, y)| *residual = y - *residual);
        apply_sample_factors(&mut residuals);
        if !is_dual {
            design.transpose_matmul(context, &mut residuals, n_targets, &mut transpose_product)?;
        }
        let rhs = if is_dual { &mut residuals } else { &mut transpose_product };
        add_scaled(&Row::Dense(&unknowns), -alpha, rhs);
        let mut scaled_correction = scaling.gather_rows(rhs, n_targets)?;
        if !scaled_correction.is_empty() {
            apply_inverse(&mut scaled_correction);
        }
        let norm = dot_f64(&scaled_correction, &scaled_correction).sqrt();
        let mut correction = scaling.scatter_rows(&scaled_correction, n_targets)?;
        add_scaled(&Row::Dense(&correction), 1.0, &mut unknowns);
        if is_dual {
            apply_sample_factors(&mut correction);
            design.transpose_matmul(context, &mut correction, n_targets, &mut transpose_product)?;
        }
        let weight_correction = if is_dual { &transpose_product } else { &correction };
        add_scaled(&Row::Dense(weight_correction), 1.0, &mut weights);
        if iteration == 0 {
            solution_norm = norm;
        }
        // Convergence is linear, so the next correction is smaller by the same ratio.
        let predicted_norm = norm / previous_norm * norm;
        if norm == 0.0 || (iteration > 0 && predicted_norm <= 4.0 * T::EPSILON * solution_norm) {
            return Ok((weights, true));
        }
        if iteration > 0 && norm > previous_norm / MIN_REFINEMENT_REDUCTION {
            break;
        }
        previous_norm = norm;
    }
    Ok((weights, previous_norm <= REFINEMENT_TOLERANCE * solution_norm))
}
