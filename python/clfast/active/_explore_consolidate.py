"""Active selection of pairwise constraints for clustering."""

from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from clfast import _core
from clfast._base import draw_seed
from clfast._runtime import resolve_max_threads
from clfast._utils.arrays import as_c_contiguous
from clfast._utils.docstrings import expand_docstrings
from clfast._utils.param_validation import CALLABLE, N_JOBS, RANDOM_STATE, IntegerRange, OneOf, Rule
from clfast._utils.typing import (
    FloatArray,
    MatrixLike,
    RandomStateLike,
)
from clfast._utils.validation import Features
from clfast.cluster._distortion import create_distortion_settings, normalize_rows

#: Returns whether two samples are in one cluster, or None if that is unknown.
type Oracle = Callable[[int, int], bool | None]


@expand_docstrings
class ExploreConsolidate(BaseEstimator):
    """Select pairwise constraints for `HMRFKMeans` (Basu, Banerjee and Mooney, 2004).

    The explore phase compares the sample farthest from all visited ones with each group, and starts
    a new group if it matches none. With `n_clusters` groups, the consolidate phase compares a
    sample with the groups in order of distance, until one matches or only one remains.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of groups.
    max_queries : int, default=100
        The maximum number of queries, including those answered with None.
    strategy : {"random", "min_max"}, default="random"
        The next sample to consolidate: a random one, or the farthest from all visited ones.
    distortion : {"euclidean", "cosine"}, default="euclidean"
        The distance between samples.
    %(random_state)s
    %(n_jobs)s

    Attributes
    ----------
    must_link_ : list of (int, int)
        The pairs in one group, including those implied by there being `n_clusters` groups.
    cannot_link_ : list of (int, int)
        The pairs in different groups.
    neighborhoods_ : list of list of int
        The sample indices of each group.
    n_queries_ : int
        The number of calls to the oracle.

    Examples
    --------
    >>> from clfast.active import ExploreConsolidate
    >>> X = [[0.0], [0.1], [5.0], [5.1]]
    >>> model = ExploreConsolidate(2, random_state=0).fit(X, lambda i, j: i // 2 == j // 2)
    >>> sorted(map(sorted, model.neighborhoods_))
    [[0, 1], [2, 3]]
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "n_clusters": IntegerRange(1),
        "max_queries": IntegerRange(0),
        "strategy": OneOf("random", "min_max"),
        "distortion": OneOf("euclidean", "cosine"),
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        max_queries: int = 100,
        strategy: str = "random",
        distortion: str = "euclidean",
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.max_queries = max_queries
        self.strategy = strategy
        self.distortion = distortion
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: MatrixLike, oracle: Oracle) -> Self:
        """Query the oracle about pairs of samples.

        Parameters
        ----------
        %(X)s
        oracle : callable
            `oracle(i, j)` returns whether those samples are in one cluster, or None if that is
            unknown. `StopIteration` ends the queries. After any other exception, the attributes
            contain the answers so far.

        Returns
        -------
        %(self)s
        """
        for name, rule in self._parameter_rules.items():
            rule.check(name, getattr(self, name))
        CALLABLE.check("oracle", oracle)
        context = _core.CallContext(resolve_max_threads(self.n_jobs))
        distances = _GroupDistances(Features.from_array(X, context), self.distortion, context)
        self.must_link_: list[tuple[int, int]] = []
        self.cannot_link_: list[tuple[int, int]] = []
        self.neighborhoods_: list[list[int]] = []
        self.n_queries_ = 0
        order = np.random.default_rng(draw_seed(self.random_state)).permutation(distances.n_rows)
        # Each sample's distance from the nearest visited one, or -1 if it is visited.
        min_distances = np.where(distances.mask_eligible(), np.inf, -1.0)
        shuffled = iter(order)
        with suppress(StopIteration):
            while self.n_queries_ < self.max_queries and min_distances.max() >= 0:
                by_distance = (
                    len(self.neighborhoods_) < self.n_clusters or self.strategy == "min_max"
                )
                row = int(
                    order[min_distances[order].argmax()]
                    if by_distance
                    else next(row for row in shuffled if min_distances[row] >= 0)
                )
                if by_distance:
                    np.minimum(min_distances, distances.compute_distances(row), out=min_distances)
                min_distances[row] = -1
                self._assign_sample(row, distances, oracle)
        return self

    def _assign_sample(self, row: int, distances: _GroupDistances, oracle: Oracle) -> None:
        groups = self.neighborhoods_
        is_rejected_by_all = True
        for rank, index in enumerate(distances.rank_groups(row)):
            representative = groups[index][0]
            is_last = is_rejected_by_all and rank + 1 == self.n_clusters
            answer = True if is_last else self._query_oracle(oracle, row, representative)
            if answer:
                self.must_link_.append((row, representative))
                groups[index].append(row)
                distances.add_to_group(row, index)
                return
            if answer is None:
                is_rejected_by_all = False
            else:
                self.cannot_link_.append((row, representative))
        if is_rejected_by_all:
            distances.add_to_group(row, len(groups))
            groups.append([row])
        elif len(groups) == 1 and len(groups[0]) == 1:
            # The representative may be the ambiguous sample, which would block every query.
            groups[0] = [row]
            distances.restart_with(row)

    def _query_oracle(self, oracle: Oracle, row: int, other: int) -> bool | None:
        if self.n_queries_ == self.max_queries:
            raise StopIteration
        answer = oracle(row, other)
        if not isinstance(answer, bool | np.bool_ | None):
            raise TypeError(f"the oracle answered {answer!r}; it must be True, False or None")
        self.n_queries_ += 1
        return None if answer is None else bool(answer)


class _GroupDistances:
    """Distances between samples, and from samples to group means."""

    def __init__(self, features: Features, distortion: str, context: _core.CallContext) -> None:
        self.features = features
        self.context = context
        self.n_rows = features.n_rows
        self.geometry = create_distortion_settings(distortion)
        self.is_cosine = distortion == "cosine"
        self.means: list[NDArray[np.float64]] = []
        self.sizes: list[int] = []

    def mask_eligible(self) -> NDArray[np.bool_]:
        """Exclude zero vectors under the cosine, by which they are far from every sample."""
        if not self.is_cosine:
            return np.ones(self.n_rows, bool)
        origin = np.zeros(self.features.n_columns)
        return _core.compute_squared_distances(self.context, self.features.matrix, origin) > 0

    def compute_distances(self, row: int) -> FloatArray:
        center = as_c_contiguous(self._get_dense_row(row), self.features.dtype)
        return _core.assign_to_centers(
            self.context, self.features.matrix, center, self.geometry
        ).distortions

    def rank_groups(self, row: int) -> list[int]:
        if not self.means:
            return []
        means = normalize_rows(np.array(self.means)) if self.is_cosine else np.array(self.means)
        return ((means - self._get_dense_row(row)) ** 2).sum(axis=1).argsort(kind="stable").tolist()

    def add_to_group(self, row: int, index: int) -> None:
        if index == len(self.means):
            self.means.append(np.zeros(self.features.n_columns))
            self.sizes.append(0)
        self.sizes[index] += 1
        self.means[index] += (self._get_dense_row(row)[0] - self.means[index]) / self.sizes[index]

    def restart_with(self, row: int) -> None:
        self.means = []
        self.sizes = []
        self.add_to_group(row, 0)

    def _get_dense_row(self, row: int) -> NDArray[np.float64]:
        values = self.features.array[[row]]
        values = (values.toarray() if self.features.is_sparse else values).astype(np.float64)
        return normalize_rows(values) if self.is_cosine else values
