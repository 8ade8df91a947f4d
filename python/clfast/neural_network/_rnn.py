"""Recurrent networks for text classification and sequence tagging."""

from collections.abc import Iterable, Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from clfast._base import rollback_on_error
from clfast._nlp.sentences import Sentences
from clfast._utils.param_validation import BOOLEAN, NONE, IntegerRange, OneOf, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float64Array, RandomStateLike, SentencesLike, StateDict, StrPath
from clfast.neural_network._base import Tensors
from clfast.neural_network._sequence import (
    LAYER_SIZE,
    SequenceClassifier,
    SequenceLayer,
    SequenceNetwork,
)
from clfast.tagging._base import SequenceTagger, check_tagged_sentences, select_sentences

#: For each gate of a cell, the factor of a unit's forget bias in the gate's initial bias.
_GATE_BIAS_FACTORS = {"simple": [0], "gru": [0, 1, 0], "lstm": [-1, 1, 0, 0]}
#: A unit with the forget bias `b` has a time constant of about `exp(b)` steps.
_MAX_FORGET_BIAS = 6.0


class _RecurrentNetwork(SequenceNetwork):
    _parameter_rules: ClassVar[dict[str, Rule]] = SequenceNetwork._parameter_rules | {
        "cell": OneOf(*_GATE_BIAS_FACTORS),
        "hidden_size": LAYER_SIZE,
        "n_layers": IntegerRange(1, 100),
        "bidirectional": BOOLEAN,
        "truncate": NONE | IntegerRange(1),
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "recurrent_parameters": """
            cell : {"lstm", "gru", "simple"}, default="lstm"
                Type of the recurrent cell. "simple" has no gates.
            hidden_size : int, default=128
                Number of units in each direction of each layer.
            n_layers : int, default=1
                Number of stacked recurrent layers.
            bidirectional : bool, default=True
                Whether each layer also processes the sequence in reverse.
            truncate : int or None, default=None
                Segment length, in words, of truncated backpropagation through time. The hidden
                state crosses segment boundaries, but the gradient does not. None disables
                truncation.""",
    }
    _architecture_parameter_names: ClassVar[tuple[str, ...]] = (
        "cell",
        "hidden_size",
        "n_layers",
        "bidirectional",
        "truncate",
    )
    _min_auto_epochs = 6

    def _build_sequence_layers(self) -> list[SequenceLayer]:
        parameters = self._architecture_parameters
        n_directions = 2 if parameters["bidirectional"] else 1
        # Only the last layer of a classifier is pooled. A tagger has no `pooling`.
        poolings = [None] * (parameters["n_layers"] - 1) + [parameters.get("pooling")]
        return [
            SequenceLayer(
                n_directions * parameters["hidden_size"],
                {
                    "cell": parameters["cell"],
                    "n_directions": n_directions,
                    "pooling": pooling,
                    "truncate": parameters["truncate"],
                },
            )
            for pooling in poolings
        ]

    def _initialize_layer(
        self, rng: np.random.RandomState, n_inputs: int, n_outputs: int
    ) -> Tensors:
        n_units = self.hidden_size
        gate_factors = _GATE_BIAS_FACTORS[self.cell]
        n_directions = n_outputs // n_units
        weight_shape = (n_directions * (n_inputs + n_units), len(gate_factors) * n_units)
        # Most units start with a short time constant and a few with a long one, following Tallec
        # and Ollivier (2018). Without the long ones, the gradient vanishes over long distances.
        forget_biases = _MAX_FORGET_BIAS * np.linspace(0, 1, n_units) ** 2
        biases = np.tile(np.outer(gate_factors, forget_biases).ravel(), n_directions)
        return [rng.uniform(-1, 1, weight_shape) / np.sqrt(n_units), biases]


