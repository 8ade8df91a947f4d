"""`TextClassifier` with a pretrained sentence encoder, compared with each of the two separately."""

from collections.abc import Iterator
from itertools import compress, product
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from benches.markdown import format_percent, format_table
from benches.text_sets import TextDataset, load_text_dataset
from clfast import TextClassifier
from clfast._text_classifier.encoder import FINGERPRINT_TEXT, encode
from clfast._utils.typing import Float32Array

ENCODER_NAME = "sentence-transformers/all-MiniLM-L6-v2"
DATASET_NAMES = "CLINC150", "Banking77", "TREC"
LABELS_PER_CLASS = 2, 20
SEEDS = range(5)


class _CachedEncoder:
    """An encoder that looks up the embeddings of a dataset, which are cached in `cache_path`."""

    def __init__(self, dataset: TextDataset, cache_path: Path) -> None:
        texts = [FINGERPRINT_TEXT, *dataset.texts, *dataset.test_texts]
        if not cache_path.exists():
            cache_path.parent.mkdir(exist_ok=True)
            np.save(cache_path, encode(ENCODER_NAME, texts))
        self.embeddings = dict(zip(texts, np.load(cache_path), strict=True))

    def encode(self, texts: list[str]) -> Float32Array:
        return np.array([self.embeddings[text] for text in texts])


def _compute_accuracies(
    dataset: TextDataset, encoder: _CachedEncoder, n_per_class: int, seed: int
) -> list[float]:
    """Return the accuracy with the encoder, without it, and of the embeddings alone."""
    labels = dataset.sample_labels_per_class(n_per_class, seed)
    X = encoder.encode(list(compress(dataset.texts, labels)))
    y = list(filter(None, labels))
    X_test = encoder.encode(dataset.test_texts)
    linear_models = (
        LogisticRegression(alpha=alpha, solver="lbfgs", max_iter=1000).fit(X, y)
        for alpha in (1, 0.1, 0.01)
    )
    embedding_accuracy = max(model.score(X_test, dataset.test_labels) for model in linear_models)

    def score_classifier(encoder: _CachedEncoder | None) -> float:
        model = TextClassifier(encoder=encoder, calibrate=False, random_state=seed)
        return model.fit(dataset.texts, labels).score(dataset.test_texts, dataset.test_labels)

    return [score_classifier(encoder), score_classifier(None), embedding_accuracy]


def report_encoder(cache_directory: Path) -> Iterator[str]:
    rows = []
    for name, n_per_class in product(DATASET_NAMES, LABELS_PER_CLASS):
        dataset = load_text_dataset(name)
        encoder = _CachedEncoder(dataset, cache_directory / f"{name}.npy")
        accuracies = [_compute_accuracies(dataset, encoder, n_per_class, seed) for seed in SEEDS]
        rows.append([name, str(n_per_class), *map(format_percent, np.mean(accuracies, axis=0))])
    header = ["Set", "Labels a class", "With the encoder", "Without", "The encoder alone"]
    yield format_table(header, rows)
