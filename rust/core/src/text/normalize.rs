//! Text normalization: lowercasing, Unicode composition (UAX #15) and accent stripping.
//!
//! Most words need only ASCII lowercasing, so text is copied in bulk. Only a word that contains a
//! character with one of the slow-path flags is normalized character by character.

use std::sync::Arc;

use pulp::Simd;
use unicode_normalization::UnicodeNormalization;

use super::TOKENIZER_VERSION;
use super::chars::{self, PythonWordChars, get_flags};
use super::spelling::{compose_chillus, fold_spelling};
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::{Error, Result, simd};

const ASCII_CASE_BIT: u8 = 0x20;
/// The slow path polls for interrupts after each `1 << POLL_INTERVAL_BITS` bytes.
const POLL_INTERVAL_BITS: u32 = 16;

/// The treatment of accents.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AccentMode {
    /// Preserves accents.
    Keep,
    /// Applies NFKD and removes accents.
    Strip,
    /// Applies NFKD and removes all non-ASCII characters.
    Ascii,
}

/// The normalization that precedes tokenization.
#[derive(Debug, Clone)]
pub struct Normalizer {
    /// Whether to lowercase.
    pub lowercase: bool,
    /// The treatment of accents.
    pub accents: AccentMode,
    /// Whether to remove invisible characters and replace typographic apostrophes by `'`.
    pub fold_punctuation: bool,
    /// For scikit-learn's rules, a bitset of the characters that Python's `\w` matches. `None`
    /// selects clfast's rules, which compose to NFC and strip only the marks that are accents.
    pub python_word_chars: Option<Arc<[u8]>>,
    /// The version of clfast's rules, at most [`TOKENIZER_VERSION`].
    pub version: u32,
}

impl Normalizer {
    /// Creates the normalizer for pretokenized words, which unifies visually identical forms.
    pub fn for_words(lowercase: bool) -> Self {
        Self {
            lowercase,
            accents: AccentMode::Keep,
            fold_punctuation: true,
            python_word_chars: None,
            version: TOKENIZER_VERSION,
        }
    }

    /// Returns the normalized `document`.
    pub fn normalize(&self, context: &Context, document: &[u8]) -> Result<String> {
        let mut text = Vec::new();
        self.normalize_into(context, document, &mut text)?;
        Ok(String::from_utf8(text).unwrap_or_default())
    }

    /// Appends the normalized `document` to `output`, which remains valid UTF-8.
    pub(crate) fn normalize_into(
        &self,
        context: &Context,
        document: &[u8],
        output: &mut Vec<u8>,
    ) -> Result<()> {
        let initial_len = output.len();
        let is_ascii = self.append_bytes(document, output)?;
        if is_ascii {
            return Ok(());
        }
        output.truncate(initial_len);
        // Another thread can write to an Arrow buffer, and decoding a `str` that has become invalid
        // UTF-8 reads out of bounds. So the document is copied before it is validated.
        let document = &*memory::collect(document.iter().copied())?;
        let text = str::from_utf8(document)
            .map_err(|error| Error::Invalid(format!("a document is not valid UTF-8: {error}")))?;
        let slow_path_flags = self.get_slow_path_flags();
        let mut n_consumed = 0;
        let mut non_starter_end = usize::MAX;
        for (offset, c) in chars::iter_non_ascii(text) {
            let flags = get_flags(c);
            let may_reorder = flags & chars::NON_STARTER != 0 && offset == non_starter_end;
            if flags & chars::NON_STARTER != 0 {
                non_starter_end = offset + c.len_utf8();
            }
            if offset < n_consumed || (flags & slow_path_flags == 0 && !may_reorder) {
                continue;
            }
            // Neither Unicode normalization nor the final-sigma rule crosses whitespace.
            let previous_space =
                document[n_consumed..offset].iter().rposition(u8::is_ascii_whitespace);
            let next_space = document[offset..].iter().position(u8::is_ascii_whitespace);
            let word_start = previous_space.map_or(n_consumed, |index| n_consumed + index + 1);
            let word_end = next_space.map_or(document.len(), |index| offset + index);
            self.append_bytes(&document[n_consumed..word_start], output)?;
            let word = &text[word_start..word_end];
            match &self.python_word_chars {
                None => self.normalize_word(word, output)?,
                Some(bitset) => {
                    self.normalize_word_as_sklearn(word, PythonWordChars(bitset), output)?;
                }
            }
            if n_consumed >> POLL_INTERVAL_BITS != word_end >> POLL_INTERVAL_BITS {
                context.check_interrupt()?;
            }
            n_consumed = word_end;
        }
        self.append_bytes(&document[n_consumed..], output).map(drop)
    }

    /// Returns the flags of the non-ASCII characters that this normalizer may change.
    fn get_slow_path_flags(&self) -> u16 {
        let select_if = |condition: bool, flags: u16| if condition { flags } else { 0 };
        let accent_flags = chars::CHANGES_UNDER_NFKD | chars::MARK | chars::NON_STARTER;
        select_if(self.lowercase, chars::UPPER)
            | select_if(self.python_word_chars.is_none(), chars::MAY_CHANGE_UNDER_NFC)
            | select_if(self.fold_punctuation, chars::FOLDABLE)
            | select_if(self.accents == AccentMode::Strip, accent_flags)
            | select_if(self.accents == AccentMode::Ascii, chars::ANY)
            | select_if(self.should_fold_spelling(), chars::SPELLING_VARIANT)
    }

