//! The EM loop, and the selection of the weight of the unlabelled samples.

use super::model::{MixtureSettings, Parameters, Statistics};
use crate::linear::StoppingCriteria;
use crate::runtime::Context;
use crate::runtime::memory::TryGrow;
use crate::{Error, Result};

/// Training samples with their current responsibilities.
///
/// After each `initialize` or `run_e_step`, `accumulate_statistics` is called at most once.
pub(super) trait EmData {
    /// Sets the weight of the unlabelled samples, and the initial responsibilities, which are zero
    /// for those samples. Returns the total weight of all samples.
    fn initialize(&mut self, unlabelled_weight: f64) -> Result<f64>;
    /// Updates the responsibilities, and returns the weighted log likelihood.
    fn run_e_step(&mut self, context: &Context, parameters: &Parameters) -> Result<f64>;
    /// Returns the sufficient statistics under the current responsibilities.
    fn accumulate_statistics(&mut self, context: &Context) -> Result<Statistics>;
    /// Returns the number of labelled samples that leave-one-out validation classifies correctly.
    /// It subtracts from `totals` each sample's contribution to the last `accumulate_statistics`.
    fn count_correct(&self, context: &Context, totals: &Statistics) -> Result<usize>;
}

/// The settings of a fit.
#[derive(Clone, Copy)]
pub struct EmSettings<'a> {
    /// The hyperparameters of the mixture.
    pub mixture: MixtureSettings,
    /// The candidates for the weight of an unlabelled sample. The first one with the highest
    /// leave-one-out accuracy is selected.
    pub unlabelled_weights: &'a [f64],
    /// The tolerance applies to the increase of the objective per unit of sample weight.
    pub stopping: StoppingCriteria,
}

/// A fitted mixture.
pub struct MixtureFit {
    /// The parameters after the last M-step.
    pub parameters: Parameters,
    /// The selected weight of an unlabelled sample.
    pub unlabelled_weight: f64,
    /// The log posterior after each M-step. The first M-step uses only the labelled samples.
    pub objectives: Vec<f64>,
    /// Whether the last iteration met the tolerance.
    pub converged: bool,
}

/// Runs EM for each of `settings.unlabelled_weights`, and returns the best fit.
pub(super) fn select_best_fit(
    context: &Context,
    data: &mut impl EmData,
    settings: EmSettings,
) -> Result<MixtureFit> {
    let n_candidates = settings.unlabelled_weights.len();
    let max_m_steps = settings.stopping.max_iterations.saturating_add(1);
    context.set_progress_total(max_m_steps.saturating_mul(n_candidates));
    let mut best_fit = None;
    let mut max_correct = 0;
    for &unlabelled_weight in settings.unlabelled_weights {
        let (fit, statistics) = run_em(context, data, unlabelled_weight, settings)?;
        context.advance_progress(max_m_steps - fit.objectives.len());
        let n_correct =
            if n_candidates > 1 { data.count_correct(context, &statistics)? } else { 0 };
        if best_fit.is_none() || n_correct > max_correct {
            best_fit = Some(fit);
            max_correct = n_correct;
        }
    }
    best_fit.ok_or_else(|| {
        Error::Invalid("unlabelled_weights is empty, but must contain at least 1 value".into())
    })
}

/// Returns the fit for one `unlabelled_weight`, and the statistics of its last M-step.
fn run_em(
    context: &Context,
    data: &mut impl EmData,
    unlabelled_weight: f64,
    settings: EmSettings,
) -> Result<(MixtureFit, Statistics)> {
    let EmSettings { mixture, stopping, .. } = settings;
    let total_weight = data.initialize(unlabelled_weight)?;
    let mut objectives = Vec::<f64>::new();
    loop {
        let statistics = data.accumulate_statistics(context)?;
        let (parameters, log_prior) = statistics.estimate_parameters(context, mixture.alpha)?;
        mixture.check_objective(log_prior)?;
        let objective = data.run_e_step(context, &parameters)? + log_prior;
        let increase = objectives.last().map_or(f64::INFINITY, |previous| objective - previous);
        let converged = increase <= stopping.tolerance * total_weight;
        objectives.try_push(objective)?;
        context.advance_progress(1);
        if converged || objectives.len() > stopping.max_iterations {
            return Ok((
                MixtureFit { parameters, unlabelled_weight, objectives, converged },
                statistics,
            ));
        }
    }
}
