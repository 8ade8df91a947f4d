"""Base class of the meta-estimators that delegate prediction to the fitted `estimator_`."""

from collections.abc import Callable, Mapping
from typing import ClassVar

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from clfast._base import Estimator, check_is_fitted, compute_accuracy
from clfast._meta.subestimators import get_final_step
from clfast._utils.param_validation import RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.tags import CapabilityTags
from clfast._utils.typing import (
    FloatArray,
    InputLike,
    LabelArray,
    LabelsLike,
    MarkersLike,
    StateDict,
)

TARGET_WEIGHT = RealRange(1e-6, 1e6)
_FITTED_ESTIMATOR = Rule(
    "a fitted estimator",
    lambda value: (
        isinstance(get_final_step(value), Estimator)
        and get_final_step(value).__sklearn_is_fitted__()
    ),
)


def _create_method_check(name: str) -> Callable[[DelegatingEstimator], bool]:
    """Return a predicate for `available_if` that tests whether the sub-estimator has a method."""
    return lambda self: hasattr(getattr(self, "estimator_", self._get_base_estimator()), name)


class DelegatingEstimator(Estimator):
    """Meta-estimator whose `fit` sets `estimator_`, to which all predictions are delegated."""

    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "X": """
            X : {array-like, sparse matrix} of shape (n_samples, n_features) or iterable of str
                Samples of the target task, in the form that the wrapped estimator accepts.""",
    }
    estimator_: BaseEstimator

    def _get_base_estimator(self) -> BaseEstimator:
        """Return an estimator of the type that `estimator_` has after `fit`."""
        raise NotImplementedError

    def predict(self, X: InputLike) -> LabelArray:
        """Predict with `estimator_`.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            Predicted class labels or target values.
        """
        return self._get_fitted_estimator().predict(X)

    @available_if(_create_method_check("predict_proba"))
    def predict_proba(self, X: InputLike) -> FloatArray:
        """Predict the class probabilities with `estimator_`.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(probabilities)s
        """
        return self._get_fitted_estimator().predict_proba(X)

    @available_if(_create_method_check("predict_log_proba"))
    def predict_log_proba(self, X: InputLike) -> FloatArray:
        """Predict the logarithm of the class probabilities with `estimator_`.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(log_probabilities)s
        """
        return self._get_fitted_estimator().predict_log_proba(X)

    @available_if(_create_method_check("decision_function"))
    def decision_function(self, X: InputLike) -> FloatArray:
        """Compute the decision function of `estimator_`.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            Result of `estimator_.decision_function`.
        """
        return self._get_fitted_estimator().decision_function(X)

    def score(self, X: InputLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute a classifier's accuracy on the labelled samples, or a regressor's `score`.

        Parameters
        ----------
        %(X)s
        y : array-like of shape (n_samples,)
            Class labels or target values.
        %(sample_weight)s

        Returns
        -------
        score : float
            The accuracy, or for a regressor the result of `estimator_.score`.
        """
        if not is_classifier(self):
            return self._get_fitted_estimator().score(X, y, sample_weight=sample_weight)
        return compute_accuracy(y, self.predict(X), sample_weight, self._get_unlabelled_marker())

    @property
    def classes_(self) -> LabelArray:
        """The class labels of `estimator_`."""
        return self.estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        """The number of features of `estimator_`."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> LabelArray:
        """The feature names of `estimator_`."""
        return self.estimator_.feature_names_in_

    def _get_unlabelled_marker(self) -> MarkersLike:
        return getattr(get_final_step(self._get_base_estimator()), "unlabelled", None)

    def _get_fitted_estimator(self) -> BaseEstimator:
        check_is_fitted(self)
        return self.estimator_

    def _get_fitted_state(self) -> StateDict:
        return {"model": self.estimator_}

    def _set_fitted_state(self, state: StateReader) -> None:
        self.estimator_ = state.read_value("model", _FITTED_ESTIMATOR)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> CapabilityTags:
        base_estimator = self._get_base_estimator()
        has_tags = hasattr(base_estimator, "__sklearn_tags__")
        tags = get_tags(base_estimator) if has_tags else super().__sklearn_tags__()
        # The capabilities of `base_estimator` describe its `fit`, not that of this estimator.
        return CapabilityTags.from_tags(tags)
