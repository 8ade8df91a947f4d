"""Logistic regression."""

import math
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from clfast._base import rollback_on_error, warn_unless_converged
from clfast._utils.arrays import cast_result
from clfast._utils.param_validation import BOOLEAN, NONE, OneOf, RealRange, Rule
from clfast._utils.softmax import expand_binary_scores, log_softmax
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    ClassWeightLike,
    FloatArray,
    LabelArray,
    LabelsLike,
    MatrixLike,
    RandomStateLike,
    StateDict,
)
from clfast.linear_model._base import Coefficients
from clfast.linear_model._convex import ConvexClassifier, Penalty

C_RULE = RealRange(0, exclusive=True) | Rule(
    "inf", lambda C: isinstance(C, float) and math.inf == C
)
#: scikit-learn's default value for a deprecated parameter, which means that it is unset.
DEPRECATED = OneOf("deprecated")
_SOLVER = OneOf(
    "auto",
    "lbfgs",
    "liblinear",
    "newton-cd",
    "newton-cd-gram",
    "newton-cg",
    "newton-cholesky",
    "sag",
    "saga",
)


def get_solver_name(l1_strength: float) -> str:
    """Return scikit-learn's name for the algorithm that the kernel runs for this L1 penalty."""
    return "newton-cd" if l1_strength else "newton-cg"


class BaseLogistic(ConvexClassifier):
    """Base class of `LogisticRegression` and `LogisticRegressionCV`."""

    _parameter_rules: ClassVar[dict[str, Rule]] = ConvexClassifier._parameter_rules | {
        "dual": BOOLEAN | DEPRECATED,
        "intercept_scaling": ConvexClassifier._parameter_rules["intercept_scaling"] | DEPRECATED,
        "solver": _SOLVER,
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "dual": """
            dual : bool or "deprecated", default="deprecated"
                Ignored. Present for compatibility with scikit-learn.""",
        "tol": """
            tol : float, default=1e-4
                Tolerance on the gradient norm, relative to its value at zero, and on the
                estimated relative suboptimality of the objective.""",
        "intercept_scaling": """
            intercept_scaling : float or "deprecated", default="deprecated"
                Ignored, since the intercept is never penalized.""",
        "solver": """
            solver : str, default="auto"
                "auto" or any of scikit-learn's solver names. Ignored: the penalty determines the
                algorithm, which `solver_` reports.""",
        "max_iter": """
            max_iter : int, default=100
                Maximum number of Newton iterations in each fit.""",
        "solver_": """
            solver_ : {"newton-cg", "newton-cd"}
                Newton's method with conjugate gradient, or with coordinate descent if there is an
                L1 penalty.""",
    }

    def predict_proba(self, X: MatrixLike) -> FloatArray:
        """Predict the class probabilities of each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(probabilities)s
        """
        scores, dtype = self._compute_scores(X)
        return cast_result(np.exp(log_softmax(expand_binary_scores(scores))), dtype)

    def predict_log_proba(self, X: MatrixLike) -> FloatArray:
        """Predict the logarithm of the class probabilities of each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(log_probabilities)s
        """
        scores, dtype = self._compute_scores(X)
        return cast_result(log_softmax(expand_binary_scores(scores)), dtype)

    def _resolve_l1_ratio(self, l1_ratio: float | None, parameter_name: str) -> float:
        """Return `l1_ratio`, unless `penalty` overrides it."""
        if self.penalty == "elasticnet" and l1_ratio is None:
            raise ValueError(
                f"{parameter_name} is None; it must be set when penalty is 'elasticnet'"
            )
        return {"l1": 1.0, "l2": 0.0}.get(self.penalty, float(l1_ratio or 0))

    def _restore_solver(self, state: StateReader, l1_ratio: float) -> None:
        # The key is absent from format 1.
        self.solver_ = state.read_value("solver", _SOLVER | NONE) or get_solver_name(l1_ratio)


