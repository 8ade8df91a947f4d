"""Lloyd's algorithm and HMRF k-means, on full distance and constraint matrices."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import kl_div, xlogy
from sklearn.base import clone

from tests.reference.linear import to_dense


def normalize_rows(X, distortion):
    if distortion == "euclidean":
        return X
    norms = np.linalg.norm(X, 2 if distortion == "cosine" else 1, axis=1, keepdims=True)
    return X / np.where(norms > 0, norms, 1)


def compute_distortions(X, centers, distortion="euclidean", metric=1.0):
    """Return shape (n_samples, n_clusters). For the I-divergence, `X` is the training set."""
    if distortion == "euclidean":
        return (metric * (X[:, None] - centers) ** 2).sum(axis=2)
    if distortion == "cosine":
        return 1 - normalize_rows(X * np.sqrt(metric), distortion) @ (centers * np.sqrt(metric)).T
    rows = normalize_rows(X, distortion)
    smoothed = 0.9 * rows + 0.1 * rows.sum(axis=0) / max(rows.sum(), 1)
    return (metric * kl_div(smoothed[:, None], centers)).sum(axis=2) * X.any(axis=1)[:, None]


def run_lloyd_step(X, centers, weights, distortion="euclidean"):
    costs = compute_distortions(X, centers, distortion)
    labels = costs.argmin(axis=1)
    weights = weights * (X.any(axis=1) | (distortion != "cosine"))
    farthest_samples = iter(np.argsort(-costs.min(axis=1), kind="stable"))
    for empty in np.flatnonzero(np.bincount(labels, weights, len(centers)) == 0):
        for row in farthest_samples:
            has_other_members = np.count_nonzero(weights[labels == labels[row]]) > 1
            if weights[row] and costs[row].min() > 1e-12 and has_other_members:
                labels[row] = empty
                break
    members = (labels == np.arange(len(centers))[:, None]) * weights
    totals = members.sum(axis=1, keepdims=True)
    means = normalize_rows(
        members @ normalize_rows(X, distortion) / np.where(totals > 0, totals, 1), distortion
    )
    return np.where(totals > 0, means, centers)


def _compute_distortions_after_last_step(model, X, sample_weight, distortion):
    previous_model = clone(model).set_params(max_iter=model.max_iter - 1)
    previous_centers = previous_model.fit(X, sample_weight=sample_weight).cluster_centers_
    weights = np.ones(X.shape[0]) if sample_weight is None else sample_weight
    return compute_distortions(
        to_dense(X), run_lloyd_step(to_dense(X), previous_centers, weights, distortion), distortion
    )


def transform_kmeans(model, X, y, sample_weight=None):
    return np.sqrt(_compute_distortions_after_last_step(model, X, sample_weight, "euclidean"))


def transform_spherical(model, X, y, sample_weight=None):
    return _compute_distortions_after_last_step(model, X, sample_weight, "cosine")


def compute_center_distances(model, X, y, sample_weight=None):
    """Use the fitted centers. The fits of these models are tested separately."""
    distortion = getattr(model, "distortion", "euclidean")
    costs = compute_distortions(
        to_dense(X), model.cluster_centers_, distortion, getattr(model, "metric_", 1)
    )
    return np.sqrt(costs) if distortion == "euclidean" else costs


class ConstraintField:
    """The closure of weighted links as full matrices, and the cost of violating each."""

    def __init__(self, X, must_link, cannot_link, distortion, metric=1.0):
        self.must_link_weights, self.cannot_link_weights = np.zeros((2, len(X), len(X)))
        for weights, links in (
            (self.must_link_weights, must_link),
            (self.cannot_link_weights, cannot_link),
        ):
            for i, j, weight in links:
                weights[i, j] = weights[j, i] = max(weights[i, j], weight * (i != j))
        groups = connected_components(self.must_link_weights > 0)[1]
        is_same_group = groups[:, None] == groups
        is_contradictory = np.isin(
            groups, groups[(is_same_group & (self.cannot_link_weights > 0)).any(axis=1)]
        )
        groups[is_contradictory] = len(X) + np.flatnonzero(is_contradictory)
        constrained = (self.must_link_weights + self.cannot_link_weights).any(axis=1)
        self.units = [
            np.flatnonzero(groups == group) for group in dict.fromkeys(groups[constrained])
        ]

        def find_min_weight(weights, a, b):
            return weights[np.ix_(a, b)].min(initial=np.inf, where=weights[np.ix_(a, b)] > 0)

        provided_cannot_link_weights = self.cannot_link_weights.copy()
        for a in self.units:
            for b in self.units:
                weights = self.must_link_weights if a is b else self.cannot_link_weights
                pairs = np.ix_(a, b)
                min_weight = min(
                    find_min_weight(self.must_link_weights, a, a),
                    find_min_weight(self.must_link_weights, b, b),
                    find_min_weight(provided_cannot_link_weights, a, b),
                )
                if (len(a) > 1) if a is b else provided_cannot_link_weights[pairs].any():
                    weights[pairs] = np.maximum(weights[pairs], min_weight)
        np.fill_diagonal(self.must_link_weights, 0)
        distances, max_distance = self._compute_pair_distances(X, distortion, metric)
        self.must_link_costs = self.must_link_weights * distances
        self.cannot_link_costs = self.cannot_link_weights * (max_distance - distances)

    @staticmethod
    def _compute_pair_distances(X, distortion, metric):
        if distortion == "i_divergence":
            rows = metric * normalize_rows(X, distortion)
            x = rows[:, None]
            mean = np.maximum(rows[:, None] + rows, 1e-300) / 2
            divergences = xlogy(x, x / mean).sum(axis=2)
            return divergences + divergences.T, 2 * np.log(2) * rows.sum(axis=1).max()
        rows = normalize_rows(X * np.sqrt(metric), distortion)
        if distortion == "cosine":
            return compute_distortions(rows, rows) / 2, 1 + (X < 0).any()
        return compute_distortions(rows, rows), 4 * ((rows - rows.mean(axis=0)) ** 2).sum(
            axis=1
        ).max()

    def objective(self, costs, labels):
        """Samples with the label -1 are ignored."""
        is_assigned = labels >= 0
        is_same_group = labels[:, None] == labels
        penalties = np.where(is_same_group, self.cannot_link_costs, self.must_link_costs)[
            np.ix_(is_assigned, is_assigned)
        ]
        return costs[is_assigned, labels[is_assigned]].sum() + penalties.sum() / 2

    def visiting_order(self):
        linked = (self.must_link_weights + self.cannot_link_weights) > 0
        colors = []
        for unit in self.units:
            colored_units = zip(self.units, colors, strict=False)
            used_colors = {
                color for other, color in colored_units if linked[np.ix_(unit, other)].any()
            }
            colors.append(min(set(range(len(colors) + 1)) - used_colors))
        return [self.units[index] for index in np.argsort(colors, kind="stable")]

    def assign(self, costs, labels):
        """Run iterated conditional modes, evaluating the full objective for each move."""
        nearest = costs.argmin(axis=1)
        all_clusters = range(costs.shape[1])
        labels = np.where(
            (self.must_link_weights + self.cannot_link_weights).any(axis=1), labels, nearest
        )

        def move_rows(rows, options):
            def compute_cost(cluster):
                return self.objective(
                    costs, np.where(np.isin(range(len(labels)), rows), cluster, labels)
                )

            best = min(options, key=compute_cost)
            if labels[rows[0]] < 0 or compute_cost(best) < compute_cost(labels[rows[0]]) - 1e-11:
                labels[rows] = best

        previous_labels = None
        while not np.array_equal(previous_labels, labels):
            previous_labels = labels.copy()
            for unit in self.visiting_order():
                if len(unit) > 1 and len(set(labels[unit])) == 1:
                    has_conflict = np.isin(
                        labels[self.cannot_link_weights[unit].any(axis=0)], nearest[unit]
                    ).any()
                    move_rows(unit, all_clusters if has_conflict else np.unique(nearest[unit]))
                for row in unit:
                    move_rows([row], all_clusters)
        return labels
