//! The randomized CART trees of a random forest (Breiman, 2001, "Random forests").
//!
//! Each binary split maximizes the weighted impurity decrease `w I - w_l I_l - w_r I_r` over a
//! random subset of the features, where `w` is the weight and `I` the impurity of the node and of
//! its left and right child. Both criteria depend on the class weights `w_c` only through the *term
//! sum* `Σ_c t(w_c)`, with `t(x) = x²` for Gini and `t(x) = x log2(x)` for entropy. Splits are
//! compared by their *purity*, which is `-(w_l I_l + w_r I_r)` plus a constant of the node.

mod feature_sampling;
mod grow;
mod histogram;
mod row_major_ranks;
mod sorted_split;

pub use grow::fit;
pub use row_major_ranks::RowMajorRanks;

use super::{WeightedSample, x_log_x};

/// The branch indices of a binary split.
const LEFT: usize = 0;
const RIGHT: usize = 1;

/// The impurity measure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Criterion {
    /// The probability that two random samples have different classes.
    Gini,
    /// The entropy of the class distribution, in bits.
    Entropy,
}

/// The hyperparameters of a tree, as in scikit-learn.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The impurity measure.
    pub criterion: Criterion,
    /// The number of features drawn at each node. More are drawn if all are constant in the node.
    pub max_features: usize,
    /// The maximum depth of a leaf.
    pub max_depth: usize,
    /// The maximum number of leaves. If it is set, the tree is grown best-first.
    pub max_leaf_nodes: Option<usize>,
    /// The minimum number of distinct samples in a node that is split.
    pub min_samples_split: usize,
    /// The minimum number of distinct samples in a leaf.
    pub min_samples_leaf: usize,
    /// The minimum fraction of the total weight in a leaf.
    pub min_weight_fraction_leaf: f64,
    /// The minimum impurity decrease of a split, multiplied by the node's fraction of the weight.
    pub min_impurity_decrease: f64,
    /// The cost of a leaf in cost-complexity pruning, in the units of `min_impurity_decrease`.
    pub ccp_alpha: f64,
    /// Whether the weights are rescaled so that each class has the same total weight.
    pub balance_classes: bool,
}

impl Criterion {
    /// Returns the contribution of one class to a term sum.
    #[inline(always)]
    fn compute_term(self, class_weight: f64) -> f64 {
        if self == Self::Gini { class_weight * class_weight } else { x_log_x(class_weight) }
    }

    /// Returns the purity of a split, from the weights and term sums of its two children.
    #[inline(always)]
    fn compute_split_purity(self, weights: [f64; 2], term_sums: [f64; 2]) -> f64 {
        match self {
            Self::Gini => {
                (term_sums[0] * weights[1] + term_sums[1] * weights[0]) / (weights[0] * weights[1])
            }
            Self::Entropy => {
                term_sums[0] + term_sums[1] - x_log_x(weights[0]) - x_log_x(weights[1])
            }
        }
    }

    /// Returns the purity of an unsplit node. A split's purity minus this is its impurity decrease.
    fn compute_node_purity(self, weight: f64, term_sum: f64) -> f64 {
        if self == Self::Gini { term_sum / weight } else { term_sum - x_log_x(weight) }
    }
}

/// The input of the split search at one node. Classes are renumbered to omit those that are absent.
struct NodeContext<'a> {
    samples: &'a [WeightedSample],
    class_weights: &'a [f64],
    weight: f64,
    term_sum: f64,
    criterion: Criterion,
    min_samples_leaf: usize,
    min_weight_leaf: f64,
}

/// A binary split of one column.
#[derive(Clone, Copy)]
struct Split {
    purity: f64,
    /// The ranks below and above the threshold. For a nominal split, both are the left category.
    boundary_ranks: [u32; 2],
    /// The branch of the samples with a missing value, if the node has any.
    missing_branch: Option<usize>,
}

/// The result of the split search in one column.
#[derive(Clone, Copy)]
enum SplitResult {
    /// The column is constant in the node.
    Constant,
    /// No split satisfies `min_samples_leaf` and `min_weight_leaf`.
    Infeasible,
    Valid(Split),
}
