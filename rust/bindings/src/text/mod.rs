//! Text analysis, vectorization, scoring and duplicate detection.

mod analyzer;
mod corpus;
mod duplicates;
mod sentences;
mod vectorize;

use pyo3::prelude::*;

pub use self::corpus::{Documents, PackedStrings, pack_strings};
pub use self::sentences::Sentences;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    analyzer::register(module)?;
    corpus::register(module)?;
    duplicates::register(module)?;
    sentences::register(module)?;
    vectorize::register(module)
}
