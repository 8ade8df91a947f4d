"""Base class of `SGDClassifier` and `SGDRegressor`: parameters, training and fitted state."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from clfast import _core
from clfast._base import draw_seed, warn_unless_converged
from clfast._utils.arrays import FLOAT_DTYPES, as_c_contiguous
from clfast._utils.labels import count_outputs
from clfast._utils.param_validation import (
    BOOLEAN,
    NONE,
    RANDOM_STATE,
    IntegerRange,
    OneOf,
    RealRange,
    Rule,
)
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import BoolArray, Float64Array, FloatArray, FloatDType, StateDict
from clfast._utils.validation import Features
from clfast._utils.validation_split import draw_validation_mask
from clfast.linear_model._base import Coefficients, SparsifiableLinearModel, cast_coefficients

REGRESSION_LOSSES = ("squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive")
#: Factor on the intercept's learning rate for sparse `X`. Every sample updates the intercept but
#: only a few weights, so the intercept would oscillate at the full rate.
SPARSE_INTERCEPT_RATE = 0.01

_DOCSTRING_ENTRIES = {
    "penalty": """
        penalty : {"l2", "l1", "elasticnet"} or None, default="l2"
            Regularization term.""",
    "alpha": """
        alpha : float, default=0.0001
            Regularization strength. It also determines `learning_rate="optimal"`.""",
    "l1_ratio": """
        l1_ratio : float or None, default=0.15
            Mixing parameter of `penalty="elasticnet"`, from 0 (L2) to 1 (L1).""",
    "max_iter": """
        max_iter : int, default=1000
            Maximum number of epochs in `fit`.""",
    "tol": """
        tol : float or None, default=0.001
            Minimum improvement of the training loss, or of the validation score if
            `early_stopping=True`. None runs `max_iter` epochs.""",
    "shuffle": """
        shuffle : bool, default=True
            Whether to shuffle the samples in each epoch.""",
    "epsilon": """
        epsilon : float, default=0.1
            Residual threshold of the Huber and epsilon-insensitive losses.""",
    "learning_rate_schedules": """
        Schedule of the learning rate at step `t`:

        - "constant": `eta0`.
        - "optimal": `1 / (alpha * (t + t0))`, with Bottou's heuristic for `t0`.
        - "invscaling": `eta0 / t**power_t`.
        - "adaptive": `eta0`, divided by 5 whenever the stopping criterion is met.
        - "linear": decays from `eta0` to 0 over `max_iter` epochs. Not for `partial_fit`.
        - "pa1", "pa2": passive-aggressive updates, for the hinge or epsilon-insensitive loss.""",
    "eta0": """
        eta0 : float, default=0.01
            Initial learning rate, or the aggressiveness `C` of "pa1" and "pa2".""",
    "early_stopping": """
        early_stopping : bool, default=False
            Whether to hold out a validation set, and stop when its score no longer improves.""",
    "validation_fraction": """
        validation_fraction : float, default=0.1
            Fraction of the samples that `early_stopping` holds out.""",
    "n_iter_no_change": """
        n_iter_no_change : int, default=5
            Number of consecutive epochs without an improvement of `tol` that stop training.""",
    "average": """
        average : bool or int, default=False
            Whether `coef_` and `intercept_` are the average of the iterates. An int is the
            update at which averaging starts.""",
    "solver": """
        solver : {"sgd", "adagrad", "rmsprop", "adam"}, default="sgd"
            Update rule. All but "sgd" adapt the learning rate of each weight, and treat
            `learning_rate="optimal"` as "constant".""",
    "clip_norm": """
        clip_norm : float or None, default=None
            Maximum norm of the gradient of a sample's loss, for each output.""",
    "n_iter_": """
        n_iter_ : int
            Number of epochs in the last call of `fit` or `partial_fit`.""",
    "t_": """
        t_ : float
            One plus the number of training samples processed.""",
}


