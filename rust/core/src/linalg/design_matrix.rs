//! The centered design matrix `X - 1 μᵀ` of a regression as a linear operator, where `μ` is the
//! weighted mean of the samples.
//!
//! A dense `X` is centered one block at a time. A sparse `X` is not modified: the other operand or
//! the result is centered instead.

use std::ops::Range;

use pulp::Simd;

use super::centered_product::CenteredRows;
use super::{WeightMatrix, gram, interleaved, moments, vector, vector_f64};
use crate::matrix::{Csr, Matrix, Row, chunk_ranges};
use crate::runtime::{Context, memory};
use crate::simd::{self, Float};
use crate::{Error, Result};

/// A sparse `X` is densified for its Gram matrix if it has at most this many columns.
const MAX_DENSIFIED_COLUMNS: usize = 64;
/// A sparse `X` is also densified if it has at most this many elements for each stored value.
const MAX_ELEMENTS_PER_NONZERO: usize = 8;

/// A matrix `X` that multiplies row-major matrices of `n_outputs` columns, in the precision `W`.
pub trait LinearOperator<W>: Sync {
    /// Sets `out` to `X rhs`.
    fn matmul(&self, context: &Context, rhs: &[W], n_outputs: usize, out: &mut [W]) -> Result<()> {
        self.matmul_masked(context, rhs, n_outputs, &[], out)
    }
    /// Sets `out` to `X rhs`, but may skip the elements at which `mask` is zero. `mask` is empty or
    /// has the shape of `out`.
    fn matmul_masked(
        &self,
        context: &Context,
        rhs: &[W],
        n_outputs: usize,
        mask: &[W],
        out: &mut [W],
    ) -> Result<()>;
    /// Sets `out` to `Xᵀ rhs`. It may overwrite `rhs`.
    fn transpose_matmul(
        &self,
        context: &Context,
        rhs: &mut [W],
        n_outputs: usize,
        out: &mut [W],
    ) -> Result<()>;
}

/// Weighted samples that are optionally centered.
pub struct DesignMatrix<'a, T> {
    /// The uncentered samples.
    pub x: Matrix<'a, T>,
    /// The weight of each sample.
    pub sample_weights: &'a [f64],
    /// The sum of `sample_weights`.
    pub total_weight: f64,
    /// The weighted mean `μ`, or empty without centering.
    pub origin: Vec<f64>,
    transpose: Option<Csr<T>>,
}

impl<'a, T: Float> DesignMatrix<'a, T> {
    /// Creates the operator. A sparse `x` is also stored transposed.
    pub fn new(
        context: &Context,
        x: Matrix<'a, T>,
        sample_weights: &'a [f64],
        is_centered: bool,
    ) -> Result<Self> {
        let transpose = x.is_sparse().then(|| Csr::from_transpose(context, &x)).transpose()?;
        let total_weight = sample_weights.iter().sum();
        let mut design = Self { x, sample_weights, total_weight, origin: Vec::new(), transpose };
        if is_centered {
            design.origin = design.compute_mean(context)?;
        }
        Ok(design)
    }

    /// Returns the weighted mean of the samples.
    pub fn compute_mean(&self, context: &Context) -> Result<Vec<f64>> {
        let mut sums = match self.transpose() {
            Some(transpose) => moments::map_rows(context, &transpose, |column| {
                vector_f64::dot_unrolled(&transpose.row(column), self.sample_weights)
            })?,
            None => {
                moments::compute_weighted_sum(context, &self.x, |row| self.sample_weights[row])?
            }
        };
        sums.iter_mut().for_each(|sum| *sum /= self.total_weight);
        Ok(sums)
    }

