//! Dot products and axpy of a row with dense vectors, vectorized along the row.

use pulp::Simd;

use crate::matrix::{Entries, Index, Row, SparseRow};
use crate::runtime::memory::CACHE_LINE;
use crate::simd::{self, Float, prefetch};

/// The maximum number of vectors in one pass over a dense row. With two accumulators each, they fit
/// in the AVX2 register file.
const MAX_TILE: usize = 5;

/// Sets `out[i]` to the dot product of `row` and `vectors[i * stride..]`, accumulated in `T`. Each
/// result is independent of the other vectors. Prefetches `prefetch_row`.
#[inline(always)]
pub fn dot_products<S: Simd, T: Float>(
    simd: S,
    row: &Row<T>,
    prefetch_row: &Row<T>,
    vectors: &[T],
    stride: usize,
    out: &mut [T],
) {
    let Row::Dense(values) = row else {
        prefetch_row.prefetch();
        for (index, out) in out.iter_mut().enumerate() {
            *out = match row {
                Row::Sparse32(row) => sparse_dot(row, &vectors[index * stride..]),
                Row::Sparse64(row) => sparse_dot(row, &vectors[index * stride..]),
                Row::Dense(_) => unreachable!(),
            };
        }
        return;
    };
    for (tile, out) in out.chunks_mut(MAX_TILE).enumerate() {
        let vectors = &vectors[tile * MAX_TILE * stride..];
        let prefetch_row = prefetch_row.values();
        match out.len() {
            1 => dot_tile::<S, T, 1>(simd, values, prefetch_row, vectors, stride, out),
            2 => dot_tile::<S, T, 2>(simd, values, prefetch_row, vectors, stride, out),
            3 => dot_tile::<S, T, 3>(simd, values, prefetch_row, vectors, stride, out),
            4 => dot_tile::<S, T, 4>(simd, values, prefetch_row, vectors, stride, out),
            _ => dot_tile::<S, T, MAX_TILE>(simd, values, prefetch_row, vectors, stride, out),
        }
    }
}

/// Adds `factor * row` to `weights`.
#[inline(always)]
pub fn add_scaled<S: Simd, T: Float>(simd: S, row: &Row<T>, factor: T, weights: &mut [T]) {
    match row {
        Row::Dense(values) => add_scaled_dense(simd, values, factor, &mut weights[..values.len()]),
        Row::Sparse32(entries) => add_scaled_sparse(entries, factor, weights),
        Row::Sparse64(entries) => add_scaled_sparse(entries, factor, weights),
    }
}

/// Returns `row · weights`, accumulated in `V`.
///
/// Inlining it into a SIMD kernel would let the compiler emit gather instructions, which are
/// slower.
#[inline(never)]
pub fn sparse_dot<T: Float, U: Float, V: Float, I: Index>(
    row: &SparseRow<T, I>,
    weights: &[U],
) -> V {
    assert!(row.n_columns() <= weights.len());
    // SAFETY: a `SparseRow` guarantees `column < n_columns`, and `n_columns <= weights.len()`.
    let get_weight = |column: &I| unsafe { *weights.get_unchecked(column.to_usize()) };
    let compute_term =
        |column, value: T| V::from_f64(value.into()) * V::from_f64(get_weight(column).into());
    let (columns, values) = row.as_slices();
    let (columns, tail_columns) = columns.as_chunks::<8>();
    let (values, tail_values) = values.as_chunks::<8>();
    let mut sums = [V::ZERO; 8];
    for (columns, values) in columns.iter().zip(values) {
        (0..8).for_each(|lane| sums[lane] += compute_term(&columns[lane], values[lane]));
    }
    let tail = tail_columns.iter().zip(tail_values);
    let tail_sum = tail.fold(V::ZERO, |sum, (column, &value)| sum + compute_term(column, value));
    let pair_sums: [V; 4] = std::array::from_fn(|lane| sums[lane] + sums[lane + 4]);
    (pair_sums[0] + pair_sums[2]) + (pair_sums[1] + pair_sums[3]) + tail_sum
}

#[inline(never)]
fn add_scaled_sparse<T: Float>(entries: &impl Entries<T>, factor: T, weights: &mut [T]) {
    assert!(entries.n_columns() <= weights.len());
    for (column, value) in entries.indexed_values() {
        // SAFETY: `Entries` guarantees `column < n_columns`, and `n_columns <= weights.len()`.
        *unsafe { weights.get_unchecked_mut(column) } += factor * value;
    }
}

