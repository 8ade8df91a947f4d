//! The losses of the output layer, and their derivatives with respect to its pre-activations, which
//! are called scores.

use pulp::Simd;

use crate::linalg::vector_f64;
use crate::linear::Loss;
use crate::matrix::Matrix;
use crate::simd::{self, Float, math};
use crate::{Result, ensure};

/// The targets, which determine the output activation and the loss. Slices of `f64` are row-major,
/// with one column per output.
#[derive(Debug, Clone, Copy)]
pub enum Targets<'a> {
    /// Class indices, with a softmax and the cross-entropy.
    Multiclass(&'a [u32]),
    /// Zeros and ones, with a sigmoid and the binary cross-entropy.
    Multilabel(&'a [f64]),
    /// Real values, with half the squared error.
    Regression(&'a [f64]),
    /// Counts, with an exponential and half the Poisson deviance.
    Poisson(&'a [f64]),
    /// The input features, as in an autoencoder.
    Reconstruction {
        /// Whether the features are in `[0, 1]`, and use a sigmoid and the binary cross-entropy
        /// instead of half the squared error.
        is_logistic: bool,
    },
}

impl Targets<'_> {
    pub(super) fn check_shape(
        &self,
        n_targets: usize,
        n_features: usize,
        n_outputs: usize,
    ) -> Result<()> {
        match *self {
            Self::Multiclass(labels) => {
                ensure!(
                    labels.len() == n_targets,
                    "y has length {}, but X requires n_targets={n_targets}",
                    labels.len()
                );
                let max_label = labels.iter().copied().max().unwrap_or(0) as usize;
                ensure!(
                    max_label < n_outputs,
                    "y contains class index {max_label}, but n_outputs={n_outputs}"
                );
            }
            Self::Multilabel(values) | Self::Regression(values) | Self::Poisson(values) => {
                ensure!(
                    Some(values.len()) == n_targets.checked_mul(n_outputs),
                    "y has {} elements, but must have shape ({n_targets}, {n_outputs})",
                    values.len()
                );
            }
            Self::Reconstruction { .. } => {
                ensure!(
                    n_features == n_outputs,
                    "n_outputs={n_outputs} must equal n_features={n_features} to reconstruct X"
                );
            }
        }
        Ok(())
    }

    /// Returns the loss of `scores` for the target at `index`, and writes its gradient times
    /// `scale` to `delta`.
    pub(super) fn compute_loss<T: Float, W: Float>(
        &self,
        x: &Matrix<T>,
        index: usize,
        scores: &[W],
        scale: f64,
        delta: &mut [W],
    ) -> f64 {
        let n_outputs = scores.len();
        let delta = &mut delta[..n_outputs];
        let mut sum_losses = |targets: &[f64], evaluate_loss: fn(f64, f64) -> (f64, f64)| {
            let outputs = scores.iter().zip(&targets[index * n_outputs..]).zip(delta.iter_mut());
            outputs.fold(0.0, |total, ((&score, &y), delta)| {
                let (loss, derivative) = evaluate_loss(y, score.into());
                *delta = math::flush_to_zero(W::from_f64(scale * derivative));
                total + loss
            })
        };
        match *self {
            Self::Multiclass(labels) => {
                compute_cross_entropy(scores, labels[index] as usize, W::from_f64(scale), delta)
            }
            Self::Multilabel(targets) => sum_losses(targets, |y, score| {
                Loss::Logistic.value_and_derivative(2.0 * y - 1.0, score)
            }),
            Self::Regression(targets) => {
                sum_losses(targets, |y, score| Loss::Squared.value_and_derivative(y, score))
            }
            Self::Poisson(targets) => sum_losses(targets, |y, score| {
                let mean = score.exp();
                let log_term = if y > 0.0 { y * (y.ln() - score) } else { 0.0 };
                (log_term - y + mean, mean - y)
            }),
            Self::Reconstruction { is_logistic } => {
                vector_f64::write_centered(&x.row(index), 1.0, &[], delta);
                compute_reconstruction_loss(scores, is_logistic, W::from_f64(scale), delta)
            }
        }
    }
}

#[pulp::with_simd(compute_cross_entropy = simd::arch())]
#[inline(always)]
fn compute_cross_entropy_with<'a, S: Simd, W: Float>(
    _: S,
    scores: &'a [W],
    label: usize,
    scale: W,
    delta: &'a mut [W],
) -> f64 {
    delta.copy_from_slice(scores);
    let loss = math::softmax_cross_entropy(delta, label);
    delta[label] -= W::ONE;
    delta.iter_mut().for_each(|element| *element = math::flush_to_zero(*element * scale));
    loss
}

/// Returns the reconstruction loss. `delta` contains the targets on entry, and the gradient times
/// `scale` on return.
#[pulp::with_simd(compute_reconstruction_loss = simd::arch())]
#[inline(always)]
fn compute_reconstruction_loss_with<'a, S: Simd, W: Float>(
    _: S,
    scores: &'a [W],
    is_logistic: bool,
    scale: W,
    delta: &'a mut [W],
) -> f64 {
    // The sum of `ln(1 + exp(-|score|))` is computed as the logarithm of a product. Each factor is
    // at most 2, so the product of one lane does not overflow.
    const N_LANES: usize = 16;
    const FACTORS_PER_LANE: usize = 64;
    const BLOCK_LENGTH: usize = N_LANES * FACTORS_PER_LANE;
    let mut loss = 0.0;
    for (scores, delta) in scores.chunks(BLOCK_LENGTH).zip(delta.chunks_mut(BLOCK_LENGTH)) {
        let mut sums = [W::ZERO; N_LANES];
        let mut products = [W::ONE; N_LANES];
        for (scores, delta) in scores.chunks(N_LANES).zip(delta.chunks_mut(N_LANES)) {
            for (((&score, element), sum), product) in
                scores.iter().zip(delta).zip(&mut sums).zip(&mut products)
            {
                let target = *element;
                let mut prediction = score;
                if is_logistic {
                    let odds = math::exp(-score.abs());
                    let is_positive = score > W::ZERO;
                    *sum += if is_positive { score } else { W::ZERO } - target * score;
                    *product *= W::ONE + odds;
                    prediction = if is_positive { W::ONE } else { odds } / (W::ONE + odds);
                } else {
                    *sum += W::from_f64(0.5) * (score - target) * (score - target);
                }
                *element = math::flush_to_zero(scale * (prediction - target));
            }
        }
        loss += sums.iter().map(|&sum| sum.into()).sum::<f64>();
        for products in products.chunks(N_LANES / 2) {
            loss += products.iter().map(|&product| product.into()).product::<f64>().ln();
        }
    }
    loss
}
