//! The sum `S` of each cluster of sparse samples, updated incrementally for the reassigned samples.

use super::feature_partition::FeaturePartition;
use crate::cluster::kmeans::cluster_sums::MAX_CANCELLATION_RATIO;
use crate::cluster::kmeans::{Centers, Dataset, Distortion};
use crate::linalg::{MIN_LOW_PRECISION_OUTPUTS, WeightMatrix, moments, vector_f64};
use crate::matrix::{Entries, chunk_ranges};
use crate::runtime::Context;
use crate::runtime::memory::{self, AlignedBuffer, TryGrow};
use crate::simd::Float;
use crate::{Result, with_entries};

/// The number of feature ranges in a parallel update. It is fixed, so that the result does not
/// depend on the number of threads.
const N_FEATURE_RANGES: usize = 4;
/// Converting one scattered sum to `f32` costs as much as converting this many contiguous sums.
const SCATTERED_CONVERSION_COST: usize = 16;

#[derive(Clone, Copy, Default)]
pub struct ClusterStatistics {
    weight: f64,
    n_samples: usize,
    /// `|S|²`.
    squared_norm: f64,
    /// The maxima of `weight` and `squared_norm` over all updates.
    max_weight: f64,
    max_squared_norm: f64,
}

impl ClusterStatistics {
    /// Returns the divisor that converts `S` to the center. A cosine center is zero if `S` is zero.
    fn compute_divisor(&self, distortion: Distortion) -> f64 {
        match distortion {
            Distortion::Cosine if self.squared_norm > 0.0 => self.squared_norm.sqrt(),
            _ => self.weight,
        }
    }

    fn create_score_function(&self, distortion: Distortion) -> ScoreFunction {
        let sum_norm = self.squared_norm.max(0.0).sqrt();
        match distortion {
            Distortion::Cosine => {
                ScoreFunction { bias: 0.0, scale: 1.0 / self.compute_divisor(distortion), sum_norm }
            }
            _ => ScoreFunction {
                bias: self.squared_norm / self.weight / self.weight,
                scale: 2.0 / self.weight,
                sum_norm,
            },
        }
    }

    /// Returns whether cancellation requires the sums to be recomputed.
    pub fn is_inaccurate(&self) -> bool {
        self.max_weight > MAX_CANCELLATION_RATIO * self.weight
            || self.max_squared_norm > MAX_CANCELLATION_RATIO * self.squared_norm
    }
}

/// The score `bias - scale * x·S`, which ranks the centers as their distances from `x` do.
struct ScoreFunction {
    bias: f64,
    scale: f64,
    /// `|S|`.
    sum_norm: f64,
}

/// The move of a sample with nonzero weight from the cluster `source` to `target`.
#[derive(Clone, Copy)]
pub struct Reassignment {
    pub sample: u32,
    source: u32,
    pub target: u32,
    /// `x·S` for each of the two clusters, before the move.
    source_product: f64,
    target_product: f64,
}

#[derive(Clone, Copy)]
struct Membership {
    /// The cluster of the sample, or `n_clusters` if it is in none.
    cluster: u32,
    /// The coefficient of the sample in `S`.
    factor: f64,
}

pub struct SparseClusterSums<'a, T> {
    dataset: &'a Dataset<'a, T>,
    partition: &'a FeaturePartition<T>,
    memberships: Vec<Membership>,
    /// Row-major, with shape `(n_frequent_features, n_clusters)`.
    sums: AlignedBuffer<f64>,
    /// A copy of `sums` that proves at half the cost that most labels are unchanged.
    sums_f32: AlignedBuffer<f32>,
    pub clusters: Vec<ClusterStatistics>,
}

