import csv
import hashlib
import pickle
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

import clfast
from benches.datasets import load_uci
from clfast import _core
from clfast.ensemble import RandomForestClassifier
from clfast.tree import C45Classifier
from tests import synthetic_data
from tests.reference.tree import C45

#: Results of Weka 3.6.14's J48 on each full data set. `predictions` is the prefix of the SHA-256
#: digest of the predicted class indices, in declaration order and with one byte for each.
J48_RESULTS = list(csv.DictReader(Path(__file__).with_name("j48.csv").read_text().splitlines()))
#: Consecutive days, of which one is missing.
DATES = pd.Series(pd.date_range("2020-01-01", periods=20, unit="s")).mask(np.arange(20) == 3)


@pytest.fixture
def weather():
    outlook = ["sunny"] * 5 + ["cloudy"] * 4 + ["rainy"] * 5
    humidity = [85, 90, 95, 70, 70, 86, 65, 90, 75, 96, 80, 70, 80, 91]
    windy = (
        [False, True, False, False, True] + [False, True] * 2 + [False, False, True, False, True]
    )
    y = ["no"] * 3 + ["yes"] * 8 + ["no", "yes", "no"]
    return pd.DataFrame({"outlook": outlook, "humidity": humidity, "windy": windy}), y


@pytest.mark.parametrize("expected", J48_RESULTS, ids=lambda row: row["set"])
def test_tree_sizes_and_predictions_match_j48(public_data, expected):
    X, y = load_uci(expected["set"])
    pruned = C45Classifier().fit(X, y)
    unpruned = C45Classifier(prune=False).fit(X, y)
    predictions = bytes(y.cat.categories.get_indexer(pruned.predict(X)).tolist())
    actual = {
        "set": expected["set"],
        "leaves": str(pruned.get_n_leaves()),
        "nodes": str(pruned.tree_.node_count),
        "unpruned_leaves": str(unpruned.get_n_leaves()),
        "unpruned_nodes": str(unpruned.tree_.node_count),
        "predictions": hashlib.sha256(predictions).hexdigest()[:16],
    }
    assert actual == expected


@settings(max_examples=3 * settings().max_examples)
@given(
    dataset=synthetic_data.tables(),
    parameters=st.fixed_dictionaries(
        {
            "confidence": st.sampled_from([0.05, 0.25, 0.5]),
            "min_weight": st.sampled_from([1, 2, 4.5]),
            "subtree_raising": st.sampled_from([True, True, False]),
        }
    ),
)
def test_tree_matches_reference_on_mixed_features(dataset, parameters, simd_level):
    X, y, weights, n_categories = dataset
    reference = C45(X, y, y.max() + 1, weights, n_categories, **parameters)
    model = C45Classifier(**parameters).fit(synthetic_data.to_frame(X, n_categories), y, weights)
    X_test = np.random.default_rng(0).permuted(np.tile(X, (3, 1)), axis=0)
    assert model.tree_.node_count == reference.root.size
    actual = model.predict_proba(synthetic_data.to_frame(X_test, n_categories))
    assert_allclose(actual, reference.probabilities(X_test), atol=1e-5)


@given(dataset=synthetic_data.tables())
def test_sparse_and_dense_input_give_identical_trees(dataset):
    X, y, weights, _ = dataset
    dense_model = C45Classifier().fit(np.array(X), y, weights)
    sparse_model = C45Classifier().fit(sp.csr_array(X), y, weights)
    assert sparse_model.export_text() == dense_model.export_text()
    assert_allclose(sparse_model.predict_proba(sp.csr_array(X)), dense_model.predict_proba(X))


def test_export_text_and_inspection_methods(weather):
    X, y = weather
    model = C45Classifier().fit(X, y)
    assert str(model).splitlines() == [
        "outlook = cloudy: yes (4.0)",
        "outlook = rainy",
        "|   windy = False: yes (3.0)",
        "|   windy = True: no (2.0)",
        "outlook = sunny",
        "|   humidity <= 75: yes (2.0)",
        "|   humidity > 75: no (3.0)",
    ]
    assert model.get_n_leaves() == 5
    assert model.get_depth() == 2
    assert model.apply(X)[[0, 3, 5]].tolist() == [7, 6, 1]
    assert_allclose(model.feature_importances_, [0.2624, 0.3688, 0.3688], atol=1e-4)
    assert model.export_text(["\x1b[2J", "b", "c"]).startswith("\\x1b[2J = cloudy")
    assert str(C45Classifier().fit([[0], [1]], ["a", "b"])) == ": a (2.0/1.0)"


def test_tree_is_independent_of_container_and_dtypes(weather, tmp_path):
    X, y = weather
    expected = C45Classifier().fit(X, y).predict_proba(X)
    for frame in (X.astype({"outlook": "category"}), X.convert_dtypes(), X.astype(object)):
        clfast.save(C45Classifier().fit(frame, y), tmp_path / "model")
        assert_array_equal(clfast.load(tmp_path / "model").predict_proba(X), expected)
    for array in (X.to_numpy(), X.to_numpy().tolist()):
        assert_array_equal(C45Classifier().fit(array, y).predict_proba(array), expected)


