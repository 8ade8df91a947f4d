//! Deterministic parallel reductions over rows: sums, means and squared distances from a point.

use super::vector_f64;
use crate::Result;
use crate::matrix::{Matrix, Row};
use crate::runtime::{Context, memory};
use crate::simd::Float;

/// Returns `Σ get_weight(i) xᵢ` over the rows `xᵢ`.
pub fn compute_weighted_sum<T: Float>(
    context: &Context,
    x: &Matrix<T>,
    get_weight: impl Fn(usize) -> f64 + Sync,
) -> Result<Vec<f64>> {
    let partial_sums = context.map(x.partition_rows(x.n_columns()), |rows| {
        let mut total = memory::zeroed(x.n_columns())?;
        for block in x.row_blocks_in(rows) {
            context.check_interrupt()?;
            block.for_each(|row| vector_f64::add_scaled(&x.row(row), get_weight(row), &mut total));
        }
        Ok(total)
    })?;
    Ok(sum_in_order(partial_sums))
}

/// Returns the sum of `vectors`, which have equal lengths and are added in order.
pub fn sum_in_order(vectors: Vec<Vec<f64>>) -> Vec<f64> {
    let add_vector = |mut total: Vec<f64>, vector: Vec<f64>| {
        total.iter_mut().zip(vector).for_each(|(total, value)| *total += value);
        total
    };
    vectors.into_iter().reduce(add_vector).unwrap_or_default()
}

/// Returns the mean of the rows.
pub fn compute_mean<T: Float>(context: &Context, x: &Matrix<T>) -> Result<Vec<f64>> {
    let mut total = compute_weighted_sum(context, x, |_| 1.0)?;
    total.iter_mut().for_each(|total| *total /= x.n_rows() as f64);
    Ok(total)
}

/// A compensated sum of squares (Knuth's TwoSum). The difference of two such sums remains accurate
/// when one term dominates both.
#[derive(Clone, Copy, Default)]
pub struct SquaredNorm {
    sum: f64,
    compensation: f64,
}

impl SquaredNorm {
    /// Computes the squared norm of `values`.
    pub fn from_values<U: Float>(values: &[U]) -> Self {
        values.iter().fold(Self::default(), |norm, &value| norm.add_square(value.into()))
    }

    #[inline(always)]
    fn add_square(self, value: f64) -> Self {
        let square = value * value;
        let sum = self.sum + square;
        let increment = sum - self.sum;
        let rounding_error = (self.sum - (sum - increment)) + (square - increment);
        Self { sum, compensation: self.compensation + rounding_error }
    }

    #[inline(always)]
    fn subtract(self, other: Self) -> f64 {
        (self.sum - other.sum) + (self.compensation - other.compensation)
    }
}

/// A dense point with its squared norm, so that its distance from a sparse row costs `O(nnz)`.
pub struct ReferencePoint<'a, U = f64> {
    point: &'a [U],
    squared_norm: SquaredNorm,
}

impl<'a, U: Float> ReferencePoint<'a, U> {
    /// Computes the squared norm of `point`.
    pub fn new(point: &'a [U]) -> Self {
        Self::with_squared_norm(point, SquaredNorm::from_values(point))
    }

    /// Uses a precomputed `squared_norm` of `point`.
    pub fn with_squared_norm(point: &'a [U], squared_norm: SquaredNorm) -> Self {
        Self { point, squared_norm }
    }

    /// Returns `|row - scale * point|²`.
    #[inline]
    pub fn squared_distance<T: Float>(&self, row: &Row<T>, scale: f64) -> f64 {
        if let (Row::Dense(values), 1.0) = (row, scale) {
            return vector_f64::squared_distance(values, self.point);
        }
        // Both sums are over the stored columns of `row`.
        let mut partial_distance = 0.0;
        let mut partial_norm = SquaredNorm::default();
        row.for_each(|column, value| {
            let coordinate = self.point[column].into();
            partial_distance += (value.into() - scale * coordinate).powi(2);
            partial_norm = partial_norm.add_square(coordinate);
        });
        partial_distance + scale * scale * self.squared_norm.subtract(partial_norm).max(0.0)
    }
}

/// Returns `Σ compute_term(row)`. The sums of the row blocks are added in order.
pub fn sum_over_rows<T: Float>(
    context: &Context,
    x: &Matrix<T>,
    compute_term: impl Fn(usize) -> f64 + Sync,
) -> Result<f64> {
    Ok(context
        .map(x.row_blocks(), |rows| Ok(rows.map(&compute_term).sum::<f64>()))?
        .into_iter()
        .sum())
}

/// Returns `compute_value(row)` for every row.
pub fn map_rows<T: Float>(
    context: &Context,
    x: &Matrix<T>,
    compute_value: impl Fn(usize) -> f64 + Sync,
) -> Result<Vec<f64>> {
    let mut values = memory::zeroed(x.n_rows())?;
    context.for_each(
        x.row_blocks().zip(values.chunks_mut(x.rows_per_block())),
        |(rows, out)| {
            rows.zip(out).for_each(|(row, out)| *out = compute_value(row));
            Ok(())
        },
    )?;
    Ok(values)
}
