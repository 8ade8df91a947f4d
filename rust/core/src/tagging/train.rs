//! CRF training with partial labels.
//!
//! The objective of a sentence `x` is the marginal log-likelihood `log Σ_{y ∈ A} p(y | x)`, where
//! `A` is the set of tag sequences that its allowed tags permit.
//!
//! Each ensemble member runs AdaGrad on its own permutation of the sentences, one sentence at a
//! time and with one learning rate per feature. The model is the mean of the members. Threads
//! therefore share no weights, whose transfer between cores would cost more than the update.
//!
//! Two forms of dropout replace a penalty term. Feature dropout removes any feature. Word dropout
//! removes all the features that are exclusive to a rare word, which trains the remaining features
//! to tag out-of-vocabulary words.
//!
//! Duchi, Hazan and Singer (2011), "Adaptive Subgradient Methods for Online Learning and Stochastic
//! Optimization".

use pulp::Simd;

use super::AllowedTags;
use super::crf::{compute_masked_potentials, compute_potential, sum_weight_rows};
use super::features::{N_FEATURES, TokenFeatures, ZERO_ROW};
use super::lattice::{Lattice, Transitions};
use crate::Result;
use crate::runtime::memory::{self, AlignedBuffer, TryGrow};
use crate::runtime::{Context, Random};
use crate::simd::semiring::{add_scaled_row, multiply_rows, sum_row};
use crate::simd::{self, Float};
use crate::text::Sentences;

/// The feature weights are not updated for a token whose gradient has a smaller squared norm.
const MIN_SQUARED_GRADIENT_NORM: f32 = 1e-3;
/// The initial value of AdaGrad's sums of squared gradients.
const INITIAL_ACCUMULATOR: f32 = 1.0;
/// The number of tokens between updates of the transitions, which take `n_tags²` exponentials.
const TRANSITION_UPDATE_INTERVAL: usize = 128;
/// The number of sentences between interrupt checks.
const BATCH_SIZE: usize = 16;
/// The number of precomputed feature dropout masks.
const N_DROPOUT_MASKS: usize = 4096;

/// The hyperparameters of [`fit_crf`].
#[derive(Clone, Copy)]
pub struct CrfSettings {
    /// The number of passes of each member over the sentences.
    pub n_epochs: usize,
    /// The number of models that are averaged.
    pub n_members: usize,
    /// The AdaGrad learning rate.
    pub learning_rate: f32,
    /// The probability that a feature is dropped.
    pub dropout: f32,
    /// A word is treated as unknown with probability `word_dropout / (word_dropout + frequency)`.
    pub word_dropout: f32,
    /// The seed for shuffling and dropout.
    pub seed: u64,
}

/// The parameters of a fitted CRF.
pub struct CrfParameters {
    /// The key of each feature.
    pub feature_keys: Vec<u64>,
    /// Shape `(feature_keys.len(), n_tags)`.
    pub weights: Vec<f32>,
    /// Shape `(n_tags, n_tags)`, indexed by `[previous_tag, next_tag]`.
    pub transitions: Vec<f32>,
}

/// The word dropout parameters of one word type.
#[derive(Clone, Copy)]
struct WordDropout {
    /// The dropout probability, in units of 2^-32.
    threshold: u32,
    /// The bit mask of the features that are dropped with the word.
    feature_mask: u32,
}

/// The read-only data that all members share.
struct TrainingSet<'a> {
    features: TokenFeatures<'a>,
    set_indices: &'a [u32],
    n_tags: usize,
    /// A padded row of 0 and 1 for each tag set, followed by one that allows all tags.
    tag_masks: AlignedBuffer<f32>,
    /// For each tag set, its tag if it has exactly one.
    singleton_tags: Vec<Option<u32>>,
    word_dropouts: Vec<WordDropout>,
    /// Bit masks of dropped features, from which one is sampled per token.
    dropout_masks: Vec<u32>,
    settings: CrfSettings,
}

