//! Lloyd's algorithm (Lloyd, 1982, "Least squares quantization in PCM"). Each iteration assigns
//! every sample to its nearest center, and moves every center to the mean of its samples.
//!
//! The drift of a center is the Euclidean distance that it moves in one iteration, and the center
//! shift is the sum of the squared drifts. `run_iterations` accesses the samples only through
//! `LloydSteps`, so in-memory and [partitioned](super::partitioned) fits use the same loop.

use super::assign::Assigner;
use super::cluster_sums::ClusterSums;
use super::{Centers, Clustering, Dataset, Strategy, sparse};
use crate::Result;
use crate::runtime::Context;
use crate::simd::Float;

/// The settings of an in-memory fit.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The maximum number of iterations.
    pub max_iterations: usize,
    /// The convergence threshold for the center shift, relative to the mean feature variance.
    pub tolerance: f64,
    /// The assignment strategy.
    pub strategy: Strategy,
}

/// The stopping criteria of the loop.
#[derive(Debug, Clone, Copy)]
pub struct StoppingCriteria {
    /// The maximum number of iterations.
    pub max_iterations: usize,
    /// The absolute convergence threshold for the center shift.
    pub shift_tolerance: f64,
}

/// The steps of one iteration, on the samples and centers of the implementor.
pub(super) trait LloydSteps {
    /// Sums the samples that are nearest to each center.
    fn update_sums(&mut self, context: &Context) -> Result<()>;

    /// Moves a sample into the sum of each empty cluster, and returns whether any sample moved.
    fn relocate_empty_clusters(&mut self, context: &Context) -> Result<bool>;

    /// Moves the center of each nonempty cluster to its mean, and returns the center shift.
    fn move_centers(&mut self, context: &Context) -> Result<f64>;

    /// Runs one or more iterations on sparse sums, or returns `None` if that path does not apply.
    fn try_sparse_iterations(
        &mut self,
        _: &Context,
        _: StoppingCriteria,
    ) -> Result<Option<sparse::Outcome>> {
        Ok(None)
    }
}

/// Iterates until a stopping criterion is met, and returns the number of iterations.
pub(super) fn run_iterations(
    context: &Context,
    steps: &mut impl LloydSteps,
    criteria: StoppingCriteria,
) -> Result<usize> {
    let mut n_iterations = 0;
    while n_iterations < criteria.max_iterations {
        let remaining_criteria =
            StoppingCriteria { max_iterations: criteria.max_iterations - n_iterations, ..criteria };
        if let Some(outcome) = steps.try_sparse_iterations(context, remaining_criteria)? {
            n_iterations += outcome.n_iterations;
            if outcome.is_converged {
                break;
            }
            continue;
        }
        n_iterations += 1;
        steps.update_sums(context)?;
        let has_relocated = steps.relocate_empty_clusters(context)?;
        let shift = steps.move_centers(context)?;
        if shift == 0.0 || (shift <= criteria.shift_tolerance && !has_relocated) {
            break;
        }
        context.advance_progress(1);
    }
    Ok(n_iterations)
}

/// Runs Lloyd's algorithm from `centers`. Each returned label is the nearest returned center.
pub fn fit<T: Float>(
    context: &Context,
    dataset: &Dataset<T>,
    centers: Centers<T>,
    settings: Settings,
) -> Result<Clustering<T>> {
    let criteria = StoppingCriteria {
        max_iterations: settings.max_iterations,
        shift_tolerance: dataset.compute_shift_tolerance(context, settings.tolerance)?,
    };
    let mut assigner = Assigner::new(dataset, centers.len(), settings.strategy)?;
    context.set_progress_total(settings.max_iterations);
    assigner.assign_samples(context, dataset, &centers, None)?;
    let mut steps = InMemorySteps { dataset, centers, assigner, sums: None };
    let n_iterations = run_iterations(context, &mut steps, criteria)?;
    let labels = steps.assigner.labels;
    let inertia = steps.centers.compute_inertia(context, dataset, &labels)?;
    Ok(Clustering {
        centers: steps.centers.into_values(),
        labels,
        inertia,
        objective: inertia,
        n_iterations,
    })
}

