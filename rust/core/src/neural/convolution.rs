//! One-dimensional convolution with several filter widths, followed by max pooling over the
//! sequence (Kim, 2014, "Convolutional neural networks for sentence classification").
//!
//! The output of a filter `f` is `maxₜ f · window(t)`, where `window(t)` is the concatenation of
//! `width` token vectors from position `t`. Sequences are zero-padded, and every window that
//! contains at least one token is used, so a sequence may be shorter than a filter.
//!
//! A filter occupies `width` consecutive rows of the weight matrix. Only its argmax window has a
//! gradient, so the backward pass of a sequence costs as much as the forward pass of one token.

use std::ops::Range;

use pulp::Simd;

use super::layer::{BandLayout, Batch, Epilogue, GradientSink, Layer};
use super::padded_matrix::{PaddedMatrix, PaddedView};
use super::partition::choose_thread_count;
use crate::Result;
use crate::linalg::StridedRows;
use crate::linalg::gemm::{self, LeftOperand, Panels, WriteMode};
use crate::linalg::vector::add_scaled;
use crate::matrix::Row;
use crate::runtime::memory::{self, AlignedBuffer, TryGrow};
use crate::runtime::{Context, partition_by_cost};
use crate::simd::{self, Float};

const WINDOWS_PER_GEMM: usize = 96;
/// The approximate number of tokens in a task of the forward pass.
const TOKENS_PER_TASK: usize = 192;
/// The fixed cost of a sequence in the forward pass, in tokens.
const SEQUENCE_OVERHEAD: usize = 2;
/// The maximum number of gradient tasks.
const MAX_BANDS: usize = 16;

pub struct Convolution<W> {
    widths: Vec<usize>,
    /// The number of filters of each width.
    n_filters: usize,
    /// The length of a token vector.
    n_channels: usize,
    /// For each width, a matrix with one filter per column.
    packed_filters: Vec<Panels<W>>,
    /// Whether `packed_filters` is initialized. During training, it is rebuilt for every batch.
    is_packed: bool,
    is_training: bool,
    /// The token vectors of the batch, with `padding` zero vectors before and after each sequence.
    padded_tokens: AlignedBuffer<W>,
    padding: usize,
    sequence_starts: Vec<usize>,
    /// The sequences of each task of the forward pass.
    task_ranges: Vec<Range<usize>>,
    /// For each sequence and filter, the [`Window::offset`] with the maximum response.
    argmax_offsets: Vec<u32>,
    thread_scratch: Vec<AlignedBuffer<W>>,
}

#[derive(Clone, Copy, Default)]
struct Window {
    /// The index of the sequence within its task.
    sequence: u32,
    /// The first token, relative to the start of the padding before the sequence.
    offset: u32,
}

impl<W: Float> Convolution<W> {
    pub fn new(
        widths: &[usize],
        n_inputs: usize,
        n_outputs: usize,
        is_training: bool,
    ) -> Result<Self> {
        let n_filters = n_outputs / widths.len();
        let allocate_panels = |&width: &usize| Panels::zeroed(width * n_inputs, n_filters);
        Ok(Self {
            widths: widths.to_vec(),
            n_filters,
            n_channels: n_inputs,
            packed_filters: widths.iter().map(allocate_panels).collect::<Result<_>>()?,
            is_packed: false,
            is_training,
            padded_tokens: AlignedBuffer::default(),
            padding: widths.iter().max().map_or(0, |max_width| max_width - 1),
            sequence_starts: Vec::new(),
            task_ranges: Vec::new(),
            argmax_offsets: Vec::new(),
            thread_scratch: Vec::new(),
        })
    }

    /// Returns the weight rows of each filter, in the order of the outputs.
    fn iter_filter_rows(&self) -> impl Iterator<Item = Range<usize>> {
        let widths =
            self.widths.iter().flat_map(|&width| std::iter::repeat_n(width, self.n_filters));
        widths.scan(0, |end, width| {
            let start = *end;
            *end += width;
            Some(start..*end)
        })
    }

