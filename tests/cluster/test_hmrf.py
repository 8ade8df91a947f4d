from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import kl_div
from sklearn.metrics import adjusted_rand_score

import clfast
from clfast.cluster import HMRFKMeans, KMeans
from tests.cluster.hmrf_helpers import (
    compute_optimal_centers,
    ignore_constraint_warnings,
    parametrize_distortion,
    smooth_distributions,
)
from tests.cluster.strategies import containers
from tests.reference.cluster import ConstraintField, compute_distortions, normalize_rows
from tests.synthetic_data import make_blobs, make_counts

#: The metric's regularization strength, as a fraction of the median feature's initial cost.
RELATIVE_REGULARIZATION = 0.3


class Problem(NamedTuple):
    X: np.ndarray
    initial_centers: np.ndarray
    #: `must_link` and `cannot_link`, as keyword arguments of `fit`.
    links: dict
    container: Callable


@st.composite
def problems(draw):
    """Draw a problem whose weighted links are random, and may contradict each other."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    n_samples = draw(st.integers(8, 45))
    n_clusters = draw(st.integers(2, 4))
    X, _ = make_counts(n_samples, draw(st.sampled_from([12, 40])), 3, rng.integers(1000))
    X[:, 0] += rng.random(n_samples) / 10
    weight_scale = draw(st.sampled_from([0.002, 0.05, 2.0]))

    def add_weights(pairs):
        return [(i, j, weight_scale * rng.uniform(0.5, 2)) for i, j in pairs if i != j]

    def draw_pairs(max_pairs):
        return rng.integers(n_samples, size=(draw(st.integers(0, max_pairs)), 2))

    # A long chain forms a component that is large enough for the kernel to use summary statistics.
    chain_length = min(draw(st.sampled_from([0, 3, 30])), n_samples - 4)
    chain = [(index, index + 1) for index in range(chain_length)]
    links = {
        "must_link": add_weights([*chain, *draw_pairs(12)]),
        "cannot_link": add_weights(draw_pairs(8)),
    }
    initial_centers = X[:n_clusters] + rng.random((n_clusters, X.shape[1])) / 10
    return Problem(X, initial_centers, links, draw(containers))


def compute_regularization_strength(X, model):
    """Return the `λ` that the first metric step sets, given `model` after one iteration."""
    samples = normalize_rows(X, model.distortion)
    centers = model.cluster_centers_[model.labels_]
    if model.distortion == "euclidean":
        costs = (samples - centers) ** 2
    elif model.distortion == "cosine":
        costs = samples**2 / 4
    else:
        costs = kl_div(smooth_distributions(samples, samples), centers)
    feature_costs = costs.sum(axis=0)
    positive_costs = np.sort(feature_costs[feature_costs > 0])
    return RELATIVE_REGULARIZATION * positive_costs[len(positive_costs) // 2]


@ignore_constraint_warnings
@parametrize_distortion
@given(problem=problems())
def test_one_iteration_matches_reference(distortion, problem):
    X, initial_centers, links, container = problem
    n_clusters = len(initial_centers)
    field = ConstraintField(X, *links.values(), distortion)
    init = normalize_rows(initial_centers, distortion)
    initial_labels = field.assign(compute_distortions(X, init, distortion), np.full(len(X), -1))
    assume(len(set(initial_labels)) == n_clusters)
    expected_centers = compute_optimal_centers(X, initial_labels, distortion)
    costs = compute_distortions(X, expected_centers, distortion)
    model = HMRFKMeans(n_clusters, distortion=distortion, init=init, max_iter=1)
    model.fit(container(X), **links)
    assert_allclose(model.cluster_centers_, expected_centers, atol=1e-12)
    assert_array_equal(model.labels_, field.assign(costs, initial_labels))
    assert model.objective_ == pytest.approx(field.objective(costs, model.labels_))


@ignore_constraint_warnings
@parametrize_distortion
@pytest.mark.parametrize("learn_metric", [False, True])
@given(problem=problems())
def test_objective_is_non_increasing_and_matches_reference(distortion, learn_metric, problem):
    X, initial_centers, links, container = problem
    parameters = {"distortion": distortion, "learn_metric": learn_metric, "tol": 0}
    models = [
        HMRFKMeans(len(initial_centers), max_iter=max_iter, random_state=0, **parameters)
        for max_iter in range(1, 8)
    ]
    objectives = [model.fit(container(X), **links).objective_ for model in models]
    assert (np.diff(objectives) <= 1e-9).all()

    final_model = models[-1]
    metric = final_model.metric_
    costs = compute_distortions(X, final_model.cluster_centers_, distortion, metric)
    expected = ConstraintField(X, *links.values(), distortion, metric).objective(
        costs, final_model.labels_
    )
    if learn_metric:
        expected += compute_regularization_strength(X, models[0]) * (metric - 1).sum()
    assert final_model.objective_ == pytest.approx(expected, abs=1e-9)
    assert np.log(metric).sum() == pytest.approx(0, abs=1e-9)


@ignore_constraint_warnings
@parametrize_distortion
@pytest.mark.slow
def test_labels_do_not_depend_on_thread_count_with_many_constraints(distortion):
    X, _ = make_counts(30_000, 20, 5)
    pairs = np.random.default_rng(0).integers(30_000, size=(40_000, 2))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    links = {"must_link": pairs[:9000], "cannot_link": pairs[9000:]}
    clfast.set_num_threads(5)
    model = HMRFKMeans(5, distortion=distortion, constraint_weight=0.1, max_iter=3, random_state=0)
    serial_labels = model.set_params(n_jobs=1).fit(X, **links).labels_
    parallel_labels = model.set_params(n_jobs=5).fit(X, **links).labels_
    assert_array_equal(parallel_labels, serial_labels)


def test_unconstrained_fit_matches_kmeans():
    X, _ = make_blobs(1000, 5, 7, cluster_std=1.0)
    actual = HMRFKMeans(7, init=X[:7], tol=0).fit(X)
    expected = KMeans(7, init=X[:7], tol=0).fit(X)
    assert_array_equal(actual.labels_, expected.labels_)
    assert actual.objective_ == pytest.approx(expected.inertia_)


def test_contradiction_warning_lists_must_link_chain():
    X, _ = make_blobs(30, 2, 2)
    with pytest.warns(UserWarning, match="samples 0-1-2, but a cannot-link separates 0 from 2"):
        model = HMRFKMeans(2).fit(X, must_link=[(1, 2), (0, 1)], cannot_link=[(0, 2)])
    assert model.labels_[0] != model.labels_[2]


@pytest.mark.parametrize(("weight", "is_satisfied"), [(0.01, False), (5, True)])
def test_weight_determines_whether_constraint_is_satisfied(weight, is_satisfied):
    X = np.array([[0.0], [0.1], [0.2], [10], [10.1], [10.2]])
    labels = HMRFKMeans(2, init=[[0], [10]]).fit_predict(X, must_link=[(0, 3, weight)])
    assert (labels[0] == labels[3]) == is_satisfied


@pytest.mark.parametrize(("marker", "unlabelled"), [(None, None), (np.nan, None), (-1, -1)])
def test_partial_labels_are_equivalent_to_constraints(marker, unlabelled):
    X, _ = make_blobs(60, 4, 3, cluster_std=2.0)
    y = [7, 8, 7, 9, 9, 8, *[marker] * 54]
    actual = HMRFKMeans(3, unlabelled=unlabelled, random_state=0).fit_predict(X, y)
    links = {"must_link": [(0, 2), (1, 5), (3, 4)], "cannot_link": [(2, 5), (2, 3), (1, 4)]}
    assert_array_equal(actual, HMRFKMeans(3, random_state=0).fit_predict(X, **links))
    assert adjusted_rand_score(actual[:6], y[:6]) == 1


@pytest.mark.parametrize(
    ("n_clusters", "weight", "recovers_classes"), [(3, 1, True), (2, 1, False), (3, 1e-6, False)]
)
@pytest.mark.slow
def test_transitive_closure_of_many_labels_is_not_materialized(
    n_clusters, weight, recovers_classes
):
    # The closure has 5e9 pairs, and many are violated unless the classes are recovered.
    X, y = make_blobs(100_000, 4, 3, cluster_std=1.0)
    model = HMRFKMeans(n_clusters, constraint_weight=weight, max_iter=3, random_state=0).fit(X, y)
    assert (adjusted_rand_score(model.labels_, y) == 1) == recovers_classes


@parametrize_distortion
def test_learned_metric_upweights_features_that_predict_constraints(distortion):
    y = np.arange(400) % 2
    nuisance_factor = np.arange(400) // 2 % 2
    rates = np.hstack([2 + 12 * np.eye(2)[y], 2 + 25 * np.eye(2)[nuisance_factor]])
    X = np.random.default_rng(0).poisson(rates)
    model = HMRFKMeans(2, distortion=distortion, learn_metric=True, random_state=0)
    model.fit(X, [*y[:120], *[None] * 280])
    assert model.metric_[:2].min() > 2 * model.metric_[2:].max()
    assert adjusted_rand_score(model.predict(X), y) > 0.9


@pytest.mark.parametrize(
    ("links", "message"),
    [
        (
            {"must_link": [(0, 30)]},
            r"must_link contains the sample index 30; it must be an integer in \[0, 30\)",
        ),
        ({"must_link": [(-1, 2)]}, "contains the sample index -1"),
        ({"must_link": [(0.5, 2)]}, "contains the sample index 0.5"),
        ({"must_link": [0, 1]}, r"must_link is \[0, 1\]; it must contain pairs"),
        ({"cannot_link": np.zeros((2, 4))}, r"shape \(2, 4\)"),
        ({"cannot_link": [(1, 2, -1)]}, "the weight -1"),
        ({"cannot_link": [(3, 3)]}, r"the pair \(3, 3\); its sample indices must differ"),
    ],
)
def test_invalid_links_are_rejected(links, message):
    X, _ = make_blobs(30, 2, 2)
    with pytest.raises(ValueError, match=message):
        HMRFKMeans(2).fit(X, **links)


def test_i_divergence_rejects_negative_values_and_ignores_unseen_feature():
    model = HMRFKMeans(2, distortion="i_divergence", random_state=0)
    with pytest.raises(ValueError, match="Negative values"):
        model.fit([[1, -1], [1, 2]])
    model.fit([[5, 0, 0], [0, 5, 0], [4, 1, 0], [0, 0, 0]])
    assert_array_equal(model.predict([[1, 0, 9], [0, 1, 9]]), model.labels_[:2])
