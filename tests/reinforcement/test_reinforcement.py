import pickle
from itertools import product

import gymnasium
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import clfast
from clfast.reinforcement import (
    QLearning,
    environment_tables,
    policy_iteration,
    policy_values,
    value_iteration,
)

parametrize_planners = pytest.mark.parametrize("planner", [value_iteration, policy_iteration])
CONVERTERS = {
    "dense": lambda array: array,
    "sparse": lambda array: sp.csr_array(array.reshape(-1, len(array))),
    "sparse per action": lambda array: list(map(sp.coo_matrix, array.swapaxes(0, 1))),
}


def make_random_mdp(seed, n_states, n_actions, continuation_probability=1):
    rng = np.random.default_rng(seed)
    distributions = rng.dirichlet(np.full(n_states, 0.3), (n_states, n_actions))
    return continuation_probability * distributions, rng.normal(size=distributions.shape)


@parametrize_planners
@given(
    st.integers(0, 99),
    st.integers(1, 4),
    st.integers(1, 3),
    st.sampled_from([0, 0.5, 0.99, 1]),
    st.sampled_from(list(CONVERTERS)),
)
def test_plan_matches_exhaustive_policy_search(
    planner, seed, n_states, n_actions, discount, input_format
):
    transitions, rewards = make_random_mdp(seed, n_states, n_actions, 0.9 if discount == 1 else 1)
    expected_rewards = (transitions * rewards).sum(axis=2)
    states = np.arange(n_states)
    values_by_policy = {
        policy: np.linalg.solve(
            np.eye(n_states) - discount * transitions[states, policy],
            expected_rewards[states, policy],
        )
        for policy in product(range(n_actions), repeat=n_states)
    }
    optimal_values = np.max(list(values_by_policy.values()), axis=0)
    optimal_q_values = expected_rewards + discount * transitions @ optimal_values
    convert_table = CONVERTERS[input_format]
    for reward_table in (expected_rewards, convert_table(rewards)):
        plan = planner(convert_table(transitions), reward_table, discount)
        assert_allclose(plan.values, optimal_values, atol=2e-9, rtol=0)
        assert_allclose(values_by_policy[tuple(plan.policy)], optimal_values, atol=2e-9, rtol=0)
        assert_allclose(plan.q_values, optimal_q_values, atol=2e-9)


@parametrize_planners
@pytest.mark.parametrize(
    ("environment_id", "options", "state", "expected_value"),
    [
        ("FrozenLake-v1", {}, 0, 14 / 17),
        ("FrozenLake-v1", {"is_slippery": False}, 0, 1),
        ("CliffWalking-v1", {}, 36, -13),
    ],
)
def test_undiscounted_plan_is_optimal_and_terminates(
    planner, environment_id, options, state, expected_value
):
    transitions, rewards = environment_tables(gymnasium.make(environment_id, **options))
    plan = planner(transitions, rewards, 1)
    assert_allclose(plan.values[state], expected_value)
    assert_allclose(policy_values(transitions, rewards, 1, plan.policy), plan.values, atol=1e-9)


@parametrize_planners
def test_absorbing_goal_is_terminal_and_invalid_mdps_are_rejected(planner):
    transitions = np.eye(3)[[[0, 1], [0, 2], [2, 2]]]
    assert planner(transitions, [-1, -1, 0], 1).values.tolist() == [-2, -1, 0]
    for arguments, message in [
        ((transitions, [-1, -1, -1], 1), "no episode from state 0 can terminate"),
        ((2 * transitions, [0, 0, 0], 0.5), "sum to at most 1"),
        ((transitions.swapaxes(0, 1), [0, 0, 0], 0.5), r"be \(n_states, n_actions, n_states\)"),
        ((transitions, [0, 0], 0.5), r"rewards has the shape \(2,\)"),
        ((transitions, [0, 0, np.nan], 0.5), "must be finite"),
        ((transitions, [0, 0, 0], 1.5), "discount is 1.5"),
    ]:
        with pytest.raises(ValueError, match=message):
            planner(*arguments)


