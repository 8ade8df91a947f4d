//! The sum-product and max-plus semirings, and vector operations for dynamic programming.
//!
//! The same recurrence is the forward algorithm in [`SumProduct`] and the Viterbi algorithm in
//! [`MaxPlus`] (Goodman, 1999, "Semiring Parsing"). `⊕` and `⊗` are the semiring's operations.

use pulp::Simd;

use super::Float;

/// An addition `⊕` over alternative paths, and a multiplication `⊗` along one path.
pub trait Semiring {
    /// The identity of `⊕`.
    const ZERO: f64;
    /// Converts `probability` to an element of the semiring.
    fn from_probability(probability: f64) -> f64;
    /// Computes `a ⊕ b` in each lane.
    fn add<S: Simd, T: Float>(simd: S, a: T::Vector<S>, b: T::Vector<S>) -> T::Vector<S>;
    /// Computes `(a ⊗ b) ⊕ accumulator` in each lane.
    fn mul_add<S: Simd, T: Float>(
        simd: S,
        a: T::Vector<S>,
        b: T::Vector<S>,
        accumulator: T::Vector<S>,
    ) -> T::Vector<S>;
}

/// Probabilities with `+` and `×`, for the total probability of all paths.
pub struct SumProduct;

/// Log-probabilities with `max` and `+`, for the score of the best path.
pub struct MaxPlus;

impl Semiring for SumProduct {
    const ZERO: f64 = 0.0;

    fn from_probability(probability: f64) -> f64 {
        probability
    }

    #[inline(always)]
    fn add<S: Simd, T: Float>(simd: S, a: T::Vector<S>, b: T::Vector<S>) -> T::Vector<S> {
        T::add_vectors(simd, a, b)
    }

    #[inline(always)]
    fn mul_add<S: Simd, T: Float>(
        simd: S,
        a: T::Vector<S>,
        b: T::Vector<S>,
        accumulator: T::Vector<S>,
    ) -> T::Vector<S> {
        T::mul_add(simd, a, b, accumulator)
    }
}

impl Semiring for MaxPlus {
    const ZERO: f64 = f64::NEG_INFINITY;

    fn from_probability(probability: f64) -> f64 {
        probability.ln()
    }

    #[inline(always)]
    fn add<S: Simd, T: Float>(simd: S, a: T::Vector<S>, b: T::Vector<S>) -> T::Vector<S> {
        T::max(simd, a, b)
    }

    #[inline(always)]
    fn mul_add<S: Simd, T: Float>(
        simd: S,
        a: T::Vector<S>,
        b: T::Vector<S>,
        accumulator: T::Vector<S>,
    ) -> T::Vector<S> {
        T::max(simd, T::add_vectors(simd, a, b), accumulator)
    }
}

/// Sets `out[j]` to `⊕_r weights[r * weight_stride] ⊗ matrix[r][j]`, for `r` in `0..n_rows`.
///
/// Each row of `matrix` has length `out.len()`, which must be a multiple of the cache line.
#[inline(always)]
pub fn multiply_vector_matrix<R: Semiring, S: Simd, T: Float>(
    simd: S,
    weights: &[T],
    weight_stride: usize,
    matrix: &[T],
    n_rows: usize,
    out: &mut [T],
) {
    if n_rows == 0 {
        return out.fill(T::from_f64(R::ZERO));
    }
    let matrix = T::as_vectors::<S>(matrix).0;
    let out = T::as_vectors_mut::<S>(out).0;
    let row_stride = out.len();
    let (pairs, remainder) = out.as_chunks_mut::<2>();
    for (index, pair) in pairs.iter_mut().enumerate() {
        let tile = &matrix[2 * index..];
        *pair = multiply_tile::<R, S, T, 2>(simd, weights, weight_stride, tile, row_stride, n_rows);
    }
    if let [vector] = remainder {
        let tile = &matrix[row_stride - 1..];
        [*vector] =
            multiply_tile::<R, S, T, 1>(simd, weights, weight_stride, tile, row_stride, n_rows);
    }
}

