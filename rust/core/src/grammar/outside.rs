//! The E-step of the inside-outside algorithm.
//!
//! The expected count of a rule is the sum over spans and splits of `outside(parent) * probability
//! * inside(left) * inside(right) / likelihood`. The emission probabilities of each token are
//! scaled, which multiplies all trees of a sentence by one factor and keeps the chart in the range
//! of `f64`.
//!
//! Lari and Young (1990), "The Estimation of Stochastic Context-Free Grammars Using the
//! Inside-Outside Algorithm".

use std::ops::Range;

use pulp::Simd;

use super::chart::{Chart, get_lane_count, load_vector};
use super::rules::Grammar;
use super::{add_in_place, check_max_length, get_parsable_sentence, partition_sentences};
use crate::Result;
use crate::runtime::Context;
use crate::runtime::memory::{self, AlignedBuffer, TryGrow};
use crate::simd;
use crate::simd::semiring::{SumProduct, add_scaled_row};
use crate::text::Sentences;

/// The initial value to which the maximum emission probability of a token is scaled. Its power
/// [`super::MAX_LENGTH`] is finite.
const INITIAL_SCALE: f64 = 8.0;
/// A smaller scaled likelihood may have lost precision, so the inside pass is repeated with a
/// larger scale.
const MIN_SCALED_LIKELIHOOD: f64 = 1e-200;
/// The maximum number of inside passes per sentence.
const MAX_SCALING_ATTEMPTS: usize = 4;
/// The maximum factor by which the scale increases between attempts.
const MAX_SCALE_GROWTH: f64 = 1e20;
/// The lower bound of the divisor of a token's emissions, which prevents division by zero.
const MIN_EMISSION_DIVISOR: f64 = 1e-200;
/// The cost of a block of sentences, in the units of [`partition_sentences`].
const BLOCK_COST: usize = 1 << 14;

/// The output of the E-step.
pub struct PcfgCounts {
    /// The expected count of each rule.
    pub rule_counts: Vec<f64>,
    /// Shape `(n_words, n_tags)`.
    pub emission_counts: Vec<f64>,
    /// The log-likelihood of each sentence, or minus infinity if it is too long or has no parse.
    pub log_likelihoods: Vec<f64>,
}

/// The statistics of one block of sentences.
struct BlockStatistics {
    block: Range<usize>,
    rule_counts: Vec<f64>,
    /// Shape `(n_tokens, n_tags)`, for the sentences of at most `max_length` tokens.
    tag_posteriors: Vec<f64>,
    log_likelihoods: Vec<f64>,
}

/// The buffers of one thread.
#[derive(Default)]
struct Scratch {
    chart: Chart<f64>,
    /// The outside scores of symbols at the top of a unary chain, with the layout of `chart.cells`.
    outside: AlignedBuffer<f64>,
    /// For each symbol, the outside scores of the current span length, summed over all depths in a
    /// unary chain.
    closure_outside: AlignedBuffer<f64>,
}

/// Runs the E-step. `emissions` has shape `(n_words, n_tags)` and contains `p(word | tag)`.
pub fn compute_expected_counts(
    context: &Context,
    grammar: &Grammar,
    sentences: Sentences,
    emissions: &[f64],
    max_length: usize,
) -> Result<PcfgCounts> {
    check_max_length(max_length)?;
    grammar.check_emissions(emissions, sentences.n_words())?;
    let mut counts = PcfgCounts {
        rule_counts: memory::zeroed(grammar.n_rules)?,
        emission_counts: memory::zeroed(emissions.len())?,
        log_likelihoods: memory::with_capacity(sentences.len())?,
    };
    let get_sentence = |index: usize| get_parsable_sentence(sentences, index, max_length);
    let process_block = |scratch: &mut Scratch, block: &Range<usize>| {
        let mut statistics = BlockStatistics {
            block: block.clone(),
            rule_counts: memory::zeroed(grammar.n_rules)?,
            tag_posteriors: Vec::new(),
            log_likelihoods: Vec::new(),
        };
        for index in block.clone() {
            let log_likelihood = match get_sentence(index) {
                Some(sentence) => run_inside_outside(
                    context,
                    grammar,
                    sentence,
                    emissions,
                    scratch,
                    &mut statistics,
                )?,
                None => f64::NEG_INFINITY,
            };
            statistics.log_likelihoods.try_push(log_likelihood)?;
        }
        Ok(statistics)
    };
    let blocks = partition_sentences(sentences, max_length, BLOCK_COST)?;
    context.map_in_order(&blocks, process_block, |statistics: BlockStatistics| {
        add_in_place(&mut counts.rule_counts, &statistics.rule_counts);
        let words = statistics.block.filter_map(get_sentence).flatten();
        for (&word, posteriors) in words.zip(statistics.tag_posteriors.chunks(grammar.n_tags)) {
            add_in_place(&mut counts.emission_counts[word as usize * grammar.n_tags..], posteriors);
        }
        counts.log_likelihoods.try_extend(&statistics.log_likelihoods)
    })?;
    Ok(counts)
}

