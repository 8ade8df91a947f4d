"""On real data, each class gives the same results as its scikit-learn counterpart."""

from importlib import import_module

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import clfast
from clfast.decomposition import FastICA
from clfast.svm import SVC

DIGITS = load_digits()
WINE = load_wine()
CANCER = load_breast_cancer()


def fit_counterparts(class_path, *data, **parameters):
    """Return the fitted clfast and scikit-learn models for a `class_path` such as "svm.SVC"."""
    module_name, class_name = class_path.split(".")
    classes = (
        getattr(import_module(f"{package}.{module_name}"), class_name)
        for package in ("clfast", "sklearn")
    )
    return [cls(**parameters).fit(*data) for cls in classes]


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", "sigmoid"])
@pytest.mark.parametrize("dataset", [DIGITS, CANCER], ids=["digits", "cancer"])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_matrix])
def test_svc_matches_sklearn(kernel, dataset, convert):
    X = convert(scale(dataset.data[:500]))
    y = dataset.target[:500]
    parameters = {
        "kernel": kernel,
        "gamma": 1e-3 if kernel == "sigmoid" else "scale",
        "class_weight": "balanced",
    }
    model, sklearn_model = fit_counterparts("svm.SVC", X, y, tol=1e-7, **parameters)
    assert_allclose(model.decision_function(X), sklearn_model.decision_function(X), atol=1e-3)
    assert_array_equal(model.predict(X), sklearn_model.predict(X))
    assert_allclose(model.intercept_, sklearn_model.intercept_, atol=1e-3)
    assert len({*model.support_} ^ {*sklearn_model.support_}) < 3
    if kernel == "linear" and convert is np.asarray:
        assert_allclose(model.coef_, sklearn_model.coef_, atol=1e-3)


def test_svc_is_independent_of_cache_size():
    y = DIGITS.target % 2
    small_cache_model = SVC(cache_size=0.01).fit(DIGITS.data, y)
    large_cache_model = SVC(cache_size=100).fit(DIGITS.data, y)
    assert len(small_cache_model.support_) > 200
    assert_array_equal(small_cache_model.dual_coef_, large_cache_model.dual_coef_)


@pytest.mark.parametrize(
    "parameters",
    [{}, {"weights": "distance", "metric": "cosine"}, {"weights": np.exp, "n_neighbors": 4}],
)
def test_kneighbors_classifier_matches_sklearn(parameters):
    X = scale(WINE.data)
    model, sklearn_model = fit_counterparts(
        "neighbors.KNeighborsClassifier", X[::2], WINE.target[::2], **parameters
    )
    for queries in (X[1::2], None):
        assert_allclose(model.predict_proba(queries), sklearn_model.predict_proba(queries))
        assert_array_equal(model.predict(queries), sklearn_model.predict(queries))


@pytest.mark.parametrize(
    ("class_name", "parameters"), [("GaussianNB", {}), ("BernoulliNB", {"binarize": 7})]
)
def test_naive_bayes_matches_sklearn(class_name, parameters):
    X = DIGITS.data
    y = DIGITS.target
    model, sklearn_model = fit_counterparts(f"naive_bayes.{class_name}", X, y, **parameters)
    expected = sklearn_model.predict_joint_log_proba(X)
    assert_allclose(model.predict_joint_log_proba(X), expected)
    incremental_model = type(model)(**parameters)
    for batch_indices in np.array_split(np.argsort(y), 7):
        incremental_model.partial_fit(X[batch_indices], y[batch_indices], classes=range(10))
    assert_allclose(incremental_model.predict_joint_log_proba(X), expected)


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
def test_gaussian_mixture_matches_sklearn(covariance_type):
    X = scale(WINE.data)
    precisions = {
        "full": [np.eye(13)] * 3,
        "tied": np.eye(13),
        "diag": np.ones((3, 13)),
        "spherical": np.ones(3),
    }
    model, sklearn_model = fit_counterparts(
        "mixture.GaussianMixture",
        X,
        n_components=3,
        covariance_type=covariance_type,
        means_init=X[::70],
        weights_init=[0.2, 0.3, 0.5],
        precisions_init=np.array(precisions[covariance_type]),
    )
    for attribute in (
        "weights_ means_ covariances_ precisions_ precisions_cholesky_ n_iter_ lower_bound_".split()
    ):
        actual = getattr(model, attribute)
        expected = getattr(sklearn_model, attribute)
        assert_allclose(actual, expected, rtol=1e-6, atol=1e-9, err_msg=attribute)
    for method in "score_samples", "predict_proba", "predict", "bic", "aic":
        actual = getattr(model, method)(X)
        expected = getattr(sklearn_model, method)(X)
        assert_allclose(actual, expected, rtol=1e-6, atol=1e-9, err_msg=method)
    samples, components = model.set_params(random_state=0).sample(60_000)
    assert_allclose(np.bincount(components) / len(samples), model.weights_, atol=0.01)
    covariance = model._gaussians.broadcast_to_components(model.covariances_)[2]
    assert_allclose(
        np.cov(samples[components == 2].T),
        np.diag(covariance) if covariance.ndim == 1 else covariance,
        atol=0.06,
    )


