//! An owned, validated copy of the index arrays of a CSR matrix.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Index;
use super::validate::{self, CsrFormat};
use crate::Result;
use crate::runtime::{Context, memory};

/// Row offsets, and column indices that are in range and strictly increasing within each row.
///
/// Kernels index with these without bounds checks. Arrays that other code can write, as Python can
/// despite a Rust borrow, must therefore enter a [`Matrix`](super::Matrix) through this copy.
pub struct CsrPattern<I> {
    columns: Vec<I>,
    row_starts: Vec<I>,
    n_columns: usize,
}

impl<I: Index> CsrPattern<I> {
    /// Copies and validates the index arrays of a matrix with `n_values` stored values. Returns
    /// `None` if they are valid, except that a row has unsorted or duplicate column indices.
    ///
    /// Only the copy is validated, so a concurrent write to the source cannot invalidate it.
    pub fn copy_from(
        context: &Context,
        n_values: usize,
        source_columns: &[I],
        source_row_starts: &[I],
        shape: (usize, usize),
    ) -> Result<Option<Self>> {
        let (n_rows, n_columns) = shape;
        let row_starts = memory::collect(source_row_starts.iter().copied())?;
        let nnz = validate::check_row_starts(&row_starts, n_rows, source_columns.len(), n_values)?;
        let mut columns = memory::with_capacity(nnz)?;
        let mut unwritten = &mut columns.spare_capacity_mut()[..nnz];
        let tasks = validate::split_row_starts(&row_starts).map(|block_starts| {
            let source = &source_columns[validate::get_span(block_starts)];
            let destination = unwritten.split_off_mut(..source.len());
            (block_starts, source, destination.expect("the blocks partition the column indices"))
        });
        let has_violation = AtomicBool::new(false);
        // Each block is validated while it is still in the cache.
        context.for_each(tasks, |(block_starts, source, destination)| {
            let block = destination.write_copy_of_slice(source);
            has_violation
                .fetch_or(!validate::is_canonical(block, block_starts, n_columns), Relaxed);
            Ok(())
        })?;
        assert!(unwritten.is_empty());
        // SAFETY: the blocks cover the first `nnz` elements, as just asserted. `for_each` returned
        // `Ok`, so every task ran and initialized its block.
        unsafe { columns.set_len(nnz) };
        let format = validate::classify_format(has_violation.into_inner(), &columns, n_columns)?;
        Ok((format == CsrFormat::Canonical).then_some(Self { columns, row_starts, n_columns }))
    }

    /// Returns the column index of each stored value.
    pub fn columns(&self) -> &[I] {
        &self.columns
    }

    /// Returns the offset of each row, followed by the number of stored values.
    pub fn row_starts(&self) -> &[I] {
        &self.row_starts
    }

    /// Returns the numbers of rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.row_starts.len() - 1, self.n_columns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copy_validates_every_block() {
        let context = Context::with_exact_threads(3, None);
        let nnz = 1_000_000;
        let row_starts = Vec::from_iter((0..=nnz as i32).step_by(100));
        let columns = Vec::from_iter((0..nnz as i32).map(|position| position % 100));
        let shape = (nnz / 100, 100);
        let copy =
            |columns: &[i32]| CsrPattern::copy_from(&context, nnz, columns, &row_starts, shape);
        let pattern = copy(&columns).unwrap().unwrap();
        assert!(pattern.columns() == columns && pattern.row_starts() == row_starts);
        for position in [1, nnz / 2 + 1, nnz - 1] {
            let mut corrupt = columns.clone();
            corrupt[position] = 0;
            assert!(copy(&corrupt).unwrap().is_none());
            corrupt[position] = 100;
            assert!(copy(&corrupt).is_err());
        }
    }
}
