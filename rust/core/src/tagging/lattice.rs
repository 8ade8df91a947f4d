//! The scaled forward-backward algorithm and the Viterbi algorithm on a first-order chain.
//!
//! Each matrix has one row per token and one column per tag. Rows are padded to `stride` elements,
//! a whole number of cache lines.
//!
//! Rabiner (1989), "A Tutorial on Hidden Markov Models and Selected Applications in Speech
//! Recognition".

use pulp::Simd;

use crate::Result;
use crate::runtime::Context;
use crate::runtime::memory::{self, AlignedBuffer};
use crate::simd::Float;
use crate::simd::semiring::{
    LogProduct, MaxPlus, SumProduct, add_scaled_row, multiply_rows, multiply_vector_matrix, sum_row,
};

/// The number of tokens between interrupt checks, since a sentence may be a whole document.
const INTERRUPT_CHECK_INTERVAL: usize = 256;
/// If `n_tags` exceeds this, interrupts are checked after every token.
const LARGE_TAG_COUNT: usize = 128;

/// A padded transition matrix and its transpose.
pub struct Transitions<T> {
    pub n_tags: usize,
    pub stride: usize,
    /// Indexed by `[previous_tag, next_tag]`.
    pub matrix: AlignedBuffer<T>,
    /// Indexed by `[next_tag, previous_tag]`.
    transposed: AlignedBuffer<T>,
}

impl<T: Float> Transitions<T> {
    /// Builds the matrix with the elements `get_value(previous_tag, next_tag)`.
    pub fn new(n_tags: usize, get_value: impl Fn(usize, usize) -> T) -> Result<Self> {
        let stride = n_tags.next_multiple_of(T::PER_CACHE_LINE);
        let matrix = AlignedBuffer::zeroed(n_tags * stride)?;
        let transposed = AlignedBuffer::zeroed(n_tags * stride)?;
        let mut transitions = Self { n_tags, stride, matrix, transposed };
        transitions.set_values(get_value);
        Ok(transitions)
    }

    #[inline(always)]
    pub fn set_values(&mut self, get_value: impl Fn(usize, usize) -> T) {
        let matrix = &mut *self.matrix;
        let transposed = &mut *self.transposed;
        for previous_tag in 0..self.n_tags {
            for next_tag in 0..self.n_tags {
                let value = get_value(previous_tag, next_tag);
                matrix[previous_tag * self.stride + next_tag] = value;
                transposed[next_tag * self.stride + previous_tag] = value;
            }
        }
    }
}

/// The buffers of one thread for one sentence.
#[derive(Default)]
pub struct Lattice<T> {
    /// The input: the emission score of each token and tag. Both algorithms overwrite it.
    pub emissions: AlignedBuffer<T>,
    /// The posterior probability of each token and tag, after [`Self::run_forward_backward`].
    pub marginals: AlignedBuffer<T>,
    forward: AlignedBuffer<T>,
    /// The message from the adjacent token, of length `stride`.
    message: AlignedBuffer<T>,
}

impl<T: Float> Lattice<T> {
    pub fn resize(&mut self, n_tokens: usize, stride: usize) -> Result<()> {
        let n_elements = memory::checked_element_count(n_tokens, stride)?;
        self.emissions.resize(n_elements)?;
        self.marginals.resize(n_elements)?;
        self.forward.resize(n_elements)?;
        self.message.resize(stride)
    }

