//! The E-step and leave-one-out validation on samples in memory.

use super::em::{EmData, EmSettings, MixtureFit, select_best_fit};
use super::model::{MixtureSettings, Parameters, Statistics, sum_columns};
use crate::linalg::design_matrix::{DesignMatrix, LinearOperator};
use crate::linalg::moments;
use crate::matrix::Matrix;
use crate::naive_bayes::create_negative_count_error;
use crate::runtime::{Context, Random, memory};
use crate::semi_supervised::check_labels;
use crate::simd::Float;
use crate::{Result, ensure};

/// The number of samples in one task of the E-step.
const BLOCK_ROWS: usize = 512;
/// A sample with a smaller sum is treated as empty.
const MIN_SAMPLE_SUM: f64 = 1e-200;
const MAX_SAMPLE_SUM: f64 = 1e200;
/// A responsibility with a smaller logarithm is set to zero.
const MIN_LOG_RESPONSIBILITY: f64 = -200.0;

/// Fits the mixture to the counts `x`.
pub fn fit_mixture<T: Float>(
    context: &Context,
    x: Matrix<T>,
    labels: &[i64],
    settings: EmSettings,
) -> Result<MixtureFit> {
    select_best_fit(context, &mut Dataset::new(context, x, labels, settings.mixture, 0)?, settings)
}

/// Returns the factor that scales each sample to the sum `document_length`, or 1 without it.
pub fn compute_length_scales<T: Float>(
    context: &Context,
    x: &Matrix<T>,
    document_length: Option<f64>,
) -> Result<Vec<f64>> {
    let negative_to_nan = |&value: &T| if value < T::ZERO { f64::NAN } else { value.into() };
    let mut sums = moments::map_rows(context, x, |sample| {
        x.row(sample).values().iter().map(negative_to_nan).sum()
    })?;
    if sums.iter().any(|sum| sum.is_nan()) {
        return Err(create_negative_count_error(x));
    }
    for (sample, sum) in sums.iter_mut().enumerate() {
        ensure!(
            *sum < MAX_SAMPLE_SUM,
            "X is so large that its counts overflow: sample {sample} has the sum {sum:.1e}, which \
             must be below {MAX_SAMPLE_SUM:e}; scale X"
        );
        *sum = document_length
            .map_or(1.0, |length| if *sum > MIN_SAMPLE_SUM { length / *sum } else { 0.0 });
    }
    Ok(sums)
}

/// Samples in memory. Responsibilities have the shape `(n_samples, n_components)`, and include the
/// sample weight as a factor.
pub(super) struct Dataset<'a, T> {
    design: DesignMatrix<'a, T>,
    labels: &'a [i64],
    length_scales: Vec<f64>,
    settings: MixtureSettings,
    pub(super) n_components: usize,
    /// The number of labelled samples in earlier shards, whose random draws are skipped.
    n_preceding_labelled: usize,
    unlabelled_weight: f64,
    /// The result of the last `initialize` or `run_e_step`.
    responsibilities: Vec<f64>,
    /// The responsibilities that the last `accumulate_statistics` used.
    accumulated_responsibilities: Vec<f64>,
}

impl<'a, T: Float> Dataset<'a, T> {
    pub(super) fn new(
        context: &Context,
        x: Matrix<'a, T>,
        labels: &'a [i64],
        settings: MixtureSettings,
        n_preceding_labelled: usize,
    ) -> Result<Self> {
        check_labels(labels, x.n_rows(), settings.n_classes)?;
        ensure!(settings.components_per_class > 0, "n_components is 0, but must be positive");
        let n_components =
            memory::checked_element_count(settings.n_classes, settings.components_per_class)?;
        let n_elements = memory::checked_element_count(labels.len(), n_components)?;
        Ok(Self {
            length_scales: compute_length_scales(context, &x, settings.document_length)?,
            design: DesignMatrix::new(context, x, &[], false)?,
            labels,
            settings,
            n_components,
            n_preceding_labelled,
            unlabelled_weight: 0.0,
            responsibilities: Vec::new(),
            accumulated_responsibilities: memory::zeroed(n_elements)?,
        })
    }
}

