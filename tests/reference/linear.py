"""Linear models: closed forms, and elsewhere the optimality conditions."""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax


def to_dense(X):
    return (X.toarray() if sp.issparse(X) else np.asarray(X)).astype(np.float64)


def get_sample_weights(y, sample_weight):
    return np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)


def solve_least_squares(X, y, alpha=0.0, fit_intercept=True, sample_weight=None, cutoff=1e-10):
    """Return the minimum-norm weights, with a row for each feature, and the intercepts."""
    X = to_dense(X)
    weights = get_sample_weights(y, sample_weight)
    x_mean, y_mean = (fit_intercept * np.average(array, 0, weights) for array in (X, y))
    U, s, Vt = np.linalg.svd(((X - x_mean).T * np.sqrt(weights)).T, full_matrices=False)
    is_significant = s > max(cutoff * s[0], 1e-14 * abs(x_mean).max())
    inverse = np.divide(s, s**2 + alpha, out=np.zeros_like(s), where=is_significant)
    w = Vt.T * inverse @ (U.T * np.sqrt(weights) @ (y - y_mean))
    return w, y_mean - x_mean @ w


def predict_ridge(model, X, y, sample_weight=None):
    alpha = getattr(model, "alpha", 0.0)
    w, b = solve_least_squares(X, y, alpha, model.fit_intercept, sample_weight)
    return X @ w + b


def predict_leave_one_out(X, y, alpha, fit_intercept=True, sample_weight=None):
    """Return the leave-one-out predictions."""
    X = to_dense(X)
    weights = get_sample_weights(y, sample_weight)
    predictions = []
    for train_mask in ~np.eye(len(y), dtype=bool):
        w, b = solve_least_squares(
            X[train_mask], y[train_mask], alpha, fit_intercept, weights[train_mask]
        )
        predictions.append(X[~train_mask][0] @ w + b)
    return np.array(predictions)


def predict_ridge_cv(model, X, y, sample_weight=None):
    arguments = (model.fit_intercept, sample_weight)
    weights = get_sample_weights(y, sample_weight)
    errors = [
        weights @ (predict_leave_one_out(X, y, alpha, *arguments) - y) ** 2
        for alpha in model.alphas
    ]
    # Any of several tied penalties is valid.
    assert errors[list(model.alphas).index(model.alpha_)] <= min(errors) * (1 + 1e-9)
    w, b = solve_least_squares(X, y, model.alpha_, *arguments)
    return X @ w + b


def soft_threshold(values, l1, positive=False):
    return np.maximum(values - l1, 0) + (not positive) * np.minimum(values + l1, 0)


def apply_proximal_step(model, X, derivatives, l1, l2, intercept_scaling=None):
    """Return the weights and intercepts after one proximal gradient step of size 1.

    `derivatives` are those of the loss in each score. The optimum is the only fixed point.
    """
    w = np.float64(model.coef_).T
    b = np.float64(model.intercept_)
    w = soft_threshold(
        w - to_dense(X).T @ derivatives - l2 * w, l1, getattr(model, "positive", False)
    )
    if scale := intercept_scaling:
        new_intercept = scale * soft_threshold(
            (1 - l2) * b / scale - scale * derivatives.sum(axis=0), l1
        )
    else:
        new_intercept = b - derivatives.sum(axis=0)
    return w, new_intercept * model.fit_intercept


def compute_scores(model, X):
    return to_dense(X) @ np.float64(model.coef_).T + np.float64(model.intercept_)


def run_elastic_net_step(model, X, y, sample_weight=None):
    weights = get_sample_weights(y, sample_weight)
    derivatives = ((compute_scores(model, X) - y).T * weights / weights.sum()).T
    return apply_proximal_step(
        model, X, derivatives, model.alpha * model.l1_ratio, model.alpha * (1 - model.l1_ratio)
    )


