//! The one-vs-one decision function. The kernel is evaluated once per sample and support vector,
//! and reused for every pair of classes.

use super::{Kernel, list_class_pairs};
use crate::linalg::packed_rows::PackedRows;
use crate::matrix::{Matrix, chunk_ranges};
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::{self, Float};
use crate::{Result, ensure};

const SAMPLES_PER_TASK: usize = 48;

/// The coefficients of all binary SVMs in the layout of LIBSVM, which stores each support vector
/// once.
pub struct Model<'a> {
    /// The number of support vectors of each class. The support vectors are sorted by class.
    pub n_support: &'a [usize],
    /// A matrix of shape `(n_classes - 1, n_vectors)`. Each column contains the coefficients of one
    /// support vector against each of the other classes.
    pub dual_coefficients: &'a [f64],
    /// The intercept of each pair of classes.
    pub intercepts: &'a [f64],
}

/// Support vectors, packed once for all predictions.
pub struct SupportVectors {
    packed_rows: PackedRows<f64>,
    kernel: Kernel,
}

#[derive(Default)]
struct ThreadScratch {
    kernel_values: Vec<f64>,
    gemm_scratch: Vec<f64>,
    class_sums: Vec<f64>,
}

impl SupportVectors {
    /// Packs the rows of `x` as support vectors.
    pub fn new<T: Float>(context: &Context, x: Matrix<T>, kernel: Kernel) -> Result<Self> {
        let row_indices = memory::collect(0..x.n_rows())?;
        let origin = kernel.compute_origin(context, &x)?;
        Ok(Self { packed_rows: PackedRows::new(context, &x, &row_indices, &origin)?, kernel })
    }

    /// Returns one row per sample of `x`. If `is_pairwise`, it contains the decision value of each
    /// pair of classes. Otherwise it contains the vote count of each class, followed by the sum of
    /// the signed decision values of each class.
    pub fn compute_decision_values<T: Float>(
        &self,
        context: &Context,
        x: Matrix<T>,
        model: &Model,
        is_pairwise: bool,
    ) -> Result<Vec<f64>> {
        let n_classes = model.n_support.len();
        let n_vectors = self.packed_rows.len();
        let pairs = list_class_pairs(n_classes)?;
        self.check_shapes(model, x.n_columns(), pairs.len())?;
        let n_columns = if is_pairwise { pairs.len() } else { 2 * n_classes };
        let mut output =
            memory::zeroed::<f64>(memory::checked_element_count(x.n_rows(), n_columns)?)?;
        let tasks = chunk_ranges(x.n_rows(), SAMPLES_PER_TASK)
            .zip(output.chunks_mut(SAMPLES_PER_TASK * n_columns));
        let mut thread_scratch = context.create_scratch();
        context.for_each_with(&mut thread_scratch, tasks, |scratch, (samples, block)| {
            let ThreadScratch { kernel_values, gemm_scratch, class_sums } = scratch;
            class_sums.try_grow_to((n_classes - 1) * n_classes)?;
            kernel_values.try_grow_to(samples.len() * n_vectors)?;
            let mut kernel_rows =
                Vec::from_iter(kernel_values.chunks_mut(n_vectors).take(samples.len()));
            let rows = Vec::from_iter(samples.map(|sample| x.row(sample)));
            self.kernel.compute_rows(
                context,
                &self.packed_rows,
                &rows,
                &mut kernel_rows,
                gemm_scratch,
            )?;
            for (kernel_row, row) in kernel_rows.iter().zip(block.chunks_mut(n_columns)) {
                sum_by_class(model.dual_coefficients, kernel_row, model.n_support, class_sums);
                for (pair_index, &[a, b]) in pairs.iter().enumerate() {
                    let value = class_sums[(b - 1) * n_classes + a]
                        + class_sums[a * n_classes + b]
                        + model.intercepts[pair_index];
                    ensure!(
                        value.is_finite(),
                        "X is so large that a decision value overflows to {value}; scale X"
                    );
                    if is_pairwise {
                        row[pair_index] = value;
                    } else {
                        row[if value > 0.0 { a } else { b }] += 1.0;
                        row[n_classes + a] += value;
                        row[n_classes + b] -= value;
                    }
                }
            }
            Ok(())
        })?;
        Ok(output)
    }

    fn check_shapes(&self, model: &Model, n_features: usize, n_pairs: usize) -> Result<()> {
        let n_classes = model.n_support.len();
        let n_vectors = self.packed_rows.len();
        ensure!(
            n_features == self.packed_rows.n_columns,
            "X has n_features={n_features}, but the support vectors have {}",
            self.packed_rows.n_columns
        );
        let total_support =
            model.n_support.iter().try_fold(0_usize, |total, &count| total.checked_add(count));
        ensure!(
            n_classes > 1 && total_support == Some(n_vectors),
            "n_support={:?} must have at least 2 elements, and sum to n_vectors={n_vectors}",
            model.n_support
        );
        ensure!(
            model.dual_coefficients.len() == (n_classes - 1) * n_vectors,
            "dual_coefficients has {} elements, but must have shape ({}, {n_vectors})",
            model.dual_coefficients.len(),
            n_classes - 1
        );
        ensure!(
            model.intercepts.len() == n_pairs,
            "intercepts has length {}, but n_classes={n_classes} requires {n_pairs}",
            model.intercepts.len()
        );
        Ok(())
    }
}

/// For each row of `coefficients` and each class, writes to `class_sums` the dot product of that
/// row and `kernel_row` over the support vectors of the class.
#[pulp::with_simd(sum_by_class = simd::arch())]
#[inline(always)]
fn sum_by_class_with<'a, S: pulp::Simd>(
    _: S,
    mut coefficients: &'a [f64],
    kernel_row: &'a [f64],
    n_support: &'a [usize],
    class_sums: &'a mut [f64],
) {
    for row_sums in class_sums.chunks_exact_mut(n_support.len()) {
        let mut kernel_values = kernel_row;
        for (class_sum, &count) in row_sums.iter_mut().zip(n_support) {
            let (coefficient_chunks, coefficient_tail) =
                coefficients.split_off(..count).unwrap_or_default().as_chunks::<4>();
            let (kernel_chunks, kernel_tail) =
                kernel_values.split_off(..count).unwrap_or_default().as_chunks::<4>();
            let mut sums = [0.0; 4];
            for (coefficients, values) in coefficient_chunks.iter().zip(kernel_chunks) {
                (0..4).for_each(|lane| sums[lane] += coefficients[lane] * values[lane]);
            }
            let tail_sum: f64 = std::iter::zip(coefficient_tail, kernel_tail)
                .map(|(coefficient, value)| coefficient * value)
                .sum();
            *class_sum = (sums[0] + sums[2]) + (sums[1] + sums[3]) + tail_sum;
        }
    }
}
