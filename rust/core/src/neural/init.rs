//! Glorot uniform initialization (Glorot and Bengio, 2010, "Understanding the difficulty of
//! training deep feedforward neural networks").
//!
//! Each parameter is uniform on `±sqrt(factor / (fan_in + fan_out))`. As in scikit-learn, `factor`
//! is 2 for the sigmoid and 6 for the other activations.

use super::padded_matrix::PaddedMatrix;
use super::{Activation, Architecture};
use crate::Result;
use crate::runtime::{Context, Random, fmix32};
use crate::simd::{self, Float};

/// The number of elements that are drawn from one random stream.
const ELEMENTS_PER_TASK: usize = 1 << 16;

/// Fills `tensor` with random values, which are the same in both precisions up to rounding.
pub fn initialize_tensor<W: Float>(
    context: &Context,
    architecture: &Architecture,
    tensor_index: usize,
    seed: u64,
    tensor: &mut PaddedMatrix<W>,
) -> Result<()> {
    let factor = if architecture.activation == Activation::Sigmoid { 2.0 } else { 6.0 };
    let fan_in = architecture.layer_sizes[tensor_index / 2];
    let fan_out = architecture.layer_sizes[tensor_index / 2 + 1];
    let bound = (factor / (fan_in + fan_out) as f64).sqrt();
    let PaddedMatrix { n_columns, stride, .. } = *tensor;
    let blocks = tensor.values.chunks_mut(ELEMENTS_PER_TASK.div_ceil(n_columns) * stride);
    context.for_each(blocks.enumerate(), |(block_index, block)| {
        let stream = (tensor_index as u64 + 1) << 40 | block_index as u64;
        let mut random = Random::from_stream(seed, stream);
        for row in block.chunks_mut(stride) {
            fill_uniform(&mut row[..n_columns], [random.next_u32(), random.next_u32()], bound);
        }
        Ok(())
    })
}

/// Fills `values` uniformly on `±bound` by hashing each index. Unlike sequential draws from a
/// generator, the hashes can be vectorized.
#[pulp::with_simd(fill_uniform = simd::arch())]
#[inline(always)]
fn fill_uniform_with<'a, S: pulp::Simd, W: Float>(
    _: S,
    values: &'a mut [W],
    keys: [u32; 2],
    bound: f64,
) {
    let scale = bound / 2_f64.powi(31);
    for (index, value) in values.iter_mut().enumerate() {
        let hash = fmix32(fmix32(keys[0].wrapping_add(index as u32)) ^ keys[1]);
        *value = W::from_f64(scale * f64::from(hash as i32));
    }
}
