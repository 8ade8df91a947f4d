"""The base class of the taggers, and validation of their training data."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clfast._base import Estimator, check_is_fitted
from clfast._nlp.sentences import Sentences, check_sentence_counts
from clfast._utils.param_validation import BOOLEAN, NONE, STRING, InstanceOf, ListOf, OneOf, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import BoolArray, Float64Array, LabelArray, SentencesLike, StateDict
from clfast._utils.validation import check_sample_weight
from clfast.tagging._tags import AllowedTags, Tag, TagsLike

_CLASSES: Rule = ListOf(STRING, 2) | ListOf(InstanceOf(int, "an integer"), 2)

_DOCSTRING_ENTRIES = {
    "tagger_sentences": """
        sentences : iterable of list of str
            The words of each sentence.""",
    "tagger_tags": """
        tags : iterable of list or None
            For each sentence, the tag of each word: a str, an int, a set of allowed tags, or None
            if the word is unlabelled. None instead of a list marks an unlabelled sentence.""",
    "tagger_sample_weight": """
        sample_weight : array-like of shape (n_sentences,), default=None
            Non-negative weight of each sentence. None gives each sentence the weight 1.""",
    "tagger_classes_": """
        classes_ : ndarray of shape (n_tags,)
            Tags, in sorted order.""",
    "tagger_column_": """
        column_ : {"upos", "xpos"} or None
            CoNLL-U column that `clfast tag apply` writes. None unless a command trained the
            tagger.""",
    "tagger_probabilities": """
        probabilities : list of ndarray of shape (n_words, n_tags)
            For each sentence, the marginal probabilities in the order of `classes_`.""",
    "tagger_confidence": """
        confidence : ndarray of shape (n_sentences,)
            Mean marginal probability of the predicted tags, or 1 for an empty sentence.""",
}


class SequenceTagger(Estimator):
    """Base class of all clfast taggers."""

    _docstring_entries: ClassVar[Mapping[str, str]] = _DOCSTRING_ENTRIES
    classes_: LabelArray
    column_: str | None
    #: False for a model from release 0.3.0, in which `-LRB-` and `(` are different words.
    _unescapes_brackets: bool

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def predict(self, sentences: SentencesLike) -> list[list[Any]]:
        """Predict the most probable tag sequence of each sentence.

        Parameters
        ----------
        %(tagger_sentences)s

        Returns
        -------
        tags : list of list of str or int
            For each sentence, the tag of each word.
        """
        encoded = self._encode_sentences(sentences)
        return encoded.decode(self.classes_.tolist(), self._predict_codes(encoded))

    def score(
        self, sentences: SentencesLike, tags: TagsLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute the accuracy on the labelled words.

        Parameters
        ----------
        %(tagger_sentences)s
        %(tagger_tags)s
        %(tagger_sample_weight)s

        Returns
        -------
        accuracy : float
            Weighted fraction of the labelled words whose predicted tag is an allowed tag.
        """
        encoded = self._encode_sentences(sentences)
        gold = AllowedTags.from_iterable(tags, encoded, extra_classes=self.classes_.tolist())
        sentence_weights = _check_sentence_weights(encoded, sample_weight)
        token_weights = np.repeat(sentence_weights, encoded.lengths) * gold.labelled_mask
        if not token_weights.any():
            raise ValueError(
                "tags has no labelled word with a positive weight; score needs at least 1"
            )
        to_gold_code = np.array([gold.classes.index(tag) for tag in self.classes_.tolist()])
        is_correct = gold.tag_sets[gold.set_indices, to_gold_code[self._predict_codes(encoded)]]
        return float(np.average(is_correct, weights=token_weights))

    def _encode_sentences(self, sentences: SentencesLike, name: str = "sentences") -> Sentences:
        """Encode `sentences` for prediction, with the same bracket unescaping as in `fit`."""
        check_is_fitted(self)
        encoded = Sentences.from_iterable(sentences, name)
        return encoded.unescape_brackets() if self._unescapes_brackets else encoded

    def _predict_codes(self, sentences: Sentences) -> NDArray[np.uint32]:
        """Return the index in `classes_` of the predicted tag of each token."""
        raise NotImplementedError

    def _get_tokenizer_vocabulary(self) -> list[str]:
        """Return training words, which include at least all those that contain punctuation."""
        raise NotImplementedError

    def _set_classes(self, classes: list[Tag]) -> None:
        self.classes_ = np.array(classes, object)
        self.column_ = None
        self._unescapes_brackets = True

    def _get_fitted_state(self) -> StateDict:
        return {
            "classes": self.classes_.tolist(),
            "column": self.column_,
            "unescapes_brackets": self._unescapes_brackets,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        self._set_classes(state.read_value("classes", _CLASSES))
        self.column_ = state.read_value("column", NONE | OneOf("upos", "xpos"))
        self._unescapes_brackets = bool(state.read_value("unescapes_brackets", NONE | BOOLEAN))


class TaggedSentences(NamedTuple):
    """Encoded sentences, the allowed tags of each token, and the weight of each sentence."""

    sentences: Sentences
    tags: AllowedTags
    weights: Float64Array


def check_tagged_sentences(
    sentences: SentencesLike, tags: TagsLike, sample_weight: ArrayLike | None
) -> TaggedSentences:
    """Validate the arguments of `fit`, and drop the sentences that are empty or have weight 0."""
    encoded = Sentences.from_iterable(sentences).unescape_brackets()
    allowed_tags = AllowedTags.from_iterable(tags, encoded)
    allowed_tags.require_two_classes()
    weights = _check_sentence_weights(encoded, sample_weight)
    return select_sentences(encoded, allowed_tags, weights, (weights > 0) & (encoded.lengths > 0))


def select_sentences(
    sentences: Sentences, tags: AllowedTags, weights: Float64Array, mask: BoolArray
) -> TaggedSentences:
    selected_tags = tags.select(np.repeat(mask, sentences.lengths))
    if not selected_tags.labelled_mask.any():
        raise ValueError(
            "no sentence with a positive sample_weight has a tag; fit needs at least 1"
        )
    return TaggedSentences(sentences.select(mask), selected_tags, weights[mask])


def _check_sentence_weights(sentences: Sentences, sample_weight: ArrayLike | None) -> Float64Array:
    if sample_weight is not None and np.ndim(sample_weight) == 1:
        check_sentence_counts(sentences=sentences, sample_weight=np.asarray(sample_weight))
    weights = check_sample_weight(sample_weight, len(sentences))
    return np.ones(len(sentences)) if weights is None else weights
