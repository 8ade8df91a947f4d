//! Lloyd's iterations on high-dimensional sparse samples, at a cost proportional to their nonzeros.
//!
//! Recomputing a center would access every feature. Instead, only the sum `S` of each cluster is
//! stored, in feature-major order. The distance of a sample `x` follows from `x·S` and `|S|²`,
//! which are updated incrementally for the reassigned samples. The centers are rounded to the input
//! precision only at the end, so labels can differ from those of the other methods at a near-tie.

mod cluster_sums;
mod feature_partition;

use self::cluster_sums::{ClusterStatistics, SparseClusterSums};
use self::feature_partition::FeaturePartition;
use super::dataset::CANCELLATION_THRESHOLD;
use super::{Centers, Dataset, Distortion};
use crate::Result;
use crate::runtime::Context;
use crate::simd::Float;

/// The number of samples that [`can_start`] checks for cancellation error.
const SUBSAMPLE_SIZE: usize = 64;

/// The result of [`run_iterations`].
pub struct Outcome {
    pub n_iterations: usize,
    pub is_converged: bool,
}

/// Returns whether no cluster of `labels` is empty, and distances from the sums would be accurate.
pub fn can_start<T: Float>(dataset: &Dataset<T>, centers: &Centers<T>, labels: &[u32]) -> bool {
    // A sample that is much nearer to its center than to the origin needs the exact distance.
    let has_cancellation = |sample: usize| {
        let distance = centers.compute_distance(dataset, sample, labels[sample] as usize);
        distance > dataset.compute_rounding_error(sample)
            && distance < CANCELLATION_THRESHOLD * dataset.sample_terms[sample]
    };
    let mut subsample = (0..labels.len()).step_by(labels.len().div_ceil(SUBSAMPLE_SIZE));
    if dataset.distortion == Distortion::Euclidean && subsample.any(has_cancellation) {
        return false;
    }
    let mut is_nonempty = vec![false; centers.len()];
    for (sample, &label) in labels.iter().enumerate() {
        is_nonempty[label as usize] |= dataset.effective_weight(sample) > 0.0;
    }
    !is_nonempty.contains(&false)
}

/// Updates `centers` and `labels` until they converge, a cluster would become empty, or
/// `max_iterations` is reached.
pub fn run_iterations<T: Float>(
    context: &Context,
    dataset: &Dataset<T>,
    centers: &mut Centers<T>,
    labels: &mut [u32],
    max_iterations: usize,
    shift_tolerance: f64,
) -> Result<Outcome> {
    let n_clusters = centers.len();
    // At this frequency, the sample pairs of a feature need as much memory as its row of sums.
    let partition = FeaturePartition::new(context, &dataset.x, n_clusters.isqrt())?;
    let mut sums = SparseClusterSums::new(context, dataset, &partition, labels, n_clusters)?;
    let mut n_iterations = 1;
    let mut is_converged = shift_tolerance > 0.0
        && sums.compute_shift_from_centers(context, centers, labels)? <= shift_tolerance;
    while !is_converged && n_iterations < max_iterations {
        context.advance_progress(1);
        let reassignments = sums.find_reassignments(context)?;
        let old_clusters = sums.clusters.clone();
        sums.update_weights(&reassignments);
        if sums.has_empty_cluster() {
            break;
        }
        for reassignment in &reassignments {
            labels[reassignment.sample as usize] = reassignment.target;
        }
        sums.update_sums(context, &reassignments)?;
        if sums.clusters.iter().any(ClusterStatistics::is_inaccurate) {
            sums = SparseClusterSums::new(context, dataset, &partition, labels, n_clusters)?;
        } else {
            is_converged = sums.compute_shift(&old_clusters, &reassignments) <= shift_tolerance
                && (shift_tolerance > 0.0 || reassignments.is_empty());
        }
        n_iterations += 1;
    }
    drop(sums);
    drop(partition);
    centers.recompute_from_labels(context, dataset, labels)?;
    Ok(Outcome { n_iterations, is_converged })
}
