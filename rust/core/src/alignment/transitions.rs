//! The transition model of the HMM aligner, parameterized by jump width.
//!
//! For `n` states, `p(j | i) = (1 - u) * w[j - i] / Σ_k w[k - i] + u / n`, where `w` are the jump
//! weights, `k` ranges over the states and `u` is [`UNIFORM_WEIGHT`].
//!
//! The M-step sets each weight to its expected count divided by its *exposure*: the sum, over all
//! transitions in which that jump was possible, of the reciprocal of the normalizer. This update
//! cannot decrease the likelihood.
//!
//! Vogel, Ney and Tillmann (1996), "HMM-Based Word Alignment in Statistical Translation".

use pulp::Simd;

use crate::Result;
use crate::runtime::memory::{AlignedBuffer, TryGrow};
use crate::simd::semiring::{add_scaled_row, multiply_rows, sum_row};

/// Longer jumps share the weight of this jump width.
const MAX_JUMP: usize = 12;
/// The number of weights: one per jump in `-MAX_JUMP..=MAX_JUMP`, followed by one per initial state
/// in `0..=MAX_JUMP`.
pub const N_JUMP_WEIGHTS: usize = 3 * MAX_JUMP + 2;
/// The mixture weight of the uniform distribution.
const UNIFORM_WEIGHT: f32 = 0.05;

// These keep a weight positive if its count or its exposure is zero.
const COUNT_SMOOTHING: f64 = 1e-6;
const EXPOSURE_SMOOTHING: f64 = 1e-3;
const MIN_ESTIMATED_WEIGHT: f64 = 1e-9;

/// The `[expected_count, exposure]` of each weight.
pub type JumpStatistics = [[f64; 2]; N_JUMP_WEIGHTS];

fn get_jump_index(jump: isize) -> usize {
    (jump.clamp(-(MAX_JUMP as isize), MAX_JUMP as isize) + MAX_JUMP as isize) as usize
}

fn get_initial_index(state: usize) -> usize {
    2 * MAX_JUMP + 1 + state.min(MAX_JUMP)
}

/// Runs the M-step, and scales the weights to a maximum of 1.
pub fn estimate_jump_weights(statistics: &JumpStatistics) -> Vec<f32> {
    let weights = statistics
        .map(|[count, exposure]| (count + COUNT_SMOOTHING) / (exposure + EXPOSURE_SMOOTHING));
    let max_weight = weights.iter().copied().fold(0.0, f64::max);
    weights.iter().map(|weight| (weight / max_weight).max(MIN_ESTIMATED_WEIGHT) as f32).collect()
}

/// The transition probabilities for one sentence length.
#[derive(Default)]
pub struct Transitions {
    /// Indexed by `[previous_state, next_state]`. Row `n_states` is the initial distribution.
    pub matrix: AlignedBuffer<f32>,
    /// Indexed by `[next_state, previous_state]`.
    pub transposed: AlignedBuffer<f32>,
    /// 1 for each state, and 0 in the padding.
    state_mask: AlignedBuffer<f32>,
    /// For each row of `matrix`, `1 - UNIFORM_WEIGHT` divided by the sum of its jump weights.
    row_scales: AlignedBuffer<f32>,
    /// The weights by ascending jump width, from `1 - n_states`.
    ascending_weights: Vec<f32>,
    /// The weights by descending jump width, from `n_states - 1`.
    descending_weights: Vec<f32>,
    /// The weight of each initial state.
    initial_weights: Vec<f32>,
    scratch_row: AlignedBuffer<f32>,
    n_states: usize,
}

