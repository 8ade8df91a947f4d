"""A complete fit: class priors, cross-validation, the final components and their combination."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._text_classifier.calibration import HeldOutLogits
from clfast._text_classifier.class_prior import ClassPriors, estimate_priors
from clfast._text_classifier.components import Component, Problem, select_components
from clfast._text_classifier.config import DEFAULT_SCALE
from clfast._text_classifier.ensemble import (
    FittedComponents,
    OutOfFoldScores,
    combine_scores,
    fit_weights,
    is_mostly_unlabelled,
)
from clfast._text_classifier.folds import Fold, make_folds
from clfast._text_classifier.graph import GraphBuilder, PoolGraph
from clfast._text_classifier.initialization import initialize_responsibilities
from clfast._text_classifier.offsets import compute_prior_shift, fit_offsets, fit_offsets_to_labels
from clfast._text_classifier.out_of_core import StreamReader
from clfast._text_classifier.pool import ContextFactory
from clfast._text_classifier.scorer import Scorer
from clfast._text_classifier.training_data import TrainingData


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The result of a fit, before calibration."""

    scorer: Scorer
    priors: ClassPriors
    #: The fraction of the combination for each component's name.
    weights: dict[str, float]
    #: None if no label could be held out.
    held_out: HeldOutLogits | None
    #: The out-of-fold predictions without the unlabelled samples, if there are such samples.
    supervised_predictions: NDArray[np.intp] | None


def fit_ensemble(
    data: TrainingData,
    open_context: ContextFactory,
    n_jobs: int | None,
    *,
    stream: StreamReader | None = None,
    graph_builder: GraphBuilder | None = None,
    cross_validate: bool = True,
) -> Ensemble:
    """Fit to `data`, which is a subsample of `stream` unless `stream` is None.

    Without `cross_validate`, the components have their prior weights.
    """
    with open_context("Finding neighbors") as context:
        sample, sample_indices = data.subsample(context)
        if graph_builder is None or sample is not data:
            graph_builder = GraphBuilder(sample.pool, n_jobs)
        graph = graph_builder.build(data.n_classes, context) if sample.can_use_graph else None
    with open_context("Estimating the class priors") as context:
        folds = make_folds(sample, graph_builder, context)
        priors = estimate_priors(sample, graph, folds, context)
    n_unlabelled = stream.n_unlabelled if stream else int((data.codes < 0).sum())
    components = select_components(data, n_unlabelled)
    scores = _cross_validate(
        sample, components, graph, priors, folds if cross_validate else [], open_context, n_jobs
    )

    with open_context("Training") as context:
        if is_validated := len(scores.codes) > 0:
            weights = fit_weights(sample, scores, components, context)
        else:
            weights = np.array([component.prior.default for component in components])
        names = [component.name for component in components]
        fractions = dict(zip(names, (weights / weights.sum()).tolist(), strict=True))
        components = list(compress(components, weights))
        scores = scores.select_components(weights > 0)
        weights = weights[weights > 0]

        initialization = initialize_responsibilities(
            graph, sample.codes, priors.fractions, n_jobs, context
        ).expand(sample_indices, len(data.codes))
        problem = Problem(data, data.codes, priors.fractions, initialization, stream)
        fitted = FittedComponents.fit(components, problem, context)
        if not is_validated:
            # A source model is calibrated already.
            weights *= (fitted.deviations[0] if data.source else DEFAULT_SCALE) / weights.sum()
        logits = combine_scores(scores.labelled, weights)
        test_indices = sample_indices[scores.indices]
        offsets = _fit_class_offsets(data, fitted, weights, priors, logits, test_indices, context)

    held_out = supervised_predictions = None
    if is_validated:
        pool_logits = combine_scores(scores.unlabelled, weights)
        held_out = HeldOutLogits(logits + offsets, scores.codes, pool_logits + offsets, priors)
        if n_unlabelled:
            supervised_predictions = _predict_without_pool(
                data, components, fitted, scores, priors, context
            )
    scorer = fitted.combine(weights, offsets)
    return Ensemble(scorer, priors, fractions, held_out, supervised_predictions)


def _cross_validate(
    data: TrainingData,
    components: list[Component],
    graph: PoolGraph | None,
    priors: ClassPriors,
    folds: list[Fold],
    open_context: ContextFactory,
    n_jobs: int | None,
) -> OutOfFoldScores:
    empty = np.empty((0, len(components), data.n_classes), np.float32)
    labelled = [empty]
    unlabelled = [empty]
    for fold_number, fold in enumerate(folds, 1):
        with open_context(f"Cross-validating, {fold_number} of {len(folds)}") as context:
            codes = fold.training_codes
            initialization = initialize_responsibilities(
                graph, codes, priors.fractions, n_jobs, context
            )
            problem = Problem(data, codes, priors.fractions, initialization)
            indices = np.concatenate([fold.test_indices, fold.unlabelled_indices])
            samples = data.get_held_out_samples(indices, context)
            scores = FittedComponents.fit(components, problem, context).score(samples, context)
        labelled.append(scores[: len(fold.test_indices)])
        unlabelled.append(scores[len(fold.test_indices) :])
    indices = np.concatenate([np.empty(0, np.intp), *(fold.test_indices for fold in folds)])
    return OutOfFoldScores(
        np.concatenate(labelled), indices, data.codes[indices], np.concatenate(unlabelled)
    )


def _fit_class_offsets(
    data: TrainingData,
    fitted: FittedComponents,
    weights: NDArray[np.float64],
    priors: ClassPriors,
    out_of_fold_logits: NDArray[np.float64],
    test_indices: NDArray[np.intp],
    context: _core.CallContext,
) -> NDArray[np.float64]:
    """Return the offsets of the combined standardized scores."""
    if not data.supervision.labels.has_every_class and data.supervision.user_priors is None:
        # Retain the source model's offsets, since labels that lack a class are not a random sample.
        return np.zeros(data.n_classes)
    offsets = fitted.get_mean_scores(weights) + compute_prior_shift(priors, data.label_counts)
    if not is_mostly_unlabelled(data):
        logits = out_of_fold_logits + offsets
        return offsets + fit_offsets_to_labels(logits, data.codes[test_indices], priors, context)
    logits = combine_scores(fitted.score(data.reference, context), weights)
    # In-sample scores would overestimate the recall of a small, mostly labelled class.
    _, rows, test_positions = np.intersect1d(
        data.reference_indices, test_indices, return_indices=True
    )
    logits[rows] = out_of_fold_logits[test_positions]
    return offsets + fit_offsets(logits + offsets, priors, context)


def _predict_without_pool(
    data: TrainingData,
    components: list[Component],
    fitted: FittedComponents,
    scores: OutOfFoldScores,
    priors: ClassPriors,
    context: _core.CallContext,
) -> NDArray[np.intp]:
    weights = np.array([0 if c.uses_unlabelled else c.prior.median for c in components])
    logits = combine_scores(scores.labelled, weights) + fitted.get_mean_scores(weights)
    if data.supervision.user_priors is not None:
        # `user_priors` need no unlabelled samples, so their effect is excluded from the gain.
        logits *= DEFAULT_SCALE / weights.sum()
        logits += compute_prior_shift(priors, data.label_counts)
        logits += fit_offsets_to_labels(logits, scores.codes, priors, context)
    return logits.argmax(axis=1)
