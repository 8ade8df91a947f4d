import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from numpy.testing import assert_array_equal

from benches import datasets
from benches.experiments.rules import cross_validate_rules_and_tree
from clfast.tree import RuleListClassifier
from tests import synthetic_data
from tests.reference import ripper


def test_generating_rules_are_recovered_despite_label_noise():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.integers(-5, 5, 3000) * 1.0 for name in ("age", "size", "noise")})
    X["species"] = rng.choice(["cat", "dog", "fish"], len(X))
    X.loc[::50, "age"] = np.nan
    y_true = np.where(
        (X.age >= 2) & (X.species == "cat"), "old cat", np.where(X["size"] <= -4, "tiny", "other")
    )
    y_noisy = np.where(rng.random(len(X)) < 0.03, "other", y_true)
    model = RuleListClassifier(random_state=0).fit(X, y_noisy)
    assert model.score(X, y_true) == 1
    rules = [line.rpartition(" ")[0] for line in str(model).splitlines()]
    assert rules[0] in (
        "if age >= 2 and species = cat: old cat",
        "if species = cat and age >= 2: old cat",
    )
    assert rules[1:] == ["if size <= -4: tiny", "otherwise: other"]


def test_random_labels_give_at_most_one_non_default_rule():
    rng = np.random.default_rng(0)
    X = rng.random((1000, 5))
    y = rng.random(1000) < 0.3
    assert RuleListClassifier(random_state=0).fit(X, y).get_n_rules() <= 2


@given(synthetic_data.tables())
def test_sparse_input_gives_identical_rules_and_apply_matches_reference(dataset):
    X, y, _, _ = dataset
    if len(set(y)) > 1:
        X_sparse = sp.csr_array(X)
        dense_model = RuleListClassifier(random_state=0).fit(X, y)
        sparse_model = RuleListClassifier(random_state=0).fit(X_sparse, y)
        assert dense_model.rules_ == sparse_model.rules_
        assert_array_equal(sparse_model.apply(X_sparse), ripper.find_first_rules(dense_model, X))


def test_accuracy_is_close_to_c45_with_fewer_rules_than_leaves(public_data):
    rule_accuracy, tree_accuracy, n_rules, n_leaves = np.mean(
        [cross_validate_rules_and_tree(name, 1) for name in datasets.DECORATE_DATASETS], axis=0
    )
    assert rule_accuracy > tree_accuracy - 3
    assert n_rules < n_leaves / 2


@pytest.mark.parametrize(
    ("train_dtype", "test_dtype"), [(np.float32, np.float64), (np.float64, np.float32)]
)
def test_prediction_at_threshold_is_independent_of_precision(train_dtype, test_dtype):
    X = np.tile(np.arange(20) / 10, 10)[:, None]
    y = (np.arange(200) % 20 + 1) // 4
    model = RuleListClassifier(random_state=0).fit(X.astype(train_dtype), y)
    assert model.score(X.astype(test_dtype), y) == 1
