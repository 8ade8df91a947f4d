"""A multilayer perceptron: its forward pass, its gradients, and its training without shuffling."""

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax, xlogy

from tests.reference.linear import get_sample_weights, to_dense
from tests.reference.optimizers import Optimizer, compute_clip_factor, compute_scheduled_rate

#: Each function, and its derivative as a function of its value.
ACTIVATIONS = {
    "identity": (lambda x: x, np.ones_like),
    "logistic": (expit, lambda y: y * (1 - y)),
    "tanh": (np.tanh, lambda y: 1 - y**2),
    "relu": (lambda x: np.maximum(x, 0), lambda y: y > 0),
    "softmax": (lambda x: softmax(x, axis=1), None),
    "exp": (np.exp, None),
}
LOSSES = {
    "softmax": lambda y, p: -xlogy(y, p),
    "logistic": lambda y, p: -xlogy(y, p) - xlogy(1 - y, 1 - p),
    "identity": lambda y, p: (p - y) ** 2 / 2,
    "exp": lambda y, p: xlogy(y, y / p) - y + p,
}


def get_parameters(model):
    """Return each layer's weights, followed by its biases."""
    pairs = zip(model.coefs_, model.intercepts_, strict=True)
    return [array.astype(np.float64) for pair in pairs for array in pair]


def forward(model, parameters, X):
    """Return the input and each layer's output."""
    outputs = [to_dense(X)]
    for index in range(0, len(parameters), 2):
        name = model.activation if index + 2 < len(parameters) else model.out_activation_
        outputs.append(
            ACTIVATIONS[name][0](outputs[-1] @ parameters[index] + parameters[index + 1])
        )
    return outputs


def predict_outputs(model, X, y=None, sample_weight=None):
    """Return `predict_proba`, or a regressor's `predict`, for the fitted weights."""
    output = forward(model, get_parameters(model), X)[-1]
    if output.shape[1] > 1:
        return output
    return np.hstack([1 - output, output]) if hasattr(model, "classes_") else output[:, 0]


def encode_targets(model, y):
    if y.ndim == 1 and hasattr(model, "classes_"):
        return (y[:, None] == model.classes_[-model.n_outputs_ :]).astype(float)
    return y.reshape(len(y), -1)


def compute_loss_and_gradients(model, parameters, X, y, weights, active_mask=True):
    """In the first layer, only the features in `active_mask` are penalized."""
    outputs = forward(model, parameters, X)
    y = encode_targets(model, y)
    normalized_weights = weights / weights.sum()
    loss = normalized_weights @ LOSSES[model.out_activation_](y, outputs[-1]).sum(axis=1)
    delta = normalized_weights[:, None] * (outputs[-1] - y)
    gradients = []
    l2 = model.alpha / weights.sum()
    for layer in reversed(range(len(parameters) // 2)):
        penalised = parameters[2 * layer] * (active_mask if layer == 0 else True)
        loss += l2 * (penalised**2).sum() / 2
        gradients[:0] = outputs[layer].T @ delta + l2 * penalised, delta.sum(axis=0)
        delta = delta @ parameters[2 * layer].T * ACTIVATIONS[model.activation][1](outputs[layer])
    return loss, gradients


def train_network(model, parameters, X, y, sample_weight=None):
    """Return `parameters` after `model.max_iter` epochs, and each epoch's loss."""
    constants = (
        model.momentum,
        model.nesterovs_momentum,
        (model.beta_1, model.beta_2),
        model.epsilon,
    )
    optimizers = [Optimizer(model.solver, array.shape, *constants) for array in parameters]
    is_lazy = model.solver == "lazy_adam" and sp.issparse(X)
    X = to_dense(X)
    weights = get_sample_weights(y, sample_weight)
    n_rows = len(y)
    t = 0
    losses = np.zeros(model.max_iter)
    for epoch in range(model.max_iter):
        for start in range(0, n_rows, model.batch_size):
            rows = slice(start, start + model.batch_size)
            t = t + 1
            active_mask = X[rows].any(axis=0)[:, None] if is_lazy else True
            loss, gradients = compute_loss_and_gradients(
                model, parameters, X[rows], y[rows], weights[rows], active_mask
            )
            losses[epoch] += loss * len(y[rows]) / n_rows
            n_samples_seen = epoch * n_rows + (model.learning_rate == "linear") * start
            n_samples_seen = (
                epoch
                if model.learning_rate == "invscaling" and model.solver != "sgd"
                else n_samples_seen
            )
            schedule = model.learning_rate, model.learning_rate_init
            rate = compute_scheduled_rate(
                *schedule, n_samples_seen + 1, model.power_t, model.max_iter * n_rows
            )
            scale = compute_clip_factor(
                np.sqrt(sum((gradient**2).sum() for gradient in gradients)), model.clip_norm
            )
            parameters = [
                array
                + optimizer.compute_update(
                    scale * gradient, rate, t, active_mask if array is parameters[0] else True
                )
                for array, optimizer, gradient in zip(
                    parameters, optimizers, gradients, strict=True
                )
            ]
    return parameters, losses


def compute_codes(model, X, y=None, sample_weight=None):
    """Return an autoencoder's `transform` for the fitted weights."""
    return forward(model, get_parameters(model), X)[len(model.coefs_) // 2]


def compute_hidden_means(model, X, y=None):
    return expit(to_dense(X) @ model.components_.T + model.intercept_hidden_)


def compute_free_energy(model, X):
    inputs = X @ model.components_.T + model.intercept_hidden_
    return -X @ model.intercept_visible_ - np.logaddexp(0, inputs).sum(axis=1)


def predict_rbf_network(model, X, y):
    units = np.exp(
        -model.gamma_ * cdist(to_dense(X), model.kmeans_.cluster_centers_, "sqeuclidean")
    )
    scores = units @ model.output_.coef_.T + model.output_.intercept_
    return softmax(scores if scores.shape[1] > 1 else np.c_[0 * scores, scores], axis=1)
