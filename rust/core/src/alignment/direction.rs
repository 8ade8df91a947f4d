//! Link posteriors of one sentence pair in one direction, for each alignment model.
//!
//! A *token* is a position in the generated sentence, and a *state* is a position in the
//! conditioning sentence. The posterior of a link is proportional to its translation probability
//! times its prior under the model. The parent module lists the papers.

use pulp::Simd;

use super::transitions::{JumpStatistics, Transitions};
use crate::Result;
use crate::runtime::Context;
use crate::runtime::memory::AlignedBuffer;
use crate::simd::math;
use crate::simd::semiring::{
    LogProduct, SumProduct, add_scaled_row, multiply_rows, multiply_vector_matrix, sum_row,
};

/// If either sentence has more tokens than this, the HMM checks for interrupts after each row.
const LONG_SENTENCE_LENGTH: usize = 200;

/// The buffers of one thread for one direction. Matrices have shape `(n_tokens, stride)`.
#[derive(Default)]
pub struct AlignmentLattice {
    /// On input, the translation probability of each token given each state, with zeros in the
    /// padding. On output, the posterior probability of each link.
    pub probabilities: AlignedBuffer<f32>,
    /// On input, the translation probability of each token given the null word.
    pub null_emissions: AlignedBuffer<f32>,
    pub n_states: usize,
    pub stride: usize,
    transitions: Transitions,
    /// The scaled forward probabilities, summed over each state and its null state.
    forward: AlignedBuffer<f32>,
    /// The part of `forward` that excludes the null states.
    non_null_forward: AlignedBuffer<f32>,
    scratch_rows: [AlignedBuffer<f32>; 2],
    /// The input of [`Transitions::accumulate_statistics`].
    pair_sums: AlignedBuffer<f32>,
}

impl AlignmentLattice {
    pub fn resize(&mut self, n_tokens: usize, n_states: usize) -> Result<()> {
        self.n_states = n_states;
        self.stride = n_states.next_multiple_of(16);
        self.probabilities.resize(n_tokens * self.stride)?;
        self.null_emissions.resize(n_tokens)?;
        self.scratch_rows.iter_mut().try_for_each(|row| row.resize(self.stride))
    }

    /// Computes the posteriors under IBM Model 1, and returns the log-likelihood.
    #[inline(always)]
    pub fn infer_ibm1<S: Simd>(&mut self, simd: S) -> f64 {
        let mut likelihood = LogProduct::default();
        let rows = self.probabilities.chunks_exact_mut(self.stride);
        for (row, null_emission) in rows.zip(self.null_emissions.iter()) {
            let normalizer = sum_row(simd, row) + null_emission;
            likelihood.multiply(f64::from(normalizer) / (self.n_states + 1) as f64);
            scale_row(simd, row, 1.0 / normalizer);
        }
        likelihood.ln()
    }

    /// Computes the posteriors under the diagonal Model 2, and returns the log-likelihood.
    #[inline(always)]
    pub fn infer_diagonal<S: Simd>(&mut self, simd: S, null_probability: f32, tension: f32) -> f64 {
        let mut likelihood = LogProduct::default();
        let n_tokens = self.null_emissions.len() as f32;
        let n_states = self.n_states as i32;
        let state_spacing = 1.0 / self.n_states as f32;
        let [priors, joint] = &mut self.scratch_rows;
        let rows = self.probabilities.chunks_exact_mut(self.stride).zip(self.null_emissions.iter());
        for (token, (row, null_emission)) in rows.enumerate() {
            let relative_position = (token + 1) as f32 / n_tokens;
            for (chunk_index, chunk) in priors.as_chunks_mut::<16>().0.iter_mut().enumerate() {
                for (lane, prior) in chunk.iter_mut().enumerate() {
                    let state_number = (16 * chunk_index + lane + 1) as i32;
                    let distance = (state_number as f32 * state_spacing - relative_position).abs();
                    let weight = math::exp(-tension * distance);
                    *prior = if state_number <= n_states { weight } else { 0.0 };
                }
            }
            let prior_scale = (1.0 - null_probability) / sum_row(simd, priors);
            multiply_rows(simd, priors, row, prior_scale, joint);
            let normalizer = sum_row(simd, joint) + null_probability * null_emission;
            likelihood.multiply(normalizer.into());
            row.copy_from_slice(joint);
            scale_row(simd, row, 1.0 / normalizer);
        }
        likelihood.ln()
    }

