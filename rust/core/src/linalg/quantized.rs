//! Vectors quantized to `i16`, whose dot products are exact and twice as fast as in `f32`.
//!
//! By the triangle inequality, the distance between two vectors differs from that between their
//! quantized versions by at most the sum of their quantization errors. Each `u32` stores a pair of
//! consecutive `i16` elements.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::Result;
use crate::runtime::memory::{self, AlignedBuffer};
use crate::simd::{self, Float, Int16Simd, WithInt16Simd};

/// The maximum norm of a scaled vector. Every dot product and half squared distance then fits in an
/// `i32`.
pub const MAX_NORM: f64 = 32_700.0;
/// The maximum vector length for which quantization errors preserve the guarantee of [`MAX_NORM`].
pub const MAX_COLUMNS: usize = 1 << 14;
const PAIRS_PER_CACHE_LINE: usize = 16;
/// The number of rows in a tile. The accumulators and temporaries fill the AVX2 register file.
const TILE_ROWS: usize = 5;
/// 1.5 × 2²³. Adding it to an `f32` rounds to an integer, which is in the low mantissa bits.
const ROUNDING_BIAS: f32 = 12_582_912.0;

/// The norm and the error of a quantized vector, in units of the quantization step.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct QuantizationStats {
    /// The squared norm of the quantized vector.
    pub squared_norm: i32,
    /// An upper bound on the norm of the quantization error.
    pub error_bound: f32,
}

/// Returns the number of pairs in a vector of `n_columns` elements, padded to full cache lines.
pub fn count_padded_pairs(n_columns: usize) -> usize {
    n_columns.div_ceil(2).next_multiple_of(PAIRS_PER_CACHE_LINE)
}

#[inline(always)]
fn scale_value<T: Float>(value: T, origin: T, scale: T) -> f32 {
    ((value - origin) * scale).into() as f32
}

/// Writes `(values - origin) * scale`, rounded to the nearest integers, to the start of `out`.
#[inline(always)]
pub fn quantize<T: Float>(values: &[T], origin: &[T], scale: T, out: &mut [i16]) {
    const CHUNK_LEN: usize = 16;
    let quantize_value =
        |value, origin| (scale_value(value, origin, scale) + ROUNDING_BIAS).to_bits() as i16;
    if values.len() < CHUNK_LEN {
        return out
            .iter_mut()
            .zip(values.iter().zip(origin))
            .for_each(|(out, (&value, &origin))| *out = quantize_value(value, origin));
    }
    // The last chunk overlaps the previous one, which avoids a scalar tail loop.
    for start in
        (0..values.len()).step_by(CHUNK_LEN).map(|start| start.min(values.len() - CHUNK_LEN))
    {
        let values = &values[start..start + CHUNK_LEN];
        let origin = &origin[start..start + CHUNK_LEN];
        let mut chunk = [0; CHUNK_LEN];
        for lane in 0..CHUNK_LEN {
            chunk[lane] = quantize_value(values[lane], origin[lane]);
        }
        out[start..start + CHUNK_LEN].copy_from_slice(&chunk);
    }
}

/// Quantizes `values` into `pairs` as [`quantize`] does. The padding of `pairs` must be zero, and
/// the norm of the scaled vector at most [`MAX_NORM`].
#[pulp::with_simd(quantize_with_stats = simd::arch())]
#[inline(always)]
pub fn quantize_with_stats_with<'a, S: pulp::Simd, T: Float>(
    _: S,
    values: &'a [T],
    origin: &'a [T],
    scale: T,
    pairs: &'a mut [u32],
) -> QuantizationStats {
    const N_SUMS: usize = 16;
    let codes = &mut cast_slice_mut(pairs)[..values.len()];
    quantize(values, origin, scale, codes);
    let compute_squared_error =
        |value, origin, code| (scale_value(value, origin, scale) - f32::from(code)).powi(2);
    let mut sums = [0.0; N_SUMS];
    let code_chunks = codes.as_chunks::<N_SUMS>().0;
    for ((values, origin), codes) in
        values.as_chunks::<N_SUMS>().0.iter().zip(origin.as_chunks::<N_SUMS>().0).zip(code_chunks)
    {
        for lane in 0..N_SUMS {
            sums[lane] += compute_squared_error(values[lane], origin[lane], codes[lane]);
        }
    }
    let tail = (code_chunks.len() * N_SUMS..codes.len())
        .map(|index| compute_squared_error(values[index], origin[index], codes[index]));
    // The relative margin covers the rounding error of this sum, and the absolute margin that of
    // `scale_value`.
    let error_bound = sums.into_iter().chain(tail).sum::<f32>().sqrt() * 1.001 + 0.02;
    let squared_norm = codes.iter().map(|&code| i32::from(code) * i32::from(code)).sum();
    QuantizationStats { squared_norm, error_bound }
}

