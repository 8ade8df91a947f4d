"""The extension types and the range index that pandas stores in Parquet, read without pandas."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

_NAME_KEY = b"ARROW:extension:name"
_PARAMETERS_KEY = b"ARROW:extension:metadata"
_WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
#: NumPy's unit for each pandas frequency. pandas before 2.2 wrote the uppercase aliases.
_NUMPY_UNITS = {"A": "Y", "H": "h", "T": "m", "min": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_BRACKETS = {"left": "[)", "right": "(]", "both": "[]", "neither": "()"}


class IndexColumn(NamedTuple):
    """A named `RangeIndex`, and schema metadata that declares it as a stored column."""

    name: str
    values: range
    metadata: dict[bytes, bytes]


def wrap_pandas_column(column: pa.Array, field: pa.Field) -> pa.Array:
    """Attach the pandas type in the metadata of `field` to `column`.

    The result has an opaque type, whose `type_name` and `vendor_name` are the name and the
    parameters of the pandas type.
    """
    if isinstance(column.type, pa.ExtensionType):
        # pandas has been imported, and has registered the type.
        name = column.type.extension_name
        parameters = column.type.__arrow_ext_serialize__()
    else:
        name = (field.metadata or {}).get(_NAME_KEY, b"").decode()
        parameters = (field.metadata or {}).get(_PARAMETERS_KEY, b"")
    if name not in _FORMATTERS:
        return column
    storage = getattr(column, "storage", column)
    return pa.opaque(storage.type, name, parameters.decode()).wrap_array(storage)


def make_field(name: str, arrow_type: pa.DataType) -> pa.Field:
    """Return the field from which pandas restores what `wrap_pandas_column` wrapped."""
    if not _is_wrapped(arrow_type):
        return pa.field(name, arrow_type)
    metadata = {_NAME_KEY: arrow_type.type_name, _PARAMETERS_KEY: arrow_type.vendor_name}
    return pa.field(name, arrow_type.storage_type, metadata=metadata)


def format_pandas_values(column: pa.Array) -> list[str | None] | None:
    """Return periods and intervals as pandas prints them, or None for any other column."""
    if not _is_wrapped(column.type):
        return None
    parameters = json.loads(column.type.vendor_name)
    format_value = _FORMATTERS[column.type.type_name]
    values = column.cast(column.type.storage_type).to_pylist()
    return [None if value is None else format_value(value, parameters) for value in values]


def materialize_range_index(metadata: dict[bytes, bytes]) -> IndexColumn | None:
    """Return the named `RangeIndex` in `metadata`, of which pandas stores only the bounds."""
    try:
        description = json.loads(metadata[b"pandas"])
        [index] = description["index_columns"]
        name = index["name"]
        values = range(index["start"], index["stop"], index["step"])
        column = {"name": name, "field_name": name, "pandas_type": "int64", "numpy_type": "int64"}
        description["columns"].append(column | {"metadata": None})
    except LookupError, TypeError, ValueError:
        return None
    if not isinstance(name, str):
        return None
    description["index_columns"] = [name]
    return IndexColumn(name, values, metadata | {b"pandas": json.dumps(description).encode()})


def _is_wrapped(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, pa.OpaqueType) and arrow_type.type_name in _FORMATTERS


def _format_period(ordinal: int, parameters: dict[str, str]) -> str:
    """Format the period that is `ordinal` units of its frequency after 1970."""
    unit, _, anchor = parameters["freq"].lstrip("0123456789").partition("-")
    match unit:
        case "Q":
            return f"{1970 + ordinal // 4}Q{ordinal % 4 + 1}"
        case "W":
            last_day = np.datetime64(7 * ordinal - 4 + _WEEKDAYS.index(anchor or "SUN"), "D")
            return f"{last_day - np.timedelta64(6, 'D')}/{last_day}"
        case "B":
            return str(np.busday_offset("1970-01-01", ordinal))
    numpy_unit = _NUMPY_UNITS.get(unit, unit)
    timestamp = np.array(ordinal).astype(f"datetime64[{numpy_unit}]")
    return str(timestamp).replace("T", " ") + (":00" if numpy_unit == "h" else "")


def _format_interval(bounds: dict[str, object], parameters: dict[str, str]) -> str:
    brackets = _BRACKETS[parameters["closed"]]
    return f"{brackets[0]}{bounds['left']}, {bounds['right']}{brackets[1]}"


_FORMATTERS: dict[str, Callable[[Any, dict[str, str]], str]] = {
    "pandas.period": _format_period,
    "pandas.interval": _format_interval,
}
