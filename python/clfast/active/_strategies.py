"""Query strategies, which score unlabelled samples."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import entr
from sklearn.pipeline import Pipeline

from clfast._utils.docstrings import expand_docstrings_with
from clfast._utils.param_validation import IntegerRange, OneOf, Rule
from clfast._utils.typing import (
    ClassifierLike,
    FloatArray,
    Indexable,
)
from clfast.ensemble import AdaBoostM1Classifier, BaggingClassifier, DecorateClassifier
from clfast.ensemble._base import Ensemble
from clfast.linear_model import LogisticRegression

_DOCSTRING_ENTRIES = {
    "learner_sections": """
        Parameters
        ----------
        estimator : classifier or None
            The user's estimator.
        is_sparse : bool
            Whether the pool is sparse or text, which selects the default.

        Returns
        -------
        classifier : classifier
            An unfitted classifier.""",
    "worth_sections": """
        Parameters
        ----------
        model : classifier
            The classifier, fitted to the labelled samples.
        rows : {array-like, sparse matrix} of shape (n_samples, n_features) or ndarray of str
            The candidates.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            The samples with the highest scores are queried first.""",
    "committee_parameters": """
        disagreement : {"margin", "jensen_shannon"}, default="margin"
            The margin of the members' mean probabilities, or their Jensen-Shannon divergence.
        size : int, default=15
            The number of members, if the committee is built from a base estimator.""",
}


@expand_docstrings_with(_DOCSTRING_ENTRIES)
@dataclass(frozen=True)
class Strategy:
    """Base class of query strategies. A subclass needs to define only `worth`."""

    _parameter_rules: ClassVar[dict[str, Rule]] = {}

    def __post_init__(self) -> None:
        for name, rule in self._parameter_rules.items():
            rule.check(name, getattr(self, name))

    def learner(self, estimator: Any, *, is_sparse: bool) -> ClassifierLike:
        """Return the classifier that the active learner fits.

        %(learner_sections)s
        """
        if estimator is not None:
            return estimator
        return LogisticRegression(C=10) if is_sparse else DecorateClassifier()

    def worth(self, model: Any, rows: Indexable) -> FloatArray:
        """Compute the acquisition score of each candidate.

        %(worth_sections)s
        """
        raise NotImplementedError


@expand_docstrings_with(_DOCSTRING_ENTRIES)
@dataclass(frozen=True)
class RandomSampling(Strategy):
    """Query samples in random order."""

    def worth(self, model: Any, rows: Indexable) -> FloatArray:
        """Return a score of zero for every candidate.

        %(worth_sections)s
        """
        return np.zeros(rows.shape[0])


@expand_docstrings_with(_DOCSTRING_ENTRIES)
@dataclass(frozen=True)
class UncertaintySampling(Strategy):
    """Query the samples on which the classifier is least confident.

    Parameters
    ----------
    measure : {"margin", "entropy", "least_confident"}, default="margin"
        The margin is the difference between the two highest class scores. Unlike the other
        measures, it also accepts a `decision_function`.
    """

    measure: str = "margin"
    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "measure": OneOf("margin", "entropy", "least_confident")
    }

    def worth(self, model: Any, rows: Indexable) -> FloatArray:
        """Compute the uncertainty of the classifier on each candidate.

        %(worth_sections)s
        """
        if hasattr(model, "predict_proba"):
            scores = model.predict_proba(rows)
        elif self.measure == "margin" and hasattr(model, "decision_function"):
            scores = model.decision_function(rows)
        else:
            alternative = " or decision_function" if self.measure == "margin" else ""
            raise ValueError(
                f"measure={self.measure!r} requires a classifier with predict_proba{alternative}, "
                f"but got {type(model).__name__}"
            )
        if self.measure == "margin":
            return -_compute_margins(scores)
        return entr(scores).sum(axis=1) if self.measure == "entropy" else -scores.max(axis=1)


@expand_docstrings_with(_DOCSTRING_ENTRIES)
@dataclass(frozen=True)
class QueryByCommittee(Strategy):
    """Query the samples on which the members of an ensemble disagree most.

    An ensemble is used as the committee. Any other estimator is bagged.

    Parameters
    ----------
    %(committee_parameters)s
    """

    disagreement: str = "margin"
    size: int = 15
    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "disagreement": OneOf("margin", "jensen_shannon"),
        "size": IntegerRange(2),
    }
    _ensemble_class: ClassVar[type[Ensemble]] = BaggingClassifier

    def learner(self, estimator: Any, *, is_sparse: bool) -> ClassifierLike:
        """Return `estimator` if it is a committee, and otherwise an ensemble of it.

        %(learner_sections)s
        """
        final = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        return (
            estimator if self._is_committee(final) else self._ensemble_class(estimator, self.size)
        )

    def _is_committee(self, estimator: object) -> bool:
        return hasattr(estimator, "n_estimators") or hasattr(estimator, "estimators")

    def worth(self, model: Any, rows: Any) -> FloatArray:
        """Compute the disagreement of the committee on each candidate.

        %(worth_sections)s
        """
        if isinstance(model, Pipeline):
            return self.worth(model[-1], model[:-1].transform(rows) if len(model) > 1 else rows)
        is_clfast_ensemble = isinstance(model, Ensemble)
        if not (is_clfast_ensemble or hasattr(model, "predict_proba")):
            raise ValueError(f"a committee needs predict_proba, which {model!r} does not have")
        probabilities = (
            model._compute_vote_fractions(rows) if is_clfast_ensemble else model.predict_proba(rows)
        )
        if self.disagreement == "margin":
            return -_compute_margins(probabilities)
        mean_entropies = (
            model._compute_mean_entropy(rows)
            if is_clfast_ensemble
            else _compute_mean_entropy(model, rows)
        )
        return entr(probabilities).sum(axis=1) - mean_entropies


@expand_docstrings_with(_DOCSTRING_ENTRIES)
@dataclass(frozen=True)
class QueryByBagging(QueryByCommittee):
    """Query by a committee that is a `BaggingClassifier` of the estimator.

    Parameters
    ----------
    %(committee_parameters)s
    """

    def _is_committee(self, estimator: object) -> bool:
        return isinstance(estimator, self._ensemble_class)


@expand_docstrings_with(_DOCSTRING_ENTRIES)
@dataclass(frozen=True)
class QueryByBoosting(QueryByBagging):
    """Query by the weighted votes of an `AdaBoostM1Classifier` of the estimator.

    Parameters
    ----------
    %(committee_parameters)s
    """

    _ensemble_class: ClassVar[type[Ensemble]] = AdaBoostM1Classifier


@expand_docstrings_with(_DOCSTRING_ENTRIES)
@dataclass(frozen=True)
class ActiveDECORATE(QueryByBagging):
    """Query by a `DecorateClassifier` of the estimator (Melville and Mooney, 2004).

    Parameters
    ----------
    %(committee_parameters)s
    """

    _ensemble_class: ClassVar[type[Ensemble]] = DecorateClassifier


@expand_docstrings_with(_DOCSTRING_ENTRIES)
@dataclass(frozen=True)
class QueryGeneration(QueryByCommittee):
    """Generate synthetic samples, and query those on which a committee disagrees most.

    An estimator that is not an ensemble becomes a `DecorateClassifier`.

    Parameters
    ----------
    %(committee_parameters)s
    n_candidates : int, default=2000
        The number of synthetic samples for each query.
    """

    n_candidates: int = 2000
    _parameter_rules: ClassVar[dict[str, Rule]] = QueryByCommittee._parameter_rules | {
        "n_candidates": IntegerRange(1, 10**7)
    }
    _ensemble_class: ClassVar[type[Ensemble]] = DecorateClassifier


#: The strategy for each string value of `strategy`.
BY_NAME: dict[str, type[Strategy]] = {
    "random": RandomSampling,
    "uncertainty": UncertaintySampling,
    "committee": QueryByCommittee,
    "bagging": QueryByBagging,
    "boosting": QueryByBoosting,
    "decorate": ActiveDECORATE,
    "generation": QueryGeneration,
}


def _compute_margins(scores: FloatArray) -> FloatArray:
    if scores.ndim == 1:
        return abs(scores)
    return np.diff(np.partition(scores, -2, axis=1)[:, -2:])[:, 0]


def _compute_mean_entropy(committee: Any, rows: Any) -> FloatArray:
    """Return the mean entropy of the members of a scikit-learn ensemble."""
    members = getattr(committee, "estimators_", [None])
    if not all(hasattr(member, "predict_proba") for member in members):
        raise ValueError(f"jensen_shannon needs members with predict_proba, unlike {committee!r}")
    if hasattr(rows, "iloc") and not hasattr(members[0], "feature_names_in_"):
        rows = rows.to_numpy()
    member_features = getattr(committee, "estimators_features_", [None] * len(members))
    entropies = [
        entr(member.predict_proba(rows if features is None else rows[:, features])).sum(axis=1)
        for member, features in zip(members, member_features, strict=True)
    ]
    return np.mean(entropies, axis=0)
