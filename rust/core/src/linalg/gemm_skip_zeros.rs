//! Dense matrix multiplication that skips the zeros of the left operand where that is faster.
//!
//! Half of the outputs of a ReLU layer are zero, and often more of its inputs. A cost model selects
//! the sparse kernel or [`gemm`] for each block. A zero term does not change a chain of
//! multiply-adds, so the result is bit-identical either way.

use pulp::Simd;

use super::gemm::{self, LeftOperand, RightOperand, TILE_ROWS, WriteMode};
use crate::matrix::chunk_ranges;
use crate::simd::{self, Float};

/// The maximum number of rows in the left operand.
pub const MAX_ROWS: usize = 96;
/// The depth of a block, with one mask bit for each element. It is half of a [`gemm`] block.
const BLOCK_DEPTH: usize = u64::BITS as usize;
/// The maximum number of accumulators in a strip, which is a range of output columns.
const MAX_STRIP_REGISTERS: usize = 12;
/// The maximum width of a strip, so that its part of the right operand stays in the L1 cache.
const MAX_STRIP_BYTES: usize = 512;

/// A left operand that is a row-major matrix or its transpose.
#[derive(Clone, Copy)]
pub struct DenseOperand<'a, T> {
    /// The elements of the stored matrix.
    pub values: &'a [T],
    /// The row stride of the stored matrix.
    pub stride: usize,
    /// The number of rows of the operand. With `is_transposed`, they are the leading stored
    /// columns.
    pub n_rows: usize,
    /// Whether the operand is the transpose of the stored matrix.
    pub is_transposed: bool,
}

/// A block of the left operand, with a bit mask of the nonzero elements of each row.
struct MaskedBlock<'a, T> {
    operand: LeftOperand<'a, T>,
    masks: &'a [u64],
}

/// Sets `out`, whose row stride is `out_stride`, to `left · right`. `right` must be row-major.
#[pulp::with_simd(multiply = simd::arch())]
#[inline(always)]
pub fn multiply_with<'a, S: Simd, T: Float>(
    simd: S,
    left: DenseOperand<'a, T>,
    right: RightOperand<'a, T>,
    out: &'a mut [T],
    out_stride: usize,
) {
    let row_stride = if left.is_transposed { 1 } else { left.stride };
    let column_stride = if left.is_transposed { left.stride } else { 1 };
    let rows = &mut [left.values; MAX_ROWS][..left.n_rows];
    let masks = &mut [0; MAX_ROWS][..left.n_rows];
    rows.iter_mut().enumerate().for_each(|(index, row)| *row = &left.values[index * row_stride..]);
    let n_registers = right.width * size_of::<T>() / size_of::<T::Vector<S>>();
    let n_strips =
        n_registers.div_ceil(MAX_STRIP_REGISTERS.min(MAX_STRIP_BYTES / size_of::<T::Vector<S>>()));
    // Costs are in half cycles. A strip is bound by its loads or by the latency of a multiply-add.
    let cost_per_nonzero = (n_registers + 3 * n_strips).max(10 * n_strips);
    let mut is_dense = n_registers < 4 && left.n_rows > 2;
    let mut start = 0;
    while start < right.depth {
        let depth = (right.depth - start).min(if is_dense { 2 * BLOCK_DEPTH } else { BLOCK_DEPTH });
        let left_block = LeftOperand { rows, column_stride, column_offset: start };
        let right_block =
            RightOperand { values: &right.values[start * right.row_stride..], depth, ..right };
        let mode = if start == 0 { WriteMode::Replace } else { WriteMode::Add };
        let dense_cost = n_registers * depth * left.n_rows.next_multiple_of(TILE_ROWS);
        // With `is_dense`, the placeholder count makes the sparse cost exceed `dense_cost`.
        let nnz = if is_dense { dense_cost } else { mark_nonzeros(left, start, depth, masks) };
        if cost_per_nonzero * (nnz + 3 * left.n_rows) < dense_cost {
            for strip in chunk_ranges(n_registers, n_registers.div_ceil(n_strips)) {
                let masked = MaskedBlock { operand: left_block, masks };
                macro_rules! dispatch_strip {
                    ($($n:literal)*) => {
                        match strip.len() {
                            $($n => multiply_strip::<S, T, $n>(
                                simd, masked, right_block, strip.start, out, out_stride, mode,
                            ),)*
                            _ => unreachable!("strip.len() exceeds {MAX_STRIP_REGISTERS}"),
                        }
                    };
                }
                dispatch_strip!(1 2 3 4 5 6 7 8 9 10 11 12);
            }
        } else {
            gemm::multiply(left_block, right_block, out, out_stride, mode);
            // After a block without zeros, the remaining blocks are not scanned.
            is_dense |= nnz == depth * left.n_rows;
        }
        start += depth;
    }
}

