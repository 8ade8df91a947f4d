"""Neighbors from the full distance matrix."""

import numpy as np
from scipy.spatial.distance import cdist

from tests.reference.linear import to_dense


def compute_distances(queries, samples, metric):
    queries = to_dense(queries)
    samples = to_dense(samples)
    if metric != "cosine":
        return np.linalg.norm(queries[:, None] - samples, axis=2)
    norms = np.outer(np.linalg.norm(queries, axis=1), np.linalg.norm(samples, axis=1))
    return 1 - queries @ samples.T / np.where(norms > 0, norms, 1)


def find_neighbor_distances(model, X, y=None):
    return np.sort(compute_distances(X, X, model.metric), axis=1)[:, : model.n_neighbors]


def predict_neighbor_votes(model, X, y):
    distances = cdist(to_dense(X), to_dense(X))
    indices = distances.argsort(axis=1, kind="stable")[:, : model.n_neighbors]
    weights = (
        np.take_along_axis(distances, indices, 1) == 0
        if model.weights == "distance"
        else indices >= 0
    )
    votes = np.einsum("rn,rnc->rc", 1.0 * weights, y[indices][..., None] == model.classes_)
    return votes / votes.sum(axis=1, keepdims=True)
