"""Base class of the naive Bayes classifiers for discrete features."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from clfast import _core
from clfast._base import GenerativeClassifier, check_is_fitted, rollback_on_error
from clfast._utils.labels import Labels, encode_labels, restore_classes
from clfast._utils.param_validation import BOOLEAN, NONE, NUMBERS, RealRange, Rule
from clfast._utils.partial_fit import encode_batch, expand_statistics
from clfast._utils.state_reader import StateReader
from clfast._utils.tags import CapabilityTags
from clfast._utils.typing import (
    Float64Array,
    FloatDType,
    IndexArray,
    LabelArray,
    LabelsLike,
    MatrixLike,
    StateDict,
)
from clfast._utils.validation import (
    Features,
    check_features,
    check_sample_weight,
    get_feature_state,
    restore_feature_state,
)

#: The lower bound on `alpha`, unless `force_alpha` is set.
_MIN_ALPHA = 1e-10
#: With `alpha=0` a count can be zero, and `0 * log(0)` would make predictions NaN.
MIN_COUNT = np.finfo(np.float64).tiny


class DiscreteNB(GenerativeClassifier):
    """Accumulates feature counts per class, from which a subclass derives a linear model."""

    _parameter_rules: ClassVar[dict[str, Rule]] = GenerativeClassifier._parameter_rules | {
        "alpha": RealRange(0) | NUMBERS,
        "force_alpha": BOOLEAN,
        "fit_prior": BOOLEAN,
        "class_prior": NONE | NUMBERS,
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "smoothing_parameters": """
            alpha : float or array-like of shape (n_features,), default=1.0
                Pseudo-count for additive smoothing.
            force_alpha : bool, default=True
                If False, `alpha` is raised to at least 1e-10.""",
        "prior_parameters": """
            fit_prior : bool, default=True
                Whether to estimate the class prior from `y`. If False, it is uniform.
            class_prior : array-like of shape (n_classes,), default=None
                Prior probability of each class. It takes precedence over `fit_prior`.""",
        "count_attributes": """
            class_count_ : ndarray of shape (n_classes,)
                Total sample weight of each class.
            class_log_prior_ : ndarray of shape (n_classes,)
                Log prior probability of each class.
            feature_count_ : ndarray of shape (n_classes, n_features)
                Weighted sum of each feature in each class.""",
    }
    alpha: ArrayLike
    force_alpha: bool
    fit_prior: bool
    class_prior: ArrayLike | None
    class_count_: Float64Array
    class_log_prior_: Float64Array
    feature_count_: Float64Array
    feature_log_prob_: Float64Array

    @rollback_on_error
    def fit(self, X: MatrixLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model to the labelled samples.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        features = self._check_features(X, self._create_context(), reset=True)
        labels = encode_labels(y, features.n_rows).require_two_classes()
        class_count, feature_count = self._compute_counts(features, labels, sample_weight)
        self._set_fitted_attributes(labels.classes, class_count, feature_count)
        return self

    @rollback_on_error
    def partial_fit(
        self,
        X: MatrixLike,
        y: LabelsLike,
        classes: LabelsLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Update the counts with a batch of samples.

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
        fitted_classes = getattr(self, "classes_", None)
        features = self._check_features(X, self._create_context(), reset=fitted_classes is None)
        labels, weights = encode_batch(y, features.n_rows, classes, fitted_classes, sample_weight)
        class_count, feature_count = self._compute_counts(features, labels, weights)
        if fitted_classes is not None:
            class_count += expand_statistics(self.class_count_, fitted_classes, labels.classes)
            feature_count += expand_statistics(self.feature_count_, fitted_classes, labels.classes)
        self._set_fitted_attributes(labels.classes, class_count, feature_count)
        return self

    def _fit_from_source(
        self,
        source: DiscreteNB,
        source_class_indices: IndexArray,
        features: Features,
        labels: Labels,
        target_weight: float,
    ) -> None:
        """Fit to the counts of `source` plus those of `features`, weighted by `target_weight`."""
        weights = np.full(features.n_rows, float(target_weight))
        class_count, feature_count = self._compute_counts(features, labels, weights)
        class_count[source_class_indices] += source.class_count_
        feature_count[source_class_indices] += source.feature_count_
        self._set_fitted_attributes(labels.classes, class_count, feature_count)

    def _check_features(
        self, X: MatrixLike, context: _core.CallContext, *, reset: bool
    ) -> Features:
        return check_features(self, X, context, reset=reset)

    def _compute_counts(
        self, features: Features, labels: Labels, sample_weight: ArrayLike | None
    ) -> tuple[Float64Array, Float64Array]:
        """Return the class counts and the feature counts of the labelled samples."""
        weights = check_sample_weight(sample_weight, features.n_rows)
        if not labels.labelled_mask.all():
            weights = np.where(labels.labelled_mask, 1.0 if weights is None else weights, 0.0)
        codes = labels.codes.clip(0).astype(np.uint32)
        n_classes = len(labels.classes)
        with self._open_progress_context(type(self).__name__) as context:
            feature_count = _core.count_features(
                context, features.matrix, codes, n_classes, weights
            )
        return np.bincount(codes, weights, n_classes).astype(np.float64), feature_count

    def _set_fitted_attributes(
        self, classes: LabelArray, class_count: Float64Array, feature_count: Float64Array
    ) -> None:
        log_prior = self._compute_log_prior(class_count)
        alpha = self._resolve_alpha(feature_count.shape[1])
        with np.errstate(over="ignore"):
            total_count = feature_count.sum() + class_count.sum() + 2 * alpha.sum()
        if not np.isfinite(total_count):
            raise ValueError(
                "X, sample_weight or alpha is so large that counts overflow: their sum is "
                f"{total_count}; scale them"
            )
        self.class_count_ = class_count
        self.feature_count_ = feature_count
        # Column-major, because prediction reads all classes of one feature together.
        self.feature_log_prob_ = np.asfortranarray(self._fit_feature_log_prob(feature_count, alpha))
        self.classes_ = classes
        self.class_log_prior_ = log_prior

    def _resolve_alpha(self, n_features: int) -> Float64Array:
        alpha = np.asarray(self.alpha, np.float64)
        if alpha.shape not in ((), (n_features,)):
            raise ValueError(
                f"alpha has the shape {alpha.shape}; it must be a scalar or have the shape "
                f"({n_features},)"
            )
        if not (alpha >= 0).all():
            raise ValueError(f"alpha contains {alpha.min()}; each value must be >= 0")
        return alpha if self.force_alpha else np.maximum(alpha, _MIN_ALPHA)

    def _compute_log_prior(self, class_count: Float64Array) -> Float64Array:
        n_classes = len(class_count)
        if self.class_prior is not None:
            prior = np.asarray(self.class_prior, np.float64)
            is_valid = np.isfinite(prior).all() and (prior >= 0).all() and prior.any()
            if prior.shape != class_count.shape or not is_valid:
                raise ValueError(
                    f"class_prior is {self.class_prior!r}; it must contain a probability for each "
                    f"of the {n_classes} classes"
                )
        elif self.fit_prior and class_count.any():
            prior = class_count / class_count.sum()
        else:
            prior = np.full(n_classes, 1 / n_classes)
        with np.errstate(divide="ignore"):
            return np.log(prior)

    def _fit_feature_log_prob(
        self, feature_count: Float64Array, alpha: Float64Array
    ) -> Float64Array:
        """Return `feature_log_prob_`, and set any other attribute that prediction needs."""
        raise NotImplementedError

    def _get_weights(self) -> Float64Array:
        """Return the weights of the linear model, of shape (n_features, n_classes)."""
        return self.feature_log_prob_.T

    def _get_bias(self) -> Float64Array | float:
        raise NotImplementedError

    def _compute_scores(self, X: MatrixLike) -> tuple[Float64Array, FloatDType]:
        check_is_fitted(self, "classes_")
        context = self._create_context()
        features = self._check_features(X, context, reset=False)
        return features.matmul(self._get_weights(), self._get_bias(), context), features.dtype

    def _get_fitted_state(self) -> StateDict:
        return get_feature_state(self) | {
            "classes": self.classes_,
            "class_count": self.class_count_,
            "class_log_prior": self.class_log_prior_,
            "feature_count": self.feature_count_,
            "weights": self.feature_log_prob_.T,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        self.classes_ = restore_classes(state)
        n_classes = len(self.classes_)
        n_features = restore_feature_state(self, state)
        self.class_count_ = state.read_array("class_count", (n_classes,), np.float64)
        self.class_log_prior_ = state.read_array(
            "class_log_prior", (n_classes,), np.float64, finite=False
        )
        self.feature_count_ = state.read_array("feature_count", (n_classes, n_features), np.float64)
        self.feature_log_prob_ = state.read_array("weights", (n_features, n_classes), np.float64).T

    def __sklearn_tags__(self) -> CapabilityTags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True
        return tags