/// The state of an in-memory fit. Between steps, `assigner.labels` is up to date with `centers`.
struct InMemorySteps<'a, T> {
    dataset: &'a Dataset<'a, T>,
    centers: Centers<T>,
    assigner: Assigner<T>,
    /// Allocated by [`LloydSteps::update_sums`], because the sparse path does not use it.
    sums: Option<ClusterSums>,
}

impl<T: Float> LloydSteps for InMemorySteps<'_, T> {
    fn update_sums(&mut self, context: &Context) -> Result<()> {
        let sums = match &mut self.sums {
            Some(sums) => sums,
            None => self.sums.insert(ClusterSums::new(self.dataset, self.centers.len())?),
        };
        sums.apply_labels(context, self.dataset, &self.assigner.labels)
    }

    fn relocate_empty_clusters(&mut self, context: &Context) -> Result<bool> {
        let sums = self.sums.as_mut().expect("update_sums runs first");
        sums.relocate_empty_clusters(context, self.dataset, &self.centers, |_| true)
    }

    fn move_centers(&mut self, context: &Context) -> Result<f64> {
        let sums = self.sums.as_mut().expect("update_sums runs first");
        let drifts = self.centers.move_to_means(context, self.dataset, &mut sums.clusters)?;
        let shift = compute_center_shift(&drifts);
        if shift > 0.0 {
            self.assigner.assign_samples(context, self.dataset, &self.centers, Some(&drifts))?;
        }
        Ok(shift)
    }

    fn try_sparse_iterations(
        &mut self,
        context: &Context,
        criteria: StoppingCriteria,
    ) -> Result<Option<sparse::Outcome>> {
        let Self { dataset, centers, assigner, sums } = self;
        if !(assigner.plan.prefers_sparse_sums
            && sparse::can_start(dataset, centers, &assigner.labels))
        {
            return Ok(None);
        }
        // The allocator reuses the freed memory, which is much faster than mapping new pages.
        *sums = None;
        assigner.release_buffers();
        let outcome = sparse::run_iterations(
            context,
            dataset,
            centers,
            &mut assigner.labels,
            criteria.max_iterations,
            criteria.shift_tolerance,
        )?;
        assigner.assign_samples(context, dataset, centers, None)?;
        Ok(Some(outcome))
    }
}

/// Returns the sum of the squared `drifts`.
pub(crate) fn compute_center_shift(drifts: &[f64]) -> f64 {
    drifts.iter().map(|drift| drift * drift).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::kmeans::{Distortion, init};
    use crate::matrix::Matrix;
    use crate::runtime::Random;

    #[test]
    fn strategies_are_bit_identical_on_integer_data_with_ties() {
        let context = Context::with_exact_threads(2, None);
        let mut random = Random::new(0);
        let values: Vec<f32> =
            (0..4000 * 5).map(|_| 1000.0 + random.next_index(4) as f32).collect();
        let x = Matrix::from_dense(&context, &values, (4000, 5)).unwrap();
        let dataset = Dataset::new(&context, x, Distortion::Euclidean, None).unwrap();
        let fit_with = |strategy| {
            let centers =
                init::sample_kmeans_plus_plus(&context, &dataset, 70, &mut Random::new(1)).unwrap();
            let settings = Settings { max_iterations: 50, tolerance: 0.0, strategy };
            fit(&context, &dataset, centers, settings).unwrap()
        };
        let expected = fit_with(Strategy::Exhaustive);
        assert!(expected.n_iterations > 3);
        for strategy in [Strategy::Hamerly, Strategy::Elkan] {
            let actual = fit_with(strategy);
            assert_eq!(actual.centers, expected.centers);
            assert_eq!(actual.labels, expected.labels);
            assert_eq!(actual.n_iterations, expected.n_iterations);
        }
    }
}
