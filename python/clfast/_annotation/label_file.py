"""The format of label files, which store labels separately from the data. See docs/labelling.md."""

import codecs
import hashlib
import re
from collections import deque
from functools import partial
from pathlib import Path

from clfast._tables.input_source import InputSource
from clfast._tables.read import read_table
from clfast._tables.table import Table
from clfast._utils.string_arrays import normalize_text

ID_COLUMN = "clfast_id"
LABEL_COLUMN = "label"
CHOSEN_BY_COLUMN = "chosen_by"
_READ_BYTES = 1 << 20
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
#: An id that a spreadsheet saves unchanged: a small integer, or a word that is not a date.
_SPREADSHEET_SAFE_ID = re.compile(
    rf"0|[1-9][0-9]{{0,8}}|(?!(?:{_MONTHS})[a-z]*[-./ ]?[0-9]|true$|false$|id:)[a-z].*", re.I | re.S
)


def compute_text_id(text: str) -> str:
    """Return a hash of `text`. Label files store it, so its definition must not change.

    The prefix "t" prevents a spreadsheet from parsing it as a number.
    """
    data = normalize_text(text).encode(errors="surrogatepass")
    return f"t{hashlib.blake2b(data, digest_size=8).hexdigest()}"


def escape_id(row_id: str) -> str:
    """Add the prefix "id:" if a spreadsheet could convert `row_id` to another type."""
    return row_id if _SPREADSHEET_SAFE_ID.fullmatch(row_id) else f"id:{row_id}"


def open_label_file(path: Path, encoding: str | None) -> InputSource:
    """Open a label or constraint file as UTF-8 if it is valid UTF-8, or else with `encoding`.

    clfast writes these files as UTF-8, but a spreadsheet may save them in the data's encoding.
    """
    source = InputSource.from_path(path, None)
    if encoding is None or source.format not in ("csv", "tsv") or source.is_pipe:
        return source
    with source.open_stream() as stream:
        try:
            deque(codecs.iterdecode(iter(partial(stream.read, _READ_BYTES), b""), "utf-8"), 0)
        except UnicodeDecodeError:
            fallback_source = InputSource.from_path(path, encoding)
            return source if fallback_source.is_utf8 else fallback_source
    return source


def read_label_table(source: InputSource) -> Table:
    return read_table(source, [ID_COLUMN, LABEL_COLUMN])
