//! RIPPER rule lists.

use clfast_core::ripper::{self, Condition, Operator, Problem};
use pyo3::prelude::*;

use crate::call_context::{CallContext, create_option_error};
use crate::matrix::{InputArray1, Matrix, as_slice, into_numpy, with_matrix};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_ripper, module)?)?;
    module.add_function(wrap_pyfunction!(apply_rules, module)?)
}

/// A condition as `(feature, operator, value)`. `RuleListClassifier.rules_` and model files use
/// this representation.
type ConditionTuple = (usize, String, f64);

fn format_condition(condition: &Condition) -> ConditionTuple {
    let symbol = match condition.operator {
        Operator::LessEqual => "<=",
        Operator::GreaterEqual => ">=",
        Operator::Equal => "=",
    };
    (condition.feature, symbol.to_owned(), condition.value)
}

fn parse_condition(condition: &ConditionTuple) -> PyResult<Condition> {
    let (feature, ref symbol, value) = *condition;
    let operator = match symbol.as_str() {
        "<=" => Operator::LessEqual,
        ">=" => Operator::GreaterEqual,
        "=" => Operator::Equal,
        _ => return Err(create_option_error("operator", symbol)),
    };
    Ok(Condition { feature, operator, value })
}

/// The hyperparameters of a [`Problem`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct RipperSettings {
    min_weight: f64,
    n_revisions: usize,
    seed: u64,
}

/// Learns a rule list, and returns the rules in order of evaluation.
#[pyfunction]
pub fn fit_ripper(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    n_categories: Vec<u32>,
    labels: InputArray1<u32>,
    weights: InputArray1<f64>,
    settings: RipperSettings,
) -> PyResult<Vec<Vec<ConditionTuple>>> {
    let labels = as_slice(&labels)?;
    let weights = as_slice(&weights)?;
    let n_categories = &n_categories[..];
    let RipperSettings { min_weight, n_revisions, seed } = settings;
    let rules = context.run(py, |context| {
        with_matrix!(x, x => {
            let problem =
                Problem { x, n_categories, labels, weights, min_weight, n_revisions, seed };
            ripper::fit(context, &problem)
        })
    })?;
    Ok(rules.iter().map(|rule| rule.iter().map(format_condition).collect()).collect())
}

/// Returns the index of the first rule that covers each sample, or `len(rules)` if none does.
#[pyfunction]
pub fn apply_rules(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    rules: Vec<Vec<ConditionTuple>>,
) -> PyResult<Py<PyAny>> {
    let rules = rules.iter().map(|rule| rule.iter().map(parse_condition).collect());
    let rules = rules.collect::<PyResult<Vec<_>>>()?;
    with_matrix!(x, x => {
        let rule_indices = context.run(py, |context| ripper::apply_rules(context, &x, &rules))?;
        into_numpy(py, rule_indices, x.n_rows())
    })
}
