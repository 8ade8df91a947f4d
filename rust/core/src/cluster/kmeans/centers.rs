//! The cluster centers, and the reference definition of the distance from a sample to a center.

use std::sync::OnceLock;

use super::cluster_sums::ClusterSum;
use super::dataset::{CANCELLATION_THRESHOLD, Dataset, Distortion, SMOOTHING};
use crate::cluster::compute_max_abs;
use crate::linalg::moments::{self, ReferencePoint, SquaredNorm};
use crate::linalg::vector::dot_f64;
use crate::linalg::vector_f64;
use crate::matrix::Row;
use crate::runtime::{Context, memory};
use crate::simd::Float;
use crate::{Result, ensure};

/// Every center index must be exactly representable as an `f32`.
const MAX_CENTERS: usize = 1 << 24;
/// The minimum number of center coordinates that one parallel task updates.
const VALUES_PER_TASK: usize = 1 << 16;
/// The number of coordinates of a new center that are buffered on the stack.
const CHUNK_LEN: usize = 512;

/// The centers for one [`Dataset`].
pub struct Centers<T> {
    n_features: usize,
    /// Row-major, with shape `(n_centers, n_features)`.
    values: Vec<T>,
    /// The logarithms of `values` for the I-divergence, and otherwise empty.
    log_values: Vec<T>,
    /// The part of the distortion that depends only on the center.
    center_terms: Vec<f64>,
    /// Computed on first use by [`Self::compute_accurate_distance`].
    accurate_squared_norms: Vec<OnceLock<SquaredNorm>>,
}

impl<T: Float> Centers<T> {
    /// Creates `n_centers` centers at zero, which the caller initializes.
    pub(crate) fn zeroed(dataset: &Dataset<T>, n_centers: usize) -> Result<Self> {
        ensure!(
            (1..=MAX_CENTERS).contains(&n_centers),
            "n_clusters={n_centers} must be in [1, 2^24]"
        );
        let n_features = dataset.n_features();
        let n_values = memory::checked_element_count(n_centers, n_features)?;
        let has_logs = matches!(dataset.distortion, Distortion::IDivergence(_));
        Ok(Self {
            n_features,
            values: memory::zeroed(n_values)?,
            log_values: memory::zeroed(if has_logs { n_values } else { 0 })?,
            accurate_squared_norms: memory::collect((0..n_centers).map(|_| OnceLock::new()))?,
            center_terms: memory::zeroed(n_centers)?,
        })
    }

    /// Creates centers from row-major `values`.
    pub fn new(dataset: &Dataset<T>, values: &[T]) -> Result<Self> {
        let n_features = dataset.n_features();
        ensure!(
            values.len().is_multiple_of(n_features),
            "centers has {} values, which is not a multiple of n_features={n_features}",
            values.len()
        );
        let mut centers = Self::zeroed(dataset, values.len() / n_features)?;
        centers.values.copy_from_slice(values);
        centers.iter_mut().for_each(|mut center| center.update_cached_terms(dataset));
        ensure!(
            (16.0 * centers.center_terms.iter().sum::<f64>()).is_finite(),
            "the cluster centers (magnitudes up to {:.1e}) are so large that distances overflow \
             float64",
            compute_max_abs(values)
        );
        Ok(centers)
    }

    pub(crate) fn len(&self) -> usize {
        self.center_terms.len()
    }

    /// Returns the centers, row-major.
    pub fn into_values(self) -> Vec<T> {
        self.values
    }

    #[inline(always)]
    pub(crate) fn row(&self, center: usize) -> &[T] {
        &self.values[center * self.n_features..][..self.n_features]
    }

    /// Returns the vector whose dot product with a sample determines their distortion.
    #[inline(always)]
    pub(crate) fn coefficients(&self, center: usize) -> &[T] {
        let coefficients = if self.log_values.is_empty() { &self.values } else { &self.log_values };
        &coefficients[center * self.n_features..][..self.n_features]
    }

    /// Returns the distortion of `sample` from `center`. The Euclidean distortion is squared.
    #[inline]
    pub fn compute_distance(&self, dataset: &Dataset<T>, sample: usize, center: usize) -> f64 {
        match dataset.row(sample) {
            Row::Dense(values) if dataset.is_dense_euclidean() => {
                vector_f64::squared_distance(values, self.row(center))
            }
            row => {
                let product = vector_f64::dot(&row, self.coefficients(center));
                self.convert_product_to_distance(dataset, sample, center, product)
            }
        }
    }

