"""Naive Bayes for binary features."""

from typing import ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from clfast import _core
from clfast._utils.param_validation import NONE, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.tags import CapabilityTags
from clfast._utils.typing import Float64Array, MatrixLike, StateDict
from clfast._utils.validation import Features
from clfast.naive_bayes._base import MIN_COUNT, DiscreteNB


class BernoulliNB(DiscreteNB):
    """Naive Bayes for binary features, in which absent features contribute to the likelihood too.

    Parameters
    ----------
    %(smoothing_parameters)s
    binarize : float or None, default=0.0
        Threshold above which a feature is present. If None, `X` must have values in [0, 1].
    %(prior_parameters)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(classes_)s
    %(count_attributes)s
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        Smoothed log-probability that each feature is present in each class.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.naive_bayes import BernoulliNB
    >>> model = BernoulliNB().fit([[1, 0], [0, 1]], [0, 1])
    >>> model.predict_proba([[1, 0]])
    array([[0.8, 0.2]])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = DiscreteNB._parameter_rules | {
        "binarize": NONE | RealRange(0)
    }

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.binarize = binarize
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_features(
        self, X: MatrixLike, context: _core.CallContext, *, reset: bool
    ) -> Features:
        features = super()._check_features(X, context, reset=reset)
        samples = features.array
        if self.binarize is None:
            if samples.min() < 0 or samples.max() > 1:
                raise ValueError(
                    f"X has values in [{samples.min()}, {samples.max()}], but binarize=None "
                    "requires values in [0, 1]; set binarize to a threshold"
                )
            return features
        # A Python float is compared in the dtype of `X`, so a value that was equal to `binarize`
        # before it was rounded to float32 is still equal.
        threshold = min(float(self.binarize), float(np.finfo(features.dtype).max))
        values = samples.data if features.is_sparse else samples
        indicators = (values > threshold).astype(features.dtype)
        if features.is_sparse:
            indicators = sp.csr_array((indicators, samples.indices, samples.indptr), samples.shape)
        return Features.from_array(indicators, context)

    def _fit_feature_log_prob(
        self, feature_count: Float64Array, alpha: Float64Array
    ) -> Float64Array:
        class_count = self.class_count_[:, None]
        log_totals = np.log(np.maximum(class_count + 2 * alpha, MIN_COUNT))
        log_present = np.log(np.maximum(feature_count + alpha, MIN_COUNT)) - log_totals
        log_absent = np.log(np.maximum(class_count - feature_count + alpha, MIN_COUNT)) - log_totals
        self._log_odds = np.ascontiguousarray((log_present - log_absent).T)
        self._all_absent_log_prob = log_absent.sum(axis=1)
        return log_present

    def _get_weights(self) -> Float64Array:
        return self._log_odds

    def _get_bias(self) -> Float64Array:
        return self.class_log_prior_ + self._all_absent_log_prob

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {
            "odds": self._log_odds,
            "if_none": self._all_absent_log_prob,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        self._log_odds = state.read_array("odds", self.feature_count_.shape[::-1], np.float64)
        self._all_absent_log_prob = state.read_array("if_none", self.classes_.shape, np.float64)

    def __sklearn_tags__(self) -> CapabilityTags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = False
        return tags
