"""Agglomerative hierarchical clustering."""

import reprlib
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from clfast import _core
from clfast._base import Estimator, rollback_on_error
from clfast._utils.param_validation import BOOLEAN, NONE, IntegerRange, OneOf, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float64Array, MatrixLike, StateDict
from clfast._utils.validation import check_features, get_feature_state, restore_feature_state
from clfast.cluster._distortion import prevent_underflow


class AgglomerativeClustering(ClusterMixin, Estimator):
    """Hierarchical clustering that repeatedly merges the two nearest clusters.

    The fit stores all pairwise distances, which take `4 * n_samples**2` bytes.

    Parameters
    ----------
    n_clusters : int or None, default=2
        Number of clusters. It must be None if `distance_threshold` is set.
    metric : str, default="euclidean"
        Distance between samples: "euclidean", "l2", "manhattan", "l1", "cosine" or "precomputed".
        Ward linkage requires "euclidean" or "l2".
    memory : None, default=None
        Not supported. Present for compatibility with scikit-learn.
    connectivity : None, default=None
        Not supported. Present for compatibility with scikit-learn.
    compute_full_tree : "auto" or bool, default="auto"
        Ignored, since the full tree is always computed.
    linkage : {"ward", "single", "complete", "average"}, default="ward"
        Distance between two clusters: the increase in variance from merging them, or the minimum,
        maximum or mean distance between their samples.
    distance_threshold : float or None, default=None
        Linkage distance at or above which clusters are not merged.
    compute_distances : bool, default=False
        Ignored, since `distances_` is always computed.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    n_clusters_ : int
        Number of clusters.
    labels_ : ndarray of shape (n_samples,)
        Cluster index of each sample. Clusters are numbered in the order of their first samples.
    n_leaves_ : int
        Number of leaves in the tree, which is `n_samples`.
    n_connected_components_ : int
        Always 1.
    children_ : ndarray of shape (n_samples - 1, 2)
        The two nodes of each merge. Merge `i` creates node `n_samples + i`, and the nodes below
        `n_samples` are the samples.
    distances_ : ndarray of shape (n_samples - 1,)
        Linkage distance of each merge.
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
        The tree in SciPy's format, for `dendrogram` and `fcluster`.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.cluster import AgglomerativeClustering
    >>> model = AgglomerativeClustering(n_clusters=2, linkage="single").fit([[0], [1], [8], [10]])
    >>> model.labels_.tolist()
    [0, 0, 1, 1]
    >>> model.distances_.tolist()
    [1.0, 2.0, 7.0]
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | {
        "n_clusters": NONE | IntegerRange(1),
        "metric": OneOf("euclidean", "l2", "manhattan", "l1", "cosine", "precomputed"),
        "memory": NONE,
        "connectivity": NONE,
        "compute_full_tree": OneOf("auto") | BOOLEAN,
        "linkage": OneOf("ward", "single", "complete", "average"),
        "distance_threshold": NONE | RealRange(0),
        "compute_distances": BOOLEAN,
    }

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: str = "euclidean",
        memory: None = None,
        connectivity: None = None,
        compute_full_tree: bool | str = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "labels_")

    @rollback_on_error
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Build the full tree, and cut it into clusters.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features) or (n_samples, n_samples)
            Input samples, or a dense distance matrix if `metric="precomputed"`.
        %(y_ignored)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold must be None, but "
                f"n_clusters={self.n_clusters} and distance_threshold={self.distance_threshold}"
            )
        if self.linkage == "ward" and self.metric not in ("euclidean", "l2"):
            raise ValueError(f"metric is {self.metric!r}; linkage='ward' requires 'euclidean'")
        with self._open_progress_context(type(self).__name__) as context:
            features = check_features(self, X, context, reset=True)
            min_samples = max(self.n_clusters or 0, 2)
            if features.n_rows < min_samples:
                raise ValueError(
                    f"X has {features.n_rows} sample(s); "
                    f"n_clusters={self.n_clusters} requires at least {min_samples}"
                )
            if self.metric == "precomputed" and features.is_sparse:
                raise ValueError("X is sparse; metric='precomputed' requires a dense matrix")
            features = prevent_underflow(features, self.metric, context)
            linkage_matrix = _core.compute_linkage_matrix(
                context, features.matrix, self.metric, self.linkage
            )
        n_skipped_merges = int((linkage_matrix[:, 2] >= (self.distance_threshold or 0)).sum())
        self._set_fitted_attributes(linkage_matrix, self.n_clusters or n_skipped_merges + 1)
        return self

    def _set_fitted_attributes(self, linkage_matrix: Float64Array, n_clusters: int) -> None:
        self.linkage_matrix_ = linkage_matrix
        self.n_clusters_ = n_clusters
        self.n_leaves_ = len(linkage_matrix) + 1
        self.children_ = linkage_matrix[:, :2].astype(np.intp)
        self.distances_ = linkage_matrix[:, 2]
        self.n_connected_components_ = 1
        self.labels_ = _cut_tree(self.children_, n_clusters)

    def _get_fitted_state(self) -> StateDict:
        return get_feature_state(self) | {
            "linkage": self.linkage_matrix_,
            "n_leaves": self.n_leaves_,
            "n_clusters": self.n_clusters_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        restore_feature_state(self, state)
        n_leaves = state.read_value("n_leaves", IntegerRange(2))
        linkage_matrix = state.read_array("linkage", (n_leaves - 1, 4), np.float64)
        n_children = 2 * n_leaves - 2
        if not np.array_equal(np.sort(linkage_matrix[:, :2], axis=None), np.arange(n_children)):
            raise ValueError(
                f"linkage is not a tree; each node in [0, {n_children}) must be a child once, "
                f"but the children are {reprlib.repr(linkage_matrix[:, :2].tolist())}"
            )
        n_clusters = state.read_value("n_clusters", IntegerRange(1, n_leaves))
        self._set_fitted_attributes(linkage_matrix, n_clusters)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags


def _cut_tree(children: NDArray[np.intp], n_clusters: int) -> NDArray[np.intp]:
    """Return the cluster index of each leaf, with clusters in the order of their first leaves."""
    n_leaves = len(children) + 1
    n_merges = n_leaves - n_clusters
    ancestors = np.arange(2 * n_leaves)
    ancestors[children[:n_merges]] = n_leaves + np.arange(n_merges)[:, None]
    # Pointer jumping doubles the distance in each iteration, until each node points to its root.
    for _ in range(n_leaves.bit_length()):
        ancestors = ancestors[ancestors]
    _, first_leaves, root_indices = np.unique(
        ancestors[:n_leaves], return_index=True, return_inverse=True
    )
    return first_leaves.argsort().argsort()[root_indices]
