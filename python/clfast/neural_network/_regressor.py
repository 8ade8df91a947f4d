"""Multilayer perceptron regressor."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from clfast._base import rollback_on_error
from clfast._utils.arrays import cast_result
from clfast._utils.param_validation import OneOf, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import FloatArray, MatrixLike, RandomStateLike
from clfast._utils.validation import check_multioutput_targets, check_sample_weight
from clfast.neural_network._mlp import BaseMLP, TrainingBatch, check_stochastic_solver

_OUTPUT_ACTIVATION_BY_LOSS = {"squared_error": "identity", "poisson": "exp"}


class MLPRegressor(MultiOutputMixin, RegressorMixin, BaseMLP):
    """Multilayer perceptron for single-output and multioutput regression.

    The parameters and attributes are scikit-learn's, plus `dropout` and `clip_norm`.

    Parameters
    ----------
    loss : {"squared_error", "poisson"}, default="squared_error"
        Loss function. "poisson" uses an exponential output activation, and requires `y >= 0`.
    %(hidden_layer_sizes)s
    %(activation)s
    solver : {"adam", "lazy_adam", "sgd", "adagrad", "rmsprop", "lbfgs"}, default="adam"
        %(solver_description)s
        %(lbfgs_description)s
    alpha : float, default=0.0001
        %(alpha_description)s
    %(batch_size)s
    learning_rate : {"constant", "linear", "invscaling", "adaptive"}, default="constant"
        %(learning_rate_description)s
    learning_rate_init : float, default=0.001
        %(learning_rate_init_description)s
    %(power_t)s
    %(max_iter)s
    %(shuffle)s
    %(random_state)s
    tol : float, default=1e-4
        %(tol_description)s
    %(verbose)s
    %(warm_start)s
    %(momentum)s
    %(nesterovs_momentum)s
    %(early_stopping)s
    %(validation_fraction)s
    %(adam_parameters)s
    %(n_iter_no_change)s
    %(max_fun)s
    dropout : float, default=0.0
        %(dropout_description)s
    clip_norm : float or None, default=None
        %(clip_norm_description)s
    %(n_jobs)s

    Attributes
    ----------
    %(network_attributes)s
    %(mlp_attributes)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.neural_network import MLPRegressor
    >>> model = MLPRegressor(hidden_layer_sizes=8, solver="lbfgs", random_state=0)
    >>> model.fit([[0], [1], [2], [3]], [1, 3, 5, 7]).predict([[1], [2]]).round()
    array([3., 5.])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = BaseMLP._parameter_rules | {
        "loss": OneOf(*_OUTPUT_ACTIVATION_BY_LOSS)
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "y_regression": """
            y : array-like of shape (n_samples,) or (n_samples, n_targets)
                Target values.""",
    }

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: RandomStateLike = None,
        tol: float = 1e-4,
        verbose: int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        dropout: float = 0.0,
        clip_norm: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.max_fun = max_fun
        self.dropout = dropout
        self.clip_norm = clip_norm
        self.n_jobs = n_jobs

    @rollback_on_error
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the network to the targets.

        Parameters
        ----------
        %(X)s
        %(y_regression)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        batch = self._prepare_batch(X, y, sample_weight, is_partial=False)
        self._fit_batch(batch, is_partial=False)
        return self

    @available_if(check_stochastic_solver)
    @rollback_on_error
    def partial_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch on a batch. A batch whose weights are all zero is skipped.

        Parameters
        ----------
        %(X)s
        %(y_regression)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        batch = self._prepare_batch(X, y, sample_weight, is_partial=True)
        if batch.sample_weight is None or batch.sample_weight.any():
            self._fit_batch(batch, is_partial=True)
        return self

    def predict(self, X: MatrixLike) -> FloatArray:
        """Predict the targets of each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        y_pred : ndarray of shape (n_samples,) or (n_samples, n_targets)
            Predicted values.
        """
        scores, dtype = self._compute_scores(X)
        with np.errstate(over="ignore"):
            y_pred = np.exp(scores) if self.out_activation_ == "exp" else scores
        return cast_result(y_pred[:, 0] if y_pred.shape[1] == 1 else y_pred, dtype)

    def _prepare_batch(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, *, is_partial: bool
    ) -> TrainingBatch:
        features = self._check_fit_input(X, is_partial=is_partial)
        targets = check_multioutput_targets(y, features.n_rows).reshape(features.n_rows, -1)
        if self.loss == "poisson" and targets.min() < 0:
            raise ValueError(f"y contains {targets.min()}; loss='poisson' requires values >= 0")
        weights = check_sample_weight(sample_weight, features.n_rows, allow_all_zero=is_partial)
        return TrainingBatch(
            features=features,
            targets=targets,
            sample_weight=weights,
            output_activation=_OUTPUT_ACTIVATION_BY_LOSS[self.loss],
            n_outputs=targets.shape[1],
        )

    def _set_fitted_state(self, state: StateReader) -> None:
        self._restore_network(state, *_OUTPUT_ACTIVATION_BY_LOSS.values())
