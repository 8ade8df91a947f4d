//! The right singular vectors in their output form: the columns of a row-major matrix in the
//! precision of the data, each with unit norm and a positive element of largest magnitude.

use pulp::Simd;

use super::CenteredMatrix;
use crate::Result;
use crate::linalg::factorization::Spectrum;
use crate::linalg::gemm::Panels;
use crate::linalg::vector::dot_f64;
use crate::linalg::{WeightMatrix, vector_f64, write_columns};
use crate::matrix::{Matrix, Row};
use crate::runtime::memory::{self, TryGrow};
use crate::runtime::{Context, Random};
use crate::simd::{self, Float};

const ELEMENTS_PER_TASK: usize = 1 << 17;

/// Transposes and normalizes the right singular vectors in `spectrum`.
pub fn from_right_vectors<T: Float>(context: &Context, spectrum: &Spectrum) -> Result<Vec<T>> {
    let n_components = spectrum.values.len();
    let mut components = transpose_scaled(context, &spectrum.vectors, n_components, |_| 1.0)?;
    normalize_columns(context, &mut components, n_components)?;
    Ok(components)
}

/// Computes the right singular vectors `Aᵀ U Σ⁻¹` from `Σ` and `Uᵀ` in `spectrum`. A sparse `a`
/// requires `transpose`, and multiplies it by `U Σ⁻¹` rounded to `W`.
pub fn from_left_vectors<T: Float, W: Float>(
    context: &Context,
    a: &CenteredMatrix<T>,
    transpose: Option<Matrix<T>>,
    spectrum: &Spectrum,
    random: &mut Random,
) -> Result<Vec<T>> {
    let n_components = spectrum.values.len();
    let rank = spectrum.values.iter().take_while(|&&value| value > 0.0).count();
    let invert_value = |index: usize| if index < rank { 1.0 / spectrum.values[index] } else { 0.0 };
    let scales = Vec::from_iter((0..n_components).map(invert_value));
    let mut components = memory::zeroed(memory::checked_element_count(a.shape().1, n_components)?)?;
    if let Some(transpose) = transpose {
        multiply_sparse::<T, W>(
            context,
            a,
            &transpose,
            &spectrum.vectors,
            &scales,
            &mut components,
        )?;
    } else {
        multiply_dense(context, a, &spectrum.vectors, &scales, &mut components)?;
    }
    normalize_columns(context, &mut components, n_components)?;
    if rank < n_components {
        for index in rank..n_components {
            set_null_vector(context, &mut components, n_components, index, random)?;
        }
        normalize_columns(context, &mut components, n_components)?;
    }
    Ok(components)
}

/// Returns the transpose of `vectors`, with each of its columns multiplied by `get_scale(column)`.
fn transpose_scaled<W: Float>(
    context: &Context,
    vectors: &[f64],
    n_vectors: usize,
    get_scale: impl Fn(usize) -> f64 + Sync,
) -> Result<Vec<W>> {
    let mut transpose = memory::zeroed(vectors.len())?;
    let dim = vectors.len() / n_vectors;
    let get_vector = |index: usize| (&vectors[index * dim..][..dim], get_scale(index));
    write_columns(context, n_vectors, get_vector, &mut transpose)?;
    Ok(transpose)
}

/// Sets `components` to `aᵀ left_vectorsᵀ diag(scales)` for a sparse `a`.
fn multiply_sparse<T: Float, W: Float>(
    context: &Context,
    a: &CenteredMatrix<T>,
    transpose: &Matrix<T>,
    left_vectors: &[f64],
    scales: &[f64],
    components: &mut [T],
) -> Result<()> {
    let n_components = scales.len();
    let weights: Vec<W> =
        transpose_scaled(context, left_vectors, n_components, |index| scales[index])?;
    let mut weight_sums = memory::zeroed::<f64>(n_components)?;
    for (row, weights) in weights.chunks(n_components).enumerate() {
        vector_f64::add_scaled(&Row::Dense(weights), a.row_scale(row), &mut weight_sums);
    }
    let weights = WeightMatrix::new(&weights, a.shape().0, n_components)?;
    let features_per_task = transpose.rows_per_block().div_ceil(n_components.div_ceil(16));
    context.for_each(
        components.chunks_mut(features_per_task * n_components).enumerate(),
        |(task, out)| {
            let mut products_f64 = memory::zeroed(n_components)?;
            let mut products = memory::zeroed(n_components)?;
            for (feature, out) in (task * features_per_task..).zip(out.chunks_mut(n_components)) {
                // Subtracting the mean after the product could cancel every digit of an `f32` sum.
                if let Some(mean) = a.mean.get(feature) {
                    weights.multiply(&transpose.row(feature), &mut products_f64);
                    vector_f64::add_scaled(&Row::Dense(&weight_sums), -mean, &mut products_f64);
                    vector_f64::write_centered(&Row::Dense(&products_f64), 1.0, &[], out);
                } else {
                    weights.multiply_low_precision(&transpose.row(feature), &mut products);
                    vector_f64::write_centered(&Row::Dense(&products), 1.0, &[], out);
                }
            }
            Ok(())
        },
    )
}

