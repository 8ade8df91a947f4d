"""Fuzzy ART (adaptive resonance theory)."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from clfast import _core
from clfast._base import Estimator, check_is_fitted, rollback_on_error
from clfast._utils.arrays import to_dense
from clfast._utils.param_validation import BOOLEAN, IntegerRange, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float64Array, MatrixLike, StateDict
from clfast._utils.validation import (
    Features,
    check_features,
    get_feature_state,
    restore_feature_state,
)

#: The limit on half the range of a feature. Unlike the range, half of it cannot overflow.
_MAX_HALF_RANGE = 1e300


class FuzzyART(ClusterMixin, Estimator):
    """Online clustering by Fuzzy ART, in which each cluster is a hyperbox.

    Samples are processed in order. Each joins the cluster with the highest activation that passes
    the vigilance test, or else creates a new cluster.

    Parameters
    ----------
    vigilance : float, default=0.75
        In [0, 1]. The mean side length of a hyperbox is at most `1 - vigilance`, so a higher value
        gives more clusters.
    alpha : float, default=1e-3
        Choice parameter, which is added to the sum of a cluster's weights in the denominator of its
        activation. A higher value favors small hyperboxes.
    learning_rate : float, default=1.0
        Fraction in (0, 1] of the distance by which a hyperbox expands toward a sample. At 1, it
        expands to contain the sample.
    max_iter : int, default=1
        Number of passes that `fit` makes over the samples.
    scale : bool, default=True
        Whether to scale each feature to [0, 1] by its range in the first `X`. If False, the first
        `X` must be in [0, 1]. Later values outside the range are clipped.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,), dtype=int32
        Cluster index of each sample in the last pass.
    weights_ : ndarray of shape (n_clusters_, 2 * n_features)
        Complement-coded hyperboxes: the lower corner, followed by one minus the upper corner.
    n_clusters_ : int
        Number of clusters.
    n_iter_ : int
        Number of passes in the last call of `fit` or `partial_fit`.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.cluster import FuzzyART
    >>> X = [[0], [1], [9], [10]]
    >>> FuzzyART(vigilance=0.75).fit_predict(X).tolist()
    [0, 0, 1, 1]
    >>> FuzzyART(vigilance=0.95).fit(X).n_clusters_
    4
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | {
        "vigilance": RealRange(0, 1),
        "alpha": RealRange(0),
        "learning_rate": RealRange(1e-9, 1),
        "max_iter": IntegerRange(1),
        "scale": BOOLEAN,
    }
    weights_: Float64Array
    #: The minimum of each feature in row 0, and its range in row 1.
    _feature_scaling: Float64Array

    def __init__(
        self,
        vigilance: float = 0.75,
        *,
        alpha: float = 1e-3,
        learning_rate: float = 1.0,
        max_iter: int = 1,
        scale: bool = True,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.vigilance = vigilance
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.scale = scale
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    @rollback_on_error
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Discard any existing clusters, and make `max_iter` passes over the samples.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s

        Returns
        -------
        %(self)s
        """
        return self._run_passes(X, self.max_iter, reset=True)

    @rollback_on_error
    def partial_fit(self, X: MatrixLike, y: object = None) -> Self:
        """Update the clusters with one pass over the samples.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s

        Returns
        -------
        %(self)s
        """
        return self._run_passes(X, 1, reset=not self.__sklearn_is_fitted__())

    def predict(self, X: MatrixLike) -> NDArray[np.int32]:
        """Predict the cluster with the highest activation, without a vigilance test or an update.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        labels : ndarray of shape (n_samples,), dtype=int32
            Indices into `weights_`.
        """
        check_is_fitted(self)
        context = self._create_context()
        matrix = check_features(self, X, context, reset=False).matrix
        return _core.predict_fuzzy_art(context, matrix, self._get_kernel_model()).view(np.int32)

    def _run_passes(self, X: MatrixLike, n_passes: int, *, reset: bool) -> Self:
        self._check_parameters()
        with self._open_progress_context("FuzzyART") as context:
            features = check_features(self, X, context, reset=reset)
            if reset:
                self._feature_scaling = self._compute_feature_scaling(features)
                self.weights_ = np.empty((0, 2 * features.n_columns))
            for _ in range(n_passes):
                result = _core.fit_fuzzy_art(
                    context,
                    features.matrix,
                    self._get_kernel_model(),
                    self.vigilance,
                    self.learning_rate,
                )
                self.weights_ = result.weights
        self.labels_ = result.labels.view(np.int32)
        self.n_clusters_ = len(self.weights_)
        self.n_iter_ = n_passes
        return self

    def _compute_feature_scaling(self, features: Features) -> Float64Array:
        minima = to_dense(features.array.min(axis=0)).ravel().astype(np.float64)
        maxima = to_dense(features.array.max(axis=0)).ravel().astype(np.float64)
        if not self.scale:
            if minima.min() < 0 or maxima.max() > 1:
                raise ValueError(
                    f"X has values in [{minima.min()}, {maxima.max()}], but scale=False requires "
                    "[0, 1]; scale X, or set scale=True"
                )
            return np.array([0 * minima, np.ones_like(minima)])
        half_ranges = maxima / 2 - minima / 2
        feature = half_ranges.argmax()
        if half_ranges[feature] > _MAX_HALF_RANGE:
            raise ValueError(
                f"X is so large that its range overflows: feature {feature} has values in "
                f"[{minima[feature]:g}, {maxima[feature]:g}]; scale X"
            )
        return np.array([minima, np.where(maxima > minima, maxima - minima, 1)])

    def _get_kernel_model(self) -> _core.FuzzyArtModel:
        return {
            "feature_minima": self._feature_scaling[0],
            "feature_ranges": self._feature_scaling[1],
            "weights": self.weights_,
            "alpha": self.alpha,
        }

    def _get_fitted_state(self) -> StateDict:
        return get_feature_state(self) | {
            "n_rows": len(self.labels_),
            "n_clusters": self.n_clusters_,
            "n_iter": self.n_iter_,
            "cube": self._feature_scaling,
            "weights": self.weights_,
            "labels": self.labels_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        n_features = restore_feature_state(self, state)
        self.n_clusters_ = state.read_value("n_clusters", IntegerRange(1))
        self.n_iter_ = state.read_value("n_iter", IntegerRange(1))
        n_samples = state.read_value("n_rows", IntegerRange(1))
        self._feature_scaling = state.read_array("cube", (2, n_features), np.float64)
        self.weights_ = state.read_array("weights", (self.n_clusters_, 2 * n_features), np.float64)
        self.labels_ = state.read_array("labels", (n_samples,), np.int32)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
