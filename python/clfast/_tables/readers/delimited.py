"""CSV and TSV input, with detection of the delimiter, the header row and the quoting style."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from clfast import _core
from clfast._tables.chunking import Batch, Block, BlockReader
from clfast._tables.columns import from_strings
from clfast._tables.header import MAX_TITLE_ROWS, find_header, make_position_names
from clfast._tables.input_source import EmptyInputError, InputSource
from clfast._tables.table import DelimitedHeader, Table, find_column
from clfast._utils.string_arrays import from_packed

_CANDIDATE_DELIMITERS = {"csv": ",;\t", "tsv": "\t,;"}
#: Excel's declaration of the delimiter, on the first line.
_SEP_DIRECTIVE = re.compile(rb'"?sep=([\t -!#-~])"?[,;\t]*(\r\n?|\n)', re.IGNORECASE)
#: The number of rows that determine the delimiter and the width of a file without a header.
_N_SAMPLED_ROWS = 1000


class _HeaderRow(NamedTuple):
    delimiter: str
    line_number: int
    cells: list[str]
    #: The byte offset of the data rows, from the end of any `sep=` line.
    data_offset: int
    data_line_number: int


def read_delimited(source: InputSource, required: Sequence[str]) -> Iterator[Batch]:
    with source.open_stream() as stream:
        reader = BlockReader(source, stream)
        declared_delimiter = _consume_sep_directive(reader)
        delimiters = source.delimiter or declared_delimiter or _CANDIDATE_DELIMITERS[source.format]
        get_header = _detect_header if source.has_header else _make_positional_header
        header = get_header(reader, required, delimiters)
        names = [name.strip() for name in header.cells]
        required_indices = [find_column(source.name, names, name) for name in required]
        dialect: _core.DelimitedSettings = {
            "delimiter": header.delimiter,
            "has_quoting": True,
            # In a row such as `a, "b"`, the space is part of the delimiter.
            "skip_initial_space": header.delimiter != "\t"
            and len(names) > 1
            and all(name.startswith(" ") for name in header.cells[1:]),
            "multiline_policy": "allow",
            # A row that repeats these names is skipped.
            "header": names if source.has_header else [""] * len(names),
            "min_fields": required_indices[0] + 1 if required_indices else 1,
        }
        is_dialect_final = header.delimiter != "\t"

        def parse_block(block: Block) -> _core.DelimitedResult:
            nonlocal dialect, is_dialect_final
            result = _core.read_delimited(block, dialect)
            if not is_dialect_final and result.stats.n_quoted_rows:
                dialect = _detect_tsv_dialect(source, header, dialect, block)
                is_dialect_final = True
                return parse_block(block)
            return result

        make_table = partial(
            Table,
            source.name,
            names,
            delimited_header=DelimitedHeader(header.delimiter, header.cells),
            optional_indices=tuple(index for index, name in enumerate(names) if not name),
        )
        yield Batch(make_table([from_strings([]) for _ in names], np.zeros(0, np.int64)))
        reader.consume_bytes(header.data_offset, header.data_line_number)
        for result in reader.parse_blocks(parse_block):
            columns = list(map(from_packed, result.columns))
            yield reader.make_batch(result.status, make_table(columns, result.status.line_numbers))


def _consume_sep_directive(reader: BlockReader) -> str | None:
    """Return the delimiter that a first line such as `sep=|` declares."""
    match = _SEP_DIRECTIVE.match(reader.block.data)
    if not match:
        return None
    reader.consume_bytes(match.end(), next_line_number=2)
    return match[1].decode()


def _make_positional_header(
    reader: BlockReader, required: Sequence[str], delimiters: str
) -> _HeaderRow:
    """Select the delimiter with which most rows have the first row's width, if that exceeds 1."""
    reader.extend_block()
    block = reader.block
    if not block.data.strip():
        raise EmptyInputError(reader.source)
    # A .tsv file without tabs has one column, whose texts may contain commas.
    candidates = "\t" if delimiters.startswith("\t") else delimiters
    widths = {delimiter: _count_cells(block, delimiter) for delimiter in candidates}

    def score_delimiter(delimiter: str) -> tuple[int, bool]:
        first_width = widths[delimiter][0]
        return (first_width > 1) * widths[delimiter].count(first_width), delimiter == "\t"

    best_delimiter = max(widths, key=score_delimiter)
    return _HeaderRow(
        best_delimiter,
        line_number=0,
        cells=make_position_names(widths[best_delimiter], required),
        data_offset=0,
        data_line_number=block.line_number,
    )


