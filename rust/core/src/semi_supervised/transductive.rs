//! The multi-switch transductive SVM, one-vs-rest (Sindhwani and Keerthi, 2006, "Large scale
//! semi-supervised linear SVMs").
//!
//! With `ℓ(z) = max(0, 1 - z)²`, `L` labelled samples and `U` unlabelled samples, it minimizes
//! `λ |w|² / 2 + Σ_labelled ℓ(y w·x) / 2L + λ' Σ_unlabelled ℓ(y w·x) / 2U` over `w` and the labels
//! `y = ±1` of the unlabelled samples, of which a fixed fraction is positive. The intercept is the
//! weight of a constant feature. `λ'` is annealed, and `w` is refitted by warm-started dual
//! coordinate descent after each change of `λ'` or the labels.

use super::check_labels;
use crate::linalg::{moments, vector, vector_f64};
use crate::linear::StoppingCriteria;
use crate::matrix::Matrix;
use crate::runtime::{Context, Random, memory};
use crate::simd::Float;
use crate::{Result, ensure};

/// The initial `λ'`.
const INITIAL_UNLABELLED_WEIGHT: f64 = 1e-5;
/// The ratio of consecutive values of `λ'`.
const ANNEALING_FACTOR: f64 = 1.5;
/// The minimum tolerance before the final `λ'`, where only the ranking of the samples matters.
const ANNEALING_TOLERANCE: f64 = 0.03;
/// The maximum number of refits for one value of `λ'`.
const MAX_SWITCH_ROUNDS: usize = 100;
const MAX_SQUARED_NORM: f64 = 1e200;
/// The number of coordinate updates by which a prefetch precedes the use of a sample.
const PREFETCH_DISTANCE: usize = 3;

/// The settings of [`fit_transductive`].
#[derive(Debug, Clone, Copy)]
pub struct TransductiveSettings<'a> {
    /// `λ`.
    pub alpha: f64,
    /// The final `λ'`.
    pub unlabelled_weight: f64,
    /// The fraction of the unlabelled samples that is assigned to each class.
    pub class_priors: &'a [f64],
    /// The maximum number of pairs of labels that are switched between two refits.
    pub max_switches: usize,
    /// The seed for shuffling the samples.
    pub seed: u64,
}

/// The SVM of one class against the rest.
pub struct BinaryFit {
    /// The weight of each feature, followed by the intercept.
    pub weights: Vec<f64>,
    /// The total number of epochs in all refits.
    pub n_epochs: usize,
    /// Whether the last refit met the tolerance, and no pair of labels remained to be switched.
    pub converged: bool,
}

/// Fits an SVM for each class or, if there are two classes, only for class 1.
pub fn fit_transductive<T: Float>(
    context: &Context,
    x: Matrix<T>,
    labels: &[i64],
    settings: TransductiveSettings,
    stopping: StoppingCriteria,
) -> Result<Vec<BinaryFit>> {
    let n_samples = x.n_rows();
    let n_classes = settings.class_priors.len();
    check_labels(labels, n_samples, n_classes)?;
    let squared_norms = moments::map_rows(context, &x, |sample| {
        vector::dot_f64(x.row(sample).values(), x.row(sample).values()) + 1.0
    })?;
    for (sample, &squared_norm) in squared_norms.iter().enumerate() {
        ensure!(
            squared_norm < MAX_SQUARED_NORM,
            "X is too large for an SVM: sample {sample} has the squared norm {squared_norm:.1e}, \
             which must be below {MAX_SQUARED_NORM:e}; scale X"
        );
    }
    let mut labelled = memory::collect(0..n_samples)?;
    labelled.retain(|&sample| labels[sample] >= 0);
    let mut unlabelled = memory::collect(0..n_samples)?;
    unlabelled.retain(|&sample| labels[sample] < 0);
    let final_weight = if unlabelled.is_empty() { 0.0 } else { settings.unlabelled_weight };
    let schedule = create_annealing_schedule(final_weight);
    let classes = usize::from(n_classes == 2)..n_classes;
    context.set_progress_total(classes.len() * schedule.len());
    context.map(classes, |class| {
        let to_sign = |&label: &i64| if label == class as i64 { 1.0 } else { -1.0 };
        let labelled_term = settings.alpha * labelled.len() as f64;
        let mut solver = DualSolver {
            x,
            squared_norms: &squared_norms,
            active_samples: memory::collect(labelled.iter().copied())?,
            signs: memory::collect(labels.iter().map(to_sign))?,
            diagonal_terms: memory::collect(std::iter::repeat_n(labelled_term, n_samples))?,
            multipliers: memory::zeroed(n_samples)?,
            weights: memory::zeroed(x.n_columns() + 1)?,
            random: Random::from_stream(settings.seed, class as u64),
            n_epochs: 0,
        };
        let mut converged = solver.solve(context, stopping)?;
        let n_positive = (settings.class_priors[class] * unlabelled.len() as f64).round() as usize;
        // Every unlabelled sample is negative so far, so the smallest margin is the highest score.
        for ranked in solver.rank_by_margin(context, &unlabelled, -1.0)?.iter().take(n_positive) {
            solver.signs[ranked.sample] = 1.0;
        }
        solver.active_samples = memory::collect(0..n_samples)?;
        for &weight in &schedule {
            let unlabelled_term = settings.alpha * unlabelled.len() as f64 / weight;
            unlabelled.iter().for_each(|&sample| solver.diagonal_terms[sample] = unlabelled_term);
            let min_tolerance = if weight < final_weight { ANNEALING_TOLERANCE } else { 0.0 };
            let tolerance = stopping.tolerance.max(min_tolerance);
            for _ in 0..MAX_SWITCH_ROUNDS {
                let is_solved =
                    solver.solve(context, StoppingCriteria { tolerance, ..stopping })?;
                let n_switches =
                    solver.switch_labels(context, &unlabelled, settings.max_switches, tolerance)?;
                converged = is_solved && n_switches == 0;
                if n_switches == 0 || !is_solved {
                    break;
                }
            }
            context.advance_progress(1);
        }
        ensure!(
            solver.weights.iter().all(|weight| weight.is_finite()),
            "the weights are not finite: alpha={:?} is too large or too small for the scale of X",
            settings.alpha
        );
        Ok(BinaryFit { weights: solver.weights, n_epochs: solver.n_epochs, converged })
    })
}

