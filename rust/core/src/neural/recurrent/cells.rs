//! The forward and backward pass of a recurrent cell, for one time step of one sequence.
//!
//! With `h` the hidden state, `c` the LSTM memory, and a prime for the previous step:
//!
//! - Simple (Elman, 1990, "Finding structure in time"): `h = tanh(x W + h' U + b)`.
//! - GRU (Cho et al., 2014, "Learning phrase representations using RNN encoder-decoder for
//!   statistical machine translation"): `h = candidate + update * (h' - candidate)`.
//! - LSTM (Hochreiter and Schmidhuber, 1997, "Long short-term memory"), with a forget gate:
//!   `c = input * candidate + forget * c'` and `h = output * tanh(c)`.
//!
//! The buffer `gates` is updated in place. The forward pass replaces the pre-activations with the
//! activations, and the backward pass replaces those with the deltas of the pre-activations. The
//! gate order is the same as in PyTorch.

use crate::simd::Float;
use crate::simd::math::{flush_to_zero, sigmoid, tanh};

/// Sets each element of `$target` to `$value`, in which `$current` is its old value and each
/// `$name` is the corresponding element of `$source`. This is a macro because a closure might not
/// be inlined, and would then be compiled without the caller's SIMD target features.
macro_rules! map_elements {
    ($target:expr, $current:pat, [$($name:ident = $source:expr),*] => $value:expr) => {{
        let target: &mut [W] = $target;
        $(let $name: &[W] = &$source[..target.len()];)*
        for index in 0..target.len() {
            let $current = target[index];
            $(let $name = $name[index];)*
            target[index] = $value;
        }
    }};
}
pub(super) use map_elements;

/// The cell of a recurrent layer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CellType {
    /// The Elman cell, with a hyperbolic tangent.
    Simple,
    /// The gates are reset, update and candidate. The reset gate scales the product of the state
    /// and the recurrent weights.
    Gru,
    /// The gates are input, forget, candidate and output.
    Lstm,
}

/// The results of the previous time step, or zeros at the start of a sequence.
#[derive(Clone, Copy)]
pub(super) struct PreviousStep<'a, W> {
    pub state: &'a [W],
    /// Only the LSTM reads the memory.
    pub memory: &'a [W],
}

