"""Kohonen's self-organizing map."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._base import Estimator, check_is_fitted, draw_seed, rollback_on_error
from clfast._utils.arrays import to_dense
from clfast._utils.escape import escape_control_characters
from clfast._utils.labels import encode_labels
from clfast._utils.optional_dependencies import require_extra
from clfast._utils.param_validation import NONE, RANDOM_STATE, IntegerRange, ListOf, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    Float64Array,
    FloatArray,
    LabelsLike,
    MatrixLike,
    RandomStateLike,
    StateDict,
)
from clfast._utils.validation import Features, check_features
from clfast.cluster._base import CenterModel

if TYPE_CHECKING:
    import matplotlib.axes

#: The alias is evaluated lazily, so the signature of `plot` does not require Matplotlib.
type Axes = matplotlib.axes.Axes

_DIMENSIONS_RULE = ListOf(IntegerRange(1, 1000))
_SHAPE_RULE = Rule(
    "(rows, columns), each from 1 to 1,000",
    lambda shape: _DIMENSIONS_RULE.accepts(shape) and len(shape) == 2,
)
#: While `sigma` is large, a subsample of this size for each unit is as good as all samples.
_SAMPLES_PER_UNIT = 40
#: A unit is not updated if the total neighborhood weight of the samples is at most this.
_MIN_TOTAL_WEIGHT = 1e-200
#: The color scale spans this multiple of the U-matrix's range, so that dark text stays legible.
_COLOR_RANGE_FACTOR = 1.4
_MAX_ANNOTATION_LENGTH = 10


class SelfOrganizingMap(CenterModel):
    """Self-organizing map: a grid of units with similar neighbors, trained by the batch algorithm.

    In each iteration, the center of a unit becomes a weighted mean of the samples. A sample's
    weight is a Gaussian function of the grid distance to its best matching unit. `predict`,
    `transform` and `score` are those of `KMeans`, with the units in row-major order.

    Parameters
    ----------
    shape : tuple of (int, int), default=(10, 10)
        Number of rows and columns of the grid.
    sigma : float or None, default=None
        Initial standard deviation of the neighborhood function, in grid units. None is a third of
        the larger dimension, but at least `final_sigma`.
    final_sigma : float, default=0.5
        Standard deviation in the last iteration. A lower value reduces `quantization_error`, and a
        higher value reduces `topographic_error`.
    max_iter : int, default=20
        Number of iterations.
    %(random_state)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_units, n_features)
        Center of each unit.
    labels_ : ndarray of shape (n_samples,), dtype=int32
        Best matching unit of each training sample.
    inertia_ : float
        Sum of the squared distances from the training samples to their best matching units.
    %(n_iter_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> import numpy as np
    >>> from clfast.cluster import SelfOrganizingMap
    >>> X = np.linspace(0, 1, 100).reshape(-1, 1)
    >>> model = SelfOrganizingMap(shape=(1, 3), random_state=0).fit(X)
    >>> model.positions([[0.5]]).tolist()
    [[0, 1]]
    >>> model.topographic_error(X)
    0.0
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | {
        "shape": _SHAPE_RULE,
        "sigma": NONE | RealRange(1e-3, 1e6),
        "final_sigma": RealRange(1e-3, 1e6),
        "max_iter": IntegerRange(1),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        shape: Sequence[int] = (10, 10),
        *,
        sigma: float | None = None,
        final_sigma: float = 0.5,
        max_iter: int = 20,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.shape = shape
        self.sigma = sigma
        self.final_sigma = final_sigma
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Initialize the units at random samples, and train them as `sigma` decays geometrically.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        with self._open_progress_context("SelfOrganizingMap") as context:
            features = check_features(self, X, context, reset=True)
            self._grid_shape = tuple(map(int, self.shape))
            features.matrix.check_underflow(context)
            rng = np.random.default_rng(draw_seed(self.random_state))
            n_units = int(np.prod(self._grid_shape))
            permutation = rng.permutation(features.n_rows)
            centers = to_dense(features.array[np.resize(permutation, n_units)])
            subsample_mask = permutation < _SAMPLES_PER_UNIT * n_units
            subsample = features
            if 2 * subsample_mask.sum() < features.n_rows:
                subsample = features.select_rows(subsample_mask, context)
            for n_remaining in reversed(range(self.max_iter)):
                is_last_quarter = 4 * n_remaining < self.max_iter
                batch = features if is_last_quarter else subsample
                sigma = self._compute_sigma(n_remaining)
                centers = self._update_centers(context, batch, centers, sigma)
        self.cluster_centers_ = centers
        self.n_iter_ = self.max_iter
        self.labels_, self.inertia_ = self._compute_labels_and_inertia(features, centers, None)
        return self

    def _compute_sigma(self, n_remaining_iterations: int) -> float:
        initial_sigma = self.sigma
        if initial_sigma is None:
            initial_sigma = max(max(self._grid_shape) / 3, self.final_sigma)
        exponent = n_remaining_iterations / max(self.max_iter - 1, 1)
        return self.final_sigma * (initial_sigma / self.final_sigma) ** exponent

    def _update_centers(
        self, context: _core.CallContext, features: Features, centers: FloatArray, sigma: float
    ) -> FloatArray:
        n_units = len(centers)
        settings = self._get_distortion_settings()
        best_units = _core.find_nearest_centers(context, features.matrix, centers, settings)
        sums = _core.count_features(context, features.matrix, best_units, n_units, None, False)
        counts = np.bincount(best_units, minlength=n_units)
        statistics = np.c_[sums, counts.astype(np.float64)].reshape(*self._grid_shape, -1)
        # The Gaussian kernel is separable, so it is applied along one axis at a time.
        for axis_length in self._grid_shape:
            offsets = np.arange(axis_length)[:, None] - np.arange(axis_length)
            kernel = Features.from_array(np.exp(-0.5 * (offsets / sigma) ** 2), context)
            smoothed = kernel.matmul(statistics.reshape(axis_length, -1), 0, context)
            statistics = smoothed.reshape(statistics.shape).swapaxes(0, 1)
        weighted_sums, total_weights = np.hsplit(statistics.reshape(n_units, -1), [-1])
        means = centers.astype(np.float64)
        np.divide(weighted_sums, total_weights, out=means, where=total_weights > _MIN_TOTAL_WEIGHT)
        return means.astype(centers.dtype)

    def positions(self, X: MatrixLike) -> NDArray[np.intp]:
        """Compute the grid position of each sample's best matching unit.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        positions : ndarray of shape (n_samples, 2)
            Row and column in the grid.
        """
        best_units = self.predict(X)
        return np.column_stack(np.unravel_index(best_units, self._grid_shape))

    def quantization_error(self, X: MatrixLike) -> float:
        """Compute the mean distance from the samples to their best matching units.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        error : float
            Mean Euclidean distance.
        """
        operands = self._prepare_operands(X)
        assignment = self._assign_samples(operands.features, operands.centers)
        return float(np.sqrt(assignment.distortions).mean())

    def topographic_error(self, X: MatrixLike) -> float:
        """Compute the fraction of the samples whose two best matching units are not adjacent.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        error : float
            Fraction in [0, 1]. Diagonal neighbors count as adjacent.
        """
        best_pairs = np.argsort(self.transform(X), axis=1, kind="stable")[:, :2]
        grid_distances = np.ptp(np.unravel_index(best_pairs, self._grid_shape), axis=2).max(axis=0)
        return float((grid_distances > 1).mean())

    def u_matrix(self) -> Float64Array:
        """Compute the unified distance matrix.

        Returns
        -------
        distances : ndarray of shape (n_grid_rows, n_grid_columns)
            Mean distance from each unit's center to those of its horizontal and vertical neighbors.
        """
        check_is_fitted(self)
        grid = self.cluster_centers_.astype(np.float64).reshape(*self._grid_shape, -1)
        distance_sums = np.zeros(self._grid_shape)
        neighbor_counts = np.zeros(self._grid_shape)
        for axis in (0, 1):
            edge_lengths = np.linalg.norm(np.diff(grid, axis=axis), axis=2)
            for endpoints in (slice(1, None), slice(-1)):
                units = (slice(None),) * axis + (endpoints,)
                distance_sums[units] += edge_lengths
                neighbor_counts[units] += 1
        return distance_sums / neighbor_counts.clip(1)

    def plot(
        self, X: MatrixLike | None = None, y: LabelsLike | None = None, axes: Axes | None = None
    ) -> Axes:
        """Plot `u_matrix`, and annotate each unit with a summary of its samples.

        This method requires the `plot` extra.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features), default=None
            Samples to assign to the units. If None, the units are not annotated.
        y : array-like of shape (n_samples,), default=None
            Class labels. Each unit shows its most frequent label, or its number of samples if `y`
            is None.
        axes : matplotlib.axes.Axes, default=None
            Axes to draw on. If None, a new figure is created.

        Returns
        -------
        axes : matplotlib.axes.Axes
            The axes of the plot, which `axes.figure.savefig(path)` saves.
        """
        require_extra("plot", "plot")
        from matplotlib.figure import Figure

        axes = axes or Figure(figsize=(6.4, 5.4), layout="constrained").subplots()
        distances = self.u_matrix()
        color_limit = distances.min() + _COLOR_RANGE_FACTOR * np.ptp(distances)
        image = axes.imshow(distances, cmap="Blues", vmax=color_limit or None)
        axes.figure.colorbar(image, ax=axes, label="Distance from neighboring units")
        axes.set(xticks=[], yticks=[])
        if X is not None:
            self._annotate_units(axes, X, y)
        return axes

    def _annotate_units(self, axes: Axes, X: MatrixLike, y: LabelsLike | None) -> None:
        best_units = self.predict(X)
        n_samples = len(best_units)
        labels = encode_labels(np.zeros(n_samples, int) if y is None else y, n_samples)
        counts = np.zeros((len(self.cluster_centers_), len(labels.classes)), int)
        np.add.at(counts, (best_units[labels.labelled_mask], labels.labelled_codes), 1)
        font_size = min(80 / max(self._grid_shape), 10)
        for unit in np.flatnonzero(counts.any(axis=1)):
            summary = counts[unit, 0] if y is None else labels.classes[counts[unit].argmax()]
            text = escape_control_characters(str(summary))[:_MAX_ANNOTATION_LENGTH]
            row, column = divmod(int(unit), self._grid_shape[1])
            axes.text(column, row, text, parse_math=False, ha="center", va="center", size=font_size)

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {"shape": self._grid_shape}

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        self._grid_shape = tuple(state.read_value("shape", _SHAPE_RULE))
        n_units = np.prod(self._grid_shape)
        if n_units != len(self.cluster_centers_):
            raise ValueError(
                f"shape={self._grid_shape} has {n_units} units, "
                f"but centers has {len(self.cluster_centers_)} rows"
            )
