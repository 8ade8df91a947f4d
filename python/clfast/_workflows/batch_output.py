"""Streams the input rows to an output, with computed columns added."""

from collections.abc import Callable
from pathlib import Path

from clfast._batch.pipeline import BatchPipeline
from clfast._tables.columns import Column
from clfast._tables.input_source import InputSource
from clfast._utils.progress import open_progress_bar
from clfast._utils.typing import ArrowStrings
from clfast._workflows.input_reader import InputReader


def write_with_columns(
    reader: InputReader,
    sources: list[InputSource],
    output: Path | None,
    column_names: list[str],
    compute_columns: Callable[[ArrowStrings, int], list[Column]],
    *,
    title: str,
    n_workers: int,
    model_digest: str,
    resume: bool,
) -> int:
    """Return the row count. `compute_columns` takes a batch of texts and its first row index."""
    reporter = reader.reporter
    inputs = [(source, reader.get_text_columns(source)) for source in sources]

    def report_resumed(n_rows: int) -> None:
        reporter.log(
            f"Resuming after {n_rows:,} rows"
            if n_rows
            else "There is no checkpoint to resume; starting from the first row"
        )

    with (
        reader.handle_read_errors("--text", saves=False) as bad_rows,
        open_progress_bar(title, show=reporter.shows_progress) as report_progress,
    ):
        pipeline = BatchPipeline(
            inputs,
            column_names,
            compute_columns,
            n_workers,
            bad_rows,
            report_progress,
            reader.options.escape_formulas,
        )
        if output is None:
            return pipeline.write_standard_output()
        n_rows = pipeline.write_file(output, model_digest, report_resumed if resume else None)
    reporter.log(f"Wrote {n_rows:,} rows to {output}")
    return n_rows
