"""Argument handling shared by the benchmark and experiment commands."""

from argparse import ArgumentParser
from collections.abc import Collection


def select_names(
    parser: ArgumentParser, requested_names: list[str], valid_names: Collection[str]
) -> list[str]:
    """Return `requested_names`, or all `valid_names` if it is empty. Exit on an invalid name."""
    for name in requested_names:
        if name not in valid_names:
            parser.error(f"NAME must be one of {', '.join(valid_names)}; got {name!r}")
    return requested_names or list(valid_names)
