//! The Unicode properties that the text kernels use, cached as bit flags for each code point.

use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use icu_properties::props::{
    DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup, LineBreak, Script,
};
use icu_properties::{CodePointMapData, CodePointSetData};
use unicode_normalization::char::canonical_combining_class;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use super::spelling::get_base_spelling;

/// A letter or a number.
pub const WORD: u16 = 1;
/// A combining mark, which belongs to the preceding letter.
pub const MARK: u16 = 1 << 1;
/// A character that is part of a word when it is between two word characters.
pub const JOINER: u16 = 1 << 2;
/// A letter of a script that is written without spaces between words.
pub const UNSPACED: u16 = 1 << 3;
/// A Han character, which is often a word by itself.
pub const HAN: u16 = 1 << 4;
/// Whitespace, as defined by Python's `str.split`.
pub const WHITESPACE: u16 = 1 << 5;
/// A character that lowercasing changes.
pub const UPPER: u16 = 1 << 6;
/// A character that NFC may change, or compose with the preceding character.
pub const MAY_CHANGE_UNDER_NFC: u16 = 1 << 7;
/// A character with a nonzero combining class. NFC may reorder adjacent non-starters.
pub const NON_STARTER: u16 = 1 << 8;
/// A character that NFKD changes.
pub const CHANGES_UNDER_NFKD: u16 = 1 << 9;
/// An invisible character or a typographic apostrophe, which `fold_punctuation` normalizes.
pub const FOLDABLE: u16 = 1 << 10;
/// A letter of a script whose marks are accents or optional vowel points.
pub const ACCENT_BASE: u16 = 1 << 11;
/// A letter with a base spelling that is not its decomposition.
pub const SPELLING_VARIANT: u16 = 1 << 12;
/// Set for every character.
pub const ANY: u16 = 1 << 15;

/// The flags of each code point, or zero if they are not yet computed. Racing threads store the
/// same value, so there is no lock for a forked child to inherit, and no table to build at startup.
static FLAG_CACHE: [AtomicU16; char::MAX as usize + 1] =
    [const { AtomicU16::new(0) }; char::MAX as usize + 1];

#[inline]
pub fn get_flags(c: char) -> u16 {
    match FLAG_CACHE[c as usize].load(Relaxed) {
        0 => compute_flags(c),
        flags => flags,
    }
}

#[cold]
fn compute_flags(c: char) -> u16 {
    let category = CodePointMapData::<GeneralCategory>::new().get(c);
    let script = CodePointMapData::<Script>::new().get(c);
    let is_letter = GeneralCategoryGroup::Letter.contains(category);
    let is_han = script == Script::Han && (is_letter || category == GeneralCategory::LetterNumber);
    // The length marks of kana belong to no script.
    let is_kana = matches!(script, Script::Hiragana | Script::Katakana) || "ーｰﾞﾟ〆".contains(c);
    let is_southeast_asian =
        CodePointMapData::<LineBreak>::new().get(c) == LineBreak::ComplexContext;
    // Zero-width joiners, the Catalan middle dot, and Hebrew's geresh and gershayim.
    let is_joiner = "'_\u{200c}\u{200d}·׳״".contains(c);
    // The zero-width space is invisible, but it is the word separator in Thai and Khmer.
    let is_invisible = CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c)
        && !is_joiner
        && c != '\u{200b}';
    let is_accent_script =
        matches!(script, Script::Latin | Script::Greek | Script::Hebrew | Script::Arabic);
    let properties = [
        (WORD, is_letter || GeneralCategoryGroup::Number.contains(category)),
        (MARK, GeneralCategoryGroup::Mark.contains(category)),
        (JOINER, is_joiner),
        (UNSPACED, is_han || is_letter && (is_kana || is_southeast_asian || script == Script::Yi)),
        (HAN, is_han),
        (WHITESPACE, c.is_whitespace() || ('\u{1c}'..='\u{1f}').contains(&c)),
        (UPPER, !c.to_lowercase().eq([c])),
        (MAY_CHANGE_UNDER_NFC, is_nfc_quick([c].into_iter()) != IsNormalized::Yes),
        (NON_STARTER, canonical_combining_class(c) != 0),
        (CHANGES_UNDER_NFKD, !c.nfkd().eq([c])),
        (FOLDABLE, is_invisible || is_apostrophe(c)),
        (ACCENT_BASE, is_letter && is_accent_script),
        (SPELLING_VARIANT, get_base_spelling(c).is_some()),
    ];
    let flags =
        properties.iter().filter(|(_, is_set)| *is_set).fold(ANY, |flags, (flag, _)| flags | flag);
    FLAG_CACHE[c as usize].store(flags, Relaxed);
    flags
}

/// Returns whether `c` is a typographic variant of `'`.
pub fn is_apostrophe(c: char) -> bool {
    matches!(c, '’' | '‘' | 'ʼ')
}

/// Yields the non-ASCII characters with their byte offsets. ASCII is skipped 8 bytes at a time.
pub fn iter_non_ascii(text: &str) -> impl Iterator<Item = (usize, char)> {
    let bytes = text.as_bytes();
    let mut offset = 0;
    std::iter::from_fn(move || {
        while bytes.get(offset)?.is_ascii() {
            offset += match bytes[offset..].first_chunk() {
                Some(&chunk) => {
                    (u64::from_le_bytes(chunk) & 0x8080_8080_8080_8080).trailing_zeros() as usize
                        / 8
                }
                None => 1,
            };
        }
        let c = text[offset..].chars().next()?;
        offset += c.len_utf8();
        Some((offset - c.len_utf8(), c))
    })
}

/// The characters that `\w` matches in the running Python, whose Unicode version may be older than
/// that of `icu_properties`. It is a bitset of code points, least significant bit first.
#[derive(Debug, Clone, Copy)]
pub struct PythonWordChars<'a>(pub &'a [u8]);

impl PythonWordChars<'_> {
    #[inline]
    pub fn contains(self, c: char) -> bool {
        self.0.get(c as usize / 8).is_some_and(|byte| byte >> (c as usize % 8) & 1 == 1)
    }
}
