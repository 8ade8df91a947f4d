import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits

from clfast import _core
from clfast._utils.validation import Features
from clfast.cluster import SelfOrganizingMap
from tests.cluster.strategies import blob_datasets, containers
from tests.reference import som


@given(
    dataset=blob_datasets,
    container=containers,
    shape=st.sampled_from([(1, 4), (3, 2)]),
    sigma=st.floats(0.3, 3),
)
def test_center_update_matches_reference(simd_level, dataset, container, shape, sigma):
    X, _ = dataset
    model = SelfOrganizingMap(shape, max_iter=1).fit(X)
    context = _core.CallContext()
    features = Features.from_array(container(X), context)
    centers = np.random.default_rng(0).normal(size=model.cluster_centers_.shape)
    actual = model._update_centers(context, features, centers, sigma)
    assert_allclose(actual, som.run_som_step(X, centers, shape, sigma), atol=1e-12)


def test_grid_positions_are_monotonic_along_line():
    X = np.linspace(0, 1, 500)[:, None] * [1, 2]
    model = SelfOrganizingMap((1, 12), random_state=0).fit(X)
    column_steps = np.diff(model.positions(X)[:, 1])
    assert column_steps.min() * column_steps.max() == 0
    assert column_steps.sum() != 0


def test_map_of_digits_preserves_topology():
    X, _ = load_digits(return_X_y=True)
    model = SelfOrganizingMap(random_state=0).fit(X)
    assert model.topographic_error(X) < 0.15
    assert_allclose(model.quantization_error(X), model.transform(X).min(axis=1).mean())


def test_plot_annotates_units_with_labels_or_sample_counts():
    X, y = load_digits(return_X_y=True)
    model = SelfOrganizingMap(random_state=0).fit(X)
    axes = model.plot(X, [f"${label}" for label in y])
    axes.figure.draw_without_rendering()
    assert {text.get_text() for text in axes.texts} == {f"${digit}" for digit in range(10)}
    assert sum(int(text.get_text()) for text in model.plot(X).texts) == len(X)
