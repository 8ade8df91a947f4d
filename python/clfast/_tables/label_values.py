"""Parsing and comparison of the labels in table cells."""

import re
import reprlib
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

from clfast._utils.typing import Label


def format_label(label: object) -> str:
    """Return `label` as a CSV cell, the form in which labels from different files are compared."""
    return unicodedata.normalize("NFC", str(label).strip())


def normalize_label(label: object) -> str:
    """Return a key that is equal for all notations of an integer or a boolean."""
    text = format_label(label)
    if text.lower() in ("true", "false"):
        return text.lower()
    return re.sub(r"^(-?[0-9]+)\.0$", r"\1", text)


def unify_label_types[T: Label | None](labels: Sequence[T]) -> list[T | str]:
    """Convert the labels other than None to strings if their types differ."""
    if len({type(label) for label in labels if label is not None}) > 1:
        return [label if label is None else format_label(label) for label in labels]
    return list(labels)


def check_label_variants(
    labels: Sequence[Label | None], get_location: Callable[[int], tuple[Path, str]]
) -> None:
    """Raise if two labels differ only in case or in a trailing ".0".

    `get_location` maps an index into `labels` to its file and line.
    """
    label_by_key: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        if not isinstance(label, str):
            continue
        first_label = label_by_key.setdefault(normalize_label(label).casefold(), label)
        if first_label == label:
            continue
        first_path, first_location = get_location(labels.index(first_label))
        path, location = get_location(labels.index(label))
        if path != first_path:
            location = f"{path}, {location}"
        raise ValueError(
            f"{first_path}: the labels {first_label!r} ({first_location}) and {label!r} "
            f"({location}) differ only in case or in a decimal point; make them identical, or "
            "rename one"
        )


def unwrap_label(cell: object) -> object:
    """Return the label in doccano's `["x"]` or spaCy's `{"x": 1, "y": 0}`, or None if it has none.

    Any other nested value raises a `ValueError`, whose message must follow the column's name.
    """
    labels = cell
    if isinstance(cell, list) and all(isinstance(item, tuple) for item in cell):
        # Arrow converts a map to a list of pairs.
        cell = dict(cell)
    if isinstance(cell, dict) and all(score in (0, 1, None) for score in cell.values()):
        labels = [name for name, score in cell.items() if score]
    if not isinstance(labels, list) or any(
        isinstance(item, list | dict | tuple) for item in labels
    ):
        raise ValueError(
            f"contains {reprlib.repr(cell)}; expected a label, a list of one label, or an object "
            "with 1 for one label and 0 for the others"
        )
    if len(set(labels)) > 1:
        raise ValueError(f"contains several labels, {reprlib.repr(labels)}; expected one")
    return labels[0] if labels else None
