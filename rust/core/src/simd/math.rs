//! Branch-free elementary functions without library calls, so that loops over them auto-vectorize.
//!
//! `exp` and `tanh` use the range reduction of Cody and Waite (1980, "Software Manual for the
//! Elementary Functions") and a Taylor series.

use super::Float;

/// Clamps `x` to `[-limit, limit]`. NaN propagates.
#[inline(always)]
fn clamp_magnitude<T: Float>(x: T, limit: f64) -> T {
    let limit = T::from_f64(limit);
    let x = if x > limit { limit } else { x };
    if x < -limit { -limit } else { x }
}

/// Returns `2^n` and `e^r - 1`, where `x = n ln 2 + r` and the integer `n` minimizes `|r|`.
#[inline(always)]
fn compute_exp_factors<T: Float>(x: T) -> (T, T) {
    // `LN_2_HIGH` has few significant bits, so its product with `n` is exact.
    const LN_2_HIGH: f64 = 0.693359375;
    const LN_2_LOW: f64 = -2.121_944_400_546_905_8e-4;
    const TAYLOR_COEFFICIENTS: [f64; 14] = {
        let mut coefficients = [1.0; 14];
        let mut degree = 1;
        while degree < coefficients.len() {
            coefficients[degree] = coefficients[degree - 1] / degree as f64;
            degree += 1;
        }
        coefficients
    };
    let biased_n = x * T::from_f64(std::f64::consts::LOG2_E) + T::ROUNDING_BIAS;
    let n = biased_n - T::ROUNDING_BIAS;
    let r = x - n * T::from_f64(LN_2_HIGH) - n * T::from_f64(LN_2_LOW);
    let mut expm1_r = T::ZERO;
    if size_of::<T>() == 8 {
        // Even and odd terms use independent accumulators, which halves the dependency chain.
        let mut sums = [T::ZERO; 2];
        for coefficients in TAYLOR_COEFFICIENTS[2..].as_chunks::<2>().0.iter().rev() {
            sums[0] = sums[0] * (r * r) + T::from_f64(coefficients[0]);
            sums[1] = sums[1] * (r * r) + T::from_f64(coefficients[1]);
        }
        return (biased_n.exp2_from_biased(), r + r * r * (sums[0] + r * sums[1]));
    }
    for &coefficient in TAYLOR_COEFFICIENTS[1..8].iter().rev() {
        expm1_r = (expm1_r + T::from_f64(coefficient)) * r;
    }
    (biased_n.exp2_from_biased(), expm1_r)
}

/// Returns `e^x`, with `x` clamped so that the result times a small factor is not subnormal.
#[inline(always)]
pub fn exp<T: Float>(x: T) -> T {
    let (scale, expm1_r) =
        compute_exp_factors(clamp_magnitude(x, if size_of::<T>() == 4 { 44.0 } else { 350.0 }));
    scale * expm1_r + scale
}

/// Returns the base-2 logarithm of a positive, normal `x`.
#[inline(always)]
pub fn log2(x: f64) -> f64 {
    use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};
    // Adding this to a small integer stores that integer in the low mantissa bits.
    const INTEGER_BIAS: f64 = (1_u64 << 52) as f64;
    // x = 2^n m, with m in [√½, √2).
    let shifted = x.to_bits().wrapping_add(1.0_f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let n = f64::from_bits(shifted >> 52 | INTEGER_BIAS.to_bits()) - (INTEGER_BIAS + 1023.0);
    let m = f64::from_bits((shifted & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits());
    // ln m = 2 (s + s³/3 + s⁵/5 + ...), summed in two independent accumulators.
    let s = (m - 1.0) / (m + 1.0);
    let s_squared = s * s;
    let mut sums = [0.0; 2];
    for degree in [17.0, 13.0, 9.0, 5.0, 1.0] {
        sums[0] = sums[0] * (s_squared * s_squared) + 2.0 * LOG2_E / degree;
        sums[1] = sums[1] * (s_squared * s_squared) + 2.0 * LOG2_E / (degree + 2.0);
    }
    n + s * (sums[0] + s_squared * sums[1])
}

/// Returns `1 / (1 + e^-x)`.
#[inline(always)]
pub fn sigmoid<T: Float>(x: T) -> T {
    T::ONE / (T::ONE + exp(-x))
}

/// Returns the hyperbolic tangent, without cancellation near zero.
#[inline(always)]
pub fn tanh<T: Float>(x: T) -> T {
    let (scale, expm1_r) = compute_exp_factors(clamp_magnitude(x + x, 40.0));
    let expm1_2x = scale * expm1_r + (scale - T::ONE);
    expm1_2x / (expm1_2x + T::from_f64(2.0))
}

/// Returns `x`, or zero if `x²` is close to the subnormal range, where arithmetic is much slower.
#[inline(always)]
pub fn flush_to_zero<T: Float>(x: T) -> T {
    if x.abs() < T::from_f64(if size_of::<T>() == 4 { 1e-16 } else { 1e-150 }) {
        T::ZERO
    } else {
        x
    }
}

/// Replaces `scores` with their softmax, and returns the cross-entropy loss
/// `ln Σ e^(score - scores[true_class])`.
#[inline(always)]
pub fn softmax_cross_entropy<T: Float>(scores: &mut [T], true_class: usize) -> f64 {
    let max_score = scores.iter().fold(scores[0], |max, &x| if x > max { x } else { max });
    let margin = max_score.into() - scores[true_class].into();
    scores.iter_mut().for_each(|score| *score = exp(*score - max_score));
    let total: f64 = scores.iter().map(|&weight| weight.into()).sum();
    let scale = T::from_f64(1.0 / total);
    scores.iter_mut().for_each(|weight| *weight *= scale);
    margin + total.ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_matches_std<T: Float>() {
        let small_values = (1..30).map(|exponent| 0.5_f64.powi(exponent));
        for x in
            (-4000..4000).map(|step| f64::from(step) / 97.0).chain(small_values).map(T::from_f64)
        {
            let x_f64: f64 = x.into();
            let logistic = 1.0 / (1.0 + (-x_f64).exp());
            for (actual, expected) in
                [(exp(x), x_f64.exp()), (tanh(x), x_f64.tanh()), (sigmoid(x), logistic)]
            {
                assert!(
                    (actual.into() - expected).abs() <= 4.0 * T::EPSILON * expected.abs(),
                    "{x:?}"
                );
            }
        }
        let [max_value, nan] = [T::MAX, f64::NAN].map(T::from_f64);
        assert_eq!(
            (tanh(max_value), tanh(-max_value), sigmoid(max_value)),
            (T::ONE, -T::ONE, T::ONE)
        );
        assert!(!exp(nan).is_finite() && !tanh(nan).is_finite());
    }

    #[test]
    fn functions_match_the_standard_library() {
        assert_matches_std::<f32>();
        assert_matches_std::<f64>();
        for x in (-9000..9000).map(|step| 1.003_f64.powi(step)) {
            assert!((log2(x) - x.log2()).abs() <= 4.0 * f64::EPSILON * x.log2().abs(), "{x}");
        }
    }
}
