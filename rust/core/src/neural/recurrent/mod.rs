//! A unidirectional or bidirectional recurrent layer, with optional pooling over time.
//!
//! For each direction, the weight matrix has `n_inputs` rows of input weights followed by `n_units`
//! rows of recurrent weights. It has one column per gate and unit.
//!
//! A batch is partitioned into groups of sequences, independently of the thread count. One thread
//! runs all time steps of a group, so the threads synchronize only between passes.

mod bptt;
mod cells;

use std::cmp::Reverse;
use std::ops::Range;

use bptt::{PackedWeights, Sequence, SequenceGroup};
pub use cells::CellType;

use super::layer::{BandLayout, Batch, Epilogue, GradientSink, Layer};
use super::padded_matrix::{PaddedMatrix, PaddedView};
use super::partition::{WEIGHT_LOAD_COST, choose_thread_count};
use crate::Result;
use crate::linalg::gemm::Panels;
use crate::runtime::memory::{self, TryGrow};
use crate::runtime::{Context, partition_by_cost};
use crate::simd::Float;

const MAX_SEQUENCES_PER_GROUP: usize = 18;
/// The minimum number of groups over all directions, so that a small batch can use two threads.
const MIN_TOTAL_GROUPS: usize = 2;
/// The approximate number of rows in a task that unpacks the results of the groups.
const ROWS_PER_UNPACK_TASK: usize = 128;
/// The cost of adding one element of a group's gradient to the sum, in multiply-adds.
const GRADIENT_SUM_COST: usize = 4;
const BAND_LAYOUT: BandLayout = BandLayout { n_rows: 16, n_scratch_rows: 1 };

/// The reduction of the hidden states of a sequence to one row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pooling {
    /// The final state of each direction.
    Last,
    /// The maximum of each unit.
    Max,
    /// The mean of each unit.
    Mean,
}

/// The settings of a recurrent layer.
#[derive(Debug, Clone, Copy)]
pub struct RecurrentConfig {
    /// The recurrent cell.
    pub cell: CellType,
    /// 1 for a left-to-right layer, or 2 for a bidirectional one.
    pub n_directions: usize,
    /// The pooling over time. With `None`, the output has one row per token.
    pub pooling: Option<Pooling>,
    /// The window length of truncated backpropagation through time.
    pub truncate: Option<usize>,
}

pub struct Recurrent<W> {
    config: RecurrentConfig,
    n_inputs: usize,
    /// The number of hidden units per direction.
    n_units: usize,
    /// The weights of each direction.
    packed_weights: Vec<PackedWeights<W>>,
    /// Whether `packed_weights` is initialized. During training, it is rebuilt for every batch.
    is_packed: bool,
    is_training: bool,
    /// The current batch uses `n_groups` consecutive groups per direction.
    groups: Vec<SequenceGroup<W>>,
    n_groups: usize,
    sequence_starts: Vec<usize>,
    /// The index of each sequence when the batch is sorted by descending length.
    sorted_indices: Vec<usize>,
}

impl<W: Float> Recurrent<W> {
    pub fn new(
        config: RecurrentConfig,
        n_inputs: usize,
        n_outputs: usize,
        is_training: bool,
    ) -> Result<Self> {
        let n_units = n_outputs / config.n_directions;
        let n_gate_columns = config.cell.n_gates() * n_units;
        let allocate_weights = |_| {
            Ok(PackedWeights {
                stacked: Panels::zeroed(n_inputs + n_units, n_gate_columns)?,
                input_transposed: Panels::zeroed(n_gate_columns, n_inputs)?,
                recurrent_transposed: Panels::zeroed(n_gate_columns, n_units)?,
            })
        };
        Ok(Self {
            config,
            n_inputs,
            n_units,
            packed_weights: (0..config.n_directions)
                .map(allocate_weights)
                .collect::<Result<_>>()?,
            is_packed: false,
            is_training,
            groups: Vec::new(),
            n_groups: 0,
            sequence_starts: Vec::new(),
            sorted_indices: Vec::new(),
        })
    }

    fn n_gate_columns(&self) -> usize {
        self.config.cell.n_gates() * self.n_units
    }

    fn pack_weights(&mut self, context: &Context, weights: PaddedView<W>) -> Result<()> {
        struct PackTask<'a, W> {
            panels: &'a mut Panels<W>,
            rows: Range<usize>,
            is_transposed: bool,
        }

