//! Hamerly's bounds (Hamerly, 2010, "Making k-means even faster"). Each sample has an upper bound
//! on the distance to its assigned center, and a lower bound on the distance to every other center.
//!
//! The published algorithm subtracts the maximum drift from each lower bound, so a few high-drift
//! centers invalidate most bounds. Here those centers are compared with every sample, and only the
//! maximum drift of the remaining centers is subtracted.

use std::hint::select_unpredictable;

use super::cascade::{Cascade, QuantizationBenefit};
use super::gemm_bounds::BOUND_MARGIN;
use super::task_size::compute_samples_per_task;
use crate::Result;
use crate::cluster::kmeans::{Centers, Dataset};
use crate::runtime::{Context, memory};
use crate::simd::Float;

/// Upper bounds are tightened only with more centers than this. With fewer, a full scan costs
/// little more than one exact distance.
const TIGHTENING_THRESHOLD: usize = 128;

// The cost model of `plan_partial_update`, which affects only the speed.

/// The number of samples whose bounds are inspected.
const SUBSAMPLE_SIZE: usize = 256;
/// The number of high-drift centers is a multiple of this step, below [`MAX_HIGH_DRIFT_CENTERS`].
const HIGH_DRIFT_COUNT_STEP: usize = 8;
const MAX_HIGH_DRIFT_CENTERS: usize = 1024;
/// A partial update must cost less than this fraction of a full scan, which also resets all bounds.
const MAX_PARTIAL_UPDATE_COST: f64 = 0.62;
/// The weight of the expected cost of rescanning the samples whose bounds fail.
const RESCAN_COST_WEIGHT: f64 = 0.7;

pub struct HamerlyBounds<T> {
    /// `[upper, lower]` for each sample.
    bounds: Vec<[T; 2]>,
    quantization_benefit: QuantizationBenefit,
}

/// An iteration that compares only the high-drift centers with every sample.
struct PartialUpdate {
    high_drift_centers: Vec<usize>,
    /// An upper bound on the drift of every other center.
    max_remaining_drift: f64,
}

/// Returns whether another center may be the nearest, which includes bounds that are NaN.
#[inline(always)]
fn is_ambiguous<T: Float>(upper: T, lower: T) -> bool {
    upper.partial_cmp(&lower) != Some(std::cmp::Ordering::Less)
}

impl<T: Float> HamerlyBounds<T> {
    pub fn new(n_samples: usize) -> Result<Self> {
        Ok(Self { bounds: memory::zeroed(n_samples)?, quantization_benefit: Default::default() })
    }

