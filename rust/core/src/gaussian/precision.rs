//! The Cholesky factor of a precision matrix: for the covariance `Σ = L Lᵀ`, the upper triangular
//! `U = L⁻ᵀ`, for which `U Uᵀ = Σ⁻¹`.

use crate::linalg::vector::dot_f64;
use crate::runtime::{Context, memory};
use crate::{Result, ensure};

/// The lower bound on a feature's conditional variance, as a fraction of its marginal variance.
const MIN_RELATIVE_VARIANCE: f64 = 1e-12;
/// The variance of a constant feature, as a fraction of the mean variance of all features.
const CONSTANT_FEATURE_RELATIVE_VARIANCE: f64 = 1e-24;
/// The smallest variance whose precision does not overflow.
const MIN_VARIANCE: f64 = 1e-300;
/// The variance that replaces zero if every feature is constant.
const CONSTANT_DATA_VARIANCE: f64 = 1e-100;

/// Returns `U` for each of the `dim × dim` matrices in `covariances`.
///
/// Each pivot has a positive lower bound, so a component with a singular covariance has a density.
pub fn compute_precision_cholesky(
    context: &Context,
    covariances: &[f64],
    dim: usize,
) -> Result<Vec<f64>> {
    ensure!(
        dim > 0 && covariances.len().is_multiple_of(dim * dim),
        "covariances has {} elements, but must have the shape (n_components, {dim}, {dim})",
        covariances.len()
    );
    let mut factors = memory::zeroed::<f64>(covariances.len())?;
    let tasks = covariances.chunks(dim * dim).zip(factors.chunks_mut(dim * dim)).enumerate();
    context.for_each(tasks, |(component, (covariance, upper))| {
        let lower = compute_cholesky(context, covariance, dim)?;
        // Row `j` of `U` is column `j` of `L⁻¹`, which forward substitution computes.
        for (j, upper_row) in upper.chunks_mut(dim).enumerate() {
            context.check_interrupt()?;
            for (i, lower_row) in lower.chunks(dim).enumerate().skip(j) {
                let partial_sum = dot_f64(&lower_row[j..i], &upper_row[j..i]);
                upper_row[i] = (f64::from(i == j) - partial_sum) / lower_row[i];
            }
        }
        ensure!(
            upper.iter().all(|element| element.is_finite()),
            "the covariance of component {component} has no finite inverse; scale X or increase \
             reg_covar"
        );
        Ok(())
    })?;
    Ok(factors)
}

/// Returns `L`, with a lower bound on each pivot.
fn compute_cholesky(context: &Context, covariance: &[f64], dim: usize) -> Result<Vec<f64>> {
    let mut lower = memory::zeroed::<f64>(dim * dim)?;
    let mean_variance = covariance.iter().step_by(dim + 1).sum::<f64>() / dim as f64;
    for i in 0..dim {
        context.check_interrupt()?;
        let (previous_rows, row) = lower.split_at_mut(i * dim);
        for (j, pivot_row) in previous_rows.chunks(dim).enumerate() {
            row[j] = (covariance[i * dim + j] - dot_f64(&row[..j], &pivot_row[..j])) / pivot_row[j];
        }
        let variance = covariance[i * dim + i];
        let explained_variance = dot_f64(&row[..i], &row[..i]);
        let relative_floor = if variance > 0.0 {
            MIN_RELATIVE_VARIANCE * variance
        } else {
            CONSTANT_FEATURE_RELATIVE_VARIANCE * mean_variance
        };
        let absolute_floor =
            if relative_floor > 0.0 { MIN_VARIANCE } else { CONSTANT_DATA_VARIANCE };
        row[i] = (variance - explained_variance).max(relative_floor).max(absolute_floor).sqrt();
    }
    Ok(lower)
}
