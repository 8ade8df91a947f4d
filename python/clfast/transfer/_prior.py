"""Transfer with a fitted source model as the prior, which needs no source samples."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from clfast._base import rollback_on_error
from clfast._meta.subestimators import get_final_step, limit_threads
from clfast._text_classifier.estimator import Revision, TextClassifier
from clfast._utils.labels import CLASS_SHARES, Labels, encode_labels
from clfast._utils.param_validation import NONE, Rule
from clfast._utils.typing import IndexArray, InputLike, LabelArray, LabelsLike
from clfast._utils.validation import Features, check_features
from clfast.linear_model import LogisticRegression
from clfast.linear_model._base import cast_coefficients
from clfast.linear_model._offset_logistic import fit_offset_logistic
from clfast.naive_bayes import ComplementNB, MultinomialNB
from clfast.transfer._base import TARGET_WEIGHT, DelegatingEstimator
from clfast.transfer._multitask import MultitaskClassifier

_SOURCE_TYPES = MultinomialNB, ComplementNB, LogisticRegression, TextClassifier, MultitaskClassifier
#: The `C` that is assumed for a source without that parameter or without a penalty.
_DEFAULT_SOURCE_C = 10.0


def _unwrap_source(source: object) -> BaseEstimator:
    """Return the inner model of a fitted estimator of this package, or else `source` itself."""
    if isinstance(source, DelegatingEstimator) and hasattr(source, "estimator_"):
        return _unwrap_source(source.estimator_)
    return getattr(source, "shared_", source)


def _is_valid_source(source: object) -> bool:
    classifier = _unwrap_source(get_final_step(_unwrap_source(source)))
    return isinstance(classifier, _SOURCE_TYPES) and classifier.__sklearn_is_fitted__()


_SOURCE = Rule(
    "a fitted clfast MultinomialNB, ComplementNB, LogisticRegression, TextClassifier or "
    "MultitaskClassifier, alone or at the end of a Pipeline",
    _is_valid_source,
)


class SourcePrior(DelegatingEstimator):
    """Classifier that is fitted to target samples and shrunk towards a fitted source model.

    The source's training samples are not needed. The classes are the union of the source's classes
    and those in `y`.

    Parameters
    ----------
    source : fitted estimator or None, default=None
        A `MultinomialNB`, `ComplementNB`, `LogisticRegression`, `TextClassifier` or
        `MultitaskClassifier`, alone or as the final step of a `Pipeline` whose other steps are not
        refitted. It is never modified, and `clone` preserves its fitted state. None fits a
        `LogisticRegression` without a prior.
    target_weight : float, default=5.0
        Weight of a target sample relative to a training sample of the source.
    class_shares : dict or None, default=None
        Class prior of the target texts, if `source` is a `TextClassifier`. The source's class
        prior is not reused.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    estimator_ : estimator
        The fitted model, which has the type of the source.
    %(classes_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.naive_bayes import MultinomialNB
    >>> from clfast.transfer import SourcePrior
    >>> source = MultinomialNB().fit([[9, 0, 0], [0, 9, 0]], [0, 1])
    >>> model = SourcePrior(source).fit([[0, 0, 2]], [2])
    >>> model.predict([[5, 0, 0], [0, 0, 5]])
    array([0, 2])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = DelegatingEstimator._parameter_rules | {
        "source": NONE | _SOURCE,
        "target_weight": TARGET_WEIGHT,
        "class_shares": CLASS_SHARES,
    }

    def __init__(
        self,
        source: BaseEstimator | None = None,
        target_weight: float = 5.0,
        *,
        class_shares: Mapping[Any, float] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.source = source
        self.target_weight = target_weight
        self.class_shares = class_shares
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(
        self, X: InputLike, y: LabelsLike, chosen_by: Sequence[str | None] | None = None
    ) -> Self:
        """Fit to the target samples, which need not include every class of the source.

        Parameters
        ----------
        %(X)s
        %(y)s
        chosen_by : array-like of shape (n_samples,), default=None
            As in `TextClassifier.fit`. Ignored for other sources.

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        if self.class_shares:
            classifier = get_final_step(self._get_base_estimator())
            if not isinstance(classifier, TextClassifier):
                raise ValueError(
                    "class_shares requires a TextClassifier as the source, but the model has type "
                    f"{type(classifier).__name__}"
                )
        if self.source is None:
            model = self._clone_estimator(LogisticRegression(C=self.target_weight))
            self.estimator_ = model.fit(X, y)
        else:
            self.estimator_ = self._fit_with_prior(self.source, X, y, chosen_by)
        return self

    def _get_base_estimator(self) -> BaseEstimator:
        return LogisticRegression() if self.source is None else _unwrap_source(self.source)

    def _clone_estimator(self, estimator: BaseEstimator) -> BaseEstimator:
        model = clone(estimator)
        limit_threads(model, self.n_jobs)
        return model.set_params(verbose=self.verbose)

    def _fit_with_prior(
        self,
        source: BaseEstimator,
        X: InputLike,
        y: LabelsLike,
        chosen_by: Sequence[str | None] | None,
    ) -> BaseEstimator:
        source = _unwrap_source(source)
        if isinstance(source, Pipeline):
            *transformers, (final_name, final_step) = source.steps
            samples = source[:-1].transform(X) if transformers else X
            copied_transformers = deepcopy(transformers)
            classifier = self._fit_with_prior(final_step, samples, y, chosen_by)
            return Pipeline([*copied_transformers, (final_name, classifier)])
        model = self._clone_estimator(source)
        if isinstance(source, TextClassifier):
            texts, labels = model.set_params(class_shares=self.class_shares)._read_inputs(X, y)
            labels, _ = _merge_classes(source.classes_, labels)
            revision = Revision(source, _DEFAULT_SOURCE_C * self.target_weight)
            return model._fit(texts, labels, chosen_by, revision=revision)
        features = check_features(source, X, self._create_context(), reset=False)
        labels, class_indices = _merge_classes(source.classes_, encode_labels(y, features.n_rows))
        for name in {"n_features_in_", "feature_names_in_"} & vars(source).keys():
            setattr(model, name, getattr(source, name))
        if isinstance(source, LogisticRegression):
            self._fit_logistic(model, source, class_indices, features, labels)
        else:
            model._fit_from_source(source, class_indices, features, labels, self.target_weight)
        return model

    def _fit_logistic(
        self,
        model: LogisticRegression,
        source: LogisticRegression,
        source_class_indices: IndexArray,
        features: Features,
        labels: Labels,
    ) -> None:
        """Fit `model` with an L2 penalty that is centered on the weights of `source`."""
        # The last row contains the intercepts, which are not refitted.
        source_weights = np.vstack(source._get_coefficients())
        if source_weights.shape[1] == 1:
            source_weights = np.hstack([-source_weights, source_weights]) / 2
        # The weights are centered across classes, so each new class gets the mean logit, zero.
        weights = np.zeros((len(source_weights), len(labels.classes)))
        mean_weights = source_weights.mean(axis=1, keepdims=True)
        weights[:, source_class_indices] = source_weights - mean_weights
        alpha, _ = source._resolve_penalty()
        C = self.target_weight * (1 / alpha if alpha else _DEFAULT_SOURCE_C)
        with model._open_progress_context(type(self).__name__) as context:
            samples = features.select_rows(labels.labelled_mask, context)
            logits = samples.matmul(weights[:-1], weights[-1], context)
            weights[:-1] += fit_offset_logistic(samples, labels.labelled_codes, logits, C, context)
        if len(labels.classes) == 2:
            weights = np.diff(weights)
        parameters = cast_coefficients((weights[:-1], weights[-1]), features.dtype)
        model._set_fitted_attributes(parameters, labels.classes, int(source.n_iter_[0]))

    def __sklearn_clone__(self) -> Self:
        # A deep copy keeps `source` fitted, and isolates it from `set_params` on the clone.
        return type(self)(**deepcopy(self.get_params(deep=False)))


def _merge_classes(source_classes: LabelArray, labels: Labels) -> tuple[Labels, IndexArray]:
    """Re-encode `labels` for the union of the classes, and locate `source_classes` in the union."""
    if not labels.labelled_mask.any():
        raise ValueError(
            f"y has no labels among its {len(labels.codes)} samples; label at least 1, or predict "
            "with source directly"
        )
    union = encode_labels([*source_classes.tolist(), *labels.classes.tolist()], None)
    return labels.map_to_classes(union.classes), union.codes[: len(source_classes)]
