"""Validation of `X`, regression targets and `sample_weight`, and their conversion for the kernels.

The values of a matrix are copied only if their dtype or layout requires it. Sparse indices are
always copied, because the kernels and SciPy use them without bounds checks while the caller can
still write them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from clfast import _core
from clfast._utils.arrays import FLOAT_DTYPES, as_c_contiguous
from clfast._utils.param_validation import NONE, IntegerRange, check_length, require_y
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    BoolArray,
    Float64Array,
    FloatArray,
    FloatDType,
    Indexable,
    InputLike,
    StateDict,
)


# `frozen=True` would double the construction time.
@dataclass(slots=True)
class Features:
    """A validated float matrix with finite values: C-contiguous, or CSR in canonical format."""

    _array: Any
    matrix: _core.Matrix
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    #: Whether NaN is accepted as a missing value, as it is by trees.
    allows_nan: bool = False
    #: Whether `_array` is sparse and does not have its `indices` and `indptr` yet.
    _is_pattern_pending: bool = False

    @classmethod
    def from_array(
        cls, X: Any, context: _core.CallContext, *, allows_nan: bool = False
    ) -> Features:
        if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in FLOAT_DTYPES):
            if hasattr(X, "columns") and hasattr(X, "sparse"):
                X = check_array(X, accept_sparse=True, ensure_all_finite=False, input_name="X")
            if sp.issparse(X):
                return cls._from_sparse(X, context, allows_nan)
            if isinstance(X, np.ndarray) and not X.dtype.isnative:
                X = X.astype(X.dtype.newbyteorder("="))
            X = check_array(X, dtype=FLOAT_DTYPES[::-1], ensure_all_finite=False, input_name="X")
        X = as_c_contiguous(X)
        return cls(X, _core.dense_matrix(context, X, allows_nan), X.shape, X.dtype, allows_nan)

    @classmethod
    def _from_sparse(cls, X: Any, context: _core.CallContext, allows_nan: bool) -> Features:
        if X.ndim != 2 or 0 in X.shape:
            raise ValueError(f"X has the shape {X.shape}; it needs at least one row and column")
        if X.dtype.kind not in "biuf":
            raise ValueError(f"X has the dtype {X.dtype}; it must be boolean, integer or float")
        X = _copy_attributes(X) if X.format == "csr" else _convert_to_csr(X)
        shape = X.shape
        data = as_c_contiguous(X.data, np.float32 if X.dtype.char == "f" else np.float64)
        index_dtype = np.int32 if X.indices.dtype == X.indptr.dtype == np.int32 else np.int64
        pattern = as_c_contiguous(X.indices, index_dtype), as_c_contiguous(X.indptr, index_dtype)
        matrix = _core.csr_matrix(context, data, pattern, shape, allows_nan)
        if matrix is not None:
            X.data = data
            del X.indices, X.indptr
            return cls(X, matrix, shape, data.dtype, allows_nan, _is_pattern_pending=True)
        canonical = sp.csr_array((data, *pattern), shape=shape, copy=True)
        # `X` may have changed since it was validated, so the copy for SciPy is validated too.
        pattern = canonical.indices, canonical.indptr
        _core.csr_matrix(context, canonical.data, pattern, shape, allows_nan)
        canonical.sum_duplicates()
        return cls._from_sparse(canonical, context, allows_nan)

    @property
    def array(self) -> Any:
        """The `ndarray`, or a CSR matrix with read-only views of the validated indices."""
        # The views are created on demand, since most predictions need only `matrix`.
        if self._is_pattern_pending:
            X = self._array
            X.indices, X.indptr = self.matrix.get_pattern()
            X.data = X.data[: len(X.indices)]
            X.has_canonical_format = True
            self._is_pattern_pending = False
        return self._array

    @property
    def n_rows(self) -> int:
        return self.shape[0]

    @property
    def n_columns(self) -> int:
        return self.shape[1]

    @property
    def is_sparse(self) -> bool:
        return sp.issparse(self._array)

    def select_rows(self, mask: BoolArray, context: _core.CallContext) -> Features:
        if mask.all():
            return self
        return Features.from_array(self.array[mask], context, allows_nan=self.allows_nan)

    def to_dtype(self, dtype: FloatDType, context: _core.CallContext) -> Features:
        if dtype == self.dtype:
            return self
        return Features.from_array(self.array.astype(dtype), context)

    def rescale_tiny_rows(self, context: _core.CallContext) -> Features:
        """Scale up the rows whose cosine similarities would underflow."""
        values = self.matrix.rescale_tiny_rows(context)
        if values is None:
            return self
        if self.is_sparse:
            rescaled = sp.csr_array((values, *self.matrix.get_pattern()), self.shape)
            return Features.from_array(rescaled, context)
        return Features.from_array(values.reshape(self.shape), context)

    def matmul(
        self,
        weights: FloatArray,
        bias: FloatArray | float,
        context: _core.CallContext,
        origin: Float64Array | None = None,
    ) -> Float64Array:
        """Compute `(X - origin) @ weights + bias`, accumulating in float64."""
        weights = as_c_contiguous(weights, np.float32 if weights.dtype.char == "f" else np.float64)
        biases = np.empty(weights.shape[1])
        biases[:] = bias
        return _core.apply_affine(context, self.matrix, weights, biases, origin)


def _convert_to_csr(X: Any) -> object:
    """Validate and convert a private copy of `X`. SciPy's conversion does not check indices."""
    X = X.copy()
    if hasattr(X, "check_format"):
        X.check_format(full_check=True)
        # SciPy skips this check if `indptr` ends at 0.
        if (is_decreasing := X.indptr[1:] < X.indptr[:-1]).any():
            raise ValueError(
                "X.indptr must be non-decreasing, but "
                f"decreases after index {is_decreasing.argmax()}"
            )
    return X.tocsr()


