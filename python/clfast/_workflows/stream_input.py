"""The first pass of streaming training and clustering, which samples the input."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import pyarrow as pa

from clfast._batch.pipeline import check_column_conflicts
from clfast._batch.reservoir import PINNED_RANK, Reservoir
from clfast._batch.streaming_dataset import StreamingDataset
from clfast._tables.input_source import InputSource
from clfast._tables.label_values import normalize_label
from clfast._tables.read import BadRowHandler, read_batches_allow_empty
from clfast._tables.read_request import ColumnOptions
from clfast._tables.table import Table
from clfast._utils.progress import open_progress_bar
from clfast._workflows.input_reader import InputReader, get_input_name, list_required_columns
from clfast._workflows.labelled_input import report_unlabelled_files


def spool_labelled_rows(
    reader: InputReader,
    sources: list[InputSource],
    label_files: list[Path],
    seed: int,
    directory: Path | None,
    stack: ExitStack,
) -> StreamingDataset:
    """Copy the rows to temporary files in `directory`, which `stack` deletes."""
    options = reader.options
    label_reader = reader.create_label_reader()
    spool_files = (
        stack.enter_context(tempfile.TemporaryFile(dir=directory)),  # noqa: SIM115
        stack.enter_context(tempfile.TemporaryFile(dir=directory)),  # noqa: SIM115
    )
    rows = StreamingDataset(
        spool_files, label_files, options.id, seed, label_reader, options.encoding
    )
    unlabelled_paths = []
    # If there are several files, some may have no label column.
    needs_labels = len(sources) == 1 and (not label_files or options.label is not None)
    with reader.handle_read_errors("--text and --label") as bad_rows:
        for source in sources:
            texts = reader.get_text_columns(source)
            label = reader.get_label_column(source)
            required = list_required_columns(texts, label)
            if source.has_named_columns and not needs_labels:
                required = texts
            has_labels = False
            arguments = reader.get_label_options(label)
            for table in _read_batches(reader, source, required, bad_rows.add_row, **arguments):
                rows.add_batch(table, texts, label)
                has_labels |= table.has_column(label)
            if not has_labels:
                unlabelled_paths.append(source.name)
        bad_rows.check_valid_count(rows.n_rows)
    input_name = get_input_name(sources)
    if not rows.n_rows:
        raise ValueError(f"{input_name} has no rows")
    if len(sources) > 1:
        report_unlabelled_files(reader.reporter, unlabelled_paths)
    label_reader.check_markers(input_name, reader.model.classes_ if reader.model else ())
    rows.finalize(input_name)
    return rows


def sample_texts(
    reader: InputReader, sources: list[InputSource], required_ids: set[str], seed: int
) -> tuple[Table, int]:
    """Return a sample with the columns text, number (from 0) and id, and the total row count.

    It includes the rows with `required_ids`. Without an id column, an id is a row number from 1.
    """
    options = reader.options
    reservoir = Reservoir()
    random = np.random.default_rng(seed)
    n_rows = 0
    required_indices = [int(key) - 1 for key in required_ids if key.isdecimal() and len(key) < 19]
    # The second pass writes the file of malformed rows, so this one only skips them.
    first_pass_reader = replace(reader, options=replace(options, bad_rows=None))
    with first_pass_reader.handle_read_errors("--text and --id") as bad_rows:
        on_bad_row = bad_rows.skip_row if options.bad_rows else bad_rows.add_row
        for source in sources:
            text_columns = reader.get_text_columns(source)
            required = [*text_columns, *filter(None, [options.id])]
            for table in _read_batches(reader, source, required, on_bad_row):
                check_column_conflicts(table, ["cluster"])
                indices = n_rows + np.arange(len(table))
                ranks = random.random(len(table))
                if options.id is None:
                    ids = pa.array(indices + 1)
                    is_required = np.isin(indices, required_indices)
                else:
                    ids = table.get_arrow_texts([options.id])
                    keys = map(normalize_label, ids.to_pylist())
                    is_required = np.array([key in required_ids for key in keys], bool)
                ranks[is_required] = PINNED_RANK
                n_rows += len(table)
                texts = table.get_arrow_texts(text_columns).cast(pa.large_string())
                ids = ids.cast(pa.large_string())
                reservoir.add_rows(
                    pa.table({"text": texts, "rank": ranks, "number": indices, "id": ids})
                )
        bad_rows.check_valid_count(n_rows)
    if not n_rows:
        raise ValueError(f"{get_input_name(sources)} has no rows")
    sample = reservoir.pop_rows()
    names = ["text", "number", "id"]
    columns = [sample[name] for name in names]
    row_numbers = sample["number"].to_numpy() + 1
    return Table(get_input_name(sources), names, columns, row_numbers, location_unit="row"), n_rows


def _read_batches(
    reader: InputReader,
    source: InputSource,
    required: list[str],
    on_bad_row: BadRowHandler,
    **arguments: Unpack[ColumnOptions],
) -> Iterator[Table]:
    with open_progress_bar("Reading", show=reader.reporter.shows_progress) as report_progress:
        for batch in read_batches_allow_empty(source, required, on_bad_row, **arguments):
            yield batch.table
            if report_progress:
                report_progress(batch.progress)
