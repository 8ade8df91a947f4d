"""Reading of a file in blocks of bounded size."""

import codecs
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from clfast import _core
from clfast._tables.input_source import InputSource, InputStream
from clfast._tables.table import Table

#: Smaller blocks evict the model from the CPU cache too often, and larger ones use more memory.
BLOCK_BYTES = 2 << 20


class Block(NamedTuple):
    """The unconsumed bytes of a file, and their position in it."""

    data: bytes
    #: Whether `data` extends to the end of the file.
    is_last: bool
    line_number: int
    #: Whether `data` begins inside an oversized line, which the reader skips.
    is_skipping_line: bool


class ParseResult(Protocol):
    @property
    def status(self) -> _core.ParseStatus: ...


@dataclass(frozen=True)
class BadRow:
    """A malformed row."""

    path: Path
    #: None if the file is one document.
    line_number: int | None
    message: str
    data: bytes
    #: Whether a byte-order mark shows that the entire file has another encoding.
    has_wrong_encoding: bool = False

    def __str__(self) -> str:
        location = f", line {self.line_number}" if self.line_number else ""
        return f"{self.path}{location}: {self.message}"


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a file. Batch boundaries are deterministic, as `--resume` requires."""

    table: Table
    bad_rows: list[BadRow] = field(default_factory=list)
    #: The CRC-32 of the input bytes.
    checksum: int = 0
    #: The fraction of the file that has been read.
    progress: float = 0.0
    #: The size of the rows after decompression.
    n_bytes: int = 0


class BlockReader:
    """Buffers a stream for a parser, which consumes the complete rows of each block."""

    def __init__(self, source: InputSource, stream: InputStream) -> None:
        self.source = source
        self._stream = stream
        self._data = b""
        self._is_last = False
        self._line_number = 1
        self._is_skipping_line = False
        self.extend_block()
        self._data = self._data.removeprefix(codecs.BOM_UTF8)

    @property
    def block(self) -> Block:
        return Block(self._data, self._is_last, self._line_number, self._is_skipping_line)

    def extend_block(self) -> bool:
        """Append input to the block, or return False at the end of the stream.

        The size doubles, so that a long row is scanned only a logarithmic number of times.
        """
        if self._is_last:
            return False
        capacity = _core.MAX_ROW_BYTES + len(b"\r\n") - len(self._data)
        chunk = self._stream.read(max(BLOCK_BYTES, min(len(self._data), capacity)))
        self._data += chunk
        self._is_last = not chunk
        return True

    def consume_bytes(
        self, n_bytes: int, next_line_number: int, *, is_skipping_line: bool = False
    ) -> None:
        self._data = self._data[n_bytes:]
        self._line_number = next_line_number
        self._is_skipping_line = is_skipping_line

    def parse_blocks[Result: ParseResult](
        self, parse_block: Callable[[Block], Result]
    ) -> Iterator[Result]:
        while self._data or not self._is_last:
            # Reading ahead sets `is_last` for a file that fits in one block.
            if len(self._data) < BLOCK_BYTES // 2:
                self.extend_block()
            result = parse_block(self.block)
            status = result.status
            self.consume_bytes(
                status.n_bytes, status.next_line_number, is_skipping_line=status.is_skipping_line
            )
            if len(status.line_numbers) or status.errors:
                yield result
            if not status.n_bytes:
                self.extend_block()

    def make_batch(self, status: _core.ParseStatus, table: Table) -> Batch:
        bad_rows = list(map(self.make_bad_row, status.errors))
        return Batch(table, bad_rows, status.checksum, self._stream.progress, status.n_bytes)

    def make_bad_row(self, error: _core.RowError) -> BadRow:
        source = self.source
        return BadRow(
            source.name,
            error.line_number,
            error.message or source.describe_decode_error(error.row),
            error.row,
            has_wrong_encoding=not error.message and source.needs_utf16(error.row),
        )
