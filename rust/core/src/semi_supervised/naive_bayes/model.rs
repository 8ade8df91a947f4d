//! The parameters and sufficient statistics of the mixture, and the M-step.

use crate::runtime::{Context, memory};
use crate::{Result, ensure};

/// The number of features in one task of the M-step.
const BLOCK_FEATURES: usize = 512;

/// The hyperparameters of the mixture.
#[derive(Debug, Clone, Copy)]
pub struct MixtureSettings {
    /// The number of classes.
    pub n_classes: usize,
    /// The number of components in each class.
    pub components_per_class: usize,
    /// The pseudo-count of each feature in each component.
    pub alpha: f64,
    /// The sum to which each sample is scaled, if any.
    pub document_length: Option<f64>,
    /// The seed for the initial responsibilities of the labelled samples.
    pub seed: u64,
}

impl MixtureSettings {
    /// Checks that a term of the objective is finite.
    pub(super) fn check_objective(&self, term: f64) -> Result<()> {
        ensure!(
            term.is_finite(),
            "the log posterior is {term}: alpha={:?} or document_length={} is too large or too \
             small for X",
            self.alpha,
            self.document_length.map_or("None".into(), |length| format!("{length:?}"))
        );
        Ok(())
    }
}

/// The parameters of the mixture.
pub struct Parameters {
    /// `ln θ`, of shape `(n_features, n_components)`.
    pub feature_log_probs: Vec<f64>,
    /// `ln π`.
    pub component_log_priors: Vec<f64>,
}

/// The expected sufficient statistics. Those of several shards are added elementwise.
pub struct Statistics {
    /// The expected count of each feature, of shape `(n_features, n_components)`.
    pub feature_counts: Vec<f64>,
    /// The expected total weight of the samples in each component.
    pub component_counts: Vec<f64>,
}

impl Statistics {
    /// Runs the M-step. Returns the maximum a posteriori parameters, and their log prior density.
    pub(super) fn estimate_parameters(
        &self,
        context: &Context,
        alpha: f64,
    ) -> Result<(Parameters, f64)> {
        let Self { feature_counts, component_counts } = self;
        let n_components = component_counts.len();
        ensure!(
            n_components > 0 && feature_counts.len().is_multiple_of(n_components),
            "feature_counts has length {}, which is not a multiple of n_components={n_components}",
            feature_counts.len()
        );
        let total_count = component_counts.iter().sum::<f64>() + n_components as f64;
        let component_log_priors =
            Vec::from_iter(component_counts.iter().map(|count| ((count + 1.0) / total_count).ln()));
        let totals = self.compute_smoothed_totals(alpha);
        let mut feature_log_probs = memory::zeroed::<f64>(feature_counts.len())?;
        let block_length = BLOCK_FEATURES * n_components;
        let blocks =
            feature_log_probs.chunks_mut(block_length).zip(feature_counts.chunks(block_length));
        let block_sums = context.map(blocks, |(log_probs, counts)| {
            let elements = log_probs.iter_mut().zip(counts).zip(totals.iter().cycle());
            for ((log_prob, count), total) in elements {
                *log_prob = ((count + alpha) / total).ln();
            }
            Ok(log_probs.iter().sum::<f64>())
        })?;
        let log_prior =
            alpha * block_sums.iter().sum::<f64>() + component_log_priors.iter().sum::<f64>();
        Ok((Parameters { feature_log_probs, component_log_priors }, log_prior))
    }

    /// Returns the sum of `feature_counts + alpha` over the features, for each component.
    pub(super) fn compute_smoothed_totals(&self, alpha: f64) -> Vec<f64> {
        let n_components = self.component_counts.len();
        let n_features = self.feature_counts.len() / n_components;
        sum_columns(&self.feature_counts, n_components, alpha * n_features as f64)
    }
}

/// Returns `initial_value` plus the sum of each column of the row-major `matrix`.
pub(super) fn sum_columns(matrix: &[f64], n_columns: usize, initial_value: f64) -> Vec<f64> {
    let mut sums = vec![initial_value; n_columns];
    for row in matrix.chunks(n_columns) {
        sums.iter_mut().zip(row).for_each(|(sum, element)| *sum += element);
    }
    sums
}
