//! Detection of data so small that its squares underflow.
//!
//! Each scan stops at the first value that is large enough, so ordinary data costs about one row.

use crate::matrix::Matrix;
use crate::runtime::memory;
use crate::simd::Float;
use crate::{Result, ensure};

/// The smallest scale whose square, with its rounding errors, is a normal `f64`.
pub const MIN_SCALE: f64 = 1e-140;
/// The equivalent of [`MIN_SCALE`] for arithmetic in `f32`.
pub const MIN_SCALE_F32: f64 = 1e-16;
/// The cosine of two rows with smaller norms can underflow.
pub const MIN_COSINE_NORM: f64 = 1e-100;

/// Returns the largest magnitude in `values`, or `limit` if that is smaller.
fn compute_magnitude<T: Float>(values: &[T], limit: f64) -> f64 {
    let mut magnitudes = values.iter().map(|&value| value.into().abs());
    let largest = magnitudes.try_fold(0.0, |largest: f64, magnitude| {
        (magnitude < limit).then(|| largest.max(magnitude))
    });
    largest.unwrap_or(limit)
}

/// Returns the largest magnitude in `x`, or `limit` if that is smaller. With `is_centered`, the
/// first row is subtracted from each row, since only differences between rows are squared.
pub fn compute_scale<T: Float>(x: &Matrix<T>, is_centered: bool, limit: f64) -> f64 {
    if !is_centered {
        return compute_magnitude(x.values(), limit);
    }
    let mut scale: f64 = 0.0;
    for row in 1..x.n_rows() {
        x.row(row).for_each_pair(&x.row(0), |_, value, reference| {
            scale = scale.max((value.into() - reference.into()).abs());
        });
        if scale >= limit {
            return limit;
        }
    }
    scale
}

/// Fails if the [scale](compute_scale) of `x` is positive but below `min_scale`.
pub fn check_matrix<T: Float>(x: &Matrix<T>, is_centered: bool, min_scale: f64) -> Result<()> {
    let quantity = if is_centered { "difference from the first row" } else { "magnitude" };
    check_scale("X", quantity, compute_scale(x, is_centered, min_scale), min_scale)
}

/// Fails if the largest magnitude in the targets `y` is positive but below [`MIN_SCALE`].
pub fn check_targets(y: &[f64]) -> Result<()> {
    check_scale("y", "magnitude", compute_magnitude(y, MIN_SCALE), MIN_SCALE)
}

fn check_scale(argument: &str, quantity: &str, scale: f64, min_scale: f64) -> Result<()> {
    ensure!(
        scale == 0.0 || scale >= min_scale,
        "{argument} is so small that its squares underflow: the largest {quantity} is {scale:.1e}, \
         and must be 0 or at least {min_scale:e}; scale {argument}"
    );
    Ok(())
}

/// Returns the values of `x`, with each nonzero row that is too small for a cosine divided by its
/// largest magnitude, or `None` if there is no such row. Only rows that pass `is_candidate` are
/// read.
pub fn rescale_tiny_rows<T: Float>(
    x: &Matrix<T>,
    is_candidate: impl Fn(usize) -> bool,
) -> Result<Option<Vec<T>>> {
    let compute_divisor = |row: usize| {
        let values = is_candidate(row).then(|| x.row(row).values())?;
        let magnitude = compute_magnitude(values, MIN_COSINE_NORM);
        (0.0 < magnitude && magnitude < MIN_COSINE_NORM).then_some(magnitude)
    };
    if T::MIN_POSITIVE > MIN_COSINE_NORM
        || (0..x.n_rows()).all(|row| compute_divisor(row).is_none())
    {
        return Ok(None);
    }
    let mut values = memory::with_capacity(x.values().len())?;
    for row in 0..x.n_rows() {
        let divisor = compute_divisor(row).unwrap_or(1.0);
        values.extend(x.row(row).values().iter().map(|&value| T::from_f64(value.into() / divisor)));
    }
    Ok(Some(values))
}
