"""Statistical comparison of the learning curves of two methods."""

import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr

from clfast._utils.param_validation import NONE, IntegerRange, RealRange
from clfast._utils.typing import Float64Array
from clfast.evaluation._curve_results import Curves, compute_corrected_standard_error

#: Mean scores that differ by at most this are equal up to rounding.
_SCORE_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Comparison:
    """Result of `compare`.

    Parameters
    ----------
    differences : ndarray of shape (n_datasets, n_sizes)
        Mean score of the method minus that of the baseline.
    t : ndarray of shape (n_datasets, n_sizes)
        Corrected t-statistics.
    p_values : ndarray of shape (n_datasets, n_sizes)
        Two-sided p-values.
    outcomes : ndarray of shape (n_datasets, n_sizes)
        1 where the method is significantly better than the baseline, -1 where it is significantly
        worse, and 0 otherwise.
    wins : int
        Number of `outcomes` equal to 1.
    draws : int
        Number of `outcomes` equal to 0.
    losses : int
        Number of `outcomes` equal to -1.
    """

    differences: Float64Array
    t: Float64Array
    p_values: Float64Array
    outcomes: NDArray[np.int64]
    wins: int
    draws: int
    losses: int

    @property
    def by_size(self) -> list[tuple[int, int, int]]:
        """The counts `(wins, draws, losses)` over the data sets, for each size."""
        return [_count_outcomes(column) for column in self.outcomes.T]


def compare(
    curves: Curves | Iterable[Curves] | Mapping[str, Curves],
    method: str,
    baseline: str,
    *,
    alpha: float = 0.05,
) -> Comparison:
    """Compare two methods with a two-sided paired t-test at each size.

    The test uses Nadeau and Bengio's correction. The uncorrected test assumes independent folds,
    which inflates its false positive rate. Only the sizes that all curves reached are compared.

    Parameters
    ----------
    curves : Curves, or list or dict of Curves
        Results of `learning_curves` with the same `sizes`, one for each data set.
    method : str
        Name of the method to test.
    baseline : str
        Name of the method to compare it with.
    alpha : float, default=0.05
        Significance level of each test.

    Returns
    -------
    comparison : Comparison
        The test results for each data set and size.
    """
    RealRange(0, 1, exclusive=True).check("alpha", alpha)
    curve_sets = _list_curve_sets(curves)
    n_sizes = min(
        curve_set[name].shape[1] for curve_set in curve_sets for name in (method, baseline)
    )
    mean_differences = np.empty((len(curve_sets), n_sizes))
    standard_errors = np.empty_like(mean_differences)
    degrees_of_freedom = []
    for index, curve_set in enumerate(curve_sets):
        differences = curve_set[method][:, :n_sizes] - curve_set[baseline][:, :n_sizes]
        mean_differences[index] = differences.mean(axis=0)
        standard_errors[index] = compute_corrected_standard_error(differences, curve_set.n_folds)
        degrees_of_freedom.append([len(differences) - 1])
    with np.errstate(divide="ignore"):
        t_statistics = np.divide(
            mean_differences,
            standard_errors,
            out=np.zeros_like(mean_differences),
            where=abs(mean_differences) > _SCORE_TOLERANCE,
        )
    p_values = 2 * stdtr(degrees_of_freedom, -abs(t_statistics))
    outcomes = (np.sign(mean_differences) * (p_values < alpha)).astype(np.int64)
    wins, draws, losses = _count_outcomes(outcomes)
    return Comparison(mean_differences, t_statistics, p_values, outcomes, wins, draws, losses)


def _list_curve_sets(curves: Curves | Iterable[Curves] | Mapping[str, Curves]) -> list[Curves]:
    if isinstance(curves, Mapping):
        curves = curves.values()
    curve_sets = [curves] if isinstance(curves, Curves) else list(curves)
    if not curve_sets or not all(isinstance(curve_set, Curves) for curve_set in curve_sets):
        raise ValueError(
            f"curves is {reprlib.repr(curve_sets)}; it must be a Curves, or a non-empty list or "
            "dict of Curves"
        )
    # Default sizes have no names, and are comparable if their number is equal.
    distinct_sizes = {(len(curve_set.sizes), curve_set.size_names) for curve_set in curve_sets}
    if len(distinct_sizes) > 1:
        descriptions = sorted(str(names or f"{count} defaults") for count, names in distinct_sizes)
        raise ValueError(
            f"curves have different sizes, {' and '.join(descriptions)}; pass the same counts or "
            "fractions to each call of learning_curves"
        )
    return curve_sets


def _count_outcomes(outcomes: NDArray[np.int64]) -> tuple[int, int, int]:
    """Return the numbers of wins, draws and losses, as in `Comparison.by_size`."""
    return int((outcomes > 0).sum()), int((outcomes == 0).sum()), int((outcomes < 0).sum())


@dataclass(frozen=True)
class Utilization:
    """Result of `data_utilization`.

    Parameters
    ----------
    target : float
        The target score.
    labels : float or None
        Smallest size at which the method's mean score reaches `target`, or None if it never does.
    baseline_labels : float
        Smallest size at which the baseline's mean score reaches `target`.
    ratio : float or None
        `labels / baseline_labels`, or None if `labels` is None.
    saved : float or None
        `1 - ratio`, or None if `labels` is None.
    """

    target: float
    labels: float | None
    baseline_labels: float
    ratio: float | None
    saved: float | None


def data_utilization(
    curves: Curves, method: str, baseline: str, *, target: float | None = None, last: int = 50
) -> Utilization:
    """Compute how many labels a method needs to match a baseline (Melville and Mooney, 2004).

    Parameters
    ----------
    curves : Curves
        Result of `learning_curves`.
    method : str
        Name of the method to assess.
    baseline : str
        Name of the method to compare it with.
    target : float or None, default=None
        Mean score to reach. None uses the baseline's plateau: its mean score over the sizes that
        are within `last` labels of the largest.
    last : int, default=50
        Width of the plateau, in labels. Ignored if `target` is not None.

    Returns
    -------
    utilization : Utilization
        The number of labels that each method needs, and their ratio.
    """
    (NONE | RealRange()).check("target", target)
    IntegerRange(1).check("last", last)
    if target is None:
        target = _compute_plateau_score(curves, baseline, last)
    method_size = _find_min_size(curves, method, target)
    baseline_size = _find_min_size(curves, baseline, target)
    if baseline_size is None:
        max_score = curves.mean(baseline).max()
        raise ValueError(
            f"target is {target}; it must be at most {max_score:.4g}, the highest mean score of "
            f"baseline={baseline!r}"
        )
    if method_size is None:
        return Utilization(target, None, baseline_size, None, None)
    ratio = method_size / baseline_size
    return Utilization(target, method_size, baseline_size, ratio, 1 - ratio)


def _compute_plateau_score(curves: Curves, baseline: str, plateau_width: int) -> float:
    means = curves.mean(baseline)
    sizes = curves.sizes
    if len(means) < len(sizes):
        raise ValueError(
            f"the curve of baseline={baseline!r} was stopped after {len(means)} of {len(sizes)} "
            "sizes, so its plateau is unknown; pass target="
        )
    return float(means[sizes > sizes[-1] - plateau_width].mean())


def _find_min_size(curves: Curves, method: str, target: float) -> float | None:
    """Return the smallest size at which the mean score of `method` reaches `target`, or None."""
    indices = np.flatnonzero(curves.mean(method) >= target - _SCORE_TOLERANCE)
    return float(curves.sizes[indices[0]]) if len(indices) else None
