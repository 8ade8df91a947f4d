"""Gaussian mixtures, from full covariance matrices."""

import numpy as np
from scipy.special import softmax
from scipy.stats import multivariate_normal

from tests.reference.linear import to_dense
from tests.reference.naive_bayes import compute_class_memberships


def compute_joint_log_densities(X, responsibilities, covariance_type, reg_covar):
    """Take an M-step, and return each sample's joint log-density with each component."""
    means = [np.average(X, 0, array) for array in responsibilities.T]
    full = [np.atleast_2d(np.cov(X.T, aweights=array, ddof=0)) for array in responsibilities.T]
    covariances = {
        "full": full,
        "tied": [np.average(full, 0, responsibilities.sum(axis=0))] * len(full),
        "diag": [np.diag(np.diag(array)) for array in full],
        "spherical": [np.eye(len(array)) * np.diag(array).mean() for array in full],
    }[covariance_type]
    densities = [
        multivariate_normal(mean, array + reg_covar * np.eye(len(array))).logpdf(X)
        for mean, array in zip(means, covariances, strict=True)
    ]
    return np.transpose(densities) + np.log(responsibilities.sum(axis=0) / responsibilities.sum())


def compute_responsibilities(model, X, y):
    n_components, n_features = model.means_.shape
    match model.covariance_type:
        case "full":
            covariances = model.covariances_
        case "tied":
            covariances = [model.covariances_] * n_components
        case _:
            covariances = [np.eye(n_features) * variances for variances in model.covariances_]
    densities = [
        multivariate_normal(mean, covariance).logpdf(to_dense(X))
        for mean, covariance in zip(model.means_, covariances, strict=True)
    ]
    return softmax(np.transpose(densities) + np.log(model.weights_), axis=1)


def predict_mixture_classifier(model, X, y):
    responsibilities = compute_class_memberships(model, y, None).T
    return softmax(
        compute_joint_log_densities(
            to_dense(X), responsibilities, model.covariance_type, model.reg_covar
        ),
        axis=1,
    )
