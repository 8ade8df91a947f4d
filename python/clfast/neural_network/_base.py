"""Base class of the backpropagation networks: shared hyperparameters and kernel settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from clfast import _core
from clfast._base import Estimator
from clfast._utils.param_validation import (
    BOOLEAN,
    INFINITY,
    NONE,
    RANDOM_STATE,
    IntegerRange,
    ListOf,
    OneOf,
    RealRange,
    Rule,
)
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import FloatArray, StateDict

#: The parameters of a network: `[weights_0, biases_0, weights_1, biases_1, ...]`.
type Tensors = list[FloatArray]

HALF_OPEN_UNIT_INTERVAL = Rule(
    "a number in [0, 1)", lambda value: RealRange(0, 1).accepts(value) and value < 1
)
STOCHASTIC_SOLVER = OneOf("adam", "lazy_adam", "sgd", "adagrad", "rmsprop")
#: With `max_iter=None`, the number of epochs grows until a small data set gets this many steps.
TARGET_STEP_COUNT = 400
_AUTO_BATCH_SIZE = 200


def layers_to_state(tensors: Tensors) -> list[StateDict]:
    layers = zip(tensors[::2], tensors[1::2], strict=True)
    return [{"weights": weights, "biases": biases} for weights, biases in layers]


def create_initial_state(parameters: Tensors) -> _core.NetworkState:
    """Return the state of an untrained network whose leading tensors are `parameters`."""
    return {
        "parameters": parameters,
        "moments": [],
        "n_steps": 0,
        "n_samples_seen": 0,
        "first_epoch_loss": None,
    }


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The training settings that only some networks expose as parameters."""

    nesterovs_momentum: bool = True
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    power_t: float = 0.5
    max_fun: int = 15000
    shuffle: bool = True
    input_dropout: float = 0.0
    freeze_input_layer: bool = False


class BaseNetwork(Estimator):
    """Base class of the estimators that are trained by backpropagation."""

    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | {
        "solver": STOCHASTIC_SOLVER,
        "alpha": RealRange(0),
        "batch_size": OneOf("auto") | IntegerRange(1),
        "learning_rate": OneOf("constant", "linear", "invscaling", "adaptive"),
        "learning_rate_init": RealRange(0, exclusive=True),
        "max_iter": IntegerRange(1),
        "random_state": RANDOM_STATE,
        "tol": RealRange(0),
        "momentum": RealRange(0, 1),
        "early_stopping": BOOLEAN,
        "validation_fraction": HALF_OPEN_UNIT_INTERVAL,
        "n_iter_no_change": IntegerRange(1) | INFINITY,
        "dropout": HALF_OPEN_UNIT_INTERVAL,
        "clip_norm": RealRange(0, exclusive=True) | NONE,
    }
    # A `*_description` entry omits the name and type, because the default varies between networks.
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "solver_description": """
            Optimizer. "lazy_adam" is Adam that updates only the first-layer weights of the features
            that are nonzero in the minibatch.""",
        "alpha_description": """
            Strength of the L2 penalty. A minibatch's objective is its mean loss plus `alpha / 2`
            times the sum of squared weights, divided by its number of samples.""",
        "learning_rate_description": """
            Learning rate schedule. "linear" decays to zero at the end of the last epoch,
            "invscaling" decays as a power of the training time, and "adaptive" divides the rate by
            5 at each plateau, down to 1e-6.""",
        "learning_rate_init_description": """
            Initial learning rate.""",
        "tol_description": """
            Minimum change in the loss or the validation score that counts as an improvement.""",
        "dropout_description": """
            Fraction of the hidden units that is set to zero in each training step.""",
        "clip_norm_description": """
            Maximum L2 norm of the gradient of all layers together. None disables clipping.""",
        "momentum": """
            momentum : float, default=0.9
                Momentum of `solver="sgd"`, in [0, 1].""",
        "early_stopping": """
            early_stopping : bool, default=False
                Whether to hold out a validation set, stop when its score stops improving, and
                restore the weights of the best epoch.""",
        "validation_fraction": """
            validation_fraction : float, default=0.1
                Fraction of the samples that `early_stopping` holds out, in [0, 1).""",
        "n_iter_no_change": """
            n_iter_no_change : int or inf, default=10
                Maximum number of consecutive epochs without an improvement of `tol`.""",
        "network_attributes": """
            coefs_ : list of ndarray
                Weight matrix of each layer.
            intercepts_ : list of ndarray
                Bias vector of each layer.
            loss_curve_ : list of float
                Mean training objective of each epoch.
            validation_scores_ : list of float or None
                Validation score of each epoch, or None without a validation set.
            n_iter_ : int
                Number of epochs in the last fit.""",
    }
    solver: str
    alpha: float
    batch_size: int | str
    learning_rate: str
    learning_rate_init: float
    momentum: float
    tol: float
    n_iter_no_change: float
    dropout: float
    clip_norm: float | None
    coefs_: list[FloatArray]
    intercepts_: list[FloatArray]
    loss_curve_: list[float]
    validation_scores_: list[float] | None
    n_iter_: int

    def _get_training_options(self) -> TrainingOptions:
        raise NotImplementedError

    def _resolve_batch_size(self) -> int:
        return _AUTO_BATCH_SIZE if self.batch_size == "auto" else int(self.batch_size)

    def _build_settings(
        self, *, n_samples: int, max_epochs: int, seed: int
    ) -> _core.NetworkSettings:
        """Return the kernel settings for a fit on `n_samples` training samples."""
        options = self._get_training_options()
        return {
            "solver": self.solver,
            "momentum": self.momentum,
            "nesterovs_momentum": bool(options.nesterovs_momentum),
            "beta_1": options.beta_1,
            "beta_2": options.beta_2,
            "epsilon": options.epsilon,
            "learning_rate": self.learning_rate,
            "learning_rate_init": self.learning_rate_init,
            "power_t": options.power_t,
            "schedule_length": float(max_epochs) * n_samples,
            "alpha": self.alpha,
            "dropout": self.dropout,
            "input_dropout": options.input_dropout,
            "freeze_input_layer": bool(options.freeze_input_layer),
            "clip_norm": self.clip_norm,
            "batch_size": self._resolve_batch_size(),
            "max_epochs": max_epochs,
            "max_evaluations": options.max_fun,
            "tolerance": self.tol,
            # The cap converts `n_iter_no_change=inf` to an integer.
            "n_plateau_epochs": int(min(self.n_iter_no_change, 2**62)) + 1,
            "shuffle": bool(options.shuffle),
            "seed": seed,
            "return_moments": False,
        }

    def _get_tensors(self) -> Tensors:
        layers = zip(self.coefs_, self.intercepts_, strict=True)
        return [tensor for layer in layers for tensor in layer]

    def _set_fitted_attributes(
        self, tensors: Tensors, loss_curve: list[float], validation_scores: list[float]
    ) -> None:
        self.coefs_ = tensors[::2]
        self.intercepts_ = tensors[1::2]
        self.loss_curve_ = loss_curve
        self.validation_scores_ = validation_scores or None

    def _restore_fitted_attributes(self, tensors: Tensors, state: StateReader) -> None:
        """Call `_set_fitted_attributes` with the training history that is stored in `state`."""
        validation_scores = state.read_value("scores", ListOf(RealRange()) | NONE) or []
        loss_curve = state.read_value("losses", ListOf(RealRange()))
        self._set_fitted_attributes(tensors, list(loss_curve), list(validation_scores))
