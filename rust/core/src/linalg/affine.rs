//! The affine map `X W + b`, accumulated in `f64`. Every linear model predicts with it.

use super::gemm::{Panels, TILE_ROWS};
use super::{WeightMatrix, vector, vector_f64};
use crate::matrix::{Matrix, Row};
use crate::runtime::memory::TryGrow;
use crate::runtime::{Context, memory};
use crate::simd::Float;
use crate::{Result, ensure};

/// With fewer outputs, most columns of a GEMM tile are padding.
const MIN_GEMM_OUTPUTS: usize = 4;
/// With fewer features, the horizontal sum dominates the cost of a dot product.
const MIN_DOT_FEATURES: usize = 32;
/// The target number of elements in a block of centered rows or of scores.
const BLOCK_ELEMENTS: usize = 1 << 16;

/// The product kernel. It is independent of the number of rows, so that the scores of a sample do
/// not depend on the batch size.
enum Kernel {
    /// One pass over the stored values of each sparse row.
    Sparse,
    /// One dot product for each output, with `Wᵀ` in row-major order.
    Dot(Vec<f64>),
    /// One GEMM for each block of rows.
    Gemm(Panels<f64>),
}

/// Writes `(x - origin) weights + bias` to the row-major `out`. An empty `origin` means zero.
///
/// `postprocess` receives each row's index and scores before they are converted to `V`.
pub fn apply_affine<T: Float, U: Float, V: Float>(
    context: &Context,
    x: &Matrix<T>,
    origin: &[f64],
    weights: WeightMatrix<U>,
    bias: &[f64],
    out: &mut [V],
    postprocess: impl Fn(usize, &mut [f64]) + Sync,
) -> Result<()> {
    let n_features = x.n_columns();
    let n_outputs = weights.n_outputs();
    assert_eq!(bias.len(), n_outputs);
    assert_eq!(out.len(), x.n_rows() * n_outputs);
    ensure!(
        origin.is_empty() || origin.len() == n_features,
        "origin has length {}, but X has n_features={n_features}",
        origin.len()
    );
    let mut bias = memory::collect(bias.iter().copied())?;
    let kernel = if x.is_sparse() {
        // Folding `origin` into the bias preserves sparsity.
        let mut origin_scores = memory::zeroed(n_outputs)?;
        weights.multiply(&Row::Dense(origin), &mut origin_scores);
        bias.iter_mut().zip(origin_scores).for_each(|(bias, score)| *bias -= score);
        Kernel::Sparse
    } else if n_outputs < MIN_GEMM_OUTPUTS && n_features >= MIN_DOT_FEATURES && origin.is_empty() {
        let get_weight = |index: usize| weights.row(index % n_features)[index / n_features].into();
        Kernel::Dot(memory::collect((0..n_outputs * n_features).map(get_weight))?)
    } else {
        Kernel::Gemm(Panels::from_rows(n_features, n_outputs, |feature| weights.row(feature))?)
    };
    let stride = n_outputs.next_multiple_of(<f64 as Float>::PER_CACHE_LINE);
    let rows_per_block =
        (BLOCK_ELEMENTS / n_features.max(stride) / TILE_ROWS).clamp(1, 8) * TILE_ROWS;
    let rows_per_task =
        x.rows_per_block().div_ceil(n_outputs.div_ceil(16)).next_multiple_of(rows_per_block);
    let tasks = out.chunks_mut(rows_per_task * n_outputs).enumerate();
    context.for_each_with(
        &mut context.create_scratch(),
        tasks,
        |(centered, scores): &mut (Vec<f64>, Vec<f64>), (task, out)| {
            let block_starts = (task * rows_per_task..).step_by(rows_per_block);
            for (out, start) in out.chunks_mut(rows_per_block * n_outputs).zip(block_starts) {
                let rows = start..start + out.len() / n_outputs;
                scores.try_grow_to(rows.len() * stride)?;
                match &kernel {
                    Kernel::Sparse => {
                        rows.clone()
                            .zip(scores.chunks_mut(stride))
                            .for_each(|(row, out)| weights.multiply(&x.row(row), out));
                    }
                    Kernel::Dot(vectors) => {
                        for (row, out) in rows.clone().zip(scores.chunks_mut(stride)) {
                            for (out, vector) in out.iter_mut().zip(vectors.chunks(n_features)) {
                                *out = vector::dot_f64(x.row(row).values(), vector);
                            }
                        }
                    }
                    Kernel::Gemm(panels) => {
                        centered.try_grow_to(rows.len() * n_features)?;
                        for (row, out) in rows.clone().zip(centered.chunks_mut(n_features)) {
                            vector_f64::write_centered(&x.row(row), 1.0, origin, out);
                        }
                        let left = Vec::from_iter(centered.chunks(n_features).take(rows.len()));
                        panels.multiply(&left, scores);
                    }
                }
                for ((row, scores), out) in
                    rows.zip(scores.chunks_mut(stride)).zip(out.chunks_mut(n_outputs))
                {
                    scores.iter_mut().zip(&bias).for_each(|(score, bias)| *score += bias);
                    postprocess(row, &mut scores[..n_outputs]);
                    out.iter_mut()
                        .zip(&*scores)
                        .for_each(|(out, &score)| *out = V::from_f64(score));
                }
            }
            Ok(())
        },
    )
}
