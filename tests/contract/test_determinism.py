"""Seeded results are bit-identical across thread counts, and close across SIMD levels."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import clfast
from clfast import _core
from tests.contract.estimators import parametrize_estimators

pytestmark = pytest.mark.slow

#: Large enough for a kernel to split the data into several blocks.
N_SAMPLES = 9000


@parametrize_estimators
def test_output_is_independent_of_thread_count(entry, simd_level):
    clfast.set_num_threads(7)
    X, y = entry.make_data(N_SAMPLES)
    variants = [X]
    if not entry.takes_text:
        variants += [X.astype(np.float32), sp.csr_array(X.astype(np.float32))]
    for X_variant in variants:
        expected = entry.fit_and_apply(X_variant, y, n_jobs=1)
        for n_jobs in (2, 7):
            assert_array_equal(entry.fit_and_apply(X_variant, y, n_jobs=n_jobs), expected)


@parametrize_estimators
def test_simd_output_matches_scalar_output(entry, simd_level):
    X, y = entry.make_data(N_SAMPLES)
    actual = entry.fit_and_apply(X, y)
    _core.force_simd_level("scalar")
    assert_allclose(actual, entry.fit_and_apply(X, y), atol=1e-4 if entry.takes_text else 1e-9)


@parametrize_estimators
def test_refit_discards_previous_state(entry):
    X, y = entry.make_data()
    model = entry.create_estimator().fit(*entry.make_data(90))
    assert_array_equal(entry.compute_output(model.fit(X, y), X), entry.fit_and_apply(X, y))
