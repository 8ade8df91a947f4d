//! The preconditioned conjugate gradient method for `(A + diag(shift)) x = b`, where `A` is
//! symmetric positive semidefinite (Hestenes and Stiefel, 1952, "Methods of conjugate gradients for
//! solving linear systems").
//!
//! `r` is the residual, `p` the search direction, `q = (A + diag(shift)) p`, and `m` the inverse of
//! the diagonal preconditioner. Several systems are solved at once, with interleaved elements.

use crate::Result;
use crate::linalg::interleaved::update_and_sum;
use crate::runtime::{Context, memory};
use crate::simd::Float;
use crate::simd::math::flush_to_zero;

/// The buffers of the solver, which can be reused. With `FLUSH_TO_ZERO`, it sets tiny elements to
/// zero, because arithmetic on subnormal numbers is slow.
pub struct ConjugateGradient<W, const FLUSH_TO_ZERO: bool = false> {
    /// `b` before a solve, which overwrites it with `r`.
    pub residual: Vec<W>,
    /// `m`, or empty for the identity. A zero fixes the corresponding element of `x` at zero.
    pub inverse_diagonal: Vec<W>,
    /// `x` after a solve.
    pub solution: Vec<W>,
    direction: Vec<W>,
    product: Vec<W>,
}

impl<W: Float> ConjugateGradient<W> {
    /// Creates a preconditioned solver for `len` unknowns, counted over all systems.
    pub fn new(len: usize) -> Result<Self> {
        Ok(Self { inverse_diagonal: memory::zeroed(len)?, ..Self::without_preconditioner(len)? })
    }
}

impl<W: Float, const FLUSH_TO_ZERO: bool> ConjugateGradient<W, FLUSH_TO_ZERO> {
    /// Creates a solver for `len` unknowns that does not allocate `inverse_diagonal`.
    pub fn without_preconditioner(len: usize) -> Result<Self> {
        Ok(Self {
            residual: memory::zeroed(len)?,
            inverse_diagonal: Vec::new(),
            solution: memory::zeroed(len)?,
            direction: memory::zeroed(len)?,
            product: memory::zeroed(len)?,
        })
    }

    /// Solves the systems from `x = 0`, and returns the number of iterations.
    ///
    /// `multiply(p, output)` writes `A p`, once per iteration. An empty `shift` is zero. A system
    /// stops when its residual norm has decreased by the factor in `relative_tolerances`, so a
    /// tolerance of 1 leaves its solution at zero.
    pub fn solve(
        &mut self,
        context: &Context,
        mut multiply: impl FnMut(&[W], &mut [W]) -> Result<()>,
        shift: &[W],
        relative_tolerances: &[f64],
        max_iterations: usize,
    ) -> Result<usize> {
        let Self { residual, inverse_diagonal, solution, direction, product } = self;
        let flush = |value: W| if FLUSH_TO_ZERO { flush_to_zero(value) } else { value };
        let mut step_sizes = vec![0.0; relative_tolerances.len()];
        let mut betas = vec![0.0; relative_tolerances.len()];
        let mut squared_norms = update_with_diagonal(
            context,
            [solution, direction],
            [residual, inverse_diagonal],
            W::ONE,
            &betas,
            |[x, p], [r, m], _| {
                *x = W::ZERO;
                *p = flush(m * r);
                *p * r
            },
        )?;
        let systems = squared_norms.iter().zip(relative_tolerances);
        let mut thresholds = Vec::from_iter(
            systems.map(|(squared_norm, tolerance)| squared_norm * tolerance * tolerance),
        );
        for n_iterations in 0..max_iterations {
            let mut systems = squared_norms.iter().zip(&thresholds);
            if !systems.any(|(squared_norm, threshold)| squared_norm > threshold) {
                return Ok(n_iterations);
            }
            multiply(direction, product)?;
            let curvatures = update_with_diagonal(
                context,
                [product],
                [direction, shift],
                W::ZERO,
                &betas,
                |[q], [p, shift], _| {
                    *q += shift * p;
                    *q * p
                },
            )?;
            for (system, curvature) in curvatures.into_iter().enumerate() {
                let step_size = squared_norms[system] / curvature;
                // If the matrix is singular, rounding can make `curvature` zero or negative.
                if squared_norms[system] > thresholds[system] && (0.0..W::MAX).contains(&step_size)
                {
                    step_sizes[system] = step_size;
                } else {
                    step_sizes[system] = 0.0;
                    thresholds[system] = f64::INFINITY;
                }
            }
            let new_squared_norms = update_with_diagonal(
                context,
                [solution, residual],
                [direction, product, inverse_diagonal],
                W::ONE,
                &step_sizes,
                |[x, r], [p, q, m], step_size| {
                    *x = flush(*x + step_size * p);
                    *r = flush(*r - step_size * q);
                    m * *r * *r
                },
            )?;
            for (system, &squared_norm) in new_squared_norms.iter().enumerate() {
                let is_active = squared_norm > thresholds[system];
                betas[system] = if is_active { squared_norm / squared_norms[system] } else { 0.0 };
            }
            squared_norms = new_squared_norms;
            update_with_diagonal(
                context,
                [direction],
                [residual, inverse_diagonal],
                W::ONE,
                &betas,
                |[p], [r, m], beta| {
                    *p = flush(m * r + beta * *p);
                    W::ZERO
                },
            )?;
        }
        Ok(max_iterations)
    }
}

