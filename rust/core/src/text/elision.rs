//! Elided articles and pronouns, as in French "l'eau", Italian "un'amica" and Catalan "d'aigua".

use super::tokenize::Span;

/// An apostrophe after any other prefix is part of the word, as in "ng'ombe" and "o'clock".
const ELIDED_PREFIXES: [&str; 29] = [
    "l", "d", "j", "m", "n", "s", "t", "c", "qu", "jusqu", "lorsqu", "puisqu", "quoiqu", "quelqu",
    "un", "all", "dall", "dell", "nell", "sull", "coll", "quest", "quell", "tutt", "anch", "senz",
    "com", "cos", "dov",
];
const MAX_PREFIX_BYTES: usize = 6;

/// Returns the word after the apostrophe at the offset `apostrophe`, if `token` is an elision.
pub(super) fn find_elided_word(text: &[u8], token: Span, apostrophe: u32) -> Option<Span> {
    let word = Span { start: apostrophe + 1, end: token.end };
    let prefix = text.get(token.start as usize..apostrophe as usize)?;
    let first_byte = text.get(word.start as usize..word.end as usize)?.first()?;
    // Accented Latin vowels and "œ" start with these two UTF-8 bytes.
    let starts_with_vowel = b"aeiouhy\xc3\xc5".contains(&first_byte.to_ascii_lowercase());
    let is_elided = starts_with_vowel
        && prefix.len() <= MAX_PREFIX_BYTES
        && ELIDED_PREFIXES.iter().any(|elided| elided.as_bytes().eq_ignore_ascii_case(prefix));
    is_elided.then_some(word)
}
