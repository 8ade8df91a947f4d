//! Per-cluster sums of samples, updated incrementally, and the relocation of empty clusters.

use super::{Centers, Dataset, NO_CLUSTER};
use crate::Result;
use crate::linalg::vector::dot_f64;
use crate::linalg::{moments, vector_f64};
use crate::runtime::{Context, memory};
use crate::simd::Float;

/// A sum is recomputed once this multiple of its value has been subtracted from it, because
/// cancellation has then removed four significant digits.
pub const MAX_CANCELLATION_RATIO: f64 = 1e4;
/// Labels are compared in blocks of this length, because few of them change.
const LABEL_BLOCK_LEN: usize = 64;
/// An update is parallel only if the mean sample has at least this many stored values.
const MIN_PARALLEL_NNZ_PER_SAMPLE: usize = 8;
/// An update is parallel only if the reassigned samples have at least this many stored values.
const MIN_PARALLEL_NNZ: usize = 1 << 17;

/// The sufficient statistics of one cluster.
pub struct ClusterSum {
    /// The weighted sum of the normalized samples.
    pub total: Vec<f64>,
    pub weight: f64,
    /// The number of samples with a nonzero effective weight.
    pub n_samples: usize,
    pub has_changed: bool,
    removed_weight: f64,
    /// The weighted sum of the norms of the removed samples.
    removed_norm: f64,
}

impl ClusterSum {
    pub fn new(n_features: usize) -> Result<Self> {
        Ok(Self {
            total: memory::zeroed(n_features)?,
            weight: 0.0,
            n_samples: 0,
            has_changed: false,
            removed_weight: 0.0,
            removed_norm: 0.0,
        })
    }

    /// Adds `sample` if `sign` is 1, and removes it if `sign` is -1.
    #[inline]
    pub fn add_sample<T: Float>(&mut self, dataset: &Dataset<T>, sample: usize, sign: f64) {
        let weight = dataset.effective_weight(sample);
        if weight == 0.0 {
            return;
        }
        let row = dataset.row(sample);
        let factor = weight * dataset.sample_scale(sample);
        vector_f64::add_scaled(&row, sign * factor, &mut self.total);
        self.weight += sign * weight;
        self.n_samples = self.n_samples.wrapping_add_signed(sign as isize);
        self.has_changed = true;
        if sign < 0.0 {
            self.removed_weight += weight;
            self.removed_norm += factor * dot_f64(row.values(), row.values()).sqrt();
        }
    }

    pub fn clear(&mut self) {
        self.total.fill(0.0);
        self.weight = 0.0;
        self.n_samples = 0;
        self.removed_weight = 0.0;
        self.removed_norm = 0.0;
    }

    /// Recomputes the sum from the samples whose label is `cluster`.
    pub fn recompute<T: Float>(&mut self, dataset: &Dataset<T>, labels: &[u32], cluster: u32) {
        self.clear();
        let members = labels.iter().enumerate().filter(|&(_, &label)| label == cluster);
        members.for_each(|(sample, _)| self.add_sample(dataset, sample, 1.0));
    }

    fn is_inaccurate(&self) -> bool {
        // `all` stops at the first large element, so it rarely reads the entire sum.
        let min_magnitude = self.removed_norm / MAX_CANCELLATION_RATIO;
        self.removed_weight > MAX_CANCELLATION_RATIO * self.weight
            || (self.has_changed && self.total.iter().all(|value| value.abs() < min_magnitude))
    }
}

pub struct ClusterSums {
    pub clusters: Vec<ClusterSum>,
    /// The cluster whose sum includes each sample.
    pub labels: Vec<u32>,
}

impl ClusterSums {
    pub fn new<T: Float>(dataset: &Dataset<T>, n_clusters: usize) -> Result<Self> {
        let clusters = (0..n_clusters)
            .map(|_| ClusterSum::new(dataset.n_features()))
            .collect::<Result<_>>()?;
        let labels = memory::collect((0..dataset.n_samples()).map(|_| NO_CLUSTER))?;
        Ok(Self { clusters, labels })
    }

    /// Reassigns the samples to `labels`. One thread updates each cluster, in sample order, so the
    /// result does not depend on the number of threads.
    pub fn apply_labels<T: Float>(
        &mut self,
        context: &Context,
        dataset: &Dataset<T>,
        labels: &[u32],
    ) -> Result<()> {
        let old_labels = &self.labels;
        let n_reassigned = labels.iter().zip(old_labels).filter(|(new, old)| new != old).count();
        let nnz_per_sample = dataset.nnz_per_sample();
        let is_parallel = nnz_per_sample >= MIN_PARALLEL_NNZ_PER_SAMPLE
            && n_reassigned * nnz_per_sample >= MIN_PARALLEL_NNZ;
        let n_tasks = if is_parallel { context.n_threads() } else { 1 };
        let clusters_per_task = self.clusters.len().div_ceil(n_tasks);
        let tasks = self.clusters.chunks_mut(clusters_per_task).enumerate();
        context.for_each(tasks, |(task, sums)| {
            let to_local_index =
                |label: u32| (label as usize).wrapping_sub(task * clusters_per_task);
            let mut updates = Vec::with_capacity(2 * LABEL_BLOCK_LEN);
            let blocks = labels.chunks(LABEL_BLOCK_LEN).zip(old_labels.chunks(LABEL_BLOCK_LEN));
            for (block_index, (new_block, old_block)) in blocks.enumerate() {
                if new_block == old_block {
                    continue;
                }
                if block_index % 64 == 0 || nnz_per_sample > 256 {
                    context.check_interrupt()?;
                }
                let samples = block_index * LABEL_BLOCK_LEN..;
                for (sample, (&new_label, &old_label)) in
                    samples.zip(new_block.iter().zip(old_block))
                {
                    let source = to_local_index(old_label);
                    let target = to_local_index(new_label);
                    for (cluster, sign) in [(source, -1.0), (target, 1.0)] {
                        if (new_label != old_label) & (cluster < sums.len()) {
                            dataset.row(sample).prefetch();
                            updates.push((cluster, sample, sign));
                        }
                    }
                }
                for (cluster, sample, sign) in updates.drain(..) {
                    sums[cluster].add_sample(dataset, sample, sign);
                }
            }
            Ok(())
        })?;
        self.labels.copy_from_slice(labels);
        self.recompute_inaccurate_sums(context, dataset)
    }

