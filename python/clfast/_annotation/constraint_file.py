"""Files of must-link and cannot-link constraints. See docs/clustering.md."""

import zlib
from functools import cached_property
from pathlib import Path

from clfast._annotation.label_file import open_label_file
from clfast._tables.input_source import InputSource
from clfast._tables.label_values import normalize_label
from clfast._tables.read import read_table
from clfast._tables.table import Table
from clfast._tables.write import append_row, write_table
from clfast._utils.string_arrays import normalize_text

_ANSWER_BY_CELL = (
    dict.fromkeys(["yes", "y", "true", "1"], True)
    | dict.fromkeys(["no", "n", "false", "0"], False)
    | dict.fromkeys(["", "?"], None)
)
_CELL_BY_ANSWER = {True: "yes", False: "no", None: "?"}
_ID_COLUMNS = "first", "second"
_EXCERPT_CHARACTERS = 60


class ConstraintFile:
    """Constraints between rows of a table, or of a sample of it, which are identified by `ids`."""

    def __init__(
        self,
        path: Path,
        input_name: Path,
        texts: list[str],
        ids: list[str],
        max_row_number: int | None,
        encoding: str | None = None,
    ) -> None:
        """`max_row_number` is the input's row count if `ids` are row numbers, and else None."""
        self.path = path
        self.ids = ids
        #: Whether each pair of rows belongs to one cluster. The lower index is first.
        self.answers: dict[tuple[int, int], bool | None] = {}
        self._input_name = input_name
        self._texts = texts
        self._max_row_number = max_row_number
        self._encoding = encoding

    def read(self) -> None:
        table = _read_constraint_table(open_label_file(self.path, self._encoding))
        row_by_id = {normalize_label(row_id): row for row, row_id in enumerate(self.ids)}
        first_rows, second_rows = (
            self._resolve_ids(table, column, row_by_id) for column in _ID_COLUMNS
        )
        for index, cell in enumerate(table.get_texts(["same"])):
            location = table.describe_location(index)
            key = normalize_label(cell).casefold()
            if key not in _ANSWER_BY_CELL:
                raise ValueError(f"{location}: same is {cell!r}; it must be yes, no, or empty")
            answer = _ANSWER_BY_CELL[key]
            first = first_rows[index]
            second = second_rows[index]
            if first == second and answer is False:
                raise ValueError(f"{location}: same is {cell!r}, but first and second are one row")
            pair = (min(first, second), max(first, second))
            if {self.answers.get(pair), answer} == {True, False}:
                raise ValueError(
                    f"{location}: same is {cell!r}, which contradicts an earlier line for this pair"
                )
            self.answers[pair] = self.answers.get(pair) if answer is None else answer

    def append_answer(self, first: int, second: int, answer: bool | None) -> None:
        """Write the answer immediately. The file is read again, since it may have been edited."""
        cells = {
            "first": self.ids[first],
            "second": self.ids[second],
            "same": _CELL_BY_ANSWER[answer],
            "first_text": _make_excerpt(self._texts[first]),
            "second_text": _make_excerpt(self._texts[second]),
        }
        if self.path.exists():
            source = open_label_file(self.path, self._encoding)
            append_row(source, _read_constraint_table(source), cells)
        else:
            table = Table(self.path, list(cells), [[cell] for cell in cells.values()])
            write_table(table, self.path)
        self.answers[min(first, second), max(first, second)] = answer

    def _has_moved(self, row: int, excerpt: str) -> bool:
        """Return whether `excerpt` shows that the id now refers to another text.

        With an id column, texts may be edited, so `excerpt` must also match a different row.
        """
        if not excerpt:
            return False
        if _make_excerpt(self._texts[row]) in (normalize_text(excerpt), _make_excerpt(excerpt)):
            return False
        return bool(self._max_row_number) or normalize_text(excerpt) in self._excerpts

    @cached_property
    def _excerpts(self) -> set[str]:
        return set(map(_make_excerpt, self._texts))

    def _resolve_ids(self, table: Table, column: str, row_by_id: dict[str, int]) -> list[int]:
        """Return the row index of each id in `column`."""
        has_excerpts = table.has_column(f"{column}_text")
        excerpts = table.get_texts([f"{column}_text"]) if has_excerpts else [""] * len(table)
        records = zip(table.get_texts([column]), excerpts, strict=True)
        rows = []
        for index, (row_id, excerpt) in enumerate(records):
            location = table.describe_location(index)
            row = row_by_id.get(normalize_label(row_id))
            if row is None:
                hint = "see --id"
                if self._max_row_number:
                    hint = f"rows are numbered from 1 to {self._max_row_number}"
                raise ValueError(f"{location}: {self._input_name} has no row {row_id!r}; {hint}")
            if self._has_moved(row, excerpt):
                raise ValueError(
                    f"{location}: row {row_id} of {self._input_name} is no longer {excerpt!r}; use "
                    "the rows and the --id that the answers were given with, or start a new file"
                )
            rows.append(row)
        return rows


def read_constrained_ids(path: Path, encoding: str | None) -> set[str]:
    """Return the ids in a constraint file, normalized with `normalize_label`."""
    table = _read_constraint_table(open_label_file(path, encoding))
    return {
        normalize_label(row_id) for column in _ID_COLUMNS for row_id in table.get_texts([column])
    }


def _read_constraint_table(source: InputSource) -> Table:
    return read_table(source, [*_ID_COLUMNS, "same"])


def _make_excerpt(text: str) -> str:
    """Truncate a long text and append its checksum, since many texts may share a prefix."""
    text = normalize_text(text)
    if len(text) <= _EXCERPT_CHARACTERS:
        return text
    checksum = zlib.crc32(text.encode(errors="backslashreplace"))
    return f"{text[:_EXCERPT_CHARACTERS].rstrip()}... #{checksum:08x}"
