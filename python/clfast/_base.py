"""Estimator base classes: parameter validation, kernel call contexts and fitted state."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, wraps
from typing import ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_random_state, validation

from clfast import _core
from clfast._runtime import resolve_max_threads
from clfast._utils.arrays import cast_result
from clfast._utils.docstrings import expand_docstrings
from clfast._utils.labels import encode_labels, expand_markers
from clfast._utils.param_validation import N_JOBS, VERBOSE, Rule
from clfast._utils.progress import open_progress_bar
from clfast._utils.softmax import log_softmax
from clfast._utils.state_reader import StateReader
from clfast._utils.tags import CapabilityTags
from clfast._utils.typing import (
    Float64Array,
    FloatArray,
    FloatDType,
    InputLike,
    LabelArray,
    LabelsLike,
    MarkersLike,
    MatrixLike,
    RandomStateLike,
    StateDict,
)
from clfast._utils.validation import check_sample_weight


class Estimator(BaseEstimator):
    """Base class of all clfast estimators."""

    #: The validation rule of each constructor parameter.
    _parameter_rules: ClassVar[dict[str, Rule]] = {"n_jobs": N_JOBS, "verbose": VERBOSE}
    #: Docstring entries for this class and its subclasses, in addition to `SHARED_ENTRIES`.
    _docstring_entries: ClassVar[Mapping[str, str]] = {}
    n_jobs: int | None
    verbose: int

    def __init_subclass__(cls, **kwargs: object) -> None:
        expand_docstrings(cls)
        super().__init_subclass__(**kwargs)

    def _check_parameters(self) -> None:
        # Default values are skipped, since checking them all would take longer than a small fit.
        for name, rule, default in _list_rules_with_defaults(cast(type, type(self))):
            value = getattr(self, name)
            if value is not default:
                rule.check(name, value)

    def _create_context(self) -> _core.CallContext:
        """Return a context for kernel calls that do not report progress."""
        if self.n_jobs is None:
            return _core.CallContext(None)
        N_JOBS.check("n_jobs", self.n_jobs)
        return _core.CallContext(resolve_max_threads(self.n_jobs))

    def _open_progress_context(
        self, description: str, *, is_serial: bool = False
    ) -> AbstractContextManager[_core.CallContext]:
        """Open a context for kernel calls that shows a progress bar if `verbose` is set."""
        if self.verbose or is_serial:
            return self._open_context_with_bar(description, is_serial)
        # A generator-based context manager would add a third to the time of a small call.
        return nullcontext(self._create_context())

    @contextmanager
    def _open_context_with_bar(
        self, description: str, is_serial: bool
    ) -> Iterator[_core.CallContext]:
        N_JOBS.check("n_jobs", self.n_jobs)
        with open_progress_bar(description, show=bool(self.verbose)) as report_progress:
            max_threads = 1 if is_serial else resolve_max_threads(self.n_jobs)
            yield _core.CallContext(max_threads, report_progress)

    def _get_fitted_state(self) -> StateDict:
        """Return the fitted state for a model file. The keys are part of the file format."""
        raise NotImplementedError

    def _set_fitted_state(self, state: StateReader) -> None:
        """Validate and restore the result of `_get_fitted_state`."""
        raise NotImplementedError


@cache
def _list_rules_with_defaults(cls: type[Estimator]) -> list[tuple[str, Rule, object]]:
    parameters = inspect.signature(cls).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    return [(name, rule, defaults.get(name, ...)) for name, rule in cls._parameter_rules.items()]


class Classifier(ClassifierMixin, Estimator):
    """Base class of all clfast classifiers."""

    classes_: LabelArray

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def score(self, X: InputLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the accuracy on the labelled samples of `X`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features) or iterable of str
            Test samples, in the form that `predict` accepts.
        %(y)s
        %(sample_weight)s

        Returns
        -------
        accuracy : float
            Weighted fraction of the labelled samples that are predicted correctly.
        """
        markers = expand_markers(getattr(self, "unlabelled", None))
        return compute_accuracy(y, self.predict(X), sample_weight, markers)

    def __sklearn_tags__(self) -> CapabilityTags:
        tags = CapabilityTags.from_tags(super().__sklearn_tags__())
        tags.configurable_marker = hasattr(self, "unlabelled")
        return tags


