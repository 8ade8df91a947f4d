//! An approximate k-nearest neighbor graph in linear time, by NN-descent (Dong, Charikar and Li,
//! 2011, "Efficient k-nearest neighbor graph construction for generic similarity measures").
//!
//! Each iteration compares a sample with the neighbors of its neighbors, over forward and reverse
//! edges, and retains the `degree` nearest.

mod init;

use self::init::{CandidateIndex, CandidateScratch};
use super::dataset::{Dataset, Query};
use super::top_k::{Neighbor, TopK};
use super::{Metric, NeighborGraph};
use crate::matrix::{Matrix, chunk_ranges};
use crate::runtime::memory::{self, TryGrow};
use crate::runtime::{Context, Random};
use crate::simd::Float;
use crate::{Result, ensure};

/// With a lower degree, the graph has too few paths for a high recall.
const MIN_DEGREE: usize = 16;
const MAX_ITERATIONS: usize = 12;
/// The search converges when an iteration replaces at most this fraction of the edges.
const TOLERANCE: f64 = 0.01;
const SAMPLES_PER_TASK: usize = 128;

#[derive(Clone, Copy)]
struct Edge {
    target: u32,
    /// Whether the last iteration added it. A path of two old edges has been tried already.
    is_new: bool,
}

#[derive(Default)]
struct Scratch {
    query: Query,
    candidates: CandidateScratch,
    /// For each sample, the last value of `generation` at which its distance was computed.
    visited: Vec<u64>,
    generation: u64,
}

/// Returns approximately the `n_neighbors` nearest other samples of each, with exact distances.
pub fn build_approximate_graph<T: Float>(
    context: &Context,
    x: Matrix<T>,
    metric: Metric,
    n_neighbors: usize,
    seed: u64,
) -> Result<NeighborGraph> {
    let n_samples = x.n_rows();
    ensure!(
        (1..n_samples).contains(&n_neighbors) && n_samples < 1 << 32,
        "expected 0 < n_neighbors < n_samples < 2^32, but n_neighbors={n_neighbors} and \
         n_samples={n_samples}"
    );
    metric.check_underflow(&x)?;
    let dataset = Dataset::new(context, x, metric)?;
    if let Some(values) = dataset.rescale_tiny_rows()? {
        return build_approximate_graph(context, x.with_values(&values), metric, n_neighbors, seed);
    }
    let degree = n_neighbors.max(MIN_DEGREE).min(n_samples - 1);
    let candidate_index = CandidateIndex::new(context, &dataset, degree, seed)?;
    let mut scratch = context.create_scratch::<Scratch>();
    let mut neighbors = Vec::<Neighbor>::new();
    let mut edges = Vec::<Vec<Edge>>::new();
    context.set_progress_total(MAX_ITERATIONS);
    for iteration in 0..MAX_ITERATIONS {
        let ranges = chunk_ranges(n_samples, SAMPLES_PER_TASK);
        let blocks = context.map_with(&mut scratch, ranges, |scratch, range| {
            let Scratch { query, candidates, visited, generation } = scratch;
            visited.try_grow_to(n_samples)?;
            let mut block = memory::with_capacity(range.len() * degree)?;
            for index in range {
                dataset.load_query(query, index)?;
                *generation += 1;
                visited[index] = *generation;
                let mut top_k = TopK::new(degree, f64::INFINITY);
                for neighbor in get_neighbors(&neighbors, index, degree) {
                    visited[neighbor.index] = *generation;
                    top_k.push(neighbor.index, neighbor.distance)?;
                }
                top_k.sort_and_truncate();
                let mut visit = |candidate: usize| {
                    if std::mem::replace(&mut visited[candidate], *generation) == *generation {
                        return Ok(());
                    }
                    top_k.push(candidate, dataset.compute_distance(query, candidate))
                };
                if iteration == 0 {
                    candidate_index.visit_candidates(
                        index, query, degree, n_samples, candidates, &mut visit,
                    )?;
                    // Random samples complete the list if there are too few candidates.
                    let start = Random::from_stream(seed, index as u64).next_index(n_samples);
                    (start..=start + degree).try_for_each(|offset| visit(offset % n_samples))?;
                }
                for edge in edges.get(index).into_iter().flatten() {
                    visit(edge.target as usize)?;
                    edges[edge.target as usize]
                        .iter()
                        .filter(|next_edge| edge.is_new || next_edge.is_new)
                        .try_for_each(|next_edge| visit(next_edge.target as usize))?;
                }
                block.extend(top_k.into_sorted());
            }
            Ok(block)
        })?;
        let mut updated = memory::with_capacity(memory::checked_element_count(n_samples, degree)?)?;
        blocks.into_iter().for_each(|block| updated.extend(block));
        let n_new_edges;
        (edges, n_new_edges) = build_edges(context, &updated, &neighbors, degree)?;
        neighbors = updated;
        context.advance_progress(1);
        if n_new_edges as f64 <= TOLERANCE * neighbors.len() as f64 {
            break;
        }
    }
    NeighborGraph::from_lists(neighbors.chunks(degree).map(|list| &list[..n_neighbors]), metric)
}

/// Returns the list of one sample, which is empty before the first iteration.
fn get_neighbors(neighbors: &[Neighbor], index: usize, degree: usize) -> &[Neighbor] {
    neighbors.get(index * degree..(index + 1) * degree).unwrap_or_default()
}

/// Returns each sample's forward edges and up to `degree` reverse edges, of the lowest rank, and
/// the number of forward edges that are not in `previous`.
fn build_edges(
    context: &Context,
    neighbors: &[Neighbor],
    previous: &[Neighbor],
    degree: usize,
) -> Result<(Vec<Vec<Edge>>, usize)> {
    let mut edges = memory::with_capacity::<Vec<Edge>>(neighbors.len() / degree)?;
    for (index, list) in neighbors.chunks(degree).enumerate() {
        let previous_list = get_neighbors(previous, index, degree);
        let mut sample_edges = memory::with_capacity(2 * degree)?;
        sample_edges.extend(list.iter().map(|neighbor| Edge {
            target: neighbor.index as u32,
            is_new: !previous_list.contains(neighbor),
        }));
        edges.push(sample_edges);
    }
    let n_new_edges = edges.iter().flatten().filter(|edge| edge.is_new).count();
    for rank in 0..degree {
        context.check_interrupt()?;
        for index in 0..edges.len() {
            let Edge { target, is_new } = edges[index][rank];
            if edges[target as usize].len() < 2 * degree {
                edges[target as usize].push(Edge { target: index as u32, is_new });
            }
        }
    }
    Ok((edges, n_new_edges))
}
