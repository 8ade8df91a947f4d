//! Vectorized scanning, escaping and unescaping of JSON strings.
//!
//! A *special byte* is one that a JSON string must escape: a control character, `"` or `\`.

use std::ops::Range;

use crate::Result;
use crate::runtime::memory::TryGrow;
use crate::simd;

/// The number of bytes per SIMD step. It is about one line of prose, so most strings take one step.
const CHUNK_LEN: usize = 64;
const HIGH_SURROGATES: Range<u32> = 0xd800..0xdc00;
const LOW_SURROGATES: Range<u32> = 0xdc00..0xe000;

/// Returns the offset of the first special byte, or `bytes.len()`.
#[inline(always)]
fn find_special_byte(bytes: &[u8]) -> usize {
    let (chunks, tail) = bytes.as_chunks::<CHUNK_LEN>();
    for (index, chunk) in chunks.iter().enumerate() {
        if let mask @ 1.. = compute_special_mask(chunk) {
            return CHUNK_LEN * index + mask.trailing_zeros() as usize;
        }
    }
    let mut padded = [0; CHUNK_LEN];
    padded[..tail.len()].copy_from_slice(tail);
    CHUNK_LEN * chunks.len() + compute_special_mask(&padded).trailing_zeros() as usize
}

/// Returns an offset like [`find_special_byte`], but may also skip the escapes `\n` and `\t`, which
/// would otherwise cost one branch per line of text.
#[inline(always)]
pub fn skip_string_content(bytes: &[u8]) -> usize {
    let mut offset = 0;
    while let Some(chunk) = bytes[offset..].first_chunk()
        && let Some(next_bytes) = bytes.get(offset + 1..).and_then(<[u8]>::first_chunk::<CHUNK_LEN>)
    {
        let is_skippable = |index: usize| {
            (chunk[index] == b'\\') & ((next_bytes[index] == b'n') | (next_bytes[index] == b't'))
        };
        let high_bits = std::array::from_fn(|index| if is_skippable(index) { 0xff } else { 0 });
        if let mask @ 1.. = compute_special_mask(chunk) & !simd::pack_high_bits(&high_bits) {
            return offset + mask.trailing_zeros() as usize;
        }
        offset += CHUNK_LEN;
    }
    offset + find_special_byte(&bytes[offset..])
}

/// Computes a bit mask of the special bytes.
#[inline(always)]
fn compute_special_mask(chunk: &[u8; CHUNK_LEN]) -> u64 {
    simd::pack_high_bits(
        &chunk.map(|byte| if (byte < b' ') | (byte == b'"') | (byte == b'\\') { 0xff } else { 0 }),
    )
}

/// Parses the UTF-16 code unit of a `\uXXXX` escape at the start of `bytes`.
#[inline]
pub fn parse_unicode_escape(bytes: &[u8]) -> Option<u32> {
    let digits = bytes.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
}

/// Appends the unescaped `content` of a valid string to `output`. An unpaired surrogate keeps its
/// escape sequence if `keep_surrogate_escapes`, and otherwise becomes U+FFFD.
pub fn unescape_string(
    content: &[u8],
    keep_surrogate_escapes: bool,
    output: &mut Vec<u8>,
) -> Result<()> {
    output.try_reserve(content.len())?;
    let mut remaining = content;
    loop {
        while let [byte, ..] = remaining
            && *byte != b'\\'
        {
            let Some(chunk) = remaining.first_chunk::<CHUNK_LEN>() else {
                let (literal, suffix) = remaining.split_at(find_special_byte(remaining));
                output.extend_from_slice(literal);
                remaining = suffix;
                break;
            };
            // A fixed-size copy and a truncation are faster than a call to `memcpy`.
            let len = (compute_special_mask(chunk).trailing_zeros() as usize).max(1);
            output.extend_from_slice(chunk);
            output.truncate(output.len() - CHUNK_LEN + len);
            remaining = &remaining[len..];
        }
        let Some(&escape_code) = remaining.get(1) else { return Ok(()) };
        if escape_code == b'n' {
            output.push(b'\n');
            remaining = &remaining[2..];
            continue;
        }
        let Some(code_unit) = parse_unicode_escape(remaining) else {
            output.push(match escape_code {
                b't' => b'\t',
                b'r' => b'\r',
                b'b' => 0x08,
                b'f' => 0x0c,
                byte => byte,
            });
            remaining = &remaining[2..];
            continue;
        };
        let (code_point, len) = if HIGH_SURROGATES.contains(&code_unit)
            && let Some(low_surrogate) = parse_unicode_escape(&remaining[6..])
            && LOW_SURROGATES.contains(&low_surrogate)
        {
            (0x10000 + ((code_unit & 0x3ff) << 10 | low_surrogate & 0x3ff), 12)
        } else {
            (code_unit, 6)
        };
        match char::from_u32(code_point) {
            None if keep_surrogate_escapes => output.extend_from_slice(&remaining[..6]),
            decoded => {
                let c = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
                output.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
        remaining = &remaining[len..];
    }
}

/// Appends `text` to `output` as a JSON string.
pub fn write_string(text: &[u8], output: &mut Vec<u8>) -> Result<()> {
    output.try_push(b'"')?;
    let mut remaining = text;
    loop {
        let (literal, suffix) = remaining.split_at(find_special_byte(remaining));
        output.try_extend(literal)?;
        match suffix.first() {
            None => return output.try_push(b'"'),
            Some(b'\n') => output.try_extend(b"\\n"),
            Some(b'\t') => output.try_extend(b"\\t"),
            Some(b'\r') => output.try_extend(b"\\r"),
            Some(&byte @ (b'"' | b'\\')) => output.try_extend(&[b'\\', byte]),
            Some(byte) => output.try_extend(format!("\\u{byte:04x}").as_bytes()),
        }?;
        remaining = &suffix[1..];
    }
}
