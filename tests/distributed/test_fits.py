"""A fit on a cluster equals the in-memory fit."""

import os
from itertools import count, pairwise

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

import clfast
from clfast.cluster import KMeans
from clfast.decomposition import PCA
from clfast.distributed import _pca, _shards, fit, predict, transform
from clfast.linear_model import LogisticRegression
from clfast.semi_supervised import EMNaiveBayes
from clfast.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from tests.synthetic_data import make_blobs, make_counts, make_noisy_topics, make_topics

pytestmark = pytest.mark.slow

X, Y = make_counts(300, 24, 4)
PARTIAL_LABELS = np.where(np.arange(300) % 7 < 2, Y, -1)
#: Uneven partitions, including an empty one and a single row, and more than `_FAN_IN`.
BOUNDARIES = [0, 40, 40, 41, 90, 100, 130, 170, 200, 240, 280, 300]
ATTRIBUTES = {
    KMeans: "cluster_centers_ labels_ inertia_ n_iter_",
    PCA: "components_ explained_variance_ explained_variance_ratio_ mean_ noise_variance_",
    LogisticRegression: "coef_ intercept_ classes_ n_iter_",
    EMNaiveBayes: "feature_log_prob_ component_log_prior_ objective_curve_ transduction_ "
    "unlabelled_weight_",
}
ESTIMATORS = [
    (KMeans(5, init=X[:5]), None),
    (PCA(5), None),
    (LogisticRegression(C=10), Y),
    (EMNaiveBayes(tol=1e-6), PARTIAL_LABELS),
]


def to_partitions(rows, boundaries=BOUNDARIES):
    return [dask.delayed(rows[a:b], traverse=False) for a, b in pairwise(boundaries)]


def assert_same(actual, expected, tolerance=1e-8):
    for name in ATTRIBUTES[type(expected)].split():
        actual_value = getattr(actual, name)
        expected_value = getattr(expected, name)
        assert np.asarray(actual_value).dtype == np.asarray(expected_value).dtype
        assert_allclose(actual_value, expected_value, tolerance, tolerance, err_msg=name)


@pytest.fixture
def _synchronous_scheduler():
    """Use the synchronous scheduler, since each pass on a cluster is far slower."""
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.usefixtures("_synchronous_scheduler")
@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        *ESTIMATORS,
        (KMeans(6, random_state=1), None),
        (KMeans(4, init="random", n_init=3, random_state=1, tol=0.01), None),
        (KMeans(5, init=np.vstack([X[:3], X[:2] + 50]), max_iter=4), None),
        (PCA(), None),
        (PCA(0.7, whiten=True), None),
        (LogisticRegression(), Y > 1),
        (LogisticRegression(fit_intercept=False, class_weight={0: 3.0}), Y),
        (LogisticRegression(class_weight="balanced"), np.where(np.arange(300) < 95, np.nan, Y)),
        (EMNaiveBayes(n_components=3, random_state=0, document_length=None), PARTIAL_LABELS),
        (EMNaiveBayes(unlabelled_weight="auto"), PARTIAL_LABELS),
    ],
    ids=lambda value: repr(value)[:40] if hasattr(value, "fit") else "",
)
def test_equals_in_memory_fit(model, y, container):
    labels = None if y is None else to_partitions(y, [0, 7, 250, 300])
    assert_same(
        fit(clone(model), to_partitions(container(X)), labels), clone(model).fit(container(X), y)
    )


@pytest.mark.parametrize(("model", "y"), ESTIMATORS, ids=lambda value: type(value).__name__)
def test_worker_failure_does_not_change_result(disposable_client, model, y, monkeypatch):
    client = disposable_client
    passes = count()
    compute = _shards.compute
    killed = []
    # PCA makes only two passes after the validation pass.
    kill_pass = 2 if isinstance(model, PCA) else 5

    def compute_and_kill(results):
        if next(passes) != kill_pass:
            return compute(results)
        busiest_worker = max(
            keys_by_worker := client.has_what(), key=lambda worker: len(keys_by_worker[worker])
        )
        pid = client.run(os.getpid)[busiest_worker]
        futures = client.compute(results)
        psutil.Process(pid).kill()
        killed.append(len(keys_by_worker[busiest_worker]))
        return client.gather(futures)

    monkeypatch.setattr(_shards, "compute", compute_and_kill)
    actual = fit(clone(model), da.from_array(X, (70, 12)), y)
    assert killed[0] > 0
    assert_same(actual, clone(model).fit(X, y))


