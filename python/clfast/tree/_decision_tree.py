"""Prediction, inspection and text export of a single fitted tree."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._base import check_is_fitted
from clfast._utils.escape import escape_control_characters
from clfast._utils.typing import Float64Array, FloatDType, InputLike, MatrixLike
from clfast.tree._base import TabularClassifier, argmax_with_tolerance
from clfast.tree._export import format_value, format_weights, resolve_feature_names
from clfast.tree._tree_arrays import compute_feature_importances

# Values of `node_type`. All other values denote a split with one branch for each category.
_LEAF = 0
_THRESHOLD_SPLIT = 1
_EQUALITY_SPLIT = 2
#: Deeper lines show their depth as a number, since indentation makes the text quadratic in depth.
_MAX_INDENT_DEPTH = 64


class DecisionTree(TabularClassifier):
    """Classifier that predicts with the single tree `tree_`."""

    tree_: _core.Tree

    def _compute_probabilities(self, X: InputLike) -> tuple[Float64Array, FloatDType]:
        context = self._create_context()
        features = self._encode_features(X, context)
        probabilities = _core.compute_tree_votes(context, [self.tree_], features.matrix, None)
        return probabilities, features.dtype

    def apply(self, X: MatrixLike) -> NDArray[np.int64]:
        """Find the leaf of each sample.

        A missing value follows the branch with the largest training weight.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        leaves : ndarray of shape (n_samples,)
            Node index of each sample's leaf.
        """
        context = self._create_context()
        features = self._encode_features(X, context)
        return _core.find_tree_leaves(context, [self.tree_], features.matrix)[:, 0]

    def get_n_leaves(self) -> int:
        """Return the number of leaves.

        Returns
        -------
        n_leaves : int
            Number of leaves, including those without training samples.
        """
        check_is_fitted(self)
        return self.tree_.n_leaves

    def get_depth(self) -> int:
        """Return the depth of the tree.

        Returns
        -------
        depth : int
            Maximum number of splits on a path from the root to a leaf.
        """
        check_is_fitted(self)
        return self.tree_.max_depth

    @property
    def feature_importances_(self) -> Float64Array:
        """Each feature's fraction of the total impurity decrease, of shape (n_features,)."""
        check_is_fitted(self)
        return compute_feature_importances([self.tree_], self.n_features_in_)

    def export_text(self, feature_names: Sequence[str] | None = None) -> str:
        """Format the tree as J48 does.

        Parameters
        ----------
        %(feature_names)s

        Returns
        -------
        text : str
            One line for each branch. A leaf shows its class, the weight of its training samples
            and the weight of the misclassified ones.
        """
        check_is_fitted(self)
        lines = self._format_lines(resolve_feature_names(self, feature_names))
        return "\n".join(map(escape_control_characters, lines))

    def __str__(self) -> str:
        return self.export_text() if hasattr(self, "tree_") else repr(self)

    def _format_lines(self, feature_names: list[str]) -> Iterator[str]:
        nodes = self.tree_.to_arrays()
        classes = self._declared_classes
        is_leaf = nodes["node_type"] == _LEAF
        # The entries of a leaf are class probabilities, and those of a split are child nodes.
        n_entries = nodes["n_entries"].astype(np.int64)
        entry_ends = np.where(
            is_leaf, (n_entries * is_leaf).cumsum(), 1 + (n_entries * ~is_leaf).cumsum()
        )
        stack = [(0, -1, "")]
        while stack:
            node, depth, line = stack.pop()
            entries = range(entry_ends[node] - n_entries[node], entry_ends[node])
            if is_leaf[node]:
                probabilities = nodes["leaf_probability"][entries]
                best_index = argmax_with_tolerance(probabilities[None])[0]
                label = classes[nodes["leaf_class"][entries[best_index]]]
                weight = nodes["weight"][node]
                error_weight = weight * (1 - probabilities[best_index])
                line += f": {label} {format_weights(weight, error_weight)}"
            else:
                feature = nodes["feature"][node]
                conditions = self._format_conditions(
                    nodes["node_type"][node], feature, nodes["threshold"][node]
                )
                children = [
                    (child, depth + 1, f"{feature_names[feature]} {condition}")
                    for child, condition in zip(entries, conditions, strict=True)
                ]
                stack.extend(reversed(children))
            if line:
                yield ("|   " * depth if depth <= _MAX_INDENT_DEPTH else f"|{depth}| ") + line

    def _format_conditions(self, node_type: int, feature: int, threshold: float) -> list[str]:
        """Return the operator and value of each branch of a split."""
        if node_type in (_THRESHOLD_SPLIT, _EQUALITY_SPLIT):
            operators = ("<=", ">") if node_type == _THRESHOLD_SPLIT else ("=", "!=")
            value = format_value(self._schema, feature, threshold)
            return [f"{operator} {value}" for operator in operators]
        return [f"= {category}" for category in self._schema.column_types[feature] or []]
