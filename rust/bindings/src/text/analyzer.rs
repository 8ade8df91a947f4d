//! Normalization and term extraction.

use clfast_core::text::{self as core, AccentMode, NgramUnit, Normalizer, Tokenizer};
use pyo3::prelude::*;
use pyo3::types::PyList;

use super::Documents;
use crate::call_context::{CallContext, create_option_error, to_py_err};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Analyzer>()?;
    module.add("TOKENIZER_VERSION", core::TOKENIZER_VERSION)
}

#[pyclass(frozen, module = "clfast._core")]
pub struct Analyzer(pub(super) core::Analyzer);

#[pymethods]
impl Analyzer {
    #[new]
    #[pyo3(signature = (
        *, analyzer, tokenizer, ngram_range, lowercase, strip_accents, python_word_chars,
        stop_words, version
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keyword-only in Python")]
    fn new(
        analyzer: &str,
        tokenizer: &str,
        ngram_range: (usize, usize),
        lowercase: bool,
        strip_accents: Option<&str>,
        python_word_chars: Option<&[u8]>,
        stop_words: Documents,
        version: u32,
    ) -> PyResult<Self> {
        let tokenizer = match tokenizer {
            "words" => Tokenizer::Words,
            "whitespace" => Tokenizer::Whitespace,
            "pretokenized" => Tokenizer::Pretokenized,
            value => return Err(create_option_error("tokenizer", value)),
        };
        let unit = match analyzer {
            "word" => NgramUnit::Token(tokenizer),
            "char" => NgramUnit::Char,
            "char_wb" => NgramUnit::CharInToken(tokenizer),
            value => return Err(create_option_error("analyzer", value)),
        };
        let accents = match strip_accents {
            None => AccentMode::Keep,
            Some("unicode") => AccentMode::Strip,
            Some("ascii") => AccentMode::Ascii,
            Some(value) => return Err(create_option_error("strip_accents", value)),
        };
        let normalizer = Normalizer {
            lowercase,
            accents,
            fold_punctuation: python_word_chars.is_none() && analyzer == "word",
            python_word_chars: python_word_chars.map(Into::into),
            version,
        };
        let (min_n, max_n) = ngram_range;
        core::Analyzer::new(normalizer, unit, min_n..=max_n, &stop_words.to_slices()?)
            .map(Self)
            .map_err(to_py_err)
    }

    /// Returns the terms of each document.
    fn extract_terms<'py>(
        &self,
        py: Python<'py>,
        context: &CallContext,
        documents: Documents,
    ) -> PyResult<Vec<Bound<'py, PyList>>> {
        let analyze_document = |document| {
            let terms = context.run(py, |context| self.0.extract_terms(context, document))?;
            PyList::new(py, terms.iter().map(String::from_utf8_lossy))
        };
        documents.to_slices()?.into_iter().map(analyze_document).collect()
    }

    /// Returns the normalized text of each document.
    fn normalize_documents(
        &self,
        py: Python,
        context: &CallContext,
        documents: Documents,
    ) -> PyResult<Vec<String>> {
        let documents = documents.to_slices()?;
        context.run(py, |context| {
            documents.iter().map(|document| self.0.normalize(context, document)).collect()
        })
    }
}
