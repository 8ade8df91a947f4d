"""The initial responsibilities of EM, with one and with several modes per class."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from clfast import _core
from clfast._text_classifier.graph import PoolGraph
from clfast._text_classifier.solvers import (
    EXCLUDED,
    BalanceSettings,
    Codes,
    balance_scores,
    standardize_scores,
)
from clfast._utils.typing import (
    IndexArray,
)
from clfast.cluster import KMeans
from clfast.cluster._distortion import normalize_rows

#: The factors from log densities, and from standardized regression scores, to logits.
DIFFUSION_SHARPNESS = 2
REGRESSION_SHARPNESS = 4
#: About `2 * n_classes` modes, within these limits, are allocated in proportion to the priors.
MIN_MODES = 16
MAX_EXTRA_MODES = 32
MIN_SAMPLES_PER_MODE = 10
N_CLUSTERING_DIMENSIONS = 32


@dataclass(frozen=True, eq=False)
class Initialization:
    """Each matrix has a row for each sample. A row of zeros is an unassigned sample."""

    responsibilities: NDArray[np.float32]
    mode_responsibilities: NDArray[np.float32]
    #: The class of each mode, in ascending order.
    mode_classes: NDArray[np.intp]

    def expand(self, indices: NDArray[np.intp], n_samples: int) -> Initialization:
        """Return `n_samples` rows, with the current rows at `indices` and zeros elsewhere."""

        def expand_rows(matrix: NDArray[np.float32]) -> NDArray[np.float32]:
            expanded = np.zeros((n_samples, matrix.shape[1]), np.float32)
            expanded[indices] = matrix
            return expanded

        if len(indices) == n_samples:
            return self
        return replace(
            self,
            responsibilities=expand_rows(self.responsibilities),
            mode_responsibilities=expand_rows(self.mode_responsibilities),
        )


def initialize_responsibilities(
    graph: PoolGraph | None,
    codes: Codes,
    priors: NDArray[np.float64],
    n_jobs: int | None,
    context: _core.CallContext,
) -> Initialization:
    """Propagate the labels over `graph`. If it is None, assign only the labelled samples."""
    n_classes = len(priors)
    if graph is None:
        one_hot = (codes[:, None] == np.arange(n_classes)).astype(np.float32)
        return Initialization(one_hot, one_hot, np.arange(n_classes))
    settings = BalanceSettings(priors)
    densities = graph.diffuse_labels(codes, n_classes, context)
    reached_codes = np.where(densities.max(axis=1) > 0, codes, EXCLUDED)
    logits = DIFFUSION_SHARPNESS * np.log(densities + np.float32(1e-30))
    diffusion_posteriors, _ = balance_scores(logits, reached_codes, settings, context)
    logits = REGRESSION_SHARPNESS * standardize_scores(
        graph.regress_labels(codes, n_classes, context)
    )
    regression_posteriors, _ = balance_scores(logits, codes, settings, context)
    points = graph.embedding.array[:, :N_CLUSTERING_DIMENSIONS]
    modes = _split_into_modes(
        points, (diffusion_posteriors + regression_posteriors) / 2, priors, n_jobs
    )
    return Initialization(diffusion_posteriors, *modes)


def _split_into_modes(
    points: NDArray[np.float32],
    responsibilities: NDArray[np.float32],
    priors: NDArray[np.float64],
    n_jobs: int | None,
) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
    """Cluster each class, and assign a sample's responsibility for a class to its nearest mode."""
    n_classes = len(priors)
    predicted = np.where(responsibilities.any(axis=1), responsibilities.argmax(axis=1), -1)
    n_modes = np.clip(2 * n_classes, MIN_MODES, n_classes + MAX_EXTRA_MODES)
    max_counts = np.bincount(predicted[predicted >= 0], minlength=n_classes) // MIN_SAMPLES_PER_MODE
    mode_counts = np.maximum(np.minimum(np.round(priors * n_modes), max_counts), 1).astype(np.intp)
    mode_classes = np.arange(n_classes).repeat(mode_counts)
    mode_responsibilities = responsibilities.take(mode_classes, axis=1)
    split_classes = np.flatnonzero(mode_counts > 1)
    if not len(split_classes):
        return mode_responsibilities, mode_classes

    points = normalize_rows(points)
    centers = _find_mode_centers(points, predicted, split_classes, mode_counts, n_jobs)
    for code, class_centers in zip(split_classes, centers, strict=True):
        nearest = np.einsum("id,md->im", points, normalize_rows(class_centers)).argmax(axis=1)
        first_mode = np.searchsorted(mode_classes, code)
        columns = slice(first_mode, first_mode + mode_counts[code])
        mode_responsibilities[:, columns] *= nearest[:, None] == np.arange(mode_counts[code])
    return mode_responsibilities, mode_classes


def _find_mode_centers(
    points: NDArray[np.float32],
    predicted: IndexArray,
    split_classes: NDArray[np.intp],
    mode_counts: NDArray[np.intp],
    n_jobs: int | None,
) -> list[NDArray[np.float32]]:
    """Run one k-means for all classes. An extra coordinate separates the classes."""
    members = [np.flatnonzero(predicted == code) for code in split_classes]
    counts = mode_counts[split_classes]
    seeds = [
        indices[((np.arange(count) + 0.5) * len(indices) / count).astype(int)]
        for indices, count in zip(members, counts, strict=True)
    ]
    # Unit vectors are at most 2 apart.
    offsets = 3 * np.searchsorted(split_classes, predicted).astype(np.float32)
    points = np.column_stack([points, offsets])
    initial_centers = points[np.concatenate(seeds)]
    kmeans = KMeans(len(initial_centers), init=initial_centers, max_iter=8, n_jobs=n_jobs)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        kmeans.fit(points[np.concatenate(members)])
    return np.split(kmeans.cluster_centers_[:, :-1], counts.cumsum()[:-1])
