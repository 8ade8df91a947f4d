import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans as SklearnKMeans
from sklearn.exceptions import ConvergenceWarning

from clfast.cluster import HMRFKMeans, KMeans, MiniBatchKMeans, SphericalKMeans
from tests.reference.cluster import compute_distortions, run_lloyd_step
from tests.synthetic_data import make_blobs

parametrize_container = pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
X_TWO_DISTINCT = np.array([[0.0, 0.0]] * 10 + [[1.0, 1.0]] * 10)


def fit_with_strategy(strategy, X, **parameters):
    model = KMeans(**parameters)
    model._strategy = strategy
    return model.fit(X)


@given(
    shape=st.tuples(st.integers(100, 500), st.sampled_from([1, 3, 16, 37, 150])),
    n_clusters=st.sampled_from([1, 2, 15, 17, 40, 70]),
    dtype=st.sampled_from([np.float32, np.float64]),
    variant=st.sampled_from(["unmodified", "offset", "large", "small", "ties", "outlier"]),
    seed=st.integers(0, 1000),
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_strategies_are_bit_identical_and_assign_nearest_centers(
    shape, n_clusters, dtype, variant, seed, simd_level
):
    X, _ = make_blobs(*shape, 9, seed, cluster_std=1.0)
    if variant == "outlier":
        X[0] *= 1e9
    variants = {"offset": X + 1e5, "large": X * 1e25, "small": X * 1e-25, "ties": X.round()}
    X = variants.get(variant, X).astype(dtype)
    parameters = {"init": "random", "n_init": 1, "tol": 0, "random_state": seed}
    expected = fit_with_strategy("exhaustive", X, n_clusters=n_clusters, **parameters)
    for strategy in ("hamerly", "elkan"):
        actual = fit_with_strategy(strategy, X, n_clusters=n_clusters, **parameters)
        assert_array_equal(actual.labels_, expected.labels_)
        assert_array_equal(actual.cluster_centers_, expected.cluster_centers_)
    costs = compute_distortions(X.astype(np.float64), expected.cluster_centers_)
    assert_allclose(costs[np.arange(len(X)), expected.labels_], costs.min(axis=1), rtol=1e-12)
    assert_array_equal(expected.predict(X), expected.labels_)


@pytest.mark.parametrize("has_outlying_center", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_parallel_high_dimensional_fit_matches_exhaustive_strategy(
    has_outlying_center, dtype, simd_level
):
    X = make_blobs(6000, 210, 30, 0, cluster_std=0.3)[0].astype(dtype)
    X[1::7] = X[:-1:7] * (1 + 1e-6)
    init = X[:80].copy()
    if has_outlying_center:
        init[3] *= 50
    parameters = {"n_clusters": 80, "init": init, "n_init": 1, "tol": 0}
    expected = fit_with_strategy("exhaustive", X, **parameters)
    actual = fit_with_strategy("auto", X, **parameters)
    assert expected.n_iter_ > 5
    assert_array_equal(actual.labels_, expected.labels_)
    assert_array_equal(actual.cluster_centers_, expected.cluster_centers_)


@pytest.mark.parametrize("estimator_class", [KMeans, SphericalKMeans])
@given(
    n_clusters=st.sampled_from([1, 3, 9, 45]),
    dtype=st.sampled_from([np.float32, np.float64]),
    scale=st.sampled_from([1.0, 1e-25, 1e15]),
    tol=st.sampled_from([0, 1e-4, 10]),
    rare_weight=st.sampled_from([1, 1e9]),
    seed=st.integers(0, 1000),
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_sparse_high_dimensional_fit_matches_exhaustive_strategy(
    estimator_class, n_clusters, dtype, scale, tol, rare_weight, seed, simd_level
):
    rng = np.random.default_rng(seed)
    is_nonzero = rng.random((400, 1500)) < 3 / np.arange(1, 1501)
    X = sp.csr_array(is_nonzero * rng.normal(scale, scale, is_nonzero.shape), dtype=dtype)
    weights = rng.choice([0, 1, 2, rare_weight], 400, p=[0.1, 0.5, 0.39, 0.01])
    actual = estimator_class(n_clusters, tol=tol, random_state=seed).fit(X, None, weights)
    expected = estimator_class(n_clusters, tol=tol, random_state=seed)
    expected._strategy = "exhaustive"
    expected.fit(X, None, weights)
    assert_array_equal(actual.labels_, expected.labels_)
    centers = expected.cluster_centers_
    assert_allclose(actual.cluster_centers_, centers, rtol=1e-6, atol=1e-9 * centers.max())
    assert actual.n_iter_ == expected.n_iter_
    assert_array_equal(actual.predict(X), actual.labels_)


@parametrize_container
@pytest.mark.parametrize("tol", [0, 1e-4, 0.1])
def test_fit_matches_sklearn_from_same_initial_centers(container, tol):
    X, _ = make_blobs(2000, 20, 12, cluster_std=1.5)
    weights = np.random.default_rng(0).integers(0, 4, 2000)
    actual = KMeans(25, init=X[:25], tol=tol).fit(container(X), sample_weight=weights)
    expected = SklearnKMeans(25, init=X[:25], tol=tol).fit(container(X), sample_weight=weights)
    assert_array_equal(actual.labels_, expected.labels_, strict=True)
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert actual.n_iter_ == expected.n_iter_
    assert actual.inertia_ == pytest.approx(expected.inertia_)
    assert_allclose(actual.transform(container(X)), expected.transform(X), atol=1e-6)
    assert actual.score(container(X), sample_weight=weights) == pytest.approx(-actual.inertia_)


@parametrize_container
def test_empty_cluster_is_relocated_to_farthest_sample(container):
    X, _ = make_blobs(200, 5, 3)
    init = np.vstack([X[:2], np.full((2, 5), 1000)])
    model = KMeans(4, init=init, max_iter=1).fit(container(X))
    assert_allclose(model.cluster_centers_, run_lloyd_step(X, init, np.ones(200)))


def test_reassigned_outlier_causes_no_rounding_error_in_previous_cluster():
    X = np.array([[0.1], [0.2], [0.3], [1e15], [1.3e15]])
    model = KMeans(2, init=[[0.0], [2.1e15]], tol=0).fit(X)
    assert_allclose(model.cluster_centers_, [[0.2], [1.15e15]], rtol=1e-12)


@parametrize_container
@pytest.mark.parametrize("estimator_class", [KMeans, HMRFKMeans])
@pytest.mark.parametrize("scale", [1.0, 0.1])
def test_more_clusters_than_distinct_samples_converges_and_warns_once(
    container, estimator_class, scale
):
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)") as records:
        model = estimator_class(4, tol=0, n_init=3).fit(container(scale * X_TWO_DISTINCT))
    assert len(records) == 1
    assert model.n_iter_ <= 4
    assert np.isfinite(model.cluster_centers_).all()


@pytest.mark.parametrize(
    ("model", "links"),
    [
        (KMeans(3), {}),
        (KMeans(3, init="random", n_init=1), {}),
        (HMRFKMeans(3), {}),
        (
            HMRFKMeans(3),
            {"must_link": [(0, 1), (2, 3), (4, 5), (10, 11)], "cannot_link": [(0, 20)]},
        ),
    ],
)
def test_isolated_sample_forms_singleton_cluster_for_every_seed(model, links):
    X = np.vstack([X_TWO_DISTINCT, [5, 5]])
    for seed in range(50):
        labels = model.set_params(random_state=seed).fit(X, **links).labels_
        assert sorted(np.bincount(labels)) == [1, 10, 10]


def test_initialization_selects_rare_outliers_in_large_dataset():
    X, _ = make_blobs(50_000, 4, 1)
    X[:5] += 1e4 * np.vstack([np.eye(4), -np.ones(4)])
    for seed in range(5):
        assert len(set(KMeans(6, max_iter=1, random_state=seed).fit(X).labels_[:6])) == 6


def test_initialization_gives_inertia_comparable_to_sklearn():
    X, _ = make_blobs(20_000, 8, 60, cluster_std=0.15)

    def compute_mean_inertia(estimator_class):
        return np.mean(
            [estimator_class(60, random_state=seed).fit(X).inertia_ for seed in range(8)]
        )

    assert compute_mean_inertia(KMeans) < 1.1 * compute_mean_inertia(SklearnKMeans)


def test_restarts_reduce_inertia():
    X, _ = make_blobs(500, 2, 20, cluster_std=0.05)
    single_run = KMeans(20, init="random", n_init=1, random_state=0).fit(X)
    best_run = KMeans(20, init="random", n_init=20, random_state=0).fit(X)
    assert best_run.inertia_ < 0.9 * single_run.inertia_


@pytest.mark.parametrize("estimator_class", [KMeans, MiniBatchKMeans, HMRFKMeans])
def test_float32_fit_is_accurate_with_large_offset(estimator_class):
    y = np.arange(1000) % 2
    X = (np.random.default_rng(0).normal(y[:, None], 0.1, (1000, 2)) + 10_000).astype(np.float32)
    model = estimator_class(2, random_state=0).fit(X)
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(model.labels_ == model.labels_[1], y)
    assert model.inertia_ == pytest.approx(20, rel=0.1)


@pytest.mark.parametrize("estimator_class", [KMeans, MiniBatchKMeans, HMRFKMeans])
def test_sparse_fit_matches_dense_fit_with_timestamp_feature(estimator_class):
    rng = np.random.default_rng(0)
    X = np.c_[1.7e9 + rng.random(500) * 100, np.eye(60)[rng.integers(60, size=500)]]
    actual = estimator_class(8, init=X[:8], random_state=0).fit(sp.csr_array(X))
    expected = estimator_class(8, init=X[:8], random_state=0).fit(X)
    assert_array_equal(actual.labels_, expected.labels_)
    assert_allclose(actual.transform(sp.csr_array(X)), expected.transform(X), rtol=1e-5)


@pytest.mark.parametrize("estimator_class", [KMeans, HMRFKMeans])
def test_rounding_error_in_mean_of_duplicates_does_not_delay_convergence(estimator_class):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6, 5))[rng.integers(6, size=50_000)]
    with pytest.warns(ConvergenceWarning):
        model = estimator_class(8, tol=0).fit(X)
    assert model.n_iter_ < 10


