"""Distortion measures: their kernel settings, and the scaling of samples that they require."""

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._utils.validation import Features


def create_distortion_settings(distortion: str) -> _core.DistortionSettings:
    """Return settings without a background distribution or feature weights."""
    return {"distortion": distortion, "background": None, "metric": None}


def normalize_rows[T: np.floating](rows: NDArray[T], norm_order: int = 2) -> NDArray[T]:
    """Scale each row to unit norm. Rows of zeros are unchanged."""
    # Scaling by a power of two is exact, and prevents the squares from underflowing.
    _, exponents = np.frexp(abs(rows).max(axis=1, keepdims=True))
    scaled_rows = np.ldexp(rows.astype(np.float64), -exponents)
    norms = np.linalg.norm(scaled_rows, norm_order, axis=1, keepdims=True)
    return (scaled_rows / np.where(norms > 0, norms, 1)).astype(rows.dtype)


def prevent_underflow(features: Features, metric: str, context: _core.CallContext) -> Features:
    """Return samples whose distances under `metric` do not underflow, or raise `ValueError`."""
    if metric == "cosine":
        return features.rescale_tiny_rows(context)
    if metric in ("euclidean", "l2"):
        features.matrix.check_underflow(context)
    return features
