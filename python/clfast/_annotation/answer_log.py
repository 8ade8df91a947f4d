"""Incremental writing of a label file during interactive annotation."""

from pathlib import Path

from clfast._annotation.label_file import (
    CHOSEN_BY_COLUMN,
    ID_COLUMN,
    LABEL_COLUMN,
    open_label_file,
    read_label_table,
)
from clfast._annotation.labelled_rows import LabelledRows
from clfast._tables.label_values import format_label
from clfast._tables.table import Table
from clfast._tables.write import append_row, write_table
from clfast._utils.atomic_write import write_atomically
from clfast._utils.string_arrays import normalize_text
from clfast._utils.typing import Label

_EXCERPT_CHARACTERS = 200


class AnswerLog:
    """Appends a line to a label file for each answer, and preserves its existing bytes."""

    def __init__(
        self,
        path: Path,
        rows: LabelledRows,
        encoding: str | None = None,
        *,
        escape_formulas: bool = True,
    ) -> None:
        self.path = path
        self._rows = rows
        self._encoding = encoding
        self._escape_formulas = escape_formulas
        self._appended_lines: list[bytes] = []

    def append_answer(self, row: int, label: Label | None, chosen_by: str) -> None:
        """Write one line. A `label` of None records that the row was skipped."""
        cells = {
            ID_COLUMN: self._rows.get_id(row),
            LABEL_COLUMN: "" if label is None else format_label(label),
            CHOSEN_BY_COLUMN: chosen_by,
            "text": normalize_text(self._rows.texts[row])[:_EXCERPT_CHARACTERS],
        }
        if not self.path.exists():
            if self._appended_lines:
                raise ValueError(
                    f"{self.path}, which has this run's answers, no longer exists; restore it to "
                    "continue"
                )
            empty_table = Table(self.path, list(cells), [[] for _ in cells])
            write_table(empty_table, self.path, byte_order_mark=True)
        source = open_label_file(self.path, self._encoding)
        table = read_label_table(source)
        line = append_row(source, table, cells, escape_formulas=self._escape_formulas)
        self._appended_lines.append(line)

    def undo_answer(self) -> bool:
        """Remove the last appended line, or return False if it has been edited."""
        prefix, line, suffix = self.path.read_bytes().rpartition(b"\n" + self._appended_lines[-1])
        if not line:
            return False
        with write_atomically(self.path) as file:
            file.write(prefix + b"\n" + suffix)
        self._appended_lines.pop()
        return True
