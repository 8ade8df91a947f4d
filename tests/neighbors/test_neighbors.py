import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import NearestNeighbors as SklearnNearestNeighbors

import clfast
from clfast.neighbors import KNeighborsClassifier, NearestNeighbors, neighbor_graph
from clfast.text import TfidfVectorizer
from tests.reference.neighbors import compute_distances
from tests.synthetic_data import make_blobs, make_topics

parametrize_metric = pytest.mark.parametrize("metric", ["euclidean", "cosine"])
parametrize_container = pytest.mark.parametrize("container", [np.asarray, sp.csr_array])


@parametrize_metric
@given(
    shape=st.tuples(st.sampled_from([6, 97, 600]), st.integers(1, 70)),
    offset=st.sampled_from([0, 1e4]),
    dtypes=st.tuples(*[st.sampled_from([np.float32, np.float64])] * 2),
    containers=st.tuples(*[st.sampled_from([np.asarray, sp.csr_array])] * 2),
)
def test_kneighbors_is_exact(metric, shape, offset, dtypes, containers, simd_level):
    rng = np.random.default_rng(shape)

    def make_samples(n_samples, dtype, container):
        size = (n_samples, shape[1])
        return container(
            ((rng.normal(size=size) + offset) * (rng.random(size) < 0.8)).astype(dtype)
        )

    X = make_samples(shape[0], dtypes[0], containers[0])
    queries = make_samples(9, dtypes[1], containers[1])
    indices = NearestNeighbors(metric=metric).fit(X).kneighbors(queries, return_distance=False)
    distances = compute_distances(queries, X, metric)
    actual = np.take_along_axis(distances, indices, axis=1)
    assert_allclose(actual, np.sort(distances)[:, :5], rtol=1e-12, atol=1e-14)


@parametrize_metric
@parametrize_container
def test_search_methods_match_sklearn(metric, container):
    X = container(make_blobs(80, 6, 3)[0])
    parameters = {"metric": metric, "radius": 0.8 if metric == "euclidean" else 0.05}
    model = NearestNeighbors(**parameters).fit(X)
    sklearn_model = SklearnNearestNeighbors(**parameters).fit(X)
    for queries in (container(make_blobs(9, 6, 3)[0] + 0.1), None):
        assert_allclose(model.kneighbors(queries), sklearn_model.kneighbors(queries), atol=1e-9)
        radius_results = zip(
            model.radius_neighbors(queries),
            sklearn_model.radius_neighbors(queries, sort_results=True),
            strict=True,
        )
        for actual, expected in radius_results:
            assert actual.shape == expected.shape
            assert_allclose(np.concatenate(actual), np.concatenate(expected), atol=1e-9)
        for method_name in ("kneighbors_graph", "radius_neighbors_graph"):
            for mode in ("connectivity", "distance"):
                actual = getattr(model, method_name)(queries, mode=mode)
                expected = getattr(sklearn_model, method_name)(queries, mode=mode)
                assert_allclose(actual.toarray(), expected.toarray(), atol=1e-9)


@parametrize_metric
@parametrize_container
def test_ties_are_ordered_by_index_and_exclude_query(metric, container):
    model = NearestNeighbors(n_neighbors=2, metric=metric).fit(container(np.ones((700, 4))))
    _, indices = model.kneighbors()
    assert indices[[0, 1, 699]].tolist() == [[1, 2], [0, 2], [0, 1]]


@parametrize_container
@pytest.mark.parametrize("scale", [1e-160, 1e-300])
def test_cosine_distance_does_not_underflow_for_small_norms(container, scale):
    X = np.random.default_rng(0).normal(size=(60, 5))
    X[7] = 0
    X_scaled = X * np.resize([scale, 1], (60, 1))
    model = NearestNeighbors(metric="cosine").fit(container(X_scaled))
    expected = compute_distances(X, X, "cosine")
    for n_queries in (1, 60):
        actual, _ = model.kneighbors(container(X_scaled[:n_queries]))
        assert_allclose(actual, np.sort(expected)[:n_queries, :5], atol=1e-14)
    graph = neighbor_graph(container(X_scaled), 4, metric="cosine", exact=False).distances.tocoo()
    assert_allclose(graph.data, expected[graph.row, graph.col], atol=1e-14)


