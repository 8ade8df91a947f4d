//! Explicit deflation: further Lanczos runs in the orthogonal complement of converged eigenvectors.
//!
//! One run cannot find more copies of a multiple eigenvalue than the block width. It also cannot
//! resolve eigenvalues below the rounding error of a few dominant ones, such as that of an unscaled
//! feature.

use super::block::BLOCK_WIDTH;
use super::gram_spectrum::{MIN_EIGENVALUE_RATIO_F64, RANK_TOLERANCE};
use super::lanczos::{SymmetricOperator, Tolerances, run_lanczos};
use crate::Result;
use crate::linalg::factorization::Spectrum;
use crate::runtime::memory::{self, TryGrow};
use crate::runtime::{Context, Random};
use crate::simd::Float;

/// Consecutive eigenvalues with a smaller ratio form a spectral gap. The eigenvectors above it
/// converge so fast that they reach machine precision in one run.
const SPECTRAL_GAP_RATIO: f64 = 1e-3;

/// Returns the leading `n_pairs` eigenpairs, and the eigenvalue that their rounding errors are
/// proportional to.
///
/// `is_factored` means that `operator` multiplies by `A` and `Aᵀ` separately, which preserves the
/// small eigenvalues.
pub fn find_leading_eigenpairs<W: Float>(
    context: &Context,
    operator: &dyn SymmetricOperator<W>,
    n_pairs: usize,
    tolerances: Tolerances,
    is_factored: bool,
    random: &mut Random,
) -> Result<(Spectrum, f64)> {
    let mut spectrum = run_lanczos(context, operator, n_pairs, tolerances, &[], 0.0, random)?;
    let dim = operator.dim();
    let max_eigenvalue = spectrum.values[0];
    let mut n_deflated = 0;
    // Each run deflates or replaces at least one of the eigenpairs. More runs occur only if another
    // thread modifies the matrix.
    let mut remaining_runs = 2 * n_pairs;
    loop {
        let error_scale = spectrum.values[n_deflated].max(0.0) + RANK_TOLERANCE * max_eigenvalue;
        let n_dominant = count_dominant_values(&spectrum.values[n_deflated..], error_scale)
            .filter(|_| is_factored && size_of::<W>() == 8);
        let n_missing = if let Some(n_dominant) = n_dominant {
            n_deflated += n_dominant;
            spectrum.values.truncate(n_deflated);
            spectrum.vectors.truncate(n_deflated * dim);
            n_pairs - n_deflated
        } else {
            count_values_after_cluster(&spectrum.values, tolerances.relaxed).min(dim - n_pairs)
        };
        if n_missing == 0 || (remaining_runs == 0 && n_dominant.is_none()) {
            return Ok((spectrum, error_scale));
        }
        remaining_runs = remaining_runs.saturating_sub(1);
        let noise_floor = (45.0 * W::EPSILON).powi(2) * max_eigenvalue;
        let candidates = run_lanczos(
            context,
            operator,
            n_missing,
            tolerances,
            &spectrum.vectors,
            noise_floor,
            random,
        )?;
        if n_dominant.is_none()
            && candidates.values[0]
                <= spectrum.values[n_pairs - 1] * (1.0 + tolerances.strict)
                    + 16.0 * W::EPSILON * error_scale
        {
            return Ok((spectrum, error_scale));
        }
        spectrum = merge_spectra([&spectrum, &candidates], n_pairs)?;
    }
}

/// Returns the number of accurate `values` above the last spectral gap. Returns `None` if there is
/// no such gap, or if the smallest value is accurate relative to `error_scale`.
fn count_dominant_values(values: &[f64], error_scale: f64) -> Option<usize> {
    let min_accurate = MIN_EIGENVALUE_RATIO_F64 * error_scale;
    let gap_index = values
        .array_windows()
        .rposition(|&[upper, lower]| upper >= min_accurate && lower < SPECTRAL_GAP_RATIO * upper)?;
    (values[values.len() - 1] < min_accurate && min_accurate > 0.0).then_some(gap_index + 1)
}

/// Returns the number of `values` after the first cluster of [`BLOCK_WIDTH`] equal values that
/// exceed the last value, or zero. Undetected copies of that eigenvalue could displace all of them.
fn count_values_after_cluster(values: &[f64], tolerance: f64) -> usize {
    let is_cluster = |window: &[f64]| {
        let threshold = window[0] * (1.0 - tolerance);
        window[BLOCK_WIDTH - 1] > threshold && values[values.len() - 1] < threshold
    };
    values
        .windows(BLOCK_WIDTH)
        .position(is_cluster)
        .map_or(0, |start| values.len() - start - BLOCK_WIDTH)
}

/// Returns the leading `n_pairs` eigenpairs of the union of `spectra`.
fn merge_spectra(spectra: [&Spectrum; 2], n_pairs: usize) -> Result<Spectrum> {
    let dim = spectra[0].vectors.len() / spectra[0].values.len();
    let mut pairs = Vec::from_iter(
        spectra
            .into_iter()
            .flat_map(|spectrum| spectrum.values.iter().zip(spectrum.vectors.chunks(dim))),
    );
    pairs.sort_by(|a, b| b.0.total_cmp(a.0));
    let mut vectors = memory::with_capacity(n_pairs * dim)?;
    pairs[..n_pairs].iter().try_for_each(|(_, vector)| vectors.try_extend(vector))?;
    Ok(Spectrum { values: pairs[..n_pairs].iter().map(|&(&value, _)| value).collect(), vectors })
}
