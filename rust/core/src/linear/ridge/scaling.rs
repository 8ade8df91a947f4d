//! Diagonal scaling (equilibration) of the normal equations.

use crate::Result;
use crate::linalg::vector_f64::add_scaled;
use crate::linear::solution::create_overflow_error;
use crate::matrix::Row;
use crate::runtime::memory;

/// Removes the unknowns whose diagonal entry is zero, and scales the remaining unknowns.
pub struct DiagonalScaling {
    /// The original index and the scale factor of each retained unknown.
    pub retained: Vec<(usize, f64)>,
    /// The number of unknowns before the removal.
    pub original_dim: usize,
}

impl DiagonalScaling {
    /// Creates factors that give a unit diagonal if `equilibrate` is set, or else factors of 1.
    pub fn new(diagonal: &[f64], equilibrate: bool) -> Result<Self> {
        if !diagonal.iter().all(|entry| entry.is_finite()) {
            return Err(create_overflow_error());
        }
        let retained = (diagonal.iter().enumerate())
            .filter(|&(_, &entry)| entry > 0.0)
            .map(|(index, entry)| (index, if equilibrate { entry.sqrt().recip() } else { 1.0 }))
            .collect();
        Ok(Self { retained, original_dim: diagonal.len() })
    }

    pub fn n_retained(&self) -> usize {
        self.retained.len()
    }

    /// Returns the retained rows and columns of `gram`, multiplied by their factors.
    pub fn scale_gram(&self, mut gram: Vec<f64>) -> Vec<f64> {
        let dim = self.n_retained();
        for (row, &(source_row, row_factor)) in self.retained.iter().enumerate() {
            for (column, &(source_column, column_factor)) in self.retained.iter().enumerate() {
                let entry = gram[source_row * self.original_dim + source_column];
                gram[row * dim + column] = entry * row_factor * column_factor;
            }
        }
        gram.truncate(dim * dim);
        gram
    }

    /// Returns the retained rows of `matrix`, multiplied by their factors.
    pub fn gather_rows(&self, matrix: &[f64], n_columns: usize) -> Result<Vec<f64>> {
        memory::collect((0..self.n_retained() * n_columns).map(|index| {
            let (row, factor) = self.retained[index / n_columns];
            matrix[row * n_columns + index % n_columns] * factor
        }))
    }

    /// Applies the transpose of [`Self::gather_rows`] to `scaled`. Removed rows are zero.
    pub fn scatter_rows(&self, scaled: &[f64], n_columns: usize) -> Result<Vec<f64>> {
        let mut matrix =
            memory::zeroed(memory::checked_element_count(self.original_dim, n_columns)?)?;
        for (values, &(row, factor)) in scaled.chunks(n_columns).zip(&self.retained) {
            add_scaled(&Row::Dense(values), factor, &mut matrix[row * n_columns..][..n_columns]);
        }
        Ok(matrix)
    }
}
