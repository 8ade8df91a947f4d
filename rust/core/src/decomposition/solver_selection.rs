//! Selection of the SVD solver from the shape and the sparsity of the matrix.

use super::{CenteredMatrix, SvdSettings};
use crate::simd::Float;

/// The maximum number of elements in a dense matrix that is formed from sparse input.
const MAX_DENSE_ELEMENTS: usize = 1 << 24;
/// The cost of one Lanczos vector for each dense element, in GEMM multiply-adds. Products with a
/// thin block run at a third of the speed of GEMM.
const LANCZOS_DENSE_COST: f64 = 4.0;
/// The cost of one Lanczos vector for each stored sparse value.
const LANCZOS_SPARSE_COST: f64 = 12.0;
/// The cost of orthogonalizing one Lanczos vector, for each element of the basis.
const ORTHOGONALIZATION_COST: f64 = 8.0;

/// An SVD algorithm.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Solver {
    /// The fastest solver that is accurate.
    Auto,
    /// QR factorization followed by a dense SVD.
    FullSvd,
    /// Eigendecomposition of the explicit Gram matrix.
    Gram,
    /// Block Lanczos on the implicit Gram matrix.
    Lanczos,
}

/// Returns the approximate number of Lanczos vectors for a slowly decaying spectrum.
pub fn estimate_lanczos_vectors(n_components: usize) -> usize {
    4 * n_components + 250
}

/// Returns whether `a` is dense, or its dense `R` factor is small enough to allocate.
pub fn is_full_svd_feasible<T: Float>(a: &CenteredMatrix<T>) -> bool {
    let (n_rows, n_columns) = a.shape();
    !a.is_sparse() || n_rows.min(n_columns) * n_columns <= MAX_DENSE_ELEMENTS
}

/// Returns the first solver to try, which is never [`Solver::Auto`].
pub fn select_solver<T: Float>(a: &CenteredMatrix<T>, settings: SvdSettings) -> Solver {
    let (n_rows, n_columns) = a.shape();
    if a.is_sparse() && (n_columns > n_rows || n_columns.pow(2) > MAX_DENSE_ELEMENTS) {
        let can_densify = is_full_svd_feasible(a) && a.nnz() * 10 > n_rows * n_columns;
        return if can_densify && settings.solver == Solver::FullSvd {
            Solver::FullSvd
        } else {
            Solver::Lanczos
        };
    }
    if settings.solver != Solver::Auto {
        return settings.solver;
    }
    let min_dim = n_rows.min(n_columns) as f64;
    let max_dim = n_rows.max(n_columns) as f64;
    let n_vectors = estimate_lanczos_vectors(settings.n_components) as f64;
    let cost_per_value = if a.is_sparse() { LANCZOS_SPARSE_COST } else { LANCZOS_DENSE_COST };
    let lanczos_cost = n_vectors
        * (cost_per_value * a.nnz() as f64 + ORTHOGONALIZATION_COST * n_vectors * n_columns as f64);
    let gram_cost = min_dim * min_dim * max_dim / 2.0;
    if n_vectors < min_dim && lanczos_cost < gram_cost {
        return Solver::Lanczos;
    }
    // The last singular values of a nearly square matrix are too small for the Gram matrix.
    let needs_small_values = settings.n_components as f64 >= 0.98 * min_dim
        && max_dim < 1.1 * min_dim
        && settings.variance_ratio.is_none();
    if needs_small_values && size_of::<T>() == 8 { Solver::FullSvd } else { Solver::Gram }
}