impl Transitions {
    #[inline(always)]
    pub fn build_matrices<S: Simd>(
        &mut self,
        simd: S,
        jump_weights: &[f32],
        n_states: usize,
    ) -> Result<()> {
        let stride = n_states.next_multiple_of(16);
        self.n_states = n_states;
        self.matrix.resize((n_states + 1) * stride)?;
        self.transposed.resize(n_states * stride)?;
        self.state_mask.resize(stride)?;
        self.scratch_row.resize(stride)?;
        self.row_scales.resize(stride + 1)?;
        for (state, element) in self.state_mask.iter_mut().enumerate() {
            *element = f32::from(state < n_states);
        }
        let Self { ascending_weights, descending_weights, initial_weights, .. } = self;
        ascending_weights.try_grow_to(n_states + stride)?;
        descending_weights.try_grow_to(n_states + stride)?;
        initial_weights.try_grow_to(n_states + stride)?;
        for index in 0..n_states + stride {
            let jump = index as isize + 1 - n_states as isize;
            ascending_weights[index] = jump_weights[get_jump_index(jump)];
            descending_weights[index] = jump_weights[get_jump_index(-jump)];
            initial_weights[index] = jump_weights[get_initial_index(index)];
        }
        let state_mask = &*self.state_mask;
        let uniform_probability = UNIFORM_WEIGHT / n_states as f32;
        self.row_scales.fill(0.0);
        for (state, row) in self.matrix.chunks_exact_mut(stride).enumerate() {
            let weights = if state < n_states {
                &ascending_weights[n_states - 1 - state..]
            } else {
                &initial_weights[..]
            };
            multiply_rows(simd, &weights[..stride], state_mask, 1.0, &mut self.scratch_row);
            self.row_scales[state] = (1.0 - UNIFORM_WEIGHT) / sum_row(simd, &self.scratch_row);
            multiply_rows(simd, state_mask, state_mask, uniform_probability, row);
            add_scaled_row(simd, &self.scratch_row, self.row_scales[state], row);
        }
        multiply_rows(simd, &self.row_scales[..stride], state_mask, 1.0, &mut self.scratch_row);
        for (state, row) in self.transposed.chunks_exact_mut(stride).enumerate() {
            let weights = &descending_weights[n_states - 1 - state..][..stride];
            multiply_rows(simd, weights, &self.scratch_row, 1.0, row);
            add_scaled_row(simd, state_mask, uniform_probability, row);
        }
        Ok(())
    }

    /// Adds the expected counts and the exposures of one sentence pair to `statistics`.
    ///
    /// `pair_sums` has the shape of `matrix`, and contains the expected count of each transition
    /// divided by its probability. `transposed` and `descending_weights` are reused as scratch.
    #[inline(always)]
    pub fn accumulate_statistics<S: Simd>(
        &mut self,
        simd: S,
        pair_sums: &[f32],
        statistics: &mut JumpStatistics,
    ) {
        let n_states = self.n_states;
        let stride = self.state_mask.len();
        let jump_counts = &mut self.descending_weights;
        jump_counts.fill(0.0);
        // A difference array, whose prefix sums are the exposures by ascending jump width.
        let exposure_deltas = &mut self.transposed[..2 * n_states];
        exposure_deltas.fill(0.0);
        for (state, sums) in pair_sums.chunks_exact(stride).enumerate() {
            let weights = if state < n_states {
                &self.ascending_weights[n_states - 1 - state..]
            } else {
                &self.initial_weights[..]
            };
            let scale = self.row_scales[state];
            multiply_rows(simd, &weights[..stride], sums, scale, &mut self.scratch_row);
            let exposure = sum_row(simd, &self.scratch_row) * scale / (1.0 - UNIFORM_WEIGHT);
            if state < n_states {
                let offset = n_states - 1 - state;
                add_scaled_row(simd, &self.scratch_row, 1.0, &mut jump_counts[offset..][..stride]);
                exposure_deltas[offset] += exposure;
                exposure_deltas[offset + n_states] -= exposure;
            } else {
                for (initial_state, &count) in self.scratch_row[..n_states].iter().enumerate() {
                    let [total_count, total_exposure] =
                        &mut statistics[get_initial_index(initial_state)];
                    *total_count += f64::from(count);
                    *total_exposure += f64::from(exposure);
                }
            }
        }
        let mut exposure = 0.0;
        for index in 0..2 * n_states - 1 {
            exposure += f64::from(exposure_deltas[index]);
            let jump = index as isize + 1 - n_states as isize;
            let [total_count, total_exposure] = &mut statistics[get_jump_index(jump)];
            *total_count += f64::from(jump_counts[index]);
            *total_exposure += exposure.max(0.0);
        }
    }
}
