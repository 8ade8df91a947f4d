"""Cross-validated estimates of per-class metrics and of the gain from unlabelled samples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clfast._text_classifier.calibration import Z_SCORE, HeldOutLogits

#: Precision and recall are shrunk towards a prior mean, with this pseudo-count.
PSEUDO_COUNT = 1


class ClassEstimate(NamedTuple):
    """The precision and recall of one class on new texts. NaN if none of its labels was tested."""

    precision: float
    recall: float


class Gain(NamedTuple):
    """A difference in accuracy, and a 90% interval for it."""

    gain: float
    low: float
    high: float


def estimate_classes(held_out: HeldOutLogits) -> NDArray[np.float64]:
    """Return the precision and the recall, in a matrix with a row for each class."""
    priors = held_out.priors.fractions
    n_correct = np.bincount(held_out.codes, held_out.is_correct, len(priors))
    accuracy = np.average(held_out.is_correct, weights=held_out.sample_weights)
    # A class with fewer labels than the others is expected to have lower recall.
    relative_counts = np.minimum(held_out.test_counts / held_out.test_counts.mean(), 1)
    pseudo_correct = PSEUDO_COUNT * accuracy * np.sqrt(relative_counts)
    recalls = (n_correct + pseudo_correct) / (held_out.test_counts + PSEUDO_COUNT)
    # A few labels of other classes cannot resolve a false positive rate of 1%, but the pool gives
    # each class's prediction rate. The two counts are pooled.
    predicted = held_out.labelled.argmax(axis=1)
    weights = held_out.sample_weights
    predicted_counts = np.bincount(predicted, weights, len(priors))
    predicted_counts += np.bincount(held_out.unlabelled.argmax(axis=1), minlength=len(priors))
    predicted_rates = (predicted_counts + 1) / (predicted_counts.sum() + 1 / priors)
    precisions = np.minimum(priors * recalls / predicted_rates, 1)
    n_predicted = np.bincount(predicted, minlength=len(priors))
    precisions = (n_predicted * precisions + pseudo_correct) / (n_predicted + PSEUDO_COUNT)
    estimates = np.column_stack([precisions, recalls])
    estimates[held_out.test_counts == 0] = np.nan
    return estimates


def estimate_gain(held_out: HeldOutLogits, baseline_predictions: NDArray[np.intp]) -> Gain:
    """Return the paired difference from the accuracy of `baseline_predictions`."""
    differences = held_out.is_correct.astype(float) - (baseline_predictions == held_out.codes)
    weights = held_out.sample_weights
    gain = float(np.average(differences, weights=weights))
    # One pseudo-observation gives the interval a nonzero width if all predictions agree.
    variance = (np.sum(weights * (differences - gain) ** 2) + 1) / weights.sum() ** 2
    half_width = Z_SCORE * float(np.sqrt(variance))
    return Gain(gain, max(gain - half_width, -1.0), min(gain + half_width, 1.0))
