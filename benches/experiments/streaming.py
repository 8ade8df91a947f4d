"""`--stream` against in-memory training, with buffer limits reduced below the dataset sizes."""

import io
import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.metrics import normalized_mutual_info_score

import clfast
from benches.markdown import format_percent, format_table
from benches.text_sets import TextDataset, load_text_dataset
from clfast._batch import reservoir, shuffle_store
from clfast._text_classifier import training_data
from clfast.cli import main

DATASET_NAMES = "20 Newsgroups", "CLINC150", "Banking77", "MR", "TREC"
SEEDS = range(3)
#: The capacity of the reservoir sample, as a fraction of the rows.
RESERVOIR_FRACTION = 1 / 3


def _run_command(
    command: Sequence[object],
    dataset: TextDataset,
    labels: Sequence[str | None],
    is_streaming: bool,
    directory: Path,
    reservoir_fraction: float = RESERVOIR_FRACTION,
) -> None:
    """Run `command` on a file sorted by class, which is the worst case for streaming."""
    rows = [
        {"text": dataset.texts[index], "label": labels[index], "class": dataset.labels[index]}
        for index in np.argsort(dataset.labels, kind="stable").tolist()
    ]
    input_path = directory / "rows.jsonl"
    input_path.write_text("\n".join(map(json.dumps, rows)))
    n_bytes = input_path.stat().st_size
    arguments = [*map(str, command), str(input_path)]
    if is_streaming:
        arguments.append("--stream")
    with (
        patch.object(reservoir, "MAX_ROWS", int(reservoir_fraction * len(rows))),
        patch.multiple(shuffle_store, BATCH_BYTES=n_bytes // 16, CHUNK_BYTES=n_bytes // 4096),
        redirect_stdout(io.TextIOWrapper(io.BytesIO())),
        redirect_stderr(io.StringIO()) as stderr,
    ):
        exit_code = main(arguments)
    if exit_code:
        raise RuntimeError(f"clfast {command[0]} exited with code {exit_code}: {stderr.getvalue()}")


def measure_accuracy(
    dataset: TextDataset, n_per_class: int, seed: int, is_streaming: bool, directory: Path
) -> float:
    """Return the test accuracy of `clfast train` with `n_per_class` labels of each class."""
    model_path = directory / "model.clfast"
    labels = dataset.sample_labels_per_class(n_per_class, seed)
    command = ["train", "-o", model_path, "--seed", seed]
    _run_command(command, dataset, labels, is_streaming, directory)
    return float(clfast.load(model_path).score(dataset.test_texts, dataset.test_labels))


def _measure_nmi(
    dataset: TextDataset, seed: int, is_streaming: bool, directory: Path, reservoir_fraction: float
) -> float:
    output_path = directory / "out.jsonl"
    command = ["cluster", "-k", len(set(dataset.labels)), "-o", output_path, "--seed", seed]
    _run_command(command, dataset, dataset.labels, is_streaming, directory, reservoir_fraction)
    rows = list(map(json.loads, output_path.read_bytes().splitlines()))
    clusters = [str(row["cluster"]) for row in rows]
    return float(normalized_mutual_info_score([row["class"] for row in rows], clusters))


def _format_seed_mean(scores: Iterable[float]) -> str:
    return format_percent(sum(scores) / len(SEEDS))


def _compare_nmi(dataset: TextDataset, directory: Path, reservoir_fraction: float) -> str:
    streaming_nmi, in_memory_nmi = (
        _format_seed_mean(
            _measure_nmi(dataset, seed, is_streaming, directory, reservoir_fraction)
            for seed in SEEDS
        )
        for is_streaming in (True, False)
    )
    return f"{streaming_nmi} ({in_memory_nmi})"


def _build_row(dataset_name: str, directory: Path) -> list[str]:
    dataset = load_text_dataset(dataset_name)
    n_samples = len(dataset.texts)

    def format_accuracy(n_per_class: int, *, is_streaming: bool) -> str:
        return _format_seed_mean(
            measure_accuracy(dataset, n_per_class, seed, is_streaming, directory) for seed in SEEDS
        )

    with patch.object(training_data, "MAX_GRAPH_SAMPLES", int(RESERVOIR_FRACTION * n_samples)):
        small_graph_accuracy = format_accuracy(5, is_streaming=False)
    return [
        dataset_name,
        f"{format_accuracy(5, is_streaming=True)} "
        f"({small_graph_accuracy}; {format_accuracy(5, is_streaming=False)})",
        f"{format_accuracy(n_samples, is_streaming=True)} "
        f"({format_accuracy(n_samples, is_streaming=False)})",
        _compare_nmi(dataset, directory, RESERVOIR_FRACTION),
    ]


def report_streaming(cache_directory: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as directory:
        rows = [_build_row(name, Path(directory)) for name in DATASET_NAMES]
        news = load_text_dataset("20 Newsgroups")
        all_news = TextDataset(news.texts + news.test_texts, news.labels + news.test_labels, [], [])
        nmi = _compare_nmi(all_news, Path(directory), reservoir_fraction=2 / 3)
    header = ["Set", "`train`, 5 labels a class", "`train`, every label", "`cluster`, NMI"]
    yield format_table(header, rows)
    yield f"Of all {len(all_news.texts):,} messages, two thirds give an NMI of {nmi}."
