//! The product of one dense or sparse row with a dense weight matrix.
//!
//! The outputs are divided into chunks of one register. Each pass over the stored values of the row
//! accumulates several chunks.

use pulp::Simd;

use crate::matrix::{Entries, Row};
use crate::simd::{self, Float};
use crate::{Result, ensure, with_entries};

/// The minimum number of outputs for which `f32` accumulators are faster.
pub const MIN_LOW_PRECISION_OUTPUTS: usize = 8;
/// The maximum number of terms in an `f32` sum, which bounds its rounding error.
const MAX_F32_TERMS: usize = 1 << 14;
/// The maximum number of accumulator registers in one pass.
const MAX_CHUNKS_PER_PASS: usize = 10;
/// The number of outputs in a chunk of `f64` accumulators.
const F64_CHUNK_LEN: usize = 4;
/// The number of stored values by which prefetching precedes the use of the weights.
const PREFETCH_DISTANCE: usize = 24;

/// A dense matrix `W` with a row for each feature and a column for each output.
#[derive(Clone, Copy)]
pub struct WeightMatrix<'a, U> {
    values: &'a [U],
    n_outputs: usize,
    stride: usize,
}

impl<'a, U: Float> WeightMatrix<'a, U> {
    /// Creates a view of the row-major `values`.
    pub fn new(values: &'a [U], n_features: usize, n_outputs: usize) -> Result<Self> {
        ensure!(
            n_outputs > 0 && n_features.checked_mul(n_outputs) == Some(values.len()),
            "weights has {} elements, but must have the shape (n_features={n_features}, \
             n_outputs={n_outputs}) with n_outputs >= 1",
            values.len()
        );
        Ok(Self::with_stride(values, n_outputs, n_outputs))
    }

    /// Creates a view of the first `n_outputs` columns of a matrix whose row stride is `stride`.
    pub fn with_stride(values: &'a [U], stride: usize, n_outputs: usize) -> Self {
        assert!(0 < n_outputs && n_outputs <= stride);
        Self { values, n_outputs, stride }
    }

    /// Returns the number of outputs.
    pub fn n_outputs(&self) -> usize {
        self.n_outputs
    }

    pub(super) fn row(&self, feature: usize) -> &'a [U] {
        &self.values[feature * self.stride..][..self.n_outputs]
    }

    /// Prefetches the weights of `feature`.
    #[inline(always)]
    pub fn prefetch(&self, feature: usize) {
        let row_start = self.values.as_ptr().wrapping_add(feature * self.stride);
        simd::prefetch(row_start);
        simd::prefetch(row_start.wrapping_add(self.n_outputs - 1));
    }

    /// Sets the first `n_outputs` elements of `out` to `row · W`, accumulated in `f64`.
    #[inline]
    pub fn multiply<T: Float>(&self, row: &Row<T>, out: &mut [f64]) {
        multiply_row(row, *self, &mut out[..self.n_outputs]);
    }

    /// Computes [`Self::multiply`] in the precision `U`. It accumulates in `f64` only if `row` is
    /// very long or the outputs do not fill a register.
    #[inline]
    pub fn multiply_low_precision<T: Float>(&self, row: &Row<T>, out: &mut [U]) {
        const OUTPUTS_PER_PASS: usize = MAX_CHUNKS_PER_PASS * F64_CHUNK_LEN;
        let Self { values, n_outputs, stride } = *self;
        let out = &mut out[..n_outputs];
        let is_accurate = size_of::<U>() == 8 || row.values().len() <= MAX_F32_TERMS;
        if is_accurate && try_multiply_low_precision(row, *self, out) {
            return;
        }
        for (out, start) in out.chunks_mut(OUTPUTS_PER_PASS).zip((0..).step_by(OUTPUTS_PER_PASS)) {
            let mut sums = [0.0; OUTPUTS_PER_PASS];
            Self::with_stride(&values[start..], stride, out.len()).multiply(row, &mut sums);
            out.iter_mut().zip(sums).for_each(|(out, sum)| *out = U::from_f64(sum));
        }
    }
}

/// Returns the number of chunks per pass that divides `n_chunks` evenly among the fewest passes.
#[inline(always)]
fn compute_chunks_per_pass(n_chunks: usize) -> usize {
    if n_chunks <= MAX_CHUNKS_PER_PASS {
        n_chunks
    } else {
        n_chunks.div_ceil(n_chunks.div_ceil(MAX_CHUNKS_PER_PASS))
    }
}

