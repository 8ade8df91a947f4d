//! The rule set of one class: rules are added, optimized and removed by the minimum description
//! length principle (Cohen, 1995; Quinlan, 1995, "MDL and categorical theories (continued)").

use super::grow::RuleGrower;
use super::{Condition, Coverage, Operator, Rule, covers_row};
use crate::Result;
use crate::runtime::memory::{self, TryGrow};
use crate::runtime::{Context, Random};
use crate::simd::Float;

/// No rule is added once the description length exceeds its minimum by this many bits.
const MAX_EXCESS_BITS: f64 = 64.0;
/// The factor on the description length of a rule, which accounts for redundant conditions.
const REDUNDANCY_FACTOR: f64 = 0.5;
/// The lower bound on a probability, which keeps its code length finite.
const MIN_PROBABILITY: f64 = 1e-12;
/// One sample in this many is assigned to the pruning set.
const N_FOLDS: usize = 3;

struct RuleSet<'a, T> {
    grower: &'a RuleGrower<'a, T>,
    /// The rows that the rules of previous classes do not cover.
    rows: &'a [usize],
    positive_class: u32,
    /// Each rule, and the subset of `rows` that it covers.
    rules: Vec<(Rule, Vec<usize>)>,
    /// For each row of `x`, the number of rules that cover it.
    cover_counts: Vec<u32>,
}

/// Returns the number of bits that encode a subset of `subset_size` out of `set_size` elements, if
/// each element is in the subset with `probability`.
fn compute_subset_bits(set_size: f64, subset_size: f64, probability: f64) -> f64 {
    let compute_bits = |count: f64, probability: f64| {
        if count > 0.0 { -count * probability.clamp(MIN_PROBABILITY, 1.0).log2() } else { 0.0 }
    };
    compute_bits(subset_size, probability) + compute_bits(set_size - subset_size, 1.0 - probability)
}

