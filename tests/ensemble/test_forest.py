import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.ensemble
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import clfast
from clfast.ensemble import RandomForestClassifier
from tests import synthetic_data
from tests.contract.parameter_strategies import parameter_grid
from tests.reference import ensemble


@settings(max_examples=2 * settings().max_examples)
@given(
    dataset=synthetic_data.tables(),
    is_sparse=st.booleans(),
    parameters=parameter_grid(
        criterion=["gini", "gini", "entropy"],
        max_features=[None, 1],
        min_samples_leaf=[1, 1, 4],
        max_depth=[2, 5],
        bootstrap=[True, False],
    ),
)
def test_each_split_is_optimal(dataset, is_sparse, parameters, simd_level):
    X, y, weights, n_categories = dataset
    X_input = sp.csr_array(X) if is_sparse else synthetic_data.to_frame(X, n_categories)
    model = RandomForestClassifier(1, random_state=0, **parameters).fit(X_input, y, weights)
    expected = ensemble.predict_forest(model, X, y, weights, None if is_sparse else n_categories)
    assert_allclose(model.predict_proba(X_input), expected, atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 9, 17, 33])
@pytest.mark.parametrize(("shape", "weight"), [((600, 1000), 1), ((900, 7), 100)])
def test_histogram_and_sorted_split_search_agree(n_classes, shape, weight, simd_level):
    X = np.random.default_rng(0).integers(256, size=shape).astype(np.float32)
    y = np.arange(shape[0]) % n_classes
    weights = np.full(len(y), weight)
    forest = RandomForestClassifier(2, bootstrap=False, random_state=0)
    histogram_leaves = forest.fit(X, y, weights).apply(X)
    # Any positive min_weight_fraction_leaf selects the sort-based search.
    sorted_leaves = forest.set_params(min_weight_fraction_leaf=1e-12).fit(X, y, weights).apply(X)
    assert_array_equal(histogram_leaves, sorted_leaves)


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": 3},
        {"min_samples_split": 0.2},
        {"min_samples_leaf": 0.05, "criterion": "log_loss"},
        {"min_weight_fraction_leaf": 0.06},
        {"max_leaf_nodes": 9},
        {"min_impurity_decrease": 0.008},
        {"ccp_alpha": 0.008},
        {"max_depth": 3, "class_weight": "balanced"},
        {"max_depth": 3, "class_weight": {0: 3}},
    ],
    ids=str,
)
def test_regularization_parameters_match_sklearn(parameters):
    X, y = synthetic_data.make_blobs(700, 4, 3, cluster_std=1.2)
    X = X.astype(np.float32)
    weights = np.random.default_rng(0).uniform(0.5, 2, 700) * (1 + y)
    parameters = parameters | {"bootstrap": False, "max_features": None, "random_state": 0}
    model = RandomForestClassifier(1, **parameters).fit(X, y, weights)
    reference = sklearn.ensemble.RandomForestClassifier(1, **parameters).fit(X, y, weights)
    assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=1e-6)
    assert_allclose(model.feature_importances_, reference.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_features_are_drawn_uniformly_and_constant_features_count_as_draws(container):
    # Feature 0 equals the label, so it is selected whenever it is drawn.
    y = np.arange(60) % 2
    X = np.column_stack([y, np.random.default_rng(0).random((60, 4)), np.zeros((60, 5))])
    model = RandomForestClassifier(3000, max_features=3, max_depth=1, random_state=0)
    model.fit(container(X), y)
    # With probability 10/120 all 3 draws are constant, and 1 of the 5 other features is added.
    assert model.feature_importances_[0] == pytest.approx(0.3 + 10 / 120 / 5, abs=0.025)


def test_balanced_subsample_equalizes_class_weights():
    model = RandomForestClassifier(5, class_weight="balanced_subsample", random_state=0)
    assert_allclose(model.fit(np.zeros((100, 1)), np.arange(100) < 20).predict_proba([[0]]), 0.5)


def test_missing_value_unseen_in_fit_follows_larger_branch():
    X = np.arange(10.0)[:, None]
    y = np.arange(10) < 3
    assert not RandomForestClassifier(1, bootstrap=False).fit(X, y).predict([[np.nan]])[0]


def test_declared_class_without_samples_is_omitted_as_in_sklearn():
    y = pd.Categorical(["c", "a"], ["c", "b", "a"])
    assert RandomForestClassifier(1).fit([[0], [1]], y).classes_.tolist() == ["a", "c"]


@pytest.mark.parametrize("categorical_features", [[1], [False, True], ["code"]], ids=str)
def test_categorical_features_equals_categorical_dtype(categorical_features, tmp_path):
    rng = np.random.default_rng(0)
    codes = rng.choice([3.0, 10.0, 20.5, np.nan], 80)
    X = pd.DataFrame({"value": rng.normal(size=80), "code": codes})
    y = codes == 10
    forest = RandomForestClassifier(5, max_depth=1, max_features=None, random_state=0)
    expected = clone(forest).fit(X.astype({"code": "category"}), y).predict_proba(X)
    forest.set_params(categorical_features=categorical_features).fit(X, y)
    clfast.save(forest, tmp_path / "model")
    for model in (forest, clfast.load(tmp_path / "model")):
        assert model.is_categorical_.tolist() == [False, True]
        assert_array_equal(model.predict_proba(X), expected)
    unseen_probabilities = forest.predict_proba(X.assign(code=11.0))
    assert_array_equal(unseen_probabilities, forest.predict_proba(X.assign(code=np.nan)))


def test_categorical_split_isolates_middle_code_of_float32_array():
    X = np.tile(np.float32([0.1, 0.2, 0.3]), 10)[:, None]
    y = np.tile([0, 1, 0], 10)
    forest = RandomForestClassifier(1, max_depth=1, bootstrap=False)
    assert forest.fit(X, y).is_categorical_ is None
    assert forest.score(X, y) < 1
    assert forest.set_params(categorical_features=[0]).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    ("categorical_features", "container", "message"),
    [
        ([2], np.asarray, "each index must be below n_features=2"),
        ([True], np.asarray, "a mask must have length n_features=2"),
        (["code"], np.asarray, "no column named 'code'"),
        ([0], sp.csr_array, "requires dense X"),
    ],
)
def test_invalid_categorical_features_is_rejected(categorical_features, container, message):
    forest = RandomForestClassifier(categorical_features=categorical_features)
    with pytest.raises(ValueError, match=message):
        forest.fit(container(np.eye(2)), [0, 1])
