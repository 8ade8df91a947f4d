"""Label spreading on a similarity graph."""

from typing import ClassVar, Self

import numpy as np
import scipy.sparse as sp

from clfast import _core
from clfast._base import check_is_fitted, draw_seed, rollback_on_error, warn_unless_converged
from clfast._utils.labels import compute_class_prior
from clfast._utils.param_validation import NONE, RANDOM_STATE, IntegerRange, OneOf, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    CsrMatrix,
    Float64Array,
    FloatArray,
    FloatDType,
    InputLike,
    LabelsLike,
    MatrixLike,
    RandomStateLike,
    StateDict,
)
from clfast._utils.validation import (
    Features,
    check_features,
    get_feature_state,
    restore_feature_state,
)
from clfast.neighbors._graph import EXACT_RULE, build_graph, normalize_adjacency, to_csr
from clfast.neighbors._training_data import StoredRows
from clfast.semi_supervised._base import ProbabilisticClassifier

#: The graph of the RBF kernel is complete, so its size is quadratic in `n_samples`.
_MAX_RBF_SAMPLES = 5000
#: The maximum number of edges from query samples to training samples in one prediction batch.
_MAX_BATCH_EDGES = 2**22
#: Prevents a division by zero at an isolated sample.
_MIN_DEGREE = 1e-300


