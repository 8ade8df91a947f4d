//! The sorted entries of the candidate columns at a node.
//!
//! Each numeric column is sorted once at the root. A stable partition then preserves that order in
//! the children.

use std::mem;

use super::builder::BuilderNode;
use crate::Result;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::tree::presort::{RankEntry, with_ranks};
use crate::tree::{TrainingData, WeightedSample};

/// A candidate column, and the length of its segment of [`SortedColumns::entries`].
#[derive(Clone, Copy)]
pub struct Segment {
    pub column_index: u32,
    /// Zero for a nominal column.
    pub len: u32,
}

impl Segment {
    /// The `column_index` of a segment that is omitted from the children.
    pub const EXHAUSTED: u32 = u32::MAX;

    /// Returns the segment of a child with `len` entries, or `None` for an empty numeric column.
    fn with_len(self, len: usize) -> Option<Self> {
        (len > 0 || self.len == 0).then_some(Self { len: len as u32, ..self })
    }
}

/// The entries of a node's samples in the numeric columns, sorted by column and then by rank.
#[derive(Default)]
pub struct SortedColumns {
    pub segments: Vec<Segment>,
    pub entries: Vec<RankEntry>,
}

impl SortedColumns {
    /// Sorts the entries of the root's `samples` with a counting sort. For each numeric candidate
    /// column, `has_rank[column_index][rank]` is set to whether a sample has that rank.
    pub fn from_root_samples(
        context: &Context,
        data: &TrainingData,
        samples: &[WeightedSample],
        has_rank: &mut [Vec<bool>],
    ) -> Result<Self> {
        let mut sorted = Self::default();
        let mut column_entries = Vec::new();
        for column_index in data.collect_candidate_columns()? {
            context.check_interrupt()?;
            let column = &data.x.columns[column_index as usize];
            if column.is_nominal {
                sorted.segments.try_push(Segment { column_index, len: 0 })?;
                continue;
            }
            column_entries.clear();
            column_entries.try_reserve(samples.len())?;
            match column.sparse_entries() {
                Some(entries) => column_entries
                    .extend(entries.iter().filter(|entry| data.weights[entry.row as usize] > 0.0)),
                None => with_ranks!(column, get_rank => {
                    let rows = samples.iter().map(|sample| sample.row);
                    column_entries.extend(rows.map(|row| RankEntry { row, rank: get_rank(row) }));
                }),
            }
            let mut offsets = memory::zeroed::<usize>(column.n_ranks as usize + 1)?;
            column_entries.iter().for_each(|entry| offsets[entry.rank as usize] += 1);
            let mut is_present = memory::collect(offsets.iter().map(|&count| count > 0))?;
            if let Some(zero_rank) = column.zero_rank() {
                is_present[zero_rank as usize] = column_entries.len() < samples.len();
            }
            has_rank[column_index as usize] = is_present;
            let mut prefix_sum = sorted.entries.len();
            for offset in &mut offsets {
                prefix_sum += mem::replace(offset, prefix_sum);
            }
            sorted.entries.try_grow_to(prefix_sum)?;
            for &entry in &column_entries {
                sorted.entries[offsets[entry.rank as usize]] = entry;
                offsets[entry.rank as usize] += 1;
            }
            sorted.segments.try_push(Segment { column_index, len: column_entries.len() as u32 })?;
        }
        Ok(sorted)
    }
}

/// The scratch buffers for partitioning [`SortedColumns`] among the children of a node.
pub struct ColumnPartitioner {
    /// For each row of the current node, an encoding of the children that contain it.
    row_branches: Vec<u32>,
    scratch: Vec<RankEntry>,
}

impl ColumnPartitioner {
    pub fn new(n_rows: usize) -> Result<Self> {
        Ok(Self { row_branches: memory::zeroed(n_rows)?, scratch: Vec::new() })
    }

