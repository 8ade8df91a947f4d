"""Euclidean and spherical k-means by Lloyd's algorithm."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from clfast import _core
from clfast._base import rollback_on_error
from clfast._utils.param_validation import BOOLEAN, CALLABLE, NUMBERS, OneOf, Rule
from clfast._utils.typing import MatrixLike, RandomStateLike
from clfast._utils.validation import check_sample_weight
from clfast.cluster._base import CenterModel, InitLike
from clfast.cluster._distortion import create_distortion_settings, normalize_rows
from clfast.cluster._weighted import WeightedCenterModel

INIT_RULE = OneOf("k-means++", "random") | CALLABLE | NUMBERS
#: The value of `n_init="auto"` if `init` is "random" or a callable.
_RANDOM_N_INIT = 10


class _BaseLloyd(WeightedCenterModel):
    _parameter_rules: ClassVar[dict[str, Rule]] = CenterModel._parameter_rules | {"init": INIT_RULE}
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "n_init": """
            n_init : "auto" or int, default="auto"
                Number of initializations. "auto" is 1 for k-means++ and 10 otherwise. If `init` is
                an array, there is always one."""
    }
    #: All assignment strategies give the same result, so only tests select one.
    _strategy = "auto"

    @rollback_on_error
    def fit(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Compute the cluster centers, and retain the run with the lowest inertia.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        features = self._check_training_input(X)
        weights = check_sample_weight(sample_weight, features.n_rows)
        is_spherical = self._get_training_distortion() == "cosine"

        def run_lloyd(seed: int) -> _core.LloydFit:
            init = self._resolve_init(features, seed)
            if is_spherical and not isinstance(init, str):
                init = normalize_rows(init)
            settings: _core.LloydSettings = {
                "n_clusters": self.n_clusters,
                "max_iter": self.max_iter,
                "tol": self.tol,
                "seed": seed,
                "spherical": is_spherical,
                "strategy": self._strategy,
            }
            with self._open_progress_context(type(self).__name__) as context:
                return _core.fit_lloyd(context, features.matrix, init, settings, weights)

        seeds = self._generate_seeds(1 if self._uses_kmeans_plus_plus() else _RANDOM_N_INIT)
        best_fit = min(map(run_lloyd, seeds), key=lambda fit: fit.inertia)
        self.cluster_centers_ = best_fit.centers
        self.inertia_ = best_fit.inertia
        self.n_iter_ = best_fit.n_iterations
        self.labels_ = best_fit.labels.view(np.int32)
        self._warn_of_empty_clusters()
        return self


class KMeans(_BaseLloyd):
    """K-means clustering, with the exact result of Lloyd's algorithm.

    Parameters
    ----------
    %(n_clusters)s
    %(init)s
    %(n_init)s
    %(max_iter)s
    %(tol)s
    %(verbose)s
    %(random_state)s
    copy_x : bool, default=True
        Ignored, since `X` is never modified.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Ignored. The assignment strategy is selected from the data, and does not affect the result.
    %(n_jobs)s

    Attributes
    ----------
    %(cluster_centers_)s
    %(labels_)s
    inertia_ : float
        Weighted sum of the squared distances from the training samples to their nearest centers.
    %(n_iter_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.cluster import KMeans
    >>> X = [[1, 2], [1, 4], [10, 2], [10, 4]]
    >>> model = KMeans(n_clusters=2, random_state=0).fit(X)
    >>> sorted(model.cluster_centers_.tolist())
    [[1.0, 3.0], [10.0, 3.0]]
    >>> model.inertia_
    4.0
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = _BaseLloyd._parameter_rules | {
        "copy_x": BOOLEAN,
        "algorithm": OneOf("lloyd", "elkan"),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: InitLike = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: RandomStateLike = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.n_jobs = n_jobs


class SphericalKMeans(_BaseLloyd):
    """K-means clustering by cosine distance, which ignores the norm of a sample and suits text.

    `transform` and `score` also use cosine distance. A sample of zeros is assigned to cluster 0.

    Parameters
    ----------
    %(n_clusters)s
    %(init)s
    %(n_init)s
    %(max_iter)s
    %(tol)s
    %(verbose)s
    %(random_state)s
    %(n_jobs)s

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Cluster centers, each with unit norm.
    %(labels_)s
    inertia_ : float
        Weighted sum of the cosine distances from the training samples to their nearest centers.
    %(n_iter_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.cluster import SphericalKMeans
    >>> X = [[1, 0], [50, 0], [0, 2], [0, 90]]
    >>> model = SphericalKMeans(n_clusters=2, random_state=0).fit(X)
    >>> sorted(model.cluster_centers_.tolist())
    [[0.0, 1.0], [1.0, 0.0]]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: InitLike = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _get_distortion_settings(self) -> _core.DistortionSettings:
        return create_distortion_settings("cosine")
