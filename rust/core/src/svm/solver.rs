//! The dual of a binary SVM, solved by decomposition (Joachims, 1999, "Making large-scale SVM
//! learning practical").
//!
//! For the kernel matrix `K`, labels `yᵢ = ±1`, costs `Cᵢ` and `βᵢ = yᵢ αᵢ`, it minimizes
//! `βᵀKβ / 2 - yᵀβ` subject to `0 ≤ αᵢ ≤ Cᵢ` and `Σᵢ βᵢ = 0`. The residual `r = y - Kβ` is the
//! negative gradient. `β` is optimal when no `βᵢ` that can increase has a larger residual than a
//! `βⱼ` that can decrease.
//!
//! Each outer iteration selects a working set of the variables that violate this condition most,
//! and optimizes it by SMO with second-order pair selection (Fan, Chen and Lin, 2005, "Working set
//! selection using second order information for training support vector machines"). The kernel rows
//! of a working set are computed in one matrix product, which makes shrinking unnecessary.

use super::Settings;
use super::cache::KernelCache;
use crate::linalg::vector_f64;
use crate::matrix::Row;
use crate::runtime::{Context, memory};
use crate::simd::Float;
use crate::{Result, ensure};

/// The maximum number of variables that an outer iteration selects by their violation.
const MAX_NEW_VARIABLES: usize = 48;
/// The working set is filled to this size from the previous one. The cache must have at least this
/// capacity.
pub const MAX_WORKING_SET_SIZE: usize = 2 * MAX_NEW_VARIABLES;
const MAX_INNER_ITERATIONS: u64 = 20 * MAX_WORKING_SET_SIZE as u64;
/// A subproblem is solved to this fraction of the current violation of the full problem.
const INNER_VIOLATION_FRACTION: f64 = 0.1;
/// The minimum tolerance of a subproblem, as a fraction of the tolerance of the full problem.
const MIN_INNER_TOLERANCE_FRACTION: f64 = 0.5;
/// The lower bound on `Kᵢᵢ + Kⱼⱼ - 2 Kᵢⱼ`, which is not positive for every kernel and pair.
const MIN_CURVATURE: f64 = 1e-12;

pub struct Solution {
    pub coefficients: Vec<f64>,
    pub intercept: f64,
    pub n_iterations: u64,
    pub converged: bool,
}

/// The variables of the full problem or of a working set.
struct DualProblem {
    coefficients: Vec<f64>,
    bounds: Vec<Bounds>,
    residuals: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Bounds {
    lower: f64,
    upper: f64,
}

/// The residuals of the maximal violating pair.
#[derive(Clone, Copy)]
struct ResidualExtremes {
    /// The maximum residual of the variables that can increase.
    max: f64,
    argmax: usize,
    /// The minimum residual of the variables that can decrease.
    min: f64,
}

impl ResidualExtremes {
    #[inline]
    fn compute_violation(self) -> f64 {
        self.max - self.min
    }
}

impl DualProblem {
    #[inline]
    fn can_increase(&self, index: usize) -> bool {
        self.coefficients[index] < self.bounds[index].upper
    }

    #[inline]
    fn can_decrease(&self, index: usize) -> bool {
        self.coefficients[index] > self.bounds[index].lower
    }

    #[inline]
    fn is_free(&self, index: usize) -> bool {
        self.can_increase(index) && self.can_decrease(index)
    }

    fn find_residual_extremes(&self) -> ResidualExtremes {
        let mut max = f64::NEG_INFINITY;
        let mut argmax = 0;
        let mut min = f64::INFINITY;
        for (index, &residual) in self.residuals.iter().enumerate() {
            let is_new_max = self.can_increase(index) & (residual > max);
            max = if is_new_max { residual } else { max };
            argmax = if is_new_max { index } else { argmax };
            min = if self.can_decrease(index) & (residual < min) { residual } else { min };
        }
        ResidualExtremes { max, argmax, min }
    }

