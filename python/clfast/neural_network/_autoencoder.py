"""Autoencoder with a symmetric encoder and decoder."""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from clfast._base import MatrixTransformer, check_is_fitted, rollback_on_error
from clfast._utils.param_validation import BOOLEAN, NONE, IntegerRange, ListOf, OneOf, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import FloatArray, MatrixLike, RandomStateLike
from clfast._utils.validation import Features, check_features, check_sample_weight
from clfast.neural_network._base import (
    HALF_OPEN_UNIT_INTERVAL,
    TARGET_STEP_COUNT,
    BaseNetwork,
    Tensors,
    TrainingOptions,
)
from clfast.neural_network._mlp import BaseMLP, TrainingBatch, compute_preactivations

_ACTIVATIONS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "relu": lambda preactivations: np.maximum(preactivations, 0),
    "tanh": np.tanh,
    "logistic": expit,
    "identity": lambda preactivations: preactivations,
}
_MIN_AUTO_EPOCHS = 20


class Autoencoder(MatrixTransformer, BaseMLP):
    """Fully connected autoencoder, optionally denoising.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        Number of units in each encoder layer. The last is the code size, and the decoder has
        the same layers in reverse order.
    %(activation)s
    loss : {"auto", "logistic", "squared"}, default="auto"
        Reconstruction loss. "logistic" is the cross-entropy of a sigmoid for each feature. "auto"
        selects it if all values of `X` are in [0, 1], and "squared" otherwise.
    noise : float, default=0.0
        Fraction of the input features that is set to zero in each training step. A positive
        value gives a denoising autoencoder.
    solver : {"adam", "lazy_adam", "sgd", "adagrad", "rmsprop"}, default="adam"
        %(solver_description)s
    alpha : float, default=0.0001
        %(alpha_description)s
    %(batch_size)s
    learning_rate : {"constant", "linear", "invscaling", "adaptive"}, default="linear"
        %(learning_rate_description)s
    learning_rate_init : float, default=0.003
        %(learning_rate_init_description)s
    %(momentum)s
    max_iter : int or None, default=None
        Maximum number of epochs. None is 20, or more if a small data set needs them for 400 steps.
    tol : float, default=0.0001
        %(tol_description)s
    %(early_stopping)s
    %(validation_fraction)s
    %(n_iter_no_change)s
    dropout : float, default=0.0
        %(dropout_description)s
    clip_norm : float or None, default=None
        %(clip_norm_description)s
    %(warm_start)s
    %(random_state)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(network_attributes)s
    %(mlp_attributes)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> import numpy as np
    >>> from clfast.neural_network import Autoencoder
    >>> X = np.eye(4)
    >>> model = Autoencoder(3, "tanh", learning_rate_init=0.05, random_state=0).fit(X)
    >>> codes = model.transform(X)
    >>> codes.shape
    (4, 3)
    >>> model.inverse_transform(codes).argmax(axis=1)
    array([0, 1, 2, 3])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = BaseNetwork._parameter_rules | {
        "hidden_layer_sizes": IntegerRange(1) | ListOf(IntegerRange(1)),
        "activation": OneOf(*_ACTIVATIONS),
        "loss": OneOf("auto", "logistic", "squared"),
        "noise": HALF_OPEN_UNIT_INTERVAL,
        "max_iter": NONE | IntegerRange(1),
        "warm_start": BOOLEAN,
    }

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        loss: str = "auto",
        noise: float = 0.0,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "linear",
        learning_rate_init: float = 0.003,
        momentum: float = 0.9,
        max_iter: int | None = None,
        tol: float = 0.0001,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: float = 10,
        dropout: float = 0.0,
        clip_norm: float | None = None,
        warm_start: bool = False,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.loss = loss
        self.noise = noise
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.momentum = momentum
        self.max_iter = max_iter
        self.tol = tol
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.dropout = dropout
        self.clip_norm = clip_norm
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train the network to reconstruct `X`.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        features = self._check_fit_input(X, is_partial=False)
        min_value = features.array.min()
        max_value = features.array.max()
        is_in_unit_interval = 0 <= min_value <= max_value <= 1
        is_logistic = is_in_unit_interval if self.loss == "auto" else self.loss == "logistic"
        if self._is_resuming(is_partial=False):
            is_logistic = self.out_activation_ == "logistic"
        if is_logistic and not is_in_unit_interval:
            raise ValueError(
                f"X has the range [{min_value}, {max_value}], which extends outside [0, 1]; "
                "scale X, or use loss='squared'"
            )
        batch = TrainingBatch(
            features=features,
            targets=None,
            sample_weight=check_sample_weight(sample_weight, features.n_rows),
            output_activation="logistic" if is_logistic else "identity",
            n_outputs=features.n_columns,
        )
        self._fit_batch(batch, is_partial=False)
        return self

    def transform(self, X: MatrixLike) -> FloatArray:
        """Encode each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        codes : ndarray of shape (n_samples, code_size)
            Activations of the last encoder layer.
        """
        encoder_tensors = self._get_encoder_tensors()
        context = self._create_context()
        features = check_features(self, X, context, reset=False)
        preactivations = compute_preactivations(context, features, encoder_tensors, self.activation)
        return _ACTIVATIONS[self.activation](preactivations)

    def inverse_transform(self, X: MatrixLike) -> FloatArray:
        """Decode each code.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, code_size)
            Codes, such as those from `transform`.

        Returns
        -------
        reconstructions : ndarray of shape (n_samples, n_features)
            Outputs of the decoder.
        """
        n_encoder_tensors = len(self._get_encoder_tensors())
        decoder_tensors = self._get_tensors()[n_encoder_tensors:]
        context = self._create_context()
        codes = Features.from_array(X, context)
        code_size = len(decoder_tensors[0])
        if codes.n_columns != code_size:
            raise ValueError(f"X has {codes.n_columns} columns, but the code size is {code_size}")
        preactivations = compute_preactivations(context, codes, decoder_tensors, self.activation)
        return _ACTIVATIONS[self.out_activation_](preactivations)

    def _get_encoder_tensors(self) -> Tensors:
        check_is_fitted(self)
        # The encoder is half of the layers, and each layer has two tensors.
        return self._get_tensors()[: len(self.coefs_)]

    def _get_training_options(self) -> TrainingOptions:
        return TrainingOptions(input_dropout=self.noise)

    def _resolve_max_epochs(self, n_samples: int) -> int:
        if self.max_iter:
            return self.max_iter
        steps_per_epoch = math.ceil(n_samples / self._resolve_batch_size())
        return max(_MIN_AUTO_EPOCHS, TARGET_STEP_COUNT // steps_per_epoch)

    def _get_hidden_sizes(self) -> list[int]:
        encoder_sizes = super()._get_hidden_sizes()
        return encoder_sizes + encoder_sizes[-2::-1]

    @property
    def _n_features_out(self) -> int:
        return len(self._get_encoder_tensors()[-1])

    def _set_fitted_state(self, state: StateReader) -> None:
        self._restore_network(state, "logistic", "identity")
        if len(self.coefs_) % 2 or self.n_outputs_ != self.n_features_in_:
            raise ValueError(
                f"the network has {len(self.coefs_)} layers and {self.n_outputs_} outputs; an "
                f"autoencoder needs an even number of layers and {self.n_features_in_} outputs"
            )