/// The gradient statistics of the transitions since their last update.
struct TransitionStatistics {
    n_tokens: usize,
    /// The output of [`Lattice::accumulate_pair_sums`].
    pair_sums: AlignedBuffer<f32>,
    /// The counts of tag pairs in fully labelled sentences.
    observed_counts: Vec<f32>,
}

/// The training state of one ensemble member.
struct Member {
    weights: AlignedBuffer<f32>,
    /// AdaGrad's sum of squared gradient norms for each row of `weights`.
    accumulators: Vec<f32>,
    transitions: Vec<f32>,
    transition_accumulators: Vec<f32>,
    transition_potentials: Transitions<f32>,
    transition_statistics: TransitionStatistics,
    /// The lattice of all tag sequences.
    unconstrained: Lattice<f32>,
    /// The lattice of the allowed tag sequences.
    constrained: Lattice<f32>,
    /// The row indices of each token of the current sentence, after dropout.
    feature_rows: Vec<[u32; N_FEATURES]>,
    squared_gradient: AlignedBuffer<f32>,
    random: Random,
}

/// Fits a CRF. Each sentence is sampled in proportion to its `sample_weight`.
pub fn fit_crf(
    context: &Context,
    sentences: Sentences,
    words: &[&[u8]],
    allowed_tags: AllowedTags,
    sample_weight: &[f64],
    settings: CrfSettings,
) -> Result<CrfParameters> {
    allowed_tags.check_lengths(sentences, sample_weight)?;
    let (features, feature_keys) = TokenFeatures::from_training_set(context, sentences, words)?;
    let n_rows = feature_keys.len() + 1;
    let training_set = TrainingSet::new(features, n_rows, allowed_tags, settings)?;
    context
        .set_progress_total(settings.n_members.saturating_mul(settings.n_epochs) * sentences.len());
    let members = context.map(0..settings.n_members, |member_index| {
        let random = Random::from_stream(settings.seed, 1 + member_index as u64);
        let mut member = Member::new(n_rows, allowed_tags.n_tags, random)?;
        for _ in 0..settings.n_epochs {
            for batch in sample_epoch(sample_weight, &mut member.random)?.chunks(BATCH_SIZE) {
                context.check_interrupt()?;
                train_batch(context, &training_set, &mut member, batch)?;
                context.advance_progress(batch.len());
            }
        }
        member.update_transitions(settings.learning_rate);
        Ok(member)
    })?;
    average_members(&members, &feature_keys, allowed_tags.n_tags)
}

/// Returns `sample_weight.len()` shuffled sentence indices, drawn by systematic resampling: the
/// count of each index differs from its expectation by less than 1.
fn sample_epoch(sample_weight: &[f64], random: &mut Random) -> Result<Vec<u32>> {
    let mean_weight = sample_weight.iter().sum::<f64>() / sample_weight.len() as f64;
    let mut indices = memory::with_capacity(sample_weight.len() + 1)?;
    let mut remainder = random.next_f64();
    for (index, weight) in sample_weight.iter().enumerate() {
        remainder += weight / mean_weight;
        for _ in 0..remainder as usize {
            indices.try_push(index as u32)?;
        }
        remainder = remainder.fract();
    }
    random.shuffle(&mut indices);
    Ok(indices)
}

