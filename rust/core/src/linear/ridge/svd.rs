//! Minimum-norm least squares for possibly rank-deficient data, by an eigendecomposition of the
//! Gram matrix or an SVD of `A`. See [`super`] for the symbols.
//!
//! In the primal form, the rank is computed with every column scaled to unit norm, so that it does
//! not depend on the units of the features.

use super::normal_equations::solve_with_refinement;
use super::scaling::DiagonalScaling;
use super::uses_dual_form;
use crate::Result;
use crate::linalg::design_matrix::{DesignMatrix, LinearOperator};
use crate::linalg::factorization::{self, Spectrum};
use crate::linalg::vector::dot_f64;
use crate::linalg::vector_f64::{add_scaled, orthogonalize};
use crate::linear::solution::vecmat;
use crate::matrix::Row;
use crate::runtime::{Context, memory};
use crate::simd::Float;

/// The smallest relative singular value that a Gram matrix distinguishes from zero.
const GRAM_RESOLUTION: f64 = 1e-7;
/// The maximum ratio of the largest scatter to the median scatter for features with similar units.
const TYPICAL_SCATTER_RATIO: f64 = 1e4;
/// The maximum squared change of the predictions by the null space projection, relative to `|y|²`.
const NULL_SPACE_TOLERANCE: f64 = 1e-10;

/// The numerical rank and the singular values of the centered, weighted samples.
#[derive(Debug, Clone)]
pub struct RankInfo {
    /// The number of singular values above the cutoff.
    pub rank: usize,
    /// All singular values, in descending order.
    pub singular_values: Vec<f64>,
}

/// Returns the minimum-norm weights. Singular values below `cutoff` times the largest count as
/// zero.
pub fn solve_minimum_norm<T: Float>(
    context: &Context,
    design: &DesignMatrix<T>,
    y: &[f64],
    cutoff: f64,
) -> Result<(Vec<f64>, RankInfo)> {
    let is_dual = uses_dual_form(design);
    let n_targets = y.len() / design.x.n_rows();
    // In the dual form, scaling the features would change the solution, so the cutoff is reduced.
    let cutoff = if is_dual {
        cutoff / (design.compute_scatter_ratio(context)? / TYPICAL_SCATTER_RATIO).max(1.0).sqrt()
    } else {
        cutoff
    };
    let gram = design.compute_gram::<f64>(context, is_dual)?;
    let dim = gram.len().isqrt();
    let diagonal = match is_dual {
        // If every feature is constant, `gram` contains only the rounding error of the means.
        true if design.compute_origin_scatter(context)?.iter().all(|&sum| sum == 0.0) => {
            vec![0.0; dim]
        }
        true => Vec::from_iter(gram.iter().step_by(dim + 1).copied()),
        false => design.compute_scatter_from_gram(context, &gram)?,
    };
    let scaling = DiagonalScaling::new(&diagonal, !is_dual)?;
    let n_retained = scaling.n_retained();
    // The scaled matrix gives the solution, and the unscaled matrix gives the singular values.
    let spectra = context.map([true, false].into_iter(), |is_scaled| {
        if n_retained == 0 || (is_dual && !is_scaled) {
            return Ok(Spectrum { values: Vec::new(), vectors: Vec::new() });
        }
        let gram = memory::collect(gram.iter().copied())?;
        let gram = if is_scaled { scaling.scale_gram(gram) } else { gram };
        context.run_detached(4 * dim.pow(3), move || match is_scaled {
            true => factorization::symmetric_eigen(&gram, n_retained, n_retained),
            false => Ok(Spectrum {
                values: factorization::symmetric_eigenvalues(&gram, dim)?,
                vectors: Vec::new(),
            }),
        })
    })?;
    let Spectrum { values: eigenvalues, vectors: eigenvectors } = &spectra[0];
    let unscaled_eigenvalues = &spectra[usize::from(!is_dual)].values;
    let singular_values =
        Vec::from_iter((0..dim).map(|index| {
            unscaled_eigenvalues.get(index).map_or(0.0, |value| value.max(0.0).sqrt())
        }));
    // A sparse Gram matrix is centered after it is formed, so its error grows with the mean.
    let mean = if is_dual && design.x.is_sparse() { &design.origin[..] } else { &[] };
    let rounding_error = 8.0 * f64::EPSILON * design.total_weight * dot_f64(mean, mean);
    let squared_cutoff = cutoff.max(GRAM_RESOLUTION).powi(2);
    let rank = eigenvalues
        .partition_point(|&value| value > rounding_error.max(squared_cutoff * eigenvalues[0]));
    if cutoff < GRAM_RESOLUTION && rank < n_retained && !design.x.is_sparse() {
        let (weights, rank) = solve_svd(context, design, y, 0.0, cutoff)?;
        return Ok((weights, RankInfo { rank, singular_values }));
    }
    let apply_pseudoinverse = |rhs: &mut [f64]| {
        let basis = eigenvectors.chunks(n_retained).take(rank);
        let projections =
            Vec::from_iter(basis.clone().map(|vector| vecmat(vector, rhs, n_targets)));
        rhs.fill(0.0);
        for ((vector, projection), eigenvalue) in basis.zip(projections).zip(eigenvalues) {
            add_outer_product(vector, &projection, eigenvalue.recip(), rhs);
        }
    };
    let (mut weights, _) =
        solve_with_refinement(context, design, y, 0.0, &scaling, apply_pseudoinverse)?;
    if !is_dual {
        let null_vectors = &eigenvectors[rank * n_retained..];
        project_out_null_space(context, design, y, &scaling, null_vectors, &mut weights)?;
    }
    Ok((weights, RankInfo { rank, singular_values }))
}

