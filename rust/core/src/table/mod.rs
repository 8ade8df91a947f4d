//! Readers and writers of tabular files: CSV, TSV, JSON, text lines and spreadsheet workbooks.
//!
//! A text reader parses the complete rows of a [`Block`] of bytes into columns that have Arrow's
//! layout, with no allocation per row. It records a malformed row as a [`RowError`] and continues.
//!
//! Arrow's readers are unsuitable: they report no line number for a malformed row, cannot continue
//! after one, infer types, and do not preserve the source text of a JSON row.

mod block;
mod delimited;
mod formula_escape;
pub mod json;
mod text_lines;
mod workbook;
mod write;

pub use block::{Block, Cursor, RowError};
pub use delimited::{
    Dialect, DialectStats, LeadingRow, MultilinePolicy, read_delimited, read_leading_rows,
};
pub use text_lines::{LabelledTexts, read_text_lines};
pub use workbook::{Worksheet, read_workbook};
pub use write::{encode_delimited, encode_json_lines};

/// The maximum size of a row.
pub const MAX_ROW_BYTES: usize = 64 << 20;
/// The maximum number of fields in a header, or of keys in a JSON object.
pub const MAX_COLUMNS: usize = 100_000;