    fn should_fold_spelling(&self) -> bool {
        self.version >= 2 && self.accents != AccentMode::Keep && self.python_word_chars.is_none()
    }

    /// Appends `bytes` with at most ASCII lowercasing, and returns whether they are all ASCII.
    #[inline]
    fn append_bytes(&self, bytes: &[u8], output: &mut Vec<u8>) -> Result<bool> {
        let start = output.len();
        output.try_extend(bytes)?;
        Ok(lowercase_ascii(&mut output[start..], if self.lowercase { ASCII_CASE_BIT } else { 0 }))
    }

    fn normalize_word(&self, word: &str, output: &mut Vec<u8>) -> Result<()> {
        let folded = word.chars().filter_map(|c| match c {
            _ if !self.fold_punctuation || get_flags(c) & chars::FOLDABLE == 0 => Some(c),
            _ => chars::is_apostrophe(c).then_some('\''),
        });
        let mut word = match self.accents {
            AccentMode::Keep => to_nfc(collect_string(folded)?)?,
            AccentMode::Strip => to_nfc(collect_string(strip_accents(folded.nfkd()))?)?,
            AccentMode::Ascii => collect_string(folded.nfkd())?,
        };
        if self.should_fold_spelling() {
            word = compose_chillus(word);
            if word.chars().any(|c| get_flags(c) & chars::SPELLING_VARIANT != 0) {
                word = collect_string(fold_spelling(word.chars()))?;
            }
        }
        if self.accents == AccentMode::Ascii {
            word.retain(|c| c.is_ascii());
        }
        if self.lowercase && word.chars().any(|c| get_flags(c) & chars::UPPER != 0) {
            // Unicode lowercases İ to i plus a combining dot, which would not match the Turkish i.
            word = to_nfc(word.replace('İ', "i").to_lowercase())?;
        }
        output.try_extend(word.as_bytes())
    }

    fn normalize_word_as_sklearn(
        &self,
        word: &str,
        word_chars: PythonWordChars,
        output: &mut Vec<u8>,
    ) -> Result<()> {
        // Python does not modify a letter that is unassigned in its Unicode version.
        let is_unassigned = |c: char| get_flags(c) & chars::WORD != 0 && !word_chars.contains(c);
        for segment in word.split_inclusive(is_unassigned) {
            let assigned = segment.strip_suffix(is_unassigned).unwrap_or(segment);
            let cased = if self.lowercase { assigned.to_lowercase() } else { assigned.to_owned() };
            let stripped = match self.accents {
                AccentMode::Keep => cased,
                AccentMode::Strip => collect_string(
                    cased.nfkd().filter(|&c| get_flags(c) & chars::NON_STARTER == 0),
                )?,
                AccentMode::Ascii => collect_string(cased.nfkd().filter(char::is_ascii))?,
            };
            output.try_extend(stripped.as_bytes())?;
            if self.accents != AccentMode::Ascii {
                output.try_extend(&segment.as_bytes()[assigned.len()..])?;
            }
        }
        Ok(())
    }
}

/// Sets `case_bit` in each uppercase ASCII letter, and returns whether all `bytes` are ASCII.
#[pulp::with_simd(lowercase_ascii = simd::arch())]
#[inline(always)]
fn lowercase_ascii_with<'a, S: Simd>(_: S, bytes: &'a mut [u8], case_bit: u8) -> bool {
    let mut combined_bits = 0;
    for byte in bytes {
        combined_bits |= *byte;
        *byte |= if byte.is_ascii_uppercase() { case_bit } else { 0 };
    }
    combined_bits.is_ascii()
}

/// Removes the marks that follow an `ACCENT_BASE` letter. In other scripts a mark distinguishes
/// letters, such as か from が and и from й.
fn strip_accents(decomposed: impl Iterator<Item = char>) -> impl Iterator<Item = char> {
    let mut follows_accent_base = false;
    decomposed.filter(move |&c| {
        let flags = get_flags(c);
        if flags & chars::MARK == 0 {
            follows_accent_base = flags & chars::ACCENT_BASE != 0;
        }
        !(flags & chars::MARK != 0 && follows_accent_base)
    })
}

fn to_nfc(word: String) -> Result<String> {
    let nfc_flags = chars::MAY_CHANGE_UNDER_NFC | chars::NON_STARTER;
    let may_change = word.chars().any(|c| get_flags(c) & nfc_flags != 0);
    if may_change { collect_string(word.nfc()) } else { Ok(word) }
}

/// Collects `characters` with fallible allocation.
fn collect_string(characters: impl Iterator<Item = char>) -> Result<String> {
    let mut string = String::with_capacity(32);
    for c in characters {
        string.try_reserve(c.len_utf8())?;
        string.push(c);
    }
    Ok(string)
}
