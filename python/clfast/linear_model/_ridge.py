"""Ordinary least squares and ridge regression."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from clfast import _core
from clfast._base import rollback_on_error, warn_unless_converged
from clfast._utils.arrays import FLOAT_DTYPES, cast_result
from clfast._utils.param_validation import (
    BOOLEAN,
    NONE,
    RANDOM_STATE,
    IntegerRange,
    ListOf,
    OneOf,
    RealRange,
    Rule,
)
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float64Array, IndexArray, MatrixLike, RandomStateLike, StateDict
from clfast.linear_model._regressor import LinearRegressor, RegressionProblem, stack_coefficients

#: The default `tol` of `LinearRegression`, and the maximum for `Ridge` with `alpha=0` or
#: `positive=True`.
_UNPENALIZED_TOL = 1e-6
#: Iterations added to the default limit, since rounding errors delay convergence.
_EXTRA_ITERATIONS = 10_000
_ALPHA = RealRange(0) | ListOf(RealRange(0))


class LinearRegression(LinearRegressor):
    """Ordinary least squares. If `X` is rank-deficient, the solution has the minimum norm.

    Parameters
    ----------
    %(fit_intercept)s
    %(copy_X)s
    tol : float, default=1e-6
        Singular values below `tol` times the largest are treated as zero. It is also the
        tolerance of the iterative solvers, for large sparse `X` and for `positive=True`.
    %(n_jobs)s
    %(positive)s
    %(verbose)s

    Attributes
    ----------
    %(coef_)s
    %(intercept_)s
    rank_ : int
        Rank of `X` after centering. Defined only for dense `X` with `positive=False`.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        Singular values of `X` after centering. Defined only if `rank_` is.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.linear_model import LinearRegression
    >>> model = LinearRegression().fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[10]]).round(2)
    array([21.])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = LinearRegressor._parameter_rules | {
        "copy_X": BOOLEAN,
        "tol": RealRange(0),
        "positive": BOOLEAN,
    }
    _preserves_target_axis = True

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = _UNPENALIZED_TOL,
        n_jobs: int | None = None,
        positive: bool = False,
        verbose: int = 0,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        %(X)s
        %(y_multioutput)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        problem = self._check_fit_inputs(X, y, sample_weight)
        features = problem.features
        targets = problem.select_targets()
        stopping: _core.Stopping = {
            "tolerance": self.tol,
            "max_iterations": _compute_default_max_iter(problem),
        }
        ridge_fit = None
        with self._open_progress_context(type(self).__name__) as context:
            if self.positive:
                fits = _fit_non_negative(context, features.matrix, targets, 0, stopping)
            else:
                ridge_fit = _core.fit_ridge(context, features.matrix, targets, 0, stopping)
                fits = [ridge_fit.solution]
        warn_unless_converged(all(fit.converged for fit in fits), None)
        self._set_coefficients(stack_coefficients(fits))
        for name in ("rank_", "singular_"):
            self.__dict__.pop(name, None)
        if ridge_fit is not None and ridge_fit.rank is not None and not features.is_sparse:
            self.rank_ = ridge_fit.rank
            self.singular_ = cast_result(np.array(ridge_fit.singular_values), features.dtype)
        return self

    def _get_fitted_state(self) -> StateDict:
        state = super()._get_fitted_state()
        if hasattr(self, "rank_"):
            state |= {"rank": self.rank_, "side": len(self.singular_), "singular": self.singular_}
        return state

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        if "rank" in state:
            self.rank_ = state.read_value("rank", IntegerRange(0))
            shape = (state.read_value("side", IntegerRange(self.rank_)),)
            self.singular_ = state.read_array("singular", shape, *FLOAT_DTYPES, finite=False)


