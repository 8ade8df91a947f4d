"""The semi-supervised classifiers. `y` is -1 for an unlabelled sample."""

import numpy as np
import scipy.sparse as sp
from hypothesis import assume
from scipy.special import logsumexp, softmax
from sklearn.base import clone

from tests.reference.linear import predict_logistic, to_dense
from tests.reference.neighbors import compute_distances


def predict_em(model, X, y):
    """Start from the model's initialization, which is random for several components a class."""
    initial_model = clone(model).set_params(max_iter=0).fit(X, y)
    rows = to_dense(X)
    k = model.n_components
    if model.document_length:
        rows = rows * model.document_length / np.maximum(rows.sum(axis=1, keepdims=True), 1e-300)
    log_words = initial_model.feature_log_prob_.T
    log_priors = initial_model.component_log_prior_
    is_allowed = (y[:, None] < 0) | (np.arange(len(log_priors)) // k == y[:, None])
    weights = np.where(y < 0, model.unlabelled_weight_, 1)[:, None]
    for _ in range(model.n_iter_):
        scores = np.where(is_allowed, rows @ log_words + log_priors, -np.inf)
        responsibilities = weights * softmax(scores, axis=1)
        counts = rows.T @ responsibilities + model.alpha
        sizes = responsibilities.sum(axis=0) + 1
        log_words = np.log(counts / counts.sum(axis=0))
        log_priors = np.log(sizes / sizes.sum())
    scores = (rows @ log_words + log_priors).reshape(len(y), -1, k)
    return softmax(logsumexp(scores, axis=2), axis=1)


def predict_label_spreading(model, X, y):
    """Solve the closed form. Cases with tied distances are skipped, since rounding breaks ties."""
    is_rbf = model.kernel == "rbf"
    n_samples = len(y)
    is_cosine = model.metric == "cosine" or (
        model.metric == "auto" and sp.issparse(X) and not is_rbf
    )
    distances = compute_distances(X, X, "cosine" if is_cosine else "euclidean")

    def build_graph(distances, max_neighbors):
        weights = np.exp(-model.gamma * is_rbf * distances.clip(max=1e100) ** 2)
        weights *= (distances < 1) | (not is_cosine)
        n_neighbors = max_neighbors if is_rbf else min(model.n_neighbors, max_neighbors)
        kth_distances = np.sort(distances, axis=1)[:, [n_neighbors - 1]]
        is_neighbor = distances <= kth_distances
        n_edges = ((distances <= kth_distances + 1e-12) & (weights > 0)).sum(axis=1)
        assume((n_edges <= n_neighbors).all())
        return weights * is_neighbor

    def normalize_rows(sums):
        priors = np.bincount(y[y >= 0]) / (y >= 0).sum()
        totals = sums.sum(axis=1, keepdims=True)
        return np.where(totals > 1e-14, sums / np.maximum(totals, 1e-14), priors)

    graph = build_graph(np.where(np.eye(n_samples), np.inf, distances), n_samples - 1)
    graph = np.maximum(graph, graph.T)
    scales = np.maximum(graph.sum(axis=1), 1e-300) ** -0.5
    system = np.eye(n_samples) - model.alpha * scales[:, None] * graph * scales
    label_mass = np.linalg.solve(system, y[:, None] == np.arange(y.max() + 1))
    return normalize_rows(build_graph(distances, n_samples) @ normalize_rows(label_mass))


def predict_transductive(model, X, y):
    """Take a Newton step. The top unlabelled samples are positive, in the class's proportion."""
    rows = np.column_stack([to_dense(X), np.ones(len(y))])
    unlabelled = np.flatnonzero(y < 0)
    costs = np.where(y < 0, model.unlabelled_weight / max(len(unlabelled), 1), 1 / (y >= 0).sum())
    parameters = np.column_stack([model.coef_, model.intercept_])
    outputs = []
    for label, weights in zip(model.classes_[-len(parameters) :], parameters, strict=True):
        count = int(np.mean(y[y >= 0] == label) * len(unlabelled) + 0.5)
        signs = np.where(y == label, 1.0, -1.0)
        signs[unlabelled[np.argsort(-rows[unlabelled] @ weights)[:count]]] = 1
        weighted = rows.T * costs * (signs * (rows @ weights) < 1)
        curvature = model.alpha * np.eye(len(weights)) + weighted @ rows
        outputs.append(rows @ np.linalg.solve(curvature, weighted @ signs))
    return outputs[0] if len(outputs) == 1 else np.column_stack(outputs)


def predict_self_training(model, X, y):
    """Refit to the final labels. The rounds are compared with scikit-learn's in another test."""
    indices = np.flatnonzero(model.labeled_iter_ >= 0)
    return predict_logistic(X[indices], model.transduction_[indices], X, C=10)


def predict_co_training(model, X, y):
    """Multiply the probabilities of the members, computed from their fitted parameters."""
    joint = sum(
        to_dense(X)[:, view] @ member.feature_log_prob_.T + member.class_log_prior_
        for member, view in zip(model.estimators_, model.views_, strict=True)
    )
    return softmax(joint, axis=1)
