"""Logistic regression over shards. Each pass returns a gradient or a Hessian-vector product.

The coefficients have a row for each feature, a row of intercepts, and a column for each output.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize

from clfast import _core
from clfast._base import warn_unless_converged
from clfast._utils.labels import Labels, compute_class_weights, count_outputs
from clfast.distributed._shards import (
    Collection,
    Delayed,
    Shards,
    compute_moments,
    map_blocks,
    persist,
    sum_blocks,
    to_features,
)
from clfast.linear_model import LogisticRegression

type Vector = NDArray[np.float64]
#: The labelled samples and their class codes.
type Block = tuple[Any, NDArray[np.uint32]]
#: One Newton iteration makes about as much progress as this many L-BFGS steps.
_LBFGS_STEPS_PER_ITERATION = 30


def fit_logistic(model: LogisticRegression, X: Collection, y: Collection) -> None:
    start = model._get_coefficients() if model.warm_start and hasattr(model, "coef_") else None
    shards = Shards.from_collection(model, X)
    classes, codes = shards.encode_labels(y)
    blocks = persist(map_blocks(_select_labelled, list(zip(shards.blocks, codes, strict=True))))
    [counts] = sum_blocks(_count_classes, blocks, len(classes))
    n_outputs = count_outputs(len(classes))
    weights = compute_class_weights(
        model.class_weight, Labels(classes, np.arange(len(classes))), counts
    )
    total_weight, mean, scatter = compute_moments(blocks, _get_sample_weights, weights)
    if not 0 < total_weight < math.inf:
        raise ValueError(f"the rows' weights sum to {total_weight}; that must be positive")
    # Shards' means of a constant column differ by their rounding.
    scatter[scatter <= total_weight * counts.sum() * (8 * np.finfo(float).eps * mean) ** 2] = 0
    origin = mean if model.fit_intercept else mean[:0]
    if not model.fit_intercept:
        scatter += total_weight * mean**2
    if start is not None and start[0].shape != (shards.n_columns, n_outputs):
        raise ValueError(
            f"the starting weights do not have the shape ({n_outputs}, {shards.n_columns}), "
            f"but {start[0].T.shape}"
        )

    sums = partial(sum_blocks, _sum_shard, blocks, weights)
    strength, l1_ratio = model._resolve_penalty()
    l1 = strength * l1_ratio
    statistics: _core.ShardStatistics = {
        "n_outputs": n_outputs,
        "total_weight": total_weight,
        "origin": origin,
        "scatter": scatter,
    }
    if l1:
        coefficients, n_iter, converged = _fit_l1(model, sums, statistics, l1, strength - l1)
    else:

        def sum_shards(parameters: Vector, vector: Vector | None) -> _core.ShardSums:
            loss, curvature, derivative = sums(parameters, vector)
            return {"loss": loss, "curvature": curvature, "derivative": derivative}

        if shards.is_sparse:
            statistics["scatter"] = _pool_singleton_scatter(blocks, scatter)
        stopping: _core.Stopping = {"tolerance": model.tol, "max_iterations": model.max_iter}
        initial_parameters = start and np.vstack(start, dtype=np.float64).ravel()
        with model._open_progress_context(type(model).__name__) as context:
            fit = _core.fit_logistic_shards(
                context, sum_shards, statistics, initial_parameters, strength, stopping
            )
        coefficients = np.vstack([fit.weights, fit.intercepts])
        n_iter = fit.n_iterations
        converged = fit.converged
    warn_unless_converged(converged, model.max_iter)
    # The softmax is invariant to a constant added to all intercepts.
    parameters = (
        coefficients[:-1].astype(shards.dtype),
        coefficients[-1] - coefficients[-1].mean() * (n_outputs > 1),
    )
    model._set_fitted_attributes(parameters, classes, n_iter)
    if l1:
        model.solver_ = "lbfgs"


def _fit_l1(
    model: LogisticRegression,
    sums: Callable[[Vector, None], tuple[float, float, Vector]],
    statistics: _core.ShardStatistics,
    l1: float,
    l2: float,
) -> tuple[Vector, int, bool]:
    """Run L-BFGS-B on the positive and negative parts of the standardized weights.

    The in-memory coordinate descent would need one pass for each feature.
    """
    n_outputs = statistics["n_outputs"]
    total_weight = statistics["total_weight"]
    origin = statistics["origin"]
    scatter = statistics["scatter"]
    center = (origin if len(origin) else np.zeros_like(scatter))[:, None]
    stds = np.sqrt(np.append(scatter + 4 * l2, total_weight))[:, None]
    scales = np.append(scatter > 0, model.fit_intercept)[:, None] / np.maximum(stds, 1e-150)
    is_penalized = np.append(np.ones(len(scatter)), 0)[:, None]

    def to_coefficients(parts: Vector) -> Vector:
        coefficients = np.subtract(*parts.reshape(2, -1, n_outputs)) * scales
        coefficients[-1] -= (center * coefficients[:-1]).sum(axis=0)
        return coefficients

    def compute_objective(parts: Vector) -> tuple[float, Vector]:
        coefficients = to_coefficients(parts)
        loss, _, gradient = sums(coefficients.ravel(), None)
        gradient = gradient.reshape(-1, n_outputs) + l2 * is_penalized * coefficients
        gradient[:-1] -= center * gradient[-1]
        loss += (
            is_penalized
            * (l1 * scales * parts.reshape(2, -1, n_outputs).sum(axis=0) + l2 / 2 * coefficients**2)
        ).sum()
        return loss, (scales * (l1 * is_penalized + np.stack([gradient, -gradient]))).ravel()

    zeros = np.zeros(2 * len(scales) * n_outputs)
    steps = _LBFGS_STEPS_PER_ITERATION * model.max_iter
    gtol = model.tol * np.abs(compute_objective(zeros)[1]).max() / 10
    options: Any = {"maxiter": steps, "maxfun": 2 * steps + 50, "ftol": 0, "gtol": gtol}
    fit = minimize(
        compute_objective, zeros, jac=True, method="L-BFGS-B", bounds=Bounds(0), options=options
    )
    return to_coefficients(fit.x), -(-fit.nit // _LBFGS_STEPS_PER_ITERATION), fit.status != 1


def _pool_singleton_scatter(blocks: list[Delayed], scatter: Vector) -> Vector:
    """Give each singleton feature the scatter of its sample's merged singleton column.

    The in-memory solver merges those features, so both then take the same steps.
    """
    [counts] = sum_blocks(_count_nonzeros, blocks)
    is_singleton = (counts <= 1) & (np.arange(len(counts)) > 0)
    if is_singleton.sum() <= len(counts) // 8:
        return scatter
    [pooled] = sum_blocks(_compute_singleton_scatter, blocks, np.where(is_singleton, scatter, 0))
    return np.where(is_singleton, pooled, scatter)


def _count_nonzeros(block: Block) -> tuple[NDArray[np.intp]]:
    return (np.bincount(sp.csr_array(block[0]).indices, minlength=block[0].shape[1]),)


def _compute_singleton_scatter(block: Block, scatter: Vector) -> tuple[Vector]:
    pattern = sp.csr_array(block[0] != 0, dtype=np.float64)
    return (pattern.T @ (pattern @ scatter),)


def _select_labelled(pair: tuple[Any, NDArray[np.int64]]) -> Block:
    rows = pair[0]
    is_labelled = pair[1] >= 0
    return rows if is_labelled.all() else rows[is_labelled], pair[1][is_labelled].astype(np.uint32)


def _count_classes(block: Block, n_classes: int) -> tuple[Vector]:
    return (np.bincount(block[1], minlength=n_classes).astype(np.float64),)


def _get_sample_weights(block: Block, class_weights: Vector) -> tuple[Any, Vector]:
    return block[0], class_weights[block[1]]


def _sum_shard(
    block: Block, class_weights: Vector, coefficients: Vector, vector: Vector | None
) -> tuple[float, float, Vector]:
    rows, weights = _get_sample_weights(block, class_weights)
    if not weights.any():
        return 0.0, 0.0, np.zeros_like(coefficients)
    matrix = to_features(rows).matrix
    sums = _core.sum_logistic_shard(
        _core.CallContext(), matrix, block[1], len(class_weights), weights, coefficients, vector
    )
    return sums["loss"], sums["curvature"], sums["derivative"]
