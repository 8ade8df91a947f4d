//! Hashing of token bigrams, and detection of a footer that a group of documents shares.

use std::collections::{HashMap, HashSet};

use crate::Result;
use crate::runtime::memory::TryGrow;
use crate::runtime::{Context, fmix32};
use crate::text::analyzer::{Analyzer, AnalyzerScratch};
use crate::text::hashing::hash_span;

/// The maximum number of non-numeric tokens in a template field, such as a name.
const MAX_FIELD_TOKENS: usize = 3;
const MAX_SAMPLE_DOCUMENTS: usize = 64;
/// The token hash of the start and the end of a document.
const BOUNDARY_HASH: u32 = 0;
/// The token hash of every masked number.
const NUMBER_HASH: u32 = 1;

/// Converts a document to the hashes of its token bigrams. Its start and end count as tokens.
#[derive(Clone, Copy)]
pub struct BigramHasher<'a> {
    pub analyzer: &'a Analyzer,
    /// Bigram hashes to omit from the output.
    pub ignored_hashes: &'a HashSet<u32>,
    /// Whether all tokens that contain a digit have the same hash.
    pub mask_numbers: bool,
}

impl BigramHasher<'_> {
    /// Sets `hashes` to the bigram hashes of `document`, in document order.
    pub fn hash_bigrams(
        self,
        context: &Context,
        document: &[u8],
        scratch: &mut AnalyzerScratch,
        hashes: &mut Vec<u32>,
    ) -> Result<()> {
        hashes.clear();
        let mut previous_hash = BOUNDARY_HASH;
        self.analyzer.analyze(context, document, scratch, |terms| {
            hashes.try_reserve(terms.spans.len())?;
            hashes.extend(terms.spans.iter().map(|&span| {
                let is_masked =
                    self.mask_numbers && span.get_bytes(terms.text).iter().any(u8::is_ascii_digit);
                let hash = if is_masked { NUMBER_HASH } else { hash_span(terms.text, span) };
                combine_hashes(std::mem::replace(&mut previous_hash, hash), hash)
            }));
            Ok(())
        })?;
        hashes.try_push(combine_hashes(previous_hash, BOUNDARY_HASH))?;
        if !self.ignored_hashes.is_empty() {
            hashes.retain(|hash| !self.ignored_hashes.contains(hash));
        }
        Ok(())
    }

    /// Returns the bigrams that most documents of `group` share, if they form a footer, and
    /// otherwise an empty set. Documents with a common footer differ in entire phrases, whereas
    /// instances of a template differ only in short fields.
    pub fn find_footer(self, context: &Context, group: &[&[u8]]) -> Result<HashSet<u32>> {
        let sample = Self { mask_numbers: true, ..self }.hash_sample(context, group)?;
        let common_bigrams = find_common_bigrams(&sample)?;
        // A field of `n` tokens occurs in `n + 1` bigrams.
        let has_distinct_phrase = |hashes: &&Vec<u32>| {
            let mut runs = hashes.split(|hash| common_bigrams.contains(hash));
            runs.any(|run| run.len() > MAX_FIELD_TOKENS + 1)
        };
        if 2 * sample.iter().filter(has_distinct_phrase).count() <= sample.len() {
            return Ok(HashSet::new());
        }
        find_common_bigrams(&self.hash_sample(context, group)?)
    }

    fn hash_sample(self, context: &Context, group: &[&[u8]]) -> Result<Vec<Vec<u32>>> {
        let mut scratch = AnalyzerScratch::default();
        let sample = group.iter().step_by(group.len().div_ceil(MAX_SAMPLE_DOCUMENTS));
        sample
            .map(|document| {
                let mut hashes = Vec::new();
                self.hash_bigrams(context, document, &mut scratch, &mut hashes)?;
                Ok(hashes)
            })
            .collect()
    }
}

#[inline(always)]
fn combine_hashes(left_hash: u32, right_hash: u32) -> u32 {
    fmix32(left_hash.wrapping_mul(0x9e37_79b1) ^ right_hash)
}

/// Returns the hashes that more than half of the documents contain.
fn find_common_bigrams(documents: &[Vec<u32>]) -> Result<HashSet<u32>> {
    let mut frequencies = HashMap::<u32, usize>::new();
    for hashes in documents {
        frequencies.try_reserve(hashes.len())?;
        for hash in HashSet::<_>::from_iter(hashes) {
            *frequencies.entry(*hash).or_default() += 1;
        }
    }
    frequencies.retain(|_, frequency| 2 * *frequency > documents.len());
    Ok(frequencies.into_keys().collect())
}
