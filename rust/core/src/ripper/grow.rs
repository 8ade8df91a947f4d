//! Greedy rule growth by FOIL's information gain (Quinlan, 1990, "Learning logical definitions from
//! relations").
//!
//! The gain of a condition is `p log2(precision / previous_precision)`, where `p` and `t` are the
//! positive and the total weight that the extended rule covers, and
//! `precision = (p + 1) / (t + 1)`.

use std::f64::consts::LOG2_E;

use super::{Condition, Coverage, Operator, Problem, Rule, covers_row};
use crate::Result;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::{Float, math};

/// The target number of entries in one parallel task.
const ENTRIES_PER_TASK: usize = 1 << 14;
/// The gain that a condition must exceed.
const MIN_GAIN: f64 = 1e-9;
/// Gains within this relative tolerance are tied, and the first condition is selected.
const GAIN_TOLERANCE: f64 = 1e-12;

#[derive(Clone, Copy)]
struct Entry {
    value: f64,
    row: usize,
}

/// The nonzero entries of a feature in ascending order of value, followed by its missing values.
struct SortedColumn {
    feature: usize,
    entries: Vec<Entry>,
}

/// The samples that the current rule covers.
struct CoveredSamples<'a> {
    /// The coverage of each row of `x`, which is zero if the row is not covered.
    row_coverages: &'a [Coverage],
    coverage: Coverage,
    n_rows: usize,
}

/// The condition with the highest gain among those evaluated.
#[derive(Clone, Copy)]
struct BestCondition {
    gain: f64,
    condition: Option<Condition>,
}

pub struct RuleGrower<'a, T> {
    pub problem: &'a Problem<'a, T>,
    columns: Vec<SortedColumn>,
    /// The number of distinct conditions on the training data.
    pub n_possible_conditions: f64,
}

impl<'a, T: Float> RuleGrower<'a, T> {
    pub fn new(context: &Context, problem: &'a Problem<'a, T>) -> Result<Self> {
        let x = &problem.x;
        let entry_counts = x.count_column_entries(context)?;
        let mut column_indices = memory::zeroed::<usize>(entry_counts.len())?;
        let mut columns = Vec::new();
        for (feature, &count) in entry_counts.iter().enumerate().filter(|&(_, &count)| count > 0) {
            column_indices[feature] = columns.len();
            columns.try_push(SortedColumn { feature, entries: memory::with_capacity(count)? })?;
        }
        for row in 0..x.n_rows() {
            context.check_interrupt()?;
            x.row(row).for_each(|feature, value| {
                let value: f64 = value.into();
                if value != 0.0 {
                    // `total_cmp` orders a positive NaN after all numbers.
                    let value = if value.is_nan() { f64::NAN.abs() } else { value };
                    columns[column_indices[feature]].entries.push(Entry { value, row });
                }
            });
        }
        let condition_counts =
            context.map(columns.iter_mut(), |SortedColumn { feature, entries }| {
                entries.sort_by(|a, b| a.value.total_cmp(&b.value));
                let non_missing =
                    &entries[..entries.partition_point(|entry| !entry.value.is_nan())];
                let has_zeros = entries.len() < x.n_rows();
                let n_distinct = non_missing.chunk_by(|a, b| a.value == b.value).count()
                    + usize::from(has_zeros);
                let n_operators = if problem.is_nominal(*feature) { 1 } else { 2 };
                Ok(if entries.is_empty() { 0 } else { n_operators * n_distinct })
            })?;
        let n_possible_conditions = condition_counts.iter().sum::<usize>().max(2) as f64;
        Ok(Self { problem, columns, n_possible_conditions })
    }

    /// Appends conditions to `rule` until it covers no negative sample in `rows`, or no condition
    /// has a positive gain.
    pub fn grow_rule(
        &self,
        context: &Context,
        mut rule: Rule,
        rows: &[usize],
        positive_class: u32,
    ) -> Result<Rule> {
        let x = &self.problem.x;
        let mut rows = memory::collect(rows.iter().copied())?;
        let mut filtered_columns = None::<Vec<SortedColumn>>;
        let mut row_coverages = memory::zeroed::<Coverage>(x.n_rows())?;
        let mut previous_row_count = usize::MAX;
        loop {
            row_coverages.fill(Coverage::default());
            rows.retain(|&row| covers_row(&rule, x, row));
            // Conditions are selected on a sorted copy of `x`. Each excludes a row, unless another
            // thread has since modified `x`; the same condition would then be selected
            // indefinitely.
            if rows.len() == previous_row_count {
                return Ok(rule);
            }
            previous_row_count = rows.len();
            let mut coverage = Coverage::default();
            for &row in &rows {
                row_coverages[row] = self.problem.get_coverage(row, positive_class);
                coverage = coverage + row_coverages[row];
            }
            if coverage.positive_weight >= coverage.total_weight
                || coverage.positive_weight < self.problem.min_weight
            {
                return Ok(rule);
            }
            let covered =
                CoveredSamples { row_coverages: &row_coverages, coverage, n_rows: rows.len() };
            let columns = filtered_columns.as_ref().unwrap_or(&self.columns);
            let n_entries: usize = columns.iter().map(|column| column.entries.len()).sum();
            let columns_per_task = 1 + ENTRIES_PER_TASK * columns.len() / (1 + n_entries);
            let results = context.map(columns.chunks(columns_per_task), |columns| {
                self.filter_and_search(columns, &covered)
            })?;
            let mut best = BestCondition { gain: 0.0, condition: None };
            for &(_, task_best) in &results {
                if task_best.gain > best.gain {
                    best = task_best;
                }
            }
            let Some(condition) = best.condition else { return Ok(rule) };
            rule.try_push(condition)?;
            filtered_columns = Some(results.into_iter().flat_map(|(columns, _)| columns).collect());
        }
    }