        let rows_per_direction = self.n_inputs + self.n_units;
        let mut tasks = Vec::new();
        for (direction, packed_weights) in self.packed_weights.iter_mut().enumerate() {
            let PackedWeights { stacked, input_transposed, recurrent_transposed } = packed_weights;
            let start = direction * rows_per_direction;
            let recurrent_start = start + self.n_inputs;
            let end = start + rows_per_direction;
            if self.is_training {
                let rows = recurrent_start..end;
                tasks.push(PackTask { panels: recurrent_transposed, rows, is_transposed: true });
                let rows = start..recurrent_start;
                tasks.push(PackTask { panels: input_transposed, rows, is_transposed: true });
            }
            tasks.push(PackTask { panels: stacked, rows: start..end, is_transposed: false });
        }
        let n_threads = choose_thread_count(context, WEIGHT_LOAD_COST * weights.values.len());
        context.for_each_with(&mut vec![(); n_threads], tasks.into_iter(), |(), task| {
            let source = weights.slice_rows(task.rows.clone());
            if task.is_transposed {
                task.panels.set_columns(source.values, source.stride, task.rows.len());
            } else {
                for (index, row) in source.values.chunks(source.stride).enumerate() {
                    task.panels.set_row(index, row);
                }
            }
            Ok(())
        })
    }

    /// Assigns the sequences to the groups round-robin, in order of descending length.
    fn assign_groups(&mut self, starts: &[usize]) -> Result<()> {
        let n_sequences = starts.len() - 1;
        let n_directions = self.config.n_directions;
        self.sequence_starts.clear();
        self.sequence_starts.try_extend(starts)?;
        let mut order = memory::collect(0..n_sequences)?;
        order.sort_by_key(|&sequence| Reverse(starts[sequence + 1] - starts[sequence]));
        let min_groups = n_sequences.min(MIN_TOTAL_GROUPS / n_directions);
        self.n_groups = n_sequences.div_ceil(MAX_SEQUENCES_PER_GROUP).max(min_groups);
        self.sorted_indices.try_grow_to(n_sequences)?;
        for (sorted_index, &sequence) in order.iter().enumerate() {
            self.sorted_indices[sequence] = sorted_index;
        }
        for index in 0..self.n_groups * n_directions {
            if index == self.groups.len() {
                let group = SequenceGroup::new(self.config, self.n_inputs, self.n_units)?;
                self.groups.try_push(group)?;
            }
            let group = &mut self.groups[index];
            group.direction = index / self.n_groups;
            group.sequences.clear();
            for &batch_index in order.iter().skip(index % self.n_groups).step_by(self.n_groups) {
                let tokens = starts[batch_index]..starts[batch_index + 1];
                group.sequences.try_push(Sequence { batch_index, tokens })?;
            }
        }
        Ok(())
    }

    fn for_each_group(
        &mut self,
        context: &Context,
        n_weights: usize,
        run_pass: impl Fn(&mut SequenceGroup<W>, &PackedWeights<W>) -> Result<()> + Sync,
    ) -> Result<()> {
        let n_tokens = self.sequence_starts[self.sequence_starts.len() - 1];
        let n_threads = choose_thread_count(context, n_tokens * n_weights);
        let groups = self.groups[..self.n_groups * self.config.n_directions].iter_mut();
        context.for_each_with(&mut vec![(); n_threads], groups, |(), group| {
            run_pass(group, &self.packed_weights[group.direction])
        })
    }

    /// Fills `output` in batch order, with one row per token if `is_per_token` and otherwise per
    /// sequence. For each row and direction, `write_row` receives the group, the sequence's rank in
    /// the group, the token position and the row.
    fn unpack_rows(
        &self,
        context: &Context,
        output: &mut PaddedMatrix<W>,
        is_per_token: bool,
        write_row: impl Fn(&SequenceGroup<W>, usize, usize, &mut [W]) + Sync,
        epilogue: Epilogue<W>,
    ) -> Result<()> {
        let get_start_row =
            |sequence: usize| if is_per_token { self.sequence_starts[sequence] } else { sequence };
        let count_rows =
            |sequences: Range<usize>| get_start_row(sequences.end) - get_start_row(sequences.start);
        let n_sequences = self.sequence_starts.len() - 1;
        let row_counts = (0..n_sequences).map(|sequence| count_rows(sequence..sequence + 1));
        let task_ranges = partition_by_cost(row_counts, ROWS_PER_UNPACK_TASK)?;
        let stride = output.stride;
        let lengths = task_ranges.iter().map(|sequences| count_rows(sequences.clone()) * stride);
        let blocks = memory::split_by_lengths(&mut output.values, lengths)?;
        context.for_each(task_ranges.iter().zip(blocks), |(sequences, block)| {
            let positions = sequences.clone().flat_map(|sequence| {
                (0..count_rows(sequence..sequence + 1)).map(move |position| (sequence, position))
            });
            for ((sequence, position), row) in positions.zip(block.chunks_mut(stride)) {
                let rank = self.sorted_indices[sequence] / self.n_groups;
                let group_index = self.sorted_indices[sequence] % self.n_groups;
                for direction in 0..self.config.n_directions {
                    let group = &self.groups[direction * self.n_groups + group_index];
                    write_row(group, rank, position, row);
                }
            }
            epilogue(get_start_row(sequences.start), block);
            Ok(())
        })
    }

    /// Writes the sum of gradient row `row` over the groups of `direction` to `sums`.
    fn sum_gradient_row(&self, direction: usize, row: usize, sums: &mut [W]) {
        let groups = &self.groups[direction * self.n_groups..][..self.n_groups];
        sums.copy_from_slice(groups[0].gradient.row(row));
        for group in &groups[1..] {
            sums.iter_mut().zip(group.gradient.row(row)).for_each(|(sum, &value)| *sum += value);
        }
    }
}