    /// Returns the distortion from the `product` of the sample and [`Self::coefficients`]. It is
    /// not valid for dense Euclidean data, whose sample terms are relative to the origin.
    #[inline(always)]
    pub(crate) fn convert_product_to_distance(
        &self,
        dataset: &Dataset<T>,
        sample: usize,
        center: usize,
        product: f64,
    ) -> f64 {
        let sample_term = dataset.sample_terms[sample];
        let center_term = self.center_terms[center];
        let distance = match dataset.distortion {
            Distortion::Euclidean => match sample_term + center_term - 2.0 * product {
                distance if distance < CANCELLATION_THRESHOLD * sample_term => {
                    self.compute_accurate_distance(dataset, sample, center)
                }
                distance => distance,
            },
            Distortion::Cosine => 1.0 - sample_term * product,
            Distortion::IDivergence(_) if product == 0.0 && dataset.is_degenerate(sample) => 0.0,
            Distortion::IDivergence(_) => sample_term + center_term - (1.0 - SMOOTHING) * product,
        };
        if distance > 0.0 { distance } else { 0.0 }
    }

    /// Returns the squared Euclidean distance of a sparse sample without cancellation error.
    #[cold]
    fn compute_accurate_distance(&self, dataset: &Dataset<T>, sample: usize, center: usize) -> f64 {
        let squared_norm = self.accurate_squared_norms[center]
            .get_or_init(|| SquaredNorm::from_values(self.row(center)));
        ReferencePoint::with_squared_norm(self.row(center), *squared_norm)
            .squared_distance(&dataset.row(sample), 1.0)
    }

    /// Returns the distortion of each sample from the center in `labels`.
    pub fn compute_assigned_distances(
        &self,
        context: &Context,
        dataset: &Dataset<T>,
        labels: &[u32],
    ) -> Result<Vec<f64>> {
        moments::map_rows(context, &dataset.x, |sample| {
            self.compute_distance(dataset, sample, labels[sample] as usize)
        })
    }

    /// Returns the weighted sum of [`Self::compute_assigned_distances`].
    pub fn compute_inertia(
        &self,
        context: &Context,
        dataset: &Dataset<T>,
        labels: &[u32],
    ) -> Result<f64> {
        moments::sum_over_rows(context, &dataset.x, |sample| {
            dataset.sample_weight(sample)
                * self.compute_distance(dataset, sample, labels[sample] as usize)
        })
    }

    /// Moves each center whose sum has changed to its mean. Returns the drift of each center: the
    /// Euclidean distance that it moved.
    pub(crate) fn move_to_means(
        &mut self,
        context: &Context,
        dataset: &Dataset<T>,
        sums: &mut [ClusterSum],
    ) -> Result<Vec<f64>> {
        let mut drifts = memory::zeroed(self.len())?;
        let centers_per_task = VALUES_PER_TASK.div_ceil(self.n_features);
        let mut updates = memory::collect(self.iter_mut().zip(sums).zip(&mut drifts))?;
        context.for_each(updates.chunks_mut(centers_per_task), |updates| {
            for ((center, sum), drift) in updates {
                if std::mem::take(&mut sum.has_changed) && sum.n_samples > 0 {
                    **drift = center.move_to_mean(dataset, &sum.total, sum.weight);
                }
            }
            Ok(())
        })?;
        Ok(drifts)
    }

    /// Moves `center` to the mean of samples whose normalized, weighted sum is `total` and whose
    /// weights sum to `weight`. Returns its drift.
    pub(crate) fn move_to_mean(
        &mut self,
        dataset: &Dataset<T>,
        center: usize,
        total: &[f64],
        weight: f64,
    ) -> f64 {
        self.get_mut(center).move_to_mean(dataset, total, weight)
    }

    /// Sets each center to the mean of the samples that have its label.
    pub(crate) fn recompute_from_labels(
        &mut self,
        context: &Context,
        dataset: &Dataset<T>,
        labels: &[u32],
    ) -> Result<()> {
        let centers = memory::collect(self.iter_mut())?;
        context.for_each_with(
            &mut context.create_scratch(),
            centers.into_iter().enumerate(),
            |scratch: &mut Option<ClusterSum>, (cluster, mut center)| {
                let sum = match scratch {
                    Some(sum) => sum,
                    None => scratch.insert(ClusterSum::new(center.values.len())?),
                };
                sum.recompute(dataset, labels, cluster as u32);
                center.move_to_mean(dataset, &sum.total, sum.weight);
                Ok(())
            },
        )
    }

