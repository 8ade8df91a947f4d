"""Conversion of arrays for the kernels, and of kernel results."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from clfast._utils.typing import FloatArray

FLOAT_DTYPES = (np.float32, np.float64)


def as_c_contiguous(values: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Return an aligned, C-contiguous base-class `ndarray`, copying only if necessary."""
    # `np.require` takes as long as a prediction for one sample.
    if type(values) is np.ndarray and (dtype is None or values.dtype == dtype):
        flags = values.flags
        if flags.c_contiguous and flags.aligned:
            return values
    return np.require(values, dtype, ["C", "A", "E"])


def to_dense(values: Any) -> NDArray[Any]:
    """Convert a small, possibly sparse matrix to a C-contiguous array."""
    return as_c_contiguous(values.toarray() if hasattr(values, "toarray") else values)


def cast_result(result: FloatArray, dtype: DTypeLike) -> NDArray[Any]:
    """Cast `result` to the dtype of the input. Overflow gives infinity, without a warning."""
    if result.dtype == dtype:
        return result
    with np.errstate(over="ignore"):
        return result.astype(dtype)


def describe_array(array: FloatArray) -> str:
    """Return the shape and the first non-finite value, if any, for an error message."""
    non_finite = array[~np.isfinite(array)]
    suffix = f" that contains {non_finite[0]}" if non_finite.size else ""
    return f"an array of shape {array.shape}{suffix}"