/// Averages the parameters of `members`, omitting the features that no member has updated.
fn average_members(
    members: &[Member],
    feature_keys: &[u64],
    n_tags: usize,
) -> Result<CrfParameters> {
    let member_weight = 1.0 / members.len() as f32;
    let stride = n_tags.next_multiple_of(f32::PER_CACHE_LINE);
    let is_updated = |row: &usize| members.iter().any(|member| member.accumulators[*row] > 0.0);
    let mut updated_rows = memory::with_capacity(feature_keys.len())?;
    updated_rows.extend((1..=feature_keys.len()).filter(is_updated));
    let mut weights =
        memory::zeroed::<f32>(memory::checked_element_count(updated_rows.len(), n_tags)?)?;
    let mut transitions = memory::zeroed::<f32>(n_tags * n_tags)?;
    let add_to_means = |means: &mut [f32], values: &[f32]| {
        means.iter_mut().zip(values).for_each(|(mean, value)| *mean += member_weight * value);
    };
    for member in members {
        for (row, means) in updated_rows.iter().zip(weights.chunks_mut(n_tags)) {
            add_to_means(means, &member.weights[row * stride..]);
        }
        add_to_means(&mut transitions, &member.transitions);
    }
    let feature_keys = memory::collect(updated_rows.iter().map(|row| feature_keys[row - 1]))?;
    Ok(CrfParameters { feature_keys, weights, transitions })
}

impl<'a> TrainingSet<'a> {
    fn new(
        features: TokenFeatures<'a>,
        n_rows: usize,
        allowed_tags: AllowedTags<'a>,
        settings: CrfSettings,
    ) -> Result<Self> {
        let AllowedTags { set_indices, tag_sets, n_tags } = allowed_tags;
        let stride = n_tags.next_multiple_of(f32::PER_CACHE_LINE);
        let n_masks = tag_sets.len() / n_tags + 1;
        let mut tag_masks = AlignedBuffer::zeroed(memory::checked_element_count(n_masks, stride)?)?;
        for (set_index, mask) in tag_masks.chunks_mut(stride).enumerate() {
            for (tag, element) in mask[..n_tags].iter_mut().enumerate() {
                *element = f32::from(*tag_sets.get(set_index * n_tags + tag).unwrap_or(&true));
            }
        }
        let singleton_tags = memory::collect(tag_sets.chunks(n_tags).map(|tag_set| {
            let mut tags = (0..n_tags as u32).filter(|&tag| tag_set[tag as usize]);
            tags.next().filter(|_| tags.next().is_none())
        }))?;
        let word_statistics = features.compute_word_statistics(n_rows)?;
        let word_dropouts = memory::collect(word_statistics.iter().map(|word| {
            let probability =
                settings.word_dropout / (settings.word_dropout + word.frequency as f32);
            WordDropout {
                threshold: (probability * u32::MAX as f32) as u32,
                feature_mask: word.exclusive_features,
            }
        }))?;
        let mut random = Random::from_stream(settings.seed, 0);
        let mut sample_bit = || u32::from(random.next_f64() < settings.dropout.into());
        let dropout_masks = (0..N_DROPOUT_MASKS)
            .map(|_| (0..N_FEATURES).fold(0, |mask, _| mask << 1 | sample_bit()))
            .collect();
        Ok(Self {
            features,
            set_indices,
            n_tags,
            tag_masks,
            singleton_tags,
            word_dropouts,
            dropout_masks,
            settings,
        })
    }
}

impl Member {
    fn new(n_rows: usize, n_tags: usize, random: Random) -> Result<Self> {
        let transition_potentials = Transitions::new(n_tags, |_, _| 1.0)?;
        let stride = transition_potentials.stride;
        let n_tag_pairs = n_tags * n_tags;
        Ok(Self {
            weights: AlignedBuffer::zeroed(memory::checked_element_count(n_rows, stride)?)?,
            accumulators: memory::zeroed(n_rows)?,
            transitions: memory::zeroed(n_tag_pairs)?,
            transition_accumulators: memory::zeroed(n_tag_pairs)?,
            transition_potentials,
            transition_statistics: TransitionStatistics {
                n_tokens: 0,
                pair_sums: AlignedBuffer::zeroed(n_tags * stride)?,
                observed_counts: memory::zeroed(n_tag_pairs)?,
            },
            unconstrained: Lattice::default(),
            constrained: Lattice::default(),
            feature_rows: Vec::new(),
            squared_gradient: AlignedBuffer::zeroed(stride)?,
            random,
        })
    }

