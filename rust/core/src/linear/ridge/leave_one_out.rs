//! Leave-one-out residuals of ridge regression, in closed form. See [`super`] for the symbols.
//!
//! In the primal form, the residual of sample `i` is `(y_i - prediction_i) / (1 - leverage_i)`. In
//! the dual form it is `(M y)_i / M_ii`, where `M = (AAᵀ + alpha I)⁻¹`.
//!
//! Rifkin and Lippert (2007), "Notes on regularized least squares".

use super::normal_equations::set_intercept_eigenvalue;
use super::scaling::DiagonalScaling;
use super::{CenteredProblem, RegressionProblem, uses_dual_form};
use crate::linalg::design_matrix::{DesignMatrix, LinearOperator};
use crate::linalg::factorization::{self, Cholesky, Spectrum};
use crate::linalg::gemm::Panels;
use crate::linear::column_reduction::ColumnReduction;
use crate::linear::solution::{create_overflow_error, vecmat};
use crate::matrix::chunk_ranges;
use crate::runtime::{Context, memory};
use crate::simd::Float;
use crate::{Result, ensure};

/// The eigendecomposition of a larger Gram matrix takes tens of gigabytes and hours.
const MAX_GRAM_DIM: usize = 20_000;
/// Up to this many Cholesky factorizations cost less than one eigendecomposition.
const MAX_CHOLESKY_ALPHAS: usize = 12;
/// The maximum total size of the Gram matrices that are factorized concurrently. Each factorization
/// allocates three matrices of that size.
const MAX_CONCURRENT_ELEMENTS: usize = 1 << 28;
/// The minimum Cholesky pivot, relative to the intercept eigenvalue divided by `n_samples`.
const MIN_RELATIVE_PIVOT: f64 = 1e-9;
/// An eigenvalue that is this many times smaller than the largest still has five correct digits.
const MAX_CONDITION_NUMBER: f64 = 1e11;
/// Below this ratio of the largest to the median scatter, the features are considered well scaled.
const MAX_SCATTER_RATIO: f64 = 1e8;
const BLOCK_ROWS: usize = 48;

/// Computes the leave-one-out residuals, of shape `(n_samples, n_targets, n_alphas)`. Each is
/// multiplied by the square root of its sample weight.
pub fn compute_leave_one_out_residuals<T: Float>(
    context: &Context,
    problem: &RegressionProblem<T>,
    alphas: &[f64],
) -> Result<Vec<f64>> {
    let reduction = ColumnReduction::new(context, problem.x)?;
    let CenteredProblem { design, mut y, y_means } = problem.center(context, reduction.view())?;
    let is_dual = uses_dual_form(&design);
    let n_targets = y_means.len();
    let n_alphas = alphas.len();
    let dim = design.x.n_rows().min(design.x.n_columns());
    ensure!(
        dim <= MAX_GRAM_DIM,
        "X has shape ({}, {}), but leave-one-out cross-validation requires n_samples or n_features \
         to be at most {MAX_GRAM_DIM}; pass cv=5",
        problem.x.n_rows(),
        problem.x.n_columns()
    );
    ensure!(
        n_alphas > 0 && alphas.iter().all(|&alpha| alpha > 0.0),
        "alphas must be positive and non-empty, but got {alphas:?}"
    );
    let mut gram = design.compute_gram::<f64>(context, is_dual)?;
    // As the largest eigenvalue, the intercept's is at a known index and can be excluded exactly.
    let trace: f64 = gram.iter().step_by(dim + 1).sum();
    let intercept_eigenvalue = if trace > 0.0 { 2.0 * trace } else { 1.0 };
    if is_dual {
        set_intercept_eigenvalue(&design, &mut gram, intercept_eigenvalue)?;
    }
    for (index, y) in y.iter_mut().enumerate() {
        *y *= design.sample_weights[index / n_targets].sqrt();
    }
    if is_dual
        && n_alphas <= MAX_CHOLESKY_ALPHAS
        && let Some(residuals) =
            compute_from_cholesky(context, &design, &gram, intercept_eigenvalue, &y, alphas)?
    {
        return Ok(residuals);
    }
    let compute_spectrum = |gram: Vec<f64>| {
        context
            .run_detached(4 * dim.pow(3), move || factorization::symmetric_eigen(&gram, dim, dim))
    };
    if is_dual {
        let spectrum = compute_spectrum(gram)?;
        let min_alpha = alphas.iter().copied().fold(f64::INFINITY, f64::min);
        let median_eigenvalue = spectrum.values[dim / 2] + min_alpha;
        let is_well_conditioned = median_eigenvalue * MAX_CONDITION_NUMBER >= spectrum.values[0];
        if !is_well_conditioned {
            let ratio = design.compute_scatter_ratio(context)?;
            ensure!(
                ratio < MAX_SCATTER_RATIO,
                "the largest sum of squares of a feature of X is {ratio:.1e} times the median, but \
                 leave-one-out cross-validation requires a ratio below {MAX_SCATTER_RATIO:e}; \
                 scale X, or pass cv=5"
            );
        }
        return compute_from_spectrum(context, &design, &spectrum, &y, alphas);
    }
    let scatter = design.compute_scatter_from_gram(context, &gram)?;
    if scatter.iter().all(|&sum| sum == 0.0 || sum * MAX_CONDITION_NUMBER >= trace) {
        return compute_from_spectrum(context, &design, &compute_spectrum(gram)?, &y, alphas);
    }
    // Rounding error would dominate the small features, so each alpha's matrix is equilibrated.
    let mut residuals = memory::zeroed::<f64>(memory::checked_element_count(y.len(), n_alphas)?)?;
    for (index, alpha) in alphas.iter().enumerate() {
        let diagonal = Vec::from_iter(scatter.iter().map(|sum| sum + alpha));
        let mut matrix = memory::collect(gram.iter().copied())?;
        matrix.iter_mut().step_by(dim + 1).zip(&diagonal).for_each(|(out, &entry)| *out = entry);
        let scaling = DiagonalScaling::new(&diagonal, true)?;
        let mut spectrum = compute_spectrum(scaling.scale_gram(matrix))?;
        let components = spectrum.vectors.iter_mut().zip(scaling.retained.iter().cycle());
        components.for_each(|(component, (_, factor))| *component *= factor);
        let alpha_residuals = compute_from_spectrum(context, &design, &spectrum, &y, &[0.0])?;
        let outputs = residuals[index..].iter_mut().step_by(n_alphas);
        outputs.zip(alpha_residuals).for_each(|(out, residual)| *out = residual);
    }
    Ok(residuals)
}

