//! Fuzzy ART (Carpenter, Grossberg and Rosen, 1991, "Fuzzy ART: Fast stable learning and
//! categorization of analog patterns by an adaptive resonance system").
//!
//! A sample `x` is scaled to the unit cube and complement coded as `I = (x, 1 - x)`. A category is
//! a box, whose weights `w` are its lower corner and one minus its upper corner. With `∧` the
//! elementwise minimum and `|·|` the L1 norm, a sample joins the category with the highest
//! activation `|I ∧ w| / (alpha + |w|)` among those whose match `|I ∧ w| / |I|` reaches
//! `vigilance`.

use pulp::Simd;

use crate::linalg::vector_f64;
use crate::matrix::Matrix;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::{self, Float};
use crate::{Result, ensure};

/// The relative margin that covers the rounding error of [`estimate_overlap`].
const OVERLAP_MARGIN: f64 = 1e-9;
/// The number of weights that one prediction task compares with its samples.
const COMPARISONS_PER_TASK: usize = 1 << 18;

/// The categories, and the scaling of the samples to the unit cube.
pub struct FuzzyArt<'a> {
    /// The value of each feature that is mapped to 0.
    pub feature_minima: &'a [f64],
    /// The length of the interval of each feature that is mapped to `[0, 1]`.
    pub feature_ranges: &'a [f64],
    /// The choice parameter, which is added to `|w|` in the activation.
    pub alpha: f64,
    /// Row-major, with shape `(n_categories, 2 * n_features)`.
    pub weights: Vec<f64>,
}

impl FuzzyArt<'_> {
    /// Validates the model against `n_features`, and returns `|w|` for each category.
    fn compute_weight_norms(&self, n_features: usize) -> Result<Vec<f64>> {
        ensure!(
            self.feature_minima.len() == n_features
                && self.feature_ranges.len() == n_features
                && self.weights.len().is_multiple_of(2 * n_features),
            "the model has {} feature_minima, {} feature_ranges and {} weights, but X has \
             n_features={n_features}",
            self.feature_minima.len(),
            self.feature_ranges.len(),
            self.weights.len()
        );
        memory::collect(
            self.weights.chunks(2 * n_features).map(|weights| compute_overlap(weights, weights)),
        )
    }

    /// Writes the complement code of `sample` to `input`.
    fn encode_sample<T: Float>(
        &self,
        x: &Matrix<T>,
        sample: usize,
        input: &mut Vec<f64>,
    ) -> Result<()> {
        let n_features = self.feature_minima.len();
        input.try_grow_to(2 * n_features)?;
        let (values, complements) = input.split_at_mut(n_features);
        vector_f64::write_centered(&x.row(sample), 1.0, self.feature_minima, values);
        for ((value, complement), range) in
            values.iter_mut().zip(complements).zip(self.feature_ranges)
        {
            *value = (*value / range).clamp(0.0, 1.0);
            *complement = 1.0 - *value;
        }
        Ok(())
    }

    /// Returns the category with the highest activation among those whose match reaches
    /// `vigilance`.
    fn choose_category(
        &self,
        input: &[f64],
        weight_norms: &[f64],
        vigilance: f64,
    ) -> Option<usize> {
        let input_norm = self.feature_minima.len() as f64;
        let mut best_category = None;
        let mut max_activation = -1.0;
        for (category, (weights, norm)) in
            self.weights.chunks(input.len()).zip(weight_norms).enumerate()
        {
            let divisor = (self.alpha + norm).max(f64::MIN_POSITIVE);
            let is_best = |overlap: f64| {
                overlap / divisor > max_activation && overlap / input_norm >= vigilance
            };
            if is_best(estimate_overlap(input, weights) * (1.0 + OVERLAP_MARGIN)) {
                let overlap = compute_overlap(input, weights);
                if is_best(overlap) {
                    best_category = Some(category);
                    max_activation = overlap / divisor;
                }
            }
        }
        best_category
    }

    /// Makes one pass over `x`, and returns the category that each sample joined or created.
    pub fn partial_fit<T: Float>(
        &mut self,
        context: &Context,
        x: &Matrix<T>,
        vigilance: f64,
        learning_rate: f64,
    ) -> Result<Vec<u32>> {
        let mut weight_norms = self.compute_weight_norms(x.n_columns())?;
        let mut input = Vec::new();
        let mut labels = memory::with_capacity(x.n_rows())?;
        context.set_progress_total(x.n_rows());
        for sample in 0..x.n_rows() {
            context.check_interrupt()?;
            self.encode_sample(x, sample, &mut input)?;
            let n_categories = weight_norms.len();
            let category =
                self.choose_category(&input, &weight_norms, vigilance).unwrap_or(n_categories);
            if category == n_categories {
                self.weights.try_extend(&input)?;
                weight_norms.try_push(compute_overlap(&input, &input))?;
            } else {
                let weights = &mut self.weights[category * input.len()..][..input.len()];
                for (weight, value) in weights.iter_mut().zip(&input) {
                    *weight = learning_rate * weight.min(*value) + (1.0 - learning_rate) * *weight;
                }
                weight_norms[category] = compute_overlap(weights, weights);
            }
            labels.push(category as u32);
            context.advance_progress(1);
        }
        Ok(labels)
    }

    /// Returns the category with the highest activation for each sample, with no vigilance test.
    pub fn predict<T: Float>(&self, context: &Context, x: &Matrix<T>) -> Result<Vec<u32>> {
        let weight_norms = self.compute_weight_norms(x.n_columns())?;
        let mut labels = memory::zeroed::<u32>(x.n_rows())?;
        let samples_per_task = (COMPARISONS_PER_TASK / (1 + self.weights.len())).max(1);
        context.for_each_with(
            &mut context.create_scratch(),
            labels.chunks_mut(samples_per_task).enumerate(),
            |input, (task, labels)| {
                for (sample, label) in (task * samples_per_task..).zip(labels) {
                    self.encode_sample(x, sample, input)?;
                    *label = self.choose_category(input, &weight_norms, 0.0).unwrap_or(0) as u32;
                }
                Ok(())
            },
        )?;
        Ok(labels)
    }
}

/// Returns `|a ∧ b|`. On discrete data its rounding breaks many ties, so it sums in index order to
/// agree with a naive implementation.
fn compute_overlap(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a.min(*b)).sum()
}

/// Returns [`compute_overlap`] up to rounding, with SIMD.
#[pulp::with_simd(estimate_overlap = simd::arch())]
#[inline(always)]
fn estimate_overlap_with<'a, S: Simd>(_: S, a: &'a [f64], b: &'a [f64]) -> f64 {
    let (a_chunks, a_tail) = a.as_chunks::<8>();
    let (b_chunks, b_tail) = b.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..8 {
            sums[lane] += if a[lane] < b[lane] { a[lane] } else { b[lane] };
        }
    }
    let total =
        ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
    a_tail.iter().zip(b_tail).fold(total, |total, (a, b)| total + a.min(*b))
}
