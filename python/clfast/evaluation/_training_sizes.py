"""The training sizes at which `learning_curves` evaluates its methods."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

_N_DEFAULT_SIZES = 8
_MIN_DEFAULT_SIZE = 5


def compute_default_sizes(n_labelled: int, n_classes: int) -> list[float]:
    """Return geometrically spaced counts with two significant digits, and the fraction 1.0."""
    min_size = min(max(n_classes, _MIN_DEFAULT_SIZE), max(n_labelled // 2, 1))
    sizes = np.geomspace(min_size, n_labelled, _N_DEFAULT_SIZES)[:-1]
    return [*dict.fromkeys(int(float(f"{size:.2g}")) for size in sizes), 1.0]


def resolve_sizes(
    sizes: Sequence[float], n_labelled_per_fold: NDArray[np.intp]
) -> dict[str, NDArray[np.intp]]:
    """Map the name of each size to its number of labels in each fold, in ascending order."""
    max_size = n_labelled_per_fold.max()
    counts_by_name: dict[str, NDArray[np.intp]] = {}
    for size in sizes:
        is_count = isinstance(size, Integral) or size > 1
        if size > max_size:
            raise ValueError(
                f"sizes contains {size}, but a training fold has at most {max_size} labels"
            )
        if is_count and size == 1 and counts_by_name:
            raise ValueError(
                "sizes contains the integer 1 after other sizes; list it first for a single label, "
                "or write 1.0 for all labels"
            )
        counts = size if is_count else np.floor(size * n_labelled_per_fold + 0.5)
        name = f"{size:.0f}" if is_count else f"{100 * size:g}%"
        counts_by_name[name] = np.clip(counts, 1, n_labelled_per_fold).astype(np.intp)
    return dict(sorted(counts_by_name.items(), key=lambda item: item[1].sum()))
