//! Clustering: k-means, HMRF k-means with constraints, agglomerative clustering and fuzzy ART.

pub mod agglomerative;
pub mod fuzzy_art;
pub mod hmrf;
pub mod kmeans;

use crate::simd::Float;

/// Returns the largest magnitude in `values`, for the messages of overflow errors.
fn compute_max_abs<T: Float>(values: &[T]) -> f64 {
    values.iter().map(|&value| value.into().abs()).fold(0.0, f64::max)
}
