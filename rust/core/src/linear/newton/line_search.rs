//! A safeguarded secant search for the step size at which the directional derivative is zero.

/// The minimum growth factor of the step size while the root is not bracketed.
const MIN_EXPANSION: f64 = 1.2;
/// The minimum distance of a trial from either end of the bracket, as a fraction of its width.
const BRACKET_MARGIN: f64 = 0.1;

#[derive(Clone, Copy)]
struct Endpoint {
    step_size: f64,
    derivative: f64,
}

/// A bracket around the minimizer.
pub struct LineSearch {
    /// The derivative at step size zero.
    pub initial_derivative: f64,
    lower: Endpoint,
    upper: Option<Endpoint>,
}

impl LineSearch {
    pub fn new(initial_derivative: f64) -> Self {
        let lower = Endpoint { step_size: 0.0, derivative: initial_derivative };
        Self { initial_derivative, lower, upper: None }
    }

    /// Returns the largest evaluated step size with a negative derivative, or zero.
    pub fn get_safe_step_size(&self) -> f64 {
        self.lower.step_size
    }

    /// Records the `derivative` at `step_size`, and returns the next step size to evaluate.
    pub fn propose_step_size(&mut self, step_size: f64, derivative: f64) -> f64 {
        let previous_lower = self.lower;
        match derivative < 0.0 {
            true => self.lower = Endpoint { step_size, derivative },
            false => self.upper = Some(Endpoint { step_size, derivative }),
        }
        let Some(upper) = self.upper else {
            return find_secant_root(previous_lower, self.lower).max(MIN_EXPANSION * step_size);
        };
        let margin = BRACKET_MARGIN * (upper.step_size - self.lower.step_size);
        find_secant_root(self.lower, upper)
            .max(self.lower.step_size + margin)
            .min(upper.step_size - margin)
    }
}

fn find_secant_root(left: Endpoint, right: Endpoint) -> f64 {
    let width = right.step_size - left.step_size;
    left.step_size + width * left.derivative / (left.derivative - right.derivative)
}
