//! Generates n-grams as spans of a text.
//!
//! The *boundaries* of a sequence of units (tokens or characters) are the start offset of each
//! unit, followed by the end offset of the last unit.

use std::ops::{Range, RangeInclusive};

use super::tokenize::Span;
use crate::Result;

/// The approximate number of terms per batch. Batching bounds the memory for n-gram spans.
pub const BATCH_LEN: usize = 4096;
/// The size limit of [`push_short_token_ngrams`]. Nearly every word fits, with its two spaces.
pub const MAX_SHORT_TOKEN_BYTES: usize = 16;

/// Sets `boundaries` to those of the UTF-8 characters in `span`.
#[inline]
pub fn find_char_boundaries(text: &[u8], span: Span, boundaries: &mut Vec<u32>) -> Result<()> {
    let bytes = span.get_bytes(text);
    boundaries.clear();
    boundaries.try_reserve(bytes.len() + 1)?;
    if bytes.is_ascii() {
        boundaries.extend(span.start..span.end + 1);
    } else {
        let leading_bytes = (span.start..).zip(bytes).filter(|&(_, &byte)| byte & 0xc0 != 0x80);
        boundaries.extend(leading_bytes.map(|(offset, _)| offset).chain([span.end]));
    }
    Ok(())
}

/// Appends the n-grams for each `n` in `ngram_range` to `batch`, and flushes it when it is full.
/// Each span excludes the `separator_len` bytes that end its last unit.
#[inline]
pub fn push_ngrams(
    boundaries: &[u32],
    ngram_range: RangeInclusive<usize>,
    separator_len: u32,
    batch: &mut Vec<Span>,
    sink: &mut impl FnMut(&[Span]) -> Result<()>,
) -> Result<()> {
    for n in *ngram_range.start()..boundaries.len().min(ngram_range.end().saturating_add(1)) {
        for (starts, ends) in boundaries.chunks(BATCH_LEN).zip(boundaries[n..].chunks(BATCH_LEN)) {
            let pairs = starts.iter().zip(ends);
            batch.extend(pairs.map(|(&start, &end)| Span { start, end: end - separator_len }));
            if batch.len() >= BATCH_LEN {
                flush_batch(batch, sink)?;
            }
        }
    }
    Ok(())
}

/// Appends the character n-grams of an ASCII `token` of at most [`MAX_SHORT_TOKEN_BYTES`].
#[inline]
pub fn push_short_token_ngrams(token: Span, ngram_range: Range<usize>, batch: &mut Vec<Span>) {
    for n in ngram_range.map(|n| n as u32) {
        // Writing a fixed number of spans and truncating costs less than a mispredicted loop exit.
        let new_len = batch.len() + (token.end - token.start - n) as usize + 1;
        let starts = token.start..token.start + MAX_SHORT_TOKEN_BYTES as u32;
        batch.extend(starts.map(|start| Span { start, end: start + n }));
        batch.truncate(new_len);
    }
}

/// Passes `batch` to `sink` and clears it, even if `sink` fails.
pub fn flush_batch(
    batch: &mut Vec<Span>,
    sink: &mut impl FnMut(&[Span]) -> Result<()>,
) -> Result<()> {
    let result = sink(batch);
    batch.clear();
    result
}
