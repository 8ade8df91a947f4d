//! Sparse dot and axpy for up to [`Float::PER_CACHE_LINE`] weight vectors, one in each SIMD lane.
//!
//! The weights of one feature fill one cache line, so a stored value costs one memory access for
//! any number of outputs. The lanes are independent: the result in a lane depends neither on its
//! index nor on the other lanes.

use pulp::Simd;

use crate::matrix::{Entries, Index, Row, SparseRow};
use crate::simd::{Float, prefetch};
use crate::with_entries;

/// The maximum number of lanes in a cache line, and so of its registers at any SIMD level.
pub const MAX_LANES: usize = <f32 as Float>::PER_CACHE_LINE;

/// The maximum number of cache lines to prefetch in a burst. More would evict each other from L1.
const MAX_PREFETCHES: usize = 256;

/// One value for each lane. With `f64`, only the first half is used.
pub type Lanes<T> = [T; MAX_LANES];

/// Returns `row · weights` in each lane. Prefetches the weights that `next_row` needs, and the
/// indices and values of `prefetch_row`.
#[inline(always)]
pub fn dot<S: Simd, T: Float>(
    simd: S,
    row: &Row<T>,
    weights: &[T],
    next_row: &Row<T>,
    prefetch_row: &Row<T>,
) -> Lanes<T> {
    match (row, next_row, prefetch_row) {
        (Row::Sparse32(row), Row::Sparse32(next_row), Row::Sparse32(prefetch_row)) => {
            dot_entries(simd, row, weights, next_row, prefetch_row)
        }
        (Row::Sparse64(row), Row::Sparse64(next_row), Row::Sparse64(prefetch_row)) => {
            dot_entries(simd, row, weights, next_row, prefetch_row)
        }
        _ => unreachable!("row, next_row and prefetch_row must be sparse with one index type"),
    }
}

/// Adds `factors * row` to `weights` in each lane.
#[inline(always)]
pub fn add_scaled<S: Simd, T: Float>(simd: S, row: &Row<T>, factors: &Lanes<T>, weights: &mut [T]) {
    with_entries!(row, entries => add_entries(simd, entries, factors, weights));
}

#[inline(always)]
fn count_registers_per_cache_line<S: Simd, T: Float>() -> usize {
    T::PER_CACHE_LINE * size_of::<T>() / size_of::<T::Vector<S>>()
}

#[inline(always)]
fn dot_entries<S: Simd, T: Float, I: Index>(
    simd: S,
    row: &SparseRow<T, I>,
    weights: &[T],
    next_row: &SparseRow<T, I>,
    prefetch_row: &SparseRow<T, I>,
) -> Lanes<T> {
    const UNROLL: usize = 4;
    assert!(row.n_columns() <= weights.len() / T::PER_CACHE_LINE);
    let n_registers = count_registers_per_cache_line::<S, T>();
    let weights = T::as_vectors::<S>(weights).0;
    // Separate accumulators for even and odd positions hide the latency of a multiply-add.
    let mut sums = [[T::ZERO.splat(simd); MAX_LANES]; 2];
    macro_rules! accumulate {
        ($sums:expr, $column:expr, $value:expr) => {
            let offset = $column.to_usize() * n_registers;
            let value = $value.splat(simd);
            for register in 0..n_registers {
                // SAFETY: a `SparseRow` guarantees `column < n_columns`, and `weights` has
                // `n_columns` cache lines.
                let weight = unsafe { *weights.get_unchecked(offset + register) };
                $sums[register] = T::mul_add(simd, value, weight, $sums[register]);
            }
        };
    }
    let prefetch_weights = |columns: &[I; UNROLL]| {
        for column in columns {
            prefetch(weights.as_ptr().wrapping_add(column.to_usize() * n_registers));
        }
    };
    let (columns, values) = row.as_slices();
    let (columns, tail_columns) = columns.as_chunks::<UNROLL>();
    let (values, tail_values) = values.as_chunks::<UNROLL>();
    let mut next_columns = next_row.as_slices().0.as_chunks::<UNROLL>().0.iter();
    let mut prefetch_columns = prefetch_row.as_slices().0.as_ptr();
    let mut prefetch_values = prefetch_row.as_slices().1.as_ptr();
    for (columns, values) in columns.iter().zip(values) {
        prefetch(prefetch_columns);
        prefetch(prefetch_values);
        prefetch_columns = prefetch_columns.wrapping_add(UNROLL);
        prefetch_values = prefetch_values.wrapping_add(UNROLL);
        for index in 0..UNROLL {
            accumulate!(sums[index % 2], columns[index], values[index]);
        }
        next_columns.next().map(prefetch_weights);
    }
    next_columns.take(MAX_PREFETCHES / UNROLL).for_each(prefetch_weights);
    for (column, value) in tail_columns.iter().zip(tail_values) {
        accumulate!(sums[0], column, value);
    }
    let mut lanes = [T::ZERO; MAX_LANES];
    for (register, out) in
        T::as_vectors_mut::<S>(&mut lanes[..T::PER_CACHE_LINE]).0.iter_mut().enumerate()
    {
        *out = T::add_vectors(simd, sums[0][register], sums[1][register]);
    }
    lanes
}

#[inline(always)]
fn add_entries<S: Simd, T: Float>(
    simd: S,
    entries: &impl Entries<T>,
    factors: &Lanes<T>,
    weights: &mut [T],
) {
    assert!(entries.n_columns() <= weights.len() / T::PER_CACHE_LINE);
    let n_registers = count_registers_per_cache_line::<S, T>();
    let weights = T::as_vectors_mut::<S>(weights).0;
    let factors = T::as_vectors::<S>(&factors[..T::PER_CACHE_LINE]).0;
    for (column, value) in entries.indexed_values() {
        for (register, &factor) in factors.iter().enumerate() {
            // SAFETY: `Entries` guarantees `column < n_columns`, and `weights` has `n_columns`
            // cache lines.
            let weight = unsafe { weights.get_unchecked_mut(column * n_registers + register) };
            *weight = T::mul_add(simd, value.splat(simd), factor, *weight);
        }
    }
}
