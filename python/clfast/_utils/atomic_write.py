"""Atomic file output, and validation of output paths."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_WRITE_PERMISSIONS = 0o222


def check_output_path(path: Path, input_paths: Iterable[Path] = ()) -> None:
    """Raise if `path` is not writable, or if it is one of `input_paths` or inside one."""
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the directory {path.parent} does not exist")
    if path.exists() and not path.is_file():
        raise ValueError(f"cannot write {path}: it is a directory or a device, not a regular file")
    for input_path in input_paths:
        if path.exists() and input_path.exists() and path.samefile(input_path):
            raise ValueError(f"cannot write {path}: it is also an input; choose another path")
        if input_path.is_dir() and path.resolve().is_relative_to(input_path.resolve()):
            raise ValueError(
                f"cannot write {path}: it is in the input directory {input_path}; choose a path "
                "outside it"
            )
    if path.exists() and not path.stat().st_mode & _WRITE_PERMISSIONS:
        raise PermissionError(f"cannot write {path}: it is read-only")


@contextmanager
def write_atomically(path: Path, temporary_directory: Path | None = None) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` if the block exits without an exception.

    It is created in `temporary_directory`, or by default in the directory of `path`.
    """
    check_output_path(path)
    target_path = path.resolve()
    directory = temporary_directory or target_path.parent
    temporary_path = directory / f".clfast-{secrets.token_hex(6)}.tmp"
    try:
        with annotate_os_error(path):
            with temporary_path.open("xb") as file:
                # Restrictive permissions must apply before any data is written.
                if target_path.exists():
                    shutil.copymode(target_path, temporary_path)
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(target_path)
    finally:
        temporary_path.unlink(missing_ok=True)


def commit_file(temporary_path: Path, path: Path) -> None:
    """Rename a synced file to `path`, preserving the permissions of an existing file there."""
    if path.exists():
        shutil.copymode(path, temporary_path)
    temporary_path.replace(path.resolve())


@contextmanager
def annotate_os_error(path: Path) -> Iterator[None]:
    """Re-raise an `OSError` with `path` as its filename, instead of that of a temporary file."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
