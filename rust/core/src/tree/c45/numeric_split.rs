//! The threshold of a numeric column that maximizes the information gain (Quinlan, 1996).
//!
//! The sorted samples are moved one at a time from one branch to the other, which changes two terms
//! `x log2(x)` of the entropy. A sparse column is scanned from both ends towards zero, so its zeros
//! are never visited. All entropies here are multiplied by the weight of their samples.

use std::mem;

use super::compute_tolerance_scale;
use super::gain_ratio::{NodeContext, RowState, SplitStatus};
use crate::Result;
use crate::runtime::memory::TryGrow;
use crate::simd;
use crate::tree::presort::{RankEntry, RankedColumn};
use crate::tree::{TOLERANCE, x_log_x};

/// The minimum difference between adjacent values for a threshold between them.
const MIN_VALUE_DIFFERENCE: f64 = 1e-5;
/// Each branch requires this fraction of the mean class weight, if that exceeds `min_weight`.
const MIN_BRANCH_FRACTION: f64 = 0.1;
/// The upper limit on the branch weight that [`MIN_BRANCH_FRACTION`] requires.
const MAX_REQUIRED_BRANCH_WEIGHT: f64 = 25.0;

/// The state of one class during a scan.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct ClassState {
    moved_weight: f64,
    total_weight: f64,
    /// The sum of the terms of the moved and of the remaining weight.
    term: f64,
    /// `moved_weight` and `total_weight`, if the weights are integers.
    moved_count: u32,
    total_count: u32,
}

/// A candidate threshold.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Candidate {
    left_weight: f64,
    /// The sum of the class entropies of both branches.
    entropy: f64,
}

/// The scratch buffers of the threshold search.
#[derive(Default)]
pub struct NumericSplitter {
    class_states: Vec<ClassState>,
    /// The threshold above each entry or, for a positive entry of a sparse column, below it.
    candidates: Vec<Candidate>,
    /// For each entry, four weights that are replaced by their terms.
    term_buffer: Vec<[f64; 4]>,
}

/// Selects the best of the candidates, which are visited in ascending order of threshold.
struct CandidateSelector<'a> {
    /// The value of each rank.
    values: &'a [f64],
    min_difference: f64,
    /// The exclusive bounds on the weight of the left branch.
    min_left_weight: f64,
    max_left_weight: f64,
    /// A candidate replaces `best` only if its entropy is below this.
    max_entropy: f64,
    min_improvement: f64,
    n_valid: u32,
    /// The best candidate and its boundary ranks.
    best: Option<(Candidate, [u32; 2])>,
}

impl CandidateSelector<'_> {
    #[inline(always)]
    fn update_best(&mut self, candidate: Candidate, boundary_ranks: [u32; 2]) {
        let lower_value = self.values[boundary_ranks[0] as usize];
        let upper_value = self.values[boundary_ranks[1] as usize];
        let is_valid = (lower_value + self.min_difference < upper_value)
            & (candidate.left_weight > self.min_left_weight)
            & (candidate.left_weight < self.max_left_weight);
        self.n_valid += u32::from(is_valid);
        if is_valid & (candidate.entropy < self.max_entropy) {
            self.max_entropy = candidate.entropy - self.min_improvement;
            self.best = Some((candidate, boundary_ranks));
        }
    }
}

