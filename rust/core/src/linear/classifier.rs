//! Solver selection and regularization paths for logistic regression and linear SVMs.
//!
//! The objective is `Σ_i sample_weight_i loss(y_i, w·x_i + b) + l1 |w|₁ + l2 |w|² / 2`.
//!
//! | Problem | Solver |
//! | --- | --- |
//! | `l1 > 0` | [`ProximalNewton`] |
//! | Hinge, or a well-conditioned squared hinge | [`DualSolver`] |
//! | Other squared hinge, `n_samples < n_features` | [`DualSolver`], falling back to [`Newton`] |
//! | Otherwise | [`Newton`] |

use std::ops::Range;

use super::column_matrix::ColumnMatrix;
use super::column_reduction::ColumnReduction;
use super::dual::DualSolver;
use super::newton::{self, InMemoryOracle, Newton};
use super::proximal::ProximalNewton;
use super::solution::{check_penalty_strength, vecmat};
use super::{
    Intercept, Loss, MIN_F32_TOLERANCE, Objective, Parameters, Solution, StoppingCriteria,
};
use crate::linalg::design_matrix::DesignMatrix;
use crate::linalg::underflow;
use crate::matrix::Matrix;
use crate::optim::coordinate_descent::Penalty;
use crate::runtime::Context;
use crate::simd::Float;
use crate::{Result, ensure};

/// The iteration limit of the dual solver before the fallback to Newton's method. With
/// `n_samples < n_features`, the dual often converges quickly even without a guarantee.
const MAX_DENSE_DUAL_ITERATIONS: usize = 50;
/// The limit for sparse data, where the dual is ten times faster even with hundreds of iterations.
const MAX_SPARSE_DUAL_ITERATIONS: usize = 1000;

/// A classification problem, without its penalty.
#[derive(Clone, Copy)]
pub struct Problem<'a, T> {
    /// The samples.
    pub x: Matrix<'a, T>,
    /// The loss, the targets and the sample weights.
    pub objective: Objective<'a>,
    /// The treatment of the intercept. SVMs do not support [`Intercept::Unpenalized`].
    pub intercept: Intercept,
    /// The initial parameters for the first penalty, or `None` for zeros.
    pub initial: Option<Parameters<&'a [T], &'a [f64]>>,
    /// The seed of the sample order in the dual solver.
    pub seed: u64,
}

/// Returns the solution for each of `penalties`. Each is the warm start for the next.
pub fn fit_path<T: Float>(
    context: &Context,
    problem: &Problem<T>,
    penalties: &[Penalty],
    stopping: StoppingCriteria,
) -> Result<Vec<Solution<T>>> {
    let Problem { x, objective, intercept, initial, .. } = *problem;
    if let Some(initial) = initial {
        initial.check_shape(x.n_columns(), objective.n_outputs)?;
    }
    penalties.iter().try_for_each(|penalty| check_penalty_strength(penalty.l1 + penalty.l2))?;
    if penalties.iter().any(Penalty::is_negligible) {
        underflow::check_matrix(&x, intercept == Intercept::Unpenalized, underflow::MIN_SCALE)?;
    }
    let has_l1 = penalties.iter().any(|penalty| penalty.l1 > 0.0);
    let svm_loss = objective.loss.filter(|&loss| loss != Loss::Logistic);
    if let Some(loss) = svm_loss {
        ensure!(penalties.len() == 1, "an SVM requires 1 penalty, but got {}", penalties.len());
        ensure!(
            intercept != Intercept::Unpenalized,
            "an SVM with fit_intercept=True requires intercept_scaling, but got None"
        );
        ensure!(
            loss == Loss::SquaredHinge || !has_l1,
            "an SVM with l1={} requires the squared hinge loss, but got {loss:?}",
            penalties[0].l1
        );
    }
    ensure!(
        objective.offsets.is_empty() || (!has_l1 && svm_loss.is_none()),
        "offsets require the logistic loss and l1=0, but got {:?} and {penalties:?}",
        svm_loss.unwrap_or(Loss::Logistic)
    );
    let mut path = context.with_persistent_workers(|| match has_l1 {
        true => problem.fit_l1_path(context, penalties, stopping),
        false => problem.fit_l2_path(context, penalties, stopping),
    })?;
    if objective.loss.is_none() {
        // A softmax is invariant to a common shift of its intercepts.
        for Solution { parameters: Parameters { intercepts, .. }, .. } in &mut path {
            let mean = intercepts.iter().sum::<f64>() / intercepts.len() as f64;
            intercepts.iter_mut().for_each(|intercept| *intercept -= mean);
        }
    }
    Ok(path)
}