class LogisticRegression(BaseLogistic):
    """Binary or multinomial logistic regression with an L2, L1 or elastic-net penalty.

    Set the regularization with either `alpha` or its inverse `C`. Unlabelled samples are skipped.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", "deprecated"} or None, default="deprecated"
        "l2" and "l1" override `l1_ratio`, and None disables the penalty. "elasticnet" and
        "deprecated" use `l1_ratio`.
    alpha : float, default=1.0
        Regularization strength, relative to the sum of the samples' losses.
    C : float or "deprecated", default="deprecated"
        Inverse regularization strength, `1 / alpha`. `numpy.inf` disables the penalty.
    l1_ratio : float or None, default=0.0
        Elastic-net mixing parameter, from 0 (L2) to 1 (L1).
    %(dual)s
    %(tol)s
    %(fit_intercept)s
    %(intercept_scaling)s
    %(class_weight)s
    %(random_state_ignored)s
    %(solver)s
    %(max_iter)s
    %(verbose)s
    %(warm_start)s
    %(n_jobs)s

    Attributes
    ----------
    %(classes_)s
    %(coef_)s
    %(intercept_)s
    n_iter_ : ndarray of shape (1,)
        Number of Newton iterations.
    %(solver_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.linear_model import LogisticRegression
    >>> model = LogisticRegression().fit([[0], [1], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.predict([[0.5], [3.5]]).tolist()
    ['no', 'yes']
    >>> model.predict_proba([[2]]).round(2)
    array([[0.5, 0.5]])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = BaseLogistic._parameter_rules | {
        "penalty": OneOf("deprecated", "l2", "l1", "elasticnet", None),
        "alpha": RealRange(0),
        "C": C_RULE | DEPRECATED,
        "l1_ratio": RealRange(0, 1) | NONE,
        "warm_start": BOOLEAN,
    }

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        alpha: float = 1.0,
        C: float | str = "deprecated",
        l1_ratio: float | None = 0.0,
        dual: bool | str = "deprecated",
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float | str = "deprecated",
        class_weight: ClassWeightLike = None,
        random_state: RandomStateLike = None,
        solver: str = "auto",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    @rollback_on_error
    def fit(self, X: MatrixLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model to the labelled samples.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        training_set, labels = self._check_fit_inputs(X, y, sample_weight)
        penalties = [self._resolve_penalty()]
        initial = self._get_coefficients() if self.warm_start and hasattr(self, "coef_") else None
        with self._open_progress_context(type(self).__name__) as context:
            (fit,) = self._fit_path(context, training_set, "log_loss", penalties, initial=initial)
        warn_unless_converged(fit.converged, self.max_iter)
        self._set_fitted_attributes((fit.weights, fit.intercepts), labels.classes, fit.n_iterations)
        return self

    def _resolve_penalty(self) -> Penalty:
        """Return the effective `alpha` and `l1_ratio`, which `C` and `penalty` can also set."""
        is_c_set = not isinstance(self.C, str)
        if is_c_set and self.alpha != 1:
            raise ValueError(
                f"alpha is {self.alpha!r} and C is {self.C!r}; set only one, since alpha = 1 / C"
            )
        alpha = 1 / float(self.C) if is_c_set else float(self.alpha)
        l1_ratio = self._resolve_l1_ratio(self.l1_ratio, "l1_ratio")
        return Penalty(0.0 if self.penalty is None else alpha, l1_ratio)

    def _set_fitted_attributes(
        self, coefficients: Coefficients, classes: LabelArray, n_iter: int
    ) -> None:
        self._set_coefficients(coefficients)
        self.classes_ = classes
        self.n_iter_ = np.array([n_iter], np.int32)
        alpha, l1_ratio = self._resolve_penalty()
        self.solver_ = get_solver_name(alpha * l1_ratio)

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {"iterations": self.n_iter_, "solver": self.solver_}

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        self.n_iter_ = state.read_array("iterations", (1,), np.int32)
        self._restore_solver(state, self._resolve_l1_ratio(self.l1_ratio or 0.0, "l1_ratio"))
