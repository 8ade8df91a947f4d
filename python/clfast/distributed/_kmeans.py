"""Lloyd's algorithm over shards. The loop is in Rust, and calls back for each pass."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from clfast import _core
from clfast._utils.typing import (
    FloatArray,
    IndexArray,
)
from clfast.cluster import KMeans
from clfast.cluster._distortion import create_distortion_settings
from clfast.distributed import _shards
from clfast.distributed._shards import (
    BlockMatrix,
    Collection,
    Delayed,
    Shards,
    compute,
    compute_moments,
    map_blocks,
    sum_blocks,
    to_features,
)

#: The initial centers are drawn from a subsample of at most this many samples and dense values.
_MAX_INIT_SAMPLES = 100_000
_MAX_INIT_VALUES = 1 << 25


@dataclass(frozen=True)
class _Run:
    centers: FloatArray
    n_iterations: int
    inertia: float
    sizes: IndexArray


def fit_kmeans(model: KMeans, X: Collection, _: object) -> None:
    shards = Shards.from_collection(model, X)
    n_clusters = model.n_clusters
    if shards.n_rows < n_clusters:
        raise ValueError(f"n_samples={shards.n_rows} should be >= n_clusters={n_clusters}.")
    variance = compute_moments(shards.blocks, _shards.get_unit_weights)[2].mean() / shards.n_rows
    is_plus_plus = isinstance(model.init, str) and model.init == "k-means++"
    seeds = list(model._generate_seeds(1 if is_plus_plus else 10))
    fits = list[_Run]()
    sample = to_features(_draw_init_samples(shards, n_clusters, seeds[0]))
    for seed in seeds:
        start = model._resolve_init(sample, seed)
        if isinstance(start, str):
            start = _core.initialize_centers(
                model._create_context(), sample.matrix, start, n_clusters, seed, None
            )
        fit = _core.fit_lloyd_partitions(
            model._create_context(),
            _Partitions(shards.blocks),
            start,
            model.max_iter,
            model.tol * variance,
        )
        inertia, sizes = sum_blocks(_compute_inertia_and_sizes, shards.blocks, fit.centers)
        fits.append(_Run(fit.centers, fit.n_iterations, inertia, sizes))
    best = min(fits, key=lambda run: run.inertia)
    model.cluster_centers_ = best.centers
    model.n_iter_ = best.n_iterations
    model.inertia_ = best.inertia
    model.__dict__.pop("labels_", None)
    if shards.n_rows <= _shards.MAX_GATHERED_LABELS:
        labels = compute(map_blocks(_predict_labels, shards.blocks, model.cluster_centers_))
        model.labels_ = np.concatenate(labels).view(np.int32)
    model._warn_of_empty_clusters(best.sizes)


def _draw_init_samples(shards: Shards, n_clusters: int, seed: int) -> Any:
    """Use all samples if they are few, so that an in-memory fit has the same initial centers."""
    max_samples = _MAX_INIT_SAMPLES if shards.is_sparse else _MAX_INIT_VALUES // shards.n_columns
    size = min(max(min(max_samples, _MAX_INIT_SAMPLES), 10 * n_clusters), shards.n_rows)
    rows = np.sort(np.random.default_rng(seed).choice(shards.n_rows, size, replace=False))
    offsets = np.cumsum([0, *shards.sizes])
    block_indices = np.split(rows, np.searchsorted(rows, offsets[1:-1]))
    spans = zip(shards.blocks, block_indices, offsets, strict=False)
    parts = compute(
        [block[block_rows - start] for block, block_rows, start in spans if len(block_rows)]
    )
    return sp.vstack([*map(sp.csr_array, parts)], "csr") if shards.is_sparse else np.vstack(parts)


@dataclass(frozen=True)
class _Partitions:
    """The reductions over `blocks` that `_core.fit_lloyd_partitions` calls in each iteration."""

    blocks: list[Delayed]

    def compute_statistics(self, centers: FloatArray) -> _core.ClusterStatistics:
        sums, sizes = sum_blocks(_sum_by_cluster, self.blocks, centers)
        return {"sums": np.ascontiguousarray(_to_dense(sums), np.float64), "sizes": sizes.tolist()}

    def find_farthest_samples(self, centers: FloatArray) -> _core.FarthestSamples:
        _, candidates = _shards.reduce_blocks(
            map_blocks(_find_farthest_samples, self.blocks, centers), _merge_farthest_samples
        )
        return {
            "values": np.array([_to_dense(row)[0] for _, _, row in candidates], np.float64),
            "labels": [int(label) for _, label, _ in candidates],
        }


def _to_dense(rows: BlockMatrix) -> FloatArray:
    return np.array(rows) if isinstance(rows, np.ndarray) else rows.toarray()


def _assign_samples(rows: BlockMatrix, centers: FloatArray) -> _core.CenterAssignment:
    matrix = to_features(rows).matrix
    return _core.assign_to_centers(
        _core.CallContext(), matrix, centers, create_distortion_settings("euclidean")
    )


def _predict_labels(rows: BlockMatrix, centers: FloatArray) -> NDArray[np.uint32]:
    matrix = to_features(rows).matrix
    return _core.find_nearest_centers(
        _core.CallContext(), matrix, centers, create_distortion_settings("euclidean")
    )


def _sum_by_cluster(rows: BlockMatrix, centers: FloatArray) -> tuple[Any, NDArray[np.intp]]:
    labels = _predict_labels(rows, centers)
    n_rows = rows.shape[0]
    membership = sp.csr_array(
        (np.ones(n_rows), (labels, np.arange(n_rows))), (len(centers), n_rows)
    )
    sums = (
        to_features(membership).matmul(rows, 0, _core.CallContext())
        if isinstance(rows, np.ndarray)
        else membership @ rows
    )
    return sums, np.bincount(labels, minlength=len(centers))


def _compute_inertia_and_sizes(
    rows: BlockMatrix, centers: FloatArray
) -> tuple[float, NDArray[np.intp]]:
    assignment = _assign_samples(rows, centers)
    return float(assignment.distortions.sum()), np.bincount(
        assignment.labels, minlength=len(centers)
    )


def _find_farthest_samples(
    rows: BlockMatrix, centers: FloatArray
) -> tuple[int, list[tuple[float, int, Any]]]:
    """Return `n_clusters`, and up to that many samples with their distances and labels."""
    assignment = _assign_samples(rows, centers)
    labels = assignment.labels
    distances = assignment.distortions
    rounding = np.finfo(centers.dtype).eps ** 2 * (centers.astype(np.float64) ** 2).sum(axis=1)
    farthest = np.flatnonzero(distances > 16 * rounding[labels])
    farthest = farthest[np.argsort(-distances[farthest], kind="stable")[: len(centers)]]
    return len(centers), [(distances[row], labels[row], rows[[row]]) for row in farthest]


def _merge_farthest_samples(*parts: tuple[int, list[Any]]) -> tuple[int, list[Any]]:
    rows = sorted((row for _, block_rows in parts for row in block_rows), key=lambda row: -row[0])
    return parts[0][0], rows[: parts[0][0]]
