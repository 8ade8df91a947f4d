//! Exact search by filtering and re-ranking.
//!
//! A matrix product gives a lower bound on each reduced distance, with a margin for its rounding
//! error. Only samples whose bound does not exceed the current k-th distance get an `f64` distance.

mod bounding_boxes;
mod dense;
mod projection;
mod query;

use super::dataset::{Dataset, MAX_SQUARED_NORM, Query, check_magnitude};
use super::top_k::{Neighbor, TopK};
use super::{Metric, NeighborGraph, SearchLimits};
use crate::linalg::vector_f64;
use crate::matrix::{Csr, Matrix, chunk_ranges};
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::{self, Float};
use crate::{Result, ensure};

/// Up to this many queries, a linear scan costs less than packing the samples for a product.
const MAX_SCAN_QUERIES: usize = 3;
const SCAN_VALUES_PER_TASK: usize = 1 << 18;
const SPARSE_QUERIES_PER_TASK: usize = 16;

/// Returns the neighbors of each query among the rows of `x`. With `excludes_self`, the queries are
/// the rows of `x`, and no sample is a neighbor of itself.
pub fn find_neighbors<T: Float, U: Float>(
    context: &Context,
    x: Matrix<T>,
    queries: Matrix<U>,
    excludes_self: bool,
    metric: Metric,
    limits: SearchLimits,
) -> Result<NeighborGraph> {
    ensure!(
        x.n_columns() == queries.n_columns(),
        "the queries have n_features={}, but X has n_features={}",
        queries.n_columns(),
        x.n_columns()
    );
    ensure!(limits.n_neighbors > 0, "n_neighbors is 0; it must be positive");
    metric.check_underflow(&x)?;
    let max_distance =
        if metric == Metric::Euclidean { limits.radius.powi(2) } else { limits.radius };
    let uses_scan = queries.n_rows() <= MAX_SCAN_QUERIES;
    let search = Search {
        // A Euclidean scan needs no norms, and computing them would double its time.
        samples: if uses_scan && metric == Metric::Euclidean {
            Dataset { x, metric, squared_norms: Vec::new() }
        } else {
            Dataset::new(context, x, metric)?
        },
        queries: Dataset::new(context, queries, metric)?,
        excludes_self,
        n_neighbors: limits.n_neighbors,
        // The square of a rounded square root can be less than the original value.
        max_distance: max_distance * (1.0 + 2.0 * f64::EPSILON),
    };
    if let Some(values) = search.samples.rescale_tiny_rows()? {
        let x = x.with_values(&values);
        return find_neighbors(context, x, queries, excludes_self, metric, limits);
    }
    if let Some(values) = search.queries.rescale_tiny_rows()? {
        let queries = queries.with_values(&values);
        return find_neighbors(context, x, queries, excludes_self, metric, limits);
    }
    context.set_progress_total(queries.n_rows());
    let blocks = if uses_scan {
        search.search_by_scan(context)
    } else if x.is_sparse() {
        search.search_sparse(context)
    } else {
        search.search_dense(context)
    }?;
    NeighborGraph::from_lists(blocks.iter().flatten().map(Vec::as_slice), metric)
}

struct Search<'a, T, U> {
    samples: Dataset<'a, T>,
    queries: Dataset<'a, U>,
    excludes_self: bool,
    n_neighbors: usize,
    /// The radius as a reduced distance.
    max_distance: f64,
}

/// For each block of queries, the neighbors of each query.
type NeighborBlocks = Vec<Vec<Vec<Neighbor>>>;

