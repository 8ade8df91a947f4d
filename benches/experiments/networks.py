"""The accuracy of neural networks on text, and the effect of unsupervised pretraining."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benches import charts, corpora, datasets
from benches.libraries import Model
from benches.markdown import DOCS_DIRECTORY, format_percent, format_table
from benches.text_sets import load_text_dataset
from clfast import TextClassifier
from clfast.neural_network import (
    Autoencoder,
    BernoulliRBM,
    CNNClassifier,
    MLPClassifier,
    RNNClassifier,
    RNNTagger,
    TextNetwork,
)

_TEXT_SEEDS = range(3)
_LABEL_COUNTS = 100, 300, 1000, 3000, 10_000, 60_000
#: Pretraining runs with more labels use one seed instead of five.
_MAX_LABELS_FOR_REPEATS = 3000
_HIDDEN_LAYER_SIZES = 512, 256


def _format_mean_accuracy(
    model: Model, train_data: Sequence[object], test_data: Sequence[object]
) -> str:
    accuracies = [
        model.set_params(random_state=seed).fit(*train_data).score(*test_data)
        for seed in _TEXT_SEEDS
    ]
    return format_percent(float(np.mean(accuracies)))


def report_text_networks(cache_directory: Path) -> Iterator[str]:
    rows = []
    for name in ("TREC", "MR"):
        dataset = load_text_dataset(name)
        raw_splits = [(dataset.texts, dataset.labels), (dataset.test_texts, dataset.test_labels)]
        tokenized_splits = [
            ([text.split() for text in texts], labels) for texts, labels in raw_splits
        ]
        sequence_models = (
            CNNClassifier(),
            RNNClassifier(),
            RNNClassifier("gru"),
            RNNClassifier("simple"),
        )
        text_models = TextNetwork("mlp"), TextClassifier()
        columns = [_format_mean_accuracy(model, *tokenized_splits) for model in sequence_models]
        columns += [_format_mean_accuracy(model, *raw_splits) for model in text_models]
        rows.append([name, *columns])
    header = ["Set", "CNN", "LSTM", "GRU", "Simple cell", "MLP", "`TextClassifier`"]
    yield format_table(header, rows)

    splits = [corpora.load_tagged_corpus("en_ewt", split) for split in ("train", "test")]
    accuracies = [
        _format_mean_accuracy(RNNTagger(spelling=spelling), *splits) for spelling in (True, False)
    ]
    yield "`RNNTagger` gets {} on EWT, and {} with `spelling=False`.".format(*accuracies)


def report_pretraining(cache_directory: Path) -> Iterator[str]:
    X, y = datasets.load_fashion()
    X_test, y_test = datasets.load_fashion("t10k")

    def compute_curve(activation: str, pretrained_layers: list[Model] | None) -> list[float]:
        mean_accuracies = []
        for n_labels in _LABEL_COUNTS:
            accuracies = []
            for seed in range(5 if n_labels <= _MAX_LABELS_FOR_REPEATS else 1):
                labels = datasets.sample_stratified_labels(y.tolist(), n_labels, seed)
                labelled_mask = np.array([label is not None for label in labels])
                model = MLPClassifier(
                    _HIDDEN_LAYER_SIZES,
                    activation,
                    pretrain=pretrained_layers,
                    batch_size=50,
                    learning_rate="linear",
                    max_iter=max(15, 20_000 // n_labels),
                    random_state=seed,
                )
                model.fit(X[labelled_mask], y[labelled_mask])
                accuracies.append(model.score(X_test, y_test))
            mean_accuracies.append(100 * float(np.mean(accuracies)))
        return mean_accuracies

    autoencoders = [
        Autoencoder(size, noise=0.3, max_iter=10, random_state=0) for size in _HIDDEN_LAYER_SIZES
    ]
    rbms = [
        BernoulliRBM(size, learning_rate=0.02, batch_size=20, random_state=0)
        for size in _HIDDEN_LAYER_SIZES
    ]
    for lower_layer, upper_layer in (autoencoders, rbms):
        upper_layer.fit(lower_layer.fit_transform(X))
    curves = {
        "ReLU, from random weights": compute_curve("relu", None),
        "ReLU, from denoising autoencoders": compute_curve("relu", autoencoders),
        "Sigmoid, from random weights": compute_curve("logistic", None),
        "Sigmoid, from RBMs": compute_curve("logistic", rbms),
    }
    charts.plot_accuracies(curves, _LABEL_COUNTS, DOCS_DIRECTORY / "pretraining.svg")
    rows = [[name, *(f"{accuracy:.1f}" for accuracy in curve)] for name, curve in curves.items()]
    yield format_table(["Labels", *(f"{n_labels:,}" for n_labels in _LABEL_COUNTS)], rows)
