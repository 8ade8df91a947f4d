"""Detection of a table in a `.txt` file, and of the text and label columns without a header."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from clfast._tables.input_source import InputSource
from clfast._tables.read import read_batches_allow_empty
from clfast._tables.table import normalize_column_name

_PEEK_BYTES = 1 << 16


class _ColumnStats(NamedTuple):
    n_characters: int
    n_words: int
    n_distinct: int


def detect_text_table(source: InputSource, text_columns: Sequence[str]) -> InputSource:
    """Return a CSV source for a `.txt` file with a header, or raise if the format is ambiguous.

    Spreadsheets and databases export tables with that extension.
    """
    if source.format != "txt" or source.is_pipe or source.is_partitioned:
        return source
    with source.open_stream() as stream:
        prefix = stream.read(_PEEK_BYTES).decode("utf-8-sig", "replace")
    lines = [line for line in prefix.replace("\r", "\n").split("\n") if line.strip()]
    # A zero byte indicates another encoding, which the reader reports.
    if not lines or "__label__" in lines[0] or "\0" in prefix:
        return source
    names = set(map(normalize_column_name, ["text", *text_columns]))
    for delimiter in "\t,;|":
        cells = [cell.strip('"') for cell in lines[0].split(delimiter)]
        is_prose = delimiter != "\t" and any(cell.startswith(" ") for cell in cells)
        if len(cells) > 1 and not is_prose and names & set(map(normalize_column_name, cells)):
            return replace(source, format="csv", delimiter=delimiter)
    tab_counts = [line.lstrip(" \t").count("\t") for line in lines]
    if len(lines) > 1 and tab_counts[0] and 2 * Counter(tab_counts)[tab_counts[0]] > len(lines):
        raise ValueError(
            f"{source.name} has tabs in its lines, as a table does; add --format tsv, with --text "
            "or --no-header, or --format txt if each line is one text"
        )
    return source


def infer_positions(source: InputSource) -> tuple[str | None, str | None]:
    """Return the positions of the text and the label in one or two columns, or None if ambiguous.

    The text has more characters, and no fewer words or distinct values, than the label.
    """
    if source.is_pipe:
        return None, None
    with closing(read_batches_allow_empty(source, [], lambda _: None)) as batches:
        table = next((batch.table for batch in batches if len(batch.table)), None)
    if table is None or len(table.names) > 2:
        return None, None
    if len(table.names) == 1:
        return table.names[0], None
    stats = {name: _compute_stats(table.get_texts([name])) for name in table.names}
    label, text = sorted(stats, key=stats.__getitem__)
    if stats[text] == stats[label] or any(map(int.__lt__, stats[text], stats[label], strict=True)):
        return None, None
    # A column in which no value repeats is an id.
    return text, label if stats[label].n_distinct < len(table) else None


def _compute_stats(cells: list[str]) -> _ColumnStats:
    n_words = sum(len(cell.split()) for cell in cells)
    return _ColumnStats(sum(map(len, cells)), n_words, len(set(cells)))
