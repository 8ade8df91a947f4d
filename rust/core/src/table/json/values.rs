//! Conversions to and from columns of JSON values, each of which is stored as its source text.

use std::io::Write;

use super::strings::{unescape_string, write_string};
use crate::Result;
use crate::runtime::memory::TryGrow;
use crate::text::StringArray;

/// The type of a JSON value. The discriminants must match the enum in `clfast._tables.columns`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum ValueType {
    /// An empty entry, for an object that does not have the key.
    Missing = 0,
    /// `null`.
    Null = 1,
    /// A string.
    String = 2,
    /// `true` or `false`.
    Boolean = 3,
    /// A number without a fraction or an exponent.
    Integer = 4,
    /// Any other number.
    Float = 5,
    /// An array or an object.
    Nested = 6,
}

/// Returns the type of `value`, which must be empty or valid JSON.
pub fn get_value_type(value: &[u8]) -> ValueType {
    match value {
        [] => ValueType::Missing,
        [b'n', ..] => ValueType::Null,
        [b'"', ..] => ValueType::String,
        [b't' | b'f', ..] => ValueType::Boolean,
        [b'[' | b'{', ..] => ValueType::Nested,
        _ if value.iter().all(|&byte| byte == b'-' || byte.is_ascii_digit()) => ValueType::Integer,
        _ => ValueType::Float,
    }
}

/// Converts each value to text: a string is unquoted and unescaped, `null` and `NaN` become empty,
/// and any other value is unchanged. An unpaired surrogate, which UTF-8 cannot encode, keeps its
/// escape sequence if `keep_surrogate_escapes`, and otherwise becomes U+FFFD.
pub fn decode_values(values: &[&[u8]], keep_surrogate_escapes: bool) -> Result<StringArray> {
    StringArray::from_mapped(values, |value, output| match value {
        [b'"', content @ .., b'"'] => unescape_string(content, keep_surrogate_escapes, output),
        b"null" | b"NaN" => Ok(()),
        _ => output.try_extend(value),
    })
}

/// Encodes each text as a JSON string.
pub fn encode_strings(texts: &[&[u8]]) -> Result<StringArray> {
    StringArray::from_mapped(texts, write_string)
}

/// Encodes each number in its shortest round-trip form. Standard JSON has no non-finite numbers,
/// so NaN becomes `null` and an infinity becomes a string.
pub fn encode_numbers(values: &[f64]) -> Result<StringArray> {
    let mut strings = StringArray::default();
    let mut buffer = Vec::new();
    for value in values {
        buffer.clear();
        let result = match value {
            _ if value.is_nan() => write!(buffer, "null"),
            _ if value.is_infinite() => write!(buffer, "\"{value}\""),
            _ => write!(buffer, "{value:?}"),
        };
        result.expect("writing to a Vec is infallible");
        strings.push(&buffer)?;
    }
    Ok(strings)
}