    /// Returns `xᵀ` if `x` is sparse.
    pub fn transpose(&self) -> Option<Matrix<'_, T>> {
        self.transpose.as_ref().map(Csr::view)
    }

    /// Returns the scatter of each column: its weighted sum of squared deviations from `mean`. That
    /// of a constant column is exactly zero.
    pub fn compute_scatter(&self, context: &Context, mean: &[f64]) -> Result<Vec<f64>> {
        let scatters = match self.transpose() {
            Some(transpose) => moments::map_rows(context, &transpose, |column| {
                let mut stored_scatter = 0.0;
                let mut stored_weight = 0.0;
                transpose.row(column).for_each(|row, value| {
                    stored_scatter +=
                        self.sample_weights[row] * (value.into() - mean[column]).powi(2);
                    stored_weight += self.sample_weights[row];
                });
                stored_scatter + (self.total_weight - stored_weight).max(0.0) * mean[column].powi(2)
            })?,
            None => {
                moments::sum_in_order(context.map(self.x.partition_rows(mean.len()), |rows| {
                    let mut sums = memory::zeroed::<f64>(mean.len())?;
                    for block in self.x.row_blocks_in(rows) {
                        context.check_interrupt()?;
                        for row in block {
                            let weight = self.sample_weights[row];
                            add_squared_deviations(
                                self.x.row(row).values(),
                                mean,
                                weight,
                                &mut sums,
                            );
                        }
                    }
                    Ok(sums)
                })?)
            }
        };
        self.zero_negligible_scatters(scatters, mean)
    }

    /// Returns the [scatter](Self::compute_scatter) of each column about `origin`.
    pub fn compute_origin_scatter(&self, context: &Context) -> Result<Vec<f64>> {
        let zeros = memory::zeroed(if self.origin.is_empty() { self.x.n_columns() } else { 0 })?;
        self.compute_scatter(context, if self.origin.is_empty() { &zeros } else { &self.origin })
    }

    /// Returns [`Self::compute_origin_scatter`], from the diagonal of `gram = AᵀA` if that is
    /// accurate.
    pub fn compute_scatter_from_gram(&self, context: &Context, gram: &[f64]) -> Result<Vec<f64>> {
        if self.x.is_sparse() && !self.origin.is_empty() {
            return self.compute_origin_scatter(context);
        }
        let diagonal = gram.iter().step_by(self.x.n_columns() + 1).copied();
        self.zero_negligible_scatters(memory::collect(diagonal)?, &self.origin)
    }

    /// Returns the ratio of the largest column scatter to the median of the nonzero scatters.
    pub fn compute_scatter_ratio(&self, context: &Context) -> Result<f64> {
        let mut scatters = self.compute_origin_scatter(context)?;
        scatters.retain(|&scatter| scatter > 0.0);
        scatters.sort_unstable_by(f64::total_cmp);
        Ok(scatters.last().map_or(1.0, |largest| largest / scatters[(scatters.len() - 1) / 2]))
    }

    /// Zeroes each scatter that is within the rounding error of `mean`. Fails if one overflowed.
    fn zero_negligible_scatters(&self, mut scatters: Vec<f64>, mean: &[f64]) -> Result<Vec<f64>> {
        if let Some(column) = scatters.iter().position(|scatter| !scatter.is_finite()) {
            return Err(Error::Invalid(format!(
                "X is so large that the variance of column {column} overflows; scale X"
            )));
        }
        let relative_error = 8.0 * f64::EPSILON * (self.x.n_rows() as f64).sqrt();
        for (scatter, mean) in scatters.iter_mut().zip(mean) {
            if *scatter <= self.total_weight * (relative_error * mean).powi(2) {
                *scatter = 0.0;
            }
        }
        Ok(scatters)
    }

    /// Writes `columns` of a centered row, times the square root of its weight, to the start of
    /// `out`.
    pub fn write_scaled_row<W: Float>(&self, row: usize, columns: Range<usize>, out: &mut [W]) {
        let origin = self.origin.get(columns.clone()).unwrap_or_default();
        let out = &mut out[..columns.len()];
        match self.x.row(row) {
            Row::Dense(values) => {
                vector_f64::write_centered(&Row::Dense(&values[columns]), 1.0, origin, out)
            }
            sparse_row => vector_f64::write_centered(&sparse_row, 1.0, origin, out),
        }
        if self.sample_weights[row] != 1.0 {
            let sqrt_weight = W::from_f64(self.sample_weights[row].sqrt());
            out.iter_mut().for_each(|value| *value *= sqrt_weight);
        }
    }

    /// Returns `AAᵀ` if `is_dual` and `AᵀA` otherwise, where
    /// `A = diag(√sample_weights) (X - 1 μᵀ)`.
    pub fn compute_gram<W: Float>(&self, context: &Context, is_dual: bool) -> Result<Vec<f64>> {
        let n_rows = self.x.n_rows();
        let n_columns = self.x.n_columns();
        // Densifying short sparse rows is cheap, and centers them without cancellation.
        let is_densified = !is_dual
            && n_columns
                <= MAX_DENSIFIED_COLUMNS
                    .max(MAX_ELEMENTS_PER_NONZERO * self.x.values().len() / n_rows);
        match self.transpose() {
            Some(transpose) if !is_densified => {
                self.compute_sparse_gram(context, &transpose, is_dual)
            }
            _ if is_dual => gram::compute_dense_gram::<W>(
                context,
                n_columns,
                n_rows,
                |columns, panels, buffer| {
                    for row in 0..n_rows {
                        self.write_scaled_row(row, columns.clone(), buffer);
                        panels.set_column(row, &buffer[..columns.len()]);
                    }
                },
            ),
            _ => {
                gram::compute_dense_gram::<W>(context, n_rows, n_columns, |rows, panels, buffer| {
                    for (panel_row, row) in rows.enumerate() {
                        self.write_scaled_row(row, 0..n_columns, buffer);
                        panels.set_row(panel_row, buffer);
                    }
                })
            }
        }
    }

    fn compute_sparse_gram(
        &self,
        context: &Context,
        transpose: &Matrix<T>,
        is_dual: bool,
    ) -> Result<Vec<f64>> {
        let Self { x, sample_weights, origin, total_weight, .. } = self;
        if !is_dual {
            let mut gram =
                gram::compute_sparse_gram(context, transpose, x, |row| sample_weights[row])?;
            for (gram_row, mean) in gram.chunks_mut(x.n_columns()).zip(origin) {
                vector_f64::add_scaled(&Row::Dense(origin), -total_weight * mean, gram_row);
            }
            return Ok(gram);
        }
        // `(xᵢ - μ)·(xⱼ - μ) = xᵢ·xⱼ - sᵢ - sⱼ`, with the shifts `sᵢ = xᵢ·μ - |μ|² / 2`.
        let mut gram = gram::compute_sparse_gram(context, x, transpose, |_| 1.0)?;
        let half_squared_norm = vector::dot_f64(origin, origin) / 2.0;
        let compute_shift = |row| {
            if origin.is_empty() {
                0.0
            } else {
                vector_f64::dot_unrolled(&x.row(row), origin) - half_squared_norm
            }
        };
        let shifts = moments::map_rows(context, x, compute_shift)?;
        let sqrt_weights = memory::collect(sample_weights.iter().map(|weight| weight.sqrt()))?;
        for (row, gram_row) in gram.chunks_mut(x.n_rows()).enumerate() {
            for ((element, shift), sqrt_weight) in
                gram_row.iter_mut().zip(&shifts).zip(&sqrt_weights)
            {
                *element = (*element - (shift + shifts[row])) * (sqrt_weight * sqrt_weights[row]);
            }
        }
        Ok(gram)
    }
}

