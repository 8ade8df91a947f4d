"""Active learning over a pool."""

from collections.abc import Callable, Hashable, Iterable
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import get_tags

from clfast._base import compute_accuracy, draw_seed
from clfast._meta.partial_labels import (
    PartialLabels,
    SemiSupervised,
    as_semi_supervised,
    fit_partially_labelled,
)
from clfast._meta.subestimators import CLASSIFIER, list_estimators
from clfast._runtime import resolve_max_threads
from clfast._utils.docstrings import expand_docstrings
from clfast._utils.indexing import stack_rows, take_rows
from clfast._utils.labels import encode_labels, list_markers
from clfast._utils.param_validation import (
    CALLABLE,
    N_JOBS,
    NONE,
    RANDOM_STATE,
    InstanceOf,
    IntegerRange,
    OneOf,
)
from clfast._utils.typing import (
    FloatArray,
    InputLike,
    LabelArray,
    LabelsLike,
    MarkersLike,
    RandomStateLike,
)
from clfast.active._pool import SamplePool
from clfast.active._strategies import BY_NAME, QueryGeneration, RandomSampling, Strategy
from clfast.text import TfidfVectorizer

STRATEGY = OneOf(*BY_NAME) | InstanceOf(Strategy, "a Strategy")
ESTIMATOR = NONE | CLASSIFIER | InstanceOf(SemiSupervised, "a SemiSupervised")


