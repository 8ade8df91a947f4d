import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import clfast
from benches.datasets import load_uci
from clfast._meta.subestimators import has_capability
from clfast.ensemble import (
    AdaBoostM1Classifier,
    BaggingClassifier,
    DecorateClassifier,
    RandomForestClassifier,
)
from clfast.evaluation import learning_curves
from clfast.linear_model import LogisticRegression
from clfast.naive_bayes import MultinomialNB
from clfast.svm import LinearSVC
from clfast.text import TfidfVectorizer
from clfast.tree import C45Classifier, RuleListClassifier
from tests import synthetic_data

META_ESTIMATORS = [BaggingClassifier, AdaBoostM1Classifier, DecorateClassifier]
ENSEMBLES = [*META_ESTIMATORS, RandomForestClassifier]
BOOTSTRAP_ENSEMBLES = [BaggingClassifier, RandomForestClassifier]


class C45Subclass(C45Classifier):
    """A C4.5 tree that the ensemble kernels must fit through Python callbacks."""


class BaggingSubclass(BaggingClassifier):
    """A user-defined ensemble, which could override `fit`."""


class RecordingClassifier(ClassifierMixin, BaseEstimator):
    """Records its training data, and predicts constant probabilities."""

    def __init__(self, probabilities=(0.6, 0.3, 0.1)):
        self.probabilities = probabilities

    def fit(self, X, y):
        self.X_ = X
        self.y_ = y
        self.classes_ = np.arange(3)
        return self

    def predict_proba(self, X):
        return np.tile(self.probabilities, (X.shape[0], 1))

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


@pytest.mark.parametrize("ensemble_class", META_ESTIMATORS)
@given(dataset=synthetic_data.tables(), is_sparse=st.booleans(), seed=st.integers(0, 99))
def test_rust_trees_match_trees_fitted_through_python(ensemble_class, dataset, is_sparse, seed):
    X, y, weights, n_categories = dataset
    X = sp.csr_array(X) if is_sparse else synthetic_data.to_frame(X, n_categories)
    # The minimum split size depends on the number of classes, so a subsample must not omit one.
    y = y % 2
    rust_model = ensemble_class(C45Classifier(min_weight=1), 3, random_state=seed)
    python_model = ensemble_class(C45Subclass(min_weight=1), 3, random_state=seed)
    actual = rust_model.fit(X, y, weights).predict_proba(X)
    expected = python_model.fit(X, y, weights).predict_proba(X)
    assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        *((ensemble_class(), True) for ensemble_class in ENSEMBLES),
        (C45Classifier(), True),
        (BaggingClassifier(C45Classifier()), True),
        (C45Subclass(), False),
        (BaggingSubclass(), False),
        (BaggingClassifier(C45Subclass()), False),
        (RandomForestClassifier(categorical_features=[0]), False),
        (RuleListClassifier(), False),
    ],
    ids=str,
)
def test_encoded_table_tag_is_set_only_for_builtin_trees(estimator, expected):
    assert has_capability(estimator, "encoded_table") is expected


@pytest.mark.parametrize("ensemble_class", ENSEMBLES)
@pytest.mark.parametrize("container", [np.array, sp.csr_array, pd.DataFrame])
def test_fit_accepts_two_samples(ensemble_class, container):
    X = container(np.array([[0.0, np.nan, 1], [1, np.nan, 1]]))
    model = ensemble_class(random_state=0).fit(X, ["a", "b"])
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    y_single_class = pd.Categorical(["b", "b"], ["a", "b"])
    assert ensemble_class(random_state=0).fit(X, y_single_class).predict(X).tolist() == ["b", "b"]


