//! Block Lanczos with full reorthogonalization, for the leading eigenpairs of a positive
//! semidefinite operator `M` (Golub and Underwood, 1977, "The Block Lanczos Method for Computing
//! Eigenvalues").
//!
//! `Q` is the orthonormal Krylov basis, and the eigenpairs of `Qᵀ M Q` give the Ritz pairs. A basis
//! that reaches its size limit restarts from the leading Ritz vectors (Wu and Simon, 2000,
//! "Thick-Restart Lanczos Method for Large Symmetric Eigenvalue Problems").

use super::basis::Basis;
use super::block::{BLOCK_WIDTH, Block, SQUARE_LEN, compute_block_gram};
use crate::linalg::factorization::{self, Spectrum};
use crate::linalg::moments::sum_in_order;
use crate::runtime::memory::{self, AlignedBuffer};
use crate::runtime::{Context, Random};
use crate::simd::Float;
use crate::{Result, ensure};

/// The smallest attainable residual norm, relative to the largest eigenvalue.
const MIN_RELATIVE_RESIDUAL: f64 = 1e-13;

/// A symmetric matrix `M` that can be multiplied by a block.
pub trait SymmetricOperator<W> {
    /// Returns the number of rows and columns.
    fn dim(&self) -> usize;
    /// Returns the approximate cost of a product with one vector, in GEMM multiply-adds.
    fn estimate_cost(&self) -> f64;
    /// Returns `M block`.
    fn matmul(&self, context: &Context, block: &[W]) -> Result<Block<W>>;
}

/// Bounds on the residual norm of an eigenpair, relative to its eigenvalue.
#[derive(Debug, Clone, Copy)]
pub struct Tolerances {
    /// The initial bound.
    pub strict: f64,
    /// The bound that applies once convergence has proved slow, as on a flat spectrum.
    pub relaxed: f64,
}

/// The state at a convergence check, from which the next check estimates the convergence rate.
#[derive(Clone, Copy)]
struct ConvergenceCheck {
    n_matvecs: usize,
    relative_residual: f64,
}

/// Returns the leading `n_pairs` eigenpairs in the orthogonal complement of the rows of
/// `locked_vectors`. A residual norm below `noise_floor` is treated as rounding error.
pub fn run_lanczos<W: Float>(
    context: &Context,
    operator: &dyn SymmetricOperator<W>,
    n_pairs: usize,
    tolerances: Tolerances,
    locked_vectors: &[f64],
    noise_floor: f64,
    random: &mut Random,
) -> Result<Spectrum> {
    let mut basis = Basis::new(operator.dim(), locked_vectors)?;
    // `projections[j]` is block column `j` of `Qᵀ M Q`, down to the diagonal block.
    let mut projections = Vec::new();
    let mut residual =
        AlignedBuffer::zeroed(memory::checked_element_count(operator.dim(), BLOCK_WIDTH)?)?;
    let mut norm_estimate = 0.0_f64;
    let mut n_matvecs = 0;
    let min_basis_size = n_pairs + n_pairs / 2 + BLOCK_WIDTH;
    let mut next_check = min_basis_size;
    let mut previous_check = None;
    let restart_size = min_basis_size.next_multiple_of(BLOCK_WIDTH);
    // A restart costs extra products, so it is delayed until the cubic cost of the projected
    // eigenproblem exceeds the cost of those products.
    let mut max_basis_size = (2 * restart_size)
        .max(restart_size + 5 * BLOCK_WIDTH)
        .max((2.0 * operator.estimate_cost()).cbrt() as usize);
    let max_strict_matvecs = 3 * n_pairs + 12 * BLOCK_WIDTH;
    let mut first_coupled_block = 0;
    loop {
        basis.append_block(
            context,
            residual,
            16.0 * W::EPSILON * norm_estimate + noise_floor,
            random,
        )?;
        residual = operator.matmul(context, &basis.blocks[basis.blocks.len() - 1])?;
        // In exact arithmetic only the last two blocks have nonzero coefficients, except after a
        // restart. The second pass reorthogonalizes against all blocks.
        let mut projection = memory::zeroed(first_coupled_block * SQUARE_LEN)?;
        projection.extend(basis.orthogonalize(context, first_coupled_block, &mut residual)?);
        let projection =
            sum_in_order(vec![projection, basis.orthogonalize(context, 0, &mut residual)?]);
        norm_estimate = projection.iter().fold(norm_estimate, |max, value| max.max(value.abs()));
        ensure!(
            projection.iter().all(|value| value.is_finite()),
            "X is so large that its variances overflow: a Lanczos coefficient is not finite; \
             scale X"
        );
        projections.push(projection);
        let basis_size = basis.len();
        first_coupled_block = basis.blocks.len() - 1;
        n_matvecs += BLOCK_WIDTH;
        if n_matvecs < next_check && basis_size < max_basis_size.min(basis.capacity()) {
            continue;
        }
        let ritz = compute_ritz_pairs(context, &projections, basis_size, restart_size)?;
        let tolerance =
            if n_matvecs < max_strict_matvecs { tolerances.strict } else { tolerances.relaxed };
        let residual_ratio = if basis_size < basis.capacity() {
            let residual_gram = compute_block_gram(context, &residual)?;
            compute_max_residual_ratio::<W>(&ritz, n_pairs, &residual_gram, tolerance, noise_floor)
        } else {
            0.0
        };
        if residual_ratio <= 1.0 {
            let vectors = basis.combine_vectors(context, &ritz.vectors[..n_pairs * basis_size])?;
            return Ok(Spectrum { vectors, values: ritz.values[..n_pairs].to_vec() });
        }
        let check = ConvergenceCheck { n_matvecs, relative_residual: residual_ratio * tolerance };
        next_check = schedule_check(previous_check, check, residual_ratio);
        previous_check = Some(check);
        if basis_size >= max_basis_size {
            basis.restart(context, &ritz.vectors)?;
            projections = build_diagonal_projections(&ritz.values[..restart_size])?;
            first_coupled_block = 0;
            // The basis can eventually span the space, which guarantees termination.
            max_basis_size += BLOCK_WIDTH / 2;
        }
    }
}