impl<W: Float> Layer<W> for Recurrent<W> {
    fn forward(
        &mut self,
        context: &Context,
        batch: Batch<W>,
        weights: PaddedView<W>,
        biases: &[W],
        output: &mut PaddedMatrix<W>,
        epilogue: Epilogue<W>,
    ) -> Result<()> {
        if self.is_training || !self.is_packed {
            self.is_packed = true;
            self.pack_weights(context, weights)?;
        }
        self.assign_groups(batch.sample_starts)?;
        self.for_each_group(context, weights.values.len(), |group, packed_weights| {
            let biases = &biases[group.direction * weights.n_columns..][..weights.n_columns];
            group.forward(context, batch.input, packed_weights, biases)
        })?;
        let is_per_token = self.config.pooling.is_none();
        let write_state = |group: &SequenceGroup<W>, rank, position, row: &mut [W]| {
            let state = if is_per_token {
                group.states.row(group.get_token_row(rank, position))
            } else {
                group.pooled_states.row(rank)
            };
            row[group.direction * state.len()..][..state.len()].copy_from_slice(state);
        };
        self.unpack_rows(context, output, is_per_token, write_state, epilogue)
    }

    fn backward(
        &mut self,
        context: &Context,
        delta: PaddedView<W>,
        weights: PaddedView<W>,
        input_delta: &mut PaddedMatrix<W>,
        epilogue: Epilogue<W>,
    ) -> Result<()> {
        self.for_each_group(context, weights.values.len(), |group, packed_weights| {
            group.backward(context, delta, packed_weights)
        })?;
        let add_deltas = |group: &SequenceGroup<W>, rank, position, row: &mut [W]| {
            let deltas = group.input_deltas.row(group.get_token_row(rank, position));
            match group.direction {
                0 => row[..deltas.len()].copy_from_slice(deltas),
                _ => row.iter_mut().zip(deltas).for_each(|(sum, &value)| *sum += value),
            }
        };
        self.unpack_rows(context, input_delta, true, add_deltas, epilogue)
    }

    fn estimate_gradient_cost(&self, _n_rows: usize, n_weight_rows: usize) -> usize {
        GRADIENT_SUM_COST * self.n_groups * n_weight_rows
    }

    fn get_band_layout(&self, _n_weight_rows: usize) -> BandLayout {
        BAND_LAYOUT
    }

    fn compute_weight_gradient(
        &self,
        _input: PaddedView<W>,
        _delta: PaddedView<W>,
        band: Range<usize>,
        scratch: &mut [W],
        sink: GradientSink<W>,
    ) {
        let rows_per_direction = self.n_inputs + self.n_units;
        let gradient = &mut scratch[..self.n_gate_columns()];
        for row in band {
            let direction = row / rows_per_direction;
            let local_row = row % rows_per_direction;
            // Row `n_inputs` of a group's gradient belongs to the biases.
            let gradient_row = local_row + usize::from(local_row >= self.n_inputs);
            self.sum_gradient_row(direction, gradient_row, gradient);
            sink(row..row + 1, gradient, row + 1);
        }
    }

    fn compute_bias_gradient(&self, _delta: PaddedView<W>, _sums: &mut [f64], gradient: &mut [W]) {
        for (direction, sums) in gradient.chunks_mut(self.n_gate_columns()).enumerate() {
            self.sum_gradient_row(direction, self.n_inputs, sums);
        }
    }
}
