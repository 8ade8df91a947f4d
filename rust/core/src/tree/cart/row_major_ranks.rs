//! A row-major copy of the ranks, which small nodes read with fewer cache misses than the columns.

use std::mem;

use crate::Result;
use crate::matrix::chunk_ranges;
use crate::runtime::{Context, memory};
use crate::tree::presort::{RankedColumn, RankedMatrix};

/// The approximate size of the L2 cache. If a node's rows fit, its entire subtree is grown in
/// cache.
const L2_CACHE_BYTES: usize = 1 << 19;

/// The transpose of the columns of a [`RankedMatrix`].
#[derive(Default)]
pub struct RowMajorRanks {
    /// For sparse input: the CSR row offsets into `sparse_entries`.
    row_offsets: Vec<usize>,
    /// For sparse input: the `[column_index, rank]` of each nonzero.
    sparse_entries: Vec<[u32; 2]>,
    /// For dense input that exceeds the cache: the ranks of the `u8` columns.
    dense_ranks: Vec<u8>,
    /// The row length of `dense_ranks`, or zero if it is empty.
    stride: usize,
}

impl RowMajorRanks {
    /// Transposes the columns of `x`.
    pub fn new(context: &Context, x: &RankedMatrix) -> Result<Self> {
        match x.columns.first().and_then(RankedColumn::sparse_entries) {
            Some(_) => Self::from_sparse(context, x),
            None => Self::from_dense(context, x),
        }
    }

    fn from_dense(context: &Context, x: &RankedMatrix) -> Result<Self> {
        const BLOCK_ROWS: usize = 256;
        let n_rows = x.n_rows();
        let stride = x.columns.len();
        let n_u8_columns = x.columns.iter().filter_map(RankedColumn::u8_ranks).count();
        if 2 * n_u8_columns < stride
            || memory::checked_element_count(n_rows, stride)? <= L2_CACHE_BYTES
        {
            return Ok(Self::default());
        }
        let mut dense_ranks = memory::zeroed::<u8>(n_rows * stride)?;
        let blocks =
            chunk_ranges(n_rows, BLOCK_ROWS).zip(dense_ranks.chunks_mut(BLOCK_ROWS * stride));
        context.for_each(blocks, |(rows, block)| {
            for (column_index, column) in x.columns.iter().enumerate() {
                let ranks = column.u8_ranks().map_or(&[][..], |ranks| &ranks[rows.clone()]);
                let block_rows = block.chunks_exact_mut(stride);
                block_rows.zip(ranks).for_each(|(row, &rank)| row[column_index] = rank);
            }
            Ok(())
        })?;
        Ok(Self { dense_ranks, stride, ..Self::default() })
    }

    fn from_sparse(context: &Context, x: &RankedMatrix) -> Result<Self> {
        let iter_columns = || x.columns.iter().filter_map(RankedColumn::sparse_entries);
        // `row_offsets[row + 1]` is the write cursor of `row`, so it ends at the next row's offset.
        let mut row_offsets = memory::zeroed::<usize>(x.n_rows() + 1)?;
        iter_columns().flatten().for_each(|entry| row_offsets[entry.row as usize + 1] += 1);
        let mut nnz = 0;
        for offset in &mut row_offsets[1..] {
            nnz += mem::replace(offset, nnz);
        }
        let mut sparse_entries = memory::zeroed(nnz)?;
        for (column_index, entries) in iter_columns().enumerate() {
            context.check_interrupt()?;
            for entry in entries {
                let cursor = &mut row_offsets[entry.row as usize + 1];
                sparse_entries[*cursor] = [column_index as u32, entry.rank];
                *cursor += 1;
            }
        }
        Ok(Self { row_offsets, sparse_entries, ..Self::default() })
    }

    pub(super) fn is_sparse(&self) -> bool {
        !self.row_offsets.is_empty()
    }

    pub(super) fn nnz(&self) -> usize {
        self.sparse_entries.len()
    }

    /// Returns the `[column_index, rank]` of each nonzero of `row`.
    pub(super) fn sparse_row(&self, row: u32) -> &[[u32; 2]] {
        &self.sparse_entries[self.row_offsets[row as usize]..self.row_offsets[row as usize + 1]]
    }

    /// Returns the dense ranks and their stride, if they exist and `n_samples` rows fit in the
    /// cache.
    pub(super) fn get_dense_ranks(&self, n_samples: usize) -> Option<(&[u8], usize)> {
        let fits_cache = self.stride > 0 && n_samples * self.stride <= L2_CACHE_BYTES;
        fits_cache.then_some((&self.dense_ranks, self.stride))
    }
}