/// Adds the rule counts of `sentence` to `statistics` and appends its tag posteriors, which are
/// zero if it has no parse. Returns its log-likelihood.
#[pulp::with_simd(run_inside_outside = simd::arch())]
#[inline(always)]
fn run_inside_outside_with<S: Simd>(
    simd: S,
    context: &Context<'_>,
    grammar: &Grammar,
    sentence: &[u32],
    emissions: &[f64],
    scratch: &mut Scratch,
    statistics: &mut BlockStatistics,
) -> Result<f64> {
    let n_tags = grammar.n_tags;
    let n_tokens = sentence.len();
    let BlockStatistics { rule_counts, tag_posteriors, .. } = statistics;
    let posteriors_start = tag_posteriors.len();
    tag_posteriors.try_grow_to(posteriors_start + n_tokens * n_tags)?;
    let get_emission_row =
        |position: usize| &emissions[sentence[position] as usize * n_tags..][..n_tags];
    let max_emissions = memory::collect((0..n_tokens).map(|position| {
        get_emission_row(position).iter().copied().fold(MIN_EMISSION_DIVISOR, f64::max)
    }))?;
    let mut scale = INITIAL_SCALE;
    let mut scaled_likelihood = 0.0;
    for attempt in 0..MAX_SCALING_ATTEMPTS {
        if attempt > 0 {
            scale *= MIN_SCALED_LIKELIHOOD.powf(-1.0 / n_tokens as f64).min(MAX_SCALE_GROWTH);
        }
        let get_emission = |tag: usize, position: usize| {
            get_emission_row(position)[tag] / max_emissions[position] * scale
        };
        let rules = &grammar.sum_product_rules;
        let chart = &mut scratch.chart;
        chart.run_inside_pass::<SumProduct, S>(
            simd,
            context,
            rules,
            n_tags,
            n_tokens,
            get_emission,
        )?;
        scaled_likelihood = chart.get_score(grammar.root(), n_tokens, 0).unwrap_or(0.0);
        if scaled_likelihood > MIN_SCALED_LIKELIHOOD {
            break;
        }
    }
    if !(scaled_likelihood > MIN_SCALED_LIKELIHOOD && scaled_likelihood.is_finite()) {
        return Ok(f64::NEG_INFINITY);
    }
    scratch.outside.resize(scratch.chart.cells.len())?;
    scratch.outside.fill(0.0);
    let root_index = scratch.chart.get_cell_index(grammar.root(), n_tokens, 0);
    scratch.outside[root_index] = 1.0 / scaled_likelihood;
    for length in (1..=n_tokens).rev() {
        context.check_interrupt()?;
        scratch.propagate_unary_rules(simd, grammar, length, rule_counts)?;
        scratch.propagate_binary_rules(simd, grammar, length, rule_counts);
    }
    let Scratch { chart, closure_outside, .. } = scratch;
    for (position, posteriors) in tag_posteriors[posteriors_start..].chunks_mut(n_tags).enumerate()
    {
        for (tag, posterior) in posteriors.iter_mut().enumerate() {
            *posterior = chart.get_score(tag, 1, position).unwrap_or(0.0)
                * closure_outside[tag * chart.get_row_width(1) + position];
        }
    }
    let log_scale: f64 = max_emissions.iter().map(|emission| (emission / scale).ln()).sum();
    Ok(scaled_likelihood.ln() + log_scale)
}