#[pulp::with_simd(multiply_row = simd::arch())]
#[inline(always)]
fn multiply_row_with<'a, S: Simd, T: Float, U: Float>(
    _: S,
    row: &'a Row<'a, T>,
    weights: WeightMatrix<'a, U>,
    out: &'a mut [f64],
) {
    with_entries!(row, entries => match out.len() {
        1 => multiply_chunks_f64::<1, 1, T, U>(entries, weights, 0, out),
        2..4 => multiply_chunks_f64::<2, 2, T, U>(entries, weights, 0, out),
        _ => multiply_in_passes(entries, weights, out),
    });
}

/// Accumulates `row · weights` in `U`. Returns false, without writing `out`, if the outputs do not
/// fill a SIMD register.
#[pulp::with_simd(try_multiply_low_precision = simd::arch())]
#[inline(always)]
fn try_multiply_low_precision_with<'a, S: Simd, T: Float, U: Float>(
    simd: S,
    row: &'a Row<'a, T>,
    weights: WeightMatrix<'a, U>,
    out: &'a mut [U],
) -> bool {
    let n_lanes = size_of::<U::Vector<S>>() / size_of::<U>();
    if n_lanes == 1 || out.len() < n_lanes {
        return false;
    }
    let chunks_per_pass = compute_chunks_per_pass(out.len().div_ceil(n_lanes));
    for start in (0..out.len()).step_by(chunks_per_pass * n_lanes) {
        with_entries!(row, entries => match chunks_per_pass {
            1..=2 => multiply_chunks::<S, 2, T, U>(simd, entries, weights, start, out),
            3 => multiply_chunks::<S, 3, T, U>(simd, entries, weights, start, out),
            4..=5 => multiply_chunks::<S, 5, T, U>(simd, entries, weights, start, out),
            6..=8 => multiply_chunks::<S, 8, T, U>(simd, entries, weights, start, out),
            _ => multiply_chunks::<S, 10, T, U>(simd, entries, weights, start, out),
        });
    }
    true
}

/// Computes `N` registers of outputs, beginning at `start`, in one pass with accumulators in `U`.
#[inline(always)]
fn multiply_chunks<S: Simd, const N: usize, T: Float, U: Float>(
    simd: S,
    entries: &impl Entries<T>,
    weights: WeightMatrix<U>,
    start: usize,
    out: &mut [U],
) {
    let n_lanes = size_of::<U::Vector<S>>() / size_of::<U>();
    let offsets = weights.compute_chunk_offsets::<N>(entries.n_columns(), start, n_lanes);
    let mut sums = [U::ZERO.splat(simd); N];
    for (position, (column, value)) in entries.indexed_values().enumerate() {
        weights.prefetch_ahead(entries, position, offsets[0], N * n_lanes);
        let value = U::from_f64(value.into()).splat(simd);
        for chunk in 0..N {
            // SAFETY: `Entries` guarantees `column < n_columns`, which `offsets` was checked for.
            let chunk_weights =
                unsafe { weights.read_chunk::<U::Vector<S>>(column, offsets[chunk]) };
            sums[chunk] = U::mul_add(simd, value, chunk_weights, sums[chunk]);
        }
    }
    for (sums, offset) in sums.into_iter().zip(offsets) {
        U::as_vectors_mut::<S>(&mut out[offset..offset + n_lanes]).0[0] = sums;
    }
}

/// Computes all outputs with `f64` accumulators, in passes of equal width.
#[inline(always)]
fn multiply_in_passes<T: Float, U: Float>(
    entries: &impl Entries<T>,
    weights: WeightMatrix<U>,
    out: &mut [f64],
) {
    let chunks_per_pass = compute_chunks_per_pass(out.len().div_ceil(F64_CHUNK_LEN));
    for start in (0..out.len()).step_by(chunks_per_pass * F64_CHUNK_LEN) {
        match chunks_per_pass {
            1..=2 => multiply_chunks_f64::<F64_CHUNK_LEN, 2, T, U>(entries, weights, start, out),
            3 => multiply_chunks_f64::<F64_CHUNK_LEN, 3, T, U>(entries, weights, start, out),
            4..=5 => multiply_chunks_f64::<F64_CHUNK_LEN, 5, T, U>(entries, weights, start, out),
            6..=7 => multiply_chunks_f64::<F64_CHUNK_LEN, 7, T, U>(entries, weights, start, out),
            _ => multiply_chunks_f64::<F64_CHUNK_LEN, 10, T, U>(entries, weights, start, out),
        }
    }
}

