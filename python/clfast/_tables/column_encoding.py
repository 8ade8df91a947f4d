"""Conversion of a column for output: to JSON values, to text cells or to a typed Arrow array."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from clfast import _core
from clfast._tables.columns import (
    Column,
    JsonColumn,
    JsonType,
    dump_json_values,
    is_string_column,
    to_arrow_or_json,
    to_list,
)
from clfast._tables.limits import is_too_sparse
from clfast._tables.pandas_types import format_pandas_values
from clfast._utils.arrays import as_c_contiguous
from clfast._utils.string_arrays import PackedStrings, from_packed, to_packed
from clfast._utils.typing import ArrowStrings, BoolArray

#: Parquet readers reject types that are nested much more deeply.
_MAX_TYPE_DEPTH = 30
#: The number of significant digits that identifies any float64.
_MAX_FLOAT_DIGITS = 17


def to_json_cells(column: Column, *, omit_empty: bool = False) -> PackedStrings:
    """Encode each cell as JSON. With `omit_empty`, an empty string is omitted from its object."""
    if isinstance(column, np.ndarray) and column.dtype == np.float64:
        return _core.encode_json_numbers(as_c_contiguous(column))
    array = to_arrow_or_json(column)
    if isinstance(array, JsonColumn):
        return to_packed(array.cells)
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    return _encode_arrow_array(array, omit_empty)


def to_text_cells(column: Column) -> PackedStrings:
    """Format each cell as in a CSV file, without quoting."""
    column = to_arrow_or_json(column)
    if is_string_column(column):
        return to_packed(column)
    return _core.decode_json_values(to_json_cells(column), True)


def to_nullable_strings(column: Column) -> ArrowStrings:
    cells = to_json_cells(column)
    strings = from_packed(_core.decode_json_values(cells, True))
    return _fill_masked(strings, _core.get_json_types(cells) <= JsonType.NULL, None)


def to_typed_array(column: Column) -> pa.Array | None:
    """Return an Arrow array of the same values, or None if no type represents all of them."""
    column = to_arrow_or_json(column)
    if not isinstance(column, JsonColumn):
        return column
    types = set(map(JsonType, np.unique(column.types).tolist())) - {JsonType.MISSING, JsonType.NULL}
    if types <= {JsonType.STRING}:
        return to_nullable_strings(column) if types else pa.nulls(len(column))
    cells = _fill_masked(column.cells, column.types <= JsonType.NULL, None)
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        if types == {JsonType.BOOLEAN}:
            return cells.cast(pa.bool_())
        if types == {JsonType.INTEGER}:
            return cells.cast(pa.int64())
        if types <= {JsonType.INTEGER, JsonType.FLOAT}:
            # This cast raises for an integer that float64 would round.
            cells.filter(column.types == JsonType.INTEGER).cast(pa.int64()).cast(pa.float64())
            floats = cells.cast(pa.float64())
            return floats if _preserves_digits(cells, floats) else None
        if types == {JsonType.NESTED}:
            return _to_nested_array(column.to_pylist())
    return None


def _encode_arrow_array(array: pa.Array, omit_empty: bool) -> PackedStrings:
    if (formatted := format_pandas_values(array)) is not None:
        return to_packed(dump_json_values(formatted))
    arrow_type = array.type
    if pa.types.is_floating(arrow_type):
        return to_json_cells(array.cast(pa.float64()).to_numpy(zero_copy_only=False))
    if pa.types.is_integer(arrow_type) or pa.types.is_boolean(arrow_type):
        return to_packed(array.cast(pa.large_string()).fill_null("null"))
    if pa.types.is_duration(arrow_type):
        counts = array.cast(pa.int64()).to_pylist()
        durations = [None if count is None else f"{count}{arrow_type.unit}" for count in counts]
        return to_packed(dump_json_values(durations))
    # Arrow formats dates and times, since `datetime` has only microsecond resolution.
    is_datetime = pa.types.is_temporal(arrow_type) and not pa.types.is_interval(arrow_type)
    if not (is_string_column(array) or is_datetime):
        return to_packed(dump_json_values(to_list(array)))
    strings = to_packed(array)
    cells = _core.encode_json_strings(strings)
    if omit_empty:
        _, offsets = strings
        return to_packed(_fill_masked(from_packed(cells), np.diff(offsets) == 0, ""))
    if array.null_count:
        return to_packed(_fill_masked(from_packed(cells), array.is_null(), "null"))
    return cells


def _to_nested_array(values: list[object]) -> pa.Array | None:
    if not _has_uniform_objects(values):
        return None
    array = pa.array(values)
    if _is_parquet_type(array.type, _MAX_TYPE_DEPTH) and _are_identical(array.to_pylist(), values):
        return array
    return None


def _has_uniform_objects(values: Sequence[object]) -> bool:
    """Return whether the objects at each path have the same keys, and fill enough of the rows.

    An Arrow struct stores every key in every row, which is quadratic for keys such as user names.
    """
    items = [item for value in values if isinstance(value, list) for item in value]
    if items and not _has_uniform_objects(items):
        return False
    records = [value for value in values if isinstance(value, dict)]
    if not records:
        return True
    keys = records[0].keys()
    if any(record.keys() != keys for record in records):
        return False
    if is_too_sparse(len(values), len(keys), len(records) * len(keys)):
        return False
    return all(_has_uniform_objects([record[key] for record in records]) for key in keys)


def _preserves_digits(cells: ArrowStrings, floats: pa.Array) -> bool:
    """Return whether no cell exceeds float64's precision, underflows or overflows."""
    import pyarrow.compute as pc

    digits = pc.utf8_trim(pc.replace_substring_regex(cells, "[eE].*|[^0-9]", ""), "0")
    digit_counts = pc.binary_length(digits).fill_null(0).to_numpy()
    values = floats.to_numpy(zero_copy_only=False)
    max_digits = np.where((values == 0) | np.isinf(values), 0, _MAX_FLOAT_DIGITS)
    return bool((digit_counts <= max_digits).all())


def _is_parquet_type(arrow_type: pa.DataType, max_depth: int) -> bool:
    child_types = [arrow_type.field(index).type for index in range(arrow_type.num_fields)]
    if not child_types:
        return not pa.types.is_struct(arrow_type)
    return max_depth > 0 and all(_is_parquet_type(child, max_depth - 1) for child in child_types)


def _are_identical(left: object, right: object) -> bool:
    """Distinguish True from 1, to which Arrow converts it in a list of numbers."""
    return left == right and repr(left).count("True") == repr(right).count("True")


def _fill_masked(
    strings: ArrowStrings, mask: BoolArray | pa.BooleanArray, value: str | None
) -> ArrowStrings:
    import pyarrow.compute as pc

    return pc.if_else(mask, pa.scalar(value, strings.type), strings)