impl<'a, T: Float> SparseClusterSums<'a, T> {
    pub fn new(
        context: &Context,
        dataset: &'a Dataset<'a, T>,
        partition: &'a FeaturePartition<T>,
        labels: &[u32],
        n_clusters: usize,
    ) -> Result<Self> {
        let n_sums =
            memory::checked_element_count(partition.frequent.view().n_columns(), n_clusters)?;
        let unassigned = n_clusters as u32;
        let mut cluster_sums = Self {
            dataset,
            partition,
            sums: AlignedBuffer::zeroed(n_sums)?,
            memberships: memory::collect((0..dataset.n_samples()).map(|sample| Membership {
                cluster: unassigned,
                factor: dataset.effective_weight(sample) * dataset.sample_scale(sample),
            }))?,
            sums_f32: AlignedBuffer::zeroed(n_sums)?,
            clusters: vec![ClusterStatistics::default(); n_clusters],
        };
        let mut reassignments =
            memory::collect(labels.iter().enumerate().map(|(sample, &label)| Reassignment {
                sample: sample as u32,
                source: unassigned,
                target: label,
                source_product: 0.0,
                target_product: 0.0,
            }))?;
        reassignments
            .retain(|reassignment| dataset.effective_weight(reassignment.sample as usize) > 0.0);
        cluster_sums.update_weights(&reassignments);
        cluster_sums.update_sums(context, &reassignments)?;
        Ok(cluster_sums)
    }

    /// Returns the samples whose nearest center differs from their current cluster.
    pub fn find_reassignments(&self, context: &Context) -> Result<Vec<Reassignment>> {
        let dataset = self.dataset;
        let frequent = self.partition.frequent.view();
        let n_clusters = self.clusters.len();
        let sums = WeightMatrix::new(&self.sums, frequent.n_columns(), n_clusters)?;
        let sums_f32 = WeightMatrix::new(&self.sums_f32, frequent.n_columns(), n_clusters)?;
        let score_functions = Vec::from_iter(
            self.clusters.iter().map(|cluster| cluster.create_score_function(dataset.distortion)),
        );
        let samples_per_task = frequent.rows_per_block().div_ceil(n_clusters.div_ceil(32));
        let tasks = chunk_ranges(dataset.n_samples(), samples_per_task);
        let task_results = context.map(tasks, |samples| {
            let mut products = memory::zeroed(n_clusters)?;
            let mut products_f32 = memory::zeroed(n_clusters)?;
            let mut rare_products = memory::zeroed::<f64>(n_clusters + 1)?;
            let mut reassignments = Vec::new();
            for sample in samples.filter(|&sample| dataset.effective_weight(sample) > 0.0) {
                let row = frequent.row(sample);
                let source = self.memberships[sample].cluster;
                rare_products.fill(0.0);
                for (neighbor, product) in self.partition.iter_rare_products(sample) {
                    let Membership { cluster, factor } = self.memberships[neighbor];
                    rare_products[cluster as usize] += factor * product;
                }
                if n_clusters >= MIN_LOW_PRECISION_OUTPUTS {
                    sums_f32.multiply_low_precision(&row, &mut products_f32);
                    let nnz = row.values().len();
                    if self.is_label_certain(
                        sample,
                        nnz,
                        &score_functions,
                        &products_f32,
                        &rare_products,
                    ) {
                        continue;
                    }
                }
                sums.multiply(&row, &mut products);
                let mut target = source;
                let mut min_score = f64::INFINITY;
                for (cluster, (function, (product, rare_product))) in
                    (0..).zip(score_functions.iter().zip(products.iter_mut().zip(&rare_products)))
                {
                    *product += rare_product;
                    let score = function.bias - function.scale * *product;
                    if score < min_score {
                        target = cluster;
                        min_score = score;
                    }
                }
                if target != source {
                    reassignments.try_push(Reassignment {
                        sample: sample as u32,
                        source,
                        target,
                        source_product: products[source as usize],
                        target_product: products[target as usize],
                    })?;
                }
            }
            Ok(reassignments)
        })?;
        let mut reassignments = Vec::new();
        task_results.iter().try_for_each(|result| reassignments.try_extend(result))?;
        Ok(reassignments)
    }

