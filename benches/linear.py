"""Workloads of linear models that are fitted to convergence."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import logsumexp

from benches import datasets
from benches.datasets import DatasetLoader, Features
from benches.libraries import Model, create_estimator
from benches.workload import SINGLE_THREAD, Job, Workload, bind_libraries
from clfast._utils.typing import Float64Array, IndexArray

LOGISTIC_C = 10


def _get_coefficients(model: Model) -> tuple[Float64Array, Float64Array]:
    return np.asarray(model.coef_, np.float64), np.asarray(model.intercept_, np.float64)


def _prepare_logistic(library: str, seed: int, directory: Path, **params: object) -> Job:
    X, y = datasets.load_news_tfidf(directory)
    class_path = "linear_model.LogisticRegression"
    model = create_estimator(library, class_path, alpha=1 / LOGISTIC_C, random_state=seed, **params)

    def compute_objective(model: Model) -> float:
        weights, intercepts = _get_coefficients(model)
        scores = X @ weights.T + intercepts
        losses = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
        return float(LOGISTIC_C * losses.sum() + (weights**2).sum() / 2)

    return Job(lambda: model.fit(X, y), compute_objective)


def _prepare_linear_svm(library: str, seed: int, directory: Path) -> Job:
    X, y = datasets.load_news_tfidf(directory)
    model = create_estimator(library, "svm.LinearSVC", random_state=seed)

    def compute_objective(model: Model) -> float:
        weights, intercepts = _get_coefficients(model)
        signs = np.where(y[:, None] == np.arange(len(weights)), 1.0, -1.0)
        losses = np.maximum(0, 1 - signs * (X @ weights.T + intercepts.ravel())) ** 2
        return float(losses.sum() + ((weights**2).sum() + (intercepts**2).sum()) / 2)

    return Job(lambda: model.fit(X, y), compute_objective)


def _load_binary_fashion(directory: Path) -> tuple[Features, IndexArray]:
    X, y = datasets.load_fashion()
    return X, y // 5


def _load_binary_news(directory: Path) -> tuple[Features, IndexArray]:
    """Convert to float64, because scikit-learn's `Lasso` diverges on this matrix in float32."""
    X, y = datasets.load_binary_news_tfidf(directory)
    return X.astype(np.float64), y


def _prepare_regression(
    class_name: str,
    alpha: float,
    load_dataset: DatasetLoader,
    library: str,
    seed: int,
    directory: Path,
) -> Job:
    X, binary_labels = load_dataset(directory)
    y = (2.0 * binary_labels - 1).astype(X.dtype)
    params = {"alpha": alpha} if alpha else {}
    model = create_estimator(library, f"linear_model.{class_name}", **params)

    def compute_objective(model: Model) -> float:
        weights, intercept = _get_coefficients(model)
        squared_error = float(((X @ weights + intercept - y) ** 2).sum())
        if class_name == "Lasso":
            return squared_error / (2 * len(y)) + alpha * float(abs(weights).sum())
        return squared_error + alpha * float(weights @ weights)

    return Job(lambda: model.fit(X, y), compute_objective)


def _build_regression_workload(class_name: str, dataset_name: str, alpha: float = 0) -> Workload:
    load_dataset = _load_binary_news if dataset_name == "tfidf" else _load_binary_fashion
    prepare_job = partial(_prepare_regression, class_name, alpha, load_dataset)
    return Workload(
        f"{dataset_name}, {class_name}" + (f", alpha={alpha:g}" if alpha else ""),
        target_speedup=1,
        metric="minimum",
        clfast=partial(prepare_job, "clfast"),
        baselines=bind_libraries(prepare_job, "scikit-learn"),
        n_repeats=3,
    )


WORKLOADS = {
    "logistic": Workload(
        f"tfidf, 20 classes, C={LOGISTIC_C}",
        target_speedup=4,
        goal_speedup=10,
        metric="minimum",
        clfast=partial(_prepare_logistic, "clfast"),
        baselines={
            f"scikit-learn, {solver}": partial(_prepare_logistic, "scikit-learn", solver=solver)
            for solver in ("newton-cg", "sag", "lbfgs")
        },
        variants=bind_libraries(_prepare_logistic, SINGLE_THREAD),
        n_repeats=3,
    ),
    "linear-svm": Workload(
        "tfidf, 20 classes, C=1",
        target_speedup=3,
        goal_speedup=6,
        metric="minimum",
        clfast=partial(_prepare_linear_svm, "clfast"),
        baselines=bind_libraries(_prepare_linear_svm, "scikit-learn"),
        variants=bind_libraries(_prepare_linear_svm, SINGLE_THREAD),
    ),
    "ridge-dense": _build_regression_workload("Ridge", "fashion", alpha=1),
    "ridge-sparse": _build_regression_workload("Ridge", "tfidf", alpha=1),
    "lasso-dense": _build_regression_workload("Lasso", "fashion", alpha=1e-3),
    "lasso-sparse": _build_regression_workload("Lasso", "tfidf", alpha=1e-4),
    "ols-dense": _build_regression_workload("LinearRegression", "fashion"),
    "ols-sparse": _build_regression_workload("LinearRegression", "tfidf"),
}
