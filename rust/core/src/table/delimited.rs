//! A CSV and TSV reader (RFC 4180) that reports malformed rows and resumes at the next line.
//!
//! Error messages call a field a "cell", as spreadsheet programs do.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use super::block::{Block, Cursor, RowStatus};
use super::formula_escape::unescape_formula;
use super::{MAX_COLUMNS, MAX_ROW_BYTES};
use crate::Result;
use crate::runtime::memory::{self, TryGrow};
use crate::text::StringArray;

const MISQUOTED_MESSAGE: &str = "a cell opens with \" but does not end with one; quote the entire \
                                 cell and escape each \" inside it as \"\"";
const AMBIGUOUS_QUOTE_MESSAGE: &str = "a \" opens a cell that closes on a later line, so these \
                                       lines could be one row or several; remove the quotes, or \
                                       use CSV or JSON Lines";

/// The syntax of a delimited file.
#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    /// The field delimiter.
    pub delimiter: u8,
    /// Whether a leading `"` starts a quoted field. Otherwise it is a literal character.
    pub has_quoting: bool,
    /// Whether spaces at the start of a field are ignored.
    pub skip_initial_space: bool,
    /// The treatment of quoted fields that contain a line break.
    pub multiline_policy: MultilinePolicy,
}

/// Which multiline fields are errors. In a file that may not use quoting, such a field is
/// ambiguous, since it could also be several rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MultilinePolicy {
    /// Accepts all multiline fields.
    Allow,
    /// Rejects the multiline fields that contain the delimiter.
    RejectWithDelimiter,
    /// Rejects all multiline fields.
    Reject,
}

/// Row counts for dialect detection.
#[derive(Debug, Default, Clone, Copy)]
pub struct DialectStats {
    /// The number of rows with a quoted field.
    pub n_quoted_rows: usize,
    /// The number of rows with an unclosed quote, or with text after a closing quote.
    pub n_misquoted_rows: usize,
    /// The number of rows with fewer fields than the header.
    pub n_short_rows: usize,
    /// The number of rows with a non-blank field beyond the last column.
    pub n_long_rows: usize,
}

enum ScanResult {
    Complete { end: usize },
    Incomplete,
    Misquoted,
}

/// A row parser, and the fields of the row that it last scanned.
struct RowParser<'a> {
    dialect: Dialect,
    n_columns: usize,
    /// The first `n_columns` fields.
    fields: Vec<Cow<'a, [u8]>>,
    /// The number of fields, including any beyond `n_columns`.
    n_fields: usize,
    /// Whether any field beyond `n_columns` is non-blank.
    has_extra_fields: bool,
    has_quotes: bool,
    n_lines: i64,
}

impl<'a> RowParser<'a> {
    fn new(dialect: Dialect, n_columns: usize) -> Self {
        Self {
            dialect,
            n_columns,
            fields: Vec::new(),
            n_fields: 0,
            has_extra_fields: false,
            has_quotes: false,
            n_lines: 0,
        }
    }

    /// Scans the row at `block.offset`, without consuming it.
    fn scan_row(&mut self, block: &Block<'a>) -> ScanResult {
        let dialect = self.dialect;
        let n_columns = self.n_columns;
        let data = block.data;
        let mut offset = block.offset;
        let count_spaces = |start: usize| data[start..].iter().take_while(|&&b| b == b' ').count();
        self.fields.clear();
        self.n_fields = 0;
        self.has_extra_fields = false;
        self.has_quotes = false;
        self.n_lines = 1;
        loop {
            offset += if dialect.skip_initial_space { count_spaces(offset) } else { 0 };
            let field = if dialect.has_quoting && data.get(offset) == Some(&b'"') {
                self.has_quotes = true;
                let Some((field, len)) = parse_quoted_field(&data[offset + 1..]) else {
                    return if block.is_last {
                        ScanResult::Misquoted
                    } else {
                        ScanResult::Incomplete
                    };
                };
                let n_line_breaks = count_line_breaks(&field);
                // Without this check, each of many such lines could scan to the end of the block.
                if n_line_breaks > 0 && self.n_fields >= n_columns {
                    return ScanResult::Misquoted;
                }
                self.n_lines += n_line_breaks;
                offset += len + 1;
                offset += if dialect.delimiter == b'\t' { 0 } else { count_spaces(offset) };
                field
            } else {
                let remaining = &data[offset..];
                let len = memchr::memchr3(dialect.delimiter, b'\n', b'\r', remaining)
                    .unwrap_or(remaining.len());
                offset += len;
                Cow::Borrowed(&remaining[..len])
            };
            self.n_fields += 1;
            if self.n_fields <= n_columns {
                self.fields.push(field);
            } else {
                self.has_extra_fields |= !is_blank(&field);
            }
            match data.get(offset) {
                None if !block.is_last => return ScanResult::Incomplete,
                None | Some(b'\n' | b'\r') => return ScanResult::Complete { end: offset },
                Some(&byte) if byte == dialect.delimiter => offset += 1,
                Some(_) => return ScanResult::Misquoted,
            }
        }
    }

