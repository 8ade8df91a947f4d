"""Naive Bayes for counts. Each function fits to `X`, and returns its probabilities."""

import numpy as np
from scipy.special import softmax

from tests.reference.linear import to_dense


def _compute_memberships(y, sample_weight):
    return (y[:, None] == np.unique(y)) * (1.0 if sample_weight is None else sample_weight[:, None])


def _compute_log_frequencies(counts):
    return np.log(counts / counts.sum(axis=0))


def predict_multinomial(model, X, y, sample_weight=None):
    memberships = _compute_memberships(y, sample_weight)
    log_prior = _compute_log_frequencies(memberships.sum(axis=0)) if model.fit_prior else 0
    return softmax(
        X @ _compute_log_frequencies(X.T @ memberships + model.alpha) + log_prior, axis=1
    )


def predict_complement(model, X, y, sample_weight=None):
    counts = X.T @ _compute_memberships(y, sample_weight)
    log_frequencies = _compute_log_frequencies(
        counts.sum(axis=1, keepdims=True) - counts + model.alpha
    )
    return softmax(
        X @ (log_frequencies / log_frequencies.sum(axis=0) if model.norm else -log_frequencies),
        axis=1,
    )


def compute_class_memberships(model, y, sample_weight):
    return (y == model.classes_[:, None]) * (1.0 if sample_weight is None else sample_weight)


def predict_gaussian(model, X, y, sample_weight=None):
    X = to_dense(X)
    memberships = compute_class_memberships(model, y, sample_weight)
    joint = []

    def compute_variance(weights):
        return np.average((X - np.average(X, 0, weights)) ** 2, 0, weights)

    for class_weights in memberships:
        variances = (
            compute_variance(class_weights)
            + model.var_smoothing * compute_variance(memberships.sum(axis=0)).max()
            + 1e-100
        )
        deviances = (X - np.average(X, 0, class_weights)) ** 2 / variances + np.log(variances)
        joint.append(np.log(class_weights.sum()) - deviances.sum(axis=1) / 2)
    return softmax(joint, axis=0).T


def predict_bernoulli(model, X, y, sample_weight=None):
    is_present = to_dense(X) > model.binarize
    memberships = compute_class_memberships(model, y, sample_weight)
    totals = memberships.sum(axis=1)
    probabilities = (memberships @ is_present + model.alpha) / (totals[:, None] + 2 * model.alpha)
    return softmax(
        is_present @ np.log(probabilities).T
        + ~is_present @ np.log1p(-probabilities).T
        + np.log(totals),
        1,
    )
