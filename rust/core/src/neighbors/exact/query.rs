//! The candidate queue of one query on dense data. Candidates with the smallest lower bounds are
//! re-ranked first, since their distances prune most of the queue.

use super::projection::BoundScale;
use crate::Result;
use crate::neighbors::dataset::{Dataset, Query};
use crate::neighbors::top_k::{Neighbor, TopK};
use crate::simd::{self, Float};

const MAX_QUEUE_LEN: usize = 4096;

pub struct QuerySearch<'a> {
    query: &'a Query,
    excluded_index: Option<usize>,
    /// The query's term in each lower bound.
    offset: f64,
    scale: BoundScale,
    top_k: TopK,
    /// Candidates, with lower bounds in the units of `scale` as their distances.
    queue: Vec<Neighbor>,
    /// The queue length above which candidates are re-ranked.
    queue_limit: usize,
}

impl<'a> QuerySearch<'a> {
    pub fn new(
        query: &'a Query,
        excluded_index: Option<usize>,
        offset: f64,
        scale: BoundScale,
        top_k: TopK,
    ) -> Self {
        Self { query, excluded_index, offset, scale, top_k, queue: Vec::new(), queue_limit: 0 }
    }

    /// Returns an upper bound on the reduced distance of every neighbor.
    pub fn max_distance(&self) -> f64 {
        self.top_k.max_distance
    }

    /// Enqueues the samples at `indices` that their `offsets` and dot `products` do not prune.
    pub fn add_candidates<T: Float, V: Float>(
        &mut self,
        samples: &Dataset<T>,
        indices: &[usize],
        offsets: &[f64],
        products: &[V],
    ) -> Result<()> {
        self.queue.try_reserve(offsets.len())?;
        let threshold = self.scale.to_threshold(self.top_k.max_distance);
        filter_candidates(self.offset, threshold, indices, offsets, products, &mut self.queue);
        if self.queue.len() > self.queue_limit {
            let is_full = self.queue.len() > MAX_QUEUE_LEN;
            self.rerank(
                samples,
                if is_full { usize::MAX } else { self.top_k.k.saturating_add(3) },
            )?;
            self.queue_limit = (2 * self.queue.len() + 16).min(MAX_QUEUE_LEN);
        }
        Ok(())
    }

    /// Computes the distances of up to `max_count` candidates, and prunes the queue with them.
    fn rerank<T: Float>(&mut self, samples: &Dataset<T>, max_count: usize) -> Result<()> {
        let count = max_count.min(self.queue.len());
        let compare_bounds = |a: &Neighbor, b: &Neighbor| a.distance.total_cmp(&b.distance);
        if count < self.queue.len() {
            self.queue.select_nth_unstable_by(count, compare_bounds);
        }
        self.queue[..count].sort_unstable_by(compare_bounds);
        for (position, &Neighbor { distance, index }) in self.queue[..count].iter().enumerate() {
            if distance <= self.scale.to_threshold(self.top_k.max_distance)
                && Some(index) != self.excluded_index
            {
                samples.x.row(self.queue[(position + 1).min(count - 1)].index).prefetch();
                self.top_k.push(index, samples.compute_distance(self.query, index))?;
            }
        }
        self.top_k.tighten_bound();
        self.queue.drain(..count);
        let threshold = self.scale.to_threshold(self.top_k.max_distance);
        self.queue.retain(|candidate| candidate.distance <= threshold);
        Ok(())
    }

    pub fn into_top_k<T: Float>(mut self, samples: &Dataset<T>) -> Result<TopK> {
        self.rerank(samples, usize::MAX)?;
        self.top_k.sort_and_truncate();
        Ok(self.top_k)
    }
}

/// Appends the samples whose lower bound is at most `threshold`. `queue` must have the capacity.
#[pulp::with_simd(filter_candidates = simd::arch())]
#[inline(always)]
fn filter_candidates_with<'a, S: pulp::Simd, T: Float>(
    _: S,
    query_offset: f64,
    threshold: f64,
    indices: &'a [usize],
    offsets: &'a [f64],
    products: &'a [T],
    queue: &'a mut Vec<Neighbor>,
) {
    const CHUNK_LEN: usize = 32;
    let compute_bound = |offset: f64, product: T| query_offset + offset - product.into();
    // An overflow gives NaN, which is never pruned.
    let is_pruned = |offset: f64, product: T| compute_bound(offset, product) > threshold;
    let mut enqueue = |i: usize| {
        let distance = compute_bound(offsets[i], products[i]).max(f64::NEG_INFINITY);
        queue.push(Neighbor { distance, index: indices[i] });
    };
    let offset_chunks = offsets.as_chunks::<CHUNK_LEN>().0;
    let product_chunks = products.as_chunks::<CHUNK_LEN>().0;
    for (chunk_index, (offsets, products)) in offset_chunks.iter().zip(product_chunks).enumerate() {
        let mut masks = [0; CHUNK_LEN];
        for lane in 0..CHUNK_LEN {
            masks[lane] = -i32::from(is_pruned(offsets[lane], products[lane]));
        }
        let mut candidate_bits = !simd::pack_sign_bits(&masks);
        while candidate_bits != 0 {
            enqueue(chunk_index * CHUNK_LEN + candidate_bits.trailing_zeros() as usize);
            candidate_bits &= candidate_bits - 1;
        }
    }
    let tail = offset_chunks.len() * CHUNK_LEN..offsets.len();
    tail.filter(|&i| !is_pruned(offsets[i], products[i])).for_each(enqueue);
}
