//! Dot product, axpy, squared distance and centering of a row, with all arithmetic in `f64`.

use pulp::Simd;

use super::vector::{dot_f64, sparse_dot};
use crate::matrix::Row;
use crate::simd::{self, Float};

/// The number of accumulators, which the compiler maps to the registers of each SIMD level.
const N_SUMS: usize = 16;

/// Returns `row · vector`. Sparse terms are added sequentially, as in [`super::WeightMatrix`].
#[inline]
pub fn dot<T: Float, U: Float>(row: &Row<T>, vector: &[U]) -> f64 {
    if let Row::Dense(values) = row {
        return dot_f64(values, vector);
    }
    let mut sum = 0.0;
    row.for_each(|column, value| sum += value.into() * vector[column].into());
    sum
}

/// Returns `row · vector` with several accumulators. It is faster than [`dot`] and rounds
/// differently.
#[inline]
pub fn dot_unrolled<T: Float, U: Float>(row: &Row<T>, vector: &[U]) -> f64 {
    match row {
        Row::Dense(values) => dot_f64(values, vector),
        Row::Sparse32(row) => sparse_dot(row, vector),
        Row::Sparse64(row) => sparse_dot(row, vector),
    }
}

/// Adds `factor * row` to `total`.
#[inline]
pub fn add_scaled<T: Float>(row: &Row<T>, factor: f64, total: &mut [f64]) {
    match row {
        Row::Dense(values) if values.len() >= N_SUMS => add_scaled_dense(values, factor, total),
        _ => row.for_each(|column, value| total[column] += factor * value.into()),
    }
}

#[pulp::with_simd(add_scaled_dense = simd::arch())]
#[inline(always)]
fn add_scaled_dense_with<'a, S: Simd, T: Float>(
    _: S,
    values: &'a [T],
    factor: f64,
    total: &'a mut [f64],
) {
    total.iter_mut().zip(values).for_each(|(total, &value)| *total += factor * value.into());
}

/// Subtracts from `vector` its projection on each of the `orthonormal_vectors` in turn (modified
/// Gram-Schmidt).
pub fn orthogonalize<'a>(
    vector: &mut [f64],
    orthonormal_vectors: impl IntoIterator<Item = &'a [f64]>,
) {
    for basis_vector in orthonormal_vectors {
        add_scaled(&Row::Dense(basis_vector), -dot_f64(basis_vector, vector), vector);
    }
}

/// Returns `|left - right|²`. The result is bit-identical at every SIMD level.
#[inline]
pub fn squared_distance<T: Float, U: Float>(left: &[T], right: &[U]) -> f64 {
    if left.len() < N_SUMS {
        squared_distance_scalar(left, right)
    } else {
        squared_distance_simd(left, right)
    }
}

#[inline(always)]
fn squared_distance_scalar<T: Float, U: Float>(left: &[T], right: &[U]) -> f64 {
    let differences = left.iter().zip(right).map(|(&left, &right)| left.into() - right.into());
    differences.fold(0.0, |sum, difference| sum + difference * difference)
}

#[pulp::with_simd(squared_distance_simd = simd::arch())]
#[inline(always)]
fn squared_distance_simd_with<'a, S: Simd, T: Float, U: Float>(
    _: S,
    left: &'a [T],
    right: &'a [U],
) -> f64 {
    let (left, left_tail) = left.as_chunks::<N_SUMS>();
    let (right, right_tail) = right.as_chunks::<N_SUMS>();
    let mut sums = [0.0; N_SUMS];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..N_SUMS {
            let difference = left[lane].into() - right[lane].into();
            sums[lane] += difference * difference;
        }
    }
    // A tree reduction keeps the additions of each level independent.
    for offset in [8, 4, 2, 1] {
        (0..offset).for_each(|lane| sums[lane] += sums[lane + offset]);
    }
    sums[0] + squared_distance_scalar(left_tail, right_tail)
}

/// Sets `out` to `row - scale * origin`, rounded to `W` only once. An empty `origin` means zero.
#[pulp::with_simd(write_centered = simd::arch())]
#[inline(always)]
pub fn write_centered_with<'a, S: Simd, T: Float, W: Float>(
    _: S,
    row: &'a Row<'a, T>,
    scale: f64,
    origin: &'a [f64],
    out: &'a mut [W],
) {
    match row {
        Row::Dense(values) if origin.is_empty() => {
            out.iter_mut().zip(*values).for_each(|(out, &value)| *out = W::from_f64(value.into()));
        }
        Row::Dense(values) => {
            for ((out, &value), origin) in out.iter_mut().zip(*values).zip(origin) {
                *out = W::from_f64(value.into() - scale * origin);
            }
        }
        _ => {
            let get_shift = |column| origin.get(column).map_or(0.0, |origin| scale * origin);
            out.iter_mut()
                .enumerate()
                .for_each(|(column, out)| *out = W::from_f64(-get_shift(column)));
            row.for_each(|column, value| {
                out[column] = W::from_f64(value.into() - get_shift(column))
            });
        }
    }
}
