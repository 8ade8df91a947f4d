"""The `categorical_features` parameter, which marks numeric columns as categorical."""

import reprlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._utils.categorical import Schema
from clfast._utils.param_validation import BOOLEAN, STRING, IntegerRange, ListOf, OneOf
from clfast._utils.validation import Features

type CategoricalFeaturesLike = Sequence[int] | Sequence[str] | NDArray[np.generic] | str | None

_MASK = ListOf(BOOLEAN)
_NAMES = ListOf(STRING)
CATEGORICAL_FEATURES = (
    OneOf(None, "from_dtype") | ListOf(IntegerRange(0), min_length=0) | _MASK | _NAMES
)


def resolve_categorical_indices(
    categorical_features: CategoricalFeaturesLike,
    n_features: int,
    feature_names: NDArray[np.object_] | None,
) -> list[int]:
    """Convert a mask, indices or names to column indices. `Schema` itself covers "from_dtype"."""
    if categorical_features is None or isinstance(categorical_features, str):
        return []
    prefix = f"categorical_features is {reprlib.repr(categorical_features)}"
    if _MASK.accepts(categorical_features):
        if len(categorical_features) != n_features:
            raise ValueError(f"{prefix}; a mask must have length n_features={n_features}")
        return np.flatnonzero(categorical_features).tolist()
    if _NAMES.accepts(categorical_features):
        names = [] if feature_names is None else feature_names.tolist()
        if unknown_names := [name for name in categorical_features if name not in names]:
            raise ValueError(f"{prefix}, but X has no column named {unknown_names[0]!r}")
        return [names.index(name) for name in categorical_features]
    indices = [int(index) for index in categorical_features]
    if max(indices, default=0) >= n_features:
        raise ValueError(f"{prefix}; each index must be below n_features={n_features}")
    return indices


def encode_as_categorical(
    schema: Schema, features: Features, indices: Sequence[int], context: _core.CallContext
) -> tuple[Schema, Features]:
    """Replace the values of the numeric columns at `indices` by category codes."""
    if features.is_sparse:
        raise ValueError("categorical_features requires dense X, but X is sparse")
    column_types = list(schema.column_types) or [None] * features.n_columns
    encoded = features.array.astype(np.float64)
    for index in indices:
        if isinstance(column_types[index], str):
            raise ValueError(
                f"categorical_features includes column {index}, of type {column_types[index]}; "
                "convert it to strings first"
            )
        if column_types[index] is None:
            is_present = ~np.isnan(encoded[:, index])
            categories, codes = np.unique(encoded[is_present, index], return_inverse=True)
            column_types[index] = categories.tolist()
            encoded[is_present, index] = codes
    return Schema(column_types), Features.from_array(encoded, context, allows_nan=True)
