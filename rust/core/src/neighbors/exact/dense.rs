//! Search on dense data by blocked matrix products. Samples and queries are sorted into k-d tree
//! leaves, and a pair of leaves is multiplied only if its bounding boxes are close enough.

use std::ops::Range;

use super::bounding_boxes::Coordinates;
use super::projection::{BoundScale, Projection};
use super::query::QuerySearch;
use super::{NeighborBlocks, Search};
use crate::Result;
use crate::linalg::gemm::Panels;
use crate::linalg::quantized::QuantizedPanels;
use crate::matrix::chunk_ranges;
use crate::neighbors::dataset::Query;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::Float;

const QUERY_LEAF_SIZE: usize = 96;
const SAMPLE_LEAF_SIZE: usize = 256;
/// With fewer queries, building the k-d tree costs more than it saves.
const MIN_TREE_QUERIES: usize = 400;
/// The number of queries from which the neighbor distances are estimated.
const N_PILOT_QUERIES: usize = 48;

impl<T: Float, U: Float> Search<'_, T, U> {
    /// A pilot search decides whether to reduce the dimension and whether to quantize.
    pub(super) fn search_dense(&self, context: &Context) -> Result<NeighborBlocks> {
        let n_samples = self.samples.x.n_rows();
        let n_queries = self.queries.x.n_rows();
        let mut projection = Projection::new(context, &self.samples)?;
        let mut quantizer = None;
        let may_reduce = projection.may_reduce(n_samples, n_queries);
        if may_reduce || projection.may_quantize(n_samples, n_queries) {
            let pilot_query_indices =
                Vec::from_iter((0..n_queries).step_by(n_queries.div_ceil(N_PILOT_QUERIES)));
            let distances = self.find_kth_distances(context, &projection, &pilot_query_indices)?;
            if may_reduce {
                projection.reduce(
                    context,
                    &self.samples,
                    &self.queries,
                    &pilot_query_indices,
                    &distances,
                )?;
            }
            quantizer = projection.select_quantizer(context, &self.queries, &distances)?;
        }
        let Some(quantizer) = quantizer else {
            return self.search_leaves(
                context,
                &projection,
                projection.get_float_scale(),
                |indices| self.pack_samples(&projection, indices),
                |indices| projection.transform::<U, T>(&self.queries, indices),
                Panels::multiply,
            );
        };
        self.search_leaves(
            context,
            &projection,
            projection.get_quantized_scale(quantizer),
            |indices| {
                let (pairs, offsets) = projection.quantize(&self.samples, indices, quantizer)?;
                Ok((QuantizedPanels::new(&pairs, projection.n_dimensions)?, offsets))
            },
            |indices| projection.quantize(&self.queries, indices, quantizer),
            QuantizedPanels::multiply,
        )
    }

    /// `pack_samples` returns the right operand of `multiply`, and `encode_queries` the rows of the
    /// left one. Both also return the offsets of those rows.
    fn search_leaves<P: Send + Sync, L, V: Float>(
        &self,
        context: &Context,
        projection: &Projection,
        scale: BoundScale,
        pack_samples: impl Fn(&[usize]) -> Result<(P, Vec<f64>)> + Sync,
        encode_queries: impl Fn(&[usize]) -> Result<(Vec<L>, Vec<f64>)> + Sync,
        multiply: impl Fn(&P, &[&[L]], &mut [V]) + Sync,
    ) -> Result<NeighborBlocks> {
        let n_samples = self.samples.x.n_rows();
        let n_queries = self.queries.x.n_rows();
        let mut sample_points = Coordinates::EMPTY;
        let mut query_points = Coordinates::EMPTY;
        if n_queries >= MIN_TREE_QUERIES && n_samples > 4 * SAMPLE_LEAF_SIZE {
            sample_points = projection.compute_box_coordinates(context, &self.samples)?;
            query_points = projection.compute_box_coordinates(context, &self.queries)?;
        }
        let sample_order = sample_points.sort_into_leaves(context, n_samples, SAMPLE_LEAF_SIZE)?;
        let leaves = context.map(sample_order.chunks(SAMPLE_LEAF_SIZE), |indices| {
            Ok((indices, sample_points.compute_bounding_box(indices), pack_samples(indices)?))
        })?;
        drop(sample_points);
        let query_order = query_points.sort_into_leaves(context, n_queries, QUERY_LEAF_SIZE)?;
        let search_block = |(queries, products): &mut (Vec<Query>, Vec<V>), block: &[usize]| {
            let (values, query_offsets) = encode_queries(block)?;
            let rows = Vec::from_iter(values.chunks(values.len() / block.len()));
            let mut searches = Vec::new();
            queries.resize_with(QUERY_LEAF_SIZE, Query::default);
            for ((&index, offset), query) in block.iter().zip(query_offsets).zip(&mut *queries) {
                self.queries.load_query(query, index)?;
                searches.push(self.start_search(index, query, offset, scale));
            }
            products.try_grow_to(block.len() * SAMPLE_LEAF_SIZE)?;
            // The nearest leaves come first, since their distances prune the most.
            let block_box = query_points.compute_bounding_box(block);
            let mut sorted_leaves = memory::collect(
                leaves.iter().map(|leaf| (block_box.compute_center_distance(&leaf.1), leaf)),
            )?;
            sorted_leaves.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            let mut max_distance = f64::INFINITY;
            let mut active_queries = Vec::new();
            let mut active_rows = Vec::new();
            for (_, (indices, leaf_box, (panels, offsets))) in sorted_leaves {
                let bound = leaf_box.compute_lower_bound(&block_box.min, &block_box.max);
                if bound > max_distance / projection.distance_unit {
                    continue;
                }
                context.check_interrupt()?;
                active_queries.clear();
                active_queries.extend((0..block.len()).filter(|&i| {
                    let point = query_points.row(block[i]);
                    let is_pruned = leaf_box.compute_lower_bound(point, point)
                        > searches[i].max_distance() / projection.distance_unit;
                    !is_pruned
                }));
                active_rows.clear();
                active_rows.extend(active_queries.iter().map(|&i| rows[i]));
                multiply(panels, &active_rows, products);
                let stride = indices.len().next_multiple_of(V::PER_CACHE_LINE);
                for (&i, products) in active_queries.iter().zip(products.chunks(stride)) {
                    searches[i].add_candidates(&self.samples, indices, offsets, products)?;
                }
                max_distance = searches.iter().map(QuerySearch::max_distance).fold(0.0, f64::max);
            }
            context.advance_progress(block.len());
            searches
                .into_iter()
                .map(|search| Ok(search.into_top_k(&self.samples)?.into_sorted()))
                .collect()
        };
        let query_blocks = query_order.chunks(QUERY_LEAF_SIZE);
        let blocks: NeighborBlocks =
            context.map_with(&mut context.create_scratch(), query_blocks, search_block)?;
        let mut lists = memory::collect((0..n_queries).map(|_| Vec::new()))?;
        for (&index, list) in query_order.iter().zip(blocks.into_iter().flatten()) {
            lists[index] = list;
        }
        Ok(vec![lists])
    }

    fn pack_samples(
        &self,
        projection: &Projection,
        indices: &[usize],
    ) -> Result<(Panels<T>, Vec<f64>)> {
        let (values, offsets) = projection.transform(&self.samples, indices)?;
        let mut panels = Panels::zeroed(projection.n_dimensions, offsets.len())?;
        panels.set_columns(&values, projection.n_dimensions, offsets.len());
        Ok((panels, offsets))
    }

    fn start_search<'q>(
        &self,
        index: usize,
        query: &'q Query,
        offset: f64,
        scale: BoundScale,
    ) -> QuerySearch<'q> {
        let excluded_index = self.excludes_self.then_some(index);
        QuerySearch::new(query, excluded_index, offset, scale, self.create_top_k())
    }

    /// Returns the reduced distance to the farthest neighbor of each of `pilot_query_indices`.
    fn find_kth_distances(
        &self,
        context: &Context,
        projection: &Projection,
        pilot_query_indices: &[usize],
    ) -> Result<Vec<f64>> {
        let (values, query_offsets) =
            projection.transform::<U, T>(&self.queries, pilot_query_indices)?;
        let rows = Vec::from_iter(values.chunks(projection.n_dimensions));
        let mut queries = Vec::from_iter(pilot_query_indices.iter().map(|_| Query::default()));
        let mut searches = Vec::new();
        for ((&index, offset), query) in
            pilot_query_indices.iter().zip(query_offsets).zip(&mut queries)
        {
            self.queries.load_query(query, index)?;
            searches.push(self.start_search(index, query, offset, projection.get_float_scale()));
        }
        let multiply_block = |(): &mut (), range: &Range<usize>| {
            let indices = Vec::from_iter(range.clone());
            let (panels, offsets) = self.pack_samples(projection, &indices)?;
            let mut products = memory::zeroed(rows.len() * SAMPLE_LEAF_SIZE)?;
            panels.multiply(&rows, &mut products);
            Ok((indices, offsets, products, panels.width()))
        };
        let ranges = Vec::from_iter(chunk_ranges(self.samples.x.n_rows(), SAMPLE_LEAF_SIZE));
        context.map_in_order(&ranges, multiply_block, |(indices, offsets, products, stride)| {
            searches.iter_mut().zip(products.chunks(stride)).try_for_each(|(search, products)| {
                search.add_candidates(&self.samples, &indices, &offsets, products)
            })
        })?;
        searches
            .into_iter()
            .map(|search| Ok(search.into_top_k(&self.samples)?.max_distance))
            .collect()
    }
}
