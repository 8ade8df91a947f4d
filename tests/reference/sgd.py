"""Stochastic gradient descent without shuffling or lazy updates."""

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from tests.reference.optimizers import Optimizer, compute_clip_factor, compute_scheduled_rate


def compute_loss_and_derivative(model, y, p):
    margin = y * p
    error = p - y
    epsilon = model.epsilon
    excess = max(abs(error) - epsilon, 0)
    match model.loss:
        case "hinge":
            return (1 - margin, -y) if margin <= 1 else (0, 0)
        case "perceptron":
            return (-margin, -y) if margin <= 0 else (0, 0)
        case "modified_huber" if margin < -1:
            return -4 * margin, -4 * y
        case "squared_hinge" | "modified_huber":
            return max(1 - margin, 0) ** 2, -2 * y * max(1 - margin, 0)
        case "log_loss":
            return np.logaddexp(0, -margin), -y * expit(-margin)
        case "huber" if excess:
            return epsilon * (abs(error) - epsilon / 2), epsilon * np.sign(error)
        case "squared_error" | "huber":
            return error**2 / 2, error
        case "epsilon_insensitive":
            return excess, np.sign(error) * (excess > 0)
        case "squared_epsilon_insensitive":
            return excess**2, 2 * excess * np.sign(error)


def compute_learning_rate(model, step, n_steps):
    if model.learning_rate == "optimal" and model.solver == "sgd":
        return 1 / (model.alpha * (model.alpha**-0.75 + step - 1))
    return compute_scheduled_rate(model.learning_rate, model.eta0, step, model.power_t, n_steps)


def fit_output(model, X, y, sample_weights):
    """Return the weights and intercept after `model.max_iter` epochs."""
    is_sparse = sp.issparse(X)
    X = (X.toarray() if is_sparse else X).astype(np.float64)
    l1_ratio = {"l1": 1, "elasticnet": model.l1_ratio}.get(model.penalty, 0)
    strength = model.alpha if model.penalty else 0
    intercept_rate = model.fit_intercept * (0.01 if is_sparse else 1)
    w = np.zeros(X.shape[1])
    b = 0.0
    total_penalty = 0.0
    applied_penalty = np.zeros(X.shape[1])
    optimizer = Optimizer(model.solver, X.shape[1] + 1)
    last_steps = np.zeros(X.shape[1])
    iterates = []
    for step, row in enumerate([*range(len(X))] * model.max_iter, 1):
        x = X[row]
        rate = compute_learning_rate(model, step, len(X) * model.max_iter)
        loss, derivative = compute_loss_and_derivative(model, y[row], x @ w + b)
        gradient_norm = abs(derivative) * sample_weights[row] * np.sqrt(x @ x + model.fit_intercept)
        weighted_derivative = (
            derivative * sample_weights[row] * compute_clip_factor(gradient_norm, model.clip_norm)
        )
        match model.learning_rate:
            case "pa1":
                step_size = min(rate, loss / (x @ x)) if x.any() else 0
            case "pa2":
                step_size = loss / (x @ x + 0.5 / rate)
            case _:
                step_size = rate
        if model.solver != "sgd":
            active_mask = (x != 0) | (not is_sparse)
            pending_penalty = strength * (step - last_steps)
            last_steps = np.where(active_mask, step, last_steps)
            gradient = np.append(
                weighted_derivative * x + pending_penalty * (1 - l1_ratio) * w, weighted_derivative
            )
            adaptive_rates = optimizer.compute_adaptive_rates(
                gradient, step, np.append(active_mask, model.fit_intercept)
            )
            *w, b = np.append(w, b) - rate * adaptive_rates * optimizer.first_moment
            threshold = rate * np.minimum(pending_penalty * l1_ratio * adaptive_rates[:-1], 1)
            w = np.sign(w) * np.maximum(np.abs(w) - threshold, 0)
        else:
            w = (
                max(1 - rate * strength * (1 - l1_ratio), 0) * w
                - step_size * weighted_derivative * x
            )
            b -= intercept_rate * step_size * weighted_derivative
        if l1_ratio and strength and model.solver == "sgd":
            total_penalty += rate * strength * l1_ratio
            shrunk = np.sign(w) * np.maximum(
                abs(w) - np.maximum(total_penalty + np.sign(w) * applied_penalty, 0), 0
            )
            shrunk = np.where(x != 0, shrunk, w) if is_sparse else shrunk
            applied_penalty = applied_penalty + shrunk - w
            w = shrunk
        if model.average and step >= model.average:
            iterates.append([*w, b])
    *w, b = np.mean(iterates, axis=0) if iterates else [*w, b]
    return np.array(w), b


def predict_regressor(model, X, y, sample_weight=None):
    """Fit to `X`, and return its predictions."""
    w, b = fit_output(model, X, y, np.ones(len(y)) if sample_weight is None else sample_weight)
    return X @ w + b


def predict_classifier(model, X, y, sample_weight=None):
    """Fit to `X`, and return its scores."""
    classes, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    sample_weights = np.ones(len(y)) if sample_weight is None else sample_weight
    class_weights = (sizes.mean() / sizes if model.class_weight else np.ones(len(sizes)))[codes]
    if len(classes) == 2:
        return predict_regressor(model, X, 2.0 * codes - 1, sample_weights * class_weights)
    scores = [
        predict_regressor(
            model, X, 2.0 * is_target - 1, sample_weights * np.where(is_target, class_weights, 1)
        )
        for is_target in codes == np.arange(len(classes))[:, None]
    ]
    return np.column_stack(scores)
