"""Ridge regression with the penalty selected by cross-validation."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV

from clfast import _core
from clfast._base import rollback_on_error
from clfast._utils.arrays import FLOAT_DTYPES, cast_result
from clfast._utils.param_validation import BOOLEAN, CV, SCORING, ListOf, OneOf, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float64Array, MatrixLike, StateDict
from clfast.linear_model._cv import CV_DOCSTRING_ENTRIES, CvLike, ScoringLike
from clfast.linear_model._regressor import RegressionProblem
from clfast.linear_model._ridge import BaseRidge, Ridge

#: Tight enough that an iterative refit matches the exact solution that leave-one-out scored.
_REFIT_TOL = 1e-8


class _IdentityRegressor(RegressorMixin, BaseEstimator):
    """Adapter that passes precomputed predictions to a scorer, which requires an estimator."""

    def predict(self, predictions: Float64Array) -> Float64Array:
        return predictions


class RidgeCV(BaseRidge):
    """Ridge regression with `alpha` selected by cross-validation.

    Parameters
    ----------
    alphas : float or array-like of shape (n_alphas,), default=(0.1, 1.0, 10.0)
        Candidate regularization strengths. They must be positive if `cv=None`.
    %(fit_intercept)s
    scoring : str, callable or None, default=None
        Name of a scikit-learn scorer, or `scorer(estimator, X, y)`. None means the negative mean
        squared error if `cv=None`, and R² otherwise.
    cv : int, cross-validation splitter, iterable or None, default=None
        Number of folds, a splitter, or (train, test) index arrays. None means leave-one-out
        cross-validation in closed form.
    gcv_mode : {"auto", "svd", "eigen"} or None, default=None
        Ignored. Present for compatibility with scikit-learn.
    store_cv_results : bool, default=False
        Whether to set `cv_results_`. Requires `cv=None`.
    alpha_per_target : bool, default=False
        Whether to select `alpha` separately for each target. Requires `cv=None`.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(coef_)s
    %(intercept_)s
    alpha_ : float or ndarray of shape (n_targets,)
        Selected regularization strength.
    best_score_ : float or ndarray of shape (n_targets,)
        Cross-validation score of `alpha_`.
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Squared leave-one-out errors if `scoring=None`, and leave-one-out predictions otherwise.
        Defined only if `store_cv_results=True`.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.linear_model import RidgeCV
    >>> model = RidgeCV(alphas=[0.1, 10.0]).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.alpha_
    0.1
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = BaseRidge._parameter_rules | {
        "alphas": RealRange(0) | ListOf(RealRange(0)),
        "scoring": SCORING,
        "cv": CV,
        "gcv_mode": OneOf(None, "auto", "svd", "eigen"),
        "store_cv_results": BOOLEAN,
        "alpha_per_target": BOOLEAN,
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = CV_DOCSTRING_ENTRIES
    alpha_: float | Float64Array
    best_score_: float | Float64Array

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: ScoringLike = None,
        cv: CvLike = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Select `alpha` by cross-validation, and refit the model on all samples.

        Parameters
        ----------
        %(X)s
        %(y_multioutput)s
        %(sample_weight)s
        %(groups)s

        Returns
        -------
        %(self)s
        """
        problem = self._check_fit_inputs(X, y, sample_weight)
        alphas = np.array(self.alphas, np.float64, ndmin=1)
        weight_params = {} if sample_weight is None else {"sample_weight": problem.sample_weights}
        self.__dict__.pop("cv_results_", None)
        if self.cv is None:
            scores = self._score_leave_one_out(problem, alphas, weight_params)
        else:
            scores = self._score_folds(problem, alphas, groups, weight_params)
        is_nan = np.isnan(scores).any(axis=0)
        if is_nan.any():
            raise ValueError(
                f"the cross-validation score is NaN for alpha={alphas[is_nan][0]}; scale y or use "
                "fewer folds"
            )
        self._set_search_attributes(alphas[scores.argmax(axis=1)], scores.max(axis=1))
        self._fit_targets(problem, np.full(problem.n_targets, self.alpha_), _REFIT_TOL)
        return self

    def _score_leave_one_out(
        self,
        problem: RegressionProblem,
        alphas: Float64Array,
        weight_params: dict[str, Float64Array],
    ) -> Float64Array:
        """Return scores of shape (1, n_alphas), or (n_targets, n_alphas) if `alpha_per_target`."""
        if not alphas.all():
            raise ValueError("alphas contains 0; each value must be > 0 when cv is None")
        if np.count_nonzero(problem.sample_weights) < 2:
            raise ValueError(
                "X has 1 sample with a nonzero weight; leave-one-out cross-validation needs at "
                "least 2"
            )
        features = problem.features
        # Of shape (n_samples, n_targets, n_alphas), scaled by the square roots of the weights.
        residuals = _core.compute_leave_one_out_residuals(
            self._create_context(), features.matrix, problem.select_targets(), alphas.tolist()
        )
        if self.scoring is None:
            with np.errstate(over="ignore"):
                cv_results = residuals**2
                scores = -cv_results.mean(axis=0)
                scores = scores if self.alpha_per_target else scores.mean(axis=0, keepdims=True)
        else:
            sqrt_weights = np.sqrt(problem.sample_weights)[:, None, None]
            unweighted_residuals = residuals / (sqrt_weights + (sqrt_weights == 0))
            cv_results = problem.targets[..., None] - unweighted_residuals
            scores = self._score_predictions(problem.targets, cv_results, weight_params)
        if self.store_cv_results:
            self.cv_results_ = cast_result(
                cv_results[:, 0] if self._is_y_1d else cv_results, features.dtype
            )
        return scores

    def _score_predictions(
        self, y: Float64Array, predictions: Float64Array, weight_params: dict[str, Float64Array]
    ) -> Float64Array:
        """Apply `scoring` to `predictions` of shape (n_samples, n_targets, n_alphas)."""
        scorer = get_scorer(self.scoring)

        def score_alphas(columns: int | slice) -> list[float]:
            return [
                scorer(_IdentityRegressor(), y_pred[:, columns], y[:, columns], **weight_params)
                for y_pred in predictions.transpose(2, 0, 1)
            ]

        if self.alpha_per_target or self._is_y_1d:
            return np.array([score_alphas(column) for column in range(y.shape[1])])
        return np.array([score_alphas(slice(None))])

    def _score_folds(
        self,
        problem: RegressionProblem,
        alphas: Float64Array,
        groups: ArrayLike | None,
        weight_params: dict[str, Float64Array],
    ) -> Float64Array:
        """Return the mean test scores over the folds of `cv`, of shape (1, n_alphas)."""
        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise ValueError(f"{name} is True; it must be False unless cv is None")
        search = GridSearchCV(
            Ridge(fit_intercept=self.fit_intercept, n_jobs=self.n_jobs),
            {"alpha": alphas},
            scoring=self.scoring,
            cv=self.cv,
            refit=False,
            error_score="raise",
        )
        y = problem.targets[:, 0] if self._is_y_1d else problem.targets
        search.fit(problem.features.array, y, groups=groups, **weight_params)
        return search.cv_results_["mean_test_score"][None]

    def _set_search_attributes(self, best_alphas: Float64Array, best_scores: Float64Array) -> None:
        self.alpha_ = best_alphas if len(best_alphas) > 1 else best_alphas.item()
        self.best_score_ = best_scores if len(best_scores) > 1 else best_scores.item()

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {
            "alphas": np.atleast_1d(self.alpha_),
            "scores": np.atleast_1d(self.best_score_),
            "cv_results": getattr(self, "cv_results_", None),
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        best_alphas = state.read_array("alphas", (None,), np.float64)
        best_scores = state.read_array("scores", best_alphas.shape, np.float64, finite=False)
        self._set_search_attributes(best_alphas, best_scores)
        if "cv_results" in state:
            shape = (None,) * (2 if self._is_y_1d else 3)
            self.cv_results_ = state.read_array("cv_results", shape, *FLOAT_DTYPES, finite=False)