/// Computes the dot products of a dense row with `TILE` vectors in one pass.
#[inline(always)]
fn dot_tile<S: Simd, T: Float, const TILE: usize>(
    simd: S,
    values: &[T],
    prefetch_row: &[T],
    vectors: &[T],
    stride: usize,
    out: &mut [T],
) {
    let (registers, tail) = T::as_vectors::<S>(values);
    let (pairs, unpaired) = registers.as_chunks::<2>();
    let mut vector_pairs = [pairs; TILE];
    for index in 0..TILE {
        let vector = T::as_vectors::<S>(&vectors[index * stride..]).0;
        vector_pairs[index] = &vector.as_chunks::<2>().0[..pairs.len()];
    }
    // Separate accumulators for even and odd registers hide the latency of a multiply-add.
    let mut sums = [[T::ZERO.splat(simd); 2]; TILE];
    let mut prefetch_address = prefetch_row.as_ptr().cast::<u8>();
    for position in 0..pairs.len() {
        let pair = pairs[position];
        (0..size_of_val(&pair))
            .step_by(CACHE_LINE)
            .for_each(|offset| prefetch(prefetch_address.wrapping_add(offset)));
        prefetch_address = prefetch_address.wrapping_add(size_of_val(&pair));
        for index in 0..TILE {
            for parity in 0..2 {
                let weights = vector_pairs[index][position][parity];
                sums[index][parity] = T::mul_add(simd, pair[parity], weights, sums[index][parity]);
            }
        }
    }
    // The remainder of an unaligned row spans up to three cache lines.
    (0..3).for_each(|index| prefetch(prefetch_address.wrapping_add(index * CACHE_LINE)));
    for index in 0..TILE {
        let (vector, vector_tail) = T::as_vectors::<S>(&vectors[index * stride..][..values.len()]);
        let mut sum = T::add_vectors(simd, sums[index][0], sums[index][1]);
        if let ([register], [.., weights]) = (unpaired, vector) {
            sum = T::mul_add(simd, *register, *weights, sum);
        }
        let products = tail.iter().zip(vector_tail).map(|(&value, &weight)| value * weight);
        out[index] = products.fold(T::reduce_sum(simd, sum), |sum, product| sum + product);
    }
}

#[inline(always)]
fn add_scaled_dense<S: Simd, T: Float>(simd: S, values: &[T], factor: T, weights: &mut [T]) {
    let (values, values_tail) = T::as_vectors::<S>(values);
    let (weights, weights_tail) = T::as_vectors_mut::<S>(weights);
    let factors = factor.splat(simd);
    for (weight, &value) in weights.iter_mut().zip(values) {
        *weight = T::mul_add(simd, factors, value, *weight);
    }
    for (weight, &value) in weights_tail.iter_mut().zip(values_tail) {
        *weight += factor * value;
    }
}

/// Returns `left · right`, accumulated in `f64`.
#[pulp::with_simd(dot_f64 = simd::arch())]
#[inline(always)]
pub fn dot_f64_with<'a, S: Simd, T: Float, U: Float>(_: S, left: &'a [T], right: &'a [U]) -> f64 {
    // The accumulator count is fixed, and the compiler maps it to the registers of each SIMD level.
    const N_SUMS: usize = 16;
    let (left, left_tail) = left.as_chunks::<N_SUMS>();
    let (right, right_tail) = right.as_chunks::<N_SUMS>();
    let mut sums = [0.0; N_SUMS];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..N_SUMS {
            sums[lane] += left[lane].into() * right[lane].into();
        }
    }
    let tail = left_tail.iter().zip(right_tail).map(|(&left, &right)| left.into() * right.into());
    sums.into_iter().chain(tail).sum()
}

/// Returns the sum of squares, accumulated in `T` except for the tail. It is compiled for the SIMD
/// level of its caller.
#[inline(always)]
pub fn squared_norm_low_precision<T: Float>(values: &[T]) -> f64 {
    const N_SUMS: usize = 32;
    let (chunks, tail) = values.as_chunks::<N_SUMS>();
    let mut sums = [T::ZERO; N_SUMS];
    for chunk in chunks {
        for lane in 0..N_SUMS {
            sums[lane] += chunk[lane] * chunk[lane];
        }
    }
    for offset in [16, 8, 4, 2, 1] {
        (0..offset).for_each(|lane| sums[lane] += sums[lane + offset]);
    }
    tail.iter().fold(sums[0].into(), |sum: f64, &value| sum + (value * value).into())
}
