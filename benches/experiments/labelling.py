"""Active learning with `clfast suggest`, starting from no labels, against random sampling."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benches.experiments.scores import (
    CALIBRATION_HEADER,
    Scores,
    evaluate_model,
    format_calibration,
    get_seeds,
)
from benches.markdown import format_percent, format_table
from benches.text_sets import TextDataset, load_text_dataset
from clfast import TextClassifier
from clfast.active import TextAdviser

DATASET_NAMES = "20 Newsgroups", "Skewed news", "MasakhaNEWS yor", "Banking77", "MR", "TREC"
LABEL_COUNTS = 40, 100, 300
BATCH_SIZE = 20


def _evaluate_prefixes(
    dataset: TextDataset, indices: list[int], chosen_by: list[str | None] | None, seed: int
) -> dict[int, Scores]:
    """Score a model trained with the labels at `indices[:n_labels]`, for each of `LABEL_COUNTS`."""
    model = TextClassifier(random_state=seed)
    scores = {}
    for n_labels in LABEL_COUNTS:
        model.fit(dataset.texts, dataset.select_labels(indices[:n_labels]), chosen_by)
        scores[n_labels] = evaluate_model(model, dataset)
    return scores


def _evaluate_active_sampling(dataset: TextDataset, seed: int) -> dict[int, Scores]:
    adviser = TextAdviser(dataset.texts, random_state=seed)
    indices: list[int] = []
    chosen_by: list[str | None] = [None] * len(dataset.texts)
    while len(indices) < LABEL_COUNTS[-1]:
        suggestions = adviser.suggest(dataset.select_labels(indices), BATCH_SIZE)
        indices += suggestions.rows
        for index, strategy in zip(suggestions.rows, suggestions.chosen_by, strict=True):
            chosen_by[index] = strategy
    return _evaluate_prefixes(dataset, indices, chosen_by, seed)


def _evaluate_random_sampling(dataset: TextDataset, seed: int) -> dict[int, Scores]:
    indices = np.random.default_rng(seed).permutation(len(dataset.texts)).tolist()
    return _evaluate_prefixes(dataset, indices, None, seed)


def _format_mean_accuracies(runs: list[dict[int, Scores]]) -> list[str]:
    accuracies = [[scores.accuracy for scores in run.values()] for run in runs]
    return list(map(format_percent, np.mean(accuracies, axis=0)))


def report_active_learning(cache_directory: Path) -> Iterator[str]:
    accuracy_rows = []
    calibration_rows = []
    for name in DATASET_NAMES:
        print(f"labelling: {name}", file=sys.stderr)
        dataset = load_text_dataset(name)
        active_runs = [_evaluate_active_sampling(dataset, seed) for seed in get_seeds(name)]
        random_runs = [_evaluate_random_sampling(dataset, seed) for seed in get_seeds(name)]
        pairs = zip(
            _format_mean_accuracies(active_runs), _format_mean_accuracies(random_runs), strict=True
        )
        accuracy_rows.append([name, *("**{}** ({})".format(*pair) for pair in pairs)])
        calibration_rows += [
            [name, str(n_labels), *format_calibration([run[n_labels] for run in active_runs])]
            for n_labels in LABEL_COUNTS[1:]
        ]
    yield format_table(["Set", *(f"{n_labels} labels" for n_labels in LABEL_COUNTS)], accuracy_rows)
    yield "The estimate, from those same labels:"
    yield format_table(["Set", "Labels", *CALIBRATION_HEADER], calibration_rows)
