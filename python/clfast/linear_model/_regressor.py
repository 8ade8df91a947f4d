"""Base class of the least-squares models: validation of targets, and shapes of the results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from clfast import _core
from clfast._utils.arrays import as_c_contiguous, cast_result
from clfast._utils.param_validation import BOOLEAN, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float64Array, FloatArray, IndexArray, MatrixLike, StateDict
from clfast._utils.validation import (
    Features,
    check_features,
    check_multioutput_targets,
    check_sample_weight,
)
from clfast.linear_model._base import Coefficients, LinearModel


@dataclass(frozen=True)
class RegressionProblem:
    """Validated training data. `targets` has the shape (n_samples, n_targets)."""

    features: Features
    targets: Float64Array
    sample_weights: Float64Array
    fit_intercept: bool

    @property
    def n_targets(self) -> int:
        return self.targets.shape[1]

    def select_targets(self, columns: slice | IndexArray = slice(None)) -> _core.RegressionTargets:
        return {
            "y": as_c_contiguous(self.targets[:, columns]),
            "sample_weights": self.sample_weights,
            "fit_intercept": self.fit_intercept,
        }


class LinearRegressor(MultiOutputMixin, RegressorMixin, LinearModel):
    """Base class of least-squares models with one or more targets."""

    _parameter_rules: ClassVar[dict[str, Rule]] = LinearModel._parameter_rules | {
        "fit_intercept": BOOLEAN
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "copy_X": """
            copy_X : bool, default=True
                Ignored, since `X` is never modified.""",
        "positive": """
            positive : bool, default=False
                Whether to constrain the weights to be non-negative.""",
        "y_multioutput": """
            y : array-like of shape (n_samples,) or (n_samples, n_targets)
                Target values.""",
        "coef_": """
            coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
                Feature weights.""",
        "intercept_": """
            intercept_ : float or ndarray of shape (n_targets,)
                Intercept, which is 0 if `fit_intercept=False`.""",
    }
    #: Whether a `y` of shape (n_samples, 1) gives a 2-D `coef_`. In scikit-learn this depends on
    #: the estimator.
    _preserves_target_axis = False
    _is_y_1d: bool

    def predict(self, X: MatrixLike) -> FloatArray:
        """Predict the target values of each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        y_pred : ndarray of shape (n_samples,) or (n_samples, n_targets)
            Predicted target values.
        """
        scores, dtype = self._compute_scores(X)
        return cast_result(scores[:, 0] if self.coef_.ndim == 1 else scores, dtype)

    def _check_fit_inputs(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> RegressionProblem:
        self._check_parameters()
        features = check_features(self, X, self._create_context(), reset=True)
        n_samples = features.n_rows
        targets = check_multioutput_targets(y, n_samples)
        self._is_y_1d = targets.ndim == 1
        sample_weights = check_sample_weight(sample_weight, n_samples)
        if sample_weights is None:
            sample_weights = np.ones(n_samples)
        return RegressionProblem(
            features, targets.reshape(n_samples, -1), sample_weights, bool(self.fit_intercept)
        )

    def _set_coefficients(self, coefficients: Coefficients) -> None:
        weights, intercepts = coefficients
        is_coef_1d = self._is_y_1d or (weights.shape[1] == 1 and not self._preserves_target_axis)
        self.coef_ = weights[:, 0] if is_coef_1d else weights.T
        self.intercept_ = intercepts.astype(weights.dtype)[0 if self._is_y_1d else slice(None)]

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {"is_flat": self._is_y_1d}

    def _set_fitted_state(self, state: StateReader) -> None:
        self._is_y_1d = state.read_value("is_flat", BOOLEAN)
        self._set_coefficients(self._read_coefficients(state, 1 if self._is_y_1d else None))


def stack_coefficients(fits: Sequence[_core.LinearFit]) -> Coefficients:
    """Concatenate the coefficients of `fits` along the target axis."""
    if len(fits) == 1:
        return fits[0].weights, fits[0].intercepts
    return np.hstack([fit.weights for fit in fits]), np.hstack([fit.intercepts for fit in fits])