impl NumericSplitter {
    /// Scores the best threshold of `column`. `entries` are the node's entries in order of rank,
    /// without the zeros of a sparse column.
    pub fn find_split(
        &mut self,
        node: &NodeContext,
        column: &RankedColumn,
        entries: &[RankEntry],
    ) -> Result<SplitStatus> {
        let n_non_missing = if column.has_missing {
            entries.partition_point(|entry| entry.rank < column.n_ranks)
        } else {
            entries.len()
        };
        let (non_missing, missing) = entries.split_at(n_non_missing);
        let zero_rank = column.zero_rank().filter(|_| entries.len() < node.samples.len());
        let sum_weights = |entries: &[RankEntry]| -> f64 {
            entries.iter().map(|entry| node.row_states[entry.row as usize].weight).sum()
        };
        let missing_weight = sum_weights(missing);
        let nonzero_weight = zero_rank.map(|_| sum_weights(non_missing));
        let is_nonzero_weight_below =
            |min_weight: f64| nonzero_weight.is_some_and(|weight| weight < min_weight - TOLERANCE);
        let min_rank = non_missing.first().map(|entry| entry.rank);
        let max_rank = non_missing.last().map(|entry| entry.rank);
        let is_constant = zero_rank.is_none() && min_rank == max_rank;
        if is_constant || is_nonzero_weight_below(node.min_weight) {
            return Ok(SplitStatus::Exhausted);
        }
        let weight = node.weight - missing_weight;
        let relative_minimum = MIN_BRANCH_FRACTION * weight / node.class_weights.len() as f64;
        let min_branch_weight = if relative_minimum < node.min_weight + TOLERANCE {
            node.min_weight
        } else {
            relative_minimum.min(MAX_REQUIRED_BRANCH_WEIGHT)
        };
        let n_samples = if node.weights_are_counts {
            weight
        } else {
            (node.samples.len() - missing.len()) as f64
        };
        if n_samples < 2.0 * min_branch_weight - TOLERANCE
            || is_nonzero_weight_below(min_branch_weight)
        {
            return Ok(SplitStatus::Invalid);
        }

        let n_forward = zero_rank.map_or(n_non_missing, |zero_rank| {
            non_missing.partition_point(|entry| entry.rank < zero_rank)
        });
        let (forward_entries, backward_entries) = non_missing.split_at(n_forward);
        self.candidates.try_grow_to(n_non_missing)?;
        let mut class_term_sum = 0.0;
        if !forward_entries.is_empty() {
            class_term_sum = self.reset_classes(node, missing)?;
            let indexed_entries = forward_entries.iter().zip(0..n_forward);
            self.scan_entries(node, weight, class_term_sum, indexed_entries)?;
        }
        if !backward_entries.is_empty() {
            class_term_sum = self.reset_classes(node, missing)?;
            let indexed_entries = backward_entries.iter().zip(n_forward..n_non_missing).rev();
            self.scan_entries(node, weight, class_term_sum, indexed_entries)?;
            for candidate in &mut self.candidates[n_forward..n_non_missing] {
                candidate.left_weight = weight - candidate.left_weight;
            }
        }

        let parent_entropy = node.x_log_x(weight) - class_term_sum;
        let min_improvement = TOLERANCE * node.weight;
        let mut selector = CandidateSelector {
            values: &column.values,
            min_difference: MIN_VALUE_DIFFERENCE * compute_tolerance_scale(column),
            min_left_weight: min_branch_weight - TOLERANCE,
            max_left_weight: weight - min_branch_weight + TOLERANCE,
            max_entropy: parent_entropy - min_improvement,
            min_improvement,
            n_valid: 0,
            best: None,
        };
        for (pair, &candidate) in forward_entries.windows(2).zip(&self.candidates) {
            selector.update_best(candidate, [pair[0].rank, pair[1].rank]);
        }
        if let Some(zero_rank) = zero_rank {
            if let Some(entry) = forward_entries.last() {
                selector.update_best(self.candidates[n_forward - 1], [entry.rank, zero_rank]);
            }
            let mut lower_rank = zero_rank;
            for (entry, &candidate) in backward_entries.iter().zip(&self.candidates[n_forward..]) {
                selector.update_best(candidate, [lower_rank, entry.rank]);
                lower_rank = entry.rank;
            }
        }
        let Some((Candidate { left_weight, entropy }, boundary_ranks)) = selector.best else {
            return Ok(SplitStatus::Invalid);
        };
        // The minimum description length penalty for selecting one of `n_valid` thresholds.
        let penalty = simd::math::log2(f64::from(selector.n_valid));
        let gain = (parent_entropy - entropy - penalty) / node.weight;
        let branch_term_sum = node.x_log_x(left_weight) + node.x_log_x(weight - left_weight);
        Ok(if gain >= TOLERANCE {
            SplitStatus::Valid(node.score_split(
                gain,
                branch_term_sum,
                missing_weight,
                boundary_ranks,
            ))
        } else {
            SplitStatus::Invalid
        })
    }