impl<T: Float> Problem<'_, T> {
    fn build_design<'a>(
        &'a self,
        context: &Context,
        x: Matrix<'a, T>,
    ) -> Result<DesignMatrix<'a, T>> {
        let is_centered = self.intercept == Intercept::Unpenalized;
        DesignMatrix::new(context, x, self.objective.sample_weights, is_centered)
    }

    fn fit_l1_path(
        &self,
        context: &Context,
        penalties: &[Penalty],
        stopping: StoppingCriteria,
    ) -> Result<Vec<Solution<T>>> {
        let design = self.build_design(context, self.x)?;
        let columns = ColumnMatrix::new(context, &design)?;
        let n_groups = self.objective.n_groups();
        let initial = self.initial.map(|initial| {
            flatten_centered_parameters(initial.weights, initial.intercepts, &columns.origin)
        });
        let mut solvers = context.map(0..n_groups, |group| {
            let initial = initial.clone().into_iter().flatten().skip(group).step_by(n_groups);
            let objective = self.objective.select_group(group);
            ProximalNewton::new(context, &columns, objective, self.intercept, initial)
        })?;
        context.set_progress_total(penalties.len() * n_groups);
        let fit_penalty = |&penalty| {
            let solutions = context.map(solvers.iter_mut(), |solver| {
                let solution = solver.solve(context, penalty, stopping)?;
                context.advance_progress(1);
                Ok(solution.into_uncentered(&columns.origin))
            })?;
            Solution::concatenate(&solutions)
        };
        penalties.iter().map(fit_penalty).collect()
    }

    fn fit_l2_path(
        &self,
        context: &Context,
        penalties: &[Penalty],
        stopping: StoppingCriteria,
    ) -> Result<Vec<Solution<T>>> {
        let reduction = ColumnReduction::new(context, self.x)?;
        let x = reduction.view();
        let reduce_parameters = |initial: Parameters<&[T], &[f64]>| {
            reduction
                .reduce_weights(initial.weights, self.objective.n_outputs)
                .map(|weights| Parameters { weights, intercepts: initial.intercepts.to_vec() })
        };
        let mut initial = self.initial.map(reduce_parameters).transpose()?;
        if let [penalty] = penalties
            && let Some(loss @ (Loss::Hinge { .. } | Loss::SquaredHinge)) = self.objective.loss
        {
            let dual =
                DualSolver::new(context, x, self.objective, self.intercept, penalty.l2, self.seed)?;
            let is_dual_only = dual.is_well_conditioned() || loss != Loss::SquaredHinge;
            if is_dual_only || x.n_rows() < x.n_columns() {
                let max_iterations = stopping.max_iterations.min(match x.is_sparse() {
                    _ if is_dual_only => usize::MAX,
                    true => MAX_SPARSE_DUAL_ITERATIONS,
                    false => MAX_DENSE_DUAL_ITERATIONS,
                });
                let solution =
                    dual.solve(context, StoppingCriteria { max_iterations, ..stopping })?;
                if is_dual_only || solution.converged {
                    return Ok(vec![reduction.expand_solution(context, &solution)?]);
                }
                initial = Some(Solution::concatenate(&[solution])?.parameters);
            }
        }
        let design = self.build_design(context, x)?;
        let mean =
            if design.origin.is_empty() { &design.compute_mean(context)? } else { &design.origin };
        let mut scatter = design.compute_scatter(context, mean)?;
        let uses_f32 =
            size_of::<T>() == 4 && is_f32_sufficient(&design, mean, &scatter, penalties, stopping);
        if design.origin.is_empty() {
            scatter
                .iter_mut()
                .zip(mean)
                .for_each(|(sum, mean)| *sum += design.total_weight * mean * mean);
        }
        let input =
            NewtonInput { reduction: &reduction, design: &design, scatter: &scatter, initial };
        match uses_f32 {
            true => self.fit_newton_path::<T>(context, &input, penalties, stopping),
            false => self.fit_newton_path::<f64>(context, &input, penalties, stopping),
        }
    }

    fn fit_newton_path<W: Float>(
        &self,
        context: &Context,
        input: &NewtonInput<T>,
        penalties: &[Penalty],
        stopping: StoppingCriteria,
    ) -> Result<Vec<Solution<T>>> {
        let NewtonInput { reduction, design, scatter, initial } = input;
        // A solver for a single output can skip the dense samples that are outside its margin.
        let n_solvers = if design.x.is_sparse() { 1 } else { self.objective.n_groups() };
        let mut solvers = context.map(0..n_solvers, |group| {
            let objective =
                if n_solvers > 1 { self.objective.select_group(group) } else { self.objective };
            let problem = newton::Problem::new(objective, self.intercept, scatter);
            let oracle = InMemoryOracle::new(*design, objective)?;
            let mut solver = Newton::<W, _>::new(context, problem, oracle)?;
            if let Some(Parameters { weights, intercepts }) = initial {
                let parameters = flatten_centered_parameters(weights, intercepts, &design.origin);
                solver.set_initial_weights(context, parameters.skip(group).step_by(n_solvers))?;
            }
            Ok(solver)
        })?;
        context.set_progress_total(penalties.len() * n_solvers * newton::PROGRESS_UNITS);
        let fit_penalty = |penalty: &Penalty| {
            let mut solutions = context
                .map(solvers.iter_mut(), |solver| solver.solve(context, penalty.l2, stopping))?;
            let solution = if n_solvers > 1 {
                Solution::concatenate(&solutions)?
            } else {
                solutions.remove(0)
            };
            reduction.expand_solution(context, &solution.into_uncentered(&design.origin))
        };
        penalties.iter().map(fit_penalty).collect()
    }
}

