//! Samples the candidate features of a node without replacement, and selects the best split.

use std::ops::Range;

use super::histogram::{Histogram, N_INTERLEAVED};
use super::sorted_split::{SortKey, SortedSplitter, pack_key};
use super::{NodeContext, RowMajorRanks, Split, SplitResult};
use crate::Result;
use crate::runtime::memory::{self, TryGrow};
use crate::runtime::{Context, Random};
use crate::tree::presort::{RankedColumn, RankedMatrix, with_ranks};

/// In a node with more samples than this, interrupts are polled between columns.
const COLUMN_POLL_SAMPLE_THRESHOLD: usize = 1 << 14;
/// The fixed cost of accessing a sparse column, in units of reading one entry.
const COLUMN_ACCESS_COST: usize = 16;

/// The random state and the scratch buffers of the split search in one tree.
pub(super) struct Splitter<'a> {
    columns: &'a [RankedColumn],
    row_major_ranks: &'a RowMajorRanks,
    random: Random,
    /// The indices of the non-constant columns. Those drawn at the current node are a prefix.
    candidates: Vec<u32>,
    n_features: usize,
    max_features: usize,
    histogram: Histogram,
    sorted_splitter: SortedSplitter,
    dense_keys: Vec<SortKey>,
    /// For sparse input: the one-based position of each row in the current node, or zero.
    row_positions: Vec<u32>,
    /// For sparse input: the one-based position of each column in the current batch, or zero.
    column_positions: Vec<u32>,
    /// For sparse input: the node's nonzero entries in each column of the current batch.
    sparse_keys: Vec<Vec<SortKey>>,
}

impl<'a> Splitter<'a> {
    pub fn new(
        x: &'a RankedMatrix,
        row_major_ranks: &'a RowMajorRanks,
        candidates: Vec<u32>,
        max_features: usize,
        has_integer_weights: bool,
        seed: u64,
    ) -> Result<Self> {
        let allocate_if_sparse =
            |len| memory::zeroed(if row_major_ranks.is_sparse() { len } else { 0 });
        Ok(Self {
            columns: &x.columns,
            row_major_ranks,
            random: Random::new(seed),
            candidates,
            n_features: x.n_features(),
            max_features: max_features.min(x.n_features()),
            histogram: Histogram::new(has_integer_weights)?,
            sorted_splitter: SortedSplitter::default(),
            dense_keys: Vec::new(),
            row_positions: allocate_if_sparse(x.n_rows())?,
            column_positions: allocate_if_sparse(x.columns.len())?,
            sparse_keys: Vec::new(),
        })
    }

    /// Returns the column index and the best split among `max_features` random features. If all are
    /// constant in `node`, batches of doubling size are drawn until one column is not.
    pub fn find_best_split(
        &mut self,
        context: &Context,
        node: &NodeContext,
    ) -> Result<Option<(u32, Split)>> {
        let mut n_drawn = 0;
        for draw in 0..self.max_features {
            // A feature that is not among `candidates` still counts towards `max_features`.
            let drawn_position = n_drawn + self.random.next_index(self.n_features - draw);
            if drawn_position < self.candidates.len() {
                self.candidates.swap(n_drawn, drawn_position);
                n_drawn += 1;
            }
        }
        let mut batch = 0..n_drawn;
        let mut best_split = None::<(u32, Split)>;
        let mut has_non_constant = false;
        for is_extra_batch in std::iter::once(false).chain(std::iter::repeat(true)) {
            if self.row_major_ranks.is_sparse() {
                self.gather_sparse_keys(node, batch.clone())?;
            }
            let mut position = batch.start;
            while position < batch.end && !(has_non_constant && is_extra_batch) {
                if node.samples.len() > COLUMN_POLL_SAMPLE_THRESHOLD {
                    context.check_interrupt()?;
                }
                let mut update_best = |column_index: u32, result: SplitResult| {
                    has_non_constant |= !matches!(result, SplitResult::Constant);
                    if let SplitResult::Valid(split) = result
                        && best_split.is_none_or(|(_, best)| split.purity > best.purity)
                    {
                        best_split = Some((column_index, split));
                    }
                };
                let group = self.candidates[position..batch.end].first_chunk::<N_INTERLEAVED>();
                if let Some(&column_indices) = group.filter(|_| !is_extra_batch)
                    && let Some(results) = self.search_by_histogram(node, column_indices)
                {
                    let indexed_results = column_indices.into_iter().zip(results);
                    indexed_results.for_each(|(index, result)| update_best(index, result));
                    position += N_INTERLEAVED;
                } else {
                    let column_index = self.candidates[position];
                    let result = self.search_column(node, column_index, position - batch.start)?;
                    update_best(column_index, result);
                    position += 1;
                }
            }
            let n_candidates = self.candidates.len();
            if has_non_constant || batch.end == n_candidates {
                break;
            }
            context.check_interrupt()?;
            batch = batch.end..n_candidates.min(2 * batch.end + 1);
            for position in batch.clone() {
                let drawn_position = position + self.random.next_index(n_candidates - position);
                self.candidates.swap(position, drawn_position);
            }
        }
        Ok(best_split)
    }

