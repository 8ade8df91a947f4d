"""Opens input files, and selects their columns from the options, a model or the defaults."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Unpack

from clfast._tables.formats import get_format
from clfast._tables.input_source import STANDARD_INPUT_NAME, InputSource, expand_globs
from clfast._tables.read import BadRowError, read_table
from clfast._tables.read_request import ColumnOptions
from clfast._tables.rejected_rows import RejectedRows
from clfast._tables.row_labels import ANSWER_COLUMN, LabelReader
from clfast._tables.table import MissingColumnError, Table, normalize_column_name
from clfast._tables.table_detection import detect_text_table, infer_positions
from clfast._utils.progress import open_progress_bar
from clfast._utils.typing import Label, LabelArray
from clfast._workflows.options import FileOptions, to_optional_path, to_string_list
from clfast._workflows.path_checks import check_standard_input_count
from clfast._workflows.reporter import Reporter

#: The form in which a model stores a column of a table without a header.
_STORED_POSITION = re.compile(r"#([0-9]+)")


class TrainedTextModel(Protocol):
    """A model that stores the columns of its training file."""

    @property
    def classes_(self) -> LabelArray: ...
    @property
    def text_columns_(self) -> list[str] | None: ...
    @property
    def label_column_(self) -> str | None: ...


@dataclass
class InputReader:
    """`open_sources` completes `options` with the positions that it infers without a header."""

    options: FileOptions
    reporter: Reporter
    #: Its stored columns are the defaults.
    model: TrainedTextModel | None = None
    reads_labels: bool = True
    #: Whether an error may recommend `--bad-rows`.
    supports_bad_rows: bool = True

    def open_sources(self, paths: list[Path]) -> list[InputSource]:
        if not paths:
            raise ValueError("paths is empty; it must name at least one file")
        check_standard_input_count(paths)
        sources = [self.open_path(path, self.options.format) for path in expand_globs(paths)]
        if self.options.sheet is not None and all(source.format != "xlsx" for source in sources):
            raise ValueError(f"--sheet needs a workbook, and {get_input_name(sources)} is not one")
        if source := next((source for source in sources if not source.has_header), None):
            self._resolve_positions(source)
        return sources

    def open_single_source(self, path: Path, command: str) -> InputSource:
        if len(sources := self.open_sources([path])) > 1:
            raise ValueError(f"{len(sources)} files match {path}; {command} takes one")
        return sources[0]

    def open_path(self, path: Path, file_format: str | None) -> InputSource:
        options = self.options
        is_delimited = options.no_header or options.delimiter
        if is_delimited and file_format is None and not path.is_dir():
            file_format = {None: "csv", "txt": "tsv"}.get(get_format(path))
        source = InputSource.from_path(path, options.encoding, file_format)
        if file_format is None:
            source = detect_text_table(source, to_string_list(options.text) or self._stored_texts)
        return replace(
            source,
            has_header=not (options.no_header and source.may_have_header),
            delimiter=options.delimiter or source.delimiter,
            sheet=options.sheet,
        )

    def get_text_columns(self, source: InputSource) -> list[str]:
        columns = to_string_list(self.options.text) or _select_names(self._stored_texts)
        return columns if source.has_named_columns and columns else ["text"]

    def get_label_column(self, source: InputSource) -> str:
        if not source.has_named_columns:
            return "label"
        if self.options.label is not None:
            return self.options.label
        return next(iter(_select_names(self._stored_labels)), "label")

    def get_columns_to_store(self, source: InputSource) -> tuple[list[str], str]:
        """Return the `text_columns_` and `label_column_` of a model that is trained on `source`."""
        texts = self.get_text_columns(source)
        label = self.get_label_column(source)
        if source.has_header:
            return texts, label
        return [f"#{name}" for name in texts], f"#{label}" if label.isdecimal() else label

    def get_label_options(self, label: str) -> ColumnOptions:
        """Return the arguments of a table reader whose caller needs only texts, labels and ids."""
        return {
            "label": label,
            "optional": [label, ANSWER_COLUMN, *filter(None, [self.options.id])],
        }

    def create_label_reader(self, default_markers: Sequence[Label] = ()) -> LabelReader:
        return LabelReader(to_string_list(self.options.unlabelled) or list(default_markers) or None)

    def read_table(
        self,
        source: InputSource,
        texts: list[str],
        label: str | None = None,
        /,
        **arguments: Unpack[ColumnOptions],
    ) -> Table:
        with (
            self.handle_read_errors(
                "--text" if label is None else "--text and --label"
            ) as bad_rows,
            open_progress_bar("Reading", show=self.reporter.shows_progress),
        ):
            return read_table(
                source, list_required_columns(texts, label), bad_rows.add_row, **arguments
            )

    def read_labels(self, table: Table, label: str) -> list[Label | None]:
        label_reader = self.create_label_reader()
        labels = label_reader.read_column(table, label)
        label_reader.check_markers(table.path, ())
        return labels

    @contextmanager
    def handle_read_errors(
        self, column_flags: str, *, saves: bool = True
    ) -> Iterator[RejectedRows]:
        """Collect malformed rows if that is requested, and add the remedy to a read error."""
        options = self.options
        path = to_optional_path(options.bad_rows)
        with RejectedRows(path, escape_formulas=options.escape_formulas) as bad_rows:
            try:
                yield bad_rows
            except MissingColumnError as error:
                error.add_note(self.describe_column_flags(error.path, column_flags))
                raise
            except BadRowError as error:
                row = error.row
                is_first_piped_line = row.path == STANDARD_INPUT_NAME and row.line_number == 1
                if options.format is None and is_first_piped_line:
                    error.add_note("If it is not JSON Lines, add --format")
                # A wrong encoding affects the entire file, so skipping one row would not help.
                if self.supports_bad_rows and not row.has_wrong_encoding:
                    error.add_note("To skip such rows, add --bad-rows FILE")
                raise
            if saves:
                bad_rows.save()
        if path:
            self.reporter.log(f"Wrote {bad_rows.n_rows:,} bad row(s) to {path}")

    def describe_column_flags(self, path: Path, flags: str) -> str:
        if self.options.no_header:
            return f"Give their positions, from 1, with {flags}"
        if (self.options.format or get_format(path)) in ("json", "jsonl", "parquet"):
            return f"Select the columns with {flags}"
        return f"Select the columns with {flags}, or add --no-header if the first row is data"

    @property
    def _stored_texts(self) -> list[str]:
        return (self.model.text_columns_ if self.model else None) or []

    @property
    def _stored_labels(self) -> list[str]:
        return to_string_list((self.model.label_column_ if self.model else None) or None)

    def _resolve_positions(self, source: InputSource) -> None:
        """Infer the `text` and `label` options that are missing for a table without a header."""
        requested_texts = to_string_list(self.options.text)
        needs_label = self.reads_labels and self.options.label is None
        if requested_texts and not needs_label:
            return
        text, label = infer_positions(source)
        texts = [text] if text else []
        is_single_column = text == "1" and label is None
        if not is_single_column and (stored := _select_positions(self._stored_texts)):
            texts = stored
            label = next(iter(_select_positions(self._stored_labels)), None)
        flags = []
        if not requested_texts and texts:
            self.options = replace(self.options, text=texts)
            flags += [f"--text {position}" for position in texts]
        if needs_label and label and texts and to_string_list(self.options.text) == texts:
            self.options = replace(self.options, label=label)
            flags.append(f"--label {label}")
        if flags:
            self.reporter.log(f"Reading {source.name} with {' '.join(flags)}")


def get_input_name(sources: list[InputSource]) -> Path:
    """Return the name of the input for a message."""
    return sources[0].name if len(sources) == 1 else Path("the input")


def list_required_columns(texts: list[str], label: str | None) -> list[str]:
    if label is not None and normalize_column_name(label) in map(normalize_column_name, texts):
        raise ValueError(f"the column {label!r} cannot be both a text and the label")
    return texts if label is None else [*texts, label]


def _select_names(columns: list[str]) -> list[str]:
    return [column for column in columns if not _STORED_POSITION.fullmatch(column)]


def _select_positions(columns: list[str]) -> list[str]:
    return [match[1] for match in map(_STORED_POSITION.fullmatch, columns) if match]
