"""Base class of the estimators that search their training samples for nearest neighbors."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from sklearn.utils import Tags

from clfast import _core
from clfast._base import Estimator, check_is_fitted
from clfast._utils.arrays import cast_result
from clfast._utils.param_validation import (
    CALLABLE,
    INFINITY,
    NONE,
    InstanceOf,
    IntegerRange,
    OneOf,
    RealRange,
    Rule,
)
from clfast._utils.sparse_interface import get_csr_class
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import CsrMatrix, FloatArray, IndexArray, MatrixLike, StateDict
from clfast._utils.validation import (
    Features,
    check_features,
    get_feature_state,
    restore_feature_state,
)
from clfast.neighbors._metrics import NATIVE_METRICS, Metric, MetricParams, resolve_metric
from clfast.neighbors._pairwise_fallback import find_neighbors_pairwise
from clfast.neighbors._search_result import SearchResult
from clfast.neighbors._training_data import StoredRows

MODE_RULE = OneOf("connectivity", "distance")
_METRIC_NAME_RULE = InstanceOf(str, "a metric name for sklearn.metrics.pairwise_distances")
_METRIC_PARAMS_RULE = InstanceOf(dict, "a dict")


class BaseNeighbors(Estimator):
    """Base class that provides an exact k-nearest neighbor search of the training samples."""

    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | {
        "n_neighbors": IntegerRange(1),
        "algorithm": OneOf("auto", "ball_tree", "kd_tree", "brute"),
        "leaf_size": IntegerRange(1),
        "metric": _METRIC_NAME_RULE | CALLABLE,
        "p": NONE | RealRange(0, exclusive=True) | INFINITY,
        "metric_params": NONE | _METRIC_PARAMS_RULE,
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "algorithm": """
            algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
                Ignored. The search method is selected from the data, and is always exact.""",
        "leaf_size": """
            leaf_size : int, default=30
                Ignored. Present for compatibility with scikit-learn.""",
        "metric": """
            metric : str or callable, default="minkowski"
                Distance between samples. Euclidean and cosine distances have fast kernels. Other
                metrics, including "precomputed", use `sklearn.metrics.pairwise_distances`.""",
        "p": """
            p : float, default=2
                Exponent of the Minkowski metric: 1 is Manhattan distance, and 2 is Euclidean.""",
        "metric_params": """
            metric_params : dict or None, default=None
                Keyword arguments of the metric.""",
        "effective_metric_": """
            effective_metric_ : str or callable
                Canonical form of `metric`, such as "euclidean" for "minkowski" with `p=2`.""",
        "effective_metric_params_": """
            effective_metric_params_ : dict
                Keyword arguments of `effective_metric_`.""",
        "n_samples_fit_": """
            n_samples_fit_ : int
                Number of stored training samples.""",
        "X_train": """
            X : {array-like, sparse matrix} of shape (n_samples, n_features)
                Training samples, or a dense square distance matrix if `metric="precomputed"`.""",
        "X_queries": """
            X : {array-like, sparse matrix} of shape (n_queries, n_features) or None
                Query samples. If None, each training sample is a query, and is excluded from its
                own neighbors.""",
        "n_neighbors_override": """
            n_neighbors : int or None, default=None
                Number of neighbors of each query. None uses the constructor's value.""",
        "return_distance": """
            return_distance : bool, default=True
                Whether to return the distances as well as the indices.""",
        "mode": """
            mode : {"connectivity", "distance"}, default="connectivity"
                Whether the entry for a neighbor is 1 or its distance.""",
        "graph": """
            graph : sparse matrix of shape (n_queries, n_samples_fit_)
                CSR matrix with an entry for each neighbor of each query.""",
    }
    metric: Metric
    p: float | None
    metric_params: MetricParams | None

    def kneighbors(
        self,
        X: MatrixLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[FloatArray, IndexArray] | IndexArray:
        """Find the nearest training samples of each query, in ascending order of distance.

        Parameters
        ----------
        %(X_queries)s
        %(n_neighbors_override)s
        %(return_distance)s

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Distances to the neighbors. Returned only if `return_distance` is True.
        indices : ndarray of shape (n_queries, n_neighbors)
            Indices of the neighbors among the stored training samples.
        """
        result = self._find_k_nearest(X, n_neighbors)
        indices = result.indices.reshape(result.n_queries, -1)
        return (result.distances.reshape(indices.shape), indices) if return_distance else indices

    def kneighbors_graph(
        self,
        X: MatrixLike | None = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
    ) -> CsrMatrix:
        """Build the graph that connects each query to its nearest training samples.

        Parameters
        ----------
        %(X_queries)s
        %(n_neighbors_override)s
        %(mode)s

        Returns
        -------
        %(graph)s
        """
        MODE_RULE.check("mode", mode)
        return self._build_graph(self._find_k_nearest(X, n_neighbors), mode)

    def _find_k_nearest(self, X: MatrixLike | None, n_neighbors: int | None) -> SearchResult:
        check_is_fitted(self)
        if n_neighbors is None:
            n_neighbors = self.n_neighbors
        self._parameter_rules["n_neighbors"].check("n_neighbors", n_neighbors)
        n_candidates = self.n_samples_fit_ - 1 if X is None else self.n_samples_fit_
        if n_neighbors > n_candidates:
            raise ValueError(
                f"n_neighbors is {n_neighbors}; it must be at most {n_candidates}, "
                "the number of candidate training samples"
            )
        return self._find_neighbors(X, n_neighbors, np.inf)

    def _find_neighbors(
        self, X: MatrixLike | None, n_neighbors: int, radius: float
    ) -> SearchResult:
        """Find up to `n_neighbors` training samples within `radius` of each query."""
        with self._open_progress_context(type(self).__name__) as context:
            samples = self._samples.features
            queries = None if X is None else check_features(self, X, context, reset=False)
            metric = self.effective_metric_
            result: _core.Neighbors | SearchResult
            if metric in NATIVE_METRICS:
                query_matrix = queries.matrix if queries else None
                result = _core.find_neighbors(
                    context, samples.matrix, query_matrix, metric == "cosine", n_neighbors, radius
                )
            else:
                query_array = queries.array if queries else None
                metric_params = self.effective_metric_params_
                result = find_neighbors_pairwise(
                    samples.array, query_array, metric, metric_params, n_neighbors, radius
                )
        dtype = np.promote_types(samples.dtype, (queries or samples).dtype)
        return SearchResult(cast_result(result.distances, dtype), result.indices, result.indptr)

    def _build_graph(self, result: SearchResult, mode: str) -> CsrMatrix:
        data = result.distances if mode == "distance" else np.ones(len(result.indices))
        shape = (result.n_queries, self.n_samples_fit_)
        return get_csr_class()((data, result.indices, result.indptr), shape)

    def _store_samples(self, features: Features) -> None:
        array = features.array
        metric, metric_params = resolve_metric(self.metric, self.p, self.metric_params)
        if metric == "precomputed":
            if features.is_sparse or features.n_rows != features.n_columns:
                raise ValueError(
                    f"X is {'sparse' if features.is_sparse else 'dense'} with the shape "
                    f"{features.shape}; metric='precomputed' requires a dense square matrix"
                )
        elif metric not in NATIVE_METRICS:
            # A trial search makes `fit` raise if the metric is unknown or does not support `X`.
            find_neighbors_pairwise(array[:1], None, metric, metric_params, n_neighbors=0, radius=0)
        self._samples = StoredRows(features)
        self.n_samples_fit_ = features.n_rows
        self.effective_metric_ = metric
        self.effective_metric_params_ = metric_params

    def _get_fitted_state(self) -> StateDict:
        state = get_feature_state(self) | self._samples.to_state()
        state["metric"] = self.effective_metric_
        if self.effective_metric_ not in NATIVE_METRICS:
            state["metric_params"] = self.effective_metric_params_
        return state

    def _set_fitted_state(self, state: StateReader) -> None:
        self._samples = StoredRows.from_state(state, restore_feature_state(self, state))
        self.n_samples_fit_ = self._samples.array.shape[0]
        self.effective_metric_ = state.read_value("metric", _METRIC_NAME_RULE)
        self.effective_metric_params_ = {}
        if self.effective_metric_ not in NATIVE_METRICS:
            self.effective_metric_params_ = state.read_value("metric_params", _METRIC_PARAMS_RULE)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_samples")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags
