//! Text vectorization: from documents to a sparse matrix, or directly to linear model scores.
//!
//! A document is a slice of UTF-8 bytes. An [`Analyzer`] converts it to terms, which are spans of
//! one buffer, so that no term is allocated individually. The terms have four consumers:
//!
//! - [`TermCounter`] learns a vocabulary and counts its terms in the same pass.
//! - [`Vocabulary`] counts the terms of a fixed vocabulary.
//! - [`hash_terms`] counts terms by their MurmurHash3.
//! - [`Scorer`] multiplies each document's counts by a weight matrix, and stores no count matrix.

mod analyzer;
mod boilerplate;
pub(crate) mod chars;
mod counter;
mod csr;
mod duplicates;
mod elision;
mod hashing;
mod merge;
mod ngrams;
mod normalize;
mod scorer;
mod sentences;
mod sort;
mod spelling;
mod string_array;
mod term_frequency;
mod term_table;
mod tokenize;
mod transformer;
mod vocabulary;
mod weighting;

use std::ops::Range;

pub use analyzer::{Analyzer, NgramUnit};
pub use boilerplate::Boilerplate;
pub use counter::{CorpusCounts, TermCounter};
pub use csr::{CsrArrays, OutputElement};
pub use duplicates::{DuplicateGroups, find_duplicates};
pub use hashing::hash_terms;
pub use normalize::{AccentMode, Normalizer};
pub use scorer::{Scorer, WeightedFeatures};
pub use sentences::Sentences;
pub use string_array::StringArray;
pub use tokenize::{END_OF_TOKEN, Tokenizer};
pub use transformer::{apply_weighting, count_document_frequencies};
pub use vocabulary::Vocabulary;
pub use weighting::{Norm, Weighting};

use crate::runtime::partition_by_cost;
use crate::{Result, ensure};

/// The version of the token rules, which model files record. It must be incremented whenever the
/// terms of any text change.
///
/// Version 2 adds the word after an elision, and folds spelling variants when it strips accents.
pub const TOKENIZER_VERSION: u32 = 2;

/// The maximum document size. Normalization can expand text 11 times, and offsets are 32 bits.
pub const MAX_DOCUMENT_BYTES: usize = 1 << 28;

fn validate_document_sizes(documents: &[&[u8]]) -> Result<()> {
    for (index, document) in documents.iter().enumerate() {
        ensure!(
            document.len() <= MAX_DOCUMENT_BYTES,
            "document {index} has {} bytes, but the limit is {MAX_DOCUMENT_BYTES}; split it",
            document.len()
        );
    }
    Ok(())
}

/// Partitions `documents` into consecutive blocks that each take at least about 100 µs to analyze.
fn partition_documents(documents: &[&[u8]]) -> Result<Vec<Range<usize>>> {
    const BLOCK_BYTES: usize = 1 << 16;
    /// The fixed cost of a document, as an equivalent number of bytes.
    const OVERHEAD_BYTES: usize = 32;
    validate_document_sizes(documents)?;
    partition_by_cost(documents.iter().map(|document| document.len() + OVERHEAD_BYTES), BLOCK_BYTES)
}
