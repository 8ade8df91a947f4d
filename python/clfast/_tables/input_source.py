"""An input of rows: a file, a directory or standard input."""

import codecs
import glob
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from clfast._tables.compression import DecompressionError, Decompressor
from clfast._tables.directory import infer_directory_format, list_files
from clfast._tables.formats import DOCUMENT_DIRECTORY, get_codec, infer_input_format

STANDARD_INPUT = Path("-")
STANDARD_INPUT_NAME = Path("standard input")
_MAGIC_NUMBERS = {
    ".gz": b"\x1f\x8b",
    ".zst": b"\x28\xb5\x2f\xfd",
    ".bz2": b"BZh9",
    ".xz": b"\xfd7zXZ",
}


@dataclass(frozen=True)
class InputSource:
    """A path, and the options with which to parse it."""

    path: Path
    format: str
    #: None for a file that must be UTF-8, to which `--encoding` does not apply.
    encoding: str | None = "utf-8"
    #: The decompressed content of a pipe, if it must be read twice.
    temporary_copy: IO[bytes] | None = None
    #: Whether CSV, TSV or a worksheet begins with its column names.
    has_header: bool = True
    #: The delimiter of CSV or TSV. None detects it.
    delimiter: str | None = None
    #: The name of the worksheet. None selects it by its columns.
    sheet: str | None = None

    @classmethod
    def from_path(
        cls, path: Path, encoding: str | None = "utf-8", file_format: str | None = None
    ) -> InputSource:
        """Validate `path` and `encoding`. By default, the format is inferred from `path`."""
        try:
            io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
        except LookupError:
            raise ValueError(
                f"--encoding {encoding} is unknown; try utf-8, cp1252 or utf-16"
            ) from None
        if path == STANDARD_INPUT:
            return cls(path, file_format or "jsonl", encoding)
        path.stat()
        if path.is_dir():
            return cls(path, infer_directory_format(path, file_format), encoding)
        return cls(path, file_format or infer_input_format(path), encoding)

    @property
    def name(self) -> Path:
        """The name to show in messages."""
        return STANDARD_INPUT_NAME if self.path == STANDARD_INPUT else self.path

    @property
    def is_pipe(self) -> bool:
        """Whether it can be read only once."""
        is_on_disk = self.path != STANDARD_INPUT and (self.path.is_file() or self.path.is_dir())
        return not (is_on_disk or self.temporary_copy)

    @property
    def codec(self) -> str | None:
        return None if self.temporary_copy else get_codec(self.path)

    @property
    def has_named_columns(self) -> bool:
        """Whether the format has column names. If not, they are "text" and "label"."""
        return self.format not in ("txt", DOCUMENT_DIRECTORY)

    @property
    def is_json(self) -> bool:
        return self.format in ("json", "jsonl")

    @property
    def may_have_header(self) -> bool:
        return self.format in ("csv", "tsv", "xlsx")

    @property
    def is_partitioned(self) -> bool:
        """Whether it is a directory whose files are the partitions of one table."""
        return (
            self.format != DOCUMENT_DIRECTORY and self.path != STANDARD_INPUT and self.path.is_dir()
        )

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding or "utf-8").name in ("utf-8", "utf-8-sig")

    def list_stored_files(self) -> Iterable[Path]:
        """Return the files that contain the rows. A pipe has none."""
        if self.is_pipe or self.temporary_copy:
            return []
        return list_files(self.path) if self.path.is_dir() else [self.path]

    def spool_pipe(self, stack: ExitStack) -> InputSource:
        """Return a source that can be read repeatedly, by copying a pipe to a temporary file."""
        if not self.is_pipe:
            return self
        file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (`stack` closes it)
        with self.open_stream(is_text=False) as stream:
            shutil.copyfileobj(stream, file)
        return replace(self, temporary_copy=file)

    @contextmanager
    def open_stream(self, *, is_text: bool = True) -> Iterator[InputStream]:
        with self._open_raw() as file:
            yield InputStream(self, file, is_text)

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """Open the decompressed bytes for a format that needs random access."""
        if not (self.is_pipe or self.codec):
            with self._open_raw() as file:
                yield file
            return
        with self.open_stream(is_text=False) as stream, tempfile.TemporaryFile() as temporary_file:
            shutil.copyfileobj(stream, temporary_file)
            temporary_file.seek(0)
            yield temporary_file

    def needs_utf16(self, data: bytes) -> bool:
        """Return whether the undecodable `data` shows that `--encoding utf-16` is needed."""
        return bool(self.encoding) and data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))

    def describe_decode_error(self, data: bytes) -> str:
        """Return the error message for `data` from an `InputStream` that is not valid UTF-8."""
        for extension, magic_number in _MAGIC_NUMBERS.items():
            if data.startswith(magic_number):
                return f"this is compressed; add {extension} to its name, or pipe it decompressed"
        subject = "a byte"
        try:
            data.decode()
        except UnicodeDecodeError as error:
            if self.is_utf8:
                subject = f"the byte 0x{data[error.start]:02x}"
        if not self.encoding:
            hint = "save the file as UTF-8"
        elif self.needs_utf16(data):
            hint = "the file begins with the byte-order mark of UTF-16, so add --encoding utf-16"
        else:
            hint = "name the file's encoding with --encoding, such as cp1252 or latin-1"
        return f"{subject} is not valid {(self.encoding or 'utf-8').upper()}; {hint}"

    @contextmanager
    def _open_raw(self) -> Iterator[IO[bytes]]:
        if self.temporary_copy:
            self.temporary_copy.seek(0)
            yield self.temporary_copy
        elif self.path != STANDARD_INPUT:
            with self.path.open("rb") as file:
                yield file
        elif sys.stdin is None:
            raise ValueError("standard input is closed")
        else:
            yield sys.stdin.buffer


