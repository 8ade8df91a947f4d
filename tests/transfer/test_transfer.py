import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import clfast
from benches.text_sets import load_broad_topics, load_text_dataset
from clfast import TextClassifier
from clfast.linear_model import LogisticRegression, Ridge
from clfast.naive_bayes import ComplementNB, MultinomialNB
from clfast.semi_supervised import EMNaiveBayes
from clfast.text import TfidfVectorizer
from clfast.transfer import CorpusMixing, MultitaskClassifier, SourcePrior
from tests.reference.transfer import compute_residuals
from tests.synthetic_data import (
    make_counts,
    make_noisy_topics,
    make_regression,
    make_topics,
    matrices,
)


def test_mixing_repeats_samples_for_estimator_without_sample_weight():
    model = CorpusMixing(KNeighborsClassifier(7)).fit([[0.0]], ["new"], [[0.1]] * 9, ["old"] * 9)
    assert_allclose(model.predict_proba([[0]]), [[5 / 7, 2 / 7]])


def test_mixing_accepts_texts_regressors_and_unlabelled_samples():
    texts, labels = make_topics(90)
    pipeline = make_pipeline(TfidfVectorizer(), MultinomialNB())
    model = CorpusMixing(pipeline).fit(texts[:3], [labels[0], None, None], texts[3:], labels[3:])
    assert model.estimator_[-1].class_count_.tolist() == [34, 29, 29]
    X, y = make_regression(200, 5)
    assert CorpusMixing(Ridge(1e-6), "auto").fit(X[:9], y[:9], X[9:], y[9:]).score(X, y) > 0.999
    X, y = make_counts(90)
    model = CorpusMixing(EMNaiveBayes()).fit(X[:60], np.full(60, -1), X[60:], y[60:])
    assert model.classes_.tolist() == [0, 1, 2]


def test_auto_target_weight_is_maximal_for_mislabelled_source():
    X, y = make_counts(330)
    model = CorpusMixing(target_weight="auto").fit(X[:30], y[:30], X[30:], (y[30:] + 1) % 3)
    assert model.target_weight_ == 100


def test_incompatible_source_is_rejected():
    X, y = make_counts()
    with pytest.raises(ValueError, match=r"X_source has the shape .* the same features"):
        CorpusMixing().fit(X, y, X[:, 1:], y)
    with pytest.raises(ValueError, match="y_source has length 59"):
        CorpusMixing().fit(X, y, X, y[1:])
    with pytest.raises(ValueError, match=r"source is MultinomialNB.*; it must be None or a fitted"):
        SourcePrior(MultinomialNB()).fit(X, y)
    source = MultinomialNB().fit(pd.DataFrame(X).add_prefix("a"), y)
    with pytest.raises(ValueError, match="feature names"):
        SourcePrior(source).fit(pd.DataFrame(X).add_prefix("b"), y)


@pytest.mark.parametrize("model_class", [MultinomialNB, ComplementNB])
def test_naive_bayes_prior_equals_corpus_mixing(model_class):
    X, y = make_counts(90, n_classes=4)
    is_source = (y != 1) & (np.arange(90) > 20)
    is_target = (y != 3) & (np.arange(90) <= 20)
    source = model_class().fit(X[is_source], y[is_source])
    actual = SourcePrior(source).fit(X[is_target], y[is_target])
    expected = CorpusMixing(model_class())
    expected.fit(X[is_target], y[is_target], X[is_source], y[is_source])
    assert_allclose(actual.predict_proba(X), expected.predict_proba(X))


@given(case=matrices(weighted=False))
def test_logistic_penalty_is_centered_on_source_weights(case, simd_level):
    X, y, _ = case
    source = LogisticRegression(C=3).fit(X, y[::-1])
    model = SourcePrior(source, 2).fit(X, y).estimator_
    assert_allclose(model.coef_ - source.coef_, 6 * compute_residuals(model, X, y).T @ X, atol=3e-3)
    assert_allclose(model.intercept_, source.intercept_, atol=1e-12)


@pytest.mark.parametrize(
    "estimator",
    [
        TextClassifier(random_state=0),
        make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)),
        make_pipeline(TfidfVectorizer(), MultinomialNB()),
    ],
)
def test_prior_adds_class_to_loaded_source_and_retains_its_classes(estimator, tmp_path):
    texts, labels = make_topics(300)
    source_labels = [label if label != "dogs" else None for label in labels]
    clfast.save(clone(estimator).fit(texts, source_labels), tmp_path / "source")
    source = clfast.load(tmp_path / "source")
    original_probabilities = source.predict_proba(texts)
    clfast.save(SourcePrior(source).fit(texts[1:60:3], labels[1:60:3]), tmp_path / "target")
    assert clfast.load(tmp_path / "target").score(texts, labels) > 0.9
    assert_array_equal(source.predict_proba(texts), original_probabilities)


