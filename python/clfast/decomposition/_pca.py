"""Principal component analysis."""

from numbers import Integral
from typing import ClassVar, Self

import numpy as np
import scipy.sparse as sp

from clfast import _core
from clfast._base import check_is_fitted, rollback_on_error
from clfast._utils.arrays import as_c_contiguous, cast_result
from clfast._utils.param_validation import BOOLEAN, NONE, IntegerRange, OneOf, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    Float64Array,
    FloatArray,
    FloatDType,
    MatrixLike,
    RandomStateLike,
    StateDict,
)
from clfast._utils.validation import Features, check_features
from clfast.decomposition._base import BaseSVD

_KERNEL_SOLVERS = {
    "auto": "auto",
    "full": "full_svd",
    "covariance_eigh": "gram",
    "arpack": "lanczos",
    "randomized": "lanczos",
}
#: If `n_components` is a variance ratio, all components are computed up to this dimension.
_MAX_FULL_SPECTRUM_DIM = 2048
#: Above that dimension, this number of components is doubled until they explain the ratio.
_INITIAL_N_COMPONENTS = 64
#: Up to this number of features, the sketch retains all components, so `partial_fit` is exact.
_MAX_EXACT_SKETCH_FEATURES = 256
#: With more features, the sketch has `2 * n_components` plus this number of rows.
_SKETCH_OVERSAMPLES = 10
#: The spurious variance from the rounding errors of a float64 SVD, relative to the data's.
_SVD_RELATIVE_VARIANCE_ERROR = 1e-27


