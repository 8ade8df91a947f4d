//! Nearest-center search that compares every sample with every center.

use super::cascade::{Cascade, QuantizationBenefit};
use super::strategy::{Kernel, Problem, Strategy, choose_plan};
use super::task_size::{MIN_SAMPLES_PER_TASK, compute_samples_per_task};
use crate::Result;
use crate::cluster::kmeans::{Centers, Dataset};
use crate::linalg::{WeightMatrix, write_columns};
use crate::runtime::{Context, memory};
use crate::simd::Float;

/// The state that successive searches reuse.
pub struct ExhaustiveSearch<T> {
    transposed_coefficients: Vec<T>,
    quantization_benefit: QuantizationBenefit,
}

impl<T> Default for ExhaustiveSearch<T> {
    fn default() -> Self {
        Self { transposed_coefficients: Vec::new(), quantization_benefit: Default::default() }
    }
}

impl<T: Float> ExhaustiveSearch<T> {
    /// Sets each `labels[position]` to the nearest center of the sample `get_sample(position)`.
    pub fn find_nearest(
        &mut self,
        context: &Context,
        dataset: &Dataset<T>,
        centers: &Centers<T>,
        get_sample: impl Fn(usize) -> usize + Sync,
        labels: &mut [u32],
    ) -> Result<()> {
        let samples_per_task = compute_samples_per_task(dataset, centers.len())
            .min(labels.len().div_ceil(2).max(MIN_SAMPLES_PER_TASK));
        let tasks = labels.chunks_mut(samples_per_task).enumerate();
        let iter_samples = |task: usize, n_samples: usize| {
            let start = task * samples_per_task;
            (start..start + n_samples).map(&get_sample)
        };
        let plan = choose_plan(Problem::new(dataset, centers.len()), Strategy::Exhaustive);
        if plan.kernel != Kernel::RowProducts {
            let all_centers = memory::collect(0..centers.len())?;
            let cascade = Cascade::new(dataset, centers, &all_centers, &self.quantization_benefit)?;
            return context.for_each_with(
                &mut context.create_scratch(),
                tasks,
                |scratch, (task, labels)| {
                    let samples = memory::collect(
                        iter_samples(task, labels.len()).map(|sample| sample as u32),
                    )?;
                    cascade.find_nearest(&samples, scratch, |position, center, _| {
                        labels[position] = center as u32
                    })
                },
            );
        }
        let weights =
            transpose_coefficients(context, dataset, centers, &mut self.transposed_coefficients)?;
        context.for_each(tasks, |(task, labels)| {
            let mut products = memory::zeroed(centers.len())?;
            for (sample, label) in iter_samples(task, labels.len()).zip(labels) {
                weights.multiply(&dataset.row(sample), &mut products);
                let mut min_distance = f64::INFINITY;
                for (center, &product) in products.iter().enumerate() {
                    let distance =
                        centers.convert_product_to_distance(dataset, sample, center, product);
                    let is_nearer = distance < min_distance;
                    min_distance = if is_nearer { distance } else { min_distance };
                    *label = if is_nearer { center as u32 } else { *label };
                }
            }
            Ok(())
        })
    }
}

/// Writes [`Centers::coefficients`] to `buffer` with shape `(n_features, n_centers)`, so that each
/// nonzero of a sample reads one contiguous row.
pub fn transpose_coefficients<'a, T: Float>(
    context: &Context,
    dataset: &Dataset<T>,
    centers: &Centers<T>,
    buffer: &'a mut Vec<T>,
) -> Result<WeightMatrix<'a, T>> {
    let n_centers = centers.len();
    let n_features = dataset.n_features();
    if buffer.len() != n_centers * n_features {
        *buffer = memory::zeroed(n_centers * n_features)?;
    }
    write_columns(context, n_centers, |center| (centers.coefficients(center), 1.0), buffer)?;
    WeightMatrix::new(buffer, n_features, n_centers)
}

/// Returns the index of the nearest center of each sample.
pub fn find_nearest_centers<T: Float>(
    context: &Context,
    dataset: &Dataset<T>,
    centers: &Centers<T>,
) -> Result<Vec<u32>> {
    let mut labels = memory::zeroed(dataset.n_samples())?;
    let mut search = ExhaustiveSearch::default();
    search.find_nearest(context, dataset, centers, |sample| sample, &mut labels)?;
    Ok(labels)
}
