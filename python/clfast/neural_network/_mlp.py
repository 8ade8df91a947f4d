"""Base class of the multilayer perceptrons: training, the forward pass and fitted state."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from clfast import _core
from clfast._base import check_is_fitted, draw_seed, warn_unless_converged
from clfast._utils.arrays import FLOAT_DTYPES, as_c_contiguous
from clfast._utils.param_validation import BOOLEAN, IntegerRange, ListOf, OneOf, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    BoolArray,
    Float64Array,
    FloatArray,
    FloatDType,
    InputLike,
    MatrixLike,
    StateDict,
)
from clfast._utils.validation import (
    Features,
    check_features,
    get_feature_state,
    restore_feature_state,
)
from clfast._utils.validation_split import draw_validation_mask
from clfast.neural_network._base import (
    HALF_OPEN_UNIT_INTERVAL,
    STOCHASTIC_SOLVER,
    BaseNetwork,
    Tensors,
    TrainingOptions,
    create_initial_state,
    layers_to_state,
)

_SOLVER = STOCHASTIC_SOLVER | OneOf("lbfgs")


@dataclass(frozen=True, kw_only=True)
class TrainingBatch:
    """The validated input of one call to `fit` or `partial_fit`."""

    features: Features
    #: Class indices for a softmax, None to reconstruct `features`, or else a column per output.
    targets: NDArray[np.uint32] | Float64Array | None
    sample_weight: Float64Array | None
    output_activation: str
    n_outputs: int
    #: Class indices by which the validation split is stratified.
    strata: NDArray[np.uint32] | None = None
    #: Initial values of the leading layers. The remaining layers are initialized randomly.
    pretrained_tensors: Tensors = field(default_factory=list)


@dataclass(frozen=True)
class _OptimizerState:
    """The state that one call to `partial_fit` passes to the next."""

    solver: str
    n_steps: int
    moments: list[Tensors]


def compute_preactivations(
    context: _core.CallContext, features: Features, tensors: Tensors, hidden_activation: str
) -> FloatArray:
    """Run dense layers forward, and return the last layer's output before its activation."""
    dtype = np.promote_types(features.dtype, tensors[0].dtype)
    architecture: _core.NetworkArchitecture = {
        "layer_sizes": [features.n_columns, *map(len, tensors[1::2])],
        "activation": hidden_activation,
        "sequence_layers": [],
    }
    parameters = [as_c_contiguous(tensor, dtype) for tensor in tensors]
    return _core.compute_network_scores(context, features.matrix, architecture, parameters)


def check_stochastic_solver(model: BaseMLP) -> bool:
    """Raise `AttributeError` if `model` cannot have `partial_fit`, as `available_if` expects."""
    if model.solver == "lbfgs":
        raise AttributeError("solver is 'lbfgs'; partial_fit requires a stochastic solver")
    return True


