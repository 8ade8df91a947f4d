//! Label propagation: the iteration `F ← alpha · A F + source_mass · Y`, where `A` is a normalized
//! adjacency matrix, `Y` the one-hot labels, and `F` the mass of each class at each sample (Zhou et
//! al., 2004, "Learning with local and global consistency").

use super::check_labels;
use crate::linalg::WeightMatrix;
use crate::matrix::{Matrix, Row};
use crate::runtime::{Context, memory};
use crate::simd::Float;
use crate::{Result, ensure};

/// The settings of [`propagate_labels`].
pub struct PropagationSettings<T> {
    /// The fraction of the mass that crosses each edge.
    pub alpha: T,
    /// The mass that each iteration adds at a labelled sample.
    pub source_mass: T,
    /// An element of `A F` at or below this value is set to zero, because subnormals are slow.
    pub min_mass: T,
    /// The maximum number of iterations after iteration 0, which sets `F = source_mass · Y`.
    pub max_iterations: usize,
}

/// Returns `F`, of shape `(n_samples, n_classes)`.
///
/// `multiply_row(F, row, output)` writes `row · F`, and so determines the precision of the sums.
/// `has_converged(iteration, F)` is called after each iteration, and can stop the loop.
pub fn propagate_labels<T: Float>(
    context: &Context,
    graph: &Matrix<T>,
    labels: &[i64],
    n_classes: usize,
    settings: PropagationSettings<T>,
    multiply_row: impl Fn(&WeightMatrix<T>, &Row<T>, &mut [T]) + Sync,
    mut has_converged: impl FnMut(usize, &[T]) -> Result<bool>,
) -> Result<Vec<T>> {
    let PropagationSettings { alpha, source_mass, min_mass, max_iterations } = settings;
    let n_samples = graph.n_rows();
    ensure!(
        graph.n_columns() == n_samples,
        "graph has the shape ({n_samples}, {}), but must be square",
        graph.n_columns()
    );
    check_labels(labels, n_samples, n_classes)?;
    let n_elements = memory::checked_element_count(n_samples, n_classes)?;
    let mut masses = memory::zeroed::<T>(n_elements)?;
    let mut next_masses = memory::zeroed::<T>(n_elements)?;
    let task_rows = graph.rows_per_block().div_ceil(n_classes.div_ceil(16));
    context.with_persistent_workers(|| {
        for iteration in 0..=max_iterations {
            let operand = WeightMatrix::new(&masses, n_samples, n_classes)?;
            let tasks = next_masses.chunks_mut(task_rows * n_classes).enumerate();
            context.for_each(tasks, |(task, block)| {
                for (row, sample) in block.chunks_exact_mut(n_classes).zip(task * task_rows..) {
                    multiply_row(&operand, &graph.row(sample), row);
                    for mass in row.iter_mut() {
                        *mass = if *mass > min_mass { alpha * *mass } else { T::ZERO };
                    }
                    if let Ok(class) = usize::try_from(labels[sample]) {
                        row[class] += source_mass;
                    }
                }
                Ok(())
            })?;
            std::mem::swap(&mut masses, &mut next_masses);
            if has_converged(iteration, &masses)? {
                break;
            }
        }
        Ok(masses)
    })
}