    /// Returns whether the current center of `sample` is the nearest for any rounding of
    /// `products_f32`, each of which is a sum of `nnz` terms.
    #[inline(always)]
    fn is_label_certain(
        &self,
        sample: usize,
        nnz: usize,
        score_functions: &[ScoreFunction],
        products_f32: &[f32],
        rare_products: &[f64],
    ) -> bool {
        let term = self.dataset.sample_terms[sample];
        let label = self.memberships[sample].cluster as usize;
        let norm =
            if self.dataset.distortion == Distortion::Cosine { 1.0 / term } else { term.sqrt() };
        let n_operations = nnz as f64 + 8.0;
        let min_positive = f64::from(f32::MIN_POSITIVE);
        let relative_error = n_operations * (f64::from(f32::EPSILON) * norm + min_positive);
        let absolute_error = n_operations * min_positive * (1.0 + norm);
        let bound_score = |function: &ScoreFunction, product: f32, rare_product: f64, sign: f64| {
            let error = relative_error * function.sum_norm + absolute_error;
            function.bias - function.scale * (f64::from(product) + rare_product + sign * error)
        };
        let upper_bound =
            bound_score(&score_functions[label], products_f32[label], rare_products[label], -1.0);
        let clusters = score_functions.iter().zip(products_f32).zip(rare_products);
        let excluded_clusters = clusters.filter(|&((function, &product), &rare_product)| {
            product.is_finite() & (bound_score(function, product, rare_product, 1.0) > upper_bound)
        });
        products_f32[label].is_finite() && excluded_clusters.count() + 1 == score_functions.len()
    }

    /// Applies `reassignments` to the weights and sample counts of the clusters.
    pub fn update_weights(&mut self, reassignments: &[Reassignment]) {
        for &Reassignment { sample, source, target, .. } in reassignments {
            for (cluster, sign) in [(source, -1), (target, 1)] {
                if let Some(cluster) = self.clusters.get_mut(cluster as usize) {
                    cluster.weight += sign as f64 * self.dataset.effective_weight(sample as usize);
                    cluster.n_samples = cluster.n_samples.wrapping_add_signed(sign);
                    cluster.max_weight = cluster.max_weight.max(cluster.weight);
                }
            }
        }
    }

    pub fn has_empty_cluster(&self) -> bool {
        self.clusters.iter().any(|cluster| cluster.n_samples == 0)
    }

    /// Applies `reassignments` to the sums, their squared norms and the memberships.
    pub fn update_sums(&mut self, context: &Context, reassignments: &[Reassignment]) -> Result<()> {
        let frequent = self.partition.frequent.view();
        let n_clusters = self.clusters.len();
        let n_ranges =
            if reassignments.len() < frequent.rows_per_block() / 4 { 1 } else { N_FEATURE_RANGES };
        let range_len = frequent.n_columns().div_ceil(n_ranges).max(1);
        let tasks = self
            .sums
            .chunks_mut(range_len * n_clusters)
            .zip(self.sums_f32.chunks_mut(range_len * n_clusters));
        let converts_all_sums = reassignments.len() * (frequent.values().len() / frequent.n_rows())
            > frequent.n_columns() * n_clusters / SCATTERED_CONVERSION_COST;
        let mut partial_deltas = context.map(tasks.enumerate(), |(task, (sums, sums_f32))| {
            let start = task * range_len;
            let mut squared_norm_deltas = memory::zeroed::<f64>(n_clusters)?;
            for (position, &Reassignment { sample, source, target, .. }) in
                reassignments.iter().enumerate()
            {
                if position % 1024 == 0 {
                    context.check_interrupt()?;
                }
                let row = frequent.row(sample as usize).slice_columns(start..start + range_len);
                let factor = self.memberships[sample as usize].factor;
                for (cluster, factor) in [(source as usize, -factor), (target as usize, factor)] {
                    let Some(total_delta) = squared_norm_deltas.get_mut(cluster) else { continue };
                    let to_index = |feature: usize| (feature - start) * n_clusters + cluster;
                    let mut delta = 0.0;
                    with_entries!(row, entries => for (feature, value) in entries.indexed_values() {
                        let sum = &mut sums[to_index(feature)];
                        let increment = factor * value.into();
                        delta += increment * (2.0 * *sum + increment);
                        *sum += increment;
                    });
                    if !converts_all_sums {
                        row.for_each(|feature, _| {
                            sums_f32[to_index(feature)] = sums[to_index(feature)] as f32
                        });
                    }
                    *total_delta += delta;
                }
            }
            if converts_all_sums {
                sums_f32.iter_mut().zip(&*sums).for_each(|(sum_f32, &sum)| *sum_f32 = sum as f32);
            }
            Ok(squared_norm_deltas)
        })?;
        partial_deltas.push(self.update_memberships(context, reassignments)?);
        for (cluster, delta) in self.clusters.iter_mut().zip(moments::sum_in_order(partial_deltas))
        {
            cluster.squared_norm += delta;
            cluster.max_squared_norm = cluster.max_squared_norm.max(cluster.squared_norm);
        }
        Ok(())
    }

