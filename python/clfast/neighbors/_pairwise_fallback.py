"""Neighbor search by scikit-learn's pairwise distances, for metrics without a Rust kernel."""

import numpy as np
from sklearn.metrics import pairwise_distances_chunked

from clfast._utils.arrays import describe_array
from clfast._utils.typing import CsrMatrix, FloatArray, IndexArray
from clfast.neighbors._metrics import Metric, MetricParams
from clfast.neighbors._search_result import SearchResult

_WORKING_MEMORY_MEGABYTES = 32


def find_neighbors_pairwise(
    samples: FloatArray | CsrMatrix,
    queries: FloatArray | CsrMatrix | None,
    metric: Metric,
    metric_params: MetricParams,
    n_neighbors: int,
    radius: float,
) -> SearchResult:
    """Find up to `n_neighbors` samples within `radius` of each query, as the kernel does.

    If `queries` is None, each sample is a query, and is excluded from its own neighbors.
    """
    neighbor_distances: list[FloatArray] = []
    neighbor_indices: list[IndexArray] = []
    chunks = pairwise_distances_chunked(
        samples if queries is None else queries,
        samples,
        metric=metric,
        working_memory=_WORKING_MEMORY_MEGABYTES,
        **metric_params,
    )
    for chunk in chunks:
        if not isinstance(chunk, np.ndarray) or not np.isfinite(chunk).all():
            actual = (
                describe_array(chunk) if isinstance(chunk, np.ndarray) else type(chunk).__name__
            )
            raise ValueError(
                f"metric={metric!r} must return a dense matrix of finite distances, got {actual}"
            )
        for query_index, distances in enumerate(chunk, start=len(neighbor_indices)):
            max_rank = min(n_neighbors, len(distances) - 1)
            max_distance = min(radius, np.partition(distances, max_rank)[max_rank])
            candidates = np.flatnonzero(distances <= max_distance)
            if queries is None:
                candidates = candidates[candidates != query_index]
            indices = candidates[distances[candidates].argsort(kind="stable")][:n_neighbors]
            neighbor_indices.append(indices)
            neighbor_distances.append(distances[indices])
    return SearchResult(
        distances=np.concatenate(neighbor_distances),
        indices=np.concatenate(neighbor_indices),
        indptr=np.cumsum([0, *map(len, neighbor_indices)]),
    )
