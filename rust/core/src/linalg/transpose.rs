//! Blocked transposition of long vectors into the columns of a row-major matrix.

use crate::Result;
use crate::runtime::Context;
use crate::simd::Float;

/// The number of output rows that stay in the cache while every vector is written to them.
const BLOCK_ROWS: usize = 64;
const ELEMENTS_PER_TASK: usize = 1 << 17;

/// Sets each of the `n_vectors` columns of `out` to `scale * values`, where
/// `(values, scale) = get_vector(column)`.
pub fn write_columns<'a, U: Float, W: Float>(
    context: &Context,
    n_vectors: usize,
    get_vector: impl Fn(usize) -> (&'a [U], f64) + Sync,
    out: &mut [W],
) -> Result<()> {
    let rows_per_task = ELEMENTS_PER_TASK.div_ceil(n_vectors).next_multiple_of(BLOCK_ROWS);
    context.for_each(out.chunks_mut(rows_per_task * n_vectors).enumerate(), |(task, out)| {
        let block_starts = (task * rows_per_task..).step_by(BLOCK_ROWS);
        for (block, start) in out.chunks_mut(BLOCK_ROWS * n_vectors).zip(block_starts) {
            for column in 0..n_vectors {
                let (values, scale) = get_vector(column);
                for (row, &value) in block.chunks_exact_mut(n_vectors).zip(&values[start..]) {
                    row[column] = W::from_f64(scale * value.into());
                }
            }
        }
        Ok(())
    })
}
