"""Conversion of class scores (logits) to probabilities and class indices."""

import numpy as np
from numpy.typing import NDArray

from clfast._utils.typing import Float64Array


def log_softmax(scores: Float64Array) -> Float64Array:
    """Compute the log-softmax of each row. Equal infinite scores give equal results, not NaN."""
    max_magnitude = np.finfo(np.float64).max / 2
    shifted = scores.clip(-max_magnitude, max_magnitude)
    shifted -= shifted.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted


def softmax(scores: Float64Array) -> Float64Array:
    return np.exp(log_softmax(scores))


def smooth_probabilities(
    probabilities: Float64Array, smoothing: float, n_classes: int
) -> Float64Array:
    """Mix with the uniform distribution, which has the weight `smoothing`."""
    return (1 - smoothing) * probabilities + smoothing / n_classes if smoothing else probabilities


def expand_binary_scores(scores: Float64Array) -> Float64Array:
    """Prepend a zero column if `scores` has one column, the log-odds of the second class."""
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores


def predict_class_indices(scores: Float64Array) -> NDArray[np.intp]:
    """Return the argmax of each row, or for a single column, whether the score is positive."""
    return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)
