import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import decomposition as sklearn_decomposition

import clfast
from clfast.decomposition import PCA, TruncatedSVD
from tests.reference.decomposition import compute_svd

parametrize_solver = pytest.mark.parametrize(
    "solver", ["auto", "full", "covariance_eigh", "arpack"]
)
parametrize_container = pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
parametrize_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def make_centered_matrix(shape, singular_values, seed=0):
    rng = np.random.default_rng(seed)
    n_samples, n_features = shape
    gaussian = rng.normal(size=(n_samples, len(singular_values)))
    left_vectors = np.linalg.qr(gaussian - gaussian.mean(axis=0)).Q
    right_vectors = np.linalg.qr(rng.normal(size=(n_features, len(singular_values)))).Q
    return left_vectors * singular_values @ right_vectors.T


@parametrize_solver
@pytest.mark.parametrize("shape", [(3000, 30), (40, 31), (31, 700)])
def test_float64_is_accurate_with_condition_number_1e8(solver, shape):
    singular_values = np.geomspace(1, 1e-8, 30)
    model = PCA(30, svd_solver=solver).fit(make_centered_matrix(shape, singular_values))
    assert_allclose(model.singular_values_, singular_values, rtol=1e-7)
    assert_allclose(model.components_ @ model.components_.T, np.eye(30), atol=1e-12)


@parametrize_solver
@pytest.mark.parametrize("shape", [(3000, 30), (31, 700)])
def test_float32_is_accurate_with_condition_number_1e4(solver, shape):
    X = make_centered_matrix(shape, np.geomspace(1, 1e-4, 30)).astype(np.float32)
    assert_allclose(
        PCA(30, svd_solver=solver).fit(X).singular_values_, compute_svd(X, 30)[0], rtol=1e-5
    )


@parametrize_solver
@parametrize_container
def test_float32_is_accurate_with_large_offset(solver, container):
    X = (np.random.default_rng(0).normal(size=(2000, 3)) * [3, 1, 0.3] + 10_000).astype(np.float32)
    model = PCA(svd_solver=solver).fit(container(X))
    assert_allclose(model.explained_variance_, compute_svd(X)[0] ** 2 / 1999, rtol=1e-5)
    assert_allclose(model.explained_variance_, [9, 1, 0.09], rtol=0.1)
    assert_allclose(model.transform(container(X)).mean(axis=0), 0, atol=1e-5)


@parametrize_solver
@parametrize_container
@parametrize_dtype
@pytest.mark.parametrize("shape", [(1500, 330), (310, 1100)])
@pytest.mark.slow
def test_leading_components_of_large_matrix_match_lapack(
    solver, container, dtype, shape, simd_level
):
    X = (make_centered_matrix(shape, 1 / np.arange(1, 301) ** 0.5) + 0.01).astype(dtype)
    model = PCA(12, svd_solver=solver).fit(container(X))
    expected_values, expected_components = compute_svd(X, 12)
    is_float32 = dtype == np.float32
    assert_allclose(model.singular_values_, expected_values, rtol=1e-5 if is_float32 else 1e-10)
    assert_allclose(model.components_, expected_components, atol=2e-3 if is_float32 else 1e-5)


@parametrize_solver
def test_components_are_bit_identical_across_thread_counts(solver):
    clfast.set_num_threads(5)
    for shape in ((6000, 300), (260, 2000)):
        X = np.random.default_rng(0).random(shape, np.float32)
        serial_model = PCA(4, svd_solver=solver, n_jobs=1).fit(X)
        parallel_model = PCA(4, svd_solver=solver, n_jobs=5).fit(X)
        assert (parallel_model.components_ == serial_model.components_).all()


@parametrize_solver
@parametrize_container
@pytest.mark.parametrize("shape", [(200, 50), (50, 200)])
@pytest.mark.parametrize("singular_values", [[], [2.0, 1.0], [1.0] * 40])
def test_components_are_orthonormal_with_low_rank_or_repeated_singular_values(
    solver, container, shape, singular_values
):
    X = make_centered_matrix(shape, singular_values)
    rank = len(singular_values)
    model = PCA(45, svd_solver=solver, whiten=True).fit(container(X))
    assert_allclose(model.singular_values_, np.pad(singular_values, (0, 45 - rank)), atol=1e-7)
    assert_allclose(model.components_ @ model.components_.T, np.eye(45), atol=1e-7)
    assert_allclose(model.transform(X).std(axis=0, ddof=1), np.arange(45) < rank, atol=1e-6)


@parametrize_solver
@pytest.mark.parametrize("shape", [(300, 300), (900, 200), (200, 600)])
@pytest.mark.parametrize("n_zero_columns", [0, 150])
def test_singular_values_match_lapack_with_duplicate_samples(solver, shape, n_zero_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5, shape[1]))[rng.integers(5, size=shape[0])]
    X[:, :n_zero_columns] = 0
    assert_allclose(
        PCA(8, svd_solver=solver).fit(X).singular_values_, compute_svd(X, 8)[0], atol=1e-9
    )


@parametrize_solver
@parametrize_container
@pytest.mark.slow
def test_singular_value_multiplicity_can_exceed_lanczos_block_width(solver, container):
    hours = np.arange(2400) % 24
    user_ids = np.random.default_rng(0).integers(400, size=100).repeat(24)
    X = np.hstack([np.eye(24)[hours], np.eye(400)[user_ids]])
    assert_allclose(
        PCA(20, svd_solver=solver).fit(container(X)).singular_values_, compute_svd(X, 20)[0]
    )


