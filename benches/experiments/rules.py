"""Rule lists compared with C4.5 decision trees."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.model_selection import RepeatedKFold

from benches import datasets
from benches.markdown import format_table
from clfast._utils.typing import Float64Array
from clfast.tree import C45Classifier, RuleListClassifier


def cross_validate_rules_and_tree(dataset_name: str, n_repeats: int) -> Float64Array:
    """Return the 10-fold means of [rule list accuracy (%), tree accuracy (%), rules, leaves]."""
    X, y = datasets.load_uci(dataset_name)
    splitter = RepeatedKFold(n_splits=10, n_repeats=n_repeats, random_state=0)
    fold_results = []
    for seed, (train_indices, test_indices) in enumerate(splitter.split(X)):
        train_data = X.iloc[train_indices], y.iloc[train_indices]
        test_data = X.iloc[test_indices], y.iloc[test_indices]
        rule_list = RuleListClassifier(random_state=seed).fit(*train_data)
        tree = C45Classifier().fit(*train_data)
        accuracies = [100 * rule_list.score(*test_data), 100 * tree.score(*test_data)]
        fold_results.append([*accuracies, rule_list.get_n_rules(), tree.get_n_leaves()])
    return np.mean(fold_results, axis=0)


def report_rule_lists(cache_directory: Path) -> Iterator[str]:
    results = {
        name: cross_validate_rules_and_tree(name, n_repeats=3)
        for name in datasets.DECORATE_DATASETS
    }
    results["**Mean**"] = np.mean(list(results.values()), axis=0)
    rows = [[name, *(f"{mean:.1f}" for mean in means)] for name, means in results.items()]
    yield format_table(["Set", "Rules' accuracy", "C4.5's", "Rules", "Leaves"], rows)
