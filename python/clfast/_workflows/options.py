"""The options that all workflows share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from clfast._utils.param_validation import BOOLEAN, NONE, STRING, STRINGS, IntegerRange, OneOf
from clfast._utils.typing import StrPath

#: One path or several.
type PathsLike = StrPath | Iterable[StrPath]

SEED = IntegerRange(0, 2**32 - 1)
DOCSTRING_ENTRIES = {
    "paths": """
        paths : path or list of paths
            Table files, directories or glob patterns. "-" is standard input.""",
    "options": """
        options : FileOptions or None, default=None
            The columns to read and the format of the files. None uses the defaults.""",
    "output_rows": """
        output : path or None
            The file to write, in the format of its extension. None writes JSON Lines to standard
            output.""",
    "moved_encoder": """
        encoder : str or None, default=None
            The location of the model's encoder, if it has moved since training.""",
    "seed": """
        seed : int, default=0
            The seed of all random choices.""",
    "resume": """
        resume : bool, default=False
            Whether to continue from the checkpoint of an interrupted run for `output`.""",
    "verbose": """
        verbose : bool, default=False
            Whether to write status messages and progress bars to standard error.""",
}


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How table files are read and written.

    Each field is the command-line option of the same name. Error messages name that option.

    Parameters
    ----------
    text : str, list of str or None, default=None
        The text column, or several to join. None is the model's columns, or else "text".
    label : str or None, default=None
        The label column. None is the model's column, or else "label".
    id : str or None, default=None
        The column by which label files and constraint files identify a row.
    unlabelled : str, list of str or None, default=None
        Label values that mark an unlabelled row, in addition to an empty one.
    format : {"csv", "tsv", "json", "jsonl", "parquet", "xlsx", "txt"} or None, default=None
        The input format. None selects it by the file extension.
    encoding : str, default="utf-8"
        The text encoding of the input.
    delimiter : str or None, default=None
        The field separator of delimited text. None detects a comma, semicolon or tab.
    sheet : str or None, default=None
        The worksheet of a workbook. None is the visible one that has the columns.
    no_header : bool, default=False
        Whether the first row is data. `text` and `label` are then positions from "1".
    bad_rows : path or None, default=None
        The file that receives malformed rows. With None, such a row raises `ValueError`.
    escape_formulas : bool, default=True
        Whether CSV and TSV output escapes values that a spreadsheet would evaluate.
    """

    text: str | Sequence[str] | None = None
    label: str | None = None
    id: str | None = None
    unlabelled: str | Sequence[str] | None = None
    format: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    sheet: str | None = None
    no_header: bool = False
    bad_rows: StrPath | None = None
    escape_formulas: bool = True

    def __post_init__(self) -> None:
        for name in "text", "unlabelled":
            (NONE | STRING | STRINGS).check(name, getattr(self, name))
        for name in "label", "id", "delimiter", "sheet":
            (NONE | STRING).check(name, getattr(self, name))
        for name in "no_header", "escape_formulas":
            BOOLEAN.check(name, getattr(self, name))
        STRING.check("encoding", self.encoding)
        OneOf("csv", "tsv", "json", "jsonl", "parquet", "xlsx", "txt", None).check(
            "format", self.format
        )
        if self.delimiter is not None and not is_valid_delimiter(self.delimiter):
            raise ValueError(
                f"delimiter is {self.delimiter!r}; it must be one ASCII character, not a quote"
            )


def is_valid_delimiter(delimiter: str) -> bool:
    return len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n'


def to_string_list(value: str | Sequence[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else list(value or [])


def to_path_list(paths: PathsLike) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else list(map(Path, paths))


def to_optional_path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)


def resolve_encoder_name(name: str | None) -> str | None:
    """Return a directory as an absolute path, so that the model loads from any other directory."""
    return str(Path(name).resolve()) if name and Path(name).is_dir() else name