@dataclass(frozen=True)
class Batch:
    """Training samples, with regression targets or with class codes and class weights."""

    features: Features
    targets: Float64Array | _core.ClassTargets
    sample_weights: Float64Array | None

    @property
    def n_outputs(self) -> int:
        if isinstance(self.targets, dict):
            return count_outputs(len(self.targets["class_weights"]))
        return 1


class OptimizerState(NamedTuple):
    """State of an adaptive solver. Each array has a row for each feature and for the intercept."""

    solver: str
    first_moments: FloatArray
    second_moments: FloatArray
    #: The step at which each row was last updated.
    last_steps: Float64Array

    def to_kernel_state(self, dtype: FloatDType) -> _core.SgdOptimizerState:
        return {
            "first_moments": as_c_contiguous(self.first_moments, dtype),
            "second_moments": as_c_contiguous(self.second_moments, dtype),
            "last_steps": self.last_steps,
        }


class BaseSGD(SparsifiableLinearModel):
    """Base class of linear models that are trained by stochastic gradient descent."""

    _parameter_rules: ClassVar[dict[str, Rule]] = SparsifiableLinearModel._parameter_rules | {
        "penalty": OneOf("l2", "l1", "elasticnet", None),
        "alpha": RealRange(0),
        "l1_ratio": RealRange(0, 1) | NONE,
        "fit_intercept": BOOLEAN,
        "max_iter": IntegerRange(1),
        "tol": RealRange(0) | NONE,
        "shuffle": BOOLEAN,
        "epsilon": RealRange(0),
        "random_state": RANDOM_STATE,
        "learning_rate": OneOf(
            "constant", "optimal", "invscaling", "adaptive", "linear", "pa1", "pa2"
        ),
        "solver": OneOf("sgd", "adagrad", "rmsprop", "adam"),
        "clip_norm": RealRange(0, exclusive=True) | NONE,
        "eta0": RealRange(0),
        "power_t": RealRange(0),
        "early_stopping": BOOLEAN,
        "validation_fraction": RealRange(0, 1, exclusive=True),
        "n_iter_no_change": IntegerRange(1),
        "warm_start": BOOLEAN,
        "average": BOOLEAN | IntegerRange(0),
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = _DOCSTRING_ENTRIES
    #: The loss that `learning_rate="pa1"` and `"pa2"` require.
    _passive_aggressive_loss: ClassVar[str]
    n_iter_: int
    t_: float
    #: Set only with averaging, where `coef_` is the average and training resumes from this iterate.
    _last_iterate: Coefficients | None = None
    _optimizer_state: OptimizerState | None = None

    def _resolve_learning_rate(self) -> str:
        # Bottou's "optimal" schedule is derived for `solver="sgd"`, and is far too high for the
        # adaptive solvers.
        if self.learning_rate == "optimal" and self.solver != "sgd":
            return "constant"
        return self.learning_rate

    def _check_parameters(self) -> None:
        super()._check_parameters()
        schedule = self._resolve_learning_rate()
        rate_parameter = "alpha" if schedule == "optimal" else "eta0"
        if getattr(self, rate_parameter) == 0:
            raise ValueError(
                f"{rate_parameter} is 0; it must be > 0 when learning_rate is {schedule!r}"
            )
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio is None; it must be set when penalty is 'elasticnet'")
        if schedule not in ("pa1", "pa2"):
            return
        if self.loss != self._passive_aggressive_loss:
            raise ValueError(
                f"loss is {self.loss!r}; learning_rate={schedule!r} needs "
                f"{self._passive_aggressive_loss!r}"
            )
        if self.solver != "sgd" or self.clip_norm:
            raise ValueError(
                f"solver is {self.solver!r} and clip_norm is {self.clip_norm!r}; "
                f"learning_rate={schedule!r} needs solver='sgd' and clip_norm=None"
            )

    def _check_partial_fit_parameters(self) -> None:
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit")
        if self.learning_rate == "linear":
            raise ValueError(
                "learning_rate is 'linear', which needs the total number of steps; use another "
                "schedule with partial_fit"
            )

    def _fit(
        self, batch: Batch, coef_init: ArrayLike | None, intercept_init: ArrayLike | None
    ) -> None:
        if self.warm_start and hasattr(self, "coef_"):
            weights, intercepts = self._get_coefficients()
            coef_init = weights.T if coef_init is None else coef_init
            intercept_init = intercepts if intercept_init is None else intercept_init
        seed = draw_seed(self.random_state)
        validation_mask = self._draw_validation_mask(batch, seed) if self.early_stopping else None
        n_train_samples = batch.features.n_rows
        if validation_mask is not None:
            n_train_samples -= int(np.count_nonzero(validation_mask))
        settings = self._build_settings(
            batch, seed, first_step=1.0, max_epochs=self.max_iter, tol=self.tol
        )
        settings["n_steps"] = float(self.max_iter) * n_train_samples
        initial = _check_initial_coefficients(batch, coef_init, intercept_init)
        fit = self._run_epochs(batch, settings, iterate=initial, validation_mask=validation_mask)
        expects_max_iter = self.tol is None or self.learning_rate == "linear"
        warn_unless_converged(fit.converged or expects_max_iter, self.max_iter, depth=1)

    def _partial_fit(self, batch: Batch) -> None:
        dtype = batch.features.dtype
        optimizer_state = None
        if self._optimizer_state and self._optimizer_state.solver == self.solver:
            optimizer_state = self._optimizer_state.to_kernel_state(dtype)
        iterate = None
        average = None
        if hasattr(self, "coef_"):
            iterate = cast_coefficients(self._last_iterate or self._get_coefficients(), dtype)
            average = cast_coefficients(self._get_coefficients(), dtype) if self.average else None
        first_step = getattr(self, "t_", 1.0)
        # The step offsets the seed, so that a fixed `random_state` shuffles each batch differently.
        seed = draw_seed(self.random_state) + ((int(first_step) - 1) << 32) % 2**63
        settings = self._build_settings(batch, seed, first_step=first_step, max_epochs=1, tol=None)
        self._run_epochs(
            batch, settings, iterate=iterate, average=average, optimizer_state=optimizer_state
        )

    def _build_settings(
        self, batch: Batch, seed: int, *, first_step: float, max_epochs: int, tol: float | None
    ) -> _core.SgdSettings:
        l1_ratio = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty, 0.0)
        penalty_strength = 0.0 if self.penalty is None else float(self.alpha)
        intercept_rate = SPARSE_INTERCEPT_RATE if batch.features.is_sparse else 1.0
        return {
            "loss": self.loss,
            "epsilon": self.epsilon,
            "l1": penalty_strength * l1_ratio,
            "l2": penalty_strength * (1 - l1_ratio),
            "solver": self.solver,
            "learning_rate": self._resolve_learning_rate(),
            "n_steps": np.inf,
            "clip_norm": self.clip_norm,
            "eta0": self.eta0,
            "power_t": self.power_t,
            "alpha": self.alpha,
            "intercept_rate": intercept_rate if self.fit_intercept else 0.0,
            "max_epochs": max_epochs,
            "tol": tol,
            "n_iter_no_change": self.n_iter_no_change,
            "seed": seed if self.shuffle else None,
            "first_step": first_step,
            "average_from": float(self.average) if self.average else None,
        }

    def _draw_validation_mask(self, batch: Batch, seed: int) -> BoolArray | None:
        targets = batch.targets
        n_samples = batch.features.n_rows
        strata = targets["labels"] if isinstance(targets, dict) else np.zeros(n_samples, int)
        return draw_validation_mask(strata, batch.sample_weights, self.validation_fraction, seed)

    def _run_epochs(
        self,
        batch: Batch,
        settings: _core.SgdSettings,
        *,
        iterate: Coefficients | None,
        average: Coefficients | None = None,
        optimizer_state: _core.SgdOptimizerState | None = None,
        validation_mask: BoolArray | None = None,
    ) -> _core.SgdFit:
        """Run the kernel from the given initial state, and set the fitted attributes."""
        with self._open_progress_context(type(self).__name__) as context:
            fit = _core.fit_sgd(
                context,
                batch.features.matrix,
                batch.targets,
                settings,
                sample_weights=batch.sample_weights,
                validation_mask=validation_mask,
                iterate=iterate,
                average=average,
                optimizer_state=optimizer_state,
            )
        if fit.restarted:
            warnings.warn(
                f"the learning rate is too high for loss={self.loss!r} and the row norms of X, so "
                "the step size was limited; scale X or lower the learning rate",
                ConvergenceWarning,
                stacklevel=5,
            )
        self._set_coefficients(fit.average or fit.iterate)
        self._last_iterate = fit.iterate if fit.average else None
        kernel_state = fit.optimizer_state
        self._optimizer_state = (
            None if kernel_state is None else OptimizerState(self.solver, **kernel_state)
        )
        self.n_iter_ = fit.n_epochs
        self.t_ = settings["first_step"] + fit.n_epochs * batch.features.n_rows
        return fit

    def _get_fitted_state(self) -> StateDict:
        last_weights, last_intercepts = self._last_iterate or (None, None)
        state = super()._get_fitted_state() | {
            "last_weights": last_weights,
            "last_intercepts": last_intercepts,
            "epochs": self.n_iter_,
            "next_step": self.t_,
            "solver": None,
        }
        if self._optimizer_state:
            state |= {
                "solver": self._optimizer_state.solver,
                "first_moments": self._optimizer_state.first_moments,
                "second_moments": self._optimizer_state.second_moments,
                "last_steps": self._optimizer_state.last_steps,
            }
        return state

    def _restore_training_state(self, state: StateReader) -> None:
        weights, _ = self._get_coefficients()
        n_features, n_outputs = weights.shape
        self._last_iterate = (
            self._read_coefficients(state, n_outputs, "last_") if "last_weights" in state else None
        )
        self.n_iter_ = state.read_value("epochs", IntegerRange(0))
        self.t_ = state.read_value("next_step", RealRange(1))
        if "solver" in state:
            moment_shape = n_features + 1, n_outputs
            self._optimizer_state = OptimizerState(
                solver=state.read_value("solver", self._parameter_rules["solver"]),
                first_moments=state.read_array("first_moments", moment_shape, *FLOAT_DTYPES),
                second_moments=state.read_array("second_moments", moment_shape, *FLOAT_DTYPES),
                last_steps=state.read_array("last_steps", (n_features + 1,), np.float64),
            )


def _check_initial_coefficients(
    batch: Batch, coef_init: ArrayLike | None, intercept_init: ArrayLike | None
) -> Coefficients | None:
    if coef_init is None and intercept_init is None:
        return None
    n_outputs = batch.n_outputs
    coef_shape = n_outputs, batch.features.n_columns
    coef = np.zeros(coef_shape) if coef_init is None else np.atleast_2d(coef_init)
    intercepts = np.zeros(n_outputs) if intercept_init is None else np.atleast_1d(intercept_init)
    _check_initial_array("coef_init", coef, coef_shape)
    _check_initial_array("intercept_init", intercepts, (n_outputs,))
    return cast_coefficients((coef.T, intercepts), batch.features.dtype)


def _check_initial_array(name: str, array: FloatArray, expected_shape: tuple[int, ...]) -> None:
    if array.shape != expected_shape or not np.isfinite(array).all():
        raise ValueError(
            f"{name}, or the warm start, has the shape {array.shape}; "
            f"it must be finite and have the shape {expected_shape}"
        )