    fn n_outputs(&self) -> usize {
        self.n_filters * self.widths.len()
    }

    /// Returns the token index in `padded_tokens` at which the padding before `sequence` starts.
    fn get_padded_start(&self, sequence: usize) -> usize {
        self.sequence_starts[sequence] + sequence * self.padding
    }

    fn pack_filters(&mut self, context: &Context, weights: PaddedView<W>) -> Result<()> {
        let offsets = self.widths.iter().scan(0, |offset, width| {
            Some(std::mem::replace(offset, *offset + width * self.n_filters * self.n_channels))
        });
        let tasks =
            Vec::from_iter(self.packed_filters.iter_mut().zip(self.widths.iter().zip(offsets)));
        context.for_each(tasks.into_iter().rev(), |(panels, (width, offset))| {
            panels.set_columns(&weights.values[offset..], width * self.n_channels, self.n_filters);
            Ok(())
        })
    }

    /// Copies `batch` to `padded_tokens`, and partitions its sequences into tasks.
    fn load_batch(&mut self, batch: Batch<W>) -> Result<()> {
        let starts = batch.sample_starts;
        let n_sequences = starts.len() - 1;
        let n_channels = self.n_channels;
        self.sequence_starts.clear();
        self.sequence_starts.try_extend(starts)?;
        let costs = starts.array_windows().map(|[start, end]| end - start + SEQUENCE_OVERHEAD);
        self.task_ranges = partition_by_cost(costs, TOKENS_PER_TASK)?;
        self.argmax_offsets.try_grow_to(n_sequences * self.n_outputs())?;
        let n_padded_tokens = self.get_padded_start(n_sequences) + self.padding;
        self.padded_tokens.resize(memory::checked_element_count(n_padded_tokens, n_channels)?)?;
        let mut unwritten = &mut *self.padded_tokens;
        for &[start, end] in starts.array_windows() {
            unwritten.split_off_mut(..self.padding * n_channels).unwrap_or_default().fill(W::ZERO);
            for token in start..end {
                let token_vector = unwritten.split_off_mut(..n_channels).unwrap_or_default();
                token_vector.copy_from_slice(batch.input.row(token));
            }
        }
        unwritten.fill(W::ZERO);
        Ok(())
    }

    /// Writes the maximum response of each of `sequences` to each filter to `output`, and the
    /// offset of its window to `argmax_offsets`. `responses` is scratch.
    fn convolve_and_pool(
        &self,
        context: &Context,
        sequences: Range<usize>,
        responses: &mut [W],
        output: &mut [W],
        output_stride: usize,
        argmax_offsets: &mut [u32],
    ) -> Result<()> {
        let n_filters = self.n_filters;
        for row in output.chunks_mut(output_stride) {
            row[..self.n_outputs()].fill(W::from_f64(-W::MAX));
        }
        argmax_offsets.fill(0);
        for (index, (&width, panels)) in self.widths.iter().zip(&self.packed_filters).enumerate() {
            let mut positions = sequences.clone().flat_map(|sequence| {
                let end = self.get_padded_start(sequence + 1) - self.get_padded_start(sequence);
                (self.padding + 1 - width..end).map(move |offset| (sequence, offset))
            });
            loop {
                let mut windows = [Window::default(); WINDOWS_PER_GEMM];
                let mut window_values = [&[][..]; WINDOWS_PER_GEMM];
                let mut n_windows = 0;
                for (sequence, offset) in positions.by_ref().take(WINDOWS_PER_GEMM) {
                    let start_token = self.get_padded_start(sequence) + offset;
                    window_values[n_windows] = &self.padded_tokens[start_token * self.n_channels..];
                    windows[n_windows] = Window {
                        sequence: (sequence - sequences.start) as u32,
                        offset: offset as u32,
                    };
                    n_windows += 1;
                }
                if n_windows == 0 {
                    break;
                }
                let left = LeftOperand::from_rows(&window_values[..n_windows]);
                let filters = panels.submatrix(0..width * self.n_channels, 0..n_filters);
                gemm::multiply(left, filters, responses, filters.width, WriteMode::Replace);
                update_maxima(
                    self,
                    &windows[..n_windows],
                    StridedRows::new(responses, filters.width),
                    &mut output[index * n_filters..],
                    output_stride,
                    &mut argmax_offsets[index * n_filters..],
                );
                context.check_interrupt()?;
            }
        }
        Ok(())
    }
}

