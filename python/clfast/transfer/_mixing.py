"""Transfer by a weighted fit on the source and target samples."""

import reprlib
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from clfast._base import compute_accuracy, rollback_on_error
from clfast._meta.subestimators import CLASSIFIER, get_final_step, limit_threads
from clfast._utils.indexing import as_indexable, is_pandas, stack_rows, take_rows
from clfast._utils.labels import encode_labels
from clfast._utils.param_validation import NONE, ListOf, OneOf, Rule, check_length, require_y
from clfast._utils.progress import open_progress_bar
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import BoolArray, Indexable, InputLike, LabelsLike, StateDict
from clfast.linear_model import LogisticRegression
from clfast.transfer._base import TARGET_WEIGHT, DelegatingEstimator

#: The candidates for `target_weight="auto"`. A tie selects the earlier one.
_AUTO_TARGET_WEIGHTS = (5.0, 2.0, 20.0, 1.0, 100.0)
_N_FOLDS = 3
#: The maximum number of repetitions of a sample for an estimator without `sample_weight`.
_MAX_REPEATS = 100


class CorpusMixing(DelegatingEstimator):
    """Meta-estimator that is fitted to source samples and upweighted target samples together.

    Parameters
    ----------
    estimator : estimator or None, default=None
        Classifier or regressor. None uses `LogisticRegression()`. If its `fit` has no
        `sample_weight` parameter, samples are repeated instead.
    target_weight : float, list of float or "auto", default=5.0
        Weight of a labelled target sample relative to a source sample. From a list, the value with
        the best cross-validation score on the target samples is selected. "auto" is a list of five
        values from 1 to 100.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone of `estimator`.
    target_weight_ : float
        The selected weight.
    %(classes_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.naive_bayes import MultinomialNB
    >>> from clfast.transfer import CorpusMixing
    >>> model = CorpusMixing(MultinomialNB(), target_weight=5)
    >>> model = model.fit([[2, 0]], [0], X_source=[[3, 1], [0, 4]], y_source=[0, 1])
    >>> model.estimator_.class_count_
    array([6., 1.])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = DelegatingEstimator._parameter_rules | {
        "estimator": NONE | Rule("an estimator", CLASSIFIER.accepts),
        "target_weight": TARGET_WEIGHT | ListOf(TARGET_WEIGHT) | OneOf("auto"),
    }

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        target_weight: float | Sequence[float] | str = 5.0,
        *,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.target_weight = target_weight
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(
        self,
        X: InputLike,
        y: LabelsLike,
        X_source: InputLike | None = None,
        y_source: LabelsLike | None = None,
    ) -> Self:
        """Fit a clone of `estimator` to the target and source samples.

        Parameters
        ----------
        %(X)s
        y : array-like of shape (n_samples,)
            Class labels or target values of `X`.
        X_source : {array-like, sparse matrix} or iterable of str, default=None
            Samples of the source task, with the same features as `X`. None fits to `X` only.
        y_source : array-like of shape (n_source_samples,), default=None
            Class labels or target values of `X_source`.

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        is_auto = isinstance(self.target_weight, str)
        weight_array = np.asarray(_AUTO_TARGET_WEIGHTS if is_auto else self.target_weight, float)
        candidate_weights = np.atleast_1d(weight_array).tolist()
        with open_progress_bar(type(self).__name__, show=bool(self.verbose)):
            if X_source is None and y_source is None:
                self.estimator_ = self._clone_estimator().fit(X, y)
                self.target_weight_ = candidate_weights[0]
                return self
            if X_source is None or y_source is None:
                missing_name = "X_source" if X_source is None else "y_source"
                raise ValueError(
                    f"{missing_name} is None; pass both X_source and y_source, or neither"
                )
            target_samples = as_indexable(X)
            source_samples = as_indexable(X_source, "X_source")
            _check_same_features(target_samples, source_samples)
            target_y, labelled_mask = self._check_y("y", y, target_samples.shape[0])
            source_y, _ = self._check_y("y_source", y_source, source_samples.shape[0])
            samples = stack_rows(target_samples, source_samples)
            stacked_y = np.concatenate([target_y, source_y])
            # Only labelled target samples are upweighted and used for validation.
            is_target = np.concatenate([labelled_mask, np.zeros(len(source_y), bool)])
            self.target_weight_ = self._select_weight(
                samples, stacked_y, is_target, candidate_weights
            )
            self.estimator_ = self._fit_weighted(samples, stacked_y, is_target, self.target_weight_)
        return self

    def _get_base_estimator(self) -> BaseEstimator:
        return LogisticRegression() if self.estimator is None else self.estimator

    def _clone_estimator(self) -> BaseEstimator:
        model = clone(self._get_base_estimator())
        limit_threads(model, self.n_jobs)
        return model

    def _check_y(self, name: str, y: Any, n_samples: int) -> tuple[NDArray[np.object_], BoolArray]:
        """Return `y` as an object array, and the mask of the labelled samples."""
        require_y(y)
        if is_regressor(self._get_base_estimator()):
            check_length(name, len(y), n_samples)
            return np.asarray(y, object), np.ones(n_samples, bool)
        marker = self._get_unlabelled_marker()
        labels = encode_labels(y, None, marker)
        check_length(name, len(labels.codes), n_samples)
        code_to_label = np.array([*labels.classes.tolist(), marker], object)
        return code_to_label[labels.codes], labels.labelled_mask

    def _select_weight(
        self,
        samples: Indexable,
        y: NDArray[np.object_],
        is_target: BoolArray,
        candidate_weights: list[float],
    ) -> float:
        """Return the weight with the best cross-validation score on the target samples."""
        target_indices = np.flatnonzero(is_target)
        if not is_regressor(self._get_base_estimator()):
            # Holding out the only sample of a class would remove that class from the training set.
            class_counts = Counter(y.tolist())
            is_testable = [class_counts[label] > 1 for label in y[target_indices]]
            target_indices = target_indices[is_testable]
        if len(candidate_weights) == 1 or len(target_indices) < 2 * _N_FOLDS:
            return candidate_weights[0]
        if y.ndim == 1:
            # Sorting by `y` stratifies the interleaved folds.
            target_indices = target_indices[np.argsort(y[target_indices], kind="stable")]

        def score_fold(weight: float, fold: int) -> float:
            test_indices = target_indices[fold::_N_FOLDS]
            train_indices = np.delete(np.arange(len(y)), test_indices)
            model = self._fit_weighted(
                take_rows(samples, train_indices),
                y[train_indices],
                is_target[train_indices],
                weight,
            )
            X_test = take_rows(samples, test_indices)
            y_test = y[test_indices].tolist()
            if is_regressor(model):
                return model.score(X_test, y_test)
            return compute_accuracy(y_test, model.predict(X_test))

        return max(
            candidate_weights,
            key=lambda weight: sum(score_fold(weight, fold) for fold in range(_N_FOLDS)),
        )

    def _fit_weighted(
        self, samples: Indexable, y: NDArray[np.object_], is_target: BoolArray, target_weight: float
    ) -> BaseEstimator:
        model = self._clone_estimator()
        weights = np.where(is_target, target_weight, 1.0)
        if has_fit_parameter(get_final_step(model), "sample_weight"):
            return model.fit(samples, y.tolist(), **{_get_sample_weight_keyword(model): weights})
        repeats = np.rint(weights / weights.min())
        if repeats.max() > _MAX_REPEATS:
            raise ValueError(
                f"target_weight is {target_weight}; for an estimator without sample_weight it "
                f"must be in [{1 / _MAX_REPEATS}, {_MAX_REPEATS}]"
            )
        indices = np.arange(len(y)).repeat(repeats.astype(np.intp))
        return model.fit(take_rows(samples, indices), y[indices].tolist())

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {"target_weight": self.target_weight_}

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        self.target_weight_ = state.read_value("target_weight", TARGET_WEIGHT)


def _check_same_features(X: Indexable, X_source: Indexable) -> None:
    if X.shape[1:] != X_source.shape[1:]:
        raise ValueError(
            f"X_source has the shape {X_source.shape}, but X has {X.shape}; they must have the "
            "same features, so use one vectorizer for both"
        )
    target_names = _get_column_names(X)
    source_names = _get_column_names(X_source)
    if target_names != source_names:
        raise ValueError(
            f"X_source has the column names {reprlib.repr(source_names)}, but X has "
            f"{reprlib.repr(target_names)}; they must have the same features"
        )


def _get_column_names(X: Any) -> list[object] | None:
    return list(X.columns) if is_pandas(X) else None


def _get_sample_weight_keyword(model: BaseEstimator) -> str:
    """Return the `fit` keyword that routes sample weights to the final step of `model`."""
    if isinstance(model, Pipeline):
        return f"{model.steps[-1][0]}__{_get_sample_weight_keyword(model[-1])}"
    return "sample_weight"
