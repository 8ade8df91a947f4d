//! NumPy arguments whose memory stays allocated while a kernel runs without the GIL.

use std::ops::Deref;

use numpy::ndarray::Dimension;
use numpy::{Element, Ix1, Ix2, Ix3, IxDyn, PyReadonlyArray, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::types::{PyMemoryView, PyWeakrefReference};
use pyo3::{ffi, intern};

/// A borrowed array whose memory cannot be resized or closed. Its elements can still be written.
pub struct InputArray<'py, T: Element, D: Dimension> {
    array: PyReadonlyArray<'py, T, D>,
    owner: Bound<'py, PyAny>,
    resize_guard: Option<Bound<'py, PyAny>>,
}

pub type InputArray1<'py, T> = InputArray<'py, T, Ix1>;
pub type InputArray2<'py, T> = InputArray<'py, T, Ix2>;
pub type InputArray3<'py, T> = InputArray<'py, T, Ix3>;
pub type InputArrayDyn<'py, T> = InputArray<'py, T, IxDyn>;

impl<'py, T: Element, D: Dimension> InputArray<'py, T, D> {
    /// Returns the object that owns the memory.
    pub fn owner(&self) -> &Bound<'py, PyAny> {
        &self.owner
    }

    /// Returns references that keep the memory allocated after this borrow ends.
    pub fn clone_references(&self) -> Vec<Py<PyAny>> {
        let references = [self.array.as_any(), &self.owner].into_iter().chain(&self.resize_guard);
        references.map(|reference| reference.clone().unbind()).collect()
    }
}

impl<'py, T: Element, D: Dimension> Deref for InputArray<'py, T, D> {
    type Target = PyReadonlyArray<'py, T, D>;

    fn deref(&self) -> &Self::Target {
        &self.array
    }
}

impl<'py, T: Element, D: Dimension> FromPyObject<'_, 'py> for InputArray<'py, T, D> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let array = object.extract()?;
        let owner = find_owner(object.to_owned())?;
        let resize_guard = create_resize_guard(&owner)?;
        Ok(Self { array, owner, resize_guard })
    }
}

/// Follows a chain of views to the object that owns their memory.
fn find_owner(mut view: Bound<PyAny>) -> PyResult<Bound<PyAny>> {
    loop {
        let attribute = if view.is_instance_of::<PyUntypedArray>() {
            intern!(view.py(), "base")
        } else if view.is_instance_of::<PyMemoryView>() {
            intern!(view.py(), "obj")
        } else {
            return Ok(view);
        };
        let base = view.getattr(attribute)?;
        if base.is_none() {
            return Ok(view);
        }
        view = base;
    }
}

/// Creates a guard. While it exists, `owner` raises instead of reallocating or unmapping memory.
fn create_resize_guard<'py>(owner: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    if owner.is_instance_of::<PyUntypedArray>() {
        // `ndarray.resize(refcheck=False)` ignores strong references, but not weak ones.
        return Ok(Some(PyWeakrefReference::new(owner)?.into_any()));
    }
    // SAFETY: `owner` is a live object, and its `Bound` proves that this thread is attached.
    let has_buffer = unsafe { ffi::PyObject_CheckBuffer(owner.as_ptr()) } != 0;
    // NumPy does not keep the buffer of an `mmap` or a `bytearray` exported.
    has_buffer.then(|| PyMemoryView::from(owner).map(Bound::into_any)).transpose()
}
