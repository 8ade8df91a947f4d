"""Estimates the accuracy on new texts from held-out logits, and scales the confidence to it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from clfast._text_classifier.class_prior import ClassPriors
from clfast._utils.softmax import log_softmax, smooth_probabilities

#: With fewer held-out unlabelled samples, the labelled ones represent the pool.
MIN_UNLABELLED = 20
#: New texts differ a little from the training texts. These standard deviations are added to the log
#: odds of the accuracy, and to the accuracy itself, which matters where it is near 1.
LOG_ODDS_DRIFT_STD = 0.16
ACCURACY_DRIFT_STD = 0.015
#: Out-of-fold errors are correlated, since the folds' training sets overlap. With random labels,
#: the cross-validated accuracy has about this many times the binomial variance.
OVERDISPERSION = 1.5
#: There is no estimate if the classes without a test sample exceed this fraction of the pool.
MAX_UNTESTED_FRACTION = 0.4
#: The Gaussian priors of the regression of correctness on the log odds of the confidence. The shift
#: is negative on average, because the weights were fitted to the tested samples.
SHIFT_MEAN = -0.5
SHIFT_STD = 1.5
SLOPE_STD = 1.0
#: With this prior probability, however, the accuracy is near chance level. Its log odds then have
#: this mean and standard deviation, relative to those of chance.
NEAR_CHANCE_PROBABILITY = 0.15
NEAR_CHANCE_MEAN = 0.3
NEAR_CHANCE_STD = 0.4
#: Predictions with `HIGH_CONFIDENCE` must reach `MIN_HIGH_CONFIDENCE_ACCURACY` with this posterior
#: probability.
HIGH_CONFIDENCE = 0.9
MIN_HIGH_CONFIDENCE_ACCURACY = 0.85
HIGH_CONFIDENCE_PROBABILITY = 0.95
#: The confidence is capped unless some predictions reach that accuracy with this probability.
#: Capping the scale is insufficient, since new texts can have larger logits than held-out ones.
UNCAPPED_PROBABILITY = 0.998
CONFIDENCE_CAP = 0.89
MAX_CAPPED_MEAN_CONFIDENCE = 0.85
#: The 95th percentile of the standard normal distribution, which gives 90% intervals.
Z_SCORE = 1.645
MIN_SCALE = 0.05
MAX_SCALE = 20


class Estimate(NamedTuple):
    """The accuracy on new texts, and a 90% interval for it."""

    accuracy: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.accuracy:.0%} (90% interval: {self.low:.0%} to {self.high:.0%})"


@dataclass(frozen=True, eq=False)
class HeldOutLogits:
    """The logits of labelled samples, and of random unlabelled ones, excluded from training."""

    labelled: NDArray[np.float64]
    codes: NDArray[np.int64]
    unlabelled: NDArray[np.float64]
    priors: ClassPriors

    @cached_property
    def test_counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes, minlength=self.labelled.shape[1])

    @cached_property
    def sample_weights(self) -> NDArray[np.float64]:
        """Weights that match the class priors and sum to Kish's effective sample size."""
        weights = self.priors.fractions[self.codes] / self.test_counts[self.codes]
        return weights * weights.sum() / (weights**2).sum()

    @cached_property
    def is_correct(self) -> NDArray[np.bool_]:
        return self.labelled.argmax(axis=1) == self.codes

    def get_pool(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return logits and sample weights that represent new texts."""
        if len(self.unlabelled) >= MIN_UNLABELLED:
            return self.unlabelled, np.ones(len(self.unlabelled))
        return self.labelled, self.sample_weights


class Calibration(NamedTuple):
    """`scale` multiplies the logits, and `smoothing` is the weight of a uniform distribution."""

    scale: float
    smoothing: float
    estimate: Estimate | None


@dataclass(frozen=True, eq=False)
class AccuracyPosterior:
    """The posterior of a logistic regression of correctness on confidence, on a grid.

    The labelled samples may have selection bias, so they are used only to fit this
    regression, which is then averaged over the pool.
    """

    #: The posterior probability of each grid point.
    probabilities: NDArray[np.float64]
    #: Of shape (n_grid_points, n_pool_samples): the accuracy of the pool's most confident samples,
    #: for each count from 1 to n_pool_samples.
    cumulative_accuracies: NDArray[np.float64]
    #: The fraction of the pool that each column covers.
    coverages: NDArray[np.float64]

    @classmethod
    def fit(cls, held_out: HeldOutLogits) -> AccuracyPosterior:
        pool_logits, pool_weights = held_out.get_pool()
        pool_odds = _compute_log_odds(pool_logits)
        grids = np.meshgrid(np.linspace(-6, 6, 97), np.linspace(0.15, 3.75, 13))
        shifts, slopes = (grid.ravel() for grid in grids)
        center = pool_odds.mean()

        def predict_log_odds(odds: NDArray[np.float64]) -> NDArray[np.float64]:
            return center + shifts[:, None] + slopes[:, None] * (odds - center)

        order = np.argsort(-pool_odds, kind="stable")
        total_weights = pool_weights[order].cumsum()
        correctness = expit(predict_log_odds(pool_odds[order]))
        accuracies = (correctness * pool_weights[order]).cumsum(axis=1) / total_weights

        log_odds_above_chance = logit(accuracies[:, -1]) + np.log(pool_logits.shape[1] - 1)
        prior = (1 - NEAR_CHANCE_PROBABILITY) * _compute_density(shifts, SHIFT_MEAN, SHIFT_STD)
        prior += NEAR_CHANCE_PROBABILITY * _compute_density(
            log_odds_above_chance, NEAR_CHANCE_MEAN, NEAR_CHANCE_STD
        )
        prior *= _compute_density(slopes, 1, SLOPE_STD)
        signs = np.where(held_out.is_correct, 1, -1)
        margins = signs * predict_log_odds(_compute_log_odds(held_out.labelled))
        losses = (held_out.sample_weights * np.log1p(np.exp(-margins))).sum(axis=1)
        posterior = prior * np.exp((losses.min() - losses) / OVERDISPERSION)
        return cls(posterior / posterior.sum(), accuracies, total_weights / total_weights[-1])

    def get_max_coverage(self, min_probability: float) -> float:
        """Return the largest fraction of the pool that may have `HIGH_CONFIDENCE`."""
        is_accurate = self.cumulative_accuracies >= MIN_HIGH_CONFIDENCE_ACCURACY
        probabilities = (self.probabilities[:, None] * is_accurate).sum(axis=0)
        return float(self.coverages[probabilities >= min_probability].max(initial=0))


def calibrate_logits(held_out: HeldOutLogits) -> Calibration:
    """Return the estimate, and the scale at which the mean confidence matches it.

    The confidence is reduced if there are too few labels to verify high-confidence predictions.
    """
    posterior = AccuracyPosterior.fit(held_out)
    estimate = _compute_estimate(posterior)
    untested_fraction = float(held_out.priors.fractions[held_out.test_counts == 0].sum())
    if len(held_out.unlabelled):
        # The recall of an untested class is between 0 and that of the tested classes.
        factors = np.array([1 - untested_fraction / 3, 1 - untested_fraction, 1])
    else:
        # Classes with one sample also estimate the mass of unseen classes (Good, 1953).
        factors = np.array(
            [1 - untested_fraction, 1 - untested_fraction, 1 - untested_fraction / 3]
        )
    estimate = Estimate(*(factors * estimate).tolist())
    logits, weights = held_out.get_pool()
    n_classes = logits.shape[1]
    max_coverage = posterior.get_max_coverage(HIGH_CONFIDENCE_PROBABILITY)
    target = estimate.accuracy
    smoothing = 0.0
    if not posterior.get_max_coverage(UNCAPPED_PROBABILITY):
        smoothing = compute_cap_smoothing(n_classes)
        target = min(target, MAX_CAPPED_MEAN_CONFIDENCE)
    low = MIN_SCALE
    high = MAX_SCALE
    for _ in range(20):
        scale = (low * high) ** 0.5
        confidences = smooth_probabilities(compute_confidence(scale * logits), smoothing, n_classes)
        coverage = np.average(confidences >= HIGH_CONFIDENCE, weights=weights)
        mean_confidence = np.average(confidences, weights=weights)
        if mean_confidence > target or coverage > max_coverage + 1e-9:
            high = scale
        else:
            low = scale
    return Calibration(
        low, smoothing, estimate if untested_fraction <= MAX_UNTESTED_FRACTION else None
    )


def compute_cap_smoothing(n_classes: int) -> float:
    """Return the smoothing that limits each probability to `CONFIDENCE_CAP`."""
    return (1 - CONFIDENCE_CAP) / (1 - 1 / n_classes)


def _compute_estimate(posterior: AccuracyPosterior) -> Estimate:
    accuracies = posterior.cumulative_accuracies[:, -1]
    accuracy = float(np.average(accuracies, weights=posterior.probabilities))
    mean = np.average(logit(accuracies), weights=posterior.probabilities)
    variance = np.average((logit(accuracies) - mean) ** 2, weights=posterior.probabilities)
    variance += LOG_ODDS_DRIFT_STD**2
    bounds = expit(mean + np.array([-Z_SCORE, Z_SCORE]) * np.sqrt(variance))
    lower_margin, upper_margin = np.hypot(bounds - accuracy, Z_SCORE * ACCURACY_DRIFT_STD).tolist()
    return Estimate(accuracy, max(accuracy - lower_margin, 0.0), min(accuracy + upper_margin, 1.0))


def _compute_density(values: NDArray[np.float64], mean: float, std: float) -> NDArray[np.float64]:
    """Return the normal density, up to a constant factor."""
    return np.exp(-(((values - mean) / std) ** 2) / 2) / std


def compute_confidence(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the largest probability in each row."""
    return np.exp(log_softmax(logits).max(axis=1))


def _compute_log_odds(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    return logit(compute_confidence(logits).clip(1e-3, 0.999))
