//! EM training of the aligner.
//!
//! The E-step alternates between two parallel phases. The first is partitioned by sentence pair and
//! computes link posteriors. The second is partitioned by source word and accumulates them. Each
//! count is therefore summed by one thread in corpus order, for any number of threads.

use std::ops::Range;

use pulp::Simd;

use super::cooccurrence::CooccurrenceIndex;
use super::posterior::{
    ExpectedCounts, InferenceInput, Parameters, Posteriors, WordParameters, compute_word_parameters,
};
use super::transitions::{JumpStatistics, N_JUMP_WEIGHTS, estimate_jump_weights};
use super::{AlignerSettings, Bitext, ModelType, OwnedModel, SOURCE, TARGET};
use crate::Result;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::{self, math, prefetch};

/// The number of blocks per thread between accumulation phases. Their results should fit in cache.
const BLOCKS_PER_THREAD: usize = 12;
/// The number of Model 1 iterations that initialize the HMM. More would overfit rare words, which
/// the HMM iterations cannot correct.
const N_WARMUP_ITERATIONS: usize = 3;
/// A word pair is pruned from the model unless one of its counts exceeds this.
const PRUNING_THRESHOLD: f32 = 1e-4;
/// The number of counts per task in the M-step.
const M_STEP_CHUNK_SIZE: usize = 1 << 16;

/// The sufficient statistics of one block of sentence pairs.
struct BlockStatistics {
    block: Range<usize>,
    counts: ExpectedCounts,
    jump_statistics: [JumpStatistics; 2],
    log_likelihoods: [f64; 2],
}

/// The sufficient statistics of the corpus, except for the word pair counts.
struct CorpusStatistics {
    word_totals: [Vec<[f64; 2]>; 2],
    jump_statistics: [JumpStatistics; 2],
    log_likelihoods: [f64; 2],
}

/// Runs `n_iter` EM iterations, preceded by the Model 1 warm-up if the model is the HMM.
///
/// Returns the model, and the log-likelihoods of both directions before each iteration.
pub fn fit_aligner(
    context: &Context,
    bitext: Bitext,
    settings: AlignerSettings,
    n_iter: usize,
) -> Result<(OwnedModel, Vec<[f64; 2]>)> {
    let n_sentences = bitext.sentences[SOURCE].len();
    let cooccurrences = CooccurrenceIndex::new(context, bitext, 0..n_sentences, &settings)?;
    let blocks = cooccurrences.partition_sentences()?;
    let create_uniform_parameters = |language: usize| {
        let n_words = bitext.sentences[language].n_words();
        let scale = 1.0 / bitext.sentences[1 - language].n_words() as f32;
        let null_emission = 1.0 / n_words as f32;
        memory::collect((0..n_words).map(|_| WordParameters { scale, null_emission }))
    };
    let mut parameters = Parameters {
        settings: AlignerSettings { alpha: 1.0, identical_word_count: 0.0, ..settings },
        pair_counts: memory::zeroed(cooccurrences.target_ids.len() * settings.counts_per_pair())?,
        word_parameters: [create_uniform_parameters(SOURCE)?, create_uniform_parameters(TARGET)?],
        jump_weights: std::array::from_fn(|_| vec![1.0; N_JUMP_WEIGHTS]),
    };
    let mut expected_counts = memory::zeroed::<f64>(parameters.pair_counts.len())?;
    let n_warmup = if settings.model_type == ModelType::Hmm { N_WARMUP_ITERATIONS } else { 0 };
    let mut word_totals = [Vec::new(), Vec::new()];
    let mut log_likelihoods = Vec::new();
    context.set_progress_total(blocks.len().saturating_mul(n_warmup + n_iter));
    for iteration in 0..n_warmup + n_iter {
        parameters.settings.model_type =
            if iteration < n_warmup { ModelType::Ibm1 } else { settings.model_type };
        let input =
            InferenceInput { bitext, cooccurrences: &cooccurrences, parameters: &parameters };
        let statistics = context.with_persistent_workers(|| {
            run_e_step(context, input, &blocks, &mut expected_counts)
        })?;
        log_likelihoods.try_push(statistics.log_likelihoods)?;
        let chunks = expected_counts
            .chunks_mut(M_STEP_CHUNK_SIZE)
            .zip(parameters.pair_counts.chunks_mut(M_STEP_CHUNK_SIZE));
        context.for_each(chunks, |(expected_counts, pair_counts)| {
            for (expected_count, pair_count) in expected_counts.iter_mut().zip(pair_counts) {
                *pair_count = math::flush_to_zero(std::mem::take(expected_count) as f32);
            }
            Ok(())
        })?;
        for (totals, sums) in word_totals.iter_mut().zip(&statistics.word_totals) {
            *totals = memory::collect(sums.as_flattened().iter().map(|&sum| sum as f32))?;
        }
        let totals = word_totals.each_ref().map(Vec::as_slice);
        parameters.word_parameters =
            compute_word_parameters(bitext, &settings, totals, |_, word| word as u32)?;
        if parameters.settings.model_type == ModelType::Hmm {
            parameters.jump_weights =
                statistics.jump_statistics.each_ref().map(estimate_jump_weights);
        }
        parameters.settings = settings;
    }
    memory::release(expected_counts);
    Ok((build_pruned_model(&cooccurrences, parameters, word_totals)?, log_likelihoods))
}

