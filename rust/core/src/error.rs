//! The error type of the kernels.

use std::collections::TryReserveError;
use std::fmt;

/// A kernel error. The bindings map each variant to a different Python exception.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Error {
    /// The input is invalid. The message names the argument, its value and the expected values.
    Invalid(String),
    /// A buffer could not be allocated.
    OutOfMemory,
    /// The caller cancelled the kernel.
    Interrupted,
}

/// The result of a kernel.
pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Invalid(message) => message,
            Self::OutOfMemory => "not enough memory for this input",
            Self::Interrupted => "interrupted",
        })
    }
}

impl std::error::Error for Error {}

impl From<TryReserveError> for Error {
    fn from(_: TryReserveError) -> Self {
        Self::OutOfMemory
    }
}

/// Describes invalid `offsets` for an error message.
pub(crate) fn describe_offsets(offsets: &[usize]) -> String {
    match offsets {
        [] => "no offsets".into(),
        [first, .., last] if !offsets.is_sorted() => {
            format!("unsorted offsets from {first} to {last}")
        }
        [first, ..] => format!("offsets from {first} to {}", offsets[offsets.len() - 1]),
    }
}

/// Returns [`Error::Invalid`] with a formatted message if the condition is false.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let is_valid: bool = $condition;
        if !is_valid {
            return Err($crate::Error::Invalid(format!($($message)+)).into());
        }
    };
}
