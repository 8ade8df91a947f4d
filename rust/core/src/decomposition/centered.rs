//! The implicitly centered matrix `A = X - u mᵀ`, with the row scales `u` and the mean
//! `m = Xᵀu / |u|²`.

use std::ops::Range;

use crate::linalg::moments::{self, ReferencePoint};
use crate::linalg::vector::dot_f64;
use crate::linalg::vector_f64;
use crate::matrix::{Matrix, Row};
use crate::runtime::{Context, memory};
use crate::simd::Float;
use crate::{Error, Result, ensure};

/// A column is tested for being constant if its first value is within this relative distance of its
/// mean.
const CONSTANT_COLUMN_TOLERANCE: f64 = 1e-9;

/// The choice of the row scales `u`.
#[derive(Debug, Clone, Copy)]
pub enum Centering<'a> {
    /// `u = 0`.
    None,
    /// `u = 1`.
    Mean,
    /// An explicit `u`. The mean of `n` samples is represented by the row `√n * mean` with the
    /// scale `√n`.
    RowScales(&'a [f64]),
}

/// The matrix `A`, which is never stored.
pub struct CenteredMatrix<'a, T> {
    pub(super) x: Matrix<'a, T>,
    row_scales: Option<&'a [f64]>,
    /// The mean `m`, or empty without centering.
    pub mean: Vec<f64>,
    /// `|u|²`, the number of samples that the rows represent.
    pub(super) total_weight: f64,
}

impl<'a, T: Float> CenteredMatrix<'a, T> {
    /// Computes the mean of `x`, unless `centering` is [`Centering::None`].
    pub fn new(context: &Context, x: Matrix<'a, T>, centering: Centering<'a>) -> Result<Self> {
        let mut a = Self { x, row_scales: None, mean: Vec::new(), total_weight: x.n_rows() as f64 };
        match centering {
            Centering::None => return Ok(a),
            Centering::Mean => {}
            Centering::RowScales(row_scales) => {
                ensure!(
                    row_scales.len() == x.n_rows(),
                    "row_scales has length {}, but X has n_samples={}",
                    row_scales.len(),
                    x.n_rows()
                );
                a.row_scales = Some(row_scales);
                a.total_weight = row_scales.iter().map(|scale| scale * scale).sum();
            }
        }
        a.mean = moments::compute_weighted_sum(context, &x, |row| a.row_scale(row))?;
        a.mean.iter_mut().for_each(|sum| *sum /= a.total_weight);
        if let Some(column) = a.mean.iter().position(|mean| !mean.is_finite()) {
            return Err(Error::Invalid(format!(
                "X is so large that the mean of column {column} overflows; scale X"
            )));
        }
        a.correct_constant_means();
        Ok(a)
    }

    /// Sets the mean of each constant column to its exact value. A rounded mean would give the
    /// column a nonzero variance.
    fn correct_constant_means(&mut self) {
        if self.x.is_sparse() || self.row_scales.is_some() {
            return;
        }
        for (column, &first_value) in self.x.row(0).values().iter().enumerate() {
            let deviation = (first_value.into() - self.mean[column]).abs();
            if deviation < CONSTANT_COLUMN_TOLERANCE * first_value.into().abs()
                && self.x.values()[column..]
                    .iter()
                    .step_by(self.mean.len())
                    .all(|&value| value == first_value)
            {
                self.mean[column] = first_value.into();
            }
        }
    }

    /// Returns the values of a sparse `X` with the mean subtracted from each fully stored column
    /// whose values are all near it, or `None` if there is no such column. Centering these columns
    /// after a product could cause catastrophic cancellation.
    pub(super) fn shift_full_columns(&self, context: &Context) -> Result<Option<Vec<T>>> {
        if !self.is_sparse() || !self.is_centered() {
            return Ok(None);
        }
        // Subtraction is exact within a factor of two (Sterbenz's lemma). Input with `row_scales`
        // is always `f64`, and is exempt from that condition.
        let round_mean = |column: usize| T::from_f64(self.mean[column]).into();
        let mut counts = memory::zeroed::<usize>(self.mean.len())?;
        for block in self.x.row_blocks() {
            context.check_interrupt()?;
            for row in block {
                self.x.row(row).for_each(|column, value| {
                    let is_exact = (0.5..=2.0).contains(&(value.into() / round_mean(column)));
                    counts[column] += usize::from(is_exact || self.row_scales.is_some());
                });
            }
        }
        let get_shift = |column: usize| {
            if counts[column] == self.x.n_rows() { round_mean(column) } else { 0.0 }
        };
        if (0..counts.len()).all(|column| get_shift(column) == 0.0) {
            return Ok(None);
        }
        let mut values = memory::with_capacity(self.nnz())?;
        for block in self.x.row_blocks() {
            context.check_interrupt()?;
            for row in block {
                self.x.row(row).for_each(|column, value| {
                    values.push(T::from_f64(value.into() - self.row_scale(row) * get_shift(column)))
                });
            }
        }
        Ok(values.iter().all(|value| value.is_finite()).then_some(values))
    }

    /// Returns a matrix with the same sparsity pattern and centering, and the finite `values`.
    pub(super) fn with_values<'b>(
        &'b self,
        context: &Context,
        values: &'b [T],
    ) -> Result<CenteredMatrix<'b, T>> {
        let centering = match self.row_scales {
            Some(row_scales) => Centering::RowScales(row_scales),
            None if self.is_centered() => Centering::Mean,
            None => Centering::None,
        };
        CenteredMatrix::new(context, self.x.with_values(values), centering)
    }

    pub(super) fn shape(&self) -> (usize, usize) {
        (self.x.n_rows(), self.x.n_columns())
    }

    pub(super) fn is_sparse(&self) -> bool {
        self.x.is_sparse()
    }

    pub(super) fn is_centered(&self) -> bool {
        !self.mean.is_empty()
    }

    pub(super) fn nnz(&self) -> usize {
        self.x.values().len()
    }

    #[inline(always)]
    pub(super) fn row_scale(&self, row: usize) -> f64 {
        self.row_scales.map_or(1.0, |row_scales| row_scales[row])
    }

    /// Writes a row of `A` to the start of `out`.
    #[inline]
    pub(super) fn write_row<W: Float>(&self, row: usize, out: &mut [W]) {
        let out = &mut out[..self.x.n_columns()];
        vector_f64::write_centered(&self.x.row(row), self.row_scale(row), &self.mean, out);
    }

    /// Writes `columns` of a row of `A` to the start of `out`. `X` must be dense.
    #[inline]
    pub(super) fn write_row_slice<W: Float>(
        &self,
        row: usize,
        columns: Range<usize>,
        out: &mut [W],
    ) {
        let mean = self.mean.get(columns.clone()).unwrap_or_default();
        let values = Row::Dense(&self.x.row(row).values()[columns]);
        vector_f64::write_centered(&values, self.row_scale(row), mean, out);
    }

    /// Returns the squared Frobenius norm of `A`.
    pub(super) fn compute_sum_of_squares(&self, context: &Context) -> Result<f64> {
        let mean = ReferencePoint::new(&self.mean);
        moments::sum_over_rows(context, &self.x, |index| match self.x.row(index) {
            row if self.is_centered() => mean.squared_distance(&row, self.row_scale(index)),
            row => dot_f64(row.values(), row.values()),
        })
    }
}
