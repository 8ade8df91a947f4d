"""Constrained clustering workloads."""

from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np

from benches import datasets, kmeans
from benches.libraries import Model, restore_stable_cumsum
from benches.workload import N_THREADS, SINGLE_THREAD, Job, Workload, bind_libraries
from clfast._utils.typing import IndexArray


class Constraints(TypedDict):
    must_link: IndexArray
    cannot_link: IndexArray


def _sample_constraints(y: IndexArray, n_constraints: int) -> Constraints:
    """Sample equal numbers of must-link and cannot-link pairs.

    Uniformly drawn pairs would nearly all be cannot-links, which are easy to satisfy.
    """
    rng = np.random.default_rng(0)
    class_order = y.argsort(kind="stable")
    n_constraints //= datasets.SAMPLE_STRIDE
    positions = rng.integers(len(y) - 1, size=n_constraints)
    adjacent_pairs = np.column_stack([class_order[positions], class_order[positions + 1]])
    random_pairs = rng.integers(len(y), size=(n_constraints, 2))
    # Separate statements, because mypy takes exponential time on nested NumPy indexing.
    adjacent_classes = y[adjacent_pairs]
    random_classes = y[random_pairs]
    is_must_link = adjacent_classes[:, 0] == adjacent_classes[:, 1]
    is_cannot_link = random_classes[:, 0] != random_classes[:, 1]
    must_link = adjacent_pairs[is_must_link]
    cannot_link = random_pairs[is_cannot_link]
    return Constraints(
        must_link=must_link[: n_constraints // 2], cannot_link=cannot_link[: n_constraints // 2]
    )


def _prepare_small(library: str, seed: int, directory: Path, *, random_init: bool = False) -> Job:
    """Prepare a complete fit, including initialization, whose time is divided by its iterations."""
    from sklearn.metrics import normalized_mutual_info_score

    X_float32, y = datasets.make_blobs(5000, 50, 10)
    X = X_float32.astype(np.float64)
    constraints = _sample_constraints(y, 1000)

    def compute_nmi(model: Model) -> float:
        return float(normalized_mutual_info_score(y, model.labels_))

    if library == "clfast":
        from clfast.cluster import HMRFKMeans

        init = kmeans.sample_initial_centers(X, 10) if random_init else "neighborhoods"
        fit = partial(HMRFKMeans(10, init=init, random_state=seed).fit, X, **constraints)
        return Job(fit, compute_nmi, count_units=lambda model: model.n_iter_)
    restore_stable_cumsum()
    from active_semi_clustering.semi_supervised.pairwise_constraints import PCKMeans

    class InstrumentedPCKMeans(PCKMeans):
        n_iter_ = 0

        def _assign_clusters(self, *args: object) -> object:
            self.n_iter_ += 1
            return super()._assign_clusters(*args)

    np.random.seed(seed)
    must_link = list(map(tuple, constraints["must_link"].tolist()))
    cannot_link = list(map(tuple, constraints["cannot_link"].tolist()))
    fit = partial(InstrumentedPCKMeans(10).fit, X, ml=must_link, cl=cannot_link)
    return Job(fit, compute_nmi, count_units=lambda model: model.n_iter_)


def _prepare_tall(n_jobs: int, seed: int, directory: Path) -> Job:
    from clfast.cluster import HMRFKMeans

    X, y = datasets.make_blobs(1_000_000, 32, 256)
    init = kmeans.sample_initial_centers(X, 256)
    model = HMRFKMeans(256, init=init, max_iter=kmeans.N_ITERATIONS, tol=0, n_jobs=n_jobs)
    fit = partial(model.fit, X, **_sample_constraints(y, 100_000))
    return Job(fit, lambda model: kmeans.compute_inertia(X, model.cluster_centers_))


WORKLOADS = {
    "hmrf-small": Workload(
        "5,000 × 50, k=10, 1,000 constraints, an iteration",
        target_speedup=200,
        goal_speedup=1000,
        metric="NMI",
        clfast=partial(_prepare_small, "clfast"),
        baselines=bind_libraries(_prepare_small, "PCKMeans"),
        variants={"clfast, from random rows": partial(_prepare_small, "clfast", random_init=True)},
    ),
    "hmrf-tall": Workload(
        "kmeans-tall with 100,000 constraints",
        target_speedup=1,
        goal_speedup=3,
        metric="inertia",
        clfast=partial(_prepare_tall, N_THREADS),
        baselines={
            "faiss, unconstrained": partial(kmeans.prepare_faiss, kmeans.load_tall_blobs, 256)
        },
        variants={SINGLE_THREAD: partial(_prepare_tall, 1)},
        n_repeats=3,
    ),
}
