"""CoNLL-U files. A sentence stores its original lines, so unmodified content is preserved."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from clfast._utils.docstrings import expand_docstrings_with
from clfast._utils.typing import StrPath
from clfast.io._docstrings import IO_DOCSTRING_ENTRIES
from clfast.io._lines import TextFile, write_lines

COLUMNS = "id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"
_HEAD_INDEX = COLUMNS.index("head")
_MAX_HEAD_DIGITS = 8

_is_range_or_empty_node_id = re.compile(r"[0-9]+[-.][0-9]+").fullmatch
#: Spreadsheets quote each field that contains a quote or a comma. Treebanks have no such lines.
_is_spreadsheet_export = re.compile(r'"#|[0-9]+\t"(""|,)"\t').match
_QUOTED_FIELD = re.compile(r'(?<![^\t])"((?:[^"\t]|"")+)"(?![^\t])')
_DELIMITER = re.compile(r"[\t\n\r]")


class ConlluSentence:
    """Sentence of a CoNLL-U file.

    Create one with `read_conllu` or `from_words`. The methods access only its words, and not its
    multiword ranges (1-2) or empty nodes (3.1).

    Parameters
    ----------
    lines : list of str
        All lines of the sentence, without line terminators.
    word_lines : list of int
        Index in `lines` of each word.

    Attributes
    ----------
    lines : list of str
        All lines of the sentence, without line terminators.
    """

    def __init__(self, lines: list[str], word_lines: list[int]) -> None:
        self.lines = lines
        self._word_line_indices = word_lines

    @classmethod
    def from_words(cls, words: Sequence[str], comments: Iterable[str] = ()) -> ConlluSentence:
        """Create a sentence in which only the columns ID and FORM have values.

        Parameters
        ----------
        words : list of str
            Word forms.
        comments : iterable of str, default=()
            Comment lines, without the leading #.

        Returns
        -------
        sentence : ConlluSentence
            The new sentence.
        """
        if isinstance(comments, str):
            raise TypeError(
                f"comments is the string {comments[:20]!r}; it must be a list with one string for "
                "each line"
            )
        comment_lines = [f"# {' '.join(comment.splitlines())}" for comment in comments]
        empty_fields = "\t_" * (len(COLUMNS) - 1)
        lines = comment_lines + [f"{word_id}{empty_fields}" for word_id in range(1, len(words) + 1)]
        return cls(lines, list(range(len(comment_lines), len(lines)))).replace(form=words)

    def __len__(self) -> int:
        return len(self._word_line_indices)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConlluSentence) and self.lines == other.lines

    def __repr__(self) -> str:
        return f"<ConlluSentence {' '.join(self.words)!r}>"

    @property
    def words(self) -> list[str]:
        """The FORM of each word."""
        return [self.lines[index].split("\t", 2)[1] for index in self._word_line_indices]

    def column(self, name: str) -> list[Any]:
        """Return the values of a column.

        Parameters
        ----------
        name : str
            Column name in lowercase, such as "upos" or "head".

        Returns
        -------
        values : list of str, int or None
            The value of each word, or None for _. Heads are integers, and all other values are
            strings.
        """
        column_index = _get_column_index(name)
        fields = [
            self.lines[index].split("\t")[column_index].strip() for index in self._word_line_indices
        ]
        value_type = int if name == "head" else str
        return [None if field in ("_", "") else value_type(field) for field in fields]

    def replace(self, **columns: Sequence[object]) -> ConlluSentence:
        """Return a copy with new values in some columns.

        Parameters
        ----------
        **columns : list
            For each column name, the value of each word, as in `replace(upos=tags)`. None is
            written as _.

        Returns
        -------
        sentence : ConlluSentence
            The modified copy.
        """
        rows = [self.lines[index].split("\t") for index in self._word_line_indices]
        for name, values in columns.items():
            if isinstance(values, str) or len(values) != len(rows):
                actual = "is a string" if isinstance(values, str) else f"has length {len(values)}"
                raise ValueError(
                    f"{name} {actual}; it must be a list with a value for each of {len(rows)} words"
                )
            fields = ["_" if value in (None, "") else str(value) for value in values]
            column_index = _get_column_index(name)
            if delimiter := _DELIMITER.search("".join(fields)):
                raise ValueError(
                    f"{name} contains {delimiter[0]!r}; a CoNLL-U field cannot contain a tab or a "
                    "line break"
                )
            for row, field in zip(rows, fields, strict=True):
                row[column_index] = field
        lines = list(self.lines)
        for index, row in zip(self._word_line_indices, rows, strict=True):
            lines[index] = "\t".join(row)
        return ConlluSentence(lines, self._word_line_indices)


def _get_column_index(name: str) -> int:
    if name not in COLUMNS:
        raise ValueError(f"CoNLL-U has no column {name!r}; its columns are {', '.join(COLUMNS)}")
    return COLUMNS.index(name)


@expand_docstrings_with(IO_DOCSTRING_ENTRIES)
def read_conllu(path: StrPath, encoding: str = "utf-8") -> list[ConlluSentence]:
    """Read a CoNLL-U file.

    Parameters
    ----------
    %(input_path)s
    %(encoding)s

    Returns
    -------
    sentences : list of ConlluSentence
        The sentences, in file order.

    Raises
    ------
    ValueError
        If the file is malformed. The message contains the line number.
    """
    return parse_conllu(TextFile.from_path(path, encoding))


def _unquote_fields(line: str) -> str:
    return _QUOTED_FIELD.sub(lambda match: match[1].replace('""', '"'), line.rstrip("\t"))


def parse_conllu(file: TextFile) -> list[ConlluSentence]:
    lines = file.lines
    if any(map(_is_spreadsheet_export, lines)):
        lines = list(map(_unquote_fields, lines))
    sentences = []
    start_index = 0
    word_line_indices: list[int] = []
    for index, line in enumerate([*lines, ""]):
        if not line or line.isspace():
            if index > start_index:
                sentences.append(ConlluSentence(lines[start_index:index], word_line_indices))
            start_index = index + 1
            word_line_indices = []
        elif line[0] != "#":
            fields = line.split("\t")
            if len(fields) < len(COLUMNS) or "".join(fields[len(COLUMNS) :]).strip():
                raise file.create_error(
                    index, f"CoNLL-U has 10 tab-separated columns, but the line has {len(fields)}"
                )
            expected_id = str(len(word_line_indices) + 1)
            if fields[0] == expected_id:
                word_line_indices.append(index - start_index)
                head = fields[_HEAD_INDEX].strip()
                if head not in ("_", "") and not (
                    head.isascii() and head.isdigit() and len(head) <= _MAX_HEAD_DIGITS
                ):
                    raise file.create_error(
                        index, f"the head is {head[:20]!r}; it must be an integer or _"
                    )
            elif not _is_range_or_empty_node_id(fields[0]):
                hint = "; an empty line may be missing before it" if fields[0] == "1" else ""
                raise file.create_error(
                    index, f"the id is {fields[0][:20]!r}, but {expected_id} is expected{hint}"
                )
    return sentences


def format_conllu(sentences: Iterable[ConlluSentence]) -> Iterator[str]:
    """Yield the lines of a CoNLL-U file."""
    for index, sentence in enumerate(sentences):
        if not isinstance(sentence, ConlluSentence):
            raise TypeError(
                f"sentences[{index}] has type {type(sentence).__name__}; it must be a "
                "ConlluSentence"
            )
        if sentence.lines:
            yield from sentence.lines
            yield ""


@expand_docstrings_with(IO_DOCSTRING_ENTRIES)
def write_conllu(sentences: Iterable[ConlluSentence], path: StrPath) -> None:
    """Write a CoNLL-U file.

    Parameters
    ----------
    sentences : iterable of ConlluSentence
        Sentences to write.
    %(output_path)s
    """
    write_lines(format_conllu(sentences), path)