/// Updates `maxima` and `argmax_offsets` with the `responses` of `windows` to the filters of one
/// width.
#[pulp::with_simd(update_maxima = simd::arch())]
#[inline(always)]
fn update_maxima_with<'a, S: Simd, W: Float>(
    _: S,
    layer: &'a Convolution<W>,
    windows: &'a [Window],
    responses: StridedRows<'a, W>,
    maxima: &'a mut [W],
    maxima_stride: usize,
    argmax_offsets: &'a mut [u32],
) {
    let n_filters = layer.n_filters;
    let n_outputs = layer.n_outputs();
    let response_rows = responses.values.chunks(responses.stride);
    for (&Window { sequence, offset }, responses) in windows.iter().zip(response_rows) {
        let maxima = &mut maxima[sequence as usize * maxima_stride..][..n_filters];
        let argmax_offsets = &mut argmax_offsets[sequence as usize * n_outputs..];
        for ((maximum, argmax), &response) in maxima.iter_mut().zip(argmax_offsets).zip(responses) {
            // Unconditional loads and stores let the compiler vectorize the loop with selects.
            let old_maximum = *maximum;
            let old_argmax = *argmax;
            let is_larger = response > old_maximum;
            *maximum = if is_larger { response } else { old_maximum };
            *argmax = if is_larger { offset } else { old_argmax };
        }
    }
}

/// Adds each filter, times its delta, to its argmax window in the padded `token_deltas`.
#[pulp::with_simd(scatter_deltas = simd::arch())]
#[inline(always)]
fn scatter_deltas_with<'a, S: Simd, W: Float>(
    simd: S,
    layer: &'a Convolution<W>,
    sequence: usize,
    deltas: &'a [W],
    weights: &'a [W],
    token_deltas: &'a mut [W],
) {
    let n_channels = layer.n_channels;
    let argmax_offsets = &layer.argmax_offsets[sequence * deltas.len()..];
    for ((rows, &delta), &offset) in layer.iter_filter_rows().zip(deltas).zip(argmax_offsets) {
        if delta != W::ZERO {
            let filter = &weights[rows.start * n_channels..rows.end * n_channels];
            let window_deltas = &mut token_deltas[offset as usize * n_channels..];
            add_scaled(simd, &Row::Dense(filter), delta, window_deltas);
        }
    }
}

/// Writes the gradient of `filter`, from its row `row_offset` on, to `gradient`. It is the sum of
/// the filter's argmax windows times their deltas.
#[pulp::with_simd(compute_filter_gradient = simd::arch())]
#[inline(always)]
fn compute_filter_gradient_with<'a, S: Simd, W: Float>(
    simd: S,
    layer: &'a Convolution<W>,
    filter: usize,
    row_offset: usize,
    delta: PaddedView<'a, W>,
    gradient: &'a mut [W],
) {
    gradient.fill(W::ZERO);
    for sequence in 0..delta.n_rows() {
        let filter_delta = delta.row(sequence)[filter];
        let offset = layer.argmax_offsets[sequence * delta.n_columns + filter];
        if filter_delta != W::ZERO {
            let start_token = layer.get_padded_start(sequence) + offset as usize + row_offset;
            let window = &layer.padded_tokens[start_token * layer.n_channels..][..gradient.len()];
            add_scaled(simd, &Row::Dense(window), filter_delta, gradient);
        }
    }
}

