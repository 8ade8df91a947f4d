import csv
from dataclasses import astuple, dataclass, replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.semi_supervised import LabelSpreading

from clfast import TextClassifier
from clfast.ensemble import DecorateClassifier
from clfast.evaluation import (
    Active,
    Curves,
    SemiSupervised,
    compare,
    data_utilization,
    learning_curves,
)
from clfast.linear_model import LogisticRegression
from clfast.naive_bayes import MultinomialNB
from clfast.text import TfidfVectorizer
from tests import synthetic_data


@dataclass
class RecordedFold:
    """The indices of the samples that one `fit` and `predict` received."""

    labelled: set
    unlabelled: set
    test: set


def test_all_methods_share_folds_and_never_train_on_test_samples():
    records = {"passive": [], "semi_supervised": [], "active": []}

    class RecordingClassifier(BaseEstimator):
        """Appends to `records[name]`. The only feature is the sample's index."""

        def __init__(self, name):
            self.name = name

        def fit(self, X, y):
            indices = X[:, 0]
            self.labelled_ = {
                index for index, label in zip(indices, y, strict=True) if label is not None
            }
            self.unlabelled_ = set(indices) - self.labelled_
            return self

        def predict(self, X):
            records[self.name].append(RecordedFold(self.labelled_, self.unlabelled_, set(X[:, 0])))
            return X[:, 0] % 2

    X = np.arange(60)[:, None]
    y = [index % 2 for index in range(40)] + [None] * 20
    methods = {
        "passive": RecordingClassifier("passive"),
        "semi_supervised": SemiSupervised(RecordingClassifier("semi_supervised")),
        "active": Active(RecordingClassifier("active"), "random"),
    }
    curves = learning_curves(methods, X, y, sizes=[1.0, 12, 0.6], n_folds=4, n_jobs=1)
    assert curves.sizes.tolist() == [12, 18, 30]
    assert all((curves[name] == 1).all() and curves[name].shape == (8, 3) for name in methods)
    assert len(records["passive"]) == 8 * 3
    for call_index, fold_records in enumerate(zip(*records.values(), strict=True)):
        passive, semi_supervised, active = fold_records
        size_index = call_index // 8
        assert passive.test == semi_supervised.test == active.test < set(range(40))
        assert passive.labelled == semi_supervised.labelled
        assert len(passive.labelled) == len(active.labelled) == curves.sizes[size_index]
        assert (passive.labelled == active.labelled) == (size_index != 1)
        assert semi_supervised.unlabelled == set(range(60)) - passive.labelled - passive.test
        assert not passive.unlabelled | active.unlabelled
        assert not (passive.labelled | active.labelled) & passive.test
        assert active.labelled < set(range(40))


@pytest.mark.parametrize(("marker", "options"), [(None, {}), (-1, {"unlabelled": -1})])
@pytest.mark.slow
def test_unlabelled_samples_are_not_scored(marker, options):
    X, y = synthetic_data.make_blobs(1000, 5, 2, cluster_std=0.1)
    methods = {
        "passive": LogisticRegression(),
        "semi_supervised": LabelSpreading(),
        "wrapped": SemiSupervised(make_pipeline(LabelSpreading())),
        "active": Active(),
    }
    curves = learning_curves(methods, X, [*y[:20], *[marker] * 980], sizes=[10, 1.0], **options)
    assert min(curves.mean(name)[-1] for name in methods) > 0.97


def test_semi_supervised_text_classifier_outperforms_naive_bayes():
    methods = {
        "naive_bayes": make_pipeline(TfidfVectorizer(), MultinomialNB()),
        "semi_supervised": TextClassifier(),
    }
    texts, labels = synthetic_data.make_topics(150)
    curves = learning_curves(methods, texts, labels, sizes=[1, 8], n_folds=5, n_repeats=1)
    assert_allclose(curves.mean("semi_supervised")[0], 1 / 3)
    assert curves.mean("semi_supervised")[1] > curves.mean("naive_bayes")[1] + 0.05


def test_scores_are_independent_of_n_jobs_cache_and_stop_at(tmp_path, monkeypatch):
    methods = {"passive": DecorateClassifier(n_estimators=3), "active": Active(None, "bagging")}

    def compute_curves(**options):
        X, y = synthetic_data.make_blobs(60, 3, 2, cluster_std=0.8)
        return learning_curves(methods, X, y, n_folds=3, n_repeats=1, **options)

    expected = compute_curves(n_jobs=1)
    target = expected.mean("active")[3]
    stopped = compute_curves(stop_at=target, cache=tmp_path)
    assert_array_equal(stopped["active"], expected["active"][:, : stopped["active"].shape[1]])
    assert (stopped.mean("active") >= target).tolist()[-2:] in ([True], [False, True])
    compute_curves(cache=tmp_path)
    # A cache miss would now raise.
    monkeypatch.setattr(DecorateClassifier, "fit", None)
    for name in methods:
        assert_array_equal(compute_curves(cache=tmp_path)[name], expected[name])