    /// Records the new clusters, and returns the change of each `|S|²` due to the rare features.
    fn update_memberships(
        &mut self,
        context: &Context,
        reassignments: &[Reassignment],
    ) -> Result<Vec<f64>> {
        let mut squared_norm_deltas = memory::zeroed::<f64>(self.clusters.len() + 1)?;
        for (position, &Reassignment { sample, source, target, .. }) in
            reassignments.iter().enumerate()
        {
            if position % 1024 == 0 {
                context.check_interrupt()?;
            }
            let sample = sample as usize;
            let factor = self.memberships[sample].factor;
            let mut rare_products = self.partition.iter_rare_products(sample);
            let self_product = rare_products.next().map_or(0.0, |(_, product)| factor * product);
            let mut source_product = 0.0;
            let mut target_product = 0.0;
            for (neighbor, product) in rare_products {
                let Membership { cluster, factor: neighbor_factor } = self.memberships[neighbor];
                source_product += f64::from(cluster == source) * neighbor_factor * product;
                target_product += f64::from(cluster == target) * neighbor_factor * product;
            }
            squared_norm_deltas[source as usize] -= factor * (2.0 * source_product + self_product);
            squared_norm_deltas[target as usize] += factor * (2.0 * target_product + self_product);
            self.memberships[sample].cluster = target;
        }
        squared_norm_deltas.pop();
        Ok(squared_norm_deltas)
    }

    /// Returns the center shift that `reassignments` caused, starting from `old_clusters`.
    pub fn compute_shift(
        &self,
        old_clusters: &[ClusterStatistics],
        reassignments: &[Reassignment],
    ) -> f64 {
        // The dot product of the new and the old sum of each cluster.
        let mut products = Vec::from_iter(old_clusters.iter().map(|cluster| cluster.squared_norm));
        for reassignment in reassignments {
            let factor = self.memberships[reassignment.sample as usize].factor;
            products[reassignment.source as usize] -= factor * reassignment.source_product;
            products[reassignment.target as usize] += factor * reassignment.target_product;
        }
        let clusters = self.clusters.iter().zip(old_clusters).zip(products);
        let squared_drifts = clusters.map(|((new_cluster, old_cluster), product)| {
            let new_divisor = new_cluster.compute_divisor(self.dataset.distortion);
            let old_divisor = old_cluster.compute_divisor(self.dataset.distortion);
            new_cluster.squared_norm / new_divisor / new_divisor
                + old_cluster.squared_norm / old_divisor / old_divisor
                - 2.0 * (product / new_divisor / old_divisor)
        });
        squared_drifts.sum()
    }

    /// Returns the center shift from `centers` to the current means.
    pub fn compute_shift_from_centers(
        &self,
        context: &Context,
        centers: &Centers<T>,
        labels: &[u32],
    ) -> Result<f64> {
        let dataset = self.dataset;
        let divisors = Vec::from_iter(
            self.clusters.iter().map(|cluster| cluster.compute_divisor(dataset.distortion)),
        );
        let product = moments::sum_over_rows(context, &dataset.x, |sample| {
            let cluster = labels[sample] as usize;
            self.memberships[sample].factor / divisors[cluster]
                * vector_f64::dot(&dataset.row(sample), centers.row(cluster))
        })?;
        let squared_norms = self
            .clusters
            .iter()
            .zip(divisors)
            .map(|(cluster, divisor)| cluster.squared_norm / divisor / divisor);
        Ok(squared_norms.sum::<f64>() + centers.sum_squared_norms() - 2.0 * product)
    }
}
