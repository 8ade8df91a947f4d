"""C4.5, recursively and from the counts alone, and a check of each split of a forest's tree."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from scipy.special import xlogy
from scipy.stats import norm

from tests.reference.linear import to_dense

EPSILON = 1e-6


def compute_information(weights):
    """Return the entropy in bits, multiplied by the total weight."""
    weights = np.maximum(weights, 0)
    return (xlogy(weights.sum(), weights.sum()) - xlogy(weights, weights).sum()) / np.log(2)


def argmax_with_tolerance(scores):
    return (scores >= scores.max(axis=-1, keepdims=True) - EPSILON).argmax(axis=-1)


@dataclass
class Node:
    #: A weight for every training row.
    weights: np.ndarray
    feature: int = -1
    threshold: float = 0.0
    children: list = field(default_factory=list)

    @property
    def size(self):
        return 1 + sum(child.size for child in self.children)


class C45:
    def __init__(self, X, y, n_classes, weights=None, n_values=None, **parameters):
        weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
        self.X = to_dense(X)[weights > 0]
        self.y = np.asarray(y)[weights > 0]
        self.n_classes = n_classes
        self.n_values = n_values or [0] * self.X.shape[1]
        self.min_weight = parameters.get("min_weight", 2)
        self.confidence = parameters.get("confidence", 0.25)
        self.uses_subtree_raising = parameters.get("subtree_raising", True)
        self.root = self.grow(weights[weights > 0])
        self.collapse(self.root)
        if parameters.get("prune", True):
            self.prune(self.root)

    def count_classes(self, weights):
        return np.bincount(self.y, weights, self.n_classes)

    def count_errors(self, weights):
        return weights.sum() - self.count_classes(weights).max()

    def get_branch_masks(self, node, values):
        """Return a mask of `values` for each branch."""
        if self.n_values[node.feature]:
            return [values == code for code in range(self.n_values[node.feature])]
        return [values <= node.threshold + EPSILON, values > node.threshold + EPSILON]

    def split_weights(self, node, weights):
        values = self.X[:, node.feature]
        branch_weights = [weights * mask for mask in self.get_branch_masks(node, values)]
        non_missing_weight = sum(part.sum() for part in branch_weights)
        fractions = [
            part.sum() / non_missing_weight
            if non_missing_weight > EPSILON
            else 1 / len(branch_weights)
            for part in branch_weights
        ]
        missing_weights = weights * np.isnan(values)
        return [
            part + missing_weights * fraction
            for part, fraction in zip(branch_weights, fractions, strict=True)
        ]

    def compute_gain(self, weights, branch_weights):
        remainder = sum(compute_information(self.count_classes(part)) for part in branch_weights)
        return (
            compute_information(self.count_classes(sum(branch_weights))) - remainder
        ) / weights.sum()

    def evaluate_split(self, weights, feature):
        """Return the gain, the branch weights and the threshold, or None if no split is valid."""
        values = self.X[:, feature]
        if self.n_values[feature]:
            branch_weights = [weights * (values == code) for code in range(self.n_values[feature])]
            is_valid = sum(part.sum() > self.min_weight - EPSILON for part in branch_weights) > 1
            return (
                (self.compute_gain(weights, branch_weights), branch_weights, 0)
                if is_valid
                else None
            )
        is_present = (weights > 0) & ~np.isnan(values)
        min_weight = 0.1 * weights[is_present].sum() / self.n_classes
        min_weight = (
            self.min_weight if min_weight < self.min_weight + EPSILON else min(min_weight, 25)
        )
        if is_present.sum() < 2 * min_weight - EPSILON:
            return None
        distinct = np.unique(values[is_present])
        best = (0,)
        n_thresholds = 0
        for lower, upper in pairwise(distinct):
            branch_weights = [weights * (values <= lower), weights * (values >= upper)]
            if (
                lower + 1e-5 < upper
                and min(part.sum() for part in branch_weights) > min_weight - EPSILON
            ):
                n_thresholds += 1
                if (gain := self.compute_gain(weights, branch_weights)) > best[0] + EPSILON:
                    best = (
                        gain,
                        branch_weights,
                        values[values <= (lower + upper) / 2 + EPSILON].max(),
                    )
        gain = best[0] - np.log2(max(n_thresholds, 1)) / weights.sum()
        return (gain, *best[1:]) if gain >= EPSILON else None

    def grow(self, weights):
        node = Node(weights)
        total = weights.sum()
        if total < 2 * self.min_weight - EPSILON or self.count_errors(weights) < EPSILON:
            return node
        splits = {
            index: split
            for index in range(self.X.shape[1])
            if (split := self.evaluate_split(weights, index))
        }
        is_large = [count > 0 and count > 0.3 * len(self.y) - EPSILON for count in self.n_values]
        gains = [
            split[0] for index, split in splits.items() if all(is_large) or not is_large[index]
        ]
        best = 0
        for feature, (gain, branch_weights, threshold) in splits.items() if gains else ():
            sizes = [part.sum() for part in branch_weights]
            ratio = gain * total / compute_information(np.array([*sizes, total - sum(sizes)]))
            if gain >= np.mean(gains) - 1e-3 and ratio > best + EPSILON:
                best = ratio
                node.feature = feature
                node.threshold = threshold
        if best:
            node.children = [self.grow(part) for part in self.split_weights(node, weights)]
        return node

    def sum_over_leaves(self, node, weights, measure):
        """Return the sum of `measure` over the leaves, for samples with `weights` at `node`."""
        if not node.children:
            return measure(weights)
        pairs = zip(node.children, self.split_weights(node, weights), strict=True)
        return sum(self.sum_over_leaves(child, part, measure) for child, part in pairs)

    def collapse(self, node):
        if (
            self.sum_over_leaves(node, node.weights, self.count_errors)
            >= self.count_errors(node.weights) - 1e-3
        ):
            node.children = []
        for child in node.children:
            self.collapse(child)

    def estimate_errors(self, weights):
        n = weights.sum()
        errors = self.count_errors(weights)
        z = norm.isf(self.confidence)

        def compute_upper_bound(errors):
            if (f := (errors + 0.5) / n) >= 1:
                return max(n, errors)
            half_width = z * np.sqrt(f / n - f * f / n + z * z / (4 * n * n))
            return n * (f + z * z / (2 * n) + half_width) / (1 + z * z / n)

        if n < EPSILON:
            return 0
        zero_error_bound = n * (1 - self.confidence ** (1 / n))
        return (
            compute_upper_bound(errors)
            if errors >= 1
            else zero_error_bound + errors * (compute_upper_bound(1) - zero_error_bound)
        )

    def redistribute(self, node, weights):
        node.weights = weights
        for child, part in zip(node.children, self.split_weights(node, weights), strict=False):
            self.redistribute(child, part)

    def prune(self, node):
        if not node.children:
            return
        for child in node.children:
            self.prune(child)
        sizes = np.array([child.weights.sum() for child in node.children])
        largest_child = node.children[::-1][argmax_with_tolerance(sizes[::-1])]
        subtree_errors = self.sum_over_leaves(node, node.weights, self.estimate_errors)
        raised_errors = (
            self.sum_over_leaves(largest_child, node.weights, self.estimate_errors)
            if self.uses_subtree_raising
            else np.inf
        )
        if self.estimate_errors(node.weights) < min(subtree_errors, raised_errors) + 0.1 + EPSILON:
            node.children = []
        elif raised_errors < subtree_errors + 0.1 + EPSILON:
            node.feature = largest_child.feature
            node.threshold = largest_child.threshold
            node.children = largest_child.children
            self.redistribute(node, node.weights)
            self.prune(node)

    def probabilities(self, X, node=None, parent=None):
        X = to_dense(X)
        node = node or self.root
        nonempty_node = node if node.weights.sum() >= EPSILON else parent
        if not node.children:
            return np.tile(
                self.count_classes(nonempty_node.weights) / nonempty_node.weights.sum(), (len(X), 1)
            )
        values = X[:, node.feature]
        total = 0
        for child, mask in zip(node.children, self.get_branch_masks(node, values), strict=True):
            fraction = child.weights.sum() / max(node.weights.sum(), 1e-300)
            part = np.where(np.isnan(values), fraction, mask)
            total += part[:, None] * self.probabilities(X, child, nonempty_node)
        return total


def predict_c45(model, X, y, sample_weight=None):
    return C45(X, y, len(model.classes_), sample_weight, **model.get_params()).probabilities(X)


def compute_impurity(counts, criterion):
    """Return the impurity, multiplied by the total weight."""
    return (
        counts.sum() - counts @ counts / counts.sum()
        if criterion == "gini"
        else compute_information(counts)
    )


def predict_forest_tree(tree, X, y, weights, forest, n_values=None):
    """Return a tree's probabilities for `X`, from the training samples in each leaf.

    It asserts that each split is optimal for its feature, or for all if none is subsampled.
    """
    X = to_dense(X)
    nodes = tree.to_arrays()
    k = len(forest.classes_)
    min_samples_leaf = forest.min_samples_leaf
    result = np.zeros((len(y), k))

    def compute_cost(in_sample):
        return compute_impurity(np.bincount(y[in_sample], weights[in_sample], k), forest.criterion)

    def find_min_cost(in_sample, feature):
        values = X[:, feature]
        is_missing = np.isnan(X[:, feature])
        is_nominal = n_values and n_values[feature]
        left_masks = [
            values == v if is_nominal else values <= v
            for v in np.unique(values[in_sample & ~is_missing])
        ]
        splits = [
            (in_sample & mask, in_sample & ~mask)
            for is_left in left_masks
            for mask in (is_left, is_left | is_missing)
        ]
        costs = [
            compute_cost(a) + compute_cost(b)
            for a, b in splits
            if min(a.sum(), b.sum()) >= min_samples_leaf
        ]
        return min(costs, default=np.inf)

    queue = [(np.ones(len(y), bool), 0)]
    for node_index, (in_node, depth) in enumerate(queue):
        in_sample = in_node & (weights > 0)
        feature = nodes["feature"][node_index]
        features = range(X.shape[1]) if forest.max_features is None else [feature]
        if nodes["node_type"][node_index] == 0:
            result[in_node] = (
                np.bincount(y[in_sample], weights[in_sample], k) / weights[in_sample].sum()
            )
            if (
                forest.max_features is None
                and depth != forest.max_depth
                and len(set(y[in_sample])) > 1
            ):
                assert min(find_min_cost(in_sample, feature) for feature in features) == np.inf
            continue
        values = X[:, feature]
        split_value = nodes["split_value"][node_index]
        is_left = (
            values <= split_value if nodes["node_type"][node_index] == 1 else values == split_value
        )
        is_left = np.where(np.isnan(values), nodes["missing_fraction"][len(queue)] == 1, is_left)
        best = min(find_min_cost(in_sample, feature) for feature in features)
        assert (
            abs(compute_cost(in_sample & is_left) + compute_cost(in_sample & ~is_left) - best)
            < 1e-7
        )
        assert abs(compute_cost(in_sample) - best - nodes["impurity_decrease"][node_index]) < 1e-7
        queue += [(in_node & is_left, depth + 1), (in_node & ~is_left, depth + 1)]
    return result