/// The buffers of one thread. Each has [`BLOCK_ROWS`] rows.
struct Scratch {
    samples: Vec<f64>,
    /// The samples in the basis of the eigenvectors.
    rotated: Vec<f64>,
    /// The predictions, or `M y` in the dual form.
    predictions: Vec<f64>,
    /// The leverages, or `M_ii` in the dual form.
    leverages: Vec<f64>,
}

/// Computes the residuals, where `Σ v vᵀ / (eigenvalue + alpha)` over `spectrum` is the inverse of
/// the normal equations. `y` is already multiplied by the square roots of the sample weights.
fn compute_from_spectrum<T: Float>(
    context: &Context,
    design: &DesignMatrix<T>,
    spectrum: &Spectrum,
    y: &[f64],
    alphas: &[f64],
) -> Result<Vec<f64>> {
    let Spectrum { values: eigenvalues, vectors: eigenvectors } = spectrum;
    let n_samples = design.x.n_rows();
    let n_targets = y.len() / n_samples;
    let n_alphas = alphas.len();
    let dim = eigenvalues.len();
    let is_dual = uses_dual_form(design);
    let n_intercept_vectors = usize::from(is_dual && !design.origin.is_empty());
    let invert_eigenvalue = |index: usize, alpha_index: usize| {
        let is_included = index >= n_intercept_vectors
            && (is_dual || eigenvalues[index] > 4.0 * f64::EPSILON * eigenvalues[0]);
        if is_included { (eigenvalues[index].max(0.0) + alphas[alpha_index]).recip() } else { 0.0 }
    };
    let mut primal_rhs = Vec::new();
    if !is_dual {
        primal_rhs = memory::zeroed(memory::checked_element_count(dim, n_targets)?)?;
        let mut weighted_y = memory::collect(
            (y.iter().enumerate())
                .map(|(index, y)| y * design.sample_weights[index / n_targets].sqrt()),
        )?;
        design.transpose_matmul(context, &mut weighted_y, n_targets, &mut primal_rhs)?;
    }
    let rhs = if is_dual { y } else { &primal_rhs };
    let projections =
        context.map(eigenvectors.chunks(dim), |vector| Ok(vecmat(vector, rhs, n_targets)))?;
    let n_fits = memory::checked_element_count(n_targets, n_alphas)?;
    let coefficients = Panels::from_fn(dim, n_fits, |index, fit| {
        projections[index][fit / n_alphas] * invert_eigenvalue(index, fit % n_alphas)
    })?;
    let inverse_eigenvalues = Panels::from_fn(dim, n_alphas, invert_eigenvalue)?;
    let rotation = (!is_dual)
        .then(|| Panels::from_fn(dim, dim, |feature, index| eigenvectors[index * dim + feature]))
        .transpose()?;
    let rotated_stride = rotation.as_ref().map_or(dim, Panels::width);
    let mut residuals = memory::zeroed::<f64>(memory::checked_element_count(n_samples, n_fits)?)?;
    let mut scratch = Vec::from_iter((0..context.n_threads()).map(|_| Scratch {
        samples: vec![0.0; BLOCK_ROWS * dim],
        rotated: vec![0.0; BLOCK_ROWS * rotated_stride],
        predictions: vec![0.0; BLOCK_ROWS * coefficients.width()],
        leverages: vec![0.0; BLOCK_ROWS * inverse_eigenvalues.width()],
    }));
    let blocks = chunk_ranges(n_samples, BLOCK_ROWS).zip(residuals.chunks_mut(BLOCK_ROWS * n_fits));
    context.for_each_with(&mut scratch, blocks, |scratch, (rows, out)| {
        let Scratch { samples, rotated, predictions, leverages } = scratch;
        let matmul = |lhs: &[f64], stride: usize, rhs: &Panels<f64>, out: &mut [f64]| {
            rhs.multiply(&Vec::from_iter(lhs.chunks(stride).take(rows.len())), out);
        };
        if let Some(rotation) = &rotation {
            for (row, out) in rows.clone().zip(samples.chunks_mut(dim)) {
                design.write_scaled_row(row, 0..dim, out);
            }
            matmul(samples, dim, rotation, rotated);
        } else {
            for (index, vector) in eigenvectors.chunks(dim).enumerate() {
                let column = rotated[index..].iter_mut().step_by(rotated_stride);
                column.zip(&vector[rows.clone()]).for_each(|(out, &value)| *out = value);
            }
        }
        matmul(rotated, rotated_stride, &coefficients, predictions);
        rotated.iter_mut().for_each(|value| *value *= *value);
        matmul(rotated, rotated_stride, &inverse_eigenvalues, leverages);
        for (position, (row, out)) in rows.zip(out.chunks_mut(n_fits)).enumerate() {
            let predictions = &predictions[position * coefficients.width()..];
            let leverages = &leverages[position * inverse_eigenvalues.width()..];
            let intercept_leverage = compute_intercept_leverage(design, row);
            for (fit, out) in out.iter_mut().enumerate() {
                let leverage = leverages[fit % n_alphas];
                *out = if is_dual {
                    predictions[fit] / leverage
                } else {
                    (y[row * n_targets + fit / n_alphas] - predictions[fit])
                        / (1.0 - intercept_leverage - leverage).max(f64::EPSILON)
                };
            }
        }
        Ok(())
    })?;
    let is_finite = residuals.iter().all(|residual| residual.is_finite());
    if is_finite { Ok(residuals) } else { Err(create_overflow_error()) }
}

