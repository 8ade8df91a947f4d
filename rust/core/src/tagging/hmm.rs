//! Viterbi decoding and the Baum-Welch E-step of a first-order hidden Markov model.
//!
//! The joint probability of words `w` and tags `y` is `Π_t transitions[y_{t-1}, y_t] *
//! emissions[w_t, y_t]`, including the transitions from and to the sentence boundary. The M-step is
//! in Python, so that tests can compare the E-step with exhaustive enumeration.
//!
//! Rabiner (1989), "A Tutorial on Hidden Markov Models and Selected Applications in Speech
//! Recognition".

use std::ops::Range;

use pulp::Simd;

use super::lattice::{Lattice, Transitions};
use super::{AllowedTags, check_tag_count, partition_sentences};
use crate::runtime::Context;
use crate::runtime::memory::{self, AlignedBuffer, TryGrow};
use crate::simd;
use crate::text::Sentences;
use crate::{Result, ensure};

/// The valid range of an emission or transition probability, which need not be normalized.
const PROBABILITY_RANGE: Range<f64> = 1e-100..1e100;

/// An HMM, bound to a set of sentences and their vocabulary.
pub struct Hmm<'a> {
    sentences: Sentences<'a>,
    emissions: &'a [f64],
    transitions: &'a [f64],
    n_tags: usize,
}

/// The expected counts of the E-step.
pub struct HmmCounts {
    /// Shape `(n_words, n_tags)`.
    pub emission_counts: Vec<f64>,
    /// Shape `(n_tags + 1, n_tags + 1)`, indexed by `[previous_tag, next_tag]`.
    pub transition_counts: Vec<f64>,
    /// The weighted log-likelihood of the sentences, summed over the allowed tag sequences.
    pub log_likelihood: f64,
}

/// The weighted statistics of one block of sentences.
struct BlockStatistics {
    block: Range<usize>,
    /// Shape `(n_tokens, n_tags)`.
    marginals: Vec<f64>,
    /// The output of [`Lattice::accumulate_pair_sums`].
    pair_sums: AlignedBuffer<f64>,
    log_likelihood: f64,
}

impl<'a> Hmm<'a> {
    /// Validates `emissions`, of shape `(n_words, n_tags)`, and `transitions`, of shape
    /// `(n_tags + 1, n_tags + 1)`. State `n_tags` is the sentence boundary.
    pub fn new(
        sentences: Sentences<'a>,
        emissions: &'a [f64],
        transitions: &'a [f64],
        n_tags: usize,
    ) -> Result<Self> {
        check_tag_count(n_tags)?;
        let n_words = sentences.n_words();
        let n_states = n_tags + 1;
        ensure!(
            emissions.len() == n_words * n_tags,
            "emissions has {} elements, but expected shape ({n_words}, {n_tags})",
            emissions.len()
        );
        ensure!(
            transitions.len() == n_states * n_states,
            "transitions has {} elements, but expected shape ({n_states}, {n_states})",
            transitions.len()
        );
        for probability in emissions.iter().chain(transitions) {
            ensure!(
                PROBABILITY_RANGE.contains(probability),
                "emissions and transitions must be in {PROBABILITY_RANGE:?}, got {probability:?}"
            );
        }
        Ok(Self { sentences, emissions, transitions, n_tags })
    }

    fn get_transition(&self, previous_tag: usize, next_tag: usize) -> f64 {
        self.transitions[previous_tag * (self.n_tags + 1) + next_tag]
    }

    /// Copies the emission probabilities of `sentence` into `lattice`, and multiplies the first and
    /// the last row by the boundary transitions.
    #[inline(always)]
    fn load_emissions(
        &self,
        sentence: &[u32],
        stride: usize,
        lattice: &mut Lattice<f64>,
    ) -> Result<()> {
        let n_tags = self.n_tags;
        lattice.resize(sentence.len(), stride)?;
        for (position, row) in lattice.emissions.chunks_exact_mut(stride).enumerate() {
            let (row, padding) = row.split_at_mut(n_tags);
            row.copy_from_slice(&self.emissions[sentence[position] as usize * n_tags..][..n_tags]);
            padding.fill(0.0);
            if position == 0 {
                (0..n_tags).for_each(|tag| row[tag] *= self.get_transition(n_tags, tag));
            }
            if position + 1 == sentence.len() {
                (0..n_tags).for_each(|tag| row[tag] *= self.get_transition(tag, n_tags));
            }
        }
        Ok(())
    }

    /// Returns the tag of each token on the Viterbi path of its sentence.
    pub fn predict_tags(&self, context: &Context) -> Result<Vec<u32>> {
        let log_transitions = Transitions::new(self.n_tags, |previous, next| {
            self.get_transition(previous, next).ln()
        })?;
        let blocks = partition_sentences(self.sentences, self.n_tags)?;
        let mut tags = memory::zeroed(self.sentences.word_ids().len())?;
        let token_counts =
            blocks.iter().map(|block| self.sentences.block_token_range(block.clone()).len());
        let tasks = blocks.iter().cloned().zip(memory::split_by_lengths(&mut tags, token_counts)?);
        context.for_each_with(&mut context.create_scratch(), tasks, |lattice, (block, tags)| {
            decode_block(context, self, &log_transitions, block, lattice, tags)
        })?;
        Ok(tags)
    }

