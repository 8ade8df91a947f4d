"""Parallel text and Pharaoh links, in the formats of fast_align."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence

from clfast._utils.docstrings import expand_docstrings_with
from clfast._utils.typing import StrPath
from clfast.io._docstrings import IO_DOCSTRING_ENTRIES
from clfast.io._lines import TextFile, split_words, write_lines

_SEPARATOR = "|||"
_LINK = re.compile(r"([0-9]{1,9})([-?p])([0-9]{1,9})")

type _SentenceIterator = Iterator[list[str]]


@expand_docstrings_with(IO_DOCSTRING_ENTRIES)
def read_parallel(
    path: StrPath, target_path: StrPath | None = None, encoding: str = "utf-8"
) -> tuple[list[list[str]], list[list[str]]]:
    """Read tokenized parallel text from one file or two.

    Parameters
    ----------
    %(input_path)s
    target_path : str or path-like, default=None
        File of target sentences, each of which translates the same line of `path`. If None, each
        line of `path` is `source ||| target`.
    %(encoding)s

    Returns
    -------
    source, target : list of list of str
        The words of each source sentence and of each target sentence.
    """
    source, target = iterate_parallel_text(path, target_path, encoding)
    return _intern_words(source), _intern_words(target)


def _intern_words(sentences: _SentenceIterator) -> list[list[str]]:
    # With one string object for all tokens of a word, the corpus needs an eighth of the memory.
    return [list(map(sys.intern, words)) for words in sentences]


def iterate_parallel_text(
    path: StrPath, target_path: StrPath | None, encoding: str
) -> tuple[_SentenceIterator, _SentenceIterator]:
    """Return iterators over the source sentences and over the target sentences."""
    source_file = TextFile.from_path(path, encoding)
    if target_path is None:
        return _iterate_field(source_file, 0), _iterate_field(source_file, -1)
    target_file = TextFile.from_path(target_path, encoding)
    for file in (source_file, target_file):
        if file.detect_format() == "conllu":
            raise ValueError(f"{file.name} is CoNLL-U; expected one sentence per line")
        if file.lines and all(_SEPARATOR in line for line in file.lines):
            raise ValueError(
                f"{file.name} contains both languages, separated by |||; omit the second file"
            )
    if len(source_file.lines) != len(target_file.lines):
        raise ValueError(
            f"{source_file.name} has {len(source_file.lines):,} line(s) and {target_file.name} has "
            f"{len(target_file.lines):,}; the counts must match, with one sentence pair per line"
        )
    return map(split_words, source_file.lines), map(split_words, target_file.lines)


def _iterate_field(file: TextFile, field_index: int) -> _SentenceIterator:
    """Yield the words of one field of each `source ||| target` line."""
    for index, line in enumerate(file.lines):
        fields = line.split(_SEPARATOR)
        if len(fields) != 2 and line.strip():
            raise file.create_error(
                index,
                f"the line has {len(fields) - 1} ||| separators; expected source ||| target, or "
                "one file for each language",
            )
        yield split_words(fields[field_index])


@expand_docstrings_with(IO_DOCSTRING_ENTRIES)
def write_parallel(
    source: Iterable[Sequence[str]],
    target: Iterable[Sequence[str]],
    path: StrPath,
    target_path: StrPath | None = None,
) -> None:
    """Write parallel text in a format that `read_parallel` reads.

    Parameters
    ----------
    source, target : iterable of list of str
        The words of each source sentence and of each target sentence.
    %(output_path)s
    target_path : str or path-like, default=None
        Separate file for the target sentences. If None, each line of `path` is
        `source ||| target`.

    Raises
    ------
    ValueError
        If a word would not be read back as one word.
    """
    is_single_file = target_path is None
    source_lines = [_format_sentence(words, is_single_file) for words in source]
    target_lines = [_format_sentence(words, is_single_file) for words in target]
    if len(source_lines) != len(target_lines):
        raise ValueError(
            f"source has {len(source_lines):,} sentence(s) and target has {len(target_lines):,}; "
            "they must match"
        )
    if target_path is None:
        line_pairs = zip(source_lines, target_lines, strict=True)
        write_lines(map(f" {_SEPARATOR} ".join, line_pairs), path)
    else:
        write_lines(source_lines, path)
        write_lines(target_lines, target_path)


def _format_sentence(words: Sequence[str], is_single_file: bool) -> str:
    line = " ".join(words)
    if split_words(line) != list(words) or "\n" in line or (is_single_file and _SEPARATOR in line):
        raise ValueError(
            f"the sentence {line[:60]!r} has a word that is empty, or contains whitespace or |||"
        )
    return line


@expand_docstrings_with(IO_DOCSTRING_ENTRIES)
def read_links(
    path: StrPath, encoding: str = "utf-8", *, possible: bool = True
) -> list[list[tuple[int, int]]]:
    """Read word alignments in Pharaoh format, with a line of `i-j` links for each sentence pair.

    Parameters
    ----------
    %(input_path)s
    %(encoding)s
    possible : bool, default=True
        Whether to include the links that a gold file marks as possible, as `i?j` or `ipj`.

    Returns
    -------
    links : list of list of (int, int)
        For each line, its (source position, target position) links.
    """
    file = TextFile.from_path(path, encoding)
    links = []
    for index, line in enumerate(file.lines):
        pair_links = []
        for token in line.split():
            match = _LINK.fullmatch(token)
            if not match:
                raise file.create_error(index, f"{token[:20]!r} is not a link such as 0-2")
            if possible or match[2] == "-":
                pair_links.append((int(match[1]), int(match[3])))
        links.append(pair_links)
    return links


def format_links(links: Iterable[Iterable[tuple[int, int]]]) -> Iterator[str]:
    """Yield a line in Pharaoh format for each sentence pair."""
    return (" ".join([f"{i:d}-{j:d}" for i, j in pair_links]) for pair_links in links)


@expand_docstrings_with(IO_DOCSTRING_ENTRIES)
def write_links(links: Iterable[Iterable[tuple[int, int]]], path: StrPath) -> None:
    """Write word alignments in Pharaoh format.

    Parameters
    ----------
    links : iterable of list of (int, int)
        For each sentence pair, its (source position, target position) links. A pair without links
        is written as an empty line.
    %(output_path)s
    """
    write_lines(format_links(links), path)
