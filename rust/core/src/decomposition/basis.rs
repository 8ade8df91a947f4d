//! The orthonormal Krylov basis of block Lanczos, in the working precision `W`.
//!
//! A new block is orthogonalized against the basis by block classical Gram-Schmidt, and then
//! orthonormalized through the eigendecomposition of its Gram matrix, as in SVQB (Stathopoulos and
//! Wu, 2002, "A Block Orthogonalization Procedure with Constant Synchronization Requirements").

use super::block::{
    BLOCK_WIDTH, Block, CHUNK_LEN, CHUNK_ROWS, SQUARE_LEN, add_inner_products, as_right_operand,
    compute_block_gram, transform_block,
};
use super::gram_spectrum::RANK_TOLERANCE;
use crate::Result;
use crate::linalg::factorization::{self, Spectrum};
use crate::linalg::gemm::{self, LeftOperand, Panels, WriteMode};
use crate::linalg::vector_f64;
use crate::matrix::{Row, chunk_ranges};
use crate::runtime::memory::{self, AlignedBuffer};
use crate::runtime::{Context, Random};
use crate::simd::Float;

/// A block whose Gram matrix has a smaller condition number is orthonormal after one pass.
const MAX_CONDITION: f64 = 100.0;
/// A block is reorthogonalized against the basis if its estimated loss of orthogonality exceeds
/// this.
const MAX_ORTHOGONALITY_LOSS: f64 = 1e-10;

/// Orthonormal vectors of length `dim`. Columns of the last block beyond [`Self::capacity`] are
/// zero.
pub struct Basis<W> {
    dim: usize,
    pub blocks: Vec<Block<W>>,
    /// Converged eigenvectors, to which the basis is kept orthogonal.
    locked_blocks: Vec<Block<W>>,
    n_locked: usize,
}

impl<W: Float> Basis<W> {
    /// Creates an empty basis in the orthogonal complement of the rows of `locked_vectors`.
    pub fn new(dim: usize, locked_vectors: &[f64]) -> Result<Self> {
        let pack_block = |vectors: &[f64]| {
            let mut block = AlignedBuffer::zeroed(dim * BLOCK_WIDTH)?;
            for (column, vector) in vectors.chunks(dim).enumerate() {
                block
                    .chunks_mut(BLOCK_WIDTH)
                    .zip(vector)
                    .for_each(|(row, &value)| row[column] = W::from_f64(value));
            }
            Ok(block)
        };
        let locked_blocks =
            locked_vectors.chunks(dim * BLOCK_WIDTH).map(pack_block).collect::<Result<_>>()?;
        Ok(Self { dim, blocks: Vec::new(), locked_blocks, n_locked: locked_vectors.len() / dim })
    }

    /// Returns the maximum number of vectors, which is the dimension of the orthogonal complement.
    pub fn capacity(&self) -> usize {
        self.dim - self.n_locked
    }

    pub fn len(&self) -> usize {
        self.capacity().min(self.blocks.len() * BLOCK_WIDTH)
    }

    /// Orthogonalizes `block` against the locked vectors and `blocks[start_block..]`. Returns the
    /// projection coefficients for the latter.
    pub fn orthogonalize(
        &self,
        context: &Context,
        start_block: usize,
        block: &mut [W],
    ) -> Result<Vec<f64>> {
        if self.n_locked > 0 {
            self.subtract_projection(context, &self.locked_blocks, block)?;
        }
        self.subtract_projection(context, &self.blocks[start_block..], block)
    }

    /// Subtracts `Q Qᵀ block` from `block` and returns `Qᵀ block`, where `Q` is `basis_blocks`.
    fn subtract_projection(
        &self,
        context: &Context,
        basis_blocks: &[Block<W>],
        block: &mut [W],
    ) -> Result<Vec<f64>> {
        let rows_per_task = (self.dim / 16).max((1 << 12) / basis_blocks.len().max(1)).max(1);
        let task_len = BLOCK_WIDTH * rows_per_task.next_multiple_of(CHUNK_ROWS);
        let partial_sums = context.map(chunk_ranges(block.len(), task_len), |range| {
            let mut products = memory::zeroed(basis_blocks.len() * SQUARE_LEN)?;
            let left_blocks = Vec::from_iter(basis_blocks.iter().map(|left| &left[range.clone()]));
            add_inner_products(&left_blocks, &block[range], &mut products);
            Ok(products)
        })?;
        let mut coefficients = memory::zeroed::<f64>(basis_blocks.len() * SQUARE_LEN)?;
        for products in &partial_sums {
            vector_f64::add_scaled(&Row::Dense(products), 1.0, &mut coefficients);
        }
        let negated = memory::collect(coefficients.iter().map(|value| W::from_f64(-value)))?;
        context.for_each(block.chunks_mut(task_len).enumerate(), |(task, out)| {
            let mut rows = Vec::new();
            for (out, start) in
                out.chunks_mut(CHUNK_LEN).zip((task * task_len..).step_by(CHUNK_LEN))
            {
                for (basis_block, factors) in basis_blocks.iter().zip(negated.chunks(SQUARE_LEN)) {
                    rows.clear();
                    rows.extend(basis_block[start..start + out.len()].chunks(BLOCK_WIDTH));
                    let left = LeftOperand::from_rows(&rows);
                    gemm::multiply(
                        left,
                        as_right_operand(factors),
                        out,
                        BLOCK_WIDTH,
                        WriteMode::Add,
                    );
                }
            }
            Ok(())
        })?;
        Ok(coefficients)
    }