def test_categories_are_matched_by_value_and_unseen_category_is_missing(weather):
    model = C45Classifier().fit(*weather)
    outlook = pd.Categorical(["sunny", "foggy", None], ["foggy", "sunny"])
    X_test = pd.DataFrame({"outlook": outlook, "humidity": 90, "windy": False})
    assert_allclose(model.predict_proba(X_test)[:, 0], [1, 5 / 14, 5 / 14])
    with pytest.raises(
        ValueError, match=r"'outlook' of X contains 2; in fit it contained .*'cloudy'"
    ):
        model.predict(X_test.assign(outlook=2))
    with pytest.raises(ValueError, match="'humidity' of X contains 'high'; it must be numeric"):
        model.predict(X_test.assign(humidity="high"))
    with pytest.raises(ValueError, match="same order"):
        model.predict(X_test.iloc[:, ::-1])
    with pytest.raises(ValueError, match=r"column 0 of X mixes strings such as '\?' with"):
        model.fit([[1.5], ["?"]], [0, 1])


def test_declaration_order_breaks_ties_and_classes_are_sorted():
    y = pd.Categorical(["a", "z"], ["z", "unused", "a"])
    model = C45Classifier().fit([[0], [0]], y)
    assert model.classes_.tolist() == ["a", "unused", "z"]
    assert model.predict_proba([[0]]).tolist() == [[0.5, 0, 0.5]]
    assert model.predict([[0]]).tolist() == ["z"]
    X = np.arange(40.0)[:, None] % 2
    y = pd.Categorical(["a", "z"] * 20, ["z", "a"])
    assert cross_val_score(model, X, y, scoring="roc_auc").min() == 1


@pytest.mark.parametrize("scale", [1e-12, 1e300])
def test_features_with_extreme_scale_are_split(scale):
    X = np.arange(-10, 10)[:, None] * scale
    y = np.arange(20) > 12
    assert C45Classifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    "converted_dates",
    [DATES.astype("M8[ns]"), DATES.dt.date, DATES.dt.to_period("D"), DATES.dt.tz_localize("UTC")],
)
def test_date_dtypes_have_the_same_numeric_encoding(converted_dates):
    y = np.arange(20) > 12
    for train_dates, test_dates in ((DATES, converted_dates), (converted_dates, DATES)):
        model = C45Classifier().fit(train_dates.to_frame("day"), y)
        assert model.score(test_dates.to_frame("day"), y) == 1
        assert str(model).startswith("day <= 2020-01-13: False (12.63)")


@pytest.mark.parametrize("values", [DATES.to_numpy(), (DATES - DATES[0]).to_numpy()])
def test_datetime_and_timedelta_encoding_is_independent_of_unit(values):
    X = values[:, None]
    y = np.arange(20) > 12
    assert C45Classifier().fit(X, y).score(X.astype(f"{X.dtype.char}8[ns]"), y) == 1


def test_interval_categories_round_trip_and_all_missing_column_accepts_any_value(tmp_path):
    X = pd.DataFrame({"bin": pd.cut(np.arange(20), 2), "note": None})
    y = np.arange(20) > 9
    clfast.save(C45Classifier().fit(X, y), tmp_path / "model")
    assert clfast.load(tmp_path / "model").score(X.assign(note="new"), y) == 1


def test_fractional_sample_weights_are_rescaled(weather):
    assert C45Classifier().fit(*weather, np.full(14, 0.072)).get_n_leaves() == 5


@pytest.mark.parametrize(
    "model",
    [C45Classifier(prune=False), C45Classifier(), RandomForestClassifier(1, bootstrap=False)],
)
@pytest.mark.slow
def test_deep_tree_does_not_overflow_small_stack(model, tmp_path):
    # Each feature is nonzero in one sample, so each split separates a single sample.
    X = sp.eye_array(6000, format="csr")
    y = np.arange(6000) % 2
    results = {}

    def fit_and_round_trip():
        model.fit(X, y, np.full(len(y), 30))
        clfast.save(pickle.loads(pickle.dumps(model)), tmp_path / "model")
        loaded = clfast.load(tmp_path / "model")
        tree = getattr(loaded, "estimators_", [loaded])[0]
        results["depth"] = tree.get_depth()
        results["accuracy"] = loaded.score(X, y)
        results["n_lines"] = len(str(tree).splitlines())

    thread = threading.Thread(target=fit_and_round_trip)
    original_stack_size = threading.stack_size(256 << 10)
    try:
        thread.start()
    finally:
        threading.stack_size(original_stack_size)
    thread.join()
    assert results["depth"] >= 2999
    assert results["accuracy"] == 1
    assert results["n_lines"] == 2 * results["depth"]


@pytest.mark.parametrize(
    "array_name",
    ["node_type", "feature", "n_entries", "missing_fraction", "leaf_class", "leaf_probability"],
)
def test_corrupt_tree_arrays_are_rejected(weather, array_name):
    arrays = C45Classifier().fit(*weather).tree_.to_arrays()
    for corrupt_array in (arrays[array_name][1:], arrays[array_name] + 3):
        with pytest.raises(ValueError, match="tree"):
            _core.Tree(3, 2, arrays | {array_name: corrupt_array})