/// Runs [`update_and_sum`], where the last of `inputs` is a diagonal matrix. If that slice is
/// empty, `update` receives `default_diagonal` for each of its elements.
fn update_with_diagonal<W: Float, const N_OUTPUTS: usize, const N_INPUTS: usize>(
    context: &Context,
    outputs: [&mut [W]; N_OUTPUTS],
    mut inputs: [&[W]; N_INPUTS],
    default_diagonal: W,
    scalars: &[f64],
    update: impl Fn(&mut [W; N_OUTPUTS], [W; N_INPUTS], W) -> W + Sync,
) -> Result<Vec<f64>> {
    if !inputs[N_INPUTS - 1].is_empty() {
        return update_and_sum(context, outputs, inputs, scalars, update);
    }
    // `update_and_sum` requires slices of equal length. The values of this one are discarded.
    inputs[N_INPUTS - 1] = inputs[0];
    update_and_sum(
        context,
        outputs,
        inputs,
        scalars,
        #[inline(always)]
        move |outputs, mut inputs, scalar| {
            inputs[N_INPUTS - 1] = default_diagonal;
            update(outputs, inputs, scalar)
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Solves `diag(1, 2, 3) x = b` for `b = (1, 4, 9)` and for `b = 0`.
    fn solve_diagonal_systems<const FLUSH_TO_ZERO: bool>(
        mut solver: ConjugateGradient<f32, FLUSH_TO_ZERO>,
        shift: &[f32],
    ) -> Vec<f32> {
        solver.residual.copy_from_slice(&[1.0, 0.0, 4.0, 0.0, 9.0, 0.0]);
        solver.inverse_diagonal.fill(1.0);
        let multiply = |direction: &[f32], product: &mut [f32]| {
            for (index, element) in product.iter_mut().enumerate() {
                *element = (index / 2 + 1) as f32 * direction[index];
            }
            Ok(())
        };
        solver.solve(&Context::new(None, None), multiply, shift, &[1e-6; 2], 10).unwrap();
        solver.solution
    }

    #[test]
    fn empty_diagonals_equal_identity_preconditioner_and_zero_shift() {
        let expected = solve_diagonal_systems(ConjugateGradient::new(6).unwrap(), &[0.0; 6]);
        let solver = ConjugateGradient::<f32, true>::without_preconditioner(6).unwrap();
        let actual = solve_diagonal_systems(solver, &[]);
        assert_eq!(actual, expected);
        for (element, exact) in actual.iter().zip([1.0, 0.0, 2.0, 0.0, 3.0, 0.0]) {
            assert!((element - exact).abs() < 1e-4, "{actual:?}");
        }
    }
}
