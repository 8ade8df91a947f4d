//! Activation functions and their derivatives, fused with the bias addition and dropout.

use pulp::Simd;

use super::dropout::Dropout;
use super::padded_matrix::PaddedView;
use crate::simd::{self, Float, math};

/// The activation function of a hidden unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activation {
    /// `x`.
    Identity,
    /// `1 / (1 + e^-x)`.
    Sigmoid,
    /// The hyperbolic tangent.
    Tanh,
    /// `max(0, x)`.
    Relu,
}

/// Applies `biases`, `activation` and `dropout` to the rows of `block`, which starts at
/// `row_offset` in the batch.
#[pulp::with_simd(apply_activation = simd::arch())]
#[inline(always)]
pub fn apply_activation_with<'a, S: Simd, W: Float>(
    _: S,
    activation: Activation,
    dropout: Dropout,
    biases: &'a [W],
    row_offset: usize,
    block: &'a mut [W],
    stride: usize,
) {
    for (position, row) in (row_offset..).zip(block.chunks_mut(stride)) {
        let row = &mut row[..biases.len()];
        macro_rules! map_row {
            ($x:ident => $function:expr) => {
                for (value, &bias) in row.iter_mut().zip(biases) {
                    let $x = *value + bias;
                    *value = $function;
                }
            };
        }
        match activation {
            Activation::Identity => map_row!(x => x),
            Activation::Sigmoid => map_row!(x => math::flush_to_zero(math::sigmoid(x))),
            Activation::Tanh => map_row!(x => math::tanh(x)),
            Activation::Relu => map_row!(x => if x < W::ZERO { W::ZERO } else { x }),
        }
        dropout.mask_row(position, row);
    }
}

/// Converts the `deltas` of `outputs`, from row `row_offset` on, to those of their pre-activations.
#[pulp::with_simd(backpropagate_activation = simd::arch())]
#[inline(always)]
pub fn backpropagate_activation_with<'a, S: Simd, W: Float>(
    _: S,
    activation: Activation,
    dropout: Dropout,
    outputs: PaddedView<'a, W>,
    row_offset: usize,
    deltas: &'a mut [W],
) {
    let keep_probability = W::from_f64(1.0 - dropout.rate);
    for (position, row) in (row_offset..).zip(deltas.chunks_mut(outputs.stride)) {
        let row = &mut row[..outputs.n_columns];
        macro_rules! scale_row {
            ($y:ident => $derivative:expr) => {
                for (delta, &output) in row.iter_mut().zip(outputs.row(position)) {
                    let $y = output * keep_probability;
                    *delta = math::flush_to_zero(*delta * $derivative);
                }
            };
        }
        match activation {
            Activation::Identity => {}
            Activation::Sigmoid => scale_row!(y => y * (W::ONE - y)),
            Activation::Tanh => scale_row!(y => W::ONE - y * y),
            Activation::Relu => scale_row!(y => if y > W::ZERO { W::ONE } else { W::ZERO }),
        }
        dropout.mask_row(position, row);
    }
}
