//! Tokenization without a branch per byte: compute a mask of the bytes that belong to a token,
//! pack it into bits, and extract the offsets of the bit transitions.
//!
//! The rules use character properties and not Unicode word boundaries (UAX #29), which do not
//! split `a.b` and which split Thai and kana into single letters.

use bytemuck::{Pod, Zeroable};
use pulp::Simd;

use super::chars::{self, PythonWordChars, get_flags};
use super::elision::find_elided_word;
use crate::Result;
use crate::runtime::memory::TryGrow;
use crate::simd;

/// The terminator of each token in a pretokenized document. This byte never occurs in UTF-8.
pub const END_OF_TOKEN: u8 = 0xff;

/// The number of token boundaries per 64 bytes that are written unconditionally. A few redundant
/// writes cost less than a mispredicted loop exit.
const N_UNCONDITIONAL_BOUNDARIES: usize = 28;

/// A range of byte offsets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline(always)]
    pub fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline(always)]
    pub fn get_bytes(self, text: &[u8]) -> &[u8] {
        &text[self.start as usize..self.end as usize]
    }
}

/// The definition of a token.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tokenizer {
    /// A run of letters, numbers and their marks, with internal joiners, or a character bigram in
    /// a script without spaces. With scikit-learn's normalization, a match of `\b\w\w+\b`.
    Words,
    /// A run of non-whitespace characters.
    Whitespace,
    /// The bytes before each [`END_OF_TOKEN`].
    Pretokenized,
}

/// A [`Tokenizer`] for raw text, resolved against the normalizer's rules.
#[derive(Clone, Copy)]
pub enum TokenRule<'a> {
    Words,
    SklearnWords(PythonWordChars<'a>),
    Whitespace,
}

/// The tokens of one document, in reusable buffers.
#[derive(Default)]
pub struct Tokens {
    /// 1 for each byte of a token and 0 elsewhere, padded to a multiple of 64.
    token_mask: Vec<u8>,
    /// The first `len` elements are valid. It never shrinks, so that boundaries can be written
    /// without a capacity check each.
    spans: Vec<Span>,
    len: usize,
    /// The output of a pass that inserts tokens, which is then swapped with `spans`.
    scratch_spans: Vec<Span>,
}

