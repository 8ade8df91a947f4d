//! Bagging, AdaBoost.M1 and DECORATE.
//!
//! Each algorithm is implemented once, generically over a [`Learner`]. [`TreeLearner`] implements
//! that trait for trees, and the bindings implement it for any Python estimator.

mod artificial;
mod bagging;
mod boosting;
mod decorate;
mod tree_learner;

pub use artificial::{ArtificialSamples, SampleGenerator};
pub use bagging::{BaggingSettings, Subsample, draw_subsample, fit_bagging};
pub use boosting::{AdaBoostFit, fit_adaboost};
pub use decorate::{DecorateFit, DecorateSettings, fit_decorate};
pub use tree_learner::{TreeLearner, TreeSettings};

use crate::runtime::Context;
use crate::tree::{argmax_with_tolerance, check_targets};
use crate::{Result, ensure};

/// The validated labels and weights of the training samples.
#[derive(Clone, Copy)]
pub struct Targets<'a> {
    labels: &'a [u32],
    n_classes: usize,
    weights: &'a [f64],
}

impl<'a> Targets<'a> {
    /// Checks that each label is less than `n_classes` and has a positive weight.
    pub fn new(labels: &'a [u32], n_classes: usize, weights: &'a [f64]) -> Result<Self> {
        ensure!(!labels.is_empty(), "y is empty, but must contain at least one label");
        check_targets(labels, n_classes, weights)?;
        for (index, &weight) in weights.iter().enumerate() {
            ensure!(weight > 0.0, "sample_weight[{index}] is {weight:?}, but must be positive");
        }
        Ok(Self { labels, n_classes, weights })
    }

    /// Returns, for each row of `scores`, whether its highest-scoring class differs from the label.
    fn find_misclassified(&self, scores: &[f64]) -> impl ExactSizeIterator<Item = bool> {
        let rows = scores.chunks(self.n_classes).zip(self.labels);
        rows.map(|(scores, &label)| argmax_with_tolerance(scores) != label as usize)
    }
}

/// The training set of one member, in addition to the samples that its [`Learner`] stores.
#[derive(Clone, Copy)]
pub struct TrainingSet<'a> {
    /// The classes of the original samples, followed by those of the `artificial` samples.
    pub labels: &'a [u32],
    /// The weight for each of `labels`. Samples of zero weight are excluded.
    pub weights: &'a [f64],
    /// Whether `weights` are repetition counts, as in a bootstrap sample.
    pub weights_are_counts: bool,
    /// The sorted indices of the features that the member may use, or `None` for all features.
    pub features: Option<&'a [u32]>,
    /// The samples that are appended to the original samples.
    pub artificial: Option<&'a ArtificialSamples>,
    /// The random seed of the member.
    pub seed: u64,
}

/// A base learner, which stores the original training samples.
pub trait Learner: Sync {
    /// A fitted classifier.
    type Member: Send + Sync;

    /// Fits one member.
    fn fit(&self, context: &Context, training_set: &TrainingSet) -> Result<Self::Member>;

    /// Returns the mean class probabilities of `members` for the `artificial` samples or, if that
    /// is `None`, for the original samples.
    fn predict_proba(
        &self,
        context: &Context,
        members: &[&Self::Member],
        artificial: Option<&ArtificialSamples>,
    ) -> Result<Vec<f64>>;
}