/// Sets a bit in `masks` for each nonzero in columns `start..start + depth`, and returns their
/// count.
#[inline(always)]
fn mark_nonzeros<T: Float>(
    left: DenseOperand<T>,
    start: usize,
    depth: usize,
    masks: &mut [u64],
) -> usize {
    masks.fill(0);
    // Each mask is built in two halves, because an `f32` comparison produces a 32-bit lane.
    for half in chunk_ranges(depth, BLOCK_DEPTH / 2) {
        let half_masks = &mut [0_u32; MAX_ROWS][..masks.len()];
        if left.is_transposed {
            for (bit, column) in half.clone().enumerate() {
                for (bits, &value) in
                    half_masks.iter_mut().zip(&left.values[(start + column) * left.stride..])
                {
                    *bits |= u32::from(value != T::ZERO) << bit;
                }
            }
        } else {
            for (row, bits) in half_masks.iter_mut().enumerate() {
                let values = &left.values[row * left.stride + start..][half.clone()];
                *bits = (0..).zip(values).fold(0, |bits, (bit, &value): (u32, _)| {
                    bits | u32::from(value != T::ZERO) << bit
                });
            }
        }
        masks
            .iter_mut()
            .zip(half_masks)
            .for_each(|(mask, bits)| *mask |= u64::from(*bits) << half.start);
    }
    masks.iter().map(|mask| mask.count_ones() as usize).sum()
}

/// Multiplies the nonzeros of `left` by the `N` registers of `right` that begin at
/// `start_register`.
#[inline(always)]
fn multiply_strip<S: Simd, T: Float, const N: usize>(
    simd: S,
    left: MaskedBlock<T>,
    right: RightOperand<T>,
    start_register: usize,
    out: &mut [T],
    out_stride: usize,
    mode: WriteMode,
) {
    let MaskedBlock { operand: left, masks } = left;
    let n_lanes = size_of::<T::Vector<S>>() / size_of::<T>();
    // The strides are arbitrary, and a bound that wrapped around would make a slice too short.
    let last_column = right.depth.strict_sub(1);
    let strip_length = last_column.strict_mul(right.row_stride).strict_add(N * n_lanes);
    let strip = &right.values[start_register * n_lanes..][..strip_length];
    let last_offset = last_column.strict_mul(left.column_stride);
    for (index, (row, &mask)) in left.rows.iter().zip(masks).enumerate() {
        assert!(mask.bit_width() as usize <= right.depth);
        let row = &row[left.column_offset * left.column_stride..][..=last_offset];
        let out = &mut T::as_vectors_mut::<S>(&mut out[index * out_stride..]).0
            [start_register..start_register + N];
        let mut sums = [T::ZERO.splat(simd); N];
        if mode == WriteMode::Add {
            sums.copy_from_slice(out);
        }
        // Each row of `left` prefetches one row of the next block of `right`.
        let prefetch_row = strip.as_ptr().wrapping_add((BLOCK_DEPTH + index) * right.row_stride);
        (0..N * n_lanes)
            .step_by(T::PER_CACHE_LINE)
            .for_each(|offset| simd::prefetch(prefetch_row.wrapping_add(offset)));
        let mut mask = mask;
        while mask != 0 {
            let column = mask.trailing_zeros() as usize;
            mask &= mask - 1;
            // SAFETY: `column <= last_column` by the assertion on `mask`, so the offset is in
            // `row`.
            let value = unsafe { *row.get_unchecked(column * left.column_stride) };
            // SAFETY: `column <= last_column`, and `strip` contains that row.
            let strip_row = unsafe { strip.as_ptr().add(column * right.row_stride) };
            for (register, sum) in sums.iter_mut().enumerate() {
                // SAFETY: each row of `strip` has `N` registers.
                let vector =
                    unsafe { strip_row.cast::<T::Vector<S>>().add(register).read_unaligned() };
                *sum = T::mul_add(simd, value.splat(simd), vector, *sum);
            }
        }
        out.copy_from_slice(&sums);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Random;

    #[test]
    #[should_panic(expected = "overflow")]
    fn overflowing_stride_panics() {
        let left = DenseOperand {
            values: &[0.0_f32, 1.0, 0.0],
            stride: 3,
            n_rows: 1,
            is_transposed: false,
        };
        let right = RightOperand::from_row_major(&[0.0; 128], 1 << 63, 3, 128);
        multiply(left, right, &mut [0.0; 128], 128);
    }

    #[test]
    fn product_matches_naive_product_at_any_density() {
        let mut random = Random::new(0);
        for case in 0..300 {
            let n_rows = 1 + random.next_index(MAX_ROWS);
            let depth = 1 + random.next_index(200);
            let width = 16 * (1 + random.next_index(30));
            let is_transposed = case % 2 == 0;
            let density = random.next_f64() * 1.2;
            let mut generate_values = |len, density| {
                Vec::from_iter((0..len).map(|_| {
                    if random.next_f64() < density {
                        1.0 + random.next_index(9) as f32
                    } else {
                        0.0
                    }
                }))
            };
            let left_values = generate_values(n_rows * depth, density);
            let right_values = generate_values(depth * width, 1.0);
            let left = DenseOperand {
                values: &left_values,
                stride: if is_transposed { n_rows } else { depth },
                n_rows,
                is_transposed,
            };
            let right = RightOperand::from_row_major(&right_values, width, depth, width);
            let mut actual = vec![f32::NAN; n_rows * width];
            let mut actual_512 = actual.clone();
            multiply(left, right, &mut actual, width);
            multiply_with(pulp::Scalar512b, left, right, &mut actual_512, width);
            let get_left = |row, k| {
                left_values[if is_transposed { k * n_rows + row } else { row * depth + k }]
            };
            let compute_expected = |index: usize| {
                (0..depth)
                    .map(|k| get_left(index / width, k) * right_values[k * width + index % width])
                    .sum::<f32>()
            };
            assert_eq!(actual, Vec::from_iter((0..actual.len()).map(compute_expected)));
            assert_eq!(actual_512, actual);
        }
    }
}