@pytest.mark.parametrize("method", ["ward", "single", "complete", "average"])
@pytest.mark.parametrize(
    "X",
    [DIGITS.data[:600], DIGITS.data[:300] / 10, CANCER.data],
    ids=["ties", "decimals", "no ties"],
)
def test_agglomerative_clustering_matches_scipy_and_sklearn(method, X):
    class_path = "cluster.AgglomerativeClustering"
    model, sklearn_model = fit_counterparts(class_path, X, n_clusters=7, linkage=method)
    assert_allclose(model.linkage_matrix_, linkage(X, method))
    assert adjusted_rand_score(model.labels_, sklearn_model.labels_) == 1
    threshold = model.distances_[-4] * (1 - 1e-9)
    model, sklearn_model = fit_counterparts(
        class_path, X, n_clusters=None, distance_threshold=threshold, linkage=method
    )
    assert model.n_clusters_ == sklearn_model.n_clusters_ == 1 + model.labels_.max()


@pytest.mark.parametrize("algorithm", ["parallel", "deflation"])
@pytest.mark.parametrize("fun", ["logcosh", "exp", "cube"])
@pytest.mark.parametrize("whiten", ["unit-variance", "arbitrary-variance"])
def test_fastica_matches_sklearn(algorithm, fun, whiten):
    X = scale(CANCER.data)
    parameters = {"algorithm": algorithm, "fun": fun, "whiten": whiten}
    model, sklearn_model = fit_counterparts(
        "decomposition.FastICA", X, n_components=3, random_state=0, **parameters
    )
    for attribute in "components_", "mixing_", "whitening_", "n_iter_":
        expected = getattr(sklearn_model, attribute)
        assert_allclose(getattr(model, attribute), expected, atol=1e-6, err_msg=attribute)
    assert_allclose(
        model.inverse_transform(model.transform(X)),
        sklearn_model.inverse_transform(sklearn_model.transform(X)),
        atol=1e-6,
    )


def test_svc_accepts_callable_kernel_on_strings():
    def count_common_letters(row_words, column_words):
        return np.array(
            [[len(set(left) & set(right)) for right in column_words] for left in row_words], float
        )

    words = "cat cart act dog good fog fish shift".split()
    y = list("cccdddff")
    queries = ["tact", "food", "his"]
    model, sklearn_model = fit_counterparts(
        "svm.SVC", words, y, kernel=count_common_letters, tol=1e-8
    )
    expected = sklearn_model.decision_function(queries)
    assert_allclose(model.decision_function(queries), expected, atol=1e-5)
    precomputed_model = SVC(kernel="precomputed").fit(count_common_letters(words, words), y)
    assert precomputed_model.predict(count_common_letters(queries, words)).tolist() == list("cdf")


@pytest.mark.parametrize(("kernel", "convert"), [("linear", np.asarray), ("rbf", sp.csr_matrix)])
def test_svc_on_float32_with_large_offset_matches_float64(kernel, convert):
    X = (scale(WINE.data) + 1e4).astype(np.float32)
    float32_model = SVC(kernel=kernel).fit(convert(X), WINE.target)
    float64_model = SVC(kernel=kernel).fit(convert(X.astype(float)), WINE.target)
    assert_allclose(
        float32_model.decision_function(X), float64_model.decision_function(X), atol=1e-3
    )


@pytest.mark.parametrize(
    "parameters",
    [{"p": 1}, {"p": 3}, {"metric": "canberra"}, {"metric_params": {"w": np.arange(13.0)}}],
)
def test_saved_neighbors_with_non_default_metric_match_sklearn(parameters, tmp_path):
    X = scale(WINE.data)
    model, sklearn_model = fit_counterparts("neighbors.NearestNeighbors", X, **parameters)
    clfast.save(model, tmp_path / "model")
    for queries in (None, X[:9] + 0.1):
        actual = clfast.load(tmp_path / "model").kneighbors(queries)
        assert_allclose(actual, sklearn_model.kneighbors(queries))


def test_large_scale_feature_does_not_affect_other_variances():
    y = WINE.target
    X = np.c_[WINE.data, np.random.default_rng(0).random(len(y)) * 1e16]
    for model, sklearn_model in (
        fit_counterparts("naive_bayes.GaussianNB", X, y, var_smoothing=0),
        fit_counterparts("mixture.GaussianMixture", X, y),
    ):
        assert_allclose(model.score(X, y), sklearn_model.score(X, y))


def test_fastica_retains_all_sources_of_unscaled_float32_features():
    model = FastICA(tol=1, random_state=0).fit(CANCER.data.astype(np.float32))
    assert_allclose(np.cov(model.transform(CANCER.data).T), np.eye(30), atol=0.01)
