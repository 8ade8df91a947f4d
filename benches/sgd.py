"""Stochastic gradient descent workloads."""

from functools import partial
from pathlib import Path

import numpy as np

from benches import datasets
from benches.datasets import DatasetLoader
from benches.libraries import Model, create_estimator
from benches.workload import N_THREADS, Job, Workload, bind_libraries


def _prepare_sgd(
    load_dataset: DatasetLoader, n_epochs: int, library: str, seed: int, directory: Path
) -> Job:
    X, y = load_dataset(directory)
    model = create_estimator(
        library,
        "linear_model.SGDClassifier",
        max_iter=n_epochs,
        tol=None,
        random_state=seed,
        n_jobs=N_THREADS,
    )

    def compute_objective(model: Model) -> float:
        """Return the mean hinge loss plus the penalty, summed over the classes."""
        weights = np.asarray(model.coef_, np.float64)
        signs = np.where(y[:, None] == model.classes_[-len(weights) :], 1.0, -1.0)
        losses = np.maximum(0, 1 - signs * (X @ weights.T + model.intercept_))
        return float(losses.mean(axis=0).sum() + model.alpha * (weights**2).sum() / 2)

    def evaluate_fixed_order() -> float:
        order = np.random.default_rng(seed).permutation(len(y))
        return compute_objective(model.set_params(shuffle=False).fit(X[order], y[order]))

    return Job(lambda: model.fit(X, y), compute_objective, evaluate_fixed_order)


def _build_workload(
    dataset_description: str,
    load_dataset: DatasetLoader,
    *,
    n_epochs: int,
    target_speedup: float,
    goal_speedup: float,
) -> Workload:
    prepare_job = partial(_prepare_sgd, load_dataset, n_epochs)
    return Workload(
        f"{dataset_description}, hinge, {n_epochs} epochs",
        target_speedup=target_speedup,
        goal_speedup=goal_speedup,
        metric="objective",
        clfast=partial(prepare_job, "clfast"),
        baselines=bind_libraries(prepare_job, "scikit-learn"),
        n_repeats=20,
    )


WORKLOADS = {
    "sgd-sparse": _build_workload(
        "tfidf, 20 classes", datasets.load_news_tfidf, n_epochs=10, target_speedup=4, goal_speedup=8
    ),
    "sgd-dense": _build_workload(
        "fashion", lambda _: datasets.load_fashion(), n_epochs=5, target_speedup=8, goal_speedup=20
    ),
    "sgd-binary": _build_workload(
        "tfidf, 2 classes",
        datasets.load_binary_news_tfidf,
        n_epochs=10,
        target_speedup=1.5,
        goal_speedup=3,
    ),
}
