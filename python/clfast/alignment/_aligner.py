"""The word aligner."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, NamedTuple, Self, cast

import numpy as np

from clfast import _core
from clfast._base import Estimator, check_is_fitted, rollback_on_error
from clfast._nlp.sentences import Sentences, lookup_word_ids
from clfast._utils.param_validation import BOOLEAN, NONE, IntegerRange, OneOf, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import BoolArray, SentencesLike, StateDict
from clfast._utils.vocabulary import SUPPORTED_TOKENIZER_VERSION, restore_words, words_to_state
from clfast.alignment._links import (
    LINK_DOCSTRING_ENTRIES,
    SYMMETRIZATION_METHOD,
    Link,
    Links,
    LinksLike,
    alignment_error_rate,
    encode_parallel_text,
)

#: Parameters whose values at `fit` are also used by `align`. The rest may be changed after `fit`.
_FIT_PARAMETER_RULES: dict[str, Rule] = {
    "model": OneOf("hmm", "diagonal", "ibm1"),
    "agreement": BOOLEAN,
    "alpha": RealRange(0, 1e3),
    "twin_count": RealRange(0, 1e6),
    "null_probability": RealRange(1e-6, 0.99),
    "tension": RealRange(0, 14),
    "lowercase": BOOLEAN,
    "prefix": NONE | IntegerRange(1),
}
#: Avoids a division by zero for a source word that has no links.
_MIN_SOURCE_TOTAL = 1e-30

_DOCSTRING_ENTRIES = LINK_DOCSTRING_ENTRIES | {
    "parallel_text": """
        source : iterable of list of str
            The words of each sentence in the source language.
        target : iterable of list of str
            The words of the translation of each sentence.""",
}


class _StoredArray(NamedTuple):
    """The key, shape and dtype of an array in a model file."""

    key: str
    shape: tuple[int | None, ...]
    dtype: type[np.generic]


#: Maps each field of `_core.AlignerArrays` to its stored form. `key` is part of the model format.
_STORED_ARRAYS = {
    "row_offsets": _StoredArray("starts", (None,), np.uintp),
    "target_ids": _StoredArray("targets", (None,), np.uint32),
    "pair_counts": _StoredArray("counts", (None, None), np.float32),
    "source_totals": _StoredArray("source_totals", (None, 2), np.float32),
    "target_totals": _StoredArray("target_totals", (None, 2), np.float32),
    "jump_weights": _StoredArray("jumps", (2, None), np.float32),
}


class SkippedPairWarning(UserWarning):
    """Warning that some sentence pairs exceed `max_length` and have no links."""


class Aligner(Estimator):
    """Unsupervised word aligner for sentences and their translations.

    Parameters
    ----------
    model : {"hmm", "diagonal", "ibm1"}, default="hmm"
        Distortion model: learned jump probabilities, the diagonal prior of fast_align, or the
        uniform prior of IBM Model 1.
    agreement : bool, default=True
        Whether to train the two directions jointly, so that their links agree.
    n_iter : int, default=4
        Number of EM iterations. The HMM is initialized by three additional iterations of Model 1.
    symmetrize : str, default="posterior"
        "posterior" selects each link whose probability, the geometric mean of the two directions,
        is at least `threshold`. Any `method` of the function `symmetrize` instead combines the
        most probable links of each direction.
    threshold : float, default=0.45
        Minimum link probability for `symmetrize="posterior"`.
    alpha : float, default=0.002
        Pseudo-count of every word pair.
    twin_count : float, default=2.0
        Additional pseudo-count of a pair of identical words, such as names and numbers.
    null_probability : float, default=0.2
        Probability that a word is unaligned. Model 1 instead treats null as one more word.
    tension : float, default=4.0
        Strength of the diagonal prior.
    lowercase : bool, default=True
        Whether to convert words to lowercase.
    prefix : int or None, default=None
        Number of characters to which words are truncated, which pools the inflected forms of a
        word in a small corpus. None does not truncate.
    max_length : int, default=500
        Maximum number of words in a sentence. A pair with a longer sentence has no links, and
        `align` issues a warning with the number of such pairs.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    log_likelihoods_ : ndarray of shape (n_total_iter, 2)
        Before each iteration, the log-likelihood of the target given the source, and the reverse.
    n_skipped_ : int
        Number of training pairs with a sentence that is empty or longer than `max_length`.

    Examples
    --------
    >>> from clfast.alignment import Aligner
    >>> source = [["the", "house"], ["the", "book"], ["a", "book"]] * 5
    >>> target = [["das", "Haus"], ["das", "Buch"], ["ein", "Buch"]] * 5
    >>> Aligner().fit(source, target).align([["a", "house"]], [["ein", "Haus"]])
    [[(0, 0), (1, 1)]]
    """

    _docstring_entries: ClassVar[Mapping[str, str]] = _DOCSTRING_ENTRIES
    _parameter_rules: ClassVar[dict[str, Rule]] = {
        **Estimator._parameter_rules,
        **_FIT_PARAMETER_RULES,
        "n_iter": IntegerRange(1, 10**6),
        "symmetrize": OneOf("posterior") | SYMMETRIZATION_METHOD,
        "threshold": RealRange(0, 1, exclusive=True),
        "max_length": IntegerRange(1, 2000),
    }

    def __init__(
        self,
        model: str = "hmm",
        *,
        agreement: bool = True,
        n_iter: int = 4,
        symmetrize: str = "posterior",
        threshold: float = 0.45,
        alpha: float = 0.002,
        twin_count: float = 2.0,
        null_probability: float = 0.2,
        tension: float = 4.0,
        lowercase: bool = True,
        prefix: int | None = None,
        max_length: int = 500,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.model = model
        self.agreement = agreement
        self.n_iter = n_iter
        self.symmetrize = symmetrize
        self.threshold = threshold
        self.alpha = alpha
        self.twin_count = twin_count
        self.null_probability = null_probability
        self.tension = tension
        self.lowercase = lowercase
        self.prefix = prefix
        self.max_length = max_length
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_arrays")

    @rollback_on_error
    def fit(self, source: SentencesLike, target: SentencesLike) -> Self:
        """Fit the translation models of both directions by EM.

        Parameters
        ----------
        %(parallel_text)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        self._fit_params = {name: getattr(self, name) for name in _FIT_PARAMETER_RULES}
        source, target = self._encode_pairs(source, target)
        is_empty, is_too_long = find_skipped_pairs(source, target, self.max_length)
        self.n_skipped_ = int((is_empty | is_too_long).sum())
        if self.n_skipped_ == len(source):
            raise ValueError(
                f"no sentence pair has from 1 to max_length={self.max_length} words in both source "
                f"and target; {is_empty.sum():,} are empty and {is_too_long.sum():,} are too long"
            )
        with self._open_progress_context("Aligner") as context:
            result = _core.fit_aligner(
                context, _build_bitext(source, target), self._build_settings(), self.n_iter
            )
        self._arrays = result.arrays
        self.log_likelihoods_ = result.log_likelihoods
        self._set_vocabularies(source.words, target.words)
        return self

    def align(self, source: SentencesLike, target: SentencesLike) -> list[list[Link]]:
        """Align the words of sentence pairs, which need not have been passed to `fit`.

        Parameters
        ----------
        %(parallel_text)s

        Returns
        -------
        %(links)s
        """
        return self._compute_links(source, target).to_lists()

    def score(
        self,
        source: SentencesLike,
        target: SentencesLike,
        sure: LinksLike,
        possible: LinksLike | None = None,
    ) -> float:
        """Compute 1 minus the alignment error rate.

        This requires gold links, so a parameter search needs a custom scorer.

        Parameters
        ----------
        %(parallel_text)s
        %(gold_links)s

        Returns
        -------
        score : float
            `1 - alignment_error_rate(self.align(source, target), sure, possible)`.
        """
        return 1 - alignment_error_rate(self.align(source, target), sure, possible)

    def translations(self, word: str) -> dict[str, float]:
        """Return the translation probabilities of a source word.

        Parameters
        ----------
        word : str
            A word of the source language.

        Returns
        -------
        probabilities : dict of str to float
            The fraction of the links of `word` to each target word, in descending order. Empty if
            `word` is out of the vocabulary.
        """
        check_is_fitted(self)
        [normalized_word] = self._normalize_words(Sentences.from_iterable([[word]], "word")).words
        source_id = self._source_word_to_id.get(normalized_word)
        if source_id is None:
            return {}
        row_slice = slice(*self._arrays["row_offsets"][source_id : source_id + 2].tolist())
        counts = self._arrays["pair_counts"][row_slice, 0].astype(np.float64)
        total = max(float(self._arrays["source_totals"][source_id, 0]), _MIN_SOURCE_TOTAL)
        probabilities = counts / total
        target_ids = self._arrays["target_ids"][row_slice]
        return {
            self._target_words[target_ids[index]]: float(probabilities[index])
            for index in np.argsort(-probabilities, kind="stable")
        }

    def _compute_links(self, source: SentencesLike, target: SentencesLike) -> Links:
        check_is_fitted(self)
        self._check_parameters()
        source, target = self._encode_pairs(source, target)
        _, is_too_long = find_skipped_pairs(source, target, self.max_length)
        if is_too_long.any():
            message = (
                f"{is_too_long.sum():,} pair(s) have a sentence of more than "
                f"max_length={self.max_length} words, and are not aligned"
            )
            warnings.warn(message, SkippedPairWarning, stacklevel=3)
        id_maps: _core.WordIdMaps = {
            "source": lookup_word_ids(self._source_word_to_id, source.words),
            "target": lookup_word_ids(self._target_word_to_id, target.words),
        }
        with self._open_progress_context("Links") as context:
            links = _core.align_bitext(
                context,
                _build_bitext(source, target),
                id_maps,
                self._arrays,
                self._build_settings(),
                self.symmetrize,
                self.threshold,
            )
        probabilities = np.sqrt(links.probabilities[:, 0] * links.probabilities[:, 1])
        return Links(links.positions, probabilities, links.link_counts)

    def _set_vocabularies(self, source_words: list[str], target_words: list[str]) -> None:
        self._source_words = source_words
        self._target_words = target_words
        self.__dict__.pop("_source_word_to_id", None)
        self.__dict__.pop("_target_word_to_id", None)

    @cached_property
    def _source_word_to_id(self) -> dict[str, int]:
        return _index_words(self._source_words)

    @cached_property
    def _target_word_to_id(self) -> dict[str, int]:
        return _index_words(self._target_words)

    def _encode_pairs(
        self, source: SentencesLike, target: SentencesLike
    ) -> tuple[Sentences, Sentences]:
        source, target = encode_parallel_text(source, target)
        return self._normalize_words(source), self._normalize_words(target)

    def _normalize_words(self, sentences: Sentences) -> Sentences:
        lowercase = bool(self._fit_params["lowercase"])
        normalized = sentences.normalize(self._create_context(), lowercase=lowercase)
        prefix = self._fit_params["prefix"]
        if not prefix:
            return normalized
        return normalized.replace_words([word[:prefix] for word in normalized.words])

    def _build_settings(self) -> _core.AlignerSettings:
        return {
            "model": self._fit_params["model"],
            "agreement": self._fit_params["agreement"],
            "alpha": self._fit_params["alpha"],
            "identical_word_count": self._fit_params["twin_count"],
            "null_probability": self._fit_params["null_probability"],
            "tension": self._fit_params["tension"],
            "max_length": self.max_length,
        }

    def _get_fitted_state(self) -> StateDict:
        return {
            **self._fit_params,
            **{_STORED_ARRAYS[name].key: array for name, array in self._arrays.items()},
            "tokenizer": _core.TOKENIZER_VERSION,
            "sides": [words_to_state(self._source_words), words_to_state(self._target_words)],
            "log_likelihoods": self.log_likelihoods_,
            "n_skipped": self.n_skipped_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        state.read_value("tokenizer", SUPPORTED_TOKENIZER_VERSION)
        self._fit_params = {
            name: state.read_value(name, rule) for name, rule in _FIT_PARAMETER_RULES.items()
        }
        arrays = {
            name: state.read_array(stored.key, stored.shape, stored.dtype)
            for name, stored in _STORED_ARRAYS.items()
        }
        self._arrays = cast("_core.AlignerArrays", arrays)
        source_words, target_words = map(restore_words, state.read_substates("sides"))
        self._set_vocabularies(source_words, target_words)
        state.read_array("source_totals", (len(source_words), 2))
        state.read_array("target_totals", (len(target_words), 2))
        self.log_likelihoods_ = state.read_array("log_likelihoods", (None, 2), np.float64)
        self.n_skipped_ = state.read_value("n_skipped", IntegerRange(0))
        # The kernel validates that the arrays are mutually consistent.
        self._compute_links([], [])


def find_skipped_pairs(
    source: Sentences, target: Sentences, max_length: int
) -> tuple[BoolArray, BoolArray]:
    """Return masks of the pairs with an empty sentence, and of those that are only too long."""
    is_empty = np.minimum(source.lengths, target.lengths) == 0
    return is_empty, ~is_empty & (np.maximum(source.lengths, target.lengths) > max_length)


def _index_words(words: list[str]) -> dict[str, int]:
    return {word: word_id for word_id, word in enumerate(words)}


def _build_bitext(source: Sentences, target: Sentences) -> _core.BitextArrays:
    return {
        "source": source.kernel_arrays,
        "target": target.kernel_arrays,
        "identical_words": lookup_word_ids(_index_words(target.words), source.words),
    }
