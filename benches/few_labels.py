"""Workloads of a semi-supervised `TextClassifier` fit and of one active learning round."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benches.datasets import SparseFeatures
from benches.libraries import Model
from benches.text_sets import TextDataset, load_text_dataset
from benches.workload import Job, JobFactory, Workload

if TYPE_CHECKING:
    from clfast.active._text_selection import Suggestions

N_LABELLED = 40
BATCH_SIZE = 20


def _score_model(dataset: TextDataset, model: Model) -> float:
    return float(model.score(dataset.test_texts, dataset.test_labels))


def _resize_dataset(dataset: TextDataset, scale: float) -> TextDataset:
    """Multiply the number of training samples by `scale`.

    Each synthetic sample is a random half of the lines of two messages of the same class.
    """
    rng = np.random.default_rng(0)
    labels = np.array(dataset.labels)
    indices = np.resize(rng.permutation(len(labels)), int(scale * len(labels)))
    texts = [dataset.texts[index] for index in indices[: len(labels)]]
    indices_by_class = {label: np.flatnonzero(labels == label) for label in set(dataset.labels)}
    for index in indices[len(labels) :]:
        paired_index = rng.choice(indices_by_class[labels[index]])
        lines = (dataset.texts[index] + dataset.texts[paired_index]).split("\n")
        texts.append("\n".join(line for line in lines if rng.random() < 0.5))
    return TextDataset(texts, labels[indices].tolist(), dataset.test_texts, dataset.test_labels)


def _prepare_fit(seed: int, directory: Path, *, scale: float = 1, calibrate: bool = True) -> Job:
    from clfast import TextClassifier

    dataset = load_text_dataset("20 Newsgroups")
    if scale != 1:
        dataset = _resize_dataset(dataset, scale)
    model = TextClassifier(random_state=seed, calibrate=calibrate)
    labels = dataset.sample_labels(N_LABELLED, seed)
    return Job(lambda: model.fit(dataset.texts, labels), partial(_score_model, dataset))


def _prepare_sklearn_vectorizer(seed: int, directory: Path) -> Job:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import Pipeline
    from sklearn.svm import LinearSVC

    dataset = load_text_dataset("20 Newsgroups")
    vectorizer = TfidfVectorizer()

    def evaluate_features(X: SparseFeatures) -> float:
        labels = dataset.sample_labels(N_LABELLED, seed)
        labelled_indices = np.flatnonzero([label is not None for label in labels])
        svm = LinearSVC().fit(X[labelled_indices], np.array(dataset.labels)[labelled_indices])
        return _score_model(dataset, Pipeline([("tfidf", vectorizer), ("svm", svm)]))

    return Job(lambda: vectorizer.fit_transform(dataset.texts), evaluate_features)


def _prepare_active_round(seed: int, directory: Path) -> Job:
    """Prepare the fourth round, which fits 60 labels, clusters the pool and selects 20 samples."""
    from clfast import TextClassifier
    from clfast.active import TextAdviser

    dataset = load_text_dataset("20 Newsgroups")
    adviser = TextAdviser(dataset.texts, random_state=seed)
    labelled_indices: list[int] = []
    for _ in range(3):
        labels = dataset.select_labels(labelled_indices)
        labelled_indices += adviser.suggest(labels, BATCH_SIZE).rows
    labels = dataset.select_labels(labelled_indices)

    def evaluate_suggestions(suggestions: Suggestions) -> float:
        model = TextClassifier(calibrate=False, random_state=seed)
        model.fit(dataset.texts, dataset.select_labels(labelled_indices + suggestions.rows))
        return _score_model(dataset, model)

    return Job(lambda: adviser.suggest(labels, BATCH_SIZE), evaluate_suggestions)


_BASELINES: dict[str, JobFactory] = {"scikit-learn, only TF-IDF": _prepare_sklearn_vectorizer}
WORKLOADS = {
    "text-fit": Workload(
        "news, 40 labels, from raw text to a calibrated model",
        target_speedup=1,
        metric="accuracy",
        clfast=_prepare_fit,
        baselines=_BASELINES,
        variants={
            "clfast, calibrate=False": partial(_prepare_fit, calibrate=False),
            "clfast, a tenth of the rows": partial(_prepare_fit, scale=0.1),
            "clfast, 10 times the rows": partial(_prepare_fit, scale=10),
        },
        n_repeats=3,
    ),
    "text-round": Workload(
        "news, a round of the annotation loop",
        target_speedup=2.5,
        metric="accuracy",
        clfast=_prepare_active_round,
        baselines=_BASELINES,
        n_repeats=3,
    ),
}
