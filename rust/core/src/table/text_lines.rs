//! Reads one text per line, with optional fastText `__label__` tokens at either end of the line.

use super::block::{Block, RowStatus};
use crate::Result;
use crate::text::StringArray;

const LABEL_PREFIX: &str = "__label__";

/// The two columns of a file of text lines.
pub struct LabelledTexts {
    /// Each line without its label tokens.
    pub texts: StringArray,
    /// The labels of each line, joined by spaces.
    pub labels: StringArray,
}

/// Reads the complete lines of `block`. With `require_single_label`, a line with several distinct
/// labels is a row error.
pub fn read_text_lines(block: &mut Block, require_single_label: bool) -> Result<LabelledTexts> {
    let mut texts = StringArray::with_capacity(block.data.len())?;
    let mut labels = StringArray::default();
    let mut line_labels = Vec::new();
    while block.can_read_row(2)
        && block.read_line(|line| {
            if memchr::memchr(0, line.as_bytes()).is_some() {
                let message = "the line contains a NUL byte; if the file is UTF-16, add --encoding";
                return Ok(RowStatus::Malformed(message.into()));
            }
            let text = strip_labels(line, &mut line_labels);
            line_labels.dedup();
            if require_single_label && line_labels.len() > 1 {
                let message = "the line has several labels; expected at most one";
                return Ok(RowStatus::Malformed(message.into()));
            }
            texts.push(text.as_bytes())?;
            labels.push(line_labels.join(" ").as_bytes()).map(|()| RowStatus::Valid)
        })?
    {}
    Ok(LabelledTexts { texts, labels })
}

/// Returns `line` without its leading and trailing label tokens, and sets `labels` to their values.
fn strip_labels<'a>(line: &'a str, labels: &mut Vec<&'a str>) -> &'a str {
    labels.clear();
    let mut text = line;
    while let Some(suffix) = text.trim_start().strip_prefix(LABEL_PREFIX) {
        let (label, suffix) = suffix.split_once(char::is_whitespace).unwrap_or((suffix, ""));
        labels.push(label);
        text = suffix.trim_start();
    }
    let n_leading = labels.len();
    while let Some((prefix, token)) = text.trim_end().rsplit_once(char::is_whitespace)
        && let Some(label) = token.strip_prefix(LABEL_PREFIX)
    {
        labels.push(label);
        text = prefix.trim_end();
    }
    labels[n_leading..].reverse();
    text
}
