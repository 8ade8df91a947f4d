"""Clustering NMI against the number of pairwise queries, on the three politics newsgroups."""

from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import normalized_mutual_info_score

from benches import datasets
from clfast._utils.typing import CsrMatrix, IndexArray, LabelArray
from clfast.active import ExploreConsolidate
from clfast.cluster import HMRFKMeans, SphericalKMeans
from clfast.text import TfidfVectorizer

NEWSGROUPS = "talk.politics.guns", "talk.politics.mideast", "talk.politics.misc"
N_SAMPLES_PER_CLASS = 100
QUERY_BUDGETS = 0, 50, 100, 200, 300, 500, 750, 1000
N_RUNS = 10


class Constraints(NamedTuple):
    must_link: ArrayLike
    cannot_link: ArrayLike


class QueryCurve(TypedDict):
    """The mean NMI and its standard error for each of `QUERY_BUDGETS`."""

    mean: list[float]
    error: list[float]


def _query_random_pairs(y: LabelArray, budget: int, seed: int) -> Constraints:
    all_pairs = np.column_stack(np.triu_indices(len(y), 1))
    pairs = np.random.default_rng(seed).permutation(all_pairs)[:budget]
    is_same_class = y[pairs[:, 0]] == y[pairs[:, 1]]
    return Constraints(must_link=pairs[is_same_class], cannot_link=pairs[~is_same_class])


def _query_active_pairs(X: CsrMatrix, y: LabelArray, budget: int, seed: int) -> Constraints:
    selector = ExploreConsolidate(
        len(NEWSGROUPS), max_queries=budget, distortion="cosine", random_state=seed
    )
    selector.fit(X, lambda i, j: y[i] == y[j])
    return Constraints(must_link=selector.must_link_, cannot_link=selector.cannot_link_)


def _score_methods(texts: list[str], labels: LabelArray, seed: int) -> dict[str, list[float]]:
    """Cluster all samples. Query pairs from the first half, and compute NMI on the second half."""
    rng = np.random.default_rng(seed)
    indices_by_class = [
        rng.choice(np.flatnonzero(labels == newsgroup), N_SAMPLES_PER_CLASS, replace=False)
        for newsgroup in NEWSGROUPS
    ]
    indices = rng.permutation(np.concatenate(indices_by_class))
    vectorizer = TfidfVectorizer(stop_words="english", min_df=3, max_df=0.5, sublinear_tf=True)
    X = vectorizer.fit_transform([texts[index] for index in indices])
    y = labels[indices]
    n_train = len(indices) // 2

    def compute_nmi(cluster_labels: IndexArray) -> float:
        return float(normalized_mutual_info_score(y[n_train:], cluster_labels[n_train:]))

    def score_constraints(constraints: Constraints) -> float:
        model = HMRFKMeans(len(NEWSGROUPS), distortion="cosine", random_state=seed)
        return compute_nmi(model.fit_predict(X, **constraints._asdict()))

    kmeans_nmi = compute_nmi(SphericalKMeans(len(NEWSGROUPS), random_state=seed).fit_predict(X))
    return {
        "k-means": [kmeans_nmi] * len(QUERY_BUDGETS),
        "HMRF, random pairs": [
            score_constraints(_query_random_pairs(y[:n_train], budget, seed))
            for budget in QUERY_BUDGETS
        ],
        "HMRF, active pairs": [
            score_constraints(_query_active_pairs(X[:n_train], y[:n_train], budget, seed))
            for budget in QUERY_BUDGETS
        ],
    }


def measure_query_curves(directory: Path) -> dict[str, QueryCurve]:
    texts, labels = datasets.load_news("train", headers=False)
    runs = [_score_methods(texts, np.array(labels), seed) for seed in range(N_RUNS)]
    curves = {}
    for method in runs[0]:
        scores = np.array([run[method] for run in runs])
        curves[method] = QueryCurve(
            mean=scores.mean(axis=0).round(4).tolist(),
            error=(scores.std(axis=0, ddof=1) / N_RUNS**0.5).round(4).tolist(),
        )
    return curves
