"""Base class of trees, rule lists and ensembles: mixed-type input and declared classes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clfast import _core
from clfast._base import Classifier, check_is_fitted
from clfast._utils.categorical import Schema
from clfast._utils.labels import Labels, encode_labels, get_declared_classes, restore_classes
from clfast._utils.param_validation import InstanceOf, ListOf, OneOf
from clfast._utils.state_reader import StateReader
from clfast._utils.tags import CapabilityTags
from clfast._utils.typing import (
    BoolArray,
    Float64Array,
    FloatArray,
    FloatDType,
    Indexable,
    InputLike,
    LabelArray,
    LabelsLike,
    StateDict,
)
from clfast._utils.validation import (
    Features,
    check_feature_metadata,
    check_sample_weight,
    get_feature_state,
    restore_feature_state,
)

#: Probabilities that differ by at most this are tied. The kernels use the same tolerance.
_TIE_TOLERANCE = 1e-6
#: Sample weights below 1 with a sum below this are interpreted as fractions instead of counts.
_MIN_TOTAL_COUNT = 2
_COLUMN_TYPES = ListOf(InstanceOf(list, "a list") | OneOf("date", "duration", None), min_length=0)


@dataclass(frozen=True)
class TrainingTargets:
    """The class codes and weights of the samples that have a label and a positive weight."""

    #: Selects those samples from the input.
    mask: BoolArray
    #: Class indices in declaration order.
    codes: NDArray[np.uint32]
    n_classes: int
    weights: Float64Array

    def to_weighted_labels(self) -> _core.WeightedLabels:
        return {"labels": self.codes, "n_classes": self.n_classes, "weights": self.weights}

    def rescale_fractional_weights(self) -> TrainingTargets:
        """Scale weights that are fractions to a mean of 1. As counts they would allow no split."""
        mean_weight = self.weights.mean() if self.weights.max() < 1 else np.inf
        is_fractional = mean_weight * len(self.weights) < _MIN_TOTAL_COUNT
        return replace(self, weights=self.weights / mean_weight) if is_fractional else self


class TabularClassifier(Classifier):
    """Classifier of tables with categorical features and missing values.

    The kernels index the classes in declaration order, since the lowest index wins a tie.
    `classes_` is nevertheless sorted, as scikit-learn's metrics assume.
    """

    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "X": """
            X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
                Input samples. String, boolean and categorical columns are categorical features.
                NaN and None are missing values.""",
        "y": """
            y : array-like of shape (n_samples,)
                Class labels. Samples with the label None, NaN or "" are ignored. A categorical `y`
                declares the classes, and a tie is resolved in favor of the earliest category.""",
        "sample_weight": """
            sample_weight : array-like of shape (n_samples,), default=None
                Non-negative weight of each sample, interpreted as a count. Weights below 1 that
                sum to less than 2 are scaled to a mean of 1. None means weights of 1.""",
        "classes_": """
            classes_ : ndarray of shape (n_classes,)
                Class labels, in sorted order. They include the categories of a categorical `y`
                that have no samples.""",
        "feature_names": """
            feature_names : sequence of str, default=None
                Name of each feature. None uses `feature_names_in_` if it is defined, and otherwise
                "x0", "x1" and so on.""",
    }
    #: Whether `classes_` includes the declared classes that have no samples.
    _includes_empty_classes: ClassVar[bool] = True
    #: Sets the tag `encoded_table` for the class that defines it. It does not apply to subclasses,
    #: which may override `fit` and expect the original data frame.
    _accepts_encoded_table: ClassVar[bool] = False
    _schema: Schema
    #: The index into `classes_` of each class, in declaration order.
    _class_indices: NDArray[np.intp]

    def predict(self, X: InputLike) -> LabelArray:
        """Predict the most probable class of each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(y_pred)s
        """
        probabilities, _ = self._compute_probabilities(X)
        return self.classes_[self._class_indices[argmax_with_tolerance(probabilities)]]

    def predict_proba(self, X: InputLike) -> FloatArray:
        """Predict the class probabilities of each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(probabilities)s
        """
        probabilities, dtype = self._compute_probabilities(X)
        return self._sort_class_columns(probabilities).astype(dtype, copy=False)

    def predict_log_proba(self, X: InputLike) -> FloatArray:
        """Predict the logarithm of the class probabilities of each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(log_probabilities)s
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _compute_probabilities(self, X: InputLike) -> tuple[Float64Array, FloatDType]:
        """Return the probabilities in declaration order, and the dtype for public results."""
        raise NotImplementedError

    @property
    def _declared_classes(self) -> LabelArray:
        """The labels of `classes_` in declaration order."""
        return self.classes_[self._class_indices]

    def _sort_class_columns(self, probabilities: Float64Array) -> Float64Array:
        """Permute the columns from declaration order to the order of `classes_`."""
        return probabilities.take(self._class_indices.argsort(), axis=1)

    def _fit_encode_features(self, X: InputLike, context: _core.CallContext) -> Features:
        """Infer the schema and the feature metadata from `X`, and encode it."""
        self._schema = Schema.from_data(X)
        features = self._schema.encode(X, context)
        check_feature_metadata(self, X, features, reset=True)
        return features

    def _encode_features(self, X: InputLike, context: _core.CallContext) -> Features:
        check_is_fitted(self)
        if hasattr(X, "columns"):
            # Check the names first, or reordered columns would be reported as invalid values.
            check_feature_metadata(self, X, cast("Indexable", X), reset=False)
            return self._schema.encode(X, context)
        features = self._schema.encode(X, context)
        check_feature_metadata(self, X, features, reset=False)
        return features

    def _fit_encode_targets(
        self, y: LabelsLike, n_samples: int, sample_weight: ArrayLike | None
    ) -> TrainingTargets:
        """Set `classes_` and `_class_indices` from `y`, and select the training samples."""
        labels = encode_labels(y, n_samples)
        declared_classes = get_declared_classes(y)
        self._class_indices = np.arange(len(labels.classes))
        if declared_classes is not None and labels.labelled_mask.any():
            if not self._includes_empty_classes and len(labels.classes) > 1:
                declared_classes = declared_classes[np.isin(declared_classes, labels.classes)]
            declared_labels = encode_labels(declared_classes, None)
            labels = labels.map_to_classes(declared_labels.classes)
            self._class_indices = declared_labels.codes.astype(np.intp)
        self.classes_ = labels.require_two_classes().classes
        weights = check_sample_weight(sample_weight, n_samples)
        weights = self._apply_class_weights(
            labels, np.ones(n_samples) if weights is None else weights
        )
        mask = labels.labelled_mask & (weights > 0)
        if not mask.any():
            raise ValueError(
                f"all {labels.labelled_mask.sum()} labelled samples have a weight of zero; "
                "sample_weight must be positive for at least one"
            )
        codes = self._class_indices.argsort()[labels.codes[mask]].astype(np.uint32)
        return TrainingTargets(mask, codes, len(self.classes_), weights[mask])

    def _apply_class_weights(self, labels: Labels, weights: Float64Array) -> Float64Array:
        return weights

    def _copy_metadata_to(self, estimator: TabularClassifier) -> None:
        """Copy the fitted attributes that describe the features and classes."""
        for name in (
            "classes_",
            "n_features_in_",
            "feature_names_in_",
            "_schema",
            "_class_indices",
        ):
            if hasattr(self, name):
                setattr(estimator, name, getattr(self, name))

    def _get_fitted_state(self) -> StateDict:
        feature_state = get_feature_state(self) if hasattr(self, "n_features_in_") else {}
        return feature_state | {
            "classes": self.classes_,
            "places": self._class_indices.astype(np.int64),
            "kinds": self._schema.column_types,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        self.classes_ = restore_classes(state)
        n_classes = len(self.classes_)
        self._class_indices = state.read_array("places", (n_classes,), np.int64).astype(np.intp)
        self._schema = Schema(state.read_value("kinds", _COLUMN_TYPES))
        n_features = restore_feature_state(self, state) if "n_features" in state else 0
        if sorted(self._class_indices) != list(range(n_classes)):
            raise ValueError(
                f"the class indices ('places') are {self._class_indices}; they must be a "
                f"permutation of range({n_classes})"
            )
        n_column_types = len(self._schema.column_types)
        if n_column_types not in (0, n_features):
            raise ValueError(
                f"the column types ('kinds') have length {n_column_types}; it must be 0 or "
                f"n_features={n_features}"
            )

    def __sklearn_tags__(self) -> CapabilityTags:
        tags = super().__sklearn_tags__()
        tags.declared_classes = True
        tags.encoded_table = vars(type(self)).get("_accepts_encoded_table", False)
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags


def argmax_with_tolerance(scores: Float64Array) -> NDArray[np.intp]:
    """Return the lowest column index in each row whose score is tied with the maximum."""
    return (scores >= scores.max(axis=1, keepdims=True) - _TIE_TOLERANCE).argmax(axis=1)
