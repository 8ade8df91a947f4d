"""Serialization of output batches as Arrow IPC streams, until the output schema is known."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa

from clfast._tables.columns import JsonColumn, to_arrow_or_json
from clfast._tables.table import Table
from clfast._tables.write import OutputBatch

#: The schema metadata key of a batch's header. Checkpoints store both.
_HEADER_KEY = b"clfast.part"


def serialize_batch(batch: OutputBatch) -> pa.Buffer:
    """Return one IPC stream. Streams can be concatenated."""
    table, added_columns = batch
    columns = [to_arrow_or_json(column) for column in [*table.columns, *added_columns.values()]]
    json_mask = [isinstance(column, JsonColumn) for column in columns]
    header = [str(table.path), table.names, list(added_columns), table.optional_indices, json_mask]
    arrow_table = pa.table(
        [column.cells if isinstance(column, JsonColumn) else column for column in columns],
        list(map(str, range(len(columns)))),
        metadata=(table.metadata or {}) | {_HEADER_KEY: json.dumps(header)},
    )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, arrow_table.schema) as writer:
        writer.write_table(arrow_table)
    return sink.getvalue()


def read_spooled_batch(file: IO[bytes]) -> OutputBatch:
    """Read the batch at the current position of `file`."""
    arrow_table = pa.ipc.open_stream(file).read_all()
    metadata = arrow_table.schema.metadata
    path, names, added_names, optional_indices, json_mask = json.loads(metadata.pop(_HEADER_KEY))
    columns = [
        JsonColumn(column.combine_chunks()) if is_json else column
        for column, is_json in zip(arrow_table.columns, json_mask, strict=True)
    ]
    table = Table(
        Path(path),
        names,
        columns[: len(names)],
        metadata=metadata or None,
        optional_indices=tuple(optional_indices),
    )
    return table, dict(zip(added_names, columns[len(names) :], strict=True))


def read_spooled_batches(path: Path) -> Iterator[OutputBatch]:
    with path.open("rb") as file:
        while file.peek(1):
            yield read_spooled_batch(file)
