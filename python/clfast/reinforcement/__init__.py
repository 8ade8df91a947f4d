"""Planning and learning in finite Markov decision processes."""

from clfast.reinforcement._gymnasium import environment_tables
from clfast.reinforcement._planning import Plan, policy_iteration, policy_values, value_iteration
from clfast.reinforcement._q_learning import QLearning

__all__ = [
    "Plan",
    "QLearning",
    "environment_tables",
    "policy_iteration",
    "policy_values",
    "value_iteration",
]
