"""The SVD by LAPACK, in float64."""

import numpy as np

from tests.reference.linear import to_dense


def compute_svd(X, n_components=None, *, center=True):
    """Return the singular values, and right vectors whose largest entries are positive."""
    X = to_dense(X)
    _, values, vectors = np.linalg.svd(X - center * X.mean(axis=0), full_matrices=False)
    signs = np.sign(vectors[np.arange(len(vectors)), abs(vectors).argmax(axis=1)])
    return values[:n_components], (signs[:, None] * vectors)[:n_components]


def transform_pca(model, X, y):
    values, vectors = compute_svd(X, model.n_components_)
    coordinates = (to_dense(X) - to_dense(X).mean(axis=0)) @ vectors.T
    if not model.whiten:
        return coordinates
    return coordinates * (values > 1e-12) / values.clip(1e-12) * np.sqrt(X.shape[0] - 1)


def transform_truncated_svd(model, X, y):
    return X @ compute_svd(X, model.n_components, center=False)[1].T


def compute_ica_source(model, X, y):
    """One source is the first principal component, at unit variance."""
    centered = to_dense(X) - to_dense(X).mean(axis=0)
    component = np.linalg.svd(centered, full_matrices=False)[0][:, :1] * np.sqrt(len(centered))
    return component * np.sign(component.T @ centered @ model.components_.T)
