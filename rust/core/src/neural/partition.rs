//! Partitions the rows of a batch into parallel tasks. Costs are in multiply-adds.

use std::ops::Range;

use super::padded_matrix::PaddedMatrix;
use crate::Result;
use crate::linalg::gemm::TILE_ROWS;
use crate::linalg::gemm_skip_zeros::MAX_ROWS;
use crate::matrix::chunk_ranges;
use crate::runtime::Context;
use crate::simd::Float;

/// The cost of the optimizer's update of one weight.
pub const WEIGHT_UPDATE_COST: usize = 32;
/// The cost of loading a weight from main memory.
pub const WEIGHT_LOAD_COST: usize = 8;
/// Below this cost, moving the data to another core takes longer than the computation.
const MIN_PARALLEL_COST: usize = 1 << 18;

/// Returns the number of threads for a loop whose total cost is `cost`.
pub fn choose_thread_count(context: &Context, cost: usize) -> usize {
    if cost < MIN_PARALLEL_COST { 1 } else { context.n_threads() }
}

/// A partition of a batch into blocks of rows. Each row is computed independently, so the block
/// size may depend on the thread count without changing the result.
#[derive(Clone, Copy)]
pub struct RowPartition {
    n_threads: usize,
    pub rows_per_task: usize,
}

impl RowPartition {
    pub fn new(context: &Context, n_rows: usize, cost_per_row: usize) -> Self {
        let n_threads = choose_thread_count(context, n_rows.saturating_mul(cost_per_row));
        let n_tasks = n_rows.div_ceil(MAX_ROWS).next_multiple_of(n_threads);
        Self { n_threads, rows_per_task: n_rows.div_ceil(n_tasks).next_multiple_of(TILE_ROWS) }
    }

    /// Splits the first `n_rows` rows of `matrix` into the row range and elements of each task.
    pub fn split_rows<W: Float>(
        self,
        matrix: &mut PaddedMatrix<W>,
        n_rows: usize,
    ) -> impl ExactSizeIterator<Item = (Range<usize>, &mut [W])> + Send {
        let stride = matrix.stride;
        let blocks = matrix.values[..n_rows * stride].chunks_mut(self.rows_per_task * stride);
        chunk_ranges(n_rows, self.rows_per_task).zip(blocks)
    }

    pub fn run_tasks<I: ExactSizeIterator + Send>(
        self,
        context: &Context,
        tasks: I,
        run_task: impl Fn(I::Item) + Sync,
    ) -> Result<()> {
        context.for_each_with(&mut vec![(); self.n_threads], tasks, |(), task| {
            run_task(task);
            Ok(())
        })
    }
}
