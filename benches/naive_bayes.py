"""Naive Bayes workloads."""

from functools import partial
from pathlib import Path

from benches import datasets
from benches.libraries import create_estimator
from benches.metrics import compute_accuracy
from benches.workload import Job, Workload, bind_libraries


def _prepare_naive_bayes(
    class_name: str, library: str, seed: int, directory: Path, *, is_sparse: bool
) -> Job:
    X, y = datasets.load_classification_data(directory, "train", is_sparse=is_sparse)
    X_test, y_test = datasets.load_classification_data(directory, "test", is_sparse=is_sparse)
    model = create_estimator(library, f"naive_bayes.{class_name}")
    return Job(lambda: model.fit(X, y).predict(X_test), partial(compute_accuracy, y_test))


def _build_workload(class_name: str, dataset_name: str) -> Workload:
    prepare_job = partial(_prepare_naive_bayes, class_name, is_sparse=dataset_name == "tfidf")
    return Workload(
        f"{dataset_name}, fit and predict",
        target_speedup=1,
        metric="accuracy",
        clfast=partial(prepare_job, "clfast"),
        baselines=bind_libraries(prepare_job, "scikit-learn"),
        n_repeats=3,
    )


WORKLOADS = {
    "gaussian-nb": _build_workload("GaussianNB", "fashion"),
    "bernoulli-nb": _build_workload("BernoulliNB", "tfidf"),
}
