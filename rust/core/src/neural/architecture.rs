//! The layers of a network, and the shape and memory layout of their parameter tensors.

use super::padded_matrix::PaddedMatrix;
use super::{Activation, RecurrentConfig};
use crate::simd::Float;
use crate::{Result, ensure};

/// The type of a layer, with its settings.
#[derive(Debug, Clone)]
pub enum LayerType {
    /// A fully connected layer.
    Dense,
    /// The input layer on sequences. It sums one vector for each feature of a token.
    Embedding,
    /// A convolution along each sequence, followed by max pooling.
    Convolution {
        /// The filter widths in tokens. Each width has the same number of filters.
        widths: Vec<usize>,
    },
    /// A recurrent layer.
    Recurrent(RecurrentConfig),
}

/// The types and sizes of a network's layers.
#[derive(Debug, Clone)]
pub struct Architecture {
    /// The number of input features, followed by the number of outputs of each layer.
    pub layer_sizes: Vec<usize>,
    /// The type of each layer.
    pub layer_types: Vec<LayerType>,
    /// The activation function of the hidden dense and convolutional layers.
    pub activation: Activation,
}

impl Architecture {
    /// Returns the number of parameter tensors, which is two per layer.
    pub fn n_tensors(&self) -> usize {
        2 * self.layer_types.len()
    }

    /// Returns the number of outputs of the last layer.
    pub fn n_outputs(&self) -> usize {
        self.layer_sizes[self.layer_sizes.len() - 1]
    }

    /// Returns the numbers of rows and columns of a tensor. A bias tensor has one row.
    pub fn get_tensor_shape(&self, tensor_index: usize) -> (usize, usize) {
        let layer_index = tensor_index / 2;
        let n_inputs = self.layer_sizes[layer_index];
        let n_outputs = self.layer_sizes[layer_index + 1];
        let is_weights = tensor_index.is_multiple_of(2);
        match &self.layer_types[layer_index] {
            LayerType::Convolution { widths } if is_weights => {
                (widths.iter().sum::<usize>() * (n_outputs / widths.len()), n_inputs)
            }
            LayerType::Recurrent(RecurrentConfig { cell, n_directions, .. }) if is_weights => {
                (n_directions * n_inputs + n_outputs, cell.n_gates() * (n_outputs / n_directions))
            }
            LayerType::Recurrent(config) => (1, config.cell.n_gates() * n_outputs),
            _ if is_weights => (n_inputs, n_outputs),
            _ => (1, n_outputs),
        }
    }

    /// Returns whether the layer at `layer_index` or an earlier one pools each sequence to one row.
    pub(super) fn is_pooled(&self, layer_index: usize) -> bool {
        self.layer_types.iter().take(layer_index + 1).any(|layer_type| {
            matches!(
                layer_type,
                LayerType::Convolution { .. }
                    | LayerType::Recurrent(RecurrentConfig { pooling: Some(_), .. })
            )
        })
    }

    /// Returns whether the output has one row per sequence instead of one per token.
    pub(super) fn has_pooling(&self) -> bool {
        self.is_pooled(self.layer_types.len())
    }

    /// Checks that the layers are consistent with each other and with `n_features`.
    pub(super) fn check_layers(&self, n_features: usize) -> Result<()> {
        let Self { layer_sizes, layer_types, .. } = self;
        ensure!(
            layer_sizes.len() == layer_types.len() + 1
                && matches!(layer_types.last(), Some(LayerType::Dense)),
            "layer_types={layer_types:?} must end with a dense layer, and have one element fewer \
             than layer_sizes={layer_sizes:?}"
        );
        ensure!(
            layer_sizes[0] == n_features && !layer_sizes.contains(&0),
            "layer_sizes={layer_sizes:?} must be positive, and start with n_features={n_features}"
        );
        for (index, layer_type) in layer_types.iter().enumerate() {
            let n_outputs = layer_sizes[index + 1];
            let has_token_input = || index > 0 && !self.is_pooled(index - 1);
            match layer_type {
                LayerType::Dense | LayerType::Embedding => {}
                LayerType::Convolution { widths } => {
                    ensure!(
                        has_token_input()
                            && n_outputs.is_multiple_of(widths.len())
                            && !widths.contains(&0),
                        "layer {index} has widths={widths:?}, but requires unpooled input and \
                         positive widths whose count divides n_outputs={n_outputs}"
                    );
                }
                LayerType::Recurrent(RecurrentConfig { n_directions, truncate, .. }) => {
                    ensure!(
                        has_token_input()
                            && (1..=2).contains(n_directions)
                            && n_outputs.is_multiple_of(*n_directions)
                            && *truncate != Some(0),
                        "layer {index} has n_directions={n_directions} and truncate={truncate:?}, \
                         but requires unpooled input, n_directions of 1 or 2 that divides \
                         n_outputs={n_outputs}, and a nonzero truncate"
                    );
                }
            }
        }
        Ok(())
    }

    /// Checks the lengths of `tensors`, which may be only a prefix of the network's tensors.
    pub(super) fn check_tensors<T>(&self, tensors: &[&[T]]) -> Result<()> {
        let layer_sizes = &self.layer_sizes;
        ensure!(
            tensors.len() <= self.n_tensors(),
            "the model has {} parameter arrays, but layer_sizes={layer_sizes:?} requires {}",
            tensors.len(),
            self.n_tensors()
        );
        for (index, tensor) in tensors.iter().enumerate() {
            let (n_rows, n_columns) = self.get_tensor_shape(index);
            ensure!(
                n_rows.checked_mul(n_columns) == Some(tensor.len()),
                "the {} of layer {} have {} elements, but layer_sizes={layer_sizes:?} requires \
                 shape ({n_rows}, {n_columns})",
                if index.is_multiple_of(2) { "weights" } else { "biases" },
                index / 2,
                tensor.len()
            );
        }
        Ok(())
    }

    /// Returns whether the rows of a tensor are padded. The input weights for sparse data are not,
    /// because they can dominate memory use. Convolution weights are not, because the rows of a
    /// filter are read as one contiguous vector.
    pub(super) fn is_padded(&self, tensor_index: usize, is_sparse: bool) -> bool {
        let is_convolution =
            matches!(self.layer_types[tensor_index / 2], LayerType::Convolution { .. });
        tensor_index.is_multiple_of(2) && !is_convolution && !(is_sparse && tensor_index == 0)
    }

    /// Allocates a tensor of zeros.
    pub(super) fn allocate_tensor<W: Float>(
        &self,
        tensor_index: usize,
        is_sparse: bool,
    ) -> Result<PaddedMatrix<W>> {
        let (n_rows, n_columns) = self.get_tensor_shape(tensor_index);
        if self.is_padded(tensor_index, is_sparse) {
            PaddedMatrix::new(n_rows, n_columns)
        } else {
            PaddedMatrix::with_stride(n_rows, n_columns, n_columns)
        }
    }
}
