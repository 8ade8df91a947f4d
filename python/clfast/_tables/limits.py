"""Limits on how far a small file may expand. docs/command-line.md states them."""

from pathlib import Path

_MIN_EXPANDED_BYTES = 256 << 20
_MAX_EXPANSION_RATIO = 200
_MIN_DENSE_CELLS = 1 << 24
_MAX_CELLS_PER_BYTE = 50


def get_expansion_limit(stored_bytes: int) -> int:
    """Return the maximum decoded size that is loaded into memory from a file of `stored_bytes`."""
    return max(_MIN_EXPANDED_BYTES, _MAX_EXPANSION_RATIO * stored_bytes)


def describe_expansion(name: Path, stored_bytes: int) -> str:
    return (
        f"{name} expands to over {get_expansion_limit(stored_bytes) >> 20:,} MiB and over "
        f"{_MAX_EXPANSION_RATIO} times its size, which is the limit for loading a file into memory"
    )


def is_too_sparse(n_rows: int, n_columns: int, n_bytes: int) -> bool:
    """Return whether a dense table would be quadratic in the `n_bytes` of its values."""
    return n_rows * n_columns > _MIN_DENSE_CELLS + _MAX_CELLS_PER_BYTE * n_bytes
