//! The distance `φ` between two samples `x` and `y`, which scales the penalty of their constraint.
//!
//! | Distortion | `φ(x, y)` |
//! | --- | --- |
//! | Euclidean | The squared distance |
//! | Cosine | Half the squared distance of the normalized samples, which is `1 - cos(x, y)` |
//! | I-divergence | `Σ x ln(2x / (x + y)) + y ln(2y / (x + y))` |

use std::f64::consts::LN_2;

use crate::Result;
use crate::cluster::kmeans::dataset::CANCELLATION_THRESHOLD;
use crate::cluster::kmeans::{Dataset, Distortion};
use crate::linalg::moments::{self, ReferencePoint};
use crate::linalg::vector::dot_f64;
use crate::linalg::vector_f64;
use crate::runtime::{Context, memory};
use crate::simd::Float;

pub struct PairPenalty<'a, T> {
    pub dataset: &'a Dataset<'a, T>,
    /// `φmax`. Finding the farthest pair takes quadratic time, so this is an upper bound: the
    /// distance of two samples on opposite sides of the mean, or with no feature in common.
    max_distance: f64,
    /// The sample that determines `max_distance`.
    farthest_sample: usize,
    /// The mean sample for the Euclidean distortion, and otherwise empty.
    mean: &'a [f64],
}

impl<'a, T: Float> PairPenalty<'a, T> {
    pub fn new(context: &Context, dataset: &'a Dataset<'a, T>) -> Result<Self> {
        let x = &dataset.x;
        let mut mean = &[][..];
        let distance_bounds = match dataset.distortion {
            Distortion::Euclidean => {
                mean = dataset.compute_mean(context)?;
                // By the triangle inequality, a sample whose term is below `min_term` cannot be the
                // farthest from the mean.
                let origin_offset =
                    vector_f64::squared_distance(&dataset.origin, &mean[..dataset.origin.len()])
                        .sqrt();
                let min_term = if dataset.is_dense_euclidean() {
                    0.999 * (dataset.max_sample_term.sqrt() - 2.0 * origin_offset).max(0.0).powi(2)
                } else {
                    0.0
                };
                let reference = ReferencePoint::new(mean);
                moments::map_rows(context, x, |sample| {
                    if dataset.sample_terms[sample] >= min_term {
                        4.0 * reference.squared_distance(&x.row(sample), 1.0)
                    } else {
                        0.0
                    }
                })?
            }
            Distortion::Cosine => {
                vec![if x.values().iter().any(|&value| value < T::ZERO) { 2.0 } else { 1.0 }]
            }
            Distortion::IDivergence(_) => moments::map_rows(context, x, |sample| {
                2.0 * LN_2 * x.row(sample).values().iter().map(|&value| value.into()).sum::<f64>()
            })?,
        };
        let (farthest_sample, max_distance) = distance_bounds
            .into_iter()
            .enumerate()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap_or_default();
        Ok(Self { dataset, max_distance, farthest_sample, mean })
    }

    /// Returns `φ` for the samples `a` and `b`.
    #[inline]
    fn compute_distance(&self, a: usize, b: usize) -> f64 {
        if self.dataset.is_dense_euclidean() {
            return vector_f64::squared_distance(
                self.dataset.row(a).values(),
                self.dataset.row(b).values(),
            );
        }
        let mut sum = 0.0;
        self.for_each_term(a, b, |_, term| sum += term);
        sum
    }

    /// Returns the penalty of a violated constraint of unit weight between `a` and `b`.
    #[inline]
    pub fn compute_penalty(&self, a: usize, b: usize, is_must_link: bool) -> f64 {
        let distance = self.compute_distance(a, b);
        if is_must_link { distance } else { (self.max_distance - distance).max(0.0) }
    }

    /// Calls `visit(feature, term)` for each term of `φ`.
    #[inline(always)]
    fn for_each_term(&self, a: usize, b: usize, mut visit: impl FnMut(usize, f64)) {
        match self.dataset.distortion {
            Distortion::IDivergence(_) => self.for_each_feature(a, b, |feature, x, y| {
                let compute_term = |x: f64, y: f64| {
                    if x > 0.0 && y > 0.0 { x * (2.0 * x / (x + y)).ln() } else { x * LN_2 }
                };
                visit(feature, compute_term(x, y) + compute_term(y, x));
            }),
            _ => {
                let factor = self.get_distance_factor();
                self.for_each_feature(a, b, |feature, x, y| {
                    visit(feature, factor * (x - y) * (x - y))
                });
            }
        }
    }

    /// Calls `visit(feature, x, y)` with the normalized values of each feature that `a` or `b`
    /// stores.
    #[inline(always)]
    fn for_each_feature(&self, a: usize, b: usize, mut visit: impl FnMut(usize, f64, f64)) {
        let scale_a = self.dataset.sample_scale(a);
        let scale_b = self.dataset.sample_scale(b);
        self.dataset.row(a).for_each_pair(&self.dataset.row(b), |feature, x: T, y: T| {
            visit(feature, scale_a * x.into(), scale_b * y.into())
        });
    }

