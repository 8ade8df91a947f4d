"""The files of an input directory: documents, or the partitions of one table."""

import os
from collections.abc import Iterator
from pathlib import Path

from clfast._tables.formats import DOCUMENT_DIRECTORY, get_format, has_table_extension

#: Files that file managers and archivers create, other than hidden ones.
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}


def list_files(directory: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the files recursively, sorted by name. A link to an ancestor is not followed."""
    if (resolved := directory.resolve()) in ancestors:
        return
    for name in sorted(os.listdir(directory)):  # noqa: PTH208 (Path objects use far more memory)
        if name.startswith(".") or name.lower() in _SYSTEM_FILES:
            continue
        path = directory / name
        if path.is_dir():
            yield from list_files(path, ancestors | {resolved})
        elif path.is_file() or not path.exists():
            yield path


def list_partition_files(directory: Path) -> Iterator[Path]:
    """Yield the data files, without the `_SUCCESS` and `_metadata` that Spark and Dask add."""
    for path in list_files(directory):
        names = path.relative_to(directory).parts
        if not any(name.startswith("_") and "=" not in name for name in names):
            yield path


def infer_directory_format(directory: Path, requested_format: str | None) -> str:
    """Return the format of the partitions, or `DOCUMENT_DIRECTORY` if each file is a document."""
    if (directory / "_delta_log").is_dir():
        raise ValueError(
            f"{directory} is a Delta table, whose files include deleted rows; export it as Parquet"
        )
    is_job_output = (directory / "_SUCCESS").is_file()
    if requested_format == "txt" and not is_job_output:
        return DOCUMENT_DIRECTORY
    first_path = next(list_partition_files(directory), None)
    if is_job_output or (first_path and has_table_extension(first_path)):
        return (
            requested_format
            or get_format(first_path or directory)
            or get_format(directory)
            or "txt"
        )
    # Hive's partition files have no extension.
    if requested_format and first_path and not first_path.suffix:
        return requested_format
    return DOCUMENT_DIRECTORY
