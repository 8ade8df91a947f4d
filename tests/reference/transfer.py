"""Transfer learning, by an independent fit or by the optimality conditions."""

import numpy as np
from scipy.special import softmax

from tests.reference.linear import compute_scores, predict_logistic, to_dense


def _to_probabilities(scores):
    return softmax(np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores, axis=1)


def compute_residuals(model, X, y):
    """Return the one-hot labels minus the probabilities, for each output of a linear `model`."""
    residuals = (y[:, None] == model.classes_) - _to_probabilities(compute_scores(model, X))
    return residuals[:, -len(model.coef_) :]


def predict_corpus_mixing(model, X, y, X_source, y_source):
    weights = np.repeat([model.target_weight_, 1], [len(y), len(y_source)])
    X_mixed = np.vstack([to_dense(X), to_dense(X_source)])
    return predict_logistic(X_mixed, np.concatenate([y, y_source]), X, C=1, sample_weight=weights)


def predict_without_source(model, X, y):
    return predict_logistic(X, y, X, C=model.target_weight)


def predict_multitask(model, X, y, task):
    """The shared weights are `C Xᵀ residuals` over all samples; a task adds its own term."""
    X = to_dense(X)
    shared_weights = 0
    for name, member in {None: model.shared_, **model.estimators_}.items():
        in_task = np.array(task) == name
        if in_task.any():
            weights = model.C * compute_residuals(member, X[in_task], y[in_task]).T @ X[in_task]
            shared_weights += weights
            if name is not None:
                np.testing.assert_allclose(
                    member.coef_ - model.shared_.coef_, weights / model.coupling, atol=1e-6
                )
    return _to_probabilities(X @ shared_weights.T + model.shared_.intercept_)
