"""Data whose squares underflow gives the correct result or raises an error."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from clfast.cluster import (
    AgglomerativeClustering,
    HMRFKMeans,
    KMeans,
    MiniBatchKMeans,
    SelfOrganizingMap,
    SphericalKMeans,
)
from clfast.decomposition import PCA, FastICA, TruncatedSVD
from clfast.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from clfast.mixture import GaussianMixtureClassifier
from clfast.naive_bayes import GaussianNB
from clfast.neighbors import KNeighborsClassifier
from clfast.neural_network import RBFNetworkClassifier
from clfast.semi_supervised import LabelSpreading
from clfast.svm import SVC
from tests.contract.estimators import parametrize_matrix_estimators
from tests.synthetic_data import make_blobs

#: Estimators whose result does not depend on the scale of X.
SCALE_INVARIANT_ESTIMATORS = [
    KMeans(3, random_state=0),
    MiniBatchKMeans(3, random_state=0),
    HMRFKMeans(3, random_state=0),
    SelfOrganizingMap((2, 2), random_state=0),
    AgglomerativeClustering(3),
    PCA(3),
    PCA(3, svd_solver="arpack"),
    PCA(3, whiten=True),
    TruncatedSVD(3),
    FastICA(2, random_state=0),
    LinearRegression(),
    Ridge(alpha=0),
    Lasso(alpha=0, tol=1e-10),
    GaussianNB(),
    KNeighborsClassifier(),
    LabelSpreading(metric="euclidean"),
    RBFNetworkClassifier(5, random_state=0),
    SVC(),
    GaussianMixtureClassifier(covariance_type="full", reg_covar=0),
]
COSINE_ESTIMATORS = [
    SphericalKMeans(3, random_state=0),
    HMRFKMeans(3, distortion="cosine", random_state=0),
    AgglomerativeClustering(3, metric="cosine", linkage="average"),
    KNeighborsClassifier(metric="cosine"),
]
parametrize_storage = pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])


def compute_scale_invariant_output(prototype, X, y):
    """Fit a clone, and return an output that does not depend on the scale of `X`."""
    model = clone(prototype)
    if hasattr(model, "fit_predict"):
        return model.fit_predict(X)
    model.fit(X, y)
    if isinstance(model, FastICA) or getattr(model, "whiten", False):
        return model.transform(X)
    if hasattr(model, "explained_variance_ratio_"):
        return model.explained_variance_ratio_
    method = "decision_function" if isinstance(model, SVC) else "predict"
    return getattr(model, "predict_proba" if hasattr(model, "predict_proba") else method)(X)


@pytest.mark.parametrize("prototype", SCALE_INVARIANT_ESTIMATORS, ids=repr)
@parametrize_storage
@pytest.mark.parametrize(
    ("dtype", "exponent", "may_raise"),
    [
        (np.float64, -200, False),
        (np.float64, -300, False),
        (np.float64, -460, False),
        (np.float64, -500, True),
        (np.float64, -530, True),
        (np.float64, -565, True),
        (np.float64, -1000, True),
        (np.float32, -50, False),
        (np.float32, -70, True),
        (np.float32, -100, True),
    ],
)
@pytest.mark.slow
def test_tiny_data_gives_same_result_or_error(prototype, convert, dtype, exponent, may_raise):
    X, y = make_blobs(200, 40, 3, cluster_std=2.0)
    X = X.astype(dtype)
    expected = compute_scale_invariant_output(prototype, convert(X), y)
    try:
        actual = compute_scale_invariant_output(prototype, convert(np.ldexp(X, exponent)), y)
    except ValueError as error:
        if not (may_raise and "X is so small" in str(error)):
            raise
    else:
        assert_allclose(actual, expected, atol=2e-3 if dtype is np.float32 else 1e-6)


@pytest.mark.parametrize("prototype", [KMeans(3), PCA(2), LogisticRegression(C=np.inf)], ids=repr)
@parametrize_storage
def test_tiny_features_with_constant_feature_are_rejected(prototype, convert):
    X, y = make_blobs(60, 4, 3)
    X = np.column_stack([X * 1e-170, np.ones(60)])
    with pytest.raises(ValueError, match=r"X is so small .* is \d\.\de-1\d\d, .*; scale X"):
        clone(prototype).fit(convert(X), y)


@pytest.mark.parametrize("prototype", COSINE_ESTIMATORS, ids=repr)
@parametrize_storage
@pytest.mark.parametrize("tiny_rows", [slice(None), slice(0, None, 7)])
def test_cosine_ignores_scale_of_each_sample(prototype, convert, tiny_rows):
    X, y = make_blobs(200, 40, 3, cluster_std=2.0)
    expected = compute_scale_invariant_output(prototype, convert(X), y)
    X[tiny_rows] *= 1e-170
    assert_array_equal(compute_scale_invariant_output(prototype, convert(X), y), expected)


def test_spherical_kmeans_accepts_tiny_initial_centers_and_queries():
    X, _ = make_blobs(60, 4, 3)
    expected = SphericalKMeans(3, init=X[:3]).fit(X)
    actual = SphericalKMeans(3, init=X[:3] * 1e-170).fit(X)
    assert_allclose(actual.transform(X * 1e-170), expected.transform(X), atol=1e-12)


@pytest.mark.parametrize("exponent", [-300, -455])
def test_iterative_least_squares_ignores_scale_of_features(exponent):
    X = sp.random_array((1200, 3000), density=0.01, format="csr", rng=0)
    y = np.arange(1200) % 12
    actual = compute_scale_invariant_output(LinearRegression(), X * 2.0**exponent, y)
    assert_allclose(actual, compute_scale_invariant_output(LinearRegression(), X, y), atol=1e-9)


def test_iterative_least_squares_rejects_tiny_targets():
    X = sp.random_array((3000, 2000), density=0.005, format="csr", rng=0)
    with pytest.raises(ValueError, match="y is so small"):
        Ridge().fit(X, X.sum(axis=1) * 1e-170)


@parametrize_matrix_estimators
@parametrize_storage
def test_few_tiny_values_are_accepted(entry, convert):
    X, y = entry.make_data()
    X[:2] = 0
    X[1, 0] = 1e-170
    X[:, 5] *= 1e-170
    assert np.isfinite(entry.fit_and_apply(convert(X), y)).all()


@parametrize_storage
def test_all_zero_matrix_is_accepted(convert):
    X = convert(np.zeros((10, 3)))
    y = np.arange(10) % 2
    assert KMeans(1).fit(X).inertia_ == 0
    assert_array_equal(PCA(2).fit(X).explained_variance_, 0)
    assert_array_equal(LinearRegression().fit(X, y).predict(X), 0.5)
    assert_array_equal(KNeighborsClassifier().fit(X, y).kneighbors(X)[0], 0)
