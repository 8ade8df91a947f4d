"""Tabular Q-learning."""

from typing import ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clfast import _core
from clfast._base import Estimator, check_is_fitted, draw_seed, rollback_on_error
from clfast._utils.param_validation import NONE, RANDOM_STATE, IntegerRange, ListOf, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float64Array, RandomStateLike, StateDict
from clfast.reinforcement._gymnasium import EnvironmentLike, GymnasiumAdapter
from clfast.reinforcement._mdp import DISCOUNT, Mdp, TableLike

_OFFSETS = ListOf(IntegerRange(-(2**62), 2**62), min_length=2)


class QLearning(Estimator):
    """Tabular Q-learning, which estimates action values from sampled transitions (Watkins, 1989).

    Parameters
    ----------
    discount : float in [0, 1], default=0.99
        Discount factor.
    n_steps : int, default=1_000_000
        Total number of actions in all episodes.
    epsilon : float in [0, 1], default=0.5
        Probability of exploration, which selects the least visited action of the current state.
    learning_rate : float or None, default=None
        Constant step size. None decreases it with the visit count of each state-action pair, so
        that the Q-values converge.
    max_episode_steps : int, default=1000
        Number of steps after which an episode is truncated.
    %(random_state)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    q_values_ : ndarray of shape (n_states, n_actions)
        Estimated Q-values. States and actions are indexed from 0.
    visits_ : ndarray of shape (n_states, n_actions)
        Visit count of each state-action pair.
    policy_ : ndarray of shape (n_states,)
        Index of the visited action with the highest Q-value in each state.
    returns_ : ndarray of shape (n_episodes,)
        Total reward of each episode, including its exploratory steps.

    Examples
    --------
    >>> from clfast.reinforcement import QLearning
    >>> transitions = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]  # Action 1 switches the state.
    >>> agent = QLearning(0.5, n_steps=1000, random_state=0).fit(transitions, rewards=[0, 1])
    >>> agent.predict([0, 1])
    array([1, 0])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | {
        "discount": DISCOUNT,
        "n_steps": IntegerRange(1),
        "epsilon": RealRange(0, 1),
        "learning_rate": NONE | RealRange(1e-12, 1),
        "max_episode_steps": IntegerRange(1),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        discount: float = 0.99,
        *,
        n_steps: int = 1_000_000,
        epsilon: float = 0.5,
        learning_rate: float | None = None,
        max_episode_steps: int = 1000,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.discount = discount
        self.n_steps = n_steps
        self.epsilon = epsilon
        self.learning_rate = learning_rate
        self.max_episode_steps = max_episode_steps
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "q_values_")

    @rollback_on_error
    def fit(
        self, environment: EnvironmentLike | TableLike, rewards: TableLike | None = None
    ) -> Self:
        """Estimate the Q-values by running `n_steps` actions.

        Parameters
        ----------
        environment : gymnasium.Env, array-like, sparse matrix or list of sparse matrices
            An environment with Gymnasium's interface and `Discrete` spaces, or the `transitions`
            of `value_iteration`. With transitions, each episode starts in a random state.
        rewards : array-like, sparse matrix or list of sparse matrices, default=None
            The `rewards` of `value_iteration`. Required with transitions, and otherwise None.

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        seed = draw_seed(self.random_state)
        with self._open_progress_context("QLearning") as context:
            if rewards is None:
                adapter = GymnasiumAdapter(cast(EnvironmentLike, environment), seed)
                settings = self._build_settings(adapter.n_states, adapter.n_actions, seed)
                fit = _core.fit_q_learning(context, adapter, settings)
                self._state_offset = adapter.state_offset
                self._action_offset = adapter.action_offset
            else:
                mdp = Mdp.from_tables(cast(TableLike, environment), rewards, context)
                settings = self._build_settings(mdp.n_states, mdp.n_actions, seed)
                fit = _core.fit_q_learning(context, (mdp.transitions.matrix, mdp.rewards), settings)
                self._state_offset = 0
                self._action_offset = 0
        self._set_fitted_attributes(fit.q_values, fit.visit_counts, fit.episode_returns)
        return self

    def _build_settings(self, n_states: int, n_actions: int, seed: int) -> _core.QLearningSettings:
        return {
            "n_states": n_states,
            "n_actions": n_actions,
            "n_steps": self.n_steps,
            "max_episode_steps": self.max_episode_steps,
            "discount": self.discount,
            "epsilon": self.epsilon,
            "learning_rate": self.learning_rate,
            "seed": seed,
        }

    def _set_fitted_attributes(
        self, q_values: Float64Array, visit_counts: Float64Array, episode_returns: Float64Array
    ) -> None:
        self.q_values_ = q_values
        self.visits_ = visit_counts
        self.returns_ = episode_returns
        self.policy_ = np.where(visit_counts > 0, q_values, -np.inf).argmax(axis=1)

    def predict(self, states: ArrayLike) -> NDArray[np.intp]:
        """Return the greedy action in each state.

        Parameters
        ----------
        states : int or array-like of int
            Elements of the environment's `observation_space`.

        Returns
        -------
        actions : int or ndarray of int
            Elements of the environment's `action_space`, with the shape of `states`.
        """
        check_is_fitted(self)
        state_array = np.asarray(states)
        min_state = self._state_offset
        max_state = min_state + len(self.policy_) - 1
        requirement = f"each state must be an integer in [{min_state}, {max_state}]"
        if state_array.dtype.kind not in "iu":
            raise ValueError(f"states has the dtype {state_array.dtype}; {requirement}")
        is_valid = (min_state <= state_array) & (state_array <= max_state)
        if not is_valid.all():
            raise ValueError(f"states contains {state_array[~is_valid][0]}; {requirement}")
        return self.policy_[state_array - min_state] + self._action_offset

    def _get_fitted_state(self) -> StateDict:
        return {
            "q_values": self.q_values_,
            "visits": self.visits_,
            "returns": self.returns_,
            "starts": [self._state_offset, self._action_offset],
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        q_values = state.read_array("q_values", (None, None), np.float64)
        visit_counts = state.read_array("visits", q_values.shape, np.float64)
        episode_returns = state.read_array("returns", (None,), np.float64)
        self._state_offset, self._action_offset, *_ = state.read_value("starts", _OFFSETS)
        self._set_fitted_attributes(q_values, visit_counts, episode_returns)
