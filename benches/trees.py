"""Tree ensemble workloads."""

import os
import shutil
import subprocess
from functools import partial
from pathlib import Path
from statistics import mean

from benches import datasets
from benches.libraries import Model, create_estimator, import_estimator
from benches.metrics import compute_accuracy
from benches.workload import N_THREADS, SINGLE_THREAD, Job, Workload, bind_libraries

N_FOREST_SAMPLES = 20_000 // datasets.SAMPLE_STRIDE


def _prepare_decorate(seed: int, directory: Path, **params: object) -> Job:
    training_sets = [datasets.load_uci(name) for name in datasets.DECORATE_DATASETS]
    estimator_class = import_estimator("clfast", "ensemble.DecorateClassifier")

    def fit_models() -> list[Model]:
        return [estimator_class(random_state=seed, **params).fit(X, y) for X, y in training_sets]

    def compute_mean_accuracy(models: list[Model]) -> float:
        return mean(model.score(X, y) for model, (X, y) in zip(models, training_sets, strict=True))

    return Job(fit_models, compute_mean_accuracy)


def _prepare_weka(seed: int, directory: Path) -> Job:
    jar_path = Path(os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar"))
    if not (jar_path.exists() and shutil.which("javac")):
        raise datasets.MissingDataError(
            f"the Weka baseline requires Weka 3.6 at WEKA_JAR={jar_path} and javac on PATH; "
            "see docs/performance.md"
        )
    arff_paths = [datasets.get_data_path(f"uci/{name}.arff") for name in datasets.DECORATE_DATASETS]
    source_path = Path(__file__).with_name("TimeDecorate.java")
    command = list(map(str, ["java", "-cp", jar_path, source_path, seed, *arff_paths]))
    # The JVM exits when its stdin is closed, which happens when this process exits.
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def send_request(request: str) -> float:
        assert process.stdin is not None
        assert process.stdout is not None
        print(request, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    # Exclude JIT compilation from the time.
    send_request("fit")
    return Job(lambda: send_request("fit"), lambda _: send_request("score"))


def _prepare_forest(
    library: str, seed: int, directory: Path, *, is_sparse: bool = False, n_jobs: int = N_THREADS
) -> Job:
    X, y = datasets.load_classification_data(directory, "train", is_sparse=is_sparse)
    X_test, y_test = datasets.load_classification_data(directory, "test", is_sparse=is_sparse)
    if not is_sparse:
        X = X[:N_FOREST_SAMPLES]
        y = y[:N_FOREST_SAMPLES]
    model = create_estimator(
        library, "ensemble.RandomForestClassifier", 100, n_jobs=n_jobs, random_state=seed
    )
    return Job(lambda: model.fit(X, y), lambda _: compute_accuracy(y_test, model.predict(X_test)))


WORKLOADS = {
    "decorate": Workload(
        "DECORATE on each of 15 UCI sets",
        target_speedup=10,
        goal_speedup=40,
        metric="training accuracy",
        clfast=_prepare_decorate,
        baselines={"Weka": _prepare_weka},
        variants={SINGLE_THREAD: partial(_prepare_decorate, n_jobs=1)},
        n_repeats=3,
    ),
    "forest": Workload(
        f"{N_FOREST_SAMPLES:,} rows of fashion, 100 trees",
        target_speedup=2,
        goal_speedup=4,
        metric="accuracy",
        clfast=partial(_prepare_forest, "clfast"),
        baselines=bind_libraries(_prepare_forest, "intelex", "scikit-learn"),
        variants={SINGLE_THREAD: partial(_prepare_forest, "clfast", n_jobs=1)},
        n_repeats=3,
    ),
    "forest-sparse": Workload(
        "tfidf, 100 trees",
        target_speedup=1,
        metric="accuracy",
        clfast=partial(_prepare_forest, "clfast", is_sparse=True),
        baselines={"scikit-learn": partial(_prepare_forest, "scikit-learn", is_sparse=True)},
        n_repeats=3,
    ),
}
