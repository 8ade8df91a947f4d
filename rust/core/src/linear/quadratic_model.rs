//! The second-order approximation of a loss that coordinate descent minimizes.
//!
//! For a softmax, the Hessian of one sample in its scores is `sample_weight (diag(p) - p pᵀ)`,
//! where `p` is the vector of probabilities. The term `p pᵀ` couples the outputs.

use std::ops::Range;

use super::column_matrix::ColumnMatrix;
use crate::Result;
use crate::linalg::{gram, vector_f64};
use crate::matrix::Row;
use crate::optim::coordinate_descent::Quadratic;
use crate::runtime::Context;
use crate::simd::Float;

const MAX_HESSIAN_DIM: usize = 600;
/// The Hessian is formed only if at least one in this many elements of its columns is stored.
const MAX_INVERSE_DENSITY: usize = 8;

/// A quadratic function of the weights, which are indexed by `feature * n_outputs + output`.
/// `derivatives` and `curvatures` have shape `(n_outputs, n_samples)`.
pub struct QuadraticModel<'a, T> {
    pub columns: &'a ColumnMatrix<'a, T>,
    /// The derivative with respect to each score, without the coupling term of a softmax.
    pub derivatives: Vec<f64>,
    /// The weighted second derivative of each score. For a softmax, the weighted probability.
    pub curvatures: &'a [f64],
    /// For a softmax, `p` times the change of the scores, for each sample. Otherwise empty.
    pub mean_score_deltas: Vec<f64>,
    /// For a softmax, the reciprocal of each sample weight, or zero for a zero weight.
    pub inverse_sample_weights: &'a [f64],
}

impl<'a, T: Float> QuadraticModel<'a, T> {
    /// Returns the column of weight `index`, and the range of its output in `derivatives`.
    #[inline(always)]
    fn locate_weight(&self, index: usize) -> (Row<'a, T>, Range<usize>) {
        let n_samples = self.columns.n_rows();
        if self.mean_score_deltas.is_empty() {
            return (self.columns.column(index), 0..n_samples);
        }
        let n_outputs = self.derivatives.len() / n_samples;
        let output = index % n_outputs;
        (self.columns.column(index / n_outputs), output * n_samples..(output + 1) * n_samples)
    }

    /// Computes the Hessian of the weights at `indices`. Returns `None` if that would cost more
    /// than a few sweeps of coordinate descent, because the columns are too many or too sparse.
    pub fn compute_hessian(
        &self,
        context: &Context,
        indices: &[usize],
    ) -> Result<Option<Vec<f64>>> {
        let n_samples = self.columns.n_rows();
        let dim = indices.len();
        let nnz: usize =
            indices.iter().map(|&index| self.locate_weight(index).0.values().len()).sum();
        if !(1..=MAX_HESSIAN_DIM.min(n_samples)).contains(&dim)
            || MAX_INVERSE_DENSITY * nnz < n_samples * dim
        {
            return Ok(None);
        }
        let compute_gram = |get_squared_scale: &(dyn Fn(usize, f64) -> f64 + Sync)| {
            gram::compute_dense_gram::<f64>(context, n_samples, dim, |rows, panels, buffer| {
                for (position, &index) in indices.iter().enumerate() {
                    let (column, range) = self.locate_weight(index);
                    buffer[..rows.len()].fill(0.0);
                    let mut write_value = |row: usize, value: T| {
                        buffer[row - rows.start] = value.into()
                            * get_squared_scale(row, self.curvatures[range.start + row]).sqrt();
                    };
                    match column {
                        Row::Dense(values) => {
                            rows.clone().for_each(|row| write_value(row, values[row]))
                        }
                        _ => column.slice_columns(rows.clone()).for_each(write_value),
                    }
                    panels.set_column(position, &buffer[..rows.len()]);
                }
            })
        };
        let mut hessian = compute_gram(&|_, curvature| curvature)?;
        if !self.mean_score_deltas.is_empty() {
            let couplings = compute_gram(&|row, weighted_probability| {
                weighted_probability * weighted_probability * self.inverse_sample_weights[row]
            })?;
            let n_outputs = self.derivatives.len() / n_samples;
            for (position, (entry, coupling)) in hessian.iter_mut().zip(couplings).enumerate() {
                let is_same_output =
                    indices[position / dim] % n_outputs == indices[position % dim] % n_outputs;
                *entry = if is_same_output { *entry } else { 0.0 } - coupling;
            }
        }
        Ok(Some(hessian))
    }

    /// Computes the second derivative with respect to weight `index`.
    pub fn compute_curvature(&self, index: usize) -> f64 {
        let (column, range) = self.locate_weight(index);
        let curvatures = &self.curvatures[range];
        let mut sum = 0.0;
        column.for_each(|row, value| {
            let probability = self
                .inverse_sample_weights
                .get(row)
                .map_or(0.0, |inverse| inverse * curvatures[row]);
            sum += value.into() * value.into() * curvatures[row] * (1.0 - probability).max(0.0);
        });
        sum
    }
}

impl<T: Float> Quadratic for QuadraticModel<'_, T> {
    fn partial_derivative(&self, index: usize) -> f64 {
        let (column, range) = self.locate_weight(index);
        if self.mean_score_deltas.is_empty() {
            return vector_f64::dot_unrolled(&column, &self.derivatives);
        }
        let derivatives = &self.derivatives[range.clone()];
        let curvatures = &self.curvatures[range];
        let mut sum = 0.0;
        column.for_each(|row, value| {
            sum +=
                value.into() * (derivatives[row] - curvatures[row] * self.mean_score_deltas[row]);
        });
        sum
    }

    fn update_coordinate(&mut self, index: usize, delta: f64) {
        let (column, range) = self.locate_weight(index);
        let mean_score_deltas = &mut self.mean_score_deltas;
        let derivatives = &mut self.derivatives[range.clone()];
        let curvatures = &self.curvatures[range];
        match column {
            _ if !mean_score_deltas.is_empty() => column.for_each(|row, value| {
                let increment = delta * value.into() * curvatures[row];
                derivatives[row] += increment;
                mean_score_deltas[row] += increment * self.inverse_sample_weights[row];
            }),
            Row::Dense(values) => {
                for ((derivative, &value), curvature) in
                    derivatives.iter_mut().zip(values).zip(curvatures)
                {
                    *derivative += delta * value.into() * curvature;
                }
            }
            _ => column
                .for_each(|row, value| derivatives[row] += delta * value.into() * curvatures[row]),
        }
    }
}
