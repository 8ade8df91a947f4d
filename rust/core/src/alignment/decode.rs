//! Decoding: predicts the links of arbitrary sentence pairs with a fitted model.

use std::ops::Range;

use pulp::Simd;

use super::cooccurrence::CooccurrenceIndex;
use super::posterior::{InferenceInput, Parameters, Posteriors, compute_word_parameters};
use super::symmetrize::{Link, Symmetrization, symmetrize_links};
use super::transitions::N_JUMP_WEIGHTS;
use super::{
    AlignerSettings, Bitext, FORWARD, ModelView, REVERSE, SOURCE, TARGET, UNKNOWN_WORD,
    check_id_map,
};
use crate::error::describe_offsets;
use crate::runtime::memory::{self, TryGrow};
use crate::runtime::{Context, partition_by_cost};
use crate::{Result, ensure, simd};

/// The number of token pairs that are indexed at a time, which bounds the memory use.
const TOKEN_PAIRS_PER_CHUNK: usize = 1 << 24;
/// The valid range of an expected count.
const COUNT_RANGE: Range<f32> = 0.0..1e15;
/// The minimum of a valid jump weight. The maximum is 1.
const MIN_JUMP_WEIGHT: f32 = 1e-10;

/// The rule that selects links from their posterior probabilities.
#[derive(Clone, Copy)]
pub enum Decoding {
    /// Selects each link for which the geometric mean of both posteriors is at least this value.
    Threshold(f32),
    /// Selects the most probable link of each token in each direction, unless the null word is more
    /// probable, and symmetrizes the two sets.
    Symmetrized(Symmetrization),
}

/// The concatenated links of several sentence pairs.
#[derive(Default)]
pub struct Links {
    /// The source and the target position of each link.
    pub positions: Vec<Link>,
    /// The forward and the reverse posterior of each link.
    pub probabilities: Vec<[f32; 2]>,
    /// The number of links of each sentence pair.
    pub link_counts: Vec<u32>,
}

/// Predicts the links of each sentence pair.
///
/// For each language, `id_maps` maps a word id of `bitext` to that of `model`, or to
/// [`UNKNOWN_WORD`].
pub fn align_bitext(
    context: &Context,
    bitext: Bitext,
    model: &ModelView,
    id_maps: [&[u32]; 2],
    settings: AlignerSettings,
    decoding: Decoding,
) -> Result<Links> {
    let counts_per_pair = settings.counts_per_pair();
    check_model(model, counts_per_pair)?;
    for (language, name) in [(SOURCE, "source_id_map"), (TARGET, "target_id_map")] {
        let n_words = bitext.sentences[language].n_words();
        check_id_map(name, id_maps[language], n_words, model.word_totals[language].len() / 2)?;
    }
    let get_model_id = |language: usize, word: usize| id_maps[language][word];
    let mut parameters = Parameters {
        settings,
        pair_counts: Vec::new(),
        word_parameters: compute_word_parameters(
            bitext,
            &settings,
            model.word_totals,
            get_model_id,
        )?,
        jump_weights: model.jump_weights.map(<[f32]>::to_vec),
    };
    let mut links = Links::default();
    let n_sentences = bitext.sentences[SOURCE].len();
    context.set_progress_total(n_sentences);
    let costs = (0..n_sentences).map(|index| bitext.count_token_pairs(index, &settings));
    for chunk in partition_by_cost(costs, TOKEN_PAIRS_PER_CHUNK)? {
        let cooccurrences = CooccurrenceIndex::new(context, bitext, chunk, &settings)?;
        parameters.pair_counts =
            lookup_pair_counts(context, &cooccurrences, model, id_maps, counts_per_pair)?;
        let input =
            InferenceInput { bitext, cooccurrences: &cooccurrences, parameters: &parameters };
        let blocks = cooccurrences.partition_sentences()?.into_iter();
        let links_by_block =
            context.map_with(&mut context.create_scratch(), blocks, |posteriors, block| {
                context.advance_progress(block.len());
                decode_block(context, input, block, decoding, posteriors)
            })?;
        for block_links in links_by_block {
            links.positions.try_extend(&block_links.positions)?;
            links.probabilities.try_extend(&block_links.probabilities)?;
            links.link_counts.try_extend(&block_links.link_counts)?;
        }
    }
    Ok(links)
}

fn check_model(model: &ModelView, counts_per_pair: usize) -> Result<()> {
    let [n_source_words, n_target_words] = model.word_totals.map(|totals| totals.len() / 2);
    let n_word_pairs = model.target_ids.len();
    for weights in model.jump_weights {
        ensure!(
            weights.len() == N_JUMP_WEIGHTS,
            "jump_weights has {} columns, but expected {N_JUMP_WEIGHTS}",
            weights.len()
        );
        for weight in weights {
            ensure!(
                (MIN_JUMP_WEIGHT..=1.0).contains(weight),
                "jump_weights must be between {MIN_JUMP_WEIGHT:e} and 1, got {weight:?}"
            );
        }
    }
    ensure!(
        model.row_offsets.len() == n_source_words + 1,
        "row_offsets has length {}, but expected n_source_words + 1 = {}",
        model.row_offsets.len(),
        n_source_words + 1
    );
    ensure!(
        model.row_offsets.is_sorted() && model.row_offsets[n_source_words] == n_word_pairs,
        "row_offsets must be non-decreasing and end with len(target_ids)={n_word_pairs}, but got \
         {}",
        describe_offsets(model.row_offsets)
    );
    for &target_id in model.target_ids {
        ensure!(
            (target_id as usize) < n_target_words,
            "target_ids contains {target_id}, but n_target_words={n_target_words}"
        );
    }
    ensure!(
        model.pair_counts.len() == n_word_pairs * counts_per_pair,
        "pair_counts has {} elements, but expected shape ({n_word_pairs}, {counts_per_pair})",
        model.pair_counts.len()
    );
    for (name, counts) in [
        ("pair_counts", model.pair_counts),
        ("source_totals", model.word_totals[SOURCE]),
        ("target_totals", model.word_totals[TARGET]),
    ] {
        for count in counts {
            ensure!(
                COUNT_RANGE.contains(count),
                "{name} must be non-negative and below {:e}, got {count:?}",
                COUNT_RANGE.end
            );
        }
    }
    Ok(())
}

