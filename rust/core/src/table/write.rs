//! Encodes columns as JSON Lines, CSV or TSV.

use super::formula_escape::needs_escape;
use crate::runtime::memory::{self, TryGrow};
use crate::{Result, ensure};

type Column<'a> = Vec<&'a [u8]>;

/// Allocates a buffer for all fields plus `row_overhead` bytes per row. Also returns the row count.
fn allocate_output<'a>(
    columns: impl Iterator<Item = &'a Column<'a>> + Clone,
    row_overhead: usize,
) -> Result<(Vec<u8>, usize)> {
    let n_rows = columns.clone().next().map_or(0, Vec::len);
    for (index, column) in columns.clone().enumerate() {
        ensure!(
            column.len() == n_rows,
            "column {index} has length {}, but column 0 has length {n_rows}",
            column.len()
        );
    }
    let n_bytes: usize = columns.flatten().map(|field| field.len()).sum();
    Ok((memory::with_capacity(n_bytes + n_rows * row_overhead)?, n_rows))
}

/// Encodes JSON Lines. Row `i` has the members of `objects[i]`, followed by each `(key, values)`
/// of `members` for which `values[i]` is not empty. All inputs are already encoded as JSON.
pub fn encode_json_lines(objects: Option<&Column>, members: &[(&[u8], Column)]) -> Result<Vec<u8>> {
    let columns = objects.into_iter().chain(members.iter().map(|(_, values)| values));
    let row_overhead = 3 + members.iter().map(|(key, _)| key.len() + 4).sum::<usize>();
    let (mut output, n_rows) = allocate_output(columns, row_overhead)?;
    for row in 0..n_rows {
        let prefix = objects.and_then(|objects| objects[row].strip_suffix(b"}")).unwrap_or(b"{");
        let mut separator: &[u8] = if prefix.trim_ascii_end() == b"{" { b"" } else { b", " };
        output.try_extend(prefix)?;
        for (key, values) in members.iter().filter(|(_, values)| !values[row].is_empty()) {
            let tokens = [separator, key, b": ", values[row]];
            tokens.iter().try_for_each(|token| output.try_extend(token))?;
            separator = b", ";
        }
        output.try_extend(b"}\n")?;
    }
    escape_control_characters(output)
}

/// Escapes the characters that JSON allows unescaped but that a terminal may interpret: DEL, the C1
/// controls, the line and paragraph separators, and the bidirectional controls.
fn escape_control_characters(json: Vec<u8>) -> Result<Vec<u8>> {
    let mut output = Vec::new();
    let mut n_copied = 0;
    for offset in memchr::memchr3_iter(0x7f, 0xc2, 0xe2, &json) {
        let (code_point, len) = match json[offset..] {
            [0x7f, ..] => (0x7f, 1),
            [0xc2, byte @ 0x80..=0x9f, ..] => (u32::from(byte), 2),
            [0xe2, 0x80, byte @ 0xa8..=0xae, ..] => (0x2000 | u32::from(byte & 0x3f), 3),
            [0xe2, 0x81, byte @ 0xa6..=0xa9, ..] => (0x2040 | u32::from(byte & 0x3f), 3),
            _ => continue,
        };
        output.try_extend(&json[n_copied..offset])?;
        output.try_extend(format!("\\u{code_point:04x}").as_bytes())?;
        n_copied = offset + len;
    }
    if n_copied == 0 { Ok(json) } else { output.try_extend(&json[n_copied..]).map(|()| output) }
}

/// Encodes CSV or TSV. With `escape_formulas`, a spreadsheet evaluates no field as a formula.
pub fn encode_delimited(
    columns: &[Column],
    delimiter: u8,
    escape_formulas: bool,
) -> Result<Vec<u8>> {
    let (mut output, n_rows) = allocate_output(columns.iter(), 4 * columns.len() + 2)?;
    for row in 0..n_rows {
        for (index, field) in columns.iter().map(|column| column[row]).enumerate() {
            let is_special =
                |byte: u8| (byte == delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r');
            // In a single column, an unquoted blank field would be read as a blank line.
            let is_quoted = field.iter().fold(false, |any, &byte| any | is_special(byte))
                || (columns.len() == 1 && field.trim_ascii().is_empty());
            let quote: &[u8] = if is_quoted { b"\"" } else { b"" };
            output.try_extend(&[delimiter][..index.min(1)])?;
            output.try_extend(quote)?;
            output.try_extend(if escape_formulas && needs_escape(field) { b"'" } else { b"" })?;
            let mut segment_start = 0;
            for offset in memchr::memchr_iter(b'"', if is_quoted { field } else { b"" }) {
                // Consecutive segments overlap at the quote, which doubles it.
                output.try_extend(&field[segment_start..=offset])?;
                segment_start = offset;
            }
            output.try_extend(&field[segment_start..])?;
            output.try_extend(quote)?;
        }
        output.try_extend(b"\r\n")?;
    }
    Ok(output)
}
