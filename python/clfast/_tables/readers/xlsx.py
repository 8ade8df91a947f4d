"""Spreadsheet workbook input."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from clfast import _core
from clfast._tables.chunking import Batch
from clfast._tables.columns import Column, JsonColumn, from_strings, take_cells
from clfast._tables.header import MAX_TITLE_ROWS, find_header
from clfast._tables.input_source import EmptyInputError, InputSource
from clfast._tables.limits import describe_expansion, get_expansion_limit, is_too_sparse
from clfast._tables.read_request import ColumnRequest
from clfast._tables.table import Table
from clfast._utils.string_arrays import from_packed
from clfast._utils.typing import ArrowStrings

_MAX_BATCH_ROWS = 4096
_MAX_BATCH_CELLS = 1 << 21
_ODS_MERGED_ROWS = re.compile(rb'table:number-rows-spanned="(?!1")')


class _Sheet:
    """A worksheet's cells in coordinate format, without its empty rows and columns."""

    def __init__(self, worksheet: _core.Worksheet) -> None:
        self.name = worksheet.name
        self.row_numbers, self.rows = np.unique(worksheet.rows + 1, return_inverse=True)
        self.column_numbers, self.columns = np.unique(worksheet.columns + 1, return_inverse=True)
        self.values = from_packed(worksheet.values)
        self.is_uncached = np.diff(worksheet.values[1]) == 0
        n_leading_cells = np.searchsorted(self.rows, MAX_TITLE_ROWS + 1)
        self.leading_rows = [
            [""] * len(self.column_numbers) for _ in self.row_numbers[: MAX_TITLE_ROWS + 1]
        ]
        for index, value in enumerate(JsonColumn(self.values[:n_leading_cells]).to_pylist()):
            text = "" if value is None else str(value).strip()
            self.leading_rows[self.rows[index]][self.columns[index]] = text

    def get_reference(self, index: int) -> str:
        """Return the address of the cell at `index`, such as "B4"."""
        letters = ""
        number = int(self.column_numbers[self.columns[index]])
        while number:
            number, letter = divmod(number - 1, 26)
            letters = chr(ord("A") + letter) + letters
        return f"{letters}{self.row_numbers[self.rows[index]]}"


def read_workbook(source: InputSource, request: ColumnRequest) -> Iterator[Batch]:
    """Yield the batches of a worksheet, which has at most 2**20 rows and is loaded into memory."""
    sheet, header_index = _select_sheet(source, _read_sheets(source), request.required)
    # Positions include the empty columns, as in the spreadsheet.
    names = (
        list(map(str, sheet.column_numbers))
        if header_index is None
        else sheet.leading_rows[header_index]
    )
    first_row = 0 if header_index is None else header_index + 1
    selected_columns = request.select_indices(source.name, names)
    is_used = np.isin(sheet.columns, selected_columns) & (sheet.rows >= first_row)
    is_uncached = sheet.is_uncached & is_used
    if is_uncached.any():
        raise ValueError(
            f"{source.name}, cell {sheet.get_reference(int(is_uncached.argmax()))} of the sheet "
            f"{sheet.name!r}: the formula has no stored value; open the workbook in a spreadsheet "
            "program and save it"
        )
    n_rows = len(sheet.row_numbers)
    if is_too_sparse(n_rows, len(selected_columns), sheet.values.nbytes):
        raise ValueError(
            f"{source.name} has {n_rows:,} rows and {len(selected_columns):,} columns, nearly all "
            "of whose cells are empty; delete the columns that are not part of the table"
        )
    values = _append_null(sheet.values)
    batch_size = min(_MAX_BATCH_ROWS, _MAX_BATCH_CELLS // max(len(selected_columns), 1))
    for start in range(first_row, max(n_rows, first_row + 1), batch_size):
        stop = min(start + batch_size, n_rows)
        cell_indices = np.arange(*np.searchsorted(sheet.rows, [start, stop]))
        cell_indices = cell_indices[is_used[cell_indices]]
        indices = np.full((len(selected_columns), stop - start), len(values) - 1)
        column_indices = np.searchsorted(selected_columns, sheet.columns[cell_indices])
        indices[column_indices, sheet.rows[cell_indices] - start] = cell_indices
        columns: list[Column] = [
            JsonColumn(partial(take_cells, values, column)) for column in indices
        ]
        row_numbers = sheet.row_numbers[start:stop]
        table = Table(
            source.name,
            [names[index] for index in selected_columns],
            columns,
            row_numbers,
            location_unit="row",
        )
        yield Batch(table, progress=stop / n_rows)


def _append_null(values: ArrowStrings) -> ArrowStrings:
    return pa.concat_arrays([values, from_strings(["null"]).cast(values.type)])


def _read_sheets(source: InputSource) -> list[_Sheet]:
    with source.open_seekable() as file:
        data = file.read()
    try:
        worksheets = _core.read_workbook(data, source.sheet, get_expansion_limit(len(data)))
    except ValueError as error:
        raise ValueError(f"{source.name} {error}") from None
    if worksheets is None:
        raise ValueError(f"{describe_expansion(source.name, len(data))}; save it as CSV")
    # The first member of an OpenDocument archive has this name.
    if data[30:38] == b"mimetype":
        _check_ods_merges(source, data)
    sheets = [_Sheet(worksheet) for worksheet in worksheets if len(worksheet.rows)]
    if not sheets:
        raise EmptyInputError(source)
    return sheets


def _check_ods_merges(source: InputSource, data: bytes) -> None:
    """Reject merged rows, whose labels would be lost since calamine does not report them in ODS."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if _ODS_MERGED_ROWS.search(archive.read("content.xml")):
            raise ValueError(
                f"{source.name} has cells that are merged across rows; save it as .xlsx"
            )


def _select_sheet(
    source: InputSource, sheets: list[_Sheet], required: Sequence[str]
) -> tuple[_Sheet, int | None]:
    """Return the sheet that has the `required` columns, and the index of its header.

    If none has them, the first row of the first sheet is the header, for the error message.
    """
    candidates: list[tuple[_Sheet, int | None]] = [(sheet, None) for sheet in sheets]
    if source.has_header:
        headers = [(sheet, find_header(sheet.leading_rows, required)) for sheet in sheets]
        candidates = [(sheet, index) for sheet, index in headers if index is not None] or [
            (sheets[0], 0)
        ]
    if len(candidates) > 1:
        names = [sheet.name for sheet, _ in candidates]
        raise ValueError(
            f"{source.name} has these columns in the sheets {names}; choose one with --sheet"
        )
    return candidates[0]
