//! Inference in a linear-chain conditional random field.
//!
//! The score of a tag sequence `y` is `Σ_t Σ_{f ∈ F(t)} weights[f, y_t] + Σ_t transitions[y_{t-1},
//! y_t]`, where `F(t)` is the set of features of token `t`. Its probability is proportional to the
//! exponential of the score. A CRF is used instead of a structured perceptron because partial tags
//! and confidence scores require marginals.
//!
//! Lafferty, McCallum and Pereira (2001), "Conditional Random Fields: Probabilistic Models for
//! Segmenting and Labeling Sequence Data".

use std::ops::Range;

use pulp::Simd;

use super::features::{FeatureIndex, N_FEATURES, TokenFeatures};
use super::lattice::{Lattice, Transitions};
use super::{check_tag_count, partition_sentences};
use crate::runtime::Context;
use crate::runtime::memory::{self, AlignedBuffer};
use crate::simd::{self, Float, math};
use crate::text::Sentences;
use crate::{Result, ensure};

/// The lower bound of `score - max_score`, so that no product of three potentials is subnormal.
const MIN_LOG_POTENTIAL: f32 = -25.0;
/// The exclusive upper bound of the absolute value of a weight in a valid model.
const MAX_ABS_WEIGHT: f32 = 1e6;

/// Returns the potential of a score, where `relative_score` is `score - max_score`.
#[inline(always)]
pub(super) fn compute_potential(relative_score: f32) -> f32 {
    math::exp(if relative_score < MIN_LOG_POTENTIAL { MIN_LOG_POTENTIAL } else { relative_score })
}

/// Sets `scores` to the sum of the given `rows` of `weights`, whose row length is `scores.len()`.
#[inline(always)]
pub(super) fn sum_weight_rows<S: Simd>(
    simd: S,
    weights: &[f32],
    rows: &[u32; N_FEATURES],
    scores: &mut [f32],
) {
    let weights = f32::as_vectors::<S>(weights).0;
    let scores = f32::as_vectors_mut::<S>(scores).0;
    let vectors_per_row = scores.len();
    for (column, score) in scores.iter_mut().enumerate() {
        let mut sum = simd.splat_f32s(0.0);
        for &row in rows {
            sum = simd.add_f32s(sum, weights[row as usize * vectors_per_row + column]);
        }
        *score = sum;
    }
}

/// Sets `potentials` to those of `scores * scale` where `mask` is 1, and to zero where it is 0.
#[inline(always)]
pub(super) fn compute_masked_potentials<S: Simd>(
    simd: S,
    scores: &[f32],
    scale: f32,
    mask: &[f32],
    potentials: &mut [f32],
) {
    let min_value = simd.splat_f32s(f32::MIN);
    let mask_threshold = simd.splat_f32s(0.5);
    let mut max_scores = min_value;
    for (&score, &mask) in f32::as_vectors::<S>(scores).0.iter().zip(f32::as_vectors::<S>(mask).0) {
        let masked_score = f32::select_less_than(simd, mask_threshold, mask, score, min_value);
        max_scores = simd.max_f32s(max_scores, masked_score);
    }
    let max_score = simd.reduce_max_f32s(max_scores);
    let chunks = scores.as_chunks::<16>().0.iter().zip(mask.as_chunks::<16>().0);
    for (potentials, (&scores, &mask)) in potentials.as_chunks_mut::<16>().0.iter_mut().zip(chunks)
    {
        for lane in 0..16 {
            potentials[lane] = compute_potential((scores[lane] - max_score) * scale) * mask[lane];
        }
    }
}

/// A fitted CRF, with its weights padded for SIMD inference.
pub struct Crf {
    feature_index: FeatureIndex,
    weights: AlignedBuffer<f32>,
    transition_scores: Transitions<f32>,
    transition_potentials: Transitions<f32>,
    /// 1 for each tag, and 0 in the padding.
    all_tags_mask: Vec<f32>,
}

/// The output of [`Crf::predict`].
pub struct CrfPrediction {
    /// The tag of each token on the Viterbi path.
    pub tags: Vec<u32>,
    /// The marginal probabilities, of shape `(n_tokens, n_tags)`. Empty unless `with_marginals`.
    pub marginals: Vec<f32>,
}

/// The scratch buffers of one thread.
#[derive(Default)]
struct Scratch {
    viterbi_lattice: Lattice<f32>,
    marginal_lattice: Lattice<f32>,
}

/// The slices of a [`CrfPrediction`] that belong to one block of sentences.
struct BlockOutput<'a> {
    tags: &'a mut [u32],
    marginals: &'a mut [f32],
}

