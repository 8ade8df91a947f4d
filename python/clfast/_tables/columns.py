"""Table columns and their basic operations."""

import base64
import json
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clfast import _core
from clfast._utils.string_arrays import from_packed, pack_strings, to_packed
from clfast._utils.typing import ArrowStrings, IndexArray

#: Arrow strings are passed to the kernels as their buffers, without a Python object for each row.
type Column = pa.Array | pa.ChunkedArray | JsonColumn | NDArray[np.generic] | list[object]
type RowIndices = Sequence[int] | IndexArray

_STRING_TYPES = pa.string(), pa.large_string(), pa.string_view()
#: Below `sys.get_int_max_str_digits()`, above which `int` raises. Longer integers stay strings.
_MAX_INTEGER_DIGITS = 4000


class JsonType(IntEnum):
    """The codes that `_core.get_json_types` returns."""

    MISSING, NULL, STRING, BOOLEAN, INTEGER, FLOAT, NESTED = range(7)


class JsonColumn:
    """A column of unparsed JSON values. A cell is empty if its row does not have the key."""

    def __init__(self, cells: ArrowStrings | Callable[[], ArrowStrings]) -> None:
        """If `cells` is a function, it is called on first use."""
        self._build_cells = cells if callable(cells) else lambda: cells

    @classmethod
    def from_values(cls, values: Sequence[object]) -> JsonColumn:
        return cls(dump_json_values(values))

    @cached_property
    def cells(self) -> ArrowStrings:
        return self._build_cells()

    @cached_property
    def types(self) -> NDArray[np.uint8]:
        """The `JsonType` of each cell."""
        return _core.get_json_types(to_packed(self.cells))

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, indices: RowIndices) -> JsonColumn:
        return JsonColumn(lambda: take_cells(self.cells, indices))

    def to_pylist(self) -> list[Any]:
        elements = ",".join(cell or "null" for cell in self.cells.to_pylist())
        return json.loads(f"[{elements}]", parse_int=_parse_integer)


def from_strings(strings: list[str], errors: str = "replace") -> ArrowStrings:
    """Convert to Arrow strings. `errors` is the codec error handler for lone surrogates."""
    return from_packed(pack_strings([string.encode(errors=errors) for string in strings]))


def get_arrow_type(column: Column) -> pa.DataType:
    """Return the type of an Arrow column, or None for any other column."""
    return getattr(column, "type", None)


def is_string_column(column: Column) -> bool:
    return get_arrow_type(column) in _STRING_TYPES


def is_blank(column: Column) -> bool:
    """Return whether every cell of a string column is empty."""
    if isinstance(column, list):
        return not any(column)
    _, offsets = to_packed(column)
    return not np.ptp(offsets)


def to_list(column: Column) -> list[object]:
    if isinstance(column, list):
        return column
    array: pa.Array = column
    try:
        return array.to_pylist()
    except (ArithmeticError, LookupError, pa.ArrowException) as error:
        raise ValueError(f"a value of the type {array.type} is not valid: {error}") from None


def take_cells(column: Column, indices: RowIndices) -> Column:
    if isinstance(column, list):
        return [column[index] for index in indices]
    if isinstance(column, JsonColumn):
        return column.take(indices)
    # Converting a list or a NumPy array makes Arrow import pandas, which takes half a second.
    buffer = pa.py_buffer(np.array(indices, np.int64))
    return column.take(pa.Array.from_buffers(pa.int64(), len(indices), [None, buffer]))


def to_arrow_or_json(column: Column) -> pa.Array | JsonColumn:
    """Convert a list to an Arrow array if its values have one scalar type, otherwise to JSON."""
    if isinstance(column, np.ndarray):
        return pa.array(column)
    if not isinstance(column, list):
        return column
    value_types = set(map(type, column)) - {type(None)}
    if len(value_types) <= 1 and not value_types & {dict, list, tuple}:
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(column)
    return JsonColumn.from_values(column)


def dump_json_values(values: Sequence[object]) -> ArrowStrings:
    cells = [json.dumps(_to_json_value(value), ensure_ascii=False) for value in values]
    # Python's escape sequence for a lone surrogate is also valid JSON.
    return from_strings(cells, "backslashreplace")


def _parse_integer(digits: str) -> int | str:
    return int(digits) if len(digits) < _MAX_INTEGER_DIGITS else digits


def _to_json_value(value: object) -> object:
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_to_json_value, value))
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