fn build_pruned_model(
    cooccurrences: &CooccurrenceIndex,
    parameters: Parameters,
    word_totals: [Vec<f32>; 2],
) -> Result<OwnedModel> {
    let mut row_offsets = vec![0];
    let mut target_ids = Vec::new();
    let mut pair_counts = Vec::new();
    let counts_per_pair = parameters.settings.counts_per_pair();
    for row_bounds in cooccurrences.row_offsets.windows(2) {
        for entry in row_bounds[0]..row_bounds[1] {
            let counts = &parameters.pair_counts[entry * counts_per_pair..][..counts_per_pair];
            if counts.iter().any(|&count| count > PRUNING_THRESHOLD) {
                target_ids.try_push(cooccurrences.target_ids[entry])?;
                pair_counts.try_extend(counts)?;
            }
        }
        row_offsets.try_push(target_ids.len())?;
    }
    let jump_weights = parameters.jump_weights;
    Ok(OwnedModel { row_offsets, target_ids, pair_counts, word_totals, jump_weights })
}

/// Adds the expected word pair counts to `pair_counts`, and returns the other statistics.
fn run_e_step(
    context: &Context,
    input: InferenceInput,
    blocks: &[Range<usize>],
    pair_counts: &mut [f64],
) -> Result<CorpusStatistics> {
    let InferenceInput { bitext, cooccurrences, parameters } = input;
    let mut corpus_statistics = CorpusStatistics {
        word_totals: [
            memory::zeroed(bitext.sentences[SOURCE].n_words())?,
            memory::zeroed(bitext.sentences[TARGET].n_words())?,
        ],
        jump_statistics: [[[0.0; 2]; N_JUMP_WEIGHTS]; 2],
        log_likelihoods: [0.0; 2],
    };
    let mut scratch = context.create_scratch::<Posteriors>();
    for batch in blocks.chunks(BLOCKS_PER_THREAD * context.n_threads()) {
        let batch_statistics =
            context.map_with(&mut scratch, batch.iter(), |posteriors, block| {
                compute_block_statistics(context, input, block.clone(), posteriors)
            })?;
        let shard_counts =
            cooccurrences.split_by_shard(pair_counts, parameters.settings.counts_per_pair())?;
        context.for_each(cooccurrences.shards.iter().zip(shard_counts), |(words, counts)| {
            for statistics in &batch_statistics {
                accumulate_pair_counts(input, statistics, words, counts);
            }
            Ok(())
        })?;
        batch_statistics
            .iter()
            .for_each(|statistics| corpus_statistics.add_block(input, statistics));
        context.advance_progress(batch.len());
    }
    Ok(corpus_statistics)
}