impl Crf {
    /// Builds a model from `weights`, of shape `(feature_keys.len(), n_tags)`, and `transitions`,
    /// indexed by `[previous_tag, next_tag]`.
    pub fn new(
        feature_keys: &[u64],
        weights: &[f32],
        transitions: &[f32],
        n_tags: usize,
    ) -> Result<Self> {
        check_tag_count(n_tags)?;
        let n_features = feature_keys.len();
        ensure!(
            weights.len() == n_features * n_tags,
            "weights has {} elements, but expected shape ({n_features}, {n_tags})",
            weights.len()
        );
        ensure!(
            transitions.len() == n_tags * n_tags,
            "transitions has {} elements, but expected shape ({n_tags}, {n_tags})",
            transitions.len()
        );
        for weight in weights.iter().chain(transitions) {
            ensure!(
                weight.abs() < MAX_ABS_WEIGHT,
                "weights and transitions must have absolute values below {MAX_ABS_WEIGHT:e}, \
                 got {weight:e}"
            );
        }
        let max_score = transitions.iter().copied().fold(f32::MIN, f32::max);
        let get_score = |previous: usize, next: usize| transitions[previous * n_tags + next];
        let transition_scores = Transitions::new(n_tags, get_score)?;
        let transition_potentials = Transitions::new(n_tags, |previous, next| {
            compute_potential(get_score(previous, next) - max_score)
        })?;
        let stride = transition_scores.stride;
        let mut padded_weights =
            AlignedBuffer::zeroed(memory::checked_element_count(n_features + 1, stride)?)?;
        for (padded_row, row) in
            padded_weights.chunks_mut(stride).skip(1).zip(weights.chunks(n_tags))
        {
            padded_row[..n_tags].copy_from_slice(row);
        }
        Ok(Self {
            feature_index: FeatureIndex::from_keys(feature_keys)?,
            weights: padded_weights,
            transition_scores,
            transition_potentials,
            all_tags_mask: (0..stride).map(|tag| f32::from(tag < n_tags)).collect(),
        })
    }

    /// Returns the number of tags.
    pub fn n_tags(&self) -> usize {
        self.transition_scores.n_tags
    }

    /// Predicts the tags of `sentences`, whose vocabulary is `words`.
    pub fn predict(
        &self,
        context: &Context,
        sentences: Sentences,
        words: &[&[u8]],
        with_marginals: bool,
    ) -> Result<CrfPrediction> {
        let n_columns = if with_marginals { self.n_tags() } else { 0 };
        let mut tags = memory::zeroed(sentences.word_ids().len())?;
        let mut marginals = memory::zeroed(memory::checked_element_count(tags.len(), n_columns)?)?;
        let blocks = partition_sentences(sentences, self.n_tags())?;
        let token_counts =
            blocks.iter().map(|block| sentences.block_token_range(block.clone()).len());
        let tag_chunks = memory::split_by_lengths(&mut tags, token_counts.clone())?;
        let marginal_lengths = token_counts.map(|n_tokens| n_tokens * n_columns);
        let outputs = tag_chunks
            .into_iter()
            .zip(memory::split_by_lengths(&mut marginals, marginal_lengths)?)
            .map(|(tags, marginals)| BlockOutput { tags, marginals });
        context.set_progress_total(blocks.len());
        context.with_persistent_workers(|| {
            let features =
                TokenFeatures::from_index(context, sentences, words, &self.feature_index)?;
            let tasks = blocks.iter().cloned().zip(outputs);
            context.for_each_with(
                &mut context.create_scratch(),
                tasks,
                |scratch, (block, output)| {
                    context.advance_progress(1);
                    predict_block(context, self, &features, block, scratch, output)
                },
            )
        })?;
        Ok(CrfPrediction { tags, marginals })
    }
}

#[pulp::with_simd(predict_block = simd::arch())]
#[inline(always)]
fn predict_block_with<S: Simd>(
    simd: S,
    context: &Context<'_>,
    model: &Crf,
    features: &TokenFeatures<'_>,
    block: Range<usize>,
    scratch: &mut Scratch,
    output: BlockOutput<'_>,
) -> Result<()> {
    let Scratch { viterbi_lattice, marginal_lattice } = scratch;
    let BlockOutput { tags, marginals } = output;
    let Transitions { n_tags, stride, .. } = model.transition_scores;
    let block_start = features.sentences.token_range(block.start).start;
    for index in block {
        let sentence = features.sentences.get(index);
        let tokens = features.sentences.token_range(index);
        viterbi_lattice.resize(sentence.len(), stride)?;
        for (position, scores) in viterbi_lattice.emissions.chunks_exact_mut(stride).enumerate() {
            let rows = features.get_rows(sentence, tokens.start, position);
            sum_weight_rows(simd, &model.weights, &rows, scores);
        }
        if !marginals.is_empty() {
            marginal_lattice.resize(sentence.len(), stride)?;
            let score_rows = viterbi_lattice.emissions.chunks(stride);
            for (scores, potentials) in
                score_rows.zip(marginal_lattice.emissions.chunks_mut(stride))
            {
                compute_masked_potentials(simd, scores, 1.0, &model.all_tags_mask, potentials);
            }
            marginal_lattice.run_forward_backward(simd, context, &model.transition_potentials)?;
            let output_rows = marginals[(tokens.start - block_start) * n_tags..].chunks_mut(n_tags);
            for (padded_row, row) in marginal_lattice.marginals.chunks(stride).zip(output_rows) {
                row.copy_from_slice(&padded_row[..n_tags]);
            }
        }
        let path = &mut tags[tokens.start - block_start..tokens.end - block_start];
        viterbi_lattice.run_viterbi(simd, context, &model.transition_scores, path)?;
    }
    Ok(())
}
