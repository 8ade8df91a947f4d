import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from clfast._base import draw_seed
from clfast.active import ExploreConsolidate
from clfast.cluster import HMRFKMeans
from tests.reference.active import simulate_queries
from tests.synthetic_data import make_blobs

X, Y = make_blobs(120, 6, 4, cluster_std=0.8)


def is_same_cluster(i, j):
    return Y[i] == Y[j]


@pytest.mark.parametrize("strategy", ["random", "min_max"])
@pytest.mark.parametrize("distortion", ["euclidean", "cosine"])
@pytest.mark.parametrize("budget", [0, 1, 30, 1000])
def test_respects_max_queries_and_infers_only_true_constraints(strategy, distortion, budget):
    queries = []
    model = ExploreConsolidate(
        4, max_queries=budget, strategy=strategy, distortion=distortion, random_state=0
    )
    model.fit(X, lambda i, j: queries.append(frozenset((i, j))) or is_same_cluster(i, j))
    assert len(set(queries)) == len(queries) == model.n_queries_
    assert all(is_same_cluster(*pair) for pair in model.must_link_)
    assert not any(is_same_cluster(*pair) for pair in model.cannot_link_)
    if budget < 1000:
        assert len(queries) == budget
    else:
        assert sorted(map(len, model.neighborhoods_)) == [30] * 4
        # Neighborhoods are queried by ascending distance, and the last answer is inferred.
        assert len(queries) < 1.5 * len(X)
    links = model.must_link_
    assert model.fit(sp.csr_array(X), is_same_cluster).must_link_ == links


@pytest.mark.parametrize("strategy", ["random", "min_max"])
@pytest.mark.parametrize("distortion", ["euclidean", "cosine"])
@given(
    k=st.integers(2, 5), seed=st.integers(0, 1000), form=st.sampled_from([np.asarray, sp.csr_array])
)
def test_queries_equal_reference(strategy, distortion, k, seed, form):
    (rows, labels) = make_blobs(40, 5, k, seed, cluster_std=1.5)
    queries = []
    model = ExploreConsolidate(
        k, max_queries=1000, strategy=strategy, distortion=distortion, random_state=seed
    )
    model.fit(form(rows), lambda i, j: queries.append((i, j)) or labels[i] == labels[j])
    order = np.random.default_rng(draw_seed(seed)).permutation(40).tolist()
    assert (queries, model.neighborhoods_) == simulate_queries(
        rows, labels, order, k, distortion, strategy
    )


def test_explore_phase_finds_small_distant_cluster():
    rows = np.vstack([X, X[:1] + 100])
    model = ExploreConsolidate(2, max_queries=1, random_state=0).fit(
        rows, lambda i, j: 120 not in (i, j)
    )
    assert [120] in model.neighborhoods_


def test_min_max_queries_farthest_sample():
    line = np.arange(17.0)[:, None]
    queries = []
    ExploreConsolidate(2, max_queries=6, strategy="min_max", random_state=0).fit(
        line, lambda i, j: queries.append((i, j)) or (i < 8) == (j < 8)
    )
    visited = [queries[0][1], *dict.fromkeys(i for i, _ in queries)]
    for count, row in enumerate(visited[1:], 1):
        distances = abs(line - visited[:count]).min(axis=1)
        assert distances[row] == distances.max()


@pytest.mark.parametrize("seed", range(10))
def test_unknown_answer_adds_no_constraint_and_does_not_block(seed):
    ambiguous_indices = set(range(0, 120, 3))
    model = ExploreConsolidate(4, max_queries=150, random_state=seed)
    model.fit(X, lambda i, j: None if ambiguous_indices & {i, j} else is_same_cluster(i, j))
    assert not ambiguous_indices & {
        row for pair in model.must_link_ + model.cannot_link_ for row in pair
    }
    assert all(is_same_cluster(*pair) for pair in model.must_link_)
    assert len(model.neighborhoods_) == 4


def test_constraints_improve_clustering():
    rows = np.column_stack([X, 4 * np.random.default_rng(0).choice([-1, 1], 120)])
    selector = ExploreConsolidate(4, max_queries=150, random_state=0).fit(rows, is_same_cluster)
    links = {"must_link": selector.must_link_, "cannot_link": selector.cannot_link_}
    baseline_score, constrained_score = (
        adjusted_rand_score(HMRFKMeans(4, random_state=0).fit_predict(rows, **constraints), Y)
        for constraints in ({}, links)
    )
    assert constrained_score > baseline_score + 0.3


def test_answers_survive_oracle_exception():
    answers = iter([False] * 3)
    assert ExploreConsolidate(4).fit(X, lambda i, j: next(answers)).n_queries_ == 3
    model = ExploreConsolidate(4)
    answers = iter([False, "yes"])
    with pytest.raises(TypeError, match="answered 'yes'; it must be True, False or None"):
        model.fit(X, lambda i, j: next(answers))
    assert len(model.cannot_link_) == 1
