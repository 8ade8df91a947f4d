//! The dimensions of a Newton problem, and the estimate of the diagonal of its Hessian.

use crate::Result;
use crate::linear::objective::{ELEMENTS_PER_TASK, LossSums};
use crate::linear::{Intercept, Loss, Objective};
use crate::runtime::Context;
use crate::simd::Float;

/// The lower bound on the mean curvature, which keeps the estimated diagonal positive.
const MIN_MEAN_CURVATURE: f64 = 1e-12;

/// A minimization problem, without its samples and its penalty strength.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    /// The loss of each output, or `None` for the softmax cross-entropy.
    pub loss: Option<Loss>,
    pub n_outputs: usize,
    /// The sum of the sample weights.
    pub total_weight: f64,
    pub intercept: Intercept,
    /// The scatter of each feature. The weights of a feature with zero scatter are fixed at zero.
    pub scatter: &'a [f64],
}

impl<'a> Problem<'a> {
    pub fn new(objective: Objective, intercept: Intercept, scatter: &'a [f64]) -> Self {
        let Objective { loss, n_outputs, sample_weights, .. } = objective;
        Self { loss, n_outputs, total_weight: sample_weights.iter().sum(), intercept, scatter }
    }

    /// Returns the scatter of `feature` and the multiplier of `l2` for its weights. The index
    /// `n_features` denotes the intercept.
    pub fn get_scatter_and_penalty_factor(&self, feature: usize) -> (f64, f64) {
        match (self.scatter.get(feature), self.intercept) {
            (Some(&scatter), _) => (scatter, 1.0),
            (None, Intercept::None) => (0.0, 0.0),
            (None, Intercept::Unpenalized) => (self.total_weight, 0.0),
            (None, Intercept::Feature(scaling)) => (self.total_weight, scaling.powi(-2)),
        }
    }

    /// Sets each weight's element of `out` to `combine(penalty, diagonal)`. `diagonal` estimates
    /// the second derivative of the loss, assuming that all samples of a group have equal
    /// curvature.
    pub fn map_diagonal<W: Float>(
        &self,
        context: &Context,
        out: &mut [W],
        l2: f64,
        group_sums: &[LossSums],
        combine: &(dyn Fn(f64, f64) -> f64 + Sync),
    ) -> Result<()> {
        let n_outputs = self.n_outputs;
        let group_size = n_outputs / group_sums.len();
        let group_weight = self.total_weight * group_size as f64;
        let features_per_task = (4 * ELEMENTS_PER_TASK).div_ceil(n_outputs);
        let tasks = out.chunks_mut(features_per_task * n_outputs).enumerate();
        context.for_each(tasks, |(task, chunk)| {
            let features = task * features_per_task..;
            for (feature, row) in features.zip(chunk.chunks_exact_mut(n_outputs)) {
                let (scatter, penalty_factor) = self.get_scatter_and_penalty_factor(feature);
                for (elements, sums) in row.chunks_exact_mut(group_size).zip(group_sums) {
                    let diagonal =
                        scatter * (sums.curvature / group_weight).max(MIN_MEAN_CURVATURE);
                    elements.fill(if scatter > 0.0 {
                        W::from_f64(combine(penalty_factor * l2, diagonal))
                    } else {
                        W::ZERO
                    });
                }
            }
            Ok(())
        })
    }
}