/// Returns the increasing values of `λ'`. There are none if `final_weight` is zero.
fn create_annealing_schedule(final_weight: f64) -> Vec<f64> {
    std::iter::successors(Some(INITIAL_UNLABELLED_WEIGHT), |weight| Some(weight * ANNEALING_FACTOR))
        .take_while(|&weight| weight < final_weight)
        .chain((final_weight > 0.0).then_some(final_weight))
        .collect()
}

struct RankedSample {
    /// `y w·x`.
    margin: f64,
    sample: usize,
}

struct DualSolver<'a, T> {
    x: Matrix<'a, T>,
    /// `|x|² + 1` for each sample, which includes the constant feature.
    squared_norms: &'a [f64],
    /// The samples in the objective, in the order of the last epoch.
    active_samples: Vec<usize>,
    /// `y`.
    signs: Vec<f64>,
    /// The term that each sample's loss adds to the diagonal of the dual: `λ / (2 · loss weight)`.
    diagonal_terms: Vec<f64>,
    multipliers: Vec<f64>,
    weights: Vec<f64>,
    random: Random,
    n_epochs: usize,
}

impl<T: Float> DualSolver<'_, T> {
    #[inline]
    fn compute_score(&self, sample: usize) -> f64 {
        let n_features = self.x.n_columns();
        vector_f64::dot_unrolled(&self.x.row(sample), &self.weights[..n_features])
            + self.weights[n_features]
    }

    /// Sets a dual variable, and updates `weights` to match.
    #[inline]
    fn set_multiplier(&mut self, sample: usize, multiplier: f64) {
        let delta = self.signs[sample] * (multiplier - self.multipliers[sample]);
        self.multipliers[sample] = multiplier;
        if delta != 0.0 {
            let n_features = self.x.n_columns();
            vector_f64::add_scaled(&self.x.row(sample), delta, &mut self.weights[..n_features]);
            self.weights[n_features] += delta;
        }
    }

    /// Runs epochs until no projected gradient in one exceeds the tolerance. Returns whether it
    /// converged.
    fn solve(&mut self, context: &Context, stopping: StoppingCriteria) -> Result<bool> {
        let n_active = self.active_samples.len();
        for _ in 0..stopping.max_iterations {
            self.random.shuffle(&mut self.active_samples);
            self.n_epochs += 1;
            let mut max_violation = 0.0_f64;
            for position in 0..n_active {
                if position % 256 == 0 {
                    context.check_interrupt()?;
                }
                let prefetch_position = (position + PREFETCH_DISTANCE).min(n_active - 1);
                self.x.row(self.active_samples[prefetch_position]).prefetch();
                let sample = self.active_samples[position];
                let multiplier = self.multipliers[sample];
                let diagonal_term = self.diagonal_terms[sample];
                let gradient = self.signs[sample] * self.compute_score(sample) - 1.0
                    + diagonal_term * multiplier;
                if gradient < 0.0 || multiplier > 0.0 {
                    max_violation = max_violation.max(gradient.abs());
                    let curvature = self.squared_norms[sample] + diagonal_term;
                    self.set_multiplier(sample, (multiplier - gradient / curvature).max(0.0));
                }
            }
            if max_violation <= stopping.tolerance {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the `samples` with `y = sign`, in ascending order of margin.
    fn rank_by_margin(
        &self,
        context: &Context,
        samples: &[usize],
        sign: f64,
    ) -> Result<Vec<RankedSample>> {
        let mut ranking = memory::with_capacity(samples.len())?;
        for block in samples.chunks(1024) {
            context.check_interrupt()?;
            for &sample in block.iter().filter(|&&sample| self.signs[sample] == sign) {
                ranking.push(RankedSample { margin: sign * self.compute_score(sample), sample });
            }
        }
        ranking
            .sort_unstable_by(|a, b| a.margin.total_cmp(&b.margin).then(a.sample.cmp(&b.sample)));
        Ok(ranking)
    }

    /// Pairs the lowest-scoring positive `samples` with the highest-scoring negative ones, and
    /// switches the labels of a pair if both have a positive loss and the negative sample's score
    /// is higher by more than `tolerance`. Returns the number of switched pairs.
    fn switch_labels(
        &mut self,
        context: &Context,
        samples: &[usize],
        max_switches: usize,
        tolerance: f64,
    ) -> Result<usize> {
        let positives = self.rank_by_margin(context, samples, 1.0)?;
        let negatives = self.rank_by_margin(context, samples, -1.0)?;
        let mut n_switches = 0;
        for (positive, negative) in positives.iter().zip(&negatives).take(max_switches) {
            let is_inverted = positive.margin + negative.margin < -tolerance;
            if !(is_inverted && positive.margin < 1.0 && negative.margin < 1.0) {
                break;
            }
            for sample in [positive.sample, negative.sample] {
                self.set_multiplier(sample, 0.0);
                self.signs[sample] = -self.signs[sample];
            }
            n_switches += 1;
        }
        Ok(n_switches)
    }
}