    /// Restricts `columns` to the `covered` samples, and returns the non-empty columns and their
    /// best condition.
    fn filter_and_search(
        &self,
        columns: &[SortedColumn],
        covered: &CoveredSamples,
    ) -> Result<(Vec<SortedColumn>, BestCondition)> {
        let row_coverages = covered.row_coverages;
        let mut filtered_columns = Vec::new();
        let mut best = BestCondition { gain: MIN_GAIN, condition: None };
        for column in columns {
            let mut entries = memory::with_capacity(column.entries.len().min(covered.n_rows))?;
            entries.extend(
                column.entries.iter().filter(|entry| row_coverages[entry.row].total_weight > 0.0),
            );
            if !entries.is_empty() {
                let filtered_column = SortedColumn { feature: column.feature, entries };
                self.search_column(&filtered_column, covered, &mut best);
                filtered_columns.try_push(filtered_column)?;
            }
        }
        Ok((filtered_columns, best))
    }

    /// Updates `best` with the conditions on `column`, which must contain only `covered` samples.
    fn search_column(
        &self,
        column: &SortedColumn,
        covered: &CoveredSamples,
        best: &mut BestCondition,
    ) {
        let SortedColumn { feature, ref entries } = *column;
        let CoveredSamples { row_coverages, coverage: rule_coverage, n_rows } = *covered;
        let sum_coverage = |entries: &[Entry]| {
            entries.iter().fold(Coverage::default(), |sum, entry| sum + row_coverages[entry.row])
        };
        let (non_missing, missing) =
            entries.split_at(entries.partition_point(|entry| !entry.value.is_nan()));
        let (below_zero, above_zero) =
            non_missing.split_at(non_missing.partition_point(|entry| entry.value < 0.0));
        let non_missing_coverage = rule_coverage - sum_coverage(missing);
        let zero_group = (entries.len() < n_rows)
            .then(|| (0.0, non_missing_coverage - sum_coverage(non_missing)));
        let group_by_value = |entries| {
            <[Entry]>::chunk_by(entries, |a, b| a.value == b.value)
                .map(|group| (group[0].value, sum_coverage(group)))
        };
        let previous_precision =
            (rule_coverage.positive_weight + 1.0) / (rule_coverage.total_weight + 1.0);
        let mut update_best = |operator: Operator, value: f64, coverage: Coverage| {
            let Coverage { positive_weight, total_weight } = coverage;
            let precision_ratio =
                (positive_weight + 1.0) / ((total_weight + 1.0) * previous_precision);
            // The bound `ln(x) <= x - 1` rejects most conditions without computing a logarithm.
            if positive_weight >= self.problem.min_weight
                && total_weight < rule_coverage.total_weight
                && positive_weight * (precision_ratio - 1.0) * LOG2_E > best.gain
            {
                let gain = positive_weight * math::log2(precision_ratio);
                if gain > best.gain * (1.0 + GAIN_TOLERANCE) {
                    let condition = Some(Condition { feature, operator, value });
                    *best = BestCondition { gain, condition };
                }
            }
        };
        let is_nominal = self.problem.is_nominal(feature);
        let mut cumulative_coverage = Coverage::default();
        let groups = group_by_value(below_zero).chain(zero_group).chain(group_by_value(above_zero));
        for (value, coverage) in groups {
            if is_nominal {
                update_best(Operator::Equal, value, coverage);
            } else {
                update_best(
                    Operator::GreaterEqual,
                    value,
                    non_missing_coverage - cumulative_coverage,
                );
                cumulative_coverage = cumulative_coverage + coverage;
                update_best(Operator::LessEqual, value, cumulative_coverage);
            }
        }
    }
}
