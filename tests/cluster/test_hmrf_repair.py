"""HMRFKMeans against exhaustive search on small problems."""

from itertools import combinations, product

import numpy as np
import pytest
import scipy.sparse as sp

from clfast.cluster import HMRFKMeans
from tests.cluster.hmrf_helpers import (
    compute_optimal_centers,
    ignore_constraint_warnings,
    parametrize_distortion,
)
from tests.reference.cluster import ConstraintField, compute_distortions

pytestmark = ignore_constraint_warnings
N_SAMPLES = 7
#: The kernel ignores a move that lowers the objective by less than this fraction.
MIN_RELATIVE_GAIN = 1e-4


def create_problem(seed, weight, *, is_satisfiable):
    """Return random samples and links. Satisfiable links agree with a two-cluster partition."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0.1, 1, (N_SAMPLES, 3))
    groups = rng.integers(2, size=N_SAMPLES)
    links = {"must_link": [], "cannot_link": []}
    for i, j in rng.permutation(list(combinations(range(N_SAMPLES), 2)))[:5]:
        is_must_link = groups[i] == groups[j] if is_satisfiable else rng.random() < 0.4
        name = "must_link" if is_must_link else "cannot_link"
        links[name].append((i, j, weight * rng.uniform(0.5, 2)))
    return X, links


def compute_objective(X, field, labels, distortion):
    """Compute the objective of `labels` with each center at its optimum."""
    _, labels = np.unique(labels, return_inverse=True)
    centers = compute_optimal_centers(X, labels, distortion)
    return field.objective(compute_distortions(X, centers, distortion), labels)


@pytest.mark.parametrize("learn_metric", [False, True])
def test_middle_sample_is_separated_from_both_cannot_linked_samples(learn_metric):
    for seed in range(30):
        model = HMRFKMeans(2, learn_metric=learn_metric, random_state=seed)
        labels = model.fit_predict([[0], [10], [5]], cannot_link=[(0, 2), (1, 2)])
        assert labels[0] == labels[1] != labels[2]
        assert model.objective_ == pytest.approx(50)


@parametrize_distortion
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("weight", [0.05, 1.0])
@pytest.mark.slow
def test_no_move_of_constrained_sample_lowers_objective(distortion, container, weight):
    for seed in range(40):
        X, links = create_problem(seed, weight, is_satisfiable=False)
        n_clusters = 2 + seed % 2
        model = HMRFKMeans(n_clusters, distortion=distortion, tol=0, random_state=seed)
        labels = model.fit_predict(container(X), **links)
        field = ConstraintField(X, *links.values(), distortion)
        objective = compute_objective(X, field, labels, distortion)
        assert model.objective_ == pytest.approx(objective)
        constrained_indices = np.flatnonzero(
            (field.must_link_weights + field.cannot_link_weights).any(axis=1)
        )
        for index, cluster in product(constrained_indices, range(n_clusters)):
            moved_labels = labels.copy()
            moved_labels[index] = cluster
            moved_objective = compute_objective(X, field, moved_labels, distortion)
            assert moved_objective >= objective * (1 - MIN_RELATIVE_GAIN)


@parametrize_distortion
def test_satisfiable_constraints_with_large_weights_are_satisfied(distortion):
    for seed in range(100):
        X, links = create_problem(seed, 1e4, is_satisfiable=True)
        labels = HMRFKMeans(2, distortion=distortion, random_state=seed).fit_predict(X, **links)
        assert all(labels[i] == labels[j] for i, j, _ in links["must_link"])
        assert all(labels[i] != labels[j] for i, j, _ in links["cannot_link"])


@parametrize_distortion
def test_restarts_find_global_optimum(distortion):
    for seed in range(40):
        X, links = create_problem(seed, 1.0, is_satisfiable=seed % 2 == 0)
        field = ConstraintField(X, *links.values(), distortion)
        partitions = (
            np.array([0, *other_labels]) for other_labels in product([0, 1], repeat=N_SAMPLES - 1)
        )
        optimum = min(compute_objective(X, field, labels, distortion) for labels in partitions)
        model = HMRFKMeans(2, distortion=distortion, n_init=10, random_state=seed).fit(X, **links)
        assert optimum * (1 - 1e-9) <= model.objective_ <= optimum * (1 + MIN_RELATIVE_GAIN)


def test_violations_are_repaired_among_many_constraints():
    """With this many constrained samples, the search is limited to those with violations."""
    coordinates = np.array([0.0, 10, 5, 1000, 1000])
    X = np.zeros((2003, 10))
    X[:, 0] = coordinates.repeat([1, 1, 1, 1000, 1000])
    must_link = [(index, index + 1) for index in range(3, 2003, 2)]
    # The penalty exceeds the local distortion, but not the cost of a move to the distant cluster.
    cannot_link = [(0, 2, 1e-4), (1, 2, 1e-4)]
    model = HMRFKMeans(3, init=X[[0, 1, 3]])
    labels = model.fit_predict(X, must_link=must_link, cannot_link=cannot_link)
    assert labels[0] == labels[1] != labels[2]
    assert model.objective_ == pytest.approx(50)
