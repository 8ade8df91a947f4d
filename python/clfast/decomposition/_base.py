"""Base classes of the estimators that project samples on components."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from clfast import _core
from clfast._base import Estimator, MatrixTransformer, check_is_fitted, draw_seed
from clfast._utils.arrays import FLOAT_DTYPES, cast_result
from clfast._utils.param_validation import RANDOM_STATE, IntegerRange, OneOf, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float64Array, FloatArray, FloatDType, MatrixLike, StateDict
from clfast._utils.validation import (
    Features,
    check_features,
    get_feature_state,
    restore_feature_state,
)


class _Tolerances(NamedTuple):
    """Relative residuals at which Lanczos stops.

    The error of a singular value is about the squared residual, divided by the relative spectral
    gap.
    """

    strict: float
    #: The tolerance on a flat spectrum, where convergence is slow.
    relaxed: float


_DEFAULT_TOLERANCES = {
    np.dtype(np.float32): _Tolerances(strict=1e-3, relaxed=1e-3),
    np.dtype(np.float64): _Tolerances(strict=1e-6, relaxed=3e-4),
}
#: The smallest effective `tol`, as a multiple of the machine epsilon.
_MIN_TOL_IN_EPSILONS = 10


class BaseDecomposition(MatrixTransformer):
    """Base class of transformers whose output has a column for each row of `components_`."""

    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "X_transformed": """
            X : {array-like, sparse matrix} of shape (n_samples, n_components)
                Transformed samples.""",
        "X_original": """
            X_original : ndarray of shape (n_samples, n_features)
                Reconstructed samples.""",
    }
    components_: FloatArray

    def _check_transform_input(self, X: MatrixLike) -> Features:
        check_is_fitted(self, "components_")
        return check_features(self, X, self._create_context(), reset=False)

    def _check_inverse_transform_input(self, X: MatrixLike) -> Features:
        check_is_fitted(self, "components_")
        coordinates = Features.from_array(X, self._create_context())
        if coordinates.n_columns != len(self.components_):
            raise ValueError(
                f"X has {coordinates.n_columns} columns, "
                f"but the model has n_components={len(self.components_)}"
            )
        return coordinates

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")


class BaseSVD(BaseDecomposition):
    """Base class of decompositions whose components are right singular vectors."""

    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | {
        "tol": RealRange(0),
        "n_oversamples": IntegerRange(1),
        "power_iteration_normalizer": OneOf("auto", "QR", "OR", "LU", "none"),
        "random_state": RANDOM_STATE,
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "tol": """
            tol : float, default=0.0
                Residual, relative to its eigenvalue, at which the Lanczos solver stops. 0 selects
                1e-3 for float32 input. For float64 input it selects 1e-6, or 3e-4 if the spectrum
                is so flat that convergence is slow.""",
        "n_oversamples": """
            n_oversamples : int, default=10
                Ignored. Present for compatibility with scikit-learn.""",
        "power_iteration_normalizer": """
            power_iteration_normalizer : {"auto", "QR", "OR", "LU", "none"}, default="auto"
                Ignored. Present for compatibility with scikit-learn.""",
        "random_state": """
            random_state : int, RandomState instance or None, default=None
                Seed of the starting vectors of the Lanczos solver. None is equivalent to 0.""",
        "components_": """
            components_ : ndarray of shape (n_components, n_features)
                Right singular vectors, in descending order of their singular values.""",
        "singular_values_": """
            singular_values_ : ndarray of shape (n_components,)
                Singular value of each component.""",
        "explained_variance_": """
            explained_variance_ : ndarray of shape (n_components,)
                Variance of the training samples along each component.""",
        "explained_variance_ratio_": """
            explained_variance_ratio_ : ndarray of shape (n_components,)
                `explained_variance_` as a fraction of the total variance.""",
        "X_new": """
            X_new : ndarray of shape (n_samples, n_components)
                Coordinates of the samples along the components.""",
    }
    singular_values_: FloatArray
    explained_variance_: FloatArray
    explained_variance_ratio_: FloatArray

    def _compute_svd(
        self,
        features: Features,
        n_components: int,
        solver: str,
        *,
        center: bool,
        variance_ratio: float | None = None,
        row_scales: Float64Array | None = None,
    ) -> _core.Svd:
        tolerances = _DEFAULT_TOLERANCES[features.dtype]
        if self.tol:
            tol = max(self.tol, _MIN_TOL_IN_EPSILONS * float(np.finfo(features.dtype).eps))
            tolerances = _Tolerances(strict=tol, relaxed=tol)
        settings: _core.SvdSettings = {
            "n_components": n_components,
            "variance_ratio": variance_ratio,
            "center": center,
            "solver": solver,
            "tol": tolerances.strict,
            "relaxed_tol": tolerances.relaxed,
            # A fixed default is enough, since Lanczos converges to the same result from any seed.
            "seed": 0 if self.random_state is None else draw_seed(self.random_state),
        }
        with self._open_progress_context(type(self).__name__) as context:
            return _core.compute_svd(context, features.matrix, settings, row_scales)

    def _set_components(
        self,
        components: FloatArray,
        singular_values: Float64Array,
        variances: Float64Array,
        total_variance: float,
        dtype: FloatDType,
    ) -> None:
        if not total_variance * len(components) < float(np.finfo(dtype).max):
            raise ValueError(
                f"X is so large that its variances overflow {dtype}: the total is "
                f"{total_variance:.1e}; scale X"
            )
        largest_variance = float(variances.max())
        if 0 < largest_variance < float(np.finfo(dtype).smallest_normal):
            raise ValueError(
                f"X is so small that its variances underflow {dtype}: the largest is "
                f"{largest_variance:.1e}; scale X"
            )
        # Column-major, because `transform` multiplies each input value by all components at once.
        self.components_ = np.asfortranarray(components, dtype)
        self.singular_values_ = cast_result(singular_values, dtype)
        self.explained_variance_ = cast_result(variances, dtype)
        self.explained_variance_ratio_ = cast_result(variances / (total_variance or 1), dtype)

    def _get_fitted_state(self) -> StateDict:
        return get_feature_state(self) | {
            "singular_values": self.singular_values_,
            "explained_variance": self.explained_variance_,
            "explained_variance_ratio": self.explained_variance_ratio_,
            "components": self.components_.T,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        n_features = restore_feature_state(self, state)
        self.components_ = state.read_array("components", (n_features, None), *FLOAT_DTYPES).T
        shape = (len(self.components_),)
        self.singular_values_ = state.read_array("singular_values", shape, *FLOAT_DTYPES)
        self.explained_variance_ = state.read_array("explained_variance", shape, *FLOAT_DTYPES)
        self.explained_variance_ratio_ = state.read_array(
            "explained_variance_ratio", shape, *FLOAT_DTYPES
        )
