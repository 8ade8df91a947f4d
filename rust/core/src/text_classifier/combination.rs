//! The weights with which the scores of several models are added, fitted to out-of-fold scores.
//!
//! With `s_m(x)` the scores of model `m`, `p(c | x) = softmax(Σ_m w_m s_m(x) + b)_c`. A user may
//! label any number of samples from each class, so the labels are treated as a case-control sample
//! (Lancaster and Imbens, 1996): a labelled sample has the likelihood `p(y | x) / u_y`, where `u`
//! is the mean of `p` over a random sample of the pool. That also identifies the class priors,
//! `π = f + (1 − Σ f) · u`, where `f` is `labelled_fractions`. Without a pool the likelihood is
//! `p(y | x)`, and `π = f`.
//!
//! The result is the maximum a posteriori estimate under independent Gaussian priors, where `l` is
//! `ln π` minus its mean:
//!
//! ```text
//! ln w ~ N(ln median_weights, log_weight_stds²)
//! l ~ N(0, log_prior_std²)
//! b ~ N(bias_coupling · l, bias_std²)
//! ```

use pulp::Simd;

use crate::optim::lbfgs::{self, StoppingCriteria};
use crate::runtime::{Context, memory};
use crate::simd::{self, math};
use crate::{Result, ensure};

const STOPPING: StoppingCriteria =
    StoppingCriteria { tolerance: 1e-2, max_iterations: 50, max_evaluations: 100 };
/// The approximate number of posteriors in one task.
const BLOCK_ELEMENTS: usize = 1 << 14;

/// Out-of-fold scores, of shape `(n_samples, n_models, n_classes)`.
#[derive(Clone, Copy)]
pub struct ValidationScores<'a> {
    /// The scores of the labelled samples.
    pub labelled: &'a [f32],
    /// The class indices of the labelled samples.
    pub codes: &'a [u32],
    /// The scores of a random sample of the pool. May be empty.
    pub pool: &'a [f32],
    /// For each class, the positive fraction of all samples that are labelled with it and are not
    /// represented by `pool`.
    pub labelled_fractions: &'a [f64],
}

/// The prior distribution. The module's documentation defines the fields.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct CombinationPrior<'a> {
    pub median_weights: &'a [f64],
    pub log_weight_stds: &'a [f64],
    pub log_prior_std: f64,
    pub bias_std: f64,
    pub bias_coupling: f64,
}

/// The fitted parameters.
pub struct Combination {
    /// `w`, which is positive.
    pub weights: Vec<f64>,
    /// `b`.
    pub bias: Vec<f64>,
}

/// Minimizes the negative log posterior over `ln w` and `b` by L-BFGS.
pub fn fit_combination(
    context: &Context,
    scores: ValidationScores,
    prior: CombinationPrior,
) -> Result<Combination> {
    let n_models = prior.median_weights.len();
    let n_classes = scores.labelled_fractions.len();
    let row_length = memory::checked_element_count(n_models, n_classes)?;
    ensure!(
        prior.log_weight_stds.len() == n_models,
        "log_weight_stds has length {}, but median_weights has length {n_models}",
        prior.log_weight_stds.len()
    );
    ensure!(
        row_length > 0
            && scores.labelled.len()
                == memory::checked_element_count(scores.codes.len(), row_length)?
            && scores.pool.len().is_multiple_of(row_length),
        "labelled_scores has {} elements and pool_scores has {}, but they must have the shapes \
         ({}, {n_models}, {n_classes}) and (n_pool_samples, {n_models}, {n_classes})",
        scores.labelled.len(),
        scores.pool.len(),
        scores.codes.len()
    );
    let codes = &memory::collect(scores.codes.iter().copied())?;
    let mut label_counts = vec![0.0; n_classes];
    for &code in codes {
        ensure!((code as usize) < n_classes, "codes contains {code}, but n_classes={n_classes}");
        label_counts[code as usize] += 1.0;
    }
    let mut objective = Objective {
        scores: ValidationScores { codes, ..scores },
        prior,
        label_counts,
        labelled_posteriors: memory::zeroed(scores.labelled.len() / n_models)?,
        pool_posteriors: memory::zeroed(scores.pool.len() / n_models)?,
    };
    let mut point = Vec::from_iter(prior.median_weights.iter().map(|weight| weight.ln()));
    point.resize(n_models + n_classes, 0.0);
    context.with_persistent_workers(|| {
        let evaluate = |point: &[f64], gradient: &mut [f64]| {
            let (log_weights, bias) = point.split_at(n_models);
            let weights = log_weights.iter().map(|value| value.exp()).collect();
            objective.evaluate(context, &Combination { weights, bias: bias.to_vec() }, gradient)
        };
        lbfgs::minimize(context, &mut point, evaluate, STOPPING)
    })?;
    let bias = point.split_off(n_models);
    Ok(Combination { weights: point.into_iter().map(f64::exp).collect(), bias })
}

