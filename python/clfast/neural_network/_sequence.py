"""Base classes of the networks whose input is a sequence of words."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clfast import _core
from clfast._base import (
    Classifier,
    check_is_fitted,
    draw_seed,
    rollback_on_error,
    warn_unless_converged,
)
from clfast._nlp.sentences import Sentences
from clfast._utils.arrays import FLOAT_DTYPES
from clfast._utils.labels import encode_labels, restore_classes
from clfast._utils.param_validation import BOOLEAN, NONE, InstanceOf, IntegerRange, Rule
from clfast._utils.softmax import log_softmax, predict_class_indices
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    Float32Array,
    Float64Array,
    FloatArray,
    IndexArray,
    LabelArray,
    LabelsLike,
    SentencesLike,
    StateDict,
)
from clfast._utils.validation import check_sample_weight
from clfast._utils.validation_split import draw_validation_mask
from clfast.neural_network._base import (
    HALF_OPEN_UNIT_INTERVAL,
    TARGET_STEP_COUNT,
    BaseNetwork,
    Tensors,
    TrainingOptions,
    create_initial_state,
    layers_to_state,
)
from clfast.neural_network._embedding import EmbeddingVocabulary

LAYER_SIZE = IntegerRange(1, 2**16)
_DTYPE_OPTIONS = ("float32", "float64", np.float32, np.float64)
#: The bound of the uniform initialization. It is small, so that the embedding of a rare word is
#: not dominated by its random initial value.
_INITIAL_EMBEDDING_SCALE = 0.02
_MAX_AUTO_EPOCHS = 100


@dataclass(frozen=True)
class SequenceLayer:
    """A layer between the embedding and the output layer."""

    output_size: int
    settings: _core.ConvolutionLayer | _core.RecurrentLayer


def choose_epoch_count(n_samples: int, batch_size: int, min_epochs: int) -> int:
    """Return the epochs for `TARGET_STEP_COUNT` steps, within `[min_epochs, _MAX_AUTO_EPOCHS]`."""
    steps_per_epoch = math.ceil(n_samples / batch_size)
    return max(min(math.ceil(TARGET_STEP_COUNT / steps_per_epoch), _MAX_AUTO_EPOCHS), min_epochs)


class SequenceNetwork(BaseNetwork):
    """An embedding layer, convolutional or recurrent layers, and a softmax output layer."""

    _parameter_rules: ClassVar[dict[str, Rule]] = BaseNetwork._parameter_rules | {
        "embedding_size": LAYER_SIZE,
        "vectors": NONE | InstanceOf(str | os.PathLike, "the path of a file"),
        "freeze_vectors": BOOLEAN,
        "min_count": IntegerRange(1),
        "lowercase": BOOLEAN,
        "spelling": BOOLEAN,
        "embedding_dropout": HALF_OPEN_UNIT_INTERVAL,
        "batch_size": IntegerRange(1),
        "max_iter": NONE | IntegerRange(1),
        "dtype": Rule(
            "float32 or float64", lambda value: any(value == option for option in _DTYPE_OPTIONS)
        ),
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "embedding_parameters": """
            embedding_size : int, default=128
                Dimension of the word embeddings. Ignored if `vectors` is set.
            vectors : str, path-like or None, default=None
                Text file of word2vec, fastText or GloVe vectors that initialize the embeddings.
                The model stores the vectors of the training words and the first 100,000 of the
                file, so prediction does not need the file.
            freeze_vectors : bool, default=False
                Whether the embeddings are fixed at their initial values. Requires `vectors`.""",
        "min_count_description": """
            Minimum number of occurrences in the training data for a word to get an embedding.""",
        "token_parameters": """
            lowercase : bool, default=True
                Whether to lowercase words before the vocabulary lookup.
            spelling : bool, default=True
                Whether to add embeddings of a word's shape and its suffixes of 1 to 3 characters,
                which also represent out-of-vocabulary words.""",
        "embedding_dropout": """
            embedding_dropout : float, default=0.3
                Fraction of the embedding elements that is set to zero in each training step.""",
        "batch_size": """
            batch_size : int, default=32
                Maximum number of sequences in a minibatch.""",
        "dtype": """
            dtype : {"float32", "float64"}, default="float32"
                Floating-point type of the weights and of the computation.""",
        "vocabulary_": """
            vocabulary_ : dict of str to int
                Index of each word's row in the embedding matrix, `coefs_[0]`.""",
    }
    #: The hyperparameters that define the sequence layers. Their names are keys in model files.
    _architecture_parameter_names: ClassVar[tuple[str, ...]]
    #: The number of epochs for a large data set, with `max_iter=None`.
    _min_auto_epochs: ClassVar[int]
    #: The values of `_architecture_parameter_names` at the time of the fit.
    _architecture_parameters: dict[str, Any]
    _embedding_vocabulary: EmbeddingVocabulary
    batch_size: int

    def _build_sequence_layers(self) -> list[SequenceLayer]:
        """Return the layers that `_architecture_parameters` defines."""
        raise NotImplementedError

    def _initialize_layer(
        self, rng: np.random.RandomState, n_inputs: int, n_outputs: int
    ) -> Tensors:
        """Return the initial weights and biases of a sequence layer."""
        raise NotImplementedError

    @property
    def vocabulary_(self) -> dict[str, int]:
        """Index of each word's row in the embedding matrix, `coefs_[0]`."""
        return self._embedding_vocabulary.word_to_row

    def _fit_sentences(
        self,
        sentences: Sentences,
        codes: NDArray[np.uint32],
        weights: Float64Array | None,
        strata: IndexArray,
    ) -> None:
        """Train the network.

        `codes` and `weights` have one element for each sentence, or in a tagger for each token.
        `strata` has one for each sentence.
        """
        seed = draw_seed(self.random_state)
        dtype = np.dtype(self.dtype)
        self._architecture_parameters = {
            name: getattr(self, name) for name in self._architecture_parameter_names
        }
        rng = np.random.RandomState(seed % 2**32)
        tensors, extra_vectors = self._initialize_embedding(rng, sentences)
        architecture = self._build_architecture(tensors[0])
        for n_inputs, n_outputs in pairwise(architecture["layer_sizes"][1:-1]):
            tensors += self._initialize_layer(rng, n_inputs, n_outputs)
        validation_mask = (
            draw_validation_mask(strata, None, self.validation_fraction, seed)
            if self.early_stopping
            else None
        )
        n_samples = len(sentences) - (0 if validation_mask is None else int(validation_mask.sum()))
        max_epochs = self.max_iter or choose_epoch_count(
            n_samples, self.batch_size, self._min_auto_epochs
        )
        settings = self._build_settings(n_samples=n_samples, max_epochs=max_epochs, seed=seed)
        vocabulary = self._embedding_vocabulary
        with self._open_progress_context(type(self).__name__) as context:
            tokens, sequence_starts = vocabulary.encode_tokens(context, sentences, dtype)
            result = _core.fit_network(
                context,
                tokens,
                codes,
                architecture,
                settings,
                create_initial_state([tensor.astype(dtype, copy=False) for tensor in tensors]),
                output_activation="softmax",
                sample_weight=weights,
                validation_mask=validation_mask,
                sequence_starts=sequence_starts,
            )
        has_fixed_epoch_count = self.learning_rate == "linear" or self.max_iter is None
        warn_unless_converged(result.converged or has_fixed_epoch_count, self.max_iter, depth=1)
        tensors = result.parameters
        if extra_vectors:
            all_words = [*vocabulary.words, *extra_vectors]
            self._embedding_vocabulary = replace(vocabulary, words=all_words)
            tensors[0] = np.vstack([tensors[0], np.array(list(extra_vectors.values()))])
        self._set_fitted_attributes(tensors, result.loss_curve, result.validation_scores)

    def _get_training_options(self) -> TrainingOptions:
        return TrainingOptions(
            input_dropout=self.embedding_dropout, freeze_input_layer=self.freeze_vectors
        )

    def _initialize_embedding(
        self, rng: np.random.RandomState, sentences: Sentences
    ) -> tuple[Tensors, dict[str, Float32Array]]:
        """Set `_embedding_vocabulary`.

        Return the embedding layer's tensors, and the pretrained vectors of the words that do not
        occur in `sentences`.
        """
        if self.freeze_vectors and self.vectors is None:
            raise ValueError("freeze_vectors is True; it must be False when vectors is None")
        vocabulary = EmbeddingVocabulary.from_sentences(
            sentences,
            self.min_count,
            lowercase=bool(self.lowercase),
            use_signatures=bool(self.spelling),
        )
        pretrained_vectors = (
            {}
            if self.vectors is None
            else vocabulary.read_pretrained_vectors(self.vectors, sentences)
        )
        # A training word with a pretrained vector is exempt from `min_count`.
        training_words = vocabulary.normalize_words(sentences.words)
        pretrained_words = (word for word in training_words if word in pretrained_vectors)
        words = list(dict.fromkeys([*vocabulary.words, *pretrained_words]))
        if not words:
            raise ValueError(
                "the labelled texts contain no word that occurs at least "
                f"min_count={self.min_count} time(s)"
            )
        vocabulary = replace(vocabulary, words=words)
        self._embedding_vocabulary = vocabulary
        embedding_size = self.embedding_size
        if pretrained_vectors:
            embedding_size = len(next(iter(pretrained_vectors.values())))
        embeddings = rng.uniform(
            -_INITIAL_EMBEDDING_SCALE, _INITIAL_EMBEDDING_SCALE, (len(vocabulary), embedding_size)
        ).astype(np.float32)
        # Signature embeddings start at zero, so that they do not perturb a pretrained vector.
        embeddings[: len(vocabulary.signature_keys)] = 0
        if pretrained_vectors:
            for word, row in vocabulary.word_to_row.items():
                embeddings[row] = pretrained_vectors.pop(word, embeddings[row])
        return [embeddings, np.zeros(embedding_size)], pretrained_vectors

    def _build_architecture(self, embeddings: FloatArray) -> _core.NetworkArchitecture:
        layers = self._build_sequence_layers()
        hidden_sizes = [layer.output_size for layer in layers]
        return {
            "layer_sizes": [*embeddings.shape, *hidden_sizes, len(self.classes_)],
            "activation": "relu",
            "sequence_layers": [layer.settings for layer in layers],
        }

    def _set_fitted_attributes(
        self, tensors: Tensors, loss_curve: list[float], validation_scores: list[float]
    ) -> None:
        super()._set_fitted_attributes(tensors, loss_curve, validation_scores)
        self.n_iter_ = len(loss_curve)

    def _compute_log_probabilities(self, sentences: Sentences) -> Float64Array:
        """Return a row for each sentence, or in a tagger for each token."""
        check_is_fitted(self)
        if not len(sentences):
            return np.empty((0, len(self.classes_)))
        context = self._create_context()
        tensors = self._get_tensors()
        tokens, sequence_starts = self._embedding_vocabulary.encode_tokens(
            context, sentences, tensors[0].dtype
        )
        architecture = self._build_architecture(tensors[0])
        scores = _core.compute_network_scores(
            context, tokens, architecture, tensors, sequence_starts
        )
        return log_softmax(scores.astype(np.float64))

    def _get_network_state(self) -> StateDict:
        return self._embedding_vocabulary.to_state() | {
            **self._architecture_parameters,
            "layers": layers_to_state(self._get_tensors()),
            "losses": self.loss_curve_,
            "scores": self.validation_scores_,
        }

    def _restore_network(self, state: StateReader) -> None:
        self._embedding_vocabulary = EmbeddingVocabulary.from_state(state)
        self._architecture_parameters = {
            name: state.read_value(name, self._parameter_rules[name])
            for name in self._architecture_parameter_names
        }
        layers = state.read_substates("layers")
        embedding_shape = (len(self._embedding_vocabulary), None)
        dtype = layers[0].read_array("weights", embedding_shape, *FLOAT_DTYPES).dtype
        tensors: Tensors = []
        for layer in layers:
            tensors.append(layer.read_array("weights", (None, None), dtype))
            tensors.append(layer.read_array("biases", (None,), dtype))
        self._restore_fitted_attributes(tensors, state)
        # A forward pass makes the kernel validate the tensor shapes against the architecture.
        self._compute_log_probabilities(Sentences.from_iterable([[""]]))


