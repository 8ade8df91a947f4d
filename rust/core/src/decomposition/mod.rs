//! Truncated SVD for PCA and LSA, and [`fastica`].
//!
//! [`compute_svd`] finds the leading singular values and right singular vectors of an optionally
//! centered matrix `A`. `T` is the precision of the data, and `W` the working precision of
//! products.
//!
//! `full_svd` factorizes `A` itself. `gram` and `lanczos` find the eigenpairs of `AᵀA` or `AAᵀ`,
//! which is several times faster but squares the condition number. Their eigenvalues are therefore
//! compared with an estimate of the rounding error, and an inaccurate result is recomputed in `f64`
//! or with a more stable solver.

mod basis;
mod block;
mod centered;
mod components;
mod deflation;
pub mod fastica;
mod full_svd;
mod gram;
mod gram_spectrum;
mod lanczos;
mod operators;
mod solver_selection;

pub use centered::{CenteredMatrix, Centering};
pub use lanczos::Tolerances;
pub use solver_selection::Solver;

use crate::linalg::underflow;
use crate::matrix::{Csr, Matrix};
use crate::runtime::{Context, Random, memory};
use crate::simd::Float;
use crate::{Result, ensure};

/// The squared Lanczos residuals are fourth powers of the data, and underflow below this scale.
const MIN_LANCZOS_SCALE: f64 = 1e-50;

/// The parameters of [`compute_svd`].
#[derive(Debug, Clone, Copy)]
pub struct SvdSettings {
    /// The number of singular values.
    pub n_components: usize,
    /// If set, only the leading components that explain this fraction of the sum of squares must be
    /// accurate.
    pub variance_ratio: Option<f64>,
    /// The preferred solver. Another one is used if its result would be inaccurate.
    pub solver: Solver,
    /// The stopping criterion of Lanczos.
    pub tolerances: Tolerances,
    /// The seed of the starting block of Lanczos.
    pub seed: u64,
}

/// A truncated SVD without the left singular vectors.
pub struct Svd<T> {
    /// The singular values in descending order.
    pub singular_values: Vec<f64>,
    /// The right singular vectors as the columns of a row-major matrix. The element of largest
    /// magnitude in each is positive.
    pub right_vectors: Vec<T>,
    /// The squared Frobenius norm of `A`.
    pub sum_of_squares: f64,
}

/// Computes the truncated SVD of `a`.
pub fn compute_svd<T: Float>(
    context: &Context,
    a: &CenteredMatrix<T>,
    settings: SvdSettings,
) -> Result<Svd<T>> {
    let (n_rows, n_columns) = a.shape();
    ensure!(
        (1..=n_rows.min(n_columns)).contains(&settings.n_components),
        "n_components={} must be between 1 and min(n_samples={n_rows}, n_features={n_columns})",
        settings.n_components
    );
    underflow::check_matrix(&a.x, a.is_centered(), underflow::MIN_SCALE)?;
    let scale = underflow::compute_scale(&a.x, a.is_centered(), MIN_LANCZOS_SCALE);
    if 0.0 < scale && scale < MIN_LANCZOS_SCALE {
        return compute_rescaled_svd(context, a, scale, settings);
    }
    if let Some(values) = a.shift_full_columns(context)? {
        return solve_with_fallbacks(context, &a.with_values(context, &values)?, settings);
    }
    solve_with_fallbacks(context, a, settings)
}

/// Decomposes a copy of `a` that is divided by about `scale`, and scales the result back.
fn compute_rescaled_svd<T: Float>(
    context: &Context,
    a: &CenteredMatrix<T>,
    scale: f64,
    settings: SvdSettings,
) -> Result<Svd<T>> {
    // Division by a power of two is exact.
    let divisor = scale.log2().floor().exp2();
    let values = a.x.values().iter().map(|&value| T::from_f64(value.into() / divisor));
    let values = memory::collect(values)?;
    let mut svd = compute_svd(context, &a.with_values(context, &values)?, settings)?;
    svd.singular_values.iter_mut().for_each(|value| *value *= divisor);
    svd.sum_of_squares *= divisor * divisor;
    Ok(svd)
}

/// Tries the solvers from the fastest to the most accurate.
fn solve_with_fallbacks<T: Float>(
    context: &Context,
    a: &CenteredMatrix<T>,
    settings: SvdSettings,
) -> Result<Svd<T>> {
    let solver = solver_selection::select_solver(a, settings);
    if solver == Solver::FullSvd {
        return full_svd::solve(context, a, settings.n_components);
    }
    let (n_rows, n_columns) = a.shape();
    let needs_transpose = a.is_sparse() && n_rows < n_columns;
    let transpose = needs_transpose.then(|| Csr::from_transpose(context, &a.x)).transpose()?;
    let transpose = transpose.as_ref().map(Csr::view);
    if size_of::<T>() == 4
        && let Some(svd) = try_eigensolver::<T, f32>(context, a, transpose, solver, settings)?
    {
        return Ok(svd);
    }
    if let Some(svd) = try_eigensolver::<T, f64>(context, a, transpose, solver, settings)? {
        return Ok(svd);
    }
    // Lanczos on `A` can deflate a few dominant directions. In an explicit Gram matrix, their
    // rounding errors have already destroyed the small eigenvalues.
    if solver == Solver::Gram
        && solver_selection::estimate_lanczos_vectors(settings.n_components) < n_rows.min(n_columns)
        && let Some(svd) =
            try_eigensolver::<T, f64>(context, a, transpose, Solver::Lanczos, settings)?
    {
        return Ok(svd);
    }
    full_svd::solve(context, a, settings.n_components)
}

/// Runs [`Solver::Gram`] or [`Solver::Lanczos`] in `W`. Returns `None` if the result is inaccurate.
///
/// `transpose` is `Xᵀ` if `X` is sparse and has more columns than rows.
fn try_eigensolver<T: Float, W: Float>(
    context: &Context,
    a: &CenteredMatrix<T>,
    transpose: Option<Matrix<T>>,
    solver: Solver,
    settings: SvdSettings,
) -> Result<Option<Svd<T>>> {
    let random = &mut Random::new(settings.seed);
    let result = match solver {
        Solver::Gram => gram::solve::<T, W>(context, a, settings.n_components, random)?,
        _ => operators::solve::<T, W>(context, a, transpose, settings, random)?,
    };
    let Some(result) = result else { return Ok(None) };
    let is_accepted = if size_of::<W>() == 4 {
        result.is_accurate_in_f32(a, settings.variance_ratio)
    } else {
        result.is_accurate_in_f64(a, settings.variance_ratio)
            || !solver_selection::is_full_svd_feasible(a)
    };
    is_accepted.then(|| result.into_svd::<T, W>(context, a, transpose, random)).transpose()
}
