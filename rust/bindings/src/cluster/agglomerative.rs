//! Agglomerative clustering.

use clfast_core::cluster::agglomerative::{self, Linkage, Metric};
use pyo3::prelude::*;

use crate::call_context::{CallContext, create_option_error};
use crate::matrix::{Matrix, into_numpy, with_matrix};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(compute_linkage_matrix, module)?)
}

/// Returns SciPy's linkage matrix for the rows of `x`.
#[pyfunction]
pub fn compute_linkage_matrix(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    metric: &str,
    linkage: &str,
) -> PyResult<Py<PyAny>> {
    let metric = match metric {
        "euclidean" | "l2" => Metric::Euclidean,
        "manhattan" | "l1" => Metric::Manhattan,
        "cosine" => Metric::Cosine,
        "precomputed" => Metric::Precomputed,
        name => return Err(create_option_error("metric", name)),
    };
    let linkage = match linkage {
        "ward" => Linkage::Ward,
        "single" => Linkage::Single,
        "complete" => Linkage::Complete,
        "average" => Linkage::Average,
        name => return Err(create_option_error("linkage", name)),
    };
    let merges = context.run(py, |context| {
        with_matrix!(x, x => agglomerative::compute_linkage_matrix(context, &x, metric, linkage))
    })?;
    let n_merges = merges.len();
    into_numpy(py, merges.into_flattened(), [n_merges, 4])
}
