//! AdaBoost.M1 by reweighting (Freund and Schapire, 1996, "Experiments with a new boosting
//! algorithm").
//!
//! After a member with weighted error rate `e` is fitted, the weights of the samples that it
//! misclassifies are multiplied by `(1 - e) / e`. Its vote weight is the logarithm of that factor.

use super::{Learner, Targets, TrainingSet};
use crate::Result;
use crate::runtime::memory::{self, TryGrow};
use crate::runtime::{Context, Random};

/// The tolerance for comparing an error rate with 0 and 0.5.
const ERROR_TOLERANCE: f64 = 1e-6;

/// The result of [`fit_adaboost`].
pub struct AdaBoostFit<M> {
    /// The fitted classifiers.
    pub members: Vec<M>,
    /// The weighted training error rate of each member.
    pub error_rates: Vec<f64>,
    /// The vote weight of each member, which is 1 for a first member that terminated the fit.
    pub vote_weights: Vec<f64>,
}

impl<M> AdaBoostFit<M> {
    fn push_member(&mut self, member: M, error_rate: f64, vote_weight: f64) -> Result<()> {
        self.members.try_push(member)?;
        self.error_rates.try_push(error_rate)?;
        self.vote_weights.try_push(vote_weight)
    }
}

/// Fits at most `n_estimators` members. A member whose error rate is zero or at least 0.5
/// terminates the fit, and is discarded unless it is the first.
pub fn fit_adaboost<L: Learner>(
    context: &Context,
    learner: &L,
    targets: Targets,
    n_estimators: usize,
    seed: u64,
) -> Result<AdaBoostFit<L::Member>> {
    let mut fit =
        AdaBoostFit { members: Vec::new(), error_rates: Vec::new(), vote_weights: Vec::new() };
    let mut random = Random::new(seed);
    let mut weights = memory::collect(targets.weights.iter().copied())?;
    let n_samples = targets.labels.len() as f64;
    context.set_progress_total(n_estimators);
    while fit.members.len() < n_estimators {
        context.check_interrupt()?;
        // C4.5 interprets weights as sample counts, so they must sum to `n_samples`.
        let total_weight: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total_weight / n_samples);
        let training_set = TrainingSet {
            labels: targets.labels,
            weights: &weights,
            weights_are_counts: false,
            features: None,
            artificial: None,
            seed: random.next_u64(),
        };
        let member = learner.fit(context, &training_set)?;
        let probabilities = learner.predict_proba(context, &[&member], None)?;
        let error_mask = memory::collect(targets.find_misclassified(&probabilities))?;
        let weighted_errors = weights
            .iter()
            .zip(&error_mask)
            .map(|(&weight, &is_error)| weight * f64::from(is_error));
        let error_rate = weighted_errors.sum::<f64>() / n_samples;
        if !(ERROR_TOLERANCE..=0.5 - ERROR_TOLERANCE).contains(&error_rate) {
            if fit.members.is_empty() {
                fit.push_member(member, error_rate, 1.0)?;
            }
            break;
        }
        let odds = (1.0 - error_rate) / error_rate;
        for (weight, _) in weights.iter_mut().zip(error_mask).filter(|&(_, is_error)| is_error) {
            *weight *= odds;
        }
        fit.push_member(member, error_rate, odds.ln())?;
        context.advance_progress(1);
    }
    Ok(fit)
}
