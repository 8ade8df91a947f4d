"""Conversion of a table to a pandas data frame of numeric, datetime and categorical features."""

import math
import re
import reprlib
import unicodedata
from typing import TYPE_CHECKING

import numpy as np

from clfast._tables.label_values import format_label
from clfast._tables.table import Table
from clfast._utils.optional_dependencies import require_extra
from clfast._utils.typing import Float64Array

if TYPE_CHECKING:
    import pandas as pd

#: Markers of a missing number. In a categorical column they are ordinary values.
_MISSING_MARKERS = {"", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+(,\d+)?([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+")
_DATE = re.compile(r"\d{4}-(0[1-9]|1[0-2])-[0-3]\d([T ][\d:.]+(Z|[+-][\d:]+)?)?")
#: A number with a currency or percent sign, or with digit grouping.
_FORMATTED_NUMBER = re.compile(r"[(+\-−]?[$€£¥]?\s?[+\-−]?\d[\d.,'’\s]*[%$€£¥)]?")
#: A categorical column, such as 2, 4 and "more", may always have this many distinct numbers.
_MAX_NUMERIC_CATEGORIES = 5
#: Non-numeric cells are typing errors if there is less than one in this many cells.
_MIN_CELLS_PER_TYPO = 20


def to_dataframe(table: Table, names: list[str]) -> pd.DataFrame:
    require_extra("pandas", "a table of features")
    import pandas as pd

    columns = {name: [format_label(cell) for cell in table.get_texts([name])] for name in names}
    # 1,234 is ambiguous, unless the file has a comma that can only be a decimal separator.
    has_decimal_commas = any(
        _matches_all(_DECIMAL_COMMA, cells)
        and any("," in cell and not _THOUSANDS.fullmatch(cell) for cell in cells)
        for cells in columns.values()
    )
    features = {}
    for name, cells in columns.items():
        if has_decimal_commas and _matches_all(_DECIMAL_COMMA, cells):
            cells = [cell.replace(",", ".") for cell in cells]
        if _matches_all(_DATE, cells) and not _matches_all(_NUMBER, cells):
            timestamps = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
            features[name] = timestamps.tz_localize(None)
        elif (numbers := _parse_numbers(table, name, cells)) is not None:
            features[name] = numbers
        else:
            features[name] = pd.Categorical([cell or None for cell in cells])
    return pd.DataFrame(features)


def _matches_all(pattern: re.Pattern[str], cells: list[str]) -> bool:
    return all(cell.lower() in _MISSING_MARKERS or pattern.fullmatch(cell) for cell in set(cells))


def _parse_numbers(table: Table, name: str, cells: list[str]) -> Float64Array | None:
    """Return None for a categorical column. Raise if most but not all cells are numbers."""
    cells = [cell if cell.isascii() else unicodedata.normalize("NFKC", cell) for cell in cells]
    values = {cell for cell in cells if cell.lower() not in _MISSING_MARKERS}
    invalid_values = {
        value for value in values if not (_NUMBER.fullmatch(value) and math.isfinite(float(value)))
    }
    if not invalid_values and (values or not any(cells)):
        return np.array([cell if cell in values else "nan" for cell in cells], np.float64)
    n_numeric_values = sum(
        value not in invalid_values or bool(_FORMATTED_NUMBER.fullmatch(value)) for value in values
    )
    n_invalid_cells = sum(cell in invalid_values for cell in cells)
    n_non_missing_cells = sum(cell in values for cell in cells)
    if (
        n_numeric_values <= max(_MAX_NUMERIC_CATEGORIES, len(values) / 2)
        and n_invalid_cells >= n_non_missing_cells / _MIN_CELLS_PER_TYPO
    ):
        return None
    row = next(row for row, cell in enumerate(cells) if cell in invalid_values)
    raise ValueError(
        f"{table.describe_location(row)}: {reprlib.repr(name)} contains {reprlib.repr(cells[row])} "
        "among numbers; use unformatted numbers such as 1234.5, or exclude the column with --ignore"
    )
