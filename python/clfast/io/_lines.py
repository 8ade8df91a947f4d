"""Line-oriented reading and writing of text files."""

import re
from collections.abc import Iterable, Iterator
from itertools import batched, chain, islice
from pathlib import Path
from typing import NamedTuple

from clfast import _core
from clfast._tables.compression import compress
from clfast._tables.formats import get_codec
from clfast._tables.input_source import InputSource
from clfast._utils.atomic_write import write_atomically
from clfast._utils.typing import StrPath

_BLOCK_BYTES = 1 << 20
_WRITE_BATCH_LINES = 1 << 14
#: The number of non-empty lines that `detect_format` inspects.
_N_DETECTION_LINES = 30
#: Splits only at ASCII whitespace, not at a no-break space, so positions match other aligners'.
split_words = re.compile(r"[^ \t\r\f\v]+").findall
#: Matches a line of the copyright notice that starts some files of the Penn Treebank.
is_penn_header = re.compile(r"\*x\*").match
_is_conllu_line = re.compile(r"[0-9][-.0-9]*(\t[^\t]*){9}|# (sent_id|global.columns) =").match
_is_tree_start = re.compile(r"\s*\(\s*([^\s()]+\s*)?(\([^\s()]+(\s+\(|\s[^\s()]+\)|\s*$)|$)").match


def iterate_lines(source: InputSource, decode_error: str | None = None) -> Iterator[str]:
    """Iterate over the lines of `source`, without terminators or byte-order marks.

    A line of more than `MAX_ROW_BYTES` is an error as soon as that much of it has been read.
    `decode_error` replaces the description of bytes that are invalid in the source's encoding.
    """
    return chain.from_iterable(_read_line_batches(source, decode_error))


def _read_line_batches(source: InputSource, decode_error: str | None) -> Iterator[list[str]]:
    line_count = 0
    incomplete_line = bytearray()
    for block in _read_blocks(source):
        if len(incomplete_line) + len(block.partition(b"\n")[0]) > _core.MAX_ROW_BYTES:
            raise ValueError(
                f"{source.name}, line {line_count + 1}: the line is over the limit of "
                f"{_core.MAX_ROW_BYTES >> 20} MiB"
            )
        end = block.rfind(b"\n") + 1
        if block and not end:
            incomplete_line += block
            continue
        data = bytes(incomplete_line) + block[:end]
        incomplete_line = bytearray(block[end:])
        try:
            text = data.decode()
        except UnicodeDecodeError as error:
            line_number = line_count + data.count(b"\n", 0, error.start) + 1
            reason = decode_error or source.describe_decode_error(data)
            raise ValueError(f"{source.name}, line {line_number}: {reason}") from None
        # Concatenated files each retain their byte-order mark.
        text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
        lines = text.replace("\r\n", "\n").split("\n")
        if not lines[-1]:
            lines.pop()
        line_count += len(lines)
        yield lines


def _read_blocks(source: InputSource) -> Iterator[bytes]:
    """Yield the bytes of `source` with LF or CRLF as the line terminator, then an empty block."""
    with source.open_stream() as stream:
        block = stream.read(_BLOCK_BYTES)
        # In a file with LF, a lone CR is not a terminator, since that would misalign parallel text.
        is_cr_terminated = b"\r" in block and b"\n" not in block
        while block:
            yield block.replace(b"\r", b"\n") if is_cr_terminated else block
            block = stream.read(_BLOCK_BYTES)
    yield b""


class TextFile(NamedTuple):
    """The lines of a file, and its name for error messages."""

    name: Path
    lines: list[str]

    @classmethod
    def from_path(cls, path: StrPath, encoding: str | None) -> TextFile:
        if Path(path).is_dir():
            raise ValueError(f"{path} is a directory; expected a file")
        source = InputSource.from_path(Path(path), encoding, "txt")
        file = cls(source.name, list(iterate_lines(source)))
        for index, line in enumerate(file.lines):
            if "\0" in line:
                raise file.create_error(
                    index,
                    "the line contains a NUL character; the file is binary, or its encoding must "
                    "be set to utf-16",
                )
        return file

    def detect_format(self) -> str:
        """Return "conllu", "brackets", "columns" or "text", based on the first lines."""
        content = (line for line in self.lines if line.strip() and not is_penn_header(line))
        first_lines = list(islice(content, _N_DETECTION_LINES))
        data_lines = [line for line in first_lines if not line.startswith(("#", '"#'))]
        if any(map(_is_conllu_line, first_lines)):
            return "conllu"
        if data_lines and _is_tree_start(data_lines[0]):
            return "brackets"
        has_columns = len(data_lines) > 1 and all("\t" in line.strip() for line in data_lines)
        return "columns" if has_columns else "text"

    def create_error(self, line_index: int, message: str) -> ValueError:
        return ValueError(f"{self.name}, line {line_index + 1}: {message}")


def write_lines(lines: Iterable[str], path: StrPath) -> None:
    """Write `lines` atomically as UTF-8, compressed according to the extension of `path`."""
    codec = get_codec(Path(path))
    with write_atomically(Path(path)) as file:
        for batch in batched(lines, _WRITE_BATCH_LINES, strict=False):
            file.write(compress("\n".join([*batch, ""]).encode(), codec))
        if not file.tell():
            file.write(compress(b"", codec))
