"""The hidden Markov model tagger."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clfast import _core
from clfast._base import Estimator, rollback_on_error
from clfast._nlp.emission_model import ALPHA, EmissionModel, normalize_counts
from clfast._nlp.sentences import Sentences
from clfast._utils.convergence import iterate_until_converged
from clfast._utils.param_validation import IntegerRange, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float64Array, SentencesLike, StateDict
from clfast.tagging._base import SequenceTagger, check_tagged_sentences
from clfast.tagging._tags import AllowedTags, TagsLike

_TRANSITION_PSEUDO_COUNT = 0.1
_MAX_SAMPLE_WEIGHT = 1e12


class HMMTagger(SequenceTagger):
    """First-order hidden Markov model, which can also be fitted on unlabelled sentences.

    Parameters
    ----------
    alpha : float, default=0.1
        Pseudo-count of each word, distributed among the tags by its orthographic features.
    max_iter : int, default=1
        Maximum number of Baum-Welch iterations, which run only if some word has no unique tag.
    tol : float, default=1e-5
        Baum-Welch stops when the relative increase of the objective is less than `tol`.
    unlabelled_weight : float, default=0.1
        Factor on the weight of a sentence that has no tags.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(tagger_classes_)s
    %(tagger_column_)s
    transitions_ : ndarray of shape (n_tags + 1, n_tags + 1)
        Transition probabilities, indexed by the previous and the next tag. The last row is the
        start of the sentence, and the last column is its end.
    objectives_ : ndarray of shape (n_iter,)
        Log-likelihood plus log-prior before each iteration. It is non-decreasing.

    Examples
    --------
    >>> from clfast.tagging import HMMTagger
    >>> sentences = [["the", "dog", "barks"], ["a", "cat", "naps"], ["a", "dog", "naps"]]
    >>> tags = [["DET", "NOUN", "VERB"], ["DET", "NOUN", "VERB"], None]
    >>> HMMTagger().fit(sentences, tags).predict([["the", "cat", "digs"]])
    [['DET', 'NOUN', 'VERB']]
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | {
        "alpha": ALPHA,
        "max_iter": IntegerRange(0),
        "tol": RealRange(0),
        "unlabelled_weight": RealRange(0, 1e6),
    }

    def __init__(
        self,
        *,
        alpha: float = 0.1,
        max_iter: int = 1,
        tol: float = 1e-5,
        unlabelled_weight: float = 0.1,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.unlabelled_weight = unlabelled_weight
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(
        self, sentences: SentencesLike, tags: TagsLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the tagger by counting tags, and then by Baum-Welch if some are missing.

        Parameters
        ----------
        %(tagger_sentences)s
        %(tagger_tags)s
        %(tagger_sample_weight)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        context = self._create_context()
        encoded, allowed_tags, weights = check_tagged_sentences(sentences, tags, sample_weight)
        if weights.max() > _MAX_SAMPLE_WEIGHT:
            raise ValueError(
                f"sample_weight contains {weights.max():g}; HMMTagger uses weights as sentence "
                f"counts, so each must be at most {_MAX_SAMPLE_WEIGHT:g}"
            )
        encoded = encoded.normalize(context, lowercase=False)
        has_tags = encoded.sum_by_sentence(allowed_tags.labelled_mask) > 0
        weights = weights * np.where(has_tags, 1, self.unlabelled_weight)
        emission_counts = _count_emissions(encoded, allowed_tags, weights)
        transition_counts = _count_transitions(encoded, allowed_tags, weights)
        initial_model = EmissionModel(encoded.words, emission_counts, self.alpha)
        prior_counts = initial_model.compute_prior_counts(encoded.words)
        objectives: list[float] = []
        max_iter = self.max_iter if (allowed_tags.codes < 0).any() else 0
        for _ in iterate_until_converged(objectives, max_iter, self.tol, show=bool(self.verbose)):
            emissions = normalize_counts(emission_counts + prior_counts, 0)
            transitions = normalize_counts(transition_counts + _TRANSITION_PSEUDO_COUNT)
            counts = _core.compute_hmm_counts(
                context,
                encoded.kernel_arrays,
                emissions,
                transitions,
                allowed_tags.kernel_arrays,
                weights,
            )
            emission_counts = counts.emission_counts
            transition_counts = counts.transition_counts
            emission_log_prior = (prior_counts * np.log(emissions)).sum()
            transition_log_prior = _TRANSITION_PSEUDO_COUNT * np.log(transitions).sum()
            objectives.append(counts.log_likelihood + emission_log_prior + transition_log_prior)
        self._emission_model = EmissionModel(encoded.words, emission_counts, self.alpha)
        self.transitions_ = normalize_counts(transition_counts + _TRANSITION_PSEUDO_COUNT)
        self.objectives_ = np.array(objectives, np.float64)
        self._set_classes(allowed_tags.classes)
        return self

    def emissions(self, words: list[str]) -> Float64Array:
        """Compute the emission probabilities of `words`.

        Parameters
        ----------
        words : list of str
            Words, which may be out of the vocabulary.

        Returns
        -------
        emissions : ndarray of shape (len(words), n_tags)
            `P(word | tag)`, in the order of `classes_`.
        """
        encoded = self._encode_sentences([words], "words")
        encoded = encoded.normalize(self._create_context(), lowercase=False)
        return self._emission_model.compute_emissions(encoded.words)[encoded.ids]

    def _predict_codes(self, sentences: Sentences) -> NDArray[np.uint32]:
        return _core.predict_hmm_tags(
            self._create_context(),
            sentences.kernel_arrays,
            self.emissions(sentences.words),
            self.transitions_,
        )

    def _get_tokenizer_vocabulary(self) -> list[str]:
        return self._emission_model.words

    def _get_fitted_state(self) -> StateDict:
        return {
            **super()._get_fitted_state(),
            **self._emission_model.to_state(),
            "transitions": self.transitions_,
            "objectives": self.objectives_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        n_tags = len(self.classes_)
        self._emission_model = EmissionModel.from_state(state, n_tags)
        self.transitions_ = state.read_array("transitions", (n_tags + 1, n_tags + 1), np.float64)
        self.objectives_ = state.read_array("objectives", (None,), np.float64)


def _count_emissions(
    sentences: Sentences, tags: AllowedTags, weights: Float64Array
) -> Float64Array:
    """Count the (word, tag) pairs of the tokens that have a unique tag."""
    codes = tags.codes
    is_observed = codes >= 0
    token_weights = np.repeat(weights, sentences.lengths)
    counts = np.zeros((len(sentences.words), len(tags.classes)))
    np.add.at(counts, (sentences.ids[is_observed], codes[is_observed]), token_weights[is_observed])
    return counts


def _count_transitions(
    sentences: Sentences, tags: AllowedTags, weights: Float64Array
) -> Float64Array:
    """Count the transitions between tokens that both have a unique tag."""
    # The sentence boundary is an extra tag, inserted before each sentence and after the last.
    boundary_code = len(tags.classes)
    starts = sentences.offsets[:-1].astype(np.intp)
    codes = np.append(np.insert(tags.codes, starts, boundary_code), boundary_code)
    transition_weights = np.insert(np.repeat(weights, sentences.lengths), starts, weights)
    is_observed = (codes[:-1] >= 0) & (codes[1:] >= 0)
    counts = np.zeros((boundary_code + 1, boundary_code + 1))
    np.add.at(
        counts, (codes[:-1][is_observed], codes[1:][is_observed]), transition_weights[is_observed]
    )
    return counts
