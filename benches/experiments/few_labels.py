"""`TextClassifier` with default parameters, on every dataset in `text_sets` and `text_tasks`."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Literal

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.svm import LinearSVC

from benches import charts
from benches.datasets import Features
from benches.experiments.scores import (
    Scores,
    average_scores,
    evaluate_model,
    format_calibration,
    get_seeds,
)
from benches.libraries import Model
from benches.markdown import DOCS_DIRECTORY, format_percent, format_table
from benches.text_sets import DATASET_NAMES, MASAKHANEWS_NAMES, PartialLabels, TextDataset
from benches.text_tasks import REUTERS_TOPICS, TASK_NAMES, load_task
from clfast import TextClassifier
from clfast._demo_data import split_docstrings

#: A label count that exceeds the size of every class.
ALL_LABELS = 10**9
LABELS_PER_CLASS = 5, 20, 100
#: The size of a small, fully labelled, stratified training set, divided by the number of classes.
SMALL_SET_SAMPLES_PER_CLASS = 10
MIN_SMALL_SET_SAMPLES = 30

#: Whether `n_labels` is the count for each class or the size of a stratified sample.
type Sampling = Literal["per_class", "total"]


def _sample_labels(
    dataset: TextDataset, sampling: Sampling, n_labels: int, seed: int
) -> PartialLabels:
    if sampling == "per_class":
        labels = dataset.sample_labels_per_class(n_labels, seed)
    else:
        labels = dataset.sample_labels(n_labels, seed)
    return [*labels, *[None] * (len(dataset.texts) - len(labels))]


def _get_sampling_seeds(name: str, n_labels: int) -> Sequence[int]:
    return get_seeds(name) if n_labels < ALL_LABELS else [0]


@cache
def _evaluate_clfast(
    name: str,
    sampling: Sampling,
    n_labels: int,
    *,
    use_unlabelled: bool = True,
    use_true_priors: bool = False,
) -> list[Scores]:
    print(f"few-labels: {name}, {sampling} {n_labels}", file=sys.stderr)
    dataset = load_task(name)
    priors = Counter(dataset.labels) if use_true_priors else None
    runs = []
    for seed in _get_sampling_seeds(name, n_labels):
        texts = dataset.texts
        labels = _sample_labels(dataset, sampling, n_labels, seed)
        if not use_unlabelled:
            texts = list(compress(texts, labels))
            labels = list(filter(None, labels))
        model = TextClassifier(class_shares=priors, random_state=seed).fit(texts, labels)
        runs.append(evaluate_model(model, dataset))
    return runs


@cache
def _vectorize_task(name: str, *, sublinear_tf: bool = False) -> tuple[Features, Features]:
    dataset = load_task(name)
    vectorizer = TfidfVectorizer(sublinear_tf=sublinear_tf)
    return vectorizer.fit_transform(dataset.texts), vectorizer.transform(dataset.test_texts)


def _fit_baseline(model: Model, X: Features, labels: PartialLabels) -> Model:
    labelled_indices = [index for index, label in enumerate(labels) if label]
    return model.fit(X[labelled_indices], list(filter(None, labels)))


def _compute_baseline_accuracy(name: str, sampling: Sampling, n_labels: int) -> float:
    dataset = load_task(name)
    X, X_test = _vectorize_task(name)
    accuracies = []
    for seed in _get_sampling_seeds(name, n_labels):
        labels = _sample_labels(dataset, sampling, n_labels, seed)
        model = _fit_baseline(LinearSVC(random_state=0), X, labels)
        accuracies.append(model.score(X_test, dataset.test_labels))
    return float(np.mean(accuracies))


def report_learning_curve(cache_directory: Path) -> Iterator[str]:
    name = "20 Newsgroups"
    label_counts = 40, 100, 300, 1000, 3000
    curves = {
        "clfast": [
            100 * average_scores(_evaluate_clfast(name, "total", n_labels)).accuracy
            for n_labels in label_counts
        ],
        "scikit-learn's TF-IDF and LinearSVC": [
            100 * _compute_baseline_accuracy(name, "total", n_labels) for n_labels in label_counts
        ],
    }
    charts.plot_accuracies(curves, label_counts, DOCS_DIRECTORY / "few-labels.svg", name)
    yield "![Accuracy on 20 Newsgroups against the number of labels](few-labels.svg)"


def _compare_accuracies(names: list[str], sampling: Sampling, n_labels: int) -> list[str]:
    """Return the mean accuracies with and without the unlabelled samples, and the baseline's."""
    accuracies = []
    for name in names:
        semi_supervised = average_scores(_evaluate_clfast(name, sampling, n_labels))
        supervised = average_scores(
            _evaluate_clfast(name, sampling, n_labels, use_unlabelled=False)
        )
        baseline_accuracy = _compute_baseline_accuracy(name, sampling, n_labels)
        accuracies.append([semi_supervised.accuracy, supervised.accuracy, baseline_accuracy])
    return list(map(format_percent, np.mean(accuracies, axis=0)))


