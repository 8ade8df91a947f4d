"""Encoding of class labels with unlabelled samples; class weights and class priors."""

import re
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clfast._utils.param_validation import (
    NONE,
    InstanceOf,
    OneOf,
    RealRange,
    Rule,
    check_length,
    require_y,
)
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    BoolArray,
    ClassWeightLike,
    Float64Array,
    Label,
    LabelArray,
    LabelsLike,
    MarkersLike,
)

CLASS_WEIGHT = OneOf(None, "balanced") | InstanceOf(Mapping, "a dict")
CLASS_SHARES = NONE | InstanceOf(Mapping, "a dict")
UNLABELLED = NONE | Rule(
    '"auto", a label or a list of labels',
    lambda value: all(isinstance(marker, str | Real) for marker in list_markers(value)),
)
#: Text classification takes time and memory in proportion to `n_samples * n_classes`. More classes
#: than this almost always indicate the wrong label column.
MAX_CLASSES = 5000
#: Missing-value markers of pandas, R, SQL dumps, spreadsheets and scikit-learn. "none" and
#: "unknown" are excluded, since they are common class names.
_MISSING_MARKERS = frozenset(
    r"NA N/A n/a #N/A <NA> NaN nan NULL null None \N ? - . -1 -1.0 unlabelled unlabeled".split()
)


def is_missing_marker(label: object) -> bool:
    return label is not None and str(label) in _MISSING_MARKERS


def list_markers(unlabelled: MarkersLike) -> tuple[Label, ...]:
    """Return the markers that the parameter `unlabelled` specifies."""
    if isinstance(unlabelled, Collection) and not isinstance(unlabelled, str):
        return tuple(unlabelled)
    return () if unlabelled is None or unlabelled == "auto" else (unlabelled,)


