//! The link posteriors and expected counts of one sentence pair, in both directions.
//!
//! The translation probability of a word pair is `(count + alpha) * scale`, where `scale` is the
//! reciprocal of the smoothed total count of the conditioning word. `i` is a source position and
//! `j` is a target position.

use pulp::Simd;

use super::cooccurrence::CooccurrenceIndex;
use super::direction::AlignmentLattice;
use super::transitions::JumpStatistics;
use super::{AlignerSettings, Bitext, FORWARD, ModelType, REVERSE, SOURCE, TARGET, UNKNOWN_WORD};
use crate::Result;
use crate::runtime::Context;
use crate::runtime::memory::{self, AlignedBuffer, TryGrow};
use crate::simd::semiring::{add_scaled_row, sum_row};
use crate::simd::{math, prefetch};

/// The lower bound of a translation probability, so that no normalizer is zero or subnormal.
const MIN_PROBABILITY: f32 = 1e-12;

/// The parameters of one word type.
#[derive(Clone, Copy)]
pub struct WordParameters {
    /// The reciprocal of the smoothed number of tokens that the word generates.
    pub scale: f32,
    /// The translation probability of the word given the null word.
    pub null_emission: f32,
}

/// The model parameters, restricted to the vocabulary of one bitext.
pub struct Parameters {
    pub settings: AlignerSettings,
    /// Shape `(n_word_pairs, counts_per_pair)`, in the order of the [`CooccurrenceIndex`].
    pub pair_counts: Vec<f32>,
    /// Indexed by language and word id.
    pub word_parameters: [Vec<WordParameters>; 2],
    /// Indexed by direction.
    pub jump_weights: [Vec<f32>; 2],
}

/// The read-only inputs of inference.
#[derive(Clone, Copy)]
pub struct InferenceInput<'a> {
    pub bitext: Bitext<'a>,
    pub cooccurrences: &'a CooccurrenceIndex,
    pub parameters: &'a Parameters,
}

impl<'a> InferenceInput<'a> {
    #[inline(always)]
    pub fn get_pair(&self, index: usize) -> [&'a [u32]; 2] {
        self.bitext.get_pair(index, &self.parameters.settings)
    }
}

/// The expected counts of consecutive sentence pairs.
pub struct ExpectedCounts {
    /// For each sentence pair, shape `(source_length, counts_per_pair, target_length)`.
    pub link_counts: Vec<f32>,
    /// For each language and token, the expected number of tokens that it generates, and the
    /// posterior probability that the null word generates it.
    pub token_totals: [Vec<[f32; 2]>; 2],
}

/// Computes the parameters of each word of `bitext` from the `word_totals` of a model.
///
/// `get_model_id(language, word)` returns the id of a word in the model. `scale` excludes
/// `identical_word_count`, so that the links of a sentence pair do not depend on the vocabulary of
/// the other pairs.
pub fn compute_word_parameters(
    bitext: Bitext,
    settings: &AlignerSettings,
    word_totals: [&[f32]; 2],
    get_model_id: impl Fn(usize, usize) -> u32,
) -> Result<[Vec<WordParameters>; 2]> {
    let compute_for_language = |language: usize| {
        let totals = word_totals[language].as_chunks::<2>().0;
        let n_generated_words = word_totals[1 - language].len() / 2;
        let total_pseudocount = settings.alpha * n_generated_words as f32;
        let total_null_count: f64 =
            totals.iter().map(|&[_, null_count]| f64::from(null_count + settings.alpha)).sum();
        memory::collect((0..bitext.sentences[language].n_words()).map(|word| {
            let [generated_count, null_count] =
                totals.get(get_model_id(language, word) as usize).copied().unwrap_or_default();
            let null_emission =
                (null_count + settings.alpha) / (total_null_count as f32).max(MIN_PROBABILITY);
            WordParameters {
                scale: 1.0 / (generated_count + total_pseudocount).max(MIN_PROBABILITY),
                null_emission: null_emission.clamp(MIN_PROBABILITY, 1.0),
            }
        }))
    };
    Ok([compute_for_language(SOURCE)?, compute_for_language(TARGET)?])
}

