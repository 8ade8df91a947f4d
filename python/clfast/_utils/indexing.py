"""Indexing and concatenation of arrays, sparse matrices, pandas data frames and texts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from clfast import _core
from clfast._utils.typing import BoolArray, Float64Array, FloatDType, IndexArray
from clfast._utils.validation import Features

#: The categories of a categorical column, "date", "duration", or None for a numeric column.
type ColumnType = list[Any] | str | None


@dataclass(frozen=True)
class EncodedTable:
    """A table that a `Schema` has already encoded.

    Indexing and encoding a data frame takes longer than a small fit, so experiments encode it once.
    """

    matrix: Float64Array
    column_types: list[ColumnType]
    ndim = 2

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape

    def __getitem__(self, indices: IndexArray | BoolArray) -> EncodedTable:
        return EncodedTable(self.matrix[indices], self.column_types)


def is_pandas(X: object) -> bool:
    return hasattr(X, "iloc")


def as_indexable(X: Any, name: str = "X") -> Any:
    """Convert `X` to an `Indexable`. A list of texts becomes a one-dimensional object array."""
    if sp.issparse(X):
        return Features.from_array(X, _core.CallContext(), allows_nan=True).array
    if isinstance(X, EncodedTable) or (is_pandas(X) and X.ndim == 2):
        return X
    if isinstance(X, list | tuple):
        # NumPy's string dtype would convert numbers to strings, and pad texts to equal length.
        objects = np.array(X, object)
        has_strings = any(isinstance(value, str) for value in objects.flat)
        array = objects if has_strings or objects.ndim != 2 else objects.astype(np.float64)
    else:
        array = np.asarray(X)
    if array.ndim == 0 or len(array) == 0:
        raise ValueError(
            f"{name} has shape {array.shape}; it must be a matrix, a data frame or a list of texts "
            "with at least one sample"
        )
    return array


def get_result_dtype(X: Any) -> FloatDType:
    """Return float32 if all columns of `X` are float32, and float64 otherwise."""
    dtypes = X.dtypes if is_pandas(X) else [X.dtype]
    is_float32 = all(dtype.type is np.float32 for dtype in dtypes)
    return np.dtype(np.float32 if is_float32 else np.float64)


def is_text_array(X: Any) -> bool:
    return X.ndim == 1 and X.dtype.kind in "OUT"


def take_rows[Samples](X: Samples, indices: IndexArray | BoolArray) -> Samples:
    indexer: Any = getattr(X, "iloc", X)
    return indexer[indices]


def take_columns[Samples](X: Samples, indices: IndexArray | None) -> Samples:
    """Return the columns at `indices`, or all of them if it is None."""
    if indices is None:
        return X
    indexer: Any = getattr(X, "iloc", X)
    return indexer[:, indices]


def stack_rows(top: Any, bottom: Any) -> Any:
    if is_pandas(top):
        import pandas as pd

        return pd.concat([top, bottom], ignore_index=True)
    if hasattr(top, "tocsr"):
        return sp.vstack([sp.csr_array(top), sp.csr_array(bottom)], format="csr")
    return np.concatenate([top, bottom])
