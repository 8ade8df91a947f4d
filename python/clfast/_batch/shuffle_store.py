"""On-disk storage of texts and their class codes, for repeated passes in shuffled order."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

#: A batch consists of hundreds of chunks, so that it has all classes even if the input is sorted.
CHUNK_BYTES = 16 << 10
BATCH_BYTES = 4 << 20
#: The approximate size of a row without its text.
_ROW_OVERHEAD_BYTES = 32


class ShuffleStore:
    """Appends rows to a file in chunks, which are the unit of shuffling."""

    def __init__(self, file: IO[bytes]) -> None:
        self.n_rows = 0
        self._file = file
        self._schema = None
        self._chunk_offsets = [np.zeros(1, np.int64)]

    def add_rows(self, rows: pa.Table) -> None:
        """Add a table that has a column "text"."""
        if not len(rows):
            return
        [batch] = rows.combine_chunks().to_batches()
        row_bytes = pc.binary_length(batch["text"]).to_numpy() + _ROW_OVERHEAD_BYTES
        _, starts = np.unique((row_bytes.cumsum() - row_bytes) // CHUNK_BYTES, return_index=True)
        spans = zip(starts, [*starts[1:], len(batch)], strict=True)
        chunk_bytes = [self._file.write(batch[start:stop].serialize()) for start, stop in spans]
        self._chunk_offsets.append(self._chunk_offsets[-1][-1] + np.cumsum(chunk_bytes))
        self._schema = batch.schema
        self.n_rows += len(batch)

    def read_shuffled(self, rng: np.random.Generator) -> Iterator[pa.Table]:
        """Yield batches that together contain every row once."""
        offsets = np.concatenate(self._chunk_offsets).tolist()
        chunks = []
        n_bytes = 0
        for index in rng.permutation(len(offsets) - 1):
            self._file.seek(offsets[index])
            data = self._file.read(offsets[index + 1] - offsets[index])
            chunks.append(pa.ipc.read_record_batch(data, self._schema))
            n_bytes += len(data)
            if n_bytes >= BATCH_BYTES:
                yield pa.Table.from_batches(chunks).combine_chunks()
                chunks = []
                n_bytes = 0
        if chunks:
            yield pa.Table.from_batches(chunks).combine_chunks()