impl<T: Float> EmData for Dataset<'_, T> {
    /// Assigns each labelled sample to the components of its class in random proportions.
    fn initialize(&mut self, unlabelled_weight: f64) -> Result<f64> {
        let components_per_class = self.settings.components_per_class;
        let mut random = Random::new(self.settings.seed);
        // With one component per class, the responsibility is 1 for any draw.
        if components_per_class > 1 {
            for _ in
                0..memory::checked_element_count(self.n_preceding_labelled, components_per_class)?
            {
                random.next_f64();
            }
        }
        self.unlabelled_weight = unlabelled_weight;
        self.responsibilities = memory::zeroed(self.accumulated_responsibilities.len())?;
        for (row, &label) in self.responsibilities.chunks_mut(self.n_components).zip(self.labels) {
            let Ok(class) = usize::try_from(label) else { continue };
            let proportions = &mut row[class * components_per_class..][..components_per_class];
            proportions.fill_with(|| (1.0 - random.next_f64()).powi(4));
            let total: f64 = proportions.iter().sum();
            proportions.iter_mut().for_each(|proportion| *proportion /= total);
        }
        Ok(self.labels.iter().map(|&label| if label < 0 { unlabelled_weight } else { 1.0 }).sum())
    }

    fn run_e_step(&mut self, context: &Context, parameters: &Parameters) -> Result<f64> {
        let Self { labels, n_components, unlabelled_weight, .. } = *self;
        let components_per_class = self.settings.components_per_class;
        let length_scales = &self.length_scales;
        let scores = &mut self.responsibilities[..];
        self.design.matmul(context, &parameters.feature_log_probs, n_components, scores)?;
        let normalize_row = |(scores, sample): (&mut [f64], usize)| {
            let scale = length_scales[sample];
            for (score, log_prior) in scores.iter_mut().zip(&parameters.component_log_priors) {
                *score = *score * scale + log_prior;
            }
            let class = usize::try_from(labels[sample]).ok();
            let weight = if class.is_some() { 1.0 } else { unlabelled_weight };
            let allowed_components = class.map_or(0..n_components, |class| {
                class * components_per_class..(class + 1) * components_per_class
            });
            let log_likelihood = log_sum_exp(&scores[allowed_components.clone()]);
            for (component, score) in scores.iter_mut().enumerate() {
                let log_responsibility = *score - log_likelihood;
                let is_nonzero = allowed_components.contains(&component)
                    && log_responsibility > MIN_LOG_RESPONSIBILITY;
                *score = if is_nonzero { weight * log_responsibility.exp() } else { 0.0 };
            }
            weight * log_likelihood
        };
        let tasks = scores.chunks_mut(BLOCK_ROWS * n_components).enumerate();
        let block_sums = context.map(tasks, |(task, block)| {
            let rows = block.chunks_mut(n_components).zip(task * BLOCK_ROWS..);
            Ok(rows.map(normalize_row).sum::<f64>())
        })?;
        let log_likelihood = block_sums.iter().sum();
        self.settings.check_objective(log_likelihood)?;
        Ok(log_likelihood)
    }

    fn accumulate_statistics(&mut self, context: &Context) -> Result<Statistics> {
        let n_components = self.n_components;
        std::mem::swap(&mut self.responsibilities, &mut self.accumulated_responsibilities);
        let responsibilities = &self.accumulated_responsibilities;
        // The next E-step overwrites this buffer, so it is free until then.
        let scratch = &mut self.responsibilities[..];
        let rows = scratch.chunks_mut(n_components).zip(responsibilities.chunks(n_components));
        for ((scaled_row, row), scale) in rows.zip(&self.length_scales) {
            scaled_row.iter_mut().zip(row).for_each(|(scaled, value)| *scaled = value * scale);
        }
        let n_counts = memory::checked_element_count(self.design.x.n_columns(), n_components)?;
        let mut feature_counts = memory::zeroed(n_counts)?;
        self.design.transpose_matmul(context, scratch, n_components, &mut feature_counts)?;
        let component_counts = sum_columns(responsibilities, n_components, 0.0);
        Ok(Statistics { feature_counts, component_counts })
    }

    fn count_correct(&self, context: &Context, totals: &Statistics) -> Result<usize> {
        let Self { labels, n_components, .. } = *self;
        let MixtureSettings { alpha, components_per_class, .. } = self.settings;
        let smoothed_totals = totals.compute_smoothed_totals(alpha);
        let is_correct = |sample: usize| {
            let responsibilities =
                &self.accumulated_responsibilities[sample * n_components..][..n_components];
            let row = self.design.x.row(sample);
            let scale = self.length_scales[sample];
            let row_sum = scale * row.values().iter().map(|&value| value.into()).sum::<f64>();
            let mut scores = Vec::from_iter(
                (totals.component_counts.iter().zip(responsibilities))
                    .map(|(count, responsibility)| (count + 1.0 - responsibility).ln()),
            );
            row.for_each(|feature, value| {
                let count = scale * value.into();
                if count > 0.0 {
                    for (component, responsibility) in responsibilities.iter().enumerate() {
                        let total_count = totals.feature_counts[feature * n_components + component];
                        let numerator = (total_count - responsibility * count).max(0.0) + alpha;
                        let denominator = smoothed_totals[component] - responsibility * row_sum;
                        scores[component] += count * (numerator / denominator.max(numerator)).ln();
                    }
                }
            });
            let class_scores = Vec::from_iter(scores.chunks(components_per_class).map(log_sum_exp));
            class_scores.iter().all(|&score| score <= class_scores[labels[sample] as usize])
        };
        let indicators = moments::map_rows(context, &self.design.x, |sample| {
            f64::from(labels[sample] >= 0 && is_correct(sample))
        })?;
        Ok(indicators.iter().sum::<f64>() as usize)
    }
}

fn log_sum_exp(scores: &[f64]) -> f64 {
    let max_score = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    max_score + scores.iter().map(|score| (score - max_score).exp()).sum::<f64>().ln()
}
