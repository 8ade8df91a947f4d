"""Base class of the estimators that represent each cluster by a center."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from clfast import _core
from clfast._base import Estimator, MatrixTransformer, check_is_fitted, draw_seed
from clfast._utils.arrays import FLOAT_DTYPES, as_c_contiguous, cast_result
from clfast._utils.param_validation import RANDOM_STATE, IntegerRange, OneOf, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    Float64Array,
    FloatArray,
    FloatDType,
    IndexArray,
    MatrixLike,
    StateDict,
)
from clfast._utils.validation import (
    Features,
    check_features,
    check_sample_weight,
    get_feature_state,
    restore_feature_state,
)
from clfast.cluster._distortion import create_distortion_settings, prevent_underflow

#: The `init` parameter: the name of a method, initial centers, or a function that returns them.
type InitLike = str | MatrixLike | Callable[..., MatrixLike]

#: An integer `random_state` is below this, so the restarts of different fits never share a seed.
_RESTART_SEED_STRIDE = 2**32


@dataclass(slots=True)
class Operands:
    """Samples and centers, both converted to the higher of their two precisions."""

    features: Features
    centers: FloatArray
    #: The dtype of the samples before the conversion.
    input_dtype: FloatDType


class CenterModel(ClusterMixin, MatrixTransformer):
    """Base class of clusterers that assign each sample to the nearest cluster center."""

    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | {
        "n_clusters": IntegerRange(1, 2**24),
        "n_init": OneOf("auto") | IntegerRange(1),
        "max_iter": IntegerRange(1),
        "tol": RealRange(0),
        "random_state": RANDOM_STATE,
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "n_clusters": """
            n_clusters : int, default=8
                Number of clusters.""",
        "init": """
            init : {"k-means++", "random"}, callable or array-like, default="k-means++"
                Initialization: greedy k-means++, random samples, centers of shape
                (n_clusters, n_features), or a function `init(X, n_clusters, random_state)` that
                returns such centers.""",
        "max_iter": """
            max_iter : int, default=300
                Maximum number of iterations for each initialization.""",
        "tol": """
            tol : float, default=1e-4
                The fit stops when the sum of the squared center shifts in an iteration is at most
                `tol` times the mean variance of the features.""",
        "cluster_centers_": """
            cluster_centers_ : ndarray of shape (n_clusters, n_features)
                Coordinates of the cluster centers.""",
        "labels_": """
            labels_ : ndarray of shape (n_samples,), dtype=int32
                Cluster index of each training sample.""",
        "n_iter_": """
            n_iter_ : int
                Number of iterations that were run.""",
        "labels": """
            labels : ndarray of shape (n_samples,), dtype=int32
                Indices into `cluster_centers_`.""",
        "distances": """
            distances : ndarray of shape (n_samples, n_clusters)
                Euclidean distances to the centers. If the estimator uses cosine distance or
                I-divergence, these are returned instead.""",
    }
    cluster_centers_: FloatArray
    labels_: NDArray[np.int32]
    inertia_: float
    n_iter_: int

    def predict(self, X: MatrixLike) -> NDArray[np.int32]:
        """Predict the index of the nearest cluster center for each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(labels)s
        """
        operands = self._prepare_operands(X)
        settings = self._get_distortion_settings()
        labels = _core.find_nearest_centers(
            self._create_context(), operands.features.matrix, operands.centers, settings
        )
        return labels.view(np.int32)

    def transform(self, X: MatrixLike) -> FloatArray:
        """Compute the distance from each sample to each cluster center.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(distances)s
        """
        operands = self._prepare_operands(X)
        settings = self._get_distortion_settings()
        distances = _core.compute_center_distances(
            self._create_context(), operands.features.matrix, operands.centers, settings
        )
        return cast_result(distances, operands.input_dtype)

    def score(
        self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute the negative inertia of `X`.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s
        %(sample_weight)s

        Returns
        -------
        score : float
            Negative weighted sum of the distortions between the samples and their nearest centers.
            The Euclidean distortion is the squared distance.
        """
        operands = self._prepare_operands(X)
        weights = check_sample_weight(sample_weight, operands.features.n_rows)
        _, inertia = self._compute_labels_and_inertia(operands.features, operands.centers, weights)
        return -inertia

    def _get_distortion_settings(self) -> _core.DistortionSettings:
        return create_distortion_settings("euclidean")

    def _get_training_distortion(self) -> str:
        return self._get_distortion_settings()["distortion"]

    def _get_kernel_centers(self) -> FloatArray:
        return self.cluster_centers_

    def _assign_samples(self, features: Features, centers: FloatArray) -> _core.CenterAssignment:
        return _core.assign_to_centers(
            self._create_context(), features.matrix, centers, self._get_distortion_settings()
        )

    def _compute_labels_and_inertia(
        self, features: Features, centers: FloatArray, weights: Float64Array | None
    ) -> tuple[NDArray[np.int32], float]:
        assignment = self._assign_samples(features, centers)
        distortions = assignment.distortions
        weighted_distortions = distortions if weights is None else distortions * weights
        return assignment.labels.view(np.int32), float(weighted_distortions.sum())

    def _prepare_operands(self, X: MatrixLike) -> Operands:
        check_is_fitted(self, "cluster_centers_")
        context = self._create_context()
        features = check_features(self, X, context, reset=False)
        centers = self._get_kernel_centers()
        if self._get_distortion_settings()["distortion"] == "cosine":
            features = features.rescale_tiny_rows(context)
        dtype = np.promote_types(features.dtype, centers.dtype)
        return Operands(
            features.to_dtype(dtype, context), as_c_contiguous(centers, dtype), features.dtype
        )

    def _check_training_input(self, X: MatrixLike) -> Features:
        self._check_parameters()
        context = self._create_context()
        features = check_features(self, X, context, reset=True)
        if features.n_rows < self.n_clusters:
            raise ValueError(
                f"n_samples={features.n_rows} should be >= n_clusters={self.n_clusters}."
            )
        return prevent_underflow(features, self._get_training_distortion(), context)

    def _uses_kmeans_plus_plus(self) -> bool:
        return isinstance(self.init, str) and self.init == "k-means++"

    def _generate_seeds(self, auto_n_init: int) -> Iterator[int]:
        """Return a seed for each initialization. `auto_n_init` replaces `n_init="auto"`."""
        n_init = auto_n_init if self.n_init == "auto" else self.n_init
        # All runs from explicit centers would give the same result.
        if not isinstance(self.init, str) and not callable(self.init):
            n_init = 1
        base_seed = draw_seed(self.random_state)
        return ((base_seed + restart * _RESTART_SEED_STRIDE) % 2**64 for restart in range(n_init))

    def _resolve_init(self, features: Features, seed: int) -> str | FloatArray:
        """Return the name of an initialization method, or the validated centers from `init`."""
        init = self.init
        if isinstance(init, str):
            return init
        if callable(init):
            random_state = np.random.RandomState(np.random.SeedSequence(seed).generate_state(1))
            init = init(features.array, self.n_clusters, random_state=random_state)
        init = init.toarray() if hasattr(init, "toarray") else np.asarray(init)
        centers = cast_result(init, features.dtype)
        expected_shape = (self.n_clusters, features.n_columns)
        if centers.shape != expected_shape:
            raise ValueError(
                f"The shape of the initial centers {centers.shape} does not match "
                f"{expected_shape}; init must have the shape (n_clusters, n_features)"
            )
        is_finite = np.isfinite(centers)
        if not is_finite.all():
            raise ValueError(
                f"init contains {centers[~is_finite][0]} as {centers.dtype}; "
                "the initial centers must be finite"
            )
        return as_c_contiguous(centers)

    def _warn_of_empty_clusters(self, cluster_sizes: IndexArray | None = None) -> None:
        if cluster_sizes is None:
            cluster_sizes = np.bincount(self.labels_)
        n_distinct_clusters = np.count_nonzero(cluster_sizes)
        if n_distinct_clusters < self.n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({n_distinct_clusters}) found smaller than "
                f"n_clusters ({self.n_clusters}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
                stacklevel=4,
            )

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cluster_centers_")

    def _get_fitted_state(self) -> StateDict:
        return get_feature_state(self) | {
            "centers": self._get_kernel_centers(),
            "n_clusters": len(self.cluster_centers_),
            "n_rows": len(getattr(self, "labels_", ())),
            "labels": getattr(self, "labels_", None),
            "inertia": getattr(self, "inertia_", None),
            "iterations": getattr(self, "n_iter_", None),
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        n_clusters = state.read_value("n_clusters", IntegerRange(1))
        n_features = restore_feature_state(self, state)
        self.cluster_centers_ = state.read_array("centers", (n_clusters, n_features), *FLOAT_DTYPES)
        if "labels" in state:
            n_samples = state.read_value("n_rows", IntegerRange(1))
            self.labels_ = state.read_array("labels", (n_samples,), np.int32)
        if "labels" in state or "inertia" in state:
            self.inertia_ = state.read_value("inertia", RealRange(0))
        if "iterations" in state:
            self.n_iter_ = state.read_value("iterations", IntegerRange(0))
