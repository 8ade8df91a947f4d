"""Semi-supervised naive Bayes on shards. The EM loop is in Rust, and calls back for each pass."""

from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._base import warn_unless_converged
from clfast.distributed import _shards
from clfast.distributed._shards import (
    Collection,
    Shards,
    compute,
    map_blocks,
    reduce_blocks,
    to_features,
)
from clfast.semi_supervised import EMNaiveBayes

#: Samples, their codes, and the number of labelled samples in the preceding blocks.
type Block = tuple[Any, NDArray[np.int64], int]


def fit_naive_bayes(model: EMNaiveBayes, X: Collection, y: Collection) -> None:
    shards = Shards.from_collection(model, X)
    classes, codes = shards.encode_labels(y, model.unlabelled)
    model._set_classes(classes)
    labelled_offsets = np.cumsum([0, *compute(map_blocks(_count_labelled, codes))]).tolist()
    blocks = list(zip(shards.blocks, codes, labelled_offsets, strict=False))
    settings = model._build_settings()
    fit = _core.fit_mixture_shards(
        model._create_context(),
        partial(_sum_shards, blocks, settings),
        settings,
        n_labelled=labelled_offsets[-1],
        n_unlabelled=shards.n_rows - labelled_offsets[-1],
    )
    warn_unless_converged(fit.converged or not model.max_iter, model.max_iter)
    model._set_fitted_attributes(fit)
    model.__dict__.pop("transduction_", None)
    if shards.n_rows <= _shards.MAX_GATHERED_LABELS:
        transduced_codes = np.concatenate(compute(map_blocks(_transduce_block, blocks, model)))
        model.transduction_ = classes[transduced_codes]


def _count_labelled(codes: NDArray[np.int64]) -> int:
    return int((codes >= 0).sum())


def _sum_shards(
    blocks: list[Block], settings: _core.MixtureSettings, query: _core.MixtureQuery
) -> _core.MixtureSums:
    sums: _core.MixtureSums = reduce_blocks(
        map_blocks(_sum_shard, blocks, settings, query), _add_sums
    )
    # Dask can deserialize an array at an unaligned address, which the kernel rejects.
    sums["feature_counts"] = np.require(sums["feature_counts"], requirements="A")
    sums["component_counts"] = np.require(sums["component_counts"], requirements="A")
    return sums


def _sum_shard(
    block: Block, settings: _core.MixtureSettings, query: _core.MixtureQuery
) -> _core.MixtureSums:
    samples, codes, n_preceding_labelled = block
    matrix = to_features(samples).matrix
    context = _core.CallContext()
    return _core.sum_mixture_shard(context, matrix, codes, n_preceding_labelled, settings, query)


def _add_sums(*shard_sums: _core.MixtureSums) -> _core.MixtureSums:
    return {
        "feature_counts": reduce(np.add, (sums["feature_counts"] for sums in shard_sums)),
        "component_counts": reduce(np.add, (sums["component_counts"] for sums in shard_sums)),
        "log_likelihood": sum(sums["log_likelihood"] for sums in shard_sums),
        "n_correct": sum(sums["n_correct"] for sums in shard_sums),
    }


def _transduce_block(block: Block, model: EMNaiveBayes) -> NDArray[np.int64]:
    samples, codes, _ = block
    return np.where(
        codes >= 0, codes, model._compute_posteriors(to_features(samples)).argmax(axis=1)
    )
