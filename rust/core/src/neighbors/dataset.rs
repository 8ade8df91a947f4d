//! Samples with their norms, and the reduced distance that defines the neighbors.

use super::Metric;
use crate::linalg::{moments, underflow, vector, vector_f64};
use crate::matrix::{Matrix, Row};
use crate::runtime::Context;
use crate::runtime::memory::TryGrow;
use crate::simd::Float;
use crate::{Result, ensure};

/// Larger norms could overflow a squared distance.
pub const MAX_SQUARED_NORM: f64 = 1e300;

pub struct Dataset<'a, T> {
    pub x: Matrix<'a, T>,
    pub metric: Metric,
    pub squared_norms: Vec<f64>,
}

/// One sample as a dense `f64` vector, for computing its distance to many others.
#[derive(Default)]
pub struct Query {
    pub values: Vec<f64>,
    /// The indices of the nonzero `values`, in ascending order.
    pub nonzero_columns: Vec<usize>,
    pub squared_norm: f64,
}

/// Fails unless `squared_value`, a squared norm or distance, is below `limit`.
#[inline]
pub fn check_magnitude(squared_value: f64, limit: f64) -> Result<()> {
    ensure!(
        squared_value < limit,
        "X is too large for distances, or is no longer finite: a squared norm is \
         {squared_value:e}, and the limit is {limit:e}; scale X"
    );
    Ok(())
}

impl<'a, T: Float> Dataset<'a, T> {
    pub fn new(context: &Context, x: Matrix<'a, T>, metric: Metric) -> Result<Self> {
        let squared_norms = moments::map_rows(context, &x, |row| {
            vector::dot_f64(x.row(row).values(), x.row(row).values())
        })?;
        squared_norms.iter().try_for_each(|&value| check_magnitude(value, MAX_SQUARED_NORM))?;
        Ok(Self { x, metric, squared_norms })
    }

    /// Returns all values with the tiny rows scaled up, if the cosines of any row would underflow.
    pub fn rescale_tiny_rows(&self) -> Result<Option<Vec<T>>> {
        if self.metric != Metric::Cosine {
            return Ok(None);
        }
        let min_squared_norm = underflow::MIN_COSINE_NORM.powi(2);
        underflow::rescale_tiny_rows(&self.x, |row| self.squared_norms[row] < min_squared_norm)
    }

    /// Sets `query` to the sample at `index`.
    pub fn load_query(&self, query: &mut Query, index: usize) -> Result<()> {
        query.values.try_grow_to(self.x.n_columns())?;
        query.nonzero_columns.drain(..).for_each(|column| query.values[column] = 0.0);
        query.nonzero_columns.try_reserve(self.x.row(index).values().len())?;
        self.x.row(index).for_each(|column, value| {
            if value != T::ZERO {
                query.values[column] = value.into();
                query.nonzero_columns.push(column);
            }
        });
        query.squared_norm = self.squared_norms[index];
        Ok(())
    }

    /// Returns the reduced distance between `query` and the sample at `index`.
    #[inline]
    pub fn compute_distance(&self, query: &Query, index: usize) -> f64 {
        let row = self.x.row(index);
        if self.metric == Metric::Cosine {
            let cosine = vector_f64::dot_unrolled(&row, &query.values)
                / (query.squared_norm.sqrt() * self.squared_norms[index].sqrt());
            return if cosine.is_finite() { (1.0 - cosine).clamp(0.0, 2.0) } else { 1.0 };
        }
        if let Row::Dense(values) = row {
            return vector_f64::squared_distance(values, &query.values);
        }
        // The two patterns are merged, since `|a|² + |b|² - 2 a·b` cancels for nearby samples.
        let mut sum = 0.0;
        let mut query_columns = query.nonzero_columns.iter().peekable();
        row.for_each(|column, value| {
            while let Some(&query_column) = query_columns.next_if(|&&next| next <= column) {
                sum += if query_column < column { query.values[query_column].powi(2) } else { 0.0 };
            }
            sum += (value.into() - query.values[column]).powi(2);
        });
        query_columns.fold(sum, |sum, &column| sum + query.values[column].powi(2))
    }

    /// Returns the reciprocal of a sample's norm, or zero for a zero vector.
    pub fn get_inverse_norm(&self, index: usize) -> f64 {
        let squared_norm = self.squared_norms[index];
        if squared_norm > 0.0 { squared_norm.sqrt().recip() } else { 0.0 }
    }
}