    /// Returns, in ascending order, up to `count` violating variables with the largest residuals
    /// that can increase, and up to `count` with the smallest residuals that can decrease.
    fn select_violators(&self, extremes: ResidualExtremes, count: usize) -> Result<Vec<usize>> {
        let mut selected = Vec::new();
        let mut candidates = memory::with_capacity(self.residuals.len())?;
        for is_increasing in [true, false] {
            let is_violator = |&(index, &residual): &(usize, &f64)| match is_increasing {
                true => self.can_increase(index) && residual > extremes.min,
                false => self.can_decrease(index) && residual < extremes.max,
            };
            let violators = self.residuals.iter().enumerate().filter(is_violator);
            candidates.extend(violators.map(|(index, &residual)| {
                let sort_key = if is_increasing { -residual } else { residual };
                (sort_key, index)
            }));
            if candidates.len() > count {
                candidates
                    .select_nth_unstable_by(count, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            }
            selected.extend(candidates.drain(..).take(count).map(|(_, index)| index));
        }
        selected.sort_unstable();
        selected.dedup();
        Ok(selected)
    }

    fn extract_subproblem(&self, indices: &[usize]) -> Self {
        Self {
            coefficients: indices.iter().map(|&index| self.coefficients[index]).collect(),
            bounds: indices.iter().map(|&index| self.bounds[index]).collect(),
            residuals: indices.iter().map(|&index| self.residuals[index]).collect(),
        }
    }

    /// Updates pairs of variables until the violation is below `tolerance`, and returns the number
    /// of updates. `kernel_matrix` is row-major, with one row and column per variable.
    fn run_smo(&mut self, kernel_matrix: &[f64], tolerance: f64, max_iterations: u64) -> u64 {
        let n_variables = self.coefficients.len();
        let diagonal = Vec::from_iter(kernel_matrix.iter().step_by(n_variables + 1).copied());
        for iteration in 0..max_iterations {
            let extremes = self.find_residual_extremes();
            if extremes.compute_violation() < tolerance {
                return iteration;
            }
            let i = extremes.argmax;
            let row_i = &kernel_matrix[i * n_variables..][..n_variables];
            let mut j = 0;
            let mut max_gain = -1.0;
            let mut newton_step = 0.0;
            for k in 0..n_variables {
                let violation = extremes.max - self.residuals[k];
                let curvature = (diagonal[i] + diagonal[k] - 2.0 * row_i[k]).max(MIN_CURVATURE);
                let step = violation / curvature;
                let gain = violation * step;
                let is_better = self.can_decrease(k) & (violation > 0.0) & (gain > max_gain);
                j = if is_better { k } else { j };
                max_gain = if is_better { gain } else { max_gain };
                newton_step = if is_better { step } else { newton_step };
            }
            let upper_bound = self.bounds[i].upper;
            let lower_bound = self.bounds[j].lower;
            let max_increase = upper_bound - self.coefficients[i];
            let max_decrease = self.coefficients[j] - lower_bound;
            let step = f64::min(newton_step, max_increase).min(max_decrease);
            self.coefficients[i] =
                if step < max_increase { self.coefficients[i] + step } else { upper_bound };
            self.coefficients[j] =
                if step < max_decrease { self.coefficients[j] - step } else { lower_bound };
            let row_j = &kernel_matrix[j * n_variables..];
            for ((residual, kernel_i), kernel_j) in self.residuals.iter_mut().zip(row_i).zip(row_j)
            {
                *residual -= step * (kernel_i - kernel_j);
            }
        }
        max_iterations
    }

    /// Returns the mean residual of the free variables, or the midpoint of `extremes` if there are
    /// none.
    fn compute_intercept(&self, extremes: ResidualExtremes) -> f64 {
        let mut residual_sum = 0.0;
        let mut n_free = 0.0;
        for index in (0..self.residuals.len()).filter(|&index| self.is_free(index)) {
            residual_sum += self.residuals[index];
            n_free += 1.0;
        }
        if n_free > 0.0 { residual_sum / n_free } else { (extremes.max + extremes.min) / 2.0 }
    }
}

/// Solves the dual problem. `signed_costs` contains `yᵢ Cᵢ` for each row of `cache`.
pub fn solve_dual<T: Float>(
    context: &Context,
    cache: &mut KernelCache<T>,
    signed_costs: &[f64],
    Settings { tolerance, max_iterations, .. }: Settings,
) -> Result<Solution> {
    let bounds =
        signed_costs.iter().map(|cost| Bounds { lower: cost.min(0.0), upper: cost.max(0.0) });
    let mut problem = DualProblem {
        coefficients: memory::zeroed(signed_costs.len())?,
        bounds: memory::collect(bounds)?,
        residuals: memory::collect(signed_costs.iter().map(|cost| cost.signum()))?,
    };
    let mut n_iterations = 0;
    let mut previous_set = Vec::<usize>::new();
    let mut kernel_matrix = Vec::new();
    let extremes = loop {
        context.check_interrupt()?;
        let extremes = problem.find_residual_extremes();
        let violation = extremes.compute_violation();
        if violation < tolerance || n_iterations >= max_iterations {
            break extremes;
        }
        let mut working_set = problem.select_violators(extremes, MAX_NEW_VARIABLES / 2)?;
        // Retaining variables of the previous working set, free ones first, prevents oscillation.
        previous_set.retain(|index| working_set.binary_search(index).is_err());
        previous_set.sort_by_key(|&index| !problem.is_free(index));
        working_set.extend(previous_set.iter().take(MAX_WORKING_SET_SIZE - working_set.len()));
        cache.load_rows(context, &working_set)?;
        kernel_matrix.clear();
        for row in working_set.iter().map(|&index| cache.row(index)) {
            kernel_matrix.extend(working_set.iter().map(|&column| row[column].into()));
        }

        let mut subproblem = problem.extract_subproblem(&working_set);
        let inner_tolerance =
            (INNER_VIOLATION_FRACTION * violation).max(MIN_INNER_TOLERANCE_FRACTION * tolerance);
        let max_inner_iterations = (max_iterations - n_iterations).min(MAX_INNER_ITERATIONS);
        n_iterations += subproblem.run_smo(&kernel_matrix, inner_tolerance, max_inner_iterations);

        let mut has_changed = false;
        for (&index, coefficient) in working_set.iter().zip(subproblem.coefficients) {
            let change = coefficient - problem.coefficients[index];
            problem.coefficients[index] = coefficient;
            if change != 0.0 {
                let kernel_row = Row::Dense(cache.row(index));
                vector_f64::add_scaled(&kernel_row, -change, &mut problem.residuals);
                has_changed = true;
            }
        }
        if !has_changed {
            break extremes;
        }
        previous_set = working_set;
    };
    let intercept = problem.compute_intercept(extremes);
    ensure!(
        intercept.is_finite(),
        "X or C is so large that the intercept overflows to {intercept}; scale X"
    );
    Ok(Solution {
        coefficients: problem.coefficients,
        intercept,
        n_iterations,
        converged: extremes.compute_violation() < tolerance,
    })
}