    /// Consumes one row, and passes it to `process_row` unless it is blank or has a syntax error.
    /// Returns `false` if the row is incomplete.
    fn read_row(
        &mut self,
        block: &mut Block<'a>,
        stats: &mut DialectStats,
        process_row: impl FnOnce(&Self, &mut DialectStats) -> Result<RowStatus>,
    ) -> Result<bool> {
        let result = self.scan_row(block);
        let is_complete = matches!(result, ScanResult::Complete { .. });
        let end = match result {
            ScanResult::Complete { end } => Some(end),
            ScanResult::Incomplete => None,
            // Only the first line is rejected, since the following lines may be valid rows.
            ScanResult::Misquoted => block.find_line_end(),
        };
        let is_oversized = end.unwrap_or(block.data.len()) - block.offset > MAX_ROW_BYTES;
        if is_oversized || end.is_some() {
            stats.n_quoted_rows += usize::from(self.has_quotes);
            stats.n_misquoted_rows += usize::from(self.has_quotes && !is_complete);
        }
        match end {
            _ if is_oversized => block.reject_oversized_row("check for an unclosed \"")?,
            None => return Ok(false),
            Some(end) if is_complete => {
                // In a single-column file, `""` is an empty text and not a blank line.
                let is_empty_text = self.n_columns == 1 && self.n_fields == 1 && self.has_quotes;
                let status = if str::from_utf8(&block.data[block.offset..end]).is_err() {
                    RowStatus::InvalidUtf8
                } else if is_empty_text
                    || self.has_extra_fields
                    || !self.fields.iter().all(is_blank)
                {
                    process_row(self, stats)?
                } else {
                    RowStatus::Skipped
                };
                block.consume_row(end, self.n_lines, status)?;
            }
            Some(end) => {
                block.consume_row(end, 1, RowStatus::Malformed(MISQUOTED_MESSAGE.into()))?
            }
        }
        Ok(true)
    }

    fn has_ambiguous_quotes(&self) -> bool {
        let is_rejected = |field: &Cow<[u8]>| match self.dialect.multiline_policy {
            MultilinePolicy::Allow => false,
            MultilinePolicy::RejectWithDelimiter => {
                count_line_breaks(field) > 0 && field.contains(&self.dialect.delimiter)
            }
            MultilinePolicy::Reject => true,
        };
        self.n_lines > 1 && self.fields.iter().any(is_rejected)
    }

    /// Returns whether the row equals the header, whose `names` are normalized. Concatenated files
    /// repeat their header, possibly with a byte order mark.
    fn is_repeated_header(&self, names: &[String]) -> bool {
        let matches_name = |(field, name): (&Cow<[u8]>, &String)| {
            // This bound avoids normalizing fields that are too long to match.
            if field.len() > 3 * name.len() + 8 {
                return false;
            }
            let text = str::from_utf8(field).unwrap_or_default().trim_start_matches('\u{feff}');
            let text = text.trim_matches('"').trim();
            if text.is_ascii() {
                text.eq_ignore_ascii_case(name)
            } else {
                normalize_column_name(text) == *name
            }
        };
        names.len() > 1
            && self.n_fields == names.len()
            && self.fields.iter().zip(names).all(matches_name)
    }
}

/// Returns the unescaped field and its source length, including the closing quote. `bytes` starts
/// after the opening quote.
fn parse_quoted_field(bytes: &[u8]) -> Option<(Cow<'_, [u8]>, usize)> {
    let mut unescaped = Vec::new();
    let mut start = 0;
    loop {
        let quote = start + memchr::memchr(b'"', &bytes[start..])?;
        let is_doubled = bytes.get(quote + 1) == Some(&b'"');
        if start == 0 && !is_doubled {
            return Some((Cow::Borrowed(&bytes[..quote]), quote + 1));
        }
        unescaped.extend_from_slice(&bytes[start..quote + usize::from(is_doubled)]);
        if !is_doubled {
            return Some((Cow::Owned(unescaped), quote + 1));
        }
        start = quote + 2;
    }
}

