//! Sentences as sequences of word ids, and word normalization.

use clfast_core::runtime::memory;
use clfast_core::text::{self, Normalizer};
use pyo3::prelude::*;

use super::Documents;
use crate::call_context::{CallContext, to_py_err};
use crate::matrix::{InputArray1, as_slice};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(normalize_words, module)?)
}

/// `(word_ids, offsets, n_words)`, the arguments of [`text::Sentences::new`].
#[derive(FromPyObject)]
pub struct Sentences<'py>(InputArray1<'py, u32>, InputArray1<'py, usize>, usize);

impl Sentences<'_> {
    pub fn view(&self) -> PyResult<text::Sentences<'_>> {
        text::Sentences::new(as_slice(&self.0)?, as_slice(&self.1)?, self.2).map_err(to_py_err)
    }
}

/// Returns each word in NFC, with ASCII apostrophes and without invisible characters.
#[pyfunction]
fn normalize_words(
    py: Python,
    context: &CallContext,
    words: Documents,
    lowercase: bool,
) -> PyResult<Vec<String>> {
    let words = words.to_slices()?;
    let normalizer = Normalizer::for_words(lowercase);
    context.run(py, |context| {
        let mut normalized = memory::with_capacity(words.len())?;
        for word in words {
            normalized.push(normalizer.normalize(context, word)?);
        }
        Ok(normalized)
    })
}
