//! The partition of a sparse matrix into frequent and rare features.
//!
//! Most features of text are rare, and a row of cluster sums for each would be almost all zeros and
//! cause cache misses. Their contribution is stored instead as the sparse Gram matrix of the
//! samples over the rare features, in which few pairs of samples are nonzero.

use std::hint::select_unpredictable;
use std::ops::Range;

use crate::Result;
use crate::matrix::{Csr, Matrix, chunk_ranges};
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::Float;

/// The number of samples in a [`GramBlock`].
const BLOCK_SIZE: usize = 512;

pub struct FeaturePartition<T> {
    /// The columns of the frequent features, in their original order.
    pub frequent: Csr<T>,
    rare_gram_blocks: Vec<GramBlock>,
}

/// Consecutive rows of the Gram matrix in CSR format. Each row starts with its diagonal entry.
struct GramBlock {
    offsets: Vec<usize>,
    indices: Vec<u32>,
    products: Vec<f64>,
}

impl GramBlock {
    /// Computes the rows `samples` of `x * transpose`. `positions` is a scratch map from each
    /// sample to its one-based position in the current row. It is all zeros before and after the
    /// call.
    fn new<T: Float>(
        samples: Range<usize>,
        x: &Matrix<T>,
        transpose: &Matrix<T>,
        positions: &mut [u32],
    ) -> Result<Self> {
        let mut offsets = vec![0];
        let mut indices = Vec::new();
        let mut products = Vec::new();
        for sample in samples {
            let start = indices.len();
            let mut max_nnz = 1;
            x.row(sample).for_each(|feature, _| max_nnz += transpose.row(feature).values().len());
            indices.try_grow_to(start + max_nnz)?;
            products.try_grow_to(start + max_nnz)?;
            let row_indices = &mut indices[start..];
            let row_products = &mut products[start..];
            let mut nnz = 1;
            row_indices[0] = sample as u32;
            positions[sample] = 1;
            x.row(sample).for_each(|feature, value| {
                transpose.row(feature).for_each(|neighbor, neighbor_value| {
                    let is_new = positions[neighbor] == 0;
                    nnz += u32::from(is_new);
                    positions[neighbor] = select_unpredictable(is_new, nnz, positions[neighbor]);
                    let position = positions[neighbor] as usize - 1;
                    row_indices[position] = neighbor as u32;
                    row_products[position] += value.into() * neighbor_value.into();
                });
            });
            row_indices[..nnz as usize]
                .iter()
                .for_each(|&neighbor| positions[neighbor as usize] = 0);
            indices.truncate(start + nnz as usize);
            products.truncate(start + nnz as usize);
            offsets.push(indices.len());
        }
        Ok(Self { offsets, indices, products })
    }
}

impl<T: Float> FeaturePartition<T> {
    /// Partitions `x`. A feature is rare if at most `max_rare_count` samples store it.
    pub fn new(context: &Context, x: &Matrix<T>, max_rare_count: usize) -> Result<Self> {
        let counts = x.count_column_entries(context)?;
        let submatrices = context.map([false, true].into_iter(), |is_rare| {
            let mask =
                memory::collect(counts.iter().map(|&count| (count <= max_rare_count) == is_rare))?;
            Csr::from_selected_columns(context, x, &mask, &[])
        })?;
        let Ok([frequent, rare]) = <[_; 2]>::try_from(submatrices) else { unreachable!() };
        let rare = rare.view();
        let rare_transpose = Csr::from_transpose(context, &rare)?;
        let rare_gram_blocks = context.map_with(
            &mut context.create_scratch(),
            chunk_ranges(x.n_rows(), BLOCK_SIZE),
            |positions: &mut Vec<u32>, samples| {
                positions.try_grow_to(x.n_rows())?;
                GramBlock::new(samples, &rare, &rare_transpose.view(), positions)
            },
        )?;
        Ok(Self { frequent, rare_gram_blocks })
    }

    /// Yields `(neighbor, product)` for each sample that has a rare feature in common with
    /// `sample`, starting with `sample` itself. `product` is their dot product over the rare
    /// features.
    #[inline(always)]
    pub fn iter_rare_products(&self, sample: usize) -> impl Iterator<Item = (usize, f64)> {
        let GramBlock { offsets, indices, products } = &self.rare_gram_blocks[sample / BLOCK_SIZE];
        let range = offsets[sample % BLOCK_SIZE]..offsets[sample % BLOCK_SIZE + 1];
        indices[range.clone()]
            .iter()
            .map(|&neighbor| neighbor as usize)
            .zip(products[range].iter().copied())
    }
}
