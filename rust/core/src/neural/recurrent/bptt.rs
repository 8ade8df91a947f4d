//! Backpropagation through time for a group of sequences in one direction (Werbos, 1990,
//! "Backpropagation through time: what it does and how to do it").
//!
//! The sequences are packed: they are sorted by descending length, and their rows are stored in
//! time-major order. The sequences that are active at a time step are then a prefix of the group,
//! their rows are contiguous, and no padding is required. The *rank* of a sequence is its index in
//! the group.

use std::ops::Range;

use pulp::Simd;

use super::cells::{PreviousStep, map_elements};
use super::{CellType, Pooling, RecurrentConfig};
use crate::Result;
use crate::linalg::gemm::{self, LeftOperand, Panels, RightOperand, WriteMode};
use crate::matrix::chunk_ranges;
use crate::neural::padded_matrix::{PaddedMatrix, PaddedView};
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::{self, Float};

const ROWS_PER_GEMM: usize = 96;
/// The number of rows that one product adds to the weight gradient.
const GRADIENT_BLOCK_ROWS: usize = 2 * ROWS_PER_GEMM;
/// The number of gate columns in one product with the transposed weights.
const GATE_BLOCK_COLUMNS: usize = 256;
const STEPS_PER_INTERRUPT_CHECK: usize = 16;

/// The weights of one direction, packed as right GEMM operands.
pub struct PackedWeights<W> {
    /// The rows of the input weights, followed by those of the recurrent weights.
    pub stacked: Panels<W>,
    pub input_transposed: Panels<W>,
    pub recurrent_transposed: Panels<W>,
}

#[derive(Clone)]
pub struct Sequence {
    pub batch_index: usize,
    /// The rows of the layer's input that belong to the sequence.
    pub tokens: Range<usize>,
}

/// Packed sequences that one thread processes in one direction, with their buffers.
pub struct SequenceGroup<W> {
    /// 0 for left to right, and 1 for right to left.
    pub direction: usize,
    pub sequences: Vec<Sequence>,
    /// The first row of each time step, followed by the number of rows.
    step_starts: Vec<usize>,
    /// Each row contains the token's input, a 1 for the biases, and the previous state.
    cell_inputs: PaddedMatrix<W>,
    gates: PaddedMatrix<W>,
    /// See [`CellType::n_auxiliary`].
    auxiliary: PaddedMatrix<W>,
    pub states: PaddedMatrix<W>,
    pub input_deltas: PaddedMatrix<W>,
    /// One row per sequence.
    pub pooled_states: PaddedMatrix<W>,
    /// For max pooling, the time step of the maximum of each sequence and unit.
    argmax_steps: Vec<u32>,
    /// The deltas that are propagated to the previous time step, with one row per sequence.
    state_deltas: PaddedMatrix<W>,
    memory_deltas: PaddedMatrix<W>,
    /// The gradient of the weights and biases, with one row per column of `cell_inputs`.
    pub gradient: PaddedMatrix<W>,
    zero_state: Vec<W>,
    config: RecurrentConfig,
}

impl<W: Float> SequenceGroup<W> {
    pub fn new(config: RecurrentConfig, n_inputs: usize, n_units: usize) -> Result<Self> {
        let n_gate_columns = config.cell.n_gates() * n_units;
        Ok(Self {
            direction: 0,
            sequences: Vec::new(),
            step_starts: Vec::new(),
            cell_inputs: PaddedMatrix::with_columns(n_inputs + 1 + n_units),
            gates: PaddedMatrix::with_columns(n_gate_columns),
            auxiliary: PaddedMatrix::with_columns(config.cell.n_auxiliary() * n_units),
            states: PaddedMatrix::with_columns(n_units),
            input_deltas: PaddedMatrix::with_columns(n_inputs),
            pooled_states: PaddedMatrix::with_columns(n_units),
            argmax_steps: Vec::new(),
            state_deltas: PaddedMatrix::with_columns(n_units),
            memory_deltas: PaddedMatrix::with_columns(n_units),
            gradient: PaddedMatrix::with_columns(n_gate_columns),
            zero_state: memory::zeroed(n_units)?,
            config,
        })
    }

    /// Returns the packed row of the token at `position` in the sequence at `rank`.
    #[inline]
    pub fn get_token_row(&self, rank: usize, position: usize) -> usize {
        self.step_starts[self.apply_direction(rank, position)] + rank
    }

    /// Converts a token position in the sequence at `rank` to a time step, or the reverse.
    #[inline(always)]
    fn apply_direction(&self, rank: usize, index: usize) -> usize {
        if self.direction == 0 { index } else { self.sequences[rank].tokens.len() - 1 - index }
    }

