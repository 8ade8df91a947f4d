"""Reading of any input format, in batches or as one table."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn, Unpack

from clfast._tables.chunking import BadRow, Batch
from clfast._tables.columns import is_blank
from clfast._tables.concatenate import concatenate_tables
from clfast._tables.formats import DOCUMENT_DIRECTORY
from clfast._tables.input_source import EmptyInputError, InputSource
from clfast._tables.limits import describe_expansion, get_expansion_limit
from clfast._tables.read_request import ColumnOptions, ColumnRequest
from clfast._tables.readers.delimited import read_delimited
from clfast._tables.readers.json_lines import read_json
from clfast._tables.readers.partitions import read_partitions
from clfast._tables.readers.plain_text import read_documents, read_lines
from clfast._tables.readers.xlsx import read_workbook
from clfast._tables.table import Table, find_column, normalize_column_name

#: A callback for each malformed row. It may raise.
type BadRowHandler = Callable[[BadRow], None]


class BadRowError(ValueError):
    """A row is malformed. Callers add a note that recommends `--bad-rows`."""

    def __init__(self, row: BadRow) -> None:
        super().__init__(row)
        self.row = row


class AllRowsBadError(ValueError):
    """Every row is malformed, so the first error probably applies to the entire file."""

    def __init__(self, first_row: BadRow) -> None:
        super().__init__(f"every row is bad, as at {first_row}")


def raise_bad_row(row: BadRow) -> NoReturn:
    raise BadRowError(row)


def read_batches(
    source: InputSource,
    required: Sequence[str],
    on_bad_row: BadRowHandler = raise_bad_row,
    **options: Unpack[ColumnOptions],
) -> Generator[Batch]:
    """Yield at least one batch of `source`, which must have the `required` columns.

    A JSON batch has only the keys of its rows, so a JSON column is missing only if no batch has it.
    """
    request = ColumnRequest(required, **options)
    missing_names = list(required)
    first_batch_names: list[str] = []
    is_empty = True
    for batch in _read_source(source, request):
        table = batch.table
        if is_empty and not source.is_json:
            for name in required:
                find_column(source.name, table.names, name)
        missing_names = [name for name in missing_names if not table.has_column(name)]
        first_batch_names = first_batch_names or table.names
        for row in batch.bad_rows:
            on_bad_row(row)
        is_empty = False
        if request.optional is not None:
            table = table.select_columns(request.match_indices(table.names))
            table = replace(table, json_rows=None)
        yield replace(batch, table=table)
    if is_empty:
        raise EmptyInputError(source)
    if first_batch_names:
        for name in missing_names:
            find_column(source.name, first_batch_names, name)


def read_batches_allow_empty(
    source: InputSource,
    required: Sequence[str],
    on_bad_row: BadRowHandler,
    **options: Unpack[ColumnOptions],
) -> Generator[Batch]:
    """Yield the batches of `source`, or none if it is empty, as one of many files may be."""
    with suppress(EmptyInputError):
        yield from read_batches(source, required, on_bad_row, **options)


def read_table(
    source: InputSource | Path,
    required: Sequence[str],
    on_bad_row: BadRowHandler = raise_bad_row,
    **options: Unpack[ColumnOptions],
) -> Table:
    """Read all rows into memory. If `source` is a path, the file must be UTF-8."""
    source = InputSource.from_path(source, None) if isinstance(source, Path) else source
    stored_bytes = sum(path.stat().st_size for path in source.list_stored_files())
    tables = []
    n_bytes = 0
    first_bad_row = None
    for batch in read_batches(source, required, on_bad_row, **options):
        n_bytes += batch.n_bytes
        if stored_bytes and n_bytes > get_expansion_limit(stored_bytes):
            raise ValueError(
                f"{describe_expansion(source.name, stored_bytes)}; split it, or use predict or "
                "--stream, which read it in batches"
            )
        tables.append(batch.table)
        first_bad_row = first_bad_row or next(iter(batch.bad_rows), None)
    if first_bad_row and not any(map(len, tables)):
        raise AllRowsBadError(first_bad_row)
    table = concatenate_tables(tables, source.name)
    if not table.names:
        raise ValueError(f"{source.name} has no row with a {required[0]!r}")
    return _drop_blank_columns(table, required)


def _read_source(source: InputSource, request: ColumnRequest) -> Iterator[Batch]:
    if source.is_partitioned:
        return read_partitions(source, request, _read_source)
    if source.format == "xlsx":
        return read_workbook(source, request)
    if source.format == "parquet":
        # `pyarrow.parquet` is slow to import.
        from clfast._tables.readers.parquet import read_parquet

        return read_parquet(source, request)
    if source.is_json:
        return read_json(source, request)
    if source.format == "txt":
        needs_labels = "label" in map(normalize_column_name, request.required)
        return read_lines(source, require_single_label=needs_labels)
    if source.format == DOCUMENT_DIRECTORY:
        return read_documents(source)
    return read_delimited(source, request.required)


def _drop_blank_columns(table: Table, required: Sequence[str]) -> Table:
    """Drop the optional columns that are blank and not `required`."""
    required_indices = {find_column(table.path, table.names, name) for name in required}
    blank_indices = {
        index
        for index in table.optional_indices
        if index not in required_indices and is_blank(table.columns[index])
    }
    indices = [index for index in range(len(table.names)) if index not in blank_indices]
    return replace(table.select_columns(indices), optional_indices=())
