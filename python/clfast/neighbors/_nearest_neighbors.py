"""Unsupervised nearest neighbor search."""

import sys
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from clfast._base import check_is_fitted, rollback_on_error
from clfast._utils.param_validation import INFINITY, RealRange, Rule
from clfast._utils.typing import CsrMatrix, MatrixLike
from clfast._utils.validation import check_features
from clfast.neighbors._base import MODE_RULE, BaseNeighbors
from clfast.neighbors._metrics import Metric, MetricParams
from clfast.neighbors._search_result import SearchResult

#: An object array whose elements are arrays of different lengths.
type RaggedArray = NDArray[np.object_]

_RADIUS_RULE = RealRange(0) | INFINITY


class NearestNeighbors(BaseNeighbors):
    """Exact search for the nearest training samples of each query.

    Of equidistant samples, the one with the lower index comes first. The model stores a reference
    to the values of `X`, not a copy.

    Parameters
    ----------
    n_neighbors : int, default=5
        Default number of neighbors for `kneighbors`.
    radius : float, default=1.0
        Default radius for `radius_neighbors`.
    %(algorithm)s
    %(leaf_size)s
    %(metric)s
    %(p)s
    %(metric_params)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(effective_metric_)s
    %(effective_metric_params_)s
    %(n_samples_fit_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.neighbors import NearestNeighbors
    >>> model = NearestNeighbors(n_neighbors=2).fit([[0], [3], [10]])
    >>> distances, indices = model.kneighbors([[2]])
    >>> indices.tolist()
    [[1, 0]]
    >>> distances.tolist()
    [[1.0, 2.0]]
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = BaseNeighbors._parameter_rules | {
        "radius": _RADIUS_RULE
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "radius_override": """
            radius : float or None, default=None
                Maximum distance of a neighbor, inclusive. None uses the constructor's value.""",
        "sort_results": """
            sort_results : bool, default=False
                Ignored, since the neighbors are always in ascending order of distance.""",
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Metric = "minkowski",
        p: float = 2,
        metric_params: MetricParams | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Store the training samples.

        Parameters
        ----------
        %(X_train)s
        %(y_ignored)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        with self._open_progress_context("Checking") as context:
            self._store_samples(check_features(self, X, context, reset=True))
        return self

    def radius_neighbors(
        self,
        X: MatrixLike | None = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[RaggedArray, RaggedArray] | RaggedArray:
        """Find the training samples within `radius` of each query.

        Parameters
        ----------
        %(X_queries)s
        %(radius_override)s
        %(return_distance)s
        %(sort_results)s

        Returns
        -------
        distances : ndarray of shape (n_queries,), dtype=object
            Array of distances for each query. Returned only if `return_distance` is True.
        indices : ndarray of shape (n_queries,), dtype=object
            Array of training sample indices for each query.
        """
        result = self._find_within_radius(X, radius)
        boundaries = result.indptr[1:-1]
        distances = np.fromiter(np.split(result.distances, boundaries), object)
        indices = np.fromiter(np.split(result.indices, boundaries), object)
        return (distances, indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: MatrixLike | None = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> CsrMatrix:
        """Build the graph that connects each query to the training samples within `radius`.

        Parameters
        ----------
        %(X_queries)s
        %(radius_override)s
        %(mode)s
        %(sort_results)s

        Returns
        -------
        %(graph)s
        """
        MODE_RULE.check("mode", mode)
        return self._build_graph(self._find_within_radius(X, radius), mode)

    def _find_within_radius(self, X: MatrixLike | None, radius: float | None) -> SearchResult:
        check_is_fitted(self)
        if radius is None:
            radius = self.radius
        _RADIUS_RULE.check("radius", radius)
        return self._find_neighbors(X, sys.maxsize, radius)
