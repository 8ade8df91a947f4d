"""Linear functions of the feature spaces that the components are trained in."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._text_classifier.solvers import Linear
from clfast._utils.typing import (
    FloatArray,
)
from clfast._utils.validation import Features


class Space(Enum):
    """A matrix with a row for each sample."""

    #: The terms of the labelled texts, of every feature type.
    SUPERVISED = auto()
    #: The informative terms of the pool.
    POOL = auto()
    ENCODER = auto()


@dataclass(frozen=True, eq=False)
class Samples:
    """The feature matrix of a batch for each `Space`, and a source model's logits for it."""

    features: Mapping[Space, Features]
    source_logits: NDArray[np.float64] | None


@dataclass(frozen=True, eq=False)
class Scorer:
    """A linear scoring function: a fitted component, or a weighted sum of components."""

    weights: Mapping[Space, NDArray[Any]]
    bias: NDArray[np.float64]
    #: The factor of the source model's logits.
    source_weight: float = 0.0

    @classmethod
    def from_linear(cls, space: Space, model: Linear) -> Scorer:
        return cls({space: model.weights}, model.bias)

    def score(self, samples: Samples, context: _core.CallContext) -> NDArray[np.float64]:
        """Return scores of shape (n_samples, n_classes), with row means of zero."""
        scores = self.bias + sum(
            samples.features[space].matmul(weights, 0, context)
            for space, weights in self.weights.items()
        )
        if samples.source_logits is not None:
            scores += self.source_weight * samples.source_logits
        return scores - scores.mean(axis=1, keepdims=True)


def add_scorers(terms: Iterable[tuple[float, Scorer]], bias: NDArray[np.float64]) -> Scorer:
    """Return the sum of `bias` and each scorer times its factor."""
    weights: dict[Space, FloatArray] = {}
    source_weight = 0.0
    for factor, scorer in terms:
        for space, matrix in scorer.weights.items():
            weights[space] = weights.get(space, 0) + np.float32(factor) * matrix.astype(np.float32)
        bias = bias + factor * scorer.bias
        source_weight += factor * scorer.source_weight
    return Scorer(weights, bias, source_weight)
