//! The state of a network during training, and the loss and gradient of one batch.

use std::ops::Range;

use super::dropout::DropoutMasks;
use super::init::initialize_tensor;
use super::layer_stack::LayerStack;
use super::padded_matrix::PaddedMatrix;
use super::partition::{RowPartition, WEIGHT_UPDATE_COST, choose_thread_count};
use super::score::ScoreAccumulator;
use super::{InitialState, Problem, Settings, Targets};
use crate::Result;
use crate::linalg::gemm::compute_padded_stride;
use crate::matrix::chunk_ranges;
use crate::runtime::Context;
use crate::runtime::memory::{self, AlignedBuffer};
use crate::simd::{Float, prefetch};

/// Processes a slice of the gradient, and returns a value that is summed over all slices. The
/// arguments are the gradient of the loss, the strength of the L2 penalty, and the corresponding
/// slices of the parameters and of both optimizer moments.
pub type GradientVisitor<'a, T> = &'a (dyn Fn(&[T], f64, [&mut [T]; 3]) -> f64 + Sync);

/// The maximum length of a zero gradient that is passed to a visitor, unless one row is longer.
const MAX_ZERO_GRADIENT_LENGTH: usize = 1024;
/// The approximate cost of the loss of one output, in multiply-adds.
const LOSS_COST_PER_OUTPUT: usize = 256;
/// The approximate fixed cost of the loss of one row, in multiply-adds.
const LOSS_COST_PER_ROW: usize = 1024;
/// The number of leading elements of a row that are prefetched. The hardware prefetcher loads the
/// remainder.
const MAX_PREFETCH_LENGTH: usize = 64;

/// The sums of the values that a [`GradientVisitor`] returned.
#[derive(Default)]
pub struct VisitorSums {
    pub weights: f64,
    pub biases: f64,
}

/// The parameters, optimizer moments and buffers of a network during training.
pub struct Trainer<'a, T> {
    pub problem: &'a Problem<'a, T>,
    /// Each parameter tensor, followed by its two moments. An unused moment takes no physical
    /// memory, because its pages are never written.
    pub tensors: Vec<[PaddedMatrix<T>; 3]>,
    stack: LayerStack<'a, T>,
    batch_size: usize,
    n_frozen_layers: usize,
    row_losses: Vec<f64>,
    band_sums: Vec<f64>,
    thread_scratch: Vec<AlignedBuffer<T>>,
    bias_sums: Vec<f64>,
    zero_gradient: Vec<T>,
}

impl<'a, T: Float> Trainer<'a, T> {
    pub fn new(
        context: &Context,
        problem: &'a Problem<'a, T>,
        initial_state: &InitialState<T>,
        settings: &Settings,
        batch_size: usize,
    ) -> Result<Self> {
        let Problem { architecture, dataset, .. } = *problem;
        let create_buffers = |index: usize| {
            let allocate_tensor = || architecture.allocate_tensor(index, dataset.x.is_sparse());
            let mut buffers = [allocate_tensor()?, allocate_tensor()?, allocate_tensor()?];
            for (buffer, tensors) in buffers.iter_mut().zip(initial_state.get_tensor_lists()) {
                if let Some(values) = tensors.get(index) {
                    buffer.copy_from_unpadded(values);
                }
            }
            if index >= initial_state.parameters.len() {
                initialize_tensor(context, architecture, index, settings.seed, &mut buffers[0])?;
            }
            Ok(buffers)
        };
        let tensors: Vec<_> =
            (0..architecture.n_tensors()).map(create_buffers).collect::<Result<_>>()?;
        let max_rows = dataset.compute_max_rows(batch_size)?;
        let stack = LayerStack::new(architecture, dataset, batch_size, max_rows, true)?;

        let mut max_bands = 0;
        let mut max_row_length = 0;
        let mut scratch_length = 0;
        for (layer, [[weights, ..], [biases, ..]]) in stack.layers.iter().zip(tensors.as_chunks().0)
        {
            let layout = layer.get_band_layout(weights.n_rows());
            let stride = compute_padded_stride::<T>(weights.n_columns);
            max_bands = max_bands.max(weights.n_rows().div_ceil(layout.n_rows));
            max_row_length = max_row_length.max(stride).max(biases.n_columns);
            scratch_length = scratch_length.max(layout.n_scratch_rows * stride).max(max_row_length);
        }
        Ok(Self {
            problem,
            tensors,
            stack,
            batch_size,
            n_frozen_layers: usize::from(settings.freeze_input_layer),
            row_losses: memory::zeroed(max_rows)?,
            band_sums: memory::zeroed(max_bands)?,
            thread_scratch: (0..context.n_threads())
                .map(|_| AlignedBuffer::zeroed(scratch_length))
                .collect::<Result<_>>()?,
            bias_sums: memory::zeroed(max_row_length)?,
            zero_gradient: memory::zeroed(max_row_length.max(MAX_ZERO_GRADIENT_LENGTH))?,
        })
    }