def test_q_learning_on_tables_converges_and_round_trips(tmp_path):
    transitions, rewards = make_random_mdp(0, 12, 3)
    model = QLearning(0.8, random_state=0).fit(transitions, rewards)
    plan = value_iteration(transitions, rewards, 0.8)
    assert_allclose(model.q_values_, plan.q_values, atol=0.05)
    assert_array_equal(model.predict(range(12)), plan.policy)
    clfast.save(model, tmp_path / "model")
    for copy in (
        clfast.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
        QLearning(0.8, random_state=0).fit(transitions, rewards),
    ):
        np.testing.assert_equal(copy._get_fitted_state(), model._get_fitted_state())
    with pytest.raises(ValueError, match=r"states contains 12; .* in \[0, 11\]"):
        model.predict(12)


@pytest.mark.parametrize("name", ["FrozenLake", "Taxi"])
@pytest.mark.slow
def test_q_learning_finds_optimal_policy(name):
    latest_id = max(env_id for env_id in gymnasium.registry if env_id.startswith(f"{name}-"))
    environment = gymnasium.make(latest_id)
    model = QLearning(random_state=0).fit(environment)
    transitions, rewards = environment_tables(environment)
    is_initial = environment.unwrapped.initial_state_distrib > 0
    assert_allclose(
        policy_values(transitions, rewards, 0.99, model.policy_)[is_initial],
        policy_iteration(transitions, rewards, 0.99).values[is_initial],
    )


class TruncatingEnvironment:
    """Has the states 10 to 12 and the actions -1 and 0, and truncates episodes after one step."""

    observation_space = gymnasium.spaces.Discrete(3, start=10)
    action_space = gymnasium.spaces.Discrete(2, start=-1)
    n_resets = 0

    def reset(self, seed):
        self.n_resets += 1
        self.state = 10 + self.n_resets % 2
        return self.state, {}

    def step(self, action):
        next_state = self.state - action
        is_goal = next_state == 12
        return next_state, is_goal, is_goal, True, {}


class FailingEnvironment(TruncatingEnvironment):
    def step(self, action):
        raise ZeroDivisionError


def test_q_learning_bootstraps_after_truncation_and_propagates_errors():
    model = QLearning(0.5, n_steps=200, learning_rate=1, random_state=0)
    model.fit(TruncatingEnvironment())
    assert model.q_values_[:2].tolist() == [[0.5, 0.25], [1, 0.5]]
    assert model.predict(10) == -1
    assert len(model.returns_) == 200
    with pytest.raises(ZeroDivisionError):
        model.fit(FailingEnvironment())
    with pytest.raises(TypeError, match="Discrete"):
        model.fit(gymnasium.make("CartPole-v1"))


@parametrize_planners
@pytest.mark.parametrize("convert_table", CONVERTERS.values())
@pytest.mark.parametrize("discount", [0.9, 1])
def test_large_cost_of_unreachable_state_does_not_affect_other_states(
    planner, convert_table, discount
):
    transitions, transition_rewards = make_random_mdp(0, 6, 3, continuation_probability=0.9)
    transitions[:5, :, 5] = 0
    rewards = transition_rewards[..., 0]
    rewards[5] = -1e15
    actual = planner(convert_table(transitions.copy()), rewards, discount)
    expected = planner(convert_table(transitions[:5, :, :5].copy()), rewards[:5], discount)
    assert_array_equal(actual.policy[:5], expected.policy)
    assert_allclose(actual.values[:5], expected.values, atol=1e-8)


@pytest.mark.parametrize("seed", range(10))
def test_q_learning_on_frozen_lake_is_optimal_for_each_seed(seed):
    transitions, rewards = environment_tables(gymnasium.make("FrozenLake-v1"))
    policy = QLearning(random_state=seed).fit(transitions, rewards).policy_
    optimal_value = policy_iteration(transitions, rewards, 0.99).values[0]
    assert_allclose(policy_values(transitions, rewards, 0.99, policy)[0], optimal_value)