/// Computes `N` vectors of the product. Even and odd rows use independent accumulators, which hides
/// the latency of the multiply-add.
#[inline(always)]
fn multiply_tile<R: Semiring, S: Simd, T: Float, const N: usize>(
    simd: S,
    weights: &[T],
    weight_stride: usize,
    matrix: &[T::Vector<S>],
    row_stride: usize,
    n_rows: usize,
) -> [T::Vector<S>; N] {
    let mut even_sums = [T::from_f64(R::ZERO).splat(simd); N];
    let mut odd_sums = even_sums;
    let last_row = n_rows - 1;
    assert!(last_row.strict_mul(weight_stride) < weights.len());
    assert!(last_row.strict_mul(row_stride).strict_add(N) <= matrix.len());
    macro_rules! accumulate_row {
        ($sums:ident, $row:expr) => {
            for column in 0..N {
                // SAFETY: the row is at most `last_row`, whose weight the first assertion covers.
                let weight = unsafe { weights.get_unchecked($row * weight_stride) };
                // SAFETY: the second assertion covers `N` vectors of each row up to `last_row`.
                let vector = unsafe { matrix.get_unchecked($row * row_stride + column) };
                $sums[column] =
                    R::mul_add::<S, T>(simd, weight.splat(simd), *vector, $sums[column]);
            }
        };
    }
    for pair in 0..n_rows / 2 {
        accumulate_row!(even_sums, 2 * pair);
        accumulate_row!(odd_sums, 2 * pair + 1);
    }
    if n_rows % 2 == 1 {
        accumulate_row!(even_sums, last_row);
    }
    for column in 0..N {
        even_sums[column] = R::add::<S, T>(simd, even_sums[column], odd_sums[column]);
    }
    even_sums
}

/// Returns the sum of `row`, which must be padded to full cache lines.
#[inline(always)]
pub fn sum_row<S: Simd, T: Float>(simd: S, row: &[T]) -> T {
    let mut sum = T::ZERO.splat(simd);
    for &vector in T::as_vectors::<S>(row).0 {
        sum = T::add_vectors(simd, sum, vector);
    }
    T::reduce_sum(simd, sum)
}

/// Sets `out` to `a * b * scale`. All three slices must be padded to full cache lines.
#[inline(always)]
pub fn multiply_rows<S: Simd, T: Float>(simd: S, a: &[T], b: &[T], scale: T, out: &mut [T]) {
    let zero = T::ZERO.splat(simd);
    let scale = scale.splat(simd);
    let factors = T::as_vectors::<S>(a).0.iter().zip(T::as_vectors::<S>(b).0);
    for (out, (&a, &b)) in T::as_vectors_mut::<S>(out).0.iter_mut().zip(factors) {
        *out = T::mul_add(simd, T::mul_add(simd, a, scale, zero), b, zero);
    }
}

/// Adds `row * scale` to `out`. Both slices must be padded to full cache lines.
#[inline(always)]
pub fn add_scaled_row<S: Simd, T: Float>(simd: S, row: &[T], scale: T, out: &mut [T]) {
    let scale = scale.splat(simd);
    for (out, &vector) in T::as_vectors_mut::<S>(out).0.iter_mut().zip(T::as_vectors::<S>(row).0) {
        *out = T::mul_add(simd, vector, scale, *out);
    }
}

/// Accumulates the logarithm of a product, calling `ln` only near overflow or underflow.
pub struct LogProduct {
    log_sum: f64,
    partial_product: f64,
}

impl Default for LogProduct {
    fn default() -> Self {
        Self { log_sum: 0.0, partial_product: 1.0 }
    }
}

impl LogProduct {
    /// Multiplies by a positive factor.
    #[inline(always)]
    pub fn multiply(&mut self, factor: f64) {
        self.partial_product *= factor;
        if !(1e-50..1e50).contains(&self.partial_product) {
            *self = Self { log_sum: self.ln(), partial_product: 1.0 };
        }
    }

    /// Returns the natural logarithm of the product.
    #[inline(always)]
    pub fn ln(&self) -> f64 {
        self.log_sum + self.partial_product.ln()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "overflow")]
    fn overflowing_weight_stride_panics() {
        let simd = pulp::Scalar::new();
        multiply_vector_matrix::<SumProduct, _, _>(
            simd,
            &[0.0_f32],
            1 << 63,
            &[0.0; 48],
            3,
            &mut [0.0; 16],
        );
    }
}
