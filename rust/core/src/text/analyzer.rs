//! The analysis pipeline: normalization, tokenization, stop word removal and n-gram generation.

use std::ops::RangeInclusive;

use super::chars::{self, PythonWordChars};
use super::ngrams::{
    BATCH_LEN, MAX_SHORT_TOKEN_BYTES, find_char_boundaries, flush_batch, push_ngrams,
    push_short_token_ngrams,
};
use super::normalize::Normalizer;
use super::term_table::{KEY_BYTES, TermBatch, TermTable};
use super::tokenize::{END_OF_TOKEN, Span, TokenRule, Tokenizer, Tokens};
use super::{StringArray, validate_document_sizes};
use crate::runtime::Context;
use crate::runtime::memory::TryGrow;
use crate::{Result, ensure};

/// The unit of an n-gram.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NgramUnit {
    /// Tokens, joined by spaces (`analyzer="word"`).
    Token(Tokenizer),
    /// Characters of the document (`analyzer="char"`).
    Char,
    /// Characters of one token, padded with a space at each end (`analyzer="char_wb"`).
    CharInToken(Tokenizer),
}

/// Converts documents to terms.
pub struct Analyzer {
    normalizer: Normalizer,
    unit: NgramUnit,
    ngram_range: RangeInclusive<usize>,
    stop_words: Option<TermTable>,
}

/// Per-thread buffers.
#[derive(Default)]
pub(super) struct AnalyzerScratch {
    /// The normalized document.
    text: Vec<u8>,
    tokens: Tokens,
    /// The buffer of the n-gram spans: the joined tokens, or `text` with whitespace collapsed.
    ngram_text: Vec<u8>,
    /// The unit boundaries in `ngram_text`.
    boundaries: Vec<u32>,
    batch: Vec<Span>,
}

impl Analyzer {
    /// Creates an analyzer that generates the n-grams of `unit` for each `n` in `ngram_range`.
    pub fn new(
        normalizer: Normalizer,
        unit: NgramUnit,
        ngram_range: RangeInclusive<usize>,
        stop_words: &[&[u8]],
    ) -> Result<Self> {
        ensure!(
            *ngram_range.start() >= 1 && !ngram_range.is_empty(),
            "ngram_range is {:?}; it must be (low, high) with 1 <= low <= high",
            (ngram_range.start(), ngram_range.end())
        );
        let stop_words = (!stop_words.is_empty())
            .then(|| TermTable::from_terms(&Context::new(Some(1), None), stop_words))
            .transpose()?;
        Ok(Self { normalizer, unit, ngram_range, stop_words })
    }

    /// Returns the terms of `document`, in scikit-learn's order.
    pub fn extract_terms(&self, context: &Context, document: &[u8]) -> Result<StringArray> {
        validate_document_sizes(&[document])?;
        let mut terms = StringArray::default();
        self.analyze(context, document, &mut AnalyzerScratch::default(), |batch| {
            batch.spans.iter().try_for_each(|span| terms.push(span.get_bytes(batch.text)))
        })?;
        Ok(terms)
    }

    /// Returns the normalized `document`.
    pub fn normalize(&self, context: &Context, document: &[u8]) -> Result<String> {
        self.normalizer.normalize(context, document)
    }

