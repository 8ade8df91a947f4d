//! Growth of a CART tree, and minimal cost-complexity pruning (Breiman, Friedman, Olshen and Stone,
//! 1984, "Classification and Regression Trees").

use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use super::feature_sampling::Splitter;
use super::{LEFT, NodeContext, RIGHT, RowMajorRanks, Settings, Split};
use crate::Result;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::tree::model::TreeWriter;
use crate::tree::presort::{RankedColumn, with_ranks};
use crate::tree::{Node, NodeStats, NodeType, TrainingData, Tree, WeightedSample};
use crate::tree::{POLL_SAMPLE_THRESHOLD, compute_midpoint};

/// The maximum number of splits between polls for interrupts.
const POLL_SPLIT_INTERVAL: usize = 16;
/// The minimum base-2 exponent of the weight scale, which keeps the scale a normal number.
const MIN_SCALE_EXPONENT: f64 = -1000.0;
/// The local index of a class that is absent from the current node.
const ABSENT: u32 = u32::MAX;

struct BuilderNode {
    /// The node's range in [`TreeBuilder::samples`].
    sample_range: Range<usize>,
    depth: usize,
    weight: f64,
    /// The column index and the split with the highest purity.
    best_split: Option<(u32, Split)>,
    /// The weighted impurity decrease of `best_split`.
    impurity_decrease: f64,
    /// Set if the node is split. The right child is at the next index.
    left_child: Option<usize>,
}

struct TreeBuilder<'a> {
    settings: Settings,
    columns: &'a [RankedColumn],
    splitter: Splitter<'a>,
    samples: Vec<WeightedSample>,
    total_weight: f64,
    nodes: Vec<BuilderNode>,
    /// The `(priority, node_index)` of each leaf that can be split.
    frontier: BinaryHeap<(u64, usize)>,
    /// The index of each class in `node_classes`, or [`ABSENT`].
    local_class_indices: Vec<u32>,
    /// The classes that occur in the current node, and their weights.
    node_classes: Vec<u32>,
    node_class_weights: Vec<f64>,
    scratch: Vec<WeightedSample>,
}

/// Fits a tree. `row_major_ranks` must have been created from `data.x`.
pub fn fit(
    context: &Context,
    data: &TrainingData,
    row_major_ranks: &RowMajorRanks,
    settings: Settings,
    seed: u64,
) -> Result<Tree> {
    let mut samples = data.collect_root_samples()?;
    if settings.balance_classes {
        balance_class_weights(&mut samples, data.n_classes)?;
    }
    // Scaling by a power of two is exact, and keeps the squared weights in the range of `f64`.
    let mean_weight =
        samples.iter().map(|sample| sample.weight).sum::<f64>() / samples.len() as f64;
    let has_integer_weights =
        samples.iter().all(|sample| f64::from(sample.weight as u32) == sample.weight);
    let weight_scale = if has_integer_weights {
        1.0
    } else {
        2.0_f64.powi(mean_weight.log2().max(MIN_SCALE_EXPONENT) as i32)
    };
    samples.iter_mut().for_each(|sample| sample.weight /= weight_scale);
    let mut builder = TreeBuilder {
        settings,
        columns: &data.x.columns,
        splitter: Splitter::new(
            data.x,
            row_major_ranks,
            data.collect_candidate_columns()?,
            settings.max_features,
            has_integer_weights,
            seed,
        )?,
        total_weight: samples.iter().map(|sample| sample.weight).sum(),
        nodes: Vec::new(),
        frontier: BinaryHeap::new(),
        local_class_indices: memory::collect((0..data.n_classes).map(|_| ABSENT))?,
        node_classes: memory::with_capacity(data.n_classes)?,
        node_class_weights: memory::with_capacity(data.n_classes)?,
        scratch: memory::zeroed(samples.len())?,
        samples,
    };
    builder.add_leaf(context, 0..builder.samples.len(), 0)?;
    for n_leaves in 1..settings.max_leaf_nodes.unwrap_or(usize::MAX) {
        let Some((_, node_index)) = builder.frontier.pop() else { break };
        if n_leaves % POLL_SPLIT_INTERVAL == 0
            || builder.nodes[node_index].sample_range.len() > POLL_SAMPLE_THRESHOLD
        {
            context.check_interrupt()?;
        }
        builder.split_node(context, node_index)?;
    }
    if settings.ccp_alpha > 0.0 {
        builder.prune_subtrees()?;
    }
    builder.into_tree(data.x.n_features(), data.n_classes, weight_scale)
}

