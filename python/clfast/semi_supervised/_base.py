"""Base classes of the semi-supervised classifiers: the `unlabelled` marker and `transduction_`."""

from collections.abc import Mapping
from numbers import Integral
from typing import ClassVar

import numpy as np

from clfast._base import Classifier
from clfast._utils.arrays import cast_result
from clfast._utils.labels import Labels, check_markers, encode_labels, restore_classes
from clfast._utils.param_validation import NONE, InstanceOf, IntegerRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.tags import CapabilityTags
from clfast._utils.typing import (
    Float64Array,
    FloatArray,
    FloatDType,
    IndexArray,
    InputLike,
    LabelArray,
    LabelsLike,
    StateDict,
)


class SemiSupervisedClassifier(Classifier):
    """Classifier that also learns from unlabelled samples, and predicts their labels in `fit`."""

    _parameter_rules: ClassVar[dict[str, Rule]] = Classifier._parameter_rules | {
        "unlabelled": NONE | InstanceOf(str | Integral, "a label")
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "unlabelled": """
            unlabelled : str, int or None, default=-1
                Value in `y` that marks an unlabelled sample, in addition to None, NaN and "".""",
        "y": """
            y : array-like of shape (n_samples,)
                Class labels. None, NaN, "" and `unlabelled` mark unlabelled samples.""",
        "transduction_": """
            transduction_ : ndarray of shape (n_samples,)
                Label of each training sample: its value in `y`, or the predicted label if it is
                unlabelled.""",
    }
    unlabelled: str | int | None
    transduction_: LabelArray

    def _fit_classes(self, y: LabelsLike, n_samples: int) -> Labels:
        """Set `classes_`, and return the encoded labels."""
        labels = encode_labels(y, n_samples, self.unlabelled).require_two_classes()
        self._set_classes(labels.classes)
        if self.unlabelled == -1:
            # -1 is the default, so it does not confirm that "NA" or "nan" is a class.
            check_markers(labels)
        return labels

    def _set_classes(self, classes: LabelArray) -> None:
        marker = self.unlabelled
        if isinstance(marker, Integral) and str(marker) in classes.tolist():
            raise ValueError(
                f"y contains the string '{marker}', to which NumPy converts {marker} in an array "
                f"of strings; pass unlabelled='{marker}' if it marks unlabelled samples, or "
                "unlabelled=None if it is a class"
            )
        self.classes_ = classes

    def _set_transduction(self, labels: Labels, predicted_codes: IndexArray) -> None:
        codes = np.where(labels.labelled_mask, labels.codes, predicted_codes)
        self.transduction_ = self.classes_[codes]

    def _get_label_state(self) -> StateDict:
        """Return `classes_` and `transduction_` for a model file."""
        if not hasattr(self, "transduction_"):
            # A distributed fit does not gather `transduction_` if there are too many samples.
            return {"classes": self.classes_, "n_rows": 0}
        codes = encode_labels(self.transduction_, None).map_to_classes(self.classes_).codes
        return {"classes": self.classes_, "transduction": codes, "n_rows": len(codes)}

    def _restore_label_state(self, state: StateReader) -> None:
        self.classes_ = restore_classes(state)
        n_samples = state.read_value("n_rows", IntegerRange(0))
        if not n_samples:
            return
        codes = state.read_array("transduction", (n_samples,), np.int64)
        if codes.min() < 0 or codes.max() >= len(self.classes_):
            raise ValueError(
                f"transduction has class indices in [{codes.min()}, {codes.max()}]; they must be "
                f"in [0, {len(self.classes_) - 1}]"
            )
        self.transduction_ = self.classes_[codes]

    def __sklearn_tags__(self) -> CapabilityTags:
        tags = super().__sklearn_tags__()
        tags.semi_supervised = True
        tags.input_tags.sparse = True
        return tags


class ProbabilisticClassifier(SemiSupervisedClassifier):
    """Semi-supervised classifier whose predictions are derived from class probabilities."""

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
        return self.classes_[probabilities.argmax(axis=1)]

    def predict_proba(self, X: InputLike) -> FloatArray:
        """Predict the class probabilities of each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(probabilities)s
        """
        return cast_result(*self._compute_probabilities(X))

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
        """Return the class probabilities, and the dtype for public results."""
        raise NotImplementedError
