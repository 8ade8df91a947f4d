//! The mutable tree that is grown and pruned. Its leaves store their training samples.

use std::collections::VecDeque;
use std::ops::Range;

use crate::Result;
use crate::runtime::memory::{self, TryGrow};
use crate::tree::model::TreeWriter;
use crate::tree::presort::{RankedColumn, RankedMatrix, with_ranks};
use crate::tree::{Node, NodeStats, NodeType, Tree, WeightedSample};
use crate::tree::{TOLERANCE, compute_weighted_entropy};

/// J48 collapses a subtree unless it reduces the training errors by more than this.
const MIN_ERROR_REDUCTION: f64 = 1e-3;

/// A split of one column. A nominal split uses only `column_index`.
#[derive(Clone, Copy, Default)]
pub struct Split {
    pub column_index: u32,
    /// The largest rank in the left branch.
    pub max_left_rank: u32,
    /// See [`NodeStats::threshold`].
    pub threshold: f64,
    /// See [`Node::split_value`].
    pub split_value: f64,
}

impl Split {
    /// Returns the branch index for `rank`, which is the number of branches for a missing value.
    #[inline(always)]
    pub fn select_branch(&self, column: &RankedColumn, rank: u32) -> u32 {
        if column.is_nominal {
            rank
        } else {
            u32::from(rank > self.max_left_rank) + u32::from(rank == column.n_ranks)
        }
    }
}

#[derive(Default)]
pub struct BuilderNode {
    pub split: Split,
    /// The indices of the children. Empty for a leaf.
    pub children: Range<usize>,
    /// The weight of each class. Empty if the node has no samples.
    pub class_weights: Vec<f64>,
    pub weight: f64,
    /// The samples of a leaf.
    pub samples: Vec<WeightedSample>,
    /// Whether the split feature is missing in a sample. The weights in each branch then depend on
    /// those in the other branches.
    pub has_missing: bool,
    /// The estimated errors of the subtree, or `None` until it is pruned.
    pub estimated_errors: Option<f64>,
}

impl BuilderNode {
    /// Creates a leaf that contains `samples`.
    pub fn from_samples(samples: Vec<WeightedSample>, n_classes: usize) -> Result<Self> {
        let mut leaf = Self::default();
        leaf.add_weights(&samples, n_classes)?;
        Ok(Self { samples, ..leaf })
    }

    /// Adds the weights of `samples` to `class_weights` and `weight`.
    pub fn add_weights(&mut self, samples: &[WeightedSample], n_classes: usize) -> Result<()> {
        if !samples.is_empty() {
            self.class_weights.try_grow_to(n_classes)?;
            for sample in samples {
                self.class_weights[sample.class as usize] += sample.weight;
            }
            self.weight = self.class_weights.iter().sum();
        }
        Ok(())
    }

    /// Returns the weight of the samples that the node would misclassify as a leaf.
    pub fn compute_leaf_errors(&self) -> f64 {
        self.weight - self.class_weights.iter().copied().fold(0.0, f64::max)
    }
}

pub struct TreeBuilder<'a> {
    pub x: &'a RankedMatrix,
    pub n_classes: usize,
    /// The root is at index 0, and a child has a larger index than its parent.
    pub nodes: Vec<BuilderNode>,
}

/// The samples of each branch of a split.
pub struct Partition {
    pub branch_samples: Vec<Vec<WeightedSample>>,
    pub has_missing: bool,
}