/// Computes `N` chunks of `LEN` outputs, beginning at `start`, in one pass with `f64` accumulators.
#[inline(always)]
fn multiply_chunks_f64<const LEN: usize, const N: usize, T: Float, U: Float>(
    entries: &impl Entries<T>,
    weights: WeightMatrix<U>,
    start: usize,
    out: &mut [f64],
) {
    let offsets = weights.compute_chunk_offsets::<N>(entries.n_columns(), start, LEN);
    let mut sums = [[0.0; LEN]; N];
    for (position, (column, value)) in entries.indexed_values().enumerate() {
        weights.prefetch_ahead(entries, position, offsets[0], N * LEN);
        for chunk in 0..N {
            // SAFETY: `Entries` guarantees `column < n_columns`, which `offsets` was checked for.
            let chunk_weights = unsafe { weights.read_chunk::<[U; LEN]>(column, offsets[chunk]) };
            for lane in 0..LEN {
                sums[chunk][lane] += value.into() * chunk_weights[lane].into();
            }
        }
    }
    for (sums, offset) in sums.iter().zip(offsets) {
        out[offset..offset + LEN].copy_from_slice(sums);
    }
}

impl<U: Float> WeightMatrix<'_, U> {
    /// Returns the offsets of `N` chunks of `chunk_len` outputs, beginning at `start`. A chunk that
    /// would exceed `n_outputs` overlaps the previous one, so the weights need no padding.
    ///
    /// # Panics
    /// If a chunk is out of bounds for one of the first `n_features` rows.
    #[inline(always)]
    fn compute_chunk_offsets<const N: usize>(
        &self,
        n_features: usize,
        start: usize,
        chunk_len: usize,
    ) -> [usize; N] {
        let Self { values, n_outputs, stride } = *self;
        let padded_len = n_features.checked_mul(stride);
        assert!(
            chunk_len <= n_outputs
                && padded_len.is_some_and(|len| len <= values.len() + stride - n_outputs)
        );
        let mut offsets = [0; N];
        (0..N).for_each(|chunk| {
            offsets[chunk] = (start + chunk * chunk_len).min(n_outputs - chunk_len)
        });
        offsets
    }

    /// Reads one chunk of the weights of `feature`.
    ///
    /// # Safety
    /// `C` must have the layout of `[U; chunk_len]`, and `offset` must come from
    /// [`Self::compute_chunk_offsets`] with that `chunk_len` and `n_features > feature`.
    #[inline(always)]
    unsafe fn read_chunk<C: Copy>(&self, feature: usize, offset: usize) -> C {
        // SAFETY: the caller guarantees that the chunk is within `values`.
        unsafe {
            self.values.as_ptr().add(feature * self.stride + offset).cast::<C>().read_unaligned()
        }
    }

    /// Prefetches the weights `start..start + len` of the entry at `position + PREFETCH_DISTANCE`.
    #[inline(always)]
    fn prefetch_ahead<T>(
        &self,
        entries: &impl Entries<T>,
        position: usize,
        start: usize,
        len: usize,
    ) {
        let feature =
            entries.column((position + PREFETCH_DISTANCE).min(entries.values().len() - 1));
        let address = self.values.as_ptr().wrapping_add(feature * self.stride + start);
        (0..len)
            .step_by(U::PER_CACHE_LINE)
            .for_each(|offset| simd::prefetch(address.wrapping_add(offset)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn low_precision_product_of_integers_is_exact_for_any_shape() {
        for (n_outputs, n_features) in
            (1..200).map(|n_outputs| (n_outputs, 5)).chain([(45, 20_000)])
        {
            let stride = n_outputs + 2;
            let row = Vec::from_iter((0..n_features).map(|index| (index % 3) as f32));
            let row = Row::Dense(&row);
            let values =
                Vec::from_iter((0..n_features * stride - 2).map(|index| (index % 7) as f32));
            let weights = WeightMatrix::with_stride(&values, stride, n_outputs);
            let mut expected = vec![0.0; n_outputs];
            let mut actual = vec![0.0; n_outputs];
            let mut actual_512 = vec![0.0; n_outputs];
            weights.multiply(&row, &mut expected);
            weights.multiply_low_precision(&row, &mut actual);
            assert!(
                actual
                    .iter()
                    .zip(expected)
                    .all(|(&actual, expected)| f64::from(actual) == expected)
            );
            let is_supported =
                try_multiply_low_precision_with(pulp::Scalar512b, &row, weights, &mut actual_512);
            assert_eq!(is_supported.then_some(actual_512), (n_outputs >= 16).then_some(actual));
        }
    }
}
