//! Inverted dropout (Srivastava et al., 2014, "Dropout: a simple way to prevent neural networks
//! from overfitting").
//!
//! The mask is a hash of a key and each unit's row and column in the batch. The backward pass and
//! every thread therefore compute the same mask without storing it.

use pulp::Simd;

use crate::runtime::fmix32;
use crate::simd::{self, Float};

/// The dropout mask of one training step.
#[derive(Clone, Copy)]
pub struct Dropout {
    /// The probability that a unit is set to zero. Retained units are scaled by `1 / (1 - rate)`.
    pub rate: f64,
    pub key: u32,
}

impl Dropout {
    pub const NONE: Self = Self { rate: 0.0, key: 0 };

    /// Returns an independent mask with the same rate for the layer at `layer_index`.
    pub fn derive_layer_mask(self, layer_index: usize) -> Self {
        Self { key: fmix32(self.key.wrapping_add(fmix32(layer_index as u32))), ..self }
    }

    /// Returns the multiplier of `unit` in the row at `position` in the batch.
    #[inline(always)]
    pub fn compute_factor<W: Float>(self, position: usize, unit: usize) -> W {
        let hash = fmix32(fmix32(self.key ^ position as u32).wrapping_add(unit as u32));
        let is_dropped = hash < (self.rate * 2_f64.powi(32)) as u32;
        if is_dropped { W::ZERO } else { W::from_f64(1.0 / (1.0 - self.rate)) }
    }

    /// Applies the mask to `row`, which is at `position` in the batch.
    #[inline(always)]
    pub fn mask_row<W: Float>(self, position: usize, row: &mut [W]) {
        if self.rate > 0.0 {
            for (unit, value) in row.iter_mut().enumerate() {
                *value *= self.compute_factor(position, unit);
            }
        }
    }
}

/// The dropout masks of all layers in one training step.
#[derive(Clone, Copy)]
pub struct DropoutMasks {
    /// The mask of the features or, for sequences, of the embeddings.
    pub input: Dropout,
    /// The mask from which that of each hidden layer is derived.
    pub hidden: Dropout,
}

impl DropoutMasks {
    pub const NONE: Self = Self { input: Dropout::NONE, hidden: Dropout::NONE };
}

/// Applies `dropout` to the rows of `block`, which starts at `row_offset` in the batch.
#[pulp::with_simd(apply_dropout = simd::arch())]
#[inline(always)]
pub fn apply_dropout_with<'a, S: Simd, W: Float>(
    _: S,
    dropout: Dropout,
    row_offset: usize,
    block: &'a mut [W],
    stride: usize,
) {
    for (position, row) in (row_offset..).zip(block.chunks_mut(stride)) {
        dropout.mask_row(position, row);
    }
}
