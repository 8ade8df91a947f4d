//! Detection and removal of boilerplate: passages that many documents repeat verbatim, such as an
//! email footer. A passage is detected by its shingles, which are runs of [`SHINGLE_LEN`] tokens.

use std::collections::HashMap;

use super::analyzer::{Analyzer, AnalyzerScratch};
use super::hashing::hash_span;
use super::partition_documents;
use super::tokenize::Span;
use crate::Result;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};

/// The number of tokens in a shingle. Shorter repeated sequences are often common phrases.
const SHINGLE_LEN: usize = 6;

/// The document frequency of each frequent shingle, by its hash.
pub struct Boilerplate(HashMap<u64, usize>);

/// The tokens of one document, in reusable buffers.
#[derive(Default)]
struct Shingler {
    scratch: AnalyzerScratch,
    spans: Vec<Span>,
    token_hashes: Vec<u32>,
}

impl Shingler {
    fn hash_tokens(
        &mut self,
        context: &Context,
        analyzer: &Analyzer,
        document: &[u8],
    ) -> Result<()> {
        self.spans.clear();
        self.token_hashes.clear();
        analyzer.analyze(context, document, &mut self.scratch, |terms| {
            self.spans.try_extend(terms.spans)?;
            self.token_hashes.try_reserve(terms.spans.len())?;
            self.token_hashes.extend(terms.spans.iter().map(|&span| hash_span(terms.text, span)));
            Ok(())
        })
    }

    /// Yields the hash of the shingle that starts at each token.
    fn hash_shingles(&self) -> impl ExactSizeIterator<Item = u64> {
        self.token_hashes.windows(SHINGLE_LEN).map(|tokens| {
            tokens.iter().fold(0_u64, |hash, &token| {
                (hash.rotate_left(23) ^ u64::from(token)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
            })
        })
    }
}

impl Boilerplate {
    /// Finds the shingles that occur in at least `min_documents`. `analyzer` must yield unigrams.
    pub fn from_documents(
        context: &Context,
        analyzer: &Analyzer,
        documents: &[&[u8]],
        min_documents: usize,
    ) -> Result<Self> {
        let ranges = partition_documents(documents)?.into_iter();
        let mut shinglers = context.create_scratch::<Shingler>();
        let sorted_blocks = context.map_with(&mut shinglers, ranges, |shingler, range| {
            let mut block_hashes = Vec::new();
            for document in &documents[range] {
                shingler.hash_tokens(context, analyzer, document)?;
                let mut hashes = memory::collect(shingler.hash_shingles())?;
                hashes.sort_unstable();
                hashes.dedup();
                block_hashes.try_extend(&hashes)?;
            }
            block_hashes.sort_unstable();
            Ok(block_hashes)
        })?;
        drop(shinglers);
        // Each task counts the hashes with one value of the most significant byte.
        let frequent_hashes = context.map(0..256_u32, |top_byte| {
            let mut hashes = Vec::new();
            for block in &sorted_blocks {
                let find_start = |byte: u32| block.partition_point(|hash| hash >> 56 < byte.into());
                hashes.try_extend(&block[find_start(top_byte)..find_start(top_byte + 1)])?;
            }
            hashes.sort_unstable();
            let runs = hashes.chunk_by(|a, b| a == b).filter(|run| run.len() >= min_documents);
            Ok(Vec::from_iter(runs.map(|run| (run[0], run.len()))))
        })?;
        Ok(Self(frequent_hashes.into_iter().flatten().collect()))
    }

    /// Returns whether no boilerplate was found.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the normalized `documents`, with boilerplate replaced by spaces. A document that
    /// consists entirely of boilerplate is only normalized.
    pub fn clean_documents(
        &self,
        context: &Context,
        analyzer: &Analyzer,
        documents: &[&[u8]],
    ) -> Result<Vec<String>> {
        let ranges = partition_documents(documents)?.into_iter();
        let mut shinglers = context.create_scratch::<Shingler>();
        let blocks = context.map_with(&mut shinglers, ranges, |shingler, range| {
            let clean_document = |document: &&[u8]| {
                shingler.hash_tokens(context, analyzer, document)?;
                let text = analyzer.normalize(context, document)?;
                let mut bytes = memory::collect(text.bytes())?;
                let hashes = shingler.hash_shingles();
                let frequencies =
                    memory::collect(hashes.map(|hash| self.0.get(&hash).copied().unwrap_or(0)))?;
                for index in 0..frequencies.len() {
                    if is_inside_passage(&frequencies, index) {
                        let start = shingler.spans[index].start as usize;
                        let end = shingler.spans[index + SHINGLE_LEN - 1].end as usize;
                        bytes.get_mut(start..end).unwrap_or_default().fill(b' ');
                    }
                }
                let cleaned = String::from_utf8(bytes).unwrap_or_default();
                Ok(if cleaned.chars().any(char::is_alphanumeric) { cleaned } else { text })
            };
            documents[range].iter().map(clean_document).collect::<Result<Vec<_>>>()
        })?;
        let mut texts = memory::with_capacity(documents.len())?;
        blocks.into_iter().for_each(|block| texts.extend(block));
        Ok(texts)
    }
}

/// Returns whether the shingle at `index` is frequent, and overlaps no far more frequent one. Such
/// a shingle joins the last words of a message to a footer, and those words must not be removed.
fn is_inside_passage(frequencies: &[usize], index: usize) -> bool {
    let overlapping =
        index.saturating_sub(SHINGLE_LEN - 1)..frequencies.len().min(index + SHINGLE_LEN);
    frequencies[index] > 0
        && frequencies[overlapping].iter().all(|&frequency| frequency <= 2 * frequencies[index])
}
