"""Independent component analysis."""

import warnings
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from clfast import _core
from clfast._base import Estimator, draw_seed, rollback_on_error, warn_unless_converged
from clfast._utils.arrays import cast_result
from clfast._utils.param_validation import (
    NONE,
    NUMBERS,
    RANDOM_STATE,
    IntegerRange,
    OneOf,
    RealRange,
    Rule,
)
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float64Array, FloatArray, MatrixLike, RandomStateLike, StateDict
from clfast._utils.validation import (
    Features,
    check_features,
    get_feature_state,
    restore_feature_state,
)
from clfast.decomposition._base import BaseDecomposition
from clfast.decomposition._pca import PCA

_ALPHA_RULE = RealRange(1, 2)
_FUN_ARGS_RULE = Rule(
    "{'alpha': a number in [1, 2]}",
    lambda fun_args: (
        isinstance(fun_args, dict)
        and fun_args.keys() <= {"alpha"}
        and _ALPHA_RULE.accepts(fun_args.get("alpha", 1))
    ),
)
_PCA_TOL = 1e-12
#: Below this ratio of its extreme singular values, a float32 PCA is repeated in float64.
_MIN_FLOAT32_SINGULAR_VALUE_RATIO = 1e-3
#: The rounding error of the SVD, relative to the largest singular value.
_SVD_RELATIVE_ERROR = 1e-14
#: A variance is close to underflow if the standard deviation is below this.
_MIN_STD = 1e-150


class _PrincipalAxes(NamedTuple):
    """The transformation `(X - mean) @ components.T / stds` that whitens the samples."""

    mean: Float64Array
    components: Float64Array
    stds: Float64Array


