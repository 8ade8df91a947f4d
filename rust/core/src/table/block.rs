//! A block of a file's bytes, and the parser state that all text readers share.

use std::ops::Range;

use super::MAX_ROW_BYTES;
use crate::Result;
use crate::runtime::memory::TryGrow;

/// A reader stops at either limit. The size of a block does not bound the size of its columns,
/// since short rows are padded with empty fields.
const MAX_ROWS: usize = 1 << 16;
const MAX_FIELDS: usize = 1 << 21;
/// The length of the excerpt that is reported for a row of more than [`MAX_ROW_BYTES`].
const EXCERPT_BYTES: usize = 1000;

/// A position in a file, which is carried over from one block to the next.
#[derive(Debug, Clone, Copy)]
pub struct Cursor {
    /// The 1-based line number.
    pub line_number: i64,
    /// Whether the remainder of the line belongs to an oversized row, and must be skipped.
    pub is_skipping_line: bool,
}

/// A malformed row.
#[derive(Debug)]
pub struct RowError {
    /// The number of the row's first line.
    pub line_number: i64,
    /// The row's byte range in the block.
    pub span: Range<usize>,
    /// `None` for invalid UTF-8, whose message depends on the caller's encoding options.
    pub message: Option<String>,
}

/// The result of parsing one row.
pub(super) enum RowStatus {
    Valid,
    /// A blank row or a repeated header.
    Skipped,
    InvalidUtf8,
    Malformed(String),
}

/// A slice of a file that begins at the start of a row, or inside a skipped line.
pub struct Block<'a> {
    pub(super) data: &'a [u8],
    /// Whether `data` extends to the end of the file.
    pub(super) is_last: bool,
    /// The number of consumed bytes.
    pub offset: usize,
    /// The file position of `offset`.
    pub cursor: Cursor,
    /// The number of the first line of each valid row.
    pub line_numbers: Vec<i64>,
    /// The malformed rows.
    pub errors: Vec<RowError>,
}

impl<'a> Block<'a> {
    /// Creates a block, and consumes the remainder of the line if `cursor.is_skipping_line`.
    pub fn new(data: &'a [u8], is_last: bool, cursor: Cursor) -> Self {
        // A trailing CR may be the first half of a CRLF that the next block completes.
        let data = data.strip_suffix(b"\r").filter(|_| !is_last).unwrap_or(data);
        let mut block =
            Self { data, is_last, offset: 0, cursor, line_numbers: vec![], errors: vec![] };
        if cursor.is_skipping_line {
            block.skip_line();
        }
        block
    }

    /// Computes the CRC-32 of the consumed bytes.
    pub fn compute_checksum(&self) -> u32 {
        crc32fast::hash(&self.data[..self.offset])
    }

    /// Returns whether input remains, and the output is below [`MAX_ROWS`] and [`MAX_FIELDS`].
    pub(super) fn can_read_row(&self, n_columns: usize) -> bool {
        let n_rows = self.line_numbers.len();
        self.offset < self.data.len()
            && n_rows + self.errors.len() < MAX_ROWS
            && n_rows * n_columns < MAX_FIELDS
    }

    /// Returns the end offset of the current line, or `None` if it continues in the next block.
    pub(super) fn find_line_end(&self) -> Option<usize> {
        let line_len = memchr::memchr2(b'\n', b'\r', &self.data[self.offset..]);
        line_len.map(|len| self.offset + len).or(self.is_last.then_some(self.data.len()))
    }

    /// Moves past the line break at `end`, and adds `n_lines` to the line number.
    pub(super) fn advance_cursor(&mut self, end: usize, n_lines: i64) {
        let is_crlf = self.data[end..].starts_with(b"\r\n");
        self.offset = self.data.len().min(end + 1 + usize::from(is_crlf));
        self.cursor.line_number += n_lines;
        self.cursor.is_skipping_line = false;
    }

    fn skip_line(&mut self) {
        if let Some(end) = self.find_line_end() {
            self.advance_cursor(end, 1);
        } else {
            self.offset = self.data.len();
            self.cursor.is_skipping_line = true;
        }
    }

    /// Records the row that ends at `end` and spans `n_lines`, and moves past it.
    pub(super) fn consume_row(
        &mut self,
        end: usize,
        n_lines: i64,
        status: RowStatus,
    ) -> Result<()> {
        self.record_row(end, status)?;
        self.advance_cursor(end, n_lines);
        Ok(())
    }

    /// Records the line number or the error of the row that ends at `end`, without advancing.
    pub(super) fn record_row(&mut self, end: usize, status: RowStatus) -> Result<()> {
        let line_number = self.cursor.line_number;
        let message = match status {
            RowStatus::Valid => return self.line_numbers.try_push(line_number),
            RowStatus::Skipped => return Ok(()),
            RowStatus::InvalidUtf8 => None,
            RowStatus::Malformed(message) => Some(message),
        };
        self.errors.try_push(RowError { line_number, span: self.offset..end, message })
    }

    /// Records an error for an oversized row, and skips its first line, which may continue in the
    /// next block.
    pub(super) fn reject_oversized_row(&mut self, hint: &str) -> Result<()> {
        let line_end = self.find_line_end().unwrap_or(self.data.len());
        let is_line_oversized = line_end - self.offset > MAX_ROW_BYTES;
        let excerpt_end = if is_line_oversized { self.offset + EXCERPT_BYTES } else { line_end };
        let message = format!("the row is over the limit of {} MiB; {hint}", MAX_ROW_BYTES >> 20);
        self.record_row(excerpt_end, RowStatus::Malformed(message))?;
        self.skip_line();
        Ok(())
    }

    /// Consumes one line, and passes it to `parse_line` unless it is blank or invalid UTF-8.
    /// Returns `false` if the line is incomplete.
    pub(super) fn read_line(
        &mut self,
        parse_line: impl FnOnce(&'a str) -> Result<RowStatus>,
    ) -> Result<bool> {
        let end = self.find_line_end();
        if end.unwrap_or(self.data.len()) - self.offset > MAX_ROW_BYTES {
            return self.reject_oversized_row("expected one row per line").map(|()| true);
        }
        let Some(end) = end else { return Ok(false) };
        // In concatenated files, any line can start with a byte order mark.
        let line = str::from_utf8(&self.data[self.offset..end]);
        let status = match line.map(|line| line.trim_start_matches('\u{feff}')) {
            Err(_) => RowStatus::InvalidUtf8,
            Ok(line) if line.trim_start().is_empty() => RowStatus::Skipped,
            Ok(line) => parse_line(line)?,
        };
        self.consume_row(end, 1, status).map(|()| true)
    }
}
