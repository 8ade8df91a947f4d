"""Radial basis function network."""

import warnings
from typing import ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from clfast._base import ScoringClassifier, check_is_fitted, draw_seed, rollback_on_error
from clfast._utils.labels import encode_labels, restore_classes
from clfast._utils.param_validation import RANDOM_STATE, InstanceOf, IntegerRange, RealRange, Rule
from clfast._utils.softmax import expand_binary_scores
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    Float64Array,
    FloatArray,
    FloatDType,
    IndexArray,
    LabelsLike,
    MatrixLike,
    RandomStateLike,
    StateDict,
)
from clfast._utils.validation import check_features, get_feature_state, restore_feature_state
from clfast.cluster._kmeans import KMeans
from clfast.linear_model._logistic import LogisticRegression

#: At or below this variance, `gamma_` could overflow, and is set to 1.
_MIN_VARIANCE = 1e-290


class RBFNetworkClassifier(ScoringClassifier):
    """Logistic regression on Gaussian units at k-means centers (Moody and Darken 1989).

    The centers are fitted to all samples, including the unlabelled ones.

    Parameters
    ----------
    n_centers : int, default=100
        Number of Gaussian units. It is limited to the number of samples.
    width : float, default=1.5
        Standard deviation of the units, as a multiple of the root-mean-square distance from a
        sample to its nearest center.
    C : float, default=100.0
        Inverse regularization strength of the logistic regression.
    tol : float, default=1e-4
        Stopping tolerance of the logistic regression.
    %(random_state)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(classes_)s
    kmeans_ : KMeans
        The clustering that provides the centers.
    output_ : LogisticRegression
        The output layer.
    gamma_ : float
        The activation of a unit is `exp(-gamma_ * distance**2)`.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.neural_network import RBFNetworkClassifier
    >>> X = [[0.0], [0.2], [1.0], [1.2], [2.0], [2.2]]
    >>> model = RBFNetworkClassifier(3, random_state=0).fit(X, [0, 0, 1, 1, 0, 0])
    >>> model.predict([[0.1], [1.1], [2.1]])
    array([0, 1, 0])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = ScoringClassifier._parameter_rules | {
        "n_centers": IntegerRange(1),
        "width": RealRange(1e-6, 1e6),
        "C": RealRange(0, exclusive=True),
        "tol": RealRange(0),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        n_centers: int = 100,
        *,
        width: float = 1.5,
        C: float = 100.0,
        tol: float = 1e-4,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_centers = n_centers
        self.width = width
        self.C = C
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: LabelsLike) -> Self:
        """Fit the centers to all samples, and the output layer to the labelled samples.

        Parameters
        ----------
        %(X)s
        %(y)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        features = check_features(self, X, self._create_context(), reset=True)
        labels = encode_labels(y, features.n_rows).require_two_classes()
        kmeans = KMeans(
            min(self.n_centers, features.n_rows),
            random_state=draw_seed(self.random_state) % 2**32,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.kmeans_ = kmeans.fit(features.array)
        distances = self.kmeans_.transform(features.array).astype(np.float64)
        variance = _estimate_variance(distances, self.kmeans_.labels_)
        if not np.isfinite(distances).all():
            raise ValueError(
                "X is so large that its distances to the centers overflow; scale X "
                f"(its largest magnitude is {abs(features.array).max():.1e})"
            )
        self.gamma_ = float(1 / (2 * self.width**2 * variance)) if variance > _MIN_VARIANCE else 1.0
        self.output_ = LogisticRegression(
            C=self.C, tol=self.tol, max_iter=1000, n_jobs=self.n_jobs, verbose=self.verbose
        )
        activations = self._compute_activations(distances[labels.labelled_mask])
        self.output_.fit(activations, labels.labelled_codes)
        self.classes_ = labels.classes
        return self

    def _compute_activations(self, distances: FloatArray) -> Float64Array:
        with np.errstate(over="ignore"):
            return np.exp(-self.gamma_ * np.square(distances, dtype=np.float64))

    def _compute_scores(self, X: MatrixLike) -> tuple[Float64Array, FloatDType]:
        check_is_fitted(self)
        features = check_features(self, X, self._create_context(), reset=False)
        activations = self._compute_activations(self.kmeans_.transform(features.array))
        scores = self.output_.decision_function(activations).astype(np.float64, copy=False)
        return expand_binary_scores(scores.reshape(features.n_rows, -1)), features.dtype

    def _get_fitted_state(self) -> StateDict:
        return get_feature_state(self) | {
            "kmeans": self.kmeans_,
            "output": self.output_,
            "classes": self.classes_,
            "gamma": self.gamma_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        restore_feature_state(self, state)
        self.classes_ = restore_classes(state)
        self.gamma_ = state.read_value("gamma", RealRange(0))
        self.kmeans_ = state.read_value("kmeans", InstanceOf(KMeans, "a KMeans"))
        self.output_ = state.read_value(
            "output", InstanceOf(LogisticRegression, "a LogisticRegression")
        )
        if len(self.output_.classes_) != len(self.classes_):
            raise ValueError(
                f"output has {len(self.output_.classes_)} classes, but classes has length "
                f"{len(self.classes_)}"
            )


def _estimate_variance(distances: Float64Array, cluster_labels: IndexArray) -> np.float64:
    """Return the mean squared distance from a sample to its nearest center.

    That distance is uninformative if it is zero or the sample's cluster is a singleton. The
    distance to the second-nearest center is then used.
    """
    is_singleton = np.bincount(cluster_labels)[cluster_labels] == 1
    nearest_distances = np.partition(distances, min(1, distances.shape[1] - 1), axis=1)[:, :2]
    is_uninformative = is_singleton | (nearest_distances[:, 0] == 0)
    return np.mean(
        np.where(is_uninformative, nearest_distances[:, -1], nearest_distances[:, 0]) ** 2
    )
