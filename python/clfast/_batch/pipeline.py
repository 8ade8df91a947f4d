"""An ordered pipeline that adds computed columns to the input rows in bounded memory.

The calling thread reads and writes. Worker threads compute the columns and encode the batches.
"""

import sys
import zlib
from collections import deque
from collections.abc import Buffer, Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from clfast import _core
from clfast._batch.checkpoint import Checkpoint, CheckpointMismatchError
from clfast._tables.arrow_spool import read_spooled_batches, serialize_batch
from clfast._tables.columns import Column
from clfast._tables.formats import get_codec, infer_output_format
from clfast._tables.input_source import EmptyInputError, InputSource
from clfast._tables.read import read_batches_allow_empty
from clfast._tables.rejected_rows import RejectedRows
from clfast._tables.schema_union import SchemaUnion
from clfast._tables.table import Table
from clfast._tables.write import OutputBatch, TextSerializer, write_batches
from clfast._utils.atomic_write import annotate_os_error, write_atomically
from clfast._utils.typing import ArrowStrings

#: A source, and the names of its text columns.
type TextInput = tuple[InputSource, list[str]]

#: The maximum number of pending batches in excess of `n_workers`.
_MAX_QUEUED_BATCHES = 3


class _InputBatch(NamedTuple):
    table: Table
    text_columns: Sequence[str]
    first_row: int
    #: The cumulative checksum of this batch and all earlier ones.
    checksum: int


