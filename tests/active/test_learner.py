import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.semi_supervised import LabelSpreading

from clfast import TextClassifier
from clfast.active import (
    ActiveDECORATE,
    ActiveLearner,
    QueryByBagging,
    QueryByBoosting,
    QueryByCommittee,
    QueryGeneration,
    SimulatedOracle,
    Strategy,
    UncertaintySampling,
)
from clfast.ensemble import AdaBoostM1Classifier, BaggingClassifier, DecorateClassifier
from clfast.linear_model import LogisticRegression
from clfast.svm import LinearSVC
from clfast.text import TfidfVectorizer
from tests import synthetic_data

parametrize_strategies = pytest.mark.parametrize(
    "strategy", ["random", "uncertainty", "bagging", "boosting", "decorate"]
)


def to_table(X):
    return pd.DataFrame(X).add_prefix("x").assign(kind=pd.Categorical(["same"] * len(X)))


parametrize_containers = pytest.mark.parametrize("container", [np.asarray, sp.csr_array, to_table])


def compute_margins(probabilities):
    return np.diff(np.sort(probabilities)[:, -2:])[:, 0]


@parametrize_containers
@pytest.mark.parametrize("seed", range(5))
def test_queries_are_diverse_before_two_classes(container, seed):
    X, y = synthetic_data.make_blobs(300, 10, 5, cluster_std=0.05)
    learner = ActiveLearner(container(X), random_state=seed)
    assert sorted(y[learner.query(5)]) == [0, 1, 2, 3, 4]
    learner.teach([0, 5], ["only", "only"])
    assert sorted(y[learner.query(4)]) == [1, 2, 3, 4]
    assert learner.predict(container(X[:2])).tolist() == ["only", "only"]


@parametrize_strategies
def test_new_class_can_be_added_later(strategy):
    X, y = synthetic_data.make_blobs(90, 4, 3, cluster_std=0.1)
    learner = ActiveLearner(X, strategy=strategy, y=[None, None, ""] * 30, random_state=0)
    for rows in np.flatnonzero(y < 2)[:16].reshape(4, 4):
        learner.teach(rows, y[rows]).query(2)
    learner.teach(np.flatnonzero(y == 2)[:8], [2] * 8)
    assert learner.classes_.tolist() == [0, 1, 2]
    assert sum(label is not None for label in learner.labels_) == 24
    assert learner.score(X, y) > 0.9


@parametrize_strategies
@parametrize_containers
@pytest.mark.parametrize("n_labelled", [0, 6])
def test_batch_has_no_duplicates(strategy, container, n_labelled):
    X = np.array([-3, 3, -4, 4, -5, 5, *[0.0, -0.0] * 5, -6, 6, -7, 7, 3])[:, None]
    learner = ActiveLearner(container(X), strategy=strategy, random_state=0)
    learner.teach(np.arange(n_labelled), X[:n_labelled, 0] > 0)
    assert len(set(X[learner.query(5), 0])) == 5
    if n_labelled:
        # A duplicate of a labelled sample is ranked last.
        assert learner.query(100).tolist()[5:] == [20]


@pytest.mark.parametrize(
    ("measure", "compute_scores"),
    [
        ("margin", lambda p: -compute_margins(p)),
        ("entropy", lambda p: entropy(p, axis=1)),
        ("least_confident", lambda p: -p.max(axis=1)),
    ],
)
def test_uncertainty(measure, compute_scores):
    X, y = synthetic_data.make_blobs(80, 3, 4, cluster_std=1)
    learner = ActiveLearner(X, LogisticRegression(), UncertaintySampling(measure))
    expected = 12 + np.argsort(
        -compute_scores(LogisticRegression().fit(X[:12], y[:12]).predict_proba(X[12:]))
    )
    assert_array_equal(learner.teach(range(12), y[:12]).query(9), expected[:9])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_margin_accepts_decision_function(n_classes):
    X, y = synthetic_data.make_blobs(80, 3, n_classes, cluster_std=1)
    learner = ActiveLearner(X, LinearSVC()).teach(range(12), y[:12])
    scores = learner.model_.decision_function(X[12:])
    assert (
        learner.query()[0]
        == 12 + (abs(scores) if n_classes == 2 else compute_margins(scores)).argmin()
    )