    /// Applies an AdaGrad step to the transitions, and resets `transition_statistics`.
    #[inline(always)]
    fn update_transitions(&mut self, learning_rate: f32) {
        let Transitions { n_tags, stride, .. } = self.transition_potentials;
        let TransitionStatistics { n_tokens, pair_sums, observed_counts } =
            &mut self.transition_statistics;
        for previous_tag in 0..n_tags {
            let padded_start = previous_tag * stride;
            let row = previous_tag * n_tags..(previous_tag + 1) * n_tags;
            let potentials = &self.transition_potentials.matrix[padded_start..];
            let statistics = potentials
                .iter()
                .zip(&pair_sums[padded_start..])
                .zip(&observed_counts[row.clone()]);
            let parameters = self.transitions[row.clone()]
                .iter_mut()
                .zip(&mut self.transition_accumulators[row]);
            for ((score, accumulator), ((potential, pair_sum), observed_count)) in
                parameters.zip(statistics)
            {
                let gradient = potential * pair_sum - observed_count;
                *accumulator += gradient * gradient;
                *score -= learning_rate * gradient / (INITIAL_ACCUMULATOR + *accumulator).sqrt();
            }
        }
        *n_tokens = 0;
        pair_sums.fill(0.0);
        observed_counts.fill(0.0);
        let max_score = self.transitions.iter().copied().fold(f32::MIN, f32::max);
        self.transition_potentials.set_values(|previous, next| {
            compute_potential(self.transitions[previous * n_tags + next] - max_score)
        });
    }

    /// Computes the gradient of one sentence. That of each token's scores is stored in
    /// `unconstrained.marginals`, and that of the transitions is added to `transition_statistics`.
    #[inline(always)]
    fn compute_gradient<S: Simd>(
        &mut self,
        simd: S,
        context: &Context,
        training_set: &TrainingSet,
        set_indices: &[u32],
    ) -> Result<()> {
        let Self { unconstrained, constrained, transition_statistics: statistics, .. } = self;
        let stride = self.transition_potentials.stride;
        let dropout_scale = 1.0 / (1.0 - training_set.settings.dropout);
        let get_mask = |set_index: usize| &training_set.tag_masks[set_index * stride..][..stride];
        let get_singleton_tag = |&set_index: &u32| training_set.singleton_tags[set_index as usize];
        let is_fully_labelled =
            set_indices.iter().all(|set_index| get_singleton_tag(set_index).is_some());
        unconstrained.resize(set_indices.len(), stride)?;
        constrained.resize(set_indices.len(), stride)?;
        // `constrained.marginals` is the buffer for the scores until forward-backward runs.
        for (position, rows) in self.feature_rows.iter().enumerate() {
            let scores = &mut constrained.marginals[position * stride..][..stride];
            sum_weight_rows(simd, &self.weights, rows, scores);
        }
        for (position, scores) in constrained.marginals.chunks_exact(stride).enumerate() {
            let row = position * stride..(position + 1) * stride;
            let all_tags_mask = get_mask(training_set.singleton_tags.len());
            let potentials = &mut unconstrained.emissions[row.clone()];
            compute_masked_potentials(simd, scores, dropout_scale, all_tags_mask, potentials);
            if !is_fully_labelled {
                let allowed_mask = get_mask(set_indices[position] as usize);
                let potentials = &mut constrained.emissions[row];
                compute_masked_potentials(simd, scores, dropout_scale, allowed_mask, potentials);
            }
        }
        unconstrained.run_forward_backward(simd, context, &self.transition_potentials)?;
        unconstrained.accumulate_pair_sums(simd, context, 1.0, &mut statistics.pair_sums)?;
        if is_fully_labelled {
            let mut previous_tag = None;
            for (position, tag) in set_indices.iter().filter_map(get_singleton_tag).enumerate() {
                let tag = tag as usize;
                unconstrained.marginals[position * stride + tag] -= 1.0;
                if let Some(previous_tag) = previous_tag.replace(tag) {
                    statistics.observed_counts[previous_tag * training_set.n_tags + tag] += 1.0;
                }
            }
        } else {
            constrained.run_forward_backward(simd, context, &self.transition_potentials)?;
            constrained.accumulate_pair_sums(simd, context, -1.0, &mut statistics.pair_sums)?;
            add_scaled_row(simd, &constrained.marginals, -1.0, &mut unconstrained.marginals);
        }
        statistics.n_tokens += set_indices.len();
        Ok(())
    }