@parametrize_container
def test_spherical_kmeans_is_invariant_to_sample_norms(container):
    X, _ = make_blobs(300, 10, 4)
    scales = 10.0 ** np.random.default_rng(0).uniform(-8, 8, (300, 1))
    zero_sample = 0 * X[0]
    expected = SphericalKMeans(4, random_state=0).fit(container(np.vstack([X, zero_sample])))
    actual = SphericalKMeans(4, random_state=0).fit(container(np.vstack([X * scales, zero_sample])))
    assert_array_equal(actual.labels_, expected.labels_)
    assert_allclose(np.linalg.norm(actual.cluster_centers_, axis=1), 1)


@parametrize_container
def test_minibatch_center_is_weighted_mean_of_assigned_samples(container):
    X, _ = make_blobs(400, 6, 5, cluster_std=1.0)
    weights = np.random.default_rng(0).uniform(0, 2, 400)
    model = MiniBatchKMeans(5, init=X[:5], reassignment_ratio=0)
    expected_centers = X[:5]
    memberships = np.zeros((5, 0))
    for end in range(50, 401, 50):
        batch = slice(end - 50, end)
        labels = compute_distortions(X[batch], expected_centers).argmin(axis=1)
        memberships = np.hstack([memberships, (labels == np.arange(5)[:, None]) * weights[batch]])
        expected_centers = memberships @ X[:end] / memberships.sum(axis=1, keepdims=True)
        model.partial_fit(container(X[batch]), sample_weight=weights[batch])
        assert_allclose(model.cluster_centers_, expected_centers, atol=1e-12)


@parametrize_container
def test_minibatch_reassigns_empty_center_and_approximates_lloyd(container):
    X, _ = make_blobs(20_000, 10, 8, cluster_std=2.0)
    init = np.vstack([X[:7], np.full(10, 1000)])
    model = MiniBatchKMeans(8, init=init, random_state=0).fit(container(X))
    assert model.n_iter_ < model.max_iter
    assert model.inertia_ < 1.04 * KMeans(8, random_state=0).fit(X).inertia_


def test_invalid_n_clusters_and_init_are_rejected():
    with pytest.raises(ValueError, match="n_samples=20 should be >= n_clusters=21"):
        KMeans(21).fit(X_TWO_DISTINCT)
    with pytest.raises(ValueError, match=r"initial centers \(2, 2\) does not match \(3, 2\)"):
        KMeans(3, init=lambda X, n_clusters, random_state: X[:2]).fit(X_TWO_DISTINCT)
    with pytest.raises(ValueError, match="init contains nan"):
        KMeans(1, init=[[0, np.nan]]).fit(X_TWO_DISTINCT)
