//! Language-independent orthographic features (prefixes, suffixes and shape) as 64-bit hashes.
//!
//! The hashes are part of the model format: see [`super::FEATURES_VERSION`].

use crate::Result;
use crate::runtime::{Context, memory};
use crate::text::{Normalizer, chars};

/// The key of a feature that does not apply to a word.
pub const ABSENT_KEY: u64 = 0;
/// The number of keys per word that [`compute_word_signatures`] returns.
pub const N_SIGNATURE_LEVELS: usize = 6;

/// The length feature is clipped to this number of characters.
const MAX_ENCODED_LENGTH: usize = 10;
/// The word shape is truncated to this number of character classes.
const MAX_SHAPE_LENGTH: usize = 5;

fn hash_fnv1a(bytes: impl IntoIterator<Item = u8>) -> u64 {
    let mix_byte = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, mix_byte)
}

/// Returns the key of the ordered pair `(left, right)`, or [`ABSENT_KEY`] if `right` is absent.
#[inline]
pub fn combine_keys(left: u64, right: u64) -> u64 {
    let hash = (left.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(31) ^ right)
        .wrapping_mul(0xbf58_476d_1ce4_e5b9);
    if right == ABSENT_KEY { ABSENT_KEY } else { (hash ^ hash >> 32) | 1 << 63 }
}

/// A word in NFC, in its original case and in lowercase.
#[derive(Default)]
pub struct NormalizedWord {
    cased: Vec<u8>,
    lowercase: Vec<u8>,
}

impl NormalizedWord {
    fn set_word(&mut self, context: &Context, word: &[u8]) -> Result<()> {
        for (is_lowercase, buffer) in [(false, &mut self.cased), (true, &mut self.lowercase)] {
            buffer.clear();
            Normalizer::for_words(is_lowercase).normalize_into(context, word, buffer)?;
        }
        Ok(())
    }

    /// Iterates over the byte offsets of the characters of the lowercase word.
    fn iter_char_offsets(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.lowercase.len()).filter(|&offset| self.lowercase[offset] & 0xc0 != 0x80)
    }

    fn hash_substring(&self, start: Option<usize>, end: Option<usize>) -> u64 {
        start.zip(end).map_or(ABSENT_KEY, |(start, end)| {
            hash_fnv1a(self.lowercase[start..end].iter().copied())
        })
    }

    pub fn hash_lowercase(&self) -> u64 {
        hash_fnv1a(self.lowercase.iter().copied())
    }

    /// Hashes the word in its original case. Returns [`ABSENT_KEY`] if that is lowercase.
    pub fn hash_cased(&self) -> u64 {
        if self.cased == self.lowercase {
            ABSENT_KEY
        } else {
            hash_fnv1a(self.cased.iter().copied())
        }
    }

    /// Hashes the first `n_chars` characters.
    pub fn hash_prefix(&self, n_chars: usize) -> u64 {
        let end = self.iter_char_offsets().chain([self.lowercase.len()]).nth(n_chars);
        self.hash_substring(Some(0), end)
    }

    /// Hashes the last `n_chars` characters.
    pub fn hash_suffix(&self, n_chars: usize) -> u64 {
        let start = self.iter_char_offsets().nth_back(n_chars - 1);
        self.hash_substring(start, Some(self.lowercase.len()))
    }

    /// Hashes the word without its last `n_chars` characters, which inflected forms often share.
    pub fn hash_stem(&self, n_chars: usize) -> u64 {
        let end = self.iter_char_offsets().nth_back(n_chars - 1).filter(|&end| end > 0);
        self.hash_substring(Some(0), end)
    }

    /// Returns the clipped number of characters plus 1, which is never [`ABSENT_KEY`].
    pub fn encode_length(&self) -> u64 {
        1 + self.iter_char_offsets().take(MAX_ENCODED_LENGTH).count() as u64
    }

    /// Hashes the character classes without consecutive duplicates: `Xx-d` for `Covid-19`.
    pub fn hash_shape(&self) -> u64 {
        let mut previous_class = 0;
        let is_run_start = |&class: &u8| std::mem::replace(&mut previous_class, class) != class;
        hash_fnv1a(self.iter_char_classes().filter(is_run_start).take(MAX_SHAPE_LENGTH))
    }

    fn iter_char_classes(&self) -> impl Iterator<Item = u8> {
        let text = str::from_utf8(&self.cased).unwrap_or_default();
        text.chars().filter_map(|character| match chars::get_flags(character) {
            flags if flags & chars::MARK != 0 => None,
            flags if flags & chars::UPPER != 0 => Some(b'X'),
            flags if flags & chars::HAN != 0 => Some(b'h'),
            flags if flags & chars::WORD == 0 => {
                Some(if "-.'@/:".contains(character) { character as u8 } else { b'!' })
            }
            _ if character.is_numeric() => Some(b'd'),
            _ => Some(if character.is_lowercase() { b'x' } else { b'o' }),
        })
    }
}

/// Returns the signatures of each word for unknown-word backoff, from coarsest to finest: its
/// shape, its shape with a suffix of 1 to 4 characters, and its lowercase form.
///
/// The key of a suffix that is longer than the word is zero.
pub fn compute_word_signatures(
    context: &Context,
    words: &[&[u8]],
) -> Result<Vec<[u64; N_SIGNATURE_LEVELS]>> {
    map_words(context, words, |word| {
        let shape = word.hash_shape();
        let combine_with_suffix = |n_chars| combine_keys(shape, word.hash_suffix(n_chars));
        [
            combine_keys(1, shape),
            combine_with_suffix(1),
            combine_with_suffix(2),
            combine_with_suffix(3),
            combine_with_suffix(4),
            combine_keys(2, word.hash_lowercase()),
        ]
    })
}

/// Normalizes each of `words` and applies `compute_keys` to it, in parallel.
pub fn map_words<T: bytemuck::Zeroable + Send>(
    context: &Context,
    words: &[&[u8]],
    compute_keys: impl Fn(&NormalizedWord) -> T + Sync,
) -> Result<Vec<T>> {
    const BLOCK_SIZE: usize = 256;
    let mut word_keys = memory::zeroed(words.len())?;
    let blocks = words.chunks(BLOCK_SIZE).zip(word_keys.chunks_mut(BLOCK_SIZE));
    context.for_each_with(
        &mut context.create_scratch::<NormalizedWord>(),
        blocks,
        |normalized_word, (block_words, block_keys)| {
            for (word, keys) in block_words.iter().zip(block_keys) {
                normalized_word.set_word(context, word)?;
                *keys = compute_keys(normalized_word);
            }
            Ok(())
        },
    )?;
    Ok(word_keys)
}
