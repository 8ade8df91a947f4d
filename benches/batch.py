"""File-to-file workloads, in which a complete process is timed."""

import json
import pickle
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from benches import baseline_scripts, datasets
from benches.text import train_clfast_model, train_fasttext_model
from benches.workload import N_THREADS, Job, JobFactory, Workload

GIGABYTE = 10**9
_CLFAST_EXECUTABLE = Path(sys.executable).with_name("clfast")
_OUTPUT_NAME = "predicted.jsonl"
#: A process inherits its parent's peak RSS, so a minimal interpreter launches the command.
_LAUNCHER_SCRIPT = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def _write_input_file(directory: Path, n_bytes: int, n_labelled: int | None = None) -> Path:
    """Write repeated shuffles of the test messages, unless the file exists, and return its path.

    If `n_labelled` is set, only the first `n_labelled` rows have a label.
    """
    path = directory / f"rows-{n_bytes}{f'-{n_labelled}' if n_labelled else ''}.jsonl"
    if not path.exists():
        texts, labels = datasets.load_news("test")
        permutations = (np.random.default_rng(seed).permutation(len(texts)) for seed in range(1000))
        with path.open("wb") as file:
            for row_id, index in enumerate(chain.from_iterable(permutations)):
                label = None if n_labelled and row_id >= n_labelled else labels[index]
                row = {"id": row_id, "text": texts[index], "label": label}
                file.write(json.dumps(row).encode() + b"\n")
                if file.tell() >= n_bytes:
                    break
    return path


def _run_command(command: Sequence[object]) -> float:
    """Run `command` and return the peak RSS of its largest process in megabytes."""
    launcher = [sys.executable, "-S", "-c", _LAUNCHER_SCRIPT]
    output = subprocess.check_output([*launcher, *map(str, command)])
    return int(output.split()[-1]) * (1 if sys.platform == "darwin" else 1024) / 1e6


def _create_job(command: Sequence[object], input_path: Path, output_path: Path) -> Job:
    def compute_accuracy(_: object) -> float:
        with input_path.open("rb") as input_file, output_path.open("rb") as output_file:
            pairs = zip(map(json.loads, input_file), map(json.loads, output_file), strict=True)
            is_correct = [
                input_row["label"] == output_row["predicted"]
                and input_row["id"] == output_row["id"]
                for input_row, output_row in pairs
            ]
        output_path.unlink()
        return float(np.mean(is_correct))

    return Job(partial(_run_command, command), compute_accuracy, get_peak_megabytes=float)


def _prepare_clfast(params: dict[str, str], n_bytes: int, seed: int, directory: Path) -> Job:
    model_path = train_clfast_model(params, directory)
    input_path = _write_input_file(directory, n_bytes)
    output_path = directory / _OUTPUT_NAME
    command = [_CLFAST_EXECUTABLE, "predict", model_path, input_path, "-o", output_path]
    return _create_job(command, input_path, output_path)


def _train_sklearn_model(directory: Path) -> Path:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import SGDClassifier
    from sklearn.pipeline import make_pipeline

    path = directory / "scikit-learn.pickle"
    if not path.exists():
        classifier = SGDClassifier("modified_huber", random_state=0)
        model = make_pipeline(TfidfVectorizer(), classifier).fit(*datasets.load_news("train"))
        path.write_bytes(pickle.dumps(model))
    return path


def _prepare_baseline(library: str, n_processes: int, seed: int, directory: Path) -> Job:
    train_model = train_fasttext_model if library == "fastText" else _train_sklearn_model
    model_path = train_model(directory)
    input_path = _write_input_file(directory, GIGABYTE)
    output_path = directory / _OUTPUT_NAME
    script = [sys.executable, "-I", baseline_scripts.__file__]
    command = [*script, library, model_path, input_path, output_path, n_processes]
    return _create_job(command, input_path, output_path)


def _build_workload(
    description: str, *, target_speedup: float, baseline: str, **params: str
) -> Workload:
    variants: dict[str, JobFactory] = {
        "clfast, a tenth of the file": partial(_prepare_clfast, params, GIGABYTE // 10)
    }
    if baseline == "fastText":
        variants["fastText, one process"] = partial(_prepare_baseline, baseline, 1)
    return Workload(
        f"1 GB of JSON Lines, file to file, {description}",
        target_speedup=target_speedup,
        metric="accuracy",
        clfast=partial(_prepare_clfast, params, GIGABYTE),
        baselines={baseline: partial(_prepare_baseline, baseline, N_THREADS)},
        variants=variants,
        n_repeats=3,
    )


def measure_streaming(directory: Path) -> dict[str, list[list[float]]]:
    """Return [seconds, megabytes] of each `--stream` command on 100 MB and on 1 GB of input."""

    def measure_command(arguments: Sequence[object], n_labelled: int | None) -> list[list[float]]:
        costs = []
        for n_bytes in (GIGABYTE // 10, GIGABYTE):
            input_path = _write_input_file(directory, n_bytes, n_labelled)
            start_time = time.perf_counter()
            megabytes = _run_command([_CLFAST_EXECUTABLE, *arguments, "--stream", input_path])
            costs.append([round(time.perf_counter() - start_time, 1), round(megabytes)])
        return costs

    train_arguments = ["train", "-o", directory / "m.clfast"]
    cluster_arguments = ["cluster", "-k", 20, "-o", directory / "c.jsonl"]
    return {
        "`train`, 200 labels": measure_command(train_arguments, n_labelled=200),
        "`train`, every label": measure_command(train_arguments, n_labelled=None),
        "`cluster -k 20`": measure_command(cluster_arguments, n_labelled=None),
    }


WORKLOADS = {
    "batch-word": _build_workload(
        "word model", target_speedup=8, baseline="scikit-learn", features="words"
    ),
    "batch-fasttext": _build_workload(
        "word model", target_speedup=5, baseline="fastText", features="words"
    ),
    "batch-default": _build_workload("default model", target_speedup=3, baseline="scikit-learn"),
}