class EmptyInputError(ValueError):
    """A source has neither a row nor a header."""

    def __init__(self, source: InputSource) -> None:
        super().__init__(f"{source.name} is empty")


class InputStream:
    """The decompressed bytes of a source.

    Text is transcoded to UTF-8. An undecodable byte becomes invalid UTF-8, so that the parser
    reports its line.
    """

    def __init__(self, source: InputSource, file: IO[bytes], is_text: bool) -> None:
        self._source = source
        self._file = file
        self._reader = Decompressor(file, source.codec) if source.codec else file
        self._file_size = 0 if source.is_pipe else os.fstat(file.fileno()).st_size
        self._decoder = None
        if is_text and not source.is_utf8:
            self._decoder = codecs.getincrementaldecoder(source.encoding or "")("surrogateescape")

    @property
    def progress(self) -> float:
        """The fraction of the file that has been read, or 0 if its size is unknown."""
        return self._file.tell() / self._file_size if self._file_size else 0.0

    def read(self, size: int = -1) -> bytes:
        """Read up to `size` input bytes. The result is empty only at the end of the stream."""
        source = self._source
        try:
            data = self._reader.read(size)
            if self._decoder is None:
                return data
            text = self._decoder.decode(data, not data)
        except UnicodeError:
            raise ValueError(f"{source.name}: {source.describe_decode_error(b'')}") from None
        except DecompressionError as error:
            raise ValueError(f"{source.name} is not a valid {source.codec} file: {error}") from None
        return text.encode(errors="surrogatepass") if text or not data else self.read(size)


def expand_globs(paths: Iterable[Path]) -> list[Path]:
    """Replace each pattern, such as logs/**/*.jsonl, by its matches, sorted by name."""
    expanded_paths = []
    for path in paths:
        if path.exists() or glob.escape(str(path)) == str(path):
            expanded_paths.append(path)
        elif matches := sorted(glob.glob(str(path), recursive=True)):  # noqa: PTH207 (any root)
            # ** matches a directory as well as its contents.
            parents = {parent for match in matches for parent in Path(match).parents}
            expanded_paths += [match for match in map(Path, matches) if match not in parents]
        else:
            raise FileNotFoundError(f"no file matches {path}")
    return expanded_paths
