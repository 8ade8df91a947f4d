//! Logit offsets that bring the mean posterior of a set of samples close to the class priors.
//!
//! Without them, EM on text assigns nearly all samples to a few classes. With `Q` the posteriors
//! and `p` the priors, the factors `v` are the fixed point of
//! `v_c = (p_c / mean_i[Q_ic / (Q_i·v)])^damping`, a damped form of Sinkhorn scaling (Chizat et
//! al., 2018, "Scaling algorithms for unbalanced optimal transport problems"). The offsets are
//! `ln v`.

use pulp::Simd;

use super::batch::{EXCLUDED, Labels, UNLABELLED};
use crate::runtime::{Context, memory};
use crate::simd::{self, math};
use crate::{Result, ensure};

/// The number of elements that one task sums. Blocks are added in order.
const BLOCK_ELEMENTS: usize = 1 << 15;
/// The lower bound on the denominator of the fixed-point iteration.
const MIN_MEAN_POSTERIOR: f64 = 1e-30;

/// The settings of [`balance_scores`].
#[derive(Clone, Copy)]
pub struct BalanceSettings<'a> {
    /// The class priors `p`, which are positive and sum to 1.
    pub priors: &'a [f64],
    /// The exponent of the iteration. Below 1, confident scores can override the priors.
    pub damping: f64,
    /// The number of fixed-point iterations.
    pub n_iterations: usize,
}

/// Replaces `scores` by responsibilities, and returns the offsets. A labelled sample has
/// responsibility 1 for its class, and an excluded one has 0 for every class.
pub fn balance_scores(
    context: &Context,
    scores: &mut [f32],
    labels: Labels,
    settings: BalanceSettings,
) -> Result<Vec<f64>> {
    let BalanceSettings { priors, damping, n_iterations } = settings;
    let Labels { codes, n_classes } = labels;
    ensure!(
        priors.len() == n_classes && priors.iter().all(|&prior| prior > 0.0),
        "priors is {priors:?}, but must contain n_classes={n_classes} positive values"
    );
    context.with_persistent_workers(|| {
        exponentiate_rows(context, scores, labels)?;
        let block_rows = BLOCK_ELEMENTS.div_ceil(n_classes);
        let n_samples = codes.iter().filter(|&&code| code != EXCLUDED).count().max(1) as f64;
        let mut factors = vec![1.0; n_classes];
        for _ in 0..n_iterations {
            let blocks = scores.chunks(block_rows * n_classes).zip(codes.chunks(block_rows));
            let block_sums = context.map(blocks, |(block, codes)| {
                let mut sums = memory::zeroed(n_classes)?;
                accumulate_posteriors(block, codes, &factors, &mut sums);
                Ok(sums)
            })?;
            for (class, factor) in factors.iter_mut().enumerate() {
                let mean = block_sums.iter().map(|sums| sums[class]).sum::<f64>() / n_samples;
                *factor = (priors[class] / mean.max(MIN_MEAN_POSTERIOR)).powf(damping);
            }
        }
        normalize_rows(context, scores, labels, &factors)?;
        Ok(factors.into_iter().map(f64::ln).collect())
    })
}

/// Replaces `scores` by responsibilities, with `offsets` from an earlier [`balance_scores`].
pub(super) fn apply_offsets(
    context: &Context,
    scores: &mut [f32],
    labels: Labels,
    offsets: &[f64],
) -> Result<()> {
    exponentiate_rows(context, scores, labels)?;
    let factors = Vec::from_iter(offsets.iter().map(|offset| offset.exp()));
    normalize_rows(context, scores, labels, &factors)
}

fn exponentiate_rows(context: &Context, scores: &mut [f32], labels: Labels) -> Result<()> {
    labels.validate(scores.len())?;
    let n_classes = labels.n_classes;
    context.for_each(scores.chunks_mut(BLOCK_ELEMENTS.div_ceil(n_classes) * n_classes), |block| {
        exponentiate_block(block, n_classes);
        Ok(())
    })
}

fn normalize_rows(
    context: &Context,
    posteriors: &mut [f32],
    labels: Labels,
    factors: &[f64],
) -> Result<()> {
    let Labels { codes, n_classes } = labels;
    let block_rows = BLOCK_ELEMENTS.div_ceil(n_classes);
    let blocks = posteriors.chunks_mut(block_rows * n_classes).zip(codes.chunks(block_rows));
    context.for_each(blocks, |(block, codes)| {
        for (row, &code) in block.chunks_exact_mut(n_classes).zip(codes) {
            let scale =
                if code == UNLABELLED { 1.0 / compute_weighted_sum(row, factors) } else { 0.0 };
            for (posterior, factor) in row.iter_mut().zip(factors) {
                *posterior = math::flush_to_zero((f64::from(*posterior) * factor * scale) as f32);
            }
            if let Some(posterior) = usize::try_from(code).ok().and_then(|code| row.get_mut(code)) {
                *posterior = 1.0;
            }
        }
        Ok(())
    })
}

/// Replaces scores by unnormalized posteriors, which are never subnormal.
#[pulp::with_simd(exponentiate_block = simd::arch())]
#[inline(always)]
fn exponentiate_block_with<S: Simd>(_: S, block: &mut [f32], n_classes: usize) {
    for row in block.chunks_exact_mut(n_classes) {
        let max_score = row.iter().fold(row[0], |max, &x| if x > max { x } else { max });
        row.iter_mut().for_each(|score| *score -= max_score);
    }
    block.iter_mut().for_each(|score| *score = math::exp(*score));
}

#[inline(always)]
fn compute_weighted_sum(row: &[f32], factors: &[f64]) -> f64 {
    let (row, row_tail) = row.as_chunks::<4>();
    let (factors, factors_tail) = factors.as_chunks::<4>();
    let mut sums = [0.0; 4];
    for (row, factors) in row.iter().zip(factors) {
        (0..4).for_each(|lane| sums[lane] += f64::from(row[lane]) * factors[lane]);
    }
    let tail: f64 = row_tail.iter().zip(factors_tail).map(|(&q, v)| f64::from(q) * v).sum();
    (sums[0] + sums[2]) + (sums[1] + sums[3]) + tail
}

#[pulp::with_simd(accumulate_posteriors = simd::arch())]
#[inline(always)]
fn accumulate_posteriors_with<'a, S: Simd>(
    _: S,
    block: &'a [f32],
    codes: &'a [i64],
    factors: &'a [f64],
    sums: &'a mut [f64],
) {
    let rows = block.chunks_exact(factors.len()).zip(codes);
    for (row, _) in rows.filter(|&(_, &code)| code != EXCLUDED) {
        let scale = 1.0 / compute_weighted_sum(row, factors);
        sums.iter_mut().zip(row).for_each(|(sum, &posterior)| *sum += scale * f64::from(posterior));
    }
}
