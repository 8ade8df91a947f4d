//! The samples, their weights and the distortion measure, with precomputed per-sample terms.

use std::sync::OnceLock;

use crate::cluster::compute_max_abs;
use crate::linalg::vector::dot_f64;
use crate::linalg::{moments, quantized, vector_f64};
use crate::matrix::{Matrix, Row};
use crate::runtime::{Context, memory};
use crate::simd::Float;
use crate::{Result, ensure};

/// The weight of the background distribution in a smoothed sample. Without smoothing, a center with
/// a zero entry has infinite I-divergence from every sample in which that feature is nonzero.
pub(crate) const SMOOTHING: f64 = 0.1;
/// A difference of squared norms below this fraction of them is dominated by cancellation error.
pub(crate) const CANCELLATION_THRESHOLD: f64 = 1e-6;
/// The number of samples that are averaged for the origin, which only needs to be near the data.
const ORIGIN_SUBSAMPLE_SIZE: usize = 64;

/// The dissimilarity of a sample `x` and a center `c`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Distortion<'a> {
    /// `|x - c|²`.
    Euclidean,
    /// `1 - x·c / |x|`, where centers have unit norm. It is 1 if `x` is zero.
    Cosine,
    /// `Σ x ln(x / c) - x + c`, after `x` is smoothed with this background distribution.
    IDivergence(&'a [f64]),
}

/// Weighted samples and their distortion measure.
pub struct Dataset<'a, T> {
    pub(crate) x: Matrix<'a, T>,
    pub(crate) distortion: Distortion<'a>,
    sample_weights: Option<&'a [f64]>,
    /// The reference point of dense Euclidean data, which limits cancellation. Otherwise empty.
    pub(crate) origin: Vec<f64>,
    /// The part of the distortion that depends only on the sample: `|x - origin|²` (Euclidean),
    /// `1 / |x|` (cosine) or `Σ x ln x - x` (I-divergence).
    pub(crate) sample_terms: Vec<f64>,
    pub(crate) max_sample_term: f64,
    cached_mean: OnceLock<Vec<f64>>,
}

impl<'a, T: Float> Dataset<'a, T> {
    /// Validates the rows of `x` as samples, and precomputes their terms.
    pub fn new(
        context: &Context,
        x: Matrix<'a, T>,
        distortion: Distortion<'a>,
        sample_weights: Option<&'a [f64]>,
    ) -> Result<Self> {
        let n_samples = x.n_rows();
        let n_features = x.n_columns();
        ensure!(
            n_features > 0 && (1..i32::MAX as usize).contains(&n_samples),
            "X has shape ({n_samples}, {n_features}), but n_samples must be in [1, 2^31 - 1) and \
             n_features at least 1"
        );
        let n_weights = sample_weights.map_or(n_samples, <[f64]>::len);
        ensure!(
            n_weights == n_samples,
            "sample_weight has length {n_weights}, but X has n_samples={n_samples}"
        );
        let mut origin = Vec::new();
        let squared_norm = |sample| dot_f64(x.row(sample).values(), x.row(sample).values());
        let sample_terms = match distortion {
            Distortion::Euclidean if x.is_sparse() => moments::map_rows(context, &x, squared_norm),
            Distortion::Euclidean => {
                origin = estimate_mean(&x)?;
                moments::map_rows(context, &x, |sample| {
                    vector_f64::squared_distance(x.row(sample).values(), &origin)
                })
            }
            Distortion::Cosine => {
                moments::map_rows(context, &x, |sample| match squared_norm(sample) {
                    0.0 => 0.0,
                    f64::INFINITY => f64::INFINITY,
                    squared_norm => 1.0 / squared_norm.sqrt(),
                })
            }
            Distortion::IDivergence(background) => compute_entropy_terms(context, &x, background),
        }?;
        let max_weight =
            sample_weights.map_or(1.0, |weights| weights.iter().copied().fold(1.0, f64::max));
        let inertia_bound =
            16.0 * max_weight * sample_terms.iter().sum::<f64>() + max_weight * n_samples as f64;
        ensure!(
            inertia_bound.is_finite(),
            "X (magnitudes up to {:.1e}) or sample_weight (up to {max_weight:.1e}) is so large \
             that distances overflow float64; rescale it",
            compute_max_abs(x.values())
        );
        let max_sample_term = sample_terms
            .iter()
            .fold(0.0, |max_term, &term| if term > max_term { term } else { max_term });
        Ok(Self {
            x,
            distortion,
            sample_weights,
            origin,
            sample_terms,
            max_sample_term,
            cached_mean: OnceLock::new(),
        })
    }

