//! Validated CSR index arrays that Python can read but not write.

use clfast_core::matrix::{CsrPattern, Index};
use numpy::ndarray::ArrayView1;
use numpy::{Element, PyArray1, PyArrayMethods};
use pyo3::prelude::*;

use super::{InputArray1, as_slice, extract_either};
use crate::call_context::CallContext;

/// The arguments `(indices, indptr)`.
pub enum IndexArrays<'py> {
    I32(InputArray1<'py, i32>, InputArray1<'py, i32>),
    I64(InputArray1<'py, i64>, InputArray1<'py, i64>),
}

extract_either!(IndexArrays, pair => pair.get_item(0)?.is_instance_of::<PyArray1<i32>>(),
    pair.extract().map(|(indices, indptr)| Self::I32(indices, indptr))?,
    pair.extract().map(|(indices, indptr)| Self::I64(indices, indptr))?
);

pub enum Storage {
    I32(CsrPattern<i32>),
    I64(CsrPattern<i64>),
}

/// The owner of a pattern. It exports no buffer, so NumPy cannot make a view of it writeable.
#[pyclass(frozen, module = "clfast._core")]
pub struct FrozenPattern(pub Storage);

impl FrozenPattern {
    /// Returns the pattern of `arrays`, or `None` if a row has unsorted or duplicate indices.
    /// Arrays from [`Self::create_views`] are neither copied nor validated again.
    pub fn from_arrays<'py>(
        context: &CallContext,
        arrays: &IndexArrays<'py>,
        n_values: usize,
        shape: (usize, usize),
    ) -> PyResult<Option<Bound<'py, Self>>> {
        macro_rules! reuse_or_copy {
            ($variant:ident, $indices:ident, $indptr:ident) => {{
                let py = $indices.py();
                let columns = as_slice($indices)?;
                let row_starts = as_slice($indptr)?;
                if let Ok(owner) = $indices.owner().cast::<Self>()
                    && let Storage::$variant(pattern) = &owner.get().0
                    && std::ptr::eq(pattern.columns(), columns)
                    && std::ptr::eq(pattern.row_starts(), row_starts)
                    && pattern.shape() == shape
                {
                    return Ok(Some(owner.clone()));
                }
                let pattern = context.run(py, |context| {
                    CsrPattern::copy_from(context, n_values, columns, row_starts, shape)
                })?;
                pattern.map(|pattern| Bound::new(py, Self(Storage::$variant(pattern)))).transpose()
            }};
        }
        match arrays {
            IndexArrays::I32(indices, indptr) => reuse_or_copy!(I32, indices, indptr),
            IndexArrays::I64(indices, indptr) => reuse_or_copy!(I64, indices, indptr),
        }
    }

    /// Creates read-only NumPy views `(indices, indptr)`.
    pub fn create_views(owner: &Bound<Self>) -> (Py<PyAny>, Py<PyAny>) {
        fn create_pair<I: Index + Element>(
            owner: &Bound<FrozenPattern>,
            pattern: &CsrPattern<I>,
        ) -> (Py<PyAny>, Py<PyAny>) {
            let create_view = |indices: &[I]| {
                let view = ArrayView1::from(indices);
                // SAFETY: both callers pass the pattern inside `owner`, which is frozen and so
                // never reallocates it. The array keeps `owner` alive.
                let array = unsafe { PyArray1::borrow_from_array(&view, owner.clone().into_any()) };
                array.readwrite().make_nonwriteable();
                array.into_any().unbind()
            };
            (create_view(pattern.columns()), create_view(pattern.row_starts()))
        }
        match &owner.get().0 {
            Storage::I32(pattern) => create_pair(owner, pattern),
            Storage::I64(pattern) => create_pair(owner, pattern),
        }
    }
}
