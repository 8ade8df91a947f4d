//! Logistic regression and linear SVMs.

use clfast_core::linear::{Intercept, Loss, Objective, StoppingCriteria, classifier};
use clfast_core::optim::coordinate_descent::Penalty;
use pyo3::prelude::*;

use super::{ClassTargets, ElasticNetPenalty, LinearFit, borrow_parameters, extract_parameters};
use crate::call_context::{CallContext, create_option_error};
use crate::matrix::{InputArray1, InputArrayDyn, Matrix, as_slice, with_matrix};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_classifier, module)?)
}

/// The `ClassifierSettings` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct ClassifierSettings {
    loss: String,
    penalties: Vec<ElasticNetPenalty>,
    fit_intercept: bool,
    intercept_scaling: Option<f64>,
    tol: f64,
    max_iter: usize,
    seed: u64,
}

/// Returns one fit for each penalty in `settings`.
#[pyfunction]
#[pyo3(signature = (context, x, targets, sample_weights, settings, *, initial=None, offsets=None))]
fn fit_classifier(
    context: &CallContext,
    x: &Matrix,
    targets: ClassTargets,
    sample_weights: InputArray1<f64>,
    settings: ClassifierSettings,
    initial: Option<Bound<PyAny>>,
    offsets: Option<InputArrayDyn<f64>>,
) -> PyResult<Vec<LinearFit>> {
    let py = sample_weights.py();
    let offsets = offsets.as_ref().map(|array| as_slice(array)).transpose()?;
    let targets = targets.as_targets()?;
    let sample_weights = as_slice(&sample_weights)?;
    let loss = match &*settings.loss {
        "log_loss" => Loss::Logistic,
        "hinge" => Loss::Hinge { margin: 1.0 },
        "squared_hinge" => Loss::SquaredHinge,
        name => return Err(create_option_error("loss", name)),
    };
    let intercept = match settings.fit_intercept {
        true => settings.intercept_scaling.map_or(Intercept::Unpenalized, Intercept::Feature),
        false => Intercept::None,
    };
    let to_penalty = |&ElasticNetPenalty { l1, l2 }| Penalty { l1, l2, positive: false };
    let penalties = Vec::from_iter(settings.penalties.iter().map(to_penalty));
    let stopping = StoppingCriteria { tolerance: settings.tol, max_iterations: settings.max_iter };
    let seed = settings.seed;
    with_matrix!(x, x => {
        let initial = extract_parameters(initial)?;
        let initial = initial.as_ref().map(borrow_parameters).transpose()?;
        let path = context.run(py, |context| {
            let mut objective = Objective::new(loss, targets, sample_weights, x.n_rows())?;
            if let Some(offsets) = offsets {
                objective = objective.with_offsets(offsets)?;
            }
            let problem = classifier::Problem { x, objective, intercept, initial, seed };
            classifier::fit_path(context, &problem, &penalties, stopping)
        })?;
        path.into_iter().map(|solution| LinearFit::new(py, solution)).collect()
    })
}
