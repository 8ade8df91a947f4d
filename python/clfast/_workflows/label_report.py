"""Class counts, and warnings about labels that may be typing errors."""

import re
from collections import Counter
from difflib import get_close_matches

from clfast._tables.label_values import format_label
from clfast._utils.labels import is_missing_marker
from clfast._utils.typing import Label
from clfast._workflows.reporter import Reporter

_MAX_LISTED_CLASSES = 10
#: The same typing error seldom occurs more often.
_MAX_TYPO_COUNT = 2
#: This many of the rarest classes are compared with this many of the most frequent ones.
_MAX_COMPARED_CLASSES = 200
_MIN_NAME_SIMILARITY = 0.83
_NUMBER = re.compile(r"\d+")


def report_class_counts(class_counts: Counter[Label], reporter: Reporter) -> None:
    ranking = [(format_label(label)[:60], count) for label, count in class_counts.most_common()]
    entries = [f"{name} {count:,}" for name, count in ranking]
    if len(entries) > _MAX_LISTED_CLASSES:
        entries[_MAX_LISTED_CLASSES // 2 : -_MAX_LISTED_CLASSES // 2] = ["..."]
    reporter.log(f"Labels of each class: {', '.join(entries)}")
    for name, count in ranking[-_MAX_COMPARED_CLASSES:]:
        if count > _MAX_TYPO_COUNT:
            continue
        if similar := _find_similar_class(name, count, ranking[:_MAX_COMPARED_CLASSES]):
            reporter.log(
                f"{name!r} labels only {count} row(s). If {similar!r} was meant, "
                "correct it and retrain."
            )


def report_missing_markers(class_counts: Counter[Label], reporter: Reporter) -> None:
    for label in filter(is_missing_marker, class_counts if len(class_counts) > 2 else []):
        reporter.log(
            f"'{label}' is learned as a class. If it means no label, name it with --unlabelled."
        )


def _find_similar_class(name: str, count: int, ranking: list[tuple[str, int]]) -> str | None:
    """Return a more frequent, similar name. Names with different numbers differ on purpose."""
    candidates = [
        candidate
        for candidate, candidate_count in ranking
        if candidate_count > count and _NUMBER.findall(candidate) == _NUMBER.findall(name)
    ]
    return next(iter(get_close_matches(name, candidates, 1, _MIN_NAME_SIMILARITY)), None)
