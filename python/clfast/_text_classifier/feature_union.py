"""Fits feature sets to texts, and concatenates their matrices."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from clfast import _core
from clfast._text_classifier.feature_set import WEIGHTING, FeatureSet
from clfast._utils.string_arrays import DocumentBatch
from clfast._utils.typing import (
    CsrMatrix,
    FloatArray,
    IndexArray,
)
from clfast._utils.vocabulary import Terms
from clfast.text._analysis import Analysis
from clfast.text._csr import stack_csr_batches
from clfast.text._tfidf import compute_idf

#: Limits on a feature set, which bound a model's load time regardless of the corpus size.
MAX_TERMS = 2**17
MAX_WEIGHTS = 2**25


@dataclass(frozen=True, eq=False)
class FeatureBlock:
    """A feature set, and the document-term matrix of a list of texts."""

    feature_set: FeatureSet
    matrix: CsrMatrix
    #: The document count of each term, among the texts to which the feature set was fitted.
    document_counts: NDArray[np.int64]

    def take(self, indices: IndexArray) -> FeatureBlock:
        return FeatureBlock(self.feature_set, self.matrix[indices], self.document_counts)

    def select_terms(self, mask: NDArray[np.bool_]) -> FeatureBlock:
        if mask.all():
            return self
        original = self.feature_set
        feature_set = FeatureSet(original.analysis, original.terms.select(mask), original.idf[mask])
        matrix = _normalize_rows(self.matrix[:, mask])
        return FeatureBlock(feature_set, matrix, self.document_counts[mask])

    def get_held_out_matrix(
        self, indices: IndexArray, *, are_fitted: NDArray[np.bool_]
    ) -> CsrMatrix:
        """Return the rows at `indices` without the terms that each alone added to the vocabulary.

        `are_fitted` indicates for each index whether the feature set was fitted to its text.
        """
        matrix = self.matrix[indices]
        is_unique = self.document_counts[matrix.indices] == 1
        matrix.data[is_unique & are_fitted.repeat(np.diff(matrix.indptr))] = 0
        return _normalize_rows(matrix)


#: Takes an analysis, texts, `n_classes` and a `CallContext`. Returns None if there are no terms.
type BlockFitter = Callable[[Analysis, _core.Corpus, int, _core.CallContext], FeatureBlock | None]


def fit_block(
    analysis: Analysis, texts: _core.Corpus, n_classes: int, context: _core.CallContext
) -> FeatureBlock | None:
    """Fit a feature set to the most frequent terms of `texts`."""
    counter = _core.TermCounter()
    counter.add_documents(context, analysis.text_analyzer, texts)
    counts = counter.merge_vocabularies(context)
    if not len(counts):
        return None
    selected = select_vocabulary(counts, n_classes)
    document_counts = counts[selected].astype(np.int64)
    idf = compute_idf(counter.n_documents, document_counts)
    selection = counter.select_terms(context, selected, WEIGHTING, idf, "float32")
    matrix = stack_csr_batches([selection.matrix], len(idf), np.dtype(np.float32))
    return FeatureBlock(FeatureSet(analysis, Terms(*selection.terms), idf), matrix, document_counts)


def transform_texts(
    feature_set: FeatureSet, texts: DocumentBatch, context: _core.CallContext
) -> CsrMatrix:
    """Return the CSR matrix of `texts`."""
    rows = feature_set.terms.get_hash_table(context).transform(
        context, feature_set.analysis.text_analyzer, texts, WEIGHTING, feature_set.idf, "float32"
    )
    return stack_csr_batches([rows], len(feature_set.idf), np.dtype(np.float32))


def select_vocabulary(counts: IndexArray, n_classes: int) -> NDArray[np.intp]:
    """Return term indices by descending count, so that frequent terms share cache lines."""
    selected = np.flatnonzero(mask_most_frequent(counts, min(MAX_TERMS, MAX_WEIGHTS // n_classes)))
    return selected[np.argsort(-counts[selected].astype(np.int64), kind="stable")]


def mask_most_frequent(counts: IndexArray, max_terms: int) -> NDArray[np.bool_]:
    """Return a mask of the `max_terms` largest `counts`."""
    if len(counts) <= max_terms:
        return np.ones(len(counts), bool)
    min_count = np.partition(counts, -max_terms)[-max_terms]
    mask = counts > min_count
    # Ties are spread over the sorted terms, so that no script loses all of its terms.
    tied = np.flatnonzero(counts == min_count)
    mask[tied[np.linspace(0, len(tied) - 1, max_terms - mask.sum(), dtype=int)]] = True
    return mask


def count_documents(matrix: CsrMatrix) -> NDArray[np.intp]:
    """Return the number of rows of the CSR `matrix` that have each term."""
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def _normalize_rows(matrix: CsrMatrix) -> CsrMatrix:
    """Scale the rows of the CSR `matrix` to unit norm, in place."""
    squared_matrix = sp.csr_array((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape)
    norms = np.sqrt(squared_matrix @ np.ones(matrix.shape[1], np.float32))
    matrix.data /= np.maximum(norms, 1e-12).repeat(np.diff(matrix.indptr))
    return matrix


class FeatureUnion:
    """The terms in `mask` of several feature sets, each multiplied by its value in `scales`."""

    def __init__(
        self, blocks: Mapping[str, FeatureBlock], scales: FloatArray, mask: NDArray[np.bool_]
    ) -> None:
        self.feature_sets = {name: block.feature_set for name, block in blocks.items()}
        self._scales = scales[mask].astype(np.float32)
        self._mask = mask

    def concatenate(self, matrices: Sequence[CsrMatrix]) -> CsrMatrix:
        """Return one CSR matrix from a matrix for each feature set."""
        matrix = sp.hstack(matrices, format="csr") if len(matrices) > 1 else matrices[0]
        matrix = matrix if self._mask.all() else matrix[:, self._mask]
        data = matrix.data * self._scales[matrix.indices]
        return sp.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)

    def transform(self, texts: DocumentBatch, context: _core.CallContext) -> CsrMatrix:
        feature_sets = self.feature_sets.values()
        return self.concatenate([transform_texts(block, texts, context) for block in feature_sets])

    def split_weights(self, weights: FloatArray) -> dict[str, NDArray[np.float32]]:
        """Return weights for each feature set that score as `weights` does on the union."""
        expanded = np.zeros((len(self._mask), weights.shape[1]), np.float32)
        expanded[self._mask] = self._scales[:, None] * weights
        parts = np.split(expanded, np.cumsum([len(s.terms) for s in self.feature_sets.values()]))
        return dict(zip(self.feature_sets, parts, strict=False))