    /// Returns the parameter tensors without their moments.
    pub fn parameters(&self) -> impl Iterator<Item = &PaddedMatrix<T>> {
        self.tensors.iter().map(|[parameters, ..]| parameters)
    }

    /// Runs the forward and backward passes on `samples`. Returns their weighted mean loss and
    /// their total weight.
    pub fn backpropagate(
        &mut self,
        context: &Context,
        samples: &[usize],
        masks: DropoutMasks,
    ) -> Result<(f64, f64)> {
        let Self { problem, tensors, stack, row_losses, .. } = self;
        let get_tensor = |index: usize| tensors[index][0].as_view();
        // The output deltas are moved out of `stack`, because `scores` borrows it.
        let mut output_delta = stack.deltas.pop().expect("a network has at least one layer");
        let (scores, target_indices) =
            stack.forward(context, &get_tensor, samples.iter().copied(), masks)?;
        let n_rows = target_indices.len();
        let total_weight: f64 = target_indices.iter().map(|&index| problem.get_weight(index)).sum();
        let cost_per_row = LOSS_COST_PER_OUTPUT * scores.n_columns + LOSS_COST_PER_ROW;
        let partition = RowPartition::new(context, n_rows, cost_per_row);
        let tasks = partition
            .split_rows(&mut output_delta, n_rows)
            .zip(row_losses.chunks_mut(partition.rows_per_task));
        partition.run_tasks(context, tasks, |((positions, deltas), losses)| {
            for ((position, delta), loss) in
                positions.zip(deltas.chunks_mut(scores.stride)).zip(losses)
            {
                let index = target_indices[position];
                let weight = problem.get_weight(index) / total_weight;
                *loss = weight * problem.compute_loss(index, scores.row(position), weight, delta);
            }
        })?;
        let mean_loss = row_losses[..n_rows].iter().sum();
        stack.deltas.push(output_delta);
        stack.backward(context, &get_tensor, masks)?;
        Ok((mean_loss, total_weight))
    }

    /// Computes the gradient of the current batch and passes it to `visitor`. If `is_lazy`, the
    /// weights of features that do not occur in the batch are skipped.
    pub fn visit_gradient(
        &mut self,
        context: &Context,
        l2: f64,
        is_lazy: bool,
        visitor: GradientVisitor<T>,
    ) -> Result<VisitorSums> {
        let Self { tensors, stack, band_sums, thread_scratch, bias_sums, .. } = self;
        let zero_gradient = if is_lazy { &[] } else { &self.zero_gradient[..] };
        let mut sums = VisitorSums::default();
        let layers = stack.layers.iter().zip(tensors.as_chunks_mut().0).enumerate();
        for (index, (layer, [weights, biases])) in layers.skip(self.n_frozen_layers) {
            let n_rows = stack.get_output_indices(index).len();
            let input = stack.get_input(index);
            let delta = stack.deltas[index].get_leading_rows(n_rows);
            let n_weight_rows = weights[0].n_rows();
            let stride = weights[0].stride;
            let rows_per_band = layer.get_band_layout(n_weight_rows).n_rows;

            let n_updated_rows = if is_lazy && index == 0 { 0 } else { n_weight_rows };
            let cost_per_column = layer.estimate_gradient_cost(n_rows, n_weight_rows)
                + WEIGHT_UPDATE_COST * n_updated_rows;
            let n_threads = choose_thread_count(context, cost_per_column.saturating_mul(stride));

            let [parameter_bands, first_moment_bands, second_moment_bands] =
                weights.each_mut().map(|tensor| tensor.values.chunks_mut(rows_per_band * stride));
            let band_buffers = parameter_bands
                .zip(first_moment_bands)
                .zip(second_moment_bands)
                .map(|((parameters, first_moments), second_moments)| {
                    [parameters, first_moments, second_moments]
                });
            let tasks = chunk_ranges(n_weight_rows, rows_per_band)
                .zip(band_buffers)
                .zip(band_sums.iter_mut());
            let scratch = &mut thread_scratch[..n_threads];
            context.for_each_with(scratch, tasks, |scratch, ((band, buffers), band_sum)| {
                let mut cursor = BandCursor {
                    buffers,
                    start_row: band.start,
                    next_row: band.start,
                    stride,
                    l2,
                    visitor,
                    sum: 0.0,
                };
                let mut sink = |rows: Range<usize>, gradient: &[T], prefetch_row: usize| {
                    cursor.advance_to_row(rows.start, zero_gradient);
                    cursor.prefetch_row(prefetch_row);
                    cursor.visit_rows(rows, gradient);
                };
                layer.compute_weight_gradient(input, delta, band.clone(), scratch, &mut sink);
                cursor.advance_to_row(band.end, zero_gradient);
                *band_sum = cursor.sum;
                Ok(())
            })?;
            sums.weights += band_sums[..n_weight_rows.div_ceil(rows_per_band)].iter().sum::<f64>();

            let n_biases = biases[0].n_columns;
            let gradient = &mut thread_scratch[0][..n_biases];
            layer.compute_bias_gradient(delta, &mut bias_sums[..n_biases], gradient);
            let bias_buffers = biases.each_mut().map(|tensor| &mut tensor.values[..n_biases]);
            sums.biases += visitor(gradient, 0.0, bias_buffers);
        }
        Ok(sums)
    }

