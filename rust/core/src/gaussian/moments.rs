//! The weighted moments of each component `k`, from the responsibilities `r_ik`: the total weight
//! `N_k = Σ_i r_ik`, the mean `μ_k = Σ_i r_ik x_i / N_k` and the scatter matrix
//! `S_k = Σ_i r_ik (x_i - μ_k)(x_i - μ_k)ᵀ`.

use pulp::Simd;

use crate::linalg::{gram, moments, underflow, vector_f64};
use crate::matrix::{Matrix, chunk_ranges};
use crate::runtime::{Context, memory};
use crate::simd::{self, Float};
use crate::{Result, ensure};

/// A responsibility below this fraction of its component's maximum is lost to rounding in `f64`.
const MIN_RELATIVE_WEIGHT: f64 = 1e-22;
const MIN_SAMPLES_PER_TASK: usize = 1024;
const MAX_TASKS: usize = 16;
/// The limit on the total length of the tasks' partial sums.
const MAX_PARTIAL_SUM_ELEMENTS: usize = 1 << 23;

/// The moments of all components.
pub struct Moments {
    /// `N`.
    pub total_weights: Vec<f64>,
    /// `μ`, of shape `(n_components, n_features)`. It is zero where `N` is zero.
    pub means: Vec<f64>,
    /// The matrices `S`, or their diagonals.
    pub scatters: Vec<f64>,
}

/// Computes the moments from `responsibilities` of shape `(n_samples, n_components)`. Without
/// `is_full`, it computes only the diagonal of each scatter matrix.
pub fn compute_moments<T: Float>(
    context: &Context,
    x: &Matrix<T>,
    responsibilities: &[f64],
    n_components: usize,
    is_full: bool,
) -> Result<Moments> {
    let n_samples = x.n_rows();
    let n_features = x.n_columns();
    ensure!(
        n_components > 0 && responsibilities.len() == n_samples * n_components,
        "responsibilities has {} elements, but must have the non-empty shape \
         ({n_samples}, {n_components})",
        responsibilities.len()
    );
    underflow::check_matrix(x, true, underflow::MIN_SCALE)?;
    let mut total_weights = memory::zeroed::<f64>(n_components)?;
    let mut thresholds = memory::zeroed::<f64>(n_components)?;
    for row in responsibilities.chunks(n_components) {
        for ((total, threshold), &weight) in total_weights.iter_mut().zip(&mut thresholds).zip(row)
        {
            *total += weight;
            *threshold = threshold.max(MIN_RELATIVE_WEIGHT * weight);
        }
    }
    let samples = WeightedSamples { x, responsibilities, thresholds };
    let mut means = samples.compute_sums(context, None)?;
    for (mean, &total) in means.chunks_mut(n_features).zip(&total_weights) {
        if total > 0.0 {
            mean.iter_mut().for_each(|element| *element /= total);
        }
    }
    let scatters = if is_full {
        let compute_scatter = |(component, mean)| samples.compute_scatter(context, component, mean);
        context.map(means.chunks(n_features).enumerate(), compute_scatter)?.concat()
    } else {
        samples.compute_sums(context, Some(&means))?
    };
    ensure!(
        scatters.iter().all(|element| element.is_finite()),
        "X is so large that its variances overflow: its largest magnitude is {:.1e}; scale it",
        underflow::compute_scale(x, false, f64::INFINITY)
    );
    Ok(Moments { total_weights, means, scatters })
}

struct WeightedSamples<'a, T> {
    x: &'a Matrix<'a, T>,
    responsibilities: &'a [f64],
    /// Each component skips the samples whose responsibility is at most its threshold.
    thresholds: Vec<f64>,
}

impl<T: Float> WeightedSamples<'_, T> {
    /// Returns each component's weighted sum of the samples or, with `means`, of their squared
    /// deviations.
    fn compute_sums(&self, context: &Context, means: Option<&[f64]>) -> Result<Vec<f64>> {
        let Self { x, responsibilities, thresholds } = self;
        let n_samples = x.n_rows();
        let n_components = thresholds.len();
        let n_sums = memory::checked_element_count(n_components, x.n_columns())?;
        let n_tasks = (n_samples / MIN_SAMPLES_PER_TASK)
            .min(MAX_PARTIAL_SUM_ELEMENTS / n_sums)
            .clamp(1, MAX_TASKS);
        let tasks = chunk_ranges(n_samples, n_samples.div_ceil(n_tasks));
        let partial_sums = context.map(tasks, |samples| {
            let mut sums = memory::zeroed::<f64>(n_sums)?;
            let mut dense_row = memory::zeroed::<f64>(x.n_columns())?;
            for sample in samples {
                if sample % 256 == 0 {
                    context.check_interrupt()?;
                }
                vector_f64::write_centered(&x.row(sample), 1.0, &[], &mut dense_row);
                let weights = &responsibilities[sample * n_components..][..n_components];
                accumulate_sample(&dense_row, weights, thresholds, means, &mut sums);
            }
            Ok(sums)
        })?;
        Ok(moments::sum_in_order(partial_sums))
    }

    /// Returns the full scatter matrix of `component`.
    fn compute_scatter(
        &self,
        context: &Context,
        component: usize,
        mean: &[f64],
    ) -> Result<Vec<f64>> {
        let Self { x, responsibilities, thresholds } = self;
        let n_features = x.n_columns();
        let get_weight = |sample: usize| responsibilities[sample * thresholds.len() + component];
        let mut samples = memory::with_capacity(x.n_rows())?;
        samples
            .extend((0..x.n_rows()).filter(|&sample| get_weight(sample) > thresholds[component]));
        if samples.is_empty() {
            return memory::zeroed(memory::checked_element_count(n_features, n_features)?);
        }
        gram::compute_dense_gram::<f64>(context, samples.len(), n_features, |range, panels, row| {
            for (position, &sample) in samples[range].iter().enumerate() {
                vector_f64::write_centered(&x.row(sample), 1.0, mean, &mut row[..n_features]);
                let sqrt_weight = get_weight(sample).sqrt();
                row[..n_features].iter_mut().for_each(|element| *element *= sqrt_weight);
                panels.set_row(position, row);
            }
        })
    }
}

/// Adds `sample` or, with `means`, its squared deviations to the `sums` of each component.
#[pulp::with_simd(accumulate_sample = simd::arch())]
#[inline(always)]
fn accumulate_sample_with<'a, S: Simd>(
    _: S,
    sample: &'a [f64],
    weights: &'a [f64],
    thresholds: &'a [f64],
    means: Option<&'a [f64]>,
    sums: &'a mut [f64],
) {
    for (component, sums) in sums.chunks_exact_mut(sample.len()).enumerate() {
        let weight = weights[component];
        let elements = sums.iter_mut().zip(sample);
        match means {
            _ if weight <= thresholds[component] => {}
            None => elements.for_each(|(sum, value)| *sum += weight * value),
            Some(means) => {
                for ((sum, value), mean) in elements.zip(&means[component * sample.len()..]) {
                    *sum += weight * (value - mean) * (value - mean);
                }
            }
        }
    }
}
