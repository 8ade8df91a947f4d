//! Nearest neighbor search.

use clfast_core::neighbors::{self, Metric, SearchLimits};
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::call_context::CallContext;
use crate::matrix::{Matrix, with_matrix};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Neighbors>()?;
    module.add_function(wrap_pyfunction!(find_neighbors, module)?)?;
    module.add_function(wrap_pyfunction!(build_approximate_graph, module)?)
}

/// The arrays of a CSR matrix with a row for each query.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct Neighbors {
    distances: Py<PyArray1<f64>>,
    indices: Py<PyArray1<i64>>,
    indptr: Py<PyArray1<i64>>,
}

impl Neighbors {
    fn new(py: Python, graph: neighbors::NeighborGraph) -> Self {
        Self {
            distances: PyArray1::from_vec(py, graph.distances).unbind(),
            indices: PyArray1::from_vec(py, graph.indices).unbind(),
            indptr: PyArray1::from_vec(py, graph.indptr).unbind(),
        }
    }
}

fn select_metric(is_cosine: bool) -> Metric {
    if is_cosine { Metric::Cosine } else { Metric::Euclidean }
}

/// Without `queries`, returns each sample's neighbors among the other samples.
#[pyfunction]
pub fn find_neighbors(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    queries: Option<&Matrix>,
    is_cosine: bool,
    n_neighbors: usize,
    radius: f64,
) -> PyResult<Neighbors> {
    let excludes_self = queries.is_none();
    let queries = queries.unwrap_or(x);
    let metric = select_metric(is_cosine);
    let limits = SearchLimits { n_neighbors, radius };
    let graph = context.run(py, |context| {
        with_matrix!(x, x => with_matrix!(queries, queries => {
            neighbors::find_neighbors(context, x, queries, excludes_self, metric, limits)
        }))
    })?;
    Ok(Neighbors::new(py, graph))
}

#[pyfunction]
pub fn build_approximate_graph(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    is_cosine: bool,
    n_neighbors: usize,
    seed: u64,
) -> PyResult<Neighbors> {
    let metric = select_metric(is_cosine);
    let graph = context.run(py, |context| {
        with_matrix!(x, x => {
            neighbors::build_approximate_graph(context, x, metric, n_neighbors, seed)
        })
    })?;
    Ok(Neighbors::new(py, graph))
}