impl<T: Float, U: Float> Search<'_, T, U> {
    fn create_top_k(&self) -> TopK {
        TopK::new(self.n_neighbors, self.max_distance)
    }

    /// Returns the neighbors of `query`, given a lower bound on its distance to each sample.
    #[inline(always)]
    fn rerank(
        &self,
        query_index: usize,
        query: &Query,
        lower_bounds: &[f64],
    ) -> Result<Vec<Neighbor>> {
        const CHUNK_LEN: usize = 16;
        let mut top_k = self.create_top_k();
        for (start, chunk) in (0..).step_by(CHUNK_LEN).zip(lower_bounds.chunks(CHUNK_LEN)) {
            let max_distance = top_k.max_distance;
            // Unlike `all`, this has no branch and vectorizes.
            if chunk.iter().fold(true, |is_pruned, &bound| is_pruned & (bound > max_distance)) {
                continue;
            }
            for (index, &bound) in (start..).zip(chunk) {
                let is_pruned =
                    bound > top_k.max_distance || (self.excludes_self && index == query_index);
                if !is_pruned {
                    top_k.push(index, self.samples.compute_distance(query, index))?;
                }
            }
        }
        Ok(top_k.into_sorted())
    }

    fn search_by_scan(&self, context: &Context) -> Result<NeighborBlocks> {
        let x = &self.samples.x;
        let rows_per_task = 1 + SCAN_VALUES_PER_TASK / (1 + x.values().len() / x.n_rows());
        let ranges = Vec::from_iter(chunk_ranges(x.n_rows(), rows_per_task));
        let mut query = Query::default();
        let search_query = |query_index: usize| {
            self.queries.load_query(&mut query, query_index)?;
            let partial_lists = context.map(ranges.iter(), |range| {
                let mut top_k = self.create_top_k();
                let mut range = range.clone();
                while let Some(index) = find_next_candidate(
                    &self.samples,
                    &query.values,
                    &mut range,
                    top_k.max_distance,
                ) {
                    if self.excludes_self && index == query_index {
                        continue;
                    }
                    let distance = self.samples.compute_distance(&query, index);
                    check_magnitude(distance, 4.0 * MAX_SQUARED_NORM)?;
                    top_k.push(index, distance)?;
                }
                Ok(top_k.into_sorted())
            })?;
            let mut top_k = self.create_top_k();
            for neighbor in partial_lists.iter().flatten() {
                top_k.push(neighbor.index, neighbor.distance)?;
            }
            context.advance_progress(1);
            Ok(top_k.into_sorted())
        };
        Ok(vec![(0..self.queries.x.n_rows()).map(search_query).collect::<Result<_>>()?])
    }

    /// Accumulates each query's dot products through the transpose, which is an inverted index.
    fn search_sparse(&self, context: &Context) -> Result<NeighborBlocks> {
        let samples = &self.samples;
        let n_samples = samples.x.n_rows();
        let transpose = Csr::from_transpose(context, &samples.x)?;
        let inverse_norms =
            memory::collect((0..n_samples).map(|index| samples.get_inverse_norm(index)))?;
        let ranges = chunk_ranges(self.queries.x.n_rows(), SPARSE_QUERIES_PER_TASK);
        let mut scratch = context.create_scratch::<(Query, Vec<f64>)>();
        context.map_with(&mut scratch, ranges, |(query, scores), range| {
            scores.try_grow_to(n_samples)?;
            context.advance_progress(range.len());
            let search_query = |query_index: usize| {
                context.check_interrupt()?;
                self.queries.load_query(query, query_index)?;
                scores.fill(0.0);
                for &column in &query.nonzero_columns {
                    let postings = transpose.view().row(column);
                    vector_f64::add_scaled(&postings, query.values[column], scores);
                }
                // The dot products become lower bounds, with this margin for rounding error.
                let margin = 1.0 - 1e-9 - (query.nonzero_columns.len() + 8) as f64 * f64::EPSILON;
                let query_inverse_norm = self.queries.get_inverse_norm(query_index);
                let query_squared_norm = query.squared_norm;
                match samples.metric {
                    Metric::Cosine => {
                        for (score, inverse_norm) in scores.iter_mut().zip(&inverse_norms) {
                            *score = margin - *score * inverse_norm * query_inverse_norm;
                        }
                    }
                    Metric::Euclidean => {
                        for (score, squared_norm) in scores.iter_mut().zip(&samples.squared_norms) {
                            *score = margin * (squared_norm + query_squared_norm) - 2.0 * *score;
                        }
                    }
                }
                self.rerank(query_index, query, &scores[..n_samples])
            };
            range.map(search_query).collect()
        })
    }
}

/// Advances `range` to the first sample whose approximate squared distance from `query` may be
/// within `max_distance`. One SIMD dispatch covers many short rows.
#[pulp::with_simd(find_next_candidate = simd::arch())]
#[inline(always)]
fn find_next_candidate_with<'a, 'b, S: pulp::Simd, T: Float>(
    simd: S,
    samples: &'a Dataset<'b, T>,
    query: &'a [f64],
    range: &'a mut std::ops::Range<usize>,
    max_distance: f64,
) -> Option<usize> {
    const CHUNK_LEN: usize = 16;
    if samples.x.is_sparse() || samples.metric == Metric::Cosine {
        return range.next();
    }
    let threshold = max_distance * (1.0 + 1e-9) + 1e-300;
    let (query_chunks, query_tail) = query.as_chunks::<CHUNK_LEN>();
    for index in range {
        let row = &samples.x.values()[index * query.len()..][..query.len()];
        let (row_chunks, row_tail) = row.as_chunks::<CHUNK_LEN>();
        let mut sums = [simd.splat_f64s(0.0); 2];
        for (row_chunk, query_chunk) in row_chunks.iter().zip(query_chunks) {
            let mut differences = [0.0; CHUNK_LEN];
            (0..CHUNK_LEN).for_each(|i| differences[i] = row_chunk[i].into() - query_chunk[i]);
            for (i, &vector) in S::as_simd_f64s(&differences).0.iter().enumerate() {
                sums[i % 2] = simd.mul_add_e_f64s(vector, vector, sums[i % 2]);
            }
        }
        let mut sum = simd.reduce_sum_f64s(simd.add_f64s(sums[0], sums[1]));
        row_tail.iter().zip(query_tail).for_each(|(&a, b)| sum += (a.into() - b).powi(2));
        // A sample that overflows is returned too, so that the caller reports the error.
        if !(sum > threshold && sum < MAX_SQUARED_NORM) {
            return Some(index);
        }
    }
    None
}
