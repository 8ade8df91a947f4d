//! The sufficient statistics of naive Bayes on counts: `N_cj = Σ_{i: y_i = c} w_i x_ij`, for class
//! `c`, feature `j` and sample weights `w` (McCallum and Nigam, 1998, "A comparison of event models
//! for naive Bayes text classification").

use crate::matrix::Matrix;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::Float;
use crate::{Error, Result, ensure};

/// Returns `N`, of shape `(n_classes, n_features)`.
///
/// One thread sums each class in sample order, so the result is independent of the thread count.
pub fn count_features<T: Float>(
    context: &Context,
    x: &Matrix<T>,
    labels: &[u32],
    n_classes: usize,
    sample_weights: Option<&[f64]>,
    require_non_negative: bool,
) -> Result<Vec<f64>> {
    let n_samples = x.n_rows();
    let mut feature_counts =
        memory::zeroed::<f64>(memory::checked_element_count(n_classes, x.n_columns())?)?;
    ensure!(
        labels.len() == n_samples,
        "y has length {}, but X has n_samples={n_samples}",
        labels.len()
    );
    let n_weights = sample_weights.map_or(n_samples, <[_]>::len);
    ensure!(
        n_weights == n_samples,
        "sample_weight has length {n_weights}, but X has n_samples={n_samples}"
    );
    let mut samples_by_class = memory::collect((0..n_classes).map(|_| Vec::new()))?;
    for (sample, &label) in labels.iter().enumerate() {
        ensure!(
            (label as usize) < n_classes,
            "y contains the class index {label}, but n_classes={n_classes}"
        );
        samples_by_class[label as usize].try_push(sample)?;
    }
    context.set_progress_total(n_samples);
    let tasks = feature_counts.chunks_exact_mut(x.n_columns().max(1)).zip(&samples_by_class);
    context.for_each(tasks, |(counts, samples)| {
        for block in samples.chunks(x.rows_per_block()) {
            context.check_interrupt()?;
            for &sample in block {
                let row = x.row(sample);
                let weight = sample_weights.map_or(1.0, |weights| weights[sample]);
                // Unlike `all`, a fold without an early exit is vectorized.
                let and_non_negative = |is_valid, &value: &T| is_valid & (value >= T::ZERO);
                if require_non_negative && !row.values().iter().fold(true, and_non_negative) {
                    return Err(create_negative_count_error(x));
                }
                row.for_each(|feature, value| counts[feature] += weight * value.into());
            }
            context.advance_progress(block.len());
        }
        Ok(())
    })?;
    Ok(feature_counts)
}

/// Creates the error for an `x` with a negative element. scikit-learn's checks match its prefix.
#[cold]
pub(crate) fn create_negative_count_error<T: Float>(x: &Matrix<T>) -> Error {
    let min_value = x.values().iter().map(|&value| value.into()).fold(0.0, f64::min);
    Error::Invalid(format!(
        "Negative values in data passed to naive Bayes: X contains {min_value:?}, but must contain \
         non-negative counts or frequencies, such as the output of CountVectorizer"
    ))
}
