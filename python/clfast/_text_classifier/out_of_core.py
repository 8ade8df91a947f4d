"""Out-of-core passes that extend a fit from an in-memory subsample to the whole stream."""

from collections.abc import Iterator
from itertools import chain
from typing import Literal, Protocol

import numpy as np

from clfast import _core
from clfast._text_classifier.feature_set import FeatureSet
from clfast._text_classifier.feature_union import (
    MAX_TERMS,
    FeatureBlock,
    FeatureUnion,
    mask_most_frequent,
    select_vocabulary,
    transform_texts,
)
from clfast._text_classifier.solvers import UNLABELLED, Batch, Codes, Linear
from clfast._text_classifier.svm import fit_svm_in_batches
from clfast._utils.labels import encode_labels
from clfast._utils.string_arrays import DocumentBatch, to_packed
from clfast._utils.typing import (
    ArrowStrings,
    Label,
    LabelArray,
)
from clfast._utils.validation import Features
from clfast.text._analysis import Analysis
from clfast.text._duplicates import find_duplicates
from clfast.text._tfidf import compute_idf

#: Rarer terms are pruned during counting. In a random order, few of them would have been selected.
MAX_COUNTED_TERMS = 2 * MAX_TERMS
#: The limit on samples times classes in a batch.
MAX_BATCH_SCORES = 1 << 21

type Partition = Literal["labelled", "unlabelled", "held out"]


class Stream(Protocol):
    """Samples that need not fit in memory."""

    #: The label of each code.
    names: list[Label]
    #: The numbers of samples that `batches` yields.
    n_labelled: int
    n_unlabelled: int
    #: Whether some labelled samples are missing from the sample in memory.
    has_more_labels: bool

    def batches(self, partition: Partition) -> Iterator[tuple[ArrowStrings, Codes]]:
        """Yield Arrow strings and their codes, in a random order."""


class StreamReader:
    """Reads a stream as features, with codes that index `classes`."""

    def __init__(self, stream: Stream, classes: LabelArray) -> None:
        self.n_labelled = stream.n_labelled
        self.n_unlabelled = stream.n_unlabelled
        self.has_more_labels = stream.has_more_labels
        self._stream = stream
        self._n_classes = len(classes)
        self._codes = np.append(
            encode_labels(stream.names, None).map_to_classes(classes).codes, UNLABELLED
        )

    def fit_block(
        self, analysis: Analysis, sample: DocumentBatch, n_classes: int, context: _core.CallContext
    ) -> FeatureBlock | None:
        """Fit a feature set to the stream, and return it with the matrix of `sample`."""
        # Importing pyarrow would slow down fits in memory.
        from clfast.text._term_counts import TermCounts

        parts: list[TermCounts] = []
        for texts, _ in self._read_partitions("labelled", "held out", "unlabelled"):
            parts.append(
                TermCounts.from_batches([(analysis.text_analyzer, to_packed(texts))], context)
            )
            if sum(len(part.table) for part in parts) > 3 * MAX_COUNTED_TERMS:
                merged = TermCounts.merge(*parts)
                mask = mask_most_frequent(merged.document_counts, MAX_COUNTED_TERMS)
                parts = [merged._replace(table=merged.table.filter(mask))]
        if not len((counts := TermCounts.merge(*parts)).table):
            return None
        selected = select_vocabulary(counts.document_counts, n_classes)
        document_counts = counts.document_counts[selected]
        idf = compute_idf(counts.n_documents, document_counts)
        feature_set = FeatureSet(analysis, counts.select_terms(selected), idf)
        return FeatureBlock(
            feature_set, transform_texts(feature_set, sample, context), document_counts
        )

    def read_batches(
        self, union: FeatureUnion, context: _core.CallContext
    ) -> Iterator[tuple[Batch, Codes]]:
        """Yield one pass over the training samples."""
        for matrix, codes in self._read_matrices(union, context, "labelled", "unlabelled"):
            yield Batch.from_matrix(matrix, context), codes

    def fit_svm(self, union: FeatureUnion, seed: int, context: _core.CallContext) -> Linear:
        n_epochs = int(np.clip(1_000_000 // self.n_labelled, 2, 5))
        batches = (
            (Features.from_array(matrix, context), codes)
            for _ in range(n_epochs)
            for matrix, codes in self._read_matrices(union, context, "labelled")
        )
        return fit_svm_in_batches(
            batches,
            n_samples=self.n_labelled,
            n_epochs=n_epochs,
            n_classes=self._n_classes,
            seed=seed,
            context=context,
        )

    def read_held_out(self, context: _core.CallContext) -> tuple[list[str], Codes]:
        """Return distinct held-out texts with no near-duplicate in training, and their codes."""
        import pyarrow as pa

        texts: list[str] = []
        codes: list[int] = []
        for batch, batch_codes in self._read_partitions("held out"):
            texts += batch.to_pylist()
            codes += self._codes[batch_codes].tolist()
        held_out = pa.array(texts, pa.large_string())
        is_distinct = np.ones(len(texts), bool)
        for batch, _ in self._read_partitions("labelled"):
            # A group is numbered by its first member, and the training texts come first.
            groups = find_duplicates(
                to_packed(pa.chunked_array([*batch.chunks, held_out])), context
            )
            is_distinct &= groups.near[len(batch) :] == len(batch) + np.arange(len(texts))
        indices = np.flatnonzero(is_distinct)
        return [texts[index] for index in indices], np.array(codes, np.int64)[indices]

    def _read_partitions(self, *partitions: Partition) -> Iterator[tuple[ArrowStrings, Codes]]:
        return chain.from_iterable(map(self._stream.batches, partitions))

    def _read_matrices(
        self, union: FeatureUnion, context: _core.CallContext, *partitions: Partition
    ) -> Iterator[tuple[ArrowStrings, Codes]]:
        batch_size = -(-MAX_BATCH_SCORES // self._n_classes)
        for texts, codes in self._read_partitions(*partitions):
            for start in range(0, len(codes), batch_size):
                rows = slice(start, start + batch_size)
                yield union.transform(to_packed(texts[rows]), context), self._codes[codes[rows]]
