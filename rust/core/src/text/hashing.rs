//! Feature hashing (Weinberger et al., 2009, "Feature hashing for large scale multitask learning"),
//! with the same hash function as scikit-learn.
//!
//! A term whose signed 32-bit MurmurHash3 is `h` has the column `|h| mod n_features`. With
//! `alternate_sign`, each occurrence counts as `sign(h)`.

use super::analyzer::{Analyzer, AnalyzerScratch};
use super::csr::{CountBlock, CsrArrays, OutputElement, RowCounter, TermCount};
use super::sort::RowSorter;
use super::tokenize::Span;
use super::weighting::Weighting;
use crate::runtime::{Context, fmix32};
use crate::{Result, ensure};

/// Returns the weighted matrix of the hashed term counts of `documents`.
pub fn hash_terms<V: OutputElement>(
    context: &Context,
    analyzer: &Analyzer,
    documents: &[&[u8]],
    n_features: u32,
    alternate_sign: bool,
    weighting: Weighting,
) -> Result<CsrArrays<V>> {
    ensure!(
        (1..=i32::MAX as u32).contains(&n_features),
        "n_features is {n_features}; it must be in [1, 2^31)"
    );
    let create_counter = || HashingCounter {
        analyzer,
        n_features,
        alternate_sign,
        scratch: AnalyzerScratch::default(),
        occurrences: Vec::new(),
        sorter: RowSorter::default(),
    };
    CsrArrays::from_documents(context, documents, create_counter, n_features as usize, weighting)
}

struct HashingCounter<'a> {
    analyzer: &'a Analyzer,
    n_features: u32,
    alternate_sign: bool,
    scratch: AnalyzerScratch,
    occurrences: Vec<TermCount>,
    sorter: RowSorter,
}

impl RowCounter for HashingCounter<'_> {
    fn count_row(
        &mut self,
        context: &Context,
        document: &[u8],
        block: &mut CountBlock,
    ) -> Result<()> {
        self.occurrences.clear();
        self.analyzer.analyze(context, document, &mut self.scratch, |terms| {
            self.occurrences.try_reserve(terms.spans.len())?;
            self.occurrences.extend(terms.spans.iter().map(|span| {
                let hash = hash_span(terms.text, *span).cast_signed();
                let count = if self.alternate_sign && hash < 0 { -1 } else { 1 };
                TermCount { id: hash.unsigned_abs() % self.n_features, count }
            }));
            Ok(())
        })?;
        // A dense array of counters could take 8 GB, so equal columns are grouped by sorting.
        let sorted = self.sorter.sort(&mut self.occurrences, self.n_features as usize)?;
        block.entries.try_reserve(sorted.len())?;
        for run in sorted.chunk_by(|a, b| a.id == b.id) {
            let count = run.iter().map(|entry| entry.count).sum();
            block.entries.push(TermCount { id: run[0].id, count });
        }
        block.end_row()
    }
}

/// Hashes the term at `span`. `text` must be padded like the text of a `TermBatch`.
#[inline]
pub(super) fn hash_span(text: &[u8], span: Span) -> u32 {
    murmur3(&text[span.start as usize..], span.len())
}

/// Computes Appleby's 32-bit MurmurHash3 of `padded[..len]`, with seed 0. At least 4 bytes of
/// padding must follow, so that the tail is one masked load.
#[inline]
fn murmur3(padded: &[u8], len: usize) -> u32 {
    let mix_word =
        |word: u32| word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    let words = padded.as_chunks::<4>().0;
    let hash = words[..len / 4].iter().fold(0_u32, |hash, &word| {
        (hash ^ mix_word(u32::from_le_bytes(word)))
            .rotate_left(13)
            .wrapping_mul(5)
            .wrapping_add(0xe654_6b64)
    });
    let tail = u32::from_le_bytes(words[len / 4]) & ((1 << (8 * (len % 4))) - 1);
    fmix32(hash ^ mix_word(tail) ^ len as u32)
}
