"""PCA over shards.

With few columns, the shards' scatter matrices are added. With many, each pass multiplies a block
of vectors by the scatter. A *sketch* is a few rows that have the scatter of many.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._base import warn_unless_converged
from clfast._utils.arrays import as_c_contiguous
from clfast._utils.typing import Float64Array, FloatArray
from clfast.decomposition import PCA
from clfast.distributed._shards import (
    BlockMatrix,
    Collection,
    Shards,
    compute_moments,
    get_unit_weights,
    map_blocks,
    reduce_blocks,
    sum_blocks,
    to_features,
)

#: The size of a scatter matrix is quadratic in the number of features.
_MAX_SCATTER_FEATURES = 2048
#: The scatter matrix's rounding error exceeds a variance below this fraction of the largest.
#: Sketches are slower, but preserve such a variance.
_MIN_RELATIVE_VARIANCE = 1e-8
#: The relative residual at which an eigenvector has converged.
_TOLERANCE = 1e-7
_MAX_ITERATIONS = 300
#: The basis is restarted with two blocks when it has this many.
_MAX_BASIS_BLOCKS = 5


class _Sketch(NamedTuple):
    n_rows: int
    mean: NDArray[np.float64]
    rows: NDArray[np.float64]


def fit_pca(model: PCA, X: Collection, _: object) -> None:
    shards = Shards.from_collection(model, X)
    _, mean, scatters = compute_moments(shards.blocks, get_unit_weights)
    n_requested = model._resolve_n_components(shards.n_rows, shards.n_columns)
    scatter = float(scatters.sum())
    count = n_requested or 64
    max_rank = min(shards.n_rows, shards.n_columns)
    while (
        shards.n_columns > _MAX_SCATTER_FEATURES
        and (_MAX_BASIS_BLOCKS + 1) * (count + 10) < max_rank
    ):
        rows = _run_block_lanczos(shards, mean, count)
        if n_requested or (rows**2).sum() > model._variance_ratio * scatter:
            break
        count *= 2
    else:
        rows = _compute_exact_sketch(shards, mean, n_requested, model._variance_ratio * scatter)
    svd = _decompose_sketches([_Sketch(shards.n_rows, mean, rows)], min(len(rows), max_rank))
    model._set_fitted_attributes(svd, shards.n_rows, scatter, shards.dtype)
    model._sketch = None


def _compute_exact_sketch(
    shards: Shards, mean: NDArray[np.float64], count: int | None, min_scatter: float
) -> NDArray[np.float64]:
    """Return `count` leading rows of the sketch, or else enough for `min_scatter`."""
    if shards.n_columns <= max(shards.n_rows, _MAX_SCATTER_FEATURES):
        values, vectors = np.linalg.eigh(sum_blocks(_compute_scatter, shards.blocks, mean)[0])
        values = values[::-1].clip(0)
        vectors = vectors.T[::-1]
        count = min(count or int(np.searchsorted(values.cumsum(), min_scatter)) + 2, len(values))
        if values[count - 1] > _MIN_RELATIVE_VARIANCE * values[0]:
            return np.sqrt(values[:count, None]) * vectors[:count]
    return reduce_blocks(map_blocks(_compute_sketch, shards.blocks), _merge_sketches).rows[:count]


def _compute_scatter(rows: BlockMatrix, mean: NDArray[np.float64]) -> tuple[NDArray[np.float64]]:
    block_moments = _core.compute_scatter_matrix(_core.CallContext(), to_features(rows).matrix)
    offset = block_moments.mean - mean
    return (block_moments.scatter + rows.shape[0] * np.outer(offset, offset),)


def _compute_sketch(rows: BlockMatrix) -> _Sketch:
    features = to_features(rows.astype(np.float64, copy=False))
    return _as_sketch(features.n_rows, PCA()._compute_centered_svd(features, min(rows.shape)))


def _merge_sketches(*sketches: _Sketch) -> _Sketch:
    n_rows = sum(sketch.n_rows for sketch in sketches)
    return _as_sketch(n_rows, _decompose_sketches(list(sketches), n_rows))


def _as_sketch(n_rows: int, svd: _core.Svd) -> _Sketch:
    return _Sketch(n_rows, svd.mean, svd.singular_values[:, None] * svd.right_vectors.T)


def _decompose_sketches(sketches: list[_Sketch], count: int) -> _core.Svd:
    """As in `PCA.partial_fit`, one extra row represents each sketch's mean."""
    roots = np.sqrt([sketch.n_rows for sketch in sketches])
    means = roots[:, None] * np.array([sketch.mean for sketch in sketches])
    rows = np.vstack([*(sketch.rows for sketch in sketches), means])
    mean_direction = np.concatenate([np.zeros(len(rows) - len(roots)), roots])
    return PCA()._compute_centered_svd(to_features(rows), min(count, *rows.shape), mean_direction)


def _run_block_lanczos(
    shards: Shards, mean: NDArray[np.float64], count: int
) -> NDArray[np.float64]:
    """Return `count` leading rows of the sketch, by block Lanczos with thick restarts."""
    width = count + 10
    basis = products = np.zeros((shards.n_columns, 0))
    new_vectors = np.random.default_rng(0).standard_normal((shards.n_columns, width))
    for _ in range(_MAX_ITERATIONS):
        # One orthogonalization is not enough if the residuals are nearly dependent.
        for _ in range(2):
            new_vectors = np.linalg.qr(new_vectors - basis @ (basis.T @ new_vectors))[0]
        [product] = sum_blocks(
            _multiply_by_scatter, shards.blocks, mean, as_c_contiguous(new_vectors)
        )
        basis = np.hstack([basis, new_vectors])
        products = np.hstack([products, product])
        values, rotation = (array[..., ::-1] for array in np.linalg.eigh(basis.T @ products))
        vectors = basis @ rotation[:, :width]
        residuals = products @ rotation[:, :width] - vectors * values[:width]
        is_unconverged = (
            np.linalg.norm(residuals, axis=0) > _TOLERANCE * values[:width] + 1e-12 * values[0]
        )
        if not is_unconverged[:count].any():
            break
        new_vectors = residuals[:, is_unconverged]
        if basis.shape[1] >= _MAX_BASIS_BLOCKS * width:
            basis = basis @ rotation[:, : 2 * width]
            products = products @ rotation[:, : 2 * width]
    warn_unless_converged(not is_unconverged[:count].any(), None, depth=1)
    return np.sqrt(values[:count].clip(0))[:, None] * vectors[:, :count].T


def _multiply_by_scatter(
    rows: BlockMatrix, mean: NDArray[np.float64], vectors: FloatArray
) -> tuple[Float64Array]:
    features = to_features(rows)
    context = _core.CallContext()
    scores = features.matmul(vectors, 0, context, mean)
    product = _core.compute_transpose_product(context, features.matrix, scores)
    return (product - np.outer(mean, scores.sum(axis=0)),)
