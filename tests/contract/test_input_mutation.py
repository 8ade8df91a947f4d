"""Neither memory safety nor termination depends on the input staying unchanged during a call."""

import mmap
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from clfast import _core
from clfast._utils.validation import Features
from clfast.cluster import KMeans
from clfast.linear_model import SGDRegressor
from clfast.neighbors import NearestNeighbors
from tests.contract.mutation import OUT_OF_RANGE, SCENARIOS

pytestmark = pytest.mark.slow


def create_csr():
    return sp.csr_array(np.random.default_rng(0).random((50, 6)))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_input_mutation_causes_no_crash_or_hang(scenario):
    command = [sys.executable, "-m", "tests.contract.mutation", scenario]
    repository_root = Path(__file__).parents[2]
    result = subprocess.run(
        command, cwd=repository_root, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, f"{result.stdout.split()[-1:]}\n{result.stderr}"


@pytest.mark.parametrize("name", ["indices", "indptr"])
def test_callback_that_overwrites_pattern_does_not_change_fit(name):
    X = create_csr()
    initial_centers = X[:2].toarray()
    expected = KMeans(2, init=initial_centers).fit(X).cluster_centers_

    def overwrite_pattern(*_, **__):
        getattr(X, name).fill(OUT_OF_RANGE)
        return initial_centers

    assert_array_equal(KMeans(2, init=overwrite_pattern).fit(X).cluster_centers_, expected)


@pytest.mark.parametrize("name", ["indices", "indptr"])
def test_callback_receives_read_only_pattern(name):
    def make_writeable(X, *_, **__):
        getattr(X, name).flags.writeable = True

    with pytest.raises(ValueError, match="WRITEABLE"):
        KMeans(2, init=make_writeable).fit(create_csr())


def test_stored_samples_do_not_share_pattern_with_training_data():
    X = create_csr()
    model = NearestNeighbors().fit(X)
    expected = model.kneighbors(create_csr())
    X.indices.fill(OUT_OF_RANGE)
    assert_array_equal(model.kneighbors(create_csr()), expected)


def test_validated_pattern_is_not_copied_again():
    X = create_csr()
    validated = Features.from_array(X, _core.CallContext()).array
    revalidated = Features.from_array(validated, _core.CallContext()).array
    assert np.shares_memory(revalidated.data, X.data)
    assert np.shares_memory(revalidated.indices, validated.indices)
    assert not np.shares_memory(validated.indices, X.indices)


def test_validated_pattern_is_checked_against_new_shape_and_values():
    view = Features.from_array(create_csr(), _core.CallContext()).array
    pattern = (view.indices, view.indptr)
    with pytest.raises(ValueError, match="outside its width of 5"):
        _core.csr_matrix(_core.CallContext(), view.data, pattern, (50, 5))
    with pytest.raises(ValueError, match="299 values"):
        _core.csr_matrix(_core.CallContext(), view.data[1:], pattern, (50, 6))


@pytest.mark.parametrize("is_view", [False, True])
def test_matrix_cannot_be_reallocated_during_fit(is_view):
    base_array = np.random.default_rng(0).random((50, 6))

    def shrink_base_array(*_, **__):
        base_array.resize(1, refcheck=False)

    with pytest.raises(ValueError, match="cannot resize"):
        KMeans(2, init=shrink_base_array).fit(base_array[10:] if is_view else base_array)


def test_matrix_can_be_reallocated_after_fit():
    X = np.random.default_rng(0).random((50, 6))
    KMeans(2).fit(X)
    X.resize(1, refcheck=False)
    assert X.shape == (1,)


def test_memory_map_cannot_be_closed_during_fit():
    mapping = mmap.mmap(-1, 50 * 6 * 8)
    X = np.ndarray((50, 6), buffer=mapping)
    with pytest.raises(BufferError):
        KMeans(2, init=lambda *_, **__: mapping.close()).fit(X)


def test_targets_cannot_be_reallocated_during_kernel():
    X = np.random.default_rng(0).random((50, 6))
    y = X.sum(axis=1)

    class ShrinkingRegressor(SGDRegressor):
        def _open_progress_context(self, *_, **__):
            return nullcontext(_core.CallContext(1, lambda _: y.resize(1, refcheck=False)))

    with pytest.raises(ValueError, match="cannot resize"):
        ShrinkingRegressor(max_iter=10**9, tol=None).fit(X, y)


def test_decreasing_indptr_of_empty_csc_matrix_is_rejected():
    X = sp.csc_array((4, 3))
    X.indptr[1] = OUT_OF_RANGE
    with pytest.raises(ValueError, match="indptr"):
        KMeans(2).fit(X)
