//! Mini-batch k-means (Sculley, 2010, "Web-scale k-means clustering"). Each center is the weighted
//! mean of all samples that have been assigned to it in any step.

use super::assign::ExhaustiveSearch;
use super::{Centers, Dataset};
use crate::linalg::vector_f64;
use crate::runtime::{Context, Random, memory};
use crate::simd::Float;
use crate::{Result, ensure};

/// Low-weight centers are reassigned after every `REASSIGNMENT_INTERVAL * n_clusters` samples.
const REASSIGNMENT_INTERVAL: usize = 10;

/// The state of mini-batch k-means.
pub struct MiniBatchKMeans<T> {
    /// The centers.
    pub centers: Centers<T>,
    /// The total sample weight that has been assigned to each center.
    pub center_weights: Vec<f64>,
    /// The number of samples since the last check for low-weight centers.
    pub n_samples_since_reassignment: usize,
    /// A center with less than this fraction of the maximum weight is moved to a random sample.
    pub reassignment_ratio: f64,
}

/// The batch size and the stopping criteria.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The number of samples in a step.
    pub batch_size: usize,
    /// The maximum number of steps.
    pub max_steps: usize,
    /// As in [`super::lloyd::Settings`], for one step.
    pub tolerance: f64,
    /// The maximum number of consecutive steps that do not lower the smoothed inertia.
    pub max_no_improvement: Option<usize>,
}

struct StepResult {
    /// The inertia of the batch before the step.
    inertia: f64,
    center_shift: f64,
}

impl<T: Float> MiniBatchKMeans<T> {
    /// Takes steps on random batches, and returns the number of steps.
    pub fn fit(
        &mut self,
        context: &Context,
        dataset: &Dataset<T>,
        settings: Settings,
        random: &mut Random,
    ) -> Result<usize> {
        let n_samples = dataset.n_samples();
        let shift_tolerance = dataset.compute_shift_tolerance(context, settings.tolerance)?;
        let batch_size = settings.batch_size.clamp(1, n_samples);
        let smoothing_factor = (2.0 * batch_size as f64 / (n_samples + 1) as f64).min(1.0);
        let mut search = ExhaustiveSearch::default();
        let mut smoothed_inertia = 0.0;
        let mut min_smoothed_inertia = f64::INFINITY;
        let mut n_no_improvement = 0;
        context.set_progress_total(settings.max_steps);
        for step in 1..=settings.max_steps {
            let batch = memory::collect((0..batch_size).map(|_| random.next_index(n_samples)))?;
            let result = self.run_step(context, dataset, &batch, &mut search, random)?;
            context.advance_progress(1);
            // The inertia of the first step is that of the initial centers.
            if step == 1 {
                continue;
            }
            let factor = if step == 2 { 1.0 } else { smoothing_factor };
            smoothed_inertia += factor * (result.inertia - smoothed_inertia);
            if smoothed_inertia < min_smoothed_inertia {
                min_smoothed_inertia = smoothed_inertia;
                n_no_improvement = 0;
            } else {
                n_no_improvement += 1;
            }
            if (shift_tolerance > 0.0 && result.center_shift <= shift_tolerance)
                || settings.max_no_improvement.is_some_and(|limit| n_no_improvement >= limit)
            {
                return Ok(step);
            }
        }
        Ok(settings.max_steps)
    }

    /// Takes one step with all of `dataset` as the batch.
    pub fn partial_fit(
        &mut self,
        context: &Context,
        dataset: &Dataset<T>,
        random: &mut Random,
    ) -> Result<()> {
        let batch = memory::collect(0..dataset.n_samples())?;
        self.run_step(context, dataset, &batch, &mut ExhaustiveSearch::default(), random).map(drop)
    }

    fn run_step(
        &mut self,
        context: &Context,
        dataset: &Dataset<T>,
        batch: &[usize],
        search: &mut ExhaustiveSearch<T>,
        random: &mut Random,
    ) -> Result<StepResult> {
        let Self { centers, center_weights, .. } = self;
        ensure!(
            center_weights.len() == centers.len(),
            "center_weights has length {}, but n_clusters={}",
            center_weights.len(),
            centers.len()
        );
        let mut labels = memory::zeroed(batch.len())?;
        search.find_nearest(context, dataset, centers, |position| batch[position], &mut labels)?;
        let mut assignments = memory::collect(
            labels.iter().zip(batch).map(|(&center, &sample)| (center, sample as u32)),
        )?;
        assignments.sort_unstable();
        let mut total = memory::zeroed::<f64>(dataset.n_features())?;
        let mut inertia = 0.0;
        let mut center_shift = 0.0;
        for members in assignments.chunk_by(|a, b| a.0 == b.0) {
            let center = members[0].0 as usize;
            let old_weight = center_weights[center];
            for (sum, &value) in total.iter_mut().zip(centers.row(center)) {
                *sum = old_weight * value.into();
            }
            for (position, sample) in members.iter().map(|&(_, sample)| sample as usize).enumerate()
            {
                if position % 1024 == 0 {
                    context.check_interrupt()?;
                }
                let weight = dataset.sample_weight(sample);
                inertia += weight * centers.compute_distance(dataset, sample, center);
                vector_f64::add_scaled(&dataset.row(sample), weight, &mut total);
                center_weights[center] += weight;
            }
            center_shift +=
                centers.move_to_mean(dataset, center, &total, center_weights[center]).powi(2);
        }
        self.n_samples_since_reassignment += batch.len();
        if self.center_weights.contains(&0.0)
            || self.n_samples_since_reassignment >= REASSIGNMENT_INTERVAL * self.centers.len()
        {
            self.n_samples_since_reassignment = 0;
            center_shift += self.reassign_low_weight_centers(dataset, batch, random)?;
        }
        Ok(StepResult { inertia, center_shift })
    }

    /// Moves low-weight centers to random samples of `batch`, and returns the center shift.
    fn reassign_low_weight_centers(
        &mut self,
        dataset: &Dataset<T>,
        batch: &[usize],
        random: &mut Random,
    ) -> Result<f64> {
        let weights = &mut self.center_weights;
        let threshold =
            self.reassignment_ratio.min(1.0) * weights.iter().copied().fold(0.0, f64::max);
        let mut low_weight_centers: Vec<_> =
            (0..weights.len()).filter(|&center| weights[center] < threshold).collect();
        if low_weight_centers.is_empty() {
            return Ok(0.0);
        }
        low_weight_centers.sort_by(|&a, &b| weights[a].total_cmp(&weights[b]));
        let mut samples = memory::collect(batch.iter().copied())?;
        samples.retain(|&sample| dataset.sample_weight(sample) > 0.0);
        random.shuffle(&mut samples);
        // A reassigned center gets this weight, so that the next check does not move it again.
        let min_retained_weight =
            weights.iter().copied().filter(|&weight| weight >= threshold).fold(f64::MAX, f64::min);
        let mut center_shift = 0.0;
        for (&center, &sample) in low_weight_centers.iter().zip(&samples[..samples.len() / 2]) {
            center_shift += self.centers.move_to_sample(dataset, center, sample)?.powi(2);
            weights[center] = min_retained_weight;
        }
        Ok(center_shift)
    }
}
