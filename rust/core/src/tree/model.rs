//! A fitted tree. It is a Rust object, not a set of NumPy arrays, so that it is validated once at
//! construction and not at each prediction.

use std::ops::Range;

use crate::runtime::memory::TryGrow;
use crate::{Error, Result, ensure};

/// The tolerance on the sum of a leaf's probabilities, and of the missing-value fractions of a
/// split.
const SUM_TOLERANCE: f64 = 1e-6;

/// The type of a node. The discriminants are part of the model file format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum NodeType {
    /// A leaf.
    Leaf = 0,
    /// A numeric split. A sample goes to the left child if `value <= split_value`.
    Threshold = 1,
    /// A binary nominal split. A sample goes to the left child if `value == split_value`.
    Equality = 2,
    /// A nominal split with one child for each category.
    Multiway = 3,
}

impl TryFrom<u8> for NodeType {
    type Error = Error;

    fn try_from(discriminant: u8) -> Result<Self> {
        let node_types = [Self::Leaf, Self::Threshold, Self::Equality, Self::Multiway];
        node_types.get(usize::from(discriminant)).copied().ok_or_else(|| {
            Error::Invalid(format!("the tree has node_type={discriminant}, expected 0, 1, 2 or 3"))
        })
    }
}

/// The fields of a node that every prediction reads.
#[derive(Clone, Copy)]
pub struct Node {
    /// The type of the node.
    pub node_type: NodeType,
    /// The index of the split feature.
    pub feature: u32,
    /// The index of the first child in [`Tree::nodes`] or, for a leaf, of its first entry in
    /// [`Tree::leaf_probabilities`]. [`Tree::new`] sets it.
    pub offset: u32,
    /// The number of children or, for a leaf, of nonzero class probabilities.
    pub n_entries: u32,
    /// The value that the feature is compared with.
    pub split_value: f64,
}

impl Node {
    /// Returns the indices of the children or, for a leaf, of its class probabilities.
    #[inline]
    pub(super) fn entry_range(&self) -> Range<usize> {
        self.offset as usize..self.offset as usize + self.n_entries as usize
    }
}

/// The fields of a node that are rarely read during prediction.
#[derive(Clone, Copy, Default)]
pub struct NodeStats {
    /// [`Node::split_value`] without C4.5's tolerance.
    pub threshold: f64,
    /// The fraction of a sample that reaches this node if the parent's split feature is missing.
    pub missing_fraction: f64,
    /// The total weight of the node's training samples.
    pub weight: f64,
    /// The impurity decrease of the split, multiplied by `weight`.
    pub impurity_decrease: f64,
}

/// A nonzero class probability of a leaf.
#[derive(Clone, Copy)]
pub struct ClassProbability {
    /// The class index.
    pub class: u32,
    /// The probability of the class.
    pub probability: f64,
}

/// The nodes in breadth-first order, and the sparse class probabilities of the leaves.
pub struct Tree {
    n_features: usize,
    n_classes: usize,
    nodes: Vec<Node>,
    stats: Vec<NodeStats>,
    leaf_probabilities: Vec<ClassProbability>,
}

impl Tree {
    /// Creates a tree, computes the offsets of `nodes`, and validates the structure.
    pub fn new(
        n_features: usize,
        n_classes: usize,
        mut nodes: Vec<Node>,
        stats: Vec<NodeStats>,
        leaf_probabilities: Vec<ClassProbability>,
    ) -> Result<Self> {
        let n_nodes = nodes.len();
        let n_probabilities = leaf_probabilities.len();
        ensure!(
            n_nodes.max(n_probabilities) < u32::MAX as usize,
            "the tree has {n_nodes} nodes and {n_probabilities} leaf probabilities, but each count \
             must be less than {}",
            u32::MAX
        );
        ensure!(
            stats.len() == n_nodes,
            "the tree has {n_nodes} nodes, but stats has length {}",
            stats.len()
        );
        let mut next_child = 1;
        let mut next_probability = 0;
        for (index, node) in nodes.iter_mut().enumerate() {
            ensure!(index < next_child, "node {index} of the tree has no parent");
            let is_leaf = node.node_type == NodeType::Leaf;
            let next_offset = if is_leaf { &mut next_probability } else { &mut next_child };
            node.offset = *next_offset as u32;
            *next_offset += node.n_entries as usize;
        }
        ensure!(
            next_child == n_nodes && next_probability == n_probabilities,
            "the tree has {n_nodes} nodes and {n_probabilities} leaf probabilities, but n_entries \
             implies {next_child} and {next_probability}"
        );
        let tree = Self { n_features, n_classes, nodes, stats, leaf_probabilities };
        (0..n_nodes).try_for_each(|index| tree.check_node(index))?;
        Ok(tree)
    }