fn count_line_breaks(bytes: &[u8]) -> i64 {
    let bare_carriage_returns =
        memchr::memchr_iter(b'\r', bytes).filter(|offset| bytes.get(offset + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + bare_carriage_returns.count()) as i64
}

fn is_blank(field: &impl AsRef<[u8]>) -> bool {
    let field = field.as_ref();
    !field.first().is_some_and(u8::is_ascii_graphic)
        && str::from_utf8(field).is_ok_and(|text| text.trim_start().is_empty())
}

fn normalize_column_name(name: &str) -> String {
    name.trim().nfc().collect::<String>().to_lowercase()
}

/// Reads the complete rows of `block` into one column for each name in `header`. A row must have
/// at least `min_fields`, and its missing trailing fields are empty.
pub fn read_delimited(
    block: &mut Block,
    dialect: Dialect,
    header: &[String],
    min_fields: usize,
) -> Result<(Vec<StringArray>, DialectStats)> {
    let n_columns = header.len();
    let normalized_names = Vec::from_iter(header.iter().map(|name| normalize_column_name(name)));
    let mut columns = memory::collect((0..n_columns).map(|_| StringArray::default()))?;
    let mut append_row = |row: &RowParser, stats: &mut DialectStats| {
        stats.n_short_rows += usize::from(row.n_fields < n_columns);
        stats.n_long_rows += usize::from(row.has_extra_fields);
        if row.has_ambiguous_quotes() {
            return Ok(RowStatus::Malformed(AMBIGUOUS_QUOTE_MESSAGE.into()));
        }
        if row.n_fields < min_fields || row.has_extra_fields {
            return Ok(RowStatus::Malformed(format!(
                "the row has {} cell(s), but the table has {n_columns} column(s); quote each cell \
                 that contains {:?} or a line break, or pass a different --delimiter",
                row.n_fields,
                char::from(dialect.delimiter)
            )));
        }
        if row.is_repeated_header(&normalized_names) {
            return Ok(RowStatus::Skipped);
        }
        for (index, column) in columns.iter_mut().enumerate() {
            column.push(row.fields.get(index).map_or(&[], |field| unescape_formula(field)))?;
        }
        Ok(RowStatus::Valid)
    };
    let mut parser = RowParser::new(dialect, n_columns);
    let mut stats = DialectStats::default();
    while block.can_read_row(n_columns) && parser.read_row(block, &mut stats, &mut append_row)? {}
    Ok((columns, stats))
}

/// A row near the start of a file, which is a candidate for the header.
pub struct LeadingRow {
    /// The unescaped fields.
    pub fields: Vec<String>,
    /// The block offset of the next row.
    pub next_offset: usize,
    /// The file position of the next row.
    pub next_cursor: Cursor,
}

/// Reads up to `max_rows` non-blank rows, and stops at the first malformed row.
pub fn read_leading_rows(
    block: &mut Block,
    delimiter: u8,
    max_rows: usize,
) -> Result<Vec<LeadingRow>> {
    let dialect = Dialect {
        delimiter,
        has_quoting: true,
        skip_initial_space: false,
        multiline_policy: MultilinePolicy::Allow,
    };
    let check_field_count = |row: &RowParser, _: &mut DialectStats| {
        if !row.has_extra_fields {
            return Ok(RowStatus::Valid);
        }
        Ok(RowStatus::Malformed(format!(
            "the row has {} cells, which is over the limit of {MAX_COLUMNS}",
            row.n_fields
        )))
    };
    let mut parser = RowParser::new(dialect, MAX_COLUMNS);
    let mut rows = Vec::new();
    while rows.len() < max_rows
        && block.can_read_row(0)
        && block.errors.is_empty()
        && parser.read_row(block, &mut DialectStats::default(), check_field_count)?
    {
        if block.line_numbers.len() > rows.len() {
            let fields = parser.fields.iter().map(|field| unescape_formula(field));
            rows.try_push(LeadingRow {
                fields: fields.map(|field| String::from_utf8_lossy(field).into()).collect(),
                next_offset: block.offset,
                next_cursor: block.cursor,
            })?;
        }
    }
    Ok(rows)
}
