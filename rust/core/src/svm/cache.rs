//! A least-recently-used cache of rows of the kernel matrix.

use super::Kernel;
use crate::Result;
use crate::linalg::gemm::TILE_ROWS;
use crate::linalg::packed_rows::PackedRows;
use crate::matrix::Matrix;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::Float;

const NO_SLOT: u32 = u32::MAX;
const NO_ROW: usize = usize::MAX;

/// Rows of the kernel matrix of `samples`. Row indices are positions in `samples`.
pub struct KernelCache<'a, T> {
    x: Matrix<'a, T>,
    samples: &'a [usize],
    kernel: Kernel,
    packed_rows: PackedRows<T>,
    /// The maximum number of slots.
    capacity: usize,
    /// The slot of each row, or [`NO_SLOT`] if it is not cached.
    slot_indices: Vec<u32>,
    slots: Vec<Slot<T>>,
    /// The number of calls of [`Self::load_rows`].
    clock: u64,
    thread_scratch: Vec<Vec<T>>,
}

struct Slot<T> {
    access_time: u64,
    /// The cached row, or [`NO_ROW`].
    row: usize,
    values: Vec<T>,
}

impl<'a, T: Float> KernelCache<'a, T> {
    /// Creates an empty cache for `capacity` rows. `origin` is from [`Kernel::compute_origin`].
    pub fn new(
        context: &Context,
        x: Matrix<'a, T>,
        samples: &'a [usize],
        kernel: Kernel,
        origin: &[f64],
        capacity: usize,
    ) -> Result<Self> {
        let packed_samples = if let Kernel::Precomputed = kernel { &[] } else { samples };
        Ok(Self {
            x,
            samples,
            kernel,
            packed_rows: PackedRows::new(context, &x, packed_samples, origin)?,
            capacity,
            slot_indices: memory::collect(samples.iter().map(|_| NO_SLOT))?,
            slots: Vec::new(),
            clock: 0,
            thread_scratch: context.create_scratch(),
        })
    }

    /// Returns a row that was requested in the most recent call of [`Self::load_rows`].
    #[inline]
    pub fn row(&self, row: usize) -> &[T] {
        &self.slots[self.slot_indices[row] as usize].values
    }

    /// Computes all uncached `rows` in one matrix product. Their count must not exceed `capacity`.
    pub fn load_rows(&mut self, context: &Context, rows: &[usize]) -> Result<()> {
        self.clock += 1;
        let (cached_rows, missing_rows): (Vec<usize>, Vec<usize>) =
            rows.iter().partition(|&&row| self.slot_indices[row] != NO_SLOT);
        for row in cached_rows {
            self.slots[self.slot_indices[row] as usize].access_time = self.clock;
        }
        if missing_rows.is_empty() {
            return Ok(());
        }
        for _ in 0..missing_rows.len().min(self.capacity - self.slots.len()) {
            let values = memory::zeroed(self.samples.len())?;
            self.slots.try_push(Slot { access_time: 0, row: NO_ROW, values })?;
        }
        let mut eviction_order = memory::collect(self.slots.iter_mut().enumerate())?;
        eviction_order
            .select_nth_unstable_by_key(missing_rows.len() - 1, |(_, slot)| slot.access_time);
        let mut outputs = Vec::new();
        for ((slot_index, slot), &row) in eviction_order.into_iter().zip(&missing_rows) {
            if slot.row != NO_ROW {
                self.slot_indices[slot.row] = NO_SLOT;
            }
            self.slot_indices[row] = slot_index as u32;
            slot.access_time = self.clock;
            slot.row = row;
            outputs.push(&mut slot.values[..]);
        }
        let task_size =
            missing_rows.len().div_ceil(context.n_threads()).next_multiple_of(TILE_ROWS);
        let tasks = missing_rows.chunks(task_size).zip(outputs.chunks_mut(task_size));
        context.for_each_with(&mut self.thread_scratch, tasks, |scratch, (rows, outputs)| {
            let rows = Vec::from_iter(rows.iter().map(|&row| self.x.row(self.samples[row])));
            let Kernel::Precomputed = self.kernel else {
                return self.kernel.compute_rows(
                    context,
                    &self.packed_rows,
                    &rows,
                    outputs,
                    scratch,
                );
            };
            for (row, output) in rows.iter().zip(outputs) {
                for (value, &sample) in output.iter_mut().zip(self.samples) {
                    *value = row.values()[sample];
                }
            }
            Ok(())
        })
    }
}
