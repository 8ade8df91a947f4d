"""Deduplicates the input rows into training samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._utils.labels import Labels
from clfast._utils.param_validation import check_length
from clfast._utils.string_arrays import compute_checksums
from clfast.text._duplicates import find_duplicates
from clfast.text._validation import to_corpus

#: The value of `chosen_by` for a row that was chosen for its small margin. Label files store it.
UNCERTAINTY_RULE = "uncertain row"
#: A text is frequent if it has more duplicates than this count, and than this fraction of the rows.
MIN_FREQUENT_DUPLICATES = 20
MIN_FREQUENT_FRACTION = 0.01
#: The duplicates of frequent texts, as a fraction of the rows that a user-specified prior implies.
#: Below this range their effect is negligible, and above it the prior cannot include them.
MIN_DUPLICATE_FRACTION = 0.25
MAX_DUPLICATE_FRACTION = 1.25


def mask_testable(chosen_by: Sequence[str | None] | None, n_rows: int) -> NDArray[np.bool_]:
    """Return False for uncertainty-sampled rows, whose confidence overestimates their accuracy."""
    if chosen_by is None:
        return np.ones(n_rows, bool)
    check_length("chosen_by", len(chosen_by), n_rows)
    return np.array([not isinstance(r, str) or r != UNCERTAINTY_RULE for r in chosen_by], bool)


@dataclass(frozen=True, eq=False)
class DistinctSamples:
    """One sample for each group of near-duplicates, or one for each of its labels."""

    texts: list[str]
    labels: Labels
    groups: NDArray[np.intp]
    #: The number of rows in each sample's group.
    group_sizes: NDArray[np.intp]
    testable_mask: NDArray[np.bool_]
    #: The number of rows that are dropped, excluding blank ones.
    n_duplicates: int

    @property
    def are_all_repeated(self) -> bool:
        """Whether each text has one label and is repeated, so new texts are likely duplicates."""
        has_conflicts = len(np.unique(self.groups)) < len(self.groups)
        return (
            bool((self.labels.labelled_mask & (self.group_sizes > 1)).all()) and not has_conflicts
        )

    def has_duplicates_in_priors(self, priors: NDArray[np.float64]) -> bool:
        """Return whether a user-specified prior is likely inflated by duplicates of a few texts.

        A fit counts those once, so such `priors` would force other texts into that class.
        Unlabelled duplicates are attributed to the largest class.
        """
        _, first_indices, n_labels = np.unique(self.groups, True, return_counts=True)
        sizes = self.group_sizes[first_indices]
        is_frequent = sizes > max(MIN_FREQUENT_DUPLICATES, MIN_FREQUENT_FRACTION * sizes.sum())
        codes = np.where(self.labels.labelled_mask, self.labels.codes, priors.argmax())[
            first_indices
        ]
        duplicate_counts = np.bincount(codes, (sizes - n_labels) * is_frequent, len(priors))
        fractions = duplicate_counts / (priors * sizes.sum())
        return bool(
            ((fractions > MIN_DUPLICATE_FRACTION) & (fractions < MAX_DUPLICATE_FRACTION)).any()
        )


def select_distinct_samples(
    texts: list[str],
    labels: Labels,
    testable_mask: NDArray[np.bool_],
    source_checksums: NDArray[np.uint32] | None,
    context: _core.CallContext,
) -> DistinctSamples:
    """Drop duplicates and blank unlabelled rows. A source's training texts are not testable."""
    duplicates = find_duplicates(to_corpus(texts), context)
    groups = duplicates.get_groups(labels.codes)
    is_labelled_or_non_blank = labels.labelled_mask | np.array(
        [bool(t) and not t.isspace() for t in texts], bool
    )
    indices = duplicates.select_distinct(labels.codes)
    indices = indices[is_labelled_or_non_blank[indices]]
    untestable_groups = groups[~testable_mask]
    if source_checksums is not None:
        is_in_source = np.isin(
            compute_checksums(compress(texts, labels.labelled_mask)), source_checksums
        )
        untestable_groups = np.append(untestable_groups, groups[labels.labelled_mask][is_in_source])
    return DistinctSamples(
        texts=[texts[index] for index in indices],
        labels=Labels(labels.classes, labels.codes[indices]),
        groups=groups[indices],
        group_sizes=np.bincount(groups)[groups[indices]],
        testable_mask=~np.isin(groups[indices], untestable_groups),
        n_duplicates=int(is_labelled_or_non_blank.sum()) - len(indices),
    )