/// Returns the weights and the rank from an SVD of a dense copy of `A`. This is the slowest and
/// most accurate solver.
pub fn solve_svd<T: Float>(
    context: &Context,
    design: &DesignMatrix<T>,
    y: &[f64],
    alpha: f64,
    cutoff: f64,
) -> Result<(Vec<f64>, usize)> {
    let n_samples = design.x.n_rows();
    let n_features = design.x.n_columns();
    let n_targets = y.len() / n_samples;
    let mut row_buffer = memory::zeroed::<f64>(n_features)?;
    let equilibrate = alpha == 0.0 && !uses_dual_form(design);
    let scaling = DiagonalScaling::new(&design.compute_origin_scatter(context)?, equilibrate)?;
    let n_retained = scaling.n_retained();
    let max_rank = n_retained.min(n_samples);
    let mut scaled_weights = memory::zeroed(memory::checked_element_count(n_retained, n_targets)?)?;
    if n_retained == 0 {
        return Ok((scaling.scatter_rows(&scaled_weights, n_targets)?, 0));
    }
    let mut matrix = memory::with_capacity(memory::checked_element_count(n_samples, n_retained)?)?;
    for sample in 0..n_samples {
        design.write_scaled_row(sample, 0..n_features, &mut row_buffer);
        matrix
            .extend(scaling.retained.iter().map(|&(feature, factor)| factor * row_buffer[feature]));
    }
    let cost = matrix.len().saturating_mul(8 * max_rank);
    let [left, right] = context.run_detached(cost, move || {
        factorization::svd_with_left_vectors(&matrix, (n_samples, n_retained), max_rank, max_rank)
    })?;
    let rounding_error = 8.0 * f64::EPSILON * (n_samples.max(n_retained) as f64).sqrt();
    let threshold = cutoff.max(rounding_error) * left.values[0];
    let rank = left.values.partition_point(|&value| value > threshold);
    let weighted_y = memory::collect(
        y.iter().enumerate().map(|(index, y)| y * design.sample_weights[index / n_targets].sqrt()),
    )?;
    let vector_pairs = left.vectors.chunks(n_samples).zip(right.vectors.chunks(n_retained));
    for ((left_vector, right_vector), singular_value) in vector_pairs.zip(&left.values[..rank]) {
        let projection = vecmat(left_vector, &weighted_y, n_targets);
        let factor = (singular_value + alpha / singular_value).recip();
        add_outer_product(right_vector, &projection, factor, &mut scaled_weights);
    }
    let mut weights = scaling.scatter_rows(&scaled_weights, n_targets)?;
    if equilibrate {
        let null_vectors = &right.vectors[rank * n_retained..];
        project_out_null_space(context, design, y, &scaling, null_vectors, &mut weights)?;
    }
    Ok((weights, rank))
}

/// Computes `matrix += factor * column rowᵀ`.
fn add_outer_product(column: &[f64], row: &[f64], factor: f64, matrix: &mut [f64]) {
    if let [scalar] = row {
        return add_scaled(&Row::Dense(column), factor * scalar, matrix);
    }
    for (out, value) in matrix.chunks_mut(row.len()).zip(column) {
        add_scaled(&Row::Dense(row), factor * value, out);
    }
}

/// Removes the components of `weights` along the `null_vectors` of the scaled features, which gives
/// the minimum norm in the original units. The weights of a target are left unchanged if its
/// predictions would change, which happens when features are only approximately collinear.
fn project_out_null_space<T: Float>(
    context: &Context,
    design: &DesignMatrix<T>,
    y: &[f64],
    scaling: &DiagonalScaling,
    null_vectors: &[f64],
    weights: &mut [f64],
) -> Result<()> {
    if null_vectors.is_empty() {
        return Ok(());
    }
    let n_targets = y.len() / design.x.n_rows();
    let mut basis = Vec::<Vec<f64>>::new();
    let mut weight_deltas = memory::zeroed(weights.len())?;
    let mut prediction_deltas = memory::zeroed(y.len())?;
    for vector in null_vectors.chunks(scaling.n_retained()) {
        context.check_interrupt()?;
        let mut vector = scaling.scatter_rows(vector, 1)?;
        // Gram-Schmidt, with one reorthogonalization.
        orthogonalize(&mut vector, basis.iter().chain(&basis).map(Vec::as_slice));
        let norm = dot_f64(&vector, &vector).sqrt();
        vector.iter_mut().for_each(|value| *value /= norm);
        add_outer_product(&vector, &vecmat(&vector, weights, n_targets), -1.0, &mut weight_deltas);
        basis.push(vector);
    }
    design.matmul(context, &weight_deltas, n_targets, &mut prediction_deltas)?;
    for target in 0..n_targets {
        let compute_squared_norm = |matrix: &[f64]| -> f64 {
            let terms = matrix[target..].iter().step_by(n_targets).zip(design.sample_weights);
            terms.map(|(value, weight)| weight * value * value).sum()
        };
        if compute_squared_norm(&prediction_deltas)
            <= NULL_SPACE_TOLERANCE * compute_squared_norm(y)
        {
            let terms = weights.iter_mut().zip(&weight_deltas).skip(target).step_by(n_targets);
            terms.for_each(|(weight, delta)| *weight += delta);
        }
    }
    Ok(())
}
