"""Functions of the node arrays of `_core.Tree`: serialization and feature importances."""

from collections.abc import Iterable
from typing import cast

import numpy as np

from clfast import _core
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float64Array, StateDict

#: The model file key and the dtype of each array of `_core.TreeArrays`. The keys must not change.
_STORED_TREE_ARRAYS: dict[str, tuple[str, type[np.generic]]] = {
    "node_type": ("test", np.uint8),
    "feature": ("column", np.uint32),
    "n_entries": ("count", np.uint32),
    "split_value": ("limit", np.float64),
    "threshold": ("threshold", np.float64),
    "missing_fraction": ("share", np.float64),
    "weight": ("weight", np.float64),
    "impurity_decrease": ("gain", np.float64),
    "leaf_class": ("vote_class", np.uint32),
    "leaf_probability": ("vote_share", np.float64),
}


def get_tree_state(tree: _core.Tree) -> StateDict:
    """Return the arrays of `tree` under their model file keys."""
    arrays = dict(tree.to_arrays())
    return {key: arrays[name] for name, (key, _) in _STORED_TREE_ARRAYS.items()}


def restore_tree(state: StateReader, n_features: int, n_classes: int) -> _core.Tree:
    """Validate and restore the result of `get_tree_state`."""
    arrays = {
        name: state.read_array(key, (None,), dtype)
        for name, (key, dtype) in _STORED_TREE_ARRAYS.items()
    }
    return _core.Tree(n_features, n_classes, cast("_core.TreeArrays", arrays))


def compute_feature_importances(trees: Iterable[_core.Tree], n_features: int) -> Float64Array:
    """Compute each feature's fraction of a tree's impurity decrease, averaged over `trees`."""
    importances = np.zeros(n_features)
    for tree in trees:
        arrays = tree.to_arrays()
        decreases = arrays["impurity_decrease"]
        np.add.at(importances, arrays["feature"], decreases / (decreases.sum() or 1))
    return importances / (importances.sum() or 1)
