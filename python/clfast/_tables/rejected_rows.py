"""The file of malformed rows that `--bad-rows` writes."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from clfast._tables.arrow_spool import read_spooled_batch, serialize_batch
from clfast._tables.chunking import BadRow
from clfast._tables.columns import Column
from clfast._tables.formats import get_codec, has_output_extension
from clfast._tables.read import AllRowsBadError, raise_bad_row
from clfast._tables.table import Table
from clfast._tables.write import OutputBatch, write_batches
from clfast._utils.atomic_write import write_atomically

_MAX_BUFFER_BYTES = 1 << 20
#: The approximate size of a `BadRow` without its data.
_ROW_OVERHEAD_BYTES = 200


class RejectedRows:
    """Collects malformed rows for `save`. If `path` is None, the first one raises instead."""

    def __init__(self, path: Path | None, *, escape_formulas: bool = True) -> None:
        self.path = path
        self.n_rows = 0
        self._escape_formulas = escape_formulas
        self._first_row: BadRow | None = None
        self._buffer: list[BadRow] = []
        self._buffer_bytes = 0
        self._n_spooled_batches = 0

    def __enter__(self) -> Self:
        if self.path:
            self._spool = tempfile.TemporaryFile(dir=self.path.resolve().parent)
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self.path:
            self._spool.close()

    def add_row(self, row: BadRow) -> None:
        if self.path is None:
            raise_bad_row(row)
        self._buffer.append(row)
        self.skip_row(row)
        self.n_rows += 1
        self._buffer_bytes += len(row.data) + _ROW_OVERHEAD_BYTES
        if self._buffer_bytes > _MAX_BUFFER_BYTES:
            self._flush_buffer()

    def skip_row(self, row: BadRow) -> None:
        """Record only the first row, for `check_valid_count`, in a pass that writes no file."""
        self._first_row = self._first_row or row

    def check_valid_count(self, n_valid_rows: int) -> None:
        """Raise if there are malformed rows and no valid ones."""
        if self._first_row and not n_valid_rows:
            raise AllRowsBadError(self._first_row)

    def save(self) -> None:
        """Write the file even if it has no rows, so that no stale file remains."""
        path = self.path
        if path is None:
            return
        self._flush_buffer()
        format_path = path
        if not has_output_extension(path):
            format_path = path.with_name("rows.jsonl" + (path.suffix if get_codec(path) else ""))
        with write_atomically(path) as file:
            write_batches(
                self._read_spool, format_path, file, escape_formulas=self._escape_formulas
            )

    def _flush_buffer(self) -> None:
        columns: dict[str, Column] = {
            "file": [str(row.path) for row in self._buffer],
            "line": [row.line_number for row in self._buffer],
            "problem": [row.message for row in self._buffer],
            "row": [row.data.decode(errors="backslashreplace") for row in self._buffer],
        }
        table = Table(Path(), list(columns), list(columns.values()))
        self._spool.write(serialize_batch((table, {})))
        self._buffer = []
        self._buffer_bytes = 0
        self._n_spooled_batches += 1

    def _read_spool(self) -> Iterator[OutputBatch]:
        self._spool.seek(0)
        return (read_spooled_batch(self._spool) for _ in range(self._n_spooled_batches))
