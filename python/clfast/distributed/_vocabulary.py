"""Fits a vectorizer on shards, in one pass that gathers every term with its counts."""

from typing import Any

import numpy as np

from clfast import _core
from clfast.distributed._shards import (
    Collection,
    get_partitions,
    map_blocks,
    reduce_blocks,
    sum_blocks,
)
from clfast.text import CountVectorizer
from clfast.text._term_counts import TermCounts


def fit_vectorizer(model: CountVectorizer, X: Collection, _: object) -> None:
    model._warn_unused_parameters()
    blocks = get_partitions(X)
    if model.vocabulary is not None:
        model._set_fixed_vocabulary()
        model._idf = model._compute_idf(*sum_blocks(_count_documents, blocks, model))
        return
    counts = reduce_blocks(map_blocks(_count_terms, blocks, model), TermCounts.merge)
    selected = model._select_terms(
        lambda: counts.occurrence_counts, counts.n_documents, counts.document_counts
    )
    model._idf = model._compute_idf(counts.n_documents, counts.document_counts[selected])
    model._terms = counts.select_terms(selected)
    model.fixed_vocabulary_ = False


def _count_terms(texts: Any, model: CountVectorizer) -> TermCounts:
    return TermCounts.from_batches(
        model._resolve_analysis().iter_batches(texts) if len(texts) else [], _core.CallContext()
    )


def _count_documents(texts: Any, model: CountVectorizer) -> tuple[int, Any]:
    rows = model._transform_batches(
        model._resolve_analysis().iter_batches(texts), _core.Weighting(), None, np.dtype("f4")
    )
    return rows.shape[0], np.bincount(rows.indices, minlength=rows.shape[1])