    /// Passes the terms of `document` to `sink`, in batches.
    pub(super) fn analyze(
        &self,
        context: &Context,
        document: &[u8],
        scratch: &mut AnalyzerScratch,
        mut sink: impl FnMut(TermBatch) -> Result<()>,
    ) -> Result<()> {
        let mut sink = |text: &[u8], spans: &[Span]| {
            spans.chunks(BATCH_LEN).try_for_each(|spans| {
                if spans.len() == BATCH_LEN {
                    context.check_interrupt()?;
                }
                sink(TermBatch { text, spans })
            })
        };
        let min_n = *self.ngram_range.start();
        let max_n = *self.ngram_range.end();
        match self.unit {
            NgramUnit::Token(tokenizer) => {
                self.tokenize(context, document, tokenizer, scratch)?;
                if min_n == 1 {
                    sink(&scratch.text, scratch.tokens.spans())?;
                }
                if max_n > 1 {
                    scratch.join_tokens()?;
                    let AnalyzerScratch { ngram_text, boundaries, batch, .. } = scratch;
                    let mut sink = |spans: &[Span]| sink(ngram_text, spans);
                    // Each unit is a token and its trailing space, so the separator has length 1.
                    push_ngrams(boundaries, min_n.max(2)..=max_n, 1, batch, &mut sink)?;
                    flush_batch(batch, &mut sink)?;
                }
                Ok(())
            }
            NgramUnit::Char => {
                scratch.text.clear();
                self.normalizer.normalize_into(context, document, &mut scratch.text)?;
                scratch.collapse_whitespace()?;
                let AnalyzerScratch { ngram_text, boundaries, batch, .. } = scratch;
                let mut sink = |spans: &[Span]| sink(ngram_text, spans);
                push_ngrams(boundaries, min_n..=max_n, 0, batch, &mut sink)?;
                flush_batch(batch, &mut sink)
            }
            NgramUnit::CharInToken(tokenizer) => {
                self.tokenize(context, document, tokenizer, scratch)?;
                scratch.join_tokens()?;
                let AnalyzerScratch { ngram_text, boundaries, batch, .. } = scratch;
                let mut sink = |spans: &[Span]| sink(ngram_text, spans);
                let mut char_boundaries = Vec::new();
                let is_ascii = ngram_text[..boundaries[boundaries.len() - 1] as usize].is_ascii();
                for window in boundaries.windows(2) {
                    let padded_token = Span { start: window[0] - 1, end: window[1] };
                    let len = padded_token.len();
                    if len <= MAX_SHORT_TOKEN_BYTES
                        && (is_ascii || padded_token.get_bytes(ngram_text).is_ascii())
                    {
                        let ngram_range = len.min(min_n)..len.min(max_n) + 1;
                        push_short_token_ngrams(padded_token, ngram_range, batch);
                        if batch.len() >= BATCH_LEN {
                            flush_batch(batch, &mut sink)?;
                        }
                        continue;
                    }
                    find_char_boundaries(ngram_text, padded_token, &mut char_boundaries)?;
                    // A padded token of fewer than `min_n` characters is one term.
                    let n_chars = char_boundaries.len() - 1;
                    push_ngrams(&char_boundaries, min_n.min(n_chars)..=max_n, 0, batch, &mut sink)?;
                }
                flush_batch(batch, &mut sink)
            }
        }
    }

    /// Fills `scratch.tokens` and `scratch.text`, which is padded as [`TermBatch`] requires.
    fn tokenize(
        &self,
        context: &Context,
        document: &[u8],
        tokenizer: Tokenizer,
        scratch: &mut AnalyzerScratch,
    ) -> Result<()> {
        let AnalyzerScratch { text, tokens, batch, .. } = scratch;
        text.clear();
        batch.clear();
        let rule = match (tokenizer, &self.normalizer.python_word_chars) {
            (Tokenizer::Words, None) => Some(TokenRule::Words),
            (Tokenizer::Words, Some(bitset)) => {
                Some(TokenRule::SklearnWords(PythonWordChars(bitset)))
            }
            (Tokenizer::Whitespace, _) => Some(TokenRule::Whitespace),
            (Tokenizer::Pretokenized, _) => None,
        };
        if let Some(rule) = rule {
            self.normalizer.normalize_into(context, document, text)?;
            tokens.tokenize(text, rule)?;
            if matches!(rule, TokenRule::Words) && self.normalizer.version >= 2 {
                tokens.add_elided_words(text)?;
            }
        } else {
            tokens.clear();
            for token in document.split_inclusive(|&byte| byte == END_OF_TOKEN) {
                let start = text.len() as u32;
                let token = token.strip_suffix(&[END_OF_TOKEN]).unwrap_or(token);
                self.normalizer.normalize_into(context, token, text)?;
                tokens.push(Span { start, end: text.len() as u32 })?;
            }
        }
        text.try_extend(&[0; KEY_BYTES])?;
        if let Some(stop_words) = &self.stop_words {
            tokens.retain(|span| !stop_words.contains(text, span));
        }
        Ok(())
    }
}