impl TreeBuilder<'_> {
    /// Partitions `samples` by `split`. A sample with a missing value is distributed in proportion
    /// to the branch weights, which include the weights of the nodes `existing_children`.
    pub fn partition_samples(
        &self,
        split: Split,
        samples: &[WeightedSample],
        existing_children: Range<usize>,
    ) -> Result<Partition> {
        let column = &self.x.columns[split.column_index as usize];
        let n_branches = if column.is_nominal { column.n_ranks as usize } else { 2 };
        let branches = with_ranks!(column, get_rank => {
            let ranks = samples.iter().map(|sample| get_rank(sample.row));
            memory::collect(ranks.map(|rank| split.select_branch(column, rank)))?
        });
        let mut branch_sizes = memory::zeroed::<usize>(n_branches + 1)?;
        branches.iter().for_each(|&branch| branch_sizes[branch as usize] += 1);
        let mut branch_samples = memory::with_capacity(branch_sizes.len())?;
        for size in branch_sizes {
            branch_samples.push(if size == 0 { Vec::new() } else { memory::with_capacity(size)? });
        }
        for (&sample, branch) in samples.iter().zip(branches) {
            branch_samples[branch as usize].push(sample);
        }
        let missing = branch_samples.pop().unwrap_or_default();
        if !missing.is_empty() {
            let sum_weights = |samples: &Vec<WeightedSample>| -> f64 {
                samples.iter().map(|sample| sample.weight).sum()
            };
            let mut branch_weights = memory::collect(branch_samples.iter().map(sum_weights))?;
            for (weight, child) in branch_weights.iter_mut().zip(&self.nodes[existing_children]) {
                *weight += child.weight;
            }
            let total_weight: f64 = branch_weights.iter().sum();
            for (samples, weight) in branch_samples.iter_mut().zip(branch_weights) {
                let fraction = if total_weight < TOLERANCE {
                    1.0 / n_branches as f64
                } else {
                    weight / total_weight
                };
                if fraction > TOLERANCE {
                    samples.try_reserve_exact(missing.len())?;
                    samples.extend(missing.iter().map(|&sample| WeightedSample {
                        weight: fraction * sample.weight,
                        ..sample
                    }));
                }
            }
        }
        Ok(Partition { branch_samples, has_missing: !missing.is_empty() })
    }

    /// Appends the samples of the subtrees at `roots` to `samples`, and merges fractional samples
    /// that have the same row.
    pub fn gather_samples(
        &self,
        roots: impl Iterator<Item = usize>,
        samples: &mut Vec<WeightedSample>,
    ) -> Result<()> {
        let mut stack = Vec::from_iter(roots);
        let mut may_have_duplicates = !samples.is_empty();
        while let Some(node_index) = stack.pop() {
            let node = &self.nodes[node_index];
            samples.try_extend(&node.samples)?;
            stack.extend(node.children.clone());
            may_have_duplicates |= node.has_missing;
        }
        if may_have_duplicates {
            samples.sort_unstable_by_key(|sample| sample.row);
            samples.dedup_by(|sample, previous| {
                let is_duplicate = sample.row == previous.row;
                previous.weight += if is_duplicate { sample.weight } else { 0.0 };
                is_duplicate
            });
        }
        Ok(())
    }

    pub fn convert_to_leaf(&mut self, node_index: usize) -> Result<()> {
        let mut samples = Vec::new();
        self.gather_samples(std::iter::once(node_index), &mut samples)?;
        let node = &mut self.nodes[node_index];
        node.samples = samples;
        node.children = 0..0;
        node.has_missing = false;
        Ok(())
    }

    /// Replaces each subtree that does not reduce the training errors with a leaf.
    pub fn collapse_subtrees(&mut self) -> Result<()> {
        let mut subtree_errors = memory::zeroed::<f64>(self.nodes.len())?;
        for (node_index, node) in self.nodes.iter().enumerate().rev() {
            subtree_errors[node_index] = if node.children.is_empty() {
                node.compute_leaf_errors()
            } else {
                subtree_errors[node.children.clone()].iter().sum()
            };
        }
        let mut stack = vec![0];
        while let Some(node_index) = stack.pop() {
            let node = &self.nodes[node_index];
            if !node.children.is_empty()
                && subtree_errors[node_index] >= node.compute_leaf_errors() - MIN_ERROR_REDUCTION
            {
                self.convert_to_leaf(node_index)?;
            }
            stack.extend(self.nodes[node_index].children.clone());
        }
        Ok(())
    }

    /// Converts the nodes to a [`Tree`]. An empty leaf gets the class distribution of its nearest
    /// non-empty ancestor.
    pub fn into_tree(self) -> Result<Tree> {
        let mut writer = TreeWriter::default();
        let mut queue = VecDeque::from([(0, 1.0, 0)]);
        while let Some((node_index, missing_fraction, non_empty_ancestor)) = queue.pop_front() {
            let BuilderNode { split, ref children, ref class_weights, weight, .. } =
                self.nodes[node_index];
            let non_empty_node = if weight < TOLERANCE { non_empty_ancestor } else { node_index };
            let stats = NodeStats { missing_fraction, weight, ..NodeStats::default() };
            if children.is_empty() {
                writer.push_leaf(&self.nodes[non_empty_node].class_weights, stats)?;
                continue;
            }
            let column = &self.x.columns[split.column_index as usize];
            let child_nodes = &self.nodes[children.clone()];
            let node = Node {
                node_type: if column.is_nominal { NodeType::Multiway } else { NodeType::Threshold },
                feature: column.feature,
                offset: 0,
                n_entries: children.len() as u32,
                split_value: split.split_value,
            };
            let children_entropy: f64 = child_nodes
                .iter()
                .map(|child| compute_weighted_entropy(&child.class_weights))
                .sum();
            let impurity_decrease =
                (compute_weighted_entropy(class_weights) - children_entropy).max(0.0);
            let stats = NodeStats { threshold: split.threshold, impurity_decrease, ..stats };
            writer.push_node(node, stats)?;
            let total_weight: f64 = child_nodes.iter().map(|child| child.weight).sum();
            queue.try_reserve(children.len())?;
            queue.extend(children.clone().zip(child_nodes).map(|(child_index, child)| {
                let fraction = if total_weight > 0.0 {
                    child.weight / total_weight
                } else {
                    1.0 / children.len() as f64
                };
                (child_index, fraction, non_empty_node)
            }));
        }
        writer.into_tree(self.x.n_features(), self.n_classes)
    }
}
