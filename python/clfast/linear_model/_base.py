"""Base classes of linear models: coefficients, scores and fitted state."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from clfast._base import Classifier, Estimator, check_is_fitted
from clfast._utils.arrays import FLOAT_DTYPES, as_c_contiguous, cast_result
from clfast._utils.labels import count_outputs, restore_classes
from clfast._utils.softmax import predict_class_indices
from clfast._utils.sparse_interface import get_csr_class
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    Float64Array,
    FloatArray,
    FloatDType,
    LabelArray,
    MatrixLike,
    StateDict,
)
from clfast._utils.validation import check_features, get_feature_state, restore_feature_state

#: Weights of shape (n_features, n_outputs) and intercepts of shape (n_outputs,).
type Coefficients = tuple[FloatArray, Float64Array]


class LinearModel(Estimator):
    """Base class of models whose scores are `X @ coef_.T + intercept_`."""

    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "fit_intercept": """
            fit_intercept : bool, default=True
                Whether to fit an intercept.""",
        "warm_start": """
            warm_start : bool, default=False
                Whether `fit` starts from the coefficients of the previous fit.""",
        "random_state_ignored": """
            random_state : int, RandomState instance or None, default=None
                Ignored, since the solver is deterministic.""",
    }
    # The types depend on the number of targets and on `sparsify`.
    coef_: Any
    intercept_: Any

    def _set_coefficients(self, coefficients: Coefficients) -> None:
        """Set `coef_` and `intercept_`, in the shapes that scikit-learn uses for this estimator."""
        raise NotImplementedError

    def _get_coefficients(self) -> Coefficients:
        coef = self.coef_.toarray() if hasattr(self.coef_, "toarray") else self.coef_
        weights = np.array(coef, copy=None, ndmin=2).T
        intercepts = np.empty(weights.shape[1])
        intercepts[:] = self.intercept_
        return weights, intercepts

    def _compute_scores(self, X: MatrixLike) -> tuple[Float64Array, FloatDType]:
        """Return the scores, of shape (n_samples, n_outputs), and the dtype for public results."""
        check_is_fitted(self, "coef_")
        context = self._create_context()
        features = check_features(self, X, context, reset=False)
        weights, intercepts = self._get_coefficients()
        dtype = np.promote_types(features.dtype, weights.dtype)
        return features.matmul(weights, intercepts, context), dtype

    def _get_fitted_state(self) -> StateDict:
        weights, intercepts = self._get_coefficients()
        return get_feature_state(self) | {"weights": weights, "intercepts": intercepts}

    def _read_coefficients(
        self, state: StateReader, n_outputs: int | None, key_prefix: str = ""
    ) -> Coefficients:
        """Restore `n_features_in_` and `feature_names_in_`, and return the stored coefficients."""
        n_features = restore_feature_state(self, state)
        weights = state.read_array(f"{key_prefix}weights", (n_features, n_outputs), *FLOAT_DTYPES)
        return weights, state.read_array(f"{key_prefix}intercepts", weights.shape[1:], np.float64)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class SparsifiableLinearModel(LinearModel):
    """Linear model whose `coef_` can be stored as a sparse matrix."""

    def sparsify(self) -> Self:
        """Convert `coef_` to a CSR matrix, which saves memory after an L1-penalized fit.

        Returns
        -------
        %(self)s
        """
        check_is_fitted(self, "coef_")
        weights, _ = self._get_coefficients()
        self.coef_ = get_csr_class()(weights.T)
        return self

    def densify(self) -> Self:
        """Convert `coef_` to a dense array, which reverses `sparsify`.

        Returns
        -------
        %(self)s
        """
        check_is_fitted(self, "coef_")
        self._set_coefficients(self._get_coefficients())
        return self


class LinearClassifier(Classifier, SparsifiableLinearModel):
    """Base class of linear classifiers. A binary classifier has one output."""

    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "coef_": """
            coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
                Feature weights. With two classes, the single row is for `classes_[1]`.""",
        "intercept_": """
            intercept_ : ndarray of shape (1,) or (n_classes,)
                Intercept of each row of `coef_`.""",
    }

    def decision_function(self, X: MatrixLike) -> FloatArray:
        """Compute the class scores of each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            `X @ coef_.T + intercept_`. With two classes, only the score of `classes_[1]`.
        """
        scores, dtype = self._compute_scores(X)
        return cast_result(scores[:, 0] if scores.shape[1] == 1 else scores, dtype)

    def predict(self, X: MatrixLike) -> LabelArray:
        """Predict the class with the highest score for each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(y_pred)s
        """
        scores, _ = self._compute_scores(X)
        return self.classes_[predict_class_indices(scores)]

    def _set_coefficients(self, coefficients: Coefficients) -> None:
        weights, intercepts = coefficients
        self.coef_ = weights.T
        self.intercept_ = intercepts.astype(weights.dtype)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _get_fitted_state(self) -> StateDict:
        return LinearModel._get_fitted_state(self) | {"classes": self.classes_}

    def _set_fitted_state(self, state: StateReader) -> None:
        self.classes_ = restore_classes(state)
        self._set_coefficients(self._read_coefficients(state, count_outputs(len(self.classes_))))


def cast_coefficients(coefficients: Coefficients, dtype: FloatDType) -> Coefficients:
    """Return C-contiguous weights of `dtype` and float64 intercepts, as the kernels require."""
    weights, intercepts = coefficients
    return as_c_contiguous(weights, dtype), as_c_contiguous(intercepts, np.float64)
