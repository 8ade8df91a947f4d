"""Marks and reference computations that the HMRFKMeans tests share."""

import numpy as np
import pytest

from tests.reference.cluster import normalize_rows

parametrize_distortion = pytest.mark.parametrize(
    "distortion", ["euclidean", "cosine", "i_divergence"]
)
ignore_constraint_warnings = pytest.mark.filterwarnings(
    "ignore:must-links connect", "ignore:Number of distinct clusters"
)


def smooth_distributions(distributions, samples):
    """Mix each distribution with the mean of `samples`, as the I-divergence does."""
    return 0.9 * distributions + 0.1 * samples.mean(axis=0)


def compute_optimal_centers(X, labels, distortion):
    """Return the center that minimizes the distortion of each non-empty cluster."""
    samples = normalize_rows(X, distortion)
    means = np.array([samples[labels == cluster].mean(axis=0) for cluster in np.unique(labels)])
    if distortion == "i_divergence":
        return smooth_distributions(means, samples)
    return normalize_rows(means, distortion)
