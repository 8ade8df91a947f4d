"""Conversion of the text kernels' output to a SciPy CSR matrix."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import lru_cache
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from clfast._utils.sparse_interface import get_csr_class
from clfast._utils.typing import CsrMatrix

#: `(data, indices, indptr)`.
type CsrArrays = tuple[NDArray[np.number], NDArray[np.int32], NDArray[np.int64]]

_MAX_INT32 = 2**31 - 1


def get_kernel_dtype(dtype: np.dtype) -> str:
    """Return the name of the dtype that a kernel writes for a result of `dtype`."""
    return "float32" if dtype == np.float32 else "float64" if dtype.kind == "f" else "int64"


def stack_csr_batches(batches: Sequence[CsrArrays], n_columns: int, dtype: np.dtype) -> CsrMatrix:
    """Stack consecutive `batches` vertically. A single batch is not copied."""
    csr_class = get_csr_class()
    blocks = []
    for data, indices, indptr in batches:
        index_dtype = np.int32 if len(data) <= _MAX_INT32 else np.int64
        pattern = indices.astype(index_dtype, copy=False), indptr.astype(index_dtype, copy=False)
        arrays = _cast_data(data, dtype), *pattern
        n_rows = len(indptr) - 1
        if n_rows == 1 and n_columns <= _MAX_INT32:
            # The validation in SciPy's constructor would dominate the time for a single document.
            block: Any = copy(_create_empty_row(csr_class, n_columns))
            block.data, block.indices, block.indptr = arrays
        else:
            block = csr_class(arrays, shape=(n_rows, n_columns))
        blocks.append(block)
    if not blocks:
        return csr_class((0, n_columns), dtype=dtype)
    matrix = blocks[0] if len(blocks) == 1 else sp.vstack(blocks, format="csr")
    matrix.has_canonical_format = True
    return matrix


@lru_cache(maxsize=16)
def _create_empty_row(csr_class: Callable[..., CsrMatrix], n_columns: int) -> CsrMatrix:
    return csr_class((1, n_columns))


def _cast_data(data: NDArray[np.number], dtype: np.dtype) -> NDArray[np.number]:
    converted = data.astype(dtype, copy=False)
    if converted is not data and dtype.kind in "iu":
        is_overflow = converted != data
        if is_overflow.any():
            raise ValueError(
                f"dtype={dtype} cannot represent the count {data[is_overflow][0]}; use a larger "
                "integer type"
            )
    return converted