class RNNClassifier(SequenceClassifier, _RecurrentNetwork):
    """Recurrent text classifier, whose hidden states are pooled over the sequence.

    Parameters
    ----------
    %(recurrent_parameters)s
    pooling : {"max", "mean", "last"}, default="max"
        Reduction of the last layer's hidden states to one vector.
    %(embedding_parameters)s
    min_count : int, default=1
        %(min_count_description)s
    %(token_parameters)s
    dropout : float, default=0.5
        %(dropout_description)s
    %(embedding_dropout)s
    solver : {"adam", "lazy_adam", "sgd", "adagrad", "rmsprop"}, default="lazy_adam"
        %(solver_description)s
    learning_rate : {"constant", "linear", "invscaling", "adaptive"}, default="linear"
        %(learning_rate_description)s
    learning_rate_init : float, default=0.01
        %(learning_rate_init_description)s
    %(momentum)s
    %(batch_size)s
    max_iter : int or None, default=None
        Maximum number of epochs. None is 6, or up to 100 so that a small data set gets 400 steps.
    alpha : float, default=0.0
        %(alpha_description)s
    clip_norm : float or None, default=5.0
        %(clip_norm_description)s
    %(early_stopping)s
    %(validation_fraction)s
    %(n_iter_no_change)s
    tol : float, default=0.0
        %(tol_description)s
    %(dtype)s
    %(random_state)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(classes_)s
    %(vocabulary_)s
    %(network_attributes)s

    Examples
    --------
    >>> from clfast.neural_network import RNNClassifier
    >>> X = [["dog", "bites", "man"], ["man", "bites", "dog"]]
    >>> model = RNNClassifier(hidden_size=16, embedding_size=16, random_state=0)
    >>> model.fit(X, ["ordinary", "news"]).predict(X).tolist()
    ['ordinary', 'news']
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = _RecurrentNetwork._parameter_rules | {
        "pooling": OneOf("max", "mean", "last")
    }
    _architecture_parameter_names = (*_RecurrentNetwork._architecture_parameter_names, "pooling")

    def __init__(
        self,
        cell: str = "lstm",
        hidden_size: int = 128,
        *,
        n_layers: int = 1,
        bidirectional: bool = True,
        truncate: int | None = None,
        pooling: str = "max",
        embedding_size: int = 128,
        vectors: StrPath | None = None,
        freeze_vectors: bool = False,
        min_count: int = 1,
        lowercase: bool = True,
        spelling: bool = True,
        dropout: float = 0.5,
        embedding_dropout: float = 0.3,
        solver: str = "lazy_adam",
        learning_rate: str = "linear",
        learning_rate_init: float = 0.01,
        momentum: float = 0.9,
        batch_size: int = 32,
        max_iter: int | None = None,
        alpha: float = 0.0,
        clip_norm: float | None = 5.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: float = 10,
        tol: float = 0.0,
        dtype: DTypeLike = "float32",
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.cell = cell
        self.hidden_size = hidden_size
        self.n_layers = n_layers
        self.bidirectional = bidirectional
        self.truncate = truncate
        self.pooling = pooling
        self.embedding_size = embedding_size
        self.vectors = vectors
        self.freeze_vectors = freeze_vectors
        self.min_count = min_count
        self.lowercase = lowercase
        self.spelling = spelling
        self.dropout = dropout
        self.embedding_dropout = embedding_dropout
        self.solver = solver
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.momentum = momentum
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.alpha = alpha
        self.clip_norm = clip_norm
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.dtype = dtype
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose


class RNNTagger(SequenceTagger, _RecurrentNetwork):
    """Recurrent sequence tagger, which predicts each word's tag from its hidden state.

    Parameters
    ----------
    %(recurrent_parameters)s
    %(embedding_parameters)s
    min_count : int, default=2
        %(min_count_description)s
    %(token_parameters)s
    dropout : float, default=0.3
        %(dropout_description)s
    %(embedding_dropout)s
    solver : {"adam", "lazy_adam", "sgd", "adagrad", "rmsprop"}, default="lazy_adam"
        %(solver_description)s
    learning_rate : {"constant", "linear", "invscaling", "adaptive"}, default="linear"
        %(learning_rate_description)s
    learning_rate_init : float, default=0.01
        %(learning_rate_init_description)s
    %(momentum)s
    %(batch_size)s
    max_iter : int or None, default=None
        Maximum number of epochs. None is 6, or up to 100 so that a small data set gets 400 steps.
    alpha : float, default=0.0
        %(alpha_description)s
    clip_norm : float or None, default=5.0
        %(clip_norm_description)s
    %(early_stopping)s
    %(validation_fraction)s
    %(n_iter_no_change)s
    tol : float, default=0.0
        %(tol_description)s
    %(dtype)s
    %(random_state)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The tags.
    column_ : {"upos", "xpos"} or None
        The CoNLL-U column that `clfast tag` fills, or None if the command did not train the model.
    %(vocabulary_)s
    %(network_attributes)s

    Examples
    --------
    >>> from clfast.neural_network import RNNTagger
    >>> sentences = [["dogs", "bark"], ["cats", "purr"]]
    >>> tagger = RNNTagger(hidden_size=16, embedding_size=16, min_count=1, random_state=0)
    >>> tagger.fit(sentences, [["NOUN", "VERB"], ["NOUN", "VERB"]]).predict([["cats", "bark"]])
    [['NOUN', 'VERB']]
    """

    def __init__(
        self,
        cell: str = "lstm",
        hidden_size: int = 128,
        *,
        n_layers: int = 1,
        bidirectional: bool = True,
        truncate: int | None = None,
        embedding_size: int = 128,
        vectors: StrPath | None = None,
        freeze_vectors: bool = False,
        min_count: int = 2,
        lowercase: bool = True,
        spelling: bool = True,
        dropout: float = 0.3,
        embedding_dropout: float = 0.3,
        solver: str = "lazy_adam",
        learning_rate: str = "linear",
        learning_rate_init: float = 0.01,
        momentum: float = 0.9,
        batch_size: int = 32,
        max_iter: int | None = None,
        alpha: float = 0.0,
        clip_norm: float | None = 5.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: float = 10,
        tol: float = 0.0,
        dtype: DTypeLike = "float32",
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.cell = cell
        self.hidden_size = hidden_size
        self.n_layers = n_layers
        self.bidirectional = bidirectional
        self.truncate = truncate
        self.embedding_size = embedding_size
        self.vectors = vectors
        self.freeze_vectors = freeze_vectors
        self.min_count = min_count
        self.lowercase = lowercase
        self.spelling = spelling
        self.dropout = dropout
        self.embedding_dropout = embedding_dropout
        self.solver = solver
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.momentum = momentum
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.alpha = alpha
        self.clip_norm = clip_norm
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.dtype = dtype
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(
        self,
        sentences: SentencesLike,
        tags: Iterable[Iterable[str | int | None]],
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit the network to the tagged words.

        Parameters
        ----------
        sentences : iterable of lists of str
            Tokenized sentences.
        tags : iterable of lists of str, int or None
            The tag of each word. None marks an untagged word.
        sample_weight : array-like of shape (n_sentences,), default=None
            Non-negative weight of each sentence. None gives each sentence the weight 1.

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        encoded, encoded_tags, weights = check_tagged_sentences(sentences, tags, sample_weight)
        n_ambiguous = np.count_nonzero(encoded_tags.labelled_mask & (encoded_tags.codes < 0))
        if n_ambiguous:
            raise ValueError(
                f"tags has a set of tags for {n_ambiguous} word(s); RNNTagger requires one tag or "
                "None for each word, so use Tagger for sets"
            )
        has_tag = encoded.sum_by_sentence(encoded_tags.labelled_mask) > 0
        encoded, encoded_tags, weights = select_sentences(encoded, encoded_tags, weights, has_tag)
        self._set_classes(encoded_tags.classes)
        token_weights = np.repeat(weights, encoded.lengths) * encoded_tags.labelled_mask
        codes = encoded_tags.codes.clip(0).astype(np.uint32)
        self._fit_sentences(encoded, codes, token_weights, strata=np.zeros(len(encoded), int))
        return self

    def predict_proba(self, sentences: SentencesLike) -> list[Float64Array]:
        """Predict the tag probabilities of each word.

        Parameters
        ----------
        sentences : iterable of lists of str
            Tokenized sentences.

        Returns
        -------
        probabilities : list of ndarray of shape (n_words, n_classes)
            For each sentence, the tag probabilities in the order of `classes_`.
        """
        encoded = self._encode_sentences(sentences)
        probabilities = np.exp(self._compute_token_log_probabilities(encoded))
        return np.split(probabilities, encoded.offsets[1:].astype(np.intp))[:-1]

    def _compute_token_log_probabilities(self, sentences: Sentences) -> Float64Array:
        # An empty sentence would be encoded as one unknown token, and so add a row.
        return self._compute_log_probabilities(sentences.select(sentences.lengths > 0))

    def _predict_codes(self, sentences: Sentences) -> NDArray[np.uint32]:
        return self._compute_token_log_probabilities(sentences).argmax(axis=1).astype(np.uint32)

    def _get_tokenizer_vocabulary(self) -> list[str]:
        return self._embedding_vocabulary.words

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | self._get_network_state()

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        self._restore_network(state)