@pytest.mark.parametrize("ensemble_class", META_ESTIMATORS)
@pytest.mark.parametrize("estimator", [GaussianNB(), KNeighborsClassifier(1), LinearSVC()])
def test_any_classifier_is_accepted_as_base_estimator(ensemble_class, estimator):
    X, codes = synthetic_data.make_blobs(120, 4, 3)
    y = np.array(["c", "a", "b"])[codes]
    model = ensemble_class(estimator, 5, random_state=0).fit(X[:60], y[:60])
    assert model.score(X[60:], y[60:]) > 0.85
    assert not hasattr(estimator, "classes_")
    two_sample_model = ensemble_class(estimator, random_state=0).fit(X[:2], y[:2])
    assert set(two_sample_model.predict(X)) <= {"a", "c"}


@pytest.mark.parametrize("ensemble_class", [BaggingClassifier, AdaBoostM1Classifier])
def test_ensemble_of_text_pipelines_round_trips(ensemble_class, tmp_path):
    texts, labels = synthetic_data.make_topics()
    pipeline = make_pipeline(TfidfVectorizer(), MultinomialNB())
    clfast.save(ensemble_class(pipeline, random_state=0).fit(texts, labels), tmp_path / "model")
    assert clfast.load(tmp_path / "model").predict(["cat purr", "dog"]).tolist() == ["cats", "dogs"]


def test_save_accepts_clfast_members_and_rejects_third_party_members(tmp_path):
    X, y = synthetic_data.make_blobs(3, 4, 2)
    model = BaggingClassifier(LogisticRegression(), max_features=2, random_state=0).fit(X, y)
    clfast.save(model, tmp_path / "model")
    assert_array_equal(clfast.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))
    with pytest.raises(TypeError, match=r"BaggingClassifier's estimator, a sklearn.*GaussianNB"):
        clfast.save(BaggingClassifier(GaussianNB()), tmp_path / "model")


@pytest.mark.parametrize("ensemble_class", META_ESTIMATORS)
def test_base_estimator_error_propagates(ensemble_class):
    with pytest.raises(ValueError, match="alpha is -1"):
        ensemble_class(MultinomialNB(alpha=-1)).fit(*synthetic_data.make_counts())


@pytest.mark.parametrize("ensemble_class", ENSEMBLES)
def test_unlabelled_and_zero_weight_samples_are_ignored(ensemble_class):
    X, y = synthetic_data.make_counts()
    labels = [None] * 10 + y[10:].tolist()
    weights = [False] * 5 + [True] * 5 + [False] * 10 + [True] * 40
    expected = ensemble_class(random_state=0).fit(X[20:], y[20:]).predict_proba(X)
    actual = ensemble_class(random_state=0).fit(X, labels, np.array(weights)).predict_proba(X)
    assert_array_equal(actual, expected)


@pytest.mark.parametrize("ensemble_class", BOOTSTRAP_ENSEMBLES)
def test_samples_are_drawn_in_proportion_to_weight(ensemble_class):
    model = ensemble_class(n_estimators=1, max_samples=40_000, random_state=0)
    model.fit(np.eye(4), [0, None, 1, 1], [1, 9, 2, 5])
    assert_allclose(np.bincount(model.estimators_samples_[0]) / 5000, [1, 0, 2, 5], atol=0.1)


@pytest.mark.parametrize("ensemble_class", BOOTSTRAP_ENSEMBLES)
def test_warm_start_matches_single_fit(ensemble_class):
    X, y = synthetic_data.make_counts()
    model = ensemble_class(n_estimators=3, warm_start=True, random_state=1).fit(X, y)
    expected = ensemble_class(n_estimators=7, random_state=1).fit(X, y).predict_proba(X)
    assert_array_equal(model.set_params(n_estimators=7).fit(X, y).predict_proba(X), expected)
    with pytest.raises(ValueError, match="must not change, but n_features changed from 37 to 36"):
        model.set_params(n_estimators=9).fit(X[:, 1:], y)
    with pytest.raises(ValueError, match="oob_score requires the same labelled samples"):
        model.set_params(oob_score=True, max_samples=5).fit(X, y)


