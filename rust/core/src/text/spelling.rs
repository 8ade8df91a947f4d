//! Spelling variants that Unicode decomposition does not unify.

/// The Malayalam chillu letters, as pairs of the legacy sequence (consonant, virama, zero-width
/// joiner) and the atomic code point.
const CHILLUS: [(&str, &str); 6] = [
    ("ണ്\u{200d}", "ൺ"),
    ("ന്\u{200d}", "ൻ"),
    ("ര്\u{200d}", "ർ"),
    ("ല്\u{200d}", "ൽ"),
    ("ള്\u{200d}", "ൾ"),
    ("ക്\u{200d}", "ൿ"),
];

/// Returns the conventional substitute for `letter`: its fallback on keyboards without that key,
/// or the equivalent letter in another case or regional orthography.
pub(super) fn get_base_spelling(letter: char) -> Option<&'static str> {
    Some(match letter {
        'ß' => "ss",
        'ẞ' => "SS",
        'æ' => "ae",
        'Æ' => "AE",
        'œ' => "oe",
        'Œ' => "OE",
        'ı' => "i",
        'ø' => "o",
        'Ø' => "O",
        'ł' => "l",
        'Ł' => "L",
        'đ' | 'ɗ' | 'ɖ' => "d",
        'Đ' | 'Ɗ' | 'Ɖ' => "D",
        'ħ' => "h",
        'Ħ' => "H",
        'ŧ' => "t",
        'Ŧ' => "T",
        'ɓ' => "b",
        'Ɓ' => "B",
        'ƙ' => "k",
        'Ƙ' => "K",
        'ƴ' => "y",
        'Ƴ' => "Y",
        // The Arabic tatweel is a purely typographic elongation.
        '\u{640}' => "",
        // Persian kaf and yeh, and the alef maksura that is also typed for a final yeh.
        '\u{6a9}' => "\u{643}",
        '\u{6cc}' | '\u{649}' => "\u{64a}",
        _ => return None,
    })
}

/// Replaces each letter of `word` by its base spelling.
pub(super) fn fold_spelling(word: impl Iterator<Item = char>) -> impl Iterator<Item = char> {
    word.flat_map(|letter| {
        let base = get_base_spelling(letter);
        base.unwrap_or_default().chars().chain(base.is_none().then_some(letter))
    })
}

/// Replaces each legacy chillu sequence in `word` by its atomic code point.
pub(super) fn compose_chillus(word: String) -> String {
    if !word.contains('\u{200d}') {
        return word;
    }
    CHILLUS.iter().fold(word, |word, (sequence, letter)| word.replace(sequence, letter))
}
