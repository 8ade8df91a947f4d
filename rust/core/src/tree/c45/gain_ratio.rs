//! The information gain and the gain ratio of a column at a node.
//!
//! With the *term* `t(x) = x log2(x)`, the entropy of weights `w_i` with sum `w`, multiplied by
//! `w`, is `t(w) - Σ t(w_i)`. The gain is the decrease of the class entropy among the non-missing
//! samples, multiplied by their fraction of the weight. The gain ratio divides it by the split
//! information: the entropy of the branch weights, with the missing values as an additional branch.

use std::mem;

use super::builder::BuilderNode;
use super::numeric_split::NumericSplitter;
use crate::Result;
use crate::runtime::memory::{self, TryGrow};
use crate::tree::presort::{RankEntry, RankedColumn, with_ranks};
use crate::tree::{TOLERANCE, WeightedSample, x_log_x};

/// The maximum length of an [`XLogXTable`], per training sample.
const MAX_TABLE_LEN_PER_SAMPLE: f64 = 16.0;
/// A contingency table with more elements per sample than this is traversed through the samples.
const MAX_DENSE_ELEMENTS_PER_SAMPLE: usize = 2;

/// A lookup table of `x log2(x)` for each integer up to the total weight. It is empty unless the
/// weights are small integers.
pub struct XLogXTable(Vec<f64>);

impl XLogXTable {
    pub fn new(samples: &[WeightedSample]) -> Result<Self> {
        let total_weight: f64 = samples.iter().map(|sample| sample.weight).sum();
        let has_small_integer_weights = total_weight
            <= MAX_TABLE_LEN_PER_SAMPLE * samples.len() as f64
            && total_weight < f64::from(u32::MAX)
            && samples.iter().all(|sample| sample.weight.fract() == 0.0);
        let len = if has_small_integer_weights { total_weight as u32 + 1 } else { 0 };
        memory::collect((0..len).map(|weight| x_log_x(f64::from(weight)))).map(Self)
    }
}

/// The class and the weight of a row at the current node.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct RowState {
    pub class: u32,
    /// `weight`, if it is an integer.
    pub count: u32,
    pub weight: f64,
}

/// The statistics of a node that all of its columns use.
pub struct NodeContext<'a> {
    pub samples: &'a [WeightedSample],
    /// Indexed by row, and valid only for the rows of `samples`.
    pub row_states: &'a [RowState],
    pub class_weights: &'a [f64],
    /// The term of each of `class_weights`.
    pub class_terms: Vec<f64>,
    pub class_term_sum: f64,
    pub weight: f64,
    /// The [`XLogXTable`], if all weights at this node are integers.
    pub x_log_x_table: Option<&'a [f64]>,
    pub min_weight: f64,
    pub weights_are_counts: bool,
}

impl<'a> NodeContext<'a> {
    /// Creates the context of `node`, and writes its samples to `row_states`.
    pub fn new(
        node: &'a BuilderNode,
        row_states: &'a mut [RowState],
        x_log_x_table: &'a XLogXTable,
        min_weight: f64,
        weights_are_counts: bool,
    ) -> Result<Self> {
        let mut can_use_table = !x_log_x_table.0.is_empty();
        for &WeightedSample { row, class, weight } in &node.samples {
            row_states[row as usize] = RowState { class, count: weight as u32, weight };
            can_use_table &= f64::from(weight as u32) == weight;
        }
        let mut node_context = Self {
            samples: &node.samples,
            row_states,
            class_weights: &node.class_weights,
            class_terms: Vec::new(),
            class_term_sum: 0.0,
            weight: node.weight,
            x_log_x_table: can_use_table.then_some(&x_log_x_table.0),
            min_weight,
            weights_are_counts,
        };
        node_context.class_terms =
            memory::collect(node.class_weights.iter().map(|&weight| node_context.x_log_x(weight)))?;
        node_context.class_term_sum = node_context.class_terms.iter().sum();
        Ok(node_context)
    }

    /// Returns the term of `weight`, which must be a sum of sample weights at this node.
    #[inline(always)]
    pub fn x_log_x(&self, weight: f64) -> f64 {
        match self.x_log_x_table {
            Some(table) => table[weight as u32 as usize],
            None if weight < TOLERANCE => 0.0,
            None => x_log_x(weight),
        }
    }

