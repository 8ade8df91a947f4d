//! Clustering.

mod agglomerative;
mod arguments;
mod fuzzy_art;
mod hmrf;
mod kmeans;
mod partitioned;
mod predict;

use pyo3::prelude::*;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    agglomerative::register(module)?;
    fuzzy_art::register(module)?;
    hmrf::register(module)?;
    kmeans::register(module)?;
    partitioned::register(module)?;
    predict::register(module)
}
