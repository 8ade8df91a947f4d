"""Density estimation with a Gaussian mixture."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import DensityMixin
from sklearn.utils import Tags, check_random_state

from clfast._base import (
    Estimator,
    check_is_fitted,
    draw_seed,
    rollback_on_error,
    warn_unless_converged,
)
from clfast._utils.arrays import cast_result
from clfast._utils.param_validation import (
    BOOLEAN,
    NONE,
    NUMBERS,
    IntegerRange,
    ListOf,
    OneOf,
    RealRange,
    Rule,
)
from clfast._utils.progress import open_progress_bar
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    Float64Array,
    FloatArray,
    FloatDType,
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
from clfast.mixture._base import EM_DOCSTRING_ENTRIES, EM_PARAMETER_RULES, assign_initial_components
from clfast.mixture._gaussians import (
    MATRIX_COVARIANCE_TYPES,
    GaussianComponents,
    compute_responsibilities,
    get_covariance_shape,
    resolve_prior,
)

#: The tolerated asymmetry of `precisions_init`, relative to its largest element.
_SYMMETRY_TOLERANCE = 1e-6


@dataclass(frozen=True)
class _EMResult:
    gaussians: GaussianComponents
    lower_bounds: list[float]
    converged: bool


class GaussianMixture(DensityMixin, Estimator):
    """Gaussian mixture model, fitted by expectation-maximization (EM).

    If a component collapses onto too few samples, its variance is raised to a small positive value
    and the fit continues.

    Parameters
    ----------
    n_components : int, default=1
        Number of components.
    %(em_parameters)s
    n_init : int, default=1
        Number of initializations. The run with the highest final lower bound is retained.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        Source of the initial responsibilities: k-means, one k-means iteration from k-means++
        centers, random values, or one k-means iteration from random samples.
    weights_init : array-like of shape (n_components,), default=None
        Initial mixing weights.
    means_init : array-like of shape (n_components, n_features), default=None
        Initial means.
    precisions_init : array-like, default=None
        Initial precisions, with the shape of `covariances_`.
    %(random_state)s
    warm_start : bool, default=False
        Whether `fit` continues from the previous solution, in which case `n_init` is ignored.
    verbose_interval : int, default=10
        Ignored. Present for compatibility with scikit-learn.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        Mixing weights.
    means_ : ndarray of shape (n_components, n_features)
        Mean of each component.
    covariances_ : ndarray
        Covariances, of shape (n_components, n_features, n_features) for "full",
        (n_features, n_features) for "tied", (n_components, n_features) for "diag" and
        (n_components,) for "spherical".
    precisions_ : ndarray
        Inverses of the covariances, with the same shape.
    precisions_cholesky_ : ndarray
        Upper triangular Cholesky factors of the precisions, with the same shape.
    converged_ : bool
        Whether the retained run met `tol`.
    n_iter_ : int
        Number of iterations of the retained run.
    lower_bound_ : float
        Mean log-likelihood in the last E-step of the retained run.
    lower_bounds_ : list of float
        Mean log-likelihood in each E-step of the retained run.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.mixture import GaussianMixture
    >>> X = [[0], [1], [2], [10], [11], [12]]
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> sorted(model.means_.ravel().round(3).tolist())
    [1.0, 11.0]
    >>> model.weights_
    array([0.5, 0.5])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = {
        **Estimator._parameter_rules,
        **EM_PARAMETER_RULES,
        **dict.fromkeys(["weights_init", "means_init", "precisions_init"], NONE | NUMBERS),
        "n_init": IntegerRange(1, 10**6),
        "init_params": OneOf("kmeans", "k-means++", "random", "random_from_data"),
        "warm_start": BOOLEAN,
        "verbose_interval": IntegerRange(1),
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = EM_DOCSTRING_ENTRIES

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: RandomStateLike = None,
        warm_start: bool = False,
        verbose_interval: int = 10,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose_interval = verbose_interval
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_gaussians")

    @rollback_on_error
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Run EM from `n_init` initializations, and retain the best run.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        is_warm_start = self.warm_start and self.__sklearn_is_fitted__()
        with self._open_progress_context("Checking") as context:
            features = check_features(self, X, context, reset=not is_warm_start)
        if features.n_rows < max(self.n_components, 2):
            raise ValueError(
                f"X has {features.n_rows} sample(s); n_samples must be >= 2 and >= "
                f"n_components={self.n_components}"
            )
        if is_warm_start:
            self._check_warm_start()
        seed = draw_seed(self.random_state)
        if is_warm_start:
            best_result = self._run_em(features, self._gaussians, self.lower_bound_)
        else:
            results = (
                self._run_em(features, self._initialize_gaussians(features, seed + run), -np.inf)
                for run in range(self.n_init)
            )
            # A slice, because `lower_bounds` is empty if `max_iter` is 0.
            best_result = max(results, key=lambda result: result.lower_bounds[-1:])
        warn_unless_converged(best_result.converged or not self.max_iter, self.max_iter)
        self._set_fitted_attributes(best_result)
        return self

    def _check_warm_start(self) -> None:
        n_fitted_components = len(self.weights_)
        fitted_type = self._gaussians.covariance_type
        if self.n_components != n_fitted_components or self.covariance_type != fitted_type:
            raise ValueError(
                f"n_components={self.n_components} and covariance_type={self.covariance_type!r}, "
                f"but warm_start=True requires the fitted values {n_fitted_components} and "
                f"{fitted_type!r}"
            )

    def _initialize_gaussians(self, features: Features, seed: int) -> GaussianComponents:
        context = self._create_context()
        means_shape = self.n_components, features.n_columns
        precisions_shape = get_covariance_shape(self.covariance_type, *means_shape)
        means = _check_init_array("means_init", self.means_init, means_shape)
        precisions = _check_init_array("precisions_init", self.precisions_init, precisions_shape)
        responsibilities = self._initialize_responsibilities(features, means, seed)
        estimate = GaussianComponents.from_responsibilities(
            context, features, responsibilities, self.covariance_type, self.reg_covar
        )
        weights = resolve_prior("weights_init", self.weights_init, estimate.weights)
        if means is None:
            means = estimate.means
        if precisions is None:
            return replace(estimate, weights=weights, means=means)
        covariances = _invert_precisions(precisions, self.covariance_type)
        return GaussianComponents.from_covariances(
            context, self.covariance_type, weights, means, covariances
        )

    def _initialize_responsibilities(
        self, features: Features, means: Float64Array | None, seed: int
    ) -> Float64Array:
        if self.init_params == "random":
            rng = np.random.RandomState(seed % 2**32)
            return rng.dirichlet(np.ones(self.n_components), features.n_rows)
        # Initial centers define no variances, so one k-means iteration assigns samples to them.
        kmeans_params: dict[str, object]
        if means is not None:
            kmeans_params = {"init": means, "max_iter": 1}
        elif self.init_params == "random_from_data":
            kmeans_params = {"init": "random", "max_iter": 1}
        elif self.init_params == "k-means++":
            kmeans_params = {"init": "k-means++", "max_iter": 1}
        else:
            kmeans_params = {}
        components = assign_initial_components(
            features.array, self.n_components, seed, self.n_jobs, **kmeans_params
        )
        return np.eye(self.n_components)[components]

    def _run_em(
        self, features: Features, gaussians: GaussianComponents, previous_bound: float
    ) -> _EMResult:
        context = self._create_context()
        lower_bounds: list[float] = []
        with open_progress_bar("GaussianMixture", show=bool(self.verbose)) as report_progress:
            for iteration in range(self.max_iter):
                log_joint = gaussians.compute_log_joint(context, features)
                responsibilities, log_densities = compute_responsibilities(log_joint)
                gaussians = GaussianComponents.from_responsibilities(
                    context, features, responsibilities, gaussians.covariance_type, self.reg_covar
                )
                lower_bounds.append(float(log_densities.mean()))
                if abs(lower_bounds[-1] - previous_bound) < self.tol:
                    return _EMResult(gaussians, lower_bounds, converged=True)
                previous_bound = lower_bounds[-1]
                if report_progress:
                    report_progress(iteration / self.max_iter)
        return _EMResult(gaussians, lower_bounds, converged=False)

    def _set_fitted_attributes(self, result: _EMResult) -> None:
        self._gaussians = result.gaussians
        self.weights_ = result.gaussians.weights
        self.means_ = result.gaussians.means
        self.covariances_ = result.gaussians.covariances
        self.precisions_cholesky_ = result.gaussians.precisions_cholesky
        self.lower_bounds_ = result.lower_bounds
        self.lower_bound_ = result.lower_bounds[-1] if result.lower_bounds else -np.inf
        self.n_iter_ = len(result.lower_bounds)
        self.converged_ = result.converged

    @property
    def precisions_(self) -> Float64Array:
        """The inverses of the covariances."""
        factors = self.precisions_cholesky_
        is_matrix = self._gaussians.covariance_type in MATRIX_COVARIANCE_TYPES
        return factors @ factors.mT if is_matrix else factors**2

    def fit_predict(self, X: MatrixLike, y: object = None) -> NDArray[np.intp]:
        """Fit the mixture, and predict the most probable component of each sample.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Component indices.
        """
        return self.fit(X).predict(X)

    def predict(self, X: MatrixLike) -> NDArray[np.intp]:
        """Predict the most probable component of each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Component indices.
        """
        log_joint, _ = self._compute_log_joint(X)
        return log_joint.argmax(axis=1)

    def predict_proba(self, X: MatrixLike) -> FloatArray:
        """Compute the posterior probability of each component for each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        responsibilities : ndarray of shape (n_samples, n_components)
            Posterior probabilities.
        """
        log_joint, dtype = self._compute_log_joint(X)
        responsibilities, _ = compute_responsibilities(log_joint)
        return cast_result(responsibilities, dtype)

    def score_samples(self, X: MatrixLike) -> Float64Array:
        """Compute the log-density of each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        log_densities : ndarray of shape (n_samples,)
            Natural logarithm of the mixture's density at each sample.
        """
        log_joint, _ = self._compute_log_joint(X)
        _, log_densities = compute_responsibilities(log_joint)
        return log_densities

    def score(self, X: MatrixLike, y: object = None) -> float:
        """Compute the mean log-density of the samples.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s

        Returns
        -------
        log_likelihood : float
            Mean of `score_samples(X)`.
        """
        return float(self.score_samples(X).mean())

    def bic(self, X: MatrixLike) -> float:
        """Compute the Bayesian information criterion.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        bic : float
            Value of the criterion. Lower is better.
        """
        log_densities = self.score_samples(X)
        penalty = self._gaussians.n_parameters * np.log(len(log_densities))
        return float(penalty - 2 * log_densities.sum())

    def aic(self, X: MatrixLike) -> float:
        """Compute the Akaike information criterion.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        aic : float
            Value of the criterion. Lower is better.
        """
        return float(-2 * self.score_samples(X).sum() + 2 * self._gaussians.n_parameters)

    def sample(self, n_samples: int = 1) -> tuple[Float64Array, NDArray[np.intp]]:
        """Draw random samples from the mixture.

        Parameters
        ----------
        n_samples : int, default=1
            Number of samples.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The samples, sorted by component.
        labels : ndarray of shape (n_samples,)
            Component index of each sample.
        """
        check_is_fitted(self)
        IntegerRange(1).check("n_samples", n_samples)
        rng = check_random_state(self.random_state)
        gaussians = self._gaussians
        sample_counts = rng.multinomial(n_samples, gaussians.weights)
        factors = gaussians.broadcast_to_components(gaussians.precisions_cholesky)
        samples = []
        for sample_count, mean, factor in zip(sample_counts, gaussians.means, factors, strict=True):
            noise = rng.standard_normal((sample_count, len(mean)))
            offsets = np.linalg.solve(factor.T, noise.T).T if factor.ndim == 2 else noise / factor
            samples.append(mean + offsets)
        return np.vstack(samples), np.repeat(np.arange(len(sample_counts)), sample_counts)

    def _compute_log_joint(self, X: MatrixLike) -> tuple[Float64Array, FloatDType]:
        check_is_fitted(self)
        context = self._create_context()
        features = check_features(self, X, context, reset=False)
        return self._gaussians.compute_log_joint(context, features), features.dtype

    def _get_fitted_state(self) -> StateDict:
        return {
            **get_feature_state(self),
            **self._gaussians.to_state(),
            "bounds": self.lower_bounds_,
            "converged": self.converged_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        result = _EMResult(
            gaussians=GaussianComponents.from_state(state, restore_feature_state(self, state)),
            lower_bounds=state.read_value("bounds", ListOf(RealRange(), min_length=0)),
            converged=state.read_value("converged", BOOLEAN),
        )
        self._set_fitted_attributes(result)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _check_init_array(
    name: str, value: ArrayLike | None, shape: tuple[int, ...]
) -> Float64Array | None:
    if value is None:
        return None
    array = np.array(value, np.float64)
    if array.shape != shape:
        raise ValueError(f"{name} has the shape {array.shape}; it must be {shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains {array[~np.isfinite(array)][0]}; it must be finite")
    return array


def _invert_precisions(precisions: Float64Array, covariance_type: str) -> Float64Array:
    """Validate `precisions_init`, and return the corresponding covariances."""
    is_matrix = covariance_type in MATRIX_COVARIANCE_TYPES
    tolerance = _SYMMETRY_TOLERANCE * precisions.max()
    if is_matrix and not np.allclose(precisions, precisions.mT, atol=tolerance):
        raise ValueError(
            "precisions_init differs from its transpose by up to "
            f"{abs(precisions - precisions.mT).max():g}; it must be symmetric"
        )
    min_eigenvalue = (np.linalg.eigvalsh(precisions) if is_matrix else precisions).min()
    if not min_eigenvalue > 0:
        raise ValueError(
            f"precisions_init has the eigenvalue {min_eigenvalue:g}; it must be positive definite"
        )
    return np.linalg.inv(precisions) if is_matrix else 1 / precisions
