"""The rows of a table, with labels from its label column and from label files."""

from pathlib import Path

from clfast._annotation.class_index import ClassIndex
from clfast._annotation.label_file import (
    CHOSEN_BY_COLUMN,
    ID_COLUMN,
    LABEL_COLUMN,
    compute_text_id,
    escape_id,
    open_label_file,
    read_label_table,
)
from clfast._tables.columns import Column
from clfast._tables.label_values import format_label, normalize_label, unify_label_types
from clfast._tables.readers.json_lines import parse_json_rows
from clfast._tables.row_labels import LabelReader
from clfast._tables.table import Table, normalize_column_name
from clfast._tables.write import format_columns, write_table
from clfast._utils.typing import Label

#: An Excel cell is limited to 32,767 UTF-16 code units, and a character may need two.
_MAX_CELL_CHARACTERS = 16_000


class LabelledRows:
    """The texts and labels of a table, to which label files can be applied."""

    def __init__(
        self,
        table: Table,
        text_columns: list[str],
        label_column: str,
        id_column: str | None,
        label_reader: LabelReader | None = None,
        labels: list[Label | None] | None = None,
    ) -> None:
        """`labels` are those of `label_column`, if `label_reader` has already read them."""
        self._label_reader = label_reader or LabelReader()
        self._label_column = label_column
        self.table = table
        self.texts = table.get_texts(text_columns)
        #: None for an unlabelled row.
        self.labels = (
            self._label_reader.read_column(table, label_column) if labels is None else labels
        )
        #: The rows that a label file lists, with or without a label.
        self.listed_rows: set[int] = set()
        #: The active learning rule that selected each row, if any.
        self.chosen_by: list[str | None] = [None] * len(table)
        self.classes = ClassIndex(
            [label for label in dict.fromkeys(self.labels) if label is not None]
        )
        self._ids = table.get_ids(id_column) if id_column else None
        self._rows_by_id: dict[str, list[int]] = {}
        #: The label file and the line that assigned each row's label.
        self._label_locations: dict[int, str] = {}

    def get_id(self, row: int) -> str:
        return escape_id(self._ids[row]) if self._ids else compute_text_id(self.texts[row])

    def apply_label_file(self, path: Path, encoding: str | None = None) -> None:
        table = read_label_table(open_label_file(path, encoding))
        # A label file also has a copy of the input's label column, and either may be filled in.
        label_names = {
            normalize_column_name(name): name
            for name in (self._label_column, LABEL_COLUMN)
            if table.has_column(name)
        }
        label_columns = [
            table.get_labels(name, self._label_reader.convert_answer)
            for name in label_names.values()
        ]
        has_rules = table.has_column(CHOSEN_BY_COLUMN)
        rules = table.get_texts([CHOSEN_BY_COLUMN]) if has_rules else [""] * len(table)
        records = zip(table.get_texts([ID_COLUMN]), *label_columns, strict=True)
        for index, (row_id, *answers) in enumerate(records):
            location = table.describe_location(index)
            labels = [answer for answer in answers if answer is not None]
            if not row_id.strip() and not labels:
                continue
            rows = self._find_rows(row_id)
            if not rows:
                raise ValueError(
                    f"{location}: {self.table.path} has no row with the {ID_COLUMN} {row_id!r}; "
                    "use the rows, the --text and the --id that the labels were made with"
                )
            self.listed_rows.update(rows)
            for row in rows:
                self.chosen_by[row] = rules[index].strip() or self.chosen_by[row]
            for label in labels:
                self._assign_label(rows, self.classes.resolve_label(label, location), location)
        self.labels = unify_label_types(self.labels)

    def write_label_file(
        self, rows: list[int], chosen_by: list[str], path: Path, *, escape_formulas: bool = True
    ) -> None:
        """Write `rows` with all their columns, for labelling in a spreadsheet."""
        selection = parse_json_rows(self.table.take_rows(rows))
        empty_column = [None] * len(rows)
        names = [ID_COLUMN, LABEL_COLUMN]
        columns: list[Column] = [list(map(self.get_id, rows)), empty_column]
        for name, column in zip(selection.names, selection.columns, strict=True):
            key = normalize_column_name(name)
            is_label = key == normalize_column_name(self._label_column)
            if not (is_label and key == LABEL_COLUMN):
                is_reserved = key in (ID_COLUMN, LABEL_COLUMN, CHOSEN_BY_COLUMN)
                names.append(f"{name}_" if is_reserved else name)
                # A marker or a rejected label in that column would be read back as an answer.
                columns.append(empty_column if is_label else column)
        table = Table(path, [*names, CHOSEN_BY_COLUMN], [*columns, chosen_by])
        if path.suffix.lower() != ".xlsx":
            # Without a byte-order mark, Excel decodes the file with the system's code page.
            write_table(table, path, escape_formulas=escape_formulas, byte_order_mark=True)
            return
        from clfast._tables.writers.xlsx import write_workbook

        write_workbook(format_columns(table, _MAX_CELL_CHARACTERS), path)

    def _find_rows(self, row_id: str) -> list[int]:
        """Return the rows with `row_id`. Without an id column, duplicate texts have the same id."""
        if not self._rows_by_id:
            for row in range(len(self.texts)):
                self._rows_by_id.setdefault(normalize_label(self.get_id(row)), []).append(row)
        rows = self._rows_by_id.get(normalize_label(row_id))
        return rows or self._rows_by_id.get(f"id:{format_label(row_id)}", [])

    def _assign_label(self, rows: list[int], label: Label, location: str) -> None:
        for row in rows:
            previous = self.labels[row]
            if previous is not None and normalize_label(previous) != normalize_label(label):
                origin = self._label_locations.get(row, self.table.describe_location(row))
                raise ValueError(
                    f"{location}: the row has the label {label!r} here, but {previous!r} in "
                    f"{origin}; keep one"
                )
            self.labels[row] = label
            self._label_locations[row] = location