class PCA(BaseSVD):
    """Principal component analysis: projection on the directions of largest variance.

    Sparse input is centered implicitly, so it stays sparse.

    Parameters
    ----------
    n_components : int, float or None, default=None
        Number of components. A float in (0, 1) selects the fewest that explain more than this
        fraction of the variance. None is `min(n_samples, n_features)`.
    copy : bool, default=True
        Ignored, since `X` is never modified.
    whiten : bool, default=False
        Whether `transform` scales each component to unit variance. A component without variance
        gives 0.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}, default="auto"
        Preferred solver: "full" is a dense SVD, "covariance_eigh" an eigendecomposition of the Gram
        matrix, and the last two are block Lanczos. A result that rounding errors may have made
        inaccurate is recomputed with a more stable solver.
    %(tol)s
    iterated_power : "auto" or int, default="auto"
        Ignored, since the solver runs until it converges.
    %(n_oversamples)s
    %(power_iteration_normalizer)s
    %(random_state)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(components_)s
    %(singular_values_)s
    %(explained_variance_)s
    %(explained_variance_ratio_)s
    mean_ : ndarray of shape (n_features,)
        Mean of each feature.
    n_components_ : int
        Number of components.
    n_samples_ : int
        Number of training samples.
    noise_variance_ : float
        Mean variance of the discarded components, which is the noise variance of probabilistic PCA.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.decomposition import PCA
    >>> X = [[-3, 0], [3, 0], [0, -1], [0, 1]]
    >>> PCA().fit(X).explained_variance_ratio_.round(6).tolist()
    [0.9, 0.1]
    >>> PCA(n_components=0.8).fit_transform(X).shape
    (4, 1)
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = BaseSVD._parameter_rules | {
        "n_components": NONE | IntegerRange(1) | RealRange(0, 1, exclusive=True),
        "copy": BOOLEAN,
        "whiten": BOOLEAN,
        "svd_solver": OneOf(*_KERNEL_SOLVERS),
        "iterated_power": OneOf("auto") | IntegerRange(0),
    }
    mean_: FloatArray
    n_samples_: int
    noise_variance_: float
    #: `mean_` in float64, which is needed to center float32 samples that are far from the origin.
    _mean: Float64Array
    #: The sum of the squared distances from the training samples to their mean.
    _scatter: float
    #: The components that `partial_fit` carries between batches, scaled by their singular values.
    #: There may be more than `n_components_`.
    _sketch: Float64Array | None

    def __init__(
        self,
        n_components: float | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def n_components_(self) -> int:
        """Number of components."""
        return len(self.components_)

    @rollback_on_error
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Compute the principal components.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        features = check_features(self, X, self._create_context(), reset=True)
        svd = self._compute_centered_svd(features, self._resolve_n_components(*features.shape))
        self._set_fitted_attributes(svd, features.n_rows, svd.sum_of_squares, features.dtype)
        self._sketch = None
        return self

    @rollback_on_error
    def partial_fit(self, X: MatrixLike, y: object = None) -> Self:
        """Update the principal components with a batch of samples.

        The result is approximate after `fit`, or if `n_components` is an integer and there are more
        than 256 features.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        is_fitted = self.__sklearn_is_fitted__()
        batch = check_features(self, X, self._create_context(), reset=not is_fitted)
        n_samples = batch.n_rows
        rows = batch.array.astype(np.float64)
        row_scales = None
        discarded_scatter = 0.0
        if is_fitted:
            sketch = self._sketch
            if sketch is None:
                sketch = self.singular_values_[:, None] * self.components_.astype(np.float64)
            # These rows have the same scatter matrix and mean as all previous samples.
            mean_scale = np.sqrt(self.n_samples_)
            summary_rows = np.vstack([sketch, mean_scale * self._mean])
            if batch.is_sparse:
                rows = sp.vstack([sp.csr_array(summary_rows), rows], "csr")
            else:
                rows = np.vstack([summary_rows, rows])
            row_scales = np.concatenate([np.zeros(len(sketch)), [mean_scale], np.ones(n_samples)])
            n_samples += self.n_samples_
            discarded_scatter = max(self._scatter - (sketch**2).sum(), 0.0)
        n_components = self._resolve_n_components(n_samples, batch.n_columns)
        sketch_size = min(n_samples, *rows.shape)
        if n_components is not None and batch.n_columns > _MAX_EXACT_SKETCH_FEATURES:
            sketch_size = min(sketch_size, 2 * n_components + _SKETCH_OVERSAMPLES)
        features = Features.from_array(rows, self._create_context())
        svd = self._compute_centered_svd(features, sketch_size, row_scales)
        dtype = self.components_.dtype if is_fitted else batch.dtype
        self._set_fitted_attributes(svd, n_samples, svd.sum_of_squares + discarded_scatter, dtype)
        self._sketch = svd.singular_values[:, None] * svd.right_vectors.T
        return self

    def transform(self, X: MatrixLike) -> FloatArray:
        """Project the centered samples on the components, and whiten them if `whiten` is True.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(X_new)s
        """
        features = self._check_transform_input(X)
        coordinates = features.matmul(self.components_.T, 0.0, self._create_context(), self._mean)
        if self.whiten:
            variances = self.explained_variance_.astype(np.float64)
            has_variance = variances > self._estimate_rounding_variances()
            coordinates *= has_variance / np.sqrt(np.where(has_variance, variances, 1))
        return cast_result(coordinates, features.dtype)

    def inverse_transform(self, X: MatrixLike) -> FloatArray:
        """Reconstruct samples from their coordinates along the components.

        Parameters
        ----------
        %(X_transformed)s

        Returns
        -------
        %(X_original)s
        """
        coordinates = self._check_inverse_transform_input(X)
        components = self.components_.astype(np.float64)
        if self.whiten:
            components *= np.sqrt(self.explained_variance_, dtype=np.float64)[:, None]
        samples = coordinates.matmul(components, self._mean, self._create_context())
        return cast_result(samples, coordinates.dtype)

    def score_samples(self, X: MatrixLike) -> FloatArray:
        """Compute the log-likelihoods under probabilistic PCA (Tipping and Bishop, 1999).

        Parameters
        ----------
        %(X)s

        Returns
        -------
        log_likelihoods : ndarray of shape (n_samples,)
            Log-likelihood of each sample.
        """
        features = self._check_transform_input(X)
        context = self._create_context()
        variances, noise_variance = self._compute_model_variances()
        squared_coordinates = features.matmul(self.components_.T, 0.0, context, self._mean) ** 2
        log_normalizer = np.log(2 * np.pi * variances).sum()
        deviances = (squared_coordinates / variances).sum(axis=1) + log_normalizer
        n_noise_dims = features.n_columns - len(variances)
        if n_noise_dims:
            squared_norms = _core.compute_squared_distances(context, features.matrix, self._mean)
            squared_residuals = (squared_norms - squared_coordinates.sum(axis=1)).clip(0)
            noise_log_normalizer = n_noise_dims * np.log(2 * np.pi * noise_variance)
            deviances += squared_residuals / noise_variance + noise_log_normalizer
        return cast_result(-deviances / 2, features.dtype)

    def score(self, X: MatrixLike, y: object = None) -> float:
        """Compute the mean log-likelihood of the samples under probabilistic PCA.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s

        Returns
        -------
        log_likelihood : float
            Mean of `score_samples`.
        """
        return float(self.score_samples(X).mean(dtype=np.float64))

    def get_covariance(self) -> FloatArray:
        """Compute the covariance matrix of the probabilistic PCA model.

        Returns
        -------
        covariance : ndarray of shape (n_features, n_features)
            Estimated covariance of the data.
        """
        return self._compute_covariance_power(1)

    def get_precision(self) -> FloatArray:
        """Compute the precision matrix of the probabilistic PCA model.

        Returns
        -------
        precision : ndarray of shape (n_features, n_features)
            Inverse of the matrix that `get_covariance` returns.
        """
        return self._compute_covariance_power(-1)

    @property
    def _variance_ratio(self) -> float:
        return float(self.n_components or 1)

    def _resolve_n_components(self, n_samples: int, n_features: int) -> int | None:
        """Return the number of components, or None if `n_components` is a variance ratio."""
        if n_samples < 2:
            raise ValueError("X has 1 sample; PCA requires at least 2 to estimate a variance")
        max_components = min(n_samples, n_features)
        if not isinstance(self.n_components, Integral):
            return max_components if self.n_components is None else None
        if int(self.n_components) > max_components:
            raise ValueError(
                f"n_components={self.n_components} must be between 1 and "
                f"min(n_samples={n_samples}, n_features={n_features})={max_components}"
            )
        return int(self.n_components)

    def _compute_centered_svd(
        self, features: Features, n_components: int | None, row_scales: Float64Array | None = None
    ) -> _core.Svd:
        """Compute `n_components` components, or enough for `_variance_ratio` if it is None."""
        solver = _KERNEL_SOLVERS[self.svd_solver]
        if n_components is not None:
            return self._compute_svd(
                features, n_components, solver, center=True, row_scales=row_scales
            )
        max_components = min(features.shape)
        gram_dim = features.n_columns if features.is_sparse else max_components
        if gram_dim <= _MAX_FULL_SPECTRUM_DIM or solver == "full_svd":
            n_components = max_components
        else:
            n_components = min(_INITIAL_N_COMPONENTS, max_components)
        while True:
            svd = self._compute_svd(
                features, n_components, solver, center=True, variance_ratio=self._variance_ratio
            )
            required_scatter = self._variance_ratio * svd.sum_of_squares
            if n_components == max_components or (svd.singular_values**2).sum() > required_scatter:
                return svd
            n_components = min(2 * n_components, max_components)

    def _set_fitted_attributes(
        self, svd: _core.Svd, n_samples: int, scatter: float, dtype: FloatDType
    ) -> None:
        eigenvalues = svd.singular_values**2
        n_features = len(svd.mean)
        n_components = self._resolve_n_components(n_samples, n_features)
        if n_components is None:
            required_scatter = self._variance_ratio * scatter
            n_components = int(np.searchsorted(eigenvalues.cumsum(), required_scatter, "right")) + 1
        n_components = min(n_components, len(eigenvalues))
        degrees_of_freedom = n_samples - 1
        self._set_components(
            svd.right_vectors.T[:n_components],
            svd.singular_values[:n_components],
            eigenvalues[:n_components] / degrees_of_freedom,
            scatter / degrees_of_freedom,
            dtype,
        )
        n_discarded = min(n_samples, n_features) - n_components
        self.noise_variance_ = 0.0
        if n_discarded:
            residual_scatter = max(scatter - eigenvalues[:n_components].sum(), 0.0)
            self.noise_variance_ = residual_scatter / degrees_of_freedom / n_discarded
        self._mean = svd.mean
        self.mean_ = cast_result(svd.mean, dtype)
        self.n_samples_ = n_samples
        self._scatter = scatter

    def _estimate_rounding_variances(self) -> Float64Array:
        """Estimate each component's variance from rounding errors in the input and in the SVD."""
        variances = self.explained_variance_.astype(np.float64)
        squared_loadings = self.components_**2
        second_moments = self._mean**2 + np.einsum("k,kj->j", variances, squared_loadings)
        squared_magnitudes = np.einsum("kj,j->k", squared_loadings, second_moments)
        epsilon = float(np.finfo(squared_loadings.dtype).eps)
        input_error = epsilon**2 * squared_magnitudes
        svd_error = _SVD_RELATIVE_VARIANCE_ERROR * (variances[0] + squared_magnitudes)
        return input_error + svd_error + np.finfo(np.float64).tiny

    def _compute_model_variances(self) -> tuple[Float64Array, float]:
        """Return the variance along each component, and the noise variance. All are positive."""
        check_is_fitted(self, "components_")
        min_variances = self._estimate_rounding_variances()
        noise_variance = max(self.noise_variance_, min_variances.min())
        variances = np.maximum(self.explained_variance_, np.maximum(min_variances, noise_variance))
        return variances, noise_variance

    def _compute_covariance_power(self, power: int) -> FloatArray:
        variances, noise_variance = self._compute_model_variances()
        components = self.components_.astype(np.float64)
        noise_term = noise_variance**power if len(variances) < self.n_features_in_ else 0.0
        low_rank_term = (components.T * (variances**power - noise_term)) @ components
        matrix = low_rank_term + noise_term * np.eye(len(low_rank_term))
        return cast_result(matrix, self.components_.dtype)

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {
            "mean": self._mean,
            "n_rows": self.n_samples_,
            "noise_variance": self.noise_variance_,
            "scatter": self._scatter,
            "sketch": self._sketch,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        n_features = self.n_features_in_
        self._mean = as_c_contiguous(state.read_array("mean", (n_features,), np.float64))
        self.mean_ = cast_result(self._mean, self.components_.dtype)
        self.n_samples_ = state.read_value("n_rows", IntegerRange(2))
        self.noise_variance_ = state.read_value("noise_variance", RealRange(0))
        self._scatter = state.read_value("scatter", RealRange(0))
        self._sketch = None
        if "sketch" in state:
            self._sketch = state.read_array("sketch", (None, n_features), np.float64)
