"""The models that the ensemble combines. Each is linear, so their sum is one linear model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from clfast import _core
from clfast._text_classifier.config import EM, MIXTURE_EM, RIDGE, WEIGHT_PRIORS, WeightPrior
from clfast._text_classifier.initialization import Initialization
from clfast._text_classifier.out_of_core import StreamReader
from clfast._text_classifier.scorer import Scorer, Space
from clfast._text_classifier.solvers import (
    UNLABELLED,
    BalanceSettings,
    Batch,
    BatchSource,
    Codes,
    Linear,
    balance_scores,
    compute_deviation,
    fit_em,
    fit_ridge,
)
from clfast._text_classifier.source_model import SourceModel
from clfast._text_classifier.svm import fit_svm
from clfast._text_classifier.training_data import TrainingData
from clfast._utils.validation import Features
from clfast.linear_model._offset_logistic import fit_offset_logistic
from clfast.text._validation import to_corpus

N_CENTROID_ITERATIONS = 4
CENTROID_SHARPNESS = 3
#: The weight factor of the other components if a source model or an encoder is present.
SECONDARY_WEIGHT = 0.4
#: EM from a source model has its full prior weight with this many unlabelled samples per class.
SOURCE_EM_SAMPLES = 100


@dataclass(frozen=True, eq=False)
class Problem:
    """One training problem: that of a fold, or the final one."""

    data: TrainingData
    codes: Codes
    priors: NDArray[np.float64]
    initialization: Initialization
    #: If `stream` is not None, `data` is a subsample of it.
    stream: StreamReader | None = None

    def get_pool_batches(self, context: _core.CallContext) -> BatchSource | None:
        if self.stream is None:
            return None
        return partial(self.stream.read_batches, self.data.pool.union, context)


@dataclass(frozen=True)
class Component:
    """A function that fits a `Scorer`, and the prior of its weight."""

    name: str
    fit: Callable[[Problem, _core.CallContext], Scorer]
    prior: WeightPrior
    uses_unlabelled: bool


def select_components(data: TrainingData, n_unlabelled: int) -> list[Component]:
    """Return the components that apply. A source model is the first."""
    components = []

    def add_component(
        name: str,
        fit: Callable[[Problem, _core.CallContext], Scorer],
        factor: float = 1.0,
        *,
        uses_unlabelled: bool = False,
    ) -> None:
        prior = WEIGHT_PRIORS[name]
        prior = replace(prior, median=factor * prior.median, default=factor * prior.default)
        components.append(Component(name, fit, prior, uses_unlabelled))

    if source := data.source:
        add_component("source", partial(_fit_revised_source, source))
        if n_unlabelled:
            factor = min(n_unlabelled / (SOURCE_EM_SAMPLES * data.n_classes), 1.0)
            add_component(
                "source_em", partial(_fit_source_em, source), factor, uses_unlabelled=True
            )
    if not data.supervision.labels.has_every_class:
        return components
    vectors = data.pool.encoder_batch
    factor = SECONDARY_WEIGHT if source or vectors else 1.0
    if n_unlabelled:
        # Binary tasks often violate the cluster assumption. Tasks with many classes seldom do.
        pool_weight_factor = float(np.sqrt(np.log2(data.n_classes)))
        add_component("svm", _fit_supervised_svm, factor / pool_weight_factor)
        add_component("em", _fit_single_mode_em, factor * pool_weight_factor, uses_unlabelled=True)
        add_component(
            "mixture", _fit_distilled_mixture, factor * pool_weight_factor, uses_unlabelled=True
        )
    else:
        add_component("svm", _fit_supervised_svm, factor)
        add_component("naive_bayes", _fit_single_mode_em, factor)
    if vectors:
        add_component("encoder_svm", partial(_fit_encoder_svm, vectors))
        add_component(
            "encoder_em", partial(_fit_encoder_em, vectors), uses_unlabelled=n_unlabelled > 0
        )
    return components


def _fit_supervised_svm(problem: Problem, context: _core.CallContext) -> Scorer:
    data = problem.data
    if problem.stream and problem.stream.has_more_labels:
        model = problem.stream.fit_svm(data.supervised_union, data.seed, context)
    else:
        codes = problem.codes[data.supervised_indices]
        features = data.supervised_features.select_rows(codes >= 0, context)
        model = fit_svm(features, codes[codes >= 0], data.n_classes, data.seed, context)
    return Scorer.from_linear(Space.SUPERVISED, model)


def _fit_single_mode_em(problem: Problem, context: _core.CallContext) -> Scorer:
    return _fit_em_from(problem.initialization.responsibilities, problem, context)


def _fit_em_from(
    responsibilities: NDArray[np.float32], problem: Problem, context: _core.CallContext
) -> Scorer:
    settings = EM
    if not (problem.codes == UNLABELLED).any():
        settings = replace(EM, n_iterations=1, n_stream_iterations=1)
    batch = problem.data.pool.batch
    stream = problem.get_pool_batches(context)
    em = fit_em(batch, problem.codes, responsibilities, problem.priors, settings, context, stream)
    parameters = em.get_parameters()
    return Scorer.from_linear(Space.POOL, Linear(parameters.weights, parameters.bias))


def _fit_distilled_mixture(problem: Problem, context: _core.CallContext) -> Scorer:
    """Fit EM with several modes for each class, and a ridge regression to its posteriors.

    The modes let a class span languages or topics. The regression makes the result linear.
    """
    sample = problem.data.pool.batch
    responsibilities = problem.initialization.mode_responsibilities
    mode_classes = problem.initialization.mode_classes
    mode_sizes = responsibilities.sum(axis=0, dtype=np.float64) + 1e-3
    class_sizes = np.bincount(mode_classes, mode_sizes)
    mode_priors = mode_sizes * (problem.priors / class_sizes)[mode_classes]
    mode_codes = np.where(problem.codes >= 0, responsibilities.argmax(axis=1), problem.codes)
    mixture = fit_em(sample, mode_codes, responsibilities, mode_priors, MIXTURE_EM, context)
    first_modes = np.searchsorted(mode_classes, np.arange(problem.data.n_classes))

    def compute_targets(batch: Batch, codes: Codes) -> NDArray[np.float32]:
        first_mode_codes = np.where(codes >= 0, first_modes[np.maximum(codes, 0)], codes)
        # Squaring halves the temperature of the posteriors, which are soft for unit-norm rows.
        squared_responsibilities = (
            mixture.compute_responsibilities(context, batch, first_mode_codes, None) ** 2
        )
        targets = np.add.reduceat(squared_responsibilities, first_modes, axis=1)
        return targets / np.maximum(targets.sum(axis=1, keepdims=True), np.float32(1e-30))

    stream = problem.get_pool_batches(context)
    student = fit_ridge(sample, problem.codes, compute_targets, RIDGE, context, stream)
    return Scorer.from_linear(Space.POOL, student)


def _fit_revised_source(
    source: SourceModel, problem: Problem, context: _core.CallContext
) -> Scorer:
    """Fit a logistic regression whose penalty is the distance from the source model."""
    data = problem.data
    is_labelled = problem.codes >= 0
    features = data.supervised_features.select_rows(is_labelled[data.supervised_indices], context)
    codes = problem.codes[is_labelled]
    logits = source.logits[is_labelled]
    if replay := source.replay:
        replay_matrix = data.supervised_union.transform(to_corpus(replay.texts), context)
        features = Features.from_array(sp.vstack([features.array, replay_matrix], "csr"), context)
        codes = np.concatenate([codes, replay.codes])
        # The class counts are artificial, and must not be learned.
        logits = np.vstack([logits, replay.logits]) + np.log(np.bincount(codes))
    weights = fit_offset_logistic(features, codes, logits, source.C, context)
    return Scorer({Space.SUPERVISED: weights}, np.zeros(data.n_classes), source_weight=1.0)


def _fit_source_em(source: SourceModel, problem: Problem, context: _core.CallContext) -> Scorer:
    settings = BalanceSettings(problem.priors)
    responsibilities, _ = balance_scores(source.logits, problem.codes, settings, context)
    return _fit_em_from(responsibilities, problem, context)


def _fit_encoder_svm(vectors: Batch, problem: Problem, context: _core.CallContext) -> Scorer:
    is_labelled = problem.codes >= 0
    features = vectors.features.select_rows(is_labelled, context)
    data = problem.data
    model = fit_svm(features, problem.codes[is_labelled], data.n_classes, data.seed, context)
    return Scorer.from_linear(Space.ENCODER, model)


def _fit_encoder_em(vectors: Batch, problem: Problem, context: _core.CallContext) -> Scorer:
    """Run balanced EM with one direction for each class."""
    responsibilities = problem.initialization.responsibilities
    settings = BalanceSettings(problem.priors)
    for _ in range(N_CENTROID_ITERATIONS):
        centroids = vectors.transpose.matmul(responsibilities, 0, context)
        centroids /= np.maximum(np.linalg.norm(centroids, axis=0), 1e-12)
        scores = vectors.features.matmul(centroids, 0, context)
        sharpness = CENTROID_SHARPNESS / compute_deviation(scores)
        responsibilities, bias = balance_scores(
            sharpness * scores, problem.codes, settings, context
        )
    return Scorer.from_linear(Space.ENCODER, Linear(sharpness * centroids, bias))