@pytest.mark.usefixtures("_synchronous_scheduler")
class TestEdgeCases:
    def test_float32_far_from_the_origin(self):
        rows, y = make_blobs(300, 6, 3, cluster_std=1.5)
        rows = np.column_stack([rows + 10_000, np.full(300, 0.1)]).astype(np.float32)
        for model in KMeans(3, init=rows[:3]), PCA(4), LogisticRegression(tol=1e-6):
            assert_same(fit(clone(model), to_partitions(rows), y), clone(model).fit(rows, y), 1e-5)

    def test_text_with_singleton_terms(self):
        texts, y = make_noisy_topics(300)
        rows = TfidfVectorizer().fit_transform(
            f"{t} a{n} b{n // 9 * n}" for n, t in enumerate(texts)
        )
        actual = fit(LogisticRegression(), to_partitions(rows), y)
        expected = LogisticRegression().fit(rows, y)
        assert_allclose(actual.coef_, expected.coef_, atol=1e-8)
        assert_array_equal(actual.classes_, expected.classes_)

    @pytest.mark.parametrize("n_components", [4, 0.5])
    def test_high_dimensional_pca_uses_lanczos(self, n_components, monkeypatch):
        monkeypatch.setattr(_pca, "_MAX_SCATTER_FEATURES", 10)
        rows = sp.csr_array(make_counts(600, 500, 5)[0] * 0.98 ** np.arange(500))
        actual = fit(PCA(n_components), to_partitions(rows, [0, 100, 600]))
        assert_same(actual, PCA(n_components, svd_solver="full").fit(rows.toarray()), 1e-5)

    @pytest.mark.parametrize("y", [Y, Y > 1])
    @pytest.mark.parametrize("l1_ratio", [1, 0.5])
    def test_an_l1_penalty_reaches_the_same_optimum(self, l1_ratio, y):
        model = LogisticRegression(C=0.5, l1_ratio=l1_ratio, tol=1e-7)
        actual = fit(clone(model), to_partitions(X, [0, 99, 300]), y)
        expected = clone(model).fit(X, y)
        assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-4)
        assert (actual.coef_ == 0).sum() == (expected.coef_ == 0).sum() > 0

    def test_small_variances_are_accurate(self):
        rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
        rows = X[:, :4] * [1e4, 1, 1e-3, 1e-5] @ rotation
        actual = fit(PCA(), to_partitions(rows))
        expected = PCA().fit(rows)
        assert_allclose(actual.explained_variance_, expected.explained_variance_, 1e-5)

    def test_shuffled_frame_labels_stay_aligned(self):
        frame = pd.DataFrame({"x": X[:, 0], "y": X[:, 0] > 0.05, "key": Y})
        rows = dd.from_pandas(frame, 6).shuffle("key", shuffle_method="disk")
        with pytest.raises(ValueError, match="call persist"):
            fit(LogisticRegression(), rows[["x"]], rows.y)
        actual = fit(LogisticRegression(), (rows := rows.persist())[["x"]], rows.y)
        assert_same(actual, LogisticRegression().fit(frame[["x"]], frame.y))

    def test_warm_start_continues(self):
        model = LogisticRegression(C=100, max_iter=1, warm_start=True)
        actual = clone(model)
        expected = clone(model)
        for _ in range(2):
            with pytest.warns(ConvergenceWarning):
                fit(actual, to_partitions(X), Y)
            with pytest.warns(ConvergenceWarning):
                expected.fit(X, Y)
        assert_same(actual, expected)

    def test_too_few_distinct_rows(self):
        rows = np.repeat([[0.0, 0], [1, 1]], 150, axis=0)
        with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
            assert np.isfinite(fit(KMeans(4), to_partitions(rows)).cluster_centers_).all()

    @pytest.mark.parametrize(("model", "y"), ESTIMATORS, ids=lambda value: type(value).__name__)
    def test_model_without_gathered_labels_is_saved(self, model, y, monkeypatch, tmp_path):
        monkeypatch.setattr(_shards, "MAX_GATHERED_LABELS", 10)
        clfast.save(actual := fit(clone(model), to_partitions(X), y), tmp_path / "model")
        assert not {"labels_", "transduction_"} & {*vars(actual)}
        loaded = clfast.load(tmp_path / "model")
        method = "transform" if y is None else "predict"
        assert_array_equal(getattr(loaded, method)(X), getattr(actual, method)(X))

    @pytest.mark.parametrize(
        ("model", "rows", "y", "error", "message"),
        [
            (PCA(), X, None, TypeError, "must be a Dask array"),
            (clfast.TextClassifier(), to_partitions(X), Y, TypeError, "one of clfast's"),
            (PCA(), to_partitions(X, [0, 0]), None, ValueError, "no rows"),
            (
                PCA(),
                [*to_partitions(X), *to_partitions(X[:, :3])],
                None,
                ValueError,
                "differ in their columns",
            ),
            (KMeans(), to_partitions(X * np.nan), None, ValueError, "NaN"),
            (KMeans(0), to_partitions(X), None, ValueError, "n_clusters is 0"),
            (LogisticRegression(), to_partitions(X), Y[1:], ValueError, "y has length 299"),
            (LogisticRegression(), to_partitions(X), Y * 0, ValueError, "one class"),
            (LogisticRegression(), to_partitions(X), None, ValueError, "requires y"),
            (EMNaiveBayes(), to_partitions(-X), Y, ValueError, "Negative"),
        ],
    )
    def test_invalid_input_leaves_estimator_unfitted(self, model, rows, y, error, message):
        with pytest.raises(error, match=message):
            fit(model, rows, y)
        assert not [name for name in vars(model) if name.endswith("_")]