@pytest.mark.parametrize("ensemble_class", BOOTSTRAP_ENSEMBLES)
def test_oob_prediction_averages_members_that_exclude_the_sample(ensemble_class):
    X, y = synthetic_data.make_counts()
    model = ensemble_class(n_estimators=30, oob_score=True, random_state=0).fit(X, y)
    oob_mask = np.array([~np.isin(np.arange(60), indices) for indices in model.estimators_samples_])
    probabilities = np.array([member.predict_proba(X) for member in model.estimators_])
    expected = (probabilities * oob_mask[..., None]).sum(axis=0) / oob_mask.sum(axis=0)[:, None]
    assert_allclose(model.oob_decision_function_, expected)
    assert model.oob_score_ == np.mean(model.oob_decision_function_.round(9).argmax(axis=1) == y)


def test_artificial_samples_follow_feature_marginals_and_inverse_class_probabilities():
    color = pd.Categorical(["red"] * 5 + [None], ["red", "blue", "green"])
    X = pd.DataFrame(
        {"color": color, "size": [1, 2, 3, 4, 5, np.nan], "constant": 7, "missing": np.nan}
    )
    model = DecorateClassifier(RecordingClassifier(), 2, artificial_size=1000, random_state=0)
    member = model.fit(X, [0, 1, 2] * 2).estimators_[1]
    X_artificial = member.X_[6:]
    y_artificial = member.y_[6:]
    colors = X_artificial["color"]
    sizes = X_artificial["size"]
    assert colors.dtype == color.dtype
    assert_allclose(colors.value_counts(sort=False) / 6000, [6 / 8, 1 / 8, 1 / 8], atol=0.02)
    assert_allclose([sizes.mean(), sizes.var()], [3, 2.5], rtol=0.05)
    assert abs((abs(sizes - 3) < 2.5**0.5).mean() - 0.683) < 0.02
    assert (X_artificial["constant"] == 7).all()
    assert X_artificial.notna().all(axis=None)
    assert_allclose(np.bincount(y_artificial) / 6000, [1 / 9, 2 / 9, 6 / 9], atol=0.02)


def test_artificial_samples_preserve_column_density():
    X = sp.csr_array([[1, 0, 2, 0], [1, 0, 0, 0], [1, 0, 3, 0], [1, 0, 0, 5]])
    model = DecorateClassifier(RecordingClassifier(), 2, artificial_size=1000, random_state=0)
    X_artificial = model.fit(X, [0, 1, 2, 0]).estimators_[1].X_[4:]
    assert_allclose(np.bincount(X_artificial.indices) / 4000, [1, 0, 0.5, 0.25], atol=0.03)
    assert set(X_artificial[:, [2]].data) == {2, 3}


def test_artificial_categories_are_generated_before_pipeline_encoding():
    X = pd.DataFrame({"color": ["red", "blue"] * 5, "size": np.arange(10)})
    y = [0, 1] * 5
    encoder = make_column_transformer((OneHotEncoder(), ["color"]), remainder="passthrough")
    model = DecorateClassifier(make_pipeline(encoder, LogisticRegression()), 4, random_state=0)
    assert model.fit(X, y).score(X, y) == 1
    assert len(model.estimators_) == 4


@pytest.mark.parametrize(
    ("dataset_name", "sizes", "min_accuracy"),
    [("breast-w", [6], 0.89), ("labor", [5, 10, 26, 1.0], 0.65)],
)
def test_decorate_is_most_accurate_on_small_training_sets(
    public_data, dataset_name, sizes, min_accuracy
):
    methods = {
        "bagging": BaggingClassifier(n_estimators=15),
        "adaboost": AdaBoostM1Classifier(n_estimators=15),
        "decorate": DecorateClassifier(n_estimators=15),
        "c45": C45Classifier(),
    }
    curves = learning_curves(methods, *load_uci(dataset_name), sizes=sizes, n_repeats=10)
    means = np.array([curves.mean(method) for method in methods])
    assert (means.argmax(axis=0) == list(methods).index("decorate")).all()
    assert curves.mean("decorate").min() >= min_accuracy
