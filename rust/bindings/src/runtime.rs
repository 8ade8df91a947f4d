//! Process-wide settings: threads and the SIMD level.

use std::ffi::c_int;

use clfast_core::runtime;
use clfast_core::simd::Level;
use pyo3::prelude::*;

use crate::call_context::to_py_err;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(num_threads, module)?)?;
    module.add_function(wrap_pyfunction!(set_num_threads, module)?)?;
    module.add_function(wrap_pyfunction!(simd_level, module)?)?;
    module.add_function(wrap_pyfunction!(simd_levels, module)?)?;
    module.add_function(wrap_pyfunction!(force_simd_level, module)?)?;
    module.add("VERSION", env!("CARGO_PKG_VERSION"))
}

#[pyfunction]
pub fn num_threads() -> usize {
    runtime::num_threads()
}

#[pyfunction]
pub fn set_num_threads(threads: usize) {
    runtime::set_num_threads(threads);
}

/// The symbol by which threadpoolctl identifies this library among those with the same file name.
// SAFETY: the `clfast_` prefix prevents a collision with another library's symbol.
#[unsafe(no_mangle)]
extern "C" fn clfast_num_threads() -> c_int {
    runtime::num_threads() as c_int
}

#[pyfunction]
pub fn simd_level() -> &'static str {
    Level::current().name()
}

#[pyfunction]
pub fn simd_levels() -> Vec<&'static str> {
    Level::available().map(Level::name).collect()
}

#[pyfunction]
pub fn force_simd_level(name: &str) -> PyResult<()> {
    Level::force(name).map_err(to_py_err)
}
