"""Kernel SVMs, by the optimality conditions of the dual."""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist

from tests.reference.linear import to_dense


def compute_svc_values(model, X, y, sample_weight=None):
    """Return each pair's decision values, and assert the optimality conditions of its dual."""
    X = to_dense(X)
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    gamma = 1 / (X.shape[1] * X.var()) if X.var() else 1
    kernel = {
        "linear": X @ X.T,
        "poly": (gamma * X @ X.T + model.coef0) ** model.degree,
        "rbf": np.exp(-gamma * cdist(X, X, "sqeuclidean")),
    }[model.kernel]
    k = len(model.classes_)
    values = []
    coefficients = np.zeros((k - 1, len(y)))
    coefficients[:, model.support_] = model.dual_coef_
    for (a, b), intercept in zip(combinations(range(k), 2), model.intercept_, strict=True):
        signs = (1.0 * (y == a) - (y == b)) * (-1 if k == 2 else 1)
        dual_coefficients = coefficients[b - 1] * (y == a) + coefficients[a] * (y == b)
        values.append(kernel @ dual_coefficients + intercept)
        alphas = (dual_coefficients * signs)[signs != 0]
        margins = (values[-1] * signs)[signs != 0]
        upper_bounds = model.C * weights[signs != 0]
        assert abs(dual_coefficients.sum()) < 1e-9
        assert ((alphas >= 0) & (alphas <= upper_bounds)).all()
        assert (margins[alphas < upper_bounds] > 1 - 1e-7).all()
        assert (margins[alphas > 0] < 1 + 1e-7).all()
    return values[0] if k == 2 else np.transpose(values)