/// The preprocessed data and the initial parameters of Newton's method.
struct NewtonInput<'a, T> {
    reduction: &'a ColumnReduction<'a, T>,
    design: &'a DesignMatrix<'a, T>,
    scatter: &'a [f64],
    initial: Option<Parameters<Vec<f64>, Vec<f64>>>,
}

/// Returns the weights, followed by the intercepts for samples centered at `origin`.
fn flatten_centered_parameters<'a, U: Float>(
    weights: &'a [U],
    intercepts: &'a [f64],
    origin: &[f64],
) -> impl Iterator<Item = f64> + Clone + use<'a, U> {
    let shifts = vecmat(origin, weights, intercepts.len());
    weights
        .iter()
        .map(|&weight| weight.into())
        .chain(shifts.into_iter().zip(intercepts).map(|(shift, intercept)| shift + intercept))
}

/// Returns whether products in `f32` are accurate enough to reach the tolerance.
fn is_f32_sufficient<T: Float>(
    design: &DesignMatrix<T>,
    mean: &[f64],
    scatter: &[f64],
    penalties: &[Penalty],
    stopping: StoppingCriteria,
) -> bool {
    const MEAN_WEIGHT_RANGE: Range<f64> = 1e-4..1e4;
    const RELATIVE_L2_RANGE: Range<f64> = 1e-6..1e8;
    /// At least one feature must exceed this variance.
    const MIN_VARIANCE: f64 = 1e-8;
    const MAX_VARIANCE: f64 = 1e8;
    /// The maximum of `mean² / max(variance, VARIANCE_FLOOR)` for an uncentered feature.
    const MAX_SQUARED_MEAN_RATIO: f64 = 100.0;
    const VARIANCE_FLOOR: f64 = 0.01;

    let mean_weight = design.total_weight / design.x.n_rows() as f64;
    let is_centered_before_product = !design.x.is_sparse() && !design.origin.is_empty();
    let is_well_scaled = |(&scatter, &mean): (&f64, &f64)| {
        let variance = scatter / design.total_weight;
        let squared_mean = if is_centered_before_product { 0.0 } else { mean * mean };
        variance <= MAX_VARIANCE
            && squared_mean <= MAX_SQUARED_MEAN_RATIO * variance.max(VARIANCE_FLOOR)
    };
    stopping.tolerance >= MIN_F32_TOLERANCE
        && MEAN_WEIGHT_RANGE.contains(&mean_weight)
        && penalties.iter().all(|penalty| RELATIVE_L2_RANGE.contains(&(penalty.l2 / mean_weight)))
        && scatter.iter().zip(mean).all(is_well_scaled)
        && scatter.iter().any(|&scatter| scatter > MIN_VARIANCE * design.total_weight)
}
