"""Term counts in an Arrow table, which can be computed for each partition and then merged."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clfast import _core
from clfast._utils.string_arrays import from_packed, to_packed
from clfast._utils.typing import IndexArray
from clfast._utils.vocabulary import Terms
from clfast.text._analysis import PreparedBatch

_COUNT_COLUMNS = "document_count", "occurrence_count"


class TermCounts(NamedTuple):
    """The document frequency and total occurrence count of each term of a corpus."""

    n_documents: int
    #: One row for each term, sorted by term, with the columns "term" and `_COUNT_COLUMNS`.
    table: pa.Table

    @classmethod
    def from_batches(
        cls, batches: Iterable[PreparedBatch], context: _core.CallContext
    ) -> TermCounts:
        counter = _core.TermCounter()
        for analyzer, documents in batches:
            counter.add_documents(context, analyzer, documents)
        document_counts = counter.merge_vocabularies(context).astype(np.int64)
        occurrence_counts = counter.count_occurrences(context)
        term_indices = np.arange(len(document_counts))
        selection = counter.select_terms(context, term_indices, _core.Weighting(), None, "float32")
        terms = from_packed(selection.terms).cast(pa.large_string())
        table = pa.table([terms, document_counts, occurrence_counts], ["term", *_COUNT_COLUMNS])
        return cls(counter.n_documents, table)

    @staticmethod
    def merge(*partition_counts: TermCounts) -> TermCounts:
        concatenated = pa.concat_tables([counts.table for counts in partition_counts])
        # Buffers received from Dask workers may be misaligned, which makes `group_by` warn. `take`
        # copies them.
        aligned = concatenated.take(np.arange(len(concatenated)))
        groups = aligned.group_by("term", use_threads=False)
        table = groups.aggregate([(name, "sum") for name in _COUNT_COLUMNS])
        table = table.rename_columns([name.removesuffix("_sum") for name in table.column_names])
        table = table.select(["term", *_COUNT_COLUMNS]).sort_by("term")
        return TermCounts(sum(counts.n_documents for counts in partition_counts), table)

    @property
    def document_counts(self) -> NDArray[np.int64]:
        return self.table["document_count"].to_numpy()

    @property
    def occurrence_counts(self) -> NDArray[np.int64]:
        return self.table["occurrence_count"].to_numpy()

    def select_terms(self, term_indices: IndexArray) -> Terms:
        utf8, offsets = to_packed(self.table["term"].take(term_indices))
        return Terms(utf8[: offsets[-1]].copy(), offsets)