@pytest.mark.usefixtures("_synchronous_scheduler")
@pytest.mark.parametrize(
    "model",
    [
        TfidfVectorizer(ngram_range=(1, 2), min_df=2, max_df=0.3),
        TfidfVectorizer(vocabulary=["cat", "猫", "absent"]),
        CountVectorizer(analyzer="char_wb", max_features=20),
        HashingVectorizer(n_features=64),
    ],
)
def test_text_is_vectorized_by_partition(model):
    texts = make_topics(300)[0]
    rows = transform(fit(clone(model), to_partitions(texts)), to_partitions(texts)).compute()
    assert_allclose(rows.toarray(), clone(model).fit_transform(texts).toarray())


def test_a_pipeline_on_a_data_frame(client):
    texts, labels = make_topics(90)
    frame = pd.DataFrame({"text": texts, "label": labels[:9] + [None] * 81})
    rows = dd.from_pandas(frame, 3)
    model = make_pipeline(CountVectorizer(), EMNaiveBayes())
    assert fit(model, rows.text, rows.label) is model
    actual = rows.assign(predicted=predict(model, rows.text)).compute()
    assert actual.predicted.tolist() == model.predict(texts).tolist() == labels


def test_feature_names_are_preserved(client):
    frame = pd.DataFrame(X[:, :3], columns=list("abc"))
    model = fit(PCA(2).set_output(transform="pandas"), rows := dd.from_pandas(frame, 3))
    assert model.feature_names_in_.tolist() == list("abc")
    assert_allclose(transform(model, rows).compute(), model.transform(frame))


def test_text_classifier_predicts_dask_bag(client):
    texts, labels = make_topics(90)
    model = clfast.TextClassifier().fit(texts, labels)
    bag = db.from_sequence(texts, npartitions=4)
    assert_array_equal(predict(model, bag, "predict_proba").compute(), model.predict_proba(texts))
