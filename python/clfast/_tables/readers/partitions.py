"""A directory of partition files as one table, with a column for each `key=value` directory."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from clfast._tables.chunking import Batch
from clfast._tables.columns import JsonColumn, take_cells
from clfast._tables.directory import list_partition_files
from clfast._tables.formats import get_format
from clfast._tables.input_source import EmptyInputError, InputSource
from clfast._tables.read_request import ColumnRequest
from clfast._tables.table import Table, normalize_column_name
from clfast._tables.write import encode_json_lines
from clfast._utils.string_arrays import from_packed, pack_strings

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def read_partitions(
    source: InputSource,
    request: ColumnRequest,
    read_file: Callable[[InputSource, ColumnRequest], Iterator[Batch]],
) -> Iterator[Batch]:
    """Yield the batches of each partition file, in the order of their names."""
    paths = list(list_partition_files(source.path))
    for path in paths:
        if get_format(path) != get_format(paths[0]):
            raise ValueError(
                f"{source.path} has files of different formats, {paths[0].name} and {path.name}; "
                f"use a pattern such as '{source.path / '**' / '*'}{paths[0].suffix}'"
            )
    partitions = _parse_partitions([path.relative_to(source.path) for path in paths])
    keys = set(map(normalize_column_name, partitions))
    required = [name for name in request.required if normalize_column_name(name) not in keys]
    request = replace(request, required=required)
    for file_index, path in enumerate(paths):
        if not path.stat().st_size:
            continue
        with suppress(EmptyInputError):
            for batch in read_file(replace(source, path=path), request):
                indices = [file_index] * len(batch.table)
                added_columns = {
                    key: take_cells(values, indices)
                    for key, values in partitions.items()
                    if not batch.table.has_column(key)
                }
                table = _add_columns(batch.table, added_columns)
                progress = (file_index + batch.progress) / len(paths)
                yield replace(batch, table=table, progress=progress)


def _parse_partitions(paths: list[Path]) -> dict[str, pa.Array]:
    """Return each key's value for each path, as integers if all of them are."""
    records = list(map(_parse_partition_path, paths))
    partitions = {}
    for key in dict.fromkeys(key for record in records for key in record):
        cells = [record.get(key, _NULL_PARTITION) for record in records]
        values = pa.array(
            [None if cell == _NULL_PARTITION else cell for cell in cells], pa.string()
        )
        is_integer = all(map(_INTEGER.fullmatch, set(cells) - {_NULL_PARTITION}))
        partitions[key] = values.cast(pa.int64()) if is_integer else values
    return partitions


def _parse_partition_path(path: Path) -> dict[str, str]:
    segments = [name.partition("=") for name in path.parent.parts]
    return {unquote(key): unquote(value) for key, separator, value in segments if separator}


def _add_columns(table: Table, columns: dict[str, pa.Array]) -> Table:
    json_rows = table.json_rows
    if json_rows is not None and columns:
        lines = encode_json_lines(table, columns).tobytes().splitlines()
        json_rows = from_packed(pack_strings(lines))
        columns = {
            name: JsonColumn.from_values(values.to_pylist()) for name, values in columns.items()
        }
    return replace(
        table,
        names=[*table.names, *columns],
        columns=[*table.columns, *columns.values()],
        json_rows=json_rows,
    )
