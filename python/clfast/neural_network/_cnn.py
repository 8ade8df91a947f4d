"""Convolutional network for text classification."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from clfast._utils.param_validation import IntegerRange, ListOf, Rule
from clfast._utils.typing import RandomStateLike, StrPath
from clfast.neural_network._base import Tensors
from clfast.neural_network._sequence import (
    LAYER_SIZE,
    SequenceClassifier,
    SequenceLayer,
    SequenceNetwork,
)


class CNNClassifier(SequenceClassifier):
    """Convolutional text classifier with max-over-time pooling (Kim 2014).

    Parameters
    ----------
    widths : sequence of int, default=(3, 4, 5)
        Widths of the convolution filters, in words.
    n_filters : int, default=100
        Number of filters of each width.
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
    learning_rate_init : float, default=0.005
        %(learning_rate_init_description)s
    %(momentum)s
    %(batch_size)s
    max_iter : int or None, default=None
        Maximum number of epochs. None is 8, or up to 100 so that a small data set gets 400 steps.
    alpha : float, default=0.0
        %(alpha_description)s
    clip_norm : float or None, default=None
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
    >>> from clfast.neural_network import CNNClassifier
    >>> X = [["good"], ["not", "good"], ["bad"], ["not", "bad"]]
    >>> model = CNNClassifier(n_filters=16, embedding_size=16, random_state=0)
    >>> model.fit(X, ["+", "-", "-", "+"]).predict([["not", "good"], ["not", "bad"]]).tolist()
    ['-', '+']
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = SequenceNetwork._parameter_rules | {
        "widths": ListOf(IntegerRange(1, 100)),
        "n_filters": LAYER_SIZE,
    }
    _architecture_parameter_names = ("widths", "n_filters")
    _min_auto_epochs = 8

    def __init__(
        self,
        widths: Sequence[int] = (3, 4, 5),
        n_filters: int = 100,
        *,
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
        learning_rate_init: float = 0.005,
        momentum: float = 0.9,
        batch_size: int = 32,
        max_iter: int | None = None,
        alpha: float = 0.0,
        clip_norm: float | None = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: float = 10,
        tol: float = 0.0,
        dtype: DTypeLike = "float32",
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.widths = widths
        self.n_filters = n_filters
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

    def _build_sequence_layers(self) -> list[SequenceLayer]:
        widths = list(map(int, self._architecture_parameters["widths"]))
        n_filters = int(self._architecture_parameters["n_filters"])
        return [SequenceLayer(len(widths) * n_filters, {"widths": widths})]

    def _initialize_layer(
        self, rng: np.random.RandomState, n_inputs: int, n_outputs: int
    ) -> Tensors:
        n_filters = int(self.n_filters)
        filters = [
            rng.uniform(-1, 1, (n_filters * width, n_inputs)) / np.sqrt(width * n_inputs)
            for width in map(int, self.widths)
        ]
        return [np.vstack(filters), np.zeros(n_outputs)]