    #[inline(always)]
    fn get_step_rows(&self, step: usize) -> Range<usize> {
        self.step_starts[step]..self.step_starts[step + 1]
    }

    /// Returns the packed row of the sequence at `rank` in the time step before `step`, if any.
    #[inline(always)]
    fn get_previous_row(&self, rank: usize, step: usize) -> Option<usize> {
        step.checked_sub(1).map(|previous_step| self.step_starts[previous_step] + rank)
    }

    fn n_steps(&self) -> usize {
        self.step_starts.len() - 1
    }

    /// Computes `states` and `pooled_states` from the layer's `input`.
    pub fn forward(
        &mut self,
        context: &Context,
        input: PaddedView<W>,
        weights: &PackedWeights<W>,
        biases: &[W],
    ) -> Result<()> {
        self.prepare_buffers()?;
        let n_steps = self.n_steps();
        let n_inputs = input.n_columns;
        let n_units = self.states.n_columns;
        let input_weights = weights.stacked.submatrix(0..n_inputs, 0..biases.len());
        let recurrent_weights =
            weights.stacked.submatrix(n_inputs..n_inputs + n_units, 0..biases.len());
        let mut n_loaded_steps = 0;
        for step in 0..n_steps {
            // The products with the input weights do not depend on the state, so one GEMM computes
            // them for several time steps.
            let start_row = self.step_starts[n_loaded_steps];
            while n_loaded_steps < n_steps
                && start_row < self.get_step_rows(step).end
                && self.step_starts[n_loaded_steps] < start_row + ROWS_PER_GEMM
            {
                for (rank, row) in self.get_step_rows(n_loaded_steps).enumerate() {
                    let position = self.apply_direction(rank, n_loaded_steps);
                    let token = self.sequences[rank].tokens.start + position;
                    self.cell_inputs.row_mut(row)[..n_inputs].copy_from_slice(input.row(token));
                    self.cell_inputs.row_mut(row)[n_inputs] = W::ONE;
                    self.gates.row_mut(row).copy_from_slice(biases);
                }
                n_loaded_steps += 1;
            }
            let loaded_rows = start_row..self.step_starts[n_loaded_steps];
            if !loaded_rows.is_empty() {
                context.check_interrupt()?;
                multiply_rows(
                    &self.cell_inputs,
                    loaded_rows,
                    0,
                    input_weights,
                    &mut self.gates,
                    start_row,
                    WriteMode::Add,
                );
            }
            let rows = self.get_step_rows(step);
            for (rank, row) in rows.clone().enumerate() {
                let previous_state =
                    self.get_previous_row(rank, step).map(|row| self.states.row(row));
                self.cell_inputs.row_mut(row)[n_inputs + 1..]
                    .copy_from_slice(previous_state.unwrap_or(&self.zero_state));
            }
            let (products, write_mode) = match self.config.cell {
                CellType::Gru => (&mut self.auxiliary, WriteMode::Replace),
                _ => (&mut self.gates, WriteMode::Add),
            };
            multiply_rows(
                &self.cell_inputs,
                rows.clone(),
                n_inputs + 1,
                recurrent_weights,
                products,
                rows.start,
                write_mode,
            );
            run_forward_step(self, step);
        }
        Ok(())
    }

    /// Computes `step_starts` from `sequences`, and resizes the buffers of the forward pass.
    fn prepare_buffers(&mut self) -> Result<()> {
        self.step_starts.clear();
        self.step_starts.try_push(0)?;
        for step in 0..self.sequences[0].tokens.len() {
            let n_active = self.sequences.partition_point(|sequence| sequence.tokens.len() > step);
            self.step_starts.try_push(self.step_starts[step] + n_active)?;
        }
        let n_rows = self.step_starts[self.n_steps()];
        for buffer in
            [&mut self.cell_inputs, &mut self.gates, &mut self.auxiliary, &mut self.states]
        {
            buffer.resize_rows(n_rows)?;
        }
        self.pooled_states.resize_rows(self.sequences.len())?;
        self.argmax_steps.try_grow_to(self.sequences.len() * self.states.n_columns)?;
        Ok(())
    }