impl<T: Float> RuleSet<'_, T> {
    fn compute_coverage<'r>(&self, rows: impl Iterator<Item = &'r usize>) -> Coverage {
        let problem = self.grower.problem;
        rows.fold(Coverage::default(), |sum, &row| {
            sum + problem.get_coverage(row, self.positive_class)
        })
    }

    fn collect_uncovered_rows(&self) -> Vec<usize> {
        self.rows.iter().copied().filter(|&row| self.cover_counts[row] == 0).collect()
    }

    fn insert_rule(&mut self, index: usize, rule: Rule) {
        let x = &self.grower.problem.x;
        let rows =
            Vec::from_iter(self.rows.iter().copied().filter(|&row| covers_row(&rule, x, row)));
        rows.iter().for_each(|&row| self.cover_counts[row] += 1);
        self.rules.insert(index, (rule, rows));
    }

    fn remove_rule(&mut self, index: usize) -> Rule {
        let (rule, rows) = self.rules.remove(index);
        rows.iter().for_each(|&row| self.cover_counts[row] -= 1);
        rule
    }

    /// Returns the number of bits that encode the rules and their errors.
    fn compute_description_length(&self) -> f64 {
        let n_candidates = self.grower.n_possible_conditions;
        let compute_rule_bits = |(rule, _): &(Rule, _)| {
            let length = rule.len() as f64;
            let length_bits =
                length.log2() + if length > 1.0 { 2.0 * length.log2().log2() } else { 0.0 };
            let condition_bits = compute_subset_bits(n_candidates, length, length / n_candidates);
            REDUNDANCY_FACTOR * (length_bits + condition_bits)
        };
        let overall = self.compute_coverage(self.rows.iter());
        let covered =
            self.compute_coverage(self.rows.iter().filter(|&&row| self.cover_counts[row] > 0));
        let uncovered = overall - covered;
        let false_positives = covered.total_weight - covered.positive_weight;
        let false_negatives = uncovered.positive_weight;
        let total_errors = false_positives + false_negatives;
        let positive_fraction = overall.positive_weight / overall.total_weight;
        // The errors in the larger subset are encoded with their expected rate, and those in the
        // smaller subset with their observed rate.
        let rule_bits: f64 = self.rules.iter().map(compute_rule_bits).sum();
        if covered.total_weight <= uncovered.total_weight {
            let expected_rate = (1.0 - positive_fraction) * total_errors / uncovered.total_weight;
            rule_bits
                + compute_subset_bits(uncovered.total_weight, false_negatives, expected_rate)
                + compute_subset_bits(
                    covered.total_weight,
                    false_positives,
                    false_positives / covered.total_weight,
                )
        } else {
            let expected_rate = positive_fraction * total_errors / covered.total_weight;
            let observed_rate = false_negatives / uncovered.total_weight;
            rule_bits
                + compute_subset_bits(covered.total_weight, false_positives, expected_rate)
                + compute_subset_bits(uncovered.total_weight, false_negatives, observed_rate)
        }
    }

    /// Returns a random stratified split of `rows` into a growing set and a pruning set.
    fn split_rows(&self, mut rows: Vec<usize>, random: &mut Random) -> [Vec<usize>; 2] {
        random.shuffle(&mut rows);
        rows.sort_by_key(|&row| self.grower.problem.labels[row] != self.positive_class);
        [false, true].map(|is_pruning_set| {
            rows.iter()
                .enumerate()
                .filter(|(position, _)| (position % N_FOLDS == N_FOLDS - 1) == is_pruning_set)
                .map(|(_, &row)| row)
                .collect()
        })
    }

    /// Truncates `rule` to the shortest prefix with the highest score on `rows`. The rule is
    /// unchanged if no prefix scores higher than the empty rule.
    fn prune_rule(
        &self,
        mut rule: Rule,
        mut rows: Vec<usize>,
        compute_score: impl Fn(Coverage) -> f64,
    ) -> Rule {
        let mut best_score = compute_score(self.compute_coverage(rows.iter()));
        let mut best_length = rule.len();
        for (index, condition) in rule.iter().enumerate() {
            rows.retain(|&row| condition.is_satisfied(&self.grower.problem.x.row(row)));
            let score = compute_score(self.compute_coverage(rows.iter()));
            if score > best_score {
                best_score = score;
                best_length = index + 1;
            }
        }
        rule.truncate(best_length);
        rule
    }

    /// Appends rules until one has a precision of at most 0.5 or exceeds [`MAX_EXCESS_BITS`].
    fn add_rules(&mut self, context: &Context, random: &mut Random) -> Result<()> {
        let x = &self.grower.problem.x;
        let mut min_bits = self.compute_description_length();
        let mut previous_row_count = usize::MAX;
        loop {
            context.check_interrupt()?;
            let rows = self.collect_uncovered_rows();
            // Each rule covers a new row, unless another thread modifies `x`.
            if rows.len() == previous_row_count {
                return Ok(());
            }
            previous_row_count = rows.len();
            let [growing_rows, pruning_rows] = self.split_rows(rows.clone(), random);
            let rule =
                self.grower.grow_rule(context, Rule::new(), &growing_rows, self.positive_class)?;
            let rule = self.prune_rule(rule, pruning_rows, |coverage| {
                (coverage.positive_weight + 1.0) / (coverage.total_weight + 2.0)
            });
            let coverage =
                self.compute_coverage(rows.iter().filter(|&&row| covers_row(&rule, x, row)));
            if rule.is_empty() || coverage.positive_weight <= coverage.total_weight / 2.0 {
                return Ok(());
            }
            self.insert_rule(self.rules.len(), rule);
            let bits = self.compute_description_length();
            min_bits = min_bits.min(bits);
            if bits > min_bits + MAX_EXCESS_BITS {
                self.remove_rule(self.rules.len() - 1);
                return Ok(());
            }
        }
    }

    /// Replaces the rule at `index` with a revision (grown from the rule) or a replacement (grown
    /// from the empty rule), if that reduces the description length.
    fn optimize_rule(
        &mut self,
        context: &Context,
        index: usize,
        random: &mut Random,
    ) -> Result<()> {
        let mut min_bits = self.compute_description_length();
        let mut best_rule = self.remove_rule(index);
        // The prediction can change only for rows that no other rule covers.
        let [growing_rows, pruning_rows] = self.split_rows(self.collect_uncovered_rows(), random);
        for initial_rule in [best_rule.clone(), Rule::new()] {
            let rule =
                self.grower.grow_rule(context, initial_rule, &growing_rows, self.positive_class)?;
            let rule = self.prune_rule(rule, pruning_rows.clone(), |coverage| {
                2.0 * coverage.positive_weight - coverage.total_weight
            });
            if !rule.is_empty() {
                self.insert_rule(index, rule);
                let bits = self.compute_description_length();
                let rule = self.remove_rule(index);
                if bits < min_bits {
                    min_bits = bits;
                    best_rule = rule;
                }
            }
        }
        self.insert_rule(index, best_rule);
        Ok(())
    }

    /// Removes, in reverse order, each rule that does not reduce the description length.
    fn remove_redundant_rules(&mut self) {
        for index in (0..self.rules.len()).rev() {
            let bits_with_rule = self.compute_description_length();
            let rule = self.remove_rule(index);
            if bits_with_rule < self.compute_description_length() {
                self.insert_rule(index, rule);
            }
        }
    }
}

/// Returns `rule` without each inequality that a later one with the same feature and operator
/// implies.
fn simplify_rule(rule: &Rule) -> Rule {
    let is_required = |&(index, condition): &(usize, &Condition)| {
        condition.operator == Operator::Equal
            || !rule[index + 1..].iter().any(|successor| {
                successor.feature == condition.feature && successor.operator == condition.operator
            })
    };
    rule.iter().enumerate().filter(is_required).map(|(_, &condition)| condition).collect()
}

/// Learns the rules that separate `positive_class` from the other classes in `rows`.
pub fn fit_rule_set<T: Float>(
    context: &Context,
    grower: &RuleGrower<T>,
    rows: &[usize],
    positive_class: u32,
    random: &mut Random,
) -> Result<Vec<Rule>> {
    let n_revisions = grower.problem.n_revisions;
    let cover_counts = memory::zeroed(grower.problem.x.n_rows())?;
    let mut rule_set = RuleSet { grower, rows, positive_class, rules: Vec::new(), cover_counts };
    for pass in 0..=n_revisions {
        context.check_interrupt()?;
        for index in 0..rule_set.rules.len() {
            rule_set.optimize_rule(context, index, random)?;
        }
        rule_set.add_rules(context, random)?;
        if pass > 0 || n_revisions == 0 {
            rule_set.remove_redundant_rules();
        }
    }
    let mut rules = Vec::new();
    rule_set.rules.iter().try_for_each(|(rule, _)| rules.try_push(simplify_rule(rule)))?;
    Ok(rules)
}
