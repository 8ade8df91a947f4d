//! The product `A Bᵀ` as dot products of rows, so that neither operand is transposed or packed.

use pulp::Simd;

use super::StridedRows;
use crate::simd::{self, Float};

/// The number of rows of `A` in a tile. The accumulators occupy 12 of the 16 AVX2 registers.
const TILE_ROWS: usize = 3;
/// The number of rows of `B` in a tile.
const TILE_COLUMNS: usize = 4;

/// Sets `out`, whose row stride is `out_stride`, to `a bᵀ`. The inner dimension `depth` must be a
/// multiple of [`Float::PER_CACHE_LINE`].
#[pulp::with_simd(multiply = simd::arch())]
#[inline(always)]
pub fn multiply_with<'a, S: Simd, T: Float>(
    simd: S,
    a: StridedRows<'a, T>,
    b: StridedRows<'a, T>,
    depth: usize,
    out: &'a mut [T],
    out_stride: usize,
) {
    let n_rows = out.len() / out_stride;
    let n_columns = b.values.len() / b.stride;
    for start_column in (0..n_columns).step_by(TILE_COLUMNS) {
        let right = get_tile_rows::<S, T, TILE_COLUMNS>(b, start_column..n_columns, depth);
        for start_row in (0..n_rows).step_by(TILE_ROWS) {
            let left = get_tile_rows::<S, T, TILE_ROWS>(a, start_row..n_rows, depth);
            let mut sums = [[T::ZERO.splat(simd); TILE_COLUMNS]; TILE_ROWS];
            for index in 0..left[0].len() {
                for column in 0..TILE_COLUMNS {
                    for row in 0..TILE_ROWS {
                        // SAFETY: `index < left[0].len()`, and `get_tile_rows` truncates every row
                        // to `depth` values.
                        let left_vector = unsafe { *left[row].get_unchecked(index) };
                        // SAFETY: the rows of `right` have the same length as those of `left`.
                        let right_vector = unsafe { *right[column].get_unchecked(index) };
                        sums[row][column] =
                            T::mul_add(simd, left_vector, right_vector, sums[row][column]);
                    }
                }
            }
            for (row, sums) in sums.into_iter().enumerate() {
                let mut products = [T::ZERO; TILE_COLUMNS];
                for column in 0..TILE_COLUMNS {
                    products[column] = T::reduce_sum(simd, sums[column]);
                }
                if start_row + row < n_rows {
                    let out = &mut out[(start_row + row) * out_stride + start_column..];
                    match n_columns - start_column {
                        len if len < TILE_COLUMNS => out[..len].copy_from_slice(&products[..len]),
                        _ => out[..TILE_COLUMNS].copy_from_slice(&products),
                    }
                }
            }
        }
    }
}

/// Returns the first `N` of `rows` as SIMD vectors. A partial tile is padded with its last row.
#[inline(always)]
fn get_tile_rows<'a, S: Simd, T: Float, const N: usize>(
    matrix: StridedRows<'a, T>,
    rows: std::ops::Range<usize>,
    depth: usize,
) -> [&'a [T::Vector<S>]; N] {
    let mut tile = [&[][..]; N];
    for (index, vectors) in tile.iter_mut().enumerate() {
        let row = (rows.start + index).min(rows.end - 1);
        *vectors = T::as_vectors::<S>(&matrix.values[row * matrix.stride..][..depth]).0;
    }
    tile
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn product_with_512_bit_registers_matches_naive_product() {
        let depth = 32;
        let stride = 48;
        let n_rows = 7;
        let n_columns = 9;
        let values = Vec::from_iter((0..n_columns * stride).map(|index| (index % 7) as f32));
        let matrix = StridedRows::new(&values, stride);
        let mut actual = vec![f32::NAN; n_rows * n_columns];
        multiply_with(pulp::Scalar512b, matrix, matrix, depth, &mut actual, n_columns);
        let dot =
            |i, j| (0..depth).map(|k| values[i * stride + k] * values[j * stride + k]).sum::<f32>();
        let expected = Vec::from_iter(
            (0..actual.len()).map(|index| dot(index / n_columns, index % n_columns)),
        );
        assert_eq!(actual, expected);
    }
}