    /// Runs the E-step. `sample_weight` has one element per sentence.
    pub fn compute_expected_counts(
        &self,
        context: &Context,
        allowed_tags: AllowedTags,
        sample_weight: &[f64],
    ) -> Result<HmmCounts> {
        let Self { sentences, n_tags, .. } = *self;
        allowed_tags.check_lengths(sentences, sample_weight)?;
        ensure!(
            allowed_tags.n_tags == n_tags,
            "tag_sets has {} columns, but emissions has n_tags={n_tags}",
            allowed_tags.n_tags
        );
        let n_states = n_tags + 1;
        let transitions =
            Transitions::new(n_tags, |previous, next| self.get_transition(previous, next))?;
        let mut emission_counts = memory::zeroed::<f64>(self.emissions.len())?;
        let mut transition_counts = memory::zeroed::<f64>(self.transitions.len())?;
        let mut log_likelihood = 0.0;
        let e_step = EStep { model: self, transitions: &transitions, allowed_tags, sample_weight };
        let process_block = |lattice: &mut _, block: &Range<usize>| {
            compute_block_statistics(context, &e_step, block.clone(), lattice)
        };
        let blocks = partition_sentences(sentences, n_tags)?;
        context.map_in_order(&blocks, process_block, |statistics: BlockStatistics| {
            log_likelihood += statistics.log_likelihood;
            for previous in 0..n_tags {
                for next in 0..n_tags {
                    transition_counts[previous * n_states + next] += statistics.pair_sums
                        [previous * transitions.stride + next]
                        * self.get_transition(previous, next);
                }
            }
            let mut marginal_rows = statistics.marginals.chunks(n_tags);
            for sentence in statistics.block.map(|index| sentences.get(index)) {
                let tokens = sentence.iter().zip(&mut marginal_rows);
                for (position, (&word, marginals)) in tokens.enumerate() {
                    let counts = &mut emission_counts[word as usize * n_tags..];
                    counts
                        .iter_mut()
                        .zip(marginals)
                        .for_each(|(count, marginal)| *count += marginal);
                    if position == 0 {
                        for (tag, marginal) in marginals.iter().enumerate() {
                            transition_counts[n_tags * n_states + tag] += marginal;
                        }
                    }
                    if position + 1 == sentence.len() {
                        for (tag, marginal) in marginals.iter().enumerate() {
                            transition_counts[tag * n_states + n_tags] += marginal;
                        }
                    }
                }
            }
            Ok(())
        })?;
        Ok(HmmCounts { emission_counts, transition_counts, log_likelihood })
    }
}

#[pulp::with_simd(decode_block = simd::arch())]
#[inline(always)]
fn decode_block_with<S: Simd>(
    simd: S,
    context: &Context<'_>,
    model: &Hmm<'_>,
    log_transitions: &Transitions<f64>,
    block: Range<usize>,
    lattice: &mut Lattice<f64>,
    tags: &mut [u32],
) -> Result<()> {
    let mut start = 0;
    for index in block {
        let sentence = model.sentences.get(index);
        model.load_emissions(sentence, log_transitions.stride, lattice)?;
        for emission in lattice.emissions.iter_mut() {
            *emission = simd::math::log2(emission.max(f64::MIN_POSITIVE)) * std::f64::consts::LN_2;
        }
        let path = &mut tags[start..start + sentence.len()];
        lattice.run_viterbi(simd, context, log_transitions, path)?;
        start += sentence.len();
    }
    Ok(())
}

/// The inputs of the E-step that all blocks share.
struct EStep<'a> {
    model: &'a Hmm<'a>,
    transitions: &'a Transitions<f64>,
    allowed_tags: AllowedTags<'a>,
    sample_weight: &'a [f64],
}

#[pulp::with_simd(compute_block_statistics = simd::arch())]
#[inline(always)]
fn compute_block_statistics_with<S: Simd>(
    simd: S,
    context: &Context<'_>,
    e_step: &EStep<'_>,
    block: Range<usize>,
    lattice: &mut Lattice<f64>,
) -> Result<BlockStatistics> {
    let EStep { model, transitions, allowed_tags, sample_weight } = *e_step;
    let Transitions { n_tags, stride, .. } = *transitions;
    let mut statistics = BlockStatistics {
        block: block.clone(),
        marginals: Vec::new(),
        pair_sums: AlignedBuffer::zeroed(n_tags * stride)?,
        log_likelihood: 0.0,
    };
    for index in block {
        let weight = sample_weight[index];
        model.load_emissions(model.sentences.get(index), stride, lattice)?;
        let tokens = model.sentences.token_range(index);
        for (token, row) in tokens.zip(lattice.emissions.chunks_mut(stride)) {
            for (emission, &is_allowed) in row.iter_mut().zip(allowed_tags.get_mask(token)) {
                *emission *= f64::from(is_allowed);
            }
        }
        statistics.log_likelihood +=
            weight * lattice.run_forward_backward(simd, context, transitions)?;
        lattice.accumulate_pair_sums(simd, context, weight, &mut statistics.pair_sums)?;
        for row in lattice.marginals.chunks_mut(stride) {
            row.iter_mut().for_each(|marginal| *marginal *= weight);
            statistics.marginals.try_extend(&row[..n_tags])?;
        }
    }
    Ok(statistics)
}