    /// Returns the result for each of `column_indices`, or `None` if the histogram search does not
    /// support `node` or one of the columns.
    #[inline(always)]
    fn search_by_histogram<const N: usize>(
        &mut self,
        node: &NodeContext,
        column_indices: [u32; N],
    ) -> Option<[SplitResult; N]> {
        if self.row_major_ranks.is_sparse() || !self.histogram.supports_node(node) {
            return None;
        }
        let mut strided_ranks = [&[][..]; N];
        let row_major = self.row_major_ranks.get_dense_ranks(node.samples.len());
        for (ranks, column_index) in strided_ranks.iter_mut().zip(column_indices) {
            let column = &self.columns[column_index as usize];
            let column_ranks =
                column.u8_ranks().filter(|_| !(column.is_nominal || column.has_missing))?;
            *ranks = row_major.map_or(column_ranks, |(matrix, _)| &matrix[column_index as usize..]);
        }
        let stride = row_major.map_or(1, |(_, stride)| stride);
        Some(self.histogram.find_splits(node, strided_ranks, stride))
    }

    /// Returns the best split of one column, which is at `batch_offset` in the current batch.
    #[inline(always)]
    fn search_column(
        &mut self,
        node: &NodeContext,
        column_index: u32,
        batch_offset: usize,
    ) -> Result<SplitResult> {
        let column = &self.columns[column_index as usize];
        if self.row_major_ranks.is_sparse() {
            return match &mut self.sparse_keys[batch_offset][..] {
                [] => Ok(SplitResult::Constant),
                keys => self.sorted_splitter.find_split(node, column, keys),
            };
        }
        if let Some([result]) = self.search_by_histogram(node, [column_index]) {
            return Ok(result);
        }
        self.dense_keys.clear();
        self.dense_keys.try_reserve(node.samples.len())?;
        let samples = node.samples.iter().enumerate();
        with_ranks!(column, get_rank => {
            let keys = samples.map(|(position, sample)| pack_key(get_rank(sample.row), position));
            self.dense_keys.extend(keys);
        });
        self.sorted_splitter.find_split(node, column, &mut self.dense_keys)
    }

    /// Fills `sparse_keys` for `batch` by scanning the node's rows or the batch's columns,
    /// whichever has the lower estimated cost.
    fn gather_sparse_keys(&mut self, node: &NodeContext, batch: Range<usize>) -> Result<()> {
        let column_indices = &self.candidates[batch];
        let batch_size = column_indices.len();
        self.sparse_keys.try_reserve(batch_size)?;
        self.sparse_keys.resize_with(self.sparse_keys.len().max(batch_size), Vec::new);
        self.sparse_keys[..batch_size].iter_mut().for_each(Vec::clear);
        let nnz = self.row_major_ranks.nnz();
        let column_cost = COLUMN_ACCESS_COST + nnz / self.columns.len();
        let row_cost = 1 + nnz / self.row_positions.len();
        if node.samples.len() * row_cost < batch_size * column_cost {
            for (&column_index, position) in column_indices.iter().zip(1..) {
                self.column_positions[column_index as usize] = position;
            }
            for (sample_position, sample) in node.samples.iter().enumerate() {
                for &[column_index, rank] in self.row_major_ranks.sparse_row(sample.row) {
                    if let position @ 1.. = self.column_positions[column_index as usize] as usize {
                        self.sparse_keys[position - 1].try_push(pack_key(rank, sample_position))?;
                    }
                }
            }
            column_indices.iter().for_each(|&index| self.column_positions[index as usize] = 0);
            return Ok(());
        }
        for (sample, position) in node.samples.iter().zip(1..) {
            self.row_positions[sample.row as usize] = position;
        }
        for (&column_index, keys) in column_indices.iter().zip(&mut self.sparse_keys) {
            for entry in self.columns[column_index as usize].sparse_entries().unwrap_or_default() {
                if let position @ 1.. = self.row_positions[entry.row as usize] as usize {
                    keys.try_push(pack_key(entry.rank, position - 1))?;
                }
            }
        }
        node.samples.iter().for_each(|sample| self.row_positions[sample.row as usize] = 0);
        Ok(())
    }
}
