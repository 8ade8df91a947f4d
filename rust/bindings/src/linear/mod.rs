//! Linear models: the argument and result types that their bindings have in common.

mod classifier;
mod least_squares;
mod sgd;

use clfast_core::linear::{Parameters, Solution, Targets};
use numpy::Element;
use pyo3::prelude::*;

use crate::matrix::{InputArray1, InputArray2, as_slice, into_numpy};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<LinearFit>()?;
    classifier::register(module)?;
    least_squares::register(module)?;
    sgd::register(module)
}

/// The `ClassTargets` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct ClassTargets<'py> {
    labels: InputArray1<'py, u32>,
    class_weights: InputArray1<'py, f64>,
}

impl ClassTargets<'_> {
    fn as_targets(&self) -> PyResult<Targets<'_>> {
        Ok(Targets::Classes {
            labels: as_slice(&self.labels)?,
            class_weights: as_slice(&self.class_weights)?,
        })
    }
}

/// The `ElasticNetPenalty` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct ElasticNetPenalty {
    l1: f64,
    l2: f64,
}

/// The weights, of shape `(n_features, n_outputs)`, and the intercepts.
type ParameterArrays<'py, T> = (InputArray2<'py, T>, InputArray1<'py, f64>);

/// Extracts optional parameters, whose weights must have the dtype `T` of the samples.
fn extract_parameters<'py, T: Element>(
    object: Option<Bound<'py, PyAny>>,
) -> PyResult<Option<ParameterArrays<'py, T>>> {
    object.map(|object| object.extract()).transpose()
}

fn borrow_parameters<'a, T: Element>(
    arrays: &'a ParameterArrays<T>,
) -> PyResult<Parameters<&'a [T], &'a [f64]>> {
    let (weights, intercepts) = arrays;
    Ok(Parameters { weights: as_slice(weights)?, intercepts: as_slice(intercepts)? })
}

/// Moves the weights and the intercepts into NumPy arrays.
fn into_parameter_arrays<T: Element>(
    py: Python,
    parameters: Parameters<Vec<T>, Vec<f64>>,
) -> PyResult<(Py<PyAny>, Py<PyAny>)> {
    let Parameters { weights, intercepts } = parameters;
    let n_outputs = intercepts.len();
    let shape = [weights.len() / n_outputs, n_outputs];
    Ok((into_numpy(py, weights, shape)?, into_numpy(py, intercepts, n_outputs)?))
}

/// The fitted parameters and the convergence status of a solver.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct LinearFit {
    weights: Py<PyAny>,
    intercepts: Py<PyAny>,
    n_iterations: usize,
    converged: bool,
}

impl LinearFit {
    pub fn new<T: Element>(py: Python, solution: Solution<T>) -> PyResult<Self> {
        let Solution { parameters, n_iterations, converged } = solution;
        let (weights, intercepts) = into_parameter_arrays(py, parameters)?;
        Ok(Self { weights, intercepts, n_iterations, converged })
    }
}
