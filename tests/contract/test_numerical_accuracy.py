"""Sums accumulate in float64, and a sample's output does not depend on the other samples."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from tests.contract.estimators import parametrize_estimators, parametrize_matrix_estimators

pytestmark = pytest.mark.slow


@parametrize_estimators
def test_sample_output_is_independent_of_batch(entry, simd_level):
    X, y = entry.make_data(5000)
    variants = [X] if entry.takes_text else [X, sp.csr_array(X.astype(np.float32))]
    for X_variant in variants:
        model = entry.create_estimator().fit(X_variant, y)
        batch_output = entry.compute_output(model, X_variant)
        for subset in (slice(0, 1), slice(1717, 1718), slice(-10, None), slice(None, None, -1)):
            assert_array_equal(entry.compute_output(model, X_variant[subset]), batch_output[subset])


@parametrize_matrix_estimators
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_float32_with_large_offset_matches_float64_output(entry, convert, simd_level):
    X, y = entry.make_data(200, 1500)
    model = entry.create_estimator().fit(X, y)
    X_shifted = (X + 10_000).astype(np.float32)
    expected = entry.compute_output(model, X_shifted.astype(np.float64))
    assert_allclose(entry.compute_output(model, convert(X_shifted)), expected, rtol=1e-6, atol=1e-7)


@parametrize_matrix_estimators
def test_float32_fit_matches_float64_fit(entry, simd_level):
    X, y = entry.make_data(200)
    X = X.astype(np.float32)
    expected = entry.fit_and_apply(X.astype(np.float64), y)
    assert_allclose(entry.fit_and_apply(X, y), expected, atol=1e-4 * abs(expected).max())