    #[inline(always)]
    pub(crate) fn n_samples(&self) -> usize {
        self.x.n_rows()
    }

    #[inline(always)]
    pub(crate) fn n_features(&self) -> usize {
        self.x.n_columns()
    }

    /// Returns the mean number of stored values in a sample, rounded down.
    pub(crate) fn nnz_per_sample(&self) -> usize {
        self.x.values().len() / self.n_samples()
    }

    #[inline(always)]
    pub(crate) fn row(&self, sample: usize) -> Row<'a, T> {
        self.x.row(sample)
    }

    #[inline(always)]
    pub(crate) fn sample_weight(&self, sample: usize) -> f64 {
        self.sample_weights.map_or(1.0, |weights| weights[sample])
    }

    /// Returns the factor that normalizes `sample` before it is averaged or compared.
    #[inline(always)]
    pub(crate) fn sample_scale(&self, sample: usize) -> f64 {
        if matches!(self.distortion, Distortion::Cosine) { self.sample_terms[sample] } else { 1.0 }
    }

    /// Returns the weight of `sample` in its center, which is zero if it is degenerate.
    #[inline(always)]
    pub(crate) fn effective_weight(&self, sample: usize) -> f64 {
        if self.is_degenerate(sample) { 0.0 } else { self.sample_weight(sample) }
    }

    /// Returns whether `sample` is a zero vector under a distortion that normalizes samples. It
    /// then defines no direction or distribution, and is equidistant from all centers.
    #[inline(always)]
    pub(crate) fn is_degenerate(&self, sample: usize) -> bool {
        match self.distortion {
            Distortion::Euclidean => false,
            Distortion::Cosine => self.sample_terms[sample] == 0.0,
            Distortion::IDivergence(_) => {
                self.row(sample).values().iter().all(|&value| value == T::ZERO)
            }
        }
    }

    pub(crate) fn is_dense_euclidean(&self) -> bool {
        !self.origin.is_empty()
    }

    /// Creates a quantizer for vectors within `radius` of the origin, or returns `None` if its
    /// scale is outside the safe range of `f32`.
    pub(crate) fn create_quantizer(&self, radius: f64) -> Result<Option<Quantizer<T>>> {
        let origin = memory::collect(self.origin.iter().map(|&value| T::from_f64(value)))?;
        let origin_error = vector_f64::squared_distance(&origin, &self.origin).sqrt();
        let scale = quantized::MAX_NORM / (radius + origin_error);
        Ok((1e-30..1e30).contains(&scale).then(|| Quantizer { origin, scale: T::from_f64(scale) }))
    }

    /// Returns the distortion that rounding alone can cause between `sample` and an equal center.
    pub(crate) fn compute_rounding_error(&self, sample: usize) -> f64 {
        let values = self.row(sample).values();
        match self.distortion {
            Distortion::Euclidean => {
                (2.0 * T::EPSILON + self.n_samples() as f64 * f64::EPSILON / 4.0).powi(2)
                    * dot_f64(values, values)
            }
            Distortion::Cosine => 16.0 * T::EPSILON,
            Distortion::IDivergence(_) => 16.0 * T::EPSILON * self.sample_terms[sample].abs(),
        }
    }

    /// Returns the unweighted mean of the normalized samples, which is cached.
    pub(crate) fn compute_mean(&self, context: &Context) -> Result<&[f64]> {
        if let Some(mean) = self.cached_mean.get() {
            return Ok(mean);
        }
        let mut mean =
            moments::compute_weighted_sum(context, &self.x, |sample| self.sample_scale(sample))?;
        mean.iter_mut().for_each(|sum| *sum /= self.n_samples() as f64);
        Ok(self.cached_mean.get_or_init(|| mean))
    }

    /// Returns the convergence threshold for the center shift (the sum of the squared drifts):
    /// `tolerance` times the mean variance of the features.
    pub(crate) fn compute_shift_tolerance(&self, context: &Context, tolerance: f64) -> Result<f64> {
        Ok(if tolerance > 0.0 { tolerance * self.compute_mean_variance(context)? } else { 0.0 })
    }

    fn compute_mean_variance(&self, context: &Context) -> Result<f64> {
        let n_samples = self.n_samples() as f64;
        let n_features = self.n_features() as f64;
        let mean = self.compute_mean(context)?;
        let origin = self.origin.iter().chain(std::iter::repeat(&0.0));
        let squared_mean: f64 =
            mean.iter().zip(origin).map(|(mean, origin)| (mean - origin).powi(2)).sum();
        let second_moment = match self.distortion {
            Distortion::Euclidean => self.sample_terms.iter().sum::<f64>() / n_samples,
            _ => 1.0,
        };
        let total_variance = second_moment - squared_mean;
        if total_variance < CANCELLATION_THRESHOLD * second_moment
            && self.distortion == Distortion::Euclidean
        {
            let mean = moments::ReferencePoint::new(mean);
            let sum_of_squares = moments::sum_over_rows(context, &self.x, |sample| {
                mean.squared_distance(&self.row(sample), 1.0)
            })?;
            return Ok(sum_of_squares / n_samples / n_features);
        }
        Ok(total_variance.max(0.0) / n_features)
    }
}

