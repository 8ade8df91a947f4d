"""Training samples that a fitted model stores."""

from typing import Self

import numpy as np
import scipy.sparse as sp

from clfast import _core
from clfast._utils.arrays import FLOAT_DTYPES
from clfast._utils.param_validation import IntegerRange
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import StateDict
from clfast._utils.validation import Features


class StoredRows:
    """A dense or CSR matrix that can be pickled, or written to a model file."""

    _features: Features | None = None

    def __init__(self, features: Features) -> None:
        self.array = features.array

    @property
    def features(self) -> Features:
        """The matrix for the kernels, which is validated on first access.

        The user can still modify the values, so the search kernel also rejects non-finite ones.
        """
        if self._features is None:
            self._features = Features.from_array(self.array, _core.CallContext(1))
            self.array = self._features.array
        return self._features

    def __getstate__(self) -> dict[str, object]:
        return {"array": self.array}

    def to_state(self) -> StateDict:
        n_rows = self.array.shape[0]
        if isinstance(self.array, np.ndarray):
            return {"n_rows": n_rows, "rows": self.array}
        return {
            "n_rows": n_rows,
            "columns": self.array.indices.astype(np.int64),
            "starts": self.array.indptr.astype(np.int64),
            "cells": self.array.data,
        }

    @classmethod
    def from_state(cls, state: StateReader, n_columns: int) -> Self:
        n_rows = state.read_value("n_rows", IntegerRange(1))
        shape = (n_rows, n_columns)
        context = _core.CallContext()
        if "rows" in state:
            return cls(Features.from_array(state.read_array("rows", shape, *FLOAT_DTYPES), context))
        data = state.read_array("cells", (None,), *FLOAT_DTYPES)
        indices = state.read_array("columns", data.shape, np.int64)
        indptr = state.read_array("starts", (n_rows + 1,), np.int64)
        return cls(Features.from_array(sp.csr_array((data, indices, indptr), shape), context))
