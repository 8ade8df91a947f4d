//! The distance from every sample to every center.

use super::assign::transpose_coefficients;
use super::{Centers, Dataset, Distortion};
use crate::Result;
use crate::linalg::{WeightMatrix, apply_affine, vector_f64};
use crate::runtime::{Context, memory};
use crate::simd::Float;

/// A squared distance below this fraction of the sample's squared norm is recomputed directly,
/// because the expanded form has lost digits to cancellation.
const RECOMPUTE_THRESHOLD: f64 = 1e-4;

/// Returns the distortions, row-major with shape `(n_samples, n_centers)`. Euclidean distances are
/// not squared.
pub fn compute_center_distances<T: Float>(
    context: &Context,
    dataset: &Dataset<T>,
    centers: &Centers<T>,
) -> Result<Vec<T>> {
    let n_values = memory::checked_element_count(dataset.n_samples(), centers.len())?;
    let mut output = memory::zeroed(n_values)?;
    if dataset.is_dense_euclidean() {
        write_dense_euclidean_distances(context, dataset, centers, &mut output)?;
        return Ok(output);
    }
    let is_euclidean = dataset.distortion == Distortion::Euclidean;
    let biases = memory::zeroed(centers.len())?;
    let mut buffer = Vec::new();
    let weights = transpose_coefficients(context, dataset, centers, &mut buffer)?;
    apply_affine(context, &dataset.x, &[], weights, &biases, &mut output, |sample, products| {
        for (center, product) in products.iter_mut().enumerate() {
            let distance = centers.convert_product_to_distance(dataset, sample, center, *product);
            *product = if is_euclidean { distance.sqrt() } else { distance };
        }
    })?;
    Ok(output)
}

fn write_dense_euclidean_distances<T: Float>(
    context: &Context,
    dataset: &Dataset<T>,
    centers: &Centers<T>,
    output: &mut [T],
) -> Result<()> {
    let n_centers = centers.len();
    let n_features = dataset.n_features();
    // The origin is a center, not `dataset.origin`, so no result depends on the other samples.
    let origin: Vec<f64> = memory::collect(centers.row(0).iter().map(|&value| value.into()))?;
    let weights = memory::collect((0..n_centers * n_features).map(|index| {
        let feature = index / n_centers;
        -2.0 * (centers.row(index % n_centers)[feature].into() - origin[feature])
    }))?;
    let weights = WeightMatrix::new(&weights, n_features, n_centers)?;
    let squared_norm = |values: &[T]| vector_f64::squared_distance(values, &origin);
    let biases = memory::collect((0..n_centers).map(|center| squared_norm(centers.row(center))))?;
    apply_affine(context, &dataset.x, &origin, weights, &biases, output, |sample, distances| {
        let sample_term = squared_norm(dataset.row(sample).values());
        for (center, distance) in distances.iter_mut().enumerate() {
            let mut squared_distance = *distance + sample_term;
            let is_accurate = squared_distance > RECOMPUTE_THRESHOLD * sample_term;
            if !is_accurate {
                squared_distance = centers.compute_distance(dataset, sample, center);
            }
            *distance = squared_distance.sqrt();
        }
    })
}
