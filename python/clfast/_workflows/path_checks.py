"""Rejects output paths that cannot be written, or that would overwrite an input."""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from clfast._serialization.model_file import check_data_output
from clfast._tables.formats import get_format, infer_output_format
from clfast._tables.input_source import STANDARD_INPUT, InputSource
from clfast._utils.atomic_write import check_output_path
from clfast._workflows.options import FileOptions, to_optional_path


def check_outputs(
    output: Path | None,
    options: FileOptions,
    sources: list[InputSource],
    other_inputs: Iterable[Path],
    *,
    writes_rows: bool = True,
    resume: bool = False,
) -> None:
    """With `writes_rows`, the result is a table, which without `output` goes to standard output."""
    bad_rows = to_optional_path(options.bad_rows)
    source_paths = [source.path for source in sources]
    inputs = [*other_inputs, *(path for path in source_paths if path != STANDARD_INPUT)]
    for path in filter(None, [output, bad_rows]):
        check_output_path(path, inputs)
        if writes_rows or path == bad_rows:
            check_data_output(path)
        if STANDARD_INPUT in source_paths:
            check_not_standard_input(path)
    if bad_rows and (bad_rows == STANDARD_INPUT or _is_redirected_to(sys.stdout, [bad_rows])):
        raise ValueError(f"--bad-rows is {bad_rows}, which is standard output; name another file")
    if bad_rows and get_format(bad_rows) == "xlsx":
        infer_output_format(bad_rows)
    if output and bad_rows and output.resolve() == bad_rows.resolve():
        raise ValueError(f"-o and --bad-rows both name {output}; they must be different files")
    if writes_rows:
        if output:
            infer_output_format(output)
        elif sys.stdout is None:
            raise ValueError("standard output is closed; add -o")
        else:
            check_standard_output(inputs)
    if resume and output is None:
        raise ValueError("--resume needs -o, since standard output has no checkpoint")


def check_standard_input_count(inputs: list[Path]) -> None:
    if (count := inputs.count(STANDARD_INPUT)) > 1:
        raise ValueError(f"- is given {count} times, but standard input can be read only once")


def check_not_standard_input(output: Path) -> None:
    if _is_redirected_to(sys.stdin, [output]):
        raise ValueError(f"cannot write {output}: it is also the input; choose another name")


def check_standard_output(inputs: list[Path]) -> None:
    if _is_redirected_to(sys.stdout, inputs):
        raise ValueError("standard output goes to a file that is also an input; choose another")


def _is_redirected_to(stream: TextIO, paths: list[Path]) -> bool:
    with suppress(AttributeError, OSError):
        status = os.fstat(stream.fileno())
        return stat.S_ISREG(status.st_mode) and any(
            os.path.samestat(status, path.stat()) for path in paths if path.exists()
        )
    return False
