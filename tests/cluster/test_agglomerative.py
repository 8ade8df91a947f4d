from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist, pdist

from clfast.cluster import AgglomerativeClustering
from tests.cluster.strategies import blob_datasets, containers


@given(
    dataset=blob_datasets,
    container=containers,
    method=st.sampled_from(["single", "complete", "average"]),
    metric=st.sampled_from(["l2", "l1", "cosine", "precomputed"]),
)
def test_linkage_matrix_matches_scipy(simd_level, dataset, container, method, metric):
    X, _ = dataset
    scipy_metric = {"l1": "cityblock", "cosine": "cosine"}.get(metric, "euclidean")
    expected = linkage(pdist(X, scipy_metric), method)
    model = AgglomerativeClustering(linkage=method, metric=metric)
    model.fit(cdist(X, X) if metric == "precomputed" else container(X))
    assert_allclose(model.linkage_matrix_, expected, atol=1e-11)


@given(dataset=blob_datasets, container=containers)
def test_ward_linkage_is_accurate_with_large_offsets(dataset, container):
    X, y = dataset
    X = X + 1e6 * y[:, None]
    assert_allclose(AgglomerativeClustering().fit(container(X)).linkage_matrix_, linkage(X, "ward"))
