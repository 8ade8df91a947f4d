//! A PCFG with unary and binary rules, indexed by parent for chart parsing.
//!
//! The symbols `0..n_tags` are the tags (preterminals), and only they emit words. Symbol `n_tags`
//! is the root.

use std::collections::BTreeMap;

use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::Float;
use crate::simd::semiring::{MaxPlus, Semiring, SumProduct};
use crate::{Result, ensure};

/// The maximum number of symbols with unary rules, since their closure takes quadratic memory.
const MAX_UNARY_SYMBOLS: usize = 8192;
/// Rules with at most this probability are dropped: they are negligible, and their products would
/// be subnormal.
const MIN_RULE_PROBABILITY: f64 = 1e-40;
/// The exclusive upper bound of the total probability of the rules of one parent.
const MAX_TOTAL_PROBABILITY: f64 = 1.0 + 1e-6;
/// The exclusive upper bound of the probability of a unary cycle.
const MAX_CYCLE_PROBABILITY: f64 = 1.0 - 1e-9;
/// The valid range of an emission probability, which need not be normalized.
const EMISSION_RANGE: std::ops::Range<f64> = 0.0..1e100;

/// The rules of a grammar, in the layout of a model file.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    /// The `[parent, left, right]` of each rule. In a unary rule, `right` is `n_symbols`.
    pub symbols: &'a [[u32; 3]],
    /// The probability of each rule given its parent.
    pub probabilities: &'a [f64],
    /// The number of tags.
    pub n_tags: usize,
    /// The number of symbols, including the tags.
    pub n_symbols: usize,
}

/// A rule of one parent. A unary rule uses only the first child.
#[derive(Clone, Copy)]
pub(super) struct Rule<T> {
    pub children: [u32; 2],
    pub score: T,
    /// The index into [`Rules::symbols`].
    pub index: u32,
}

/// The sum or the best of all derivations of `descendant` from one parent by one or more unary
/// rules.
#[derive(Clone, Copy)]
pub(super) struct UnaryChain<T> {
    pub descendant: u32,
    pub score: T,
    /// The child of the first rule of the best derivation.
    pub next_symbol: u32,
}

/// The rules of each parent, with scores in one semiring.
pub(super) struct RuleIndex<T> {
    pub binary_rules: Vec<Vec<Rule<T>>>,
    pub unary_chains: Vec<Vec<UnaryChain<T>>>,
}

/// A validated grammar.
pub struct Grammar {
    pub(super) n_tags: usize,
    pub(super) n_symbols: usize,
    pub(super) n_rules: usize,
    pub(super) unary_rules: Vec<Vec<Rule<f64>>>,
    pub(super) sum_product_rules: RuleIndex<f64>,
    pub(super) viterbi_rules: RuleIndex<f32>,
}

impl Rules<'_> {
    fn validate(&self) -> Result<()> {
        let Self { symbols, probabilities, n_tags, n_symbols } = *self;
        ensure!(
            (1..n_symbols).contains(&n_tags),
            "n_tags must be at least 1 and less than n_symbols={n_symbols}, got {n_tags}"
        );
        ensure!(
            symbols.len() == probabilities.len(),
            "probabilities has length {}, but rules has {} rows",
            probabilities.len(),
            symbols.len()
        );
        for (index, (rule, &probability)) in symbols.iter().zip(probabilities).enumerate() {
            let [parent, left, right] = rule.map(|symbol| symbol as usize);
            ensure!(
                (n_tags..n_symbols).contains(&parent) && left < n_symbols && right <= n_symbols,
                "rules[{index}]={rule:?} is out of range for n_tags={n_tags} and \
                 n_symbols={n_symbols}"
            );
            ensure!(
                probability >= 0.0,
                "probabilities[{index}] must be non-negative, got {probability:?}"
            );
        }
        Ok(())
    }
}

impl Grammar {
    /// Indexes `rules` by parent. Fails if the probabilities of a parent sum to more than 1, or if
    /// a unary cycle has probability 1.
    pub fn new(context: &Context, rules: Rules) -> Result<Self> {
        rules.validate()?;
        let Rules { symbols, probabilities, n_tags, n_symbols } = rules;
        let create_rule_lists = || memory::collect((0..n_symbols).map(|_| Vec::new()));
        let mut binary_rules = create_rule_lists()?;
        let mut unary_rules = create_rule_lists()?;
        let mut parent_totals = memory::zeroed::<f64>(n_symbols)?;
        for (index, (&[parent, left, right], &score)) in
            (0..).zip(symbols.iter().zip(probabilities))
        {
            parent_totals[parent as usize] += score;
            let rule_lists =
                if right as usize == n_symbols { &mut unary_rules } else { &mut binary_rules };
            if score > MIN_RULE_PROBABILITY {
                rule_lists[parent as usize].try_push(Rule {
                    children: [left, right],
                    score,
                    index,
                })?;
            }
        }
        for (parent, &total) in parent_totals.iter().enumerate() {
            ensure!(
                total < MAX_TOTAL_PROBABILITY,
                "the rule probabilities of symbol {parent} must sum to at most 1, got {total:?}"
            );
        }
        let viterbi_rules = RuleIndex {
            binary_rules: convert_rule_scores::<MaxPlus, _>(&binary_rules)?,
            unary_chains: compute_unary_closure::<MaxPlus, _>(context, &unary_rules, true)?,
        };
        let sum_product_rules = RuleIndex {
            binary_rules,
            unary_chains: compute_unary_closure::<SumProduct, _>(context, &unary_rules, false)?,
        };
        let n_rules = symbols.len();
        Ok(Self { n_tags, n_symbols, n_rules, unary_rules, sum_product_rules, viterbi_rules })
    }