def _count_cells(block: Block, delimiter: str) -> list[int]:
    """Return the number of cells in each of the leading rows."""
    result = _core.read_leading_rows(block, delimiter, _N_SAMPLED_ROWS)
    if result.rows and not (result.status.errors and delimiter == "\t"):
        return [len(row.fields) for row in result.rows]
    # In TSV, a quote may be a literal character.
    lines = islice(filter(bytes.strip, block.data.splitlines()), _N_SAMPLED_ROWS)
    return [min(line.count(delimiter.encode()) + 1, _core.MAX_COLUMNS) for line in lines]


def _detect_header(reader: BlockReader, required: Sequence[str], delimiters: str) -> _HeaderRow:
    """Return the row with the `required` names, or else the first row, for the error message."""
    while True:
        candidates = []
        first_rows = []
        errors = []
        has_enough_rows = False
        for delimiter in delimiters:
            result = _core.read_leading_rows(reader.block, delimiter, MAX_TITLE_ROWS + 1)
            rows = [
                _HeaderRow(delimiter, number, row.fields, row.next_offset, row.next_line_number)
                for number, row in zip(
                    result.status.line_numbers.tolist(), result.rows, strict=True
                )
            ]
            first_rows += rows[:1]
            if (index := find_header([row.cells for row in rows], required)) is not None:
                candidates.append(rows[index])
            errors += [error for error in result.status.errors if not rows or error.message is None]
            has_enough_rows |= len(rows) > MAX_TITLE_ROWS
        if candidates:
            # With the wrong delimiter, a title parses as a header with one cell.
            return min(candidates, key=lambda row: (len(row.cells) == 1, row.line_number))
        if (
            has_enough_rows
            or len(reader.block.data) > _core.MAX_ROW_BYTES
            or not reader.extend_block()
        ):
            break
    for error in errors:
        if error.message is None or not first_rows:
            raise ValueError(str(reader.make_bad_row(error)))
    if not first_rows:
        raise EmptyInputError(reader.source)
    return max(first_rows, key=lambda row: len(row.cells))


def _detect_tsv_dialect(
    source: InputSource, header: _HeaderRow, quoted_dialect: _core.DelimitedSettings, block: Block
) -> _core.DelimitedSettings:
    """Detect whether `"` quotes cells or is a literal character, since TSV writers differ.

    The statistics are those of the entire file, or of `block` for a pipe.
    """

    def collect_stats(dialect: _core.DelimitedSettings) -> list[_core.DialectStats]:
        if source.is_pipe or source.temporary_copy:
            return [_core.read_delimited(block, dialect).stats]
        with source.open_stream() as stream:
            reader = BlockReader(source, stream)
            _consume_sep_directive(reader)
            while len(reader.block.data) < header.data_offset and reader.extend_block():
                pass
            reader.consume_bytes(header.data_offset, header.data_line_number)
            results = reader.parse_blocks(lambda block: _core.read_delimited(block, dialect))
            return [result.stats for result in results]

    unquoted_dialect: _core.DelimitedSettings = {**quoted_dialect, "has_quoting": False}
    quoted_stats = collect_stats(quoted_dialect)
    unquoted_stats = collect_stats(unquoted_dialect)
    n_misquoted_rows = sum(stats.n_misquoted_rows for stats in quoted_stats)
    n_short_rows = sum(stats.n_short_rows for stats in quoted_stats)
    n_short_lines = sum(stats.n_short_rows for stats in unquoted_stats)
    n_long_lines = sum(stats.n_long_rows for stats in unquoted_stats)
    if n_short_lines + n_long_lines < n_misquoted_rows:
        return unquoted_dialect
    if n_long_lines:
        return quoted_dialect
    # If rows may be short, a line without a tab can be a complete row.
    policy = "reject" if n_short_rows or len(header.cells) == 1 else "reject_with_delimiter"
    return {**quoted_dialect, "multiline_policy": policy}
