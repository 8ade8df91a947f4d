"""Multilayer perceptron workloads, all with ReLU, Adam and no regularization."""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from benches import datasets
from benches.datasets import SparseFeatures
from benches.libraries import Model, Tensor, create_estimator
from benches.metrics import compute_accuracy
from benches.workload import N_THREADS, SINGLE_THREAD, Job, Workload, bind_libraries
from clfast._utils.typing import Float32Array

BATCH_SIZE = 128
LEARNING_RATE = 1e-3
N_SEEDS = 3
DENSE_LAYER_SIZES = 784, 256, 128, 10
N_DENSE_EPOCHS = 3
SPARSE_HIDDEN_SIZE = 256

#: [weights, biases] for each layer.
type Layers = list[list[Tensor]]
#: The layers and the optax optimizer state.
type TrainState = tuple[Layers, object]


def _score_model(
    predict: Callable[[Model, Tensor], ArrayLike], directory: Path, model: Model, *, is_sparse: bool
) -> float:
    X_test, y_test = datasets.load_classification_data(directory, "test", is_sparse=is_sparse)
    return compute_accuracy(y_test, predict(model, X_test))


def _prepare_estimator(
    library: str, seed: int, directory: Path, *, is_sparse: bool = False, **params: object
) -> Job:
    X, y = datasets.load_classification_data(directory, "train", is_sparse=is_sparse)
    model = create_estimator(
        library,
        "neural_network.MLPClassifier",
        (SPARSE_HIDDEN_SIZE,) if is_sparse else DENSE_LAYER_SIZES[1:-1],
        alpha=0,
        batch_size=BATCH_SIZE,
        max_iter=1 if is_sparse else N_DENSE_EPOCHS,
        random_state=seed % N_SEEDS,
        **params,
    )
    warnings.filterwarnings("ignore", ".*(max_iter|Maximum iterations)")
    evaluate = partial(_score_model, type(model).predict, directory, is_sparse=is_sparse)
    return Job(lambda: model.fit(X, y), evaluate)


def _initialize_layers(
    layer_sizes: tuple[int, ...], rng: np.random.Generator
) -> list[list[Float32Array]]:
    """Draw weights and biases by Glorot uniform initialization, as scikit-learn and clfast do."""
    return [
        [
            (rng.random(shape, np.float32) * 2 - 1) * np.float32(np.sqrt(6 / sum(weight_shape)))
            for shape in (weight_shape, weight_shape[1:])
        ]
        for weight_shape in pairwise(layer_sizes)
    ]


