"""Linear classification by stochastic gradient descent."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.metaestimators import available_if

from clfast._base import rollback_on_error
from clfast._utils.arrays import cast_result
from clfast._utils.labels import CLASS_WEIGHT, Labels, compute_class_weights, encode_labels
from clfast._utils.param_validation import OneOf, Rule
from clfast._utils.partial_fit import encode_batch, expand_outputs, unlabel_zero_weight_rows
from clfast._utils.softmax import softmax
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    ClassWeightLike,
    Float64Array,
    FloatArray,
    LabelArray,
    LabelsLike,
    MatrixLike,
    RandomStateLike,
)
from clfast._utils.validation import Features, check_features, check_sample_weight
from clfast.linear_model._base import LinearClassifier
from clfast.linear_model._sgd import REGRESSION_LOSSES, BaseSGD, Batch

_CLASSIFICATION_LOSSES = ("hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron")


def _has_probabilities(model: SGDClassifier) -> bool:
    if model.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(
            f"loss is {model.loss!r}; probability estimates need 'log_loss' or 'modified_huber'"
        )
    return True


class SGDClassifier(BaseSGD, LinearClassifier):
    """One-vs-rest linear classifier trained by stochastic gradient descent.

    Unlabelled samples are skipped.

    Parameters
    ----------
    loss : str, default="hinge"
        "hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron" or a loss of
        `SGDRegressor`. Only "log_loss" and "modified_huber" support `predict_proba`.
    %(penalty)s
    %(alpha)s
    %(l1_ratio)s
    %(fit_intercept)s
    %(max_iter)s
    %(tol)s
    %(shuffle)s
    %(verbose)s
    %(epsilon)s
    %(n_jobs)s
    %(random_state)s
    learning_rate : str, default="optimal"
        %(learning_rate_schedules)s
    %(eta0)s
    power_t : float, default=0.5
        Exponent of `learning_rate="invscaling"`.
    %(early_stopping)s
    %(validation_fraction)s
    %(n_iter_no_change)s
    %(class_weight)s
    %(warm_start)s
    %(average)s
    %(solver)s
    %(clip_norm)s

    Attributes
    ----------
    %(classes_)s
    %(coef_)s
    %(intercept_)s
    %(n_iter_)s
    %(t_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.linear_model import SGDClassifier
    >>> model = SGDClassifier(random_state=0).fit([[-2], [-1], [1], [2]], [0, 0, 1, 1])
    >>> model.predict([[-3], [3]])
    array([0, 1])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = BaseSGD._parameter_rules | {
        "loss": OneOf(*_CLASSIFICATION_LOSSES, *REGRESSION_LOSSES),
        "class_weight": CLASS_WEIGHT,
    }
    _passive_aggressive_loss = "hinge"

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 0.001,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: ClassWeightLike = None,
        warm_start: bool = False,
        average: bool | int = False,
        solver: str = "sgd",
        clip_norm: float | None = None,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.average = average
        self.solver = solver
        self.clip_norm = clip_norm

    @rollback_on_error
    def fit(
        self,
        X: MatrixLike,
        y: LabelsLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit the model to the labelled samples that have a positive weight.

        Parameters
        ----------
        %(X)s
        %(y)s
        coef_init : array-like of shape (1, n_features) or (n_classes, n_features), default=None
            Initial weights.
        intercept_init : array-like of shape (1,) or (n_classes,), default=None
            Initial intercepts.
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        features = check_features(self, X, self._create_context(), reset=True)
        labels = encode_labels(y, features.n_rows).require_two_classes()
        weights = check_sample_weight(sample_weight, features.n_rows)
        weighted_labels = unlabel_zero_weight_rows(labels, weights)
        if not weighted_labels.labelled_mask.any():
            raise ValueError("sample_weight is zero for every labelled row; one must be positive")
        # An ensemble passes a bootstrap sample as weights, and it may contain only one class.
        is_single_class = len(weighted_labels.classes) == 1
        labels = (
            weighted_labels.map_to_classes(labels.classes) if is_single_class else weighted_labels
        )
        self._fit(self._build_batch(features, labels, weights), coef_init, intercept_init)
        self.classes_ = labels.classes
        return self

    @rollback_on_error
    def partial_fit(
        self,
        X: MatrixLike,
        y: LabelsLike,
        classes: LabelsLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch on a batch.

        A class that first occurs in a later batch is added. Samples with zero weight are skipped.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(classes)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        self._check_partial_fit_parameters()
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, since the class "
                "frequencies of a batch may differ from those of the full dataset; pass a dict"
            )
        fitted_classes = getattr(self, "classes_", None)
        features = check_features(self, X, self._create_context(), reset=fitted_classes is None)
        labels, weights = encode_batch(y, features.n_rows, classes, fitted_classes, sample_weight)
        has_new_class = fitted_classes is not None and len(labels.classes) > len(fitted_classes)
        if has_new_class and hasattr(self, "coef_"):
            self._add_classes(labels.classes)
        if labels.labelled_mask.any():
            self._partial_fit(self._build_batch(features, labels, weights))
        self.classes_ = labels.classes
        return self

    @available_if(_has_probabilities)
    def predict_proba(self, X: MatrixLike) -> FloatArray:
        """Predict the one-vs-rest class probabilities of each sample, normalized to sum to 1.

        Available only for `loss="log_loss"` and `loss="modified_huber"`.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(probabilities)s
        """
        scores, dtype = self._compute_scores(X)
        if scores.shape[1] == 1:
            scores = np.hstack([-scores, scores])
        # Normalizing in log space preserves the ranking when all probabilities would underflow.
        if self.loss == "log_loss":
            unnormalized_log_probabilities = -np.logaddexp(0, -scores)
        else:
            with np.errstate(divide="ignore"):
                unnormalized_log_probabilities = np.log1p(scores.clip(-1, 1))
        return cast_result(softmax(unnormalized_log_probabilities), dtype)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: MatrixLike) -> FloatArray:
        """Compute the logarithm of `predict_proba`.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(log_probabilities)s
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _add_classes(self, classes: LabelArray) -> None:
        """Expand the weights and the optimizer state to `classes`, a superset of `classes_`."""

        def expand_array[Float: np.floating](
            array: NDArray[Float], negative_class_sign: float = -1.0
        ) -> NDArray[Float]:
            return expand_outputs(array, self.classes_, classes, (negative_class_sign, 1.0))

        weights, intercepts = self._get_coefficients()
        self._set_coefficients((expand_array(weights), expand_array(intercepts)))
        if self._last_iterate:
            last_weights, last_intercepts = self._last_iterate
            self._last_iterate = expand_array(last_weights), expand_array(last_intercepts)
        if state := self._optimizer_state:
            self._optimizer_state = state._replace(
                first_moments=expand_array(state.first_moments),
                second_moments=expand_array(state.second_moments, negative_class_sign=1.0),
            )

    def _build_batch(
        self, features: Features, labels: Labels, sample_weights: Float64Array | None
    ) -> Batch:
        return Batch(
            features.select_rows(labels.labelled_mask, self._create_context()),
            {
                "labels": labels.labelled_codes,
                "class_weights": compute_class_weights(self.class_weight, labels),
            },
            None if sample_weights is None else sample_weights[labels.labelled_mask],
        )

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        self._restore_training_state(state)
