//! JSON (RFC 8259) readers that preserve the source text of each value.
//!
//! As in Python's `json` module, `NaN` and `Infinity` are numbers. `serde_json` rejects them.

mod array;
mod objects;
mod scanner;
mod strings;
mod values;

pub use array::read_json_array;
pub use objects::{JsonRows, ObjectIndex, read_json_lines};
pub(super) use strings::write_string;
pub use values::{ValueType, decode_values, encode_numbers, encode_strings, get_value_type};