impl Scratch {
    /// Computes `closure_outside` for spans of `length` tokens, and adds the unary rule counts.
    #[inline(always)]
    fn propagate_unary_rules<S: Simd>(
        &mut self,
        simd: S,
        grammar: &Grammar,
        length: usize,
        rule_counts: &mut [f64],
    ) -> Result<()> {
        let Self { chart, outside, closure_outside } = self;
        let width = chart.get_row_width(length);
        closure_outside.resize(grammar.n_symbols * width)?;
        closure_outside.fill(0.0);
        for symbol in (0..grammar.n_symbols).filter(|&symbol| chart.has_row(symbol, length)) {
            let outside_row = &outside[chart.get_cell_index(symbol, length, 0)..][..width];
            add_scaled_row(simd, outside_row, 1.0, &mut closure_outside[symbol * width..][..width]);
            for chain in &grammar.sum_product_rules.unary_chains[symbol] {
                let descendant_row =
                    &mut closure_outside[chain.descendant as usize * width..][..width];
                add_scaled_row(simd, outside_row, chain.score, descendant_row);
            }
        }
        for (rules, parent_row) in grammar.unary_rules.iter().zip(closure_outside.chunks(width)) {
            for rule in rules {
                let child = rule.children[0] as usize;
                if chart.has_row(child, length) {
                    let child_row = &chart.cells[chart.get_cell_index(child, length, 0)..];
                    let sum: f64 = parent_row
                        .iter()
                        .zip(child_row)
                        .map(|(outside, inside)| outside * inside)
                        .sum();
                    rule_counts[rule.index as usize] += rule.score * sum;
                }
            }
        }
        Ok(())
    }

    /// Propagates the outside scores of spans of `length` tokens to the children of binary rules,
    /// and adds the counts of those rules.
    #[inline(always)]
    fn propagate_binary_rules<S: Simd>(
        &mut self,
        simd: S,
        grammar: &Grammar,
        length: usize,
        rule_counts: &mut [f64],
    ) {
        let chart = &self.chart;
        let width = chart.get_row_width(length);
        let n_lanes = get_lane_count::<S, f64>();
        let inside = &*chart.cells;
        let outside = &mut *self.outside;
        let parents =
            grammar.sum_product_rules.binary_rules.iter().zip(self.closure_outside.chunks(width));
        for (parent, (rules, parent_row)) in parents.enumerate() {
            if !chart.has_row(parent, length) {
                continue;
            }
            for rule in rules {
                let [left, right] = rule.children.map(|child| child as usize);
                let splits = chart.get_split_range(rule.children, length);
                if splits.is_empty() {
                    continue;
                }
                let mut sum = simd.splat_f64s(0.0);
                for start in (0..chart.n_tokens + 1 - length).step_by(n_lanes) {
                    let parent_outside = load_vector::<S, f64>(parent_row, start);
                    let rule_outside = simd.mul_f64s(parent_outside, simd.splat_f64s(rule.score));
                    for split in splits.clone() {
                        let left_index = chart.get_cell_index(left, split, start);
                        let right_index =
                            chart.get_cell_index(right, length - split, start + split);
                        let right_inside = load_vector::<S, f64>(inside, right_index);
                        let left_inside = load_vector::<S, f64>(inside, left_index);
                        let left_outside = simd.mul_f64s(rule_outside, right_inside);
                        let right_outside = simd.mul_f64s(rule_outside, left_inside);
                        sum = simd.mul_add_e_f64s(left_outside, left_inside, sum);
                        for (index, increment) in
                            [(left_index, left_outside), (right_index, right_outside)]
                        {
                            let vector =
                                &mut S::as_mut_simd_f64s(&mut outside[index..index + n_lanes]).0[0];
                            *vector = simd.add_f64s(*vector, increment);
                        }
                    }
                }
                rule_counts[rule.index as usize] += simd.reduce_sum_f64s(sum);
            }
        }
    }
}
