"""Base class and pseudo-label selection for self-training and co-training."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import get_tags

from clfast._base import check_is_fitted
from clfast._meta.subestimators import (
    CLASSIFIER,
    check_subestimator_input,
    clone_with_seed,
    create_stored_classifier_rule,
    limit_threads,
)
from clfast._utils.indexing import take_rows
from clfast._utils.labels import CLASS_SHARES
from clfast._utils.param_validation import NONE, IntegerRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.tags import CapabilityTags
from clfast._utils.typing import ClassifierLike, Float64Array, Indexable, InputLike, StateDict
from clfast._utils.validation import get_feature_state, restore_feature_state
from clfast.semi_supervised._base import ProbabilisticClassifier

_CLASSIFIER_WITH_PROBA = Rule(
    "a classifier with predict_proba",
    lambda value: CLASSIFIER.accepts(value) and hasattr(value, "predict_proba"),
)
_MIN_PROBABILITY = 1e-300


class PseudoLabelClassifier(ProbabilisticClassifier):
    """Meta-estimator that refits a classifier with its most confident predictions as labels."""

    _parameter_rules: ClassVar[dict[str, Rule]] = ProbabilisticClassifier._parameter_rules | {
        "estimator": NONE | _CLASSIFIER_WITH_PROBA,
        "class_shares": CLASS_SHARES,
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "labeled_iter_": """
            labeled_iter_ : ndarray of shape (n_samples,)
                Iteration in which each training sample received its label: 0 if it is labelled in
                `y`, and -1 if it has no pseudo-label.""",
    }
    estimator: ClassifierLike | None
    labeled_iter_: NDArray[np.int64]
    n_iter_: int

    def _create_default_estimator(self) -> ClassifierLike:
        raise NotImplementedError

    def _get_base_estimator(self) -> ClassifierLike:
        return self._create_default_estimator() if self.estimator is None else self.estimator

    def _check_samples(self, X: InputLike, *, reset: bool) -> Indexable:
        """Validate `X` for the base estimator, which may accept texts."""
        if not reset:
            check_is_fitted(self)
        base_estimator = self._get_base_estimator()
        return check_subestimator_input(self, X, reset=reset, subestimator=base_estimator)

    def _fit_clone(self, samples: Indexable, codes: NDArray[np.int64], seed: int) -> ClassifierLike:
        """Fit a clone of the base estimator to the samples whose code is not -1."""
        model = clone_with_seed(self._get_base_estimator(), seed, overwrite=False)
        limit_threads(model, self.n_jobs)
        labelled_indices = np.flatnonzero(codes >= 0)
        if len(labelled_indices) < len(codes):
            samples = take_rows(samples, labelled_indices)
        return model.fit(samples, self.classes_[codes[labelled_indices]])

    def _get_fitted_state(self) -> StateDict:
        feature_state = get_feature_state(self) if hasattr(self, "n_features_in_") else {}
        return {
            **feature_state,
            **self._get_label_state(),
            "rounds": self.labeled_iter_,
            "iterations": self.n_iter_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        self._restore_label_state(state)
        if "n_features" in state:
            restore_feature_state(self, state)
        self.labeled_iter_ = state.read_array("rounds", self.transduction_.shape, np.int64)
        self.n_iter_ = state.read_value("iterations", IntegerRange(0))

    def _read_subestimator(self, state: StateReader) -> ClassifierLike:
        return state.read_value("model", create_stored_classifier_rule(self.classes_))

    def __sklearn_tags__(self) -> CapabilityTags:
        tags = super().__sklearn_tags__()
        base_estimator = self._get_base_estimator()
        if hasattr(base_estimator, "__sklearn_tags__"):
            base_tags = get_tags(base_estimator)
            tags.input_tags = base_tags.input_tags
            has_poor_score = getattr(base_tags.classifier_tags, "poor_score", False)
            tags.classifier_tags.poor_score = has_poor_score
        return tags


def compute_clipped_log(probabilities: Float64Array) -> Float64Array:
    """Compute the logarithm, with a finite result for a zero probability."""
    return np.log(np.maximum(probabilities, _MIN_PROBABILITY))


def select_balanced_labels(
    probabilities: Float64Array, class_prior: Float64Array, n_selected: float
) -> NDArray[np.int64]:
    """Return class indices for about `n_selected` samples, and -1 for the remaining samples.

    Each class has a quota in proportion to `class_prior`, and selects the samples where its
    log-probability has the largest margin over the other classes. Without quotas, the classes that
    the initial model favors would receive a growing fraction of the pseudo-labels.
    """
    scores = compute_clipped_log(probabilities)
    second_scores, top_scores = np.partition(scores, -2, axis=1)[:, -2:].T
    is_top = scores == top_scores[:, None]
    margins = scores - np.where(is_top, second_scores[:, None], top_scores[:, None])
    codes = np.full(len(probabilities), -1)
    # Rare classes select first.
    for code in np.argsort(class_prior, kind="stable"):
        candidates = np.flatnonzero(codes < 0)
        quota = max(round(class_prior[code] * n_selected), 1)
        ranking = np.argsort(-margins[candidates, code], kind="stable")
        codes[candidates[ranking[:quota]]] = code
    return codes
