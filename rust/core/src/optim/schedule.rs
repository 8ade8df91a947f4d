//! Learning rate schedules.

/// An adaptive learning rate at or below this value is not reduced again.
const MIN_ADAPTIVE_RATE: f64 = 1e-6;
/// An adaptive learning rate is divided by this value at each plateau.
const PLATEAU_DIVISOR: f64 = 5.0;

/// The learning rate as a function of the step `t`, which counts from 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Schedule {
    /// A constant rate.
    Constant(f64),
    /// An initial rate that is reduced at each plateau of the loss.
    Adaptive(f64),
    /// A linear decay that reaches zero at `t = n_steps + 1`.
    Linear {
        /// The rate at `t = 1`.
        initial: f64,
        /// The total number of steps.
        n_steps: f64,
    },
    /// `initial / t^power`.
    InverseScaling {
        /// The rate at `t = 1`.
        initial: f64,
        /// The exponent.
        power: f64,
    },
    /// `1 / (alpha (t0 + t - 1))`, with Bottou's `t0`, for which the initial rate is
    /// `alpha^(-1/4)`.
    Optimal {
        /// The regularization strength.
        alpha: f64,
    },
}

impl Schedule {
    /// Returns the multiplier of the rate after a plateau, where `factor` is the current one.
    /// Returns `None` if training must stop.
    pub fn reduce_on_plateau(self, factor: f64) -> Option<f64> {
        matches!(self, Self::Adaptive(rate) if rate * factor > MIN_ADAPTIVE_RATE)
            .then_some(factor / PLATEAU_DIVISOR)
    }

    /// Returns the function from `t` to the learning rate.
    pub fn into_rate_fn(self) -> impl Fn(f64) -> f64 + Sync {
        let t0 = if let Self::Optimal { alpha } = self { alpha.powf(-0.75) } else { 0.0 };
        move |t| match self {
            Self::Constant(rate) | Self::Adaptive(rate) => rate,
            Self::Linear { initial, n_steps } => initial * (1.0 - (t - 1.0) / n_steps),
            // For the default exponents, `sqrt` is several times faster than `powf`.
            Self::InverseScaling { initial, power: 0.25 } => initial / t.sqrt().sqrt(),
            Self::InverseScaling { initial, power: 0.5 } => initial / t.sqrt(),
            Self::InverseScaling { initial, power } => initial / t.powf(power),
            Self::Optimal { alpha } => 1.0 / (alpha * (t0 + (t - 1.0))),
        }
    }
}