    /// Computes the posteriors under the HMM by forward-backward, and returns the log-likelihood.
    ///
    /// Each state has a null state, which emits like the null word and has the same outgoing
    /// transitions, so the two share one element of `forward`.
    #[inline(always)]
    pub fn infer_hmm<S: Simd>(
        &mut self,
        simd: S,
        context: &Context,
        null_probability: f32,
        jump_weights: &[f32],
        jump_statistics: Option<&mut JumpStatistics>,
    ) -> Result<f64> {
        let Self { n_states, stride, .. } = *self;
        let n_tokens = self.null_emissions.len();
        self.transitions.build_matrices(simd, jump_weights, n_states)?;
        self.forward.resize(self.probabilities.len())?;
        self.non_null_forward.resize(self.probabilities.len())?;
        let emissions = &mut *self.probabilities;
        let null_emissions = &mut *self.null_emissions;
        let forward = &mut *self.forward;
        let posteriors = &mut *self.non_null_forward;
        let [message, backward] = self.scratch_rows.each_mut().map(|row| &mut **row);
        let transitions = &*self.transitions.matrix;
        let transposed = &*self.transitions.transposed;
        let row_range = |row: usize| row * stride..(row + 1) * stride;
        let is_long = n_states.max(n_tokens) > LONG_SENTENCE_LENGTH;
        let check_interrupt = || if is_long { context.check_interrupt() } else { Ok(()) };
        let mut likelihood = LogProduct::default();
        for token in 0..n_tokens {
            check_interrupt()?;
            let (previous_rows, forward_row) =
                forward[..(token + 1) * stride].split_at_mut(token * stride);
            let previous_row = if token == 0 {
                &transitions[row_range(n_states)]
            } else {
                &previous_rows[row_range(token - 1)]
            };
            if token == 0 {
                message.copy_from_slice(previous_row);
            } else {
                multiply_vector_matrix::<SumProduct, S, f32>(
                    simd,
                    previous_row,
                    1,
                    transitions,
                    n_states,
                    message,
                );
            }
            let emission_row = &mut emissions[row_range(token)];
            let posterior_row = &mut posteriors[row_range(token)];
            multiply_rows(simd, emission_row, message, 1.0 - null_probability, forward_row);
            let normalizer = sum_row(simd, forward_row) + null_probability * null_emissions[token];
            likelihood.multiply(normalizer.into());
            null_emissions[token] *= null_probability / normalizer;
            scale_row(simd, emission_row, (1.0 - null_probability) / normalizer);
            multiply_rows(simd, emission_row, message, 1.0, posterior_row);
            scale_row(simd, forward_row, 1.0 / normalizer);
            add_scaled_row(simd, previous_row, null_emissions[token], forward_row);
        }
        // The backward pass multiplies `posteriors` and `emissions` by the backward probabilities.
        for (state, probability) in backward.iter_mut().enumerate() {
            *probability = f32::from(state < n_states);
        }
        for token in (0..n_tokens).rev() {
            check_interrupt()?;
            multiply_in_place(simd, &mut posteriors[row_range(token)], backward);
            multiply_in_place(simd, &mut emissions[row_range(token)], backward);
            if token == 0 {
                add_scaled_row(simd, backward, null_emissions[0], &mut emissions[row_range(0)]);
            } else {
                multiply_vector_matrix::<SumProduct, S, f32>(
                    simd,
                    &emissions[row_range(token)],
                    1,
                    transposed,
                    n_states,
                    message,
                );
                scale_row(simd, backward, null_emissions[token]);
                add_scaled_row(simd, message, 1.0, backward);
            }
        }
        if let Some(jump_statistics) = jump_statistics {
            self.pair_sums.resize((n_states + 1) * stride)?;
            for (state, sums) in self.pair_sums.chunks_exact_mut(stride).take(n_states).enumerate()
            {
                check_interrupt()?;
                let backward_rows = &emissions[stride..];
                multiply_vector_matrix::<SumProduct, S, f32>(
                    simd,
                    &forward[state..],
                    stride,
                    backward_rows,
                    n_tokens - 1,
                    sums,
                );
            }
            self.pair_sums[row_range(n_states)].copy_from_slice(&emissions[row_range(0)]);
            self.transitions.accumulate_statistics(simd, &self.pair_sums, jump_statistics);
        }
        std::mem::swap(&mut self.probabilities, &mut self.non_null_forward);
        Ok(likelihood.ln())
    }
}

#[inline(always)]
fn scale_row<S: Simd>(simd: S, row: &mut [f32], factor: f32) {
    for vector in S::as_mut_simd_f32s(row).0 {
        *vector = simd.mul_f32s(*vector, simd.splat_f32s(factor));
    }
}

#[inline(always)]
fn multiply_in_place<S: Simd>(simd: S, row: &mut [f32], factors: &[f32]) {
    for (vector, &factor) in S::as_mut_simd_f32s(row).0.iter_mut().zip(S::as_simd_f32s(factors).0) {
        *vector = simd.mul_f32s(*vector, factor);
    }
}
