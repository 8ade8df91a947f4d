"""Linear regression by stochastic gradient descent."""

from typing import ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from clfast._base import rollback_on_error
from clfast._utils.arrays import cast_result
from clfast._utils.param_validation import OneOf, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import FloatArray, MatrixLike, RandomStateLike
from clfast._utils.validation import check_features, check_sample_weight, check_targets
from clfast.linear_model._base import Coefficients
from clfast.linear_model._sgd import REGRESSION_LOSSES, BaseSGD, Batch


class SGDRegressor(RegressorMixin, BaseSGD):
    """Linear regression trained by stochastic gradient descent.

    Parameters
    ----------
    loss : str, default="squared_error"
        "squared_error", "huber", "epsilon_insensitive" or "squared_epsilon_insensitive".
    %(penalty)s
    %(alpha)s
    %(l1_ratio)s
    %(fit_intercept)s
    %(max_iter)s
    %(tol)s
    %(shuffle)s
    %(verbose)s
    %(epsilon)s
    %(n_jobs)s
    %(random_state)s
    learning_rate : str, default="invscaling"
        %(learning_rate_schedules)s
    %(eta0)s
    power_t : float, default=0.25
        Exponent of `learning_rate="invscaling"`.
    %(early_stopping)s
    %(validation_fraction)s
    %(n_iter_no_change)s
    %(warm_start)s
    %(average)s
    %(solver)s
    %(clip_norm)s

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        Feature weights.
    intercept_ : ndarray of shape (1,)
        Intercept.
    %(n_iter_)s
    %(t_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> import numpy as np
    >>> from clfast.linear_model import SGDRegressor
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> model = SGDRegressor(random_state=0).fit(X, X @ [2, -1])
    >>> model.coef_.round(1)
    array([ 2., -1.])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = BaseSGD._parameter_rules | {
        "loss": OneOf(*REGRESSION_LOSSES)
    }
    _passive_aggressive_loss = "epsilon_insensitive"

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 0.001,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        learning_rate: str = "invscaling",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        solver: str = "sgd",
        clip_norm: float | None = None,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.average = average
        self.solver = solver
        self.clip_norm = clip_norm

    @rollback_on_error
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit the model to the samples that have a positive weight.

        Parameters
        ----------
        %(X)s
        %(y_regression)s
        coef_init : array-like of shape (n_features,), default=None
            Initial weights.
        intercept_init : float or array-like of shape (1,), default=None
            Initial intercept.
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        if batch := self._build_batch(X, y, sample_weight, is_partial=False):
            self._fit(batch, coef_init, intercept_init)
        return self

    @rollback_on_error
    def partial_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch on a batch. Samples with zero weight are skipped.

        Parameters
        ----------
        %(X)s
        %(y_regression)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        self._check_partial_fit_parameters()
        if batch := self._build_batch(X, y, sample_weight, is_partial=True):
            self._partial_fit(batch)
        return self

    def predict(self, X: MatrixLike) -> FloatArray:
        """Predict the target value of each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            Predicted target values.
        """
        scores, dtype = self._compute_scores(X)
        return cast_result(scores[:, 0], dtype)

    def _build_batch(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, *, is_partial: bool
    ) -> Batch | None:
        """Return the samples with a positive weight, or None if `is_partial` and there are none."""
        self._check_parameters()
        reset = not (is_partial and hasattr(self, "coef_"))
        features = check_features(self, X, self._create_context(), reset=reset)
        targets = check_targets(y, features.n_rows)
        weights = check_sample_weight(sample_weight, features.n_rows, allow_all_zero=is_partial)
        if weights is None:
            return Batch(features, targets, None)
        has_weight = weights > 0
        if not has_weight.any():
            return None
        features = features.select_rows(has_weight, self._create_context())
        return Batch(features, targets[has_weight], weights[has_weight])

    def _set_coefficients(self, coefficients: Coefficients) -> None:
        weights, intercepts = coefficients
        self.coef_ = weights[:, 0]
        self.intercept_ = intercepts.astype(weights.dtype)

    def _set_fitted_state(self, state: StateReader) -> None:
        self._set_coefficients(self._read_coefficients(state, n_outputs=1))
        self._restore_training_state(state)
