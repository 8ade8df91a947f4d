//! Reads a JSON array of objects, or a sequence of multiline objects, with one row per object.

use super::objects::{JsonRows, JsonRowsBuilder};
use crate::runtime::memory::TryGrow;
use crate::table::MAX_ROW_BYTES;
use crate::table::block::{Block, RowStatus};
use crate::{Result, ensure};

/// Reads the complete objects of `block`, and removes their line breaks.
///
/// `is_in_array` is whether the cursor is inside the outer brackets, both before and after the
/// call. An element that is not a valid object is a row error. An unterminated element fails the
/// call, since the start of the next element is then undefined.
pub fn read_json_array(block: &mut Block, is_in_array: &mut bool) -> Result<JsonRows> {
    let mut builder = JsonRowsBuilder::with_capacity(block.data.len())?;
    let mut row = Vec::new();
    while block.can_read_row(builder.n_keys()) {
        let line_number = block.cursor.line_number;
        match block.data[block.offset] {
            b'\n' | b'\r' => block.advance_cursor(block.offset, 1),
            b' ' | b'\t' | b',' => block.offset += 1,
            bracket @ (b'[' | b']') if *is_in_array == (bracket == b']') => {
                *is_in_array = !*is_in_array;
                block.offset += 1;
            }
            _ => {
                let remaining = &block.data[block.offset..];
                let element = copy_element(remaining, &mut row)?;
                ensure!(
                    element.map_or(remaining.len(), |(len, _)| len) <= MAX_ROW_BYTES,
                    "line {line_number}: the row is over the limit of {} MiB",
                    MAX_ROW_BYTES >> 20
                );
                let Some((len, n_line_breaks)) = element else {
                    ensure!(!block.is_last, "line {line_number}: the JSON value is never closed");
                    break;
                };
                let status = match str::from_utf8(&row) {
                    Err(_) => RowStatus::InvalidUtf8,
                    Ok(text) => builder.push_row(text, "each element")?,
                };
                block.record_row(block.offset + len, status)?;
                block.offset += len;
                block.cursor.line_number += n_line_breaks;
            }
        }
    }
    Ok(builder.output)
}

/// Copies the value at the start of `bytes` to `row`, replacing each line break and its indentation
/// by a space. Returns its source length and its number of line breaks, or `None` if it is
/// incomplete.
fn copy_element(bytes: &[u8], row: &mut Vec<u8>) -> Result<Option<(usize, i64)>> {
    row.clear();
    let mut depth = 0usize;
    let mut n_line_breaks = 0;
    let mut n_copied = 0;
    let mut offset = 0;
    while let Some(&byte) = bytes.get(offset) {
        offset += 1;
        match byte {
            b'"' => match find_string_end(&bytes[offset..]) {
                Some(len) => offset += len,
                None => return Ok(None),
            },
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b'\n' | b'\r' => {
                row.try_extend(&bytes[n_copied..offset - 1])?;
                offset += usize::from(byte == b'\r' && bytes.get(offset) == Some(&b'\n'));
                offset += bytes[offset..].iter().take_while(|byte| b" \t".contains(byte)).count();
                row.try_push(b' ')?;
                n_copied = offset;
                n_line_breaks += 1;
            }
            _ => (),
        }
        let is_delimited = || bytes.get(offset).is_some_and(|next| b",]\r\n".contains(next));
        if depth == 0 && (matches!(byte, b'}' | b']') || is_delimited()) {
            row.try_extend(&bytes[n_copied..offset])?;
            return Ok(Some((offset, n_line_breaks)));
        }
    }
    Ok(None)
}

/// Returns the offset after the closing quote. `bytes` starts after the opening quote.
fn find_string_end(bytes: &[u8]) -> Option<usize> {
    let mut offset = 0;
    loop {
        offset += memchr::memchr2(b'"', b'\\', bytes.get(offset..)?)?;
        if bytes[offset] == b'"' {
            return Some(offset + 1);
        }
        offset += 2;
    }
}