@pytest.mark.parametrize(
    ("strategy_class", "estimator", "committee"),
    [
        (QueryByBagging, None, BaggingClassifier),
        (QueryByBagging, LogisticRegression(), BaggingClassifier),
        (ActiveDECORATE, None, DecorateClassifier),
        (QueryByBoosting, None, AdaBoostM1Classifier),
        (QueryByCommittee, *[sklearn.ensemble.RandomForestClassifier(15, max_depth=2)] * 2),
    ],
)
def test_disagreement(strategy_class, estimator, committee):
    X, y = synthetic_data.make_blobs(80, 3, 3, cluster_std=1.3)
    model = ActiveLearner(X, estimator, strategy_class(), y=y, random_state=0).model_
    assert type(model) in (committee, type(committee))
    member_probabilities = np.array([member.predict_proba(X) for member in model.estimators_])
    weights = None
    if strategy_class is QueryByBoosting:
        member_probabilities = np.eye(3)[member_probabilities.argmax(axis=2)]
        weights = model.estimator_weights_
    mean = np.average(member_probabilities, axis=0, weights=weights)
    divergence = entropy(mean, axis=1) - entropy(member_probabilities, axis=2).mean(axis=0)
    assert_allclose(strategy_class().worth(model, X), -compute_margins(mean), atol=1e-12)
    assert_allclose(strategy_class("jensen_shannon").worth(model, X), divergence, atol=1e-12)


@parametrize_containers
def test_generated_queries_are_new_and_have_high_disagreement(container):
    X, y = synthetic_data.make_blobs(100, 2, 2, seed=4)
    pool = container(X)
    oracle = SimulatedOracle(container(X), y)
    learner = ActiveLearner(pool, strategy=QueryGeneration(), random_state=0).run(oracle, 12, 3)
    rows = learner.query(4)
    assert (type(rows), rows.shape) == (type(pool), (4, pool.shape[1]))
    assert (
        compute_margins(learner.predict_proba(rows)).max()
        < compute_margins(learner.predict_proba(pool)).mean()
    )
    assert oracle.n_queries_ == 12
    assert learner.teach(rows, oracle(rows)).score(pool, y) > 0.9


def test_active_selection_outperforms_random_sampling():
    X = np.random.default_rng(0).normal(size=(1000, 5))
    means = {}
    y = X.sum(axis=1) > 0
    for strategy in ("random", "uncertainty"):
        runs = [
            ActiveLearner(X, LogisticRegression(C=99), strategy, random_state=s) for s in range(5)
        ]
        means[strategy] = np.mean(
            [run.run(SimulatedOracle(X, y), 30, 2).score(X, y) for run in runs]
        )
    assert means["uncertainty"] > means["random"] + 0.03


@pytest.mark.parametrize(
    ("estimator", "strategy"),
    [
        (None, "uncertainty"),
        (TextClassifier(), "uncertainty"),
        (LogisticRegression(), "decorate"),
        (BaggingClassifier(make_pipeline(TfidfVectorizer(), LogisticRegression())), "committee"),
    ],
)
def test_text_pool(estimator, strategy):
    texts, labels = synthetic_data.make_topics(90)
    learner = ActiveLearner(texts, estimator, strategy, random_state=0)
    assert learner.run(SimulatedOracle(texts, labels), 21, 3).score(texts, labels) > 0.85