    /// Computes `input_deltas` and `gradient` from `delta`, the deltas of the layer's output.
    pub fn backward(
        &mut self,
        context: &Context,
        delta: PaddedView<W>,
        weights: &PackedWeights<W>,
    ) -> Result<()> {
        self.compute_gate_deltas(context, delta, weights)?;
        let n_rows = self.step_starts[self.n_steps()];
        let n_inputs = self.input_deltas.n_columns;
        self.input_deltas.resize_rows(n_rows)?;
        self.gradient.resize_rows(self.cell_inputs.n_columns)?;
        for rows in chunk_ranges(n_rows, GRADIENT_BLOCK_ROWS) {
            context.check_interrupt()?;
            for columns in chunk_ranges(self.gates.n_columns, GATE_BLOCK_COLUMNS) {
                multiply_rows(
                    &self.gates,
                    rows.clone(),
                    columns.start,
                    weights.input_transposed.submatrix(columns.clone(), 0..n_inputs),
                    &mut self.input_deltas,
                    rows.start,
                    choose_write_mode(&columns),
                );
            }
            self.accumulate_gradient(rows)?;
        }
        Ok(())
    }

    /// Runs the time steps in reverse order, replacing the gate activations with their deltas.
    fn compute_gate_deltas(
        &mut self,
        context: &Context,
        delta: PaddedView<W>,
        weights: &PackedWeights<W>,
    ) -> Result<()> {
        let n_units = self.states.n_columns;
        for deltas in [&mut self.state_deltas, &mut self.memory_deltas] {
            deltas.resize_rows(self.sequences.len())?;
            deltas.values.fill(W::ZERO);
        }
        for step in (0..self.n_steps()).rev() {
            if (step + 1).is_multiple_of(STEPS_PER_INTERRUPT_CHECK) {
                context.check_interrupt()?;
            }
            run_backward_step(self, step, delta);
            if step > 0 {
                let rows = self.get_step_rows(step);
                let product_deltas =
                    if self.config.cell == CellType::Gru { &self.auxiliary } else { &self.gates };
                for columns in chunk_ranges(self.gates.n_columns, GATE_BLOCK_COLUMNS) {
                    multiply_rows(
                        product_deltas,
                        rows.clone(),
                        columns.start,
                        weights.recurrent_transposed.submatrix(columns, 0..n_units),
                        &mut self.state_deltas,
                        0,
                        WriteMode::Add,
                    );
                }
            }
        }
        Ok(())
    }

    /// Adds the product of the transposed `cell_inputs` and the deltas of `rows` to `gradient`.
    fn accumulate_gradient(&mut self, rows: Range<usize>) -> Result<()> {
        let PaddedMatrix { n_columns, stride, .. } = self.cell_inputs;
        // The deltas for the recurrent weights of a GRU are in `auxiliary`.
        let is_gru = self.config.cell == CellType::Gru;
        let split_column = if is_gru { self.input_deltas.n_columns + 1 } else { n_columns };
        let cell_inputs = &self.cell_inputs.values[rows.start * stride..];
        for (columns, deltas) in
            [(0..split_column, &self.gates), (split_column..n_columns, &self.auxiliary)]
        {
            if columns.is_empty() {
                continue;
            }
            let input_columns =
                memory::collect(columns.clone().map(|column| &cell_inputs[column..]))?;
            gemm::multiply(
                LeftOperand { rows: &input_columns, column_stride: stride, column_offset: 0 },
                deltas.as_view().slice_rows(rows.clone()).as_right_operand(),
                &mut self.gradient.values[columns.start * deltas.stride..],
                deltas.stride,
                choose_write_mode(&rows),
            );
        }
        Ok(())
    }
}

/// Returns the write mode for the block `depth_range` of a product's inner dimension.
fn choose_write_mode(depth_range: &Range<usize>) -> WriteMode {
    if depth_range.start == 0 { WriteMode::Replace } else { WriteMode::Add }
}

/// Multiplies `left[rows, column_offset..]` by `right` into the rows of `output` from
/// `output_row_offset`.
fn multiply_rows<W: Float>(
    left: &PaddedMatrix<W>,
    rows: Range<usize>,
    column_offset: usize,
    right: RightOperand<W>,
    output: &mut PaddedMatrix<W>,
    output_row_offset: usize,
    write_mode: WriteMode,
) {
    let mut row_slices = [&[][..]; ROWS_PER_GEMM];
    for block in chunk_ranges(rows.len(), ROWS_PER_GEMM) {
        for (slice, row) in row_slices.iter_mut().zip(block.clone()) {
            *slice = &left.values[(rows.start + row) * left.stride..];
        }
        gemm::multiply(
            LeftOperand { rows: &row_slices[..block.len()], column_stride: 1, column_offset },
            right,
            &mut output.values[(output_row_offset + block.start) * output.stride..],
            output.stride,
            write_mode,
        );
    }
}

