"""Mini-batch k-means."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from clfast import _core
from clfast._base import draw_seed, rollback_on_error
from clfast._utils.param_validation import BOOLEAN, NONE, IntegerRange, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float64Array, FloatArray, MatrixLike, RandomStateLike, StateDict
from clfast._utils.validation import Features, check_sample_weight
from clfast.cluster._base import CenterModel, InitLike
from clfast.cluster._kmeans import INIT_RULE
from clfast.cluster._weighted import WeightedCenterModel

#: The value of `n_init="auto"` if `init` is "random" or a callable.
_RANDOM_N_INIT = 3
#: `init_size` defaults to this multiple of `batch_size`. Its minimum is this times `n_clusters`.
_INIT_SIZE_FACTOR = 3


class MiniBatchKMeans(WeightedCenterModel):
    """Approximate k-means clustering that updates the centers from random batches of samples.

    Parameters
    ----------
    %(n_clusters)s
    %(init)s
    max_iter : int, default=100
        Maximum number of passes over the data.
    batch_size : int, default=1024
        Number of samples in each step of `fit`.
    %(verbose)s
    compute_labels : bool, default=True
        Whether to compute `labels_` and `inertia_` after the last step.
    %(random_state)s
    tol : float, default=0.0
        `fit` stops when the sum of the squared center shifts in a step is at most `tol` times the
        mean variance of the features. 0 disables this criterion.
    max_no_improvement : int or None, default=10
        `fit` stops after this many consecutive steps that do not lower the smoothed inertia. None
        disables this criterion.
    init_size : int or None, default=None
        Number of random samples for the initialization. None is `3 * batch_size`. At least
        `3 * n_clusters` are used.
    n_init : "auto" or int, default="auto"
        Number of initializations, of which only the one with the lowest inertia is optimized.
        "auto" is 1 for k-means++ and 3 otherwise. If `init` is an array, there is always one.
    reassignment_ratio : float, default=0.01
        A center is moved to a random sample if the total weight of its samples is below this
        fraction of the largest total.
    %(n_jobs)s

    Attributes
    ----------
    %(cluster_centers_)s
    labels_ : ndarray of shape (n_samples,), dtype=int32
        Cluster index of each sample in the last `X`. Defined only if `compute_labels` is True.
    inertia_ : float
        Weighted sum of the squared distances from those samples to their nearest centers. Defined
        only if `compute_labels` is True.
    n_iter_ : int
        Number of passes that `fit` made over the data, rounded up.
    n_steps_ : int
        Number of batches that were processed.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.cluster import MiniBatchKMeans
    >>> model = MiniBatchKMeans(n_clusters=2, init=[[0], [10]], random_state=0)
    >>> model = model.partial_fit([[0], [10]]).partial_fit([[2], [14]])
    >>> model.cluster_centers_.tolist()
    [[1.0], [12.0]]
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = CenterModel._parameter_rules | {
        "init": INIT_RULE,
        "batch_size": IntegerRange(1),
        "compute_labels": BOOLEAN,
        "max_no_improvement": NONE | IntegerRange(0),
        "init_size": NONE | IntegerRange(1),
        "reassignment_ratio": RealRange(0),
    }
    n_steps_: int
    #: The total weight of the samples that have been assigned to each center.
    _center_weights: Float64Array
    _n_samples_since_reassignment: int

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: InitLike = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: RandomStateLike = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.n_jobs = n_jobs

    @rollback_on_error
    def fit(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Update the centers from random batches until the inertia stops decreasing.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        features = self._check_training_input(X)
        weights = check_sample_weight(sample_weight, features.n_rows)
        batch_size = min(self.batch_size, features.n_rows)
        seeds = self._generate_seeds(1 if self._uses_kmeans_plus_plus() else _RANDOM_N_INIT)
        centers = self._initialize_centers(features, weights, seeds)
        self._run_steps(features, centers, weights, batch_size)
        self.n_iter_ = -(-self.n_steps_ * batch_size // features.n_rows)
        return self

    @rollback_on_error
    def partial_fit(
        self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Update the centers with one step on all of `X`.

        The first batch needs at least `n_clusters` samples. A batch whose weights are all zero has
        no effect.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        centers = None
        if self.__sklearn_is_fitted__():
            self._check_parameters()
            operands = self._prepare_operands(X)
            features = operands.features
            centers = operands.centers
        else:
            features = self._check_training_input(X)
        weights = check_sample_weight(sample_weight, features.n_rows, allow_all_zero=True)
        if weights is not None and not weights.any():
            return self
        if centers is None:
            centers = self._initialize_centers(features, weights, self._generate_seeds(1))
        self._run_steps(features, centers, weights, batch_size=None)
        return self

    def _initialize_centers(
        self, features: Features, weights: Float64Array | None, seeds: Iterator[int]
    ) -> FloatArray:
        """Reset the counters, and return the initial centers with the lowest subsample inertia."""
        init_size = max(
            self.init_size or _INIT_SIZE_FACTOR * self.batch_size,
            _INIT_SIZE_FACTOR * self.n_clusters,
        )
        if init_size < features.n_rows:
            candidates = np.arange(features.n_rows) if weights is None else np.flatnonzero(weights)
            rng = np.random.default_rng(draw_seed(self.random_state))
            indices = rng.choice(candidates, min(init_size, len(candidates)), replace=False)
            indices.sort()
            features = Features.from_array(features.array[indices], self._create_context())
            weights = None if weights is None else weights[indices]

        def draw_centers(seed: int) -> FloatArray:
            init = self._resolve_init(features, seed)
            if not isinstance(init, str):
                return init
            return _core.initialize_centers(
                self._create_context(), features.matrix, init, self.n_clusters, seed, weights
            )

        def compute_inertia(centers: FloatArray) -> float:
            _, inertia = self._compute_labels_and_inertia(features, centers, weights)
            return inertia

        self._center_weights = np.zeros(self.n_clusters)
        self._n_samples_since_reassignment = 0
        self.n_steps_ = 0
        return min(map(draw_centers, seeds), key=compute_inertia)

    def _run_steps(
        self,
        features: Features,
        centers: FloatArray,
        weights: Float64Array | None,
        batch_size: int | None,
    ) -> None:
        """Update `centers` from random batches, or once from all samples if `batch_size=None`."""
        settings: _core.MiniBatchSettings = {
            "batch_size": batch_size,
            "max_steps": min(self.max_iter * features.n_rows // (batch_size or 1), 2**63),
            "tol": self.tol,
            "max_no_improvement": self.max_no_improvement,
            "reassignment_ratio": self.reassignment_ratio,
            "seed": (draw_seed(self.random_state) + (self.n_steps_ << 32)) % 2**64,
        }
        state: _core.MiniBatchState = {
            "centers": centers,
            "center_weights": self._center_weights,
            "n_samples_since_reassignment": self._n_samples_since_reassignment,
        }
        with self._open_progress_context(type(self).__name__) as context:
            result = _core.fit_minibatch(context, features.matrix, state, settings, weights)
        self.cluster_centers_ = result.centers
        self._center_weights = result.center_weights
        self._n_samples_since_reassignment = result.n_samples_since_reassignment
        self.n_steps_ += result.n_steps
        if self.compute_labels:
            self.labels_, self.inertia_ = self._compute_labels_and_inertia(
                features, self.cluster_centers_, weights
            )
        elif hasattr(self, "labels_"):
            del self.labels_, self.inertia_

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {
            "weights": self._center_weights,
            "rows_unchecked": self._n_samples_since_reassignment,
            "steps": self.n_steps_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        n_clusters = len(self.cluster_centers_)
        self._center_weights = state.read_array("weights", (n_clusters,), np.float64)
        self._n_samples_since_reassignment = state.read_value("rows_unchecked", IntegerRange(0))
        self.n_steps_ = state.read_value("steps", IntegerRange(0))