class ScoringClassifier(Classifier):
    """Classifier of dense or sparse samples whose probabilities are a softmax of class scores."""

    def predict(self, X: MatrixLike) -> LabelArray:
        """Predict the most probable class of each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(y_pred)s
        """
        scores, _ = self._compute_scores(X)
        return self.classes_[scores.argmax(axis=1)]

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
        log_probabilities = cast_result(log_softmax(scores), dtype)
        # scikit-learn expects exactly 0 where the probability rounds to 1.
        log_probabilities[log_probabilities > -np.finfo(dtype).eps] = 0
        return log_probabilities

    def predict_proba(self, X: MatrixLike) -> FloatArray:
        """Predict the class probabilities of each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(probabilities)s
        """
        return np.exp(self.predict_log_proba(X))

    def _compute_scores(self, X: MatrixLike) -> tuple[Float64Array, FloatDType]:
        """Return the scores, of shape (n_samples, n_classes), and the dtype for public results."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> CapabilityTags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class GenerativeClassifier(ScoringClassifier):
    """Classifier whose scores are the joint log-probabilities of sample and class."""

    def predict_joint_log_proba(self, X: MatrixLike) -> FloatArray:
        """Compute the joint log-probability of each sample and class.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        joint_log_probabilities : ndarray of shape (n_samples, n_classes)
            `log P(x, class)`, up to an additive constant for each sample.
        """
        return cast_result(*self._compute_scores(X))


class MatrixTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Base class of transformers from a dense or sparse matrix to a dense matrix."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def check_is_fitted(estimator: object, attribute: str | None = None) -> None:
    """Raise `NotFittedError` as scikit-learn does, without building tags for a fitted estimator."""
    is_fitted = getattr(estimator, "__sklearn_is_fitted__", None)
    if not (hasattr(estimator, attribute) if attribute else is_fitted and is_fitted()):
        validation.check_is_fitted(estimator, attribute)


def compute_accuracy(
    y: LabelsLike,
    y_pred: LabelArray,
    sample_weight: ArrayLike | None = None,
    unlabelled: MarkersLike = None,
) -> float:
    """Compute the accuracy of `y_pred` on the labelled samples."""
    labels = encode_labels(y, len(y_pred), unlabelled)
    labelled_mask = labels.labelled_mask
    if not labelled_mask.any():
        raise ValueError(f"y has no labels among its {len(y_pred)} samples; score needs at least 1")
    weights = check_sample_weight(sample_weight, len(y_pred))
    return float(
        accuracy_score(
            labels.classes[labels.codes[labelled_mask]],
            y_pred[labelled_mask],
            sample_weight=None if weights is None else weights[labelled_mask],
        )
    )


def rollback_on_error[Method: Callable[..., object]](fit: Method) -> Method:
    """Restore the estimator's attributes if `fit` raises. `fit` must modify no array in place."""

    @wraps(fit)
    def fit_with_rollback(self: Estimator, *args: object, **kwargs: object) -> object:
        snapshot = dict(vars(self))
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = snapshot
            raise

    return cast(Method, fit_with_rollback)


def warn_unless_converged(
    converged: bool, max_iter: int | None, parameter_name: str = "max_iter", *, depth: int = 0
) -> None:
    """Issue a `ConvergenceWarning` at the call of `fit`, which is `depth` frames above the caller.

    `max_iter` is None if no parameter controls the iteration limit.
    """
    if converged:
        return
    if max_iter is None:
        message = "the fit reached its iteration limit before it converged; scale X or regularize"
    else:
        message = (
            f"the fit reached {parameter_name}={max_iter} before it converged; "
            f"raise {parameter_name}"
        )
    warnings.warn(message, ConvergenceWarning, stacklevel=4 + depth)


def draw_seed(random_state: RandomStateLike) -> int:
    """Return a seed for a kernel's random number generator."""
    # Seeding a RandomState takes longer than a small fit.
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**63, dtype=np.uint64))
