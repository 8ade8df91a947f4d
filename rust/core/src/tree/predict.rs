//! Tree traversal: class probabilities, weighted votes and leaf indices.
//!
//! If the split feature of a node is missing, the prediction is the mean over its subtrees,
//! weighted by their `missing_fraction` (Quinlan, 1993, "C4.5: Programs for Machine Learning").

use std::ops::Range;

use super::{ClassProbability, Node, NodeType, TOLERANCE, Tree};
use crate::matrix::{Matrix, Row, chunk_ranges};
use crate::runtime::memory::TryGrow;
use crate::runtime::{Context, memory};
use crate::simd::Float;
use crate::{Result, ensure};

/// The number of rows in a block, which fits in the cache together with the top levels of a tree.
const BLOCK_ROWS: usize = 128;
/// The number of traversals that are interleaved, so that their memory latencies overlap.
const N_LANES: usize = 8;

/// The rule that combines the predictions of several trees.
#[derive(Clone, Copy)]
pub enum Voting<'a> {
    /// The mean of the class probabilities.
    Soft,
    /// Each tree adds its weight to its most probable class.
    Hard(&'a [f64]),
}

/// Returns the index of the first score that is within C4.5's tolerance of the maximum.
#[inline]
pub fn argmax_with_tolerance(scores: &[f64]) -> usize {
    let max_score = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    scores.iter().position(|&score| score >= max_score - TOLERANCE).unwrap_or(0)
}

/// Returns the combined votes of `trees`, with shape `(n_samples, n_classes)`.
pub fn compute_votes<T: Float>(
    context: &Context,
    trees: &[&Tree],
    x: &Matrix<T>,
    voting: Voting,
) -> Result<Vec<f64>> {
    let n_classes = check_trees(trees, x)?;
    if let Voting::Hard(weights) = voting {
        ensure!(
            weights.len() == trees.len(),
            "weights has length {}, but trees has length {}",
            weights.len(),
            trees.len()
        );
    }
    let mut votes = memory::zeroed::<f64>(memory::checked_element_count(x.n_rows(), n_classes)?)?;
    let blocks = chunk_ranges(x.n_rows(), BLOCK_ROWS).zip(votes.chunks_mut(BLOCK_ROWS * n_classes));
    let mut scratch = context.create_scratch::<Vec<T>>();
    context.for_each_with(&mut scratch, blocks, |dense_row, (rows, block)| {
        let mut stack = Vec::new();
        let mut probabilities = vec![0.0; n_classes];
        traverse_block(
            context,
            trees,
            x,
            rows.clone(),
            dense_row,
            |row, tree_index, node, values| {
                let tree = trees[tree_index];
                let row_votes = &mut block[(row - rows.start) * n_classes..][..n_classes];
                let Voting::Hard(weights) = voting else {
                    return tree.add_probabilities(node, values, &mut stack, row_votes);
                };
                probabilities.fill(0.0);
                tree.add_probabilities(node, values, &mut stack, &mut probabilities);
                row_votes[argmax_with_tolerance(&probabilities)] += weights[tree_index];
            },
        )?;
        if let Voting::Soft = voting {
            block.iter_mut().for_each(|sum| *sum /= trees.len() as f64);
        }
        Ok(())
    })?;
    Ok(votes)
}

/// Returns the leaf indices, with shape `(n_samples, n_trees)`. A sample whose split feature is
/// missing goes to the child with the largest `missing_fraction`.
pub fn find_leaves<T: Float>(
    context: &Context,
    trees: &[&Tree],
    x: &Matrix<T>,
) -> Result<Vec<i64>> {
    check_trees(trees, x)?;
    let n_trees = trees.len();
    let mut leaves = memory::zeroed::<i64>(memory::checked_element_count(x.n_rows(), n_trees)?)?;
    let blocks = chunk_ranges(x.n_rows(), BLOCK_ROWS).zip(leaves.chunks_mut(BLOCK_ROWS * n_trees));
    let mut scratch = context.create_scratch::<Vec<T>>();
    context.for_each_with(&mut scratch, blocks, |dense_row, (rows, block)| {
        traverse_block(
            context,
            trees,
            x,
            rows.clone(),
            dense_row,
            |row, tree_index, node, values| {
                let leaf = trees[tree_index].descend_to_leaf(node, values);
                block[(row - rows.start) * n_trees + tree_index] = leaf as i64;
            },
        )
    })?;
    Ok(leaves)
}

/// Checks that `trees` are compatible with `x` and each other, and returns the number of classes.
fn check_trees<T: Float>(trees: &[&Tree], x: &Matrix<T>) -> Result<usize> {
    ensure!(!trees.is_empty(), "trees is empty, but must contain at least one tree");
    let n_classes = trees[0].n_classes();
    for (index, tree) in trees.iter().enumerate() {
        ensure!(
            tree.n_features() == x.n_columns() && tree.n_classes() == n_classes,
            "trees[{index}] has n_features={} and n_classes={}, but X has n_features={} and \
             trees[0] has n_classes={n_classes}",
            tree.n_features(),
            tree.n_classes(),
            x.n_columns()
        );
    }
    Ok(n_classes)
}