    /// Resets the class states to exclude the `missing` samples, with no sample moved. Returns the
    /// sum of the class terms.
    fn reset_classes(&mut self, node: &NodeContext, missing: &[RankEntry]) -> Result<f64> {
        self.class_states.try_grow_to(node.class_weights.len())?;
        for ((state, &total_weight), &term) in
            self.class_states.iter_mut().zip(node.class_weights).zip(&node.class_terms)
        {
            let total_count = total_weight as u32;
            *state =
                ClassState { moved_weight: 0.0, total_weight, term, moved_count: 0, total_count };
        }
        if missing.is_empty() {
            return Ok(node.class_term_sum);
        }
        for entry in missing {
            let RowState { class, weight, .. } = node.row_states[entry.row as usize];
            self.class_states[class as usize].total_weight -= weight;
        }
        for state in &mut self.class_states {
            state.term = node.x_log_x(state.total_weight);
            state.total_count = state.total_weight as u32;
        }
        Ok(self.class_states.iter().map(|state| state.term).sum())
    }

    /// Moves the sample of each `(entry, index)`, and stores the moved weight and the entropy in
    /// `candidates[index]`. `total_weight` and `class_term_sum` exclude the missing samples.
    #[inline(always)]
    fn scan_entries<'a>(
        &mut self,
        node: &NodeContext,
        total_weight: f64,
        mut class_term_sum: f64,
        entries: impl ExactSizeIterator<Item = (&'a RankEntry, usize)> + Clone,
    ) -> Result<()> {
        let class_states = &mut self.class_states[..];
        let candidates = &mut self.candidates[..];
        if let Some(table) = node.x_log_x_table {
            let sum_terms =
                |moved: u32, total: u32| table[moved as usize] + table[(total - moved) as usize];
            let total_count = total_weight as u32;
            let mut moved_count = 0;
            for (entry, index) in entries {
                let RowState { class, count, .. } = node.row_states[entry.row as usize];
                let state = &mut class_states[class as usize];
                moved_count += count;
                state.moved_count += count;
                let term = sum_terms(state.moved_count, state.total_count);
                class_term_sum += term - mem::replace(&mut state.term, term);
                let entropy = sum_terms(moved_count, total_count) - class_term_sum;
                candidates[index] = Candidate { left_weight: f64::from(moved_count), entropy };
            }
            return Ok(());
        }
        // The logarithms are computed in a separate pass from the running sums, so that they
        // vectorize.
        self.term_buffer.try_grow_to(entries.len())?;
        let term_buffer = &mut self.term_buffer[..entries.len()];
        let mut moved_weight = 0.0;
        for ((entry, index), weights) in entries.clone().zip(&mut *term_buffer) {
            let row_state = node.row_states[entry.row as usize];
            let state = &mut class_states[row_state.class as usize];
            moved_weight += row_state.weight;
            state.moved_weight += row_state.weight;
            *weights = [
                state.moved_weight,
                state.total_weight - state.moved_weight,
                moved_weight,
                total_weight - moved_weight,
            ];
            candidates[index].left_weight = moved_weight;
        }
        apply_x_log_x(term_buffer.as_flattened_mut());
        for ((entry, index), &mut terms) in entries.zip(term_buffer) {
            let [moved_class_term, remaining_class_term, moved_term, remaining_term] = terms;
            let state = &mut class_states[node.row_states[entry.row as usize].class as usize];
            let term = moved_class_term + remaining_class_term;
            class_term_sum += term - mem::replace(&mut state.term, term);
            candidates[index].entropy = moved_term + remaining_term - class_term_sum;
        }
        Ok(())
    }
}

#[pulp::with_simd(apply_x_log_x = simd::arch())]
#[inline(always)]
fn apply_x_log_x_with<'a, S: pulp::Simd>(_: S, weights: &'a mut [f64]) {
    weights.iter_mut().for_each(|weight| *weight = x_log_x(*weight));
}
