"""Parameter validation rules, each with a predicate and a description for error messages."""

import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from types import UnionType
from typing import Any

import numpy as np

_MAX_INT64 = 2**63 - 1
#: Converting a much larger integer to float raises `OverflowError`.
_MAX_REAL_BITS = 1000


@dataclass(frozen=True)
class Rule:
    """A set of valid values. `a | b` is the union of two rules."""

    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: Rule) -> Rule:
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def check(self, name: str, value: object) -> None:
        if not self.accepts(value):
            raise ValueError(f"{name} is {reprlib.repr(value)}; it must be {self.description}")


class OneOf(Rule):
    """The listed strings, or None if it is listed."""

    def __init__(self, *options: str | None) -> None:
        super().__init__(
            " or ".join(map(repr, options)),
            lambda value: isinstance(value, str | None) and value in options,
        )


class InstanceOf(Rule):
    """Instances of `cls`."""

    def __init__(self, cls: type | UnionType, description: str) -> None:
        super().__init__(description, lambda value: isinstance(value, cls))


class IntegerRange(Rule):
    """Integers in `[low, high]`."""

    def __init__(self, low: int, high: int = _MAX_INT64) -> None:
        bounds = f"of at least {low}" if high == _MAX_INT64 else f"in [{low}, {high}]"
        super().__init__(
            f"an integer {bounds}",
            lambda value: isinstance(value, Integral) and low <= int(value) <= high,
        )


class RealRange(Rule):
    """Finite numbers in `[low, high]`, or in `(low, high)` if `exclusive`."""

    def __init__(
        self, low: float = -math.inf, high: float = math.inf, *, exclusive: bool = False
    ) -> None:
        def is_in_range(value: object) -> bool:
            is_too_large = isinstance(value, int) and value.bit_length() > _MAX_REAL_BITS
            if is_too_large or not isinstance(value, Real):
                return False
            real = float(value)
            return math.isfinite(real) and (low < real < high if exclusive else low <= real <= high)

        left_bracket = "(" if exclusive or math.isinf(low) else "["
        right_bracket = ")" if exclusive or math.isinf(high) else "]"
        super().__init__(f"a number in {left_bracket}{low:g}, {high:g}{right_bracket}", is_in_range)


class ListOf(Rule):
    """Lists, tuples, ranges and one-dimensional arrays whose items all satisfy `item_rule`."""

    def __init__(self, item_rule: Rule, min_length: int = 1) -> None:
        super().__init__(
            f"a list in which each item is {item_rule.description}",
            lambda value: (
                (isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1)
                and len(value) >= min_length
                and all(map(item_rule.accepts, value))
            ),
        )


def _is_scorer_name(value: object) -> bool:
    from sklearn.metrics import get_scorer_names

    return isinstance(value, str) and value in get_scorer_names()


def require_y(y: object) -> None:
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")


def check_length(name: str, length: int, n_samples: int) -> None:
    if length != n_samples:
        raise ValueError(f"{name} has length {length}, but X has n_samples={n_samples}")


NONE = OneOf(None)
BOOLEAN = InstanceOf(bool | np.bool_, "True or False")
FRACTION = Rule(
    "a float in (0, 1]",
    lambda value: not isinstance(value, Integral) and RealRange(0, 1).accepts(value) and value > 0,
)
INFINITY = Rule("infinity", lambda value: isinstance(value, float) and value == np.inf)
# NumPy scalar types are excluded: they are callable, and a model file can contain one.
CALLABLE = Rule("a callable", lambda value: callable(value) and value not in np.sctypeDict.values())
STRING = InstanceOf(str, "a string")
COLLECTION = Rule(
    "a collection", lambda value: hasattr(value, "__iter__") and not isinstance(value, str | bytes)
)
STRINGS = Rule(
    "a list or set of strings",
    lambda value: (
        COLLECTION.accepts(value)
        and hasattr(value, "__len__")
        and all(isinstance(item, str) for item in value)
    ),
)
NUMBERS = Rule(
    "an array of numbers",
    lambda value: isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0,
)
N_JOBS = NONE | Rule("a non-zero integer", lambda value: isinstance(value, Integral) and value != 0)
VERBOSE = BOOLEAN | IntegerRange(0)
CV = (
    NONE
    | IntegerRange(2)
    | Rule(
        "a splitter or a collection of splits",
        lambda value: hasattr(value, "get_n_splits") or COLLECTION.accepts(value),
    )
)
SCORING = NONE | CALLABLE | Rule("the name of a scorer", _is_scorer_name)
RANDOM_STATE = (
    NONE | IntegerRange(0, 2**32 - 1) | InstanceOf(np.random.RandomState, "a RandomState")
)
