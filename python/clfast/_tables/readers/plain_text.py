"""Plain text input: one text on each line of a file, or in each file of a directory."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

from clfast import _core
from clfast._tables import chunking
from clfast._tables.chunking import BadRow, Batch, BlockReader
from clfast._tables.columns import Column
from clfast._tables.directory import list_files
from clfast._tables.formats import get_extension, has_table_extension
from clfast._tables.input_source import InputSource
from clfast._tables.table import Table
from clfast._utils.string_arrays import from_packed

_MAX_BATCH_FILES = 2048


class _Document(NamedTuple):
    relative_path: str
    text: str
    label: str


def read_lines(source: InputSource, *, require_single_label: bool) -> Iterator[Batch]:
    with source.open_stream() as stream:
        reader = BlockReader(source, stream)
        for result in reader.parse_blocks(
            lambda block: _core.read_text_lines(block, require_single_label)
        ):
            table = Table(
                source.name,
                ["text", "label"],
                [from_packed(result.texts), from_packed(result.labels)],
                result.status.line_numbers,
                optional_indices=(1,),
            )
            yield reader.make_batch(result.status, table)


def read_documents(source: InputSource) -> Iterator[Batch]:
    """Yield a row for each file, labelled with the name of its top-level subdirectory, if any."""
    documents: list[_Document] = []
    bad_rows: list[BadRow] = []
    n_bytes = 0
    checksum = 0

    def make_batch() -> Batch:
        columns: list[Column] = [
            [document.relative_path for document in documents],
            [document.text for document in documents],
            [document.label for document in documents],
        ]
        table = Table(source.name, ["file", "text", "label"], columns, optional_indices=(2,))
        return Batch(table, bad_rows, checksum, n_bytes=n_bytes)

    for path in list_files(source.path):
        if has_table_extension(path) and get_extension(path) != ".json":
            raise ValueError(
                f"{source.path} contains the table {path}, but each file of a directory is read as "
                f"one text; to read tables, use a pattern such as "
                f"'{source.path / '**' / '*'}{path.suffix}'"
            )
        with InputSource(path, "txt", source.encoding).open_stream() as stream:
            data = stream.read(_core.MAX_ROW_BYTES + 1)
            data += stream.read(1)
        n_bytes += len(data)
        checksum = zlib.crc32(data, zlib.crc32(bytes(path), checksum))
        try:
            text = _decode_document(data, source)
        except ValueError as error:
            has_wrong_encoding = len(data) <= _core.MAX_ROW_BYTES and source.needs_utf16(data)
            bad_rows.append(BadRow(path, None, str(error), b"", has_wrong_encoding))
        else:
            names = path.relative_to(source.path).parts
            documents.append(_Document("/".join(names), text, names[0] if len(names) > 1 else ""))
        if n_bytes >= chunking.BLOCK_BYTES or len(documents) + len(bad_rows) >= _MAX_BATCH_FILES:
            yield make_batch()
            documents = []
            bad_rows = []
            n_bytes = 0
    if documents or bad_rows:
        yield make_batch()


def _decode_document(data: bytes, source: InputSource) -> str:
    if len(data) > _core.MAX_ROW_BYTES:
        raise ValueError(f"the file is over the limit of {_core.MAX_ROW_BYTES >> 20} MiB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(source.describe_decode_error(data)) from None
    if "\0" in text:
        raise ValueError("the file contains a zero byte; if it is UTF-16 text, add --encoding")
    return text.replace("\r\n", "\n").replace("\r", "\n")
