"""The agglomerative clustering workload."""

from functools import partial
from pathlib import Path

from benches import datasets
from benches.libraries import create_estimator
from benches.workload import Job, Workload, bind_libraries


def _prepare_ward(library: str, seed: int, directory: Path) -> Job:
    X = datasets.load_fashion_components(50)[:10_000]
    model = create_estimator(
        library, "cluster.AgglomerativeClustering", n_clusters=10, compute_distances=True
    )
    return Job(partial(model.fit, X), lambda model: float(model.distances_.sum()))


WORKLOADS = {
    "ward": Workload(
        "10,000 rows of those components",
        target_speedup=1,
        metric="total height",
        clfast=partial(_prepare_ward, "clfast"),
        baselines=bind_libraries(_prepare_ward, "scikit-learn"),
        n_repeats=3,
    ),
}
