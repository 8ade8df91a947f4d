"""Value iteration, policy iteration and policy evaluation for an MDP with a known model."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.linalg import splu

from clfast import _core
from clfast._base import warn_unless_converged
from clfast._runtime import resolve_max_threads
from clfast._utils.docstrings import expand_docstrings_with
from clfast._utils.param_validation import N_JOBS, IntegerRange, RealRange
from clfast._utils.typing import Float64Array
from clfast.reinforcement._mdp import DISCOUNT, Mdp, TableLike

#: With `discount=1`, value iteration stops when no value changes by this multiple of `tol`.
_UNDISCOUNTED_TOLERANCE_FACTOR = 1e-3
#: Prevents a division by zero in the stopping tolerance.
_MIN_DISCOUNT = 1e-300
#: The assumed relative rounding error of each term of a Q-value.
_RELATIVE_ROUNDING_ERROR = 1e-12
_SINGLE_ITERATION: _core.Stopping = {"tolerance": 0, "max_iterations": 1}
_DOCSTRING_ENTRIES = {
    "mdp_parameters": """
        transitions : array-like, sparse matrix or list of sparse matrices
            Transition probabilities: an array of shape (n_states, n_actions, n_states), a sparse
            matrix with the row `state * n_actions + action`, or a sparse square matrix for each
            action. One minus the sum of a row is the probability that the episode terminates.
        rewards : array-like, sparse matrix or list of sparse matrices
            Rewards of shape (n_states, n_actions) or (n_states,), or the reward of each transition
            in any form that `transitions` accepts.
        discount : float in [0, 1]
            Discount factor. 1 requires that an episode can terminate from every state.""",
    "plan": """
        plan : Plan
            The optimal policy and its values.""",
}


class Plan(NamedTuple):
    """Result of `value_iteration` and `policy_iteration`.

    Parameters
    ----------
    policy : ndarray of shape (n_states,)
        Optimal action in each state.
    values : ndarray of shape (n_states,)
        Expected discounted return from each state.
    q_values : ndarray of shape (n_states, n_actions)
        Expected discounted return of each action in each state.
    n_iter : int
        Number of iterations.
    """

    policy: NDArray[np.intp]
    values: Float64Array
    q_values: Float64Array
    n_iter: int


@expand_docstrings_with(_DOCSTRING_ENTRIES)
def value_iteration(
    transitions: TableLike,
    rewards: TableLike,
    discount: float,
    *,
    tol: float = 1e-9,
    max_iter: int = 1_000_000,
    n_jobs: int | None = None,
) -> Plan:
    """Compute an optimal policy by repeated Bellman backups.

    Parameters
    ----------
    %(mdp_parameters)s
    tol : float, default=1e-9
        Maximum error of the values. With `discount=1` there is no error bound, and the iteration
        stops when no value changes by more than `tol / 1000`.
    max_iter : int, default=1_000_000
        Maximum number of iterations.
    %(n_jobs)s

    Returns
    -------
    %(plan)s

    Examples
    --------
    >>> from clfast.reinforcement import value_iteration
    >>> transitions = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]  # Action 1 switches the state.
    >>> plan = value_iteration(transitions, rewards=[0, 1], discount=0.5)
    >>> plan.policy, plan.values.round(3)
    (array([1, 0]), array([1., 2.]))
    """
    RealRange(0).check("tol", tol)
    context, mdp = _check_inputs(transitions, rewards, discount, max_iter, n_jobs)
    if discount == 1:
        # Starting from a lower bound prevents convergence to a non-terminating policy's values.
        initial_values = _evaluate_policy(mdp, _find_terminating_policy(mdp), discount=1)
        tolerance = tol * _UNDISCOUNTED_TOLERANCE_FACTOR
    else:
        initial_values = np.zeros(mdp.n_states)
        tolerance = tol * ((1 - discount) / max(discount, _MIN_DISCOUNT))
    stopping: _core.Stopping = {"tolerance": tolerance, "max_iterations": max_iter}
    result = _core.iterate_values(
        context, mdp.transitions.matrix, mdp.rewards, initial_values, discount, stopping
    )
    warn_unless_converged(result.converged, max_iter, depth=-1)
    q_values = result.q_values.reshape(mdp.shape)
    values = q_values.max(axis=1)
    policy = q_values.argmax(axis=1)
    if discount == 1:
        # Some actions with the optimal Q-value may never terminate, so ties are broken by distance.
        rounding_errors = _estimate_rounding_errors(context, mdp, values)
        is_optimal = q_values >= values[:, None] - tol - rounding_errors
        distances = mdp.compute_termination_distances(is_optimal)
        policy = np.where(np.isfinite(distances).any(axis=1), distances.argmin(axis=1), policy)
    return Plan(policy, values, q_values, result.n_iterations)


@expand_docstrings_with(_DOCSTRING_ENTRIES)
def policy_iteration(
    transitions: TableLike,
    rewards: TableLike,
    discount: float,
    *,
    max_iter: int = 10_000,
    n_jobs: int | None = None,
) -> Plan:
    """Compute an optimal policy by alternating exact evaluation and greedy improvement.

    Parameters
    ----------
    %(mdp_parameters)s
    max_iter : int, default=10_000
        Maximum number of policy evaluations.
    %(n_jobs)s

    Returns
    -------
    %(plan)s

    Examples
    --------
    >>> from clfast.reinforcement import policy_iteration
    >>> transitions = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]  # Action 1 switches the state.
    >>> policy_iteration(transitions, rewards=[0, 1], discount=0.5).policy
    array([1, 0])
    """
    context, mdp = _check_inputs(transitions, rewards, discount, max_iter, n_jobs)
    if discount == 1:
        policy = _find_terminating_policy(mdp)
    else:
        policy = mdp.rewards.reshape(mdp.shape).argmax(axis=1)
    states = np.arange(mdp.n_states)
    for n_iter in range(1, max_iter + 1):
        values = _evaluate_policy(mdp, policy, discount)
        q_values = _compute_q_values(context, mdp, mdp.rewards, values, discount)
        rounding_errors = _estimate_rounding_errors(context, mdp, values)
        lower_bounds = q_values - rounding_errors
        can_improve = lower_bounds.max(axis=1) > (q_values + rounding_errors)[states, policy]
        if not can_improve.any() or n_iter == max_iter:
            break
        policy = np.where(can_improve, lower_bounds.argmax(axis=1), policy)
    warn_unless_converged(not can_improve.any(), max_iter, depth=-1)
    return Plan(policy, values, q_values, n_iter)


@expand_docstrings_with(_DOCSTRING_ENTRIES)
def policy_values(
    transitions: TableLike, rewards: TableLike, discount: float, policy: ArrayLike
) -> Float64Array:
    """Compute the state values of a deterministic policy by solving a linear system.

    Parameters
    ----------
    %(mdp_parameters)s
    policy : array-like of shape (n_states,)
        Action in each state.

    Returns
    -------
    values : ndarray of shape (n_states,)
        Expected discounted return from each state.

    Examples
    --------
    >>> from clfast.reinforcement import policy_values
    >>> transitions = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]  # Action 1 switches the state.
    >>> policy_values(transitions, rewards=[0, 1], discount=0.5, policy=[0, 0])
    array([0., 2.])
    """
    _, mdp = _check_inputs(transitions, rewards, discount, max_iter=1, n_jobs=None)
    actions = np.asarray(policy)
    if actions.shape != (mdp.n_states,):
        raise ValueError(f"policy has the shape {actions.shape}; it must be ({mdp.n_states},)")
    is_valid = np.isin(actions, np.arange(mdp.n_actions))
    if not is_valid.all():
        raise ValueError(
            f"policy contains {actions[~is_valid].tolist()[0]!r}; each action must be an integer "
            f"in [0, {mdp.n_actions - 1}]"
        )
    return _evaluate_policy(mdp, actions.astype(np.intp), discount)


def _check_inputs(
    transitions: TableLike, rewards: TableLike, discount: float, max_iter: int, n_jobs: int | None
) -> tuple[_core.CallContext, Mdp]:
    DISCOUNT.check("discount", discount)
    IntegerRange(1).check("max_iter", max_iter)
    N_JOBS.check("n_jobs", n_jobs)
    context = _core.CallContext(resolve_max_threads(n_jobs))
    mdp = Mdp.from_tables(transitions, rewards, context)
    if discount == 1:
        mdp = mdp.terminate_zero_reward_states(context)
    return context, mdp


def _compute_q_values(
    context: _core.CallContext,
    mdp: Mdp,
    rewards: Float64Array,
    values: Float64Array,
    discount: float,
) -> Float64Array:
    """Run one Bellman backup from `values`."""
    result = _core.iterate_values(
        context, mdp.transitions.matrix, rewards, values, discount, _SINGLE_ITERATION
    )
    return result.q_values.reshape(mdp.shape)


def _estimate_rounding_errors(
    context: _core.CallContext, mdp: Mdp, values: Float64Array
) -> Float64Array:
    """Estimate the rounding error of each Q-value from the magnitudes of its terms."""
    reward_errors = _RELATIVE_ROUNDING_ERROR * abs(mdp.rewards)
    value_errors = _RELATIVE_ROUNDING_ERROR * abs(values)
    return _compute_q_values(context, mdp, reward_errors, value_errors, discount=1)


def _find_terminating_policy(mdp: Mdp) -> NDArray[np.intp]:
    distances = mdp.compute_termination_distances(np.ones(mdp.shape, bool))
    _check_termination(distances, "any policy")
    return distances.argmin(axis=1)


def _check_termination(distances: Float64Array, policy_description: str) -> None:
    non_terminating_states = np.flatnonzero(np.isinf(distances).all(axis=1))
    if len(non_terminating_states):
        raise ValueError(
            f"discount is 1, but no episode from state {non_terminating_states[0]} can terminate "
            f"under {policy_description}; discount must be below 1"
        )


def _evaluate_policy(mdp: Mdp, policy: NDArray[np.intp], discount: float) -> Float64Array:
    n_states, n_actions = mdp.shape
    if discount == 1:
        distances = mdp.compute_termination_distances(np.arange(n_actions) == policy[:, None])
        _check_termination(distances, "this policy")
    pairs = np.arange(n_states) * n_actions + policy
    transitions = mdp.transitions.array[pairs]
    rewards = mdp.rewards[pairs]
    # The transposed system is column diagonally dominant, so its LU factorization needs no row
    # exchanges. Those would add the rounding error of one state's large value to other states.
    if mdp.transitions.is_sparse:
        system = sp.csc_array(sp.eye_array(n_states) - discount * transitions.T)
        factorization: Any = splu(system, diag_pivot_thresh=0.5)
        return factorization.solve(rewards, "T")
    return lu_solve(lu_factor(np.eye(n_states) - discount * transitions.T), rewards, trans=1)