/// Returns `n_matvecs` for the next convergence check. A check is expensive, so it is scheduled
/// shortly before the current convergence rate would reduce `residual_ratio` to 1.
fn schedule_check(
    previous: Option<ConvergenceCheck>,
    current: ConvergenceCheck,
    residual_ratio: f64,
) -> usize {
    let rate = previous.map_or(0.0, |previous| {
        (previous.relative_residual / current.relative_residual).ln()
            / (current.n_matvecs - previous.n_matvecs) as f64
    });
    let n_remaining =
        if rate > 0.0 { (0.8 * residual_ratio.ln() / rate) as usize } else { usize::MAX };
    current.n_matvecs + n_remaining.clamp(BLOCK_WIDTH, (current.n_matvecs / 2).max(BLOCK_WIDTH))
}

/// Returns all eigenvalues and the leading `n_vectors` eigenvectors of `Qᵀ M Q`.
fn compute_ritz_pairs(
    context: &Context,
    projections: &[Vec<f64>],
    basis_size: usize,
    n_vectors: usize,
) -> Result<Spectrum> {
    let mut projected = memory::zeroed::<f64>(basis_size * basis_size)?;
    for column in 0..basis_size {
        for row in 0..=column {
            let value = projections[column / BLOCK_WIDTH][row * BLOCK_WIDTH + column % BLOCK_WIDTH];
            projected[row * basis_size + column] = value;
            projected[column * basis_size + row] = value;
        }
    }
    context.run_detached(4 * basis_size.pow(3), move || {
        factorization::symmetric_eigen(&projected, basis_size, n_vectors)
    })
}

/// Returns the block columns of `diag(ritz_values)`, which is `Qᵀ M Q` after a restart.
fn build_diagonal_projections(ritz_values: &[f64]) -> Result<Vec<Vec<f64>>> {
    let block_columns = ritz_values.chunks(BLOCK_WIDTH).enumerate().map(|(block, values)| {
        let mut projection = memory::zeroed((block + 1) * SQUARE_LEN)?;
        projection[block * SQUARE_LEN..]
            .iter_mut()
            .step_by(BLOCK_WIDTH + 1)
            .zip(values)
            .for_each(|(out, &value)| *out = value);
        Ok(projection)
    });
    block_columns.collect()
}

/// Returns the largest ratio of a residual norm to its bound among the leading `n_pairs` Ritz
/// pairs.
///
/// With the residual block `R`, `residual_gram` is `RᵀR`. The residual of a Ritz vector is `R s`,
/// where `s` contains its coefficients for the last block.
fn compute_max_residual_ratio<W: Float>(
    ritz: &Spectrum,
    n_pairs: usize,
    residual_gram: &[f64],
    tolerance: f64,
    noise_floor: f64,
) -> f64 {
    let basis_size = ritz.values.len();
    let rounding_error = W::EPSILON.max(MIN_RELATIVE_RESIDUAL) * ritz.values[0];
    let ratios =
        ritz.vectors.chunks(basis_size).zip(&ritz.values[..n_pairs]).map(|(vector, value)| {
            let s = &vector[basis_size - BLOCK_WIDTH..];
            let squared_norm: f64 = (0..SQUARE_LEN)
                .map(|index| s[index / BLOCK_WIDTH] * residual_gram[index] * s[index % BLOCK_WIDTH])
                .sum();
            let bound = tolerance * value + rounding_error + noise_floor;
            squared_norm.max(0.0).sqrt() / bound.max(f64::MIN_POSITIVE)
        });
    ratios.fold(0.0, f64::max)
}
