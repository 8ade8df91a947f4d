"""Comparison of fitted models."""

import numpy as np
import scipy.sparse as sp

from clfast import _core
from clfast._base import Estimator


def to_comparable(value):
    """Convert a model or a fitted attribute to containers that `assert_equal` can compare."""
    if isinstance(value, list):
        return list(map(to_comparable, value))
    if isinstance(value, Estimator):
        return to_comparable(value._get_fitted_state())
    if isinstance(value, np.random.RandomState):
        return value.get_state()
    if isinstance(value, dict):
        return {key: to_comparable(item) for key, item in value.items()}
    value = getattr(value, "tree_", value)
    if isinstance(value, _core.Tree):
        return value.to_arrays()
    return value.toarray() if sp.issparse(value) else value