/// Adds the link counts of one block to `shard_counts`, the rows of the source word ids in `words`.
fn accumulate_pair_counts(
    input: InferenceInput,
    statistics: &BlockStatistics,
    words: &Range<usize>,
    shard_counts: &mut [f64],
) {
    let cooccurrences = input.cooccurrences;
    let counts_per_pair = input.parameters.settings.counts_per_pair();
    let shard_start = cooccurrences.row_offsets[words.start];
    let get_row_start =
        |word: u32| (cooccurrences.row_offsets[word as usize] - shard_start) * counts_per_pair;
    let mut remaining_counts = &statistics.counts.link_counts[..];
    for index in statistics.block.clone() {
        let sentence_entries = cooccurrences.get_entry_offsets(index);
        if sentence_entries.is_empty() {
            continue;
        }
        let [source, target] = input.get_pair(index);
        let sentence_counts = remaining_counts
            .split_off(..sentence_entries.len() * counts_per_pair)
            .expect("link_counts has counts_per_pair elements per token pair");
        let rows = sentence_entries
            .chunks_exact(target.len())
            .zip(sentence_counts.chunks(target.len() * counts_per_pair));
        let tokens = source.iter().zip(rows).filter(|&(&word, _)| words.contains(&(word as usize)));
        for (&word, (entry_offsets, _)) in tokens.clone() {
            let row = shard_counts.as_ptr().wrapping_add(get_row_start(word));
            for &offset in entry_offsets {
                prefetch(row.wrapping_add(offset as usize * counts_per_pair));
            }
        }
        for (&word, (entry_offsets, token_counts)) in tokens {
            let row = &mut shard_counts[get_row_start(word)..];
            for (direction, link_counts) in token_counts.chunks_exact(target.len()).enumerate() {
                for (&offset, &count) in entry_offsets.iter().zip(link_counts) {
                    row[offset as usize * counts_per_pair + direction] += f64::from(count);
                }
            }
        }
    }
}

impl CorpusStatistics {
    fn add_block(&mut self, input: InferenceInput, statistics: &BlockStatistics) {
        for language in [SOURCE, TARGET] {
            let words = statistics.block.clone().flat_map(|index| input.get_pair(index)[language]);
            let token_totals = &statistics.counts.token_totals[language];
            for (&word, &[generated_count, null_count]) in words.zip(token_totals) {
                let [generated_total, null_total] = &mut self.word_totals[language][word as usize];
                *generated_total += f64::from(generated_count);
                *null_total += f64::from(null_count);
            }
        }
        for direction in 0..2 {
            let sums = self.jump_statistics[direction].as_flattened_mut();
            let values = statistics.jump_statistics[direction].as_flattened();
            sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
            self.log_likelihoods[direction] += statistics.log_likelihoods[direction];
        }
    }
}

#[pulp::with_simd(compute_block_statistics = simd::arch())]
#[inline(always)]
fn compute_block_statistics_with<S: Simd>(
    simd: S,
    context: &Context<'_>,
    input: InferenceInput<'_>,
    block: Range<usize>,
    posteriors: &mut Posteriors,
) -> Result<BlockStatistics> {
    let settings = &input.parameters.settings;
    let count_token_pairs = |index: usize| input.cooccurrences.get_entry_offsets(index).len();
    let n_token_pairs: usize = block.clone().map(count_token_pairs).sum();
    let mut statistics = BlockStatistics {
        block: block.clone(),
        counts: ExpectedCounts {
            link_counts: memory::with_capacity(n_token_pairs * settings.counts_per_pair())?,
            token_totals: [Vec::new(), Vec::new()],
        },
        jump_statistics: [[[0.0; 2]; N_JUMP_WEIGHTS]; 2],
        log_likelihoods: [0.0; 2],
    };
    for index in block {
        if count_token_pairs(index) == 0 {
            continue;
        }
        let jump_statistics = Some(&mut statistics.jump_statistics);
        let log_likelihoods =
            posteriors.infer_links(simd, context, input, index, jump_statistics)?;
        for (sum, log_likelihood) in statistics.log_likelihoods.iter_mut().zip(log_likelihoods) {
            *sum += log_likelihood;
        }
        posteriors.append_expected_counts(simd, settings.agreement, &mut statistics.counts)?;
    }
    Ok(statistics)
}