def compute_class_terms(model, y, sample_weight):
    """Return the one-hot targets, the sample weights, and each sample's class weight."""
    classes, codes = np.unique(y, return_inverse=True)
    weights = get_sample_weights(y, sample_weight)
    if model.class_weight == "balanced":
        class_weights = weights.sum() / len(classes) / np.bincount(codes, weights)
    else:
        class_weights = np.array([(model.class_weight or {}).get(label, 1) for label in classes])
    is_target = np.asarray(y)[:, None] == classes[-len(model.coef_) :]
    return is_target, weights[:, None], class_weights[codes][:, None]


def run_logistic_step(model, X, y, sample_weight=None):
    is_target, weights, class_weights = compute_class_terms(model, y, sample_weight)
    decision_values = compute_scores(model, X)
    probabilities = (
        softmax(decision_values, axis=1) if decision_values.shape[1] > 1 else expit(decision_values)
    )
    is_searched = hasattr(model, "C_")
    if is_searched:
        C = np.ravel(model.C_)[0]
    else:
        C = 1 / model.alpha if model.C == "deprecated" else model.C
    ratio = (np.ravel(model.l1_ratio_)[0] if is_searched else model.l1_ratio) or 0
    weights = weights * class_weights
    total = weights.sum()
    return apply_proximal_step(
        model,
        X,
        weights * (probabilities - is_target) / total,
        *np.array([ratio, 1 - ratio]) / C / total,
    )


def compute_svm_terms(model, y, sample_weight):
    """Return the sign and the loss weight of each sample for each output."""
    is_target, weights, class_weights = compute_class_terms(model, y, sample_weight)
    is_weighted = is_target | (is_target.shape[1] == 1)
    return 2.0 * is_target - 1, model.C * weights * np.where(is_weighted, class_weights, 1)


def run_svm_step(model, X, y, sample_weight=None):
    """The loss is the squared hinge."""
    signs, costs = compute_svm_terms(model, y, sample_weight)
    derivatives = -2 * costs * signs * np.maximum(1 - signs * compute_scores(model, X), 0)
    total = model.C * len(y)
    penalty = np.array([model.penalty == "l1", model.penalty == "l2"]) / total
    return apply_proximal_step(model, X, derivatives / total, *penalty, model.intercept_scaling)


def create_step_reference(step):
    """Return a reference function for the scores after `step`."""

    def reference(model, X, y, sample_weight=None):
        w, b = step(model, X, y, sample_weight)
        decision_values = X @ w + b
        return decision_values[:, 0] if decision_values.shape[1:] == (1,) else decision_values

    return reference


def compute_violation(step, model, X, y, sample_weight=None):
    """Return the largest change that `step` makes to a weight or an intercept."""
    w, b = step(model, X, y, sample_weight)
    return max(abs(w - model.coef_.T).max(), abs(b - model.intercept_).max())


def predict_logistic(X_train, y, X, C, sample_weight=None):
    """Fit L2-penalized logistic regression with SciPy, and return the probabilities for `X`."""
    X_train = to_dense(X_train)
    weights = get_sample_weights(y, sample_weight)
    targets = np.asarray(y)[:, None] == np.unique(y)
    n_outputs = targets.shape[1] if targets.shape[1] > 2 else 1

    def compute_log_probabilities(samples, parameters):
        logits = samples @ parameters[:-1] + parameters[-1]
        return log_softmax(logits if n_outputs > 1 else np.c_[0 * logits, logits], axis=1)

    def compute_loss_and_gradient(vector):
        parameters = vector.reshape(-1, n_outputs)
        log_probabilities = compute_log_probabilities(X_train, parameters)
        loss = (parameters[:-1] ** 2).sum() / (2 * C) - weights @ log_probabilities[targets]
        residuals = (weights[:, None] * (np.exp(log_probabilities) - targets))[:, -n_outputs:]
        gradient = np.vstack([X_train.T @ residuals + parameters[:-1] / C, residuals.sum(axis=0)])
        return loss, gradient.ravel()

    start = np.zeros((X_train.shape[1] + 1) * n_outputs)
    result = minimize(compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", tol=1e-12)
    return np.exp(compute_log_probabilities(to_dense(X), result.x.reshape(-1, n_outputs)))