struct Objective<'a> {
    scores: ValidationScores<'a>,
    prior: CombinationPrior<'a>,
    label_counts: Vec<f64>,
    labelled_posteriors: Vec<f64>,
    pool_posteriors: Vec<f64>,
}

impl Objective<'_> {
    /// Returns the negative log posterior, and writes the gradient with respect to `ln w` and `b`.
    fn evaluate(
        &mut self,
        context: &Context,
        model: &Combination,
        gradient: &mut [f64],
    ) -> Result<f64> {
        let Self { scores, prior, label_counts, labelled_posteriors, pool_posteriors } = self;
        let n_classes = model.bias.len();
        gradient.fill(0.0);

        model.compute_posteriors(context, scores.labelled, labelled_posteriors)?;
        let mut loss = 0.0;
        for (row, &code) in labelled_posteriors.chunks_exact_mut(n_classes).zip(scores.codes) {
            loss -= row[code as usize].ln();
            row[code as usize] -= 1.0;
        }
        model.backpropagate(context, scores.labelled, labelled_posteriors, gradient)?;

        let pool_sums = model.compute_posteriors(context, scores.pool, pool_posteriors)?;
        let n_pool = (pool_posteriors.len() / n_classes) as f64;
        let pool_fraction = (1.0 - scores.labelled_fractions.iter().sum::<f64>()).max(0.0);
        let sample_fraction = pool_fraction / n_pool.max(1.0);
        let fractions = scores.labelled_fractions.iter().zip(&pool_sums);
        let priors =
            Vec::from_iter(fractions.map(|(fraction, sum)| fraction + sample_fraction * sum));
        let (weight_gradient, bias_gradient) = gradient.split_at_mut(model.weights.len());
        let (penalty, log_prior_gradient) =
            prior.penalize_bias(&model.bias, &priors, bias_gradient);
        loss += penalty + prior.penalize_weights(&model.weights, weight_gradient);

        if n_pool > 0.0 {
            let mut sum_gradient = vec![0.0; n_classes];
            for class in 0..n_classes {
                loss += label_counts[class] * (pool_sums[class] / n_pool).ln();
                sum_gradient[class] = label_counts[class] / pool_sums[class]
                    + log_prior_gradient[class] * sample_fraction / priors[class];
            }
            for row in pool_posteriors.chunks_exact_mut(n_classes) {
                let mean: f64 = row.iter().zip(&sum_gradient).map(|(p, g)| p * g).sum();
                row.iter_mut().zip(&sum_gradient).for_each(|(p, g)| *p *= g - mean);
            }
            model.backpropagate(context, scores.pool, pool_posteriors, gradient)?;
        }
        gradient.iter_mut().zip(&model.weights).for_each(|(element, weight)| *element *= weight);
        Ok(loss)
    }
}

impl CombinationPrior<'_> {
    /// Returns the penalty on `weights`, and adds its gradient.
    fn penalize_weights(&self, weights: &[f64], gradient: &mut [f64]) -> f64 {
        let mut penalty = 0.0;
        for (model, (weight, element)) in weights.iter().zip(gradient).enumerate() {
            let std = self.log_weight_stds[model];
            let z_score = (weight / self.median_weights[model]).ln() / std;
            penalty += z_score.powi(2) / 2.0;
            *element += z_score / (std * weight);
        }
        penalty
    }

    /// Adds the gradient with respect to `bias`. Returns the penalty on `bias` and `priors`, and
    /// its gradient with respect to `ln priors`.
    fn penalize_bias(&self, bias: &[f64], priors: &[f64], gradient: &mut [f64]) -> (f64, Vec<f64>) {
        let n_classes = bias.len() as f64;
        let mean_log_prior = priors.iter().map(|prior| prior.ln()).sum::<f64>() / n_classes;
        let mean_bias = bias.iter().sum::<f64>() / n_classes;
        let bias_precision = self.bias_std.powi(-2);
        let prior_precision = self.log_prior_std.powi(-2);
        let mut penalty = 0.0;
        let mut log_prior_gradient = Vec::new();
        for ((bias, prior), element) in bias.iter().zip(priors).zip(gradient) {
            let log_prior = prior.ln() - mean_log_prior;
            let error = bias - self.bias_coupling * log_prior;
            penalty += (prior_precision * log_prior.powi(2) + bias_precision * error.powi(2)) / 2.0;
            *element += bias_precision * error;
            log_prior_gradient.push(
                prior_precision * log_prior
                    - self.bias_coupling * bias_precision * (error - mean_bias),
            );
        }
        (penalty, log_prior_gradient)
    }
}

