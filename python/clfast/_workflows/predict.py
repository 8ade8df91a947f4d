"""Batch prediction from file to file."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from clfast import _core, _runtime  # noqa: F401 (`_runtime` applies CLFAST_SIMD)
from clfast._tables.columns import Column, JsonColumn
from clfast._utils.docstrings import expand_docstrings_with
from clfast._utils.typing import ArrowStrings, StrPath
from clfast._workflows.batch_output import write_with_columns
from clfast._workflows.input_reader import InputReader
from clfast._workflows.models import load_predictor
from clfast._workflows.options import (
    DOCSTRING_ENTRIES,
    FileOptions,
    PathsLike,
    to_optional_path,
    to_path_list,
)
from clfast._workflows.path_checks import check_outputs
from clfast._workflows.reporter import Reporter

#: More concurrent batches would only use more memory, so further threads work within a batch.
_MAX_WORKERS = 12


@expand_docstrings_with(DOCSTRING_ENTRIES)
def predict_files(
    model_path: StrPath,
    paths: PathsLike,
    output: StrPath | None,
    *,
    options: FileOptions | None = None,
    encoder: str | None = None,
    resume: bool = False,
    scheduler: str | None = None,
    verbose: bool = False,
) -> int:
    """Add the columns "predicted" and "confidence" to each row, in bounded memory.

    This is `clfast predict`.

    Parameters
    ----------
    model_path : path
        A saved `TextClassifier` or `TextNetwork`.
    %(paths)s
    %(output_rows)s
    %(options)s
    %(moved_encoder)s
    %(resume)s
    scheduler : str or None, default=None
        The address of a Dask scheduler on which to score the batches. "local" starts one.
    %(verbose)s

    Returns
    -------
    n_rows : int
        The number of rows in the output.
    """
    model_file = Path(model_path)
    output_path = to_optional_path(output)
    model = load_predictor(model_file, encoder)
    reader = InputReader(options or FileOptions(), Reporter(verbose), model, reads_labels=False)
    sources = reader.open_sources(to_path_list(paths))
    check_outputs(output_path, reader.options, sources, [model_file], resume=resume)
    with model_file.open("rb") as file:
        model_digest = hashlib.file_digest(file, "sha256").hexdigest()
    classes = JsonColumn.from_values(model.classes_.tolist())
    # An encoder uses all threads itself.
    n_workers = 1 if getattr(model, "encoder", None) else min(_core.num_threads(), _MAX_WORKERS)
    score: Callable[[ArrowStrings], Any] = partial(
        model.most_probable, n_threads=-(-_core.num_threads() // n_workers)
    )

    def compute_columns(texts: ArrowStrings, _: int) -> list[Column]:
        codes, confidences = score(texts)
        return [classes.take(codes), confidences.round(6)]

    with ExitStack() as stack:
        if scheduler is not None:
            from clfast.distributed._client import run_on_cluster

            score, n_workers = stack.enter_context(run_on_cluster(model.most_probable, scheduler))
        return write_with_columns(
            reader,
            sources,
            output_path,
            ["predicted", "confidence"],
            compute_columns,
            title="Predicting",
            n_workers=n_workers,
            model_digest=model_digest,
            resume=resume,
        )