@pytest.mark.parametrize("estimator_class", [PCA, TruncatedSVD])
@pytest.mark.parametrize(("offset", "value_range"), [(2e7, 28), (0, 1e6), (1.7e9, 3e7)])
@pytest.mark.slow
def test_unscaled_feature_is_deflated_when_full_svd_is_infeasible(
    estimator_class, offset, value_range
):
    sparse_columns = sp.random_array((300, 60_000), density=2e-4, rng=0, format="csr")
    unscaled_column = offset + np.random.default_rng(0).integers(1, value_range, (300, 1))
    X = sp.hstack([sp.csr_array(unscaled_column), sparse_columns], "csr")
    model = estimator_class(4).fit(X)
    expected_values, _ = compute_svd(X[:, np.unique(X.indices)], 4, center=estimator_class is PCA)
    assert_allclose(model.singular_values_, expected_values, rtol=1e-6)
    assert model.explained_variance_ratio_.sum() <= 1 + 1e-12


@parametrize_dtype
@pytest.mark.parametrize("solver", ["covariance_eigh", "arpack"])
def test_lanczos_converges_on_gaussian_noise(solver, dtype):
    X = np.random.default_rng(0).normal(size=(700, 500)).astype(dtype)
    actual = PCA(5, svd_solver=solver).fit(X).singular_values_
    assert_allclose(actual, compute_svd(X, 5)[0], rtol=2e-5 if dtype == np.float32 else 1e-6)


@parametrize_solver
@parametrize_dtype
@pytest.mark.parametrize("offset", [0, 10_000])
def test_whitening_maps_zero_variance_component_to_zero(solver, dtype, offset):
    X = (np.random.default_rng(0).normal(size=(500, 2)) + offset).astype(dtype)
    X = np.column_stack([X, X.sum(axis=1)])
    model = PCA(whiten=True, svd_solver=solver).fit(X)
    assert_allclose(model.transform(X).std(axis=0, ddof=1), [1, 1, 0], rtol=1e-4)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-5 * (1 + offset))
    assert np.isfinite(model.score_samples(X)).all()


@parametrize_container
@pytest.mark.parametrize("n_components", [None, 4, 0.9])
def test_pca_matches_sklearn(container, n_components):
    X = make_centered_matrix((300, 12), np.geomspace(30, 1, 12)) + 3
    actual = PCA(n_components).fit(container(X))
    expected = sklearn_decomposition.PCA(n_components, svd_solver="full").fit(X)
    for name in [name for name in vars(expected) if name.endswith("_") and name[0] != "_"]:
        assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-10, err_msg=name)
    for name in ("transform", "score_samples", "score"):
        assert_allclose(getattr(actual, name)(container(X)), getattr(expected, name)(X), atol=1e-8)
    assert_allclose(actual.get_covariance(), expected.get_covariance(), atol=1e-10)
    assert_allclose(actual.get_precision(), expected.get_precision(), atol=1e-7)


def test_variance_ratio_selects_n_components_for_high_dimensional_sparse_input():
    X = sp.random_array((300, 3000), density=0.01, rng=0, format="csr")
    eigenvalues = compute_svd(X)[0] ** 2
    cumulative_ratios = eigenvalues.cumsum() / eigenvalues.sum()
    assert PCA(0.5).fit(X).n_components_ == np.searchsorted(cumulative_ratios, 0.5) + 1 > 64


@parametrize_container
@pytest.mark.parametrize(("n_features", "tolerance"), [(20, 1e-9), (400, 2e-3)])
def test_partial_fit_matches_fit(container, n_features, tolerance, tmp_path):
    X = make_centered_matrix((500, n_features), 0.7 ** np.arange(min(n_features, 60)))
    X += np.arange(500)[:, None] / 1e4
    actual = PCA(3)
    for batch in np.split(X, [5, 6, 200, 450]):
        clfast.save(actual.partial_fit(container(batch)), tmp_path / "model")
        actual = clfast.load(tmp_path / "model")
    expected = PCA(3).fit(X)
    for name in (
        "components_",
        "explained_variance_ratio_",
        "mean_",
        "noise_variance_",
        "n_samples_",
    ):
        assert_allclose(getattr(actual, name), getattr(expected, name), atol=tolerance)


@pytest.mark.parametrize("shape", [(900, 400), (400, 900)])
def test_truncated_svd_matches_sklearn_arpack(shape):
    X = sp.random_array(shape, density=0.02, rng=0, format="csr")
    actual = TruncatedSVD(10).fit(X)
    expected = sklearn_decomposition.TruncatedSVD(10, algorithm="arpack").fit(X)
    for name in ("singular_values_", "explained_variance_", "explained_variance_ratio_"):
        assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-6)
    assert_allclose(
        actual.inverse_transform(actual.transform(X)),
        expected.inverse_transform(expected.transform(X)),
        atol=1e-4,
    )
    assert_allclose(actual.components_, expected.components_, atol=1e-4)


@parametrize_dtype
def test_truncated_svd_explained_variance_is_accurate_with_large_offset(dtype):
    X = (make_centered_matrix((200, 10), np.arange(10.0, 0, -1)) + 1000).astype(dtype)
    _, components = compute_svd(X, 3, center=False)
    expected = (X.astype(np.float64) @ components.T).var(axis=0)
    assert_allclose(TruncatedSVD(3).fit(X).explained_variance_, expected, rtol=1e-4)


@pytest.mark.parametrize("estimator_class", [PCA, TruncatedSVD])
def test_n_components_above_n_features_is_rejected(estimator_class):
    with pytest.raises(ValueError, match=r"n_components=4 must be .*n_features=3"):
        estimator_class(4).fit(np.ones((10, 3)))
