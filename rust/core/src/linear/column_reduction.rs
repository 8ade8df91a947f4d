//! Reduces the number of columns of a sparse matrix without changing the L2-penalized optimum.
//!
//! The optimal weight of an empty column is zero. A singleton column has one nonzero, and the
//! optimal weights of a row's singleton columns are proportional to their values. So one column
//! that contains their Euclidean norm replaces them. In text, over half of the columns are
//! singletons.

use super::Solution;
use super::solution::create_overflow_error;
use crate::Result;
use crate::linalg::moments;
use crate::matrix::{Csr, Matrix, chunk_ranges};
use crate::runtime::{Context, memory};
use crate::simd::Float;

const COLUMNS_PER_TASK: usize = 1 << 12;
/// The matrix is copied only if more than one in this many columns is empty or a singleton.
const MAX_COLUMNS_PER_REMOVED: usize = 8;

/// For each original column: its reduced column, and the ratio of their weights.
type ColumnMap = Vec<(usize, f64)>;

pub struct ColumnReduction<'a, T> {
    original: Matrix<'a, T>,
    reduced: Option<(Csr<T>, ColumnMap)>,
}

impl<'a, T: Float> ColumnReduction<'a, T> {
    pub fn new(context: &Context, original: Matrix<'a, T>) -> Result<Self> {
        let counts =
            if original.is_sparse() { original.count_column_entries(context)? } else { Vec::new() };
        let is_retained = memory::collect(
            counts.iter().enumerate().map(|(column, &count)| count > 1 || column == 0),
        )?;
        let n_removed = is_retained.iter().filter(|&&is_retained| !is_retained).count();
        if n_removed <= is_retained.len() / MAX_COLUMNS_PER_REMOVED {
            return Ok(Self { original, reduced: None });
        }
        let squared_norms = moments::map_rows(context, &original, |row| {
            let mut sum = 0.0;
            original.row(row).for_each(|column, value| {
                sum += if is_retained[column] { 0.0 } else { value.into() * value.into() };
            });
            sum
        })?;
        let norms = memory::collect(squared_norms.iter().map(|sum| T::from_f64(sum.sqrt())))?;
        if !norms.iter().all(|norm| norm.is_finite()) {
            return Err(create_overflow_error());
        }
        // Two parallel tasks build the reduced matrix and the column map.
        let mut results = context.map([true, false].into_iter(), |is_matrix_task| {
            if is_matrix_task {
                let matrix = Csr::from_selected_columns(context, &original, &is_retained, &norms)?;
                Ok((Some(matrix), Vec::new()))
            } else {
                let column_map =
                    build_column_map(context, &original, &is_retained, &norms, &squared_norms)?;
                Ok((None, column_map))
            }
        })?;
        let reduced = results[0].0.take().map(|matrix| (matrix, results.swap_remove(1).1));
        Ok(Self { original, reduced })
    }

    /// Returns the reduced matrix.
    pub fn view(&self) -> Matrix<'_, T> {
        self.reduced.as_ref().map_or(self.original, |(matrix, _)| matrix.view())
    }

    /// Converts `weights` of the original columns to reduced weights that give the same scores.
    pub fn reduce_weights(&self, weights: &[T], n_outputs: usize) -> Result<Vec<f64>> {
        let n_weights = memory::checked_element_count(self.view().n_columns(), n_outputs)?;
        let mut reduced_weights = memory::zeroed::<f64>(n_weights)?;
        for (column, weights) in weights.chunks_exact(n_outputs).enumerate() {
            let (reduced_column, ratio) = self.map_column(column);
            let sums = reduced_weights[reduced_column * n_outputs..].iter_mut().zip(weights);
            sums.for_each(|(sum, &weight)| *sum += ratio * weight.into());
        }
        Ok(reduced_weights)
    }

    /// Converts a `solution` for the reduced columns to a solution for the original columns.
    pub fn expand_solution<W: Float>(
        &self,
        context: &Context,
        solution: &Solution<W>,
    ) -> Result<Solution<T>> {
        let n_columns = self.original.n_columns();
        let n_outputs = solution.parameters.intercepts.len();
        let reduced_weights = &solution.parameters.weights;
        let mut weights = memory::zeroed(memory::checked_element_count(n_columns, n_outputs)?)?;
        let tasks = chunk_ranges(n_columns, COLUMNS_PER_TASK)
            .zip(weights.chunks_mut(COLUMNS_PER_TASK * n_outputs));
        context.for_each(tasks, |(columns, out)| {
            for (column, out) in columns.zip(out.chunks_exact_mut(n_outputs)) {
                let (reduced_column, ratio) = self.map_column(column);
                // Adding 0.0 converts -0.0 to 0.0.
                out.iter_mut()
                    .zip(&reduced_weights[reduced_column * n_outputs..])
                    .for_each(|(out, &weight)| *out = T::from_f64(ratio * weight.into() + 0.0));
            }
            Ok(())
        })?;
        solution.with_weights(weights)
    }

    fn map_column(&self, column: usize) -> (usize, f64) {
        self.reduced.as_ref().map_or((column, 1.0), |(_, column_map)| column_map[column])
    }
}

/// Builds the column map. `norms` and `squared_norms` cover the singleton columns of each row.
fn build_column_map<T: Float>(
    context: &Context,
    original: &Matrix<T>,
    is_retained: &[bool],
    norms: &[T],
    squared_norms: &[f64],
) -> Result<ColumnMap> {
    let mut n_reduced = 0;
    let mut column_map = memory::collect(is_retained.iter().map(|&is_retained| {
        n_reduced += usize::from(is_retained);
        (n_reduced - 1, f64::from(u8::from(is_retained)))
    }))?;
    for block in original.row_blocks() {
        context.check_interrupt()?;
        for row in block.filter(|&row| norms[row] != T::ZERO) {
            let scale = norms[row].into() / squared_norms[row];
            original.row(row).for_each(|column, value| {
                if !is_retained[column] {
                    column_map[column] = (n_reduced, scale * value.into());
                }
            });
            n_reduced += 1;
        }
    }
    Ok(column_map)
}