    pub(super) fn root(&self) -> usize {
        self.n_tags
    }

    pub(super) fn check_emissions(&self, emissions: &[f64], n_words: usize) -> Result<()> {
        ensure!(
            emissions.len() == n_words * self.n_tags,
            "emissions has {} elements, but expected shape ({n_words}, {})",
            emissions.len(),
            self.n_tags
        );
        for probability in emissions {
            ensure!(
                EMISSION_RANGE.contains(probability),
                "emissions must be in {EMISSION_RANGE:?}, got {probability:?}"
            );
        }
        Ok(())
    }
}

/// Converts the probabilities of `rule_lists` to scores in the semiring `R`.
fn convert_rule_scores<R: Semiring, T: Float>(
    rule_lists: &[Vec<Rule<f64>>],
) -> Result<Vec<Vec<Rule<T>>>> {
    let convert_rule = |&Rule { children, score, index }: &Rule<f64>| Rule {
        children,
        score: T::from_f64(R::from_probability(score)),
        index,
    };
    rule_lists.iter().map(|rules| memory::collect(rules.iter().map(convert_rule))).collect()
}

/// Computes the transitive closure of `unary_rules` by Floyd-Warshall, with scores in `R`.
///
/// If `is_viterbi`, a chain is the best derivation. Otherwise it is the sum of all derivations, in
/// which a cycle contributes a geometric series.
fn compute_unary_closure<R: Semiring, T: Float>(
    context: &Context,
    unary_rules: &[Vec<Rule<f64>>],
    is_viterbi: bool,
) -> Result<Vec<Vec<UnaryChain<T>>>> {
    type ChainsByDescendant = BTreeMap<u32, UnaryChain<f64>>;
    let merge_chain = |chains: &mut ChainsByDescendant, candidate: UnaryChain<f64>| {
        let chain =
            chains.entry(candidate.descendant).or_insert(UnaryChain { score: 0.0, ..candidate });
        if !is_viterbi {
            chain.score += candidate.score;
        } else if candidate.score > chain.score {
            *chain = candidate;
        }
    };
    let mut closure: BTreeMap<u32, ChainsByDescendant> = BTreeMap::new();
    for (parent, rules) in (0..).zip(unary_rules) {
        for &Rule { children: [child, _], score, .. } in rules {
            let chain = UnaryChain { descendant: child, score, next_symbol: child };
            merge_chain(closure.entry(parent).or_default(), chain);
        }
    }
    ensure!(
        closure.len() <= MAX_UNARY_SYMBOLS,
        "{} symbols have unary rules, but the maximum is {MAX_UNARY_SYMBOLS}; decrease the \
         parameter vertical",
        closure.len()
    );
    for pivot in memory::collect(closure.keys().copied())? {
        context.check_interrupt()?;
        let pivot_chains = closure[&pivot].clone();
        let cycle_probability = pivot_chains.get(&pivot).map_or(0.0, |chain| chain.score);
        ensure!(
            cycle_probability < MAX_CYCLE_PROBABILITY,
            "the unary cycles through symbol {pivot} must have a probability below 1, got \
             {cycle_probability:?}"
        );
        let cycle_factor = if is_viterbi { 1.0 } else { 1.0 / (1.0 - cycle_probability) };
        for chains in closure.values_mut() {
            let Some(&prefix) = chains.get(&pivot) else { continue };
            for suffix in pivot_chains.values() {
                let score = prefix.score * cycle_factor * suffix.score;
                merge_chain(chains, UnaryChain { descendant: suffix.descendant, score, ..prefix });
            }
        }
    }
    let mut chain_lists = memory::collect(unary_rules.iter().map(|_| Vec::new()))?;
    for (parent, chains) in closure {
        for UnaryChain { descendant, score, next_symbol } in chains.into_values() {
            // A Viterbi parse never contains a cycle.
            if !is_viterbi || descendant != parent {
                let score = T::from_f64(R::from_probability(score));
                chain_lists[parent as usize].try_push(UnaryChain {
                    descendant,
                    score,
                    next_symbol,
                })?;
            }
        }
    }
    Ok(chain_lists)
}