class BaseRidge(LinearRegressor):
    """Base class of `Ridge` and `RidgeCV`."""

    def _fit_targets(
        self,
        problem: RegressionProblem,
        alphas: Float64Array,
        tol: float,
        max_iter: int | None = None,
        *,
        positive: bool = False,
    ) -> IndexArray:
        """Fit target `i` with `alphas[i]`, and return the iteration count of each target."""
        matrix = problem.features.matrix
        fits = []
        fitted_columns = []
        with self._open_progress_context(type(self).__name__) as context:
            for alpha in np.unique(alphas).tolist():
                columns = np.flatnonzero(alphas == alpha)
                stopping: _core.Stopping = {
                    "tolerance": tol if alpha and not positive else min(tol, _UNPENALIZED_TOL),
                    "max_iterations": max_iter or _compute_default_max_iter(problem),
                }
                targets = problem.select_targets(columns)
                if positive:
                    fits += _fit_non_negative(context, matrix, targets, alpha, stopping)
                else:
                    fits.append(_core.fit_ridge(context, matrix, targets, alpha, stopping).solution)
                fitted_columns += columns.tolist()
        warn_unless_converged(all(fit.converged for fit in fits), max_iter, depth=1)
        weights, intercepts = stack_coefficients(fits)
        target_order = np.argsort(fitted_columns)
        if len(fits) > 1:
            weights = weights.take(target_order, axis=1)
        self._set_coefficients((weights, intercepts[target_order]))
        iteration_counts = [fit.n_iterations for fit in fits for _ in fit.intercepts]
        return np.array(iteration_counts, np.int64)[target_order]


class Ridge(BaseRidge):
    """Least squares with an L2 penalty.

    For each target, the objective is `||y - X w||^2 + alpha * ||w||^2`.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        Regularization strength, for all targets or for each.
    %(fit_intercept)s
    %(copy_X)s
    max_iter : int or None, default=None
        Maximum number of iterations of an iterative solver. None means
        `10_000 + 2 * min(n_samples, n_features)`.
    tol : float, default=1e-4
        Tolerance of an iterative solver. With `alpha=0` or `positive=True`, at most 1e-6 is used.
    solver : str, default="auto"
        "auto" or any of scikit-learn's solver names. Ignored: the data determines the algorithm,
        which `solver_` reports.
    %(positive)s
    %(random_state_ignored)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(coef_)s
    %(intercept_)s
    n_iter_ : ndarray of shape (n_targets,) or None
        Number of iterations for each target, or None for the direct solver.
    solver_ : {"cholesky", "sparse_cg", "cd"}
        The direct solver, conjugate gradient, or coordinate descent if `positive=True`.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.linear_model import Ridge
    >>> model = Ridge(alpha=2.0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.coef_.round(2)
    array([1.])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = BaseRidge._parameter_rules | {
        "alpha": Rule(
            _ALPHA.description,
            lambda alpha: _ALPHA.accepts(
                alpha.tolist() if isinstance(alpha, np.ndarray) else alpha
            ),
        ),
        "copy_X": BOOLEAN,
        "max_iter": IntegerRange(1) | NONE,
        "tol": RealRange(0),
        "solver": OneOf("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
        "positive": BOOLEAN,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        %(X)s
        %(y_multioutput)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        problem = self._check_fit_inputs(X, y, sample_weight)
        alphas = np.array(self.alpha, np.float64)
        if alphas.size not in (1, problem.n_targets):
            raise ValueError(
                f"alpha has {alphas.size} values; it must have 1 or n_targets={problem.n_targets}"
            )
        target_alphas = np.full(problem.n_targets, alphas)
        iteration_counts = self._fit_targets(
            problem, target_alphas, self.tol, self.max_iter, positive=self.positive
        )
        is_iterative = iteration_counts.any()
        self.n_iter_ = iteration_counts if is_iterative else None
        self.solver_ = "cd" if self.positive else "sparse_cg" if is_iterative else "cholesky"
        return self

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {"iterations": self.n_iter_, "solver": self.solver_}

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        self.n_iter_ = (
            state.read_array("iterations", (None,), np.int64) if "iterations" in state else None
        )
        self.solver_ = state.read_value("solver", OneOf("cd", "sparse_cg", "cholesky"))


def _fit_non_negative(
    context: _core.CallContext,
    matrix: _core.Matrix,
    targets: _core.RegressionTargets,
    alpha: float,
    stopping: _core.Stopping,
) -> list[_core.LinearFit]:
    """Fit a ridge regression with non-negative weights to each target, by coordinate descent."""
    penalty: _core.ElasticNetPenalty = {"l1": 0, "l2": alpha}
    results = _core.fit_lasso(context, matrix, targets, penalty, stopping, positive=True)
    return [result.solution for result in results]


def _compute_default_max_iter(problem: RegressionProblem) -> int:
    # In exact arithmetic, conjugate gradient needs at most `min(n_samples, n_features)` iterations.
    return _EXTRA_ITERATIONS + 2 * min(problem.features.shape)