@expand_docstrings
class ActiveLearner:
    """Pool-based active learning with any classifier.

    Until two classes have a label, every strategy queries diverse samples.

    Parameters
    ----------
    pool : {array-like, sparse matrix} of shape (n_samples, n_features) or list of str
        The samples to select from.
    estimator : classifier or None, default=None
        For a committee strategy, the base estimator, by default C4.5. For the others the default is
        `LogisticRegression(C=10)` on sparse data and texts, and otherwise `DecorateClassifier`.
    strategy : Strategy or str, default="uncertainty"
        "random", "uncertainty", "committee", "bagging", "boosting", "decorate" or "generation".
    y : array-like of shape (n_samples,) or None, default=None
        The initial labels, with None for unlabelled samples.
    %(unlabelled)s
    %(random_state)s
    %(n_jobs)s

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,), dtype=object
        The label of each pool sample, or None.
    %(classes_)s
    model_ : classifier
        The classifier, fitted to all labels so far.

    Examples
    --------
    >>> from clfast.active import ActiveLearner, SimulatedOracle
    >>> from clfast.linear_model import LogisticRegression
    >>> X = [[0.0], [0.2], [0.4], [4.0], [4.2], [4.4]]
    >>> oracle = SimulatedOracle(X, ["a", "a", "a", "b", "b", "b"])
    >>> learner = ActiveLearner(X, LogisticRegression(), random_state=0).run(oracle, 4)
    >>> learner.predict([[0.1], [4.1]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        pool: InputLike,
        estimator: Any = None,
        strategy: Strategy | str = "uncertainty",
        *,
        y: LabelsLike | None = None,
        unlabelled: MarkersLike = "auto",
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
    ) -> None:
        ESTIMATOR.check("estimator", estimator)
        STRATEGY.check("strategy", strategy)
        RANDOM_STATE.check("random_state", random_state)
        N_JOBS.check("n_jobs", n_jobs)
        self.strategy = BY_NAME[strategy]() if isinstance(strategy, str) else strategy
        self._pool = SamplePool(pool, resolve_max_threads(n_jobs))
        self._seed = draw_seed(random_state)
        if self._pool.has_texts and isinstance(self.strategy, QueryGeneration):
            raise ValueError("QueryGeneration cannot generate texts; vectorize the pool first")
        self.estimator = self._build_estimator(estimator)
        self._n_jobs = n_jobs
        n_rows = self._pool.n_rows
        #: The labels of the pool, followed by those of the extra samples.
        self._labels = PartialLabels.from_y([None] * n_rows if y is None else y, n_rows, unlabelled)
        # The few labels of one `teach` call cannot show whether a marker is ambiguous.
        self._unlabelled = list_markers(unlabelled)
        self._extra_samples: Any = None
        self._is_available = ~self._labels.labelled_mask
        self._queried_keys = {
            self._pool.compute_key(row) for row in np.flatnonzero(~self._is_available).tolist()
        }
        self._model: Any = None

    def query(self, n: int = 1) -> Any:
        """Select the next samples to label.

        No two are duplicates. A duplicate of a queried sample is selected only if no other remains.

        Parameters
        ----------
        n : int, default=1
            The maximum number of samples.

        Returns
        -------
        queries : ndarray of shape (n_queries,) or samples
            Pool indices, in descending order of acquisition score. With `QueryGeneration`, the
            synthetic samples themselves, in the container type of the pool.
        """
        IntegerRange(0).check("n", n)
        pool = self._pool
        is_available = self._is_available
        random = np.random.default_rng(
            [self._seed, len(self._queried_keys), int(is_available.sum())]
        )
        generates_samples = isinstance(self.strategy, QueryGeneration)
        if len(self.classes_) < 2:
            order: Iterable[int] = pool.iter_diverse_indices(
                is_available, np.flatnonzero(~is_available), random
            )
        else:
            candidates = np.flatnonzero(is_available)
            if isinstance(self.strategy, QueryGeneration):
                pool = pool.generate_samples(
                    max(self.strategy.n_candidates, n), int(random.integers(2**63))
                )
                candidates = np.arange(pool.n_rows)
            order = self._rank_candidates(pool, random.permutation(candidates))
        selected = self._select_distinct(pool, order, n)
        return take_rows(pool.rows, selected) if generates_samples else selected

    def teach(self, rows: Any, labels: LabelsLike) -> Self:
        """Add labels, replacing any that the samples had.

        Parameters
        ----------
        rows : array-like of int or samples
            Pool indices, or new samples in the container type of the pool.
        labels : array-like of shape (n_rows,)
            Their labels. None skips a sample, which is not queried again.

        Returns
        -------
        self : ActiveLearner
            The learner.
        """
        if np.ndim(rows) == 0 and np.asarray(labels, object).ndim == 0:
            rows = [rows]
            labels = [labels]
        all_labels = self._labels.labels.copy()
        extra_samples = self._extra_samples
        if (indices := self._to_indices(rows)) is not None:
            all_labels[indices] = PartialLabels.from_y(
                labels, len(indices), self._unlabelled
            ).labels
            keys = map(self._pool.compute_key, indices)
        else:
            new_pool = self._pool.validate_like(rows)
            all_labels = np.concatenate(
                [all_labels, PartialLabels.from_y(labels, new_pool.n_rows, self._unlabelled).labels]
            )
            extra_samples = (
                new_pool.rows if extra_samples is None else stack_rows(extra_samples, new_pool.rows)
            )
            indices = np.arange(0)
            keys = map(new_pool.compute_key, range(new_pool.n_rows))
        partial_labels = PartialLabels(all_labels, self._labels.declared_classes)
        # Reject labels of a different type than the earlier ones before any state changes.
        encode_labels([*(partial_labels.declared_classes or ()), *dict.fromkeys(all_labels)], None)
        self._labels = partial_labels
        self._extra_samples = extra_samples
        self._model = None
        self._is_available[indices] = False
        self._queried_keys.update(keys)
        return self

    def run(self, oracle: Callable[[Any], Any], n_queries: int, batch_size: int = 1) -> Self:
        """Alternate between `query` and `teach`, until the budget or the pool is exhausted.

        Parameters
        ----------
        oracle : callable
            Takes the result of `query`, and returns the labels.
        n_queries : int
            The total number of samples to query.
        batch_size : int, default=1
            The number of samples between two fits.

        Returns
        -------
        self : ActiveLearner
            The learner.
        """
        CALLABLE.check("oracle", oracle)
        IntegerRange(0).check("n_queries", n_queries)
        IntegerRange(1).check("batch_size", batch_size)
        while n_queries and (rows := self.query(min(batch_size, n_queries))).shape[0]:
            self.teach(rows, oracle(rows))
            n_queries -= rows.shape[0]
        return self

    @property
    def labels_(self) -> NDArray[np.object_]:
        return self._labels.labels[: self._pool.n_rows].copy()

    @property
    def classes_(self) -> LabelArray:
        return encode_labels(list(dict.fromkeys(self._labels.labels)), None).classes

    @property
    def model_(self) -> Any:
        if self._model is None:
            if not (n_labels := int(self._labels.labelled_mask.sum())):
                raise NotFittedError("no row has a label yet; call query, and then teach")
            rows = self._pool.rows
            rows = rows if self._extra_samples is None else stack_rows(rows, self._extra_samples)
            seed = int(np.random.default_rng([self._seed, n_labels]).integers(2**31))
            self._model = fit_partially_labelled(
                self.estimator, rows, self._labels, seed, self._n_jobs
            )
        return self._model

    def predict(self, X: InputLike) -> LabelArray:
        """Predict the most probable class of each sample.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features) or list of str
            Samples of the same type as the pool.

        Returns
        -------
        %(y_pred)s
        """
        return self.model_.predict(X)

    def predict_proba(self, X: InputLike) -> FloatArray:
        """Predict class probabilities.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features) or list of str
            Samples of the same type as the pool.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The columns are in the order of `model_.classes_`.
        """
        return self.model_.predict_proba(X)

    def score(self, X: InputLike, y: LabelsLike) -> float:
        """Compute the accuracy on the labelled samples.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features) or list of str
            Samples of the same type as the pool.
        %(y)s

        Returns
        -------
        accuracy : float
            The fraction of correct predictions.
        """
        return compute_accuracy(y, self.predict(X))

    def _build_estimator(self, estimator: Any) -> Any:
        def apply_strategy(base: Any) -> Any:
            learner = self.strategy.learner(base, is_sparse=self._pool.is_sparse)
            if learner is not base and as_semi_supervised(base):
                raise ValueError(
                    "the members of a committee cannot be semi-supervised, but the estimator "
                    f"has type {type(base).__name__}"
                )
            return learner

        if self._pool.has_texts and isinstance(estimator, Pipeline):
            *steps, (name, final) = estimator.steps
            return Pipeline([*steps, (name, apply_strategy(final))])
        if self._pool.has_texts and not _accepts_texts(estimator):
            return make_pipeline(TfidfVectorizer(sublinear_tf=True), apply_strategy(estimator))
        return apply_strategy(estimator)

    def _rank_candidates(self, pool: SamplePool, candidates: NDArray[np.intp]) -> Iterable[int]:
        """Ties stay in the order of `candidates`, which is random."""
        if isinstance(self.strategy, RandomSampling) or not len(candidates):
            return candidates
        scores = np.asarray(
            self.strategy.worth(self.model_, take_rows(pool.rows, candidates)), np.float64
        )
        if scores.shape != candidates.shape or np.isnan(scores).any():
            raise ValueError(
                f"{self.strategy!r} must give one number for each row, and no NaN; it "
                f"returned shape {scores.shape} for {len(candidates)} rows, with "
                f"{np.isnan(scores).sum()} NaN"
            )
        return candidates[np.argsort(-scores.round(12), kind="stable")]

    def _select_distinct(self, pool: SamplePool, order: Iterable[int], n: int) -> NDArray[np.intp]:
        unqueried: dict[Hashable, int] = {}
        queried: dict[Hashable, int] = {}
        for row in order if n else ():
            key = pool.compute_key(row)
            (queried if key in self._queried_keys else unqueried).setdefault(key, row)
            if len(unqueried) == n:
                break
        return np.fromiter(chain(unqueried.values(), queried.values()), np.intp)[:n]

    def _to_indices(self, rows: Any) -> NDArray[np.intp] | None:
        """Return None if `rows` are samples and not indices."""
        if np.ndim(rows) != 1 or (len(rows) and isinstance(next(iter(rows)), str)):
            return None
        indices = np.asarray(rows)
        n_rows = self._pool.n_rows
        if len(indices) and not (
            indices.dtype.kind in "iu" and indices.min() >= 0 and indices.max() < n_rows
        ):
            raise ValueError(
                f"rows is {indices!r}; it must contain positions from 0 to {n_rows - 1}"
            )
        return indices.astype(np.intp)


def _accepts_texts(estimator: Any) -> bool:
    if estimator is None or isinstance(estimator, SemiSupervised):
        return estimator is not None
    tagged = [part for part in list_estimators(estimator) if hasattr(part, "__sklearn_tags__")]
    return any(get_tags(part).input_tags.string for part in tagged)