/// Traverses each tree for each of `rows` until a leaf or a split on a missing value, and calls
/// `visit(row, tree_index, node_index, row_values)` there.
///
/// `dense_row` is a scratch buffer, which contains only zeros before and after the call.
fn traverse_block<T: Float>(
    context: &Context,
    trees: &[&Tree],
    x: &Matrix<T>,
    rows: Range<usize>,
    dense_row: &mut Vec<T>,
    mut visit: impl FnMut(usize, usize, usize, &[T]),
) -> Result<()> {
    let mut end_nodes = memory::zeroed(trees.len().max(rows.len()))?;
    if x.is_sparse() {
        dense_row.try_grow_to(x.n_columns())?;
        for row in rows {
            context.check_interrupt()?;
            x.row(row).for_each(|feature, value| dense_row[feature] = value);
            descend_interleaved(
                |tree_index| (trees[tree_index].nodes(), dense_row),
                &mut end_nodes[..trees.len()],
            );
            (0..trees.len()).for_each(|index| visit(row, index, end_nodes[index], dense_row));
            x.row(row).for_each(|feature, _| dense_row[feature] = T::ZERO);
        }
        return Ok(());
    }
    let get_values = |row| Row::values(&x.row(row));
    for (tree_index, tree) in trees.iter().enumerate() {
        context.check_interrupt()?;
        descend_interleaved(
            |offset| (tree.nodes(), get_values(rows.start + offset)),
            &mut end_nodes[..rows.len()],
        );
        let results = rows.clone().zip(&end_nodes);
        results.for_each(|(row, &node)| visit(row, tree_index, node, get_values(row)));
    }
    Ok(())
}

/// The state of one interleaved traversal.
#[derive(Clone, Copy)]
struct Lane<'a, T> {
    task: usize,
    node_index: usize,
    nodes: &'a [Node],
    values: &'a [T],
}

/// Sets `end_nodes[task]` to the node at which the traversal of `get_task(task)`, a tree's nodes
/// and a row's values, ends. A lane that finishes starts the next pending task.
#[inline(always)]
fn descend_interleaved<'a, T: Float>(
    get_task: impl Fn(usize) -> (&'a [Node], &'a [T]),
    end_nodes: &mut [usize],
) {
    let start_task = |task: usize| {
        let (nodes, values) = get_task(task);
        Lane { task, node_index: 0, nodes, values }
    };
    let n_tasks = end_nodes.len();
    let mut lanes: [_; N_LANES] = std::array::from_fn(|lane| start_task(lane.min(n_tasks - 1)));
    let mut n_active = n_tasks.min(N_LANES);
    let mut pending_tasks = N_LANES..n_tasks;
    while n_active > 0 {
        for lane in (0..n_active).rev() {
            let Lane { task, node_index, nodes, values } = lanes[lane];
            if let Some(child) = nodes[node_index].select_child(values) {
                lanes[lane].node_index = child;
                continue;
            }
            end_nodes[task] = node_index;
            lanes[lane] = pending_tasks.next().map(start_task).unwrap_or_else(|| {
                n_active -= 1;
                lanes[n_active]
            });
        }
    }
}

impl Node {
    /// Returns the index of the child for a row, or `None` at a leaf or for a missing value.
    #[inline(always)]
    fn select_child<T: Float>(&self, values: &[T]) -> Option<usize> {
        if self.node_type == NodeType::Leaf {
            return None;
        }
        let value: f64 = values[self.feature as usize].into();
        let branch = match self.node_type {
            _ if value.is_nan() => return None,
            NodeType::Threshold => usize::from(value > self.split_value),
            NodeType::Equality => usize::from(value != self.split_value),
            _ => (0.0..f64::from(self.n_entries)).contains(&value).then_some(value as usize)?,
        };
        Some(self.offset as usize + branch)
    }
}

impl Tree {
    /// Returns the first leaf or split on a missing value that a row reaches from `node_index`.
    fn descend<T: Float>(&self, mut node_index: usize, values: &[T]) -> usize {
        while let Some(child) = self.nodes()[node_index].select_child(values) {
            node_index = child;
        }
        node_index
    }

    /// Continues from a result of [`Self::descend`] to a leaf, along the largest
    /// `missing_fraction`.
    #[inline]
    fn descend_to_leaf<T: Float>(&self, mut node_index: usize, values: &[T]) -> usize {
        while self.nodes()[node_index].node_type != NodeType::Leaf {
            let children = self.nodes()[node_index].entry_range();
            let fractions =
                Vec::from_iter(children.clone().map(|child| self.stats()[child].missing_fraction));
            node_index = self.descend(children.start + argmax_with_tolerance(&fractions), values);
        }
        node_index
    }

    /// Adds to `sums` the class probabilities of a row whose traversal ended at `node_index`.
    /// `stack` is an empty scratch buffer of `(node_index, fraction)` pairs.
    #[inline(always)]
    fn add_probabilities<T: Float>(
        &self,
        mut node_index: usize,
        values: &[T],
        stack: &mut Vec<(usize, f64)>,
        sums: &mut [f64],
    ) {
        let mut fraction = 1.0;
        loop {
            let node = &self.nodes()[node_index];
            if node.node_type == NodeType::Leaf {
                let entries = &self.leaf_probabilities()[node.entry_range()];
                entries.iter().for_each(|&ClassProbability { class, probability }| {
                    sums[class as usize] += fraction * probability;
                });
            } else {
                let children = node
                    .entry_range()
                    .map(|child| (child, fraction * self.stats()[child].missing_fraction));
                stack.extend(children.filter(|&(_, child_fraction)| child_fraction > 0.0));
            }
            let Some((child, child_fraction)) = stack.pop() else { return };
            node_index = self.descend(child, values);
            fraction = child_fraction;
        }
    }
}
