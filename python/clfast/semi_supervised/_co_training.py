"""Co-training on several feature subsets (views)."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from clfast._base import draw_seed, rollback_on_error
from clfast._meta.subestimators import predict_aligned_proba
from clfast._utils.indexing import get_result_dtype, take_columns, take_rows
from clfast._utils.labels import compute_class_prior
from clfast._utils.param_validation import NONE, RANDOM_STATE, STRING, IntegerRange, ListOf, Rule
from clfast._utils.progress import open_progress_bar
from clfast._utils.softmax import softmax
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    ClassifierLike,
    Float64Array,
    FloatDType,
    Indexable,
    InputLike,
    LabelsLike,
    MatrixLike,
    RandomStateLike,
    StateDict,
)
from clfast.naive_bayes import MultinomialNB
from clfast.semi_supervised._pseudo_labels import (
    PseudoLabelClassifier,
    compute_clipped_log,
    select_balanced_labels,
)


class CoTrainingClassifier(PseudoLabelClassifier):
    """Classifiers on different feature subsets that share pseudo-labels (Blum and Mitchell, 1998).

    Each subset, or view, should be sufficient to predict the class. The predicted probabilities
    are the normalized product of those of the views.

    Parameters
    ----------
    estimator : classifier or None, default=None
        Base classifier, which must implement `predict_proba`. None uses
        `MultinomialNB(alpha=0.1)`.
    views : int or list of lists, default=2
        Indices or names of the features in each view. An int partitions the features at random
        into that many views.
    max_iter : int, default=30
        Maximum number of iterations. In each, every view pseudo-labels the samples that it
        predicts most confidently, with class quotas in proportion to `class_shares`.
    batch_size : int or None, default=None
        Number of samples that a view labels per iteration, with at least one for each class. None
        selects the size at which `max_iter` iterations label half of the unlabelled samples.
    pool_size : int or None, default=None
        Size of the random pool of unlabelled samples from which a view selects. The pool is
        replenished after each selection. None uses all unlabelled samples.
    class_shares : dict or None, default=None
        Prior probability of each class. None uses the class frequencies of the labelled samples.
    %(unlabelled)s
    %(random_state)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(classes_)s
    estimators_ : list of classifiers
        Fitted classifier of each view.
    views_ : list of ndarray
        Feature indices of each view.
    %(transduction_)s
    %(labeled_iter_)s
    n_iter_ : int
        Number of iterations.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.semi_supervised import CoTrainingClassifier
    >>> X = [[3, 0, 2, 0], [0, 3, 0, 2], [2, 1, 3, 0], [0, 2, 1, 3]]
    >>> model = CoTrainingClassifier(views=[[0, 1], [2, 3]], random_state=0)
    >>> model.fit(X, [0, 1, -1, -1]).transduction_
    array([0, 1, 0, 1])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = PseudoLabelClassifier._parameter_rules | {
        "views": IntegerRange(2) | ListOf(ListOf(IntegerRange(0)) | ListOf(STRING), min_length=2),
        "max_iter": IntegerRange(0),
        "batch_size": NONE | IntegerRange(1),
        "pool_size": NONE | IntegerRange(1),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        estimator: ClassifierLike | None = None,
        views: int | Sequence[Sequence[int | str]] = 2,
        *,
        max_iter: int = 30,
        batch_size: int | None = None,
        pool_size: int | None = None,
        class_shares: Mapping[Any, float] | None = None,
        unlabelled: str | int | None = -1,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.views = views
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.pool_size = pool_size
        self.class_shares = class_shares
        self.unlabelled = unlabelled
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: LabelsLike) -> Self:
        """Fit a classifier to each view of the labelled and pseudo-labelled samples.

        Parameters
        ----------
        %(X)s
        %(y)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        samples = self._check_samples(X, reset=True)
        seed = draw_seed(self.random_state)
        labels = self._fit_classes(y, samples.shape[0])
        rng = np.random.default_rng(seed)
        self.views_ = self._resolve_views(samples, rng)
        views = [take_columns(samples, columns) for columns in self.views_]
        class_prior = compute_class_prior(labels, self.class_shares)
        codes = labels.codes.copy()
        candidates = rng.permutation(np.flatnonzero(~labels.labelled_mask))
        batch_size = self.batch_size or len(candidates) / (2 * len(views) * max(self.max_iter, 1))
        self.labeled_iter_ = np.where(labels.labelled_mask, 0, -1)
        self.n_iter_ = 0
        with open_progress_bar(type(self).__name__, show=bool(self.verbose)) as report_progress:
            models = [self._fit_clone(view, codes, seed) for view in views]
            while len(candidates) and self.n_iter_ < self.max_iter:
                self.n_iter_ += 1
                for model, view in zip(models, views, strict=True):
                    pool = candidates[: self.pool_size]
                    if not len(pool):
                        break
                    pool_samples = take_rows(view, pool)
                    probabilities = predict_aligned_proba(model, pool_samples, self.classes_)
                    n_selected = min(batch_size, len(pool))
                    codes[pool] = select_balanced_labels(probabilities, class_prior, n_selected)
                    self.labeled_iter_[pool[codes[pool] >= 0]] = self.n_iter_
                    candidates = candidates[codes[candidates] < 0]
                models = [self._fit_clone(view, codes, seed) for view in views]
                if report_progress:
                    report_progress(self.n_iter_ / self.max_iter)
        self.estimators_ = models
        self._set_transduction(labels, self._combine_probabilities(views).argmax(axis=1))
        return self

    def _resolve_views(
        self, samples: Indexable, rng: np.random.Generator
    ) -> list[NDArray[np.int64]]:
        """Return the feature indices of each view."""
        _check_two_dimensional(samples)
        n_features = samples.shape[1]
        if isinstance(self.views, int | Integral):
            n_views = int(self.views)
            if n_views > n_features:
                raise ValueError(f"views is {n_views}, but X has only {n_features} feature(s)")
            return [np.sort(view) for view in np.array_split(rng.permutation(n_features), n_views)]
        feature_names = getattr(self, "feature_names_in_", ())
        name_to_index = {name: index for index, name in enumerate(feature_names)}
        views = [[name_to_index.get(feature, feature) for feature in view] for view in self.views]
        for view in views:
            for feature in view:
                if isinstance(feature, str) or feature >= n_features:
                    raise ValueError(
                        f"views contains {feature!r}, which is neither a column name of X nor an "
                        f"index below n_features={n_features}"
                    )
        return [np.array(view, np.int64) for view in views]

    def _create_default_estimator(self) -> ClassifierLike:
        return MultinomialNB(alpha=0.1)

    def _combine_probabilities(self, views: list[Indexable]) -> Float64Array:
        """Return the normalized product of the class probabilities of the views."""
        log_probabilities = [
            compute_clipped_log(predict_aligned_proba(model, view, self.classes_))
            for model, view in zip(self.estimators_, views, strict=True)
        ]
        return softmax(np.sum(log_probabilities, axis=0))

    def _compute_probabilities(self, X: InputLike) -> tuple[Float64Array, FloatDType]:
        samples = self._check_samples(X, reset=False)
        _check_two_dimensional(samples)
        views = [take_columns(samples, columns) for columns in self.views_]
        return self._combine_probabilities(views), get_result_dtype(samples)

    def _get_fitted_state(self) -> StateDict:
        view_states = [
            {"model": model, "columns": columns}
            for model, columns in zip(self.estimators_, self.views_, strict=True)
        ]
        return super()._get_fitted_state() | {"views": view_states}

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        view_states = state.read_substates("views")
        self.estimators_ = [self._read_subestimator(view_state) for view_state in view_states]
        self.views_ = [
            view_state.read_array("columns", (getattr(model, "n_features_in_", None),), np.int64)
            for view_state, model in zip(view_states, self.estimators_, strict=True)
        ]
        columns = np.concatenate(self.views_)
        if columns.min() < 0 or columns.max() >= self.n_features_in_:
            raise ValueError(
                f"views has feature indices in [{columns.min()}, {columns.max()}]; they must be "
                "non-negative and less than n_features"
            )


def _check_two_dimensional(samples: Indexable) -> None:
    if samples.ndim != 2:
        raise ValueError(
            f"X has the shape {samples.shape}; it must be (n_samples, n_features). Reshape your "
            "data, or vectorize it if it contains texts"
        )
