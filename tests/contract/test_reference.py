"""Each estimator agrees with its NumPy reference implementation."""

from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.contract.estimators import allow_duplicate_samples, parametrize_estimators


@parametrize_estimators
@allow_duplicate_samples
@given(data=st.data())
def test_output_matches_reference(entry, simd_level, data):
    X, y, fit_params = data.draw(entry.data_strategy)
    model = entry.create_estimator(**data.draw(entry.parameter_strategy)).fit(X, y, **fit_params)
    expected = entry.compute_expected(model, X, y, **fit_params)
    assert_allclose(entry.compute_output(model, X), expected, rtol=1e-7, atol=entry.tolerance)
