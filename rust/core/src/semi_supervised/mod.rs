//! Classifiers that are trained on labelled and unlabelled samples.
//!
//! A label is a class index, or negative for an unlabelled sample.

pub mod naive_bayes;
pub(crate) mod propagation;
mod spreading;
mod transductive;

pub use spreading::{SpreadingFit, spread_labels};
pub use transductive::{BinaryFit, TransductiveSettings, fit_transductive};

use crate::{Result, ensure};

/// Checks that there are `n_samples` labels, each less than `n_classes`.
fn check_labels(labels: &[i64], n_samples: usize, n_classes: usize) -> Result<()> {
    ensure!(n_classes > 0, "n_classes is 0, but must be positive");
    ensure!(
        labels.len() == n_samples,
        "y has length {}, but X has n_samples={n_samples}",
        labels.len()
    );
    let max_label = labels.iter().copied().max().unwrap_or(0);
    ensure!(
        max_label < n_classes as i64,
        "y contains the class index {max_label}, but n_classes={n_classes}"
    );
    Ok(())
}
