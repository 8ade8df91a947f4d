"""Convolutional and recurrent network workloads."""

from collections import Counter
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from benches import datasets
from benches.corpora import TokenLists
from benches.libraries import Model, Tensor
from benches.workload import N_THREADS, SINGLE_THREAD, Job, Workload
from clfast._utils.typing import IndexArray

BATCH_SIZE = 32
SEQUENCE_LENGTH = 50
MAX_PASSAGES_PER_MESSAGE = 3
VOCABULARY_SIZE = 20_000
N_CLASSES = 20
EMBEDDING_SIZE = 64
HIDDEN_SIZE = 128
FILTER_WIDTHS = 3, 4, 5
N_FILTERS = 100
N_STEPS = 400
LEARNING_RATE = 0.005


def _sample_passages(split: str) -> tuple[TokenLists, IndexArray]:
    """Return random passages of `SEQUENCE_LENGTH` words and their class indices."""
    texts, labels = datasets.load_news(split, headers=False)
    class_indices = np.unique(labels, return_inverse=True)[1]
    passages = []
    y = []
    for text, class_index in zip(texts, class_indices, strict=True):
        words = text.lower().split()
        starts = range(0, len(words) - SEQUENCE_LENGTH + 1, SEQUENCE_LENGTH)
        for start in starts[:MAX_PASSAGES_PER_MESSAGE]:
            passages.append(words[start : start + SEQUENCE_LENGTH])
            y.append(class_index)
    n_passages = BATCH_SIZE * N_STEPS // datasets.SAMPLE_STRIDE
    indices = np.random.default_rng(0).permutation(len(passages))[:n_passages]
    return [passages[index] for index in indices], np.array(y)[indices]


def _load_encoded_passages() -> list[tuple[IndexArray, IndexArray]]:
    """Return (word IDs, class indices) for the training and test splits. An unknown word is 0."""
    splits = [_sample_passages("train"), _sample_passages("test")]
    train_passages, _ = splits[0]
    frequent_words = Counter(chain.from_iterable(train_passages)).most_common(VOCABULARY_SIZE - 1)
    vocabulary = {word: word_id for word_id, (word, _) in enumerate(frequent_words, 1)}
    return [
        (np.array([[vocabulary.get(word, 0) for word in words] for words in passages]), y)
        for passages, y in splits
    ]


def _prepare_clfast(architecture: str, n_jobs: int, seed: int, directory: Path) -> Job:
    from clfast.neural_network import CNNClassifier, RNNClassifier

    tokens = np.array(list(map(str, range(VOCABULARY_SIZE))), object)
    train_data, test_data = (
        (tokens[word_ids].tolist(), y) for word_ids, y in _load_encoded_passages()
    )
    model: Model
    if architecture == "lstm":
        model = RNNClassifier(
            "lstm", HIDDEN_SIZE, bidirectional=False, pooling="last", clip_norm=None
        )
    else:
        # After one epoch, lazy Adam is less accurate than PyTorch's dense Adam.
        model = CNNClassifier(FILTER_WIDTHS, N_FILTERS, solver="adam")
    model.set_params(embedding_size=EMBEDDING_SIZE, spelling=False, dropout=0, embedding_dropout=0)
    model.set_params(batch_size=BATCH_SIZE, learning_rate_init=LEARNING_RATE, max_iter=1)
    model.set_params(random_state=seed, n_jobs=n_jobs)
    return Job(partial(model.fit, *train_data), lambda model: model.score(*test_data))


def _prepare_torch(architecture: str, seed: int, directory: Path, *, is_sparse: bool) -> Job:
    import torch
    from torch import nn

    torch.set_num_threads(N_THREADS)
    torch.manual_seed(seed)
    # Subnormal gradients would make PyTorch's LSTM several times slower.
    torch.set_flush_denormal(True)
    train_data, test_data = _load_encoded_passages()
    X, y = map(torch.from_numpy, train_data)
    X_test, y_test = map(torch.from_numpy, test_data)

    def compute_logits(layers: list[nn.Module], word_ids: Tensor) -> Tensor:
        embedding, *hidden_layers, output_layer = layers
        if architecture == "lstm":
            final_hidden_state = hidden_layers[0](embedding(word_ids.T))[1][0][0]
            return output_layer(final_hidden_state)
        embedded = embedding(word_ids).transpose(1, 2)
        pooled = [convolution(embedded).max(2)[0] for convolution in hidden_layers]
        return output_layer(torch.cat(pooled, 1).relu())

    def train_model(n_steps: int) -> list[nn.Module]:
        embedding = nn.Embedding(VOCABULARY_SIZE, EMBEDDING_SIZE, sparse=is_sparse)
        nn.init.uniform_(embedding.weight, -0.02, 0.02)
        upper_layers = [nn.LSTM(EMBEDDING_SIZE, HIDDEN_SIZE), nn.Linear(HIDDEN_SIZE, N_CLASSES)]
        if architecture == "cnn":
            upper_layers = [nn.Conv1d(EMBEDDING_SIZE, N_FILTERS, width) for width in FILTER_WIDTHS]
            upper_layers.append(nn.Linear(len(FILTER_WIDTHS) * N_FILTERS, N_CLASSES))
        layers = [embedding, *upper_layers]
        upper_parameters = [tensor for layer in upper_layers for tensor in layer.parameters()]
        fused_adam = partial(torch.optim.Adam, fused=True)
        embedding_adam = torch.optim.SparseAdam if is_sparse else fused_adam
        optimizers = [
            embedding_adam(list(embedding.parameters()), LEARNING_RATE),
            fused_adam(upper_parameters, LEARNING_RATE),
        ]
        for step, batch in enumerate(torch.randperm(len(y)).split(BATCH_SIZE)[:n_steps]):
            nn.functional.cross_entropy(compute_logits(layers, X[batch]), y[batch]).backward()
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / n_steps)
                optimizer.step()
                optimizer.zero_grad()
        return layers

    def evaluate_model(layers: list[nn.Module]) -> float:
        with torch.no_grad():
            predictions = [compute_logits(layers, batch).argmax(1) for batch in X_test.split(256)]
        return float((torch.cat(predictions) == y_test).float().mean())

    train_model(5)
    return Job(partial(train_model, N_STEPS), evaluate_model)


def _build_workload(
    architecture: str, description: str, *, target_speedup: float, goal_speedup: float
) -> Workload:
    return Workload(
        f"400 batches of 32 × 50 words, embedding 64, {description}",
        target_speedup=target_speedup,
        goal_speedup=goal_speedup,
        metric="accuracy",
        clfast=partial(_prepare_clfast, architecture, N_THREADS),
        baselines={
            "PyTorch": partial(_prepare_torch, architecture, is_sparse=False),
            "PyTorch, sparse": partial(_prepare_torch, architecture, is_sparse=True),
        },
        variants={SINGLE_THREAD: partial(_prepare_clfast, architecture, 1)},
        n_repeats=3,
    )


WORKLOADS = {
    "lstm": _build_workload("lstm", "128 hidden", target_speedup=1.3, goal_speedup=2.5),
    "cnn": _build_workload("cnn", "widths 3, 4, 5 × 100", target_speedup=2, goal_speedup=5),
}
