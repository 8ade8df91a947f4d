//! Sort-based split search, which supports every column type and criterion.
//!
//! The samples are sorted by rank and moved one at a time from one child to the other, which
//! updates one term of each term sum. A sparse column is scanned from both ends towards zero, so
//! its zeros are never visited.

use super::{LEFT, NodeContext, RIGHT, Split, SplitResult};
use crate::Result;
use crate::radix_sort::{RadixScratch, radix_sort};
use crate::runtime::memory::TryGrow;
use crate::tree::presort::RankedColumn;

/// The minimum number of keys for a radix sort. Shorter inputs use a comparison sort.
const MIN_RADIX_SORT_LEN: usize = 48;

/// A sample's rank in the high 32 bits, and its position in the node in the low 32 bits.
pub type SortKey = u64;

#[inline(always)]
pub fn pack_key(rank: u32, position: usize) -> SortKey {
    u64::from(rank) << 32 | position as u64
}

#[inline(always)]
fn unpack_rank(key: SortKey) -> u32 {
    (key >> 32) as u32
}

/// The state of one class during a scan.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct ClassState {
    moved_weight: f64,
    moved_term: f64,
    remaining_term: f64,
}

/// The scratch buffers of the sort-based search.
#[derive(Default)]
pub struct SortedSplitter {
    class_states: Vec<ClassState>,
    radix_scratch: RadixScratch<SortKey>,
}

/// A partition of a node's samples into moved and remaining samples.
struct Partition<'a> {
    node: &'a NodeContext<'a>,
    class_states: &'a mut [ClassState],
    /// The term sums of the moved and of the remaining samples.
    term_sums: [f64; 2],
    moved_weight: f64,
    n_moved: usize,
}

impl Partition<'_> {
    /// Resets the partition so that no sample is moved.
    fn reset(&mut self) {
        let criterion = self.node.criterion;
        for (state, &class_weight) in self.class_states.iter_mut().zip(self.node.class_weights) {
            let remaining_term = criterion.compute_term(class_weight);
            *state = ClassState { moved_weight: 0.0, moved_term: 0.0, remaining_term };
        }
        self.term_sums = [0.0, self.node.term_sum];
        self.moved_weight = 0.0;
        self.n_moved = 0;
    }

    #[inline(always)]
    fn move_sample(&mut self, key: SortKey) {
        let sample = self.node.samples[key as u32 as usize];
        let criterion = self.node.criterion;
        let state = &mut self.class_states[sample.class as usize];
        let moved_weight = state.moved_weight + sample.weight;
        let remaining_weight = self.node.class_weights[sample.class as usize] - moved_weight;
        let moved_term = criterion.compute_term(moved_weight);
        let remaining_term = criterion.compute_term(remaining_weight);
        self.term_sums = [
            self.term_sums[0] + (moved_term - state.moved_term),
            self.term_sums[1] + (remaining_term - state.remaining_term),
        ];
        *state = ClassState { moved_weight, moved_term, remaining_term };
        self.moved_weight += sample.weight;
        self.n_moved += 1;
    }

    /// Replaces `best` with the current partition if that is feasible and has a higher purity. Ties
    /// are resolved in favor of the lower rank.
    #[inline(always)]
    fn update_best(
        &self,
        boundary_ranks: [u32; 2],
        missing_branch: Option<usize>,
        best: &mut Split,
    ) {
        let NodeContext { samples, weight, criterion, min_samples_leaf, min_weight_leaf, .. } =
            *self.node;
        let weights = [self.moved_weight, weight - self.moved_weight];
        let purity = criterion.compute_split_purity(weights, self.term_sums);
        if purity >= best.purity
            && (purity > best.purity || boundary_ranks[0] < best.boundary_ranks[0])
            && self.n_moved.min(samples.len() - self.n_moved) >= min_samples_leaf
            && weights.iter().all(|&weight| weight > 0.0 && weight >= min_weight_leaf)
        {
            *best = Split { purity, boundary_ranks, missing_branch };
        }
    }

    /// Moves the samples of `keys`, which are in ascending or descending order, and evaluates a
    /// split after each distinct rank. `next_rank` is the rank that follows `keys`, if any.
    #[inline(always)]
    fn scan_keys(
        &mut self,
        mut keys: impl Iterator<Item = SortKey>,
        next_rank: Option<u32>,
        missing_branch: Option<usize>,
        best: &mut Split,
    ) {
        let Some(mut previous_key) = keys.next() else { return };
        let sort_pair = |a: u32, b: u32| [a.min(b), a.max(b)];
        self.move_sample(previous_key);
        for key in keys {
            if unpack_rank(key) != unpack_rank(previous_key) {
                let boundary_ranks = sort_pair(unpack_rank(previous_key), unpack_rank(key));
                self.update_best(boundary_ranks, missing_branch, best);
            }
            self.move_sample(key);
            previous_key = key;
        }
        if let Some(next_rank) = next_rank {
            self.update_best(sort_pair(unpack_rank(previous_key), next_rank), missing_branch, best);
        }
    }
}

