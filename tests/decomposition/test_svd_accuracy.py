"""PCA and TruncatedSVD against LAPACK in float64, on matrices with a controlled spectrum.

The shapes select each solver in `rust/core/src/decomposition/solver_selection.rs`. The error bounds
apply to the eigenpairs `(λ, v)` of `XᵀX`. If the residual of a computed pair is `r`, the error of
`λ` is at most `min(r, r² / gap)`, and the component of `v` along an eigenvector with the eigenvalue
`μ` is at most `r / |λ - μ|`.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_array_less
from scipy.linalg import block_diag

from clfast.decomposition import PCA, TruncatedSVD
from tests.reference.decomposition import compute_svd

#: The relative residual at which Lanczos stops if convergence is slow.
LANCZOS_TOLERANCES = {np.float32: 1e-3, np.float64: 3e-4}
#: An eigenvalue below this fraction of the largest is recomputed with a more stable method.
MIN_EIGENVALUE_RATIOS = {np.float32: 1e-3, np.float64: 1e-7}
#: The rounding error of a solver, as a multiple of the machine epsilon.
ROUNDING_FACTOR = 128
#: A margin for the true residual, since Lanczos stops on an estimate of it.
RESIDUAL_MARGIN = 4
#: Lanczos does not distinguish an eigenvalue below this fraction of the largest from zero.
RANK_TOLERANCE = 1e-14
#: The loss of orthogonality in the Lanczos basis.
ORTHOGONALITY_TOLERANCE = 1e-11
N_SPARSE_BLOCKS = 4


class Case(NamedTuple):
    shape: tuple[int, int]
    #: The `svd_solver` of PCA. TruncatedSVD has none, so it is tested only with "auto".
    solver: str
    is_sparse: bool = False
    #: Whether Lanczos can run, in which case only a few components are computed.
    is_iterative: bool = False


DIRECT_CASES = {
    "full": Case((120, 32), "full"),
    "full-wide": Case((32, 120), "full"),
    "full-sparse": Case((120, 32), "full", is_sparse=True),
    "full-sparse-wide": Case((32, 120), "full", is_sparse=True),
    # In float64, "auto" selects the full SVD for all components of a nearly square matrix.
    "auto-square": Case((32, 32), "auto"),
    "gram": Case((120, 32), "auto"),
    "gram-wide": Case((32, 120), "auto"),
    "gram-sparse": Case((120, 32), "auto", is_sparse=True),
}
ITERATIVE_CASES = {
    # Lanczos runs on the explicit Gram matrix, and then on `X` if the result is inaccurate.
    "gram-lanczos": Case((288, 280), "auto", is_iterative=True),
    "lanczos": Case((240, 200), "arpack", is_iterative=True),
    "lanczos-sparse": Case((240, 200), "arpack", is_sparse=True, is_iterative=True),
    "lanczos-sparse-wide": Case((200, 240), "auto", is_sparse=True, is_iterative=True),
}
CASES = DIRECT_CASES | ITERATIVE_CASES
MAX_ITERATIVE_COMPONENTS = 7

parametrize_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
condition_numbers = st.floats(0, 9).map(lambda exponent: 10**exponent)
offsets = st.sampled_from([0, 0.01, 1, 100])


@cache
def make_singular_vectors(shape, is_sparse):
    """Return orthonormal columns `U` and `V`, which are block diagonal if `is_sparse`."""
    rng = np.random.default_rng(0)
    n_blocks = N_SPARSE_BLOCKS if is_sparse else 1
    rank = min(shape)
    column_order = rng.permutation(rank)

    def make_factor(n_rows):
        gaussians = rng.normal(size=(n_blocks, n_rows // n_blocks, rank // n_blocks))
        return block_diag(*np.linalg.qr(gaussians).Q)[:, column_order]

    return make_factor(shape[0]), make_factor(shape[1])


def make_spectrum(spectrum_type, size, n_components, condition_number):
    """Return `size` singular values that descend from 1."""
    if spectrum_type == "flat":
        return np.linspace(1, 1 / condition_number, size)
    # The decay rate applies `condition_number` to the components that are computed.
    decay = condition_number ** (-np.arange(size) / n_components)
    if spectrum_type == "geometric":
        return decay
    if spectrum_type == "clustered":
        # Groups of three values with a relative spacing of 1e-6.
        return decay[np.arange(size) // 3 * 3] * (1 - 1e-6 * np.arange(size))
    assert spectrum_type == "rank_deficient"
    return decay * (np.arange(size) <= n_components // 2)


def make_matrix(case, singular_values, offset, dtype):
    left_vectors, right_vectors = make_singular_vectors(case.shape, case.is_sparse)
    X = left_vectors * singular_values @ right_vectors.T
    # An offset in all columns would fill in a sparse matrix.
    X[:, : 2 if case.is_sparse else None] += offset
    return sp.csr_array(X, dtype=dtype) if case.is_sparse else X.astype(dtype)


def check_against_lapack(model, X, is_iterative):
    dtype = X.dtype.type
    n_components = len(model.components_)
    singular_values, right_vectors = compute_svd(X, center=isinstance(model, PCA))
    eigenvalues = singular_values**2
    expected = eigenvalues[:n_components]
    separations = abs(expected[:, None] - eigenvalues)
    spectral_gaps = np.partition(separations, 1, axis=1)[:, 1]

    precision = ROUNDING_FACTOR * np.finfo(dtype).eps
    # The backward error of centering and of a float64 SVD, which also applies to the reference.
    svd_error = ROUNDING_FACTOR * np.finfo(np.float64).eps * np.sqrt((X**2).sum())
    rounding_errors = svd_error * (2 * np.sqrt(expected) + svd_error)
    rounding_errors += precision * (expected / MIN_EIGENVALUE_RATIOS[dtype]).clip(max=expected[0])
    residuals = np.zeros(n_components)
    if is_iterative:
        residuals = RESIDUAL_MARGIN * LANCZOS_TOLERANCES[dtype] * expected
        rounding_errors += RANK_TOLERANCE * expected[0]
    convergence_errors = residuals**2 / np.maximum(spectral_gaps, residuals).clip(1e-300)
    actual = model.singular_values_.astype(np.float64) ** 2
    assert_array_less(abs(actual - expected), convergence_errors + rounding_errors)

    total_residuals = residuals + rounding_errors
    # Along a singular vector, the backward error adds a residual in proportion to its `σ`.
    directional_residuals = total_residuals[:, None] + svd_error * singular_values
    projection_bounds = precision + directional_residuals / separations.clip(1e-150)
    orthogonality_bounds = precision + ORTHOGONALITY_TOLERANCE
    if X.shape[0] < X.shape[1]:
        # `v = Xᵀ u / σ` amplifies the error of `u` along the vectors of larger singular values.
        scales = np.sqrt(expected).clip(svd_error)
        projection_bounds *= (singular_values / scales[:, None]).clip(1)
        pair_residuals = np.maximum.outer(total_residuals, total_residuals)
        orthogonality_bounds += pair_residuals / np.outer(scales, scales)
        projection_bounds[:, :n_components] += orthogonality_bounds
    components = model.components_.astype(np.float64)
    projections = components @ right_vectors.T
    assert_array_less(abs(projections), projection_bounds)
    null_space_norms = np.linalg.norm(components - projections @ right_vectors, axis=1)
    assert_array_less(null_space_norms * expected, total_residuals)
    assert_array_less(abs(components @ components.T - np.eye(n_components)), orthogonality_bounds)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
@parametrize_dtype
@settings(max_examples=settings().max_examples // 4 + 1)
@given(
    spectrum_type=st.sampled_from(["geometric", "flat", "clustered", "rank_deficient"]),
    condition_number=condition_numbers,
    offset=offsets,
    data=st.data(),
)
def test_svd_matches_lapack(case, dtype, spectrum_type, condition_number, offset, data):
    size = min(case.shape)
    if case.is_iterative:
        n_components = data.draw(st.integers(1, MAX_ITERATIVE_COMPONENTS))
    else:
        n_components = data.draw(st.just(size) | st.integers(1, size))
    singular_values = make_spectrum(spectrum_type, size, n_components, condition_number)
    X = make_matrix(case, singular_values, offset, dtype)
    check_against_lapack(PCA(n_components, svd_solver=case.solver).fit(X), X, case.is_iterative)
    if case.solver == "auto":
        check_against_lapack(TruncatedSVD(n_components).fit(X), X, case.is_iterative)


@pytest.mark.parametrize("case", ITERATIVE_CASES.values(), ids=ITERATIVE_CASES)
@parametrize_dtype
@settings(max_examples=settings().max_examples // 20 + 1)
@given(condition_number=st.floats(1.5, 100), offset=offsets, seed=st.integers(0, 1000))
def test_restarted_lanczos_matches_lapack(case, dtype, condition_number, offset, seed):
    """On this spectrum, Lanczos does not converge within its basis limit of 112 vectors."""
    n_components = MAX_ITERATIVE_COMPONENTS
    singular_values = make_spectrum("flat", min(case.shape), n_components, condition_number)
    X = make_matrix(case, singular_values, offset, dtype)
    model = PCA(n_components, svd_solver=case.solver, random_state=seed).fit(X)
    check_against_lapack(model, X, is_iterative=True)


@pytest.mark.parametrize("case", ITERATIVE_CASES.values(), ids=ITERATIVE_CASES)
@pytest.mark.parametrize("offset", [0.01, 1, 100])
def test_whitening_maps_null_components_to_zero(case, offset):
    """The mean lies outside the row space, so deflation does not remove its rounding error."""
    singular_values = make_spectrum("rank_deficient", min(case.shape), 6, 1000)
    X = make_matrix(case, singular_values, offset, np.float64)
    model = PCA(6, svd_solver=case.solver, whiten=True).fit(X)
    coordinates = model.transform(np.ones((1, case.shape[1])))[0]
    assert_array_equal(coordinates == 0, singular_values[:6] == 0)
