"""Naive Bayes for count features."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from clfast._utils.param_validation import BOOLEAN, Rule
from clfast._utils.typing import Float64Array
from clfast.naive_bayes._base import MIN_COUNT, DiscreteNB


class MultinomialNB(DiscreteNB):
    """Naive Bayes with a multinomial distribution of the feature counts in each class.

    Parameters
    ----------
    %(smoothing_parameters)s
    %(prior_parameters)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(classes_)s
    %(count_attributes)s
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        Smoothed `log P(feature | class)`.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.naive_bayes import MultinomialNB
    >>> model = MultinomialNB().fit([[3, 0], [0, 3]], [0, 1])
    >>> model.predict_proba([[1, 0]])
    array([[0.8, 0.2]])
    """

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit_feature_log_prob(
        self, feature_count: Float64Array, alpha: Float64Array
    ) -> Float64Array:
        return _compute_log_frequencies(feature_count + alpha)

    def _get_bias(self) -> Float64Array:
        return self.class_log_prior_


class ComplementNB(DiscreteNB):
    """Naive Bayes that estimates a class's weights from all other classes (Rennie et al., 2003).

    The class prior does not affect predictions.

    Parameters
    ----------
    %(smoothing_parameters)s
    %(prior_parameters)s
    norm : bool, default=False
        Whether to scale the weights of each class to sum to 1.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(classes_)s
    %(count_attributes)s
    feature_all_ : ndarray of shape (n_features,)
        Weighted sum of each feature over all classes.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        Feature weights: the negative log-probabilities in the complement of each class.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.naive_bayes import ComplementNB
    >>> model = ComplementNB().fit([[3, 0, 1], [0, 3, 1], [0, 1, 4]], [0, 1, 2])
    >>> model.predict([[0, 2, 0]])
    array([1])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = DiscreteNB._parameter_rules | {"norm": BOOLEAN}

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        norm: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.norm = norm
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def feature_all_(self) -> Float64Array:
        """The weighted sum of each feature over all classes."""
        return self.feature_count_.sum(axis=0)

    def _fit_feature_log_prob(
        self, feature_count: Float64Array, alpha: Float64Array
    ) -> Float64Array:
        log_probs = _compute_log_frequencies(feature_count.sum(axis=0) - feature_count + alpha)
        if self.norm:
            return log_probs / log_probs.sum(axis=1, keepdims=True).clip(max=-MIN_COUNT)
        return -log_probs

    def _get_bias(self) -> float:
        return 0.0


def _compute_log_frequencies(counts: Float64Array) -> Float64Array:
    """Overwrite each row of `counts` with the logarithms of its relative frequencies."""
    counts = np.maximum(counts, MIN_COUNT, out=counts)
    log_totals = np.log(counts.sum(axis=1, keepdims=True))
    return np.subtract(np.log(counts, out=counts), log_totals, out=counts)
