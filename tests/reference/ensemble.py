"""The ensembles, recomputed from the samples that their members drew."""

import numpy as np
from scipy.special import softmax

from tests.reference.linear import to_dense
from tests.reference.tree import C45, argmax_with_tolerance, predict_forest_tree


def predict_bagging(model, X, y, sample_weight=None):
    X = to_dense(X)
    k = len(model.classes_)
    member_probabilities = []
    for rows, columns in zip(model.estimators_samples_, model.estimators_features_, strict=True):
        weights = None if model.bootstrap or sample_weight is None else sample_weight[rows]
        member_probabilities.append(
            C45(X[rows][:, columns], y[rows], k, weights).probabilities(X[:, columns])
        )
    return np.mean(member_probabilities, axis=0)


def predict_forest(model, X, y, sample_weight=None, n_values=None):
    member_probabilities = []
    for member, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        weights = np.bincount(rows, minlength=len(y)).astype(float)
        if not model.bootstrap and sample_weight is not None:
            weights *= sample_weight
        member_probabilities.append(
            predict_forest_tree(member.tree_, X, y, weights, model, n_values)
        )
    return np.mean(member_probabilities, axis=0)


def predict_boosting(model, X, y, sample_weight=None):
    k = len(model.classes_)
    votes = []
    first_probabilities = None
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    for _ in range(model.n_estimators):
        weights = weights / weights.mean()
        probabilities = C45(X, y, k, weights).probabilities(X)
        first_probabilities = probabilities if first_probabilities is None else first_probabilities
        predictions = argmax_with_tolerance(probabilities)
        error = np.average(predictions != y, weights=weights)
        if not 1e-6 < error < 0.5 - 1e-6:
            break
        votes.append(np.log((1 - error) / error) * np.eye(k)[predictions])
        weights = np.where(predictions != y, weights * (1 - error) / error, weights)
    return first_probabilities if len(votes) < 2 else softmax(sum(votes), axis=1)


def predict_decorate(model, X, y, sample_weight=None):
    """The first member is C4.5 on `X`, and no later one may increase the training error."""
    member_probabilities = [C45(X, y, len(model.classes_), sample_weight).probabilities(X)]
    member_probabilities += [member.predict_proba(X) for member in model.estimators_[1:]]
    means = (
        np.cumsum(member_probabilities, axis=0)
        / np.arange(1, len(member_probabilities) + 1)[:, None, None]
    )
    errors = np.average(argmax_with_tolerance(means) != y, axis=1, weights=sample_weight)
    assert (np.diff(errors) < 1e-12).all()
    return means[-1]
