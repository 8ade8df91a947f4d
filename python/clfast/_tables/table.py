"""An in-memory table, with accessors for its texts, labels and ids."""

import reprlib
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clfast import _core
from clfast._tables.columns import (
    Column,
    JsonColumn,
    RowIndices,
    from_strings,
    get_arrow_type,
    is_string_column,
    take_cells,
    to_list,
)
from clfast._tables.label_values import (
    check_label_variants,
    format_label,
    normalize_label,
    unify_label_types,
    unwrap_label,
)
from clfast._utils.labels import is_unlabelled
from clfast._utils.string_arrays import from_packed, to_packed
from clfast._utils.typing import ArrowStrings, IndexArray, Label

_MAX_NAMES_IN_MESSAGE = 20


def normalize_column_name(name: str) -> str:
    """Return a key that ignores case, surrounding whitespace and the Unicode normalization form."""
    return unicodedata.normalize("NFC", name.strip()).casefold()


def find_column(path: Path, names: Sequence[str], name: str) -> int:
    """Return the index of `name` in `names`. An exact match precedes a normalized one."""
    matches = [index for index, candidate in enumerate(names) if candidate == name]
    if not matches:
        key = normalize_column_name(name)
        keys = map(normalize_column_name, names)
        matches = [index for index, candidate in enumerate(keys) if candidate == key]
    if len(matches) > 1:
        raise ValueError(f"{path} has {len(matches)} columns named {name!r}; rename all but one")
    if not matches:
        listing = ", ".join(map(reprlib.repr, names[:_MAX_NAMES_IN_MESSAGE]))
        if len(names) > _MAX_NAMES_IN_MESSAGE:
            listing += ", ..."
        raise MissingColumnError(path, f"has no column {name!r}; its columns are {listing}")
    return matches[0]


class MissingColumnError(ValueError):
    """A required column is missing. Callers add a note with the options that select columns."""

    def __init__(self, path: Path, message: str) -> None:
        super().__init__(f"{path} {message}")
        self.path = path


class DelimitedHeader(NamedTuple):
    """The delimiter and the unstripped header cells of a CSV or TSV file."""

    delimiter: str
    cells: list[str]


class FileStart(NamedTuple):
    """The index of a file's first row in a concatenated table."""

    row: int
    path: Path


