//! The forward and backward passes of a batch through all layers.

use super::activation::{Activation, apply_activation, backpropagate_activation};
use super::convolution::Convolution;
use super::dense::{Dense, DenseInput};
use super::dropout::{Dropout, DropoutMasks};
use super::layer::{Batch, Layer};
use super::padded_matrix::{PaddedMatrix, PaddedView};
use super::recurrent::Recurrent;
use super::sparse::SparseInput;
use super::{Architecture, Dataset, LayerType};
use crate::Result;
use crate::runtime::{Context, memory};
use crate::simd::Float;

/// Returns the parameter tensor at an index.
pub type TensorGetter<'a, 'b, W> = &'a dyn Fn(usize) -> PaddedView<'b, W>;

/// The layers of a network, with their outputs and deltas for the current batch.
pub struct LayerStack<'a, W> {
    pub layers: Vec<Box<dyn Layer<W> + 'a>>,
    outputs: Vec<PaddedMatrix<W>>,
    /// The deltas of each layer's pre-activations.
    pub deltas: Vec<PaddedMatrix<W>>,
    architecture: &'a Architecture,
    sequence_starts: Option<&'a [usize]>,
    /// The samples of the current batch.
    sample_indices: Vec<usize>,
    /// The rows of the feature matrix that belong to `sample_indices`.
    row_indices: Vec<usize>,
    /// The offset of each sample in `row_indices`, followed by the number of rows.
    sample_starts: Vec<usize>,
    zero_biases: Vec<W>,
}