/// Returns the counts of `model` for the word pairs of `cooccurrences`, with zero for unknown
/// pairs.
fn lookup_pair_counts(
    context: &Context,
    cooccurrences: &CooccurrenceIndex,
    model: &ModelView,
    id_maps: [&[u32]; 2],
    counts_per_pair: usize,
) -> Result<Vec<f32>> {
    let [source_id_map, target_id_map] = id_maps;
    let mut pair_counts = memory::zeroed::<f32>(cooccurrences.target_ids.len() * counts_per_pair)?;
    let shard_counts = cooccurrences.split_by_shard(&mut pair_counts, counts_per_pair)?;
    context.for_each_with(
        &mut context.create_scratch(),
        cooccurrences.shards.iter().zip(shard_counts),
        |dense_row: &mut Vec<f32>, (words, counts)| {
            dense_row.try_grow_to(model.word_totals[TARGET].len() / 2 * counts_per_pair)?;
            let shard_start = cooccurrences.row_offsets[words.start];
            let get_dense_offset =
                |entry: usize| model.target_ids[entry] as usize * counts_per_pair;
            for word in words.clone().filter(|&word| source_id_map[word] != UNKNOWN_WORD) {
                let source_id = source_id_map[word] as usize;
                let entries = cooccurrences.get_entry_range(word..word + 1);
                if entries.is_empty() {
                    continue;
                }
                let model_entries = model.row_offsets[source_id]..model.row_offsets[source_id + 1];
                for entry in model_entries.clone() {
                    for direction in 0..counts_per_pair {
                        dense_row[get_dense_offset(entry) + direction] =
                            model.pair_counts[entry * counts_per_pair + direction];
                    }
                }
                for direction in 0..counts_per_pair {
                    for entry in entries.clone() {
                        // The offset of `UNKNOWN_WORD` is out of bounds, so its count is zero.
                        let target_id = target_id_map[cooccurrences.target_ids[entry] as usize];
                        let dense_offset = target_id as usize * counts_per_pair + direction;
                        counts[(entry - shard_start) * counts_per_pair + direction] =
                            dense_row.get(dense_offset).copied().unwrap_or(0.0);
                    }
                }
                for entry in model_entries {
                    dense_row[get_dense_offset(entry)..][..counts_per_pair].fill(0.0);
                }
            }
            Ok(())
        },
    )?;
    Ok(pair_counts)
}

/// Returns the most probable link of each generated token, unless the null word is more probable.
fn find_best_links(posteriors: &Posteriors, direction: usize) -> Vec<Link> {
    let lattice = &posteriors.lattices[direction];
    let find_best_link =
        |(token, row): (usize, &[f32])| {
            let row = &row[..lattice.n_states];
            let best_state = (0..row.len()).fold(0, |best_state, state| {
                if row[state] > row[best_state] { state } else { best_state }
            });
            let link = if direction == FORWARD { [best_state, token] } else { [token, best_state] };
            let null_posterior = 1.0 - row.iter().sum::<f32>();
            (row[best_state] > null_posterior).then_some(link.map(|position| position as u32))
        };
    lattice.probabilities.chunks(lattice.stride).enumerate().filter_map(find_best_link).collect()
}

#[pulp::with_simd(decode_block = simd::arch())]
#[inline(always)]
fn decode_block_with<S: Simd>(
    simd: S,
    context: &Context<'_>,
    input: InferenceInput<'_>,
    block: Range<usize>,
    decoding: Decoding,
    posteriors: &mut Posteriors,
) -> Result<Links> {
    let mut links = Links::default();
    for index in block {
        let [source_length, target_length] = input.get_pair(index).map(<[u32]>::len);
        let start = links.positions.len();
        if source_length > 0 {
            posteriors.infer_links(simd, context, input, index, None)?;
        }
        match decoding {
            Decoding::Threshold(threshold) => {
                for i in 0..source_length {
                    for j in 0..target_length {
                        let [forward, reverse] = posteriors.get_link_posteriors(i, j);
                        if forward * reverse >= threshold * threshold {
                            links.positions.try_push([i as u32, j as u32])?;
                        }
                    }
                }
            }
            Decoding::Symmetrized(method) if source_length > 0 => {
                let forward = find_best_links(posteriors, FORWARD);
                let reverse = find_best_links(posteriors, REVERSE);
                links.positions.try_extend(&symmetrize_links(&forward, &reverse, method))?;
            }
            Decoding::Symmetrized(_) => {}
        }
        for &[i, j] in &links.positions[start..] {
            links.probabilities.try_push(posteriors.get_link_posteriors(i as usize, j as usize))?;
        }
        links.link_counts.try_push((links.positions.len() - start) as u32)?;
    }
    Ok(links)
}
