"""Clustering."""

from clfast.cluster._agglomerative import AgglomerativeClustering
from clfast.cluster._fuzzy_art import FuzzyART
from clfast.cluster._hmrf import HMRFKMeans
from clfast.cluster._kmeans import KMeans, SphericalKMeans
from clfast.cluster._minibatch import MiniBatchKMeans
from clfast.cluster._som import SelfOrganizingMap

__all__ = [
    "AgglomerativeClustering",
    "FuzzyART",
    "HMRFKMeans",
    "KMeans",
    "MiniBatchKMeans",
    "SelfOrganizingMap",
    "SphericalKMeans",
]