def _copy_attributes[Matrix](X: Matrix) -> Matrix:
    """Return a shallow copy. `copy.copy` would add a tenth to the time to predict one sample."""
    duplicate = object.__new__(type(X))
    vars(duplicate).update(vars(X))
    return duplicate


def check_features(
    estimator: BaseEstimator, X: InputLike, context: _core.CallContext, *, reset: bool
) -> Features:
    """Validate `X`, and apply `check_feature_metadata`."""
    features = Features.from_array(X, context)
    check_feature_metadata(estimator, X, features, reset=reset)
    return features


def check_feature_metadata(
    estimator: BaseEstimator, X: InputLike, converted: Features | Indexable, *, reset: bool
) -> None:
    """Set `n_features_in_` and `feature_names_in_` if `reset`, or else check `X` against them.

    `converted` is the result of validating `X`.
    """
    has_names = hasattr(X, "columns") or hasattr(estimator, "feature_names_in_")
    # `validate_data` takes longer than a small fit, because it scans all packages for plugins.
    if reset and not has_names:
        estimator.n_features_in_ = converted.shape[1]
    elif has_names or getattr(estimator, "n_features_in_", None) != converted.shape[1]:
        array = converted.array if isinstance(converted, Features) else converted
        data = X if hasattr(X, "columns") else array
        validate_data(estimator, data, reset=reset, skip_check_array=True)


def get_feature_state(estimator: BaseEstimator) -> StateDict:
    """Return `n_features_in_` and `feature_names_in_` for a model file."""
    feature_names = getattr(estimator, "feature_names_in_", None)
    return {"n_features": estimator.n_features_in_, "feature_names": feature_names}


def restore_feature_state(estimator: BaseEstimator, state: StateReader) -> int:
    """Restore the result of `get_feature_state`, and return the number of features."""
    n_features = state.read_value("n_features", IntegerRange(1))
    estimator.n_features_in_ = n_features
    if "feature_names" in state:
        estimator.feature_names_in_ = state.read_array("feature_names", (n_features,), object)
    else:
        state.read_value("feature_names", NONE)
    return n_features


def check_targets(y: ArrayLike, n_samples: int) -> Float64Array:
    """Validate regression targets of shape (n_samples,)."""
    require_y(y)
    targets = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
    targets = column_or_1d(targets, warn=True)
    check_length("y", len(targets), n_samples)
    return as_c_contiguous(targets, np.float64)


def check_multioutput_targets(y: ArrayLike, n_samples: int) -> Float64Array:
    """Validate regression targets of shape (n_samples,) or (n_samples, n_targets)."""
    require_y(y)
    # `check_array` takes longer than a small fit.
    if type(y) is np.ndarray and y.dtype in FLOAT_DTYPES and y.ndim and np.isfinite(y).all():
        targets = y
    else:
        targets = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
    if targets.ndim > 2 or not targets.size:
        raise ValueError(
            f"y has the shape {targets.shape}; it must be ({n_samples},) or "
            f"({n_samples}, n_targets)"
        )
    check_length("y", len(targets), n_samples)
    return as_c_contiguous(targets, np.float64)


def check_sample_weight(
    sample_weight: ArrayLike | None, n_samples: int, *, allow_all_zero: bool = False
) -> Float64Array | None:
    if sample_weight is None:
        return None
    # A copy, so that another thread cannot invalidate the weights after they are checked.
    weights = np.array(sample_weight, np.float64, order="C")
    if np.ndim(weights) == 0 or np.isscalar(sample_weight):
        weights = np.full(n_samples, weights)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight has the shape {weights.shape}; it must be ({n_samples},)")
    check_length("sample_weight", len(weights), n_samples)
    is_invalid = ~(np.isfinite(weights) & (weights >= 0))
    if is_invalid.any():
        raise ValueError(
            f"sample_weight contains {weights[is_invalid][0]}; each weight must be finite and >= 0"
        )
    if not (allow_all_zero or weights.any()):
        raise ValueError("every sample_weight is zero; at least one must be positive")
    return weights
