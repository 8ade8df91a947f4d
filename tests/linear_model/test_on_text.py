"""Convergence on TF-IDF features with default settings. pytest turns any warning into an error."""

import numpy as np
import pytest

from benches.datasets import load_news
from clfast.linear_model import (
    ElasticNet,
    Lasso,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
    SGDClassifier,
)
from clfast.neural_network import MLPClassifier
from clfast.svm import LinearSVC
from clfast.text import TfidfVectorizer
from tests.reference import linear


@pytest.fixture(scope="module", params=[np.float32, np.float64])
def train_test_data(public_data, request):
    """Training and test sets of 1,000 messages each, from four newsgroups."""
    texts, labels = load_news("train")
    y = np.unique(labels, return_inverse=True)[1]
    selected_indices = np.flatnonzero(y % 5 == 0)[:2000]
    X = TfidfVectorizer(dtype=request.param).fit_transform(
        [texts[index] for index in selected_indices]
    )
    return (X[::2], y[selected_indices][::2]), (X[1::2], y[selected_indices][1::2])


@pytest.mark.parametrize(
    ("model", "compute_step"),
    [
        (LogisticRegression(), linear.run_logistic_step),
        (LogisticRegression(C=1e4), linear.run_logistic_step),
        (LogisticRegression(C=30, l1_ratio=1), linear.run_logistic_step),
        (LogisticRegression(C=30, l1_ratio=0.5, class_weight="balanced"), linear.run_logistic_step),
        (LogisticRegressionCV(), linear.run_logistic_step),
        (LinearSVC(), linear.run_svm_step),
        (LinearSVC(C=100), linear.run_svm_step),
        (LinearSVC("l1", C=3), linear.run_svm_step),
        (LinearSVC(loss="hinge"), None),
        (SGDClassifier(solver="adagrad", eta0=0.1, random_state=0), None),
        (SGDClassifier(solver="rmsprop", random_state=0), None),
        (SGDClassifier(solver="adam", random_state=0), None),
        (MLPClassifier(16, solver="lazy_adam", learning_rate_init=0.01, random_state=0), None),
    ],
)
def test_classifiers_converge_and_generalize(train_test_data, model, compute_step):
    train, test = train_test_data
    assert model.fit(*train).score(*test) > 0.85
    assert compute_step is None or linear.compute_violation(compute_step, model, *train) < 1e-4


def test_confident_early_misclassifications_do_not_stall_l1_multinomial_fit(public_data):
    texts, labels = (column[::3] for column in load_news("train"))
    X = TfidfVectorizer(min_df=3).fit_transform(texts)
    assert LogisticRegression(C=10, l1_ratio=1, max_iter=25).fit(X, labels).score(X, labels) > 0.9


@pytest.mark.parametrize("model", [Lasso(1e-3), Lasso(1e-5), ElasticNet(1e-4)])
def test_l1_regressors_satisfy_optimality_conditions(train_test_data, model):
    (X, labels), _ = train_test_data
    y = labels == 0
    assert (
        linear.compute_violation(linear.run_elastic_net_step, model.fit(X, y), X, y)
        < model.alpha / 10
    )


@pytest.mark.parametrize("model", [LinearRegression(), Ridge()])
def test_least_squares_weights_match_dual_solution(train_test_data, model):
    (X, y), _ = train_test_data
    X_float64 = X.astype(np.float64)
    centering = np.eye(len(y)) - 1 / len(y)
    gram = centering @ (X_float64 @ X_float64.T).toarray() @ centering
    gram += getattr(model, "alpha", 0) * np.eye(len(y))
    expected = X_float64.T @ (centering @ np.linalg.lstsq(gram, centering @ y, 1e-10)[0])
    assert np.linalg.norm(model.fit(X, y).coef_ - expected) < 1e-3 * np.linalg.norm(expected)
