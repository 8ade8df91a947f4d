//! Reversible escaping against CSV formula injection. A spreadsheet does not evaluate a field that
//! starts with `'`.

/// Longer fields are not parsed as numbers. Any `f64` magnitude has fewer decimal digits.
const MAX_NUMBER_BYTES: usize = 400;

/// Returns whether `field` needs a leading `'`. A field that already has the form of an escaped
/// formula needs another, so that [`unescape_formula`] restores it.
#[inline]
pub fn needs_escape(field: &[u8]) -> bool {
    has_formula_prefix(field) && !is_formatted_number(field)
}

/// Removes the `'` that escaping added. It also accepts an escaped formatted number, since stored
/// label files contain those.
#[inline]
pub fn unescape_formula(field: &[u8]) -> &[u8] {
    field.strip_prefix(b"'").filter(|_| has_formula_prefix(field)).unwrap_or(field)
}

/// Returns whether `field`, after any leading `'`, starts like a formula and is not a number.
#[inline]
fn has_formula_prefix(field: &[u8]) -> bool {
    let field = &field[field.iter().take_while(|&&byte| byte == b'\'').count()..];
    match field.first() {
        Some(b'\t' | b'\r') => true,
        Some(byte) if byte.is_ascii_alphanumeric() => false,
        _ => {
            let is_space = |c: char| c.is_whitespace() || ('\x1c'..='\x1f').contains(&c);
            let text = str::from_utf8(field).unwrap_or_default().trim_start_matches(is_space);
            text.len() > 1 && text.starts_with(['=', '+', '-', '@']) && !is_number(text)
        }
    }
}

fn is_number(text: &str) -> bool {
    // The suffix check excludes "-inf" and "+nan", which `parse` accepts.
    text.len() < MAX_NUMBER_BYTES
        && text.ends_with(|c: char| c.is_ascii_digit() || c == '.')
        && text.parse::<f64>().is_ok()
}

/// Returns whether `field` is a sign and digits with separators or a unit, such as `-1,50`, `-5%`
/// or `+44 (0)20 1234`. Without letters or operators, it cannot call a function or reference a
/// spreadsheet cell.
fn is_formatted_number(field: &[u8]) -> bool {
    let text = str::from_utf8(field).unwrap_or_default().trim_start_matches(' ');
    let Some(magnitude) = text.strip_prefix(['+', '-']) else { return false };
    let mantissa = match magnitude.split_once(['e', 'E']) {
        Some((mantissa, exponent)) if exponent.parse::<i16>().is_ok() => mantissa,
        _ => magnitude,
    };
    mantissa.contains(|c: char| c.is_ascii_digit())
        && mantissa.chars().all(|c| c.is_ascii_digit() || " \u{a0}\u{202f}.,'’()%‰$€£¥".contains(c))
}