impl CellType {
    /// Returns the number of weight columns per hidden unit.
    pub fn n_gates(self) -> usize {
        match self {
            Self::Simple => 1,
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }

    /// Returns the number of auxiliary values that a step stores per hidden unit: the products of
    /// the state and the recurrent weights for the GRU, or the memory for the LSTM.
    pub(super) fn n_auxiliary(self) -> usize {
        if self == Self::Gru { 3 } else { 1 }
    }

    /// Computes the activations of `gates`, the new `state` and the LSTM memory in `auxiliary`.
    #[inline(always)]
    pub(super) fn forward<W: Float>(
        self,
        gates: &mut [W],
        previous: PreviousStep<W>,
        auxiliary: &mut [W],
        state: &mut [W],
    ) {
        let n_units = state.len();
        match self {
            Self::Simple => map_elements!(state, _, [x = gates] => tanh(x)),
            Self::Gru => {
                map_elements!(&mut gates[..2 * n_units], x, [product = auxiliary]
                    => sigmoid(x + product));
                let [reset, update, candidate] = split_gates(gates, n_units);
                map_elements!(candidate, x, [reset = reset, product = auxiliary[2 * n_units..]]
                    => tanh(x + reset * product));
                map_elements!(state, _,
                    [update = update, candidate = candidate, old_state = previous.state]
                    => flush_to_zero(candidate + update * (old_state - candidate)));
            }
            Self::Lstm => {
                map_elements!(&mut gates[..2 * n_units], x, [] => sigmoid(x));
                let [input, forget, candidate, output] = split_gates(gates, n_units);
                map_elements!(candidate, x, [] => tanh(x));
                map_elements!(output, x, [] => sigmoid(x));
                map_elements!(&mut auxiliary[..n_units], _,
                    [input = input, candidate = candidate, forget = forget,
                        old_memory = previous.memory]
                    => flush_to_zero(input * candidate + forget * old_memory));
                map_elements!(state, _, [output = output, memory = auxiliary]
                    => flush_to_zero(output * tanh(memory)));
            }
        }
    }

    /// Computes the deltas of `gates` and, for the GRU, of `auxiliary`. Replaces `state_delta` and
    /// `memory_delta` with those of the previous step, excluding the term that passes through the
    /// recurrent weights. Both also serve as scratch.
    #[inline(always)]
    pub(super) fn backward<W: Float>(
        self,
        gates: &mut [W],
        previous: PreviousStep<W>,
        auxiliary: &mut [W],
        state: &[W],
        state_delta: &mut [W],
        memory_delta: &mut [W],
    ) {
        let n_units = state.len();
        match self {
            Self::Simple => {
                map_elements!(&mut gates[..n_units], _, [delta = state_delta, y = state]
                    => flush_to_zero(delta * (W::ONE - y * y)));
                state_delta.fill(W::ZERO);
            }
            Self::Gru => {
                let [reset, update, candidate] = split_gates(gates, n_units);
                let [.., product] = split_gates::<W, 3>(auxiliary, n_units);
                map_elements!(memory_delta, _, [delta = state_delta, update = update]
                    => flush_to_zero(delta * update));
                map_elements!(state_delta, delta, [skip_delta = memory_delta]
                    => delta - skip_delta);
                map_elements!(update, update,
                    [delta = state_delta, old_state = previous.state, candidate = candidate]
                    => flush_to_zero(delta * update * (old_state - candidate)));
                map_elements!(candidate, candidate, [delta = state_delta]
                    => flush_to_zero(delta * (W::ONE - candidate * candidate)));
                map_elements!(state_delta, _, [delta = candidate, reset = reset]
                    => flush_to_zero(delta * reset));
                map_elements!(reset, reset, [delta = state_delta, product = product]
                    => flush_to_zero(delta * product * (W::ONE - reset)));
                product.copy_from_slice(state_delta);
                state_delta.copy_from_slice(memory_delta);
                auxiliary[..2 * n_units].copy_from_slice(&gates[..2 * n_units]);
            }
            Self::Lstm => {
                let [input, forget, candidate, output] = split_gates(gates, n_units);
                // The memory can be overwritten, because the backward pass of the next time step
                // has already read it.
                let tanh_memory = &mut auxiliary[..n_units];
                map_elements!(tanh_memory, memory, [] => tanh(memory));
                map_elements!(memory_delta, next_delta,
                    [delta = state_delta, output = output, y = tanh_memory]
                    => next_delta + delta * output * (W::ONE - y * y));
                map_elements!(output, output, [delta = state_delta, y = state]
                    => flush_to_zero(delta * y * (W::ONE - output)));
                map_elements!(state_delta, _, [delta = memory_delta, input = input]
                    => delta * input);
                map_elements!(input, input, [delta = state_delta, candidate = candidate]
                    => flush_to_zero(delta * candidate * (W::ONE - input)));
                map_elements!(candidate, candidate, [delta = state_delta]
                    => flush_to_zero(delta * (W::ONE - candidate * candidate)));
                map_elements!(memory_delta, delta, [forget = forget]
                    => flush_to_zero(delta * forget));
                map_elements!(forget, forget, [delta = memory_delta, old_memory = previous.memory]
                    => flush_to_zero(delta * old_memory * (W::ONE - forget)));
                state_delta.fill(W::ZERO);
            }
        }
    }
}

#[inline(always)]
fn split_gates<W, const N: usize>(mut values: &mut [W], n_units: usize) -> [&mut [W]; N] {
    std::array::from_fn(|_| {
        values.split_off_mut(..n_units).expect("values has n_units elements per gate")
    })
}
