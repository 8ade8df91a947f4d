"""Reservoir sampling of a stream of texts, with limits on rows and bytes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MAX_ROWS = 100_000
MAX_TEXT_BYTES = 40 << 20
#: The rank of a row that must be sampled. Other ranks are drawn uniformly from [0, 1).
PINNED_RANK = -1.0
#: Longer texts are truncated, so that one of them cannot use most of `MAX_TEXT_BYTES`.
_MAX_TEXT_LENGTH = 1 << 20
#: Eviction runs when a limit is exceeded by this factor, which amortizes its cost.
_EVICTION_FACTOR = 1.25
_MAX_CHUNKS = 1000
#: Eviction merges a smaller chunk with the next one.
_MIN_CHUNK_BYTES = 1 << 20


class Reservoir:
    """Retains the rows of lowest rank within the limits, independently of batch boundaries."""

    def __init__(self, limit_fraction: float = 1.0) -> None:
        """`limit_fraction` scales `MAX_ROWS` and `MAX_TEXT_BYTES`."""
        self._max_rows = int(limit_fraction * MAX_ROWS)
        self._max_bytes = int(limit_fraction * MAX_TEXT_BYTES)
        self._chunks: list[pa.Table] = []
        self._n_rows = 0
        self._n_bytes = 0
        #: Every row with a lower rank is in the sample.
        self.rank_threshold = 1.0

    def add_rows(self, rows: pa.Table) -> None:
        """Add a table that has the columns "text" and "rank", and any others."""
        rows = rows.filter(pc.less(rows["rank"], self.rank_threshold))
        if len(rows) and _measure_text_bytes(rows).max() > _MAX_TEXT_LENGTH:
            truncated_texts = pc.utf8_slice_codeunits(rows["text"], 0, _MAX_TEXT_LENGTH)
            rows = rows.set_column(rows.column_names.index("text"), "text", truncated_texts)
        if len(rows) or not self._chunks:
            self._chunks.append(rows)
        self._n_rows += len(rows)
        self._n_bytes += int(_measure_text_bytes(rows).sum())
        if (
            self._n_rows > _EVICTION_FACTOR * self._max_rows
            or self._n_bytes > _EVICTION_FACTOR * self._max_bytes
            or len(self._chunks) > _MAX_CHUNKS
        ):
            self._evict_rows(self._max_rows)

    def pop_rows(self, max_rows: int = MAX_ROWS) -> pa.Table:
        """Return the sample in input order, and empty the reservoir."""
        self._evict_rows(min(max_rows, self._max_rows))
        rows = pa.concat_tables(self._chunks)
        self._chunks = []
        return rows

    def _evict_rows(self, max_rows: int) -> None:
        rows = pa.concat_tables(self._chunks)
        ranks = rows["rank"].to_numpy()
        order = np.argsort(ranks, kind="stable")[np.count_nonzero(ranks == PINNED_RANK) :]
        cumulative_bytes = _measure_text_bytes(rows)[order].cumsum()
        n_retained = min(max_rows, int((cumulative_bytes <= self._max_bytes).sum()))
        if n_retained < len(order):
            self.rank_threshold = float(ranks[order[n_retained]])
        # Filter and release one chunk at a time, so that the sample is never in memory twice.
        del rows
        unfiltered_chunks = self._chunks[::-1]
        self._chunks = []
        while unfiltered_chunks:
            chunk = unfiltered_chunks.pop()
            chunk = chunk.filter(pc.less(chunk["rank"], self.rank_threshold))
            if self._chunks and self._chunks[-1].nbytes < _MIN_CHUNK_BYTES:
                chunk = pa.concat_tables([self._chunks.pop(), chunk]).combine_chunks()
            self._chunks.append(chunk)
        self._n_rows = n_retained
        self._n_bytes = int(cumulative_bytes[n_retained - 1]) if n_retained else 0


def _measure_text_bytes(rows: pa.Table) -> NDArray[np.int64]:
    return pc.binary_length(rows["text"]).to_numpy().astype(np.int64)
