//! The boundary of every kernel call: GIL release, cancellation, progress and error mapping.

use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;

use clfast_core::Error;
use clfast_core::runtime::Context;
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<CallContext>()
}

/// The thread limit and progress callback of a kernel call.
#[pyclass(frozen, module = "clfast._core")]
pub struct CallContext {
    max_threads: Option<usize>,
    progress: Option<Py<PyAny>>,
}

#[pymethods]
impl CallContext {
    #[new]
    #[pyo3(signature = (max_threads=None, progress=None))]
    pub fn new(max_threads: Option<usize>, progress: Option<Py<PyAny>>) -> Self {
        Self { max_threads, progress }
    }
}

impl CallContext {
    /// Runs `kernel` without the GIL. An exception from a signal handler, such as
    /// `KeyboardInterrupt`, or from the progress callback cancels it.
    pub fn run<R: Send>(
        &self,
        py: Python,
        kernel: impl FnOnce(&Context) -> clfast_core::Result<R> + Send,
    ) -> PyResult<R> {
        let stored_error = OnceLock::new();
        let poll_python = |fraction: f64| {
            let result = Python::attach(|py| {
                py.check_signals()?;
                self.progress
                    .as_ref()
                    .map_or(Ok(()), |callback| callback.call1(py, (fraction,)).map(drop))
            });
            result.map_err(|error| stored_error.set(error)).is_ok()
        };
        let result = py.detach(|| {
            let context = Context::new(self.max_threads, Some(&poll_python));
            panic::catch_unwind(AssertUnwindSafe(|| kernel(&context)))
        });
        if let Some(error) = stored_error.into_inner() {
            return Err(error);
        }
        // PyO3's `PanicException` is not a subclass of `Exception`, so it hangs process pools.
        let result = result.map_err(|payload| {
            let message = payload.downcast_ref::<String>().map(String::as_str);
            let message =
                message.or(payload.downcast_ref::<&str>().copied()).unwrap_or("unknown panic");
            PyRuntimeError::new_err(format!("a bug in clfast, please report it: {message}"))
        })?;
        result.map_err(to_py_err)
    }
}

/// A Python object that a kernel calls. An exception that it raises cancels the kernel, and is
/// stored for [`Self::propagate_error`].
pub struct Callback {
    object: Py<PyAny>,
    stored_error: OnceLock<PyErr>,
}

impl Callback {
    pub fn new(object: Py<PyAny>) -> Self {
        Self { object, stored_error: OnceLock::new() }
    }

    /// Returns the exception that the callback raised, if any, and otherwise the kernel's `result`.
    pub fn propagate_error<R>(self, result: PyResult<R>) -> PyResult<R> {
        self.stored_error.into_inner().map_or(result, Err)
    }

    pub fn invoke<R>(
        &self,
        body: impl FnOnce(&Bound<PyAny>) -> PyResult<R>,
    ) -> clfast_core::Result<R> {
        Python::attach(|py| body(self.object.bind(py))).map_err(|error| {
            let _ = self.stored_error.set(error);
            Error::Interrupted
        })
    }
}

/// Converts a kernel error to a Python exception.
pub fn to_py_err(error: Error) -> PyErr {
    match error {
        Error::Invalid(message) => PyValueError::new_err(message),
        Error::OutOfMemory => PyMemoryError::new_err(error.to_string()),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
    }
}

/// Creates the error for an invalid `value` of `option`, which Python validation normally rejects.
pub fn create_option_error(option: &str, value: &str) -> PyErr {
    PyValueError::new_err(format!("{option}={value:?} is not a supported value"))
}
