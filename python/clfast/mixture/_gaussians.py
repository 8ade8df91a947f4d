"""The components of a Gaussian mixture: the E-step, the M-step and serialization."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from clfast import _core
from clfast._utils.arrays import as_c_contiguous
from clfast._utils.param_validation import OneOf
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float64Array, StateDict
from clfast._utils.validation import Features

COVARIANCE_TYPE = OneOf("full", "tied", "diag", "spherical")
#: The covariance types that store matrices. The other types store only variances.
MATRIX_COVARIANCE_TYPES = ("full", "tied")
#: Added to each component's total responsibility, so that an empty component remains defined.
_WEIGHT_EPSILON = 10 * np.finfo(np.float64).eps
#: A zero variance is replaced by this multiple of the mean variance.
_RELATIVE_VARIANCE_FLOOR = 1e-24
#: The lower bound on a positive variance.
_MIN_VARIANCE = 1e-300
#: The variance that is used if all variances are zero.
_FALLBACK_VARIANCE = 1e-100
#: A smaller responsibility is set to zero: it is negligible, and `exp` is slow near underflow.
_MIN_LOG_RESPONSIBILITY = -700


@dataclass(frozen=True)
class GaussianComponents:
    """Weighted Gaussians. The arrays have scikit-learn's shapes for `covariance_type`."""

    covariance_type: str
    weights: Float64Array
    means: Float64Array
    covariances: Float64Array
    #: Upper triangular factors `U`, such that `U @ U.T` is the precision matrix.
    precisions_cholesky: Float64Array

    @classmethod
    def from_covariances(
        cls,
        context: _core.CallContext,
        covariance_type: str,
        weights: Float64Array,
        means: Float64Array,
        covariances: Float64Array,
    ) -> Self:
        if covariance_type in MATRIX_COVARIANCE_TYPES:
            matrices = as_c_contiguous(covariances.reshape(-1, *covariances.shape[-2:]))
            factors = _core.compute_precision_cholesky(context, matrices).reshape(covariances.shape)
        else:
            variance_floor = _RELATIVE_VARIANCE_FLOOR * covariances.mean()
            variances = np.where(covariances > 0, covariances, variance_floor)
            variances = np.where(
                variances > 0, np.maximum(variances, _MIN_VARIANCE), _FALLBACK_VARIANCE
            )
            factors = 1 / np.sqrt(variances)
        return cls(covariance_type, weights, means, covariances, factors)

    @classmethod
    def from_responsibilities(
        cls,
        context: _core.CallContext,
        features: Features,
        responsibilities: Float64Array,
        covariance_type: str,
        reg_covar: float,
    ) -> Self:
        """Run the M-step. `reg_covar` is added to every variance."""
        is_matrix = covariance_type in MATRIX_COVARIANCE_TYPES
        moments = _core.compute_gaussian_moments(
            context, features.matrix, responsibilities, is_matrix
        )
        total_weights = moments.total_weights + _WEIGHT_EPSILON
        if covariance_type == "tied":
            covariances = moments.scatters.sum(axis=0) / total_weights.sum()
        else:
            covariances = (moments.scatters.T / total_weights).T.copy()
        if is_matrix:
            np.einsum("...ii->...i", covariances)[...] += reg_covar
        elif covariance_type == "diag":
            covariances = covariances + reg_covar
        else:
            covariances = covariances.mean(axis=1) + reg_covar
        weights = total_weights / total_weights.sum()
        return cls.from_covariances(context, covariance_type, weights, moments.means, covariances)

    def broadcast_to_components(self, values: Float64Array) -> Float64Array:
        """Expand covariances or their factors to one matrix or diagonal for each component."""
        expanded_type = "full" if self.covariance_type in MATRIX_COVARIANCE_TYPES else "diag"
        shape = get_covariance_shape(expanded_type, *self.means.shape)
        if self.covariance_type == "spherical":
            values = values[:, None]
        return as_c_contiguous(np.broadcast_to(values, shape))

    @cached_property
    def _density_terms(self) -> tuple[Float64Array, Float64Array]:
        """The precision factor of each component, and its weighted log-density at its mean."""
        factors = self.broadcast_to_components(self.precisions_cholesky)
        diagonals = np.einsum("kii->ki", factors) if factors.ndim == 3 else factors
        with np.errstate(divide="ignore"):
            log_normalizers = np.log(diagonals / np.sqrt(2 * np.pi)).sum(axis=1)
            return factors, np.log(self.weights) + log_normalizers

    def compute_log_joint(self, context: _core.CallContext, features: Features) -> Float64Array:
        """Compute `log P(sample, component)`, of shape (n_samples, n_components)."""
        factors, log_constants = self._density_terms
        log_joint = _core.compute_squared_mahalanobis(
            context, features.matrix, as_c_contiguous(self.means), factors
        )
        log_joint *= -0.5
        log_joint += log_constants
        return log_joint

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        n_components, n_features = self.means.shape
        n_triangle_elements = n_features * (n_features + 1) // 2
        n_covariance_parameters = {
            "full": n_components * n_triangle_elements,
            "tied": n_triangle_elements,
            "diag": n_components * n_features,
            "spherical": n_components,
        }[self.covariance_type]
        return n_components * n_features + n_components - 1 + n_covariance_parameters

    def to_state(self) -> StateDict:
        return {
            "kind": self.covariance_type,
            "weights": self.weights,
            "means": self.means,
            "covariances": self.covariances,
            "factors": self.precisions_cholesky,
        }

    @classmethod
    def from_state(cls, state: StateReader, n_features: int) -> Self:
        covariance_type = state.read_value("kind", COVARIANCE_TYPE)
        weights = state.read_array("weights", (None,), np.float64)
        covariance_shape = get_covariance_shape(covariance_type, len(weights), n_features)
        return cls(
            covariance_type=covariance_type,
            weights=weights,
            means=state.read_array("means", (len(weights), n_features), np.float64),
            covariances=state.read_array("covariances", covariance_shape, np.float64),
            precisions_cholesky=state.read_array("factors", covariance_shape, np.float64),
        )


