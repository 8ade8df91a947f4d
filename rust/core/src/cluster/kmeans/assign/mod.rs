//! The assignment of each sample to its nearest center. `strategy` chooses among the methods.

mod cascade;
mod elkan;
mod exhaustive;
pub(super) mod gemm_bounds;
mod hamerly;
mod quantized_bounds;
mod strategy;
mod task_size;

use self::elkan::ElkanBounds;
pub use self::exhaustive::find_nearest_centers;
pub(super) use self::exhaustive::{ExhaustiveSearch, transpose_coefficients};
use self::hamerly::HamerlyBounds;
pub use self::strategy::Strategy;
use self::strategy::{Plan, Problem, Pruning, choose_plan};
use super::{Centers, Dataset};
use crate::Result;
use crate::runtime::{Context, memory};
use crate::simd::Float;

enum Method<T> {
    Exhaustive(ExhaustiveSearch<T>),
    Hamerly(HamerlyBounds<T>),
    Elkan(ElkanBounds<T>),
}

/// Maintains the nearest center of each sample across iterations.
pub struct Assigner<T> {
    /// The nearest center of each sample at the last call of [`Self::assign_samples`].
    pub labels: Vec<u32>,
    pub plan: Plan,
    method: Method<T>,
}

impl<T: Float> Assigner<T> {
    pub fn new(dataset: &Dataset<T>, n_centers: usize, strategy: Strategy) -> Result<Self> {
        let plan = choose_plan(Problem::new(dataset, n_centers), strategy);
        let method = match plan.pruning {
            Pruning::None => Method::Exhaustive(ExhaustiveSearch::default()),
            Pruning::Hamerly => Method::Hamerly(HamerlyBounds::new(dataset.n_samples())?),
            Pruning::Elkan => Method::Elkan(ElkanBounds::new(dataset, n_centers, plan.kernel)?),
        };
        Ok(Self { labels: memory::zeroed(dataset.n_samples())?, plan, method })
    }

    pub fn release_buffers(&mut self) {
        if let Method::Exhaustive(search) = &mut self.method {
            *search = ExhaustiveSearch::default();
        }
    }

    /// Updates `labels`. `drifts` is the distance that each center has moved since the previous
    /// call, or `None` in the first call.
    pub fn assign_samples(
        &mut self,
        context: &Context,
        dataset: &Dataset<T>,
        centers: &Centers<T>,
        drifts: Option<&[f64]>,
    ) -> Result<()> {
        let labels = &mut self.labels;
        match &mut self.method {
            Method::Exhaustive(search) => {
                search.find_nearest(context, dataset, centers, |sample| sample, labels)
            }
            Method::Hamerly(bounds) => {
                bounds.assign_samples(context, dataset, centers, drifts, labels)
            }
            Method::Elkan(bounds) => {
                bounds.assign_samples(context, dataset, centers, drifts, labels)
            }
        }
    }
}
