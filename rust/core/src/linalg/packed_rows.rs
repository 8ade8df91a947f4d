//! Rows `B` that are packed once as the right operand of many products `A Bᵀ`.

use super::gemm::Panels;
use super::{vector, vector_f64};
use crate::Result;
use crate::matrix::{Matrix, Row, chunk_ranges};
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::Float;

/// The number of dense packed rows in one GEMM.
const BLOCK_ROWS: usize = 256;

/// Selected rows of a matrix, in the working precision `W`.
pub struct PackedRows<W> {
    /// The squared norm of each row after centering.
    pub squared_norms: Vec<f64>,
    /// The length of a row.
    pub n_columns: usize,
    origin: Vec<f64>,
    storage: Storage<W>,
}

enum Storage<W> {
    /// The transpose of each block of rows.
    Dense(Vec<Panels<W>>),
    /// Compressed sparse columns, whose entries are `(row, value)` pairs.
    Sparse { indptr: Vec<usize>, entries: Vec<(u32, W)> },
}

impl<W: Float> PackedRows<W> {
    /// Packs `rows` of `x`. A non-empty `origin` is subtracted from dense rows, and is ignored for
    /// sparse rows.
    pub fn new<T: Float>(
        context: &Context,
        x: &Matrix<T>,
        rows: &[usize],
        origin: &[f64],
    ) -> Result<Self> {
        if x.is_sparse() {
            Self::from_sparse(x, rows)
        } else {
            Self::from_dense(context, x, rows, origin)
        }
    }

    fn from_dense<T: Float>(
        context: &Context,
        x: &Matrix<T>,
        rows: &[usize],
        origin: &[f64],
    ) -> Result<Self> {
        let n_columns = x.n_columns();
        let mut squared_norms = memory::zeroed(rows.len())?;
        let tasks = rows.chunks(BLOCK_ROWS).zip(squared_norms.chunks_mut(BLOCK_ROWS));
        let blocks = context.map(tasks, |(rows, squared_norms)| {
            let mut panels = Panels::zeroed(n_columns, rows.len())?;
            let mut centered =
                memory::zeroed::<W>(memory::checked_element_count(rows.len(), n_columns)?)?;
            for ((&row, out), squared_norm) in
                rows.iter().zip(centered.chunks_mut(n_columns)).zip(squared_norms)
            {
                vector_f64::write_centered(&x.row(row), 1.0, origin, out);
                *squared_norm = vector::dot_f64(out, out);
            }
            panels.set_columns(&centered, n_columns, rows.len());
            Ok(panels)
        })?;
        Ok(Self {
            squared_norms,
            n_columns,
            origin: origin.to_vec(),
            storage: Storage::Dense(blocks),
        })
    }

    fn from_sparse<T: Float>(x: &Matrix<T>, rows: &[usize]) -> Result<Self> {
        let n_columns = x.n_columns();
        let mut squared_norms = memory::zeroed(rows.len())?;
        // Counting sort by column. `indptr[column + 1]` is the write cursor of `column`, and ends
        // at the start of the next column.
        let mut indptr = memory::zeroed::<usize>(n_columns + 2)?;
        rows.iter().for_each(|&row| x.row(row).for_each(|column, _| indptr[column + 2] += 1));
        (1..indptr.len()).for_each(|index| indptr[index] += indptr[index - 1]);
        let mut entries = memory::collect((0..indptr[n_columns + 1]).map(|_| (0, W::ZERO)))?;
        for ((packed_row, &row), squared_norm) in (0..).zip(rows).zip(&mut squared_norms) {
            *squared_norm = vector::dot_f64(x.row(row).values(), x.row(row).values());
            x.row(row).for_each(|column, value| {
                entries[indptr[column + 1]] = (packed_row, W::from_f64(value.into()));
                indptr[column + 1] += 1;
            });
        }
        let storage = Storage::Sparse { indptr, entries };
        Ok(Self { squared_norms, n_columns, origin: Vec::new(), storage })
    }

    /// Returns the number of rows.
    pub fn len(&self) -> usize {
        self.squared_norms.len()
    }

    /// Returns whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Sets `outputs[i][j]` to the dot product of `rows[i]` and packed row `j`, both centered. It
    /// may skip `j < start`. Returns the squared norms of the centered `rows`.
    pub fn multiply<T: Float>(
        &self,
        context: &Context,
        rows: &[Row<T>],
        start: usize,
        outputs: &mut [&mut [W]],
        scratch: &mut Vec<W>,
    ) -> Result<Vec<f64>> {
        match &self.storage {
            Storage::Sparse { indptr, entries } => {
                for (row, out) in rows.iter().zip(outputs) {
                    out.fill(W::ZERO);
                    row.for_each(|column, value| {
                        let value = W::from_f64(value.into());
                        for &(packed_row, packed_value) in
                            &entries[indptr[column]..indptr[column + 1]]
                        {
                            out[packed_row as usize] += value * packed_value;
                        }
                    });
                }
                Ok(rows.iter().map(|row| vector::dot_f64(row.values(), row.values())).collect())
            }
            Storage::Dense(blocks) => {
                let scratch_len =
                    memory::checked_element_count(rows.len(), self.n_columns + BLOCK_ROWS)?;
                scratch.try_grow_to(scratch_len)?;
                let (centered, products) = scratch.split_at_mut(rows.len() * self.n_columns);
                for (row, out) in rows.iter().zip(centered.chunks_mut(self.n_columns)) {
                    vector_f64::write_centered(row, 1.0, &self.origin, out);
                }
                let centered_rows = Vec::from_iter(centered.chunks(self.n_columns));
                for (block, panels) in
                    chunk_ranges(self.len(), BLOCK_ROWS).zip(blocks).skip(start / BLOCK_ROWS)
                {
                    context.check_interrupt()?;
                    panels.multiply(&centered_rows, products);
                    for (out, products) in outputs.iter_mut().zip(products.chunks(panels.width())) {
                        out[block.clone()].copy_from_slice(&products[..block.len()]);
                    }
                }
                Ok(centered_rows.iter().map(|row| vector::dot_f64(row, row)).collect())
            }
        }
    }
}