impl<T: Float, W: Float> LinearOperator<W> for DesignMatrix<'_, T> {
    fn matmul_masked(
        &self,
        context: &Context,
        rhs: &[W],
        n_outputs: usize,
        mask: &[W],
        out: &mut [W],
    ) -> Result<()> {
        if !self.x.is_sparse() {
            let centered = CenteredRows { x: self.x, origin: &self.origin };
            return centered.matmul_masked(context, rhs, n_outputs, mask, out);
        }
        multiply_sparse(context, &self.x, rhs, n_outputs, out)?;
        if !self.origin.is_empty() {
            let mut sums = memory::zeroed(n_outputs)?;
            WeightMatrix::with_stride(out, n_outputs, n_outputs)
                .multiply(&Row::Dense(self.sample_weights), &mut sums);
            let means = Vec::from_iter(sums.iter().map(|sum| sum / self.total_weight));
            interleaved::update_and_sum(context, [out], [], &means, |[value], [], mean| {
                *value -= mean;
                W::ZERO
            })?;
        }
        Ok(())
    }

    fn transpose_matmul(
        &self,
        context: &Context,
        rhs: &mut [W],
        n_outputs: usize,
        out: &mut [W],
    ) -> Result<()> {
        let Some(transpose) = self.transpose() else {
            let centered = CenteredRows { x: self.x, origin: &self.origin };
            return centered.transpose_matmul(context, rhs, n_outputs, out);
        };
        if !self.origin.is_empty() {
            let sums = interleaved::sum_vectors(context, rhs, n_outputs)?;
            let means = Vec::from_iter(sums.iter().map(|sum| W::from_f64(sum / self.total_weight)));
            for (rhs_row, &weight) in rhs.chunks_exact_mut(n_outputs).zip(self.sample_weights) {
                rhs_row
                    .iter_mut()
                    .zip(&means)
                    .for_each(|(value, &mean)| *value -= W::from_f64(weight) * mean);
            }
        }
        multiply_sparse(context, &transpose, rhs, n_outputs, out)
    }
}

/// Sets `out` to `x rhs`.
fn multiply_sparse<T: Float, W: Float>(
    context: &Context,
    x: &Matrix<T>,
    rhs: &[W],
    n_outputs: usize,
    out: &mut [W],
) -> Result<()> {
    let weights = WeightMatrix::with_stride(rhs, n_outputs, n_outputs);
    let rows_per_task = x.rows_per_block().div_ceil(n_outputs.min(4));
    context.for_each(
        chunk_ranges(x.n_rows(), rows_per_task).zip(out.chunks_mut(rows_per_task * n_outputs)),
        |(rows, out)| {
            for (row, out) in rows.zip(out.chunks_exact_mut(n_outputs)) {
                match out {
                    [product] => *product = W::from_f64(vector_f64::dot_unrolled(&x.row(row), rhs)),
                    _ => weights.multiply_low_precision(&x.row(row), out),
                }
            }
            Ok(())
        },
    )
}

#[pulp::with_simd(add_squared_deviations = simd::arch())]
#[inline(always)]
fn add_squared_deviations_with<'a, S: Simd, T: Float>(
    _: S,
    row: &'a [T],
    mean: &'a [f64],
    weight: f64,
    sums: &'a mut [f64],
) {
    for ((sum, &value), mean) in sums.iter_mut().zip(row).zip(mean) {
        *sum += weight * (value.into() - mean) * (value.into() - mean);
    }
}
