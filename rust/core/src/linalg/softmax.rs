//! Numerically stable softmax.

use pulp::Simd;

use crate::simd::{self, Float, math};

/// A shifted logit at or below this gets probability zero. Smaller probabilities lead to subnormal
/// `f32` values, which slow down every product that reads them.
const MIN_SHIFTED_LOGIT: f64 = -60.0;
/// The number of logits that are exponentiated together, so that a few classes still fill the
/// SIMD registers.
const BLOCK_ELEMENTS: usize = 1024;

/// Replaces `logits` with probabilities. The maximum is subtracted first, so that logits such as
/// -3000 do not all underflow to zero.
#[inline]
pub fn softmax<T: Float>(logits: &mut [T]) {
    let max_logit = logits.iter().fold(f64::NEG_INFINITY, |max, &logit| max.max(logit.into()));
    let mut total = 0.0;
    for logit in logits.iter_mut() {
        let shifted = (*logit).into() - max_logit;
        let weight = if shifted > MIN_SHIFTED_LOGIT { shifted.exp() } else { 0.0 };
        total += weight;
        *logit = T::from_f64(weight);
    }
    let scale = T::from_f64(1.0 / total);
    logits.iter_mut().for_each(|weight| *weight *= scale);
}

/// Returns the index of the first maximum in each row of `logits`, and its softmax probability.
#[pulp::with_simd(argmax_with_probability = simd::arch())]
#[inline(always)]
pub fn argmax_with_probability_with<S: Simd>(
    _: S,
    logits: &[f64],
    n_classes: usize,
) -> (Vec<u32>, Vec<f64>) {
    let mut indices = Vec::new();
    let mut probabilities = Vec::new();
    let mut weights = Vec::new();
    for block in logits.chunks(BLOCK_ELEMENTS.div_ceil(n_classes) * n_classes) {
        weights.clear();
        for row in block.chunks(n_classes) {
            let max_logit = row.iter().fold(row[0], |max, &x| if x > max { x } else { max });
            indices.push(row.iter().position(|&logit| logit == max_logit).unwrap_or(0) as u32);
            weights.extend(row.iter().map(|&x| if x < max_logit { x - max_logit } else { 0.0 }));
        }
        weights.iter_mut().for_each(|weight| *weight = math::exp(*weight));
        probabilities.extend(weights.chunks(n_classes).map(|row| row.iter().sum::<f64>().recip()));
    }
    (indices, probabilities)
}
