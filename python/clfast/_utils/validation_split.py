"""The stratified validation split for early stopping."""

import numpy as np

from clfast._utils.typing import BoolArray, Float64Array, IndexArray


def draw_validation_mask(
    strata: IndexArray, sample_weight: Float64Array | None, fraction: float, seed: int
) -> BoolArray | None:
    """Select `fraction` of the samples with positive weight in each stratum, but never all of them.

    Return None if no sample is selected. Early stopping must then use the training loss.
    """
    indices = np.random.default_rng(seed).permutation(len(strata))
    if sample_weight is not None:
        indices = indices[sample_weight[indices] > 0]
    indices = indices[np.argsort(strata[indices], kind="stable")]
    stratum_sizes = np.bincount(strata[indices])
    validation_sizes = np.minimum(np.round(stratum_sizes * fraction), stratum_sizes - 1)
    stratum_starts = stratum_sizes.cumsum() - stratum_sizes
    ranks = np.arange(len(indices)) - np.repeat(stratum_starts, stratum_sizes)
    mask = np.zeros(len(strata), bool)
    mask[indices[ranks < np.repeat(validation_sizes, stratum_sizes)]] = True
    return mask if mask.any() else None
