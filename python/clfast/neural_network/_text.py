"""Neural classifier of raw texts, which `clfast train --model` creates."""

from collections.abc import Iterator
from copy import copy
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from clfast import _core
from clfast._base import Classifier, Estimator, check_is_fitted, rollback_on_error
from clfast._utils.labels import UNLABELLED, encode_text_labels, restore_classes
from clfast._utils.param_validation import (
    NONE,
    RANDOM_STATE,
    STRING,
    STRINGS,
    InstanceOf,
    OneOf,
    Rule,
)
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    CsrMatrix,
    Float64Array,
    LabelArray,
    LabelsLike,
    MarkersLike,
    RandomStateLike,
    StateDict,
    TextsLike,
)
from clfast._utils.vocabulary import SUPPORTED_TOKENIZER_VERSION
from clfast.neural_network._classifier import MLPClassifier
from clfast.neural_network._cnn import CNNClassifier
from clfast.neural_network._rnn import RNNClassifier
from clfast.neural_network._sequence import choose_epoch_count
from clfast.text._analysis import Analysis
from clfast.text._tfidf import TfidfVectorizer
from clfast.text._validation import to_corpus, to_text_list

type NetworkClassifier = CNNClassifier | RNNClassifier | MLPClassifier

_NETWORK_CLASSIFIER = InstanceOf(
    CNNClassifier | RNNClassifier | MLPClassifier,
    "a CNNClassifier, an RNNClassifier or an MLPClassifier",
)
#: Texts tokenized at a time, which bounds the memory for the token lists.
_TOKENIZATION_BATCH_SIZE = 1024


