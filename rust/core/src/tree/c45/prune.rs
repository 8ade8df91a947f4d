//! Error-based pruning with subtree raising (Quinlan, 1993, chapter 4).
//!
//! To evaluate a raised subtree, only the samples that are new to it are propagated, so pruning a
//! deep tree does not take cubic time. Its existing samples are propagated again only below a split
//! with missing values, because the fractions that distribute those change.

use super::PruningSettings;
use super::builder::{BuilderNode, TreeBuilder};
use crate::Result;
use crate::runtime::Context;
use crate::runtime::memory::TryGrow;
use crate::tree::{POLL_SAMPLE_THRESHOLD, TOLERANCE, WeightedSample};

/// A simpler tree is preferred unless its estimated errors are higher by at least this margin.
const ERROR_MARGIN: f64 = 0.1 + TOLERANCE;

impl PruningSettings {
    /// Returns the upper confidence bound on the errors of `node` as a leaf. It is the Wilson score
    /// bound for weight `n` with a continuity correction. Below one error, it is interpolated from
    /// the exact binomial bound for zero errors.
    fn estimate_leaf_errors(self, node: &BuilderNode) -> f64 {
        let n = node.weight;
        let z = self.z_score;
        let compute_bound = |errors: f64| {
            let rate = (errors + 0.5) / n;
            let standard_error = (rate / n - rate * rate / n + z * z / (4.0 * n * n)).sqrt();
            if rate < 1.0 {
                n * (rate + z * z / (2.0 * n) + z * standard_error) / (1.0 + z * z / n)
            } else {
                n.max(errors)
            }
        };
        let errors = node.compute_leaf_errors();
        if n < TOLERANCE {
            0.0
        } else if errors < 1.0 {
            let zero_error_bound = n * (1.0 - self.confidence.powf(1.0 / n));
            zero_error_bound + errors * (compute_bound(1.0) - zero_error_bound)
        } else {
            compute_bound(errors)
        }
    }
}

/// Prunes the nodes in post-order. A node that is modified stays on the stack and is pruned again.
pub fn prune_tree(
    context: &Context,
    builder: &mut TreeBuilder,
    settings: PruningSettings,
) -> Result<()> {
    let mut stack = vec![0];
    while let Some(&node_index) = stack.last() {
        let children = builder.nodes[node_index].children.clone();
        let stack_len = stack.len();
        stack.extend(
            children.clone().filter(|&child| builder.nodes[child].estimated_errors.is_none()),
        );
        if stack.len() > stack_len {
            continue;
        }
        let leaf_errors = settings.estimate_leaf_errors(&builder.nodes[node_index]);
        if children.is_empty() {
            builder.nodes[node_index].estimated_errors = Some(leaf_errors);
            stack.pop();
            continue;
        }
        context.check_interrupt()?;
        let subtree_errors: f64 =
            builder.nodes[children.clone()].iter().flat_map(|child| child.estimated_errors).sum();
        let mut largest_child = children.start;
        let mut max_weight = 0.0;
        for child in children.clone() {
            if builder.nodes[child].weight > max_weight - TOLERANCE {
                largest_child = child;
                max_weight = builder.nodes[child].weight;
            }
        }
        let mut sibling_samples = Vec::new();
        let mut raised_errors = f64::INFINITY;
        if settings.subtree_raising && !builder.nodes[largest_child].children.is_empty() {
            let siblings = children.filter(|&child| child != largest_child);
            builder.gather_samples(siblings, &mut sibling_samples)?;
            let mode = Propagation::DryRun(settings);
            let error_increase =
                propagate_samples(context, builder, largest_child, sibling_samples.clone(), mode)?;
            raised_errors =
                builder.nodes[largest_child].estimated_errors.unwrap_or(0.0) + error_increase;
        }
        if leaf_errors < subtree_errors.min(raised_errors) + ERROR_MARGIN {
            builder.convert_to_leaf(node_index)?;
        } else if raised_errors < subtree_errors + ERROR_MARGIN {
            builder.nodes[node_index] = std::mem::take(&mut builder.nodes[largest_child]);
            propagate_samples(context, builder, node_index, sibling_samples, Propagation::Commit)?;
        } else {
            builder.nodes[node_index].estimated_errors = Some(subtree_errors);
            stack.pop();
        }
    }
    Ok(())
}

/// The effect of [`propagate_samples`].
#[derive(Clone, Copy)]
enum Propagation {
    /// Computes the increase in estimated errors, and does not modify the tree.
    DryRun(PruningSettings),
    /// Adds the samples, and clears `estimated_errors` in each node that they reach.
    Commit,
}

/// Propagates additional `samples` through the subtree at `root`. Returns the increase in estimated
/// errors for [`Propagation::DryRun`], and otherwise zero.
fn propagate_samples(
    context: &Context,
    builder: &mut TreeBuilder,
    root: usize,
    samples: Vec<WeightedSample>,
    mode: Propagation,
) -> Result<f64> {
    // If `is_complete`, then `samples` also includes the node's existing samples.
    let mut stack = vec![(root, samples, false)];
    let mut error_increase = 0.0;
    let mut scratch_leaf = BuilderNode::default();
    while let Some((node_index, mut samples, mut is_complete)) = stack.pop() {
        if samples.len() > POLL_SAMPLE_THRESHOLD {
            context.check_interrupt()?;
        }
        if !is_complete && builder.nodes[node_index].has_missing {
            builder.gather_samples(std::iter::once(node_index), &mut samples)?;
            is_complete = true;
        }
        let BuilderNode { split, ref children, estimated_errors, .. } = builder.nodes[node_index];
        let is_leaf = children.is_empty();
        let mut has_missing = false;
        if !is_leaf {
            let existing_children = if is_complete { 0..0 } else { children.clone() };
            let partition = builder.partition_samples(split, &samples, existing_children)?;
            for (child, child_samples) in children.clone().zip(partition.branch_samples) {
                if !child_samples.is_empty()
                    || (is_complete && !builder.nodes[child].class_weights.is_empty())
                {
                    stack.push((child, child_samples, is_complete));
                }
            }
            has_missing = partition.has_missing;
        }
        let node = &mut builder.nodes[node_index];
        match mode {
            Propagation::DryRun(settings) if is_leaf => {
                scratch_leaf.class_weights.clear();
                scratch_leaf.weight = 0.0;
                if !is_complete {
                    scratch_leaf.class_weights.try_extend(&node.class_weights)?;
                    scratch_leaf.weight = node.weight;
                }
                scratch_leaf.add_weights(&samples, builder.n_classes)?;
                error_increase +=
                    settings.estimate_leaf_errors(&scratch_leaf) - estimated_errors.unwrap_or(0.0);
            }
            Propagation::DryRun(_) => {}
            Propagation::Commit => {
                if is_complete {
                    node.class_weights = Vec::new();
                    node.weight = 0.0;
                    node.samples = Vec::new();
                }
                node.add_weights(&samples, builder.n_classes)?;
                if is_leaf {
                    node.samples.try_extend(&samples)?;
                }
                node.has_missing = has_missing;
                node.estimated_errors = None;
            }
        }
    }
    Ok(error_increase)
}
