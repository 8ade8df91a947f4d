//! Lloyd's algorithm on unweighted Euclidean samples that are partitioned across machines.
//!
//! Only the centers are stored here. Each iteration makes one pass over the partitions for the
//! cluster sums, and a second pass only if a cluster is empty.

use super::cluster_sums::{Relocation, select_relocations};
use super::lloyd::{self, LloydSteps, StoppingCriteria};
use crate::runtime::Context;
use crate::simd::Float;
use crate::{Result, ensure};

/// The statistics of the samples that are nearest to each center.
#[derive(Default)]
pub struct ClusterStatistics {
    /// The sums of the samples, row-major with shape `(n_clusters, n_features)`.
    pub sums: Vec<f64>,
    /// The number of samples in each cluster.
    pub sizes: Vec<usize>,
}

/// Up to `n_clusters` samples, in descending order of distance to their nearest center. Samples
/// that equal their center up to rounding are excluded.
pub struct FarthestSamples {
    /// The samples, row-major.
    pub values: Vec<f64>,
    /// The nearest center of each sample.
    pub labels: Vec<usize>,
}

/// The reductions over all partitions. The argument of each is the row-major centers.
pub struct Partitions<'a, T> {
    /// The number of features.
    pub n_features: usize,
    /// Computes the statistics of each cluster.
    pub compute_statistics: &'a dyn Fn(&[T]) -> Result<ClusterStatistics>,
    /// Finds the candidates for empty clusters.
    pub find_farthest_samples: &'a dyn Fn(&[T]) -> Result<FarthestSamples>,
}

/// Runs Lloyd's algorithm on row-major `centers` in place, and returns the number of iterations.
pub fn fit<T: Float>(
    context: &Context,
    partitions: &Partitions<T>,
    centers: &mut [T],
    criteria: StoppingCriteria,
) -> Result<usize> {
    let n_features = partitions.n_features;
    ensure!(
        n_features > 0 && centers.len().is_multiple_of(n_features),
        "centers has {} values, which is not a positive multiple of n_features={n_features}",
        centers.len()
    );
    let mut steps = PartitionedSteps { partitions, centers, statistics: Default::default() };
    context.set_progress_total(criteria.max_iterations);
    lloyd::run_iterations(context, &mut steps, criteria)
}

struct PartitionedSteps<'a, T> {
    partitions: &'a Partitions<'a, T>,
    centers: &'a mut [T],
    statistics: ClusterStatistics,
}

impl<T: Float> LloydSteps for PartitionedSteps<'_, T> {
    fn update_sums(&mut self, _: &Context) -> Result<()> {
        self.statistics = (self.partitions.compute_statistics)(self.centers)?;
        let ClusterStatistics { sums, sizes } = &self.statistics;
        let n_features = self.partitions.n_features;
        let n_clusters = self.centers.len() / n_features;
        ensure!(
            sums.len() == self.centers.len() && sizes.len() == n_clusters,
            "compute_statistics returned {} sums and {} sizes, but centers has shape \
             ({n_clusters}, {n_features})",
            sums.len(),
            sizes.len()
        );
        Ok(())
    }

    fn relocate_empty_clusters(&mut self, _: &Context) -> Result<bool> {
        let ClusterStatistics { sums, sizes } = &mut self.statistics;
        if !sizes.contains(&0) {
            return Ok(false);
        }
        let n_features = self.partitions.n_features;
        let FarthestSamples { values, labels } =
            (self.partitions.find_farthest_samples)(self.centers)?;
        ensure!(
            values.len() == labels.len() * n_features
                && labels.iter().all(|&label| label < sizes.len()),
            "find_farthest_samples returned {} values and labels={labels:?}, but centers has shape \
             ({}, {n_features})",
            values.len(),
            sizes.len()
        );
        let relocations = select_relocations(sizes, labels.iter().copied());
        for &Relocation { candidate, target } in &relocations {
            let sample = &values[candidate * n_features..][..n_features];
            let source_sum = &mut sums[labels[candidate] * n_features..][..n_features];
            source_sum.iter_mut().zip(sample).for_each(|(sum, value)| *sum -= value);
            sums[target * n_features..][..n_features].copy_from_slice(sample);
        }
        Ok(!relocations.is_empty())
    }

    fn move_centers(&mut self, _: &Context) -> Result<f64> {
        let ClusterStatistics { sums, sizes } = &self.statistics;
        let n_features = self.partitions.n_features;
        let clusters = self.centers.chunks_mut(n_features).zip(sums.chunks(n_features)).zip(sizes);
        let mut shift = 0.0;
        for ((center, sums), &size) in clusters.filter(|&(_, &size)| size > 0) {
            for (value, sum) in center.iter_mut().zip(sums) {
                let mean = T::from_f64(sum / size as f64);
                shift += (mean.into() - (*value).into()).powi(2);
                *value = mean;
            }
        }
        Ok(shift)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_cluster_receives_farthest_sample_and_delays_convergence() {
        let samples = [0.0, 1.0, 2.0, 9.0];
        let find_nearest = |centers: &[f64], sample: f64| {
            usize::from((sample - centers[1]).abs() < (sample - centers[0]).abs())
        };
        let partitions = Partitions {
            n_features: 1,
            compute_statistics: &|centers| {
                let mut statistics = ClusterStatistics { sums: vec![0.0; 2], sizes: vec![0; 2] };
                for sample in samples {
                    statistics.sums[find_nearest(centers, sample)] += sample;
                    statistics.sizes[find_nearest(centers, sample)] += 1;
                }
                Ok(statistics)
            },
            find_farthest_samples: &|_| {
                Ok(FarthestSamples { values: vec![9.0, 2.0], labels: vec![0, 0] })
            },
        };
        let mut centers = [0.0, 100.0];
        let criteria = StoppingCriteria { max_iterations: 10, shift_tolerance: f64::MAX };
        let context = Context::new(None, None);
        assert_eq!(fit(&context, &partitions, &mut centers, criteria), Ok(2));
        assert_eq!(centers, [1.0, 9.0]);
    }
}