    /// Returns the ratio of `φ` to the squared distance of the normalized samples.
    fn get_distance_factor(&self) -> f64 {
        if self.dataset.distortion == Distortion::Cosine { 0.5 } else { 1.0 }
    }

    /// Adds `weight` times the gradient of the penalty with respect to the logarithms of the
    /// feature weights, with `φmax` treated as a constant.
    pub fn add_gradient(
        &self,
        a: usize,
        b: usize,
        is_must_link: bool,
        weight: f64,
        gradient: &mut [f64],
    ) {
        let signed_weight = if is_must_link { weight } else { -weight };
        if self.dataset.distortion == Distortion::Cosine {
            let cosine = 1.0 - self.compute_distance(a, b);
            self.for_each_feature(a, b, |feature, x, y| {
                gradient[feature] += signed_weight * (cosine * (x * x + y * y) / 2.0 - x * y)
            });
        } else {
            self.for_each_term(a, b, |feature, term| gradient[feature] += signed_weight * term);
        }
    }

    /// Adds `weight` times the gradient of `φmax`, as in [`Self::add_gradient`].
    pub fn add_max_distance_gradient(&self, weight: f64, gradient: &mut [f64]) -> Result<()> {
        let mut centered_values = memory::zeroed::<f64>(gradient.len())?;
        vector_f64::write_centered(
            &self.dataset.row(self.farthest_sample),
            1.0,
            self.mean,
            &mut centered_values,
        );
        for (derivative, value) in gradient.iter_mut().zip(centered_values) {
            *derivative += weight
                * match self.dataset.distortion {
                    Distortion::Euclidean => 4.0 * value * value,
                    Distortion::Cosine => 0.0,
                    Distortion::IDivergence(_) => 2.0 * LN_2 * value,
                };
        }
        Ok(())
    }

    /// Returns whether [`WeightedMoments`] gives accurate penalties for this dataset.
    pub fn supports_moments(&self) -> bool {
        match self.dataset.distortion {
            Distortion::Euclidean => {
                self.max_distance >= CANCELLATION_THRESHOLD * self.dataset.max_sample_term
            }
            Distortion::Cosine => true,
            Distortion::IDivergence(_) => false,
        }
    }
}

/// The moments of weighted samples about the origin of the dataset. They give the weighted sum of
/// the squared distances from another sample with one dot product.
pub struct WeightedMoments {
    sum: Vec<f64>,
    weight: f64,
    sum_of_squared_norms: f64,
}

impl WeightedMoments {
    pub fn new(n_features: usize) -> Result<Self> {
        Ok(Self { sum: memory::zeroed(n_features)?, weight: 0.0, sum_of_squared_norms: 0.0 })
    }

    /// Adds `sample`, or removes it if `weight` is negative.
    pub fn add_sample<T: Float>(&mut self, dataset: &Dataset<T>, sample: usize, weight: f64) {
        let row = dataset.row(sample);
        if dataset.is_dense_euclidean() {
            for ((sum, &value), origin) in
                self.sum.iter_mut().zip(row.values()).zip(&dataset.origin)
            {
                *sum += weight * (value.into() - origin);
            }
        } else {
            vector_f64::add_scaled(&row, weight * dataset.sample_scale(sample), &mut self.sum);
        }
        self.weight += weight;
        self.sum_of_squared_norms += weight * get_squared_norm(dataset, sample);
    }

    /// Returns the penalty for violating the constraints between `sample` and all added samples.
    pub fn compute_penalty<T: Float>(
        &self,
        pair_penalty: &PairPenalty<T>,
        sample: usize,
        is_must_link: bool,
    ) -> f64 {
        let dataset = pair_penalty.dataset;
        let product = dataset.sample_scale(sample)
            * vector_f64::dot(&dataset.row(sample), &self.sum)
            - dot_f64(&dataset.origin, &self.sum[..dataset.origin.len()]);
        let total_distance = pair_penalty.get_distance_factor()
            * (self.weight * get_squared_norm(dataset, sample) - 2.0 * product
                + self.sum_of_squared_norms);
        let penalty = if is_must_link {
            total_distance
        } else {
            self.weight * pair_penalty.max_distance - total_distance
        };
        penalty.max(0.0)
    }
}

/// Returns the squared norm of the normalized sample, relative to the origin of the dataset.
fn get_squared_norm<T: Float>(dataset: &Dataset<T>, sample: usize) -> f64 {
    match dataset.distortion {
        Distortion::Cosine => f64::from(dataset.sample_scale(sample) > 0.0),
        _ => dataset.sample_terms[sample],
    }
}
