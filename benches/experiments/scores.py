"""Test-set scores and calibration metrics of a `TextClassifier`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import f1_score

from benches.markdown import format_percent
from benches.text_sets import TextDataset
from clfast import TextClassifier

N_CALIBRATION_BINS = 10
MIN_HIGH_CONFIDENCE = 0.9
CALIBRATION_HEADER = ["Accuracy", "Estimate", "Runs covered", "Calibration error"]


class Scores(NamedTuple):
    """The scores of one model on a test set."""

    accuracy: float
    macro_f1: float
    #: The model's accuracy estimate, the half-width of its interval, and 1 if that interval
    #: contains `accuracy`. All three are NaN if `estimate_` is None.
    estimate: float
    half_width: float
    coverage: float
    calibration_error: float
    #: The number of predictions with confidence >= `MIN_HIGH_CONFIDENCE`, and of correct ones.
    n_confident: float
    n_confident_correct: float


def get_seeds(dataset_name: str) -> range:
    """Return more seeds for TREC and MR, whose scores have a higher variance."""
    return range(10 if dataset_name in ("TREC", "MR") else 5)


def evaluate_model(model: TextClassifier, dataset: TextDataset) -> Scores:
    probabilities = model.predict_proba(dataset.test_texts)
    confidences = probabilities.max(axis=1)
    y_pred = model.classes_[probabilities.argmax(axis=1)]
    is_correct = y_pred == dataset.test_labels
    is_confident = confidences >= MIN_HIGH_CONFIDENCE
    accuracy = is_correct.mean()
    bin_indices = np.minimum(confidences * N_CALIBRATION_BINS, N_CALIBRATION_BINS - 1).astype(int)
    bin_errors = np.bincount(bin_indices, confidences - is_correct)
    estimate, lower_bound, upper_bound = model.estimate_ or [np.nan] * 3
    return Scores(
        accuracy=accuracy,
        macro_f1=f1_score(dataset.test_labels, y_pred, average="macro"),
        estimate=estimate,
        half_width=(upper_bound - lower_bound) / 2,
        coverage=float(lower_bound <= accuracy <= upper_bound) if model.estimate_ else np.nan,
        calibration_error=abs(bin_errors).sum() / len(is_correct),
        n_confident=float(is_confident.sum()),
        n_confident_correct=float(is_correct[is_confident].sum()),
    )


def average_scores(runs: Sequence[Scores]) -> Scores:
    """Return the mean of each field, ignoring NaN."""
    values = np.ma.masked_invalid(np.array(runs, float))
    return Scores(*values.mean(axis=0).filled(np.nan))


def format_calibration(runs: Sequence[Scores]) -> list[str]:
    """Return the columns of `CALIBRATION_HEADER`."""
    mean = average_scores(runs)
    has_estimate = not np.isnan(mean.estimate)
    interval = f"{format_percent(mean.estimate)} ± {format_percent(mean.half_width)}"
    return [
        format_percent(mean.accuracy),
        interval if has_estimate else "none",
        f"{mean.coverage:.0%}" if has_estimate else "",
        f"{mean.calibration_error:.3f}",
    ]
