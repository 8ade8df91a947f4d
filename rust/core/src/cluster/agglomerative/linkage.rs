//! The merge sequence of agglomerative clustering (Müllner, 2011, "Modern hierarchical,
//! agglomerative clustering algorithms"). Single linkage uses a minimum spanning tree, and the
//! other linkages use the nearest-neighbor chain with the Lance-Williams update.

use super::condensed_distances::{CondensedDistances, Metric};
use crate::Result;
use crate::matrix::Matrix;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::Float;

/// The distance between two clusters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Linkage {
    /// Based on the increase in the within-cluster sum of squares that their merge causes.
    Ward,
    /// The minimum distance between their samples.
    Single,
    /// The maximum distance between their samples.
    Complete,
    /// The mean distance between their samples.
    Average,
}

struct Merge {
    /// One sample of each of the two clusters.
    samples: [usize; 2],
    distance: f64,
}

/// Returns the edges of a minimum spanning tree, by Prim's algorithm.
fn find_spanning_tree(context: &Context, distances: &CondensedDistances) -> Result<Vec<Merge>> {
    let mut unvisited = memory::collect(1..distances.n_samples)?;
    let mut distances_to_tree = memory::collect(unvisited.iter().map(|_| f64::INFINITY))?;
    let mut merges = Vec::new();
    let mut current_sample = 0;
    while !unvisited.is_empty() {
        context.check_interrupt()?;
        let mut nearest_position = 0;
        let mut min_distance = f64::INFINITY;
        for (position, (&sample, distance)) in
            unvisited.iter().zip(&mut distances_to_tree).enumerate()
        {
            distances.prefetch(current_sample, &unvisited, position);
            *distance = distance.min(distances.get(current_sample, sample));
            if *distance < min_distance {
                nearest_position = position;
                min_distance = *distance;
            }
        }
        let next_sample = unvisited.remove(nearest_position);
        let distance = distances_to_tree.remove(nearest_position);
        merges.try_push(Merge { samples: [current_sample, next_sample], distance })?;
        current_sample = next_sample;
        context.advance_progress(1);
    }
    Ok(merges)
}

/// Returns the merges by the nearest-neighbor chain. A cluster has the index of its last sample.
fn run_nearest_neighbor_chain(
    context: &Context,
    mut distances: CondensedDistances,
    linkage: Linkage,
) -> Result<Vec<Merge>> {
    let mut active = memory::collect(0..distances.n_samples)?;
    let mut sizes = memory::collect(active.iter().map(|_| 1.0_f64))?;
    let mut merges = Vec::new();
    let mut chain = Vec::new();
    while active.len() > 1 {
        context.check_interrupt()?;
        if chain.is_empty() {
            chain.push(active[0]);
        }
        let current = chain[chain.len() - 1];
        let predecessor = chain.len().checked_sub(2).map(|position| chain[position]);
        // A tie goes to the predecessor, because otherwise the chain could cycle.
        let mut nearest = predecessor.unwrap_or(0);
        let mut min_distance =
            predecessor.map_or(f64::INFINITY, |cluster| distances.get(current, cluster));
        for (position, &cluster) in
            active.iter().enumerate().filter(|&(_, &cluster)| cluster != current)
        {
            distances.prefetch(current, &active, position);
            let distance = distances.get(current, cluster);
            if distance < min_distance {
                nearest = cluster;
                min_distance = distance;
            }
        }
        if Some(nearest) != predecessor {
            chain.try_push(nearest)?;
            continue;
        }
        chain.truncate(chain.len() - 2);
        // Cluster `a` is merged into cluster `b`.
        let a = current.min(nearest);
        let b = current.max(nearest);
        merges.try_push(Merge { samples: [a, b], distance: min_distance })?;
        active.remove(active.partition_point(|&cluster| cluster < a));
        let size_a = sizes[a];
        let size_b = sizes[b];
        for (position, &cluster) in active.iter().enumerate().filter(|&(_, &cluster)| cluster != b)
        {
            distances.prefetch(a, &active, position);
            distances.prefetch(b, &active, position);
            let size = sizes[cluster];
            let distance_a = distances.get(a, cluster);
            let distance = distances.get_mut(b, cluster);
            let distance_b = *distance;
            *distance = match linkage {
                Linkage::Single => distance_a.min(distance_b),
                Linkage::Complete => distance_a.max(distance_b),
                Linkage::Average => (size_a * distance_a + size_b * distance_b) / (size_a + size_b),
                Linkage::Ward => {
                    let scale = 1.0 / (size_a + size_b + size);
                    let squared_distance = (size + size_a) * scale * distance_a * distance_a
                        + (size + size_b) * scale * distance_b * distance_b
                        - size * scale * min_distance * min_distance;
                    squared_distance.max(0.0).sqrt()
                }
            };
        }
        sizes[b] = size_a + size_b;
        context.advance_progress(1);
    }
    Ok(merges)
}

/// Returns SciPy's linkage matrix. It has one row for each merge, in ascending order of distance:
/// the two cluster indices, their distance, and the size of the merged cluster.
pub fn compute_linkage_matrix<T: Float>(
    context: &Context,
    x: &Matrix<T>,
    metric: Metric,
    linkage: Linkage,
) -> Result<Vec<[f64; 4]>> {
    let n_samples = x.n_rows();
    let distances = CondensedDistances::new(context, x, metric)?;
    context.set_progress_total(n_samples);
    let mut merges = match linkage {
        Linkage::Single => find_spanning_tree(context, &distances)?,
        _ => run_nearest_neighbor_chain(context, distances, linkage)?,
    };
    merges.sort_by(|a, b| a.distance.total_cmp(&b.distance));
    let mut parents = memory::collect(0..2 * n_samples)?;
    let mut sizes = memory::collect(parents.iter().map(|_| 1.0))?;
    memory::collect(merges.into_iter().enumerate().map(|(step, merge)| {
        let [a, b] = merge.samples.map(|mut node| {
            while parents[node] != node {
                let parent = parents[node];
                parents[node] = parents[parent];
                node = parent;
            }
            node
        });
        let merged = n_samples + step;
        parents[a] = merged;
        parents[b] = merged;
        sizes[merged] = sizes[a] + sizes[b];
        [a.min(b) as f64, a.max(b) as f64, merge.distance, sizes[merged]]
    }))
}