    /// Partitions `parent` among one or two `children`, which are indices into `nodes`. The inner
    /// loop is branchless, and the first child reuses the parent's allocation.
    pub fn partition_binary(
        &mut self,
        mut parent: SortedColumns,
        parent_samples: &[WeightedSample],
        nodes: &[BuilderNode],
        children: &[usize],
    ) -> Result<Vec<SortedColumns>> {
        parent_samples.iter().for_each(|sample| self.row_branches[sample.row as usize] = 0);
        for (bit, &child) in children.iter().enumerate() {
            for sample in &nodes[child].samples {
                self.row_branches[sample.row as usize] |= 1 << bit;
            }
        }
        self.scratch.try_grow_to(parent.entries.len())?;
        let entries = &mut parent.entries[..];
        let scratch = &mut self.scratch[..];
        let row_masks = &self.row_branches[..];
        let mut child_segments = [(); 2].map(|()| Vec::with_capacity(parent.segments.len()));
        let mut read_offset = 0;
        let mut write_offsets = [0, 0];
        for segment in parent.segments {
            let positions = read_offset..read_offset + segment.len as usize;
            read_offset = positions.end;
            if segment.column_index == Segment::EXHAUSTED {
                continue;
            }
            let starts = write_offsets;
            for position in positions {
                let entry = entries[position];
                let mask = row_masks[entry.row as usize] as usize;
                entries[write_offsets[0]] = entry;
                scratch[write_offsets[1]] = entry;
                write_offsets = [write_offsets[0] + (mask & 1), write_offsets[1] + (mask >> 1)];
            }
            for (branch, segments) in child_segments.iter_mut().enumerate() {
                segments.extend(segment.with_len(write_offsets[branch] - starts[branch]));
            }
        }
        parent.entries.truncate(write_offsets[0]);
        let child_entries =
            [parent.entries, memory::collect(scratch[..write_offsets[1]].iter().copied())?];
        let outputs = child_segments.into_iter().zip(child_entries);
        Ok(outputs.map(|(segments, entries)| SortedColumns { segments, entries }).collect())
    }

    /// Partitions `parent` among any number of `children`, which are indices into `nodes`.
    pub fn partition_multiway(
        &mut self,
        parent: &SortedColumns,
        parent_samples: &[WeightedSample],
        nodes: &[BuilderNode],
        children: &[usize],
    ) -> Result<Vec<SortedColumns>> {
        /// The branch of a sample whose split feature is missing.
        const ALL_BRANCHES: u32 = u32::MAX;
        let no_branch = children.len() as u32;
        parent_samples.iter().for_each(|sample| self.row_branches[sample.row as usize] = no_branch);
        let mut outputs = memory::collect(children.iter().map(|_| SortedColumns::default()))?;
        for (branch, (&child, output)) in children.iter().zip(&mut outputs).enumerate() {
            let child_samples = &nodes[child].samples;
            let entries_per_sample = parent.entries.len() / parent_samples.len();
            output.entries.try_reserve_exact(entries_per_sample * child_samples.len())?;
            for sample in child_samples {
                let row_branch = &mut self.row_branches[sample.row as usize];
                *row_branch = if *row_branch == no_branch { branch as u32 } else { ALL_BRANCHES };
            }
        }
        let mut remaining_entries = &parent.entries[..];
        let mut starts = vec![0; children.len()];
        for segment in &parent.segments {
            let entries = remaining_entries.split_off(..segment.len as usize).unwrap_or_default();
            if segment.column_index == Segment::EXHAUSTED {
                continue;
            }
            for &entry in entries {
                match self.row_branches[entry.row as usize] {
                    ALL_BRANCHES => {
                        outputs.iter_mut().try_for_each(|output| output.entries.try_push(entry))?;
                    }
                    branch if branch == no_branch => {}
                    branch => outputs[branch as usize].entries.try_push(entry)?,
                }
            }
            for (output, start) in outputs.iter_mut().zip(&mut starts) {
                output.segments.extend(segment.with_len(output.entries.len() - *start));
                *start = output.entries.len();
            }
        }
        Ok(outputs)
    }
}
