"""Word vectors in the text formats of word2vec, fastText and GloVe."""

import re
import reprlib
from collections.abc import Callable, Iterator
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from clfast._tables.input_source import InputSource
from clfast._utils.docstrings import expand_docstrings_with
from clfast._utils.param_validation import NONE, IntegerRange
from clfast._utils.typing import Float32Array, StrPath
from clfast.io._docstrings import IO_DOCSTRING_ENTRIES
from clfast.io._lines import iterate_lines

_DECODE_ERROR = "the file is not UTF-8 text; archives and word2vec's binary format are unsupported"
_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_BATCH_LINES = 4096
_MAX_DIMENSION_DIGITS = 9
_MAX_MAGNITUDE = 1e30


@expand_docstrings_with(IO_DOCSTRING_ENTRIES)
def read_vectors(path: StrPath, limit: int | None = None) -> tuple[list[str], Float32Array]:
    """Read word vectors from a UTF-8 file in the text format of word2vec, fastText or GloVe.

    Each line has a word and its values, separated by spaces. The first line may instead be a header
    with the number of words and the number of dimensions.

    Parameters
    ----------
    %(input_path)s
    limit : int or None, default=None
        Maximum number of words to read from the start of the file. None reads all.

    Returns
    -------
    words : list of str
        The words, in file order.
    vectors : ndarray of shape (n_words, n_dimensions), dtype=float32
        The vector of each word.
    """
    (NONE | IntegerRange(0)).check("limit", limit)
    return select_vectors(path, limit, None)


def select_vectors(
    path: StrPath, limit: int | None, word_filter: Callable[[list[str]], list[bool]] | None
) -> tuple[list[str], Float32Array]:
    """Read the first `limit` vectors, and the later ones whose words `word_filter` selects.

    The other lines are not parsed.
    """
    source = InputSource.from_path(Path(path), None, "txt")
    numbered_lines = _iterate_numbered_lines(source)
    batch = list(islice(numbered_lines, 2))
    n_dimensions, declared_count = _detect_layout([line for _, line in batch])
    if n_dimensions < 1:
        raise ValueError(
            f"{source.name} has no word vectors; each line must have a word and its values"
        )
    if declared_count is not None:
        batch = batch[1:]
    words: list[str] = []
    vectors: list[Float32Array] = []
    n_lines = 0
    while batch and (word_filter or limit is None or n_lines < limit):
        first_fields = [line.lstrip(" ").split(" ", 1)[0] for _, line in batch]
        mask = word_filter(first_fields) if word_filter else [False] * len(batch)
        for (line_number, line), is_selected in zip(batch, mask, strict=True):
            n_lines += 1
            if is_selected or limit is None or n_lines <= limit:
                word, vector = _parse_line(line, n_dimensions)
                if vector is None:
                    raise ValueError(
                        f"{source.name}, line {line_number}: expected a word and {n_dimensions} "
                        f"finite numbers, got {reprlib.repr(line)}"
                    )
                words.append(word)
                vectors.append(vector)
        batch = list(islice(numbered_lines, _BATCH_LINES))
    if declared_count is not None and not batch and n_lines != int(declared_count):
        raise ValueError(
            f"{source.name} has {n_lines:,} vectors, but its header declares {declared_count}"
        )
    return words, np.array(vectors, np.float32).reshape(-1, n_dimensions)


def _detect_layout(first_lines: list[str]) -> tuple[int, str | None]:
    """Return the number of dimensions, and the header's word count field if there is a header."""
    fields = first_lines[0].lstrip(" ").split(" ") if first_lines else []
    if len(fields) == 2 and all(map(str.isdecimal, fields)):
        n_dimensions = int(fields[1][:_MAX_DIMENSION_DIGITS])
        if all(line.count(" ") >= n_dimensions for line in first_lines[1:]):
            return n_dimensions, fields[0]
    return len(list(takewhile(_NUMBER.fullmatch, fields[:0:-1]))), None


def _parse_line(line: str, n_dimensions: int) -> tuple[str, Float32Array | None]:
    """Return the word, and its vector or None if the line is malformed."""
    word, *fields = line.rsplit(" ", n_dimensions)
    word = word.lstrip(" ")
    try:
        vector = np.array(fields, np.float64)
    except ValueError:
        return word, None
    # Some of GloVe's words contain spaces, but in none is the last part a number.
    has_extra_value = " " in word and _NUMBER.fullmatch(word.rpartition(" ")[2])
    is_valid = (
        len(vector) == n_dimensions and not has_extra_value and (abs(vector) < _MAX_MAGNITUDE).all()
    )
    return word, vector.astype(np.float32) if is_valid else None


def _iterate_numbered_lines(source: InputSource) -> Iterator[tuple[int, str]]:
    """Yield each non-empty line with its line number, and with single spaces as separators."""
    for line_number, line in enumerate(iterate_lines(source, _DECODE_ERROR), 1):
        if text := line.rstrip(" \t\r").replace("\t", " "):
            yield line_number, re.sub("  +", " ", text) if "  " in text else text
