"""The Fuzzy ART workload."""

from functools import partial
from pathlib import Path

import numpy as np

from benches import datasets
from benches.libraries import create_estimator
from benches.workload import Job, Workload, bind_libraries
from clfast._utils.typing import Float64Array, IndexArray


def _prepare_fuzzy_art(library: str, seed: int, directory: Path) -> Job:
    X = datasets.load_fashion_components(20)[:5000]

    def compute_checksum(labels: IndexArray) -> float:
        return float(np.random.default_rng(0).random(len(X)) @ labels)

    if library != "artlib":
        model = create_estimator(
            library, "cluster.FuzzyART", vigilance=0.7, alpha=1e-3, learning_rate=0.5
        )
        return Job(lambda: model.fit(X).labels_, compute_checksum)
    from artlib import FuzzyART

    def fit_artlib(X: Float64Array) -> IndexArray:
        model = FuzzyART(0.7, 1e-3, 0.5)
        return model.fit(model.prepare_data(X)).labels_

    # artlib compiles its kernels on the first call.
    fit_artlib(X[:50])
    return Job(partial(fit_artlib, X), compute_checksum)


WORKLOADS = {
    "art": Workload(
        "5,000 rows of 20 components, Fuzzy ART",
        target_speedup=1,
        metric="checksum",
        clfast=partial(_prepare_fuzzy_art, "clfast"),
        baselines=bind_libraries(_prepare_fuzzy_art, "artlib"),
        n_repeats=3,
    ),
}
