//! Decision trees: C4.5 and the randomized binary trees of a random forest.
//!
//! Both are fitted to a [`RankedMatrix`] and produce a [`Tree`]. No function is recursive, so the
//! stack size does not limit the depth of a tree.

pub mod c45;
pub mod cart;
mod model;
mod predict;
mod presort;
mod rank_encoding;

pub use model::{ClassProbability, Node, NodeStats, NodeType, Tree};
pub use predict::{Voting, argmax_with_tolerance, compute_votes, find_leaves};
pub use presort::RankedMatrix;

use crate::runtime::memory;
use crate::simd::math;
use crate::{Result, ensure};

/// J48's absolute tolerance: a smaller weight is zero, and numbers that differ by less are equal.
const TOLERANCE: f64 = 1e-6;
/// The upper bound on the total sample weight, whose square must not overflow.
const MAX_TOTAL_WEIGHT: f64 = 1e150;
/// The number of samples above which processing one node takes long enough to poll for interrupts.
const POLL_SAMPLE_THRESHOLD: usize = 256;

/// The training data of one tree.
#[derive(Clone, Copy)]
pub struct TrainingData<'a> {
    /// The rank-encoded features.
    pub x: &'a RankedMatrix,
    /// The class of each sample.
    pub labels: &'a [u32],
    /// The number of classes, including those without samples.
    pub n_classes: usize,
    /// The weight of each sample. Samples of zero weight are excluded.
    pub weights: &'a [f64],
    /// Whether `weights` are repetition counts, as in a bootstrap sample.
    pub weights_are_counts: bool,
    /// The sorted indices of the features that splits may use, or `None` for all features.
    pub features: Option<&'a [u32]>,
}

/// A sample at a node. Below a split on a feature that is missing in the sample, `weight` is a
/// fraction of the sample weight.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct WeightedSample {
    row: u32,
    class: u32,
    weight: f64,
}

impl TrainingData<'_> {
    /// Returns the samples of the root node, which are those of positive weight.
    fn collect_root_samples(&self) -> Result<Vec<WeightedSample>> {
        let Self { x, labels, n_classes, weights, .. } = *self;
        let n_samples = x.n_rows();
        ensure!(
            labels.len() == n_samples,
            "y has length {}, but X has n_samples={n_samples}",
            labels.len()
        );
        check_targets(labels, n_classes, weights)?;
        let rows = (0..n_samples as u32).zip(labels).zip(weights);
        let mut samples = memory::collect(rows.map(|((row, &class), &weight)| WeightedSample {
            row,
            class,
            weight,
        }))?;
        samples.retain(|sample| sample.weight > 0.0);
        ensure!(
            !samples.is_empty(),
            "sample_weight is zero for all {n_samples} samples, but at least one must be positive"
        );
        Ok(samples)
    }

    /// Returns the indices in `x.columns` of the non-constant columns that splits may use.
    fn collect_candidate_columns(&self) -> Result<Vec<u32>> {
        let mut column_indices = memory::collect(0..self.x.columns.len() as u32)?;
        column_indices.retain(|&column_index| {
            let column = &self.x.columns[column_index as usize];
            !column.is_constant()
                && self
                    .features
                    .is_none_or(|allowed| allowed.binary_search(&column.feature).is_ok())
        });
        Ok(column_indices)
    }
}

/// Checks the length and the sum of `weights`, and that `labels` are less than `n_classes`.
pub(crate) fn check_targets(labels: &[u32], n_classes: usize, weights: &[f64]) -> Result<()> {
    ensure!(
        weights.len() == labels.len(),
        "sample_weight has length {}, but y has length {}",
        weights.len(),
        labels.len()
    );
    if let Some(&max_label) = labels.iter().max() {
        ensure!(
            (max_label as usize) < n_classes,
            "y contains the class index {max_label}, which must be less than n_classes={n_classes}"
        );
    }
    let total_weight: f64 = weights.iter().sum();
    ensure!(
        total_weight < MAX_TOTAL_WEIGHT,
        "sample_weight is too large: its sum is {total_weight:e}, but must be less than \
         {MAX_TOTAL_WEIGHT:e}; rescale it"
    );
    Ok(())
}

/// Returns `x log2(x)`, or zero if `x < TOLERANCE`.
#[inline(always)]
fn x_log_x(x: f64) -> f64 {
    let product = x * math::log2(x);
    if x < TOLERANCE { 0.0 } else { product }
}

/// Returns the entropy of `weights` in bits, multiplied by their sum.
fn compute_weighted_entropy(weights: &[f64]) -> f64 {
    x_log_x(weights.iter().sum()) - weights.iter().map(|&weight| x_log_x(weight)).sum::<f64>()
}

/// Returns the midpoint of `lower` and `upper`, or `lower` if the midpoint rounds to `upper`.
fn compute_midpoint(lower: f64, upper: f64) -> f64 {
    let midpoint = lower.midpoint(upper);
    if midpoint < upper { midpoint } else { lower }
}