/// The buffers of one thread.
#[derive(Default)]
pub struct Posteriors {
    /// The link posteriors of each direction, after [`Self::infer_links`].
    pub lattices: [AlignmentLattice; 2],
    scales: AlignedBuffer<f32>,
    scratch_rows: [AlignedBuffer<f32>; 3],
}

impl Posteriors {
    /// Computes the link posteriors of sentence pair `index`, which must not be a skipped pair.
    /// Returns the log-likelihood of each direction.
    #[inline(always)]
    pub fn infer_links<S: Simd>(
        &mut self,
        simd: S,
        context: &Context,
        input: InferenceInput,
        index: usize,
        mut jump_statistics: Option<&mut [JumpStatistics; 2]>,
    ) -> Result<[f64; 2]> {
        let Parameters { settings, word_parameters, jump_weights, .. } = input.parameters;
        let pair = input.get_pair(index);
        self.gather_pair_counts(input, index)?;
        let mut log_likelihoods = [0.0; 2];
        for (direction, lattice) in self.lattices.iter_mut().enumerate() {
            self.scales.resize(lattice.stride)?;
            self.scales.fill(0.0);
            for (scale, &word) in self.scales.iter_mut().zip(pair[direction]) {
                *scale = word_parameters[direction][word as usize].scale;
            }
            for (emission, &word) in lattice.null_emissions.iter_mut().zip(pair[1 - direction]) {
                *emission = word_parameters[1 - direction][word as usize].null_emission;
            }
            let alpha = simd.splat_f32s(settings.alpha);
            let scales = S::as_simd_f32s(&self.scales).0;
            let min_probability = simd.splat_f32s(MIN_PROBABILITY);
            let max_probability = simd.splat_f32s(1.0);
            let zero = simd.splat_f32s(0.0);
            for row in lattice.probabilities.chunks_exact_mut(lattice.stride) {
                for (vector, &scale) in S::as_mut_simd_f32s(row).0.iter_mut().zip(scales) {
                    let probability = simd.mul_f32s(simd.add_f32s(*vector, alpha), scale);
                    let clipped =
                        simd.min_f32s(simd.max_f32s(probability, min_probability), max_probability);
                    *vector = simd.select_f32s(simd.greater_than_f32s(scale, zero), clipped, zero);
                }
            }
            let null_probability = settings.null_probability;
            log_likelihoods[direction] = match settings.model_type {
                ModelType::Ibm1 => lattice.infer_ibm1(simd),
                ModelType::Diagonal => {
                    lattice.infer_diagonal(simd, null_probability, settings.tension)
                }
                ModelType::Hmm => {
                    let statistics =
                        jump_statistics.as_deref_mut().map(|statistics| &mut statistics[direction]);
                    let weights = &jump_weights[direction];
                    lattice.infer_hmm(simd, context, null_probability, weights, statistics)?
                }
            };
        }
        Ok(log_likelihoods)
    }