@pytest.mark.parametrize("dtype", ["category", "str"])
def test_encoding_frame_once_does_not_change_scores(dtype):
    X, y = synthetic_data.make_blobs(60, 3, 2, cluster_std=0.8)
    frame = synthetic_data.to_frame(np.where([0, 1, 0], X > 0, X), [0, 2, 0])
    frame["name"] = pd.Series([f"n{index // 3}" for index in range(60)], dtype=dtype)
    estimator = DecorateClassifier()
    # A pipeline always receives the original frame.
    methods = {
        "passive": estimator,
        "passive_pipeline": make_pipeline(estimator),
        "active": Active(estimator),
        "active_pipeline": Active(make_pipeline(estimator)),
    }
    curves = learning_curves(methods, frame, y, sizes=[1, 8, 20], n_folds=3, n_repeats=1)
    assert_array_equal(curves["passive"], curves["passive_pipeline"])
    assert_array_equal(curves["active"], curves["active_pipeline"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": [55]}, "sizes contains 55, but a training fold has at most 54"),
        ({"sizes": [1.5]}, "sizes is"),
        ({"sizes": [0.5, 1]}, "write 1.0 for all"),
        ({"metric": lambda *_: 0, "cache": "unused"}, "metric to be picklable"),
        ({"n_folds": 61}, "60 samples have a label, but 61 folds require at least 61"),
        ({"metric": "auc"}, "metric is 'auc'"),
        ({"methods": {"a": LogisticRegression}}, r"methods\['a'\] is"),
        ({"methods": [LogisticRegression()]}, "a dict of classifiers"),
    ],
)
def test_invalid_arguments_are_rejected(options, message):
    X, y = synthetic_data.make_counts()
    with pytest.raises(ValueError, match=message):
        learning_curves(**{"methods": {"a": LogisticRegression()}, "X": X, "y": y} | options)


@pytest.fixture
def curves():
    """Two curves. The name "=$new" must be escaped in CSV files."""
    old_scores = np.tile([0.5, 0.7, 0.8, 0.9, 0.9], (20, 1))
    noise = np.random.default_rng(0).normal(size=(20, 5)) * [0.01, 0.01, 0.01, 0.05, 0]
    new_scores = old_scores + noise - noise.mean(axis=0) + [-0.1, 0.2, 0.15, 0.03, 0]
    sizes = np.array([10.0, 20, 40, 80, 100])
    return Curves(sizes, {"old": old_scores, "=$new": new_scores}, "accuracy", 10)


def test_paired_t_test_applies_nadeau_bengio_correction(curves):
    comparison = compare(curves, "=$new", "old")
    differences = (curves["=$new"] - curves["old"])[:, :4]
    variances = (1 / 20 + 1 / 9) * differences.var(axis=0, ddof=1)
    t_statistics = differences.mean(axis=0) / np.sqrt(variances)
    assert_allclose(comparison.p_values[0], [*(2 * stats.t.sf(abs(t_statistics), 19)), 1])
    assert stats.ttest_1samp(differences[:, 3], 0).pvalue < 0.05
    assert (comparison.wins, comparison.draws, comparison.losses) == (2, 2, 1)
    assert compare([curves] * 3, "old", "=$new").by_size[:3] == [(3, 0, 0), (0, 0, 3), (0, 0, 3)]


def test_compare_requires_matching_sizes():
    def compute_curve_sets(sizes):
        methods = {"a": LogisticRegression()}
        datasets = [synthetic_data.make_blobs(n_samples, 2, 2) for n_samples in (60, 300)]
        return [learning_curves(methods, X, y, sizes=sizes, n_folds=2) for X, y in datasets]

    assert compare(compute_curve_sets([0.01, 0.02, 0.5]), "a", "a").draws == 6
    with pytest.raises(ValueError, match="curves have different sizes"):
        compare(compute_curve_sets([20, 0.5]), "a", "a")


def test_data_utilization(curves):
    with pytest.raises(ValueError, match="stopped after 2 of 5 sizes"):
        data_utilization(replace(curves, scores={"old": curves["old"][:, :2]}), "old", "old")
    assert_allclose(astuple(data_utilization(curves, "=$new", "old")), [0.9, 20, 80, 0.25, 0.75])
    assert data_utilization(curves, "old", "=$new", target=0.95).ratio is None
    with pytest.raises(ValueError, match="method is 'other'; it must be one of"):
        data_utilization(curves, "other", "old")


def test_to_csv_writes_means_and_escapes_formulas(curves, tmp_path):
    curves.to_csv(tmp_path / "curves.csv")
    rows = list(csv.reader((tmp_path / "curves.csv").read_text().splitlines()))
    assert rows[:2] == [
        ["method", "labels", "accuracy", "standard_error"],
        ["old", "10.0", "0.5", "0.0"],
    ]
    assert rows[6][:3] == ["'=$new", "10.0", "0.4"]


def test_plot_draws_means_and_error_bands(curves, tmp_path):
    axes = curves.plot(tmp_path / "curves.pdf")
    assert (tmp_path / "curves.pdf").read_bytes().startswith(b"%PDF")
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["old", "=$new"]
    assert_allclose(axes.lines[1].get_ydata(), 100 * curves.mean("=$new"))
    band = axes.collections[1].get_paths()[0].vertices[:, 1]
    assert_allclose(band.min(), 40 - 100 * curves.standard_error("=$new")[0])
