//! Conversion of Python strings, token lists and Arrow buffers to documents, and of string arrays
//! to Arrow buffers.

use clfast_core::runtime::memory::{self, TryGrow};
use clfast_core::text::{END_OF_TOKEN, StringArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyList, PyString};

use crate::call_context::to_py_err;
use crate::matrix::{InputArray1, as_slice, extract_either, into_numpy_1d};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Corpus>()
}

/// `(utf8, offsets)`, the NumPy buffers of an Arrow string array.
pub type PackedStrings = (Py<PyAny>, Py<PyAny>);

pub fn pack_strings(py: Python, strings: StringArray) -> PackedStrings {
    let (bytes, offsets) = strings.into_parts();
    (into_numpy_1d(py, bytes), into_numpy_1d(py, offsets))
}

/// Documents in either representation that the kernels can borrow without copying the text.
pub enum Documents<'py> {
    Corpus(PyRef<'py, Corpus>),
    /// The data and the offsets of an Arrow array of strings.
    Arrow(InputArray1<'py, u8>, InputArray1<'py, i64>),
}

extract_either!(Documents, documents => documents.is_instance_of::<Corpus>(),
    Self::Corpus(documents.extract()?),
    documents.extract().map(|(data, offsets)| Self::Arrow(data, offsets))?
);

impl Documents<'_> {
    pub fn to_slices(&self) -> PyResult<Vec<&[u8]>> {
        match self {
            Self::Corpus(corpus) => match &corpus.0 {
                Storage::Borrowed(strings) => memory::collect(strings.iter().map(|s| s.as_bytes())),
                Storage::Pretokenized(strings) => memory::collect(strings.iter()),
            },
            Self::Arrow(data, offsets) => {
                let (data, offsets) = (as_slice(data)?, as_slice(offsets)?);
                if !offsets.is_sorted()
                    || offsets.iter().any(|&offset| offset as usize > data.len())
                {
                    return Err(PyValueError::new_err(format!(
                        "string offsets must be non-decreasing and at most len(data)={}",
                        data.len()
                    )));
                }
                memory::collect(
                    offsets
                        .array_windows()
                        .map(|&[start, end]| &data[start as usize..end as usize]),
                )
            }
        }
        .map_err(to_py_err)
    }
}

/// Documents that are extracted from Python objects.
#[pyclass(frozen, module = "clfast._core")]
pub struct Corpus(Storage);

enum Storage {
    Borrowed(Vec<PyBackedStr>),
    Pretokenized(StringArray),
}

#[pymethods]
impl Corpus {
    /// Borrows the documents of a list. Returns `None` if any is not a `str`.
    #[staticmethod]
    fn from_strings(documents: &Bound<PyList>) -> PyResult<Option<Self>> {
        let mut strings = memory::with_capacity(documents.len()).map_err(to_py_err)?;
        for document in documents {
            let Ok(string) = document.cast_into::<PyString>() else { return Ok(None) };
            strings.push(to_utf8(string)?);
        }
        Ok(Some(Self(Storage::Borrowed(strings))))
    }

    /// Copies documents that are each an iterable of tokens.
    #[staticmethod]
    fn from_tokens(documents: &Bound<PyAny>) -> PyResult<Self> {
        let mut joined_documents = StringArray::default();
        let mut buffer = Vec::new();
        for document in documents.try_iter()? {
            documents.py().check_signals()?;
            buffer.clear();
            for token in document?.try_iter()? {
                let token = token?;
                let Ok(string) = token.cast::<PyString>() else {
                    let message =
                        format!("a token is {}; every token must be a str", token.repr()?);
                    return Err(PyTypeError::new_err(message));
                };
                buffer.try_extend(to_utf8(string.clone())?.as_bytes()).map_err(to_py_err)?;
                buffer.try_push(END_OF_TOKEN).map_err(to_py_err)?;
            }
            joined_documents.push(&buffer).map_err(to_py_err)?;
        }
        Ok(Self(Storage::Pretokenized(joined_documents)))
    }
}

/// Replaces each unpaired surrogate, which UTF-8 cannot encode, by U+FFFD. Neither is a word
/// character, so word boundaries are unchanged.
fn to_utf8(string: Bound<PyString>) -> PyResult<PyBackedStr> {
    PyBackedStr::try_from(string.clone())
        .or_else(|_| PyString::new(string.py(), &string.to_string_lossy()).try_into())
}
