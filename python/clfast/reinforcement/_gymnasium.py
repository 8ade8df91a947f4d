"""Conversion of environments with Gymnasium's interface. Gymnasium itself is not imported."""

from typing import Any, Protocol, SupportsFloat, SupportsInt

import numpy as np
import scipy.sparse as sp

from clfast._utils.param_validation import IntegerRange
from clfast._utils.typing import Float64Array


class EnvironmentLike(Protocol):
    """An environment with Gymnasium's interface and `Discrete` spaces."""

    observation_space: Any
    action_space: Any

    def reset(self, *, seed: int | None) -> tuple[SupportsInt, object]: ...
    def step(self, action: int, /) -> tuple[SupportsInt, SupportsFloat, bool, bool, object]: ...


class GymnasiumAdapter:
    """Exposes an environment to the Q-learning kernel, with zero-based states and actions."""

    def __init__(self, environment: EnvironmentLike, seed: int) -> None:
        for name in ("observation_space", "action_space"):
            space = getattr(environment, name, None)
            if not IntegerRange(1).accepts(getattr(space, "n", None)):
                raise TypeError(
                    f"environment.{name} has type {type(space).__name__}; pass an environment "
                    "with Discrete spaces, or transitions and rewards"
                )
        self.n_states = int(environment.observation_space.n)
        self.n_actions = int(environment.action_space.n)
        self.state_offset = int(getattr(environment.observation_space, "start", 0))
        self.action_offset = int(getattr(environment.action_space, "start", 0))
        self._environment = environment
        self._seed: int | None = seed

    def reset(self) -> int:
        observation = self._environment.reset(seed=self._seed)[0]
        # Seeding every episode would repeat the same random sequence.
        self._seed = None
        return self._to_state_index(observation)

    def step(self, action: int) -> tuple[int | None, float, bool]:
        observation, reward, is_terminated, is_truncated, _ = self._environment.step(
            action + self.action_offset
        )
        next_state = None if is_terminated else self._to_state_index(observation)
        return next_state, float(reward), bool(is_truncated)

    def _to_state_index(self, observation: SupportsInt) -> int:
        index = int(observation) - self.state_offset
        if not 0 <= index < self.n_states:
            raise ValueError(
                f"environment returned the observation {observation!r}, which is outside its "
                f"observation_space [{self.state_offset}, {self.state_offset + self.n_states - 1}]"
            )
        return index


def environment_tables(environment: EnvironmentLike) -> tuple[sp.csr_array, Float64Array]:
    """Extract the transition probabilities and expected rewards of an environment.

    Parameters
    ----------
    environment : gymnasium.Env
        An environment that lists its transitions in the attribute `P`, as Gymnasium's FrozenLake,
        Taxi and CliffWalking do.

    Returns
    -------
    transitions : sparse array of shape (n_states * n_actions, n_states)
        Probability of each next state, in row `state * n_actions + action`. Transitions that
        terminate the episode are omitted.
    rewards : ndarray of shape (n_states, n_actions)
        Expected reward of each action in each state.

    Examples
    --------
    >>> import gymnasium
    >>> from clfast.reinforcement import environment_tables
    >>> transitions, rewards = environment_tables(gymnasium.make("FrozenLake-v1"))
    >>> transitions.shape, rewards.shape
    ((64, 16), (16, 4))
    """
    unwrapped = getattr(environment, "unwrapped", environment)
    outcomes = getattr(unwrapped, "P", None)
    if outcomes is None:
        raise TypeError(
            f"environment has type {type(unwrapped).__name__}, which has no transition table P; "
            "use QLearning"
        )
    rewards = np.zeros((len(outcomes), len(outcomes[0])))
    transitions = sp.dok_array((rewards.size, len(rewards)))
    for row, (state, action) in enumerate(np.ndindex(rewards.shape)):
        for probability, next_state, reward, is_terminated in outcomes[state][action]:
            rewards[state, action] += probability * reward
            transitions[row, next_state] += 0 if is_terminated else probability
    return transitions.tocsr(), rewards