    /// Computes the gain ratio of a split. `branch_term_sum` is the sum of the terms of the branch
    /// weights, which exclude `missing_weight`.
    pub fn score_split(
        &self,
        gain: f64,
        branch_term_sum: f64,
        missing_weight: f64,
        boundary_ranks: [u32; 2],
    ) -> SplitScore {
        let split_info = self.x_log_x(self.weight) - branch_term_sum - self.x_log_x(missing_weight);
        let gain_ratio =
            if split_info.abs() < TOLERANCE { 0.0 } else { gain * self.weight / split_info };
        SplitScore { gain, gain_ratio, boundary_ranks }
    }
}

#[derive(Clone, Copy)]
pub struct SplitScore {
    pub gain: f64,
    pub gain_ratio: f64,
    /// The ranks below and above the threshold of a numeric split.
    pub boundary_ranks: [u32; 2],
}

/// The result of scoring one column.
pub enum SplitStatus {
    Valid(SplitScore),
    /// The column has no valid split at this node.
    Invalid,
    /// The column has no valid split at this node or at any descendant.
    Exhausted,
}

/// The scratch buffers of one thread. The weights are zero between columns.
#[derive(Default)]
pub struct ColumnScorer {
    numeric_splitter: NumericSplitter,
    /// The weight of each category and class, with a final row for missing values.
    contingency_table: Vec<f64>,
    category_weights: Vec<f64>,
}

impl ColumnScorer {
    /// Scores the best split of `column`. `entries` are the sorted entries of a numeric column.
    pub fn score_column(
        &mut self,
        node: &NodeContext,
        column: &RankedColumn,
        entries: &[RankEntry],
    ) -> Result<SplitStatus> {
        if column.is_nominal {
            let n_categories = column.n_ranks as usize;
            with_ranks!(column, get_code => self.score_nominal(node, n_categories, get_code))
        } else {
            self.numeric_splitter.find_split(node, column, entries)
        }
    }

    fn score_nominal(
        &mut self,
        node: &NodeContext,
        n_categories: usize,
        get_code: impl Fn(u32) -> u32,
    ) -> Result<SplitStatus> {
        let n_classes = node.class_weights.len();
        let table_len = memory::checked_element_count(n_categories + 1, n_classes)?;
        self.contingency_table.try_grow_to(table_len)?;
        let table = &mut self.contingency_table[..table_len];
        let missing_offset = n_categories * n_classes;
        let get_index = |sample: &WeightedSample| {
            get_code(sample.row) as usize * n_classes + sample.class as usize
        };
        node.samples.iter().for_each(|sample| table[get_index(sample)] += sample.weight);
        let missing_weight: f64 = table[missing_offset..].iter().sum();
        let mut class_term_sum = node.class_term_sum;
        if missing_weight > 0.0 {
            let weights = node.class_weights.iter().zip(&table[missing_offset..]);
            class_term_sum = weights.map(|(total, missing)| node.x_log_x(total - missing)).sum();
            table[missing_offset..].fill(0.0);
        }
        let mut joint_term_sum = 0.0;
        let mut branch_term_sum = 0.0;
        let mut n_valid_branches = 0;
        let mut add_branch = |weight: f64| {
            branch_term_sum += node.x_log_x(weight);
            n_valid_branches += usize::from(weight > 0.0 && weight > node.min_weight - TOLERANCE);
        };
        if missing_offset <= MAX_DENSE_ELEMENTS_PER_SAMPLE * node.samples.len() {
            for class_weights in table[..missing_offset].chunks_exact_mut(n_classes) {
                add_branch(class_weights.iter().sum());
                for weight in class_weights {
                    joint_term_sum += node.x_log_x(mem::take(weight));
                }
            }
        } else {
            // Most elements are zero, so only those that the samples index are visited.
            self.category_weights.try_grow_to(n_categories + 1)?;
            for sample in node.samples {
                let weight = mem::take(&mut table[get_index(sample)]);
                joint_term_sum += node.x_log_x(weight);
                self.category_weights[get_code(sample.row) as usize] += weight;
            }
            for sample in node.samples {
                add_branch(mem::take(&mut self.category_weights[get_code(sample.row) as usize]));
            }
        }
        if n_valid_branches < 2 {
            return Ok(SplitStatus::Exhausted);
        }
        let parent_entropy = node.x_log_x(node.weight - missing_weight) - class_term_sum;
        let gain = (parent_entropy - (branch_term_sum - joint_term_sum)) / node.weight;
        Ok(SplitStatus::Valid(node.score_split(gain, branch_term_sum, missing_weight, [0, 0])))
    }
}
