"""Output of label files as Excel workbooks."""

import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import xlsxwriter

from clfast._utils.atomic_write import write_atomically

_MAX_COLUMNS = 16_384
_MIN_TEXT_WIDTH = 18
_MAX_COLUMN_WIDTH = 90
#: The characters that XML does not allow.
_ILLEGAL_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_workbook(columns: Mapping[str, Sequence[str]], path: Path) -> None:
    """Format every cell as text, even if empty, so that no entry is converted to a date."""
    if len(columns) > _MAX_COLUMNS:
        raise ValueError(
            f"cannot write {path}: it has {len(columns):,} columns, but the limit of a "
            f"worksheet is {_MAX_COLUMNS:,}"
        )
    # Build it in memory, so that a full disk raises in `write_atomically`, which reports `path`.
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        # Without `quote_prefix`, a text that begins with = becomes a formula once it is edited.
        style = {"num_format": "@", "text_wrap": True, "valign": "top", "quote_prefix": True}
        text_format = workbook.add_format(style)
        header_format = workbook.add_format(style | {"bold": True})
        sheet = workbook.add_worksheet()
        for column, (name, texts) in enumerate(columns.items()):
            for row, text in enumerate([name, *texts]):
                cell_format = text_format if row else header_format
                cell = _ILLEGAL_CHARACTERS.sub("\ufffd", text)
                if not cell:
                    sheet.write_blank(row, column, None, cell_format)
                elif cell.startswith("<r>") and cell.endswith("</r>"):
                    # XlsxWriter would copy such a string into the XML as rich text markup.
                    sheet.write_rich_string(row, column, cell[:1], cell[1:2], cell[2:], cell_format)
                else:
                    sheet.write_string(row, column, cell, cell_format)
            text_width = max([_MIN_TEXT_WIDTH, *map(len, texts)])
            sheet.set_column(column, column, min(text_width + 2, _MAX_COLUMN_WIDTH))
        sheet.freeze_panes(1, 0)
    with write_atomically(path) as file:
        file.write(buffer.getbuffer())
