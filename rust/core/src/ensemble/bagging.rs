//! Bagging (Breiman, 1996, "Bagging predictors"): each member is fitted to an independent random
//! subset of the samples and features. With randomized trees, the result is a random forest.

use std::ops::Range;

use super::{Learner, Targets, TrainingSet};
use crate::runtime::{Context, Random, memory};
use crate::{Result, ensure};

/// The number of bootstrap draws between polls for interrupts.
const POLL_DRAW_INTERVAL: usize = 1 << 16;

/// The parameters of the sampling.
#[derive(Debug, Clone, Copy)]
pub struct BaggingSettings {
    /// The number of samples that are drawn for each member.
    pub max_samples: usize,
    /// If true, samples are drawn with replacement, with probabilities proportional to their
    /// weights. Otherwise they are drawn uniformly without replacement, and retain their weights.
    pub bootstrap: bool,
    /// The number of features that are drawn for each member.
    pub max_features: usize,
    /// The number of features in the training data.
    pub n_features: usize,
    /// Whether features are drawn with replacement. Duplicates are removed.
    pub bootstrap_features: bool,
    /// The seed that, together with a member's index, determines its subsample.
    pub seed: u64,
}

/// The samples and features of one member.
pub struct Subsample {
    /// For each sample, the number of draws if `bootstrap` is set, and otherwise its weight or
    /// zero.
    pub weights: Vec<f64>,
    /// The sorted feature indices, or `None` for all features.
    pub features: Option<Vec<u32>>,
    member_seed: u64,
}

/// Draws the subsample of the member at `member_index`.
pub fn draw_subsample(
    context: &Context,
    sample_weights: &[f64],
    settings: BaggingSettings,
    member_index: usize,
) -> Result<Subsample> {
    let BaggingSettings { max_samples, bootstrap, max_features, n_features, .. } = settings;
    let n_samples = sample_weights.len();
    ensure!(n_samples > 0, "sample_weight is empty, but must contain at least one weight");
    ensure!(
        bootstrap || max_samples <= n_samples,
        "max_samples={max_samples} must be at most n_samples={n_samples} if bootstrap=False"
    );
    ensure!(
        max_features <= n_features,
        "max_features={max_features} must be at most n_features={n_features}"
    );
    let mut random = Random::from_stream(settings.seed, member_index as u64);
    let mut weights = memory::zeroed::<f64>(n_samples)?;
    if bootstrap {
        let is_uniform = sample_weights.iter().all(|&weight| weight == sample_weights[0]);
        let mut total_weight = 0.0;
        let cumulative_weights = memory::collect(sample_weights.iter().map(|weight| {
            total_weight += weight;
            total_weight
        }))?;
        for draw in 0..max_samples {
            if draw % POLL_DRAW_INTERVAL == 0 {
                context.check_interrupt()?;
            }
            let row = if is_uniform {
                random.next_index(n_samples)
            } else {
                let variate = random.next_f64() * total_weight;
                cumulative_weights.partition_point(|&sum| sum <= variate).min(n_samples - 1)
            };
            weights[row] += 1.0;
        }
    } else {
        for row in sample_without_replacement(&mut random, max_samples, n_samples)? {
            weights[row as usize] = sample_weights[row as usize];
        }
    }
    let mut features = None;
    if settings.bootstrap_features || max_features < n_features {
        let mut indices = if settings.bootstrap_features {
            memory::collect((0..max_features).map(|_| random.next_index(n_features) as u32))?
        } else {
            sample_without_replacement(&mut random, max_features, n_features)?
        };
        indices.sort_unstable();
        indices.dedup();
        features = Some(indices);
    }
    Ok(Subsample { weights, features, member_seed: random.next_u64() })
}

/// Draws `n_draws` distinct integers from `0..population_size` by a partial Fisher-Yates shuffle.
fn sample_without_replacement(
    random: &mut Random,
    n_draws: usize,
    population_size: usize,
) -> Result<Vec<u32>> {
    let mut indices = memory::collect(0..population_size as u32)?;
    for draw in 0..n_draws {
        indices.swap(draw, draw + random.next_index(population_size - draw));
    }
    indices.truncate(n_draws);
    Ok(indices)
}

/// Fits the members at `member_indices` in parallel.
pub fn fit_bagging<L: Learner>(
    context: &Context,
    learner: &L,
    targets: Targets,
    settings: BaggingSettings,
    member_indices: Range<usize>,
) -> Result<Vec<L::Member>> {
    context.set_progress_total(member_indices.len());
    context.map(member_indices, |member_index| {
        let subsample = draw_subsample(context, targets.weights, settings, member_index)?;
        let training_set = TrainingSet {
            labels: targets.labels,
            weights: &subsample.weights,
            weights_are_counts: settings.bootstrap,
            features: subsample.features.as_deref(),
            artificial: None,
            seed: subsample.member_seed,
        };
        learner.fit(context, &training_set).inspect(|_| context.advance_progress(1))
    })
}
