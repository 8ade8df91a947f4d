"""Partial output that survives a killed process or a full disk. See docs/batch.md."""

import json
import os
import shutil
import time
from collections.abc import Buffer, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from types import TracebackType
from typing import NamedTuple, Self

from clfast._utils.atomic_write import annotate_os_error, commit_file, write_atomically
from clfast._utils.file_lock import lock_output

#: The interval between checkpoints. A killed process loses this much work, plus one disk write.
CHECKPOINT_SECONDS = 0.1


class Progress(NamedTuple):
    """The completed output. The journal stores the fields in this order."""

    n_batches: int = 0
    n_rows: int = 0
    n_bytes: int = 0
    #: The cumulative checksum of the input batches.
    checksum: int = 0


class CheckpointMismatchError(ValueError):
    """The inputs or options differ from those of the checkpoint."""

    def __init__(self, output_path: Path, dependency: str) -> None:
        super().__init__(
            f"cannot resume {output_path}: {dependency} has changed since the interrupted run; "
            "omit --resume to start again"
        )


class Checkpoint:
    """A hidden directory beside the output, with the partial output and a journal of its progress.

    `dependencies` has all that determines the output, keyed by a description for error messages.
    """

    def __init__(
        self, output_path: Path, dependencies: Mapping[str, object], *, resume: bool
    ) -> None:
        self.output_path = output_path
        self.directory = get_checkpoint_directory(output_path)
        self.data_path = self.directory / "rows"
        self.progress = Progress()
        self._journal_path = self.directory / "journal.json"
        # The round trip converts tuples to lists, for comparison with a stored journal.
        self._dependencies = json.loads(json.dumps(dependencies))
        self._resume = resume
        self._pending_save: Future[None] | None = None
        self._next_save_time = 0.0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(lock_output(self.output_path))
            with annotate_os_error(self.output_path):
                self.directory.mkdir(0o700, exist_ok=True)
                if self.directory.is_symlink():
                    raise ValueError(f"cannot write {self.output_path}: {self.directory} is a link")
                self._file = stack.enter_context(self.data_path.open("ab", buffering=0))
            if self._resume:
                self.progress = self._load_progress()
            if not self.progress.n_batches:
                self._journal_path.unlink(missing_ok=True)
            self._file.truncate(self.progress.n_bytes)
            self._resources = stack.pop_all()
        self._executor = ThreadPoolExecutor(1)
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._executor.shutdown()
        with self._resources:
            if error is None or not self.progress.n_rows:
                # Windows neither deletes nor renames an open file.
                self._file.close()
                shutil.rmtree(self.directory, ignore_errors=True)
                return
            # On a full disk this may fail, in which case the previous journal remains valid.
            with suppress(OSError):
                if not self._file.closed:
                    self._file.truncate(self.progress.n_bytes)
                    self._save_journal(self.progress)
        if not isinstance(error, CheckpointMismatchError):
            error.add_note(f"The first {self.progress.n_rows:,} rows are kept for --resume")

    def append_batch(self, chunks: Iterable[Buffer], n_rows: int, checksum: int) -> None:
        """Append the output of one batch, and save the journal if the interval has elapsed."""
        n_bytes = self.progress.n_bytes
        with annotate_os_error(self.output_path):
            for chunk in chunks:
                unwritten = memoryview(chunk)
                n_bytes += len(unwritten)
                while unwritten:
                    unwritten = unwritten[self._file.write(unwritten) :]
            self.progress = Progress(
                self.progress.n_batches + 1, self.progress.n_rows + n_rows, n_bytes, checksum
            )
            if n_rows and time.monotonic() >= self._next_save_time:
                self._save_in_background()

    def commit(self) -> None:
        """Rename the data file to `output_path`."""
        self._executor.shutdown()
        with annotate_os_error(self.output_path):
            # The operating system reports a write error to only one `fsync` call.
            if self._pending_save:
                self._pending_save.result()
            # With this journal, --resume can finish if the output is open in another program.
            self._save_journal(self.progress)
            self._file.close()
            commit_file(self.data_path, self.output_path)

    def _load_progress(self) -> Progress:
        """Return the stored progress, or zero if the journal is invalid or the data truncated."""
        try:
            journal = json.loads(self._journal_path.read_bytes())
            stored_dependencies = dict(journal["job"])
            progress = Progress(*map(int, journal["progress"]))
        except FileNotFoundError, LookupError, TypeError, ValueError:
            return Progress()
        if self.data_path.stat().st_size < progress.n_bytes:
            return Progress()
        for name, value in self._dependencies.items():
            if stored_dependencies.get(name) != value:
                raise CheckpointMismatchError(self.output_path, name)
        return progress

    def _save_in_background(self) -> None:
        if self._pending_save:
            if not self._pending_save.done():
                return
            self._pending_save.result()
        self._pending_save = self._executor.submit(self._save_journal, self.progress)
        self._next_save_time = time.monotonic() + CHECKPOINT_SECONDS

    def _save_journal(self, progress: Progress) -> None:
        os.fsync(self._file.fileno())
        with write_atomically(self._journal_path) as file:
            file.write(json.dumps({"job": self._dependencies, "progress": progress}).encode())


def get_checkpoint_directory(output_path: Path) -> Path:
    target_path = output_path.resolve()
    return target_path.with_name(f".{target_path.name}.partial")
