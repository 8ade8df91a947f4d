"""Logistic regression with the penalty selected by cross-validation."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import brier_score_loss, get_scorer, log_loss, make_scorer
from sklearn.model_selection import check_cv

from clfast._base import rollback_on_error, warn_unless_converged
from clfast._utils.arrays import FLOAT_DTYPES
from clfast._utils.labels import Labels, count_outputs, encode_labels
from clfast._utils.param_validation import (
    BOOLEAN,
    CV,
    NONE,
    SCORING,
    IntegerRange,
    ListOf,
    OneOf,
    RealRange,
    Rule,
)
from clfast._utils.progress import open_progress_bar
from clfast._utils.softmax import predict_class_indices
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    ClassWeightLike,
    Float64Array,
    FloatArray,
    IndexArray,
    InputLike,
    LabelsLike,
    MatrixLike,
    RandomStateLike,
    StateDict,
)
from clfast._utils.validation import check_features, check_sample_weight
from clfast.linear_model._base import Coefficients
from clfast.linear_model._convex import Penalty, TrainingSet
from clfast.linear_model._cv import CV_DOCSTRING_ENTRIES, CvLike, Scorer, ScoringLike
from clfast.linear_model._logistic import (
    C_RULE,
    DEPRECATED,
    BaseLogistic,
    LogisticRegression,
    get_solver_name,
)

#: The default of `scoring`. Model files from release 0.3.0 also use it for an unset `l1_ratios` or
#: `use_legacy_attributes`.
_UNSET = OneOf("warn")
_DEFAULT_GRID_SIZE = 10
_GRID_SIZE = IntegerRange(1, 10_000)


class _Fold(NamedTuple):
    """Indices into the labelled samples."""

    train_indices: IndexArray
    test_indices: IndexArray


class LogisticRegressionCV(BaseLogistic):
    """Logistic regression with the penalty selected by cross-validation.

    Each fold fits a warm-started regularization path. Set the grid with either `alphas` or their
    inverses `Cs`. Unlabelled samples are skipped.

    Parameters
    ----------
    alphas : int or array-like of shape (n_alphas,), default=10
        Regularization strengths. An int gives that many, log-spaced from 1e4 to 1e-4.
    Cs : int, array-like of shape (n_alphas,) or "deprecated", default="deprecated"
        Inverse regularization strengths. An int gives that many, log-spaced from 1e-4 to 1e4.
    l1_ratios : array-like of shape (n_l1_ratios,) or None, default=(0.0,)
        Elastic-net mixing parameters, each from 0 (L2) to 1 (L1).
    %(fit_intercept)s
    cv : int, cross-validation splitter, iterable or None, default=None
        Number of stratified folds, a splitter, or (train, test) index arrays. None means 5 folds.
    %(dual)s
    penalty : {"l2", "l1", "elasticnet", "deprecated"}, default="deprecated"
        "l2" and "l1" override `l1_ratios`. "elasticnet" and "deprecated" use `l1_ratios`.
    scoring : str, callable or None, default="warn"
        Name of a scikit-learn scorer, or `scorer(estimator, X, y)`. "warn" and None mean accuracy.
    %(solver)s
    %(tol)s
    %(max_iter)s
    %(class_weight)s
    %(n_jobs)s
    %(verbose)s
    refit : bool, default=True
        Whether to refit on all samples with the penalty that has the best mean score. If False,
        the best coefficients and penalty of each fold are averaged.
    %(intercept_scaling)s
    %(random_state_ignored)s
    use_legacy_attributes : bool or "deprecated", default="deprecated"
        If True, `alpha_`, `C_`, `l1_ratio_`, `coefs_paths_`, `scores_` and `n_iter_` have
        scikit-learn's legacy per-class layout instead of the shapes below.

    Attributes
    ----------
    %(classes_)s
    %(coef_)s
    %(intercept_)s
    alphas_ : ndarray of shape (n_alphas,)
        Grid of regularization strengths.
    Cs_ : ndarray of shape (n_alphas,)
        `1 / alphas_`.
    l1_ratios_ : ndarray of shape (n_l1_ratios,)
        Grid of elastic-net mixing parameters.
    alpha_ : float
        Selected regularization strength.
    C_ : float
        `1 / alpha_`.
    l1_ratio_ : float
        Selected elastic-net mixing parameter.
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_alphas, n_outputs, n_coefficients)
        Coefficients of each cross-validation fit. `n_outputs` is `len(coef_)`. The last axis
        contains the feature weights, followed by the intercept if `fit_intercept=True`.
    scores_ : ndarray of shape (n_folds, n_l1_ratios, n_alphas)
        Test score of each cross-validation fit.
    n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_alphas)
        Number of Newton iterations of each cross-validation fit.
    %(solver_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from clfast.linear_model import LogisticRegressionCV
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LogisticRegressionCV(alphas=[1000, 1], cv=3).fit(X, y)
    >>> model.alpha_
    1.0
    >>> model.scores_.shape
    (3, 1, 2)
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = BaseLogistic._parameter_rules | {
        "alphas": _GRID_SIZE | ListOf(RealRange(0)),
        "Cs": _GRID_SIZE | ListOf(C_RULE) | DEPRECATED,
        "l1_ratios": ListOf(RealRange(0, 1)) | NONE | _UNSET,
        "cv": CV,
        "penalty": OneOf("deprecated", "l2", "l1", "elasticnet"),
        "scoring": SCORING | _UNSET,
        "refit": BOOLEAN,
        "use_legacy_attributes": BOOLEAN | DEPRECATED | _UNSET,
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = CV_DOCSTRING_ENTRIES
    # The types depend on `use_legacy_attributes`.
    alpha_: float | Float64Array
    C_: float | Float64Array
    l1_ratio_: float | Float64Array
    coefs_paths_: FloatArray | dict[object, FloatArray]
    scores_: Float64Array | dict[object, Float64Array]
    n_iter_: IndexArray

    def __init__(
        self,
        *,
        alphas: ArrayLike = _DEFAULT_GRID_SIZE,
        Cs: ArrayLike = "deprecated",
        l1_ratios: Sequence[float] | Float64Array | None = (0.0,),
        fit_intercept: bool = True,
        cv: CvLike = None,
        dual: bool | str = "deprecated",
        penalty: str = "deprecated",
        scoring: ScoringLike = "warn",
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: ClassWeightLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float | str = "deprecated",
        random_state: RandomStateLike = None,
        use_legacy_attributes: bool | str = "deprecated",
    ) -> None:
        self.alphas = alphas
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes

    @rollback_on_error
    def fit(
        self,
        X: MatrixLike,
        y: LabelsLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Select the penalty by cross-validation, and fit the model to the labelled samples.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(sample_weight)s
        %(groups)s

        Returns
        -------
        %(self)s
        """
        training_set, labels = self._check_fit_inputs(X, y, sample_weight)
        self.classes_ = labels.classes
        self.alphas_, self.Cs_ = self._resolve_grid()
        self.l1_ratios_ = self._resolve_l1_ratios()
        folds = self._make_folds(labels, groups)
        converged = self._cross_validate(training_set, folds, is_weighted=sample_weight is not None)
        coefficients = self._select_penalty()
        self.solver_ = get_solver_name(self._best_alpha * self._best_l1_ratio)
        with self._open_progress_context(type(self).__name__) as context:
            if self.refit:
                penalties = [Penalty(self._best_alpha, self._best_l1_ratio)]
                (fit,) = self._fit_path(
                    context, training_set, "log_loss", penalties, initial=coefficients
                )
                coefficients = fit.weights, fit.intercepts
                converged &= fit.converged
        warn_unless_converged(converged, self.max_iter)
        self._set_coefficients(coefficients)
        self._set_search_attributes()
        return self

    def score(self, X: InputLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> float:
        """Evaluate `scoring` on the labelled samples of `X`.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(sample_weight)s

        Returns
        -------
        score : float
            Value of the scorer, or the accuracy if `scoring` is unset.
        """
        scorer = self._resolve_scorer()
        if scorer is None:
            return super().score(X, y, sample_weight)
        context = self._create_context()
        features = check_features(self, X, context, reset=False)
        labels = encode_labels(y, features.n_rows)
        weights = check_sample_weight(sample_weight, features.n_rows)
        score_params = {} if weights is None else {"sample_weight": weights[labels.labelled_mask]}
        X_labelled = features.select_rows(labels.labelled_mask, context).array
        y_true = labels.classes[labels.labelled_codes]
        model = self._create_fitted_model(self._get_coefficients())
        return float(scorer(model, X_labelled, y_true, **score_params))

    def _resolve_grid(self) -> tuple[Float64Array, Float64Array]:
        """Return `alphas_` and `Cs_`. The user's grid is exact, and the other is its reciprocal."""
        if isinstance(self.Cs, str):
            alphas = _expand_grid(self.alphas, 4, -4)
            return alphas, _compute_reciprocal(alphas)
        if not (isinstance(self.alphas, Integral) and self.alphas == _DEFAULT_GRID_SIZE):
            raise ValueError(
                f"alphas is {self.alphas!r} and Cs is {self.Cs!r}; set only one, since "
                "alphas = 1 / Cs"
            )
        Cs = _expand_grid(self.Cs, -4, 4)
        return _compute_reciprocal(Cs), Cs

    def _resolve_l1_ratios(self) -> Float64Array:
        if self.l1_ratios is None or isinstance(self.l1_ratios, str):
            return np.array([self._resolve_l1_ratio(None, "l1_ratios")])
        return np.array([self._resolve_l1_ratio(ratio, "l1_ratios") for ratio in self.l1_ratios])

    def _make_folds(self, labels: Labels, groups: ArrayLike | None) -> list[_Fold]:
        """Split the labelled samples. A custom splitter also receives the unlabelled samples."""
        codes = labels.labelled_codes if self.cv is None or np.isscalar(self.cv) else labels.codes
        splits = check_cv(self.cv, codes, classifier=True).split(codes, codes, groups)
        # The index of each sample among the labelled samples, or -1 if it is unlabelled.
        labelled_indices = np.where(codes >= 0, np.cumsum(codes >= 0) - 1, -1)
        folds = []
        for split in splits:
            train, test = (labelled_indices[sample_indices] for sample_indices in split)
            fold = _Fold(train[train >= 0], test[test >= 0])
            if len(fold.train_indices) and len(fold.test_indices):
                folds.append(fold)
        if not folds:
            raise ValueError(
                f"cv={reprlib.repr(self.cv)} has no split with labelled samples in both the "
                "training set and the test set"
            )
        return folds

    def _cross_validate(
        self, training_set: TrainingSet, folds: list[_Fold], *, is_weighted: bool
    ) -> bool:
        """Set `_paths`, `_path_scores` and `_path_iterations`; return True if all converged."""
        features = training_set.features
        n_features = features.n_columns
        n_outputs = count_outputs(len(self.classes_))
        n_coefficients = n_features + bool(self.fit_intercept)
        grid_shape = len(folds), len(self.l1_ratios_), len(self.alphas_)
        self._paths = np.zeros((*grid_shape, n_outputs, n_coefficients), features.dtype)
        self._path_scores = np.zeros(grid_shape)
        self._path_iterations = np.zeros(grid_shape, np.int32)
        # In descending order of `alpha`, each warm start is close to the next optimum.
        path_order = np.argsort(-self.alphas_, kind="stable")
        context = self._create_context()
        converged = True
        with open_progress_bar("Folds", show=bool(self.verbose)) as report_progress:
            for fold_index, fold in enumerate(folds):
                # Zero weights exclude the test samples without copying the training samples.
                multiplicities = np.bincount(fold.train_indices, minlength=features.n_rows)
                fold_weights = training_set.sample_weights * multiplicities
                fold_set = replace(training_set, sample_weights=fold_weights)
                score_fit = self._create_fold_scorer(training_set, fold.test_indices, is_weighted)
                for l1_index, l1_ratio in enumerate(self.l1_ratios_.tolist()):
                    penalties = [
                        Penalty(alpha, l1_ratio) for alpha in self.alphas_[path_order].tolist()
                    ]
                    path = self._fit_path(context, fold_set, "log_loss", penalties)
                    # The scorer is called in grid order, as in scikit-learn.
                    for alpha_index, path_index in enumerate(path_order.argsort()):
                        fit = path[path_index]
                        grid_index = fold_index, l1_index, alpha_index
                        self._paths[grid_index][:, :n_features] = fit.weights.T
                        self._paths[grid_index][:, n_features:] = fit.intercepts[:, None]
                        self._path_scores[grid_index] = score_fit((fit.weights, fit.intercepts))
                        self._path_iterations[grid_index] = fit.n_iterations
                        converged &= fit.converged
                if report_progress:
                    report_progress((fold_index + 1) / len(folds))
        return converged

    def _select_penalty(self) -> Coefficients:
        """Set the `_best_*` attributes, and return the mean of the folds' selected coefficients."""
        n_folds = len(self._path_scores)
        # The alpha axis precedes the L1 axis, so that a tie selects the lowest index in `alphas_`.
        scores = self._path_scores.transpose(0, 2, 1).reshape(n_folds, -1)
        if np.isnan(scores).any():
            raise ValueError(f"scoring={self.scoring!r} returned NaN on a fold; use fewer folds")
        if self.refit:
            best_indices = np.full(n_folds, scores.sum(axis=0).argmax())
        else:
            best_indices = scores.argmax(axis=1)
        alpha_indices, l1_indices = np.divmod(best_indices, len(self.l1_ratios_))
        # With `refit=False`, whichever of `alphas` and `Cs` the user set is averaged over folds.
        n_averaged = 1 if self.refit else n_folds
        if isinstance(self.Cs, str):
            self._best_alpha = float(self.alphas_[alpha_indices[:n_averaged]].mean())
            self._best_C = float(_compute_reciprocal(self._best_alpha))
        else:
            self._best_C = float(self.Cs_[alpha_indices[:n_averaged]].mean())
            self._best_alpha = 1 / self._best_C
        self._best_l1_ratio = float(self.l1_ratios_[l1_indices[:n_averaged]].mean())
        mean_coefficients = self._paths[np.arange(n_folds), l1_indices, alpha_indices].mean(axis=0)
        weights, intercepts = np.split(mean_coefficients, [self.n_features_in_], axis=1)
        # `intercepts` has one column, or none if `fit_intercept=False`.
        return weights.T.copy(), intercepts.sum(axis=1, dtype=np.float64)

    def _create_fold_scorer(
        self, training_set: TrainingSet, test_indices: IndexArray, is_weighted: bool
    ) -> Callable[[Coefficients], float]:
        features = training_set.features
        test_codes = training_set.codes[test_indices]
        test_weights = training_set.sample_weights[test_indices]
        if scorer := self._resolve_scorer():
            score_params = {"sample_weight": test_weights} if is_weighted else {}
            X_test = features.array[test_indices]
            y_test = self.classes_[test_codes]
            return lambda coefficients: scorer(
                self._create_fitted_model(coefficients), X_test, y_test, **score_params
            )

        def compute_accuracy(coefficients: Coefficients) -> float:
            scores = features.matmul(*coefficients, self._create_context())
            is_correct = predict_class_indices(scores[test_indices]) == test_codes
            return test_weights[is_correct].sum() / (test_weights.sum() or 1)

        return compute_accuracy

    def _resolve_scorer(self) -> Scorer | None:
        """Return the scorer that `scoring` specifies, or None if it is unset."""
        if self.scoring in ("neg_log_loss", "neg_brier_score"):
            # `labels` is required because a class may be absent from a small fold.
            scorer_params = {"response_method": "predict_proba", "labels": self.classes_}
            if self.scoring == "neg_log_loss":
                return make_scorer(log_loss, greater_is_better=False, **scorer_params)
            if len(self.classes_) == 2:
                scorer_params["pos_label"] = self.classes_[1]
            return make_scorer(brier_score_loss, greater_is_better=False, **scorer_params)
        return None if self.scoring in (None, "warn") else get_scorer(self.scoring)

    def _create_fitted_model(self, coefficients: Coefficients) -> LogisticRegression:
        model = LogisticRegression(n_jobs=self.n_jobs)
        model.classes_ = self.classes_
        model.n_features_in_ = self.n_features_in_
        model._set_coefficients(coefficients)
        return model

    def _set_search_attributes(self) -> None:
        if isinstance(self.use_legacy_attributes, str) or not self.use_legacy_attributes:
            self.alpha_ = self._best_alpha
            self.C_ = self._best_C
            self.l1_ratio_ = self._best_l1_ratio
            self.coefs_paths_ = self._paths
            self.scores_ = self._path_scores
            self.n_iter_ = self._path_iterations
            return
        # The legacy layout has an entry for each output, and the alpha axis before the L1 axis.
        n_outputs = self._paths.shape[3]
        labels = self.classes_[-n_outputs:]
        paths = self._paths.swapaxes(1, 2)
        self.alpha_ = np.full(n_outputs, self._best_alpha)
        self.C_ = np.full(n_outputs, self._best_C)
        self.l1_ratio_ = np.full(n_outputs, self._best_l1_ratio)
        self.coefs_paths_ = {label: paths[..., index, :] for index, label in enumerate(labels)}
        self.scores_ = dict.fromkeys(labels, self._path_scores.swapaxes(1, 2))
        self.n_iter_ = self._path_iterations.swapaxes(1, 2)[None]

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {
            "alphas": self.alphas_,
            "Cs": self.Cs_,
            "l1_ratios": self.l1_ratios_,
            "alpha": self._best_alpha,
            "chosen": np.array([self._best_C, self._best_l1_ratio]),
            "paths": self._paths,
            "scores": self._path_scores,
            "iterations": self._path_iterations,
            "solver": self.solver_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        self.Cs_ = state.read_array("Cs", (None,), np.float64, finite=False)
        best_penalty = state.read_array("chosen", (2,), np.float64, finite=False)
        self._best_C, self._best_l1_ratio = best_penalty.tolist()
        # Model files from release 0.3.0 have no "alphas" or "alpha", and may have no "l1_ratios".
        if "alphas" in state:
            self.alphas_ = state.read_array("alphas", self.Cs_.shape, np.float64, finite=False)
            self._best_alpha = state.read_value("alpha", RealRange(0))
        else:
            self.alphas_ = _compute_reciprocal(self.Cs_)
            self._best_alpha = float(_compute_reciprocal(self._best_C))
        if "l1_ratios" in state:
            self.l1_ratios_ = state.read_array("l1_ratios", (None,), np.float64)
        else:
            self.l1_ratios_ = np.array([self._best_l1_ratio])
        self._restore_solver(state, self._best_l1_ratio)
        grid_shape = None, len(self.l1_ratios_), len(self.Cs_)
        self._path_scores = state.read_array("scores", grid_shape, np.float64, finite=False)
        self._path_iterations = state.read_array("iterations", self._path_scores.shape, np.int32)
        self._paths = state.read_array(
            "paths", (*self._path_scores.shape, len(self.coef_), None), *FLOAT_DTYPES
        )
        self._set_search_attributes()


def _expand_grid(grid: ArrayLike, first_exponent: int, last_exponent: int) -> Float64Array:
    """Return `grid` as an array. An integer gives that many log-spaced values."""
    if isinstance(grid, Integral):
        return np.logspace(first_exponent, last_exponent, int(grid))
    return np.array(grid, float)


def _compute_reciprocal(values: float | Float64Array) -> Float64Array:
    """Convert between `alpha` and `C`. `alpha=0` corresponds to `C=inf`."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(np.reciprocal(values))
