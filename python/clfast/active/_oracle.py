"""An oracle for experiments on labelled data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clfast._base import draw_seed
from clfast._meta.partial_labels import PartialLabels, fit_partially_labelled
from clfast._meta.subestimators import CLASSIFIER
from clfast._utils.docstrings import expand_docstrings
from clfast._utils.indexing import as_indexable
from clfast._utils.param_validation import NONE, RANDOM_STATE, RealRange
from clfast._utils.typing import (
    ClassifierLike,
    InputLike,
    LabelsLike,
    RandomStateLike,
)
from clfast.ensemble import RandomForestClassifier


@expand_docstrings
class SimulatedOracle:
    """Oracle for `ActiveLearner.run` that answers with the true labels of a pool.

    Call it with pool indices, or with synthetic samples, to get an array of labels.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features) or list of str
        The pool.
    %(y)s
    teacher : classifier or None, default=None
        Labels synthetic samples, after a fit to all of `X`. None is a `RandomForestClassifier`.
    noise : float, default=0.0
        The probability that an answer is replaced by another class.
    random_state : int, RandomState instance or None, default=0
        Seed of the random number generator.

    Attributes
    ----------
    n_queries_ : int
        The number of samples that were queried.
    """

    def __init__(
        self,
        X: InputLike,
        y: LabelsLike,
        *,
        teacher: ClassifierLike | None = None,
        noise: float = 0.0,
        random_state: RandomStateLike = 0,
    ) -> None:
        (NONE | CLASSIFIER).check("teacher", teacher)
        RealRange(0, 1).check("noise", noise)
        RANDOM_STATE.check("random_state", random_state)
        self._samples = as_indexable(X)
        self._labels = PartialLabels.from_y(y, self._samples.shape[0])
        self._classes = self._labels.encode().require_two_classes().classes.tolist()
        self._teacher = RandomForestClassifier() if teacher is None else teacher
        self._model: Any = None
        self._noise = noise
        self._seed = draw_seed(random_state)
        self._random = np.random.default_rng(self._seed)
        self.n_queries_ = 0

    def __call__(self, rows: Any) -> NDArray[np.object_]:
        if np.ndim(rows) == 1:
            labels = self._labels.labels[np.asarray(rows, np.intp)]
        else:
            if self._model is None:
                self._model = fit_partially_labelled(
                    self._teacher, self._samples, self._labels, self._seed
                )
            labels = self._model.predict(rows).astype(object)
        for index in np.flatnonzero(self._random.random(len(labels)) < self._noise):
            other_classes = [label for label in self._classes if label != labels[index]]
            labels[index] = (
                None
                if labels[index] is None
                else other_classes[self._random.integers(len(other_classes))]
            )
        self.n_queries_ += len(labels)
        return labels
