"""Grouping of duplicate and near-duplicate texts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._utils.string_arrays import DocumentBatch
from clfast._utils.typing import IndexArray
from clfast.text._analysis import Analysis

#: Lowercases tokens and strips accents, so that neither case nor accents distinguish two texts.
NORMALIZED_WORDS = Analysis(strip_accents="unicode")
#: A group is split if at least this many of its distinct texts have a label other than its most
#: frequent one, since the differences between the texts then determine the class.
MIN_DISAGREEMENTS = 2


@dataclass(frozen=True, eq=False)
class Duplicates:
    """Three groupings, finest first. Each maps a text to the index of the first text of its group.

    In the methods, `codes` contains each text's class index, or -1 if it is unlabelled.
    """

    #: Texts with identical bytes.
    exact: NDArray[np.intp]
    #: Texts with identical normalized tokens.
    normalized: NDArray[np.intp]
    #: Near-duplicates.
    near: NDArray[np.intp]

    def get_groups(self, codes: NDArray[np.int64]) -> NDArray[np.intp]:
        """Return `near`, with finer groups wherever `MIN_DISAGREEMENTS` labels disagree."""
        labelled_indices = self._find_majority_labels(codes)
        groups = self.near
        for finer_groups in self.normalized, self.exact:
            labelled_groups = groups[labelled_indices]
            first_indices, counts = _count_pairs(labelled_groups, codes[labelled_indices])
            max_counts = np.zeros(len(codes), np.intp)
            np.maximum.at(max_counts, labelled_groups[first_indices], counts)
            n_disagreements = np.bincount(labelled_groups, minlength=len(codes)) - max_counts
            groups = np.where(n_disagreements[groups] >= MIN_DISAGREEMENTS, finer_groups, groups)
        return groups

    def select_distinct(self, codes: NDArray[np.int64]) -> NDArray[np.intp]:
        """Return sorted indices: one for each label in a group, or one if it is unlabelled."""
        groups = self.get_groups(codes)
        labelled_indices = self._find_majority_labels(codes)
        first_indices, _ = _count_pairs(groups[labelled_indices], codes[labelled_indices])
        labelled_indices = labelled_indices[first_indices]
        is_selected = groups == np.arange(len(groups))
        is_selected[groups[labelled_indices]] = False
        is_selected[labelled_indices] = True
        # A class retains one sample even if it is a minority label in each of its exact groups.
        is_class_missing = (codes >= 0) & ~np.isin(codes, codes[labelled_indices])
        _, first_indices = np.unique(codes[is_class_missing], return_index=True)
        is_selected[np.flatnonzero(is_class_missing)[first_indices]] = True
        return np.flatnonzero(is_selected)

    def _find_majority_labels(self, codes: NDArray[np.int64]) -> NDArray[np.intp]:
        """Return, for each exact group, the first index of each of its most frequent labels."""
        labelled_indices = np.flatnonzero(codes >= 0)
        first_indices, counts = _count_pairs(self.exact[labelled_indices], codes[labelled_indices])
        groups = self.exact[labelled_indices[first_indices]]
        max_counts = np.zeros(len(codes), np.intp)
        np.maximum.at(max_counts, groups, counts)
        return np.sort(labelled_indices[first_indices[counts == max_counts[groups]]])


def find_duplicates(texts: DocumentBatch, context: _core.CallContext) -> Duplicates:
    """Group `texts`. The Rust module `text::duplicates` defines a near-duplicate."""
    groups = _core.find_duplicates(context, NORMALIZED_WORDS.text_analyzer, texts)
    return Duplicates(
        exact=groups.exact.astype(np.intp),
        normalized=groups.normalized.astype(np.intp),
        near=groups.near.astype(np.intp),
    )


def _count_pairs(groups: IndexArray, codes: IndexArray) -> tuple[IndexArray, IndexArray]:
    """Return the first index and the count of each distinct (group, code) pair."""
    pair_keys = groups.astype(np.int64) << 32 | codes
    _, first_indices, counts = np.unique(pair_keys, return_index=True, return_counts=True)
    return first_indices, counts
