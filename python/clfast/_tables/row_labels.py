"""Reading of a label column, with missing-label markers and declared class names."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from clfast._tables.columns import JsonColumn
from clfast._tables.label_values import format_label, normalize_label
from clfast._tables.table import Table, find_column, normalize_column_name
from clfast._utils.labels import describe_ambiguous_marker
from clfast._utils.typing import BoolArray, IndexArray, Label

#: The column in which Prodigy records whether the annotator accepted a row's label.
ANSWER_COLUMN = "answer"
_REJECTING_ANSWERS = "reject", "ignore"
#: Longer integers are not parsed as class codes.
_MAX_CODE_DIGITS = 9


@dataclass
class LabelReader:
    """Reads the label column of one or more tables, and then their label files."""

    #: The values of --unlabelled. With None, `check_markers` rejects ambiguous markers.
    markers: Sequence[Label] | None = None
    #: The names of a Hugging Face `ClassLabel`, in the order of their codes.
    class_names: list[str] = field(default_factory=list)
    #: The row count of each label, None included, in the tables that declare no classes.
    counts: Counter[Label | None] = field(default_factory=Counter)

    def read_column(
        self, table: Table, name: str, multiplicities: IndexArray | None = None
    ) -> list[Label | None]:
        """Return each row's label or None. `multiplicities` weights the rows in `counts`."""
        if not table.has_column(name):
            return [None] * len(table)
        declared_names = get_class_names(table, name)
        self.class_names = declared_names or self.class_names
        labels = table.get_labels(name, self._decode_label if declared_names else self._drop_marker)
        for row in np.flatnonzero(find_rejected_labels(table, name)):
            labels[row] = None
        if declared_names:
            return labels
        if multiplicities is None:
            self.counts.update(labels)
        else:
            for label, count in zip(labels, multiplicities.tolist(), strict=True):
                self.counts[label] += count
        return labels

    def convert_answer(self, label: Label) -> Label | None:
        """Convert a label file's label, which may be a class name or its code."""
        is_class_name = format_label(label) in self.class_names
        return self._drop_marker(label) if is_class_name else self._decode_label(label)

    def check_markers(self, path: Path, classes: Iterable[Label] = ()) -> None:
        """Raise if a missing-value marker could be a class, unless it is in `classes`."""
        if self.markers is None and (ambiguity := describe_ambiguous_marker(self.counts)):
            marker, description = ambiguity
            if normalize_label(marker) not in map(normalize_label, classes):
                argument = _quote_argument(format_label(marker))
                raise ValueError(
                    f"{path}: {description}. If it means no label, add --unlabelled "
                    f'{argument}; if it is a class, add --unlabelled ""'
                )

    def _decode_label(self, label: Label) -> Label | None:
        key = normalize_label(label)
        if self.class_names and key == "-1":
            return None
        if key.isdecimal() and len(key) <= _MAX_CODE_DIGITS and int(key) < len(self.class_names):
            label = self.class_names[int(key)]
        return self._drop_marker(label)

    def _drop_marker(self, label: Label) -> Label | None:
        return None if normalize_label(label) in map(normalize_label, self.markers or ()) else label


def get_class_names(table: Table, name: str) -> list[str]:
    """Return the names that Hugging Face's metadata declares for the column's codes, if any."""
    column = table.names[find_column(table.path, table.names, name)]
    try:
        feature = json.loads((table.metadata or {})[b"huggingface"])["info"]["features"][column]
        return list(map(format_label, feature["names"])) if feature["_type"] == "ClassLabel" else []
    except LookupError, TypeError, ValueError:
        return []


def find_rejected_labels(table: Table, label_column: str) -> BoolArray:
    """Return a mask of the JSON rows whose label an annotator rejected or ignored in Prodigy."""
    if normalize_column_name(label_column) != ANSWER_COLUMN and ANSWER_COLUMN in table.names:
        column = table.get_column(ANSWER_COLUMN)
        if isinstance(column, JsonColumn):
            return np.array([answer in _REJECTING_ANSWERS for answer in column.to_pylist()], bool)
    return np.zeros(len(table), bool)


def _quote_argument(marker: str) -> str:
    """Add double quotes if needed, which work in both POSIX and Windows shells."""
    return marker if marker.removeprefix("-").isalnum() else f'"{marker}"'
