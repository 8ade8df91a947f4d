"""Formatting and insertion of the manual's generated sections."""

from collections.abc import Iterable, Sequence
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"


def format_percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def replace_section(path: Path, section_name: str, text: str) -> None:
    """Replace the text between the begin and end markers of `section_name`."""
    begin_marker = f"<!-- {section_name}: begin -->"
    end_marker = f"<!-- {section_name}: end -->"
    prefix, _, remainder = path.read_text(encoding="utf-8").partition(begin_marker)
    suffix = remainder.partition(end_marker)[2]
    path.write_text(f"{prefix}{begin_marker}\n\n{text}\n\n{end_marker}{suffix}", encoding="utf-8")