    /// Moves `sample` from its current cluster to `target`.
    pub fn move_sample<T: Float>(&mut self, dataset: &Dataset<T>, sample: usize, target: usize) {
        self.clusters[self.labels[sample] as usize].add_sample(dataset, sample, -1.0);
        self.clusters[target].add_sample(dataset, sample, 1.0);
        self.labels[sample] = target as u32;
    }

    fn recompute_inaccurate_sums<T: Float>(
        &mut self,
        context: &Context,
        dataset: &Dataset<T>,
    ) -> Result<()> {
        for (cluster, sum) in (0..).zip(&mut self.clusters).filter(|(_, sum)| sum.is_inaccurate()) {
            context.check_interrupt()?;
            sum.recompute(dataset, &self.labels, cluster);
        }
        Ok(())
    }

    pub fn has_empty_cluster(&self) -> bool {
        self.clusters.iter().any(|sum| sum.n_samples == 0)
    }

    /// Returns the distance of each sample from its center, or zero if the sample cannot start a
    /// new cluster because it has no weight or equals its center up to rounding.
    pub fn compute_relocation_scores<T: Float>(
        &self,
        context: &Context,
        dataset: &Dataset<T>,
        centers: &Centers<T>,
    ) -> Result<Vec<f64>> {
        moments::map_rows(context, &dataset.x, |sample| {
            let distance = centers.compute_distance(dataset, sample, self.labels[sample] as usize);
            let is_eligible = dataset.effective_weight(sample) > 0.0
                && distance > dataset.compute_rounding_error(sample);
            if is_eligible { distance } else { 0.0 }
        })
    }

    /// Applies [`select_relocations`] to the samples that satisfy `is_movable`, and returns whether
    /// any sample moved.
    pub fn relocate_empty_clusters<T: Float>(
        &mut self,
        context: &Context,
        dataset: &Dataset<T>,
        centers: &Centers<T>,
        is_movable: impl Fn(usize) -> bool,
    ) -> Result<bool> {
        if !self.has_empty_cluster() {
            return Ok(false);
        }
        let scores = self.compute_relocation_scores(context, dataset, centers)?;
        let mut candidates = memory::collect(0..dataset.n_samples() as u32)?;
        candidates.retain(|&sample| scores[sample as usize] > 0.0 && is_movable(sample as usize));
        let by_descending_score =
            |&a: &u32, &b: &u32| scores[b as usize].total_cmp(&scores[a as usize]).then(a.cmp(&b));
        if candidates.len() > centers.len() {
            candidates.select_nth_unstable_by(centers.len(), by_descending_score);
            candidates.truncate(centers.len());
        }
        candidates.sort_unstable_by(by_descending_score);
        let mut sizes = memory::collect(self.clusters.iter().map(|sum| sum.n_samples))?;
        let sources = candidates.iter().map(|&sample| self.labels[sample as usize] as usize);
        let relocations = select_relocations(&mut sizes, sources);
        for &Relocation { candidate, target } in &relocations {
            self.move_sample(dataset, candidates[candidate] as usize, target);
        }
        self.recompute_inaccurate_sums(context, dataset)?;
        Ok(!relocations.is_empty())
    }
}

/// The move of one sample to an empty cluster.
#[derive(Debug, PartialEq, Eq)]
pub struct Relocation {
    /// The position of the sample in the list of candidates.
    pub candidate: usize,
    pub target: usize,
}

/// Gives each empty cluster, in index order, the next candidate that is not the only sample of its
/// cluster, and updates `cluster_sizes`.
///
/// `sources` yields the cluster of each candidate, in descending order of distance to its center.
/// `n_clusters` candidates are enough, because at most one in each nonempty cluster is skipped.
pub fn select_relocations(
    cluster_sizes: &mut [usize],
    sources: impl Iterator<Item = usize>,
) -> Vec<Relocation> {
    let mut empty_clusters = Vec::from_iter(
        (0..cluster_sizes.len()).rev().filter(|&cluster| cluster_sizes[cluster] == 0),
    );
    let mut relocations = Vec::new();
    for (candidate, source) in sources.enumerate() {
        if cluster_sizes[source] > 1
            && let Some(target) = empty_clusters.pop()
        {
            cluster_sizes[source] -= 1;
            cluster_sizes[target] = 1;
            relocations.push(Relocation { candidate, target });
        }
    }
    relocations
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relocation_never_empties_a_source_cluster() {
        let mut cluster_sizes = [0, 1, 2, 0, 3];
        let actual = select_relocations(&mut cluster_sizes, [1, 2, 2, 4, 4].into_iter());
        let expected =
            [Relocation { candidate: 1, target: 0 }, Relocation { candidate: 3, target: 3 }];
        assert_eq!(actual, expected);
        assert_eq!(cluster_sizes, [1, 1, 1, 1, 2]);
    }
}
