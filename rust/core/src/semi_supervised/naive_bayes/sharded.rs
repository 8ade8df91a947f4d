//! EM on samples that are partitioned into shards, such as the partitions of a Dask collection.
//!
//! Shards are stateless, so each pass recomputes the responsibilities from the parameters. One pass
//! returns both the log likelihood and the statistics for the next M-step.

use super::dataset::Dataset;
use super::em::{EmData, EmSettings, MixtureFit, select_best_fit};
use super::model::{MixtureSettings, Parameters, Statistics};
use crate::matrix::Matrix;
use crate::runtime::{Context, memory};
use crate::simd::Float;
use crate::{Result, ensure};

/// The arguments of one pass, which are the same for every shard.
#[derive(Clone, Copy)]
pub struct ShardQuery<'a> {
    /// The weight of an unlabelled sample.
    pub unlabelled_weight: f64,
    /// The parameters for the E-step, or `None` for the initial responsibilities.
    pub parameters: Option<&'a Parameters>,
    /// The statistics of all shards under `parameters`, to request leave-one-out validation.
    pub totals: Option<&'a Statistics>,
}

/// The result of a pass over one shard, or the sum of those results over all shards.
pub struct ShardSums {
    /// The sufficient statistics.
    pub statistics: Statistics,
    /// The weighted log likelihood, or 0 without `parameters`.
    pub log_likelihood: f64,
    /// The number of correct leave-one-out predictions, or 0 without `totals`.
    pub n_correct: usize,
}

/// A partitioned dataset.
#[derive(Clone, Copy)]
pub struct Shards<'a> {
    /// Returns the sum of [`sum_mixture_shard`] over all shards.
    pub sum_shards: &'a dyn Fn(ShardQuery) -> Result<ShardSums>,
    /// The number of labelled samples in all shards.
    pub n_labelled: usize,
    /// The number of unlabelled samples in all shards.
    pub n_unlabelled: usize,
}

/// Fits the mixture to `shards`.
pub fn fit_mixture_shards(
    context: &Context,
    shards: Shards,
    settings: EmSettings,
) -> Result<MixtureFit> {
    let mut data = ShardedDataset {
        shards,
        unlabelled_weight: 0.0,
        e_step: None,
        accumulated_parameters: None,
    };
    select_best_fit(context, &mut data, settings)
}

/// Runs one pass over the shard `x`, which follows `n_preceding_labelled` labelled samples.
pub fn sum_mixture_shard<T: Float>(
    context: &Context,
    x: Matrix<T>,
    labels: &[i64],
    n_preceding_labelled: usize,
    settings: MixtureSettings,
    query: ShardQuery,
) -> Result<ShardSums> {
    // An E-step overwrites the random initial responsibilities, so no draws need to be skipped.
    let n_preceding_labelled = if query.parameters.is_some() { 0 } else { n_preceding_labelled };
    let mut dataset = Dataset::new(context, x, labels, settings, n_preceding_labelled)?;
    let n_components = dataset.n_components;
    let n_elements = memory::checked_element_count(x.n_columns(), n_components)?;
    let check_lengths = |name: &str, matrix: &[f64], vector: &[f64]| -> Result<()> {
        ensure!(
            matrix.len() == n_elements && vector.len() == n_components,
            "{name} has arrays of lengths {} and {}, but expected {n_elements} and {n_components}",
            matrix.len(),
            vector.len()
        );
        Ok(())
    };
    dataset.initialize(query.unlabelled_weight)?;
    let mut log_likelihood = 0.0;
    if let Some(parameters) = query.parameters {
        check_lengths(
            "parameters",
            &parameters.feature_log_probs,
            &parameters.component_log_priors,
        )?;
        log_likelihood = dataset.run_e_step(context, parameters)?;
    }
    let statistics = dataset.accumulate_statistics(context)?;
    let mut n_correct = 0;
    if let Some(totals) = query.totals {
        check_lengths("totals", &totals.feature_counts, &totals.component_counts)?;
        n_correct = dataset.count_correct(context, totals)?;
    }
    Ok(ShardSums { statistics, log_likelihood, n_correct })
}

struct ShardedDataset<'a> {
    shards: Shards<'a>,
    unlabelled_weight: f64,
    /// The input and result of the last E-step, until `accumulate_statistics` takes them.
    e_step: Option<(Parameters, Statistics)>,
    /// The parameters that determined the responsibilities in the last `accumulate_statistics`.
    accumulated_parameters: Option<Parameters>,
}

impl ShardedDataset<'_> {
    fn run_pass(
        &self,
        parameters: Option<&Parameters>,
        totals: Option<&Statistics>,
    ) -> Result<ShardSums> {
        let unlabelled_weight = self.unlabelled_weight;
        (self.shards.sum_shards)(ShardQuery { unlabelled_weight, parameters, totals })
    }
}

impl EmData for ShardedDataset<'_> {
    fn initialize(&mut self, unlabelled_weight: f64) -> Result<f64> {
        self.unlabelled_weight = unlabelled_weight;
        self.e_step = None;
        self.accumulated_parameters = None;
        Ok(self.shards.n_labelled as f64 + unlabelled_weight * self.shards.n_unlabelled as f64)
    }

    fn run_e_step(&mut self, _: &Context, parameters: &Parameters) -> Result<f64> {
        let sums = self.run_pass(Some(parameters), None)?;
        let parameters = Parameters {
            feature_log_probs: memory::collect(parameters.feature_log_probs.iter().copied())?,
            component_log_priors: parameters.component_log_priors.clone(),
        };
        self.e_step = Some((parameters, sums.statistics));
        Ok(sums.log_likelihood)
    }

    fn accumulate_statistics(&mut self, _: &Context) -> Result<Statistics> {
        let Some((parameters, statistics)) = self.e_step.take() else {
            return Ok(self.run_pass(None, None)?.statistics);
        };
        self.accumulated_parameters = Some(parameters);
        Ok(statistics)
    }

    fn count_correct(&self, _: &Context, totals: &Statistics) -> Result<usize> {
        Ok(self.run_pass(self.accumulated_parameters.as_ref(), Some(totals))?.n_correct)
    }
}
