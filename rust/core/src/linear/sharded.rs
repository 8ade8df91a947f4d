//! L2-penalized logistic regression on distributed data.
//!
//! Each shard computes its sums with [`sum_shard`]. Newton's method reads only their totals, so it
//! takes the same steps as on data in memory. A parameter vector has shape
//! `(n_features + 1, n_outputs)`, with the intercepts in the last row.

use super::newton::{InMemoryOracle, LossOracle, Newton, PROGRESS_UNITS, Problem};
use super::objective::LossSums;
use super::solution::{check_penalty_strength, vecmat};
use super::{Intercept, Loss, Objective, Solution, StoppingCriteria};
use crate::linalg::design_matrix::DesignMatrix;
use crate::linalg::vector::dot_f64;
use crate::matrix::Matrix;
use crate::runtime::{Context, memory};
use crate::simd::Float;
use crate::{Result, ensure};

/// Sums over the samples of one or more shards, at one parameter vector.
pub struct ShardSums {
    /// The loss.
    pub loss: f64,
    /// The sum of the second derivatives of the loss with respect to the scores.
    pub curvature: f64,
    /// The gradient or, if a vector was provided, the Hessian-vector product.
    pub derivative: Vec<f64>,
}

/// Computes the sums of one shard at `parameters`.
pub fn sum_shard<T: Float>(
    context: &Context,
    x: Matrix<T>,
    objective: Objective,
    parameters: &[f64],
    vector: Option<&[f64]>,
) -> Result<ShardSums> {
    let n_parameters = memory::checked_element_count(x.n_columns() + 1, objective.n_outputs)?;
    check_length("parameters", Some(parameters), n_parameters)?;
    check_length("vector", vector, n_parameters)?;
    let design = DesignMatrix::new(context, x, objective.sample_weights, false)?;
    let mut oracle = InMemoryOracle::new(&design, objective)?;
    let mut derivative = memory::zeroed(n_parameters)?;
    oracle.set_direction(context, parameters)?;
    let LossSums { loss, curvature, .. } = oracle.evaluate(context, &[1.0])?[0];
    match vector {
        Some(vector) => oracle.multiply_hessian(context, vector, &mut derivative),
        None => oracle.compute_gradient(context, &mut derivative),
    }?;
    Ok(ShardSums { loss, curvature, derivative })
}

/// A function of `parameters` and `vector` that returns the total of [`sum_shard`] over all shards.
pub type SumShardsFn<'a> = &'a dyn Fn(&[f64], Option<&[f64]>) -> Result<ShardSums>;

/// A distributed data set and its global statistics.
pub struct ShardedDataset<'a> {
    /// The reduction over all shards.
    pub sum_shards: SumShardsFn<'a>,
    /// One for two classes, and otherwise the number of classes.
    pub n_outputs: usize,
    /// The sum of the sample weights.
    pub total_weight: f64,
    /// The weighted mean of the samples, or empty if no intercept is fitted.
    pub origin: &'a [f64],
    /// The weighted sum of squares of each feature about `origin`.
    pub scatter: &'a [f64],
}

/// Minimizes the logistic loss plus `l2 |w|² / 2`, starting from `initial_parameters` or zero.
pub fn fit(
    context: &Context,
    dataset: &ShardedDataset,
    initial_parameters: Option<&[f64]>,
    l2: f64,
    stopping: StoppingCriteria,
) -> Result<Solution<f64>> {
    let &ShardedDataset { n_outputs, total_weight, origin, scatter, .. } = dataset;
    let n_features = scatter.len();
    let n_parameters = memory::checked_element_count(n_features + 1, n_outputs)?;
    ensure!(n_outputs > 0, "n_outputs must be positive, but got 0");
    ensure!(
        origin.is_empty() || origin.len() == n_features,
        "origin has length {}, but it must be empty or have n_features={n_features} elements",
        origin.len()
    );
    check_length("initial_parameters", initial_parameters, n_parameters)?;
    check_penalty_strength(l2)?;
    let loss = (n_outputs == 1).then_some(Loss::Logistic);
    let intercept = if origin.is_empty() { Intercept::None } else { Intercept::Unpenalized };
    let problem = Problem { loss, n_outputs, total_weight, intercept, scatter };
    let oracle = ShardedOracle {
        dataset,
        point: memory::zeroed(n_parameters)?,
        direction: memory::zeroed(n_parameters)?,
        last_evaluation: None,
    };
    let mut solver = Newton::new(context, problem, oracle)?;
    if let Some(parameters) = initial_parameters {
        let centered_parameters = dataset.shift_intercepts(parameters, 1.0)?;
        solver.set_initial_weights(context, centered_parameters.into_iter())?;
    }
    context.set_progress_total(PROGRESS_UNITS);
    Ok(solver.solve(context, l2, stopping)?.into_uncentered(origin))
}

