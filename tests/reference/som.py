"""The batch self-organizing map."""

import numpy as np
from scipy.spatial.distance import cdist

from tests.reference.linear import to_dense


def compute_unit_distances(model, X, y):
    return cdist(to_dense(X), model.cluster_centers_)


def run_som_step(X, centers, shape, sigma):
    coordinates = np.indices(shape).reshape(2, -1).T
    neighborhood = np.exp(
        -cdist(coordinates, coordinates[cdist(X, centers).argmin(axis=1)], "sqeuclidean")
        / (2 * sigma**2)
    )
    return neighborhood @ X / neighborhood.sum(axis=1, keepdims=True)
