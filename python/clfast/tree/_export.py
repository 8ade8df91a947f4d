"""Formatting of feature names, values and weights for `export_text`."""

from collections.abc import Sequence

import numpy as np

from clfast._utils.categorical import Schema
from clfast.tree._base import TabularClassifier

#: A date further than this from the Unix epoch is formatted as a number of seconds.
_MAX_DATE_SECONDS = 1e12
#: A misclassified weight up to this is rounding error, and is omitted.
_ERROR_WEIGHT_TOLERANCE = 1e-6
#: Added to a weight so that a tie is rounded up.
_ROUNDING_OFFSET = 1e-9


def resolve_feature_names(
    model: TabularClassifier, feature_names: Sequence[str] | None
) -> list[str]:
    """Return `feature_names`, or else the names seen in `fit`, or else "x0", "x1" and so on."""
    n_features = model.n_features_in_
    if feature_names is None:
        feature_names = getattr(model, "feature_names_in_", None)
    if feature_names is None:
        return [f"x{feature}" for feature in range(n_features)]
    if len(feature_names) != n_features:
        raise ValueError(
            f"feature_names has length {len(feature_names)}, but the model has "
            f"n_features_in_={n_features}"
        )
    return list(feature_names)


def format_value(schema: Schema, feature: int, value: float) -> str:
    """Format an encoded value of `feature` as a category, date or number."""
    column_type = schema.column_types[feature] if schema.column_types else None
    if isinstance(column_type, list):
        return str(column_type[int(value)])
    if column_type == "date" and abs(value) < _MAX_DATE_SECONDS:
        return str(np.datetime64(int(value // 1), "s")).removesuffix("T00:00:00")
    # A value that was converted from float32 has a shorter representation in that precision.
    with np.errstate(over="ignore"):
        float32_value = np.float32(value)
    return str(float32_value if float(float32_value) == value else value).removesuffix(".0")


def format_weights(total_weight: float, error_weight: float) -> str:
    """Return "(total_weight/error_weight)", or "(total_weight)" if there are no errors."""
    has_errors = error_weight > _ERROR_WEIGHT_TOLERANCE
    weights = [total_weight, error_weight] if has_errors else [total_weight]
    return f"({'/'.join(str(round(weight + _ROUNDING_OFFSET, 2)) for weight in weights)})"
