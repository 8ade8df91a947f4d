"""Cross-validation folds of the labelled samples."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._text_classifier.graph import GraphBuilder
from clfast._text_classifier.solvers import EXCLUDED, Codes
from clfast._text_classifier.training_data import TrainingData
from clfast._utils.typing import (
    FloatArray,
    IndexArray,
)

#: The fold count is the mean label count per class, clipped to these limits.
MIN_FOLDS = 3
MAX_FOLDS = 5
#: About this many labelled samples are tested in all folds together.
MAX_TEST_SAMPLES = 1000
#: The folds also hold out this many unlabelled samples, and each at most this fraction of them.
MAX_UNLABELLED_SAMPLES = 750
MAX_UNLABELLED_FRACTION = 0.05
#: A neighbor of a long text is related to it if their cosine similarity is above `MIN_SIMILARITY`,
#: and above `MIN_SIMILARITY_RATIO` times that of its last neighbor.
MIN_SIMILARITY = 0.25
MIN_SIMILARITY_RATIO = 1.5
#: At most this fraction of the labelled samples is excluded from a fold as related.
MAX_RELATED_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class Fold:
    """The samples that one fold holds out."""

    test_indices: NDArray[np.intp]
    unlabelled_indices: NDArray[np.intp]
    #: `EXCLUDED` for those samples and for the ones that are related to them.
    training_codes: Codes


def make_folds(
    data: TrainingData, graph_builder: GraphBuilder, context: _core.CallContext
) -> list[Fold]:
    """Return stratified folds, each of which trains on every class. There may be none."""
    if not data.supervision.labels.has_every_class:
        return []
    codes = data.codes
    random = np.random.default_rng([data.seed, 1])
    testable = random.permutation(np.flatnonzero((codes >= 0) & data.supervision.testable_mask))
    testable = testable[np.argsort(codes[testable], kind="stable")]
    if not len(testable):
        return []
    # With many labels, fewer folds are fitted, and each tests a smaller fraction.
    max_folds = min(max(int((codes >= 0).sum()) // data.n_classes, MIN_FOLDS), MAX_FOLDS)
    stride = max(max_folds, 2 * len(testable) // MAX_TEST_SAMPLES)
    n_folds = min(max_folds, len(testable), -(-MAX_TEST_SAMPLES * stride // len(testable)))
    unlabelled = data.reference_indices[codes[data.reference_indices] < 0]
    n_unlabelled = min(
        MAX_UNLABELLED_SAMPLES // n_folds,
        int(MAX_UNLABELLED_FRACTION * (codes < 0).sum()),
        len(unlabelled) // n_folds,
    )
    folds = []
    for index in range(n_folds):
        fold = _make_fold(data, testable[index::stride], unlabelled[index::n_folds][:n_unlabelled])
        if len(fold.test_indices) and not data.pool.has_short_texts:
            held_out = np.concatenate([fold.test_indices, fold.unlabelled_indices])
            _exclude_related(*graph_builder.get_neighbors(held_out, context), fold.training_codes)
        folds.append(fold)
    return [fold for fold in folds if len(fold.test_indices)]


def _make_fold(
    data: TrainingData, test_indices: NDArray[np.intp], unlabelled: NDArray[np.intp]
) -> Fold:
    codes = data.codes
    groups = data.supervision.groups
    held_out = np.concatenate([test_indices, unlabelled])
    is_excluded = np.isin(groups, groups[held_out])
    is_class_missing = (
        np.bincount(codes[(codes >= 0) & ~is_excluded], minlength=data.n_classes) == 0
    )
    # Each class must retain a training sample, so the groups of a missing class are not held out.
    is_excluded &= ~np.isin(groups, groups[(codes >= 0) & is_class_missing[codes]])
    training_codes = np.where(is_excluded, EXCLUDED, codes)
    return Fold(
        test_indices[is_excluded[test_indices]], unlabelled[is_excluded[unlabelled]], training_codes
    )


def _exclude_related(distances: FloatArray, indices: IndexArray, codes: Codes) -> None:
    """Exclude related neighbors in `codes`, in place: texts that quote each other leak labels."""
    similarities = 1 - distances
    thresholds = np.maximum(MIN_SIMILARITY_RATIO * similarities[:, -1:], MIN_SIMILARITY)
    is_related = similarities > thresholds
    related = indices[is_related][np.argsort(distances[is_related], kind="stable")]
    codes[related[codes[related] < 0]] = EXCLUDED
    counts = np.bincount(codes[codes >= 0])
    max_excluded = int(MAX_RELATED_FRACTION * counts.sum())
    for index in list(dict.fromkeys(related[codes[related] >= 0].tolist()))[:max_excluded]:
        if counts[codes[index]] > 1:
            counts[codes[index]] -= 1
            codes[index] = EXCLUDED
