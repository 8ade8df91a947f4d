//! The extension module `clfast._core`. It converts arrays, releases the GIL and maps errors, and
//! contains no algorithms. stubtest checks it against its stub, `python/clfast/_core.pyi`.
//!
//! Each module adds its classes, functions and constants in its `register` function.

mod alignment;
mod call_context;
mod cluster;
mod decomposition;
mod distributed;
mod ensemble;
mod file_lock;
mod gaussian;
mod grammar;
mod linalg;
mod linear;
mod matrix;
mod naive_bayes;
mod neighbors;
mod neural;
mod optim;
mod reinforcement;
mod ripper;
mod runtime;
mod semi_supervised;
mod svm;
mod table;
mod tagging;
mod text;
mod text_classifier;
mod tree;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    alignment::register(module)?;
    call_context::register(module)?;
    cluster::register(module)?;
    decomposition::register(module)?;
    distributed::register(module)?;
    ensemble::register(module)?;
    file_lock::register(module)?;
    gaussian::register(module)?;
    grammar::register(module)?;
    linalg::register(module)?;
    linear::register(module)?;
    matrix::register(module)?;
    naive_bayes::register(module)?;
    neighbors::register(module)?;
    neural::register(module)?;
    reinforcement::register(module)?;
    ripper::register(module)?;
    runtime::register(module)?;
    semi_supervised::register(module)?;
    svm::register(module)?;
    table::register(module)?;
    tagging::register(module)?;
    text::register(module)?;
    text_classifier::register(module)?;
    tree::register(module)
}
