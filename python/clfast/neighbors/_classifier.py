"""The k-nearest neighbors classifier."""

from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clfast._base import Classifier, rollback_on_error
from clfast._utils.labels import encode_labels, restore_classes
from clfast._utils.param_validation import CALLABLE, OneOf, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    Float64Array,
    FloatArray,
    FloatDType,
    LabelArray,
    LabelsLike,
    MatrixLike,
    StateDict,
)
from clfast._utils.validation import check_features
from clfast.neighbors._base import BaseNeighbors
from clfast.neighbors._metrics import Metric, MetricParams


class KNeighborsClassifier(Classifier, BaseNeighbors):
    """Classifier that predicts the majority class of the nearest labelled samples.

    The search is that of `NearestNeighbors`. Unlabelled samples are not stored, so the indices from
    `kneighbors` count only the labelled ones.

    Parameters
    ----------
    n_neighbors : int, default=5
        Number of neighbors that vote.
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        Weight of a vote: 1 for "uniform" or None, or the inverse distance. A callable maps an array
        of distances to an array of weights with the same shape.
    %(algorithm)s
    %(leaf_size)s
    %(p)s
    %(metric)s
    %(metric_params)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(classes_)s
    %(effective_metric_)s
    %(effective_metric_params_)s
    %(n_samples_fit_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.neighbors import KNeighborsClassifier
    >>> model = KNeighborsClassifier(n_neighbors=3).fit([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    >>> model.predict([[1.1]]).tolist()
    ['a']
    >>> model.predict_proba([[1.1]]).round(2).tolist()
    [[0.67, 0.33]]
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = BaseNeighbors._parameter_rules | {
        "weights": OneOf("uniform", "distance", None) | CALLABLE
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[FloatArray], ArrayLike] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Metric = "minkowski",
        metric_params: MetricParams | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: LabelsLike) -> Self:
        """Store the labelled training samples.

        Parameters
        ----------
        %(X_train)s
        %(y)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        with self._open_progress_context("Checking") as context:
            features = check_features(self, X, context, reset=True)
            labels = encode_labels(y, features.n_rows).require_two_classes()
            self._store_samples(features.select_rows(labels.labelled_mask, context))
        self.classes_ = labels.classes
        self._class_codes = labels.labelled_codes
        return self

    def predict(self, X: MatrixLike | None) -> LabelArray:
        """Predict the class with the most votes. A tie is resolved by the order of `classes_`.

        Parameters
        ----------
        %(X_queries)s

        Returns
        -------
        y_pred : ndarray of shape (n_queries,)
            Predicted class labels.
        """
        votes, _ = self._count_votes(X)
        return self.classes_[votes.argmax(axis=1)]

    def predict_proba(self, X: MatrixLike | None) -> FloatArray:
        """Predict the class probabilities of each query.

        Parameters
        ----------
        %(X_queries)s

        Returns
        -------
        probabilities : ndarray of shape (n_queries, n_classes)
            Weighted fraction of the votes for each class, in the order of `classes_`.
        """
        votes, dtype = self._count_votes(X)
        return (votes / votes.sum(axis=1, keepdims=True)).astype(dtype)

    def _count_votes(self, X: MatrixLike | None) -> tuple[NDArray[np.number], FloatDType]:
        """Return the votes, of shape (n_queries, n_classes), and the dtype for public results."""
        distances, indices = self.kneighbors(X)
        weights = None
        if self.weights not in ("uniform", None):
            weights = self._compute_weights(distances).ravel()
        n_queries = len(indices)
        n_classes = len(self.classes_)
        bins = self._class_codes[indices]
        if n_queries > 1:
            bins = bins + n_classes * np.arange(n_queries)[:, None]
        votes = np.bincount(bins.ravel(), weights, n_queries * n_classes)
        return votes.reshape(-1, n_classes), distances.dtype

    def _compute_weights(self, distances: FloatArray) -> Float64Array:
        if callable(self.weights):
            weights = np.asarray(self.weights(distances), np.float64)
        else:
            self._parameter_rules["weights"].check("weights", self.weights)
            # The weights are relative to the nearest neighbor's, so neighbors at distance 0 get the
            # weight 1, and all others then get 0.
            weights = np.ones(distances.shape)
            min_distances = distances[:, :1].astype(np.float64)
            np.divide(min_distances, distances, out=weights, where=distances > min_distances)
        _check_weights(weights, distances.shape)
        return weights

    def _get_fitted_state(self) -> StateDict:
        return BaseNeighbors._get_fitted_state(self) | {
            "classes": self.classes_,
            "codes": self._class_codes,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        BaseNeighbors._set_fitted_state(self, state)
        self.classes_ = restore_classes(state)
        self._class_codes = state.read_array("codes", (self.n_samples_fit_,), np.uint32)
        max_code = self._class_codes.max()
        if max_code >= len(self.classes_):
            raise ValueError(
                f"codes contains {max_code}; it must be less than n_classes={len(self.classes_)}"
            )


def _check_weights(weights: Float64Array, expected_shape: tuple[int, ...]) -> None:
    if weights.shape != expected_shape:
        raise ValueError(f"weights returned the shape {weights.shape}; it must be {expected_shape}")
    is_valid = (weights >= 0) & (weights < np.inf)
    if not is_valid.all():
        raise ValueError(
            f"weights returned {weights[~is_valid][0]}; each weight must be finite and >= 0"
        )
    has_weight = weights.any(axis=1)
    if not has_weight.all():
        raise ValueError(
            f"weights returned only zeros for query {has_weight.argmin()}; "
            "at least one weight must be positive"
        )