    /// Applies an AdaGrad step to the feature weights of each token.
    #[inline(always)]
    fn update_weights<S: Simd>(&mut self, simd: S, learning_rate: f32) {
        let stride = self.transition_potentials.stride;
        let weights = &mut *self.weights;
        let gradients = self.unconstrained.marginals.chunks_exact(stride);
        for (rows, gradient) in self.feature_rows.iter().zip(gradients) {
            multiply_rows(simd, gradient, gradient, 1.0, &mut self.squared_gradient);
            let squared_norm = sum_row(simd, &self.squared_gradient);
            if squared_norm < MIN_SQUARED_GRADIENT_NORM {
                continue;
            }
            // Contains the updated accumulators first, which are converted to step sizes in place.
            let mut step_sizes = [0.0; N_FEATURES.next_multiple_of(16)];
            for (accumulator, &row) in step_sizes.iter_mut().zip(rows) {
                *accumulator = self.accumulators[row as usize] + squared_norm;
            }
            for (accumulator, &row) in step_sizes.iter().zip(rows) {
                self.accumulators[row as usize] = *accumulator;
            }
            for step_size in &mut step_sizes {
                *step_size = -learning_rate / (INITIAL_ACCUMULATOR + *step_size).sqrt();
            }
            for (&step_size, &row) in step_sizes.iter().zip(rows) {
                let weight_row = &mut weights[row as usize * stride..][..stride];
                add_scaled_row(simd, gradient, step_size, weight_row);
            }
        }
        // Resetting `ZERO_ROW` is faster than a branch per feature.
        weights[ZERO_ROW as usize * stride..][..stride].fill(0.0);
    }
}

#[pulp::with_simd(train_batch = simd::arch())]
#[inline(always)]
fn train_batch_with<S: Simd>(
    simd: S,
    context: &Context<'_>,
    training_set: &TrainingSet<'_>,
    member: &mut Member,
    batch: &[u32],
) -> Result<()> {
    let TrainingSet { features, word_dropouts, dropout_masks, .. } = training_set;
    let sentences = features.sentences;
    let learning_rate = training_set.settings.learning_rate;
    for &index in batch {
        let sentence = sentences.get(index as usize);
        let tokens = sentences.token_range(index as usize);
        member.feature_rows.clear();
        for (position, &word) in sentence.iter().enumerate() {
            let WordDropout { threshold, feature_mask } = word_dropouts[word as usize];
            let mut dropout_mask = dropout_masks[member.random.next_index(dropout_masks.len())];
            dropout_mask |= if member.random.next_u32() < threshold { feature_mask } else { 0 };
            let mut rows = features.get_rows(sentence, tokens.start, position);
            for (feature, row) in rows.iter_mut().enumerate() {
                *row = if dropout_mask >> feature & 1 == 1 { ZERO_ROW } else { *row };
            }
            member.feature_rows.try_push(rows)?;
        }
        member.compute_gradient(simd, context, training_set, &training_set.set_indices[tokens])?;
        member.update_weights(simd, learning_rate);
        if member.transition_statistics.n_tokens >= TRANSITION_UPDATE_INTERVAL {
            member.update_transitions(learning_rate);
        }
    }
    Ok(())
}