class SequenceClassifier(Classifier, SequenceNetwork):
    """Base class of the networks that predict one class for each sequence."""

    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "X_sequences": """
            X : iterable of lists of str
                Tokenized texts, one for each sample. An empty list counts as one unknown word.""",
    }

    @rollback_on_error
    def fit(self, X: SentencesLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the network to the labelled sequences.

        Parameters
        ----------
        %(X_sequences)s
        %(y)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        sentences = Sentences.from_iterable(X, "X")
        labels = encode_labels(y, len(sentences)).require_two_classes()
        weights = check_sample_weight(sample_weight, len(sentences))
        training_mask = labels.labelled_mask
        if weights is not None:
            training_mask = training_mask & (weights > 0)
            weights = weights[training_mask]
        if not training_mask.any():
            raise ValueError(
                "sample_weight is zero for every labelled sequence; at least one must be positive"
            )
        self.classes_ = labels.classes
        codes = labels.codes[training_mask].astype(np.uint32)
        self._fit_sentences(sentences.select(training_mask), codes, weights, strata=codes)
        return self

    def predict(self, X: SentencesLike) -> LabelArray:
        """Predict the most probable class of each sequence.

        Parameters
        ----------
        %(X_sequences)s

        Returns
        -------
        %(y_pred)s
        """
        class_indices = predict_class_indices(self.predict_log_proba(X))
        return self.classes_[class_indices]

    def predict_proba(self, X: SentencesLike) -> Float64Array:
        """Predict the class probabilities of each sequence.

        Parameters
        ----------
        %(X_sequences)s

        Returns
        -------
        %(probabilities)s
        """
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: SentencesLike) -> Float64Array:
        """Predict the logarithm of the class probabilities of each sequence.

        Parameters
        ----------
        %(X_sequences)s

        Returns
        -------
        %(log_probabilities)s
        """
        return self._compute_log_probabilities(Sentences.from_iterable(X, "X"))

    def _get_fitted_state(self) -> StateDict:
        return self._get_network_state() | {"classes": self.classes_}

    def _set_fitted_state(self, state: StateReader) -> None:
        self.classes_ = restore_classes(state)
        self._restore_network(state)
