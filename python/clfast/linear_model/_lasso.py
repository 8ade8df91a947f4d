"""Least squares with an L1 or elastic-net penalty."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from clfast import _core
from clfast._base import rollback_on_error, warn_unless_converged
from clfast._utils.arrays import as_c_contiguous
from clfast._utils.param_validation import (
    BOOLEAN,
    NUMBERS,
    RANDOM_STATE,
    IntegerRange,
    OneOf,
    RealRange,
    Rule,
)
from clfast._utils.sparse_interface import get_csr_class
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    CsrMatrix,
    Float64Array,
    IndexArray,
    MatrixLike,
    RandomStateLike,
    StateDict,
)
from clfast.linear_model._regressor import LinearRegressor, stack_coefficients


class ElasticNet(LinearRegressor):
    """Least squares with combined L1 and L2 penalties, fitted by coordinate descent.

    For each target, the objective is::

        ||y - X w||^2 / (2 n_samples) + alpha * (l1_ratio * ||w||_1 + (1 - l1_ratio) * ||w||^2 / 2)

    Parameters
    ----------
    %(alpha)s
    l1_ratio : float, default=0.5
        Elastic-net mixing parameter, from 0 (L2) to 1 (L1).
    %(fit_intercept)s
    %(precompute)s
    %(max_iter)s
    %(copy_X)s
    %(tol)s
    %(warm_start)s
    %(positive)s
    %(random_state_ignored)s
    %(selection)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(coef_)s
    %(intercept_)s
    %(n_iter_)s
    %(dual_gap_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.linear_model import ElasticNet
    >>> model = ElasticNet(alpha=0.1).fit([[0], [1], [2]], [0, 1, 2])
    >>> model.coef_.round(2)
    array([0.86])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = LinearRegressor._parameter_rules | {
        "alpha": RealRange(0),
        "l1_ratio": RealRange(0, 1),
        "precompute": BOOLEAN | OneOf("auto") | NUMBERS,
        "max_iter": IntegerRange(1),
        "copy_X": BOOLEAN,
        "tol": RealRange(0),
        "warm_start": BOOLEAN,
        "positive": BOOLEAN,
        "random_state": RANDOM_STATE,
        "selection": OneOf("cyclic", "random"),
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "alpha": """
            alpha : float, default=1.0
                Regularization strength.""",
        "precompute": """
            precompute : bool, "auto" or array-like, default=False
                Ignored. Present for compatibility with scikit-learn.""",
        "max_iter": """
            max_iter : int, default=1000
                Maximum number of iterations, each of `n_features` coordinate updates.""",
        "tol": """
            tol : float, default=1e-4
                Tolerance on the duality gap, relative to the variance of `y`.""",
        "selection": """
            selection : {"cyclic", "random"}, default="cyclic"
                Ignored. Present for compatibility with scikit-learn.""",
        "n_iter_": """
            n_iter_ : int or list of int
                Number of iterations for each target.""",
        "dual_gap_": """
            dual_gap_ : float or ndarray of shape (n_targets,)
                Final duality gap for each target.""",
    }
    n_iter_: int | list[int]
    dual_gap_: float | Float64Array

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: bool | str | ArrayLike = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: RandomStateLike = None,
        selection: str = "cyclic",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Fit the model by coordinate descent.

        Parameters
        ----------
        %(X)s
        %(y_multioutput)s
        %(sample_weight)s
        check_input : bool, default=True
            Ignored, since the input is always validated.

        Returns
        -------
        %(self)s
        """
        problem = self._check_fit_inputs(X, y, sample_weight)
        initial_weights = None
        if self.warm_start and hasattr(self, "coef_"):
            initial_weights = as_c_contiguous(np.transpose(np.atleast_2d(self.coef_)), np.float64)
        # The kernel sums the samples' losses, whereas scikit-learn's objective averages them.
        total_weight = float(problem.sample_weights.sum())
        scaled_alpha = total_weight * float(self.alpha)
        if not np.isfinite(scaled_alpha):
            raise ValueError(
                f"alpha is {self.alpha!r}; its product with the total sample weight, "
                f"{total_weight:g}, must be finite"
            )
        l1_ratio = float(self.l1_ratio)
        penalty: _core.ElasticNetPenalty = {
            "l1": scaled_alpha * l1_ratio,
            "l2": scaled_alpha * (1 - l1_ratio),
        }
        stopping: _core.Stopping = {"tolerance": self.tol, "max_iterations": self.max_iter}
        with self._open_progress_context(type(self).__name__) as context:
            results = _core.fit_lasso(
                context,
                problem.features.matrix,
                problem.select_targets(),
                penalty,
                stopping,
                positive=bool(self.positive),
                initial_weights=initial_weights,
            )
        fits = [result.solution for result in results]
        warn_unless_converged(all(fit.converged for fit in fits), self.max_iter)
        self._set_coefficients(stack_coefficients(fits))
        iteration_counts = np.array([fit.n_iterations for fit in fits], np.int64)
        duality_gaps = np.array([result.duality_gap / total_weight for result in results])
        self._set_convergence_attributes(iteration_counts, duality_gaps)
        return self

    @property
    def sparse_coef_(self) -> CsrMatrix:
        """`coef_` as a CSR matrix of shape (n_targets, n_features)."""
        return get_csr_class()(np.atleast_2d(self.coef_))

    def _set_convergence_attributes(
        self, iteration_counts: IndexArray, duality_gaps: Float64Array
    ) -> None:
        is_multioutput = len(duality_gaps) > 1
        self.n_iter_ = iteration_counts.tolist() if is_multioutput else iteration_counts.item()
        self.dual_gap_ = duality_gaps if is_multioutput else duality_gaps.item()

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {
            "iterations": np.array(self.n_iter_, np.int64, ndmin=1),
            "gaps": np.atleast_1d(self.dual_gap_),
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        _, intercepts = self._get_coefficients()
        duality_gaps = state.read_array("gaps", intercepts.shape, np.float64, finite=False)
        iteration_counts = state.read_array("iterations", intercepts.shape, np.int64)
        self._set_convergence_attributes(iteration_counts, duality_gaps)


class Lasso(ElasticNet):
    """Least squares with an L1 penalty, which gives sparse weights.

    For each target, the objective is `||y - X w||^2 / (2 n_samples) + alpha * ||w||_1`.

    Parameters
    ----------
    %(alpha)s
    %(fit_intercept)s
    %(precompute)s
    %(copy_X)s
    %(max_iter)s
    %(tol)s
    %(warm_start)s
    %(positive)s
    %(random_state_ignored)s
    %(selection)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(coef_)s
    %(intercept_)s
    %(n_iter_)s
    %(dual_gap_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.linear_model import Lasso
    >>> model = Lasso(alpha=0.1).fit([[0, 1], [1, 0], [2, 1]], [0, 1, 2])
    >>> model.coef_.round(2)
    array([0.85, 0.  ])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: bool | str | ArrayLike = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: RandomStateLike = None,
        selection: str = "cyclic",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            copy_X=copy_X,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
            n_jobs=n_jobs,
            verbose=verbose,
        )
