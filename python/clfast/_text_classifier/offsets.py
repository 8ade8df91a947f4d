"""Class offsets, with which each class is predicted about as often as its prior.

Bayes' rule would almost never predict a rare class that is poorly separated. Matching the priors
exactly would force their errors onto classes that are well separated. So the offsets start between
Bayes' rule and that for balanced accuracy, and approach the priors as their variance decreases.
"""

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._text_classifier.class_prior import ClassPriors
from clfast._text_classifier.solvers import UNLABELLED, BalanceSettings, Codes, balance_scores
from clfast._utils.typing import IndexArray

#: The coefficient of the log priors in the offsets. Bayes' rule corresponds to 1.
LOG_PRIOR_WEIGHT = 0.5
#: The coefficient of the log label frequencies in the trained scores.
LOG_FREQUENCY_WEIGHT = 0.8
#: F1 is highest when a rare class is predicted a little more often than it occurs. Priors with
#: zero variance are raised to this power. Others are already shrunk towards uniform.
PRIOR_EXPONENT = 0.9
#: Logits are multiplied by this for balancing, so that it counts predictions, not probabilities.
SHARPNESS = 3
#: The sharpened offset for each unit of log error in a class's frequency, if the priors are exact.
MAX_STRENGTH = 9
#: The variance of the log priors at which their reliability factor is 0.5.
HALF_RELIABILITY_VARIANCE = 0.02
N_ITERATIONS = 30
#: Offsets from labelled samples alone have half their weight with this many samples per class.
PSEUDO_COUNT = 20


def compute_prior_shift(priors: ClassPriors, label_counts: IndexArray) -> NDArray[np.float64]:
    """Return offsets that shift the scores from the training label frequencies to `priors`."""
    shift = LOG_PRIOR_WEIGHT * np.log(priors.fractions)
    shift -= LOG_FREQUENCY_WEIGHT * np.log(np.maximum(label_counts, 1))
    return shift - shift.mean()


def fit_offsets(
    logits: NDArray[np.float64], priors: ClassPriors, context: _core.CallContext
) -> NDArray[np.float64]:
    """Return the offsets to add to `logits`, which are those of a random sample of texts."""
    reliability = HALF_RELIABILITY_VARIANCE / (
        HALF_RELIABILITY_VARIANCE + priors.log_variances.mean()
    )
    targets = priors.fractions ** (1 - reliability * (1 - PRIOR_EXPONENT))
    strength = MAX_STRENGTH * reliability
    settings = BalanceSettings(targets / targets.sum(), strength / (1 + strength), N_ITERATIONS)
    _, offsets = balance_scores(
        SHARPNESS * logits, np.full(len(logits), UNLABELLED), settings, context
    )
    return offsets / SHARPNESS


def fit_offsets_to_labels(
    logits: NDArray[np.float64], codes: Codes, priors: ClassPriors, context: _core.CallContext
) -> NDArray[np.float64]:
    """Return the offsets for the out-of-fold `logits` of labelled samples, which may be few."""
    counts = np.bincount(codes, minlength=logits.shape[1])
    if not counts.all():
        return np.zeros(len(counts))
    # Systematic resampling gives the classes the frequencies of the priors.
    order = np.argsort(codes, kind="stable")
    cumulative_weights = (priors.fractions / counts)[codes[order]].cumsum()
    quantiles = (np.arange(4 * len(codes)) + 0.5) / (4 * len(codes))
    resampled = order[np.searchsorted(cumulative_weights, quantiles)]
    weight = counts.mean() / (counts.mean() + PSEUDO_COUNT)
    return weight * fit_offsets(logits[resampled], priors, context)
