"""Reads partially labelled rows into memory."""

from dataclasses import replace
from pathlib import Path

from clfast._annotation.labelled_rows import LabelledRows
from clfast._tables.concatenate import concatenate_tables
from clfast._tables.input_source import EmptyInputError, InputSource
from clfast._tables.read import AllRowsBadError, read_table
from clfast._tables.read_request import ColumnOptions
from clfast._tables.row_labels import LabelReader
from clfast._tables.table import Table, normalize_column_name
from clfast._utils.progress import open_progress_bar
from clfast._workflows.input_reader import InputReader, get_input_name, list_required_columns
from clfast._workflows.reporter import Reporter


def read_labelled_rows(
    reader: InputReader,
    sources: list[InputSource],
    label_files: list[Path],
    *,
    needs_labels: bool,
    all_columns: bool = False,
) -> LabelledRows:
    """Without `needs_labels`, the label column is optional unless the options name it."""
    options = reader.options
    label_reader = reader.create_label_reader()
    if len(sources) > 1:
        table = _concatenate_sources(reader, sources, label_reader)
        label = table.names[1]
        id_column = options.id and "id"
        rows = LabelledRows(
            table, ["text"], label, id_column, label_reader, table.get_labels(label)
        )
    else:
        texts = reader.get_text_columns(sources[0])
        label = reader.get_label_column(sources[0])
        is_named = options.label is not None or normalize_column_name(label) in map(
            normalize_column_name, texts
        )
        arguments = ColumnOptions(label=label) if all_columns else reader.get_label_options(label)
        required_label = label if needs_labels or is_named else None
        table = reader.read_table(sources[0], texts, required_label, **arguments)
        rows = LabelledRows(table, texts, label, options.id, label_reader)
    label_reader.check_markers(table.path, reader.model.classes_ if reader.model else ())
    for path in label_files:
        rows.apply_label_file(path, options.encoding)
    return rows


def report_unlabelled_files(reporter: Reporter, paths: list[Path]) -> None:
    if paths:
        reporter.log(f"{len(paths):,} file(s) have no column of labels, such as {paths[0]}")


def _concatenate_sources(
    reader: InputReader, sources: list[InputSource], label_reader: LabelReader
) -> Table:
    """Return one table of texts, labels and ids, whatever their column names in each file."""
    options = reader.options
    tables = []
    unlabelled_paths = []
    # A label file from `suggest` copies this column, and the user may enter labels in it.
    label_name = (
        "label" if options.label is None or options.label in ("text", "id") else options.label
    )
    with (
        reader.handle_read_errors("--text and --label") as bad_rows,
        open_progress_bar("Reading", show=reader.reporter.shows_progress),
    ):
        for source in sources:
            texts = reader.get_text_columns(source)
            label = reader.get_label_column(source)
            required = list_required_columns(texts, None if source.has_named_columns else label)
            try:
                table = read_table(
                    source, required, bad_rows.add_row, **reader.get_label_options(label)
                )
            except AllRowsBadError, EmptyInputError:
                continue
            if not table.has_column(label):
                unlabelled_paths.append(source.name)
            columns = {
                "text": table.get_texts(texts),
                label_name: label_reader.read_column(table, label),
            }
            if options.id:
                columns["id"] = table.get_texts([options.id])
            tables.append(replace(table, names=list(columns), columns=list(columns.values())))
        bad_rows.check_valid_count(sum(map(len, tables)))
    if not tables:
        raise ValueError(f"{get_input_name(sources)} has no rows")
    report_unlabelled_files(reader.reporter, unlabelled_paths)
    return concatenate_tables(tables, get_input_name(sources))
