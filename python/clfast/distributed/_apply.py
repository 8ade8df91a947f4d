"""Applies a fitted estimator's methods to each partition."""

from copy import copy
from typing import Any

import numpy as np

from clfast.distributed._shards import (
    BlockMatrix,
    Collection,
    compute,
    count_rows,
    get_partitions,
    map_blocks,
)


def predict(estimator: object, X: Collection, method: str = "predict") -> Collection:
    """Apply a fitted estimator's method to each partition of a Dask collection.

    One sample is computed immediately, to infer the shape of the result.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator or `Pipeline`.
    X : Dask array, data frame, series or bag, or list of delayed blocks
        Input samples.
    method : str, default="predict"
        The name of the method, such as "predict_proba".

    Returns
    -------
    result : Dask array of shape (n_samples, ...)
        The lazy result, with the partitions of `X`.
    """
    import dask.array as da

    blocks = get_partitions(X)
    # A later fit must not change the result of the lazy task graph.
    apply = getattr(copy(estimator), method)
    templates = (compute(map_blocks(_infer_empty_result, [block], apply))[0] for block in blocks)
    if (
        empty_result := next((template for template in templates if template is not None), None)
    ) is None:
        raise ValueError("X has no rows")
    sizes = X.chunks[0] if hasattr(X, "numblocks") else [np.nan] * len(blocks)
    results = zip(map_blocks(_apply_to_block, blocks, apply, empty_result), sizes, strict=True)
    arrays = [
        da.from_delayed(result, (size, *empty_result.shape[1:]), meta=empty_result)
        for result, size in results
    ]
    return da.concatenate(arrays, allow_unknown_chunksizes=True)


def transform(estimator: object, X: Collection) -> Collection:
    """Apply a fitted transformer to each partition of a Dask collection.

    Parameters
    ----------
    estimator : transformer
        A fitted transformer or `Pipeline`.
    X : Dask array, data frame, series or bag, or list of delayed blocks
        Input samples.

    Returns
    -------
    X_new : Dask array of shape (n_samples, n_features_new)
        The lazy result. The blocks of a vectorizer are SciPy sparse matrices.
    """
    return predict(estimator, X, "transform")


def _infer_empty_result(block: BlockMatrix, apply: Any) -> Any:
    if not count_rows(block):
        return None
    first_row = (block.iloc if hasattr(block, "iloc") else block)[:1]
    result: BlockMatrix = _apply_to_block(first_row, apply, None)
    return result[:0]


def _apply_to_block(block: BlockMatrix, apply: Any, empty_result: BlockMatrix) -> Any:
    result = apply(block) if count_rows(block) else empty_result
    return result.to_numpy() if hasattr(result, "columns") else result