    /// Calls `visitor` with the index and output scores of each target of `samples` that has a
    /// positive weight.
    pub fn visit_scores(
        &mut self,
        context: &Context,
        samples: &[usize],
        mut visitor: impl FnMut(usize, &[T]),
    ) -> Result<()> {
        let Self { problem, tensors, stack, batch_size, .. } = self;
        let get_tensor = |index: usize| tensors[index][0].as_view();
        for batch in samples.chunks(*batch_size) {
            let (scores, target_indices) =
                stack.forward(context, &get_tensor, batch.iter().copied(), DropoutMasks::NONE)?;
            for (position, &index) in target_indices.iter().enumerate() {
                if problem.get_weight(index) > 0.0 {
                    visitor(index, scores.row(position));
                }
            }
        }
        Ok(())
    }

    /// Returns the accuracy, the R² or the negative mean reconstruction loss on `samples`.
    pub fn compute_score(&mut self, context: &Context, samples: &[usize]) -> Result<f64> {
        let problem = self.problem;
        let n_outputs = problem.architecture.n_outputs();
        if let Targets::Reconstruction { .. } = problem.targets {
            let mut delta = memory::zeroed(n_outputs)?;
            let mut total_loss = 0.0;
            let mut total_weight = 0.0;
            self.visit_scores(context, samples, |index, scores| {
                let weight = problem.get_weight(index);
                total_loss += weight * problem.compute_loss(index, scores, 0.0, &mut delta);
                total_weight += weight;
            })?;
            return Ok(-total_loss / total_weight);
        }
        let mut accumulator = ScoreAccumulator::new(problem.targets, n_outputs);
        self.visit_scores(context, samples, |index, scores| {
            accumulator.add_prediction(index, problem.get_weight(index), scores)
        })?;
        Ok(accumulator.compute_score())
    }
}

/// Passes the rows of one band to a visitor, in ascending order.
struct BandCursor<'a, T> {
    /// The band's weights and both of their moments.
    buffers: [&'a mut [T]; 3],
    start_row: usize,
    next_row: usize,
    stride: usize,
    l2: f64,
    visitor: GradientVisitor<'a, T>,
    sum: f64,
}

impl<T: Float> BandCursor<'_, T> {
    fn visit_rows(&mut self, rows: Range<usize>, gradient: &[T]) {
        let start = (rows.start - self.start_row) * self.stride;
        let end = start + gradient.len();
        let slices = self.buffers.each_mut().map(|buffer| &mut buffer[start..end]);
        self.sum += (self.visitor)(gradient, self.l2, slices);
        self.next_row = rows.end;
    }

    /// Visits the unvisited rows before `row` with `zero_gradient`, unless it is empty.
    fn advance_to_row(&mut self, row: usize, zero_gradient: &[T]) {
        if !zero_gradient.is_empty() {
            while self.next_row < row {
                let n_rows = (row - self.next_row).min(zero_gradient.len() / self.stride);
                let rows = self.next_row..self.next_row + n_rows;
                self.visit_rows(rows, &zero_gradient[..n_rows * self.stride]);
            }
        }
    }

    fn prefetch_row(&self, row: usize) {
        for buffer in &self.buffers {
            let row_pointer = buffer.as_ptr().wrapping_add((row - self.start_row) * self.stride);
            (0..self.stride.min(MAX_PREFETCH_LENGTH))
                .step_by(T::PER_CACHE_LINE)
                .for_each(|offset| prefetch(row_pointer.wrapping_add(offset)));
        }
    }
}