def _prepare_jax(seed: int, directory: Path, *, use_scan: bool) -> Job:
    """Compile the functions and transfer the data to the device before timing starts."""
    import jax
    import optax

    X, y = map(jax.device_put, datasets.load_fashion())
    rng = np.random.default_rng(seed % N_SEEDS)
    optimizer = optax.adam(LEARNING_RATE)

    def compute_logits(layers: Layers, activations: Tensor) -> Tensor:
        for weights, biases in layers[:-1]:
            activations = jax.nn.relu(activations @ weights + biases)
        weights, biases = layers[-1]
        return activations @ weights + biases

    def compute_loss(layers: Layers, X_batch: Tensor, y_batch: Tensor) -> Tensor:
        return optax.softmax_cross_entropy_with_integer_labels(
            compute_logits(layers, X_batch), y_batch.astype("int32")
        ).mean()

    @partial(jax.jit, donate_argnums=0)
    def train_batch(state: TrainState, batch: Tensor, X: Tensor, y: Tensor) -> TrainState:
        layers, optimizer_state = state
        gradients = jax.grad(compute_loss)(layers, X[batch], y[batch])
        updates, optimizer_state = optimizer.update(gradients, optimizer_state)
        return optax.apply_updates(layers, updates), optimizer_state

    @partial(jax.jit, donate_argnums=0)
    def scan_batches(state: TrainState, batches: Tensor, X: Tensor, y: Tensor) -> TrainState:
        final_state, _ = jax.lax.scan(
            lambda state, batch: (train_batch(state, batch, X, y), None), state, batches
        )
        return final_state

    def train_model(n_epochs: int) -> Layers:
        layers = jax.device_put(_initialize_layers(DENSE_LAYER_SIZES, rng))
        state = layers, optimizer.init(layers)
        for _ in range(n_epochs):
            order = rng.permutation(len(y)).astype(np.int32)
            batched_indices, partial_batch = np.split(order, [len(y) // BATCH_SIZE * BATCH_SIZE])
            full_batches = batched_indices.reshape(-1, BATCH_SIZE)
            if use_scan:
                state = scan_batches(state, full_batches, X, y)
            else:
                for batch in full_batches:
                    state = train_batch(state, batch, X, y)
            state = train_batch(state, partial_batch, X, y)
        return jax.block_until_ready(state[0])

    def predict(layers: Layers, X: Tensor) -> Tensor:
        return compute_logits(layers, X).argmax(1)

    train_model(1)
    evaluate = partial(_score_model, predict, directory, is_sparse=False)
    return Job(partial(train_model, N_DENSE_EPOCHS), evaluate)


def _prepare_torch_dense(seed: int, directory: Path) -> Job:
    import torch

    torch.set_num_threads(N_THREADS)
    images, labels = datasets.load_fashion()
    X = torch.from_numpy(images)
    y = torch.from_numpy(labels.astype(np.int64))
    rng = np.random.default_rng(seed % N_SEEDS)

    def compute_logits(layers: Layers, activations: Tensor) -> Tensor:
        for weights, biases in layers[:-1]:
            activations = torch.addmm(biases, activations, weights).relu_()
        weights, biases = layers[-1]
        return torch.addmm(biases, activations, weights)

    def train_model(n_epochs: int) -> Layers:
        layers = [
            [torch.from_numpy(array).requires_grad_() for array in layer]
            for layer in _initialize_layers(DENSE_LAYER_SIZES, rng)
        ]
        parameters = [tensor for layer in layers for tensor in layer]
        optimizer = torch.optim.Adam(parameters, LEARNING_RATE, fused=True)
        for _ in range(n_epochs):
            for batch in torch.from_numpy(rng.permutation(len(y))).split(BATCH_SIZE):
                optimizer.zero_grad()
                logits = compute_logits(layers, X[batch])
                torch.nn.functional.cross_entropy(logits, y[batch]).backward()
                optimizer.step()
        return layers

    def predict(layers: Layers, X: Float32Array) -> Tensor:
        return compute_logits(layers, torch.from_numpy(X)).argmax(1)

    train_model(1)
    evaluate = partial(_score_model, predict, directory, is_sparse=False)
    return Job(partial(train_model, N_DENSE_EPOCHS), evaluate)


def _prepare_torch_sparse(seed: int, directory: Path) -> Job:
    import torch

    torch.set_num_threads(N_THREADS)
    X, y = datasets.load_news_tfidf(directory)
    rng = np.random.default_rng(seed % N_SEEDS)

    def compute_logits(parameters: list[Tensor], X: SparseFeatures) -> Tensor:
        hidden_weights, hidden_biases, output_weights, output_biases = parameters
        indices, offsets, values = map(torch.from_numpy, (X.indices, X.indptr[:-1], X.data))
        hidden = torch.nn.functional.embedding_bag(
            indices, hidden_weights, offsets, mode="sum", sparse=True, per_sample_weights=values
        )
        return torch.addmm(output_biases, (hidden + hidden_biases).relu_(), output_weights)

    def train_model(X: SparseFeatures) -> list[Tensor]:
        n_samples, n_features = X.shape
        layers = _initialize_layers((n_features, SPARSE_HIDDEN_SIZE, int(y.max()) + 1), rng)
        parameters = [
            torch.from_numpy(array).requires_grad_() for layer in layers for array in layer
        ]
        optimizers = (
            torch.optim.SparseAdam(parameters[:1], LEARNING_RATE),
            torch.optim.Adam(parameters[1:], LEARNING_RATE, fused=True),
        )
        for batch in np.split(rng.permutation(n_samples), range(BATCH_SIZE, n_samples, BATCH_SIZE)):
            logits = compute_logits(parameters, X[batch])
            torch.nn.functional.cross_entropy(logits, torch.from_numpy(y[batch])).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        return parameters

    def predict(parameters: list[Tensor], X: SparseFeatures) -> Tensor:
        return compute_logits(parameters, X).argmax(1)

    train_model(X[:BATCH_SIZE, :1000])
    return Job(partial(train_model, X), partial(_score_model, predict, directory, is_sparse=True))


_prepare_lazy_adam = partial(_prepare_estimator, is_sparse=True, solver="lazy_adam")
WORKLOADS = {
    "mlp": Workload(
        "fashion, 784-256-128-10, Adam, batch 128, 3 epochs",
        target_speedup=1.2,
        goal_speedup=2,
        metric="accuracy",
        clfast=partial(_prepare_estimator, "clfast"),
        baselines={
            "JAX": partial(_prepare_jax, use_scan=False),
            "JAX, scanned": partial(_prepare_jax, use_scan=True),
            "PyTorch": _prepare_torch_dense,
            "scikit-learn": partial(_prepare_estimator, "scikit-learn"),
        },
        variants=bind_libraries(_prepare_estimator, SINGLE_THREAD),
        n_repeats=2 * N_SEEDS,
    ),
    "mlp-sparse": Workload(
        "tfidf, 256 hidden, lazy Adam, batch 128, 1 epoch",
        target_speedup=8,
        goal_speedup=20,
        metric="accuracy",
        clfast=partial(_prepare_lazy_adam, "clfast"),
        baselines={"PyTorch": _prepare_torch_sparse},
        variants={
            "clfast, exact Adam": partial(_prepare_estimator, "clfast", is_sparse=True),
            SINGLE_THREAD: partial(_prepare_lazy_adam, SINGLE_THREAD),
        },
        n_repeats=N_SEEDS,
    ),
}