impl SortedSplitter {
    /// Returns the best split of `column`. `keys` are the node's entries in order of position,
    /// without the zeros of a sparse column.
    pub fn find_split(
        &mut self,
        node: &NodeContext,
        column: &RankedColumn,
        keys: &mut [SortKey],
    ) -> Result<SplitResult> {
        let zero_rank = column.zero_rank().filter(|_| keys.len() < node.samples.len());
        let Some(&first_key) = keys.first() else { return Ok(SplitResult::Constant) };
        if zero_rank.is_none() && keys.iter().all(|&key| unpack_rank(key) == unpack_rank(first_key))
        {
            return Ok(SplitResult::Constant);
        }
        let keys = sort_keys(keys, &mut self.radix_scratch, column.n_ranks)?;
        let n_non_missing = keys.partition_point(|&key| unpack_rank(key) < column.n_ranks);
        let (non_missing, missing) = keys.split_at(n_non_missing);
        self.class_states.try_grow_to(node.class_weights.len())?;
        let mut partition = Partition {
            node,
            class_states: &mut self.class_states,
            term_sums: [0.0; 2],
            moved_weight: 0.0,
            n_moved: 0,
        };
        let mut best =
            Split { purity: f64::NEG_INFINITY, boundary_ranks: [0; 2], missing_branch: None };
        let n_forward = zero_rank.map_or(n_non_missing, |zero_rank| {
            non_missing.partition_point(|&key| unpack_rank(key) < zero_rank)
        });
        let (forward_keys, backward_keys) = non_missing.split_at(n_forward);
        let missing_branches =
            if missing.is_empty() { &[None][..] } else { &[Some(RIGHT), Some(LEFT)] };
        for &missing_branch in missing_branches {
            let start_scan = |partition: &mut Partition, moved_branch: usize| {
                partition.reset();
                if missing_branch == Some(moved_branch) {
                    missing.iter().for_each(|&key| partition.move_sample(key));
                }
            };
            if column.is_nominal {
                for category in non_missing.chunk_by(|&a, &b| unpack_rank(a) == unpack_rank(b)) {
                    start_scan(&mut partition, LEFT);
                    category.iter().for_each(|&key| partition.move_sample(key));
                    partition.update_best([unpack_rank(category[0]); 2], missing_branch, &mut best);
                }
                continue;
            }
            if !forward_keys.is_empty() {
                start_scan(&mut partition, LEFT);
                let keys = forward_keys.iter().copied();
                partition.scan_keys(keys, zero_rank, missing_branch, &mut best);
            }
            if !backward_keys.is_empty() {
                start_scan(&mut partition, RIGHT);
                let keys = backward_keys.iter().rev().copied();
                partition.scan_keys(keys, zero_rank, missing_branch, &mut best);
            }
            // Evaluate the split that separates the missing values from all others.
            if missing_branch == Some(RIGHT) {
                start_scan(&mut partition, RIGHT);
                let boundary_ranks = [column.n_ranks - 1, column.n_ranks];
                partition.update_best(boundary_ranks, missing_branch, &mut best);
            }
        }
        let is_feasible = best.purity != f64::NEG_INFINITY;
        Ok(if is_feasible { SplitResult::Valid(best) } else { SplitResult::Infeasible })
    }
}

/// Returns `keys` in ascending order. Their ranks must be at most `max_rank`, and their positions
/// ascending.
fn sort_keys<'a>(
    keys: &'a mut [SortKey],
    scratch: &'a mut RadixScratch<SortKey>,
    max_rank: u32,
) -> Result<&'a [SortKey]> {
    if keys.len() < MIN_RADIX_SORT_LEN {
        keys.sort_unstable();
        return Ok(keys);
    }
    let max_digit_bits = (keys.len().ilog2() + 1).clamp(8, 12);
    radix_sort(keys, scratch, max_rank.bit_width(), max_digit_bits, unpack_rank)
}
