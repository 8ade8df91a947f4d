"""Fuzzy ART, one sample at a time."""

import numpy as np


def fit_fuzzy_art(X, vigilance, alpha, rate):
    """Return the labels and the weights. Categories are tried by descending activation."""
    labels = []
    weights = np.empty((0, 2 * X.shape[1]))
    for row in np.c_[X, 1 - X]:
        overlaps = np.minimum(row, weights).sum(axis=1)
        order = np.argsort(-overlaps / (alpha + weights.sum(axis=1)), kind="stable")
        labels.append(
            next(
                (category for category in order if overlaps[category] / X.shape[1] >= vigilance),
                len(order),
            )
        )
        if labels[-1] == len(weights):
            weights = np.vstack([weights, row])
        else:
            weights[labels[-1]] += rate * (
                np.minimum(row, weights[labels[-1]]) - weights[labels[-1]]
            )
    return labels, weights