/// Rescales the weights so that every class in `samples` has the same total weight.
fn balance_class_weights(samples: &mut [WeightedSample], n_classes: usize) -> Result<()> {
    let mut class_weights = memory::zeroed::<f64>(n_classes)?;
    samples.iter().for_each(|sample| class_weights[sample.class as usize] += sample.weight);
    let n_present_classes = class_weights.iter().filter(|&&weight| weight > 0.0).count();
    let target_weight = class_weights.iter().sum::<f64>() / n_present_classes as f64;
    for sample in samples {
        sample.weight = sample.weight / class_weights[sample.class as usize] * target_weight;
    }
    Ok(())
}

impl TreeBuilder<'_> {
    /// Adds a leaf for `sample_range`, finds its best split, and adds it to the frontier if the
    /// split satisfies the settings.
    fn add_leaf(
        &mut self,
        context: &Context,
        sample_range: Range<usize>,
        depth: usize,
    ) -> Result<()> {
        let settings = self.settings;
        let criterion = settings.criterion;
        let local_samples = &mut self.scratch[..sample_range.len()];
        for (output, sample) in local_samples.iter_mut().zip(&self.samples[sample_range.clone()]) {
            let local_class = &mut self.local_class_indices[sample.class as usize];
            if *local_class == ABSENT {
                *local_class = self.node_classes.len() as u32;
                self.node_classes.push(sample.class);
                self.node_class_weights.push(0.0);
            }
            self.node_class_weights[*local_class as usize] += sample.weight;
            *output = WeightedSample { class: *local_class, ..*sample };
        }
        let class_weights = &self.node_class_weights;
        let node = NodeContext {
            samples: local_samples,
            class_weights,
            weight: class_weights.iter().sum(),
            term_sum: class_weights.iter().map(|&weight| criterion.compute_term(weight)).sum(),
            criterion,
            min_samples_leaf: settings.min_samples_leaf,
            min_weight_leaf: settings.min_weight_fraction_leaf * self.total_weight,
        };
        let min_samples = settings.min_samples_split.max(node.min_samples_leaf.saturating_mul(2));
        let is_splittable = class_weights.len() > 1
            && depth < settings.max_depth
            && sample_range.len() >= min_samples
            && node.weight >= 2.0 * node.min_weight_leaf;
        let best_split =
            if is_splittable { self.splitter.find_best_split(context, &node)? } else { None };
        let node_purity = criterion.compute_node_purity(node.weight, node.term_sum);
        let impurity_decrease =
            best_split.map_or(0.0, |(_, split)| (split.purity - node_purity).max(0.0));
        if best_split.is_some()
            && impurity_decrease / self.total_weight + f64::EPSILON
                >= settings.min_impurity_decrease
        {
            // Without `max_leaf_nodes`, growth is depth-first: the newest node's samples are
            // cached.
            let priority = settings.max_leaf_nodes.map_or(0, |_| impurity_decrease.to_bits());
            self.frontier.try_reserve(1)?;
            self.frontier.push((priority, self.nodes.len()));
        }
        let leaf = BuilderNode {
            sample_range,
            depth,
            weight: node.weight,
            best_split,
            impurity_decrease,
            left_child: None,
        };
        self.node_classes
            .drain(..)
            .for_each(|class| self.local_class_indices[class as usize] = ABSENT);
        self.node_class_weights.clear();
        self.nodes.try_push(leaf)
    }

    /// Applies the best split of a node. The partition is branchless, and stable for cache
    /// locality.
    fn split_node(&mut self, context: &Context, node_index: usize) -> Result<()> {
        let node = &self.nodes[node_index];
        let Some((column_index, split)) = node.best_split else { return Ok(()) };
        let Range { start, end } = node.sample_range;
        let child_depth = node.depth + 1;
        let column = &self.columns[column_index as usize];
        let samples = &mut self.samples[start..end];
        let max_left_rank = split.boundary_ranks[0];
        let left_ranks = if column.is_nominal { max_left_rank } else { 0 }..=max_left_rank;
        let left_missing_rank =
            if split.missing_branch == Some(LEFT) { column.n_ranks } else { u32::MAX };
        let mut n_left = 0;
        let mut n_right = 0;
        with_ranks!(column, get_rank => for position in 0..samples.len() {
            let sample = samples[position];
            let rank = get_rank(sample.row);
            let is_left = usize::from(left_ranks.contains(&rank) | (rank == left_missing_rank));
            samples[n_left] = sample;
            self.scratch[n_right] = sample;
            n_left += is_left;
            n_right += 1 - is_left;
        });
        samples[n_left..].copy_from_slice(&self.scratch[..n_right]);
        self.nodes[node_index].left_child = Some(self.nodes.len());
        self.add_leaf(context, start..start + n_left, child_depth)?;
        self.add_leaf(context, start + n_left..end, child_depth)
    }

    /// Prunes the tree to the subtree that minimizes `impurity + ccp_alpha * n_leaves`.
    fn prune_subtrees(&mut self) -> Result<()> {
        let mut net_gains = memory::zeroed::<f64>(self.nodes.len())?;
        for (index, node) in self.nodes.iter_mut().enumerate().rev() {
            let Some(left_child) = node.left_child else { continue };
            let split_gain = node.impurity_decrease / self.total_weight - self.settings.ccp_alpha;
            net_gains[index] =
                (split_gain + net_gains[left_child] + net_gains[left_child + 1]).max(0.0);
            node.left_child = node.left_child.filter(|_| net_gains[index] > 0.0);
        }
        Ok(())
    }

    /// Converts the nodes to a [`Tree`], and multiplies the weights by `weight_scale`.
    fn into_tree(self, n_features: usize, n_classes: usize, weight_scale: f64) -> Result<Tree> {
        let mut writer = TreeWriter::default();
        let mut queue = VecDeque::from([(0, 1.0)]);
        let mut class_weights = memory::zeroed::<f64>(n_classes)?;
        while let Some((node_index, missing_fraction)) = queue.pop_front() {
            let node = &self.nodes[node_index];
            let weight = node.weight * weight_scale;
            let stats = NodeStats { missing_fraction, weight, ..NodeStats::default() };
            let Some((left_child, (column_index, split))) = node.left_child.zip(node.best_split)
            else {
                class_weights.fill(0.0);
                for sample in &self.samples[node.sample_range.clone()] {
                    class_weights[sample.class as usize] += sample.weight;
                }
                writer.push_leaf(&class_weights, stats)?;
                continue;
            };
            let column = &self.columns[column_index as usize];
            let boundary_values = split.boundary_ranks.map(|rank| column.values.get(rank as usize));
            let (node_type, split_value) = match boundary_values {
                _ if column.is_nominal => (NodeType::Equality, f64::from(split.boundary_ranks[0])),
                [Some(&lower), Some(&upper)] => {
                    (NodeType::Threshold, compute_midpoint(lower, upper))
                }
                // The split separates the missing values from all others.
                _ => (NodeType::Threshold, f64::MAX),
            };
            let impurity_decrease = node.impurity_decrease * weight_scale;
            writer.push_node(
                Node { node_type, feature: column.feature, offset: 0, n_entries: 2, split_value },
                NodeStats { threshold: split_value, impurity_decrease, ..stats },
            )?;
            let n_left = self.nodes[left_child].sample_range.len();
            let n_right = self.nodes[left_child + 1].sample_range.len();
            let larger_branch = if n_left > n_right { LEFT } else { RIGHT };
            let missing_branch = split.missing_branch.unwrap_or(larger_branch);
            queue.try_reserve(2)?;
            queue.extend(
                [LEFT, RIGHT]
                    .map(|branch| (left_child + branch, f64::from(branch == missing_branch))),
            );
        }
        writer.into_tree(n_features, n_classes)
    }
}
