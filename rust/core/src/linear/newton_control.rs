//! The forcing terms and the stopping criterion of the inexact Newton method.
//!
//! The forcing term is the relative residual at which conjugate gradient stops, so it sets the
//! accuracy of a Newton step.
//!
//! Dembo, Eisenstat and Steihaug (1982), "Inexact Newton methods".

use super::Loss;

const MAX_FORCING_TERM: f64 = 0.4;
/// With a larger forcing term, a small predicted decrease does not imply convergence.
const MAX_FINAL_FORCING_TERM: f64 = 0.01;
/// The minimum forcing term, as a multiple of the machine epsilon.
const MIN_FORCING_TERM_EPSILONS: f64 = 1e4;
/// The multiplier of the gradient tolerance for unpenalized least squares. It has no
/// preconditioner, so rare features converge last, and the scaled gradient norm emphasizes them.
const UNPRECONDITIONED_TOLERANCE_FACTOR: f64 = 100.0;
/// The safety factor on rounding errors in the test for stagnation.
const ROUNDING_FACTOR: f64 = 16.0;

/// Returns the assumed maximum ratio of the suboptimality to the predicted decrease of an exact
/// step. The quadratic model of the squared hinge is valid only until a sample crosses the margin.
pub fn get_safety_factor(loss: Option<Loss>) -> f64 {
    if loss == Some(Loss::SquaredHinge) { 1e4 } else { 10.0 }
}

/// The squared norms of the gradient of one group of outputs.
#[derive(Clone, Copy)]
pub struct SquaredGradientNorms {
    /// The norm that is invariant to the scales of the features.
    pub scaled: f64,
    /// The same norm at zero weights.
    pub scaled_at_zero: f64,
    pub euclidean: f64,
}

/// The convergence state of one group of outputs.
///
/// The group has converged when the gradient norm is at most `tolerance` times its value at zero,
/// and the duality gap or the last step bounds the relative suboptimality by `tolerance`.
pub struct NewtonControl {
    loss: Option<Loss>,
    l2: f64,
    tolerance: f64,
    objective_at_zero: f64,
    /// The machine epsilon of the matrix products.
    epsilon: f64,
    /// The forcing term of the last step.
    forcing_term: f64,
    /// The decrease of the objective that the quadratic model predicted for the last step.
    predicted_decrease: f64,
    converged: bool,
}

impl NewtonControl {
    pub fn new(
        loss: Option<Loss>,
        l2: f64,
        tolerance: f64,
        objective_at_zero: f64,
        epsilon: f64,
    ) -> Self {
        Self {
            loss,
            l2,
            tolerance,
            objective_at_zero,
            epsilon,
            forcing_term: 1.0,
            predicted_decrease: f64::INFINITY,
            converged: false,
        }
    }

    /// Returns the forcing term of the next step, or 1 if the group has converged.
    pub fn update_forcing_term(&mut self, norms: SquaredGradientNorms, objective: f64) -> f64 {
        let Self { l2, tolerance, epsilon, predicted_decrease, .. } = *self;
        let relative_norm = (norms.scaled / norms.scaled_at_zero).sqrt();
        let is_quadratic = self.loss == Some(Loss::Squared);
        let tolerance_factor =
            if is_quadratic && l2 == 0.0 { UNPRECONDITIONED_TOLERANCE_FACTOR } else { 1.0 };
        let is_gradient_small = relative_norm <= tolerance * tolerance_factor;
        let suboptimality = if is_quadratic || self.forcing_term <= MAX_FINAL_FORCING_TERM {
            get_safety_factor(self.loss) * predicted_decrease
        } else {
            f64::INFINITY
        };
        let duality_gap = norms.euclidean / (2.0 * l2);
        // Without a penalty the optimal objective can be zero, where no relative criterion is met.
        let absolute_tolerance =
            self.objective_at_zero * tolerance * if is_quadratic { 1.0 } else { tolerance };
        let is_near_optimal = suboptimality.min(duality_gap) <= tolerance * objective
            || (l2 == 0.0 && objective <= absolute_tolerance);
        let is_stalled = predicted_decrease.min(ROUNDING_FACTOR * norms.scaled)
            <= (ROUNDING_FACTOR * epsilon).powi(2) * objective;
        self.converged |= (is_gradient_small && is_near_optimal) || is_stalled;

        let superlinear_term = if is_quadratic { 0.0 } else { relative_norm.sqrt() };
        let is_final_step = is_gradient_small && !is_quadratic;
        let forcing_term = superlinear_term
            .max(0.5 * tolerance / relative_norm)
            .max(MIN_FORCING_TERM_EPSILONS * epsilon)
            .min(if is_final_step { MAX_FINAL_FORCING_TERM } else { MAX_FORCING_TERM });
        self.forcing_term = if self.converged { 1.0 } else { forcing_term };
        self.forcing_term
    }

    /// Records the derivative of the objective along the last Newton direction.
    pub fn record_step(&mut self, directional_derivative: f64) {
        self.predicted_decrease = -directional_derivative / 2.0;
    }
}
