"""Runs the EM and ridge kernels, over samples in memory or over a stream."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._text_classifier.config import EmSettings, RidgeSettings
from clfast._utils.arrays import as_c_contiguous
from clfast._utils.typing import (
    FloatArray,
)
from clfast._utils.validation import Features

#: The code of a sample without a label.
UNLABELLED = -1
#: The code of a sample that must have no effect on a fit.
EXCLUDED = -2

type Codes = NDArray[np.int64]


class Linear(NamedTuple):
    """`weights` has a row for each feature and a column for each class."""

    weights: FloatArray
    bias: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Batch:
    """A float32 matrix with its transpose."""

    features: Features
    transpose: Features

    @classmethod
    def from_matrix(cls, matrix: Any, context: _core.CallContext) -> Batch:
        return cls(Features.from_array(matrix, context), Features.from_array(matrix.T, context))

    @property
    def matrix(self) -> _core.Matrix:
        return self.features.matrix

    @property
    def transposed_matrix(self) -> _core.Matrix:
        return self.transpose.matrix


#: Each call is one pass over all samples.
type BatchSource = Callable[[], Iterable[tuple[Batch, Codes]]]


@dataclass(frozen=True, eq=False)
class BalanceSettings:
    """With `damping` below 1, confident scores can override `priors`."""

    priors: NDArray[np.float64]
    damping: float = 0.8
    n_iterations: int = 20


def balance_scores(
    scores: FloatArray, codes: Codes, settings: BalanceSettings, context: _core.CallContext
) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """Return responsibilities whose means are near the priors, and the corresponding offsets."""
    result = _core.balance_scores(context, as_c_contiguous(scores, np.float32), codes, settings)
    return result.responsibilities, result.offsets


def fit_em(
    sample: Batch,
    codes: Codes,
    responsibilities: NDArray[np.float32],
    priors: NDArray[np.float64],
    settings: EmSettings,
    context: _core.CallContext,
    stream: BatchSource | None = None,
) -> _core.BalancedEm:
    """Run EM from `responsibilities`, on `sample` and then on `stream`. `sample` sets the bias."""
    em = _core.BalancedEm(sample.features.n_columns, len(priors), settings.smoothing)
    n_stream_iterations = settings.n_stream_iterations if stream else 0
    for iteration in range(settings.n_iterations + n_stream_iterations):
        if stream and iteration >= settings.n_iterations:
            for batch, batch_codes in stream():
                expected = em.compute_responsibilities(context, batch, batch_codes, None)
                em.add_counts(context, batch, expected)
        else:
            em.add_counts(context, sample, responsibilities)
        em.update_weights(context)
        responsibilities = em.compute_responsibilities(
            context, sample, codes, BalanceSettings(priors)
        )
    return em


def fit_ridge(
    sample: Batch,
    codes: Codes,
    compute_targets: Callable[[Batch, Codes], NDArray[np.float32]],
    settings: RidgeSettings,
    context: _core.CallContext,
    stream: BatchSource | None = None,
) -> Linear:
    """Regress the targets on `stream`, or else on `sample`. The bias is their mean in `sample`."""
    sample_targets = compute_targets(sample, codes)
    mean = sample_targets[codes != EXCLUDED].mean(axis=0, dtype=np.float64)
    solver = _core.RidgeSolver(sample.features.n_columns, len(mean), settings.penalty)
    read_batches = stream or (lambda: [(sample, codes)])
    for batch, batch_codes in read_batches():
        targets = sample_targets if batch is sample else compute_targets(batch, batch_codes)
        centered = targets - mean.astype(np.float32)
        centered[batch_codes == EXCLUDED] = 0
        solver.add_targets(context, batch, centered)
    solver.solve(context, read_batches, settings.n_steps)
    return Linear(solver.get_weights(), mean)


def compute_deviation(scores: FloatArray) -> float:
    """Return the RMS distance of a score from its row's mean, with a floor that limits noise."""
    centered = scores - scores.mean(axis=1, keepdims=True)
    return max(float(np.sqrt(np.mean(centered**2, dtype=np.float64))), 1e-3)


def standardize_scores(scores: FloatArray) -> NDArray[np.float32]:
    """Return `scores` with row means of zero and a deviation of one."""
    centered = (scores - scores.mean(axis=1, keepdims=True)).astype(np.float32)
    return centered / np.float32(compute_deviation(centered))
