"""Hyperparameters, tuned on validation splits of the training sets, not on test texts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DiffusionSettings:
    """Label diffusion on the neighbor graph."""

    #: The fraction of a label's mass that crosses each edge.
    alpha: float
    n_steps: int


@dataclass(frozen=True)
class EmSettings:
    """EM for a mixture of multinomials."""

    n_iterations: int
    #: Further iterations over a stream, after those on its sample.
    n_stream_iterations: int
    #: The pseudo-count of each term in each class.
    smoothing: float


@dataclass(frozen=True)
class RidgeSettings:
    """Early-stopped ridge regression."""

    n_steps: int
    penalty: float


@dataclass(frozen=True)
class WeightPrior:
    """The log-normal prior of a component's weight, and its relative weight without validation."""

    median: float
    log_std: float
    default: float


@dataclass(frozen=True)
class CombinationPrior:
    """The prior of `_core.fit_combination`. Its Rust module defines the fields."""

    median_weights: list[float]
    log_weight_stds: list[float]
    log_prior_std: float = 2.0
    bias_std: float = 1.0
    bias_coupling: float = 0.5


DIFFUSION = DiffusionSettings(alpha=0.95, n_steps=20)
EM = EmSettings(n_iterations=6, n_stream_iterations=5, smoothing=0.03)
MIXTURE_EM = EmSettings(n_iterations=4, n_stream_iterations=0, smoothing=0.03)
RIDGE = RidgeSettings(n_steps=5, penalty=1.0)
#: An SVM is useful on nearly every task, so its weight has a narrow prior. A semi-supervised
#: model is either much more or much less accurate, so its prior is wide and has a low median.
WEIGHT_PRIORS = {
    "svm": WeightPrior(median=0.8, log_std=0.5, default=0.4),
    "em": WeightPrior(median=0.4, log_std=2.0, default=0.8),
    "mixture": WeightPrior(median=0.2, log_std=1.5, default=0.8),
    "naive_bayes": WeightPrior(median=0.15, log_std=1.0, default=0.1),
    "encoder_svm": WeightPrior(median=0.5, log_std=1.0, default=0.3),
    "encoder_em": WeightPrior(median=0.8, log_std=1.5, default=1.0),
    "source": WeightPrior(median=1.0, log_std=0.7, default=2.0),
    "source_em": WeightPrior(median=0.6, log_std=1.5, default=2.0),
}
#: The sum of the default weights, which turns standardized scores into logits.
DEFAULT_SCALE = 2.0
#: The graph has at most this many samples. EM extends its result to the remaining samples.
MAX_GRAPH_SAMPLES = 20_000
