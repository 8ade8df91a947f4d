//! Stochastic gradient descent for linear models, with one sample per step.
//!
//! Each output minimizes `mean_i(c_i loss(y_i, p_i)) + l2 |w|² / 2 + l1 |w|₁`, where
//! `p_i = w·x_i + b` and `c_i` is the product of the sample weight and the class weight.
//!
//! Outputs are independent and use the same sample order. They are partitioned into groups, and one
//! thread trains each group, with one output per SIMD lane. The result does not depend on the
//! partition. `N` is the number of lanes: 1 for a single output, and otherwise [`MAX_LANES`].
//!
//! Bottou (2012), "Stochastic gradient descent tricks".
//! Crammer, Dekel, Keshet, Shalev-Shwartz and Singer (2006), "Online passive-aggressive
//! algorithms".

/// Builds an array of length `N` with `$value` in each `$lane`. It expands to a loop, so unlike a
/// closure it is always compiled for the SIMD level of its caller.
macro_rules! per_lane {
    ($lane:ident => $value:expr) => {{
        let mut values = [bytemuck::Zeroable::zeroed(); N];
        #[allow(clippy::needless_range_loop, reason = "the lane indexes several arrays")]
        for $lane in 0..N {
            values[$lane] = $value;
        }
        values
    }};
}

mod adaptive;
mod epoch_loop;
mod l1;
mod layout;
mod scaled_weights;
mod shuffle;
mod step;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use self::epoch_loop::OutputGroup;
use self::layout::Layout;
use super::{Loss, Parameters, Targets};
use crate::linalg::multi_output::MAX_LANES;
use crate::matrix::Matrix;
use crate::optim::{Optimizer, PlateauDetector, Schedule};
use crate::runtime::{Context, memory};
use crate::simd::{self, Float};
use crate::{Error, Result, ensure};

/// The number of weights that one task copies into the result.
const WEIGHTS_PER_TASK: usize = 1 << 16;

/// The rule that determines the step size.
#[derive(Debug, Clone, Copy)]
pub enum StepRule {
    /// The gradient times a learning rate.
    Gradient(Schedule),
    /// An adaptive learning rate per weight. A step updates only the sample's stored features.
    PerWeight(Schedule, Optimizer),
    /// PA-I: the step that makes the sample's loss zero, limited to this maximum step size.
    PassiveAggressive1(f64),
    /// PA-II, with this aggressiveness parameter.
    PassiveAggressive2(f64),
}

impl StepRule {
    fn to_schedule(self) -> Schedule {
        match self {
            Self::Gradient(schedule) | Self::PerWeight(schedule, _) => schedule,
            Self::PassiveAggressive1(rate) | Self::PassiveAggressive2(rate) => {
                Schedule::Constant(rate)
            }
        }
    }
}

/// The objective, the step rule and the stopping criteria.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The loss of one sample.
    pub loss: Loss,
    /// The strength of the L1 penalty.
    pub l1: f64,
    /// The strength of the L2 penalty.
    pub l2: f64,
    /// The rule that determines the step size.
    pub step_rule: StepRule,
    /// The maximum norm of the gradient of one sample's loss.
    pub clip_norm: Option<f64>,
    /// The intercept's learning rate relative to that of the weights. Zero fixes the intercept.
    pub intercept_rate: f64,
    /// The maximum number of epochs.
    pub max_epochs: usize,
    /// The early stopping criterion of each output.
    pub plateau: Option<PlateauDetector>,
    /// The seed for shuffling, or `None` to process the samples in order.
    pub seed: Option<u64>,
    /// The number of the first step. It is 1 unless a previous fit is resumed.
    pub first_step: f64,
    /// The number of the first step whose iterate is averaged, or `None` for no averaging.
    pub average_from: Option<f64>,
}

/// The training data.
#[derive(Clone, Copy)]
pub struct Problem<'a, T> {
    /// The samples.
    pub x: Matrix<'a, T>,
    /// The targets.
    pub targets: Targets<'a>,
    /// The weight of each sample.
    pub sample_weights: Option<&'a [f64]>,
    /// The samples that are excluded from training. Their accuracy or R² controls early stopping.
    pub validation_mask: Option<&'a [bool]>,
}

/// The state of [`StepRule::PerWeight`]. Each array has one row per feature, followed by one row
/// for the intercepts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct OptimizerState<W, S> {
    /// The first and second moments of the gradients, with one column per output.
    pub moments: [W; 2],
    /// The number of the step that last updated each row.
    pub last_steps: S,
}

/// The state from which a fit starts. Missing fields are initialized to zero.
#[derive(Clone, Copy, Default)]
pub struct InitialState<'a, T> {
    /// The current iterate.
    pub iterate: Option<Parameters<&'a [T], &'a [f64]>>,
    /// The average of the previous iterates.
    pub average: Option<Parameters<&'a [T], &'a [f64]>>,
    /// The state of the step rule.
    pub optimizer_state: Option<OptimizerState<&'a [T], &'a [f64]>>,
}