@dataclass(frozen=True)
class Table:
    """Some or all of the rows of a file."""

    path: Path
    names: list[str]
    columns: list[Column]
    #: The line on which each row starts, if the file has lines.
    line_numbers: IndexArray | None = None
    #: The source text of each JSON row, which is copied verbatim to JSON output.
    json_rows: ArrowStrings | None = None
    #: The schema metadata of a Parquet file, in which pandas stores its index and dtypes.
    metadata: dict[bytes, bytes] | None = None
    delimited_header: DelimitedHeader | None = None
    #: The string columns that are dropped if all their cells are empty, such as unnamed ones.
    optional_indices: tuple[int, ...] = ()
    #: The unit of `line_numbers` in messages: "line" or "row".
    location_unit: str = "line"
    #: Empty unless the rows come from files other than `path`.
    file_starts: tuple[FileStart, ...] = ()

    def __len__(self) -> int:
        if self.line_numbers is not None:
            return len(self.line_numbers)
        return len(self.columns[0]) if self.columns else 0

    def get_column(self, name: str) -> Column:
        return self.columns[find_column(self.path, self.names, name)]

    def has_column(self, name: str) -> bool:
        return normalize_column_name(name) in map(normalize_column_name, self.names)

    def get_texts(self, names: Sequence[str]) -> list[str]:
        """Return the cells of the named columns, joined by newlines in each row."""
        columns = [
            [
                cell if isinstance(cell, str) else self._format_cell(cell, name, row)
                for row, cell in enumerate(self._get_values(name))
            ]
            for name in names
        ]
        return columns[0] if len(columns) == 1 else list(map("\n".join, zip(*columns, strict=True)))

    def get_arrow_texts(self, names: Sequence[str]) -> pa.Array:
        """Return `get_texts(names)` as Arrow strings. A missing column counts as empty."""
        columns = list(map(self._get_arrow_strings, names))
        if len(columns) == 1:
            return columns[0]
        import pyarrow.compute as pc

        large_columns = [column.cast(pa.large_string()) for column in columns]
        separator = from_strings(["\n"]).cast(pa.large_string())[0]
        return pc.binary_join_element_wise(*large_columns, separator)

    def get_labels(
        self, name: str, convert: Callable[[Label], Label | None] | None = None
    ) -> list[Label | None]:
        """Return labels that are all integers, all booleans or all strings, or None if empty.

        `convert` maps each distinct label to another, or to None.
        """
        labels: list[Label | None] = []
        for row, cell in enumerate(self._get_values(name)):
            if isinstance(cell, list | dict):
                try:
                    cell = unwrap_label(cell)
                except ValueError as error:
                    raise ValueError(f"{self.describe_location(row)}: {name!r} {error}") from None
            if isinstance(cell, float) and cell.is_integer():
                # pandas stores an integer column with missing values as floats.
                cell = int(cell)
            if isinstance(cell, int):
                labels.append(cell)
            else:
                labels.append(format_label(self._format_cell(cell, name, row)) or None)
        if convert:
            convert = lru_cache(None, typed=True)(convert)
            labels = [None if label is None else convert(label) for label in labels]
        labels = unify_label_types(labels)
        check_label_variants(labels, lambda row: (self.path, self.describe_row(row)))
        return labels

    def get_ids(self, name: str) -> list[str]:
        """Return the cells of a column, which must be non-empty and unique."""
        ids = list(map(format_label, self.get_texts([name])))
        row_by_key: dict[str, int] = {}
        for row, row_id in enumerate(ids):
            first_row = row_by_key.setdefault(normalize_label(row_id), row)
            if not row_id or first_row != row:
                duplicate = f", like {ids[first_row]!r} in {self.describe_row(first_row)}"
                raise ValueError(
                    f"{self.describe_location(row)}: the {name} is {row_id!r}"
                    f"{duplicate if row_id else ''}; ids must be unique and non-empty"
                )
        return ids

    def take_rows(self, indices: RowIndices) -> Table:
        return replace(
            self,
            columns=[take_cells(column, indices) for column in self.columns],
            line_numbers=None if self.line_numbers is None else self.line_numbers[indices],
            json_rows=None if self.json_rows is None else take_cells(self.json_rows, indices),
            file_starts=(),
        )

    def select_columns(self, indices: list[int]) -> Table:
        return replace(
            self,
            names=[self.names[index] for index in indices],
            columns=[self.columns[index] for index in indices],
            optional_indices=tuple(
                new_index
                for new_index, index in enumerate(indices)
                if index in self.optional_indices
            ),
        )

    def describe_row(self, row: int) -> str:
        """Return the position of the row at index `row`, such as "line 3" or "line 3 of a.csv"."""
        if self.line_numbers is None:
            position = f"row {row + 1}"
        else:
            position = f"{self.location_unit} {self.line_numbers[row]}"
        if not self.file_starts:
            return position
        file_index = bisect_right(self.file_starts, row, key=lambda start: start.row) - 1
        return f"{position} of {self.file_starts[file_index].path}"

    def describe_location(self, row: int) -> str:
        """Return the prefix of an error message, such as "a.csv, line 3"."""
        return f"{self.path}, {self.describe_row(row)}"

    def _get_values(self, name: str) -> list[object]:
        column: pa.Array = self.get_column(name)
        if get_arrow_type(column) in (pa.binary(), pa.large_binary()):
            try:
                column = column.cast(pa.large_string())
            except pa.ArrowInvalid:
                raise ValueError(
                    f"{self.path}: {name!r} contains bytes that are not UTF-8"
                ) from None
        return to_list(column)

    def _get_arrow_strings(self, name: str) -> ArrowStrings:
        if not self.has_column(name):
            return from_packed((np.zeros(0, np.uint8), np.zeros(len(self) + 1, np.int64)))
        column: pa.Array = self.get_column(name)
        if isinstance(column, JsonColumn):
            return from_packed(_core.decode_json_values(to_packed(column.cells), False))
        if is_string_column(column):
            return column.cast(pa.large_string()).fill_null("") if column.null_count else column
        return from_strings(self.get_texts([name]))

    def _format_cell(self, cell: object, name: str, row: int) -> str:
        if isinstance(cell, list | dict | bytes):
            raise ValueError(
                f"{self.describe_location(row)}: {name!r} contains {reprlib.repr(cell)}; expected "
                "one text or number"
            )
        return "" if is_unlabelled(cell) else str(cell)
