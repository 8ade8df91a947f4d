//! The input of a network: rows of features, which may be the tokens of sequences.

use std::ops::Range;

use crate::error::describe_offsets;
use crate::matrix::Matrix;
use crate::runtime::{memory, partition_by_cost};
use crate::simd::Float;
use crate::{Result, ensure};

/// Samples, each of which is a row of `x` or a sequence of consecutive rows.
#[derive(Clone, Copy)]
pub struct Dataset<'a, T> {
    /// The feature matrix.
    pub x: Matrix<'a, T>,
    /// The first row of each sequence, followed by the number of rows. No sequence may be empty.
    pub sequence_starts: Option<&'a [usize]>,
}

impl<T: Float> Dataset<'_, T> {
    pub(super) fn check_sequence_starts(&self) -> Result<()> {
        let Some(starts) = self.sequence_starts else { return Ok(()) };
        let n_tokens = self.x.n_rows();
        ensure!(
            starts.first() == Some(&0)
                && starts.last() == Some(&n_tokens)
                && starts.is_sorted_by(|a, b| a < b),
            "sequence_starts of length {} must increase strictly from 0 to n_tokens={n_tokens}, \
             but got {}",
            starts.len(),
            describe_offsets(starts)
        );
        Ok(())
    }

    /// Returns the number of sequences or, without `sequence_starts`, of rows.
    pub fn n_samples(&self) -> usize {
        self.sequence_starts.map_or(self.x.n_rows(), |starts| starts.len() - 1)
    }

    /// Returns the rows of `x` that belong to `samples`.
    #[inline]
    pub(super) fn get_row_range(&self, samples: Range<usize>) -> Range<usize> {
        self.sequence_starts
            .map_or(samples.clone(), |starts| starts[samples.start]..starts[samples.end])
    }

    /// Returns the maximum number of rows in any `n_samples` samples.
    pub(super) fn compute_max_rows(&self, n_samples: usize) -> Result<usize> {
        let Some(starts) = self.sequence_starts else { return Ok(n_samples) };
        let mut lengths = memory::collect(starts.array_windows().map(|[start, end]| end - start))?;
        lengths.sort_unstable();
        Ok(lengths.iter().rev().take(n_samples).sum())
    }

    /// Partitions the samples into ranges, each of which ends when it reaches `n_rows` rows.
    pub(super) fn partition_samples(&self, n_rows: usize) -> Result<Vec<Range<usize>>> {
        let lengths = (0..self.n_samples()).map(|index| self.get_row_range(index..index + 1).len());
        partition_by_cost(lengths, n_rows)
    }
}
