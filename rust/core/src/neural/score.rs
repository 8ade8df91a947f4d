//! The validation score for early stopping: weighted accuracy, or R² averaged over the outputs.

use super::Targets;
use crate::simd::Float;

/// Accumulates the validation score one target at a time.
pub struct ScoreAccumulator<'a> {
    targets: Targets<'a>,
    total_weight: f64,
    correct_weight: f64,
    output_statistics: Vec<RegressionStatistics>,
}

/// The weighted statistics of one output, updated by Welford's algorithm.
#[derive(Clone, Default)]
struct RegressionStatistics {
    target_mean: f64,
    total_sum_of_squares: f64,
    residual_sum_of_squares: f64,
}

impl<'a> ScoreAccumulator<'a> {
    pub fn new(targets: Targets<'a>, n_outputs: usize) -> Self {
        let output_statistics = vec![RegressionStatistics::default(); n_outputs];
        Self { targets, total_weight: 0.0, correct_weight: 0.0, output_statistics }
    }

    /// Adds the output `scores` for the target at `index`.
    pub fn add_prediction<W: Float>(&mut self, index: usize, weight: f64, scores: &[W]) {
        let offset = index * scores.len();
        self.total_weight += weight;
        let is_correct = match self.targets {
            Targets::Multiclass(labels) => {
                let predicted_class = (1..scores.len()).fold(0, |argmax, class| {
                    if scores[class] > scores[argmax] { class } else { argmax }
                });
                predicted_class == labels[index] as usize
            }
            Targets::Multilabel(targets) => scores
                .iter()
                .zip(&targets[offset..])
                .all(|(&score, &y)| (score > W::ZERO) == (y > 0.5)),
            Targets::Reconstruction { .. } => {
                unreachable!("Targets::Reconstruction is scored by its loss")
            }
            Targets::Regression(targets) | Targets::Poisson(targets) => {
                let is_poisson = matches!(self.targets, Targets::Poisson(_));
                for ((statistics, &score), y) in
                    self.output_statistics.iter_mut().zip(scores).zip(&targets[offset..])
                {
                    let score: f64 = score.into();
                    let prediction = if is_poisson { score.exp() } else { score };
                    let deviation = y - statistics.target_mean;
                    statistics.target_mean += weight / self.total_weight * deviation;
                    statistics.total_sum_of_squares +=
                        weight * deviation * (y - statistics.target_mean);
                    statistics.residual_sum_of_squares += weight * (prediction - y).powi(2);
                }
                false
            }
        };
        self.correct_weight += if is_correct { weight } else { 0.0 };
    }

    pub fn compute_score(&self) -> f64 {
        if let Targets::Multiclass(_) | Targets::Multilabel(_) = self.targets {
            return self.correct_weight / self.total_weight;
        }
        let r2_scores = self.output_statistics.iter().map(|statistics| {
            // R² is undefined for constant targets, which use 1 minus the mean squared error.
            let is_varying = statistics.total_sum_of_squares > 0.0;
            let denominator =
                if is_varying { statistics.total_sum_of_squares } else { self.total_weight };
            1.0 - statistics.residual_sum_of_squares / denominator
        });
        r2_scores.sum::<f64>() / self.output_statistics.len() as f64
    }
}
