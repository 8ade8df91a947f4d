"""Validating reader of the untrusted fitted state in a model file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clfast._utils.param_validation import Rule


class StateReader:
    """Returns stored values after validation. An invalid value raises `ValueError`."""

    def __init__(self, values: Mapping[str, object]) -> None:
        self._values = values

    def __contains__(self, name: str) -> bool:
        return self._values.get(name) is not None

    def read_value(self, name: str, rule: Rule) -> Any:
        value = self._values.get(name)
        rule.check(name, value)
        return value

    def read_array(
        self, name: str, shape: tuple[int | None, ...], *dtypes: DTypeLike, finite: bool = True
    ) -> NDArray[Any]:
        """Return an array with one of `dtypes`, or with any dtype if `dtypes` is empty.

        None in `shape` matches any size. NaN is always invalid, and so is infinity if `finite`.
        """
        array = self._values.get(name)
        if not isinstance(array, np.ndarray):
            raise ValueError(f"{name} has type {type(array).__name__}; it must be an array")
        if dtypes and array.dtype not in dtypes:
            expected_dtypes = " or ".join(str(np.dtype(dtype)) for dtype in dtypes)
            raise ValueError(f"{name} has the dtype {array.dtype}; it must be {expected_dtypes}")
        if array.ndim != len(shape) or any(
            expected not in (None, actual)
            for expected, actual in zip(shape, array.shape, strict=True)
        ):
            raise ValueError(f"{name} has the shape {array.shape}; it must be {shape}")
        if array.dtype.kind == "f":
            is_invalid = np.isnan(array) | (finite & np.isinf(array))
            if is_invalid.any():
                raise ValueError(f"{name} contains {array[is_invalid][0]}, which is not finite")
        return array

    def read_substates(self, name: str) -> list[StateReader]:
        substates = self._values.get(name)
        if not isinstance(substates, list):
            raise ValueError(f"{name} has type {type(substates).__name__}; it must be a list")
        for index, substate in enumerate(substates):
            if not isinstance(substate, dict):
                raise ValueError(
                    f"{name}[{index}] has type {type(substate).__name__}; it must be a dict"
                )
        return [StateReader(substate) for substate in substates]
