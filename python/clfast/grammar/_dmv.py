"""The dependency model with valence."""

import reprlib
from collections.abc import Collection, Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._base import Estimator, check_is_fitted, rollback_on_error
from clfast._nlp.emission_model import normalize_counts
from clfast._nlp.sentences import Sentences, check_sentence_lengths, lookup_word_ids
from clfast._utils.convergence import iterate_until_converged
from clfast._utils.param_validation import STRING, STRINGS, IntegerRange, ListOf, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import BoolArray, Float64Array, SentencesLike, StateDict
from clfast.grammar._flat_trees import MAX_LENGTH, warn_about_flat_trees
from clfast.grammar._metrics import HeadsLike, attachment_scores

#: The lower bound on probabilities in `predict`, so that an unseen event prevents no parse.
_MIN_PROBABILITY = 1e-9
#: Smaller expected counts are set to zero, since their products would be subnormal and slow.
_MIN_EXPECTED_COUNT = 1e-30

_DOCSTRING_ENTRIES = {
    "tags": """
        tags : iterable of list of str
            The part-of-speech tags of each sentence.""",
}


class DMV(Estimator):
    """Dependency model with valence, which induces dependency trees from tag sequences.

    This is the model of Klein and Manning (2004), fitted by EM from their harmonic initialization.

    Parameters
    ----------
    max_iter : int, default=100
        Maximum number of EM iterations.
    tol : float, default=1e-6
        EM stops when the relative increase of the log-likelihood is less than `tol`.
    ignore : collection of str, default=("PUNCT",)
        Tags that are removed from the input. `predict` attaches their words to the root word.
    max_length : int, default=150
        Maximum number of tags in a sentence. `fit` skips a longer sentence, and `predict` returns
        a flat tree for it.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    tags_ : list of str
        The tags seen during `fit`, in sorted order.
    root_ : ndarray of shape (n_tags,)
        Probability that each tag is the root.
    attach_ : ndarray of shape (n_tags, 2, n_tags)
        Attachment probabilities, indexed by head, direction (left, right) and dependent.
    stop_ : ndarray of shape (n_tags, 2, 2)
        Probability of generating no further dependent, indexed by head, direction and whether the
        head already has a dependent in that direction.
    log_likelihoods_ : ndarray of shape (n_iter,)
        Log-likelihood before each iteration. It is non-decreasing.
    n_skipped_ : int
        Number of training sentences that were longer than `max_length`.

    Examples
    --------
    >>> from clfast.grammar import DMV
    >>> tags = [["NOUN", "VERB"], ["VERB"], ["DET", "NOUN", "VERB", "PUNCT"]]
    >>> DMV().fit(tags).predict([["NOUN", "VERB", "PUNCT"]])
    [[2, 0, 2]]
    """

    _docstring_entries: ClassVar[Mapping[str, str]] = _DOCSTRING_ENTRIES
    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | {
        "max_iter": IntegerRange(0),
        "tol": RealRange(0),
        "ignore": STRINGS,
        "max_length": MAX_LENGTH,
    }

    def __init__(
        self,
        *,
        max_iter: int = 100,
        tol: float = 1e-6,
        ignore: Collection[str] = ("PUNCT",),
        max_length: int = 150,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.max_iter = max_iter
        self.tol = tol
        self.ignore = ignore
        self.max_length = max_length
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "tags_")

    @rollback_on_error
    def fit(self, tags: SentencesLike, y: None = None) -> Self:
        """Fit the model by EM.

        Parameters
        ----------
        %(tags)s
        %(y_ignored)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        self._ignored_tags = sorted(self.ignore)
        sentences, _ = self._remove_ignored_tags(Sentences.from_iterable(tags, "tags"))
        self.n_skipped_ = int((sentences.lengths > self.max_length).sum())
        has_valid_length = (sentences.lengths > 0) & (sentences.lengths <= self.max_length)
        if not has_valid_length.any():
            raise ValueError(
                f"no sentence has from 1 to max_length={self.max_length} tags; "
                f"the lengths are {reprlib.repr(sentences.lengths.tolist())}"
            )
        sentences = sentences.select(has_valid_length)
        self.tags_ = sorted(
            {sentences.words[tag_id] for tag_id in np.unique(sentences.ids).tolist()}
        )
        n_tags = len(self.tags_)
        if n_tags > _core.MAX_TAGS:
            raise ValueError(
                f"tags has {n_tags:,} distinct values; the maximum is {_core.MAX_TAGS:,}, since "
                "DMV expects part-of-speech tags, not words"
            )
        context = self._create_context()
        kernel_arrays = self._encode_tags(sentences), sentences.offsets, n_tags
        # Harmonic initialization: an arc has the weight 1 / length, and every other event 1.
        unit_weights: _core.DmvProbabilities = {
            "root": np.ones(n_tags),
            "attachment": np.ones((n_tags, 2, n_tags)),
            "decision": np.ones((n_tags, 2, 2, 2)),
        }
        counts = _core.compute_dmv_counts(
            context, kernel_arrays, unit_weights, self.max_length, True
        )
        probabilities = _estimate_probabilities(counts, min_count=0)
        history: list[float] = []
        for _ in iterate_until_converged(history, self.max_iter, self.tol, show=bool(self.verbose)):
            counts = _core.compute_dmv_counts(
                context, kernel_arrays, probabilities, self.max_length, False
            )
            history.append(counts.log_likelihoods[np.isfinite(counts.log_likelihoods)].sum())
            probabilities = _estimate_probabilities(counts, _MIN_EXPECTED_COUNT)
        self.root_ = probabilities["root"]
        self.attach_ = probabilities["attachment"]
        self.stop_ = probabilities["decision"][..., 0].copy()
        self.log_likelihoods_ = np.array(history, np.float64)
        return self

    def predict(self, tags: SentencesLike) -> list[list[int]]:
        """Predict the most probable dependency tree of each sentence.

        A sentence that is longer than `max_length` or has no parse gets a flat tree, and a warning
        reports the number of such sentences.

        Parameters
        ----------
        %(tags)s

        Returns
        -------
        heads : list of list of int
            For each sentence, the 1-based head of each word, or 0 for the root.
        """
        check_is_fitted(self)
        MAX_LENGTH.check("max_length", self.max_length)
        sentences = Sentences.from_iterable(tags, "tags")
        filtered, is_retained = self._remove_ignored_tags(sentences)
        kernel_arrays = self._encode_tags(filtered), filtered.offsets, len(self.tags_) + 1
        # These positions exclude the ignored tags, and are -1 in a sentence without a parse.
        filtered_heads = _core.predict_dmv_heads(
            self._create_context(),
            kernel_arrays,
            self._build_parsing_probabilities(),
            self.max_length,
        )
        is_flat = filtered.sum_by_sentence(filtered_heads < 0) > 0
        warn_about_flat_trees(filtered.lengths, is_flat, self.max_length)

        positions = np.arange(len(sentences.ids)) - _repeat_sentence_starts(sentences) + 1
        head_indices = _repeat_sentence_starts(filtered) + filtered_heads.clip(1) - 1
        heads = np.full(len(sentences.ids), -1)
        heads[is_retained] = np.where(
            filtered_heads > 0, positions[is_retained][head_indices], filtered_heads
        )
        # Words without a head are attached to the root, which in a flat tree is the first word.
        sentence_roots = sentences.sum_by_sentence(positions * (heads == 0)).clip(1)
        roots = np.repeat(sentence_roots, sentences.lengths).astype(int)
        heads = np.where(heads < 0, roots * (positions != roots), heads)
        return sentences.split_by_sentence(heads.tolist())

    def score(self, tags: SentencesLike, heads: HeadsLike) -> float:
        """Compute the directed attachment accuracy.

        Parameters
        ----------
        %(tags)s
        heads : iterable of list of int or None
            For each sentence, the 1-based gold head of each word, 0 for the root, or None if the
            word is not to be scored.

        Returns
        -------
        accuracy : float
            Fraction of words whose predicted head is correct, excluding those with ignored tags.
        """
        sentences = Sentences.from_iterable(tags, "tags")
        gold_heads = self._mask_ignored_heads(sentences, heads)
        return attachment_scores(gold_heads, self.predict(sentences))["directed"]

    def _mask_ignored_heads(self, sentences: Sentences, heads: HeadsLike) -> list[list[int | None]]:
        """Return `heads` with None for each word that has an ignored tag."""
        check_is_fitted(self)
        encoded_heads = Sentences.from_hashables(heads, "heads")
        check_sentence_lengths(tags=sentences, heads=encoded_heads)
        _, is_retained = self._remove_ignored_tags(sentences)
        codes = np.where(is_retained, encoded_heads.ids, len(encoded_heads.words))
        return sentences.decode([*encoded_heads.words, None], codes)

    def _remove_ignored_tags(self, sentences: Sentences) -> tuple[Sentences, BoolArray]:
        """Return `sentences` without the ignored tags, and the mask of the retained tokens."""
        tag_mask = np.array([tag not in self._ignored_tags for tag in sentences.words], bool)
        is_retained = tag_mask[sentences.ids]
        offsets = np.append(0, np.cumsum(is_retained)).astype(np.uintp)[sentences.offsets]
        return Sentences(sentences.words, sentences.ids[is_retained], offsets), is_retained

    def _encode_tags(self, sentences: Sentences) -> NDArray[np.uint32]:
        """Return each token's index in `tags_`, or `len(tags_)` for an unknown tag."""
        tag_to_code = {tag: code for code, tag in enumerate(self.tags_)}
        codes = lookup_word_ids(tag_to_code, sentences.words)
        return np.minimum(codes, len(self.tags_))[sentences.ids]

    def _build_parsing_probabilities(self) -> _core.DmvProbabilities:
        """Return the probabilities with an extra, unknown tag, which has the mean of all tags."""
        root = _append_mean(self.root_, 0)
        attachment = _append_mean(_append_mean(self.attach_, 0), 2)
        stop = _append_mean(self.stop_, 0)
        return {
            "root": np.maximum(root, _MIN_PROBABILITY),
            "attachment": np.maximum(attachment, _MIN_PROBABILITY),
            "decision": np.maximum(np.stack([stop, 1 - stop], -1), _MIN_PROBABILITY),
        }

    def _get_fitted_state(self) -> StateDict:
        return {
            "tags": self.tags_,
            "ignored": self._ignored_tags,
            "root": self.root_,
            "attach": self.attach_,
            "stop": self.stop_,
            "log_likelihoods": self.log_likelihoods_,
            "n_skipped": self.n_skipped_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        self.tags_ = state.read_value("tags", ListOf(STRING))
        self._ignored_tags = state.read_value("ignored", ListOf(STRING, 0))
        n_tags = len(self.tags_)
        self.root_ = _read_probabilities(state, "root", (n_tags,))
        self.attach_ = _read_probabilities(state, "attach", (n_tags, 2, n_tags))
        self.stop_ = _read_probabilities(state, "stop", (n_tags, 2, 2))
        self.log_likelihoods_ = state.read_array("log_likelihoods", (None,), np.float64)
        self.n_skipped_ = state.read_value("n_skipped", IntegerRange(0))


def _read_probabilities(state: StateReader, key: str, shape: tuple[int, ...]) -> Float64Array:
    probabilities = state.read_array(key, shape, np.float64)
    is_invalid = (probabilities < 0) | (probabilities > 1)
    if is_invalid.any():
        raise ValueError(
            f"{key} contains {probabilities[is_invalid][0]}; each probability must be in [0, 1]"
        )
    return probabilities


def _repeat_sentence_starts(sentences: Sentences) -> NDArray[np.intp]:
    """Return, for each token, the index of the first token of its sentence."""
    return np.repeat(sentences.offsets[:-1].astype(np.intp), sentences.lengths)


def _append_mean(array: Float64Array, axis: int) -> Float64Array:
    return np.concatenate([array, array.mean(axis=axis, keepdims=True)], axis)


def _estimate_probabilities(counts: _core.DmvCounts, min_count: float) -> _core.DmvProbabilities:
    """Run the M-step. Counts below `min_count` are treated as zero."""

    def normalize_event_counts(event_counts: Float64Array) -> Float64Array:
        return normalize_counts(np.where(event_counts < min_count, 0, event_counts))

    return {
        "root": normalize_event_counts(counts.root_counts),
        "attachment": normalize_event_counts(counts.attachment_counts),
        "decision": normalize_event_counts(counts.decision_counts),
    }