/// Sets `components` to `aᵀ left_vectorsᵀ diag(scales)` for a dense `a`.
fn multiply_dense<T: Float>(
    context: &Context,
    a: &CenteredMatrix<T>,
    left_vectors: &[f64],
    scales: &[f64],
    components: &mut [T],
) -> Result<()> {
    const FEATURES_PER_TASK: usize = 64;
    const VECTORS_PER_BLOCK: usize = 48;
    let n_rows = a.shape().0;
    let n_components = scales.len();
    let vectors = memory::collect(left_vectors.chunks(n_rows))?;
    context.for_each_with(
        &mut context.create_scratch(),
        components.chunks_mut(FEATURES_PER_TASK * n_components).enumerate(),
        |products: &mut Vec<f64>, (task, out)| {
            let start_feature = task * FEATURES_PER_TASK;
            let features = start_feature..start_feature + out.len() / n_components;
            let mut buffer = [0.0; FEATURES_PER_TASK];
            let mut panels = Panels::zeroed(n_rows, FEATURES_PER_TASK)?;
            for row in 0..n_rows {
                a.write_row_slice(row, features.clone(), &mut buffer);
                panels.set_row(row, &buffer);
            }
            products.try_grow_to(VECTORS_PER_BLOCK * FEATURES_PER_TASK)?;
            for (vectors, start) in
                vectors.chunks(VECTORS_PER_BLOCK).zip((0..).step_by(VECTORS_PER_BLOCK))
            {
                panels.multiply(vectors, products);
                for (feature, out) in out.chunks_mut(n_components).enumerate() {
                    for ((out, scale), products) in out[start..]
                        .iter_mut()
                        .zip(&scales[start..])
                        .zip(products.as_chunks::<FEATURES_PER_TASK>().0)
                    {
                        *out = T::from_f64(scale * products[feature]);
                    }
                }
            }
            Ok(())
        },
    )
}

/// Sets column `index`, whose singular value is zero, to a random unit vector that is orthogonal to
/// the previous columns.
fn set_null_vector<T: Float>(
    context: &Context,
    components: &mut [T],
    n_components: usize,
    index: usize,
    random: &mut Random,
) -> Result<()> {
    let n_features = components.len() / n_components;
    let mut vector = memory::collect((0..n_features).map(|_| random.next_f64() - 0.5))?;
    // Classical Gram-Schmidt needs two passes for orthogonality to working precision.
    for _ in 0..2 {
        context.check_interrupt()?;
        let mut coefficients = memory::zeroed(index)?;
        for (row, &value) in components.chunks(n_components).zip(&vector) {
            vector_f64::add_scaled(&Row::Dense(&row[..index]), value, &mut coefficients);
        }
        for (row, value) in components.chunks(n_components).zip(&mut vector) {
            *value -= dot_f64(&row[..index], &coefficients);
        }
    }
    let norm = dot_f64(&vector, &vector).sqrt();
    for (row, value) in components.chunks_mut(n_components).zip(vector) {
        row[index] = T::from_f64(value / norm);
    }
    Ok(())
}

/// Scales each nonzero column to unit norm, with a positive element of largest magnitude.
fn normalize_columns<T: Float>(
    context: &Context,
    matrix: &mut [T],
    n_columns: usize,
) -> Result<()> {
    let task_len = n_columns * (ELEMENTS_PER_TASK / n_columns).max(64);
    let block_stats = context.map(matrix.chunks(task_len), |block| {
        let mut squared_norms = memory::zeroed(n_columns)?;
        let mut extrema = memory::zeroed(n_columns)?;
        accumulate_column_stats(block, &mut squared_norms, &mut extrema);
        Ok((squared_norms, extrema))
    })?;
    let factors = memory::collect((0..n_columns).map(|column| {
        let squared_norm: f64 =
            block_stats.iter().map(|(squared_norms, _)| squared_norms[column]).sum();
        let extremum =
            block_stats.iter().map(|(_, extrema)| extrema[column]).fold(0.0, max_by_magnitude);
        if squared_norm > 0.0 { extremum.signum() / squared_norm.sqrt() } else { 0.0 }
    }))?;
    context.for_each(matrix.chunks_mut(task_len), |block| {
        scale_columns(block, &factors);
        Ok(())
    })
}

#[inline(always)]
fn max_by_magnitude(current: f64, candidate: f64) -> f64 {
    if candidate.abs() > current.abs() { candidate } else { current }
}

#[pulp::with_simd(accumulate_column_stats = simd::arch())]
#[inline(always)]
fn accumulate_column_stats_with<'a, S: Simd, T: Float>(
    _: S,
    block: &'a [T],
    squared_norms: &'a mut [f64],
    extrema: &'a mut [f64],
) {
    for row in block.chunks_exact(squared_norms.len()) {
        for ((squared_norm, extremum), &value) in
            squared_norms.iter_mut().zip(&mut *extrema).zip(row)
        {
            *squared_norm += value.into() * value.into();
            *extremum = max_by_magnitude(*extremum, value.into());
        }
    }
}

#[pulp::with_simd(scale_columns = simd::arch())]
#[inline(always)]
fn scale_columns_with<'a, S: Simd, T: Float>(_: S, block: &'a mut [T], factors: &'a [f64]) {
    for row in block.chunks_exact_mut(factors.len()) {
        row.iter_mut()
            .zip(factors)
            .for_each(|(value, factor)| *value = T::from_f64(factor * (*value).into()));
    }
}