/// Returns the dot products of `row` with at most four `vectors`, all padded as by
/// [`count_padded_pairs`]. Prefetches half the length of `row`, starting at `prefetch_start`.
#[inline(always)]
pub fn dot_products<S: Int16Simd, const N: usize>(
    simd: S,
    row: &[u32],
    vectors: [&[u32]; N],
    prefetch_start: Option<*const u32>,
) -> [i32; N] {
    let row_chunks = row.as_chunks::<PAIRS_PER_CACHE_LINE>().0;
    let mut vector_chunks = [row_chunks; N];
    let mut sums = [simd.splat_u32s(0); N];
    for index in 0..N {
        vector_chunks[index] = &vectors[index].as_chunks().0[..row_chunks.len()];
    }
    for chunk in 0..row_chunks.len() {
        prefetch_start
            .inspect(|start| simd::prefetch(start.wrapping_add(chunk * PAIRS_PER_CACHE_LINE / 2)));
        for (register, &left) in S::as_simd_u32s(&row_chunks[chunk]).0.iter().enumerate() {
            for index in 0..N {
                let right = S::as_simd_u32s(&vector_chunks[index][chunk]).0[register];
                sums[index] = simd.add_u32s(sums[index], simd.multiply_add_pairs(left, right));
            }
        }
    }
    let mut padded_sums = [simd.splat_u32s(0); 4];
    padded_sums[..N].copy_from_slice(&sums);
    let mut products = [0; N];
    products.copy_from_slice(&simd.reduce_sums(padded_sums)[..N]);
    products
}

/// Quantized vectors packed as the columns of panels that are one cache line wide.
pub struct QuantizedPanels {
    pairs: AlignedBuffer<u32>,
    depth: usize,
}

impl QuantizedPanels {
    /// Packs `vectors`, each of `n_columns` elements and padded as by [`count_padded_pairs`].
    pub fn new(vectors: &[u32], n_columns: usize) -> Result<Self> {
        let depth = n_columns.div_ceil(2);
        let stride = count_padded_pairs(n_columns);
        let width = (vectors.len() / stride).next_multiple_of(PAIRS_PER_CACHE_LINE);
        let mut pairs = AlignedBuffer::zeroed(memory::checked_element_count(depth, width)?)?;
        let panels = pairs.chunks_mut(depth * PAIRS_PER_CACHE_LINE);
        for (panel, vectors) in panels.zip(vectors.chunks(stride * PAIRS_PER_CACHE_LINE)) {
            for (lane, vector) in vectors.chunks(stride).enumerate() {
                let panel_rows = panel.as_chunks_mut::<PAIRS_PER_CACHE_LINE>().0;
                panel_rows
                    .iter_mut()
                    .zip(vector)
                    .for_each(|(panel_row, &pair)| panel_row[lane] = pair);
            }
        }
        Ok(Self { pairs, depth })
    }

    /// Returns the number of vectors, including the padding.
    pub fn width(&self) -> usize {
        self.pairs.len() / self.depth
    }

    /// Sets `out`, whose row stride is [`Self::width`], to the dot products of `rows` with the
    /// vectors.
    ///
    /// # Panics
    /// If [`simd::has_int16_simd`] is false.
    pub fn multiply(&self, rows: &[&[u32]], out: &mut [f32]) {
        assert!(simd::dispatch_int16(QuantizedGemm { panels: self, rows, out }));
    }
}

