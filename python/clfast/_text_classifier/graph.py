"""The neighbor graph and the embedding of a pool, and label propagation on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from clfast import _core
from clfast._text_classifier.config import DIFFUSION
from clfast._text_classifier.feature_union import count_documents
from clfast._text_classifier.pool import Pool
from clfast._text_classifier.solvers import Codes
from clfast._utils.typing import (
    FloatArray,
    IndexArray,
)
from clfast._utils.validation import Features
from clfast.cluster._distortion import normalize_rows
from clfast.decomposition import TruncatedSVD
from clfast.neighbors._graph import build_graph, normalize_adjacency

MIN_NEIGHBORS = 5
MAX_NEIGHBORS = 15
#: Up to this many samples, the exact search is no slower than the approximate one.
MAX_EXACT_SAMPLES = 5000
MAX_EXACT_LONG_TEXTS = 15_000
#: In long texts, terms with a higher document frequency and count take most of the search time,
#: and have a negligible effect on the neighbors.
MAX_SEARCH_FREQUENCY = 0.05
MAX_SEARCH_COUNT = 300
#: The fraction of the edge weights that an encoder's neighbors get.
ENCODER_EDGE_WEIGHT = 0.7
N_DIMENSIONS = 64
#: Each step mixes this fraction of the neighbors' embedding with a sample's original one.
SMOOTHING_ALPHA = 0.8
N_SMOOTHING_STEPS = 6


@dataclass(frozen=True, eq=False)
class PoolGraph:
    """The label-independent structure of a pool."""

    #: Symmetrically normalized cosine similarities of neighbors.
    adjacency: Features
    #: Unit vectors from latent semantic analysis (LSA), smoothed over the graph.
    embedding: Features

    def diffuse_labels(
        self, codes: Codes, n_classes: int, context: _core.CallContext
    ) -> NDArray[np.float32]:
        """Return the density of each class at each sample. Each column sums to 1."""
        mass = _core.diffuse_labels(
            context, self.adjacency.matrix, codes, n_classes, DIFFUSION.alpha, DIFFUSION.n_steps
        )
        return mass / np.maximum(mass.sum(axis=0), np.float32(1e-30))

    def regress_labels(
        self, codes: Codes, n_classes: int, context: _core.CallContext
    ) -> NDArray[np.float64]:
        """Return the scores of class-balanced ridge regression on the embedding.

        Unlike diffusion, it discounts directions that do not predict the label, such as language.
        """
        labelled_codes = codes[codes >= 0]
        points = self.embedding.select_rows(codes >= 0, context)
        counts = np.bincount(labelled_codes, minlength=n_classes)
        sample_weights = len(labelled_codes) / (n_classes * counts[labelled_codes])
        weighted = sample_weights[:, None] * points.array
        gram = _core.compute_transpose_product(context, points.matrix, weighted) + np.eye(
            points.n_columns
        )
        class_sums = np.zeros((n_classes, points.n_columns))
        np.add.at(class_sums, labelled_codes, weighted)
        weights = np.linalg.solve(gram, (class_sums - class_sums.mean(axis=0)).T)
        return self.embedding.matmul(weights.astype(np.float32), 0, context)


class GraphBuilder:
    """Caches the neighbor search and LSA, for graphs with any number of classes."""

    def __init__(self, pool: Pool, n_jobs: int | None) -> None:
        self._pool = pool
        self._n_jobs = n_jobs
        self._distances: list[Any] = []

    @cached_property
    def _lsa_points(self) -> NDArray[np.float32]:
        features = self._pool.batch.features
        n_dimensions = min(N_DIMENSIONS, max(features.n_rows // 3, 2), features.n_columns)
        points = TruncatedSVD(n_dimensions, tol=0.1, n_jobs=self._n_jobs).fit_transform(
            features.array
        )
        # The first direction is close to the mean of all texts, which separates no classes.
        return normalize_rows(points[:, int(n_dimensions > 2) :].astype(np.float32, copy=False))

    def get_neighbors(
        self, indices: NDArray[np.intp], context: _core.CallContext
    ) -> tuple[FloatArray, IndexArray]:
        """Return the distances and indices of these samples' neighbors, the nearest first."""
        if self._distances:
            shape = len(self._pool), -1
            graph = self._distances[0]
            return graph.data.reshape(shape)[indices], graph.indices.reshape(shape)[indices]
        points, _ = self._select_search_features(context)
        queries = Features.from_array(points.array[indices], context).matrix
        # Each query also finds itself.
        n_neighbors = min(MAX_NEIGHBORS + 1, len(self._pool))
        neighbors = _core.find_neighbors(context, points.matrix, queries, True, n_neighbors, np.inf)
        shape = -1, n_neighbors
        return neighbors.distances.reshape(shape), neighbors.indices.reshape(shape)

    def _select_search_features(self, context: _core.CallContext) -> tuple[Features, int]:
        """Return the n-gram features to search, and the sample limit of an exact search."""
        features = self._pool.batch.features
        if not self._pool.has_short_texts:
            max_count = max(MAX_SEARCH_FREQUENCY * features.n_rows, MAX_SEARCH_COUNT)
            is_rare = count_documents(features.array) <= max_count
            if 2 * is_rare.sum() > len(is_rare):
                return Features.from_array(
                    features.array[:, is_rare], context
                ), MAX_EXACT_LONG_TEXTS
        return features, MAX_EXACT_SAMPLES

    def _find_neighbors(self, context: _core.CallContext) -> list[Any]:
        """Return the distances by n-grams, and by an encoder's vectors if there are any."""
        pool = self._pool
        searches = [self._select_search_features(context)]
        if pool.encoder_batch:
            searches.append((pool.encoder_batch.features, MAX_EXACT_SAMPLES))
        n_neighbors = min(MAX_NEIGHBORS, len(pool) - 1)
        seed = pool.settings.seed
        return [
            build_graph(
                points, n_neighbors, "cosine", len(pool) <= max_exact_samples, seed, context
            ).distances
            for points, max_exact_samples in searches
        ]

    def build(self, n_classes: int, context: _core.CallContext) -> PoolGraph:
        self._distances = self._distances or self._find_neighbors(context)
        n_neighbors = max(len(self._pool) // (5 * n_classes), MIN_NEIGHBORS)
        graphs = [_build_adjacency(distances, n_neighbors) for distances in self._distances]
        graph = graphs[0]
        if len(graphs) > 1:
            graph = (1 - ENCODER_EDGE_WEIGHT) * graph + ENCODER_EDGE_WEIGHT * graphs[1]
        adjacency = Features.from_array(graph.astype(np.float32), context)

        points = self._lsa_points
        for _ in range(N_SMOOTHING_STEPS):
            points = adjacency.matmul(points, 0, context).astype(np.float32)
            points = SMOOTHING_ALPHA * points + (1 - SMOOTHING_ALPHA) * self._lsa_points
        return PoolGraph(adjacency, Features.from_array(normalize_rows(points), context))


def _build_adjacency(distances: Any, n_neighbors: int) -> Any:
    """Build the graph from CSR `distances`, whose rows have equal lengths and are sorted."""
    n_samples = distances.shape[0]
    similarities = np.maximum(1 - distances.data.reshape(n_samples, -1)[:, :n_neighbors], 0)
    indices = distances.indices.reshape(n_samples, -1)[:, :n_neighbors].ravel()
    indptr = np.arange(n_samples + 1) * similarities.shape[1]
    edges = sp.csr_array((similarities.ravel(), indices, indptr), distances.shape, copy=True)
    return normalize_adjacency(edges, 1e-9)
