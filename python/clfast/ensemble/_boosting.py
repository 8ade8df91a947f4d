"""The AdaBoost.M1 classifier."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from clfast import _core
from clfast._base import draw_seed, rollback_on_error
from clfast._utils.param_validation import Rule
from clfast._utils.softmax import softmax
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    ClassifierLike,
    Float64Array,
    Indexable,
    InputLike,
    LabelsLike,
    RandomStateLike,
    StateDict,
)
from clfast._utils.validation import Features
from clfast.ensemble._base import BASE_ESTIMATOR, Ensemble, MemberInput
from clfast.tree._base import argmax_with_tolerance


class AdaBoostM1Classifier(Ensemble):
    """Freund and Schapire's AdaBoost.M1.

    Each member is fitted with increased weights on the samples that its predecessor misclassified.
    Boosting stops early if a member's weighted error is 0 or at least 0.5. The probabilities are
    the softmax of the weighted votes, or those of the member if there is only one. Unlabelled
    samples are ignored.

    Parameters
    ----------
    estimator : classifier or None, default=None
        Base estimator. None means `C45Classifier()`. If its `fit` has no `sample_weight`
        parameter, it receives samples drawn in proportion to the weights.
    n_estimators : int, default=15
        Maximum number of members.
    %(random_state)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(estimators_)s
    estimator_weights_ : ndarray of shape (n_members,)
        Weight of each member's vote.
    estimator_errors_ : ndarray of shape (n_members,)
        Weighted training error of each member.
    %(classes_)s
    %(feature_importances_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.ensemble import AdaBoostM1Classifier
    >>> X = [[value] for value in range(20)]
    >>> model = AdaBoostM1Classifier(random_state=0).fit(X, ["low"] * 10 + ["high"] * 10)
    >>> model.predict([[1], [18]]).tolist()
    ['low', 'high']
    """

    _accepts_encoded_table = True
    _parameter_rules: ClassVar[dict[str, Rule]] = Ensemble._parameter_rules | {
        "estimator": BASE_ESTIMATOR
    }

    def __init__(
        self,
        estimator: ClassifierLike | None = None,
        n_estimators: int = 15,
        *,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: InputLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the members sequentially on the labelled samples.

        Parameters
        ----------
        %(X)s
        %(y)s
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative initial weight of each sample. The weights are scaled to a mean of 1.

        Returns
        -------
        %(self)s
        """
        with self._prepare_fit(X, y, sample_weight) as inputs:
            result = _core.fit_adaboost(
                inputs.context,
                inputs.learner,
                inputs.targets.to_weighted_labels(),
                self.n_estimators,
                draw_seed(self.random_state),
            )
        self._members = result.members
        self.estimator_errors_ = result.error_rates
        self.estimator_weights_ = result.vote_weights
        return self

    def _compute_votes(self, samples: MemberInput, context: _core.CallContext) -> Float64Array:
        """Sum the weights of the members that predict each class."""
        if isinstance(samples, Features):
            return _core.compute_tree_votes(
                context, self._members, samples.matrix, self.estimator_weights_
            )
        votes = np.zeros((samples.shape[0], len(self.classes_)))
        for member, weight in zip(self._members, self.estimator_weights_, strict=True):
            codes = argmax_with_tolerance(self._average_members([member], samples, context))
            votes[np.arange(len(votes)), codes] += weight
        return votes

    def _combine_members(self, samples: MemberInput, context: _core.CallContext) -> Float64Array:
        if len(self._members) == 1:
            return super()._combine_members(samples, context)
        return softmax(self._compute_votes(samples, context))

    def _compute_vote_fractions(self, X: Indexable) -> Float64Array:
        if len(self._members) == 1:
            return super()._compute_vote_fractions(X)
        context = self._create_context()
        votes = self._compute_votes(self._check_member_input(X, context), context)
        return votes / self.estimator_weights_.sum()

    def _compute_mean_entropy(self, X: Indexable) -> Float64Array:
        if len(self._members) == 1:
            return super()._compute_mean_entropy(X)
        # Each member votes for a single class, so its entropy is zero.
        return np.zeros(X.shape[0])

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {
            "votes": self.estimator_weights_,
            "errors": self.estimator_errors_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        self.estimator_weights_ = state.read_array("votes", (len(self._members),), np.float64)
        self.estimator_errors_ = state.read_array("errors", (len(self._members),), np.float64)
