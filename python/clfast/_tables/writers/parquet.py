"""Parquet output, in which a column has one type for the entire file."""

from collections.abc import Callable, Iterable
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from clfast._tables.column_encoding import to_nullable_strings, to_typed_array
from clfast._tables.columns import Column
from clfast._tables.pandas_types import make_field

#: None for a column that is written as text.
type _ColumnType = pa.DataType | None

_ROW_GROUP_BYTES = 16 << 20


class _LossyCastError(Exception):
    """A cast to the common type of a column would change a value."""

    def __init__(self, column_index: int) -> None:
        super().__init__(column_index)
        self.column_index = column_index


def write_parquet(
    get_batches: Callable[[], Iterable[list[Column]]],
    names: list[str],
    metadata: dict[bytes, bytes] | None,
    file: IO[bytes],
) -> None:
    """Write the columns of each batch. `get_batches` is called once for each pass.

    A column is written as text if no single type represents all its values exactly.
    """
    types: list[_ColumnType] = [pa.null()] * len(names)
    for columns in get_batches():
        types = list(map(_promote_type, types, columns, strict=True))
    while True:
        try:
            return _write_row_groups(get_batches(), types, names, metadata, file)
        except _LossyCastError as error:
            types[error.column_index] = None
            file.seek(0)
            file.truncate()


def _promote_type(common_type: _ColumnType, column: Column) -> _ColumnType:
    if common_type is None:
        return None
    array = to_typed_array(column)
    if array is None:
        return None
    if pa.types.is_null(common_type) or common_type == array.type:
        return array.type
    try:
        schemas = [pa.schema([("", arrow_type)]) for arrow_type in (common_type, array.type)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def _write_row_groups(
    batches: Iterable[list[Column]],
    types: list[_ColumnType],
    names: list[str],
    metadata: dict[bytes, bytes] | None,
    file: IO[bytes],
) -> None:
    fields = [
        make_field(name, arrow_type or pa.string())
        for name, arrow_type in zip(names, types, strict=True)
    ]
    schema = pa.schema(fields, metadata)
    with pq.ParquetWriter(file, schema) as writer:
        row_group = []
        n_bytes = 0
        for columns in batches:
            arrays = [
                _cast_column(columns[index], arrow_type, index)
                for index, arrow_type in enumerate(types)
            ]
            row_group.append(pa.Table.from_arrays(arrays, schema=schema))
            n_bytes += row_group[-1].nbytes
            if n_bytes >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(row_group))
                row_group = []
                n_bytes = 0
        if row_group:
            writer.write_table(pa.concat_tables(row_group))


def _cast_column(column: Column, arrow_type: _ColumnType, column_index: int) -> pa.Array:
    if arrow_type is None:
        return to_nullable_strings(column)
    array = to_typed_array(column)
    assert array is not None
    if array.type == arrow_type:
        return array
    if pa.types.is_null(array.type):
        return pa.nulls(len(array), arrow_type)
    try:
        result = array.cast(arrow_type)
    except pa.ArrowException:
        raise _LossyCastError(column_index) from None
    may_round = pa.types.is_nested(arrow_type) or pa.types.is_decimal(array.type)
    if may_round and result.to_pylist() != array.to_pylist():
        raise _LossyCastError(column_index)
    return result
