//! Viterbi CKY parsing: finds the most probable tree of each sentence.
//!
//! The chart stores no backpointers. Backtracking recomputes the best rule and split, which is
//! needed only for the nodes of the best tree.

use pulp::Simd;

use super::chart::Chart;
use super::rules::Grammar;
use super::{check_max_length, get_parsable_sentence, partition_sentences};
use crate::Result;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd;
use crate::simd::semiring::MaxPlus;
use crate::text::Sentences;

/// The cost of a block of sentences, in the units of [`partition_sentences`].
const BLOCK_COST: usize = 1 << 12;

/// The most probable tree of a sentence.
pub struct Parse {
    /// The `[symbol, n_children]` of each node, in preorder. A tag has no children.
    pub nodes: Vec<[u32; 2]>,
    /// The log-probability of the tree.
    pub log_probability: f64,
}

/// Parses each sentence. `emissions` has shape `(n_words, n_tags)` and contains `p(word | tag)`.
///
/// The result has no nodes if a sentence is longer than `max_length` or has no parse.
pub fn parse_sentences(
    context: &Context,
    grammar: &Grammar,
    sentences: Sentences,
    emissions: &[f64],
    max_length: usize,
) -> Result<Vec<Parse>> {
    check_max_length(max_length)?;
    grammar.check_emissions(emissions, sentences.n_words())?;
    let log_emissions =
        memory::collect(emissions.iter().map(|probability| probability.ln() as f32))?;
    let mut parses = memory::with_capacity(sentences.len())?;
    context.set_progress_total(sentences.len());
    let blocks = partition_sentences(sentences, max_length, BLOCK_COST)?.into_iter();
    let parses_by_block =
        context.map_with(&mut context.create_scratch(), blocks, |chart, block| {
            context.advance_progress(block.len());
            let parse_sentence = |index| {
                let empty_parse = Parse { nodes: Vec::new(), log_probability: f64::NEG_INFINITY };
                let Some(sentence) = get_parsable_sentence(sentences, index, max_length) else {
                    return Ok(empty_parse);
                };
                fill_chart(context, grammar, sentence, &log_emissions, chart)?;
                match chart.get_score(grammar.root(), sentence.len(), 0) {
                    Some(score) if score.is_finite() => Ok(Parse {
                        nodes: backtrack_tree(grammar, chart)?,
                        log_probability: score.into(),
                    }),
                    _ => Ok(empty_parse),
                }
            };
            block.map(parse_sentence).collect::<Result<Vec<_>>>()
        })?;
    parses.extend(parses_by_block.into_iter().flatten());
    Ok(parses)
}

#[pulp::with_simd(fill_chart = simd::arch())]
#[inline(always)]
fn fill_chart_with<S: Simd>(
    simd: S,
    context: &Context<'_>,
    grammar: &Grammar,
    sentence: &[u32],
    log_emissions: &[f32],
    chart: &mut Chart<f32>,
) -> Result<()> {
    let n_tags = grammar.n_tags;
    let rules = &grammar.viterbi_rules;
    let get_emission =
        |tag: usize, position: usize| log_emissions[sentence[position] as usize * n_tags + tag];
    chart.run_inside_pass::<MaxPlus, S>(simd, context, rules, n_tags, sentence.len(), get_emission)
}

/// A symbol over the tokens `start..start + length`.
#[derive(Clone, Copy)]
struct Constituent {
    symbol: usize,
    length: usize,
    start: usize,
}

/// A derivation of a constituent that starts with a binary rule or an emission.
#[derive(Clone, Copy)]
struct BaseDerivation {
    score: f32,
    children: [u32; 2],
    /// The length of the left child, or zero for an emission.
    split: usize,
}

fn find_best_base_derivation(
    grammar: &Grammar,
    chart: &Chart<f32>,
    constituent: Constituent,
) -> BaseDerivation {
    let Constituent { symbol, length, start } = constituent;
    let mut best = BaseDerivation { score: f32::NEG_INFINITY, children: [0; 2], split: 0 };
    if symbol < grammar.n_tags {
        best.score = chart.get_score(symbol, length, start).unwrap_or(best.score);
    }
    for rule in &grammar.viterbi_rules.binary_rules[symbol] {
        let [left, right] = rule.children.map(|child| child as usize);
        for split in chart.get_split_range(rule.children, length) {
            let score = chart.cells[chart.get_cell_index(left, split, start)]
                + chart.cells[chart.get_cell_index(right, length - split, start + split)]
                + rule.score;
            if score > best.score {
                best = BaseDerivation { score, children: rule.children, split };
            }
        }
    }
    best
}

/// Returns the nodes of the best tree, in the format of [`Parse::nodes`].
fn backtrack_tree(grammar: &Grammar, chart: &Chart<f32>) -> Result<Vec<[u32; 2]>> {
    let unary_chains = &grammar.viterbi_rules.unary_chains;
    let mut nodes = Vec::new();
    let mut stack = vec![Constituent { symbol: grammar.root(), length: chart.n_tokens, start: 0 }];
    while let Some(constituent) = stack.pop() {
        let Constituent { mut symbol, length, start } = constituent;
        let mut base_symbol = symbol;
        let mut derivation = find_best_base_derivation(grammar, chart, constituent);
        let mut best_score = derivation.score;
        for chain in &unary_chains[symbol] {
            let descendant = chain.descendant as usize;
            let upper_bound = chart.get_score(descendant, length, start);
            if upper_bound.is_some_and(|bound| bound + chain.score > best_score) {
                let child = Constituent { symbol: descendant, ..constituent };
                let candidate = find_best_base_derivation(grammar, chart, child);
                if candidate.score + chain.score > best_score {
                    base_symbol = descendant;
                    derivation = candidate;
                    best_score = candidate.score + chain.score;
                }
            }
        }
        while symbol != base_symbol {
            nodes.try_push([symbol as u32, 1])?;
            let chain = unary_chains[symbol]
                .iter()
                .find(|chain| chain.descendant as usize == base_symbol)
                .expect("the unary closure contains every suffix of a chain");
            symbol = chain.next_symbol as usize;
        }
        let BaseDerivation { children: [left, right], split, .. } = derivation;
        nodes.try_push([base_symbol as u32, if split == 0 { 0 } else { 2 }])?;
        if split > 0 {
            stack.push(Constituent {
                symbol: right as usize,
                length: length - split,
                start: start + split,
            });
            stack.push(Constituent { symbol: left as usize, length: split, start });
        }
    }
    Ok(nodes)
}