def test_semi_supervised_estimator_receives_full_pool():
    X, y = synthetic_data.make_blobs(60, 4, 3, cluster_std=0.1)
    learner = ActiveLearner(X, LabelSpreading()).teach([0, 1, 2], ["x", "y", "z"])
    assert learner.score(X, np.array(["x", "y", "z"])[y]) == 1
    assert len(learner.query(2)) == 2


def test_skipping_relabelling_and_pool_exhaustion():
    learner = ActiveLearner(np.arange(5.0)[:, None], random_state=0)
    with pytest.raises(NotFittedError):
        learner.predict([[0]])
    learner.teach([0, 1, 2], ["a", None, "a"]).teach(2, "b")
    assert learner.labels_.tolist() == ["a", None, "b", None, None]
    assert sorted(learner.query(9)) == [3, 4]
    assert len(learner.run(lambda rows: ["b"] * len(rows), 99).query(3)) == 0


def test_seeded_run_is_reproducible_after_pickling():
    X, y = synthetic_data.make_blobs(60, 4, 3, cluster_std=1)
    first, second = (ActiveLearner(X, None, "decorate", random_state=3) for _ in range(2))
    first.run(SimulatedOracle(X, y), 12, 2)
    second = pickle.loads(pickle.dumps(second.run(SimulatedOracle(X, y), 6, 2)))
    assert_array_equal(second.run(SimulatedOracle(X, y), 6, 2).labels_, first.labels_)


def test_custom_strategy():
    @dataclass(frozen=True)
    class Largest(Strategy):
        def worth(self, model, rows):
            return rows[:, 0]

    learner = ActiveLearner(np.arange(9.0)[:, None], strategy=Largest()).teach([0, 8], [0, 1])
    assert learner.query(2).tolist() == [7, 6]


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        ([9], ["a"], "positions from 0 to 3"),
        ([-1], ["a"], "positions from 0 to 3"),
        ([True, False], ["a", "b"], "positions"),
        ([1, 2], ["a"], "has length 1"),
        ([1], [7], "mixes strings"),
        ([[1.0, 2.0]], ["a"], "its form and its columns"),
    ],
)
def test_invalid_teach_leaves_state_unchanged(rows, labels, message):
    learner = ActiveLearner(np.eye(4)).teach([0], ["a"])
    with pytest.raises(ValueError, match=message):
        learner.teach(rows, labels)
    assert learner.labels_.tolist() == ["a", None, None, None]
    assert len(learner.query(9)) == 3


def test_oracle_noise_rate():
    y = np.arange(3000) % 3
    answers = SimulatedOracle(y[:, None], y, noise=0.2)(np.arange(3000))
    assert (answers != y).mean() == pytest.approx(0.2, abs=0.03)


@parametrize_containers
def test_large_pool_with_few_distinct_samples(container):
    X, y = synthetic_data.make_blobs(30_000, 5, 3, cluster_std=0)
    assert sorted(y[ActiveLearner(container(X)).query(5)]) == [0, 1, 2]


def test_minus_one_on_most_rows_is_ambiguous():
    X = np.arange(9.0)[:, None]
    y = [0, 1, *[-1] * 7]
    assert len(ActiveLearner(X, y=y, unlabelled=-1).query(9)) == 7
    assert ActiveLearner(X, y=y, unlabelled=None).classes_.tolist() == [-1, 0, 1]
    with pytest.raises(ValueError, match="pass unlabelled=-1"):
        ActiveLearner(X, y=y)


def test_generated_values_are_in_range():
    days = pd.date_range("2020", periods=40, tz="Europe/Paris")
    pool = pd.DataFrame(
        {"count": np.arange(40) % 5, "day": days, "wait": days - days[0], "no": None}
    )
    learner = ActiveLearner(pool, strategy="generation", y=[0, 0, 0, 1, 1] * 8, random_state=0)
    rows = learner.teach(learner.query(2), [0, 1]).query(30)
    assert set(rows["count"]) <= {0, 1, 2, 3, 4}
    assert rows["day"].between(days[0], days[-1]).all()
