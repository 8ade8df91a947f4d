//! The squared Mahalanobis distance `|(x - μ)ᵀ U|²` of a sample `x` from a component with the mean
//! `μ` and the upper triangular precision factor `U`.

use pulp::Simd;

use crate::linalg::gemm::{self, LeftOperand, Panels, WriteMode};
use crate::linalg::{underflow, vector_f64};
use crate::matrix::{Matrix, Row, chunk_ranges};
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::{self, Float};
use crate::{Result, ensure};

/// The number of samples in one matrix product.
const BLOCK_ROWS: usize = 48;
/// The number of columns of `U` in one matrix product, which skips the zeros below them.
const BLOCK_COLUMNS: usize = 32;
/// The target of `n_blocks * n_components * n_features` in one task.
const TASK_COST: usize = 1 << 12;
const MAX_BLOCKS_PER_TASK: usize = 64;

/// Returns the squared distances, of shape `(n_samples, n_components)`.
///
/// `precision_cholesky` contains either `U` or only its diagonal for each component.
pub fn compute_squared_mahalanobis<T: Float>(
    context: &Context,
    x: &Matrix<T>,
    means: &[f64],
    precision_cholesky: &[f64],
) -> Result<Vec<f64>> {
    let n_features = x.n_columns();
    let n_components = means.len() / n_features;
    let is_full = precision_cholesky.len() != means.len();
    ensure!(
        n_components > 0 && means.len() == n_components * n_features,
        "means has {} elements, which is not a positive multiple of n_features={n_features}",
        means.len()
    );
    ensure!(
        !is_full || Some(precision_cholesky.len()) == means.len().checked_mul(n_features),
        "precision_cholesky has {} elements, but must have the shape ({n_components}, \
         {n_features}) or ({n_components}, {n_features}, {n_features})",
        precision_cholesky.len()
    );
    let packed_factors = context.map(0..n_components * usize::from(is_full), |component| {
        Panels::from_fn(n_features, n_features, |row, column| {
            precision_cholesky[(component * n_features + row) * n_features + column]
        })
    })?;
    let mut distances =
        memory::zeroed::<f64>(memory::checked_element_count(x.n_rows(), n_components)?)?;
    let task_rows = (TASK_COST / means.len()).clamp(1, MAX_BLOCKS_PER_TASK) * BLOCK_ROWS;
    let tasks =
        chunk_ranges(x.n_rows(), task_rows).zip(distances.chunks_mut(task_rows * n_components));
    let stride = n_features.next_multiple_of(16);
    let mut scratch = context.create_scratch::<Vec<f64>>();
    context.for_each_with(&mut scratch, tasks, |buffer, (samples, task_distances)| {
        buffer.try_grow_to(if is_full { 2 * BLOCK_ROWS * stride } else { n_features })?;
        let blocks = task_distances.chunks_mut(BLOCK_ROWS * n_components);
        for (start, block) in samples.step_by(BLOCK_ROWS).zip(blocks) {
            let end = start + block.len() / n_components;
            let rows = Vec::from_iter((start..end).map(|sample| x.row(sample)));
            if is_full {
                let (centered, whitened) = buffer.split_at_mut(BLOCK_ROWS * stride);
                for (component, factor) in packed_factors.iter().enumerate() {
                    context.check_interrupt()?;
                    let mean = &means[component * n_features..][..n_features];
                    whiten_rows(&rows, mean, factor, centered, whitened);
                    let output = &mut block[component..];
                    compute_squared_norms(whitened, stride, n_features, output, n_components);
                }
            } else {
                let dense_row = &mut buffer[..n_features];
                for (row, output) in rows.iter().zip(block.chunks_mut(n_components)) {
                    vector_f64::write_centered(row, 1.0, &[], dense_row);
                    compute_diagonal_distances(dense_row, means, precision_cholesky, output);
                }
            }
        }
        ensure!(
            task_distances.iter().all(|distance| distance.is_finite()),
            "X is so large that its distances overflow: its largest magnitude is {:.1e}; scale it",
            underflow::compute_scale(x, false, f64::INFINITY)
        );
        Ok(())
    })?;
    Ok(distances)
}

/// Writes `(rows - mean) · factor` to `whitened`. Both buffers have `BLOCK_ROWS` padded rows.
fn whiten_rows<T: Float>(
    rows: &[Row<T>],
    mean: &[f64],
    factor: &Panels<f64>,
    centered: &mut [f64],
    whitened: &mut [f64],
) {
    let n_features = mean.len();
    let stride = centered.len() / BLOCK_ROWS;
    for (row, centered_row) in rows.iter().zip(centered.chunks_mut(stride)) {
        vector_f64::write_centered(row, 1.0, mean, &mut centered_row[..n_features]);
    }
    let centered_rows = Vec::from_iter(centered.chunks(stride).take(rows.len()));
    for columns in chunk_ranges(n_features, BLOCK_COLUMNS) {
        gemm::multiply(
            LeftOperand::from_rows(&centered_rows),
            factor.submatrix(0..columns.end, columns.clone()),
            &mut whitened[columns.start..],
            stride,
            WriteMode::Replace,
        );
    }
}

/// Writes the squared norm of each zero-padded row to every `output_stride`-th element of `output`.
#[pulp::with_simd(compute_squared_norms = simd::arch())]
#[inline(always)]
fn compute_squared_norms_with<'a, S: Simd>(
    simd: S,
    rows: &'a [f64],
    row_stride: usize,
    n_columns: usize,
    output: &'a mut [f64],
    output_stride: usize,
) {
    for (row, squared_norm) in rows.chunks(row_stride).zip(output.iter_mut().step_by(output_stride))
    {
        let mut sum = simd.splat_f64s(0.0);
        for &vector in S::as_simd_f64s(&row[..n_columns.next_multiple_of(8)]).0 {
            sum = simd.mul_add_e_f64s(vector, vector, sum);
        }
        *squared_norm = simd.reduce_sum_f64s(sum);
    }
}

/// Writes the squared distance of `sample` from each component. `scales` are the diagonals of `U`.
#[pulp::with_simd(compute_diagonal_distances = simd::arch())]
#[inline(always)]
fn compute_diagonal_distances_with<'a, S: Simd>(
    _: S,
    sample: &'a [f64],
    means: &'a [f64],
    scales: &'a [f64],
    distances: &'a mut [f64],
) {
    const N_LANES: usize = 16;
    let (sample_chunks, sample_tail) = sample.as_chunks::<N_LANES>();
    let components = means.chunks(sample.len()).zip(scales.chunks(sample.len()));
    for ((means, scales), distance) in components.zip(distances) {
        let (mean_chunks, mean_tail) = means.as_chunks::<N_LANES>();
        let (scale_chunks, scale_tail) = scales.as_chunks::<N_LANES>();
        let mut sums = [0.0; N_LANES];
        for ((values, means), scales) in sample_chunks.iter().zip(mean_chunks).zip(scale_chunks) {
            for lane in 0..N_LANES {
                sums[lane] += ((values[lane] - means[lane]) * scales[lane]).powi(2);
            }
        }
        let tail_sum: f64 = (sample_tail.iter().zip(mean_tail).zip(scale_tail))
            .map(|((value, mean), scale)| ((value - mean) * scale).powi(2))
            .sum();
        *distance = tail_sum + if sample_chunks.is_empty() { 0.0 } else { sums.iter().sum() };
    }
}