class TextNetwork(Classifier):
    """Neural classifier of raw texts.

    A `CNNClassifier` or an `RNNClassifier` receives the tokenized texts, and an `MLPClassifier`
    their TF-IDF vectors.

    Parameters
    ----------
    network : {"cnn", "lstm", "mlp"} or estimator, default="cnn"
        The name of a default network, or a `CNNClassifier`, `RNNClassifier` or `MLPClassifier`,
        which is cloned.
    %(unlabelled)s
    random_state : int, RandomState instance or None, default=None
        If not None, overrides the `random_state` of `network`.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(classes_)s
    network_ : CNNClassifier, RNNClassifier or MLPClassifier
        The fitted network. Its classes are indices into `classes_`.
    vectorizer_ : TfidfVectorizer or None
        The vectorizer of an `MLPClassifier`, or None for the other networks.
    text_columns_ : list of str or None
        The text columns that `clfast train` read, or None after `fit`.
    label_column_ : str or None
        The label column that `clfast train` read, or None after `fit`.

    Examples
    --------
    >>> from clfast.neural_network import TextNetwork
    >>> texts = ["cats purr", "dogs bark", "cats nap", "dogs dig"]
    >>> model = TextNetwork("mlp", random_state=0).fit(texts, ["cat", "dog", "cat", "dog"])
    >>> model.predict(["purr", "bark"]).tolist()
    ['cat', 'dog']
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | {
        "network": OneOf("cnn", "lstm", "mlp") | _NETWORK_CLASSIFIER,
        "unlabelled": UNLABELLED,
        "random_state": RANDOM_STATE,
    }
    #: A `NetworkClassifier`, whose input type depends on `vectorizer_`.
    network_: Any
    vectorizer_: TfidfVectorizer | None
    text_columns_: list[str] | None
    label_column_: str | None

    def __init__(
        self,
        network: str | NetworkClassifier = "cnn",
        *,
        unlabelled: MarkersLike = "auto",
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.network = network
        self.unlabelled = unlabelled
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: TextsLike, y: LabelsLike) -> Self:
        """Fit the network to the labelled texts.

        Parameters
        ----------
        %(X_texts)s
        %(y)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        texts = to_text_list(X)
        labels = encode_text_labels(y, len(texts), self.unlabelled).require_two_classes()
        labelled_texts = list(compress(texts, labels.labelled_mask))
        network = (
            _build_default_network(self.network, len(labelled_texts))
            if isinstance(self.network, str)
            else clone(self.network)
        )
        network.set_params(n_jobs=self.n_jobs, verbose=self.verbose)
        if self.random_state is not None:
            network.set_params(random_state=self.random_state)
        self.vectorizer_ = None
        self._tokenizer_version = _core.TOKENIZER_VERSION
        if isinstance(network, MLPClassifier):
            self.vectorizer_ = TfidfVectorizer(
                sublinear_tf=True, dtype=np.float32, n_jobs=self.n_jobs
            ).fit(labelled_texts)
        self.network_ = network
        self.network_.fit(self._preprocess_texts(labelled_texts), labels.labelled_codes)
        self.classes_ = labels.classes
        self.text_columns_ = None
        self.label_column_ = None
        return self

    def predict(self, X: TextsLike) -> LabelArray:
        """Predict the most probable class of each text.

        Parameters
        ----------
        %(X_texts)s

        Returns
        -------
        %(y_pred)s
        """
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def predict_proba(self, X: TextsLike) -> Float64Array:
        """Predict the class probabilities of each text. They are not calibrated.

        Parameters
        ----------
        %(X_texts)s

        Returns
        -------
        %(probabilities)s
        """
        check_is_fitted(self)
        texts = to_text_list(X)
        if not texts:
            return np.empty((0, len(self.classes_)))
        network = copy(self.network_).set_params(n_jobs=self.n_jobs)
        return network.predict_proba(self._preprocess_texts(texts)).astype(np.float64)

    def most_probable(
        self, texts: TextsLike, n_threads: int | None = None
    ) -> tuple[NDArray[np.uint32], Float64Array]:
        """Predict the index and the probability of the most probable class of each text.

        Parameters
        ----------
        texts : iterable of str
            Input texts, such as an Arrow array.
        n_threads : int or None, default=None
            The value of `n_jobs` for this call.

        Returns
        -------
        class_indices : ndarray of shape (n_samples,), dtype=uint32
            Indices into `classes_`.
        confidences : ndarray of shape (n_samples,)
            Probabilities of those classes.
        """
        probabilities = copy(self).set_params(n_jobs=n_threads).predict_proba(texts)
        return probabilities.argmax(axis=1).astype(np.uint32), probabilities.max(axis=1)

    def _preprocess_texts(self, texts: list[str]) -> CsrMatrix | Iterator[list[str]]:
        """Return the network's input: TF-IDF vectors or token lists."""
        if self.vectorizer_ is not None:
            return self.vectorizer_.transform(texts)
        analyzer = Analysis(
            lowercase=False, tokenizer_version=self._tokenizer_version
        ).text_analyzer
        context = self._create_context()
        batches = (
            to_corpus(texts[start : start + _TOKENIZATION_BATCH_SIZE])
            for start in range(0, len(texts), _TOKENIZATION_BATCH_SIZE)
        )
        return (words for batch in batches for words in analyzer.extract_terms(context, batch))

    def _get_fitted_state(self) -> StateDict:
        return {
            "tokenizer": self._tokenizer_version,
            "classes": self.classes_,
            "network": self.network_,
            "vectorizer": self.vectorizer_,
            "text_columns": self.text_columns_,
            "label_column": self.label_column_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        self._tokenizer_version = state.read_value("tokenizer", SUPPORTED_TOKENIZER_VERSION)
        self.classes_ = restore_classes(state)
        self.network_ = state.read_value("network", _NETWORK_CLASSIFIER)
        is_mlp = isinstance(self.network_, MLPClassifier)
        self.vectorizer_ = state.read_value(
            "vectorizer", InstanceOf(TfidfVectorizer, "a TfidfVectorizer") if is_mlp else NONE
        )
        if len(self.network_.classes_) != len(self.classes_):
            raise ValueError(
                f"network has {len(self.network_.classes_)} classes, but classes has length "
                f"{len(self.classes_)}"
            )
        self.text_columns_ = state.read_value("text_columns", NONE | STRINGS)
        self.label_column_ = state.read_value("label_column", NONE | STRING)


def _build_default_network(name: str, n_texts: int) -> NetworkClassifier:
    if name == "cnn":
        return CNNClassifier()
    if name == "lstm":
        return RNNClassifier()
    batch_size = 32
    return MLPClassifier(
        128,
        solver="lazy_adam",
        batch_size=batch_size,
        learning_rate="linear",
        learning_rate_init=0.005,
        max_iter=choose_epoch_count(n_texts, batch_size, min_epochs=6),
        dropout=0.5,
    )
