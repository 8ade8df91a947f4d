"""The kernel SVM workload."""

from functools import partial
from pathlib import Path

from benches import datasets
from benches.libraries import create_estimator
from benches.workload import SINGLE_THREAD, Job, Workload, bind_libraries


def _prepare_svc(library: str, seed: int, directory: Path) -> Job:
    n_samples = 10_000 // datasets.SAMPLE_STRIDE
    X, y = datasets.load_fashion()
    X_test, y_test = datasets.load_fashion("t10k")
    model = create_estimator(library, "svm.SVC")
    return Job(
        partial(model.fit, X[:n_samples], y[:n_samples]),
        lambda model: model.score(X_test[:2000], y_test[:2000]),
    )


WORKLOADS = {
    "svc": Workload(
        "10,000 rows of fashion, RBF",
        target_speedup=1.5,
        goal_speedup=4,
        metric="accuracy",
        clfast=partial(_prepare_svc, "clfast"),
        baselines=bind_libraries(_prepare_svc, "intelex", "scikit-learn"),
        variants=bind_libraries(_prepare_svc, SINGLE_THREAD),
        n_repeats=3,
    ),
}
