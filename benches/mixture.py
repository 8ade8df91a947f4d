"""The Gaussian mixture workload."""

from functools import partial
from pathlib import Path

import numpy as np

from benches import datasets
from benches.libraries import create_estimator
from benches.workload import Job, Workload, bind_libraries


def _prepare_mixture(library: str, seed: int, directory: Path) -> Job:
    X = datasets.load_fashion_components(50)
    _, y = datasets.load_fashion()
    model = create_estimator(
        library,
        "mixture.GaussianMixture",
        n_components=10,
        weights_init=np.full(10, 0.1),
        means_init=np.array([X[y == label].mean(axis=0) for label in range(10)]),
        precisions_init=np.tile(np.eye(50), (10, 1, 1)),
    )
    return Job(partial(model.fit, X), lambda model: model.score(X))


WORKLOADS = {
    "mixture": Workload(
        "50 components of fashion, 10 full Gaussians",
        target_speedup=1,
        metric="log-density",
        clfast=partial(_prepare_mixture, "clfast"),
        baselines=bind_libraries(_prepare_mixture, "scikit-learn"),
        n_repeats=3,
    ),
}