class BaseMLP(BaseNetwork):
    """Base class of the fully connected networks."""

    _parameter_rules: ClassVar[dict[str, Rule]] = BaseNetwork._parameter_rules | {
        "hidden_layer_sizes": IntegerRange(1) | ListOf(IntegerRange(1), min_length=0),
        "activation": OneOf("relu", "tanh", "logistic", "identity"),
        "solver": _SOLVER,
        "power_t": RealRange(0),
        "shuffle": BOOLEAN,
        "warm_start": BOOLEAN,
        "nesterovs_momentum": BOOLEAN,
        "beta_1": HALF_OPEN_UNIT_INTERVAL,
        "beta_2": HALF_OPEN_UNIT_INTERVAL,
        "epsilon": RealRange(0, exclusive=True),
        "max_fun": IntegerRange(1),
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "hidden_layer_sizes": """
            hidden_layer_sizes : int or sequence of int, default=(100,)
                Number of units in each hidden layer.""",
        "activation": """
            activation : {"relu", "tanh", "logistic", "identity"}, default="relu"
                Activation function of the hidden layers.""",
        "batch_size": """
            batch_size : int or "auto", default="auto"
                Maximum number of samples in a minibatch. "auto" is 200.""",
        "power_t": """
            power_t : float, default=0.5
                Exponent of `learning_rate="invscaling"`.""",
        "max_iter": """
            max_iter : int, default=200
                Maximum number of epochs, or of iterations with `solver="lbfgs"`.""",
        "shuffle": """
            shuffle : bool, default=True
                Whether to shuffle the samples in each epoch.""",
        "warm_start": """
            warm_start : bool, default=False
                Whether `fit` resumes from the weights of the previous fit.""",
        "nesterovs_momentum": """
            nesterovs_momentum : bool, default=True
                Whether `solver="sgd"` uses Nesterov's momentum.""",
        "adam_parameters": """
            beta_1 : float, default=0.9
                Decay rate of Adam's first moment, and of RMSprop's second moment, in [0, 1).
            beta_2 : float, default=0.999
                Decay rate of Adam's second moment, in [0, 1).
            epsilon : float, default=1e-8
                Constant in the denominator of the Adam, RMSprop and AdaGrad updates.""",
        "max_fun": """
            max_fun : int, default=15000
                Maximum number of loss evaluations with `solver="lbfgs"`.""",
        "lbfgs_description": """
            "lbfgs" is a full-batch quasi-Newton method for small data sets. It uses no learning
            rate, dropout or early stopping.""",
        "mlp_attributes": """
            loss_ : float
                Last value of `loss_curve_`.
            best_loss_ : float or None
                Minimum of `loss_curve_`, or None with a validation set.
            best_validation_score_ : float or None
                Maximum of `validation_scores_`, or None without a validation set.
            t_ : int
                Total number of training samples processed in all epochs.
            n_layers_ : int
                Number of layers, including the input and output layers.
            n_outputs_ : int
                Number of output units.
            out_activation_ : str
                Name of the output activation function.""",
    }
    out_activation_: str
    t_: int
    _optimizer_state: _OptimizerState | None = None

    def _is_resuming(self, *, is_partial: bool) -> bool:
        return (is_partial or self.warm_start) and hasattr(self, "coefs_")

    def _check_fit_input(self, X: MatrixLike, *, is_partial: bool) -> Features:
        """Validate the hyperparameters and `X`."""
        self._check_parameters()
        if self.solver == "lbfgs" and self.dropout:
            raise ValueError(f"dropout is {self.dropout!r}; it must be 0 when solver is 'lbfgs'")
        if is_partial and self.early_stopping:
            raise ValueError("early_stopping is True; it must be False with partial_fit")
        if is_partial and self.learning_rate == "linear":
            raise ValueError(
                "learning_rate is 'linear', which requires a fixed number of epochs; with "
                "partial_fit it must be 'constant', 'invscaling' or 'adaptive'"
            )
        is_resuming = self._is_resuming(is_partial=is_partial)
        return check_features(self, X, self._create_context(), reset=not is_resuming)

    def _fit_batch(self, batch: TrainingBatch, *, is_partial: bool) -> None:
        features = batch.features
        if not self._is_resuming(is_partial=is_partial):
            self.loss_curve_ = []
            self.validation_scores_ = None
            self.t_ = 0
        initial_state = self._build_initial_state(batch, is_partial=is_partial)
        # With a fixed `random_state`, a resumed fit would otherwise repeat its shuffles and its
        # dropout masks.
        seed = draw_seed(self.random_state) + (self.t_ << 32) % 2**63
        validation_mask = self._draw_validation_mask(batch)
        weights = batch.sample_weight
        training_mask = np.ones(features.n_rows, bool) if weights is None else weights > 0
        if validation_mask is not None:
            training_mask &= ~validation_mask
        n_samples = int(np.count_nonzero(training_mask))
        architecture: _core.NetworkArchitecture = {
            "layer_sizes": [features.n_columns, *self._get_hidden_sizes(), batch.n_outputs],
            "activation": self.activation,
            "sequence_layers": [],
        }
        max_epochs = self._resolve_max_epochs(n_samples)
        settings = self._build_settings(n_samples=n_samples, max_epochs=max_epochs, seed=seed)
        if is_partial:
            settings["max_epochs"] = 1
            settings["return_moments"] = True
        with self._open_progress_context(type(self).__name__) as context:
            result = _core.fit_network(
                context,
                features.matrix,
                batch.targets,
                architecture,
                settings,
                initial_state,
                output_activation=batch.output_activation,
                sample_weight=weights,
                validation_mask=validation_mask,
            )
        self._optimizer_state = (
            _OptimizerState(self.solver, result.n_steps, result.moments) if is_partial else None
        )
        self.out_activation_ = batch.output_activation
        is_lbfgs = self.solver == "lbfgs"
        # The loss curve of L-BFGS starts with the initial loss.
        self.n_iter_ = len(result.loss_curve) - is_lbfgs
        has_fixed_epoch_count = is_partial or (self.learning_rate == "linear" and not is_lbfgs)
        reached_max_fun = is_lbfgs and self.n_iter_ < max_epochs
        limit_name = "max_fun" if reached_max_fun else "max_iter"
        limit = settings["max_evaluations"] if reached_max_fun else max_epochs
        warn_unless_converged(result.converged or has_fixed_epoch_count, limit, limit_name, depth=1)
        self.t_ += self.n_iter_ * n_samples
        self._set_fitted_attributes(
            result.parameters,
            [*self.loss_curve_, *result.loss_curve],
            [*(self.validation_scores_ or []), *result.validation_scores],
        )

    def _build_initial_state(self, batch: TrainingBatch, *, is_partial: bool) -> _core.NetworkState:
        def convert_tensors(tensors: Tensors) -> Tensors:
            return [as_c_contiguous(tensor, batch.features.dtype) for tensor in tensors]

        if not self._is_resuming(is_partial=is_partial):
            return create_initial_state(convert_tensors(batch.pretrained_tensors))
        state = create_initial_state(convert_tensors(self._get_tensors()))
        state["first_epoch_loss"] = self.loss_curve_[0] if self.loss_curve_ else None
        if is_partial:
            state["n_samples_seen"] = self.t_
            optimizer_state = self._optimizer_state
            if optimizer_state and optimizer_state.solver == self.solver:
                state["moments"] = list(map(convert_tensors, optimizer_state.moments))
                state["n_steps"] = optimizer_state.n_steps
        return state

    def _get_training_options(self) -> TrainingOptions:
        return TrainingOptions(
            nesterovs_momentum=self.nesterovs_momentum,
            beta_1=self.beta_1,
            beta_2=self.beta_2,
            epsilon=self.epsilon,
            power_t=self.power_t,
            max_fun=self.max_fun,
            shuffle=self.shuffle,
        )

    def _draw_validation_mask(self, batch: TrainingBatch) -> BoolArray | None:
        if not self.early_stopping or self.solver == "lbfgs":
            return None
        strata = np.zeros(batch.features.n_rows, int) if batch.strata is None else batch.strata
        seed = draw_seed(self.random_state)
        return draw_validation_mask(strata, batch.sample_weight, self.validation_fraction, seed)

    def _resolve_max_epochs(self, n_samples: int) -> int:
        return self.max_iter

    def _get_hidden_sizes(self) -> list[int]:
        return np.array(self.hidden_layer_sizes, np.int64, ndmin=1).tolist()

    def _set_fitted_attributes(
        self, tensors: Tensors, loss_curve: list[float], validation_scores: list[float]
    ) -> None:
        super()._set_fitted_attributes(tensors, loss_curve, validation_scores)
        self.n_layers_ = len(self.coefs_) + 1
        self.n_outputs_ = len(tensors[-1])
        self.loss_ = loss_curve[-1]
        self.best_loss_ = None if validation_scores else min(loss_curve)
        self.best_validation_score_ = max(validation_scores, default=None)

    def _compute_scores(self, X: InputLike) -> tuple[Float64Array, FloatDType]:
        """Return the pre-activations of the output layer, and the dtype for public results."""
        check_is_fitted(self, "coefs_")
        context = self._create_context()
        features = check_features(self, X, context, reset=False)
        scores = compute_preactivations(context, features, self._get_tensors(), self.activation)
        return scores.astype(np.float64, copy=False), scores.dtype

    def _get_fitted_state(self) -> StateDict:
        optimizer_state = self._optimizer_state
        return get_feature_state(self) | {
            "layers": layers_to_state(self._get_tensors()),
            "output": self.out_activation_,
            "losses": self.loss_curve_,
            "scores": self.validation_scores_,
            "epochs": self.n_iter_,
            "rows_seen": self.t_,
            "solver": optimizer_state and optimizer_state.solver,
            "steps": optimizer_state and optimizer_state.n_steps,
            "moments": optimizer_state
            and [{"layers": layers_to_state(moment)} for moment in optimizer_state.moments],
        }

    def _restore_network(self, state: StateReader, *output_activations: str) -> None:
        """Restore `_get_fitted_state`, whose activation must be one of `output_activations`."""
        layer_sizes = [
            len(layer.read_array("biases", (None,), *FLOAT_DTYPES))
            for layer in state.read_substates("layers")
        ]
        if not (layer_sizes and all(layer_sizes)):
            raise ValueError(
                f"layers has the sizes {layer_sizes}; it needs at least 1 layer, and each size "
                "must be positive"
            )
        weight_shapes = list(pairwise([restore_feature_state(self, state), *layer_sizes]))
        self._restore_fitted_attributes(_read_tensors(state, weight_shapes), state)
        self.out_activation_ = state.read_value("output", OneOf(*output_activations))
        self.n_iter_ = state.read_value("epochs", IntegerRange(0))
        self.t_ = state.read_value("rows_seen", IntegerRange(0))
        if "solver" in state:
            solver = state.read_value("solver", _SOLVER)
            n_steps = state.read_value("steps", IntegerRange(0))
            moments = [
                _read_tensors(moment, weight_shapes) for moment in state.read_substates("moments")
            ]
            self._optimizer_state = _OptimizerState(solver, n_steps, moments)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _read_tensors(state: StateReader, weight_shapes: list[tuple[int, int]]) -> Tensors:
    tensors: Tensors = []
    for layer, shape in zip(state.read_substates("layers"), weight_shapes, strict=True):
        tensors.append(layer.read_array("weights", shape, *FLOAT_DTYPES))
        tensors.append(layer.read_array("biases", shape[1:], *FLOAT_DTYPES))
    return tensors
