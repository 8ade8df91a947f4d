"""Detection of the header among the leading rows of a CSV file or a worksheet."""

from collections.abc import Sequence

from clfast._tables.table import normalize_column_name

#: The maximum number of rows above the header.
MAX_TITLE_ROWS = 20


def find_header(rows: Sequence[Sequence[str]], required: Sequence[str]) -> int | None:
    """Return the index of the row that names the `required` columns, if there is one."""
    keys = set(map(normalize_column_name, required))
    widths = [
        max((position for position, cell in enumerate(row, 1) if cell), default=1) for row in rows
    ]
    # A single name could also be a data value, so in that case the rows above must be narrower.
    candidates = [
        index
        for index, row in enumerate(rows)
        if keys <= set(map(normalize_column_name, row))
        and (len(keys) > 1 or widths[index] > max(widths[:index], default=0))
    ]
    if len(candidates) > 1 and widths[candidates[0]] == 1:
        # A single cell "Text" above a wider table with a column of that name is a title.
        data_widths = widths[candidates[1] + 1 :]
        if 2 * sum(width > 1 for width in data_widths) > len(data_widths):
            return candidates[1]
    return candidates[0] if candidates else None


def make_position_names(widths: Sequence[int], required: Sequence[str]) -> list[str]:
    """Return the column names "1", "2" and so on for a table without a header.

    `widths` are the cell counts of its leading rows. The first sets the column count, so that an
    extra delimiter in another row is reported, unless a `required` position exceeds it.
    """
    names = [str(position) for position in range(1, max(widths) + 1)]
    return names[: max([widths[0], *(int(name) for name in required if name in names)])]
