"""Estimates the class priors of a pool, which may differ from the label frequencies."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_softmax, logsumexp, softmax

from clfast import _core
from clfast._text_classifier.config import CombinationPrior
from clfast._text_classifier.folds import Fold
from clfast._text_classifier.graph import PoolGraph
from clfast._text_classifier.solvers import UNLABELLED, standardize_scores
from clfast._text_classifier.training_data import TrainingData
from clfast._utils.typing import (
    Float64Array,
    IndexArray,
)

#: Each fold scores at most this many samples of the pool, and this many samples times classes.
MAX_POOL_SAMPLES = 500
MAX_POOL_SCORES = 1 << 16
#: The Fisher information omits the variance from the labels that all folds share. This constant,
#: divided by a class's label count, is added to the variance of its log prior.
TRAINING_VARIANCE = 0.35
_PROPAGATION_PRIOR = CombinationPrior(median_weights=[1.0, 1.0], log_weight_stds=[0.7, 0.7])
#: The integration grid for the hyperparameters of `_fit_shrinkage_model`. The residual deviation is
#: log-normal with median 0.1. The slope is zero with probability one half, and otherwise uniform.
_SLOPES, _RESIDUAL_STDS = (
    grid.reshape(-1, 1) for grid in np.meshgrid(np.linspace(0, 2, 9), np.geomspace(0.02, 3, 30))
)
_LOG_HYPERPRIOR = log_softmax(
    np.where(_SLOPES == 0, np.log(8), 0) - (np.log(_RESIDUAL_STDS / 0.1) / 2) ** 2 / 2
)


@dataclass(frozen=True, eq=False)
class ClassPriors:
    """The fraction of the pool in each class, and the variance of its logarithm."""

    fractions: NDArray[np.float64]
    log_variances: NDArray[np.float64]


def estimate_priors(
    data: TrainingData, graph: PoolGraph | None, folds: list[Fold], context: _core.CallContext
) -> ClassPriors:
    """Return the user-specified priors, or else an estimate."""
    label_counts = data.label_counts
    if (user_priors := data.supervision.user_priors) is not None:
        return ClassPriors(user_priors, np.zeros(data.n_classes))
    if graph is None or not folds:
        counts = label_counts.astype(np.float64)
        if data.source and graph is None:
            predicted = data.source.logits[data.codes < 0].argmax(axis=1)
            counts += np.bincount(predicted, minlength=data.n_classes) + 1
        return ClassPriors(counts / counts.sum(), 1 / counts)

    log_priors, variances = _fit_log_priors(data, graph, folds, context)
    densities = graph.diffuse_labels(data.codes, data.n_classes, context)
    is_reached = (data.codes < 0) & (densities.max(axis=1) > 0)
    region_sizes = np.bincount(densities[is_reached].argmax(axis=1), minlength=data.n_classes)
    log_priors, variances = shrink_log_priors(
        log_priors, variances, label_counts, np.log(label_counts + region_sizes)
    )
    # The label counts are exact, so only the unlabelled count of each class is estimated.
    n_unlabelled = len(data.codes) - label_counts.sum()
    sizes = softmax(log_priors) * len(data.codes)
    remainders = np.maximum(sizes - label_counts, 0.1 * sizes * n_unlabelled / len(data.codes))
    # A class whose labelled texts have no terms is never predicted for unlabelled samples.
    n_terms = np.diff(data.pool.batch.features.array.indptr)[data.codes >= 0]
    remainders[np.bincount(data.codes[data.codes >= 0], n_terms) == 0] *= 1e-6
    remainders *= n_unlabelled / remainders.sum()
    sizes = label_counts + remainders
    return ClassPriors(sizes / sizes.sum(), variances * (remainders / sizes) ** 2)


def _fit_log_priors(
    data: TrainingData, graph: PoolGraph, folds: list[Fold], context: _core.CallContext
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the case-control estimate from out-of-fold propagation scores, and its variances.

    A class has a low prior if its held-out samples score higher for it than nearly all of the pool.
    """
    n_classes = data.n_classes
    random = np.random.default_rng([data.seed, 2])
    n_pool_samples = min(MAX_POOL_SAMPLES, max(MAX_POOL_SCORES // n_classes, 50))
    labelled_parts = []
    pool_parts = []
    labelled_fractions = np.zeros(n_classes)
    for fold in folds:
        codes = data.codes.copy()
        codes[fold.test_indices] = UNLABELLED
        densities = graph.diffuse_labels(codes, n_classes, context)
        densities += 1e-3 * (densities.mean() + densities.max(axis=1, keepdims=True))
        sampled = random.permutation(np.flatnonzero(codes < 0))[:n_pool_samples]
        score_matrices = np.log(densities), graph.regress_labels(codes, n_classes, context)
        scores = np.stack(
            [standardize_scores(model_scores) for model_scores in score_matrices], axis=1
        )
        labelled_parts.append(scores[fold.test_indices])
        pool_parts.append(scores[sampled])
        labelled_fractions += np.bincount(codes[codes >= 0]) / (len(codes) * len(folds))

    test_codes = np.concatenate([data.codes[fold.test_indices] for fold in folds])
    pool_scores = np.concatenate(pool_parts)
    combination = _core.fit_combination(
        context,
        labelled_scores=np.concatenate(labelled_parts),
        codes=test_codes.astype(np.uint32),
        pool_scores=pool_scores,
        labelled_fractions=labelled_fractions.tolist(),
        prior=_PROPAGATION_PRIOR,
    )
    logits = np.einsum("imc,m->ic", pool_scores, combination.weights) + combination.bias
    posteriors = softmax(logits, axis=1)
    pool_fractions = posteriors.mean(axis=0) * (1 - labelled_fractions.sum())
    priors = labelled_fractions + pool_fractions
    variances = _compute_log_variances(posteriors, np.bincount(test_codes, minlength=n_classes))
    variances += TRAINING_VARIANCE / (labelled_fractions * len(data.codes))
    return np.log(priors), variances * (pool_fractions / priors) ** 2 + 1e-4


def _compute_log_variances(
    posteriors: NDArray[np.float64], test_counts: IndexArray
) -> NDArray[np.float64]:
    """Return the variance of each log column mean, from the Fisher information of its bias."""
    totals = posteriors.sum(axis=0) + 1e-12
    # Importance weights that give the pool the distribution of the test samples.
    sample_weights = np.einsum("ic,c->i", posteriors, test_counts / totals)
    mean_in_class = (posteriors**2).sum(axis=0) / totals
    sum_outside = np.einsum("i,ic->c", sample_weights, posteriors) - test_counts * mean_in_class
    information = (
        np.einsum("i,ic->c", sample_weights, posteriors**2)
        - test_counts * mean_in_class**2
        - sum_outside**2 / np.maximum(test_counts.sum() - test_counts, 1)
    )
    precision = np.maximum(information, 0) + _PROPAGATION_PRIOR.bias_std**-2
    sampling_variances = (1 - totals / len(posteriors)) / np.maximum(totals, 1)
    return (1 - mean_in_class) ** 2 / precision + sampling_variances


def shrink_log_priors(
    log_priors: NDArray[np.float64],
    variances: NDArray[np.float64],
    label_counts: IndexArray,
    log_region_sizes: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the posterior mean and variance of the centered log priors.

    It averages over two hypotheses: the labelled samples were drawn at random, so that their counts
    are a second measurement, or the selection was biased and the counts are uninformative. A
    class's region is the set of samples at which its density is the highest.
    """
    log_counts = np.log(label_counts)
    biased_mean, biased_variance, biased_evidence = _fit_shrinkage_model(
        log_priors, variances, log_region_sizes
    )
    biased_evidence += _fit_shrinkage_model(
        log_counts, np.full(len(log_counts), 1e-3), log_region_sizes
    )[2]

    shift, random_evidence = _fit_mean(log_priors - log_counts, variances + 1 / label_counts)
    precisions = 1 / variances + label_counts
    pooled = ((log_priors - shift) / variances + log_counts * label_counts) / precisions
    random_mean, random_variance, pooled_evidence = _fit_shrinkage_model(
        pooled, 1 / precisions, log_region_sizes
    )

    probability = expit(random_evidence.item() + pooled_evidence - biased_evidence)
    probabilities = np.array([[probability], [1 - probability]])
    means = np.array([random_mean, biased_mean])
    return _compute_mixture_moments(
        probabilities, means, np.array([random_variance, biased_variance])
    )


def _fit_mean(values: Float64Array, variances: Float64Array) -> tuple[Float64Array, Float64Array]:
    """Return the common mean over the last axis, and the log evidence with a flat prior on it."""
    precision = (1 / variances).sum(axis=-1, keepdims=True)
    mean = (values / variances).sum(axis=-1, keepdims=True) / precision
    deviance = (np.log(variances) + (values - mean) ** 2 / variances).sum(axis=-1, keepdims=True)
    return mean, -(deviance + np.log(precision)) / 2


def _fit_shrinkage_model(
    values: Float64Array, variances: Float64Array, covariate: Float64Array
) -> tuple[Float64Array, Float64Array, float]:
    """Return the centered posterior mean, its variance and the log evidence.

    The true values are Gaussian around a linear function of `covariate` (Fay and Herriot, 1979).
    """
    total_variances = _RESIDUAL_STDS**2 + variances
    residuals = values - _SLOPES * covariate
    intercepts, log_evidence = _fit_mean(residuals, total_variances)
    log_evidence += _LOG_HYPERPRIOR
    reliabilities = _RESIDUAL_STDS**2 / total_variances
    means = _SLOPES * covariate + reliabilities * (residuals - intercepts)
    means -= means.mean(axis=1, keepdims=True)
    mean, variance = _compute_mixture_moments(
        softmax(log_evidence), means, reliabilities * variances
    )
    return mean, variance, float(logsumexp(log_evidence))


def _compute_mixture_moments(
    probabilities: Float64Array, means: Float64Array, variances: Float64Array
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the mean and variance of a mixture that has a component in each row."""
    mean = (probabilities * means).sum(axis=0)
    return mean, (probabilities * (variances + (means - mean) ** 2)).sum(axis=0)
