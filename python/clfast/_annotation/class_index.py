"""Matching of class labels across files."""

import re
from collections.abc import Iterator, Sequence

from clfast._tables.label_values import normalize_label
from clfast._utils.typing import Label


class ClassIndex:
    """The canonical label of each class, which is the form in which it first appears."""

    def __init__(self, labels: Sequence[Label], origin: str = "another file") -> None:
        """`origin` describes the source of `labels` in error messages."""
        self._origin = origin
        self._label_by_key = {normalize_label(label): label for label in labels}
        self._label_by_fuzzy_key = {_make_fuzzy_key(label): label for label in labels}

    def __iter__(self) -> Iterator[Label]:
        """Iterate in order of appearance."""
        return iter(self._label_by_key.values())

    def resolve_label(self, label: Label, location: str) -> Label:
        """Return the canonical label, adding a new class if needed. Raise for a near match."""
        key = normalize_label(label)
        if key in self._label_by_key:
            return self._label_by_key[key]
        if (similar_label := self._label_by_fuzzy_key.get(_make_fuzzy_key(label))) is not None:
            raise ValueError(
                f"{location}: the label {label!r} differs from {similar_label!r} in {self._origin} "
                "only in case or in number format; make them identical, or rename one"
            )
        self._label_by_fuzzy_key.setdefault(key.casefold(), label)
        self._label_by_key[key] = label
        return label


def _make_fuzzy_key(label: Label) -> str:
    """Ignore case, and the leading zeros and plus sign that a spreadsheet drops from a number."""
    return re.sub(r"^\+?0*(?=[0-9]+$)", "", normalize_label(label).casefold())
