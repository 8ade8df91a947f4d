//! Label diffusion: [`propagate_labels`] in `f32`, with a fixed number of steps.

use super::batch::Labels;
use crate::Result;
use crate::matrix::Matrix;
use crate::runtime::{Context, memory};
use crate::semi_supervised::propagation::{PropagationSettings, propagate_labels};

const MIN_MASS: f32 = 1e-25;

/// Repeats `F ← alpha · graph · F + Y` `n_steps` times from `F = Y`, the one-hot labels.
pub fn diffuse_labels(
    context: &Context,
    graph: &Matrix<f32>,
    labels: Labels,
    alpha: f32,
    n_steps: usize,
) -> Result<Vec<f32>> {
    labels.validate(memory::checked_element_count(graph.n_rows(), labels.n_classes)?)?;
    propagate_labels(
        context,
        graph,
        labels.codes,
        labels.n_classes,
        PropagationSettings {
            alpha,
            source_mass: 1.0,
            min_mass: MIN_MASS,
            max_iterations: n_steps,
        },
        |masses, row, output| masses.multiply_low_precision(row, output),
        |_, _| Ok(false),
    )
}
