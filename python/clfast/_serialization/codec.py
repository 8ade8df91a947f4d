"""Converts estimators to JSON and named arrays, and back. Only registered classes are built.

They are imported only when one is needed, since `clfast predict` builds none.
"""

import math
import os
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clfast._utils.arrays import as_c_contiguous
from clfast._utils.state_reader import StateReader

type JsonValue = bool | int | float | str | Sequence[JsonValue] | Mapping[str, JsonValue] | None
type Arrays = Mapping[str, NDArray[Any]]

_DTYPE_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
_DTYPES = {name: np.dtype(name).type for name in _DTYPE_NAMES.split()}


class ModelEncoder:
    """Anything but a JSON scalar or list becomes an object whose only key is its type tag."""

    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}

    def encode_model(self, model: Any, location: str) -> JsonValue:
        from sklearn.pipeline import Pipeline

        from clfast._serialization.registry import NAMES

        if type(model) is Pipeline:
            steps = [
                [
                    name,
                    step
                    if step in (None, "passthrough")
                    else self.encode_model(step, f"step {name!r}"),
                ]
                for name, step in model.steps
            ]
            return {"pipeline": steps}
        if type(model) not in NAMES:
            raise TypeError(
                f"cannot save {location}, a {type(model).__module__}.{type(model).__qualname__}: a "
                "model file can contain only clfast's estimators and Pipelines of them"
            )
        model._check_parameters()
        name = NAMES[type(model)]
        parameters = model.get_params(deep=False)
        state = model._get_fitted_state() if model.__sklearn_is_fitted__() else None
        return {
            "estimator": {
                "class": name,
                "parameters": {
                    key: self.encode_value(value, f"{name}'s {key}")
                    for key, value in parameters.items()
                },
                "state": self.encode_value(state, f"{name}'s fitted state"),
            }
        }

    def encode_value(self, value: Any, location: str) -> JsonValue:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | range):
            return [self.encode_value(item, location) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.encode_value(list(value), location)}
        if isinstance(value, set | frozenset):
            return {"set": self.encode_value(sorted(value, key=repr), location)}
        if isinstance(value, Mapping):
            return {"dict": [self.encode_value(list(pair), location) for pair in value.items()]}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.encode_value(value.get_state(legacy=True), location)}
        if isinstance(value, np.dtype | type) and np.dtype(value).name in _DTYPES:
            return {"dtype": np.dtype(value).name}
        if hasattr(value, "get_params") and not isinstance(value, type):
            return {"model": self.encode_model(value, location)}
        if hasattr(value, "__array__") and not callable(value):
            return self._encode_array(np.asarray(value), location)
        raise TypeError(
            f"cannot save {location}, which is {value!r}: a model file can contain only data, "
            "never code"
        )

    def _encode_array(self, array: NDArray[Any], location: str) -> JsonValue:
        if array.dtype.name not in _DTYPES:
            tag = "strings" if array.dtype.kind == "U" else "objects"
            return {tag: self.encode_value(array.tolist(), location)}
        key = str(len(self.arrays))
        self.arrays[key] = as_c_contiguous(array, _DTYPES[array.dtype.name])
        return {"array": key}


def decode_model(node: object, arrays: Arrays) -> Any:
    from sklearn.pipeline import Pipeline

    from clfast._serialization.registry import CLASSES

    match node:
        case {"pipeline": list(steps)}:
            return Pipeline(
                [
                    (name, step if step in (None, "passthrough") else decode_model(step, arrays))
                    for name, step in steps
                ]
            )
        case {"estimator": {"class": str(name), "parameters": dict(stored), "state": state}}:
            if name not in CLASSES:
                raise ValueError(
                    f"it contains a {name!r}, which this version of clfast does not have"
                )
            model = CLASSES[name](**{key: _decode(value, arrays) for key, value in stored.items()})
            model._check_parameters()
            if state is not None:
                model._set_fitted_state(decode_state(state, arrays))
            return model
    raise ValueError("it contains no estimator")


def decode_state(node: object, arrays: Arrays) -> StateReader:
    return StateReader(dict(_decode(node, arrays)))


def _decode(node: object, arrays: Arrays) -> Any:
    match node:
        case list():
            return [_decode(item, arrays) for item in node]
        case {"float": str(text)}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(_decode(items, arrays))
        case {"set": list(items)}:
            return frozenset(_decode(items, arrays))
        case {"dict": list(pairs)}:
            return dict(_decode(pairs, arrays))
        case {"dtype": str(name)}:
            return _DTYPES[name]
        case {"array": str(key)}:
            return arrays[key]
        case {"strings": list(items)}:
            return np.array(items, str)
        case {"objects": list(items)}:
            return np.fromiter(_decode(items, arrays), object)
        case {"model": model}:
            return decode_model(model, arrays)
        case {"random_state": state}:
            return _decode_random_state(*_decode(state, arrays))
        case dict():
            raise ValueError(
                f"it contains a value with the unknown tags {reprlib.repr(list(node))}"
            )
    return node


def _decode_random_state(
    name: str,
    key: NDArray[np.uint32],
    position: int,
    has_cached_gaussian: int,
    cached_gaussian: float,
) -> np.random.RandomState:
    # NumPy would read outside the key.
    if not 0 <= position <= len(key) == 624:
        raise ValueError(
            f"its random_state is not valid: position={position}, key length={len(key)}"
        )
    generator = np.random.RandomState(0)
    generator.set_state((name, key, position, has_cached_gaussian, cached_gaussian))
    return generator
