//! Update rules for stochastic gradient descent.
//!
//! With `g` the gradient, each rule updates its first moment as `m ← decay₁ m + weight₁ g`. An
//! adaptive rule also updates its second moment as `v ← decay₂ v + weight₂ g²`, and subtracts
//! `learning_rate · m / (√v + epsilon)` from the parameter. Each [`Optimizer`] cites its source.

use pulp::Simd;

use crate::linalg::vector::squared_norm_low_precision;
use crate::simd::math::flush_to_zero;
use crate::simd::{self, Float};

/// If `t (1 - decay)` exceeds this value, `1 - decay^t` rounds to 1.
const MAX_BIAS_CORRECTION_EXPONENT: f64 = 40.0;

/// An update rule. It stores up to two moments of the gradient for each weight.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Optimizer {
    /// SGD with momentum.
    Momentum {
        /// The decay factor of the velocity. Zero disables momentum.
        momentum: f64,
        /// Whether to use Nesterov momentum (Sutskever et al., 2013).
        nesterov: bool,
    },
    /// Divides by the square root of the sum of squared gradients (Duchi, Hazan and Singer, 2011).
    AdaGrad {
        /// The constant added to the denominator.
        epsilon: f64,
    },
    /// Divides by the moving root mean square of the gradient (Tieleman and Hinton, 2012).
    RmsProp {
        /// The decay factor of the second moment.
        decay: f64,
        /// The constant added to the denominator.
        epsilon: f64,
    },
    /// Divides the moving average of the gradient by its root mean square (Kingma and Ba, 2015).
    Adam {
        /// The decay factors of the first and second moments.
        decays: [f64; 2],
        /// The constant added to the denominator.
        epsilon: f64,
    },
}

impl Optimizer {
    /// Returns the number of moments that are stored for each weight.
    pub fn n_moments(self) -> usize {
        if let Self::Momentum { .. } = self { 1 } else { 2 }
    }

    /// Creates the constants of step `t`, which counts from 1.
    pub fn create_step<T: Float>(self, learning_rate: f64, t: f64) -> Step<T> {
        let create = |rate: f64, decays: [f64; 2], gradient_weights: [f64; 2], epsilon: f64| Step {
            optimizer: self,
            learning_rate: T::from_f64(rate),
            decays: decays.map(T::from_f64),
            gradient_weights: gradient_weights.map(T::from_f64),
            epsilon: T::from_f64(epsilon.max(T::MIN_POSITIVE)),
        };
        match self {
            Self::Momentum { momentum, .. } => {
                create(learning_rate, [momentum, 0.0], [learning_rate, 0.0], 0.0)
            }
            Self::AdaGrad { epsilon } => create(learning_rate, [0.0, 1.0], [1.0, 1.0], epsilon),
            Self::RmsProp { decay, epsilon } => {
                create(learning_rate, [0.0, decay], [1.0, 1.0 - decay], epsilon)
            }
            Self::Adam { decays, epsilon } => {
                let corrections = decays.map(|decay| compute_bias_correction(decay, t));
                let corrected_rate = learning_rate * corrections[1].sqrt() / corrections[0];
                create(corrected_rate, decays, decays.map(|decay| 1.0 - decay), epsilon)
            }
        }
    }
}

/// Returns `1 - decay^t`, the bias of a moving average that starts at zero. It skips the slow
/// `powf` when the result is 1.
#[inline(always)]
fn compute_bias_correction(decay: f64, t: f64) -> f64 {
    if t * (1.0 - decay) > MAX_BIAS_CORRECTION_EXPONENT { 1.0 } else { 1.0 - decay.powf(t) }
}

/// Returns the factor that limits the norm of a gradient with `squared_norm` to `max_norm`.
#[inline(always)]
pub fn compute_clip_factor(squared_norm: f64, max_norm: f64) -> f64 {
    if squared_norm > max_norm * max_norm { max_norm / squared_norm.sqrt() } else { 1.0 }
}

/// The constants of one update.
#[derive(Clone, Copy)]
pub struct Step<T> {
    optimizer: Optimizer,
    learning_rate: T,
    decays: [T; 2],
    gradient_weights: [T; 2],
    epsilon: T,
}

impl<T: Float> Step<T> {
    /// Updates the moments of one weight under an adaptive rule, and returns its effective learning
    /// rate. The caller subtracts that rate times `first_moment` from the weight.
    #[inline(always)]
    pub fn update_moments(&self, gradient: T, first_moment: &mut T, second_moment: &mut T) -> T {
        let gradient = flush_to_zero(gradient);
        *first_moment =
            flush_to_zero(self.decays[0] * *first_moment + self.gradient_weights[0] * gradient);
        let v = self.decays[1] * *second_moment + self.gradient_weights[1] * gradient * gradient;
        *second_moment = if v < T::from_f64(4.0 * T::MIN_POSITIVE) { T::ZERO } else { v };
        self.learning_rate / (second_moment.sqrt() + self.epsilon)
    }

    /// Updates `state`, which is `[weights, first_moments, second_moments]`, with the gradient
    /// `scale * (gradient + l2 * weights)`. Momentum does not access `second_moments`.
    ///
    /// Returns the squared norm of the weights before the update if `l2 > 0`, and otherwise zero.
    pub fn apply(&self, gradient: &[T], l2: f64, scale: f64, state: [&mut [T]; 3]) -> f64 {
        let [weights, first_moments, second_moments] = state;
        let l2 = T::from_f64(l2);
        apply_step(self, gradient, l2, T::from_f64(scale), weights, first_moments, second_moments)
    }
}

#[pulp::with_simd(apply_step = simd::arch())]
#[inline(always)]
#[allow(clippy::too_many_arguments)]
fn apply_step_with<'a, S: Simd, T: Float>(
    _: S,
    step: &'a Step<T>,
    gradient: &'a [T],
    l2: T,
    scale: T,
    weights: &'a mut [T],
    first_moments: &'a mut [T],
    second_moments: &'a mut [T],
) -> f64 {
    let squared_norm = if l2 > T::ZERO { squared_norm_low_precision(weights) } else { 0.0 };
    let elements = weights.iter_mut().zip(gradient).zip(first_moments);
    if let Optimizer::Momentum { nesterov, .. } = step.optimizer {
        let velocity_factor = if nesterov { step.decays[0] } else { T::ONE };
        let increment_factor = if nesterov { T::ONE } else { T::ZERO };
        for ((weight, &gradient), velocity) in elements {
            let increment = step.gradient_weights[0] * (scale * (gradient + l2 * *weight));
            *velocity = flush_to_zero(step.decays[0] * *velocity + increment);
            let update = velocity_factor * *velocity + increment_factor * increment;
            *weight = flush_to_zero(*weight - update);
        }
    } else {
        for (((weight, &gradient), first_moment), second_moment) in elements.zip(second_moments) {
            // Without local copies, the compiler reloads each element after a store to another
            // slice, which may alias it.
            let old_weight = *weight;
            let mut m = *first_moment;
            let mut v = *second_moment;
            let rate = step.update_moments(scale * (gradient + l2 * old_weight), &mut m, &mut v);
            *weight = flush_to_zero(old_weight - rate * m);
            *first_moment = m;
            *second_moment = v;
        }
    }
    squared_norm
}
