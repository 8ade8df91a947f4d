//! Blocks of [`BLOCK_WIDTH`] long vectors, on which block Lanczos operates.

use crate::Result;
use crate::linalg::gemm::{self, LeftOperand, RightOperand, WriteMode};
use crate::linalg::moments::sum_in_order;
use crate::linalg::vector_f64;
use crate::matrix::Row;
use crate::runtime::Context;
use crate::runtime::memory::AlignedBuffer;
use crate::simd::Float;

/// The number of vectors in a block. A row of `f32` is one cache line.
pub const BLOCK_WIDTH: usize = 16;
/// The number of elements in the inner product of two blocks, a square matrix.
pub const SQUARE_LEN: usize = BLOCK_WIDTH * BLOCK_WIDTH;
/// The number of rows of a block that stay in the L1 cache during a pass over the basis.
pub const CHUNK_ROWS: usize = 128;
/// The number of elements in those rows.
pub const CHUNK_LEN: usize = CHUNK_ROWS * BLOCK_WIDTH;
/// The number of elements in a task that processes a single block.
const TASK_LEN: usize = 12 * CHUNK_LEN;

/// A row-major matrix of [`BLOCK_WIDTH`] columns.
pub type Block<W> = AlignedBuffer<W>;

pub fn as_right_operand<W: Float>(block: &[W]) -> RightOperand<'_, W> {
    RightOperand::from_row_major(block, BLOCK_WIDTH, block.len() / BLOCK_WIDTH, BLOCK_WIDTH)
}

/// Returns a copy of `values` in the precision `V`.
pub fn convert_precision<W: Float, V: Float>(values: &[W]) -> Result<AlignedBuffer<V>> {
    let mut copy = AlignedBuffer::zeroed(values.len())?;
    vector_f64::write_centered(&Row::Dense(values), 1.0, &[], &mut copy);
    Ok(copy)
}

/// Returns `blockᵀ block`, computed in `f64`.
pub fn compute_block_gram<W: Float>(context: &Context, block: &[W]) -> Result<Vec<f64>> {
    Ok(sum_in_order(context.map(block.chunks(TASK_LEN), |values| {
        let mut gram = vec![0.0; SQUARE_LEN];
        let mut buffer = [0.0; CHUNK_LEN];
        for chunk in values.chunks(CHUNK_LEN) {
            vector_f64::write_centered(&Row::Dense(chunk), 1.0, &[], &mut buffer);
            add_inner_products(&[&buffer[..chunk.len()]], &buffer[..chunk.len()], &mut gram);
        }
        Ok(gram)
    })?))
}

/// Returns the sum of `blocks`, accumulated in `f64`.
pub fn sum_blocks<W: Float>(context: &Context, blocks: &[Block<W>]) -> Result<Block<W>> {
    let mut total = AlignedBuffer::zeroed(blocks[0].len())?;
    context.for_each(total.chunks_mut(TASK_LEN).enumerate(), |(task, out)| {
        for (out, start) in out.chunks_mut(CHUNK_LEN).zip((task * TASK_LEN..).step_by(CHUNK_LEN)) {
            let mut sums = [0.0; CHUNK_LEN];
            for block in blocks {
                let chunk = Row::Dense(&block[start..start + out.len()]);
                vector_f64::add_scaled(&chunk, 1.0, &mut sums);
            }
            vector_f64::write_centered(&Row::Dense(&sums), 1.0, &[], out);
        }
        Ok(())
    })?;
    Ok(total)
}

/// Returns `block · transform` for a square `transform`.
pub fn transform_block<W: Float>(
    context: &Context,
    block: &[W],
    transform: &[W],
) -> Result<Block<W>> {
    let mut product = AlignedBuffer::zeroed(block.len())?;
    context.for_each(
        block.chunks(TASK_LEN).zip(product.chunks_mut(TASK_LEN)),
        |(values, out)| {
            let rows = Vec::from_iter(values.chunks(BLOCK_WIDTH));
            let left = LeftOperand::from_rows(&rows);
            gemm::multiply(left, as_right_operand(transform), out, BLOCK_WIDTH, WriteMode::Replace);
            Ok(())
        },
    )?;
    Ok(product)
}

/// Adds `leftᵀ right` for each of `left_blocks` to consecutive square matrices in `products`.
pub fn add_inner_products<W: Float>(left_blocks: &[&[W]], right: &[W], products: &mut [W]) {
    let rows: Vec<_> = left_blocks
        .iter()
        .flat_map(|block| (0..BLOCK_WIDTH).map(|column| &block[column..]))
        .collect();
    for (index, chunk) in right.chunks(CHUNK_LEN).enumerate() {
        let left = LeftOperand {
            rows: &rows,
            column_stride: BLOCK_WIDTH,
            column_offset: index * CHUNK_ROWS,
        };
        gemm::multiply(left, as_right_operand(chunk), products, BLOCK_WIDTH, WriteMode::Add);
    }
}