def get_covariance_shape(
    covariance_type: str, n_components: int, n_features: int
) -> tuple[int, ...]:
    return {
        "full": (n_components, n_features, n_features),
        "tied": (n_features, n_features),
        "diag": (n_components, n_features),
        "spherical": (n_components,),
    }[covariance_type]


def compute_responsibilities(log_joint: Float64Array) -> tuple[Float64Array, Float64Array]:
    """Run the E-step. Return the responsibilities and the log-density of each sample.

    The responsibilities overwrite `log_joint`.
    """
    row_maxima = log_joint.max(axis=1, keepdims=True)
    log_joint -= row_maxima
    is_negligible = log_joint < _MIN_LOG_RESPONSIBILITY
    responsibilities = np.exp(log_joint.clip(_MIN_LOG_RESPONSIBILITY, out=log_joint), out=log_joint)
    responsibilities[is_negligible] = 0
    row_sums = responsibilities.sum(axis=1, keepdims=True)
    responsibilities /= row_sums
    return responsibilities, (row_maxima + np.log(row_sums))[:, 0]


def resolve_prior(name: str, value: ArrayLike | None, counts: Float64Array) -> Float64Array:
    """Validate the probabilities in the parameter `name`, or normalize `counts` if it is None."""
    if value is None:
        return counts / counts.sum() if counts.any() else np.full(len(counts), 1 / len(counts))
    prior = np.array(value, np.float64)
    if prior.shape != counts.shape or not (prior >= 0).all() or not np.isclose(prior.sum(), 1):
        raise ValueError(
            f"{name} is {value!r}; it must be {len(counts)} probabilities that sum to 1"
        )
    return prior