/// Computes the residuals in the dual form, with one Cholesky factorization per alpha. Returns
/// `None` if a matrix is nearly singular.
fn compute_from_cholesky<T: Float>(
    context: &Context,
    design: &DesignMatrix<T>,
    gram: &[f64],
    intercept_eigenvalue: f64,
    y: &[f64],
    alphas: &[f64],
) -> Result<Option<Vec<f64>>> {
    let n_samples = design.x.n_rows();
    let n_targets = y.len() / n_samples;
    let min_pivot = MIN_RELATIVE_PIVOT * intercept_eigenvalue / n_samples as f64;
    let mut residuals =
        memory::zeroed::<f64>(memory::checked_element_count(y.len(), alphas.len())?)?;
    let n_workers = (MAX_CONCURRENT_ELEMENTS / gram.len()).clamp(1, context.n_threads());
    let solutions = context.map_with(&mut vec![(); n_workers], alphas.iter(), |(), &alpha| {
        let mut matrix = memory::collect(gram.iter().copied())?;
        let mut dual_coefficients = memory::collect(y.iter().copied())?;
        matrix.iter_mut().step_by(n_samples + 1).for_each(|entry| *entry += alpha);
        context.run_detached(n_samples.pow(3), move || {
            let Some(cholesky) = Cholesky::new(&matrix, n_samples, min_pivot)? else {
                return Ok(None);
            };
            drop(matrix);
            cholesky.solve(&mut dual_coefficients);
            Ok(Some((dual_coefficients, cholesky.compute_inverse_diagonal()?)))
        })
    })?;
    for (alpha_index, (solution, alpha)) in solutions.into_iter().zip(alphas).enumerate() {
        let Some((dual_coefficients, inverse_diagonal)) = solution else { return Ok(None) };
        let outputs = residuals[alpha_index..].iter_mut().step_by(alphas.len());
        for (index, (residual, coefficient)) in outputs.zip(dual_coefficients).enumerate() {
            let sample = index / n_targets;
            let intercept_term =
                compute_intercept_leverage(design, sample) / (intercept_eigenvalue + alpha);
            *residual = coefficient / (inverse_diagonal[sample] - intercept_term);
        }
    }
    Ok(residuals.iter().all(|residual| residual.is_finite()).then_some(residuals))
}

/// Returns the contribution of the intercept to the leverage of `sample`.
fn compute_intercept_leverage<T: Float>(design: &DesignMatrix<T>, sample: usize) -> f64 {
    if design.origin.is_empty() { 0.0 } else { design.sample_weights[sample] / design.total_weight }
}