class LabelSpreading(ProbabilisticClassifier):
    """Label spreading on a graph of nearest neighbors (Zhou et al., 2004).

    It has the parameters and fitted attributes of scikit-learn's class, with different defaults.

    Parameters
    ----------
    kernel : {"knn", "rbf"}, default="knn"
        "knn" connects each sample to its nearest neighbors. "rbf" connects all pairs, with the
        weight `exp(-gamma * distance**2)`, and accepts at most 5,000 samples.
    gamma : float, default=20
        Coefficient of the RBF kernel.
    n_neighbors : int, default=7
        Number of neighbors for `kernel="knn"`.
    alpha : float in (0, 1), default=0.9
        Weight of the neighbors' label distributions. The initial label has the weight `1 - alpha`.
    max_iter : int, default=1000
        Maximum number of iterations.
    tol : float, default=1e-3
        The fit stops when an iteration changes no probability by more than `tol`.
    metric : {"auto", "euclidean", "cosine"}, default="auto"
        Distance metric. "auto" is "cosine" for sparse `X` with `kernel="knn"`, and otherwise
        "euclidean".
    exact : "auto" or bool, default="auto"
        Whether the neighbor search is exact, as in `clfast.neighbors.neighbor_graph`.
    %(unlabelled)s
    random_state : int, RandomState instance or None, default=0
        Seed of the approximate neighbor search.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    X_ : {ndarray, sparse matrix} of shape (n_samples, n_features)
        Training samples.
    %(classes_)s
    label_distributions_ : ndarray of shape (n_samples, n_classes)
        Class probabilities of each training sample. A sample without a path to a labelled sample
        has the class prior.
    %(transduction_)s
    graph_recall_ : float
        Fraction of the graph's edges that lead to true nearest neighbors.
    n_iter_ : int
        Number of iterations.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.semi_supervised import LabelSpreading
    >>> X = [[0], [1], [2], [10], [11], [12]]
    >>> LabelSpreading(n_neighbors=2).fit(X, [0, -1, -1, -1, -1, 1]).transduction_
    array([0, 0, 0, 1, 1, 1])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = ProbabilisticClassifier._parameter_rules | {
        "kernel": OneOf("knn", "rbf"),
        "gamma": RealRange(0),
        "n_neighbors": IntegerRange(1),
        "alpha": RealRange(0, 1, exclusive=True),
        "max_iter": IntegerRange(1),
        "tol": RealRange(0),
        "metric": OneOf("auto", "euclidean", "cosine"),
        "exact": EXACT_RULE,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        kernel: str = "knn",
        *,
        gamma: float = 20,
        n_neighbors: int = 7,
        alpha: float = 0.9,
        max_iter: int = 1000,
        tol: float = 1e-3,
        metric: str = "auto",
        exact: bool | str = "auto",
        unlabelled: str | int | None = -1,
        random_state: RandomStateLike = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.exact = exact
        self.unlabelled = unlabelled
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: LabelsLike) -> Self:
        """Store the samples, and compute the label distribution of each.

        Parameters
        ----------
        %(X)s
        %(y)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        with self._open_progress_context(type(self).__name__) as context:
            features = check_features(self, X, context, reset=True)
            labels = self._fit_classes(y, features.n_rows)
            self._resolve_kernel(features)
            n_neighbors = min(self._n_neighbors, features.n_rows - 1)
            exact = self.kernel == "rbf" or self.exact
            seed = draw_seed(self.random_state)
            graph = build_graph(features, n_neighbors, self._metric, exact, seed, context)
            affinities = normalize_adjacency(self._compute_affinities(graph.distances), _MIN_DEGREE)
            matrix = Features.from_array(affinities.tocsr(), context).matrix
            stopping: _core.Stopping = {"tolerance": self.tol, "max_iterations": self.max_iter}
            fit = _core.spread_labels(
                context, matrix, labels.codes, len(labels.classes), self.alpha, stopping
            )
        warn_unless_converged(fit.converged, self.max_iter)
        self.n_iter_ = fit.n_iterations
        self._training_data = StoredRows(features)
        self._class_prior = compute_class_prior(labels)
        self.label_distributions_ = self._normalize_distributions(fit.distributions)
        self.graph_recall_ = graph.recall
        self._set_transduction(labels, self.label_distributions_.argmax(axis=1))
        return self

    @property
    def X_(self) -> FloatArray | CsrMatrix:
        """The training samples."""
        check_is_fitted(self)
        return self._training_data.features.array

    def _resolve_kernel(self, features: Features) -> None:
        """Set the effective metric, `gamma` and neighbor count, which prediction uses too."""
        n_samples = features.n_rows
        is_rbf = self.kernel == "rbf"
        if is_rbf and n_samples > _MAX_RBF_SAMPLES:
            raise ValueError(
                f"X has {n_samples:,} samples, but kernel='rbf' accepts at most "
                f"{_MAX_RBF_SAMPLES:,}; use kernel='knn'"
            )
        default_metric = "cosine" if features.is_sparse and not is_rbf else "euclidean"
        self._metric = default_metric if self.metric == "auto" else self.metric
        self._gamma = float(self.gamma) if is_rbf else None
        self._n_neighbors = n_samples if is_rbf else min(int(self.n_neighbors), n_samples)

    def _compute_affinities(self, graph: CsrMatrix) -> sp.csr_array:
        """Convert distances to edge weights. A cosine similarity <= 0 gives the weight zero."""
        distances = graph.data
        if self._gamma is None:
            weights = np.ones_like(distances)
        else:
            with np.errstate(over="ignore"):
                weights = np.exp(-self._gamma * distances**2)
        weights *= (distances < 1) | (self._metric != "cosine")
        return sp.csr_array((weights, graph.indices, graph.indptr), graph.shape)

    def _normalize_distributions(self, masses: Float64Array) -> Float64Array:
        """Scale each row to sum to 1, and replace each zero row by the class prior."""
        totals = masses.sum(axis=1, keepdims=True)
        return np.where(totals > 0, masses / np.where(totals > 0, totals, 1), self._class_prior)

    def _compute_probabilities(self, X: InputLike) -> tuple[Float64Array, FloatDType]:
        check_is_fitted(self)
        with self._open_progress_context("Predicting") as context:
            features = check_features(self, X, context, reset=False)
            batch_size = max(_MAX_BATCH_EDGES // self._n_neighbors, 1)
            if features.n_rows <= batch_size:
                return self._predict_batch(features, context), features.dtype
            probabilities = []
            for start in range(0, features.n_rows, batch_size):
                batch = Features.from_array(features.array[start : start + batch_size], context)
                probabilities.append(self._predict_batch(batch, context))
        return np.concatenate(probabilities), features.dtype

    def _predict_batch(self, queries: Features, context: _core.CallContext) -> Float64Array:
        training_features = self._training_data.features
        is_cosine = self._metric == "cosine"
        neighbors = _core.find_neighbors(
            context, training_features.matrix, queries.matrix, is_cosine, self._n_neighbors, np.inf
        )
        affinities = self._compute_affinities(to_csr(neighbors, training_features.n_rows))
        return self._normalize_distributions(affinities @ self.label_distributions_)

    def _get_fitted_state(self) -> StateDict:
        return {
            **get_feature_state(self),
            **self._get_label_state(),
            **self._training_data.to_state(),
            "shares": self.label_distributions_,
            "prior": self._class_prior,
            "metric": self._metric,
            "gamma": self._gamma,
            "count": self._n_neighbors,
            "recall": self.graph_recall_,
            "iterations": self.n_iter_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        self._restore_label_state(state)
        self._training_data = StoredRows.from_state(state, restore_feature_state(self, state))
        n_samples = self._training_data.array.shape[0]
        n_classes = len(self.classes_)
        self.label_distributions_ = state.read_array("shares", (n_samples, n_classes), np.float64)
        self._class_prior = state.read_array("prior", (n_classes,), np.float64)
        self._metric = state.read_value("metric", OneOf("euclidean", "cosine"))
        self._gamma = state.read_value("gamma", NONE | RealRange(0))
        self._n_neighbors = state.read_value("count", IntegerRange(1, n_samples))
        self.graph_recall_ = state.read_value("recall", RealRange(0, 1))
        self.n_iter_ = state.read_value("iterations", IntegerRange(0))
