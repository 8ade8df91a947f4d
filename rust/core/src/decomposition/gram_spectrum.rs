//! The eigenpairs of `AᵀA` or `AAᵀ`: their accuracy checks, and their conversion to an SVD of `A`.

use std::ops::Range;

use super::{CenteredMatrix, Svd, components};
use crate::Result;
use crate::linalg::factorization::Spectrum;
use crate::matrix::Matrix;
use crate::runtime::{Context, Random};
use crate::simd::Float;

/// Outside this range, an `f32` sum of squares overflows or its small terms underflow.
pub const F32_SAFE_RANGE: Range<f64> = 1e-20..1e30;
/// Lanczos in `f32` resolves five digits of an eigenvalue that is this fraction of the largest.
pub const MIN_EIGENVALUE_RATIO_F32: f64 = 1e-3;
/// `f64` resolves nine digits of an eigenvalue that is this fraction of the largest.
pub const MIN_EIGENVALUE_RATIO_F64: f64 = 1e-7;
/// The ratio at which `f64` resolves five digits, which suffices for `f32` data.
const MIN_EIGENVALUE_RATIO_MIXED: f64 = 1e-11;
/// An eigenvalue below this fraction of the largest is numerically zero.
pub const RANK_TOLERANCE: f64 = 1e-14;

/// The result of an eigensolver.
pub struct GramSpectrum {
    /// The leading eigenpairs.
    pub spectrum: Spectrum,
    /// Whether the matrix is `AAᵀ`, whose eigenvectors are the left singular vectors.
    pub has_left_vectors: bool,
    /// The sum of all eigenvalues, which is the squared Frobenius norm of `A`.
    pub trace: f64,
    /// The rounding errors of the eigenvalues are proportional to this.
    pub error_scale: f64,
    /// The smallest eigenvalue of which `f32` products resolve five digits.
    pub min_f32_eigenvalue: f64,
    /// The number of columns of `A` that are known to be exactly zero.
    pub n_zero_columns: usize,
}

impl GramSpectrum {
    /// Returns whether `f32` products resolve the eigenvalues that explain `variance_ratio`.
    pub fn is_accurate_in_f32<T: Float>(
        &self,
        a: &CenteredMatrix<T>,
        variance_ratio: Option<f64>,
    ) -> bool {
        let eigenvalue = self.find_min_required_eigenvalue(a, variance_ratio);
        eigenvalue >= self.min_f32_eigenvalue
            && F32_SAFE_RANGE.contains(&eigenvalue)
            && self.trace < F32_SAFE_RANGE.end
    }

    /// Returns whether `f64` products resolve the eigenvalues that explain `variance_ratio`.
    pub fn is_accurate_in_f64<T: Float>(
        &self,
        a: &CenteredMatrix<T>,
        variance_ratio: Option<f64>,
    ) -> bool {
        let min_ratio =
            if size_of::<T>() == 4 { MIN_EIGENVALUE_RATIO_MIXED } else { MIN_EIGENVALUE_RATIO_F64 };
        self.find_min_required_eigenvalue(a, variance_ratio) >= min_ratio * self.error_scale
    }

    /// Converts the eigenpairs to singular values and right singular vectors.
    pub fn into_svd<T: Float, W: Float>(
        self,
        context: &Context,
        a: &CenteredMatrix<T>,
        transpose: Option<Matrix<T>>,
        random: &mut Random,
    ) -> Result<Svd<T>> {
        let max_rank = self.compute_max_rank(a);
        let Self { mut spectrum, has_left_vectors, trace, error_scale, .. } = self;
        for (index, value) in spectrum.values.iter_mut().enumerate() {
            let is_nonzero = index < max_rank && *value > RANK_TOLERANCE * error_scale;
            *value = if is_nonzero { value.sqrt() } else { 0.0 };
        }
        let right_vectors = if has_left_vectors {
            components::from_left_vectors::<T, W>(context, a, transpose, &spectrum, random)?
        } else {
            components::from_right_vectors(context, &spectrum)?
        };
        Ok(Svd { singular_values: spectrum.values, right_vectors, sum_of_squares: trace })
    }

    /// Returns the bound on the rank of `a` that follows from its shape, centering and zero
    /// columns.
    fn compute_max_rank<T: Float>(&self, a: &CenteredMatrix<T>) -> usize {
        let (n_rows, n_columns) = a.shape();
        (n_rows - usize::from(a.is_centered())).min(n_columns.saturating_sub(self.n_zero_columns))
    }

    /// Returns the smallest eigenvalue within the rank bound that is needed for `variance_ratio`.
    fn find_min_required_eigenvalue<T: Float>(
        &self,
        a: &CenteredMatrix<T>,
        variance_ratio: Option<f64>,
    ) -> f64 {
        let mut min_eigenvalue = f64::MAX;
        let mut cumulative_sum = 0.0;
        for &eigenvalue in self.spectrum.values.iter().take(self.compute_max_rank(a)) {
            min_eigenvalue = eigenvalue;
            cumulative_sum += eigenvalue;
            if variance_ratio.is_some_and(|ratio| cumulative_sum > ratio * self.trace) {
                break;
            }
        }
        min_eigenvalue
    }
}