def test_n_neighbors_above_candidate_count_is_rejected():
    with pytest.raises(ValueError, match="n_neighbors is 3; it must be at most 2"):
        NearestNeighbors(n_neighbors=3).fit(np.eye(3)).kneighbors()
    with pytest.raises(ValueError, match="n_neighbors is 3; it must be less than n_samples=3"):
        neighbor_graph(np.eye(3), 3)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ravel, r"the shape \(6,\); it must be \(3, 2\)"),
        (lambda distances: distances - 1, "returned -1.0; each weight must be finite and >= 0"),
        (np.zeros_like, "only zeros for query 0"),
    ],
)
def test_invalid_vote_weights_are_rejected(weights, message):
    model = KNeighborsClassifier(2, weights=weights).fit(np.eye(3), [0, 1, 1])
    with pytest.raises(ValueError, match=message):
        model.predict(np.eye(3))


@parametrize_metric
@pytest.mark.parametrize("input_type", ["dense", "text"])
def test_approximate_graph_has_exact_distances_and_estimates_recall(metric, input_type):
    if input_type == "dense":
        X, _ = make_blobs(3000, 40, 5)
    else:
        X = TfidfVectorizer().fit_transform(make_topics(3000)[0])
    graph = neighbor_graph(X, 6, metric=metric, exact=False)
    exact_graph = neighbor_graph(X, 6, metric=metric, exact=True)
    distances = graph.distances.data.reshape(-1, 6)
    indices = graph.distances.indices.reshape(-1, 6)
    expected = np.take_along_axis(compute_distances(X[:5], X, metric), indices[:5], axis=1)
    assert_allclose(distances[:5], expected, atol=1e-12)
    assert all(len({query, *neighbors}) == 7 for query, neighbors in enumerate(indices))
    recall = (distances <= exact_graph.distances.data.reshape(-1, 6)[:, -1:]).mean()
    assert recall > 0.85
    assert graph.recall == pytest.approx(recall, abs=0.03)
    assert exact_graph.recall == 1
    clfast.set_num_threads(1)
    serial_graph = neighbor_graph(X, 6, metric=metric, exact=False)
    assert_array_equal(serial_graph.distances.data, distances.ravel())


@parametrize_metric
@given(
    n_features=st.sampled_from([1, 3, 16, 33, 96]),
    rank=st.sampled_from([2, 5, 96]),
    dtype=st.sampled_from([np.float32, np.float64]),
    variant=st.sampled_from(["unmodified", "ties", "offset", "small", "outlier", "outlier_query"]),
    seed=st.integers(0, 1000),
)
def test_pruned_search_matches_unpruned_search(
    metric, n_features, rank, dtype, variant, seed, simd_level
):
    """Only large query batches are pruned by bounding boxes, quantization and projection."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1300, rank)) @ rng.normal(size=(rank, n_features))
    X += rng.normal(0, 0.05, X.shape)
    X[5:20] = X[4]
    X[20:22] = 0
    if variant == "outlier_query":
        X[-1] *= 1e4
    elif variant == "outlier":
        X[0] *= 1e4
    X = {"ties": X.round(), "offset": X + 1e4, "small": X * 1e-25}.get(variant, X).astype(dtype)
    model = NearestNeighbors(metric=metric).fit(X[:-100])
    batch_results = [model.kneighbors(batch) for batch in np.array_split(X, 5)]
    batch_distances, batch_indices = zip(*batch_results, strict=True)
    distances, indices = model.kneighbors(X)
    assert np.array_equal(distances, np.vstack(batch_distances))
    assert np.array_equal(indices, np.vstack(batch_indices))

    radius = float(np.median(batch_distances[1][:, -1]))
    pruned_indices = model.radius_neighbors(X, radius, return_distance=False)
    _, unpruned_indices = model.radius_neighbors(X[:60], radius)
    for actual, expected in zip(pruned_indices[:60], unpruned_indices, strict=True):
        assert np.array_equal(actual, expected)


@pytest.mark.parametrize("n_queries", [1, 20])
def test_nan_written_to_training_samples_after_search_is_rejected(n_queries):
    X = np.random.default_rng(0).random((50, 20))
    model = NearestNeighbors().fit(X)
    queries = X[:n_queries].copy()
    model.kneighbors(queries)
    _, indices = pickle.loads(pickle.dumps(model)).kneighbors(queries)
    assert indices[0, 0] == 0
    X[30, 18] = np.nan
    with pytest.raises(ValueError, match="no longer finite"):
        model.kneighbors(queries)
