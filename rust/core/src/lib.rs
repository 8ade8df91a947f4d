//! The kernels of clfast.
//!
//! The method families ([`text`], [`text_classifier`], [`linear`], [`neural`], [`naive_bayes`],
//! [`semi_supervised`], [`cluster`], [`decomposition`], [`tree`], [`ensemble`], [`neighbors`],
//! [`tagging`], [`alignment`], [`grammar`], [`svm`], [`gaussian`], [`ripper`], [`reinforcement`])
//! depend on the foundation modules ([`runtime`], [`simd`], [`matrix`], [`linalg`], [`optim`]).
//! Every kernel takes a [`runtime::Context`] and returns bit-identical results for any number of
//! threads. [`table`] reads and writes tabular files.

pub mod alignment;
pub mod cluster;
pub mod decomposition;
pub mod ensemble;
mod error;
pub mod gaussian;
pub mod grammar;
pub mod linalg;
pub mod linear;
pub mod matrix;
pub mod naive_bayes;
pub mod neighbors;
pub mod neural;
pub mod optim;
mod radix_sort;
pub mod reinforcement;
pub mod ripper;
pub mod runtime;
pub mod semi_supervised;
pub mod simd;
pub mod svm;
pub mod table;
pub mod tagging;
pub mod text;
pub mod text_classifier;
pub mod tree;

pub use error::{Error, Result};