    pub fn assign_samples(
        &mut self,
        context: &Context,
        dataset: &Dataset<T>,
        centers: &Centers<T>,
        drifts: Option<&[f64]>,
        labels: &mut [u32],
    ) -> Result<()> {
        let update = drifts.map_or(Ok(None), |drifts| self.plan_partial_update(dataset, drifts))?;
        let benefit = &self.quantization_benefit;
        let full_cascade =
            Cascade::new(dataset, centers, &memory::collect(0..centers.len())?, benefit)?;
        let high_drift_cascade = update
            .as_ref()
            .filter(|update| !update.high_drift_centers.is_empty())
            .map(|update| Cascade::new(dataset, centers, &update.high_drift_centers, benefit))
            .transpose()?;
        let samples_per_task = compute_samples_per_task(dataset, centers.len());
        let tasks =
            labels.chunks_mut(samples_per_task).zip(self.bounds.chunks_mut(samples_per_task));
        context.for_each_with(
            &mut context.create_scratch(),
            tasks.enumerate(),
            |scratch, (task, (labels, bounds))| {
                let start = task * samples_per_task;
                let mut samples = memory::collect(start as u32..(start + labels.len()) as u32)?;
                if let (Some(update), Some(drifts)) = (&update, drifts) {
                    let PartialUpdate { high_drift_centers, max_remaining_drift } = update;
                    for ([upper, lower], &label) in bounds.iter_mut().zip(&*labels) {
                        let drift = drifts[label as usize];
                        *upper = T::from_f64(((*upper).into() + drift) * (1.0 + BOUND_MARGIN));
                        *lower = T::from_f64(
                            ((*lower).into() - max_remaining_drift) * (1.0 - BOUND_MARGIN),
                        );
                    }
                    if let Some(cascade) = &high_drift_cascade {
                        cascade.compute_bounds(&samples, scratch, |position, new_bounds| {
                            let [upper, lower] = &mut bounds[position];
                            let is_assigned = high_drift_centers.get(new_bounds.best_index)
                                == Some(&(labels[position] as usize));
                            let new_lower = new_bounds.lower[usize::from(is_assigned)];
                            *upper = select_unpredictable(is_assigned, new_bounds.upper, *upper);
                            *lower = if new_lower < *lower { new_lower } else { *lower };
                        })?;
                    }
                    let mut n_ambiguous = 0;
                    for (sample, [upper, lower]) in (start as u32..).zip(&*bounds) {
                        samples[n_ambiguous] = sample;
                        n_ambiguous += usize::from(is_ambiguous(*upper, *lower));
                    }
                    samples.truncate(n_ambiguous);
                    if centers.len() > TIGHTENING_THRESHOLD {
                        samples.iter().for_each(|&sample| dataset.row(sample as usize).prefetch());
                        samples.retain(|&sample| {
                            let sample = sample as usize;
                            let [upper, lower] = &mut bounds[sample - start];
                            let center = labels[sample - start] as usize;
                            let distance = centers.compute_distance(dataset, sample, center).sqrt();
                            *upper = T::from_f64(distance * (1.0 + BOUND_MARGIN) + T::MIN_POSITIVE);
                            is_ambiguous(*upper, *lower)
                        });
                    }
                }
                full_cascade.find_nearest(&samples, scratch, |position, center, new_bounds| {
                    let offset = samples[position] as usize - start;
                    labels[offset] = center as u32;
                    bounds[offset] = new_bounds;
                })
            },
        )
    }

    /// Returns the partial update with the lowest estimated cost, or `None` if a full scan of all
    /// samples is cheaper. The unit of cost is one comparison of a sample with a center.
    fn plan_partial_update(
        &self,
        dataset: &Dataset<T>,
        drifts: &[f64],
    ) -> Result<Option<PartialUpdate>> {
        let mut centers_by_drift = memory::collect(0..drifts.len())?;
        centers_by_drift.sort_unstable_by(|&a, &b| drifts[b].total_cmp(&drifts[a]));
        let subsample = self.bounds.iter().step_by(self.bounds.len().div_ceil(SUBSAMPLE_SIZE));
        let slacks: Vec<f64> =
            subsample.map(|&[upper, lower]| lower.into() - upper.into()).collect();
        // The cost of loading a sample and computing its bounds.
        let overhead = 24.0 + 600.0 / (dataset.n_features() + 4) as f64;
        let estimate_scan_cost =
            |n_centers: usize| if n_centers > 0 { n_centers as f64 + overhead } else { 0.0 };
        let full_scan_cost = estimate_scan_cost(drifts.len());
        let mut best_count = None;
        let mut min_cost = MAX_PARTIAL_UPDATE_COST * full_scan_cost;
        for count in (0..drifts.len().min(MAX_HIGH_DRIFT_CENTERS)).step_by(HIGH_DRIFT_COUNT_STEP) {
            // A bound that still holds counts in proportion to the slack that it loses, because it
            // will fail in an earlier iteration.
            let drift = drifts[centers_by_drift[count]];
            let expected_rescans: f64 =
                slacks.iter().map(|&slack| if slack > drift { drift / slack } else { 1.0 }).sum();
            let cost = estimate_scan_cost(count)
                + RESCAN_COST_WEIGHT * full_scan_cost * expected_rescans / slacks.len() as f64;
            if cost < min_cost {
                best_count = Some(count);
                min_cost = cost;
            }
        }
        Ok(best_count.map(|count| {
            let max_remaining_drift = drifts[centers_by_drift[count]] * (1.0 + BOUND_MARGIN);
            centers_by_drift.truncate(count);
            PartialUpdate { high_drift_centers: centers_by_drift, max_remaining_drift }
        }))
    }
}
