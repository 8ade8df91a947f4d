//! JSON objects as table rows, and the JSON Lines reader.

use std::collections::HashMap;

use super::scanner::{MAX_DEPTH, Member, ScanError, Scanner};
use crate::runtime::memory::{self, TryGrow};
use crate::table::MAX_COLUMNS;
use crate::table::block::{Block, RowStatus};
use crate::text::StringArray;
use crate::{Result, ensure};

/// The valid objects of a block.
pub struct JsonRows {
    /// The source text of each object, on one line.
    pub rows: StringArray,
    /// The location of each value in `rows`.
    pub index: ObjectIndex,
}

/// The location of each key's values in a sequence of objects. Columns are built on demand.
#[derive(Default)]
pub struct ObjectIndex {
    /// The source text of each key, including its quotes, in order of first occurrence.
    pub keys: StringArray,
    spans_by_key: Vec<Vec<ValueSpan>>,
}

/// The byte range of a value in its row.
#[derive(Clone, Copy)]
struct ValueSpan {
    row: u32,
    start: u32,
    end: u32,
}

/// Reads the complete lines of `block`, each of which must be one object.
pub fn read_json_lines(block: &mut Block) -> Result<JsonRows> {
    let mut builder = JsonRowsBuilder::with_capacity(block.data.len())?;
    while block.can_read_row(builder.n_keys())
        && block.read_line(|line| builder.push_row(line.trim(), "each line"))?
    {}
    Ok(builder.output)
}

/// Validates and indexes objects one at a time.
pub(super) struct JsonRowsBuilder {
    pub output: JsonRows,
    key_ids: HashMap<Vec<u8>, usize>,
    members: Vec<Member>,
}

impl JsonRowsBuilder {
    pub fn with_capacity(n_bytes: usize) -> Result<Self> {
        let rows = StringArray::with_capacity(n_bytes)?;
        let output = JsonRows { rows, index: ObjectIndex::default() };
        Ok(Self { output, key_ids: HashMap::new(), members: Vec::new() })
    }

    pub fn n_keys(&self) -> usize {
        self.output.index.keys.len()
    }

    /// Appends `row` if it is a valid object. Error messages refer to it as `subject`.
    pub fn push_row(&mut self, row: &str, subject: &str) -> Result<RowStatus> {
        if let Err(message) = parse_members(row, &mut self.members, subject) {
            return Ok(RowStatus::Malformed(message));
        }
        let JsonRows { rows, index } = &mut self.output;
        index.add_members(rows.len() as u32, row.as_bytes(), &self.members, &mut self.key_ids)?;
        rows.push(row.as_bytes())?;
        Ok(RowStatus::Valid)
    }
}

impl ObjectIndex {
    /// Indexes `rows`, each of which is a valid object on one line.
    pub fn from_rows(rows: &[&[u8]]) -> Result<Self> {
        ensure!(
            u32::try_from(rows.len()).is_ok(),
            "rows has length {}, but the limit is {}",
            rows.len(),
            u32::MAX
        );
        let mut index = Self::default();
        let mut key_ids = HashMap::new();
        let mut members = Vec::new();
        for (row_index, &row) in rows.iter().enumerate() {
            members.clear();
            let result = Scanner::new(row).scan_line(&mut |member| members.push(member));
            ensure!(result.is_ok(), "rows[{row_index}] is not valid JSON");
            index.add_members(row_index as u32, row, &members, &mut key_ids)?;
        }
        Ok(index)
    }

    fn add_members(
        &mut self,
        row_index: u32,
        row: &[u8],
        members: &[Member],
        key_ids: &mut HashMap<Vec<u8>, usize>,
    ) -> Result<()> {
        let mut key_id = 0;
        for Member { key, value } in members {
            let key = &row[key.clone()];
            // Nearly all rows have the same key order, so the next id is tried before the hash map.
            if key_id == self.keys.len() || self.keys.get(key_id) != key {
                key_id = key_ids.get(key).copied().unwrap_or(self.keys.len());
            }
            if key_id == self.keys.len() {
                key_ids.insert(key.to_vec(), key_id);
                self.keys.push(key)?;
                self.spans_by_key.try_push(Vec::new())?;
            }
            let span =
                ValueSpan { row: row_index, start: value.start as u32, end: value.end as u32 };
            self.spans_by_key[key_id].try_push(span)?;
            key_id += 1;
        }
        Ok(())
    }

    /// Builds one column from the values of `key_ids` in `rows`. A row with none of those keys has
    /// an empty entry, and a row that repeats a key has its last value. Returns `None` if any row
    /// has two of the keys.
    pub fn build_column(&self, rows: &[&[u8]], key_ids: &[usize]) -> Result<Option<StringArray>> {
        let mut entries = memory::collect((0..rows.len()).map(|_| (None, &[][..])))?;
        let n_keys = self.spans_by_key.len();
        for &key_id in key_ids {
            ensure!(key_id < n_keys, "key_ids contains {key_id}, but there are only {n_keys} keys");
            for &ValueSpan { row, start, end } in &self.spans_by_key[key_id] {
                let (entry_key_id, value) = &mut entries[row as usize];
                if entry_key_id.replace(key_id).is_some_and(|previous_id| previous_id != key_id) {
                    return Ok(None);
                }
                *value = &rows[row as usize][start as usize..end as usize];
            }
        }
        let values = memory::collect(entries.iter().map(|&(_, value)| value))?;
        StringArray::from_mapped(&values, |value, output| output.try_extend(value)).map(Some)
    }
}

/// Sets `members` to those of the object `row`, or returns an error message about `subject`.
fn parse_members(
    row: &str,
    members: &mut Vec<Member>,
    subject: &str,
) -> std::result::Result<(), String> {
    members.clear();
    let mut scanner = Scanner::new(row.as_bytes());
    let result = scanner.scan_line(&mut |member| {
        if members.len() <= MAX_COLUMNS {
            members.push(member);
        }
    });
    Err(match result {
        Err(ScanError::DepthLimitExceeded) => {
            format!("a value is nested too deeply; the limit is {MAX_DEPTH} levels")
        }
        Err(ScanError::Expected(expected)) => {
            let column = 1 + row.char_indices().take_while(|&(i, _)| i < scanner.offset).count();
            format!(
                "invalid JSON (expected {expected} at column {column}); {subject} must be one \
                 object"
            )
        }
        Ok(()) if !row.starts_with('{') => {
            format!(r#"{subject} must be one object, such as {{"text": ""}}"#)
        }
        Ok(()) if members.len() > MAX_COLUMNS => {
            format!("the object has more keys than the limit of {MAX_COLUMNS}")
        }
        Ok(()) => return Ok(()),
    })
}