struct QuantizedGemm<'a> {
    panels: &'a QuantizedPanels,
    rows: &'a [&'a [u32]],
    out: &'a mut [f32],
}

impl WithInt16Simd for QuantizedGemm<'_> {
    #[inline(always)]
    fn run<S: Int16Simd>(self, simd: S) {
        const PANEL_WIDTH: usize = PAIRS_PER_CACHE_LINE;
        let depth = self.panels.depth;
        let width = self.panels.width();
        for (rows, out) in self.rows.chunks(TILE_ROWS).zip(self.out.chunks_mut(TILE_ROWS * width)) {
            // A partial tile is padded with its last row, and the extra results are discarded.
            let mut tile = [&[][..]; TILE_ROWS];
            (0..TILE_ROWS).for_each(|row| tile[row] = &rows[row.min(rows.len() - 1)][..depth]);
            for (index, panel) in self.panels.pairs.chunks_exact(depth * PANEL_WIDTH).enumerate() {
                let panel_rows = &panel.as_chunks::<PANEL_WIDTH>().0[..depth];
                let mut sums = [[simd.splat_u32s(0); 2]; TILE_ROWS];
                for pair in 0..depth {
                    for row in 0..TILE_ROWS {
                        let left = simd.splat_u32s(tile[row][pair]);
                        for (sum, &right) in
                            sums[row].iter_mut().zip(S::as_simd_u32s(&panel_rows[pair]).0)
                        {
                            *sum = simd.add_u32s(*sum, simd.multiply_add_pairs(left, right));
                        }
                    }
                }
                for (row, sums) in sums.into_iter().enumerate() {
                    if row < rows.len() {
                        let sums = cast_slice::<_, i32>(&sums);
                        let mut products = [0.0; PANEL_WIDTH];
                        (0..PANEL_WIDTH).for_each(|lane| products[lane] = sums[lane] as f32);
                        out[row * width + index * PANEL_WIDTH..][..PANEL_WIDTH]
                            .copy_from_slice(&products);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Random;

    #[test]
    fn products_with_512_bit_registers_are_exact_and_error_bounds_are_tight() {
        let mut random = Random::new(0);
        for (n_columns, n_vectors) in [(1, 1), (15, 6), (33, 16), (200, 37)] {
            let stride = count_padded_pairs(n_columns);
            let origin = vec![0.5; n_columns];
            let scale = 2.0 * MAX_NORM / (n_columns as f64).sqrt();
            let mut vectors = Vec::new();
            for _ in 0..n_vectors {
                let values = Vec::from_iter((0..n_columns).map(|_| random.next_f64()));
                let mut pairs = vec![0; stride];
                let stats = quantize_with_stats(&values, &origin, scale, &mut pairs);
                let codes = cast_slice::<_, i16>(&pairs).iter().map(|&code| f64::from(code));
                let errors = values.iter().zip(codes).map(|(x, code)| (x - 0.5) * scale - code);
                let error_norm = errors.map(|error| error * error).sum::<f64>().sqrt();
                assert!((0.0..0.05).contains(&(f64::from(stats.error_bound) - error_norm)));
                assert_eq!(
                    dot_products(pulp::Scalar512b, &pairs, [&pairs], None),
                    [stats.squared_norm]
                );
                vectors.extend(pairs);
            }
            let panels = QuantizedPanels::new(&vectors, n_columns).unwrap();
            let rows = Vec::from_iter(vectors.chunks(stride));
            let mut out = vec![f32::NAN; n_vectors * panels.width()];
            QuantizedGemm { panels: &panels, rows: &rows, out: &mut out }.run(pulp::Scalar512b);
            for (left, out) in rows.iter().zip(out.chunks(panels.width())) {
                for (right, &actual) in rows.iter().zip(out) {
                    let codes = cast_slice::<_, i16>(left).iter().zip(cast_slice::<_, i16>(right));
                    let expected: i32 = codes.map(|(&a, &b)| i32::from(a) * i32::from(b)).sum();
                    assert_eq!(actual, expected as f32);
                }
            }
        }
    }
}
