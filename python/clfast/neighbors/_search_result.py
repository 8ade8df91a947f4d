"""The result of a neighbor search."""

from dataclasses import dataclass

from clfast._utils.typing import FloatArray, IndexArray


@dataclass(slots=True)
class SearchResult:
    """Neighbors in CSR layout. Those of query `i` are in the range `indptr[i]:indptr[i + 1]`."""

    distances: FloatArray
    indices: IndexArray
    indptr: IndexArray

    @property
    def n_queries(self) -> int:
        return len(self.indptr) - 1
