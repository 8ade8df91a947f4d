//! The lock on an output file.

use std::path::PathBuf;

use clfast_core::runtime::file_lock as core;
use pyo3::prelude::*;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<FileLock>()
}

#[pyclass(module = "clfast._core")]
pub struct FileLock(Option<core::FileLock>);

#[pymethods]
impl FileLock {
    #[staticmethod]
    fn try_acquire(path: PathBuf) -> PyResult<Option<Self>> {
        Ok(core::FileLock::try_acquire(path)?.map(|lock| Self(Some(lock))))
    }

    fn release(&mut self) {
        self.0 = None;
    }
}
