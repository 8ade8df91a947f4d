"""Gaussian mixture models."""

from clfast.mixture._classifier import GaussianMixtureClassifier
from clfast.mixture._mixture import GaussianMixture

__all__ = ["GaussianMixture", "GaussianMixtureClassifier"]
