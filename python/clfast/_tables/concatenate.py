"""Concatenation of tables in memory."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from clfast._tables.columns import Column, JsonColumn, from_strings, get_arrow_type, to_list
from clfast._tables.readers.json_lines import parse_json_rows
from clfast._tables.schema_union import SchemaUnion
from clfast._tables.table import FileStart, Table
from clfast._utils.typing import ArrowStrings, IndexArray


def concatenate_tables(tables: Sequence[Table], path: Path) -> Table:
    """Return one table named `path`. A column is null in the rows of a table without it."""
    first_table = tables[0]
    line_numbers = None
    if any(table.line_numbers is not None for table in tables):
        line_numbers = np.concatenate([_get_line_numbers(table) for table in tables])
    result = replace(
        first_table,
        path=path,
        line_numbers=line_numbers,
        location_unit=tables[-1].location_unit,
        file_starts=_list_file_starts(tables, path),
    )
    if first_table.json_rows is not None:
        json_rows = _concatenate_strings([table.json_rows for table in tables])
        return parse_json_rows(replace(result, json_rows=json_rows))
    aligned_columns: Sequence[Sequence[Column | None]]
    if all(table.names == first_table.names for table in tables):
        aligned_columns = [table.columns for table in tables]
    else:
        schema = SchemaUnion(tables)
        result = replace(result, names=schema.names, optional_indices=())
        aligned_columns = list(map(schema.align_columns, tables))
    row_counts = list(map(len, tables))
    columns = [
        _concatenate_chunks(chunks, row_counts) for chunks in zip(*aligned_columns, strict=True)
    ]
    return replace(result, columns=columns)


def _get_line_numbers(table: Table) -> IndexArray:
    if table.line_numbers is None:
        return np.arange(len(table)) + 1
    return np.asarray(table.line_numbers, np.int64)


def _list_file_starts(tables: Sequence[Table], path: Path) -> tuple[FileStart, ...]:
    if all(table.path == path for table in tables):
        return ()
    offsets = accumulate(map(len, tables), initial=0)
    return tuple(
        FileStart(offset + start.row, start.path)
        for offset, table in zip(offsets, tables, strict=False)
        for start in table.file_starts or [FileStart(0, table.path)]
    )


def _concatenate_chunks(chunks: Sequence[Column | None], row_counts: list[int]) -> Column:
    """Concatenate the chunks of one column. A chunk is None if its table has no such column."""
    present_chunks = [chunk for chunk in chunks if chunk is not None]
    sized_chunks = list(zip(chunks, row_counts, strict=True))
    if all(isinstance(chunk, JsonColumn) for chunk in present_chunks):
        return JsonColumn(partial(_concatenate_json_cells, sized_chunks))
    arrow_type = get_arrow_type(present_chunks[0])
    if arrow_type is not None and all(
        get_arrow_type(chunk) == arrow_type for chunk in present_chunks
    ):
        return pa.chunked_array(
            [pa.nulls(size, arrow_type) if chunk is None else chunk for chunk, size in sized_chunks]
        )
    lists = ([None] * size if chunk is None else to_list(chunk) for chunk, size in sized_chunks)
    return list(chain.from_iterable(lists))


def _concatenate_json_cells(sized_chunks: Sequence[tuple[Column | None, int]]) -> ArrowStrings:
    return _concatenate_strings(
        [
            chunk.cells if isinstance(chunk, JsonColumn) else from_strings([""] * size)
            for chunk, size in sized_chunks
        ]
    )


def _concatenate_strings(arrays: Sequence[ArrowStrings]) -> ArrowStrings:
    return pa.concat_arrays([array.cast(pa.large_string()) for array in arrays])
