"""Nearest neighbor search and classification."""

from clfast.neighbors._classifier import KNeighborsClassifier
from clfast.neighbors._graph import NeighborGraph, neighbor_graph
from clfast.neighbors._nearest_neighbors import NearestNeighbors

__all__ = ["KNeighborsClassifier", "NearestNeighbors", "NeighborGraph", "neighbor_graph"]
