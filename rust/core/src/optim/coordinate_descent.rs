//! Coordinate descent for `f(w) + Σ_j (l1 |w_j| + l2 w_j² / 2)`, where `f` is a convex quadratic.
//!
//! It runs on a working set of coordinates, and extrapolates from the most recent sweeps (Bertrand
//! and Massias, 2021, "Anderson acceleration of coordinate descent").

use crate::Result;
use crate::linalg::factorization::Cholesky;
use crate::linalg::underflow::MIN_SCALE;
use crate::linalg::vector::dot_f64;
use crate::linalg::vector_f64;
use crate::matrix::Row;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};

/// The number of sweeps between two extrapolations.
const HISTORY_SIZE: usize = 5;
/// The approximate limit on `Σ n³` over the `n × n` factorizations in one [`solve_on_support`].
const MAX_FACTORIZATION_COST: usize = 1 << 26;
/// A working set may add this many coordinates to the support, or double it if that is more.
const MIN_WORKING_SET_GROWTH: usize = 100;
/// The relative increase of the Hessian's diagonal, which keeps it positive definite.
const HESSIAN_JITTER: f64 = 1e-11;
/// The relative increase of the diagonal of the Gram matrix in [`extrapolate_iterates`].
const GRAM_JITTER: f64 = 1e-10;
/// An extrapolation that changes a weight by this much is rejected.
const MAX_EXTRAPOLATION: f64 = 1e100;

/// The elastic net penalty `l1 |w| + l2 w² / 2`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Penalty {
    /// The strength of the L1 term.
    pub l1: f64,
    /// The strength of the L2 term.
    pub l2: f64,
    /// Whether weights are constrained to `w ≥ 0`.
    pub positive: bool,
}

impl Penalty {
    /// Returns whether the penalty is too small to dominate a loss whose squares underflow.
    pub fn is_negligible(&self) -> bool {
        self.l1 < MIN_SCALE && self.l2 < MIN_SCALE * MIN_SCALE
    }

    /// Returns the penalty of `weight`.
    pub fn evaluate(self, weight: f64) -> f64 {
        self.l1 * weight.abs() + self.l2 * weight * weight / 2.0
    }

    /// Returns whether the penalty is not differentiable at zero.
    fn is_nonsmooth(self) -> bool {
        self.l1 > 0.0 || self.positive
    }

    /// Shrinks `value` toward zero by `l1`. With `positive`, a negative `value` gives zero.
    #[inline]
    pub fn soft_threshold(self, value: f64) -> f64 {
        (value - self.l1).max(0.0) + if self.positive { 0.0 } else { (value + self.l1).min(0.0) }
    }

    /// Returns the smallest magnitude of a subgradient of the penalized objective at `weight`,
    /// where `derivative` is that of `f`.
    #[inline]
    pub fn compute_violation(self, weight: f64, derivative: f64) -> f64 {
        match weight {
            0.0 => self.soft_threshold(-derivative).abs(),
            _ => (derivative + self.l2 * weight + self.l1.copysign(weight)).abs(),
        }
    }
}

/// The quadratic function `f` and its current iterate.
pub trait Quadratic {
    /// Returns the derivative with respect to the coordinate `index`.
    fn partial_derivative(&self, index: usize) -> f64;
    /// Adds `delta` to the coordinate `index`.
    fn update_coordinate(&mut self, index: usize, delta: f64);
    /// Returns a row of the Hessian, or `None` if the Hessian is not stored.
    fn hessian_row(&self, _index: usize) -> Option<&[f64]> {
        None
    }
}

/// A quadratic with a stored Hessian, so that an update does not read the training data.
pub struct ExplicitQuadratic<'a> {
    /// The Hessian, in row-major order.
    pub hessian: &'a [f64],
    /// The gradient at the current iterate.
    pub gradient: Vec<f64>,
}

impl Quadratic for ExplicitQuadratic<'_> {
    fn partial_derivative(&self, index: usize) -> f64 {
        self.gradient[index]
    }

    fn update_coordinate(&mut self, index: usize, delta: f64) {
        let dim = self.gradient.len();
        let row = Row::Dense(&self.hessian[index * dim..][..dim]);
        vector_f64::add_scaled(&row, delta, &mut self.gradient);
    }

    fn hessian_row(&self, index: usize) -> Option<&[f64]> {
        self.hessian.chunks_exact(self.gradient.len()).nth(index)
    }
}

