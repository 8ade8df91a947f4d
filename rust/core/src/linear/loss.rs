//! Loss functions of a prediction `p` and a target `y`, which is -1 or 1 in classification.

/// A loss function, with the scaling that scikit-learn uses.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Loss {
    /// `max(0, margin - y p)`. A margin of 0 gives the perceptron loss.
    Hinge {
        /// The value of `y p` above which the loss is zero.
        margin: f64,
    },
    /// `max(0, 1 - y p)²`.
    SquaredHinge,
    /// `ln(1 + exp(-y p))`.
    Logistic,
    /// The squared hinge for `y p >= -1`, and linear otherwise.
    ModifiedHuber,
    /// `(p - y)² / 2`.
    Squared,
    /// The squared loss for `|p - y| <= epsilon`, and linear otherwise. The field is `epsilon`.
    Huber(f64),
    /// `max(0, |p - y| - epsilon)`. The field is `epsilon`.
    EpsilonInsensitive(f64),
    /// The square of [`Self::EpsilonInsensitive`].
    SquaredEpsilonInsensitive(f64),
}

impl Loss {
    /// Returns the loss and its derivative with respect to `p`.
    #[inline(always)]
    pub fn value_and_derivative(self, y: f64, p: f64) -> (f64, f64) {
        let signed_score = y * p;
        let error = p - y;
        match self {
            Self::Hinge { margin } if signed_score <= margin => (margin - signed_score, -y),
            Self::Hinge { .. } => (0.0, 0.0),
            Self::ModifiedHuber if signed_score < -1.0 => (-4.0 * signed_score, -4.0 * y),
            Self::SquaredHinge | Self::ModifiedHuber => {
                let slack = (1.0 - signed_score).max(0.0);
                (slack * slack, -2.0 * y * slack)
            }
            Self::Logistic => {
                // `exp(-|y p|)` cannot overflow. The next lines account for the sign of `y p`.
                let odds = (-signed_score.abs()).exp();
                let error_probability = if signed_score >= 0.0 { odds } else { 1.0 } / (1.0 + odds);
                ((1.0 + odds).ln() + (-signed_score).max(0.0), -y * error_probability)
            }
            Self::Huber(epsilon) if error.abs() > epsilon => {
                (epsilon * (error.abs() - epsilon / 2.0), epsilon.copysign(error))
            }
            Self::Squared | Self::Huber(_) => (error * error / 2.0, error),
            Self::EpsilonInsensitive(epsilon) if error.abs() > epsilon => {
                (error.abs() - epsilon, error.signum())
            }
            Self::EpsilonInsensitive(_) => (0.0, 0.0),
            Self::SquaredEpsilonInsensitive(epsilon) => {
                let slack = (error.abs() - epsilon).max(0.0);
                (slack * slack, 2.0 * slack.copysign(error))
            }
        }
    }

    /// Applies [`Self::value_and_derivative`] to at least the first `n_lanes` lanes.
    #[inline(always)]
    pub fn evaluate_lanes<const N: usize>(
        self,
        y: &[f64; N],
        p: &[f64; N],
        n_lanes: usize,
    ) -> ([f64; N], [f64; N]) {
        let mut values = [0.0; N];
        let mut derivatives = [0.0; N];
        // Each loop is specialized for one loss, so that it is branch-free.
        macro_rules! fill_lanes {
            ($loss:expr, $n_lanes:expr) => {
                for lane in 0..$n_lanes {
                    (values[lane], derivatives[lane]) =
                        $loss.value_and_derivative(y[lane], p[lane]);
                }
            };
        }
        match self {
            Self::Hinge { margin } => fill_lanes!(Self::Hinge { margin }, N),
            Self::SquaredHinge => fill_lanes!(Self::SquaredHinge, N),
            Self::ModifiedHuber => fill_lanes!(Self::ModifiedHuber, N),
            _ => fill_lanes!(self, n_lanes.min(N)),
        }
        (values, derivatives)
    }

    /// Computes the second derivative of a smooth loss from its first `derivative`.
    #[inline(always)]
    pub fn compute_curvature(self, derivative: f64) -> f64 {
        match self {
            Self::Logistic => derivative.abs() * (1.0 - derivative.abs()),
            Self::SquaredHinge if derivative == 0.0 => 0.0,
            _ => self.get_quadratic_curvature().unwrap_or(0.0),
        }
    }

    /// Returns the second derivative of a loss that grows quadratically, and otherwise `None`.
    /// Only these losses have an unbounded derivative, so only they can make SGD diverge.
    pub fn get_quadratic_curvature(self) -> Option<f64> {
        match self {
            Self::Squared => Some(1.0),
            Self::SquaredHinge | Self::SquaredEpsilonInsensitive(_) => Some(2.0),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Loss::*;

    #[test]
    fn derivatives_match_finite_differences() {
        let losses = [
            Hinge { margin: 1.0 },
            Hinge { margin: 0.0 },
            SquaredHinge,
            ModifiedHuber,
            Logistic,
            Squared,
            Huber(0.5),
            EpsilonInsensitive(0.5),
            SquaredEpsilonInsensitive(0.5),
        ];
        for loss in losses {
            for y in [-1.0, 1.0] {
                for p in [-900.0, -2.3, -0.7, -0.1, 0.2, 0.8, 1.9, 900.0] {
                    let compute_loss = |p| loss.value_and_derivative(y, p).0;
                    let expected = (compute_loss(p + 1e-4) - compute_loss(p - 1e-4)) / 2e-4;
                    let actual = loss.value_and_derivative(y, p).1;
                    assert!((actual - expected).abs() < 1e-5, "{loss:?} at y={y}, p={p}");
                }
            }
        }
    }
}
