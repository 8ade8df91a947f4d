//! Early-stopped ridge regression: conjugate gradient steps on `(XᵀX + penalty · I) W = XᵀT`, with
//! a column of targets `T` for each class. A few steps from `W = 0` fit the directions of high
//! variance, and not the noise in pseudo-labels.

use super::batch::{Batch, EXCLUDED, Labels, add_product, get_block_length, multiply_matrices};
use crate::optim::conjugate_gradient::ConjugateGradient;
use crate::runtime::{Context, memory};
use crate::{Result, ensure};

/// A column stops early only if its relative residual is at the level of rounding errors.
const RELATIVE_TOLERANCE: f64 = f32::EPSILON as f64;

/// A function that receives a batch and the codes of its samples.
pub type BatchVisitor<'a> = &'a mut (dyn FnMut(Batch, &[i64]) -> Result<()> + Send);

/// The solver. Call `add_targets` for every batch, and then `solve` once.
pub struct RidgeSolver {
    /// It flushes tiny elements to zero, since the rows of rare features can become subnormal.
    conjugate_gradient: ConjugateGradient<f32, true>,
    n_classes: usize,
    penalty: f32,
}

impl RidgeSolver {
    /// Creates a solver whose right-hand side is zero.
    pub fn new(n_features: usize, n_classes: usize, penalty: f32) -> Result<Self> {
        ensure!(n_classes > 0, "n_classes is 0, but must be positive");
        let n_weights = memory::checked_element_count(n_features, n_classes)?;
        let conjugate_gradient = ConjugateGradient::without_preconditioner(n_weights)?;
        Ok(Self { conjugate_gradient, n_classes, penalty })
    }

    /// Returns the number of columns of `W`.
    pub fn n_classes(&self) -> usize {
        self.n_classes
    }

    /// Returns `W`, of shape `(n_features, n_classes)`.
    pub fn weights(&self) -> &[f32] {
        &self.conjugate_gradient.solution
    }

    /// Adds `XᵀT` to the right-hand side. The targets of excluded samples must be zero.
    pub fn add_targets(&mut self, context: &Context, batch: Batch, targets: &[f32]) -> Result<()> {
        let rhs = &mut self.conjugate_gradient.residual;
        add_product(context, &batch.transpose, targets, self.n_classes, rhs)
    }

    /// Runs up to `n_steps` steps. Each calls `for_each_batch`, which must visit every batch once.
    pub fn solve(
        &mut self,
        context: &Context,
        n_steps: usize,
        mut for_each_batch: impl FnMut(BatchVisitor) -> Result<()>,
    ) -> Result<()> {
        let Self { n_classes, penalty, .. } = *self;
        let block_length = get_block_length(n_classes);
        let multiply = |direction: &[f32], product: &mut [f32]| {
            let blocks = product.chunks_mut(block_length).zip(direction.chunks(block_length));
            context.for_each(blocks, |(product, direction)| {
                product.iter_mut().zip(direction).for_each(|(q, p)| *q = penalty * p);
                Ok(())
            })?;
            for_each_batch(&mut |batch, codes| {
                add_gram_product(context, batch, Labels { codes, n_classes }, direction, product)
            })?;
            context.advance_progress(1);
            Ok(())
        };
        context.set_progress_total(n_steps);
        let tolerances = vec![RELATIVE_TOLERANCE; n_classes];
        self.conjugate_gradient.solve(context, multiply, &[], &tolerances, n_steps)?;
        Ok(())
    }
}

/// Adds `XᵀX · direction` to `product`, over the samples that are not excluded.
fn add_gram_product(
    context: &Context,
    batch: Batch,
    labels: Labels,
    direction: &[f32],
    product: &mut [f32],
) -> Result<()> {
    let Labels { codes, n_classes } = labels;
    let mut scores = memory::zeroed(memory::checked_element_count(codes.len(), n_classes)?)?;
    labels.validate(scores.len())?;
    context.with_persistent_workers(|| {
        let copy_row = |sample: usize, row: &[f32], output: &mut [f32]| {
            if codes[sample] != EXCLUDED {
                output.copy_from_slice(row);
            }
        };
        multiply_matrices(context, &batch.features, direction, n_classes, &mut scores, copy_row)?;
        add_product(context, &batch.transpose, &scores, n_classes, product)
    })
}