    /// Computes `marginals` and returns the log partition function.
    ///
    /// `emissions` and `transitions` must be potentials, not logarithms.
    #[inline(always)]
    pub fn run_forward_backward<S: Simd>(
        &mut self,
        simd: S,
        context: &Context,
        transitions: &Transitions<T>,
    ) -> Result<f64> {
        let Transitions { n_tags, stride, .. } = *transitions;
        let emissions = &mut *self.emissions;
        let forward = &mut *self.forward;
        let marginals = &mut *self.marginals;
        let message = &mut *self.message;
        let n_tokens = emissions.len() / stride;
        let row_range = |token: usize| token * stride..(token + 1) * stride;
        let is_check_due = |token: usize| {
            token % INTERRUPT_CHECK_INTERVAL == INTERRUPT_CHECK_INTERVAL - 1
                || n_tags > LARGE_TAG_COUNT
        };
        let mut partition_function = LogProduct::default();
        message.fill(T::ONE);
        for token in 0..n_tokens {
            if token > 0 {
                let previous_row = &forward[row_range(token - 1)];
                multiply_vector_matrix::<SumProduct, S, T>(
                    simd,
                    previous_row,
                    1,
                    &transitions.matrix,
                    n_tags,
                    message,
                );
            }
            let emission_row = &emissions[row_range(token)];
            let scratch_row = &mut marginals[row_range(token)];
            multiply_rows(simd, message, emission_row, T::ONE, scratch_row);
            let normalizer = sum_row(simd, scratch_row);
            partition_function.multiply(normalizer.into());
            let scale = T::ONE / normalizer;
            multiply_rows(simd, emission_row, message, scale, &mut forward[row_range(token)]);
            // The backward pass requires the emissions with the same scale.
            scratch_row.fill(T::ZERO);
            add_scaled_row(simd, emission_row, scale, scratch_row);
            if is_check_due(token) {
                context.check_interrupt()?;
            }
        }
        message.fill(T::ONE);
        for token in (0..n_tokens).rev() {
            let row = row_range(token);
            multiply_rows(
                simd,
                &marginals[row.clone()],
                message,
                T::ONE,
                &mut emissions[row.clone()],
            );
            multiply_rows(
                simd,
                &forward[row.clone()],
                message,
                T::ONE,
                &mut marginals[row.clone()],
            );
            if token > 0 {
                multiply_vector_matrix::<SumProduct, S, T>(
                    simd,
                    &emissions[row],
                    1,
                    &transitions.transposed,
                    n_tags,
                    message,
                );
            }
            if is_check_due(token) {
                context.check_interrupt()?;
            }
        }
        Ok(partition_function.ln())
    }

    /// Adds `weight * expected_count / transition` of each pair of tags to `pair_sums`.
    ///
    /// Must follow [`Self::run_forward_backward`]. The caller multiplies by the transitions once
    /// for many sentences.
    #[inline(always)]
    pub fn accumulate_pair_sums<S: Simd>(
        &mut self,
        simd: S,
        context: &Context,
        weight: T,
        pair_sums: &mut [T],
    ) -> Result<()> {
        let stride = self.message.len();
        let Some(n_pairs) = (self.emissions.len() / stride).checked_sub(1) else { return Ok(()) };
        for (tag, sums) in pair_sums.chunks_exact_mut(stride).enumerate() {
            let forward_column = &self.forward[tag..];
            let backward_rows = &self.emissions[stride..];
            multiply_vector_matrix::<SumProduct, S, T>(
                simd,
                forward_column,
                stride,
                backward_rows,
                n_pairs,
                &mut self.message,
            );
            add_scaled_row(simd, &self.message, weight, sums);
            if n_pairs * stride > INTERRUPT_CHECK_INTERVAL * LARGE_TAG_COUNT {
                context.check_interrupt()?;
            }
        }
        Ok(())
    }

    /// Writes the tag sequence with the highest score to `path`.
    ///
    /// `emissions` and `transitions` must be logarithms.
    #[inline(always)]
    pub fn run_viterbi<S: Simd>(
        &mut self,
        simd: S,
        context: &Context,
        transitions: &Transitions<T>,
        path: &mut [u32],
    ) -> Result<()> {
        let Transitions { n_tags, stride, .. } = *transitions;
        let path_scores = &mut *self.emissions;
        let message = &mut *self.message;
        for token in 1..path.len() {
            let (previous_row, row) = path_scores[(token - 1) * stride..].split_at_mut(stride);
            multiply_vector_matrix::<MaxPlus, S, T>(
                simd,
                previous_row,
                1,
                &transitions.matrix,
                n_tags,
                message,
            );
            add_scaled_row(simd, message, T::ONE, &mut row[..stride]);
            if token % INTERRUPT_CHECK_INTERVAL == 0 || n_tags > LARGE_TAG_COUNT {
                // Subtract the maximum, since unbounded scores would lose precision.
                let max_score = row[argmax(&row[..n_tags])];
                row[..n_tags].iter_mut().for_each(|score| *score -= max_score);
                context.check_interrupt()?;
            }
        }
        // Recomputing one backpointer per token is faster than storing `n_tags` of them.
        for token in (0..path.len()).rev() {
            let row = &mut path_scores[token * stride..][..stride];
            if let Some(&next_tag) = path.get(token + 1) {
                let incoming = &transitions.transposed[next_tag as usize * stride..][..stride];
                add_scaled_row(simd, incoming, T::ONE, row);
            }
            path[token] = argmax(&row[..n_tags]) as u32;
        }
        Ok(())
    }
}

/// Returns the index of the first maximum of `scores`.
#[inline(always)]
fn argmax<T: Float>(scores: &[T]) -> usize {
    let mut best = (0, scores[0]);
    for (index, &score) in scores.iter().enumerate() {
        best = if score > best.1 { (index, score) } else { best };
    }
    best.0
}
