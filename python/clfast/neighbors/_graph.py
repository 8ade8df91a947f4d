"""Exact and approximate k-nearest neighbor graphs."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from clfast import _core
from clfast._base import draw_seed
from clfast._runtime import resolve_max_threads
from clfast._utils.docstrings import expand_docstrings
from clfast._utils.param_validation import BOOLEAN, N_JOBS, RANDOM_STATE, IntegerRange, OneOf
from clfast._utils.progress import open_progress_bar
from clfast._utils.typing import MatrixLike, RandomStateLike
from clfast._utils.validation import Features

EXACT_RULE = OneOf("auto") | BOOLEAN
#: Up to about this number of samples, the exact search is no slower than NN-descent.
_MAX_EXACT_SAMPLES = 20_000
#: The recall is estimated from the exact neighbors of this number of samples.
_N_RECALL_QUERIES = 200


@dataclass(frozen=True, eq=False)
class NeighborGraph:
    """The k-nearest neighbor graph that `neighbor_graph` returns.

    Parameters
    ----------
    distances : scipy.sparse.csr_array of shape (n_samples, n_samples)
        Distances from each sample to its neighbors, stored in ascending order within each row.
    recall : float
        Fraction of those neighbors that are among the true nearest ones, estimated on a subsample.
    """

    distances: sp.csr_array
    recall: float


@expand_docstrings
def neighbor_graph(
    X: MatrixLike,
    n_neighbors: int = 10,
    *,
    metric: str = "euclidean",
    exact: bool | str = "auto",
    random_state: RandomStateLike = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> NeighborGraph:
    """Build the graph that connects each sample to the nearest other samples.

    Parameters
    ----------
    %(X)s
    n_neighbors : int, default=10
        Number of neighbors of each sample, which must be less than `n_samples`.
    metric : {"euclidean", "cosine"}, default="euclidean"
        Distance between samples.
    exact : "auto" or bool, default="auto"
        Whether the search is exact. "auto" is True for up to 20,000 samples. The approximate search
        takes linear time in `n_samples`. It may miss a neighbor, but its distances are exact.
    random_state : int, RandomState instance or None, default=0
        Seed of the approximate search.
    %(n_jobs)s
    %(verbose)s

    Returns
    -------
    graph : NeighborGraph
        The distances to the neighbors, and the estimated recall.

    Examples
    --------
    >>> from clfast.neighbors import neighbor_graph
    >>> graph = neighbor_graph([[0], [1], [5]], n_neighbors=1)
    >>> graph.distances.indices.tolist()
    [1, 0, 1]
    """
    IntegerRange(1).check("n_neighbors", n_neighbors)
    OneOf("euclidean", "cosine").check("metric", metric)
    EXACT_RULE.check("exact", exact)
    RANDOM_STATE.check("random_state", random_state)
    N_JOBS.check("n_jobs", n_jobs)
    with open_progress_bar("Finding neighbors", show=bool(verbose)) as report_progress:
        context = _core.CallContext(resolve_max_threads(n_jobs), report_progress)
        features = Features.from_array(X, context)
        if n_neighbors >= features.n_rows:
            raise ValueError(
                f"n_neighbors is {n_neighbors}; it must be less than n_samples={features.n_rows}"
            )
        return build_graph(features, n_neighbors, metric, exact, draw_seed(random_state), context)


def build_graph(
    features: Features,
    n_neighbors: int,
    metric: str,
    exact: bool | str,
    seed: int,
    context: _core.CallContext,
) -> NeighborGraph:
    """Run `neighbor_graph` on validated arguments."""
    n_samples = features.n_rows
    matrix = features.matrix
    is_cosine = metric == "cosine"
    is_exact = n_samples <= _MAX_EXACT_SAMPLES if exact == "auto" else exact
    if is_exact:
        neighbors = _core.find_neighbors(context, matrix, None, is_cosine, n_neighbors, np.inf)
        return NeighborGraph(to_csr(neighbors, n_samples), recall=1.0)
    neighbors = _core.build_approximate_graph(context, matrix, is_cosine, n_neighbors, seed)
    n_queries = min(_N_RECALL_QUERIES, n_samples)
    query_indices = np.random.default_rng(seed).choice(n_samples, n_queries, replace=False)
    queries = Features.from_array(features.array[query_indices], context).matrix
    # Each query is its own nearest neighbor, so the exact search needs one extra.
    exact_neighbors = _core.find_neighbors(
        context, matrix, queries, is_cosine, n_neighbors + 1, np.inf
    )
    max_distances = exact_neighbors.distances.reshape(-1, n_neighbors + 1)[:, -1:]
    is_true_neighbor = neighbors.distances.reshape(-1, n_neighbors)[query_indices] <= max_distances
    return NeighborGraph(to_csr(neighbors, n_samples), recall=float(is_true_neighbor.mean()))


def to_csr(neighbors: _core.Neighbors, n_samples: int) -> sp.csr_array:
    """Return the distances, with a row for each query and a column for each sample."""
    shape = (len(neighbors.indptr) - 1, n_samples)
    return sp.csr_array((neighbors.distances, neighbors.indices, neighbors.indptr), shape)


def normalize_adjacency(adjacency: sp.csr_array, min_degree: float) -> sp.csr_array:
    """Return `D^(-1/2) W D^(-1/2)`, where `W = max(adjacency, adjacency.T)` has the degrees `D`."""
    symmetric = adjacency.maximum(adjacency.T)
    scales = sp.diags_array(np.maximum(symmetric.sum(axis=1), min_degree) ** -0.5)
    return scales @ symmetric @ scales
