"""Standardizes the components, and fits their weights."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._text_classifier.components import Component, Problem
from clfast._text_classifier.config import CombinationPrior
from clfast._text_classifier.scorer import Samples, Scorer, add_scorers
from clfast._text_classifier.solvers import (
    Codes,
    compute_deviation,
)
from clfast._text_classifier.training_data import TrainingData
from clfast._utils.typing import (
    FloatArray,
)

#: A pool represents new texts if it has this many unlabelled samples for each class.
MIN_UNLABELLED_PER_CLASS = 5
#: With fewer held-out unlabelled samples, the weights are fitted to the labelled ones alone.
MIN_HELD_OUT_UNLABELLED = 50
#: The prior never allows a weight of zero, so a model of the pool is dropped below this fraction.
MIN_POOL_WEIGHT = 0.06


def is_mostly_unlabelled(data: TrainingData) -> bool:
    """Return whether the pool's scores are like those of new texts, and can set the offsets."""
    n_unlabelled = int((data.codes < 0).sum())
    min_unlabelled = max(len(data.codes) / 2, MIN_UNLABELLED_PER_CLASS * data.n_classes)
    return data.supervision.labels.has_every_class and n_unlabelled >= min_unlabelled


@dataclass(frozen=True, eq=False)
class FittedComponents:
    """Scorers, and the standardization that makes their scores comparable across folds."""

    scorers: list[Scorer]
    #: Of shape (n_components, n_classes).
    means: NDArray[np.float64]
    deviations: NDArray[np.float64]

    @classmethod
    def fit(
        cls, components: list[Component], problem: Problem, context: _core.CallContext
    ) -> FittedComponents:
        scorers = [component.fit(problem, context) for component in components]
        means = np.zeros((len(scorers), problem.data.n_classes))
        deviations = np.ones(len(scorers))
        for index, scorer in enumerate(scorers):
            scores = scorer.score(problem.data.reference, context)
            if is_mostly_unlabelled(problem.data):
                means[index] = scores.mean(axis=0)
            deviations[index] = compute_deviation(scores - means[index])
        return cls(scorers, means, deviations)

    def score(self, samples: Samples, context: _core.CallContext) -> NDArray[np.float32]:
        """Return standardized scores of shape (n_samples, n_components, n_classes)."""
        scores = np.stack([scorer.score(samples, context) for scorer in self.scorers], axis=1)
        return ((scores - self.means) / self.deviations[:, None]).astype(np.float32)

    def get_mean_scores(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the offsets that undo the centering of the combined scores."""
        return ((weights / self.deviations)[:, None] * self.means).sum(axis=0)

    def combine(self, weights: NDArray[np.float64], offsets: NDArray[np.float64]) -> Scorer:
        """Return the scorer for `combine_scores` of the standardized scores, plus `offsets`."""
        terms = zip((weights / self.deviations).tolist(), self.scorers, strict=True)
        return add_scorers(terms, offsets - self.get_mean_scores(weights))


@dataclass(frozen=True, eq=False)
class OutOfFoldScores:
    """Standardized scores of held-out samples, of shape (n_samples, n_components, n_classes)."""

    labelled: NDArray[np.float32]
    indices: NDArray[np.intp]
    codes: Codes
    unlabelled: NDArray[np.float32]

    def select_components(self, mask: NDArray[np.bool_]) -> OutOfFoldScores:
        return replace(self, labelled=self.labelled[:, mask], unlabelled=self.unlabelled[:, mask])


def combine_scores(scores: NDArray[np.float32], weights: FloatArray) -> NDArray[np.float64]:
    """Return the weighted sum over the components, which are on axis 1."""
    return np.einsum("imc,m->ic", scores, weights)


def fit_weights(
    data: TrainingData,
    scores: OutOfFoldScores,
    components: list[Component],
    context: _core.CallContext,
) -> NDArray[np.float64]:
    """Return the maximum a posteriori weights, with which the combined scores are logits."""
    label_counts = data.label_counts
    uses_pool = is_mostly_unlabelled(data) and len(scores.unlabelled) >= MIN_HELD_OUT_UNLABELLED
    n_samples = len(data.codes) if uses_pool else label_counts.sum()
    combination = _core.fit_combination(
        context,
        labelled_scores=scores.labelled,
        codes=scores.codes.astype(np.uint32),
        pool_scores=scores.unlabelled if uses_pool else scores.unlabelled[:0],
        labelled_fractions=(label_counts / n_samples).tolist(),
        prior=CombinationPrior(
            median_weights=[component.prior.median for component in components],
            log_weight_stds=[component.prior.log_std for component in components],
        ),
    )
    weights = combination.weights
    uses_unlabelled = np.array([component.uses_unlabelled for component in components])
    return np.where(uses_unlabelled & (weights < MIN_POOL_WEIGHT * weights.sum()), 0, weights)
