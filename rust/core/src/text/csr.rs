//! Parallel term counting in blocks of documents, and assembly of the blocks into a CSR matrix.

use bytemuck::{Pod, Zeroable};

use super::partition_documents;
use super::sort::RowSorter;
use super::term_table::UNKNOWN_ID;
use super::weighting::{RowWeighter, Weighting};
use crate::Result;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};

/// A term id and its number of occurrences in one document.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct TermCount {
    pub id: u32,
    pub count: i32,
}

/// The term counts of consecutive documents. The ids in a row are distinct and unsorted.
#[derive(Default)]
pub(super) struct CountBlock {
    pub entries: Vec<TermCount>,
    row_ends: Vec<usize>,
}

impl CountBlock {
    pub fn push_row(&mut self, entries: impl ExactSizeIterator<Item = TermCount>) -> Result<()> {
        self.entries.try_reserve(entries.len())?;
        self.entries.extend(entries);
        self.end_row()
    }

    /// Ends the row of the entries that were appended since the previous row.
    #[inline]
    pub fn end_row(&mut self) -> Result<()> {
        self.row_ends.try_push(self.entries.len())
    }

    /// Returns a copy without excess capacity, and clears this block for reuse.
    pub fn take(&mut self) -> Result<Self> {
        let entries = memory::collect(self.entries.iter().copied())?;
        self.entries.clear();
        Ok(Self { entries, row_ends: std::mem::take(&mut self.row_ends) })
    }

    /// Replaces each id by `columns[id]`, and removes the entries that map to [`UNKNOWN_ID`].
    pub fn remap_ids(&mut self, columns: &[u32]) {
        let entries = &mut self.entries[..];
        let mut row_start = 0;
        let mut n_retained = 0;
        for row_end in &mut self.row_ends {
            for index in row_start..*row_end {
                let TermCount { id, count } = entries[index];
                entries[n_retained] = TermCount { id: columns[id as usize], count };
                n_retained += usize::from(columns[id as usize] != UNKNOWN_ID);
            }
            row_start = std::mem::replace(row_end, n_retained);
        }
        self.entries.truncate(n_retained);
    }
}

/// A per-thread term counter.
pub(super) trait RowCounter: Send {
    /// Appends the term counts of `document` to `block` as one row.
    fn count_row(
        &mut self,
        context: &Context,
        document: &[u8],
        block: &mut CountBlock,
    ) -> Result<()>;
}

/// Counts the terms of `documents` in parallel. Returns each block with the index of its counter.
pub(super) fn count_blocks(
    context: &Context,
    documents: &[&[u8]],
    counters: &mut [impl RowCounter],
) -> Result<Vec<(usize, CountBlock)>> {
    context.set_progress_total(documents.len());
    let mut scratch: Vec<_> =
        counters.iter_mut().map(|counter| (counter, CountBlock::default())).enumerate().collect();
    let ranges = partition_documents(documents)?.into_iter();
    context.map_with(&mut scratch, ranges, |(counter_index, (counter, block)), range| {
        for document in &documents[range.clone()] {
            counter.count_row(context, document, block)?;
        }
        context.advance_progress(range.len());
        Ok((*counter_index, block.take()?))
    })
}

/// An element type of a vectorizer's output.
pub trait OutputElement: Pod + Send + Sync {
    /// Converts `value` with an `as` cast.
    fn from_f64(value: f64) -> Self;
}

macro_rules! impl_output_element {
    ($($element:ty),*) => {$(
        impl OutputElement for $element {
            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
        }
    )*};
}
impl_output_element!(f32, f64, i64);

/// The arrays of a canonical CSR matrix: the column indices of each row are sorted and distinct.
#[derive(Debug, PartialEq)]
pub struct CsrArrays<V> {
    /// The stored values.
    pub data: Vec<V>,
    /// The column of each stored value.
    pub indices: Vec<i32>,
    /// The start offset of each row, followed by the number of stored values.
    pub indptr: Vec<i64>,
}

impl<V: OutputElement> CsrArrays<V> {
    /// Counts and weights the terms of `documents`. The counters' ids must be column indices.
    pub(super) fn from_documents<C: RowCounter>(
        context: &Context,
        documents: &[&[u8]],
        create_counter: impl FnMut() -> C,
        n_columns: usize,
        weighting: Weighting,
    ) -> Result<Self> {
        let mut counters: Vec<_> =
            std::iter::repeat_with(create_counter).take(context.n_threads()).collect();
        let blocks = count_blocks(context, documents, &mut counters)?;
        drop(counters);
        let blocks = blocks.into_iter().map(|(_, block)| block).collect();
        Self::from_blocks(context, blocks, n_columns, weighting)
    }

    /// Sorts and weights the rows of `blocks`, whose ids must be column indices.
    ///
    /// Each block is freed as soon as it is copied, and the output's pages are not resident until
    /// they are written. So the peak memory is only slightly more than the size of the output.
    pub(super) fn from_blocks(
        context: &Context,
        blocks: Vec<CountBlock>,
        n_columns: usize,
        weighting: Weighting,
    ) -> Result<Self> {
        let weighter = RowWeighter::new(weighting, n_columns)?;
        let n_rows: usize = blocks.iter().map(|block| block.row_ends.len()).sum();
        let mut indptr = memory::with_capacity(n_rows + 1)?;
        indptr.push(0);
        let mut nnz = 0;
        for block in &blocks {
            indptr.extend(block.row_ends.iter().map(|end| (nnz + end) as i64));
            nnz += block.entries.len();
        }
        let mut data = memory::zeroed::<V>(nnz)?;
        let mut indices = memory::zeroed::<i32>(nnz)?;
        let mut remaining_data = &mut data[..];
        let mut remaining_indices = &mut indices[..];
        let tasks = blocks.into_iter().map(|block| {
            let range = ..block.entries.len();
            let outputs =
                remaining_data.split_off_mut(range).zip(remaining_indices.split_off_mut(range));
            (block, outputs)
        });
        let mut scratch = context.create_scratch::<(RowSorter, Vec<f64>)>();
        context.for_each_with(
            &mut scratch,
            tasks,
            |(sorter, unscaled), (mut block, outputs)| {
                let (data, indices) = outputs.expect("nnz is the sum of the block lengths");
                let mut start = 0;
                for &end in &block.row_ends {
                    let entries = sorter.sort(&mut block.entries[start..end], n_columns)?;
                    let scale = weighter.weight_counts(entries, unscaled)?;
                    for (column, entry) in indices[start..end].iter_mut().zip(entries) {
                        *column = entry.id as i32;
                    }
                    for (value, unscaled) in data[start..end].iter_mut().zip(&*unscaled) {
                        *value = V::from_f64(scale * unscaled);
                    }
                    start = end;
                }
                memory::release(block.entries);
                Ok(())
            },
        )?;
        Ok(Self { data, indices, indptr })
    }
}