    /// Copies the word pair count of each token pair into the lattices of both directions.
    #[inline(always)]
    fn gather_pair_counts(&mut self, input: InferenceInput, index: usize) -> Result<()> {
        let InferenceInput { bitext, cooccurrences, parameters } = input;
        let [source, target] = input.get_pair(index);
        let [forward, reverse] = &mut self.lattices;
        let counts_per_pair = parameters.settings.counts_per_pair();
        forward.resize(target.len(), source.len())?;
        reverse.resize(source.len(), target.len())?;
        let forward_counts = &mut *forward.probabilities;
        let forward_stride = forward.stride;
        let get_row_start = |word: u32| cooccurrences.row_offsets[word as usize] * counts_per_pair;
        let source_tokens =
            source.iter().zip(cooccurrences.get_entry_offsets(index).chunks_exact(target.len()));
        for (&word, entry_offsets) in source_tokens.clone() {
            let row = parameters.pair_counts.as_ptr().wrapping_add(get_row_start(word));
            for &offset in entry_offsets {
                prefetch(row.wrapping_add(offset as usize * counts_per_pair));
            }
        }
        let reverse_rows = reverse.probabilities.chunks_exact_mut(reverse.stride);
        for (i, ((&word, entry_offsets), reverse_row)) in
            source_tokens.zip(reverse_rows).enumerate()
        {
            let counts = &parameters.pair_counts[get_row_start(word)..];
            let entries = entry_offsets.iter().zip(&mut *reverse_row);
            for (j, (&offset, reverse_count)) in entries.enumerate() {
                let entry_start = offset as usize * counts_per_pair;
                forward_counts[j * forward_stride + i] = counts[entry_start];
                *reverse_count = counts[entry_start + counts_per_pair - 1];
            }
            let identical_word = bitext.identical_words[word as usize];
            let is_identical =
                |&j: &usize| identical_word != UNKNOWN_WORD && target[j] == identical_word;
            for j in (0..target.len()).filter(is_identical) {
                forward_counts[j * forward_stride + i] += parameters.settings.identical_word_count;
                reverse_row[j] += parameters.settings.identical_word_count;
            }
        }
        Ok(())
    }

    /// Appends the expected counts of the current sentence pair to `counts`.
    #[inline(always)]
    pub fn append_expected_counts<S: Simd>(
        &mut self,
        simd: S,
        agreement: bool,
        counts: &mut ExpectedCounts,
    ) -> Result<()> {
        let ExpectedCounts { link_counts, token_totals: [source_totals, target_totals] } = counts;
        let [forward, reverse] = &mut self.lattices;
        let source_length = forward.n_states;
        let target_length = reverse.n_states;
        for buffer in &mut self.scratch_rows {
            buffer.resize(reverse.stride)?;
            buffer.fill(0.0);
        }
        let [forward_row, reverse_sums, forward_sums] = &mut self.scratch_rows;
        let forward_posteriors = &*forward.probabilities;
        let forward_stride = forward.stride;
        let reverse_rows = reverse.probabilities.chunks_exact_mut(reverse.stride);
        for (i, reverse_row) in reverse_rows.take(source_length).enumerate() {
            for (j, posterior) in forward_row[..target_length].iter_mut().enumerate() {
                *posterior = forward_posteriors[j * forward_stride + i];
            }
            if agreement {
                for (forward_count, reverse_count) in forward_row.iter_mut().zip(&mut *reverse_row)
                {
                    *forward_count =
                        math::flush_to_zero(*forward_count) * math::flush_to_zero(*reverse_count);
                    *reverse_count = *forward_count;
                }
            } else {
                link_counts.try_extend(&forward_row[..target_length])?;
            }
            link_counts.try_extend(&reverse_row[..target_length])?;
            let null_posterior = (1.0 - sum_row(simd, reverse_row)).max(0.0);
            source_totals.try_push([sum_row(simd, forward_row), null_posterior])?;
            add_scaled_row(simd, reverse_row, 1.0, reverse_sums);
            add_scaled_row(simd, forward_row, 1.0, forward_sums);
        }
        (0..target_length).try_for_each(|j| {
            target_totals.try_push([reverse_sums[j], (1.0 - forward_sums[j]).max(0.0)])
        })
    }

    /// Returns the forward and the reverse posterior of the link `(i, j)`.
    #[inline(always)]
    pub fn get_link_posteriors(&self, i: usize, j: usize) -> [f32; 2] {
        let forward = &self.lattices[FORWARD];
        let reverse = &self.lattices[REVERSE];
        [
            forward.probabilities[j * forward.stride + i],
            reverse.probabilities[i * reverse.stride + j],
        ]
    }
}