impl<'a, W: Float> LayerStack<'a, W> {
    /// Creates the layers for batches of up to `max_samples` samples and `max_rows` rows.
    /// [`Self::backward`] requires `is_training`.
    pub fn new<T: Float>(
        architecture: &'a Architecture,
        dataset: Dataset<'a, T>,
        max_samples: usize,
        max_rows: usize,
        is_training: bool,
    ) -> Result<Self> {
        let Architecture { layer_sizes, layer_types, .. } = architecture;
        let create_layer = |index: usize| -> Result<Box<dyn Layer<W> + 'a>> {
            let n_inputs = layer_sizes[index];
            let n_outputs = layer_sizes[index + 1];
            Ok(match &layer_types[index] {
                _ if index == 0 && dataset.x.is_sparse() => {
                    Box::new(SparseInput::new(dataset.x, max_rows, is_training)?)
                }
                _ if index == 0 => Box::new(DenseInput::<T, W>::new(dataset.x, max_rows)?),
                LayerType::Dense | LayerType::Embedding => Box::new(Dense),
                LayerType::Convolution { widths } => {
                    Box::new(Convolution::new(widths, n_inputs, n_outputs, is_training)?)
                }
                LayerType::Recurrent(config) => {
                    Box::new(Recurrent::new(*config, n_inputs, n_outputs, is_training)?)
                }
            })
        };
        let allocate_buffers = |is_required: bool| {
            let allocate_buffer = |index: usize| {
                let n_rows = if architecture.is_pooled(index) { max_samples } else { max_rows };
                PaddedMatrix::new(if is_required { n_rows } else { 0 }, layer_sizes[index + 1])
            };
            (0..layer_types.len()).map(allocate_buffer).collect::<Result<_>>()
        };
        Ok(Self {
            layers: (0..layer_types.len()).map(create_layer).collect::<Result<_>>()?,
            outputs: allocate_buffers(true)?,
            deltas: allocate_buffers(is_training)?,
            architecture,
            sequence_starts: dataset.sequence_starts,
            sample_indices: memory::with_capacity(max_samples)?,
            row_indices: memory::with_capacity(max_rows)?,
            sample_starts: memory::with_capacity(max_samples + 1)?,
            zero_biases: memory::zeroed(layer_sizes[1..].iter().copied().max().unwrap_or(0))?,
        })
    }

    /// Returns the dataset index of each output row of a layer: that of a sample if the output is
    /// pooled, and otherwise that of a row.
    pub fn get_output_indices(&self, layer_index: usize) -> &[usize] {
        if self.architecture.is_pooled(layer_index) {
            &self.sample_indices
        } else {
            &self.row_indices
        }
    }

    /// Returns the input of a layer for the current batch. It is empty for the input layer.
    pub fn get_input(&self, layer_index: usize) -> PaddedView<'_, W> {
        let n_rows = self.get_output_indices(layer_index.saturating_sub(1)).len();
        get_last_output(&self.outputs[..layer_index], n_rows)
    }

    /// Runs the forward pass on `samples`. Returns the pre-activations of the output layer, and the
    /// target index of each of their rows.
    pub fn forward(
        &mut self,
        context: &Context,
        get_tensor: TensorGetter<W>,
        samples: impl Iterator<Item = usize>,
        masks: DropoutMasks,
    ) -> Result<(PaddedView<'_, W>, &[usize])> {
        self.select_batch(samples);
        let n_layers = self.layers.len();
        for index in 0..n_layers {
            let (activation, dropout) = self.get_activation_and_dropout(index, masks);
            let n_input_rows = self.get_output_indices(index.saturating_sub(1)).len();
            let (previous_outputs, [output, ..]) = self.outputs.split_at_mut(index) else {
                unreachable!()
            };
            let layer_type = &self.architecture.layer_types[index];
            let weights = get_tensor(2 * index);
            let biases = get_tensor(2 * index + 1).row(0);
            // A recurrent layer adds its biases to its gates, not to its output.
            let output_biases = match layer_type {
                LayerType::Recurrent(_) => &self.zero_biases[..output.n_columns],
                _ => biases,
            };
            let stride = output.stride;
            let epilogue = |row_offset, block: &mut [W]| {
                apply_activation(activation, dropout, output_biases, row_offset, block, stride)
            };
            let batch = Batch {
                row_indices: &self.row_indices,
                feature_dropout: match layer_type {
                    LayerType::Dense => masks.input,
                    _ => Dropout::NONE,
                },
                sample_starts: &self.sample_starts,
                input: get_last_output(previous_outputs, n_input_rows),
            };
            self.layers[index].forward(context, batch, weights, biases, output, &epilogue)?;
        }
        Ok((self.get_input(n_layers), self.get_output_indices(n_layers - 1)))
    }

    /// Computes the deltas of every layer from those of the output layer.
    pub fn backward(
        &mut self,
        context: &Context,
        get_tensor: TensorGetter<W>,
        masks: DropoutMasks,
    ) -> Result<()> {
        for index in (1..self.layers.len()).rev() {
            let (activation, dropout) = self.get_activation_and_dropout(index - 1, masks);
            let n_rows = self.get_output_indices(index).len();
            let ([.., input_delta], [delta, ..]) = self.deltas.split_at_mut(index) else {
                unreachable!()
            };
            let delta = delta.get_leading_rows(n_rows);
            let input = self.outputs[index - 1].as_view();
            let weights = get_tensor(2 * index);
            let epilogue = |row_offset, block: &mut [W]| {
                backpropagate_activation(activation, dropout, input, row_offset, block)
            };
            self.layers[index].backward(context, delta, weights, input_delta, &epilogue)?;
        }
        Ok(())
    }

    fn select_batch(&mut self, samples: impl Iterator<Item = usize>) {
        self.sample_indices.clear();
        self.sample_indices.extend(samples);
        self.row_indices.clear();
        self.sample_starts.clear();
        self.sample_starts.push(0);
        for &sample in &self.sample_indices {
            let rows = self
                .sequence_starts
                .map_or(sample..sample + 1, |starts| starts[sample]..starts[sample + 1]);
            self.row_indices.extend(rows);
            self.sample_starts.push(self.row_indices.len());
        }
    }

    /// Returns the activation and dropout that are applied to the output of a layer.
    fn get_activation_and_dropout(
        &self,
        layer_index: usize,
        masks: DropoutMasks,
    ) -> (Activation, Dropout) {
        let hidden_dropout = masks.hidden.derive_layer_mask(layer_index);
        match self.architecture.layer_types[layer_index] {
            _ if layer_index + 1 == self.layers.len() => (Activation::Identity, Dropout::NONE),
            LayerType::Embedding => (Activation::Identity, masks.input),
            LayerType::Recurrent(_) => (Activation::Identity, hidden_dropout),
            _ => (self.architecture.activation, hidden_dropout),
        }
    }
}

/// Returns the first `n_rows` rows of the last of `outputs`, or an empty view if there is none.
fn get_last_output<W: Float>(outputs: &[PaddedMatrix<W>], n_rows: usize) -> PaddedView<'_, W> {
    let empty_view = PaddedView { values: &[], n_columns: 0, stride: 1 };
    outputs.last().map_or(empty_view, |output| output.get_leading_rows(n_rows))
}
