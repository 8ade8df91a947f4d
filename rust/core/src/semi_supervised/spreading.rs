//! Label spreading: [`propagate_labels`] in `f64`, until it converges to the fixed point of
//! `F = alpha · A F + (1 - alpha) Y` (Zhou et al., 2004, "Learning with local and global
//! consistency").

use super::propagation::{PropagationSettings, propagate_labels};
use crate::Result;
use crate::linear::StoppingCriteria;
use crate::matrix::Matrix;
use crate::runtime::{Context, memory};

/// The scale of `Y`. Near the largest `f64`, it doubles the path length at which mass underflows.
const LABEL_SCALE: f64 = 1e280;
const MIN_MASS: f64 = 1e-280;
/// The number of samples that one task normalizes.
const BLOCK_ROWS: usize = 1024;

/// The result of [`spread_labels`].
pub struct SpreadingFit {
    /// The rows of `F`, scaled to sum to 1. The row of a sample without any mass is zero.
    pub distributions: Vec<f64>,
    /// The number of iterations.
    pub n_iterations: usize,
    /// Whether the last iteration changed no probability by more than the tolerance.
    pub converged: bool,
}

/// Runs label spreading. The tolerance applies to the normalized rows, because `F` itself is tiny
/// at a sample that is many edges from any label.
pub fn spread_labels(
    context: &Context,
    graph: &Matrix<f64>,
    labels: &[i64],
    n_classes: usize,
    alpha: f64,
    stopping: StoppingCriteria,
) -> Result<SpreadingFit> {
    let settings = PropagationSettings {
        alpha,
        source_mass: (1.0 - alpha) * LABEL_SCALE,
        min_mass: MIN_MASS,
        max_iterations: stopping.max_iterations,
    };
    let distributions = memory::zeroed(memory::checked_element_count(labels.len(), n_classes)?)?;
    let mut fit = SpreadingFit { distributions, n_iterations: 0, converged: false };
    context.set_progress_total(stopping.max_iterations);
    propagate_labels(
        context,
        graph,
        labels,
        n_classes,
        settings,
        |masses, row, output| masses.multiply(row, output),
        |iteration, masses| {
            let max_change =
                update_distributions(context, masses, n_classes, &mut fit.distributions)?;
            context.advance_progress(1);
            fit.n_iterations = iteration;
            fit.converged = iteration > 0 && max_change <= stopping.tolerance;
            Ok(fit.converged)
        },
    )?;
    Ok(fit)
}

/// Writes the normalized rows of `masses` to `distributions`, and returns the maximum change.
fn update_distributions(
    context: &Context,
    masses: &[f64],
    n_classes: usize,
    distributions: &mut [f64],
) -> Result<f64> {
    let block_length = BLOCK_ROWS * n_classes;
    let blocks = masses.chunks(block_length).zip(distributions.chunks_mut(block_length));
    let block_changes = context.map(blocks, |(masses, distributions)| {
        let mut max_change = 0.0_f64;
        for (row, distribution) in masses.chunks(n_classes).zip(distributions.chunks_mut(n_classes))
        {
            let scale = row.iter().sum::<f64>().max(f64::MIN_POSITIVE).recip();
            for (mass, probability) in row.iter().zip(distribution) {
                max_change = max_change.max((mass * scale - *probability).abs());
                *probability = mass * scale;
            }
        }
        Ok(max_change)
    })?;
    Ok(block_changes.into_iter().fold(0.0, f64::max))
}