/// An element of a working set.
#[derive(Clone, Copy)]
pub struct Coordinate {
    /// The index in the [`Quadratic`].
    pub index: usize,
    /// The current weight.
    pub value: f64,
    /// The diagonal element of the Hessian.
    pub curvature: f64,
    /// The penalty on `value`.
    pub penalty: Penalty,
}

impl Coordinate {
    /// Returns the partial derivative of the penalized objective, where it is differentiable.
    fn compute_derivative(&self, quadratic: &impl Quadratic) -> f64 {
        quadratic.partial_derivative(self.index)
            + self.penalty.l2 * self.value
            + self.penalty.l1.copysign(self.value)
    }

    /// Returns the multiple of `direction` at which `value` reaches a nonsmooth point.
    fn compute_max_step(&self, direction: f64) -> f64 {
        if self.penalty.is_nonsmooth() && self.value * direction < 0.0 {
            -self.value / direction
        } else {
            f64::INFINITY
        }
    }
}

/// Returns the sorted indices of the nonzero `weights`, and of the zero weights with the largest
/// nonzero `compute_priority(index)`.
pub fn select_working_set(
    weights: &[f64],
    compute_priority: impl Fn(usize) -> f64,
) -> Result<Vec<usize>> {
    let mut selected = Vec::new();
    let mut candidates = Vec::new();
    for (index, &weight) in weights.iter().enumerate() {
        match (weight, compute_priority(index)) {
            (0.0, 0.0) => {}
            (0.0, priority) => candidates.try_push((priority, index))?,
            _ => selected.try_push(index)?,
        }
    }
    let max_growth = selected.len().max(MIN_WORKING_SET_GROWTH);
    if candidates.len() > max_growth {
        candidates
            .select_nth_unstable_by(max_growth, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    }
    candidates.iter().take(max_growth).try_for_each(|&(_, index)| selected.try_push(index))?;
    selected.sort_unstable();
    Ok(selected)
}

/// Sweeps over `working_set` until the decrease of the objective in a sweep is at most
/// `relative_tolerance` times that in the first sweep. Returns the number of sweeps.
pub fn minimize(
    context: &Context,
    quadratic: &mut impl Quadratic,
    working_set: &mut [Coordinate],
    relative_tolerance: f64,
    max_sweeps: usize,
) -> Result<usize> {
    let n_coordinates = working_set.len();
    let mut delta_history =
        memory::zeroed::<f64>(memory::checked_element_count(HISTORY_SIZE, n_coordinates)?)?;
    let has_hessian = working_set
        .first()
        .is_some_and(|coordinate| quadratic.hessian_row(coordinate.index).is_some());
    let max_sweeps = if has_hessian { max_sweeps.min(20 + n_coordinates / 4) } else { max_sweeps };
    let mut initial_decrease = 0.0;
    let mut n_sweeps = max_sweeps;
    for sweep in 0..max_sweeps {
        if sweep > 0 && sweep % HISTORY_SIZE == 0 {
            extrapolate_iterates(context, quadratic, working_set, &delta_history)?;
        }
        let deltas = &mut delta_history[sweep % HISTORY_SIZE * n_coordinates..];
        let mut decrease = 0.0;
        for (position, (coordinate, delta)) in working_set.iter_mut().zip(deltas).enumerate() {
            if position % 64 == 0 {
                context.check_interrupt()?;
            }
            let Coordinate { index, value, curvature, penalty } = *coordinate;
            let total_curvature = curvature + penalty.l2;
            let numerator =
                penalty.soft_threshold(curvature * value - quadratic.partial_derivative(index));
            coordinate.value =
                if total_curvature > 0.0 { numerator / total_curvature } else { 0.0 };
            *delta = coordinate.value - value;
            if *delta != 0.0 {
                quadratic.update_coordinate(index, *delta);
                decrease += total_curvature * *delta * *delta;
            }
        }
        if sweep == 0 {
            initial_decrease = decrease;
        }
        if decrease <= relative_tolerance * initial_decrease || !decrease.is_finite() {
            n_sweeps = sweep + 1;
            break;
        }
    }
    if has_hessian {
        solve_on_support(context, quadratic, working_set)?;
    }
    Ok(n_sweeps)
}

/// Takes Newton steps on the nonzero weights with the stored Hessian, because sweeps converge
/// slowly if features are correlated. A weight that reaches zero during a step leaves the support.
fn solve_on_support(
    context: &Context,
    quadratic: &mut impl Quadratic,
    working_set: &mut [Coordinate],
) -> Result<()> {
    let max_steps = (MAX_FACTORIZATION_COST / working_set.len().pow(3)).clamp(1, working_set.len());
    for _ in 0..max_steps {
        context.check_interrupt()?;
        let is_in_support = |coordinate: &&mut Coordinate| {
            coordinate.value != 0.0 || !coordinate.penalty.is_nonsmooth()
        };
        let mut support = Vec::from_iter(working_set.iter_mut().filter(is_in_support));
        let dim = support.len();
        let mut hessian = memory::with_capacity(dim * dim)?;
        for (position, coordinate) in support.iter().enumerate() {
            let row = quadratic.hessian_row(coordinate.index).unwrap_or_default();
            hessian.extend(support.iter().map(|column| row[column.index]));
            hessian[position * (dim + 1)] +=
                coordinate.penalty.l2 + HESSIAN_JITTER * coordinate.curvature;
        }
        let Some(cholesky) = Cholesky::new(&hessian, dim, 0.0)?.filter(|_| dim > 0) else {
            break;
        };
        let mut directions = Vec::from_iter(
            support.iter().map(|coordinate| -coordinate.compute_derivative(quadratic)),
        );
        cholesky.solve(&mut directions);
        if !directions.iter().all(|direction| direction.is_finite()) {
            break;
        }
        let step_size = (support.iter().zip(&directions))
            .map(|(coordinate, &direction)| coordinate.compute_max_step(direction))
            .fold(1.0, f64::min);
        for (coordinate, direction) in support.iter_mut().zip(directions) {
            let reaches_zero = coordinate.compute_max_step(direction) <= step_size;
            let delta = if reaches_zero { -coordinate.value } else { step_size * direction };
            quadratic.update_coordinate(coordinate.index, delta);
            coordinate.value += delta;
        }
        if step_size == 1.0 {
            break;
        }
    }
    Ok(())
}

/// Moves to the affine combination of the recent iterates that minimizes the norm of the combined
/// deltas, if that decreases the objective.
fn extrapolate_iterates(
    context: &Context,
    quadratic: &mut impl Quadratic,
    working_set: &mut [Coordinate],
    delta_history: &[f64],
) -> Result<()> {
    let n_coordinates = working_set.len();
    let get_deltas = |sweep: usize| &delta_history[sweep * n_coordinates..][..n_coordinates];
    let mut gram: [f64; HISTORY_SIZE * HISTORY_SIZE] = std::array::from_fn(|index| {
        dot_f64(get_deltas(index / HISTORY_SIZE), get_deltas(index % HISTORY_SIZE))
    });
    gram.iter_mut().step_by(HISTORY_SIZE + 1).for_each(|diagonal| *diagonal *= 1.0 + GRAM_JITTER);
    let Some(cholesky) = Cholesky::new(&gram, HISTORY_SIZE, 0.0)? else { return Ok(()) };
    let mut coefficients = [1.0; HISTORY_SIZE];
    cholesky.solve(&mut coefficients);
    let coefficient_sum: f64 = coefficients.iter().sum();
    // An iterate excludes the deltas of later sweeps, so each delta is subtracted with the total
    // coefficient of the earlier iterates.
    let cumulative_coefficients: [f64; HISTORY_SIZE] =
        std::array::from_fn(|sweep| coefficients[..sweep].iter().sum::<f64>() / coefficient_sum);
    let steps = memory::collect(working_set.iter().enumerate().map(|(position, coordinate)| {
        let correction: f64 = (1..HISTORY_SIZE)
            .map(|sweep| cumulative_coefficients[sweep] * get_deltas(sweep)[position])
            .sum();
        // Extrapolation assumes a smooth objective, so a weight must not cross zero.
        let Coordinate { value, penalty, .. } = *coordinate;
        let crosses_zero = (value - correction) * value <= 0.0;
        if penalty.is_nonsmooth() && crosses_zero { -value } else { -correction }
    }))?;
    if !steps.iter().all(|step| step.abs() < MAX_EXTRAPOLATION) {
        return Ok(());
    }
    let mut objective_change = 0.0;
    for (coordinate, &step) in working_set.iter().zip(&steps).filter(|(_, step)| **step != 0.0) {
        let total_curvature = coordinate.curvature + coordinate.penalty.l2;
        objective_change +=
            step * (coordinate.compute_derivative(quadratic) + total_curvature * step / 2.0);
        quadratic.update_coordinate(coordinate.index, step);
    }
    context.check_interrupt()?;
    for (coordinate, &step) in working_set.iter_mut().zip(&steps).filter(|(_, step)| **step != 0.0)
    {
        if objective_change < 0.0 {
            coordinate.value += step;
        } else {
            quadratic.update_coordinate(coordinate.index, -step);
        }
    }
    Ok(())
}
