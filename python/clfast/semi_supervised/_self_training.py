"""Self-training of any probabilistic classifier."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from clfast._base import rollback_on_error
from clfast._meta.subestimators import predict_aligned_proba
from clfast._utils.indexing import get_result_dtype, take_rows
from clfast._utils.labels import compute_class_prior
from clfast._utils.param_validation import NONE, IntegerRange, OneOf, RealRange, Rule
from clfast._utils.progress import open_progress_bar
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    ClassifierLike,
    Float64Array,
    FloatArray,
    FloatDType,
    Indexable,
    InputLike,
    LabelsLike,
    StateDict,
)
from clfast.linear_model import LogisticRegression
from clfast.semi_supervised._pseudo_labels import PseudoLabelClassifier, select_balanced_labels

_TERMINATION_CONDITION = OneOf("max_iter", "no_change", "all_labeled")


def _has_decision_function(model: SelfTrainingClassifier) -> bool:
    return hasattr(getattr(model, "estimator_", model._get_base_estimator()), "decision_function")


class SelfTrainingClassifier(PseudoLabelClassifier):
    """Classifier that is refitted iteratively with its most confident predictions as labels.

    It has the parameters and fitted attributes of scikit-learn's class, and adds
    `criterion="balanced"`.

    Parameters
    ----------
    estimator : classifier or None, default=None
        Base classifier, which must implement `predict_proba`. None uses
        `LogisticRegression(C=10)`.
    threshold : float in [0, 1], default=0.75
        Probability that a prediction must exceed for `criterion="threshold"`.
    criterion : {"threshold", "k_best", "balanced"}, default="threshold"
        Selection of the pseudo-labels. "balanced" labels the fraction `iteration / max_iter` of the
        unlabelled samples, with class quotas in proportion to `class_shares`, and replaces all
        pseudo-labels in each iteration. Use it for few labels and many classes.
    k_best : int, default=10
        Number of pseudo-labels that each iteration adds for `criterion="k_best"`.
    max_iter : int or None, default=10
        Maximum number of iterations. None iterates until no pseudo-label is added, and is invalid
        for `criterion="balanced"`.
    verbose : int or bool, default=False
        If nonzero, show a progress bar on standard error.
    class_shares : dict or None, default=None
        Prior probability of each class for `criterion="balanced"`. None uses the class frequencies
        of the labelled samples.
    %(unlabelled)s
    %(n_jobs)s

    Attributes
    ----------
    %(classes_)s
    estimator_ : classifier
        The classifier of the last iteration.
    %(transduction_)s
    %(labeled_iter_)s
    n_iter_ : int
        Number of iterations.
    termination_condition_ : {"max_iter", "no_change", "all_labeled"}
        Reason why the fit stopped.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.semi_supervised import SelfTrainingClassifier
    >>> model = SelfTrainingClassifier().fit([[-2], [2], [-3], [3]], [0, 1, -1, -1])
    >>> model.transduction_
    array([0, 1, 0, 1])
    >>> model.termination_condition_
    'all_labeled'
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = PseudoLabelClassifier._parameter_rules | {
        "threshold": RealRange(0, 1),
        "criterion": OneOf("threshold", "k_best", "balanced"),
        "k_best": IntegerRange(1),
        "max_iter": NONE | IntegerRange(0),
    }
    estimator_: BaseEstimator

    def __init__(
        self,
        estimator: ClassifierLike | None = None,
        threshold: float = 0.75,
        criterion: str = "threshold",
        k_best: int = 10,
        max_iter: int | None = 10,
        verbose: int = False,
        *,
        class_shares: Mapping[Any, float] | None = None,
        unlabelled: str | int | None = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.threshold = threshold
        self.criterion = criterion
        self.k_best = k_best
        self.max_iter = max_iter
        self.verbose = verbose
        self.class_shares = class_shares
        self.unlabelled = unlabelled
        self.n_jobs = n_jobs

    @rollback_on_error
    def fit(self, X: InputLike, y: LabelsLike) -> Self:
        """Fit the classifier to the labelled and pseudo-labelled samples.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features) or iterable of str
            Input samples, in the form that `estimator` accepts.
        %(y)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        is_balanced = self.criterion == "balanced"
        if is_balanced and self.max_iter is None:
            raise ValueError("max_iter is None; it must be an integer if criterion='balanced'")
        samples = self._check_samples(X, reset=True)
        labels = self._fit_classes(y, samples.shape[0])
        class_prior = compute_class_prior(labels, self.class_shares)
        codes = labels.codes.copy()
        self.labeled_iter_ = np.where(labels.labelled_mask, 0, -1)
        self.n_iter_ = 0
        with open_progress_bar(type(self).__name__, show=bool(self.verbose)) as report_progress:
            self.estimator_ = self._fit_clone(samples, codes, seed=0)
            while (codes < 0).any() and self.n_iter_ != self.max_iter:
                self.n_iter_ += 1
                candidates = np.flatnonzero(~labels.labelled_mask if is_balanced else codes < 0)
                probabilities = self._predict_probabilities(take_rows(samples, candidates))
                pseudo_codes = self._select_pseudo_labels(probabilities, class_prior)
                if (pseudo_codes < 0).all():
                    self.termination_condition_ = "no_change"
                    break
                self.labeled_iter_[candidates[pseudo_codes != codes[candidates]]] = self.n_iter_
                self.labeled_iter_[candidates[pseudo_codes < 0]] = -1
                codes[candidates] = pseudo_codes
                self.estimator_ = self._fit_clone(samples, codes, seed=0)
                if report_progress:
                    report_progress((codes >= 0).mean())
            else:
                self.termination_condition_ = "max_iter" if (codes < 0).any() else "all_labeled"
        unlabelled_indices = np.flatnonzero(codes < 0)
        if len(unlabelled_indices):
            probabilities = self._predict_probabilities(take_rows(samples, unlabelled_indices))
            codes[unlabelled_indices] = probabilities.argmax(axis=1)
        self._set_transduction(labels, codes)
        return self

    @available_if(_has_decision_function)
    def decision_function(self, X: InputLike) -> FloatArray:
        """Compute the decision function of `estimator_`.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            Result of `estimator_.decision_function`.
        """
        samples = self._check_samples(X, reset=False)
        return self.estimator_.decision_function(samples)

    def _select_pseudo_labels(
        self, probabilities: Float64Array, class_prior: Float64Array
    ) -> NDArray[np.int64]:
        """Return the class index of each sample that `criterion` selects, and otherwise -1."""
        if self.criterion == "balanced":
            n_selected = len(probabilities) * self.n_iter_ / (self.max_iter or 1)
            return select_balanced_labels(probabilities, class_prior, n_selected)
        confidence = probabilities.max(axis=1)
        if self.criterion == "k_best":
            is_selected = np.argsort(-confidence, kind="stable").argsort() < self.k_best
        else:
            is_selected = confidence > self.threshold
        return np.where(is_selected, probabilities.argmax(axis=1), -1)

    def _create_default_estimator(self) -> ClassifierLike:
        return LogisticRegression(C=10)

    def _predict_probabilities(self, samples: Indexable) -> Float64Array:
        return predict_aligned_proba(self.estimator_, samples, self.classes_)

    def _compute_probabilities(self, X: InputLike) -> tuple[Float64Array, FloatDType]:
        samples = self._check_samples(X, reset=False)
        return self._predict_probabilities(samples), get_result_dtype(samples)

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {
            "model": self.estimator_,
            "ending": self.termination_condition_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        self.estimator_ = self._read_subestimator(state)
        self.termination_condition_ = state.read_value("ending", _TERMINATION_CONDITION)