    /// Orthonormalizes and appends `block`, which must be orthogonal to the basis. A direction
    /// whose norm is below `noise_floor` is rounding error, and is replaced by a random vector.
    pub fn append_block(
        &mut self,
        context: &Context,
        mut block: Block<W>,
        mut noise_floor: f64,
        random: &mut Random,
    ) -> Result<()> {
        let n_vectors = BLOCK_WIDTH.min(self.capacity() - self.len());
        // An eigenvalue below this fraction of the largest has no correct digits.
        let rank_tolerance = (200.0 * W::EPSILON).powi(2).max(RANK_TOLERANCE);
        loop {
            context.check_interrupt()?;
            let gram = compute_block_gram(context, &block)?;
            let Spectrum { values, vectors } =
                factorization::symmetric_eigen(&gram, BLOCK_WIDTH, BLOCK_WIDTH)?;
            let threshold = (rank_tolerance * values[0]).max(noise_floor * noise_floor);
            let rank = values[..n_vectors].iter().take_while(|&&value| value > threshold).count();
            let transform =
                Vec::from_iter((0..SQUARE_LEN).map(|index| match index % BLOCK_WIDTH {
                    column if column < rank => W::from_f64(
                        vectors[column * BLOCK_WIDTH + index / BLOCK_WIDTH] / values[column].sqrt(),
                    ),
                    _ => W::ZERO,
                }));
            block = transform_block(context, &block, &transform)?;
            noise_floor = 0.0;
            // The transform amplifies rounding errors by the condition number, so an
            // ill-conditioned block needs another pass.
            let condition =
                if rank == n_vectors { values[0] / values[n_vectors - 1] } else { f64::INFINITY };
            if condition < MAX_CONDITION {
                self.blocks.push(block);
                return Ok(());
            }
            // With this scale, a random vector has approximately unit norm.
            let scale = 3.0 / (self.dim as f64).sqrt();
            for row in block.chunks_mut(BLOCK_WIDTH) {
                row[rank..n_vectors]
                    .iter_mut()
                    .for_each(|value| *value = W::from_f64(scale * (random.next_f64() - 0.5)));
            }
            let n_passes = usize::from(condition * W::EPSILON > MAX_ORTHOGONALITY_LOSS)
                + usize::from(rank < n_vectors);
            for _ in 0..n_passes {
                self.orthogonalize(context, 0, &mut block)?;
            }
        }
    }

    /// Returns a row-major matrix with the linear combination for each row of `coefficients`.
    pub fn combine_vectors(&self, context: &Context, coefficients: &[f64]) -> Result<Vec<f64>> {
        let columns = self.multiply_coefficients(context, coefficients)?;
        transpose_columns(
            context,
            &columns,
            columns.len() / self.dim,
            coefficients.len() / self.len(),
        )
    }

    /// Replaces the basis with the linear combinations for the rows of `coefficients`, which must
    /// be orthonormal and a multiple of [`BLOCK_WIDTH`] in number.
    pub fn restart(&mut self, context: &Context, coefficients: &[f64]) -> Result<()> {
        let columns = self.multiply_coefficients(context, coefficients)?;
        let width = columns.len() / self.dim;
        self.blocks.truncate(width / BLOCK_WIDTH);
        context.for_each(self.blocks.iter_mut().enumerate(), |(index, block)| {
            for (out, row) in block.chunks_mut(BLOCK_WIDTH).zip(columns.chunks(width)) {
                out.copy_from_slice(&row[index * BLOCK_WIDTH..][..BLOCK_WIDTH]);
            }
            Ok(())
        })
    }

    /// Returns `basis · coefficientsᵀ`, with its rows padded to full cache lines.
    fn multiply_coefficients(&self, context: &Context, coefficients: &[f64]) -> Result<Vec<W>> {
        const ROWS_PER_TASK: usize = 48;
        let basis_size = self.len();
        let depth = self.blocks.len() * BLOCK_WIDTH;
        let n_vectors = coefficients.len() / basis_size;
        let panels = Panels::from_fn(depth, n_vectors, |row, vector| {
            W::from_f64(if row < basis_size {
                coefficients[vector * basis_size + row]
            } else {
                0.0
            })
        })?;
        let width = panels.width();
        let mut products = memory::zeroed(memory::checked_element_count(self.dim, width)?)?;
        context.for_each_with(
            &mut context.create_scratch(),
            products.chunks_mut(ROWS_PER_TASK * width).enumerate(),
            |rows: &mut Vec<W>, (task, out)| {
                rows.clear();
                for row in (task * ROWS_PER_TASK..).take(out.len() / width) {
                    for block in &self.blocks {
                        rows.extend_from_slice(&block[row * BLOCK_WIDTH..][..BLOCK_WIDTH]);
                    }
                }
                panels.multiply(&Vec::from_iter(rows.chunks(depth)), out);
                Ok(())
            },
        )?;
        Ok(products)
    }
}

/// Returns the transpose of the first `n_columns` columns of `matrix`, whose row stride is
/// `stride`.
fn transpose_columns<W: Float>(
    context: &Context,
    matrix: &[W],
    stride: usize,
    n_columns: usize,
) -> Result<Vec<f64>> {
    const COLUMNS_PER_TASK: usize = 8;
    let n_rows = matrix.len() / stride;
    let mut transpose = memory::zeroed(n_rows * n_columns)?;
    context.for_each(
        transpose.chunks_mut(COLUMNS_PER_TASK * n_rows).enumerate(),
        |(task, out)| {
            for (row, values) in matrix.chunks(stride).enumerate() {
                out[row..]
                    .iter_mut()
                    .step_by(n_rows)
                    .zip(&values[task * COLUMNS_PER_TASK..])
                    .for_each(|(out, &value)| *out = value.into());
            }
            Ok(())
        },
    )?;
    Ok(transpose)
}
