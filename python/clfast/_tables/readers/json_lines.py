"""JSON Lines and JSON array input.

Rows retain their source text, and a column is built only if it is used.
"""

import json
import re
import reprlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from clfast import _core
from clfast._tables.chunking import BadRow, Batch, Block, BlockReader
from clfast._tables.columns import Column, JsonColumn, JsonType
from clfast._tables.input_source import InputSource
from clfast._tables.label_values import unwrap_label
from clfast._tables.read_request import ColumnRequest
from clfast._tables.table import Table, find_column, normalize_column_name
from clfast._utils.string_arrays import PackedStrings, from_packed, to_packed
from clfast._utils.typing import ArrowStrings

#: The start of an array, or of an object that continues after its first line.
_MULTILINE_START = re.compile(rb"\s*(\[|\{[^\r\n]*+(?<=[{\[,])[\r\n])")


def read_json(source: InputSource, request: ColumnRequest) -> Iterator[Batch]:
    """Yield the batches. The first bytes of a `.json` file show whether it is JSON Lines."""
    needs_text_check = bool(request.has_text and request.required)
    with source.open_stream() as stream:
        reader = BlockReader(source, stream)
        parse_block: Callable[[Block], _core.JsonResult] = _core.read_json_lines
        if source.format == "json" and _MULTILINE_START.match(reader.block.data):
            parse_block = _ArrayParser(source).parse_block
        for result in reader.parse_blocks(parse_block):
            names, columns = _make_lazy_columns(result.index, result.rows)
            if names and needs_text_check:
                find_column(source.name, names, request.required[0])
                needs_text_check = False
            table = Table(
                source.name, names, columns, result.status.line_numbers, from_packed(result.rows)
            )
            yield _reject_invalid_rows(reader.make_batch(result.status, table), request)


def parse_json_rows(table: Table) -> Table:
    """Return the table with one column for each key that its `json_rows` have."""
    if table.json_rows is None:
        return table
    rows = to_packed(table.json_rows)
    names, columns = _make_lazy_columns(_core.JsonObjectIndex(rows), rows)
    return replace(table, names=names, columns=columns)


class _ArrayParser:
    """Parses a JSON array, and tracks across blocks whether it is open."""

    def __init__(self, source: InputSource) -> None:
        self._source = source
        self._is_in_array = False

    def parse_block(self, block: Block) -> _core.JsonResult:
        try:
            result = _core.read_json_array(block, self._is_in_array)
        except ValueError as error:
            raise ValueError(f"{self._source.name}, {error}") from None
        self._is_in_array = result.is_in_array
        if self._is_in_array and block.is_last and result.status.n_bytes == len(block.data):
            raise ValueError(f"{self._source.name} is truncated: its JSON array is never closed")
        return result


def _make_lazy_columns(
    index: _core.JsonObjectIndex, rows: PackedStrings
) -> tuple[list[str], list[Column]]:
    """Return names and columns. Keys that differ only in case are merged unless a row has both."""
    names = json.loads(b"[%s]" % b",".join(index.get_keys()))
    key_groups: dict[str, list[int]] = {}
    for key_id, name in enumerate(names):
        key_groups.setdefault(normalize_column_name(name), []).append(key_id)
    merged_groups = {
        group[0]: group
        for group in key_groups.values()
        if len(group) > 1 and index.build_column(rows, group)
    }
    alias_ids = {key_id for group in merged_groups.values() for key_id in group[1:]}
    primary_ids = [key_id for key_id in range(len(names)) if key_id not in alias_ids]
    columns: list[Column] = [
        JsonColumn(partial(_build_cells, index, rows, merged_groups.get(key_id, [key_id])))
        for key_id in primary_ids
    ]
    return [names[key_id] for key_id in primary_ids], columns


def _build_cells(
    index: _core.JsonObjectIndex, rows: PackedStrings, key_ids: list[int]
) -> ArrowStrings:
    cells = index.build_column(rows, key_ids)
    assert cells is not None
    return from_packed(cells)


def _describe_nested_cell(cell: str, *, is_label: bool) -> str | None:
    """Return the error message for an array or object in a required column, or None if valid."""
    if not is_label and re.match(r'\{\s*"[0-9]+"\s*:', cell):
        return 'contains an entire column; in pandas, write the file with orient="records"'
    if not is_label:
        return f"contains {reprlib.repr(cell)[1:-1]}; expected one text or number"
    try:
        unwrap_label(json.loads(cell))
    except ValueError as error:
        return str(error)
    return None


def _reject_invalid_rows(batch: Batch, request: ColumnRequest) -> Batch:
    """Move the rows without a text, or with an invalid nested value, to `batch.bad_rows`."""
    table = batch.table
    messages: dict[int, str] = {}
    for position, name in enumerate(request.required):
        types = np.full(len(table), JsonType.MISSING)
        if table.has_column(name):
            column = table.get_column(name)
            assert isinstance(column, JsonColumn)
            types = column.types
            describe_cell = cache(partial(_describe_nested_cell, is_label=request.is_label(name)))
            for row in np.flatnonzero(types == JsonType.NESTED).tolist():
                if message := describe_cell(column.cells[row].as_py()):
                    messages.setdefault(row, f"{name!r} {message}")
        if request.has_text and position == 0:
            rows = np.flatnonzero(types == JsonType.MISSING).tolist()
            messages |= dict.fromkeys(rows, f"the object has no {name!r}")
    if not messages:
        return batch
    assert table.line_numbers is not None
    assert table.json_rows is not None
    bad_rows = batch.bad_rows + [
        BadRow(
            table.path, int(table.line_numbers[row]), message, table.json_rows[row].as_py().encode()
        )
        for row, message in messages.items()
    ]
    bad_rows.sort(key=lambda row: row.line_number or 0)
    valid_indices = np.setdiff1d(np.arange(len(table)), list(messages))
    # Parsing again drops the keys that only the rejected rows have.
    return replace(batch, table=parse_json_rows(table.take_rows(valid_indices)), bad_rows=bad_rows)
