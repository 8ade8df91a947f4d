"""Parquet input, in batches whose decoded size is bounded."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clfast._tables import chunking
from clfast._tables.chunking import Batch
from clfast._tables.columns import is_string_column
from clfast._tables.input_source import InputSource
from clfast._tables.pandas_types import materialize_range_index, wrap_pandas_column
from clfast._tables.read_request import ColumnRequest
from clfast._tables.table import Table
from clfast._utils.string_arrays import to_packed
from clfast._utils.typing import IndexArray

_N_SAMPLED_ROWS = 16
_MAX_BATCH_ROWS = 8192
#: The maximum size of a batch in which every row has the longest value of each dictionary.
_MAX_DECODED_BYTES = 32 << 20


def read_parquet(source: InputSource, request: ColumnRequest) -> Iterator[Batch]:
    with source.open_seekable() as file:
        try:
            yield from _read_batches(source, file, request)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if isinstance(error, MemoryError) or "bad_alloc" in str(error):
                raise MemoryError from None
            if getattr(error, "errno", None):
                raise
            if isinstance(error, pa.ArrowCapacityError | pa.ArrowNotImplementedError):
                raise ValueError(f"cannot read {source.name}: {error}") from None
            raise ValueError(f"{source.name} is not a valid Parquet file: {error}") from None


def _read_batches(source: InputSource, file: IO[bytes], request: ColumnRequest) -> Iterator[Batch]:
    metadata = pq.read_metadata(file)
    reader = _open_reader(
        file, metadata, coerce_int96_timestamp_unit=_choose_int96_unit(file, metadata)
    )
    schema = reader.schema_arrow
    names = schema.names
    schema_metadata = schema.metadata
    index_values = None
    range_index = materialize_range_index(schema.metadata or {})
    if (
        range_index
        and range_index.name not in names
        and len(range_index.values) == metadata.num_rows
    ):
        index_values = range_index.values
        schema_metadata = range_index.metadata
        names = [*names, range_index.name]
    selected_indices = [
        index for index in request.select_indices(source.name, names) if index < len(schema)
    ]
    fields = [schema.field(index) for index in selected_indices]
    projection = None if len(fields) == len(schema) else [field.name for field in fields]
    names = [*(field.name for field in fields), *names[len(schema) :]]
    template = Table(source.name, names, [], metadata=schema_metadata, location_unit="row")

    def make_table(columns: list[pa.Array], start: int, stop: int) -> Table:
        columns = list(map(_normalize_column, columns, fields, strict=True))
        if index_values is not None:
            columns.append(pa.array(index_values[start:stop], pa.int64()))
        return replace(template, columns=columns, line_numbers=np.arange(start, stop) + 1)

    yield Batch(make_table([pa.nulls(0, field.type) for field in fields], 0, 0))
    n_rows_read = 0
    for row_group in range(metadata.num_row_groups):
        batch_size = _choose_batch_size(file, reader, row_group, projection)
        for record_batch in reader.iter_batches(
            batch_size, [row_group], projection, use_threads=False
        ):
            record_batch.validate(full=True)
            record_batch = record_batch.select(projection) if projection else record_batch
            n_bytes = sum(map(_measure_decoded_bytes, record_batch.columns))
            chunk_rows = max(len(record_batch) // max(n_bytes // chunking.BLOCK_BYTES, 1), 1)
            for start in range(0, len(record_batch), chunk_rows):
                chunk = record_batch.slice(start, chunk_rows)
                table = make_table(chunk.columns, n_rows_read, n_rows_read + len(chunk))
                n_rows_read += len(chunk)
                progress = n_rows_read / max(metadata.num_rows, 1)
                chunk_bytes = n_bytes * len(chunk) // len(record_batch)
                yield Batch(table, [], _compute_checksum(table), progress, chunk_bytes)


def _open_reader(file: IO[bytes], metadata: pq.FileMetaData, **options: object) -> pq.ParquetFile:
    return pq.ParquetFile(file, metadata=metadata, buffer_size=1 << 16, pre_buffer=False, **options)


def _choose_int96_unit(file: IO[bytes], metadata: pq.FileMetaData) -> str:
    """Return "ns" if a value needs it and none overflows, or else "us", which covers all years."""
    leaves = map(metadata.schema.column, range(metadata.num_columns))
    paths = [
        leaf.path for leaf in leaves if leaf.physical_type == "INT96" and leaf.path == leaf.name
    ]
    if not paths:
        return "us"
    readers = [
        _open_reader(file, metadata, coerce_int96_timestamp_unit=unit) for unit in ("us", "ns")
    ]
    has_nanoseconds = False
    for batches in zip(*(reader.iter_batches(columns=paths) for reader in readers), strict=True):
        for columns in zip(*(batch.columns for batch in batches), strict=True):
            microseconds, nanoseconds = (
                column.drop_null().cast(pa.int64()).to_numpy() for column in columns
            )
            if (nanoseconds // 1000 != microseconds).any():
                return "us"
            has_nanoseconds |= bool((nanoseconds % 1000).any())
    return "ns" if has_nanoseconds else "us"


def _choose_batch_size(
    file: IO[bytes], reader: pq.ParquetFile, row_group: int, columns: list[str] | None
) -> int:
    """Return a row count. The metadata understates the size of dictionary-encoded values."""
    statistics = reader.metadata.row_group(row_group)
    max_entry_bytes = _measure_dictionaries(file, reader.metadata, row_group, columns)
    max_rows = min(max(_MAX_DECODED_BYTES // max(max_entry_bytes, 1), 1), _MAX_BATCH_ROWS)
    samples = reader.iter_batches(
        min(_N_SAMPLED_ROWS, max_rows), [row_group], columns, use_threads=False
    )
    sample = next(samples, None)
    row_bytes = max(
        statistics.total_byte_size // max(statistics.num_rows, 1),
        sum(map(_measure_decoded_bytes, sample.columns)) // len(sample) if sample else 0,
        1,
    )
    return min(max(chunking.BLOCK_BYTES // row_bytes, 1), max_rows)


def _measure_dictionaries(
    file: IO[bytes], metadata: pq.FileMetaData, row_group: int, columns: list[str] | None
) -> int:
    """Return the sum, over the dictionary-encoded string columns, of the longest entry."""
    chunks = map(metadata.row_group(row_group).column, range(metadata.num_columns))
    paths = [
        chunk.path_in_schema
        for chunk in chunks
        if chunk.physical_type == "BYTE_ARRAY"
        and any("DICTIONARY" in encoding for encoding in chunk.encodings)
        and (columns is None or chunk.path_in_schema in columns)
    ]
    if not paths:
        return 0
    # Reading the first row loads the complete dictionary.
    reader = _open_reader(file, metadata, read_dictionary=paths)
    first_batch = next(reader.iter_batches(1, [row_group], paths, use_threads=False), None)
    arrays = first_batch.columns if first_batch else []
    return sum(int(_measure_entries(array).max(initial=0)) for array in arrays)


def _measure_entries(column: pa.Array) -> IndexArray:
    """Return the byte length of each dictionary entry. Other columns have none."""
    if not pa.types.is_dictionary(column.type):
        return np.zeros(0, np.int64)
    return np.diff(to_packed(column.dictionary.cast(pa.large_binary()).view(pa.large_string()))[1])


def _measure_decoded_bytes(column: pa.Array) -> int:
    if not pa.types.is_dictionary(column.type):
        return column.nbytes
    indices = np.from_dlpack(column.indices.drop_null().cast(pa.int64()))
    return int(_measure_entries(column)[indices].sum())


def _normalize_column(column: pa.Array, field: pa.Field) -> pa.Array:
    arrow_type = _replace_view_types(column.type)
    column = column if arrow_type == column.type else column.cast(arrow_type)
    return wrap_pandas_column(column, field)


def _replace_view_types(arrow_type: pa.DataType) -> pa.DataType:
    """Replace the view types that polars writes, on which Arrow has no `take` or `filter`."""
    if pa.types.is_string_view(arrow_type):
        return pa.large_string()
    if pa.types.is_binary_view(arrow_type):
        return pa.large_binary()
    if pa.types.is_dictionary(arrow_type):
        value_type = _replace_view_types(arrow_type.value_type)
        return pa.dictionary(arrow_type.index_type, value_type, arrow_type.ordered)
    children = map(arrow_type.field, range(arrow_type.num_fields))
    fields = [child.with_type(_replace_view_types(child.type)) for child in children]
    if pa.types.is_struct(arrow_type):
        return pa.struct(fields)
    if pa.types.is_map(arrow_type):
        return pa.map_(*fields[0].type, keys_sorted=arrow_type.keys_sorted)
    if pa.types.is_list(arrow_type) or pa.types.is_fixed_size_list(arrow_type):
        return pa.list_(fields[0], getattr(arrow_type, "list_size", -1))
    return pa.large_list(fields[0]) if pa.types.is_large_list(arrow_type) else arrow_type


def _compute_checksum(table: Table) -> int:
    """Return the CRC-32 of the string columns. Other buffers may have uninitialized bytes."""
    checksum = 0
    for utf8, offsets in (
        to_packed(column) for column in table.columns if is_string_column(column)
    ):
        checksum = zlib.crc32(utf8[offsets[0] : offsets[-1]].data, checksum)
    return checksum
