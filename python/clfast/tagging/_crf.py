"""The conditional random field tagger."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clfast import _core
from clfast._base import Estimator, draw_seed, rollback_on_error
from clfast._nlp.emission_model import SUPPORTED_FEATURES_VERSION
from clfast._nlp.sentences import Sentences, as_corpus
from clfast._nlp.word_tokenizer import select_punctuated_words
from clfast._utils.param_validation import (
    NONE,
    RANDOM_STATE,
    STRING,
    IntegerRange,
    ListOf,
    RealRange,
    Rule,
)
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    Float32Array,
    Float64Array,
    RandomStateLike,
    SentencesLike,
    StateDict,
)
from clfast.tagging._base import SequenceTagger, check_tagged_sentences, select_sentences
from clfast.tagging._tags import AllowedTags, TagsLike

#: The default `n_epochs` is `_EPOCH_SCALE / sqrt(n_tokens)`, clipped to this range.
_EPOCH_SCALE = 2000
_MIN_EPOCHS = 2
_MAX_EPOCHS = 15


class Tagger(SequenceTagger):
    """Linear-chain conditional random field over orthographic features of words in context.

    Parameters
    ----------
    n_epochs : int or None, default=None
        Number of passes over the sentences. None uses `2000 / sqrt(n_tokens)`, clipped to the
        range from 2 to 15.
    n_members : int, default=2
        Number of models that are trained in parallel, each with a different sentence order, and
        then averaged.
    learning_rate : float, default=0.2
        Step size of AdaGrad.
    dropout : float, default=0.1
        Probability that a feature is omitted from an update.
    word_dropout : float, default=0.5
        A word that occurs `n` times is treated as out-of-vocabulary with probability
        `word_dropout / (word_dropout + n)`.
    %(random_state)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(tagger_classes_)s
    %(tagger_column_)s
    feature_keys_ : ndarray of shape (n_features,), dtype=uint64
        Hash of each feature.
    coef_ : ndarray of shape (n_features, n_tags)
        Weight of each feature for each tag.
    transitions_ : ndarray of shape (n_tags, n_tags)
        Score of each transition, indexed by the previous and the next tag.
    n_epochs_ : int
        Number of epochs that were run.

    Examples
    --------
    >>> from clfast.tagging import Tagger
    >>> sentences = [["the", "dog", "barks"], ["a", "cat", "naps"]]
    >>> tags = [["DET", "NOUN", "VERB"], ["DET", None, "VERB"]]
    >>> Tagger(random_state=0).fit(sentences, tags).predict([["a", "dog", "digs"]])
    [['DET', 'NOUN', 'VERB']]
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | {
        "n_epochs": NONE | IntegerRange(1, 10**6),
        "n_members": IntegerRange(1, 256),
        "learning_rate": RealRange(0, 10, exclusive=True),
        "dropout": RealRange(0, 0.9),
        "word_dropout": RealRange(0, 1e6),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        *,
        n_epochs: int | None = None,
        n_members: int = 2,
        learning_rate: float = 0.2,
        dropout: float = 0.1,
        word_dropout: float = 0.5,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_epochs = n_epochs
        self.n_members = n_members
        self.learning_rate = learning_rate
        self.dropout = dropout
        self.word_dropout = word_dropout
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(
        self, sentences: SentencesLike, tags: TagsLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the tagger, sampling each sentence in proportion to its weight.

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
        return self._fit_encoded(*check_tagged_sentences(sentences, tags, sample_weight))

    def _fit_encoded(self, sentences: Sentences, tags: AllowedTags, weights: Float64Array) -> Self:
        has_tags = sentences.sum_by_sentence(tags.labelled_mask) > 0
        sentences, tags, weights = select_sentences(sentences, tags, weights, has_tags)
        self.n_epochs_ = self.n_epochs or int(
            np.clip(_EPOCH_SCALE / len(sentences.ids) ** 0.5, _MIN_EPOCHS, _MAX_EPOCHS)
        )
        settings: _core.CrfSettings = {
            "n_epochs": self.n_epochs_,
            "n_members": self.n_members,
            "learning_rate": self.learning_rate,
            "dropout": self.dropout,
            "word_dropout": self.word_dropout,
            "seed": draw_seed(self.random_state),
        }
        words = as_corpus(sentences.words)
        with self._open_progress_context("Tagger") as context:
            parameters = _core.fit_crf(
                context,
                sentences.kernel_arrays,
                words,
                tags.kernel_arrays,
                weights / weights.max(),
                settings,
            )
        self.feature_keys_ = parameters.feature_keys
        self.coef_ = parameters.weights
        self.transitions_ = parameters.transitions
        self._punctuated_words = sorted(select_punctuated_words(sentences.words))
        self._set_classes(tags.classes)
        self._crf: _core.Crf | None = None
        return self

    def predict_proba(self, sentences: SentencesLike) -> list[Float32Array]:
        """Predict the marginal tag probabilities of each word.

        Parameters
        ----------
        %(tagger_sentences)s

        Returns
        -------
        %(tagger_probabilities)s
        """
        encoded = self._encode_sentences(sentences)
        marginals = self._run_inference(encoded, with_marginals=True).marginals
        return np.split(marginals, encoded.offsets[1:].astype(np.intp))[:-1]

    def confidence(self, sentences: SentencesLike) -> Float64Array:
        """Compute the expected accuracy of `predict` on each sentence.

        The sentences with the lowest confidence are the most informative to annotate, per word.

        Parameters
        ----------
        %(tagger_sentences)s

        Returns
        -------
        %(tagger_confidence)s
        """
        encoded = self._encode_sentences(sentences)
        prediction = self._run_inference(encoded, with_marginals=True)
        codes = prediction.tags
        marginals = prediction.marginals
        errors = 1 - marginals[np.arange(len(codes)), codes].astype(np.float64).clip(0, 1)
        return 1 - encoded.sum_by_sentence(errors) / np.maximum(encoded.lengths, 1)

    def _predict_codes(self, sentences: Sentences) -> NDArray[np.uint32]:
        return self._run_inference(sentences, with_marginals=False).tags

    def _run_inference(self, sentences: Sentences, *, with_marginals: bool) -> _core.CrfPrediction:
        if self._crf is None:
            self._crf = _core.Crf(self.feature_keys_, self.coef_, self.transitions_)
        return self._crf.predict(
            self._create_context(),
            sentences.kernel_arrays,
            as_corpus(sentences.words),
            with_marginals,
        )

    def _get_tokenizer_vocabulary(self) -> list[str]:
        return self._punctuated_words

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | ({"_crf": None} if "_crf" in vars(self) else {})

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {
            "features": _core.FEATURES_VERSION,
            "keys": self.feature_keys_,
            "coef": self.coef_,
            "transitions": self.transitions_,
            "n_epochs": self.n_epochs_,
            "punctuated": self._punctuated_words,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        state.read_value("features", SUPPORTED_FEATURES_VERSION)
        n_tags = len(self.classes_)
        self.feature_keys_ = state.read_array("keys", (None,), np.uint64)
        self.coef_ = state.read_array("coef", (len(self.feature_keys_), n_tags), np.float32)
        self.transitions_ = state.read_array("transitions", (n_tags, n_tags), np.float32)
        self.n_epochs_ = state.read_value("n_epochs", IntegerRange(1))
        self._punctuated_words = state.read_value("punctuated", ListOf(STRING, 0))
        self._crf = _core.Crf(self.feature_keys_, self.coef_, self.transitions_)