/// The result of a fit.
#[derive(Debug, PartialEq)]
pub struct Fit<T> {
    /// The final iterate.
    pub iterate: Parameters<Vec<T>, Vec<f64>>,
    /// The average of the iterates, if averaging is enabled.
    pub average: Option<Parameters<Vec<T>, Vec<f64>>>,
    /// The state of the step rule, if it has one.
    pub optimizer_state: Option<OptimizerState<Vec<T>, Vec<f64>>>,
    /// The maximum number of epochs over the outputs.
    pub n_epochs: usize,
    /// Whether every output met the early stopping criterion.
    pub converged: bool,
    /// Whether the fit diverged and was restarted with clipped step sizes.
    pub restarted: bool,
}

/// Fits a linear model.
///
/// A quadratic loss diverges if the learning rate is too high for the norms of the samples. The fit
/// then restarts with each step clipped to the size that minimizes the loss of its sample.
pub fn fit<T: Float>(
    context: &Context,
    problem: &Problem<T>,
    settings: &Settings,
    initial: &InitialState<T>,
) -> Result<Fit<T>> {
    problem.check_shapes(initial)?;
    match problem.n_outputs() {
        1 => fit_groups::<T, 1>(context, problem, settings, initial),
        _ => fit_groups::<T, MAX_LANES>(context, problem, settings, initial),
    }
}

fn fit_groups<T: Float, const N: usize>(
    context: &Context,
    problem: &Problem<T>,
    settings: &Settings,
    initial: &InitialState<T>,
) -> Result<Fit<T>> {
    let layout = Layout::from_problem(problem);
    let n_outputs = problem.n_outputs();
    let n_groups =
        n_outputs.div_ceil(T::PER_CACHE_LINE).next_multiple_of(context.n_threads()).min(n_outputs);
    let diverged = AtomicBool::new(false);
    let train_groups = |clip_steps: bool| {
        context.set_progress_total(n_groups.saturating_mul(settings.max_epochs));
        context.map(0..n_groups, |index| {
            let outputs = index * n_outputs / n_groups..(index + 1) * n_outputs / n_groups;
            let mut group =
                OutputGroup::<T, N>::new(problem, settings, layout, outputs, initial, clip_steps)?;
            group.run_epochs(context, &diverged)?;
            Ok(group)
        })
    };
    let mut groups = train_groups(false)?;
    let restarted = diverged.swap(false, Relaxed);
    if restarted {
        groups.clear();
        groups = train_groups(true)?;
    }
    let gather_parameters = |averaged| gather_parameters(context, problem, &groups, averaged);
    let group_moments = groups.iter().filter_map(OutputGroup::moments);
    Ok(Fit {
        iterate: gather_parameters(false)?,
        average: settings.average_from.map(|_| gather_parameters(true)).transpose()?,
        optimizer_state: adaptive::gather_state(problem, group_moments)?,
        n_epochs: groups.iter().map(OutputGroup::n_epochs).max().unwrap_or(0),
        converged: groups.iter().all(OutputGroup::has_converged),
        restarted,
    })
}

/// Concatenates the final or the `averaged` parameters of the groups.
fn gather_parameters<T: Float, const N: usize>(
    context: &Context,
    problem: &Problem<T>,
    groups: &[OutputGroup<T, N>],
    averaged: bool,
) -> Result<Parameters<Vec<T>, Vec<f64>>> {
    let n_outputs = problem.n_outputs();
    let features_per_block = WEIGHTS_PER_TASK / n_outputs + 1;
    let mut weights =
        memory::zeroed::<T>(memory::checked_element_count(problem.x.n_columns(), n_outputs)?)?;
    let blocks = weights.chunks_mut(features_per_block * n_outputs).enumerate();
    context.for_each(blocks, |(block, out)| {
        for group in groups {
            group.write_weights(averaged, block * features_per_block, n_outputs, out);
        }
        let is_finite = out.iter().fold(true, |finite, weight| finite & weight.is_finite());
        if is_finite { Ok(()) } else { Err(create_overflow_error()) }
    })?;
    let intercepts = groups.iter().flat_map(|group| group.intercepts(averaged)).collect();
    Ok(Parameters { weights, intercepts })
}

fn create_overflow_error() -> Error {
    Error::Invalid(
        "Floating-point under-/overflow occurred: X, y or the learning rate is too large; \
         scale the data, for example with StandardScaler, or lower eta0"
            .into(),
    )
}

