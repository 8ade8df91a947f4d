//! Tabular Q-learning (Watkins, 1989, "Learning from delayed rewards").
//!
//! After the action `a` in the state `s` gives the reward `r` and the next state `t`, it adds the
//! learning rate times the temporal difference (TD) error `r + discount · max_b Q(t, b) - Q(s, a)`
//! to `Q(s, a)`.

use super::find_max;
use crate::runtime::memory::{self, TryGrow};
use crate::runtime::{Context, Random};
use crate::{Result, ensure};

/// The upper bound on the horizon `1 / (1 - discount)` in the default learning rate.
const MAX_HORIZON: f64 = 100.0;
/// The number of steps between interrupt checks.
const POLL_STEPS: u64 = 1024;

/// The result of an action.
pub struct Transition {
    /// The next state, or `None` if the episode has terminated.
    pub next_state: Option<usize>,
    /// The reward.
    pub reward: f64,
    /// Whether the episode was truncated. The update then still uses the value of `next_state`.
    pub is_truncated: bool,
}

/// An environment with discrete states and actions. The method names are those of Gymnasium.
pub trait Environment {
    /// Starts an episode, and returns its initial state.
    fn reset(&mut self, random: &mut Random) -> Result<usize>;
    /// Executes `action` in `state`, which is the current state.
    fn step(&mut self, state: usize, action: usize, random: &mut Random) -> Result<Transition>;
}

/// The settings of [`fit_q_learning`].
#[derive(Clone, Copy)]
pub struct QLearningSettings {
    /// The number of states.
    pub n_states: usize,
    /// The number of actions in each state.
    pub n_actions: usize,
    /// The total number of steps.
    pub n_steps: u64,
    /// The number of steps after which an episode is truncated.
    pub max_episode_steps: u64,
    /// The discount factor.
    pub discount: f64,
    /// The probability of exploration, which selects the state's least visited action.
    pub epsilon: f64,
    /// A constant learning rate. With `None`, visit `n` of a state-action pair has the rate
    /// `(horizon + 1) / (horizon + n)` (Jin et al., 2018, "Is Q-learning provably efficient?"), and
    /// the result is an average of the iterates.
    pub learning_rate: Option<f64>,
    /// The random seed.
    pub seed: u64,
}

/// The result of [`fit_q_learning`].
pub struct QLearningFit {
    /// `Q`.
    pub q_values: Vec<f64>,
    /// The number of visits of each state-action pair.
    pub visit_counts: Vec<f64>,
    /// The total reward of each completed episode.
    pub episode_returns: Vec<f64>,
}

/// A moving average of a Q-value, with a lower variance than the last iterate (Polyak and Juditsky,
/// 1992).
///
/// Its window grows only when the TD error changes sign (Kesten, 1958), so it does not lag a
/// Q-value that is still converging.
#[derive(Clone, Copy, Default)]
struct MovingAverage {
    mean: f64,
    last_nonzero_error: f64,
    n_sign_changes: f64,
}

impl MovingAverage {
    fn update(&mut self, q_value: f64, td_error: f64) {
        self.n_sign_changes += f64::from(td_error * self.last_nonzero_error < 0.0);
        self.last_nonzero_error = if td_error == 0.0 { self.last_nonzero_error } else { td_error };
        self.mean += 4.0 / (4.0 + self.n_sign_changes) * (q_value - self.mean);
    }
}

/// Runs Q-learning in `environment`, from `Q = 0`.
pub fn fit_q_learning(
    context: &Context,
    environment: &mut dyn Environment,
    settings: QLearningSettings,
) -> Result<QLearningFit> {
    let QLearningSettings { n_states, n_actions, discount, .. } = settings;
    let n_pairs = memory::checked_element_count(n_states, n_actions)?;
    let mut q_values = memory::zeroed::<f64>(n_pairs)?;
    let mut visit_counts = memory::zeroed::<f64>(n_pairs)?;
    let mut averages = memory::collect((0..n_pairs).map(|_| MovingAverage::default()))?;
    let mut episode_returns = Vec::new();
    let mut random = Random::new(settings.seed);
    let horizon = (1.0 / (1.0 - discount)).min(MAX_HORIZON);
    let mut current_state = None;
    let mut episode_length = 0;
    let mut episode_return = 0.0;
    let get_row_start = |state: usize| -> Result<usize> {
        ensure!(
            state < n_states,
            "the environment returned the state {state}, but observation_space has n={n_states}"
        );
        Ok(state * n_actions)
    };
    context.set_progress_total(settings.n_steps as usize);
    for step in 0..settings.n_steps {
        if step % POLL_STEPS == 0 {
            context.check_interrupt()?;
            context.advance_progress(POLL_STEPS as usize);
        }
        let state = current_state.map_or_else(|| environment.reset(&mut random), Ok)?;
        let row_start = get_row_start(state)?;
        let is_exploring = random.next_f64() < settings.epsilon;
        let get_score = |action: &usize| {
            let index = row_start + action;
            if is_exploring { -visit_counts[index] } else { q_values[index] }
        };
        // Ties are broken at random. Otherwise the agent repeats one action until it gets a reward.
        let start_action = random.next_index(n_actions);
        let action = (start_action..n_actions)
            .chain(0..start_action)
            .max_by(|a, b| get_score(a).total_cmp(&get_score(b)))
            .unwrap_or(0);
        let Transition { next_state, reward, is_truncated } =
            environment.step(state, action, &mut random)?;
        let next_value = match next_state {
            Some(next_state) => find_max(&q_values[get_row_start(next_state)?..][..n_actions]),
            None => 0.0,
        };
        let index = row_start + action;
        visit_counts[index] += 1.0;
        let learning_rate =
            settings.learning_rate.unwrap_or((horizon + 1.0) / (horizon + visit_counts[index]));
        let td_error = reward + discount * next_value - q_values[index];
        q_values[index] += learning_rate * td_error;
        averages[index].update(q_values[index], td_error);
        ensure!(
            q_values[index].is_finite(),
            "the Q-value of state {state} and action {action} is not finite after the reward \
             {reward:?}; rewards must be finite, and small enough that their sum does not overflow"
        );
        episode_length += 1;
        episode_return += reward;
        current_state =
            next_state.filter(|_| !is_truncated && episode_length < settings.max_episode_steps);
        if current_state.is_none() {
            episode_returns.try_push(episode_return)?;
            episode_return = 0.0;
            episode_length = 0;
        }
    }
    if settings.learning_rate.is_none() {
        q_values.iter_mut().zip(averages).for_each(|(q_value, average)| *q_value = average.mean);
    }
    Ok(QLearningFit { q_values, visit_counts, episode_returns })
}
