"""Fitting of any classifier on partially labelled data, even with a single observed class."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clfast._meta.subestimators import (
    CLASSIFIER,
    ConstantClassifier,
    clone_with_seed,
    get_final_step,
    has_capability,
    limit_threads,
    list_estimators,
)
from clfast._utils.indexing import take_rows
from clfast._utils.labels import Labels, encode_labels, get_declared_classes, list_markers
from clfast._utils.typing import (
    BoolArray,
    ClassifierLike,
    FittedClassifier,
    Float64Array,
    Indexable,
    IndexArray,
    InputLike,
    LabelArray,
    LabelsLike,
    MarkersLike,
)


@dataclass(frozen=True)
class SemiSupervised:
    """Wrapper which declares that a classifier also learns from unlabelled samples.

    `TextClassifier` and the classifiers of `clfast.semi_supervised` and `sklearn.semi_supervised`
    need no wrapper.

    Parameters
    ----------
    estimator : classifier
        The classifier, whose `fit` receives the unlabelled samples too.
    unlabelled : {None, -1}, default=None
        The value in `y` by which `estimator` recognizes an unlabelled sample. With -1, it receives
        the classes as integer codes. An estimator that contains one of scikit-learn's
        semi-supervised classifiers always receives -1.
    """

    estimator: ClassifierLike
    unlabelled: int | None = None

    def __post_init__(self) -> None:
        CLASSIFIER.check("estimator", self.estimator)
        if self.unlabelled not in (None, -1):
            raise ValueError(f"unlabelled is {self.unlabelled!r}; it must be None or -1")


@dataclass(frozen=True)
class PartialLabels:
    """The label of each sample or None, and the categories of `y` if it was categorical."""

    labels: NDArray[np.object_]
    declared_classes: list[object] | None

    @classmethod
    def from_y(cls, y: LabelsLike, n_samples: int, unlabelled: MarkersLike = None) -> PartialLabels:
        encoded = encode_labels(y, n_samples, unlabelled)
        categories = get_declared_classes(y)
        labels = np.array([*encoded.classes.tolist(), None], object)[encoded.codes]
        if categories is None:
            return cls(labels, None)
        markers = list_markers(unlabelled)
        return cls(labels, [label for label in categories.tolist() if label not in markers])

    @property
    def labelled_mask(self) -> BoolArray:
        return np.not_equal(self.labels, np.array(None))

    def take(self, indices: IndexArray | BoolArray) -> PartialLabels:
        return PartialLabels(self.labels[indices], self.declared_classes)

    def mask_except(self, indices: IndexArray | BoolArray) -> PartialLabels:
        """Return a copy in which all samples except those at `indices` are unlabelled."""
        labels = np.full(len(self.labels), None)
        labels[indices] = self.labels[indices]
        return PartialLabels(labels, self.declared_classes)

    def encode(self) -> Labels:
        return encode_labels(self.labels.tolist(), None)

    def as_y(self) -> LabelsLike:
        """Return a list, or a `Categorical` with new classes appended if classes were declared."""
        if self.declared_classes is None:
            return self.labels.tolist()
        import pandas as pd

        classes = dict.fromkeys([*self.declared_classes, *self.labels[self.labelled_mask]])
        return pd.Categorical(self.labels, list(classes))


class _DecodingClassifier:
    """Maps the predictions of a classifier fitted on integer codes back to `classes`."""

    def __init__(self, model: FittedClassifier, classes: LabelArray) -> None:
        self.model = model
        self.classes_ = classes

    def predict(self, X: InputLike) -> LabelArray:
        return self.classes_[self.model.predict(X)]

    def predict_proba(self, X: InputLike) -> Float64Array:
        return self.model.predict_proba(X)


def _is_sklearn_semi_supervised(estimator: object) -> bool:
    # scikit-learn has no tag for this, so its classifiers are identified by their package.
    return type(estimator).__module__.startswith("sklearn.semi_supervised")


def as_semi_supervised(estimator: ClassifierLike | SemiSupervised) -> SemiSupervised | None:
    """Wrap `estimator` with the marker that it expects, or return None if it is supervised."""
    if not isinstance(estimator, SemiSupervised):
        classifier = get_final_step(estimator)
        if not (
            has_capability(classifier, "semi_supervised") or _is_sklearn_semi_supervised(classifier)
        ):
            return None
        estimator = SemiSupervised(estimator)
    if any(map(_is_sklearn_semi_supervised, list_estimators(estimator.estimator))):
        return replace(estimator, unlabelled=-1)
    return estimator


def fit_partially_labelled(
    estimator: Any,
    X: Indexable,
    partial_labels: PartialLabels,
    seed: int,
    n_jobs: int | None = None,
) -> FittedClassifier:
    """Fit a clone of a classifier. Only a semi-supervised one receives the unlabelled samples."""
    labels = partial_labels.encode()
    wrapper = as_semi_supervised(estimator)
    model = clone_with_seed(wrapper.estimator if wrapper else estimator, seed, overwrite=False)
    limit_threads(model, n_jobs)
    uses_declared_classes = len(partial_labels.declared_classes or ()) > 1 and has_capability(
        get_final_step(model), "declared_classes"
    )
    if len(labels.classes) == 1 and not uses_declared_classes:
        return ConstantClassifier(labels.classes)
    if wrapper and wrapper.unlabelled == -1:
        return _DecodingClassifier(model.fit(X, labels.codes), labels.classes)
    # In `partial_labels`, only None marks an unlabelled sample, and -1 may be a class.
    for component in list_estimators(model):
        if has_capability(component, "configurable_marker"):
            component.unlabelled = None
    if wrapper:
        return model.fit(X, partial_labels.labels.tolist())
    labelled_indices = np.flatnonzero(labels.labelled_mask)
    if uses_declared_classes:
        y = partial_labels.take(labelled_indices).as_y()
    else:
        y = labels.classes[labels.codes[labelled_indices]]
    return model.fit(take_rows(X, labelled_indices), y)