impl<T: Float> Problem<'_, T> {
    /// Returns the number of weight vectors.
    pub fn n_outputs(&self) -> usize {
        match self.targets {
            Targets::Classes { class_weights, .. } if class_weights.len() > 2 => {
                class_weights.len()
            }
            _ => 1,
        }
    }

    /// Returns the targets and the class weights of `sample`, for `N` outputs from `first_output`.
    #[inline(always)]
    fn get_weighted_targets<const N: usize>(
        &self,
        sample: usize,
        first_output: usize,
    ) -> ([f64; N], [f64; N]) {
        match self.targets {
            Targets::Values(values) => ([values[sample]; N], [1.0; N]),
            Targets::Classes { labels, class_weights } => {
                let label = labels[sample] as usize;
                let class_weight = class_weights[label];
                if N == 1 {
                    return ([2.0 * label as f64 - 1.0; N], [class_weight; N]);
                }
                let positive_lane = label.wrapping_sub(first_output);
                let y: [f64; N] = per_lane!(lane => if lane == positive_lane { 1.0 } else { -1.0 });
                (y, per_lane!(lane => if y[lane] > 0.0 { class_weight } else { 1.0 }))
            }
        }
    }

    #[inline(always)]
    fn get_sample_weight(&self, sample: usize) -> f64 {
        self.sample_weights.map_or(1.0, |weights| weights[sample])
    }

    /// Prefetches the row offset, the target and the weight of `sample`.
    #[inline(always)]
    fn prefetch_metadata(&self, sample: usize) {
        self.x.prefetch_row_start(sample);
        match self.targets {
            Targets::Values(values) => simd::prefetch(values.as_ptr().wrapping_add(sample)),
            Targets::Classes { labels, .. } => simd::prefetch(labels.as_ptr().wrapping_add(sample)),
        }
        if let Some(weights) = self.sample_weights {
            simd::prefetch(weights.as_ptr().wrapping_add(sample));
        }
    }

    fn check_shapes(&self, initial: &InitialState<T>) -> Result<()> {
        let n_samples = self.x.n_rows();
        let n_features = self.x.n_columns();
        let n_outputs = self.n_outputs();
        let n_target_columns = self.targets.validate(n_samples)?;
        ensure!(n_target_columns == n_outputs, "y must have 1 column, but has {n_target_columns}");
        for (name, length) in [
            ("sample_weight", self.sample_weights.map(<[_]>::len)),
            ("validation_mask", self.validation_mask.map(<[_]>::len)),
        ] {
            let length = length.unwrap_or(n_samples);
            ensure!(
                length == n_samples,
                "{name} has length {length}, but X has n_samples={n_samples}"
            );
        }
        for parameters in initial.iterate.iter().chain(&initial.average) {
            parameters.check_shape(n_features, n_outputs)?;
        }
        if let Some(OptimizerState { moments, last_steps }) = initial.optimizer_state {
            let n_rows = n_features + 1;
            ensure!(
                last_steps.len() == n_rows,
                "last_steps has length {}, but n_features + 1 is {n_rows}",
                last_steps.len()
            );
            let sizes = moments.map(<[_]>::len);
            ensure!(
                sizes == [n_rows * n_outputs; 2],
                "the moments have sizes {sizes:?}, but must have shape ({n_rows}, {n_outputs})"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::MissingValues;
    use crate::runtime::Random;

    #[test]
    fn fit_is_independent_of_thread_count_and_separates_classes() {
        let n_samples = 300;
        let n_classes = 21;
        let n_noise_features = 9;
        let mut random = Random::new(1);
        let labels: Vec<u32> = (0..n_samples).map(|sample| (sample % n_classes) as u32).collect();
        let draw_columns =
            |&label| [label as i32, (n_classes + random.next_index(n_noise_features)) as i32];
        let columns: Vec<i32> = labels.iter().flat_map(draw_columns).collect();
        let row_starts: Vec<i32> = (0..=n_samples as i32).map(|row| 2 * row).collect();
        let values = vec![1.0_f32; 2 * n_samples];
        let class_weights = vec![1.0; n_classes];
        let settings = Settings {
            loss: Loss::Logistic,
            l1: 1e-4,
            l2: 1e-3,
            step_rule: StepRule::Gradient(Schedule::Adaptive(0.5)),
            clip_norm: None,
            intercept_rate: 0.01,
            max_epochs: 200,
            plateau: Some(PlateauDetector::new(1e-3, 2)),
            seed: Some(0),
            first_step: 1.0,
            average_from: Some(100.0),
        };
        let fits = [1, 2, 7].map(|n_threads| {
            let context = Context::with_exact_threads(n_threads, None);
            let shape = (n_samples, n_classes + n_noise_features);
            let missing_values = MissingValues::Rejected;
            let x =
                Matrix::from_csr(&context, &values, &columns, &row_starts, shape, missing_values)
                    .unwrap()
                    .unwrap();
            let targets = Targets::Classes { labels: &labels, class_weights: &class_weights };
            let problem = Problem { x, targets, sample_weights: None, validation_mask: None };
            fit(&context, &problem, &settings, &InitialState::default()).unwrap()
        });
        assert!(fits[0] == fits[1] && fits[0] == fits[2] && fits[0].converged);
        let weights = &fits[0].iterate.weights;
        assert!((0..n_classes).all(|class| weights[class * n_classes + class] > 1.0));
    }
}
