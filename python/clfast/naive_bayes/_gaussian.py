"""Naive Bayes for continuous features."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from clfast import _core
from clfast._base import GenerativeClassifier, check_is_fitted, rollback_on_error
from clfast._utils.labels import Labels, encode_labels, restore_classes
from clfast._utils.param_validation import NONE, NUMBERS, RealRange, Rule
from clfast._utils.partial_fit import encode_batch, expand_statistics
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float64Array, FloatDType, LabelsLike, MatrixLike, StateDict
from clfast._utils.validation import (
    Features,
    check_features,
    check_sample_weight,
    get_feature_state,
    restore_feature_state,
)
from clfast.mixture._gaussians import GaussianComponents, resolve_prior

#: Prevents a division by zero for a class without samples.
_MIN_TOTAL_WEIGHT = 1e-300
#: A variance of at least this is reported as an overflow.
_MAX_VARIANCE = 1e200


class GaussianNB(GenerativeClassifier):
    """Naive Bayes with a Gaussian distribution of each feature in each class.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), default=None
        Prior probability of each class. None uses the class frequencies.
    var_smoothing : float, default=1e-9
        Fraction of the largest feature variance that is added to every variance.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(classes_)s
    class_count_ : ndarray of shape (n_classes,)
        Total sample weight of each class.
    class_prior_ : ndarray of shape (n_classes,)
        Prior probability of each class.
    theta_ : ndarray of shape (n_classes, n_features)
        Mean of each feature in each class.
    var_ : ndarray of shape (n_classes, n_features)
        Variance of each feature in each class, including `epsilon_`.
    epsilon_ : float
        The value that is added to every variance.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.naive_bayes import GaussianNB
    >>> model = GaussianNB().fit([[0], [2], [10], [12]], [0, 0, 1, 1])
    >>> model.theta_.ravel()
    array([ 1., 11.])
    >>> model.predict([[3]])
    array([0])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = GenerativeClassifier._parameter_rules | {
        "priors": NONE | NUMBERS,
        "var_smoothing": RealRange(0, 1e100),
    }
    class_count_: Float64Array
    theta_: Float64Array
    #: The weighted sum of squared deviations from `theta_`.
    _scatters: Float64Array

    def __init__(
        self,
        *,
        priors: ArrayLike | None = None,
        var_smoothing: float = 1e-9,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the means and variances to the labelled samples.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        features = check_features(self, X, self._create_context(), reset=True)
        labels = encode_labels(y, features.n_rows).require_two_classes()
        self._update_moments(features, labels, sample_weight, reset=True)
        return self

    @rollback_on_error
    def partial_fit(
        self,
        X: MatrixLike,
        y: LabelsLike,
        classes: LabelsLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Update the means and variances with a batch of samples.

        A class that first occurs in a later batch is added. Samples with zero weight are skipped.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(classes)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        fitted_classes = getattr(self, "classes_", None)
        features = check_features(self, X, self._create_context(), reset=fitted_classes is None)
        labels, weights = encode_batch(y, features.n_rows, classes, fitted_classes, sample_weight)
        if fitted_classes is not None:
            self.class_count_ = expand_statistics(self.class_count_, fitted_classes, labels.classes)
            self.theta_ = expand_statistics(self.theta_, fitted_classes, labels.classes)
            self._scatters = expand_statistics(self._scatters, fitted_classes, labels.classes)
        self._update_moments(features, labels, weights, reset=fitted_classes is None)
        return self

    def _update_moments(
        self, features: Features, labels: Labels, sample_weight: ArrayLike | None, *, reset: bool
    ) -> None:
        weights = check_sample_weight(sample_weight, features.n_rows)
        memberships = (labels.codes[:, None] == np.arange(len(labels.classes))).astype(np.float64)
        memberships *= 1.0 if weights is None else weights[:, None]
        with self._open_progress_context("GaussianNB") as context:
            moments = _core.compute_gaussian_moments(
                context, features.matrix, memberships, is_full=False
            )
        counts = moments.total_weights
        means = moments.means
        scatters = moments.scatters
        with np.errstate(over="ignore", invalid="ignore"):
            if not reset:
                # The pairwise update of Chan, Golub and LeVeque avoids uncentered sums of squares.
                previous_counts = self.class_count_[:, None]
                mean_differences = means - self.theta_
                merged_counts = np.maximum(previous_counts + counts[:, None], _MIN_TOTAL_WEIGHT)
                batch_fractions = counts[:, None] / merged_counts
                counts = counts + self.class_count_
                means = self.theta_ + batch_fractions * mean_differences
                scatters += self._scatters + previous_counts * batch_fractions * mean_differences**2
            max_variance = _compute_total_variances(counts, means, scatters).max()
        if not max_variance < _MAX_VARIANCE:
            raise ValueError(
                f"X is so large that its variances overflow: the largest is {max_variance:.1e}, "
                f"and the limit is {_MAX_VARIANCE:.0e}; scale X"
            )
        self.classes_ = labels.classes
        self.class_count_ = counts
        self.theta_ = means
        self._scatters = scatters
        self.epsilon_ = float(self.var_smoothing * max_variance)
        self.class_prior_ = resolve_prior("priors", self.priors, counts)
        self._gaussians = self._build_gaussians()

    def _build_gaussians(self) -> GaussianComponents:
        return GaussianComponents.from_covariances(
            self._create_context(), "diag", self.class_prior_, self.theta_, self.var_
        )

    @property
    def var_(self) -> Float64Array:
        """The variance of each feature in each class."""
        counts = np.maximum(self.class_count_, _MIN_TOTAL_WEIGHT)
        return self._scatters / counts[:, None] + self.epsilon_

    def _compute_scores(self, X: MatrixLike) -> tuple[Float64Array, FloatDType]:
        check_is_fitted(self)
        context = self._create_context()
        features = check_features(self, X, context, reset=False)
        return self._gaussians.compute_log_joint(context, features), features.dtype

    def _get_fitted_state(self) -> StateDict:
        return get_feature_state(self) | {
            "classes": self.classes_,
            "class_count": self.class_count_,
            "class_prior": self.class_prior_,
            "means": self.theta_,
            "scatters": self._scatters,
            "epsilon": self.epsilon_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        self.classes_ = restore_classes(state)
        n_classes = len(self.classes_)
        n_features = restore_feature_state(self, state)
        self.class_count_ = state.read_array("class_count", (n_classes,), np.float64)
        self.class_prior_ = state.read_array("class_prior", (n_classes,), np.float64)
        self.theta_ = state.read_array("means", (n_classes, n_features), np.float64)
        self._scatters = state.read_array("scatters", (n_classes, n_features), np.float64)
        self.epsilon_ = state.read_value("epsilon", RealRange(0))
        self._gaussians = self._build_gaussians()


def _compute_total_variances(
    counts: Float64Array, means: Float64Array, scatters: Float64Array
) -> Float64Array:
    """Compute each feature's variance as its between-class plus its within-class variance."""
    total_weight = max(counts.sum(), _MIN_TOTAL_WEIGHT)
    class_fractions = counts[:, None] / total_weight
    overall_means = (class_fractions * means).sum(axis=0)
    between_class_variances = (class_fractions * (means - overall_means) ** 2).sum(axis=0)
    return between_class_variances + scatters.sum(axis=0) / total_weight
