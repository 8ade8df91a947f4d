//! DECORATE (Melville and Mooney, 2003, "Constructing diverse classifier ensembles using artificial
//! training examples").
//!
//! Each trial fits a candidate to the training samples plus artificial samples, whose labels are
//! drawn in inverse proportion to the ensemble's probabilities. The candidate is accepted if the
//! training error of the ensemble does not increase.

use super::{Learner, SampleGenerator, Targets, TrainingSet};
use crate::Result;
use crate::runtime::memory::{self, TryGrow};
use crate::runtime::{Context, Random};

/// The relative increase in training error that is attributed to rounding.
const ERROR_TOLERANCE: f64 = 1e-12;

/// The hyperparameters of [`fit_decorate`].
#[derive(Debug, Clone, Copy)]
pub struct DecorateSettings {
    /// The target number of members.
    pub n_estimators: usize,
    /// The maximum number of trials, including the fit of the first member.
    pub max_trials: usize,
    /// The number of artificial samples in each trial.
    pub n_artificial: usize,
    /// The seed that, together with a trial's index, determines its random draws.
    pub seed: u64,
}

/// The result of [`fit_decorate`].
pub struct DecorateFit<M> {
    /// The accepted members. The first is fitted without artificial samples.
    pub members: Vec<M>,
    /// The number of trials, including the fit of the first member.
    pub n_trials: usize,
}

/// Runs trials until there are `n_estimators` members or `max_trials` is reached.
pub fn fit_decorate<L: Learner>(
    context: &Context,
    learner: &L,
    targets: Targets,
    generator: &SampleGenerator,
    settings: DecorateSettings,
) -> Result<DecorateFit<L::Member>> {
    let DecorateSettings { n_estimators, max_trials, n_artificial, seed } = settings;
    let original_set = TrainingSet {
        labels: targets.labels,
        weights: targets.weights,
        weights_are_counts: false,
        features: None,
        artificial: None,
        seed: Random::from_stream(seed, 0).next_u64(),
    };
    let mean_weight = targets.weights.iter().sum::<f64>() / targets.weights.len() as f64;
    let mut augmented_weights = memory::collect(targets.weights.iter().copied())?;
    augmented_weights.try_reserve_exact(n_artificial)?;
    augmented_weights.resize(targets.weights.len() + n_artificial, mean_weight);
    let compute_error = |probabilities: &[f64]| -> f64 {
        let samples = targets.find_misclassified(probabilities).zip(targets.weights);
        samples.map(|(is_error, &weight)| weight * f64::from(is_error)).sum()
    };
    context.set_progress_total(n_estimators.min(max_trials));
    let mut members = vec![learner.fit(context, &original_set)?];
    let mut mean_probabilities = learner.predict_proba(context, &[&members[0]], None)?;
    let mut error = compute_error(&mean_probabilities);
    let mut n_trials = 1;
    while members.len() < n_estimators && n_trials < max_trials {
        // A rejected trial does not change the ensemble, so subsequent trials run speculatively in
        // parallel. Those after an accepted trial are discarded, so the result is independent of
        // the number of threads.
        let trials = n_trials..max_trials.min(n_trials + context.n_threads());
        let ensemble = Vec::from_iter(&members);
        let candidates = context.map(trials, |trial| {
            let mut random = Random::from_stream(seed, trial as u64);
            let artificial = generator.generate_samples(context, n_artificial, &mut random)?;
            let mut labels = memory::collect(targets.labels.iter().copied())?;
            let predictions = learner.predict_proba(context, &ensemble, Some(&artificial))?;
            for probabilities in predictions.chunks(targets.n_classes) {
                labels.try_push(draw_inverse_label(probabilities, &mut random))?;
            }
            let training_set = TrainingSet {
                labels: &labels,
                weights: &augmented_weights,
                artificial: Some(&artificial),
                seed: random.next_u64(),
                ..original_set
            };
            let candidate = learner.fit(context, &training_set)?;
            let probabilities = learner.predict_proba(context, &[&candidate], None)?;
            Ok((candidate, probabilities))
        })?;
        for (candidate, mut probabilities) in candidates {
            n_trials += 1;
            let n_members = members.len() as f64;
            for (probability, mean) in probabilities.iter_mut().zip(&mean_probabilities) {
                *probability = (*probability + n_members * mean) / (n_members + 1.0);
            }
            let new_error = compute_error(&probabilities);
            if new_error <= error * (1.0 + ERROR_TOLERANCE) {
                mean_probabilities = probabilities;
                error = new_error;
                members.try_push(candidate)?;
                context.advance_progress(1);
                break;
            }
        }
    }
    Ok(DecorateFit { members, n_trials })
}

/// Draws a class in inverse proportion to `probabilities`. If some are zero, the class is drawn
/// uniformly from those.
fn draw_inverse_label(probabilities: &[f64], random: &mut Random) -> u32 {
    let min_probability = probabilities.iter().copied().fold(f64::INFINITY, f64::min);
    let inverse_weights = probabilities.iter().map(|&probability| {
        if probability <= min_probability { 1.0 } else { min_probability / probability }
    });
    let mut variate = random.next_f64() * inverse_weights.clone().sum::<f64>();
    let drawn_class = inverse_weights.into_iter().position(|weight| {
        variate -= weight;
        variate < 0.0
    });
    // Rounding can leave `variate` non-negative after the last class.
    let fallback_class =
        probabilities.iter().position(|&probability| probability <= min_probability);
    drawn_class.or(fallback_class).unwrap_or(0) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_frequencies_are_inversely_proportional_to_probabilities() {
        let mut random = Random::new(0);
        for (probabilities, expected) in [
            ([0.6, 0.3, 0.1], [1.0 / 9.0, 2.0 / 9.0, 6.0 / 9.0]),
            ([0.0, 1.0, 0.0], [0.5, 0.0, 0.5]),
        ] {
            let mut actual = [0.0; 3];
            for _ in 0..100_000 {
                actual[draw_inverse_label(&probabilities, &mut random) as usize] += 1e-5;
            }
            assert!(
                actual.iter().zip(expected).all(|(a, b): (&f64, f64)| (a - b).abs() < 0.01),
                "{actual:?}"
            );
        }
    }
}