impl Combination {
    /// Returns the lengths of one task's scores and of its posteriors.
    fn get_block_lengths(&self) -> (usize, usize) {
        let length = BLOCK_ELEMENTS.div_ceil(self.bias.len()) * self.bias.len();
        (length * self.weights.len(), length)
    }

    /// Writes `posteriors`, and returns their column sums.
    fn compute_posteriors(
        &self,
        context: &Context,
        scores: &[f32],
        posteriors: &mut [f64],
    ) -> Result<Vec<f64>> {
        let (score_length, posterior_length) = self.get_block_lengths();
        let blocks = scores.chunks(score_length).zip(posteriors.chunks_mut(posterior_length));
        let block_sums = context.map(blocks, |(scores, posteriors)| {
            Ok(compute_block_posteriors(self, scores, posteriors))
        })?;
        let classes = 0..self.bias.len();
        Ok(classes.map(|class| block_sums.iter().map(|sums| sums[class]).sum()).collect())
    }

    /// Adds the gradient with respect to `w` and `b`, from that with respect to the logits.
    fn backpropagate(
        &self,
        context: &Context,
        scores: &[f32],
        logit_gradient: &[f64],
        gradient: &mut [f64],
    ) -> Result<()> {
        let n_models = self.weights.len();
        let n_classes = self.bias.len();
        let (score_length, posterior_length) = self.get_block_lengths();
        let blocks = scores.chunks(score_length).zip(logit_gradient.chunks(posterior_length));
        let block_sums = context.map(blocks, |(scores, logit_gradient)| {
            // A sum for each model and class, and then for each bias, keeps the loops vectorized.
            let mut sums = memory::zeroed::<f64>((n_models + 1) * n_classes)?;
            let (model_sums, bias_sums) = sums.split_at_mut(n_models * n_classes);
            let samples = scores.chunks_exact(n_models * n_classes);
            for (scores, row) in samples.zip(logit_gradient.chunks_exact(n_classes)) {
                let models = model_sums.chunks_exact_mut(n_classes);
                for (sums, scores) in models.zip(scores.chunks_exact(n_classes)) {
                    for ((sum, &score), derivative) in sums.iter_mut().zip(scores).zip(row) {
                        *sum += f64::from(score) * derivative;
                    }
                }
                bias_sums.iter_mut().zip(row).for_each(|(sum, derivative)| *sum += derivative);
            }
            Ok(sums)
        })?;
        let (weight_gradient, bias_gradient) = gradient.split_at_mut(n_models);
        for sums in &block_sums {
            let (model_sums, bias_sums) = sums.split_at(n_models * n_classes);
            for (element, sums) in weight_gradient.iter_mut().zip(model_sums.chunks(n_classes)) {
                *element += sums.iter().sum::<f64>();
            }
            bias_gradient.iter_mut().zip(bias_sums).for_each(|(element, sum)| *element += sum);
        }
        Ok(())
    }
}

#[pulp::with_simd(compute_block_posteriors = simd::arch())]
#[inline(always)]
fn compute_block_posteriors_with<'a, S: Simd>(
    _: S,
    model: &'a Combination,
    scores: &'a [f32],
    posteriors: &'a mut [f64],
) -> Vec<f64> {
    let n_classes = model.bias.len();
    let mut sums = vec![0.0; n_classes];
    let samples = scores.chunks_exact(model.weights.len() * n_classes);
    for (scores, row) in samples.zip(posteriors.chunks_exact_mut(n_classes)) {
        row.copy_from_slice(&model.bias);
        for (scores, weight) in scores.chunks_exact(n_classes).zip(&model.weights) {
            row.iter_mut()
                .zip(scores)
                .for_each(|(logit, &score)| *logit += weight * f64::from(score));
        }
        math::softmax_cross_entropy(row, 0);
        sums.iter_mut().zip(row).for_each(|(sum, posterior)| *sum += *posterior);
    }
    sums
}