class FastICA(BaseDecomposition):
    """Independent component analysis by Hyvärinen's fixed-point algorithm.

    Parameters
    ----------
    n_components : int or None, default=None
        Maximum number of sources. None is `n_features`. With whitening, directions in which `X` has
        no variance give no source.
    algorithm : {"parallel", "deflation"}, default="parallel"
        Whether to estimate all sources together or one at a time.
    whiten : {"unit-variance", "arbitrary-variance"} or False, default="unit-variance"
        Whitening before the iteration. "unit-variance" also scales each source to unit variance.
        False assumes that `X` is already white, and ignores `n_components`.
    fun : {"logcosh", "exp", "cube"}, default="logcosh"
        Contrast function that approximates negentropy. A callable is not supported.
    fun_args : dict or None, default=None
        `{"alpha": value}`, with a value in [1, 2] that scales the argument of "logcosh". None is
        `{"alpha": 1.0}`.
    max_iter : int, default=200
        Maximum number of iterations.
    tol : float, default=1e-4
        Change of the unmixing matrix below which the iteration stops.
    w_init : array-like of shape (n_components, n_components), default=None
        Initial unmixing matrix. None draws it from a normal distribution.
    whiten_solver : {"svd", "eigh"}, default="svd"
        Ignored. The solver is selected as in `PCA`.
    %(random_state)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Linear map from the centered samples to the sources.
    mixing_ : ndarray of shape (n_features, n_components)
        Pseudo-inverse of `components_`.
    mean_ : ndarray of shape (n_features,)
        Mean of each feature, or zeros if `whiten` is False.
    whitening_ : ndarray of shape (n_components, n_features)
        Whitening matrix, or the identity if `whiten` is False.
    n_iter_ : int
        Number of iterations. With "deflation", it is the maximum over the sources.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> import numpy as np
    >>> from clfast.decomposition import FastICA
    >>> sources = np.random.default_rng(0).uniform(size=(500, 2))
    >>> X = sources @ [[1.0, 0.5], [0.8, 1.0]]
    >>> estimates = FastICA(random_state=0).fit_transform(X)
    >>> correlations = np.corrcoef(sources.T, estimates.T)[:2, 2:]
    >>> abs(correlations).max(axis=1).round(1).tolist()
    [1.0, 1.0]
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | {
        "n_components": NONE | IntegerRange(1),
        "algorithm": OneOf("parallel", "deflation"),
        "whiten": OneOf("unit-variance", "arbitrary-variance")
        | Rule("False", lambda whiten: whiten is False),
        "fun": OneOf("logcosh", "exp", "cube"),
        "fun_args": NONE | _FUN_ARGS_RULE,
        "max_iter": IntegerRange(1),
        "tol": RealRange(0),
        "w_init": NONE | NUMBERS,
        "whiten_solver": OneOf("svd", "eigh"),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        algorithm: str = "parallel",
        whiten: str | bool = "unit-variance",
        fun: str = "logcosh",
        fun_args: dict[str, float] | None = None,
        max_iter: int = 200,
        tol: float = 1e-4,
        w_init: ArrayLike | None = None,
        whiten_solver: str = "svd",
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.whiten = whiten
        self.fun = fun
        self.fun_args = fun_args
        self.max_iter = max_iter
        self.tol = tol
        self.w_init = w_init
        self.whiten_solver = whiten_solver
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Whiten the samples by PCA, and find the rotation that makes them least Gaussian.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        with self._open_progress_context("FastICA") as context:
            features = check_features(self, X, context, reset=True)
            if features.n_rows < 2:
                raise ValueError("X has 1 sample; FastICA requires at least 2")
            self.mean_, components, stds = self._compute_principal_axes(features)
            whitened = features
            if self.whiten:
                coordinates = features.matmul(components.T / stds, 0, context, self.mean_)
                whitened = Features.from_array(coordinates, context)
            w_init = self._initialize_unmixing(whitened.n_columns)
            settings: _core.FastIcaSettings = {
                "fun": self.fun,
                "alpha": (self.fun_args or {}).get("alpha", 1.0),
                "is_parallel": self.algorithm == "parallel",
                "max_iter": self.max_iter,
                "tol": self.tol,
            }
            result = _core.fit_fastica(context, whitened.matrix, w_init, settings)
        self.n_iter_ = result.n_iter
        warn_unless_converged(result.converged, self.max_iter)
        singular_values = np.sqrt(features.n_rows) * stds if self.whiten else stds
        scales = singular_values if self.whiten == "arbitrary-variance" else stds
        self.whitening_ = components / singular_values[:, None]
        unmixing = Features.from_array(result.unmixing, context)
        self.components_ = unmixing.matmul(components / scales[:, None], 0, context)
        self.mixing_ = unmixing.matmul(components * scales[:, None], 0, context).T
        return self

    def _initialize_unmixing(self, n_sources: int) -> Float64Array:
        shape = (n_sources, n_sources)
        seed = draw_seed(self.random_state) % 2**32
        if self.w_init is None:
            return np.random.RandomState(seed).normal(size=shape)
        w_init = np.array(self.w_init, np.float64)
        if w_init.shape != shape:
            raise ValueError(f"w_init has the shape {w_init.shape}; it must be {shape}")
        is_finite = np.isfinite(w_init)
        if not is_finite.all():
            raise ValueError(f"w_init contains {w_init[~is_finite][0]}; it must be finite")
        return w_init

    def _compute_principal_axes(self, features: Features) -> _PrincipalAxes:
        """Return the axes that have nonzero variance, or the identity if `whiten` is False."""
        n_samples, n_features = features.shape
        if not self.whiten:
            if self.n_components is not None:
                warnings.warn("Ignoring n_components with whiten=False.", stacklevel=4)
            return _PrincipalAxes(np.zeros(n_features), np.eye(n_features), np.ones(n_features))
        max_components = min(n_samples - 1, n_features, self.n_components or n_features)
        pca = PCA(max_components, tol=_PCA_TOL, n_jobs=self.n_jobs).fit(features.array)
        min_accurate_value = _MIN_FLOAT32_SINGULAR_VALUE_RATIO * pca.singular_values_[0]
        if features.dtype == np.float32 and pca.singular_values_[-1] < min_accurate_value:
            pca.fit(features.array.astype(np.float64))
        stds = pca.singular_values_.astype(np.float64) / np.sqrt(n_samples)
        moments = _core.compute_column_moments(
            self._create_context(), features.matrix, np.ones(n_samples)
        )
        # Rounding errors in the input and in the SVD give every axis a small standard deviation.
        feature_rms = np.hypot(moments.mean, np.sqrt(moments.scatter / n_samples))
        epsilon = np.finfo(features.dtype).eps
        input_errors = (abs(pca.components_) * feature_rms).sum(axis=1) * epsilon
        has_variance = stds > input_errors + max(stds[0] * _SVD_RELATIVE_ERROR, _MIN_STD)
        rank = has_variance.sum()
        if not rank:
            raise ValueError(
                "the variance of X is not large enough to unmix: its largest standard deviation, "
                f"{stds[0]:.1e}, is within the rounding error"
            )
        if self.n_components and rank < self.n_components:
            warnings.warn(
                f"n_components is {self.n_components}, but X varies in only {rank} direction(s); "
                f"{rank} source(s) are estimated",
                stacklevel=4,
            )
        components = pca.components_[has_variance].astype(np.float64)
        # With scikit-learn's sign convention, the same `w_init` gives the same result.
        components *= np.where(components[:, :1] < 0, -1, 1)
        return _PrincipalAxes(moments.mean, components, stds[has_variance])

    def transform(self, X: MatrixLike, copy: bool = True) -> FloatArray:
        """Recover the sources from the samples.

        Parameters
        ----------
        %(X)s
        copy : bool, default=True
            Ignored, since `X` is never modified.

        Returns
        -------
        sources : ndarray of shape (n_samples, n_components)
            Estimated sources.
        """
        features = self._check_transform_input(X)
        sources = features.matmul(self.components_.T, 0, self._create_context(), self.mean_)
        return cast_result(sources, features.dtype)

    def inverse_transform(self, X: MatrixLike, copy: bool = True) -> FloatArray:
        """Reconstruct samples by applying the mixing matrix to the sources.

        Parameters
        ----------
        %(X_transformed)s
        copy : bool, default=True
            Ignored, since `X` is never modified.

        Returns
        -------
        %(X_original)s
        """
        sources = self._check_inverse_transform_input(X)
        samples = sources.matmul(self.mixing_.T, self.mean_, self._create_context())
        return cast_result(samples, sources.dtype)

    def _get_fitted_state(self) -> StateDict:
        return get_feature_state(self) | {
            "mean": self.mean_,
            "components": self.components_,
            "whitening": self.whitening_,
            "mixing": self.mixing_.T,
            "n_iter": self.n_iter_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        n_features = restore_feature_state(self, state)
        self.mean_ = state.read_array("mean", (n_features,), np.float64)
        self.components_ = state.read_array("components", (None, n_features), np.float64)
        self.whitening_ = state.read_array("whitening", self.components_.shape, np.float64)
        self.mixing_ = state.read_array("mixing", self.components_.shape, np.float64).T
        self.n_iter_ = state.read_value("n_iter", IntegerRange(0))