impl<W: Float> Layer<W> for Convolution<W> {
    fn forward(
        &mut self,
        context: &Context,
        batch: Batch<W>,
        weights: PaddedView<W>,
        _biases: &[W],
        output: &mut PaddedMatrix<W>,
        epilogue: Epilogue<W>,
    ) -> Result<()> {
        if self.is_training || !self.is_packed {
            self.is_packed = true;
            self.pack_filters(context, weights)?;
        }
        self.load_batch(batch)?;
        let mut argmax_offsets = std::mem::take(&mut self.argmax_offsets);
        let mut thread_scratch = std::mem::take(&mut self.thread_scratch);
        thread_scratch.resize_with(context.n_threads(), AlignedBuffer::default);
        let stride = output.stride;
        let output_lengths = self.task_ranges.iter().map(|range| range.len() * stride);
        let argmax_lengths = self.task_ranges.iter().map(|range| range.len() * self.n_outputs());
        let output_blocks = memory::split_by_lengths(&mut output.values, output_lengths)?;
        let argmax_blocks = memory::split_by_lengths(&mut argmax_offsets, argmax_lengths)?;
        let tasks = self.task_ranges.iter().zip(output_blocks).zip(argmax_blocks);
        let n_threads = choose_thread_count(context, batch.input.n_rows() * weights.values.len());
        let scratch = &mut thread_scratch[..n_threads];
        context.for_each_with(scratch, tasks, |responses, ((sequences, block), offsets)| {
            responses.resize(WINDOWS_PER_GEMM * self.packed_filters[0].width())?;
            self.convolve_and_pool(context, sequences.clone(), responses, block, stride, offsets)?;
            epilogue(sequences.start, block);
            Ok(())
        })?;
        self.argmax_offsets = argmax_offsets;
        self.thread_scratch = thread_scratch;
        Ok(())
    }

    fn backward(
        &mut self,
        context: &Context,
        delta: PaddedView<W>,
        weights: PaddedView<W>,
        input_delta: &mut PaddedMatrix<W>,
        epilogue: Epilogue<W>,
    ) -> Result<()> {
        let mut thread_scratch = std::mem::take(&mut self.thread_scratch);
        let stride = input_delta.stride;
        let n_channels = self.n_channels;
        let lengths =
            self.sequence_starts.array_windows().map(|[start, end]| (end - start) * stride);
        let blocks = memory::split_by_lengths(&mut input_delta.values, lengths)?;
        let tasks = blocks.into_iter().enumerate();
        let n_threads = choose_thread_count(context, delta.n_rows() * weights.values.len());
        let scratch = &mut thread_scratch[..n_threads];
        context.for_each_with(scratch, tasks, |token_deltas, (sequence, block)| {
            token_deltas.resize((block.len() / stride + 2 * self.padding) * n_channels)?;
            token_deltas.fill(W::ZERO);
            scatter_deltas(self, sequence, delta.row(sequence), weights.values, token_deltas);
            let unpadded_deltas = token_deltas.chunks(n_channels).skip(self.padding);
            for (row, token_delta) in block.chunks_mut(stride).zip(unpadded_deltas) {
                row[..n_channels].copy_from_slice(token_delta);
            }
            epilogue(self.sequence_starts[sequence], block);
            Ok(())
        })?;
        self.thread_scratch = thread_scratch;
        Ok(())
    }

    fn get_band_layout(&self, n_weight_rows: usize) -> BandLayout {
        let n_rows = n_weight_rows.div_ceil(MAX_BANDS);
        BandLayout { n_rows, n_scratch_rows: n_rows }
    }

    fn compute_weight_gradient(
        &self,
        _input: PaddedView<W>,
        delta: PaddedView<W>,
        band: Range<usize>,
        scratch: &mut [W],
        sink: GradientSink<W>,
    ) {
        for (filter, rows) in self.iter_filter_rows().enumerate() {
            let overlap = rows.start.max(band.start)..rows.end.min(band.end);
            if !overlap.is_empty() {
                let start = (overlap.start - band.start) * self.n_channels;
                let gradient = &mut scratch[start..][..overlap.len() * self.n_channels];
                compute_filter_gradient(self, filter, overlap.start - rows.start, delta, gradient);
            }
        }
        sink(band.clone(), &scratch[..band.len() * self.n_channels], band.end);
    }
}
