import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from clfast.cluster import FuzzyART
from tests.cluster.strategies import blob_datasets, containers
from tests.reference import fuzzy_art


@given(
    dataset=blob_datasets,
    container=containers,
    vigilance=st.floats(0.3, 0.95),
    alpha=st.sampled_from([1e-3, 1]),
    learning_rate=st.sampled_from([1, 0.5]),
)
def test_fit_predict_and_partial_fit_match_reference(
    simd_level, dataset, container, vigilance, alpha, learning_rate
):
    X, _ = dataset
    X_scaled = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    expected_labels, expected_weights = fuzzy_art.fit_fuzzy_art(
        X_scaled, vigilance, alpha, learning_rate
    )
    model = FuzzyART(vigilance, alpha=alpha, learning_rate=learning_rate).fit(container(X))
    assert_array_equal(model.labels_, expected_labels)
    assert_allclose(model.weights_, expected_weights, atol=1e-12)

    complement_coded = np.c_[X_scaled, 1 - X_scaled]
    overlaps = np.minimum(complement_coded[:, None], expected_weights).sum(axis=2)
    activations = overlaps / (alpha + expected_weights.sum(axis=1))
    predicted_labels = model.predict(container(X))
    assert_allclose(activations[range(len(X)), predicted_labels], activations.max(axis=1))

    model.set_params(scale=False).fit(X_scaled[:1]).partial_fit(X_scaled[1:])
    assert_array_equal(model.labels_, expected_labels[1:])