fn check_length(name: &str, vector: Option<&[f64]>, n_parameters: usize) -> Result<()> {
    let length = vector.map_or(n_parameters, <[f64]>::len);
    ensure!(
        length == n_parameters,
        "{name} has length {length}, but (n_features + 1) * n_outputs is {n_parameters}"
    );
    Ok(())
}

impl ShardedDataset<'_> {
    /// Returns `parameters` with `sign * origin·weights` added to the intercepts.
    fn shift_intercepts(&self, parameters: &[f64], sign: f64) -> Result<Vec<f64>> {
        let mut parameters = memory::collect(parameters.iter().copied())?;
        let (weights, intercepts) = parameters.split_at_mut(self.scatter.len() * self.n_outputs);
        let shifts = vecmat(self.origin, weights, self.n_outputs);
        intercepts.iter_mut().zip(shifts).for_each(|(intercept, shift)| *intercept += sign * shift);
        Ok(parameters)
    }

    /// Computes the sums for the centered samples from those of the uncentered shards.
    fn compute_centered_sums(
        &self,
        parameters: &[f64],
        vector: Option<&[f64]>,
    ) -> Result<ShardSums> {
        let vector = vector.map(|vector| self.shift_intercepts(vector, -1.0)).transpose()?;
        let uncentered_parameters = self.shift_intercepts(parameters, -1.0)?;
        let mut sums = (self.sum_shards)(&uncentered_parameters, vector.as_deref())?;
        check_length("derivative", Some(&sums.derivative), parameters.len())?;
        let (weight_rows, intercept_row) =
            sums.derivative.split_at_mut(parameters.len() - self.n_outputs);
        for (row, mean) in weight_rows.chunks_mut(self.n_outputs).zip(self.origin) {
            row.iter_mut().zip(&*intercept_row).for_each(|(value, sum)| *value -= mean * sum);
        }
        Ok(sums)
    }
}

struct Evaluation {
    point: Vec<f64>,
    sums: ShardSums,
}

/// The oracle stores all solver state, so a lost shard can be recomputed on any worker.
struct ShardedOracle<'a> {
    dataset: &'a ShardedDataset<'a>,
    point: Vec<f64>,
    direction: Vec<f64>,
    last_evaluation: Option<Evaluation>,
}

impl ShardedOracle<'_> {
    fn last_evaluation(&self) -> &Evaluation {
        self.last_evaluation.as_ref().expect("evaluate must be called before any derivative")
    }
}

impl LossOracle<f64> for ShardedOracle<'_> {
    fn set_direction(&mut self, _: &Context, direction: &[f64]) -> Result<()> {
        self.direction.copy_from_slice(direction);
        Ok(())
    }

    fn apply_step(&mut self, step_sizes: &[f64]) {
        for (value, delta) in self.point.iter_mut().zip(&self.direction) {
            *value += step_sizes[0] * delta;
        }
    }

    fn scale_point(&mut self, factors: &[f64]) {
        self.point.iter_mut().for_each(|value| *value *= factors[0]);
    }

    fn evaluate(&mut self, context: &Context, step_sizes: &[f64]) -> Result<Vec<LossSums>> {
        context.check_interrupt()?;
        let terms = self.point.iter().zip(&self.direction);
        let point = memory::collect(terms.map(|(value, delta)| value + step_sizes[0] * delta))?;
        if self.last_evaluation.as_ref().is_none_or(|evaluation| evaluation.point != point) {
            let sums = self.dataset.compute_centered_sums(&point, None)?;
            self.last_evaluation = Some(Evaluation { point, sums });
        }
        let ShardSums { loss, curvature, ref derivative } = self.last_evaluation().sums;
        let directional_derivative = dot_f64(derivative, &self.direction);
        Ok(vec![LossSums { loss, curvature, directional_derivative }])
    }

    fn compute_gradient(&mut self, _: &Context, out: &mut [f64]) -> Result<()> {
        out.copy_from_slice(&self.last_evaluation().sums.derivative);
        Ok(())
    }

    fn multiply_hessian(&mut self, _: &Context, vector: &[f64], out: &mut [f64]) -> Result<()> {
        let point = &self.last_evaluation().point;
        out.copy_from_slice(&self.dataset.compute_centered_sums(point, Some(vector))?.derivative);
        Ok(())
    }
}