    /// Validates the node at `index`, whose entry range must be in bounds.
    fn check_node(&self, index: usize) -> Result<()> {
        let Self { n_features, n_classes, .. } = *self;
        let node = &self.nodes[index];
        let Node { node_type, feature, n_entries, .. } = *node;
        if node_type == NodeType::Leaf {
            let entries = &self.leaf_probabilities[node.entry_range()];
            for &ClassProbability { class, .. } in entries {
                ensure!(
                    (class as usize) < n_classes,
                    "node {index} of the tree has leaf_class={class}, but n_classes={n_classes}"
                );
            }
            let probabilities = entries.iter().map(|entry| entry.probability);
            return check_distribution(index, "leaf_probability", probabilities);
        }
        ensure!(
            (feature as usize) < n_features,
            "node {index} of the tree has feature={feature}, but n_features={n_features}"
        );
        ensure!(
            node_type == NodeType::Multiway || n_entries == 2,
            "node {index} of the tree has {n_entries} children, but a binary split must have 2"
        );
        let fractions = self.stats[node.entry_range()].iter().map(|child| child.missing_fraction);
        check_distribution(index, "missing_fraction", fractions)
    }

    /// Returns the number of features.
    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// Returns the number of classes.
    pub fn n_classes(&self) -> usize {
        self.n_classes
    }

    /// Returns the nodes in breadth-first order.
    #[inline]
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Returns the statistics of each node.
    #[inline]
    pub fn stats(&self) -> &[NodeStats] {
        &self.stats
    }

    /// Returns the nonzero class probabilities of all leaves, concatenated in node order.
    #[inline]
    pub fn leaf_probabilities(&self) -> &[ClassProbability] {
        &self.leaf_probabilities
    }

    /// Returns the number of splits on the longest path from the root to a leaf.
    pub fn compute_depth(&self) -> usize {
        let mut level = 0..1;
        let mut depth = 0;
        while level.end < self.nodes.len() {
            let splits =
                self.nodes[level.clone()].iter().filter(|node| node.node_type != NodeType::Leaf);
            let n_children: usize = splits.map(|node| node.n_entries as usize).sum();
            level = level.end..level.end + n_children;
            depth += 1;
        }
        depth
    }
}

/// Checks that the `values` of the array `name` at one node are non-negative and sum to one.
fn check_distribution(
    node_index: usize,
    name: &str,
    values: impl Iterator<Item = f64>,
) -> Result<()> {
    let mut sum = 0.0;
    for value in values {
        ensure!(value >= 0.0, "node {node_index} of the tree has {name}={value:?}, expected >= 0");
        sum += value;
    }
    ensure!(
        (sum - 1.0).abs() < SUM_TOLERANCE,
        "{name} sums to {sum:?} at node {node_index} of the tree, expected 1"
    );
    Ok(())
}

/// Collects the nodes of a [`Tree`], which must be pushed in breadth-first order.
#[derive(Default)]
pub(super) struct TreeWriter {
    nodes: Vec<Node>,
    stats: Vec<NodeStats>,
    leaf_probabilities: Vec<ClassProbability>,
}

impl TreeWriter {
    pub fn push_node(&mut self, node: Node, stats: NodeStats) -> Result<()> {
        self.nodes.try_push(node)?;
        self.stats.try_push(stats)
    }

    /// Appends a leaf whose class probabilities are proportional to `class_weights`.
    pub fn push_leaf(&mut self, class_weights: &[f64], stats: NodeStats) -> Result<()> {
        let total_weight: f64 = class_weights.iter().sum();
        let start = self.leaf_probabilities.len();
        for (class, &weight) in (0..).zip(class_weights).filter(|&(_, &weight)| weight > 0.0) {
            let probability = weight / total_weight;
            self.leaf_probabilities.try_push(ClassProbability { class, probability })?;
        }
        let n_entries = (self.leaf_probabilities.len() - start) as u32;
        let leaf =
            Node { node_type: NodeType::Leaf, feature: 0, offset: 0, n_entries, split_value: 0.0 };
        self.push_node(leaf, stats)
    }

    pub fn into_tree(self, n_features: usize, n_classes: usize) -> Result<Tree> {
        Tree::new(n_features, n_classes, self.nodes, self.stats, self.leaf_probabilities)
    }
}