impl Tokens {
    pub fn spans(&self) -> &[Span] {
        &self.spans[..self.len]
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    pub fn push(&mut self, span: Span) -> Result<()> {
        self.spans.try_grow_to(self.len + 1)?;
        self.spans[self.len] = span;
        self.len += 1;
        Ok(())
    }

    /// Retains the tokens that satisfy `predicate`, without a branch per token.
    #[inline]
    pub fn retain(&mut self, mut predicate: impl FnMut(Span) -> bool) {
        let spans = &mut self.spans[..self.len];
        let mut n_retained = 0;
        for chunk_start in (0..spans.len()).step_by(64) {
            let chunk = spans[chunk_start..].iter().take(64).enumerate();
            let mut mask =
                chunk.fold(0_u64, |mask, (bit, &span)| mask | u64::from(predicate(span)) << bit);
            while mask != 0 {
                spans[n_retained] = spans[chunk_start + mask.trailing_zeros() as usize];
                n_retained += 1;
                mask &= mask - 1;
            }
        }
        self.len = n_retained;
    }

    /// Replaces the tokens by those of `text`, which is UTF-8.
    pub fn tokenize(&mut self, text: &[u8], rule: TokenRule) -> Result<()> {
        let padded_len = (text.len() + 1).next_multiple_of(64);
        self.token_mask.try_grow_to(padded_len)?;
        let token_mask = &mut self.token_mask[..padded_len];
        token_mask[text.len()..].fill(0);
        let has_non_ascii = mark_ascii_bytes(text, rule, &mut token_mask[..text.len()]);
        let decoded = if has_non_ascii { str::from_utf8(text).unwrap_or_default() } else { "" };
        let has_unspaced_script = mark_non_ascii_chars(decoded, rule, token_mask);
        self.len = find_spans(token_mask, &mut self.spans)?;
        if let TokenRule::SklearnWords(_) = rule {
            // scikit-learn's pattern requires at least two characters.
            let get_first_char_len = |span: Span| text[span.start as usize].leading_ones().max(1);
            if has_non_ascii {
                self.retain(|span| span.end - span.start > get_first_char_len(span));
            } else {
                self.retain(|span| span.end - span.start > 1);
            }
        }
        if has_unspaced_script {
            self.scratch_spans.clear();
            for &span in &self.spans[..self.len] {
                split_unspaced_script(decoded, span, &mut self.scratch_spans)?;
            }
            self.swap_buffers();
        }
        Ok(())
    }

    /// Inserts, after each token of `text` that starts with an elision, the word that follows it.
    pub fn add_elided_words(&mut self, text: &[u8]) -> Result<()> {
        let spans = &self.spans[..self.len];
        let mut n_copied = 0;
        self.scratch_spans.clear();
        for apostrophe in memchr::memchr_iter(b'\'', text) {
            // This skips the binary search for most English apostrophes.
            if matches!(text.get(apostrophe + 1), Some(b's' | b't' | b' ')) {
                continue;
            }
            let apostrophe = apostrophe as u32;
            let index = n_copied + spans[n_copied..].partition_point(|span| span.end <= apostrophe);
            let Some(&token) = spans.get(index) else { break };
            if let Some(word) = find_elided_word(text, token, apostrophe) {
                self.scratch_spans.try_extend(&spans[n_copied..=index])?;
                self.scratch_spans.try_push(word)?;
                n_copied = index + 1;
            }
        }
        if n_copied > 0 {
            self.scratch_spans.try_extend(&spans[n_copied..])?;
            self.swap_buffers();
        }
        Ok(())
    }

    fn swap_buffers(&mut self) {
        self.len = self.scratch_spans.len();
        std::mem::swap(&mut self.spans, &mut self.scratch_spans);
    }
}

/// Sets `token_mask` for the ASCII bytes of `text`, and returns whether any byte is not ASCII.
#[pulp::with_simd(mark_ascii_bytes = simd::arch())]
#[inline(always)]
fn mark_ascii_bytes_with<'a, S: Simd>(
    _: S,
    text: &'a [u8],
    rule: TokenRule<'a>,
    token_mask: &'a mut [u8],
) -> bool {
    #[inline(always)]
    fn is_alphanumeric(byte: u8) -> bool {
        ((byte | 0x20).wrapping_sub(b'a') < 26) | (byte.wrapping_sub(b'0') < 10)
    }
    let pairs = token_mask.iter_mut().zip(text);
    match rule {
        TokenRule::SklearnWords(_) => {
            pairs
                .for_each(|(mask, &byte)| *mask = u8::from(is_alphanumeric(byte) | (byte == b'_')));
        }
        // Python's ASCII whitespace is 0x09..=0x0d and 0x1c..=0x20.
        TokenRule::Whitespace => pairs.for_each(|(mask, &byte)| {
            *mask = u8::from((byte.wrapping_sub(9) > 4) & (byte.wrapping_sub(0x1c) > 4));
        }),
        TokenRule::Words => {
            pairs.for_each(|(mask, &byte)| *mask = u8::from(is_alphanumeric(byte)));
            if text.len() > 2 {
                let windows = text.iter().zip(&text[1..]).zip(&text[2..]);
                for (mask, ((&previous, &byte), &next)) in token_mask[1..].iter_mut().zip(windows) {
                    let is_joiner = (byte == b'\'') | (byte == b'_');
                    *mask |=
                        u8::from(is_joiner & is_alphanumeric(previous) & is_alphanumeric(next));
                }
            }
        }
    }
    !text.iter().fold(0, |combined_bits, byte| combined_bits | byte).is_ascii()
}

