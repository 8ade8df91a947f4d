"""Stratified cross-validation of partially labelled data."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator

from clfast import _core
from clfast._base import draw_seed
from clfast._utils.docstrings import expand_docstrings
from clfast._utils.labels import encode_labels
from clfast._utils.param_validation import RANDOM_STATE, IntegerRange, check_length
from clfast._utils.typing import (
    InputLike,
    Label,
    LabelArray,
    LabelsLike,
    MarkersLike,
    RandomStateLike,
)
from clfast.text._duplicates import find_duplicates
from clfast.text._validation import to_corpus


@expand_docstrings
class PartlyLabelledKFold(BaseCrossValidator):
    """Stratified k-fold splitter whose test sets contain only labelled samples.

    Unlabelled samples are included in the training sets. If `X` contains texts, duplicates and
    near-duplicates are never in both the training and the test set. A class may have fewer than
    `n_splits` samples.

    Parameters
    ----------
    n_splits : int, default=5
        Number of folds.
    n_repeats : int, default=1
        Number of repetitions, each with a different assignment of samples to folds.
    %(unlabelled)s
    random_state : int, RandomState instance or None, default=0
        Seed of the shuffle, which is always applied. The default is fixed, so that separate
        searches use the same folds.

    Examples
    --------
    >>> from clfast.evaluation import PartlyLabelledKFold
    >>> X = [[0], [1], [2], [3], [4], [5]]
    >>> y = ["a", "a", "b", "b", None, None]
    >>> [(len(train), len(test)) for train, test in PartlyLabelledKFold(2).split(X, y)]
    [(4, 2), (4, 2)]
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        n_repeats: int = 1,
        unlabelled: MarkersLike = "auto",
        random_state: RandomStateLike = 0,
    ) -> None:
        IntegerRange(2).check("n_splits", n_splits)
        IntegerRange(1).check("n_repeats", n_repeats)
        RANDOM_STATE.check("random_state", random_state)
        self.n_splits = n_splits
        self.n_repeats = n_repeats
        self.unlabelled = unlabelled
        self.random_state = random_state

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        """Return the number of splits that `split` yields.

        Parameters
        ----------
        X, y, groups : object, default=None
            Ignored. Present for compatibility with scikit-learn.

        Returns
        -------
        n_splits : int
            `n_splits * n_repeats`.
        """
        return self.n_splits * self.n_repeats

    def split(
        self,
        X: InputLike,
        y: LabelsLike | None = None,
        groups: Sequence[Label] | LabelArray | None = None,
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Generate the indices of the training and test samples of each fold.

        Parameters
        ----------
        X : array-like of length n_samples
            Input samples. Only texts are inspected, to find their duplicates.
        %(y)s
        groups : array-like of shape (n_samples,) or None, default=None
            Group of each sample. A group is never in both the training and the test set. If
            provided, duplicate texts are not detected.

        Yields
        ------
        train, test : ndarray
            Sample indices.
        """
        n_samples = _count_samples(X)
        labels = encode_labels(y, n_samples, self.unlabelled)
        labelled_indices = np.flatnonzero(labels.labelled_mask)
        if groups is None:
            unit_name = "distinct texts"
            group_ids = _find_duplicate_groups(X, labels.codes)
            n_groups = len(np.unique(group_ids[labelled_indices]))
            if n_groups < self.n_splits <= len(labelled_indices):
                warnings.warn(
                    f"the labelled samples are copies of {n_groups} texts, fewer than n_splits="
                    f"{self.n_splits}; training and test sets will contain duplicates of each "
                    "other, which inflates the scores",
                    stacklevel=2,
                )
                group_ids = np.arange(n_samples)
        else:
            unit_name = "groups"
            check_length("groups", len(groups), n_samples)
            _, group_ids = np.unique(np.asarray(groups), return_inverse=True)
        # Each group is represented by its first labelled sample.
        _, first_occurrences = np.unique(group_ids[labelled_indices], return_index=True)
        representatives = np.sort(labelled_indices[first_occurrences])
        if len(representatives) < self.n_splits:
            unit_name = "samples" if len(representatives) == len(labelled_indices) else unit_name
            raise ValueError(
                f"{len(representatives)} {unit_name} have a label, but {self.n_splits} folds "
                f"require at least {self.n_splits}"
            )
        rng = np.random.default_rng(draw_seed(self.random_state))
        for _ in range(self.n_repeats):
            indices = rng.permutation(representatives)
            # Round-robin assignment in class order stratifies the folds.
            indices = indices[labels.codes[indices].argsort(kind="stable")]
            group_folds = np.full(n_samples, -1)
            group_folds[group_ids[indices]] = np.arange(len(indices)) % self.n_splits
            sample_folds = group_folds[group_ids]
            for fold in range(self.n_splits):
                yield (
                    np.flatnonzero(sample_folds != fold),
                    np.flatnonzero((sample_folds == fold) & labels.labelled_mask),
                )


def _count_samples(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def _find_duplicate_groups(X: Any, codes: NDArray[np.int64]) -> NDArray[np.intp]:
    """Return the near-duplicate group of each text, or singleton groups if `X` is not texts."""
    if len(getattr(X, "shape", [len(codes)])) == 1:
        samples = X.to_pylist() if hasattr(X, "to_pylist") else list(X)
        if samples and all(isinstance(sample, str) for sample in samples):
            return find_duplicates(to_corpus(samples), _core.CallContext()).get_groups(codes)
    return np.arange(len(codes))
