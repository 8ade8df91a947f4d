//! The size of the parallel tasks of an assignment.

use crate::cluster::kmeans::Dataset;
use crate::simd::Float;

/// The target number of multiply-add operations in a task.
const TARGET_TASK_COST: usize = 1 << 24;
/// A small dataset is split into this many tasks, but only down to [`MIN_TASK_COST`].
const MIN_TASK_COUNT: usize = 8;
const MIN_TASK_COST: usize = 1 << 21;
/// The fixed cost of comparing a sample with a center, in multiply-add operations.
const COMPARISON_OVERHEAD: usize = 16;
/// The task size that fills the GEMM blocks even if the bounds prune most samples.
pub const MIN_SAMPLES_PER_TASK: usize = 96;
const MAX_SAMPLES_PER_TASK: usize = 8192;
/// The lower limit that replaces [`MIN_SAMPLES_PER_TASK`] for a small dataset.
const MIN_SAMPLES_PER_SMALL_TASK: usize = 24;

/// Returns the number of samples in a task that compares each sample with `n_centers` centers.
pub fn compute_samples_per_task<T: Float>(dataset: &Dataset<T>, n_centers: usize) -> usize {
    let cost_per_sample = n_centers.next_multiple_of(T::PER_CACHE_LINE)
        * (dataset.nnz_per_sample() + COMPARISON_OVERHEAD);
    let small_dataset_limit = (dataset.n_samples() / MIN_TASK_COUNT)
        .max(MIN_TASK_COST / cost_per_sample)
        .max(MIN_SAMPLES_PER_SMALL_TASK);
    (TARGET_TASK_COST / cost_per_sample)
        .clamp(MIN_SAMPLES_PER_TASK, MAX_SAMPLES_PER_TASK)
        .min(small_dataset_limit)
}
