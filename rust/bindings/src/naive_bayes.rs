//! The sufficient statistics of naive Bayes.

use clfast_core::naive_bayes as core;
use pyo3::prelude::*;

use crate::call_context::CallContext;
use crate::matrix::{InputArray1, Matrix, as_optional_slice, as_slice, into_numpy, with_matrix};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(count_features, module)?)
}

/// Returns the weighted sum of the samples of each class.
#[pyfunction]
#[pyo3(signature = (context, x, labels, n_classes, sample_weight, require_non_negative=true))]
pub fn count_features(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    labels: InputArray1<u32>,
    n_classes: usize,
    sample_weight: Option<InputArray1<f64>>,
    require_non_negative: bool,
) -> PyResult<Py<PyAny>> {
    let labels = as_slice(&labels)?;
    let weights = as_optional_slice(&sample_weight)?;
    with_matrix!(x, x => {
        let counts = context.run(py, |context| {
            core::count_features(context, &x, labels, n_classes, weights, require_non_negative)
        })?;
        into_numpy(py, counts, [n_classes, x.n_columns()])
    })
}
