"""The independent component analysis workload."""

from functools import partial
from pathlib import Path

import numpy as np

from benches import datasets
from benches.libraries import Model, create_estimator
from benches.workload import Job, Workload, bind_libraries


def _prepare_ica(library: str, seed: int, directory: Path) -> Job:
    X = datasets.load_fashion()[0].astype(np.float64)
    w_init = np.random.default_rng(0).normal(size=(20, 20))
    model = create_estimator(
        library, "decomposition.FastICA", n_components=20, w_init=w_init, whiten_solver="eigh"
    )

    def compute_contrast(model: Model) -> float:
        return float(np.log(np.cosh(model.transform(X))).mean())

    return Job(partial(model.fit, X), compute_contrast)


WORKLOADS = {
    "ica": Workload(
        "fashion, 20 sources",
        target_speedup=1,
        metric="contrast",
        clfast=partial(_prepare_ica, "clfast"),
        baselines=bind_libraries(_prepare_ica, "scikit-learn"),
        n_repeats=3,
    ),
}