def expand_markers(unlabelled: MarkersLike) -> tuple[Label, ...]:
    """Return each marker together with its string form and, if it has one, its integer form."""
    strings = [str(marker) for marker in list_markers(unlabelled)]
    integers = [int(string) for string in strings if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", string)]
    return *list_markers(unlabelled), *strings, *integers


def describe_ambiguous_marker[Key](counts: Mapping[Key, int]) -> tuple[Key, str] | None:
    """Return a label that may be a missing-value marker and an explanation, or None.

    `counts` maps each label to its number of samples. None is the key of the unlabelled samples.
    """
    markers = [label for label in counts if is_missing_marker(label)]
    n_samples = sum(counts.values())
    n_marked = sum(counts[label] for label in markers)
    has_unlabelled = any(label is None and count for label, count in counts.items())
    is_binary = {str(label).removeprefix("+").removesuffix(".0") for label in counts} == {"-1", "1"}
    if has_unlabelled or is_binary or 2 * n_marked <= n_samples:
        return None
    marker = max(markers, key=counts.__getitem__)
    return marker, (
        f"{counts[marker]:,} of {n_samples:,} rows have the label '{marker}', which often marks a "
        "missing value, and no label is empty"
    )


def is_unlabelled(label: object) -> bool:
    """Return True for None, NaN, `pandas.NA` and "". Any other value, even -1, is a label."""
    if isinstance(label, str):
        return not label
    if isinstance(label, float | np.floating):
        return bool(np.isnan(label))
    return label is None or label is getattr(sys.modules.get("pandas"), "NA", None)


@dataclass(frozen=True)
class Labels:
    """`codes` contains each sample's index into the sorted `classes`, or -1 if it is unlabelled."""

    classes: LabelArray
    codes: NDArray[np.int64]

    @cached_property
    def labelled_mask(self) -> BoolArray:
        return self.codes >= 0

    @property
    def labelled_codes(self) -> NDArray[np.uint32]:
        return self.codes[self.labelled_mask].astype(np.uint32)

    @property
    def has_every_class(self) -> bool:
        return bool(np.bincount(self.labelled_codes, minlength=len(self.classes)).all())

    def require_two_classes(self) -> Labels:
        if len(self.classes) < 2:
            classes = self.classes.tolist()
            actual = f"one class, {classes[0]!r}" if classes else "no labels"
            raise ValueError(f"y has {actual}; it must have at least two classes")
        return self

    def map_to_classes(self, classes: LabelArray) -> Labels:
        """Re-encode the labels as indices into `classes`, a superset of `self.classes`."""
        class_to_code = {label: code for code, label in enumerate(classes.tolist())}
        for label in self.classes.tolist():
            if label not in class_to_code:
                raise ValueError(f"y contains {label!r}, which is not in classes={classes!r}")
        codes = [*map(class_to_code.__getitem__, self.classes.tolist()), -1]
        return Labels(classes, np.array(codes, np.int64)[self.codes])


def encode_labels(
    y: LabelsLike | None, n_samples: int | None, unlabelled: MarkersLike = None
) -> Labels:
    """Validate and encode `y`, whose length must be `n_samples` unless that is None.

    `unlabelled` specifies markers in addition to those of `is_unlabelled`. "auto" adds none, and
    applies `check_markers`.
    """
    require_y(y)
    label_array = _to_label_array(y)
    if n_samples is not None:
        check_length("y", len(label_array), n_samples)
    if label_array.dtype == object:
        unique_labels, inverse = _factorize_objects(label_array.tolist())
    else:
        unique_labels, inverse = np.unique(label_array, return_inverse=True)
    markers = list_markers(unlabelled)
    is_class = np.array(
        [not (is_unlabelled(label) or label in markers) for label in unique_labels.tolist()], bool
    )
    classes = unique_labels[is_class]
    if classes.dtype == object:
        classes = _infer_class_dtype(classes, preserve_objects=not isinstance(y, list | tuple))
    if classes.dtype.kind == "f":
        is_integer = np.isfinite(classes) & (classes == classes.round())
        if not is_integer.all():
            raise ValueError(
                "Unknown label type: y contains continuous or infinite values such as "
                f"{classes[~is_integer][0]}; classes must be strings or integers"
            )
    order = np.argsort(classes)
    codes = np.full(len(unique_labels), -1, np.int64)
    codes[np.flatnonzero(is_class)[order]] = np.arange(len(classes))
    labels = Labels(classes[order], codes[inverse])
    if isinstance(unlabelled, str) and unlabelled == "auto":
        check_markers(labels)
    return labels


def encode_text_labels(y: LabelsLike | None, n_samples: int, unlabelled: MarkersLike) -> Labels:
    """Encode like `encode_labels`, but treat -1 and "-1" as the same marker, as a file does."""
    return encode_labels(y, n_samples, expand_markers(unlabelled) or unlabelled)


def check_markers(labels: Labels) -> None:
    """Raise if most labels are common missing-value markers and no sample is unlabelled."""
    n_codes = len(labels.classes) + 1
    n_unlabelled, *class_counts = np.bincount(labels.codes + 1, minlength=n_codes).tolist()
    counts = dict(zip(labels.classes.tolist(), class_counts, strict=True))
    if not n_unlabelled and (ambiguity := describe_ambiguous_marker(counts)):
        marker, description = ambiguity
        raise ValueError(
            f"y is ambiguous: {description}. If it means no label, pass unlabelled={marker!r}; if "
            "it is a class, pass unlabelled=None"
        )


def check_class_count(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"there are {n_classes} different labels, and the limit is {MAX_CLASSES}; check that "
            "the label column is correct"
        )


def get_declared_classes(y: object) -> LabelArray | None:
    """Return the categories of a categorical `y` in their declared order, or None."""
    categories = getattr(getattr(y, "dtype", None), "categories", None)
    if categories is None:
        return None
    return np.asarray(categories[[not is_unlabelled(label) for label in categories]])


def count_outputs(n_classes: int) -> int:
    """Return the number of scores that a model computes, which is 1 for two classes."""
    return n_classes if n_classes > 2 else 1


def compute_class_weights(
    class_weight: ClassWeightLike, labels: Labels, sample_weight: Float64Array | None = None
) -> Float64Array:
    """Compute the weight of each class. `sample_weight` covers only the labelled samples.

    "balanced" makes the total sample weight of all classes equal.
    """
    if class_weight == "balanced":
        totals = np.bincount(labels.labelled_codes, sample_weight, len(labels.classes))
        float_totals = totals.astype(np.float64)
        weights = np.zeros_like(float_totals)
        return np.divide(float_totals.mean(), float_totals, out=weights, where=totals > 0)
    weight_by_class: Any = class_weight or {}
    classes = labels.classes.tolist()
    for label, weight in weight_by_class.items():
        RealRange(0).check(f"class_weight[{label!r}]", weight)
    # A fold may omit a class, so an unknown key is an error only if some class has no weight.
    unknown_keys = weight_by_class.keys() - classes
    if unknown_keys and set(classes) - weight_by_class.keys():
        raise ValueError(
            f"class_weight has the key {unknown_keys.pop()!r}, but the classes are {classes}"
        )
    return np.array([weight_by_class.get(label, 1.0) for label in classes], np.float64)


def compute_class_prior(
    labels: Labels, class_shares: Mapping[Any, float] | None = None
) -> Float64Array:
    """Normalize `class_shares`, or if it is None, the class counts of `labels`."""
    if class_shares is None:
        weights = np.bincount(labels.labelled_codes).astype(np.float64)
        return weights / weights.sum()
    classes = labels.classes.tolist()
    for label in classes:
        if label not in class_shares:
            raise ValueError(f"class_shares is missing {label!r}; it needs a value for each class")
    for label in classes:
        RealRange(0, 1e100, exclusive=True).check(f"class_shares[{label!r}]", class_shares[label])
    weights = np.array([class_shares[label] for label in classes], np.float64)
    return weights / weights.sum()


def restore_classes(state: StateReader) -> LabelArray:
    classes = state.read_array("classes", (None,))
    if len(classes) < 2 or encode_labels(classes, None).classes.tolist() != classes.tolist():
        raise ValueError(
            f"classes has {len(classes)} label(s); it must have at least 2, distinct and sorted"
        )
    return classes


def _to_label_array(y: Any) -> LabelArray:
    if hasattr(y, "to_pylist"):
        y = y.to_pylist()
    elif hasattr(y, "has_nulls") and y.has_nulls():
        # A polars Series of integers with nulls would be converted to floats.
        y = y.to_list()
    elif isinstance(y, Iterator):
        y = list(y)
    # NumPy would convert a NaN among strings to "nan", and pandas' integers with NA to floats.
    needs_objects = isinstance(y, list | tuple) or hasattr(getattr(y, "dtype", None), "na_value")
    array = np.asarray(y, dtype=object if needs_objects else None)
    if isinstance(array.dtype, np.dtypes.StringDType):
        array = array.astype(object)
    if array.dtype.kind not in "biufUO":
        raise ValueError(f"Unknown label type: y has the dtype {array.dtype}; use str or int")
    if array.ndim == 1:
        return array
    # Imported here because `clfast predict` uses this module and must not import scikit-learn.
    from sklearn.utils.validation import column_or_1d

    return column_or_1d(array, warn=True)


def _factorize_objects(labels: list[object]) -> tuple[LabelArray, NDArray[np.intp]]:
    """Return the unique labels in order of first occurrence, and each label's index into them."""
    try:
        label_to_index = {label: index for index, label in enumerate(dict.fromkeys(labels))}
    except TypeError as error:
        raise ValueError(
            f"Unknown label type: y must contain one label per sample ({error})"
        ) from None
    inverse = np.fromiter(map(label_to_index.__getitem__, labels), np.intp, len(labels))
    return np.fromiter(label_to_index, object, len(label_to_index)), inverse


def _infer_class_dtype(classes: LabelArray, *, preserve_objects: bool) -> LabelArray:
    """Convert an object array of strings or of numbers to a native dtype, if that is lossless.

    With `preserve_objects`, strings remain objects.
    """
    labels = classes.tolist()
    for label in labels:
        if not isinstance(label, str | Real | np.bool_):
            raise ValueError(f"Unknown label type: y contains {label!r}; use str or int")
    strings = [label for label in labels if isinstance(label, str)]
    numbers = [label for label in labels if not isinstance(label, str)]
    if strings and numbers:
        raise ValueError(
            f"y mixes strings such as {strings[0]!r} with numbers such as {numbers[0]!r}; "
            "use one type, and None for an unlabelled sample"
        )
    converted = np.array(labels)
    return classes if (strings and preserve_objects) or converted.tolist() != labels else converted