    /// Returns the sum of the squared norms. It is not valid for the I-divergence.
    pub(crate) fn sum_squared_norms(&self) -> f64 {
        self.center_terms.iter().sum()
    }

    /// Moves `center` to `sample`, and returns its drift.
    pub(crate) fn move_to_sample(
        &mut self,
        dataset: &Dataset<T>,
        center: usize,
        sample: usize,
    ) -> Result<f64> {
        let mut total = memory::zeroed(self.n_features)?;
        vector_f64::add_scaled(&dataset.row(sample), dataset.sample_scale(sample), &mut total);
        Ok(self.move_to_mean(dataset, center, &total, 1.0))
    }

    /// Copies `values` to `center`.
    pub(crate) fn set_row(&mut self, dataset: &Dataset<T>, center: usize, values: &[T]) {
        let mut center = self.get_mut(center);
        center.values.copy_from_slice(values);
        center.update_cached_terms(dataset);
    }

    fn get_mut(&mut self, center: usize) -> CenterMut<'_, T> {
        let range = center * self.n_features..(center + 1) * self.n_features;
        CenterMut {
            log_values: self.log_values.get_mut(range.clone()).unwrap_or_default(),
            values: &mut self.values[range],
            center_term: &mut self.center_terms[center],
            accurate_squared_norm: &mut self.accurate_squared_norms[center],
        }
    }

    fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = CenterMut<'_, T>> {
        let mut log_rows = self.log_values.chunks_mut(self.n_features);
        self.values
            .chunks_mut(self.n_features)
            .zip(&mut self.center_terms)
            .zip(&mut self.accurate_squared_norms)
            .map(move |((values, center_term), accurate_squared_norm)| CenterMut {
                values,
                log_values: log_rows.next().unwrap_or_default(),
                center_term,
                accurate_squared_norm,
            })
    }
}

/// A mutable view of one center and its cached terms.
struct CenterMut<'a, T> {
    values: &'a mut [T],
    log_values: &'a mut [T],
    center_term: &'a mut f64,
    accurate_squared_norm: &'a mut OnceLock<SquaredNorm>,
}

impl<T: Float> CenterMut<'_, T> {
    fn move_to_mean(&mut self, dataset: &Dataset<T>, total: &[f64], weight: f64) -> f64 {
        let divisor = match dataset.distortion {
            Distortion::Cosine => dot_f64(total, total).sqrt(),
            Distortion::Euclidean | Distortion::IDivergence(_) => weight,
        };
        if divisor <= 0.0 {
            return 0.0;
        }
        let mut squared_drift = 0.0;
        let mut buffer = [T::ZERO; CHUNK_LEN];
        let chunks = self.values.chunks_mut(CHUNK_LEN).zip(total.chunks(CHUNK_LEN));
        for (chunk_index, (values, total)) in chunks.enumerate() {
            let means = &mut buffer[..values.len()];
            means.iter_mut().zip(total).for_each(|(mean, sum)| *mean = T::from_f64(sum / divisor));
            if let Distortion::IDivergence(background) = dataset.distortion {
                for (mean, prior) in means.iter_mut().zip(&background[CHUNK_LEN * chunk_index..]) {
                    *mean = T::from_f64(
                        (1.0 - SMOOTHING) * (*mean).into().max(0.0) + SMOOTHING * prior,
                    );
                }
            }
            squared_drift += vector_f64::squared_distance(values, means);
            values.copy_from_slice(means);
        }
        self.update_cached_terms(dataset);
        squared_drift.sqrt()
    }

    fn update_cached_terms(&mut self, dataset: &Dataset<T>) {
        self.accurate_squared_norm.take();
        *self.center_term = match dataset.distortion {
            Distortion::Euclidean | Distortion::Cosine => dot_f64(self.values, self.values),
            Distortion::IDivergence(background) => {
                let mut term = 0.0;
                for ((log_value, &value), &prior) in
                    self.log_values.iter_mut().zip(&*self.values).zip(background)
                {
                    *log_value =
                        T::from_f64(if prior > 0.0 { value.into().max(1e-300).ln() } else { 0.0 });
                    term += value.into() - SMOOTHING * prior * (*log_value).into();
                }
                term
            }
        };
    }
}