/// Sets `token_mask` for the non-ASCII characters of `text`, and returns whether any token needs
/// [`split_unspaced_script`].
fn mark_non_ascii_chars(text: &str, rule: TokenRule, token_mask: &mut [u8]) -> bool {
    let bytes = text.as_bytes();
    let is_word_char = |offset: usize| {
        text[offset..].chars().next().is_some_and(|c| get_flags(c) & chars::WORD != 0)
    };
    let is_ascii_joiner = |offset: usize| matches!(bytes.get(offset), Some(b'\'' | b'_'));
    let mut combined_flags = 0;
    for (start, c) in chars::iter_non_ascii(text) {
        let flags = get_flags(c);
        let end = start + c.len_utf8();
        let is_in_token = match rule {
            TokenRule::SklearnWords(word_chars) => word_chars.contains(c),
            TokenRule::Whitespace => flags & chars::WHITESPACE == 0,
            TokenRule::Words => {
                combined_flags |= flags;
                let follows_token = start > 0 && token_mask[start - 1] == 1;
                let is_in_token = flags & chars::WORD != 0
                    || follows_token && flags & chars::MARK != 0
                    || follows_token && flags & chars::JOINER != 0 && is_word_char(end);
                // The ASCII pass cannot classify a joiner that is adjacent to this character.
                if flags & chars::WORD != 0 && start > 1 && is_ascii_joiner(start - 1) {
                    token_mask[start - 1] = token_mask[start - 2];
                }
                if is_in_token && is_ascii_joiner(end) && is_word_char(end + 1) {
                    token_mask[end] = 1;
                }
                is_in_token
            }
        };
        (start..end).for_each(|offset| token_mask[offset] = u8::from(is_in_token));
    }
    combined_flags & chars::UNSPACED != 0
}

/// Writes the runs of ones in `token_mask`, which ends with a zero, and returns their count.
#[pulp::with_simd(find_spans = simd::arch())]
#[inline(always)]
fn find_spans_with<'a, S: Simd>(
    _: S,
    token_mask: &'a [u8],
    spans: &'a mut Vec<Span>,
) -> Result<usize> {
    let mut n_boundaries = 0;
    let mut carry = 0;
    for (chunk, chunk_start) in token_mask.as_chunks::<64>().0.iter().zip((0_u32..).step_by(64)) {
        let mut high_bits = [0; 64];
        (0..64).for_each(|index| high_bits[index] = chunk[index] << 7);
        let bits = simd::pack_high_bits(&high_bits);
        let mut transitions = bits ^ (bits << 1 | carry);
        carry = bits >> 63;
        // A chunk has up to 64 boundaries, and `n_boundaries` may be odd.
        spans.try_grow_to(n_boundaries / 2 + 33)?;
        let boundaries =
            &mut bytemuck::cast_slice_mut::<_, u32>(spans)[n_boundaries..n_boundaries + 64];
        let n_transitions = transitions.count_ones() as usize;
        n_boundaries += n_transitions;
        let (head, tail) = boundaries.split_at_mut(N_UNCONDITIONAL_BOUNDARIES);
        for boundary in head {
            *boundary = chunk_start + transitions.trailing_zeros();
            transitions &= transitions.wrapping_sub(1);
        }
        for boundary in &mut tail[..n_transitions.saturating_sub(N_UNCONDITIONAL_BOUNDARIES)] {
            *boundary = chunk_start + transitions.trailing_zeros();
            transitions &= transitions.wrapping_sub(1);
        }
    }
    Ok(n_boundaries / 2)
}

/// Splits the token at `span` at each boundary of a script without spaces. In such a script, the
/// tokens are each bigram of letters with their marks, each Han character and each isolated letter.
fn split_unspaced_script(text: &str, span: Span, output: &mut Vec<Span>) -> Result<()> {
    let token = &text[span.start as usize..span.end as usize];
    let mut letters = token
        .char_indices()
        .map(|(offset, c)| (span.start + offset as u32, get_flags(c)))
        .filter(|&(_, flags)| flags & chars::MARK == 0)
        .peekable();
    let mut pending_word: Option<Span> = None;
    let mut bigram_start = None;
    while let Some((start, flags)) = letters.next() {
        let (end, next_flags) = letters.peek().copied().unwrap_or((span.end, 0));
        if flags & chars::UNSPACED == 0 {
            bigram_start = None;
            if flags & chars::JOINER == 0 {
                let start = pending_word.map_or(start, |word| word.start);
                pending_word = Some(Span { start, end });
            }
            continue;
        }
        pending_word.take().map_or(Ok(()), |word| output.try_push(word))?;
        if let Some(start) = bigram_start {
            output.try_push(Span { start, end })?;
        }
        let is_isolated = bigram_start.is_none() && next_flags & chars::UNSPACED == 0;
        if is_isolated || flags & chars::HAN != 0 {
            output.try_push(Span { start, end })?;
        }
        bigram_start = Some(start);
    }
    pending_word.map_or(Ok(()), |word| output.try_push(word))
}
