//! The samples after normalization and feature weighting.
//!
//! Weighting a feature by `a` is equivalent to scaling its column by `sqrt(a)`, or by `a` for the
//! I-divergence.

use crate::cluster::compute_max_abs;
use crate::cluster::kmeans::{Dataset, Distortion};
use crate::linalg::moments;
use crate::matrix::Matrix;
use crate::runtime::{Context, memory};
use crate::simd::Float;
use crate::{Result, ensure};

/// A matrix with a distortion measure and feature weights.
pub struct FeatureSpace<'a, T> {
    pub(super) x: Matrix<'a, T>,
    pub(super) distortion: Distortion<'a>,
    /// The weight of each feature, or empty if all are 1.
    pub feature_weights: Vec<f64>,
    /// The transformed values of `x`, or `None` if the transformation is the identity.
    scaled_values: Option<Vec<T>>,
    scaled_background: Vec<f64>,
}

impl<'a, T: Float> FeatureSpace<'a, T> {
    /// Applies `feature_weights`. For the I-divergence, each sample is first normalized to sum to
    /// 1.
    pub fn new(
        context: &Context,
        x: Matrix<'a, T>,
        distortion: Distortion<'a>,
        feature_weights: Vec<f64>,
    ) -> Result<Self> {
        ensure!(
            feature_weights.is_empty() || feature_weights.len() == x.n_columns(),
            "metric has length {}, but X has n_features={}",
            feature_weights.len(),
            x.n_columns()
        );
        let is_divergence = matches!(distortion, Distortion::IDivergence(_));
        let background = match distortion {
            Distortion::IDivergence(background) => background,
            _ => &[],
        };
        let mut space = Self {
            x,
            distortion,
            feature_weights,
            scaled_values: None,
            scaled_background: Vec::new(),
        };
        if !is_divergence && space.feature_weights.is_empty() {
            return Ok(space);
        }
        ensure!(
            !is_divergence || x.values().iter().all(|&value| value >= T::ZERO),
            "Negative values in data passed to distortion='i_divergence': X has minimum {:.3e}, \
             but must contain non-negative counts",
            x.values().iter().map(|&value| value.into()).fold(0.0, f64::min)
        );
        // A feature that is zero in all training samples is uninformative, so it is masked.
        let get_mask = |feature: usize| f64::from(background.get(feature) != Some(&0.0));
        let column_scales = space.compute_column_scales()?;
        let mut values = memory::with_capacity(x.values().len())?;
        for block in x.row_blocks() {
            context.check_interrupt()?;
            for sample in block {
                let scale =
                    if is_divergence { compute_inverse_sum(&x, sample, get_mask) } else { 1.0 };
                x.row(sample).for_each(|feature, value| {
                    values.push(T::from_f64(
                        scale * get_mask(feature) * column_scales[feature] * value.into(),
                    ))
                });
            }
        }
        ensure!(
            values.iter().all(|value| value.is_finite()),
            "X (magnitudes up to {:.1e}) is so large that it overflows after feature weighting; \
             rescale it",
            compute_max_abs(x.values())
        );
        space.scaled_background = memory::collect(
            background.iter().zip(column_scales).map(|(prior, scale)| prior * scale),
        )?;
        space.scaled_values = Some(values);
        Ok(space)
    }

    pub(super) fn get_feature_weight(&self, feature: usize) -> f64 {
        self.feature_weights.get(feature).copied().unwrap_or(1.0)
    }

    /// Returns the factor by which each column is scaled.
    pub(super) fn compute_column_scales(&self) -> Result<Vec<f64>> {
        let is_linear = matches!(self.distortion, Distortion::IDivergence(_));
        let weights = (0..self.x.n_columns()).map(|feature| self.get_feature_weight(feature));
        memory::collect(weights.map(|weight| if is_linear { weight } else { weight.sqrt() }))
    }

    /// Creates the dataset of the transformed samples.
    pub fn create_dataset(&self, context: &Context) -> Result<Dataset<'_, T>> {
        let x = self.scaled_values.as_ref().map_or(self.x, |values| self.x.with_values(values));
        let distortion = match self.distortion {
            Distortion::IDivergence(_) => Distortion::IDivergence(&self.scaled_background),
            distortion => distortion,
        };
        Dataset::new(context, x, distortion, None)
    }
}

/// Returns the background distribution of the I-divergence: the mean of the L1-normalized samples.
pub fn compute_background<T: Float>(context: &Context, x: &Matrix<T>) -> Result<Vec<f64>> {
    let sums = moments::compute_weighted_sum(context, x, |sample| {
        compute_inverse_sum(x, sample, |_| 1.0)
    })?;
    let total = sums.iter().sum::<f64>().max(1.0);
    memory::collect(sums.iter().map(|sum| sum / total))
}

/// Returns the reciprocal of the masked sum of `sample`, or zero if that sum is negligible.
fn compute_inverse_sum<T: Float>(
    x: &Matrix<T>,
    sample: usize,
    get_mask: impl Fn(usize) -> f64,
) -> f64 {
    let mut total = 0.0;
    x.row(sample).for_each(|feature, value| total += get_mask(feature) * value.into());
    if total > 1e-300 { 1.0 / total } else { 0.0 }
}
