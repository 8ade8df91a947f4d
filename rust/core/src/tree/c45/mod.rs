//! C4.5 release 8, with the tolerances and tie-breaking rules of Weka's J48.
//!
//! Each split maximizes the gain ratio among the features with at least average information gain.
//! The tree is then pruned by an upper confidence bound on the errors of each leaf.
//!
//! References: Quinlan, 1993, "C4.5: Programs for Machine Learning"; Quinlan, 1996, "Improved use
//! of continuous attributes in C4.5".

mod builder;
mod gain_ratio;
mod grow;
mod numeric_split;
mod prune;
mod sorted_columns;

use super::presort::RankedColumn;
use super::{TrainingData, Tree};
use crate::Result;
use crate::runtime::Context;

/// The hyperparameters of a tree.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The minimum weight of at least two branches of a split.
    pub min_weight: f64,
    /// If `None`, only subtrees that do not reduce the training error are removed.
    pub pruning: Option<PruningSettings>,
}

/// The parameters of error-based pruning.
#[derive(Debug, Clone, Copy)]
pub struct PruningSettings {
    /// The probability that the true error rate exceeds its upper bound.
    pub confidence: f64,
    /// The standard normal quantile of `1 - confidence`.
    pub z_score: f64,
    /// Whether a node may be replaced by its subtree with the largest weight.
    pub subtree_raising: bool,
}

/// Grows and prunes a tree.
pub fn fit(context: &Context, data: &TrainingData, settings: Settings) -> Result<Tree> {
    let mut builder = grow::grow_tree(context, data, settings.min_weight)?;
    builder.collapse_subtrees()?;
    if let Some(pruning) = settings.pruning {
        prune::prune_tree(context, &mut builder, pruning)?;
    }
    builder.into_tree()
}

/// Returns the factor that scales the tolerances on the values of `column`, which is less than one
/// if their range is below 0.001. J48's absolute tolerances would allow no split of tiny values.
fn compute_tolerance_scale(column: &RankedColumn) -> f64 {
    let range = column.values.last().unwrap_or(&0.0) - column.values.first().unwrap_or(&0.0);
    (1e3 * range).min(1.0)
}
