//! Initial centers, by greedy k-means++ (Arthur and Vassilvitskii, 2007, "k-means++: The advantages
//! of careful seeding") or by uniform sampling.
//!
//! k-means++ draws a candidate in proportion to its distance from the nearest chosen center. The
//! potential is the weighted sum of those distances. To avoid a pass over the data for each center,
//! the distances are refreshed only periodically. Between refreshes, rejection sampling gives the
//! same distribution: a sample is proposed in proportion to its cached distance, and accepted with
//! probability `current / cached`. Of several candidates, the one that minimizes the potential of a
//! subsample becomes the next center.

mod candidate_scoring;
mod distance_sampler;

use self::candidate_scoring::CandidateScorer;
use self::distance_sampler::DistanceSampler;
use super::{Centers, Dataset};
use crate::Result;
use crate::runtime::{Context, Random, memory};
use crate::simd::Float;

/// The distances are refreshed when the potential falls below this fraction of its cached value,
/// which is the acceptance rate of the rejection sampling.
const MIN_ACCEPTANCE_RATE: f64 = 0.4;

/// Chooses `n_centers` samples as centers by greedy k-means++.
pub fn sample_kmeans_plus_plus<T: Float>(
    context: &Context,
    dataset: &Dataset<T>,
    n_centers: usize,
    random: &mut Random,
) -> Result<Centers<T>> {
    let mut centers = Centers::zeroed(dataset, n_centers)?;
    sample_remaining_centers(context, dataset, &mut centers, 0, random)?;
    Ok(centers)
}

/// Chooses `n_centers` distinct samples as centers, in proportion to their weights.
pub fn sample_uniformly<T: Float>(
    dataset: &Dataset<T>,
    n_centers: usize,
    random: &mut Random,
) -> Result<Centers<T>> {
    let mut centers = Centers::zeroed(dataset, n_centers)?;
    // The smallest exponential keys are a weighted sample without replacement.
    let mut keys = memory::collect((0..dataset.n_samples()).map(|sample| {
        (-(1.0 - random.next_f64()).ln() / dataset.effective_weight(sample), sample)
    }))?;
    keys.select_nth_unstable_by(n_centers.min(dataset.n_samples()) - 1, |a, b| a.0.total_cmp(&b.0));
    for (center, &(_, sample)) in keys.iter().cycle().take(n_centers).enumerate() {
        centers.move_to_sample(dataset, center, sample)?;
    }
    Ok(centers)
}

/// Chooses the centers after the first `n_chosen` by greedy k-means++.
pub(crate) fn sample_remaining_centers<T: Float>(
    context: &Context,
    dataset: &Dataset<T>,
    centers: &mut Centers<T>,
    mut n_chosen: usize,
    random: &mut Random,
) -> Result<()> {
    let n_candidates = 2 + (centers.len() as f64).ln() as usize;
    let mut candidates = Centers::zeroed(dataset, n_candidates)?;
    let mut sampler = DistanceSampler::new(dataset)?;
    if n_chosen == 0 {
        centers.move_to_sample(dataset, 0, sampler.propose_sample(random))?;
        n_chosen = 1;
    }
    let mut scorer = CandidateScorer::default();
    // This balances two costs: each proposal needs a distance to every uncached center, and a
    // refresh needs a pass over the samples.
    let max_uncached_centers = 16 + 2 * (dataset.n_samples() / n_candidates).isqrt();
    context.set_progress_total(centers.len());
    while n_chosen < centers.len() {
        context.check_interrupt()?;
        if sampler.n_cached_centers == 0
            || scorer.relative_potential < MIN_ACCEPTANCE_RATE
            || n_chosen - sampler.n_cached_centers > max_uncached_centers
        {
            sampler.refresh_distances(context, dataset, centers, n_chosen)?;
            scorer = CandidateScorer::new(dataset, &sampler, centers.len(), random)?;
        }
        for candidate in 0..n_candidates {
            let sample = loop {
                match sampler.draw_sample(dataset, centers, n_chosen, random) {
                    Some(sample) => break sample,
                    None => sampler.refresh_distances(context, dataset, centers, n_chosen)?,
                }
            };
            candidates.move_to_sample(dataset, candidate, sample)?;
        }
        let best_candidate = scorer.select_candidate(context, dataset, &candidates)?;
        centers.set_row(dataset, n_chosen, candidates.row(best_candidate));
        n_chosen += 1;
        context.advance_progress(1);
    }
    Ok(())
}
