//! Rule lists by sequential covering: RIPPER (Cohen, 1995, "Fast effective rule induction").
//!
//! The classes are processed in ascending order of weight, and the majority class is the default.
//! Each rule is grown on two thirds of the uncovered samples and pruned on the other third, until
//! additional rules only increase the description length. An optimization pass then compares each
//! rule with a revision and a replacement.
//!
//! Samples of the current class are *positive*.

mod grow;
mod rule_set;

use std::ops::{Add, Sub};

use crate::matrix::{Matrix, Row};
use crate::runtime::memory::{self, TryGrow};
use crate::runtime::{Context, Random};
use crate::simd::Float;
use crate::{Result, ensure};

/// The number of rows in one parallel task of [`apply_rules`].
const ROWS_PER_TASK: usize = 1024;

/// The comparison operator of a condition. A missing value satisfies no operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    /// `<=`, for a numeric feature.
    LessEqual,
    /// `>=`, for a numeric feature.
    GreaterEqual,
    /// `=`, for a nominal feature.
    Equal,
}

/// A comparison of one feature with a constant.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Condition {
    /// The index of the feature, which is the left operand.
    pub feature: usize,
    /// The comparison operator.
    pub operator: Operator,
    /// The right operand.
    pub value: f64,
}

impl Condition {
    #[inline]
    fn is_satisfied<T: Float>(&self, row: &Row<T>) -> bool {
        let feature_value: f64 = match row {
            Row::Dense(values) => values[self.feature].into(),
            sparse_row => sparse_row
                .slice_columns(self.feature..self.feature + 1)
                .values()
                .first()
                .map_or(0.0, |&value| value.into()),
        };
        // Rounding the operand to `T` preserves equality with an input that was rounded to `f32`.
        let operand: f64 = T::from_f64(self.value).into();
        match self.operator {
            Operator::LessEqual => feature_value <= operand,
            Operator::GreaterEqual => feature_value >= operand,
            Operator::Equal => feature_value == operand,
        }
    }
}

/// A conjunction of conditions.
pub type Rule = Vec<Condition>;

fn covers_row<T: Float>(rule: &[Condition], x: &Matrix<T>, row: usize) -> bool {
    let row = x.row(row);
    rule.iter().all(|condition| condition.is_satisfied(&row))
}

/// The positive and the total weight of a set of samples.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Coverage {
    positive_weight: f64,
    total_weight: f64,
}

impl Add for Coverage {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self {
            positive_weight: self.positive_weight + other.positive_weight,
            total_weight: self.total_weight + other.total_weight,
        }
    }
}

impl Sub for Coverage {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self {
            positive_weight: self.positive_weight - other.positive_weight,
            total_weight: self.total_weight - other.total_weight,
        }
    }
}

/// The training data and the hyperparameters.
pub struct Problem<'a, T> {
    /// The features, in which NaN is a missing value.
    pub x: Matrix<'a, T>,
    /// The number of categories of each feature, or zero for a numeric feature. It may be empty if
    /// all features are numeric.
    pub n_categories: &'a [u32],
    /// The class of each sample.
    pub labels: &'a [u32],
    /// The weight of each sample, which is interpreted as a count.
    pub weights: &'a [f64],
    /// The minimum positive weight that a rule must cover.
    pub min_weight: f64,
    /// The number of optimization passes.
    pub n_revisions: usize,
    /// The seed of the splits into growing and pruning sets.
    pub seed: u64,
}

impl<T> Problem<'_, T> {
    fn is_nominal(&self, feature: usize) -> bool {
        self.n_categories.get(feature).is_some_and(|&count| count > 0)
    }

    /// Returns the coverage of the single sample `row`.
    #[inline(always)]
    fn get_coverage(&self, row: usize, positive_class: u32) -> Coverage {
        let weight = self.weights[row];
        let positive_weight = if self.labels[row] == positive_class { weight } else { 0.0 };
        Coverage { positive_weight, total_weight: weight }
    }
}

/// Learns a rule list, and returns the rules in order of evaluation.
pub fn fit<T: Float>(context: &Context, problem: &Problem<T>) -> Result<Vec<Rule>> {
    let Problem { x, labels, weights, n_categories, .. } = problem;
    let n_samples = x.n_rows();
    ensure!(
        labels.len() == n_samples && weights.len() == n_samples,
        "y has length {} and sample_weight has length {}, but X has n_samples={n_samples}",
        labels.len(),
        weights.len()
    );
    ensure!(
        n_categories.is_empty() || n_categories.len() == x.n_columns(),
        "n_categories has length {}, but must be empty or have length n_features={}",
        n_categories.len(),
        x.n_columns()
    );
    let n_classes = labels.iter().max().map_or(0, |&max_label| max_label as usize + 1);
    let mut class_weights = memory::zeroed::<f64>(n_classes)?;
    labels
        .iter()
        .zip(*weights)
        .for_each(|(&label, weight)| class_weights[label as usize] += weight);
    let mut classes = memory::collect(0..n_classes as u32)?;
    classes.sort_by(|&a, &b| class_weights[a as usize].total_cmp(&class_weights[b as usize]));
    let grower = grow::RuleGrower::new(context, problem)?;
    let mut random = Random::new(problem.seed);
    let mut uncovered_rows = memory::collect(0..n_samples)?;
    let mut rule_list = Vec::new();
    context.set_progress_total(classes.len());
    for &class in classes.iter().take(classes.len().saturating_sub(1)) {
        let rules = context.with_persistent_workers(|| {
            rule_set::fit_rule_set(context, &grower, &uncovered_rows, class, &mut random)
        })?;
        uncovered_rows.retain(|&row| !rules.iter().any(|rule| covers_row(rule, x, row)));
        rules.into_iter().try_for_each(|rule| rule_list.try_push(rule))?;
        context.advance_progress(1);
    }
    Ok(rule_list)
}

/// Returns the index of the first rule that covers each row, or `rules.len()` if none does.
pub fn apply_rules<T: Float>(context: &Context, x: &Matrix<T>, rules: &[Rule]) -> Result<Vec<u32>> {
    let n_features = x.n_columns();
    for &Condition { feature, .. } in rules.iter().flatten() {
        ensure!(
            feature < n_features,
            "rules has a condition on feature {feature}, but X has n_features={n_features}"
        );
    }
    let mut rule_indices = memory::zeroed::<u32>(x.n_rows())?;
    context.for_each(rule_indices.chunks_mut(ROWS_PER_TASK).enumerate(), |(task, output)| {
        for (row, rule_index) in (task * ROWS_PER_TASK..).zip(output) {
            *rule_index = rules.iter().take_while(|rule| !covers_row(rule, x, row)).count() as u32;
        }
        Ok(())
    })?;
    Ok(rule_indices)
}
