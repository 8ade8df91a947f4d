//! The parameters, stopping criteria and results that the solvers have in common.

use crate::linalg::WeightMatrix;
use crate::matrix::Row;
use crate::runtime::memory;
use crate::simd::Float;
use crate::{Error, Result, ensure};

/// The parameters of all outputs, either owned (`Vec`) or borrowed (slices).
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Parameters<W, B> {
    /// The weights, of shape `(n_features, n_outputs)`.
    pub weights: W,
    /// The intercept of each output.
    pub intercepts: B,
}

impl<T> Parameters<&[T], &[f64]> {
    /// Checks that these initial parameters have the shape of the model.
    pub(super) fn check_shape(&self, n_features: usize, n_outputs: usize) -> Result<()> {
        let n_weights = self.weights.len();
        let n_intercepts = self.intercepts.len();
        ensure!(
            Some(n_weights) == n_features.checked_mul(n_outputs) && n_intercepts == n_outputs,
            "the initial parameters have {n_weights} weights and {n_intercepts} intercepts, but \
             coef_ must have shape ({n_outputs}, {n_features})"
        );
        Ok(())
    }
}

/// The stopping criteria of an iterative solver.
#[derive(Debug, Clone, Copy)]
pub struct StoppingCriteria {
    /// The convergence tolerance. Each solver documents the quantity that it bounds.
    pub tolerance: f64,
    /// The maximum number of iterations.
    pub max_iterations: usize,
}

/// The result of a solver.
#[derive(Debug, Clone, PartialEq)]
pub struct Solution<T> {
    /// The fitted parameters.
    pub parameters: Parameters<Vec<T>, Vec<f64>>,
    /// The maximum number of iterations over the outputs.
    pub n_iterations: usize,
    /// Whether every output reached the tolerance.
    pub converged: bool,
}

impl<W: Float> Solution<W> {
    /// Converts intercepts for samples centered at `origin` to intercepts for the original samples.
    /// An empty `origin` is the zero vector.
    pub(super) fn into_uncentered(mut self, origin: &[f64]) -> Self {
        let Parameters { weights, intercepts } = &mut self.parameters;
        let shifts = vecmat(origin, weights, intercepts.len());
        intercepts.iter_mut().zip(shifts).for_each(|(intercept, shift)| *intercept -= shift);
        self
    }

    /// Returns a copy with `weights`, or an error if a parameter is not finite in `T`.
    pub(super) fn with_weights<T: Float>(&self, weights: Vec<T>) -> Result<Solution<T>> {
        let &Self { n_iterations, converged, .. } = self;
        let intercepts = self.parameters.intercepts.clone();
        let is_finite = weights.iter().fold(true, |finite, weight| finite & weight.is_finite())
            && intercepts.iter().all(|intercept| intercept.abs() <= T::MAX);
        if !is_finite {
            return Err(create_overflow_error());
        }
        Ok(Solution { parameters: Parameters { weights, intercepts }, n_iterations, converged })
    }

    /// Concatenates the outputs of `solutions`, and converts the weights to `T`.
    pub(super) fn concatenate<T: Float>(solutions: &[Self]) -> Result<Solution<T>> {
        let count_outputs = |solution: &Self| solution.parameters.intercepts.len();
        let n_outputs = solutions.iter().map(count_outputs).sum();
        let n_features = solutions[0].parameters.weights.len() / count_outputs(&solutions[0]);
        let mut weights =
            memory::with_capacity(memory::checked_element_count(n_features, n_outputs)?)?;
        for feature in 0..n_features {
            for solution in solutions {
                let width = count_outputs(solution);
                let row = &solution.parameters.weights[feature * width..][..width];
                weights.extend(row.iter().map(|&weight| T::from_f64(weight.into())));
            }
        }
        let intercepts =
            solutions.iter().flat_map(|solution| solution.parameters.intercepts.clone()).collect();
        let combined = Self {
            parameters: Parameters { weights: Vec::new(), intercepts },
            n_iterations: solutions.iter().map(|solution| solution.n_iterations).max().unwrap_or(0),
            converged: solutions.iter().all(|solution| solution.converged),
        };
        combined.with_weights(weights)
    }
}

/// Returns `vectorᵀ matrix`, for a row-major `matrix` with `n_columns` columns.
pub(super) fn vecmat<W: Float>(vector: &[f64], matrix: &[W], n_columns: usize) -> Vec<f64> {
    let mut product = vec![0.0; n_columns];
    WeightMatrix::with_stride(matrix, n_columns, n_columns)
        .multiply(&Row::Dense(vector), &mut product);
    product
}

pub(super) fn create_overflow_error() -> Error {
    Error::Invalid(
        "the fit overflowed: X, y, sample_weight or the penalty is too large or too small; scale \
         the data, for example with StandardScaler"
            .into(),
    )
}

/// Checks that a penalty `strength`, which is proportional to `1 / C`, is finite.
pub(super) fn check_penalty_strength(strength: f64) -> Result<()> {
    ensure!(
        strength.is_finite(),
        "C is too small: the penalty strength 1 / C overflows to {strength}, but must be finite"
    );
    Ok(())
}
