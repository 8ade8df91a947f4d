"""Smoothed emission probabilities P(word | tag), also for out-of-vocabulary words.

Each word's tag counts are increased by `alpha` pseudo-counts, distributed by its orthographic
features. The distribution is a back-off interpolation: it starts from the tags of rare words, and
is refined by the words of the same shape, then by suffixes of increasing length, and finally by the
case-folded word.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from clfast import _core
from clfast._nlp.sentences import UNKNOWN_WORD_ID, as_corpus, lookup_word_ids
from clfast._utils.param_validation import IntegerRange, RealRange
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float64Array, StateDict
from clfast._utils.vocabulary import restore_words, words_to_state

ALPHA = RealRange(1e-9, 1e6)
#: A model file with another version was trained on different orthographic features.
SUPPORTED_FEATURES_VERSION = IntegerRange(_core.FEATURES_VERSION, _core.FEATURES_VERSION)
#: Words with at most this count are the training data for out-of-vocabulary words.
_MAX_RARE_WORD_COUNT = 10
#: The total weight of a more frequent word, relative to that of a rare word.
_FREQUENT_WORD_WEIGHT = 1e-3
#: For each back-off level, the pseudo-count of the distribution from the previous level.
_BACKOFF_WEIGHTS = 3.0, 3.0, 3.0, 3.0, 3.0, 0.5
_TAG_PSEUDO_COUNT = 1e-3
_MIN_PROBABILITY = 1e-20
_MAX_STORED_COUNT = 1e30


class EmissionModel:
    """`counts` has shape (n_words, n_tags), with a row for each of the normalized `words`."""

    def __init__(self, words: list[str], counts: Float64Array, alpha: float) -> None:
        self.words = words
        self.counts = counts
        self.alpha = alpha

    def __reduce__(self) -> tuple[object, ...]:
        return EmissionModel, (self.words, self.counts, self.alpha)

    @cached_property
    def word_to_index(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    @cached_property
    def _word_weights(self) -> Float64Array:
        """Weight of one token of each word, such that each rare word has a total weight of 1."""
        word_counts = self.counts.sum(axis=1)
        type_weights = np.where(word_counts <= _MAX_RARE_WORD_COUNT, 1.0, _FREQUENT_WORD_WEIGHT)
        return type_weights / np.maximum(word_counts, 1.0)

    @cached_property
    def _tag_prior(self) -> Float64Array:
        tag_counts = (self._word_weights[:, None] * self.counts).sum(axis=0) + _TAG_PSEUDO_COUNT
        return tag_counts / tag_counts.sum()

    @cached_property
    def _backoff_table(self) -> tuple[NDArray[np.uint64], Float64Array]:
        """The sorted keys of the orthographic features, and the tag counts of each feature."""
        keys = _compute_backoff_keys(self.words)
        n_words, n_levels = keys.shape
        level_weights = [*[self._word_weights] * (n_levels - 1), np.ones(n_words)]
        weights = np.column_stack(level_weights) * (keys > 0)
        feature_keys, feature_indices = np.unique(keys.ravel(), return_inverse=True)
        indptr = np.arange(n_words + 1) * n_levels
        membership = sp.csc_array(
            (weights.ravel(), feature_indices, indptr), (len(feature_keys), n_words)
        )
        return feature_keys, membership @ self.counts

    def compute_prior_counts(self, words: list[str]) -> Float64Array:
        """Compute the pseudo-counts of `words`, of shape (len(words), n_tags)."""
        feature_keys, feature_counts = self._backoff_table
        probabilities = np.tile(self._tag_prior, (len(words), 1))
        for keys, weight in zip(_compute_backoff_keys(words).T, _BACKOFF_WEIGHTS, strict=True):
            indices = np.searchsorted(feature_keys, keys).clip(max=len(feature_keys) - 1)
            level_counts = feature_counts[indices] * (feature_keys[indices] == keys)[:, None]
            level_totals = level_counts.sum(axis=1, keepdims=True)
            probabilities = (level_counts + weight * probabilities) / (level_totals + weight)
        return self.alpha * np.maximum(probabilities, _MIN_PROBABILITY)

    @cached_property
    def _tag_totals(self) -> Float64Array:
        return (self.counts + self.compute_prior_counts(self.words)).sum(axis=0)

    def compute_emissions(self, words: list[str]) -> Float64Array:
        """Compute P(word | tag), of shape (len(words), n_tags)."""
        word_ids = lookup_word_ids(self.word_to_index, words)
        counts = self.compute_prior_counts(words)
        in_vocabulary = word_ids != UNKNOWN_WORD_ID
        counts[in_vocabulary] += self.counts[word_ids[in_vocabulary]]
        return counts / self._tag_totals

    def to_state(self) -> StateDict:
        return words_to_state(self.words) | {
            "word_counts": self.counts,
            "alpha": self.alpha,
            "features": _core.FEATURES_VERSION,
        }

    @classmethod
    def from_state(cls, state: StateReader, n_tags: int) -> EmissionModel:
        state.read_value("features", SUPPORTED_FEATURES_VERSION)
        words = restore_words(state)
        counts = state.read_array("word_counts", (len(words), n_tags), np.float64)
        is_valid = (counts >= 0) & (counts < _MAX_STORED_COUNT)
        if not is_valid.all():
            raise ValueError(
                f"word_counts contains {counts[~is_valid][0]}; each count must be in "
                f"[0, {_MAX_STORED_COUNT:g})"
            )
        return cls(words, counts, state.read_value("alpha", ALPHA))


def _compute_backoff_keys(words: list[str]) -> NDArray[np.uint64]:
    """Hash the orthographic feature of each word at each back-off level. 0 means no feature."""
    return _core.compute_word_signatures(_core.CallContext(1), as_corpus(words))


def normalize_counts(counts: Float64Array, axis: int = -1) -> Float64Array:
    """Convert counts to probabilities along `axis`, which are uniform where all counts are zero."""
    totals = counts.sum(axis=axis, keepdims=True)
    return np.where(totals > 0, counts / np.where(totals > 0, totals, 1), 1 / counts.shape[axis])
