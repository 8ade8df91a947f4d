//! Kernel support vector classification (Cortes and Vapnik, 1995, "Support-vector networks").
//!
//! One binary SVM is trained for each pair of classes. Its decision function is
//! `Σᵢ βᵢ K(xᵢ, x) + intercept`, where `K` is the kernel, `xᵢ` are the support vectors and `βᵢ` their
//! dual coefficients. It is positive for the class with the smaller index. The `solver` module
//! states the objective.

mod cache;
mod kernel;
mod predict;
mod solver;
mod train;

pub use kernel::Kernel;
pub use predict::{Model, SupportVectors};
pub use train::{BinaryModel, Settings, fit};

use crate::Result;
use crate::runtime::memory;

/// Returns the pairs `[a, b]` of class indices with `a < b`, in lexicographic order.
fn list_class_pairs(n_classes: usize) -> Result<Vec<[usize; 2]>> {
    let mut pairs =
        memory::with_capacity(memory::checked_element_count(n_classes, n_classes)? / 2)?;
    pairs.extend((0..n_classes).flat_map(|a| (a + 1..n_classes).map(move |b| [a, b])));
    Ok(pairs)
}