def report_accuracy(cache_directory: Path) -> Iterator[str]:
    rows = [
        ["20 Newsgroups", str(n_labels), *_compare_accuracies(["20 Newsgroups"], "total", n_labels)]
        for n_labels in (40, 100, 300)
    ]
    rows += [
        ["Skewed news", "100", *_compare_accuracies(["Skewed news"], "total", 100)],
        [
            "MasakhaNEWS, mean of four",
            "5 a class",
            *_compare_accuracies(MASAKHANEWS_NAMES, "per_class", 5),
        ],
        ["Two languages", "10 a class", *_compare_accuracies(["Two languages"], "per_class", 10)],
    ]
    header = ["Set", "Labels", "clfast", "Labelled rows alone", "TF-IDF and LinearSVC"]
    yield format_table(header, rows)

    yield "In brackets are clfast on the labelled rows alone, and then TF-IDF and LinearSVC:"
    rows = []
    for name in DATASET_NAMES + TASK_NAMES:
        columns = [
            "**{}** ({}; {})".format(*_compare_accuracies([name], "per_class", n_labels))
            for n_labels in LABELS_PER_CLASS
        ]
        accuracy = average_scores(_evaluate_clfast(name, "per_class", ALL_LABELS)).accuracy
        baseline_accuracy = _compute_baseline_accuracy(name, "per_class", ALL_LABELS)
        columns.append(f"**{format_percent(accuracy)}** ({format_percent(baseline_accuracy)})")
        rows.append([name, *columns])
    header = ["Set", *(f"{n_labels} a class" for n_labels in LABELS_PER_CLASS), "All labels"]
    yield format_table(header, rows)


def _evaluate_demo(seed: int) -> Scores:
    train_columns, test_columns = (
        [list(column) for column in zip(*samples, strict=True)]
        for samples in split_docstrings(seed)
    )
    dataset = TextDataset(*train_columns, *test_columns)
    model = TextClassifier(random_state=seed).fit(dataset.texts, dataset.labels)
    return evaluate_model(model, dataset)


def _format_estimates(name: str, runs: list[Scores], typical_runs: list[Scores]) -> list[str]:
    accuracy, estimate, _, calibration_error = format_calibration(typical_runs)
    mean = average_scores(runs)
    precision = f"{mean.n_confident_correct / mean.n_confident:.0%}" if mean.n_confident else "none"
    return [name, accuracy, estimate, calibration_error, f"{mean.coverage:.0%}", precision]


def report_accuracy_estimates(cache_directory: Path) -> Iterator[str]:
    rows = []
    all_runs: list[Scores] = []
    all_typical_runs: list[Scores] = []
    for name in DATASET_NAMES + TASK_NAMES:
        n_classes = len(set(load_task(name).labels))
        n_samples = max(SMALL_SET_SAMPLES_PER_CLASS * n_classes, MIN_SMALL_SET_SAMPLES)
        runs = []
        for n_labels in LABELS_PER_CLASS:
            runs += _evaluate_clfast(name, "per_class", n_labels)
        runs += _evaluate_clfast(name, "total", n_samples, use_unlabelled=False)
        typical_runs = _evaluate_clfast(name, "per_class", 20)
        rows.append(_format_estimates(name, runs, typical_runs))
        all_runs += runs
        all_typical_runs += typical_runs
    rows.append(_format_estimates("**All of these**", all_runs, all_typical_runs))
    demo_runs = [_evaluate_demo(seed) for seed in range(20)]
    rows.append(_format_estimates("`clfast demo`, 20 splits", demo_runs, demo_runs))
    header = ["Set", "Accuracy", "Estimate", "Calibration error", "Runs covered"]
    yield format_table([*header, "Correct at confidence ≥ 0.9"], rows)


def _evaluate_topic(topic: str, seed: int) -> list[list[float]]:
    """Return [average precision, F1] for clfast and for the baseline."""
    name = f"Reuters {topic}"
    dataset = load_task(name)
    labelled_indices = np.random.default_rng(seed).permutation(len(dataset.texts))[:200]
    labels = dataset.select_labels(labelled_indices)
    is_topic = np.array(dataset.test_labels) == topic
    X, X_test = _vectorize_task(name, sublinear_tf=True)

    def score_model(model: Model, test_input: object) -> list[float]:
        probabilities = model.predict_proba(test_input)[:, model.classes_.tolist().index(topic)]
        return [
            average_precision_score(is_topic, probabilities),
            f1_score(is_topic, probabilities > 0.5),
        ]

    clfast_model = TextClassifier(random_state=seed).fit(dataset.texts, labels)
    baseline_model = _fit_baseline(LogisticRegression(class_weight="balanced"), X, labels)
    return [score_model(clfast_model, dataset.test_texts), score_model(baseline_model, X_test)]


def report_rare_classes(cache_directory: Path) -> Iterator[str]:
    rows = []
    for topic in REUTERS_TOPICS:
        means = np.mean([_evaluate_topic(topic, seed) for seed in range(5)], axis=0)
        rows.append([topic, *("**{:.2f}** ({:.2f})".format(*pair) for pair in means.T)])
    yield format_table(["Reuters topic", "Average precision", "F1"], rows)

    yield "Macro F1 with estimated priors, and in brackets with the true ones as `class_shares`:"
    rows = []
    for name in "Skewed news", "Other", "Top-up", "Reuters crude", "Gratitude":
        columns = []
        for n_labels in LABELS_PER_CLASS:
            estimated_prior_f1 = average_scores(
                _evaluate_clfast(name, "per_class", n_labels)
            ).macro_f1
            true_prior_f1 = average_scores(
                _evaluate_clfast(name, "per_class", n_labels, use_true_priors=True)
            ).macro_f1
            columns.append(
                f"{format_percent(estimated_prior_f1)} ({format_percent(true_prior_f1)})"
            )
        rows.append([name, *columns])
    yield format_table(["Set", *(f"{n_labels} a class" for n_labels in LABELS_PER_CLASS)], rows)