impl AnalyzerScratch {
    /// Sets `ngram_text` to the tokens, with a space between them and at each end.
    fn join_tokens(&mut self) -> Result<()> {
        let Self { text, tokens, ngram_text, boundaries, .. } = self;
        let spans = tokens.spans();
        let n_bytes: usize = spans.iter().map(|span| span.len() + 1).sum();
        ensure!(
            n_bytes < u32::MAX as usize,
            "the tokens of a document total {n_bytes} bytes, but the limit is 4 GiB; split it"
        );
        ngram_text.try_grow_to(1 + n_bytes + KEY_BYTES)?;
        boundaries.clear();
        boundaries.try_reserve(spans.len() + 1)?;
        let mut offset = 0;
        for span in spans {
            let start = span.start as usize;
            let len = span.len();
            ngram_text[offset] = b' ';
            offset += 1;
            boundaries.push(offset as u32);
            // One fixed-size copy covers nearly every token. The next token overwrites the excess.
            ngram_text[offset..offset + KEY_BYTES].copy_from_slice(&text[start..start + KEY_BYTES]);
            if len > KEY_BYTES {
                ngram_text[offset..offset + len].copy_from_slice(span.get_bytes(text));
            }
            offset += len;
        }
        ngram_text[offset] = b' ';
        boundaries.push(offset as u32 + 1);
        Ok(())
    }

    /// Sets `ngram_text` to `text`, with each run of two or more whitespace characters replaced by
    /// one space, as in scikit-learn.
    fn collapse_whitespace(&mut self) -> Result<()> {
        let Self { text, ngram_text, boundaries, batch, .. } = self;
        batch.clear();
        ngram_text.clear();
        ngram_text.try_reserve(text.len() + KEY_BYTES)?;
        let mut run_start = None;
        for c in str::from_utf8(text).unwrap_or_default().chars() {
            let is_whitespace = chars::get_flags(c) & chars::WHITESPACE != 0;
            if is_whitespace && let Some(start) = run_start {
                ngram_text.truncate(start);
                ngram_text.push(b' ');
            } else {
                run_start = is_whitespace.then_some(ngram_text.len());
                ngram_text.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
        let span = Span { start: 0, end: ngram_text.len() as u32 };
        find_char_boundaries(ngram_text, span, boundaries)?;
        ngram_text.try_extend(&[0; KEY_BYTES])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn extract_terms(
        unit: NgramUnit,
        ngram_range: RangeInclusive<usize>,
        text: &str,
    ) -> Vec<String> {
        let normalizer = Normalizer::for_words(true);
        let analyzer = Analyzer::new(normalizer, unit, ngram_range, &[b"the"]).unwrap();
        let terms = analyzer.extract_terms(&Context::new(None, None), text.as_bytes()).unwrap();
        terms.iter().map(|term| String::from_utf8_lossy(term).into()).collect()
    }

    #[test]
    fn word_tokens_include_marks_and_joiners() {
        let text = "The İzmir 'ng’ombe' लड़की, 猫と cat";
        let actual = extract_terms(NgramUnit::Token(Tokenizer::Words), 1..=1, text);
        assert_eq!(actual, ["izmir", "ng'ombe", "लड़की", "猫", "猫と", "cat"]);
    }

    #[test]
    fn ngrams_skip_stop_words_and_pad_tokens() {
        assert_eq!(
            extract_terms(NgramUnit::Token(Tokenizer::Words), 2..=3, "a the b, c"),
            ["a b", "b c", "a b c"]
        );
        assert_eq!(
            extract_terms(NgramUnit::CharInToken(Tokenizer::Whitespace), 4..=4, "é abc"),
            [" é ", " abc", "abc "]
        );
        assert_eq!(extract_terms(NgramUnit::Char, 2..=2, "a \n é"), ["a ", " é"]);
    }
}
