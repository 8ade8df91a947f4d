"""The columns that a caller requests from a reader."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from clfast._tables.table import find_column, normalize_column_name


class ColumnOptions(TypedDict, total=False):
    """The fields of `ColumnRequest` that have defaults, as keyword arguments."""

    has_text: bool
    label: str
    optional: Sequence[str] | None


@dataclass(frozen=True)
class ColumnRequest:
    #: The columns that the file must have. They also identify its header.
    required: Sequence[str]
    #: Whether `required[0]` is a text column, which every JSON row must have.
    has_text: bool = True
    #: The label column, in which a row may have only one label.
    label: str = "label"
    #: The only other columns that will be used, or None if all may be.
    optional: Sequence[str] | None = None

    def is_label(self, name: str) -> bool:
        return normalize_column_name(name) == normalize_column_name(self.label)

    def select_indices(self, path: Path, names: Sequence[str]) -> list[int]:
        """Check that `names` has the required columns, and return `match_indices`."""
        for name in self.required:
            find_column(path, names, name)
        return self.match_indices(names)

    def match_indices(self, names: Sequence[str]) -> list[int]:
        """Return the indices of the `names` that may be used."""
        if self.optional is None:
            return list(range(len(names)))
        keys = set(map(normalize_column_name, [*self.required, *self.optional]))
        return [index for index, name in enumerate(names) if normalize_column_name(name) in keys]
