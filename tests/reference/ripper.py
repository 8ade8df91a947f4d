"""The application of a rule list."""

import operator

import numpy as np

from tests.reference.linear import to_dense
from tests.reference.naive_bayes import compute_class_memberships


def find_first_rules(model, X):
    operators = {"<=": operator.le, ">=": operator.ge, "=": operator.eq}
    return np.array(
        [
            next(
                index
                for index, rule in enumerate([*model.rules_, []])
                if all(operators[symbol](row[column], value) for column, symbol, value in rule)
            )
            for row in to_dense(X)
        ]
    )


def predict_rule_list(model, X, y, sample_weight=None):
    rule_indices = find_first_rules(model, X)
    votes = (rule_indices[:, None] == rule_indices) @ compute_class_memberships(
        model, y, sample_weight
    ).T
    return votes / votes.sum(axis=1, keepdims=True)
