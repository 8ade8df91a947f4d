"""The self-organizing map workload."""

from functools import partial
from pathlib import Path

from benches import datasets
from benches.libraries import create_estimator
from benches.workload import Job, Workload, bind_libraries
from clfast._utils.typing import FloatArray


def _prepare_som(library: str, seed: int, directory: Path) -> Job:
    from scipy.spatial.distance import cdist

    X, _ = datasets.load_fashion()

    def compute_quantization_error(centers: FloatArray) -> float:
        return float(cdist(X[:5000], centers.reshape(100, -1)).min(axis=1).mean())

    if library != "MiniSom":
        model = create_estimator(library, "cluster.SelfOrganizingMap", random_state=0)
        return Job(lambda: model.fit(X).cluster_centers_, compute_quantization_error)
    from minisom import MiniSom

    def fit_minisom() -> FloatArray:
        model = MiniSom(10, 10, X.shape[1], random_seed=0)
        model.random_weights_init(X)
        model.train(X, len(X), random_order=True)
        return model.get_weights()

    return Job(fit_minisom, compute_quantization_error)


WORKLOADS = {
    "som": Workload(
        "fashion, a map of 10 × 10",
        target_speedup=10,
        metric="quantisation error",
        clfast=partial(_prepare_som, "clfast"),
        baselines=bind_libraries(_prepare_som, "MiniSom"),
        n_repeats=3,
    ),
}
