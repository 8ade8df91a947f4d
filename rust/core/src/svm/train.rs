//! One-vs-one training, in parallel over the pairs of classes.

use super::cache::KernelCache;
use super::solver::{MAX_WORKING_SET_SIZE, solve_dual};
use super::{Kernel, list_class_pairs};
use crate::linalg::underflow;
use crate::matrix::Matrix;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::Float;
use crate::{Result, ensure};

/// The stopping criteria and the memory limit of the solver.
#[derive(Clone, Copy)]
pub struct Settings {
    /// The maximum violation of the optimality conditions at convergence.
    pub tolerance: f64,
    /// The maximum number of two-variable updates for each pair of classes.
    pub max_iterations: u64,
    /// The total size of all kernel caches. It is exceeded if one working set requires more.
    pub cache_bytes: usize,
}

/// The SVM of one pair of classes.
pub struct BinaryModel {
    /// The sample indices of the support vectors.
    pub support: Vec<usize>,
    /// The dual coefficient of each support vector.
    pub dual_coefficients: Vec<f64>,
    /// The constant term of the decision function.
    pub intercept: f64,
    /// The number of two-variable updates.
    pub n_iterations: u64,
    /// Whether the solver reached the tolerance.
    pub converged: bool,
}

/// Fits one SVM for each pair of classes, in lexicographic order. `costs` contains the penalty `C`
/// of each sample, and samples whose cost is zero are excluded.
pub fn fit<T: Float>(
    context: &Context,
    x: Matrix<T>,
    labels: &[u32],
    n_classes: usize,
    costs: &[f64],
    kernel: Kernel,
    settings: Settings,
) -> Result<Vec<BinaryModel>> {
    ensure!(
        labels.len() == x.n_rows() && costs.len() == x.n_rows(),
        "labels has length {} and costs has length {}, but X has n_samples={}",
        labels.len(),
        costs.len(),
        x.n_rows()
    );
    check_features(&x, kernel)?;
    let class_samples = group_by_class(labels, n_classes, costs)?;
    let pairs = list_class_pairs(n_classes)?;
    let origin = kernel.compute_origin(context, &x)?;
    let n_caches = context.n_threads().min(pairs.len()).max(1);
    let elements_per_cache = settings.cache_bytes / n_caches / size_of::<T>();
    let fit_pair = |&[positive_class, negative_class]: &[usize; 2]| {
        let mut samples = memory::collect(class_samples[positive_class].iter().copied())?;
        samples.try_extend(&class_samples[negative_class])?;
        let signed_costs = memory::collect(samples.iter().map(|&sample| {
            let sign = if labels[sample] as usize == positive_class { 1.0 } else { -1.0 };
            sign * costs[sample]
        }))?;
        let capacity = (elements_per_cache / samples.len()).max(MAX_WORKING_SET_SIZE);
        let mut cache = KernelCache::new(context, x, &samples, kernel, &origin, capacity)?;
        let solution = solve_dual(context, &mut cache, &signed_costs, settings)?;
        context.advance_progress(1);
        let (support, dual_coefficients) = std::iter::zip(&samples, solution.coefficients)
            .filter(|&(_, coefficient)| coefficient != 0.0)
            .map(|(&sample, coefficient)| (sample, coefficient))
            .unzip();
        Ok(BinaryModel {
            support,
            dual_coefficients,
            intercept: solution.intercept,
            n_iterations: solution.n_iterations,
            converged: solution.converged,
        })
    };
    context.set_progress_total(pairs.len());
    context.with_persistent_workers(|| context.map(pairs.iter(), fit_pair))
}

fn check_features<T: Float>(x: &Matrix<T>, kernel: Kernel) -> Result<()> {
    if let Kernel::Precomputed = kernel {
        ensure!(
            !x.is_sparse() && x.n_columns() == x.n_rows(),
            "X is a {} matrix of shape ({}, {}), but a precomputed kernel must be a dense square \
             matrix",
            if x.is_sparse() { "sparse" } else { "dense" },
            x.n_rows(),
            x.n_columns()
        );
        return Ok(());
    }
    // The dot products are computed in `T`, so float32 input underflows at a larger scale.
    let min_scale =
        if size_of::<T>() == 4 { underflow::MIN_SCALE_F32 } else { underflow::MIN_SCALE };
    underflow::check_matrix(x, true, min_scale)
}

/// Returns the samples of each class that have a positive cost.
fn group_by_class(labels: &[u32], n_classes: usize, costs: &[f64]) -> Result<Vec<Vec<usize>>> {
    let mut class_samples = memory::collect((0..n_classes).map(|_| Vec::new()))?;
    for sample in (0..labels.len()).filter(|&sample| costs[sample] > 0.0) {
        let label = labels[sample] as usize;
        ensure!(label < n_classes, "labels[{sample}]={label} must be below n_classes={n_classes}");
        class_samples[label].try_push(sample)?;
    }
    for (class, samples) in class_samples.iter().enumerate() {
        ensure!(
            !samples.is_empty(),
            "class index {class} has 0 samples with a positive weight, but at least 1 is required"
        );
    }
    Ok(class_samples)
}
