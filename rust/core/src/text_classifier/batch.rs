//! Partly labelled samples, and the matrix operations that the kernels share.

use crate::linalg::WeightMatrix;
use crate::matrix::Matrix;
use crate::runtime::{Context, memory};
use crate::{Result, ensure};

/// The code of a sample without a label.
pub const UNLABELLED: i64 = -1;
/// The code of a sample that must have no effect on the fit.
pub const EXCLUDED: i64 = -2;
/// The approximate number of elements in one task.
const BLOCK_ELEMENTS: usize = 1 << 14;

/// The label of each sample.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    /// A class index, [`UNLABELLED`] or [`EXCLUDED`].
    pub codes: &'a [i64],
    /// The number of classes.
    pub n_classes: usize,
}

impl Labels<'_> {
    /// Checks the codes, and that a matrix of `n_elements` has one row per code.
    pub(super) fn validate(&self, n_elements: usize) -> Result<()> {
        let n_samples = self.codes.len();
        let n_classes = self.n_classes;
        ensure!(
            n_elements > 0 && memory::checked_element_count(n_samples, n_classes)? == n_elements,
            "scores has {n_elements} elements, but must have the non-empty shape \
             (n_samples={n_samples}, n_classes={n_classes})"
        );
        for &code in self.codes {
            ensure!(
                (EXCLUDED..n_classes as i64).contains(&code),
                "codes contains {code}, but each code must be in [{EXCLUDED}, {n_classes})"
            );
        }
        Ok(())
    }
}

/// The feature matrix of a batch of samples.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// `X`.
    pub features: Matrix<'a, f32>,
    /// `Xᵀ`, with which each feature's sum is computed by one thread.
    pub transpose: Matrix<'a, f32>,
}

/// Returns the number of elements in one task's block of rows.
pub(super) fn get_block_length(n_columns: usize) -> usize {
    BLOCK_ELEMENTS.div_ceil(n_columns) * n_columns
}

/// Calls `write_row(row_index, product_row, output_row)` for each row of `left · right`.
pub(super) fn multiply_matrices(
    context: &Context,
    left: &Matrix<f32>,
    right: &[f32],
    n_columns: usize,
    output: &mut [f32],
    write_row: impl Fn(usize, &[f32], &mut [f32]) + Sync,
) -> Result<()> {
    let right = WeightMatrix::new(right, left.n_columns(), n_columns)?;
    ensure!(
        output.len() == memory::checked_element_count(left.n_rows(), n_columns)?,
        "the matrix of batch has {} rows, but {} are expected",
        left.n_rows(),
        output.len() / n_columns
    );
    let rows_per_task = left.rows_per_block().div_ceil(n_columns.div_ceil(16));
    context.for_each(output.chunks_mut(rows_per_task * n_columns).enumerate(), |(task, block)| {
        let mut product = memory::zeroed(n_columns)?;
        for (output_row, row) in block.chunks_exact_mut(n_columns).zip(task * rows_per_task..) {
            right.multiply_low_precision(&left.row(row), &mut product);
            write_row(row, &product, output_row);
        }
        Ok(())
    })
}

/// Adds `left · right` to `output`.
pub(super) fn add_product(
    context: &Context,
    left: &Matrix<f32>,
    right: &[f32],
    n_columns: usize,
    output: &mut [f32],
) -> Result<()> {
    multiply_matrices(context, left, right, n_columns, output, |_, product, sums| {
        sums.iter_mut().zip(product).for_each(|(sum, value)| *sum += value);
    })
}
