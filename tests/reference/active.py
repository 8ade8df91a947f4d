"""Explore and Consolidate, on the full distance matrix, for an oracle that always answers."""

import numpy as np

from tests.reference.cluster import compute_distortions, normalize_rows


def simulate_queries(X, labels, order, n_clusters, distortion, strategy):
    """Return the queried pairs and the groups. `order` is the random order of the samples."""
    rows = normalize_rows(X, distortion)
    distances = compute_distortions(rows, rows)
    queries = []
    groups = []
    visited = []
    while remaining := [row for row in order if row not in visited]:
        row = remaining[0]
        if visited and (len(groups) < n_clusters or strategy == "min_max"):
            row = remaining[distances[np.ix_(remaining, visited)].min(axis=1).argmax()]
        visited.append(row)

        def compute_distance(group, row=row):
            mean = normalize_rows(rows[group].mean(axis=0, keepdims=True), distortion)
            return ((mean - rows[row]) ** 2).sum()

        for rank, group in enumerate(sorted(groups, key=compute_distance)):
            if rank + 1 < n_clusters:
                queries.append((row, group[0]))
            if labels[row] == labels[group[0]]:
                group.append(row)
                break
        else:
            groups.append([row])
    return queries, groups