@dataclass(frozen=True)
class BatchPipeline:
    inputs: list[TextInput]
    added_names: list[str]
    #: Maps a batch of texts and the index of its first row to a column for each of `added_names`.
    compute_columns: Callable[[ArrowStrings, int], list[Column]]
    n_workers: int
    rejected_rows: RejectedRows
    report_progress: Callable[[float], None] | None = None
    escape_formulas: bool = True

    def write_standard_output(self) -> int:
        """Write JSON Lines, and return the row count."""
        self._inspect_inputs()
        n_rows = 0
        batches = self._read_batches(allow_empty_pipe=True)
        for batch, data in self._process_batches(batches, TextSerializer().encode_batch):
            with annotate_os_error(Path("standard output")):
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
            n_rows += len(batch.table)
        self.rejected_rows.save()
        return n_rows

    def write_file(
        self, path: Path, model_digest: str, on_resume: Callable[[int], None] | None = None
    ) -> int:
        """Write `path` with checkpoints, and return the row count.

        `model_digest` identifies `compute_columns`. If `on_resume` is set, the run resumes from an
        existing checkpoint, and calls it with the number of completed rows.
        """
        serializer = self._create_serializer(path)
        dependencies = self._describe_dependencies(model_digest)
        with Checkpoint(path, dependencies, resume=bool(on_resume)) as checkpoint:
            batches = self._read_batches() if serializer else _check_schema(self._read_batches())
            if on_resume:
                _skip_completed_batches(batches, checkpoint)
                on_resume(checkpoint.progress.n_rows)
            encode_batch = serializer.encode_batch if serializer else serialize_batch
            for batch, data in self._process_batches(batches, encode_batch):
                chunks = [data]
                if serializer and not checkpoint.progress.n_batches:
                    chunks.insert(0, serializer.encode_header(self.added_names))
                checkpoint.append_batch(chunks, len(batch.table), batch.checksum)
            self.rejected_rows.save()
            if serializer:
                checkpoint.commit()
            else:
                with write_atomically(path, checkpoint.directory) as file:
                    get_batches = partial(read_spooled_batches, checkpoint.data_path)
                    write_batches(get_batches, path, file, escape_formulas=self.escape_formulas)
            return checkpoint.progress.n_rows

    def _create_serializer(self, path: Path) -> TextSerializer | None:
        """Return None if the batches must be spooled until the output schema is known."""
        file_format = infer_output_format(path)
        schema = self._inspect_inputs()
        if file_format == "jsonl":
            return TextSerializer(file_format, get_codec(path))
        if file_format == "parquet" or schema is None:
            return None
        return TextSerializer(file_format, get_codec(path), schema, self.escape_formulas)

    def _inspect_inputs(self) -> SchemaUnion | None:
        """Validate the first batch of each file, and return the schema if headers determine it."""
        schema = SchemaUnion()
        is_schema_known = True
        for source, text_columns in self.inputs:
            if source.is_pipe:
                is_schema_known = False
                continue
            with closing(read_batches_allow_empty(source, text_columns, lambda _: None)) as batches:
                first_batch = next(batches, None)
            if first_batch is None:
                continue
            table = first_batch.table
            check_column_conflicts(table, self.added_names)
            if source.is_json or source.is_partitioned or table.optional_indices:
                is_schema_known = False
            if is_schema_known:
                schema.add_table(table)
        return schema if is_schema_known else None

    def _describe_dependencies(self, model_digest: str) -> dict[str, object]:
        """Return the values that determine the output. The journal stores them with their keys."""
        sources = [source for source, _ in self.inputs]
        return {
            "the version of clfast": _core.VERSION,
            "the model": model_digest,
            "the list of inputs": [source.path.name for source in sources],
            "the input": [_hash_file_stats(source) for source in sources],
            "--text, --format or --encoding": [
                (text_columns, source.format, source.encoding)
                for source, text_columns in self.inputs
            ],
            "--no-header, --delimiter or --sheet": [
                (source.has_header, source.delimiter, source.sheet) for source in sources
            ],
            "--no-escape-formulas": self.escape_formulas,
        }

    def _read_batches(self, *, allow_empty_pipe: bool = False) -> Iterator[_InputBatch]:
        """Yield the batches. Empty or entirely malformed input raises, so no output is replaced."""
        n_rows = 0
        checksum = 0
        table = None
        for index, (source, text_columns) in enumerate(self.inputs):
            for batch in read_batches_allow_empty(source, text_columns, self.rejected_rows.add_row):
                table = batch.table
                check_column_conflicts(table, self.added_names)
                checksum = zlib.crc32(b"%d %d" % (batch.checksum, len(table)), checksum)
                yield _InputBatch(table, text_columns, n_rows, checksum)
                n_rows += len(table)
                if self.report_progress:
                    self.report_progress((index + batch.progress) / len(self.inputs))
        if table is None and not (allow_empty_pipe and source.is_pipe):
            raise EmptyInputError(source)
        self.rejected_rows.check_valid_count(n_rows)

    def _process_batches(
        self, batches: Iterable[_InputBatch], encode_batch: Callable[[OutputBatch], Buffer]
    ) -> Iterator[tuple[_InputBatch, Buffer]]:
        """Yield each batch with its output, in order. A read error follows the earlier batches."""

        def process_batch(batch: _InputBatch) -> tuple[_InputBatch, Buffer]:
            texts = batch.table.get_arrow_texts(batch.text_columns)
            columns = self.compute_columns(texts, batch.first_row)
            added_columns = dict(zip(self.added_names, columns, strict=True))
            return batch, encode_batch((batch.table, added_columns))

        executor = ThreadPoolExecutor(self.n_workers)
        pending: deque[Future[tuple[_InputBatch, Buffer]]] = deque()
        max_pending = self.n_workers + _MAX_QUEUED_BATCHES
        iterator = iter(batches)
        read_error = None
        try:
            while True:
                try:
                    batch = next(iterator, None)
                except (OSError, ValueError) as error:
                    read_error = error
                    break
                if batch is None:
                    break
                pending.append(executor.submit(process_batch, batch))
                while pending and (pending[0].done() or len(pending) > max_pending):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
        if read_error:
            raise read_error


def check_column_conflicts(table: Table, added_names: Sequence[str]) -> None:
    for name in added_names:
        if name in table.names:
            raise ValueError(f"{table.path} already has a column {name!r}; rename it to keep it")


def _check_schema(batches: Iterator[_InputBatch]) -> Iterator[_InputBatch]:
    """Apply the column limits to each batch before it is spooled, and not only at the end."""
    schema = SchemaUnion()
    for batch in batches:
        schema.add_table(batch.table)
        yield batch


def _skip_completed_batches(batches: Iterator[_InputBatch], checkpoint: Checkpoint) -> None:
    """Read the completed batches again, to verify their checksum and collect malformed rows."""
    checksum = 0
    for batch in islice(batches, checkpoint.progress.n_batches):
        checksum = batch.checksum
    if checksum != checkpoint.progress.checksum:
        raise CheckpointMismatchError(checkpoint.output_path, "the input")


def _hash_file_stats(source: InputSource) -> int | None:
    """Return a checksum of the size and modification time of each file, or None for a pipe."""
    if source.is_pipe or source.temporary_copy:
        return None
    checksum = 0
    for path in source.list_stored_files():
        stats = path.stat()
        checksum = zlib.crc32(b"%d %d" % (stats.st_size, stats.st_mtime_ns), checksum)
    return checksum