def test_grid_search_uses_fitted_source_without_modifying_it():
    X, y = make_counts(200)
    source = LogisticRegression().fit(X[30:], y[30:])
    original_pickle = pickle.dumps(source)
    grid = {"target_weight": [1, 5], "source__C": [0.1, 2]}
    assert GridSearchCV(SourcePrior(source), grid, cv=2).fit(X[:30], y[:30]).best_score_ > 0.9
    assert pickle.dumps(source) == original_pickle


def test_text_source_improves_accuracy_and_mislabelled_source_is_ignored():
    texts, labels = make_noisy_topics(900)
    test_data = make_noisy_topics(900, seed=1)
    source = TextClassifier(random_state=0).fit(texts[300:], labels[300:])
    baseline = clone(source).fit(texts[:15], labels[:15]).score(*test_data)
    assert SourcePrior(source).fit(texts[:15], labels[:15]).score(*test_data) > baseline + 0.15
    source.fit(texts[300:], labels[299:-1])
    baseline = clone(source).fit(texts[:300], labels[:300]).score(*test_data)
    assert SourcePrior(source).fit(texts[:300], labels[:300]).score(*test_data) > baseline - 0.02


def test_source_training_samples_do_not_inflate_accuracy_estimate(tmp_path):
    texts, _ = make_noisy_topics(400)
    labels = np.random.default_rng(0).integers(3, size=400)
    source = TextClassifier(class_shares={0: 9, 1: 1, 2: 1}, random_state=0)
    clfast.save(source.fit(texts[:300], labels[:300]), tmp_path / "source")
    model = SourcePrior(clfast.load(tmp_path / "source")).fit(texts, labels).estimator_
    assert model.estimate_.high < 0.6
    assert model.class_shares_[0] < 0.5


def test_shared_weights_improve_fitted_tasks_and_a_new_task(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 30))
    task = np.arange(4000) % 5
    shared_weights = rng.normal(size=30)
    task_weights = shared_weights + 0.6 * rng.normal(size=(5, 30))
    y = (X * task_weights[task]).sum(axis=1) > 0
    is_fitted_task = task < 4
    is_train = (np.arange(4000) < 200) & is_fitted_task
    model = MultitaskClassifier().fit(X[is_train], y[is_train], task[is_train])
    clfast.save(model, tmp_path / "model")
    model = clfast.load(tmp_path / "model")

    baseline = LogisticRegression().fit(X[:200:5], y[:200:5]).score(X[task == 0], y[task == 0])
    assert model.score(X[task == 0], y[task == 0], task=0) > baseline
    shared_score = model.score(X[is_fitted_task], y[is_fitted_task])
    task_score = model.score(X[is_fitted_task], y[is_fitted_task], task=task[is_fitted_task])
    assert task_score > shared_score

    X_new = X[task == 4]
    y_new = y[task == 4]
    baseline = LogisticRegression().fit(X_new[:10], y_new[:10]).score(X_new, y_new)
    assert SourcePrior(model).fit(X_new[:10], y_new[:10]).score(X_new, y_new) > baseline + 0.1
    with pytest.raises(ValueError, match="task contains 4, which is not in tasks_"):
        model.predict(X, 4)


def test_related_newsgroups_improve_accuracy_with_four_labels(public_data):
    source_data = load_broad_topics("source")
    target_data = load_broad_topics("target")
    labels = target_data.sample_labels(4, 100)
    test_data = target_data.test_texts, target_data.test_labels
    source = TextClassifier(random_state=0).fit(source_data.texts, source_data.labels)
    target_only = clone(source).fit(target_data.texts, labels)
    baseline = max(source.score(*test_data), target_only.score(*test_data))
    assert SourcePrior(source).fit(target_data.texts, labels).score(*test_data) > baseline + 0.02


def test_single_class_update_preserves_overall_accuracy(public_data):
    dataset = load_text_dataset("20 Newsgroups")
    source = TextClassifier(calibrate=False, random_state=0)
    source.fit(dataset.texts[::4], dataset.labels[::4])
    single_class = dataset.map_classes({"sci.space": "sci.space"})
    test_data = dataset.test_texts, dataset.test_labels
    model = SourcePrior(source).fit(single_class.texts[:100], single_class.labels[:100])
    assert model.score(*test_data) > source.score(*test_data) - 0.02
