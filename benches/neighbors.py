"""The k-nearest neighbors workload."""

from functools import partial
from pathlib import Path

import numpy as np

from benches import datasets
from benches.libraries import create_estimator
from benches.metrics import compute_accuracy
from benches.workload import N_THREADS, SINGLE_THREAD, Job, Workload, bind_libraries
from clfast._utils.typing import IndexArray


def _prepare_knn(library: str, seed: int, directory: Path) -> Job:
    X, y = datasets.load_fashion()
    X_test, y_test = datasets.load_fashion("t10k")
    evaluate = partial(compute_accuracy, y_test)
    if library != "faiss":
        model = create_estimator(library, "neighbors.KNeighborsClassifier")
        return Job(lambda: model.fit(X, y).predict(X_test), evaluate)
    import faiss

    def predict_labels() -> IndexArray:
        _, neighbor_indices = faiss.knn(X_test, X, 5)
        votes = y[neighbor_indices][..., None] == np.arange(10)
        return votes.sum(axis=1).argmax(axis=1)

    faiss.omp_set_num_threads(N_THREADS)
    return Job(predict_labels, evaluate)


WORKLOADS = {
    "knn": Workload(
        "10,000 × 60,000 of fashion, k=5, exact",
        target_speedup=1.5,
        goal_speedup=5,
        metric="accuracy",
        clfast=partial(_prepare_knn, "clfast"),
        baselines=bind_libraries(_prepare_knn, "faiss", "intelex", "scikit-learn"),
        variants=bind_libraries(_prepare_knn, SINGLE_THREAD),
        n_repeats=3,
    ),
}
