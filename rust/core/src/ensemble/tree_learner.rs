//! Decision trees as a base learner. The training samples are rank-encoded once for all members.

use super::{ArtificialSamples, Learner, TrainingSet};
use crate::Result;
use crate::matrix::Matrix;
use crate::runtime::Context;
use crate::simd::Float;
use crate::tree::cart::RowMajorRanks;
use crate::tree::{RankedMatrix, TrainingData, Tree, Voting, c45, cart, compute_votes};

/// The tree algorithm and its hyperparameters.
#[derive(Debug, Clone, Copy)]
pub enum TreeSettings {
    /// C4.5.
    C45(c45::Settings),
    /// Randomized CART, as in a random forest.
    Cart(cart::Settings),
}

/// A [`Learner`] whose members are trees.
pub struct TreeLearner<'a, T> {
    x: Matrix<'a, T>,
    n_categories: &'a [u32],
    n_classes: usize,
    settings: TreeSettings,
    ranked_x: RankedMatrix,
    row_major_ranks: RowMajorRanks,
}

impl<'a, T: Float> TreeLearner<'a, T> {
    /// Rank-encodes `x`. See [`RankedMatrix::new`] for `n_categories`.
    pub fn new(
        context: &Context,
        x: Matrix<'a, T>,
        n_categories: &'a [u32],
        n_classes: usize,
        settings: TreeSettings,
    ) -> Result<Self> {
        let ranked_x = RankedMatrix::new(context, &x, n_categories)?;
        let row_major_ranks = match settings {
            TreeSettings::C45(_) => RowMajorRanks::default(),
            TreeSettings::Cart(_) => RowMajorRanks::new(context, &ranked_x)?,
        };
        Ok(Self { x, n_categories, n_classes, settings, ranked_x, row_major_ranks })
    }
}

impl<T: Float> Learner for TreeLearner<'_, T> {
    type Member = Tree;

    fn fit(&self, context: &Context, training_set: &TrainingSet) -> Result<Tree> {
        let TrainingSet { labels, weights, weights_are_counts, features, artificial, seed } =
            *training_set;
        let append_samples = |samples: &ArtificialSamples| {
            let ranked =
                RankedMatrix::new(context, &samples.to_matrix(context)?, self.n_categories)?;
            self.ranked_x.concat_rows(context, &ranked)
        };
        let augmented_x = artificial.map(append_samples).transpose()?;
        let x = augmented_x.as_ref().unwrap_or(&self.ranked_x);
        let n_classes = self.n_classes;
        let data = TrainingData { x, labels, n_classes, weights, weights_are_counts, features };
        match self.settings {
            TreeSettings::C45(settings) => c45::fit(context, &data, settings),
            TreeSettings::Cart(settings) => {
                let augmented_ranks =
                    augmented_x.as_ref().map(|x| RowMajorRanks::new(context, x)).transpose()?;
                let row_major_ranks = augmented_ranks.as_ref().unwrap_or(&self.row_major_ranks);
                cart::fit(context, &data, row_major_ranks, settings, seed)
            }
        }
    }

    fn predict_proba(
        &self,
        context: &Context,
        members: &[&Tree],
        artificial: Option<&ArtificialSamples>,
    ) -> Result<Vec<f64>> {
        match artificial {
            Some(samples) => {
                compute_votes(context, members, &samples.to_matrix(context)?, Voting::Soft)
            }
            None => compute_votes(context, members, &self.x, Voting::Soft),
        }
    }
}