/// Applies the cell and the pooling to each sequence that is active at `step`.
#[pulp::with_simd(run_forward_step = simd::arch())]
#[inline(always)]
fn run_forward_step_with<'a, S: Simd, W: Float>(
    _: S,
    group: &'a mut SequenceGroup<W>,
    step: usize,
) {
    let n_units = group.states.n_columns;
    for (rank, row) in group.get_step_rows(step).enumerate() {
        let previous_row = group.get_previous_row(rank, step);
        let (previous_state, state) = group.states.get_row_pair(previous_row, row);
        let (previous_memory, auxiliary) = group.auxiliary.get_row_pair(previous_row, row);
        let previous = PreviousStep {
            state: previous_state.unwrap_or(&group.zero_state),
            memory: previous_memory.unwrap_or(&group.zero_state),
        };
        group.config.cell.forward(group.gates.row_mut(row), previous, auxiliary, state);
        let pooled_state = group.pooled_states.row_mut(rank);
        let length = group.sequences[rank].tokens.len();
        match group.config.pooling {
            Some(Pooling::Last) if step + 1 == length => pooled_state.copy_from_slice(state),
            Some(Pooling::Mean) => {
                let scale = W::from_f64(1.0 / length as f64);
                map_elements!(pooled_state, sum, [value = state]
                    => scale * value + if step == 0 { W::ZERO } else { sum });
            }
            Some(Pooling::Max) => {
                let argmax_steps = &mut group.argmax_steps[rank * n_units..];
                for ((maximum, argmax), &value) in
                    pooled_state.iter_mut().zip(argmax_steps).zip(&*state)
                {
                    let old_maximum = *maximum;
                    let old_argmax = *argmax;
                    let is_larger = (step == 0) | (value > old_maximum);
                    *maximum = if is_larger { value } else { old_maximum };
                    *argmax = if is_larger { step as u32 } else { old_argmax };
                }
            }
            _ => {}
        }
    }
}

/// Backpropagates through the pooling and the cell for each sequence that is active at `step`.
#[pulp::with_simd(run_backward_step = simd::arch())]
#[inline(always)]
fn run_backward_step_with<'a, S: Simd, W: Float>(
    _: S,
    group: &'a mut SequenceGroup<W>,
    step: usize,
    delta: PaddedView<'a, W>,
) {
    let n_units = group.states.n_columns;
    for (rank, row) in group.get_step_rows(step).enumerate() {
        let Sequence { batch_index, tokens } = group.sequences[rank].clone();
        let output_row = match group.config.pooling {
            Some(_) => batch_index,
            None => tokens.start + group.apply_direction(rank, step),
        };
        let output_delta = &delta.row(output_row)[group.direction * n_units..];
        let n_remaining_steps = tokens.len() - 1 - step;
        let previous_row = group.get_previous_row(rank, step);
        let state_delta = group.state_deltas.row_mut(rank);
        let memory_delta = group.memory_deltas.row_mut(rank);
        // Truncation windows are aligned to the end of the sequence, so that the gradient of the
        // final state is propagated through a full window.
        if group.config.truncate.is_some_and(|window| n_remaining_steps.is_multiple_of(window)) {
            state_delta.fill(W::ZERO);
            memory_delta.fill(W::ZERO);
        }
        match group.config.pooling {
            Some(Pooling::Last) if n_remaining_steps > 0 => {}
            Some(Pooling::Max) => {
                let argmax_steps = &group.argmax_steps[rank * n_units..];
                for ((sum, &argmax), &value) in
                    state_delta.iter_mut().zip(argmax_steps).zip(output_delta)
                {
                    *sum += if argmax == step as u32 { value } else { W::ZERO };
                }
            }
            pooling => {
                let n_pooled_steps = if pooling == Some(Pooling::Mean) { tokens.len() } else { 1 };
                let scale = W::from_f64(1.0 / n_pooled_steps as f64);
                map_elements!(state_delta, sum, [value = output_delta] => sum + scale * value);
            }
        }
        let (previous_state, state) = group.states.get_row_pair(previous_row, row);
        let (previous_memory, auxiliary) = group.auxiliary.get_row_pair(previous_row, row);
        let previous = PreviousStep {
            state: previous_state.unwrap_or(&group.zero_state),
            memory: previous_memory.unwrap_or(&group.zero_state),
        };
        let gates = group.gates.row_mut(row);
        group.config.cell.backward(gates, previous, auxiliary, state, state_delta, memory_delta);
    }
}
