"""Writing of tables, with added columns, in any output format."""

import codecs
import json
import tempfile
from collections.abc import Buffer, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clfast import _core
from clfast._tables import chunking
from clfast._tables.column_encoding import to_json_cells, to_text_cells
from clfast._tables.columns import Column
from clfast._tables.compression import compress
from clfast._tables.formats import get_codec, infer_output_format
from clfast._tables.input_source import InputSource
from clfast._tables.schema_union import SchemaUnion, deduplicate_names
from clfast._tables.table import Table, normalize_column_name
from clfast._utils.atomic_write import write_atomically
from clfast._utils.string_arrays import from_packed, to_packed

#: A table, and the columns to append to it.
type OutputBatch = tuple[Table, Mapping[str, Column]]


@dataclass(frozen=True)
class TextSerializer:
    """Encodes batches as JSON Lines, CSV or TSV. The results can be concatenated."""

    format: str = "jsonl"
    codec: str | None = None
    #: None for JSON Lines.
    schema: SchemaUnion | None = None
    escape_formulas: bool = True

    def encode_header(self, added_names: Iterable[str]) -> Buffer:
        if self.schema is None:
            return b""
        return self._encode_delimited([[name] for name in [*self.schema.names, *added_names]])

    def encode_batch(self, batch: OutputBatch) -> Buffer:
        if self.schema is None:
            return compress(encode_json_lines(*batch), self.codec)
        return self._encode_delimited(_align_batch(batch, self.schema))

    def _encode_delimited(self, columns: Sequence[Column]) -> Buffer:
        delimiter = "\t" if self.format == "tsv" else ","
        lines = _encode_delimited_lines(columns, delimiter, self.escape_formulas)
        return compress(lines, self.codec)


def write_table(
    table: Table,
    path: Path,
    added_columns: Mapping[str, Column] | None = None,
    *,
    escape_formulas: bool = True,
    byte_order_mark: bool = False,
) -> None:
    """Write in the format of `path`'s extension. `byte_order_mark` applies to CSV and TSV."""
    batches = [(table, added_columns or {})]
    with write_atomically(path) as file:
        if byte_order_mark and infer_output_format(path) in ("csv", "tsv"):
            file.write(compress(codecs.BOM_UTF8, get_codec(path)))
        write_batches(lambda: batches, path, file, escape_formulas=escape_formulas)


def write_batches(
    get_batches: Callable[[], Iterable[OutputBatch]],
    path: Path,
    file: IO[bytes],
    *,
    escape_formulas: bool = True,
) -> None:
    """Write to `file` in the format of `path`. `get_batches` is called once for each pass."""
    file_format = infer_output_format(path)
    codec = get_codec(path)
    if file_format == "jsonl":
        file.writelines(map(TextSerializer(file_format, codec).encode_batch, get_batches()))
        return
    schema = SchemaUnion()
    added_names: list[str] = []
    distinct_metadata = []
    for table, added_columns in get_batches():
        schema.add_table(table)
        added_names = list(added_columns)
        if table.metadata not in distinct_metadata:
            distinct_metadata.append(table.metadata)
    if file_format != "parquet":
        serializer = TextSerializer(file_format, codec, schema, escape_formulas)
        file.write(serializer.encode_header(added_names))
        file.writelines(map(serializer.encode_batch, get_batches()))
        return
    from clfast._tables.writers.parquet import write_parquet

    def get_column_batches() -> Iterable[list[Column]]:
        return (_align_batch(batch, schema) for batch in get_batches())

    names = [name.encode(errors="backslashreplace").decode() for name in schema.names + added_names]
    metadata = distinct_metadata[0] if len(distinct_metadata) == 1 else None
    if codec is None:
        write_parquet(get_column_batches, names, metadata, file)
        return
    with tempfile.TemporaryFile(dir=path.resolve().parent) as uncompressed_file:
        write_parquet(get_column_batches, names, metadata, uncompressed_file)
        uncompressed_file.seek(0)
        while block := uncompressed_file.read(chunking.BLOCK_BYTES):
            file.write(compress(block, codec))


def append_row(
    source: InputSource, table: Table, cells: Mapping[str, str], *, escape_formulas: bool = True
) -> bytes:
    """Append a row to the file that `table` was read from, and return its line in CSV or TSV.

    In those formats no column is added. Existing UTF-8 bytes are preserved, and a file in another
    encoding is converted to UTF-8.
    """
    path = source.path
    header = table.delimited_header
    if header is None:
        row = Table(path, list(cells), [[cell] for cell in cells.values()])
        with write_atomically(path) as file:
            write_batches(lambda: [(table, {}), (row, {})], path, file)
        return b""
    with source.open_stream() as stream:
        data = b"".join(iter(stream.read, b""))
    if not source.is_utf8:
        data = codecs.BOM_UTF8 + data.removeprefix(codecs.BOM_UTF8)
    if not data.endswith((b"\n", b"\r")):
        data += b"\r\n"
    columns = [[cells.get(normalize_column_name(name), "")] for name in header.cells]
    line = _encode_delimited_lines(columns, header.delimiter, escape_formulas).tobytes()
    with write_atomically(path) as file:
        file.write(compress(data + line, get_codec(path)))
    return line


def format_columns(table: Table, max_characters: int) -> dict[str, list[str]]:
    """Return every cell as a string that is truncated to `max_characters`."""
    return {
        name: [cell[:max_characters] for cell in from_packed(to_text_cells(column)).to_pylist()]
        for name, column in zip(deduplicate_names(table.names), table.columns, strict=True)
    }


def encode_json_lines(table: Table, added_columns: Mapping[str, Column]) -> NDArray[np.uint8]:
    members = [(name, to_json_cells(column)) for name, column in added_columns.items()]
    if table.json_rows is None:
        named_columns = zip(deduplicate_names(table.names), table.columns, strict=True)
        members[:0] = [
            (name, to_json_cells(column, omit_empty=index in table.optional_indices))
            for index, (name, column) in enumerate(named_columns)
        ]
    return _core.encode_json_lines(
        None if table.json_rows is None else to_packed(table.json_rows),
        [
            (json.dumps(name, ensure_ascii=False).encode(errors="backslashreplace"), cells)
            for name, cells in members
        ],
    )


def _encode_delimited_lines(
    columns: Sequence[Column], delimiter: str, escape_formulas: bool
) -> NDArray[np.uint8]:
    return _core.encode_delimited(list(map(to_text_cells, columns)), delimiter, escape_formulas)


def _align_batch(batch: OutputBatch, schema: SchemaUnion) -> list[Column]:
    table, added_columns = batch
    columns = [
        pa.nulls(len(table)) if column is None else column for column in schema.align_columns(table)
    ]
    return [*columns, *added_columns.values()]