/// The parameters of the map from `x` to the `i16` vector `round((x - origin) * scale)`.
pub(crate) struct Quantizer<T> {
    pub origin: Vec<T>,
    pub scale: T,
}

/// Returns the mean of at most [`ORIGIN_SUBSAMPLE_SIZE`] evenly spaced rows of `x`.
fn estimate_mean<T: Float>(x: &Matrix<T>) -> Result<Vec<f64>> {
    let mut mean = memory::zeroed(x.n_columns())?;
    let subsample = (0..x.n_rows()).step_by(x.n_rows().div_ceil(ORIGIN_SUBSAMPLE_SIZE));
    let weight = 1.0 / subsample.len() as f64;
    subsample.for_each(|sample| vector_f64::add_scaled(&x.row(sample), weight, &mut mean));
    Ok(mean)
}

/// Returns `Σ x ln x - x` for each row of `x`, after smoothing with `background`.
fn compute_entropy_terms<T: Float>(
    context: &Context,
    x: &Matrix<T>,
    background: &[f64],
) -> Result<Vec<f64>> {
    ensure!(
        background.len() == x.n_columns(),
        "background has length {}, but X has n_features={}",
        background.len(),
        x.n_columns()
    );
    let compute_term = |value: f64| if value > 0.0 { value * value.ln() - value } else { 0.0 };
    let zero_sample_term: f64 =
        background.iter().map(|prior| compute_term(SMOOTHING * prior)).sum();
    moments::map_rows(context, x, |sample| {
        let mut sum = zero_sample_term;
        x.row(sample).for_each(|feature, value| {
            let smoothed_zero = SMOOTHING * background[feature];
            sum += compute_term((1.0 - SMOOTHING) * value.into() + smoothed_zero)
                - compute_term(smoothed_zero);
        });
        sum
    })
}
