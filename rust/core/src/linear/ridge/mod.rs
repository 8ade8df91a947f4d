//! Ridge regression and ordinary least squares.
//!
//! For each target, it minimizes `Σ_i sample_weight_i (y_i - w·x_i - b)² + alpha |w|²`. `A` denotes
//! the centered samples, each multiplied by the square root of its weight. The primal form of the
//! normal equations has the Gram matrix `AᵀA`. The dual form has `AAᵀ`, and is used if
//! `n_samples < n_features`.

mod leave_one_out;
mod normal_equations;
mod scaling;
mod svd;

pub use leave_one_out::compute_leave_one_out_residuals;
pub(super) use normal_equations::factorize_gram;
pub use svd::RankInfo;

use super::column_reduction::ColumnReduction;
use super::newton::{self, InMemoryOracle, Newton};
use super::{Intercept, Loss, Objective, Parameters, Solution, StoppingCriteria, Targets};
use crate::Result;
use crate::linalg::design_matrix::DesignMatrix;
use crate::linalg::{WeightMatrix, underflow};
use crate::matrix::{Matrix, Row};
use crate::optim::coordinate_descent::Penalty;
use crate::runtime::{Context, memory};
use crate::simd::Float;

/// With a larger Gram matrix, factorizing dense data is slower than conjugate gradient.
const MAX_DENSE_GRAM_DIM: usize = 8192;

/// The data of a least-squares problem.
#[derive(Clone, Copy)]
pub struct RegressionProblem<'a, T> {
    /// The samples.
    pub x: Matrix<'a, T>,
    /// The targets, of shape `(n_samples, n_targets)`.
    pub y: &'a [f64],
    /// The weight of each sample.
    pub sample_weights: &'a [f64],
    /// Whether to fit an unpenalized intercept.
    pub fit_intercept: bool,
}

/// A problem whose samples and targets are centered if it has an intercept.
pub(super) struct CenteredProblem<'a, T> {
    pub design: DesignMatrix<'a, T>,
    pub y: Vec<f64>,
    /// The value that was subtracted from each target.
    pub y_means: Vec<f64>,
}

impl<T: Float> RegressionProblem<'_, T> {
    /// Centers the targets and `x`, which is `self.x` or its column reduction.
    pub(super) fn center<'a>(
        &'a self,
        context: &Context,
        x: Matrix<'a, T>,
    ) -> Result<CenteredProblem<'a, T>> {
        let targets = Targets::Values(self.y);
        let n_targets =
            Objective::new(Loss::Squared, targets, self.sample_weights, x.n_rows())?.n_outputs;
        let design = DesignMatrix::new(context, x, self.sample_weights, self.fit_intercept)?;
        let mut y_means = vec![0.0; n_targets];
        if self.fit_intercept {
            WeightMatrix::with_stride(self.y, n_targets, n_targets)
                .multiply(&Row::Dense(self.sample_weights), &mut y_means);
            y_means.iter_mut().for_each(|sum| *sum /= design.total_weight);
        }
        let mut y = memory::collect(self.y.iter().copied())?;
        y.iter_mut().zip(y_means.iter().cycle()).for_each(|(y, mean)| *y -= mean);
        Ok(CenteredProblem { design, y, y_means })
    }
}

/// Fits all targets. A direct solver reports zero iterations.
///
/// With `alpha = 0` it returns the minimum-norm solution, and treats singular values below the
/// tolerance times the largest singular value as zero. Only a direct solver then returns the rank.
pub fn fit<T: Float>(
    context: &Context,
    problem: &RegressionProblem<T>,
    alpha: f64,
    stopping: StoppingCriteria,
) -> Result<(Solution<T>, Option<RankInfo>)> {
    if (Penalty { l2: alpha, ..Penalty::default() }).is_negligible() {
        underflow::check_matrix(&problem.x, problem.fit_intercept, underflow::MIN_SCALE)?;
    }
    context.with_persistent_workers(|| {
        let reduction = ColumnReduction::new(context, problem.x)?;
        let CenteredProblem { design, y, y_means } = problem.center(context, reduction.view())?;
        let mut rank_info = None;
        let direct_weights = match is_direct_solver_faster(&design, alpha) {
            true if alpha > 0.0 => normal_equations::solve_penalized(context, &design, &y, alpha)?,
            true => {
                let (weights, info) =
                    svd::solve_minimum_norm(context, &design, &y, stopping.tolerance)?;
                rank_info = Some(info);
                Some(weights)
            }
            false => None,
        };
        let mut solution = match direct_weights {
            Some(weights) => {
                let parameters = Parameters { weights, intercepts: Vec::new() };
                Solution { parameters, n_iterations: 0, converged: true }
            }
            None => solve_iteratively(context, &design, &y, alpha, stopping)?,
        };
        solution.parameters.intercepts = y_means;
        let solution = solution.into_uncentered(&design.origin);
        Ok((reduction.expand_solution(context, &solution)?, rank_info))
    })
}

/// Returns whether the normal equations are solved in the dual form.
fn uses_dual_form<T: Float>(design: &DesignMatrix<T>) -> bool {
    design.x.n_rows() < design.x.n_columns()
}

/// Returns whether forming and factorizing the Gram matrix is faster than conjugate gradient.
fn is_direct_solver_faster<T: Float>(design: &DesignMatrix<T>, alpha: f64) -> bool {
    /// The assumed number of matrix products in conjugate gradient.
    const N_ITERATIVE_PRODUCTS: f64 = 100.0;
    /// A cost, in sparse multiply-adds, that is always acceptable.
    const NEGLIGIBLE_COST: f64 = 2e6;
    /// A factorization costs `dim³` divided by these. A dense multiply-add is tens of times cheaper
    /// than a sparse one, and an eigendecomposition needs many more of them than Cholesky.
    const CHOLESKY_COST_DIVISOR: f64 = 50.0;
    const EIGEN_COST_DIVISOR: f64 = 3.0;

    let x = design.x;
    let dim = x.n_rows().min(x.n_columns());
    let Some(transpose) = design.transpose() else {
        return dim <= MAX_DENSE_GRAM_DIM || alpha == 0.0;
    };
    let tall_matrix = if uses_dual_form(design) { transpose } else { x };
    let gram_cost: f64 = (0..tall_matrix.n_rows())
        .map(|row| (tall_matrix.row(row).values().len() as f64).powi(2))
        .sum();
    let divisor = if alpha > 0.0 { CHOLESKY_COST_DIVISOR } else { EIGEN_COST_DIVISOR };
    let factorization_cost = (dim as f64).powi(3) / divisor;
    let iterative_cost = N_ITERATIVE_PRODUCTS * x.values().len() as f64;
    gram_cost + factorization_cost <= iterative_cost.max(NEGLIGIBLE_COST)
}

fn solve_iteratively<T: Float>(
    context: &Context,
    design: &DesignMatrix<T>,
    y: &[f64],
    alpha: f64,
    stopping: StoppingCriteria,
) -> Result<Solution<f64>> {
    underflow::check_targets(y)?;
    let targets = Targets::Values(y);
    let objective =
        Objective::new(Loss::Squared, targets, design.sample_weights, design.x.n_rows())?;
    let scatter = &design.compute_origin_scatter(context)?;
    let problem = newton::Problem::new(objective, Intercept::None, scatter);
    context.set_progress_total(newton::PROGRESS_UNITS);
    let oracle = InMemoryOracle::new(design, objective)?;
    Newton::new(context, problem, oracle)?.solve(context, alpha, stopping)
}
