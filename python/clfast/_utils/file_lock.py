"""Inter-process locking of output files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clfast import _core
from clfast._utils.atomic_write import annotate_os_error


@contextmanager
def lock_output(path: Path) -> Iterator[None]:
    """Lock `path` for writing, or raise `ValueError` if another process has locked it.

    The lock is on a hidden sibling of `path`, because each atomic write replaces `path` itself.
    """
    target_path = path.resolve()
    with annotate_os_error(path):
        lock = _core.FileLock.try_acquire(target_path.with_name(f".{target_path.name}.lock"))
    if lock is None:
        raise ValueError(f"another process is writing {path}; wait for it, or choose another path")
    try:
        yield
    finally:
        lock.release()
