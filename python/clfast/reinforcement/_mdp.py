"""Validation of a Markov decision process (MDP), and reachability in its transition graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import dijkstra

from clfast import _core
from clfast._utils.param_validation import RealRange
from clfast._utils.typing import BoolArray, Float64Array, SparseMatrix
from clfast._utils.validation import Features

#: Transitions or rewards: an array, one sparse matrix, or a sparse matrix for each action.
type TableLike = ArrayLike | SparseMatrix | Sequence[SparseMatrix]

DISCOUNT = RealRange(0, 1)
#: A sum of probabilities that differs from 1 by less than this is attributed to rounding.
_PROBABILITY_TOLERANCE = 1e-6
_MAX_REWARD = 1e100


@dataclass(frozen=True)
class Mdp:
    """A finite MDP. Each state-action pair has the index `state * n_actions + action`."""

    #: Of shape (n_pairs, n_states). One minus the sum of a row is the termination probability.
    transitions: Features
    #: The expected reward of each pair.
    rewards: Float64Array

    @classmethod
    def from_tables(
        cls, transitions: TableLike, rewards: TableLike, context: _core.CallContext
    ) -> Self:
        probabilities = _check_transitions(transitions)
        expected_rewards = _compute_expected_rewards(rewards, probabilities)
        is_valid = abs(expected_rewards) < _MAX_REWARD
        if not is_valid.all():
            raise ValueError(
                f"rewards has the expected value {expected_rewards[~is_valid][0]}; each must be "
                f"finite, with a magnitude below {_MAX_REWARD:g}. To exclude an action, give it a "
                "large negative reward"
            )
        matrix = Features.from_array(probabilities, context)
        return cls(matrix, np.ascontiguousarray(expected_rewards))

    @property
    def n_states(self) -> int:
        return self.transitions.n_columns

    @property
    def n_actions(self) -> int:
        return len(self.rewards) // self.n_states

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_states, self.n_actions

    def terminate_zero_reward_states(self, context: _core.CallContext) -> Mdp:
        """Return an MDP in which each state that cannot reach a nonzero reward is terminal.

        An absorbing goal is such a state.
        """
        transitions = sp.csr_array(self.transitions.array)
        is_allowed = np.ones(len(self.rewards), bool)
        distances = self._compute_goal_distances(transitions, self.rewards != 0, is_allowed)
        can_reach_reward = np.isfinite(distances).reshape(self.shape).any(axis=1)
        row_mask = sp.diags_array(np.repeat(can_reach_reward, self.n_actions).astype(float))
        return Mdp(Features.from_array(row_mask @ transitions, context), self.rewards)

    def compute_termination_distances(self, is_allowed: BoolArray) -> Float64Array:
        """Compute each pair's distance to termination by allowed actions, or infinity.

        `is_allowed` and the result have the shape (n_states, n_actions).
        """
        transitions = sp.csr_array(self.transitions.array)
        can_terminate = transitions.sum(axis=1) < 1 - _PROBABILITY_TOLERANCE
        distances = self._compute_goal_distances(transitions, can_terminate, is_allowed.ravel())
        return distances.reshape(self.shape)

    def _compute_goal_distances(
        self, transitions: sp.csr_array, is_goal: BoolArray, is_allowed: BoolArray
    ) -> Float64Array:
        """Compute the length of the shortest path from each pair to a goal pair.

        The search runs from the goals in the reversed graph, whose nodes are the pairs followed by
        the states.
        """
        n_pairs = len(is_allowed)
        goals = np.flatnonzero(is_goal & is_allowed)
        if not goals.size:
            return np.full(n_pairs, np.inf)
        pairs, next_states = transitions.nonzero()
        is_edge = is_allowed[pairs]
        allowed_pairs = np.flatnonzero(is_allowed)
        tails = np.r_[n_pairs + next_states[is_edge], allowed_pairs]
        heads = np.r_[pairs[is_edge], n_pairs + allowed_pairs // self.n_actions]
        n_nodes = n_pairs + self.n_states
        graph = sp.csr_matrix((np.ones(len(tails)), (tails, heads)), (n_nodes, n_nodes))
        return dijkstra(graph, indices=goals, min_only=True)[:n_pairs]


def _check_transitions(transitions: TableLike) -> Float64Array | sp.csr_array:
    matrix = _to_pair_matrix(transitions, "transitions")
    n_pairs, n_states = matrix.shape
    if not 0 < n_states <= n_pairs or n_pairs % n_states:
        raise ValueError(
            f"transitions has the shape {matrix.shape}; a sparse matrix must have the shape "
            "(n_states * n_actions, n_states)"
        )
    max_row_sum = np.ravel(matrix.sum(axis=1)).max()
    if not (matrix.min() >= 0 and max_row_sum <= 1 + _PROBABILITY_TOLERANCE):
        raise ValueError(
            f"transitions has the minimum {matrix.min()} and the maximum row sum {max_row_sum}; "
            "the probabilities must be non-negative and sum to at most 1 for each state and "
            "action. Its axes are (state, action, next state)"
        )
    return matrix


def _compute_expected_rewards(
    rewards: Any, transitions: Float64Array | sp.csr_array
) -> Float64Array:
    """Convert rewards per state, per pair or per transition to the expected reward of each pair."""
    n_pairs, n_states = transitions.shape
    n_actions = n_pairs // n_states
    is_sparse = _contains_sparse(rewards)
    if not is_sparse and np.shape(rewards) in ((n_states, n_actions), (n_states,)):
        return np.broadcast_to(np.array(rewards, np.float64).T, (n_actions, n_states)).T.ravel()
    if is_sparse or np.ndim(rewards) == 3:
        reward_matrix: Any = _to_pair_matrix(rewards, "rewards")
        if reward_matrix.shape == transitions.shape:
            return np.ravel(sp.csr_array(transitions).multiply(reward_matrix).sum(axis=1))
    actual_shape = reward_matrix.shape if is_sparse else np.shape(rewards)
    raise ValueError(
        f"rewards has the shape {actual_shape}; it must be {(n_states, n_actions)}, {(n_states,)} "
        "or the shape of transitions"
    )


def _contains_sparse(table: TableLike) -> bool:
    return sp.issparse(table) or (isinstance(table, list | tuple) and any(map(sp.issparse, table)))


def _to_pair_matrix(table: Any, name: str) -> Float64Array | sp.csr_array:
    """Convert a `TableLike` to a matrix of shape (n_states * n_actions, n_states)."""
    if sp.issparse(table):
        return sp.csr_array(cast(Any, table), dtype=np.float64)
    if _contains_sparse(table):
        action_matrices = list(map(sp.csr_array, table))
        n_actions = len(action_matrices)
        n_states = action_matrices[0].shape[0]
        for action, matrix in enumerate(action_matrices):
            if matrix.shape != (n_states, n_states):
                raise ValueError(
                    f"{name}[{action}] has the shape {matrix.shape}; the matrix of each action "
                    f"must have the shape {(n_states, n_states)}"
                )
        state_major_order = np.arange(n_actions * n_states).reshape(n_actions, n_states).T.ravel()
        return sp.vstack(action_matrices, "csr", np.float64)[state_major_order]
    array = np.asarray(table, np.float64)
    if array.ndim != 3 or array.shape[0] != array.shape[2] or not array.size:
        raise ValueError(
            f"{name} has the shape {array.shape}; it must be (n_states, n_actions, n_states)"
        )
    return array.reshape(-1, len(array))
