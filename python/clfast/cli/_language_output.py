"""The output of the tag, parse, align and project commands."""

import json
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from clfast._utils.escape import escape_control_characters
from clfast.cli._terminal import print_message, print_result
from clfast.io._lines import write_lines


def write_result(lines: Iterable[str], path: Path | None) -> None:
    if path is not None:
        write_lines(lines, path)
        print_message(f"Wrote {path}")
    elif sys.stdout is None:
        raise ValueError("standard output is closed; add -o")
    else:
        if sys.stdout.isatty():
            lines = ("\t".join(map(escape_control_characters, line.split("\t"))) for line in lines)
        sys.stdout.buffer.writelines(f"{line}\n".encode() for line in lines)
        sys.stdout.buffer.flush()


def print_scores(scores: Mapping[str, object], *, as_json: bool) -> None:
    """Without `as_json`, print only the scalar scores."""
    if as_json:
        print(json.dumps(scores))
        return
    for name, value in scores.items():
        if isinstance(value, float):
            print_result(f"{name:<11}{value:>8.1%}")
        elif not isinstance(value, dict):
            print_result(f"{name:<11}{value:>8,}")


@contextmanager
def print_warnings() -> Iterator[None]:
    """Print each warning as one line, without its source location."""
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always", UserWarning)
        yield
    for record in records:
        print_message(str(record.message))
