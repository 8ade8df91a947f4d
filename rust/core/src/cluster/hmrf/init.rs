//! The initial centers, and the relocation of the centers of empty clusters.

use super::ConstraintGraph;
use crate::Result;
use crate::cluster::kmeans::cluster_sums::{ClusterSum, ClusterSums};
use crate::cluster::kmeans::init::sample_remaining_centers;
use crate::cluster::kmeans::{Centers, Dataset};
use crate::linalg::vector_f64;
use crate::runtime::{Context, Random, memory};
use crate::simd::Float;

/// Only the largest `CANDIDATES_PER_CLUSTER * n_clusters` components are candidates.
const CANDIDATES_PER_CLUSTER: usize = 4;

/// Selects means of must-link components by weighted farthest-first traversal, and any remaining
/// centers by k-means++. It starts with the largest component, and then maximizes the minimum of
/// `squared_distance * sqrt(size_a * size_b)` over the selected components.
pub fn select_neighborhood_centers<T: Float>(
    context: &Context,
    dataset: &Dataset<T>,
    graph: &ConstraintGraph,
    n_clusters: usize,
    random: &mut Random,
) -> Result<Centers<T>> {
    let mut centers = Centers::zeroed(dataset, n_clusters)?;
    let get_size = |component: usize| graph.members.get(component).len();
    let mut components = memory::collect(0..graph.n_components())?;
    components.retain(|&component| get_size(component) > 1);
    components.sort_by_key(|&component| std::cmp::Reverse(get_size(component)));
    components.truncate(CANDIDATES_PER_CLUSTER * n_clusters);
    let mut means = Centers::zeroed(dataset, components.len().max(1))?;
    let mut sum = ClusterSum::new(dataset.n_features())?;
    let mut scores = Vec::new();
    for (index, &component) in components.iter().enumerate() {
        context.check_interrupt()?;
        sum.clear();
        for &sample in graph.members.get(component) {
            sum.add_sample(dataset, sample as usize, 1.0);
        }
        means.move_to_mean(dataset, index, &sum.total, sum.weight);
        scores.push(if sum.n_samples > 0 { f64::INFINITY } else { 0.0 });
    }
    let mut n_chosen = 0;
    while n_chosen < n_clusters {
        context.check_interrupt()?;
        let best_index = (0..scores.len()).rev().max_by(|&a, &b| scores[a].total_cmp(&scores[b]));
        let Some(best_index) = best_index.filter(|&index| scores[index] > 0.0) else { break };
        centers.set_row(dataset, n_chosen, means.row(best_index));
        n_chosen += 1;
        let best_size = get_size(components[best_index]) as f64;
        for (index, score) in scores.iter_mut().enumerate().filter(|(_, score)| **score > 0.0) {
            let weight = (get_size(components[index]) as f64 * best_size).sqrt();
            let distance = vector_f64::squared_distance(means.row(index), means.row(best_index));
            *score = score.min(weight * distance);
        }
    }
    sample_remaining_centers(context, dataset, &mut centers, n_chosen, random)?;
    Ok(centers)
}

/// Moves the centers of empty clusters to the samples that are farthest from their assigned
/// centers. No label changes, so the objective is unchanged. Returns whether any center moved.
pub fn move_empty_centers<T: Float>(
    context: &Context,
    dataset: &Dataset<T>,
    centers: &mut Centers<T>,
    sums: &ClusterSums,
    drifts: &mut [f64],
) -> Result<bool> {
    if !sums.has_empty_cluster() {
        return Ok(false);
    }
    let mut scores = sums.compute_relocation_scores(context, dataset, centers)?;
    let mut has_moved = false;
    for cluster in (0..centers.len()).filter(|&cluster| sums.clusters[cluster].n_samples == 0) {
        context.check_interrupt()?;
        let sample =
            (0..scores.len()).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0);
        if std::mem::take(&mut scores[sample]) > 0.0 {
            drifts[cluster] = centers.move_to_sample(dataset, cluster, sample)?;
            has_moved |= drifts[cluster] > 0.0;
        }
    }
    Ok(has_moved)
}
