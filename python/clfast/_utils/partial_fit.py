"""Label handling shared by the `partial_fit` methods of classifiers."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clfast._utils.labels import Labels, encode_labels
from clfast._utils.typing import Float64Array, LabelArray, LabelsLike
from clfast._utils.validation import check_sample_weight


def encode_batch(
    y: LabelsLike,
    n_samples: int,
    classes: LabelsLike | None,
    fitted_classes: LabelArray | None,
    sample_weight: ArrayLike | None,
) -> tuple[Labels, Float64Array | None]:
    """Validate the labels and sample weights of a `partial_fit` call.

    `fitted_classes` is None on the first call. On later calls the returned classes are the union of
    `fitted_classes`, `classes` and the labels in `y`. Samples with zero weight count as unlabelled,
    so the returned weights are None if all are zero.
    """
    if classes is None and fitted_classes is None:
        raise ValueError("classes must be passed on the first call to partial_fit.")
    weights = check_sample_weight(sample_weight, n_samples, allow_all_zero=True)
    labels = unlabel_zero_weight_rows(encode_labels(y, n_samples), weights)
    if fitted_classes is None:
        all_classes = encode_labels(classes, None).require_two_classes().classes
    else:
        declared = [] if classes is None else encode_labels(classes, None).classes.tolist()
        union = dict.fromkeys([*fitted_classes.tolist(), *declared, *labels.classes.tolist()])
        has_new_class = len(union) > len(fitted_classes)
        all_classes = encode_labels(list(union), None).classes if has_new_class else fitted_classes
    return labels.map_to_classes(all_classes), weights if labels.labelled_mask.any() else None


def unlabel_zero_weight_rows(labels: Labels, weights: Float64Array | None) -> Labels:
    """Mark samples with zero weight as unlabelled, and drop the classes that only they have."""
    if weights is None or weights.all():
        return labels
    is_retained = labels.labelled_mask & (weights > 0)
    class_indices, retained_codes = np.unique(labels.codes[is_retained], return_inverse=True)
    codes = np.full_like(labels.codes, -1)
    codes[is_retained] = retained_codes
    return Labels(labels.classes[class_indices], codes)


def expand_statistics(
    statistics: Float64Array, old_classes: LabelArray, new_classes: LabelArray
) -> Float64Array:
    """Insert zeros along the first axis of per-class `statistics` for each added class."""
    if len(old_classes) == len(new_classes):
        return statistics
    expanded = np.zeros((len(new_classes), *statistics.shape[1:]))
    expanded[np.searchsorted(new_classes, old_classes)] = statistics
    return expanded


def expand_outputs[Float: np.floating](
    weights: NDArray[Float],
    old_classes: LabelArray,
    new_classes: LabelArray,
    binary_factors: tuple[float, float],
) -> NDArray[Float]:
    """Insert an output along the last axis of `weights` for each added class.

    It is the mean of the existing outputs, so an added class never has the highest score until it
    is trained. The single output of a binary model is first multiplied by `binary_factors`, which
    gives one output for each of its classes.
    """
    is_binary = weights.shape[-1] == 1
    outputs = weights * np.array(binary_factors, weights.dtype) if is_binary else weights
    expanded = outputs.mean(axis=-1, keepdims=True).repeat(len(new_classes), axis=-1)
    expanded[..., np.searchsorted(new_classes, old_classes)] = outputs
    return expanded
