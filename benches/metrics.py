"""Timing and quality metrics that several benchmarks use."""

import time
from collections.abc import Iterable
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from benches.libraries import Model

_MIN_TOTAL_SECONDS = 0.2


def measure_fit_seconds(model: Model, *data: object) -> float:
    """Repeat `model.fit(*data)` for `_MIN_TOTAL_SECONDS` and return the minimum duration."""
    durations: list[float] = []
    while sum(durations) < _MIN_TOTAL_SECONDS:
        start_time = time.perf_counter()
        model.fit(*data)
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def round_significant(value: float, n_digits: int) -> float:
    return float(f"{value:.{n_digits}g}")


def compute_accuracy(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    return float(np.mean(np.asarray(y_pred) == y_true))


def compute_tag_accuracy(
    true_tags: Iterable[Iterable[object]], predicted_tags: Iterable[Iterable[object]]
) -> float:
    """Return the accuracy over all words. Both arguments have one tag sequence per sentence."""
    pairs = list(zip(chain(*true_tags), chain(*predicted_tags), strict=True))
    return sum(true_tag == predicted_tag for true_tag, predicted_tag in pairs) / len(pairs)
