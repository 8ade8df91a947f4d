"""The result of `learning_curves`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from clfast._tables.columns import Column
from clfast._tables.table import Table
from clfast._tables.write import write_table
from clfast._utils.escape import escape_control_characters
from clfast._utils.typing import Float64Array, StrPath
from clfast.evaluation._curve_plot import plot_curves


@dataclass(frozen=True, eq=False, repr=False)
class Curves:
    """Scores measured by `learning_curves`. `curves[method]` is `curves.scores[method]`.

    Parameters
    ----------
    sizes : ndarray of shape (n_sizes,)
        Number of training labels at each size, averaged over the folds.
    scores : dict of str to ndarray of shape (n_folds * n_repeats, n_sizes)
        Scores of each method. A curve that `stop_at` ended has fewer columns.
    metric : str
        Name of the score, for which higher is better.
    n_folds : int
        Number of folds in one repetition.
    size_names : tuple of str or None, default=None
        The requested sizes, such as "20" or "5%", or None for the default sizes.
    """

    sizes: Float64Array
    scores: dict[str, Float64Array]
    metric: str
    n_folds: int
    size_names: tuple[str, ...] | None = None

    def __getitem__(self, method: str) -> Float64Array:
        if method not in self.scores:
            raise ValueError(f"method is {method!r}; it must be one of {list(self.scores)}")
        return self.scores[method]

    def mean(self, method: str) -> Float64Array:
        """Compute the mean score at each size.

        Parameters
        ----------
        method : str
            Name of the method.

        Returns
        -------
        means : ndarray of shape (n_sizes,)
            Mean over the folds.
        """
        return self[method].mean(axis=0)

    def standard_error(self, method: str) -> Float64Array:
        """Compute the standard error of the mean score at each size.

        Parameters
        ----------
        method : str
            Name of the method.

        Returns
        -------
        standard_errors : ndarray of shape (n_sizes,)
            Standard errors, with Nadeau and Bengio's correction for overlapping training sets.
        """
        return compute_corrected_standard_error(self[method], self.n_folds)

    def to_csv(self, path: StrPath) -> None:
        """Write a table of the mean score and standard error of each method and size.

        Parameters
        ----------
        path : str or path-like
            Output file. The extension of another table format selects that format.
        """
        rows = [
            (method, round(float(size), 1), round(float(mean), 6), round(float(standard_error), 6))
            for method in self.scores
            for size, mean, standard_error in zip(
                self.sizes, self.mean(method), self.standard_error(method), strict=False
            )
        ]
        column_names = ["method", "labels", self.metric, "standard_error"]
        columns: list[Column] = [list(column) for column in zip(*rows, strict=True)]
        write_table(Table(Path(path), column_names, columns), Path(path))

    def plot(self, path: StrPath | None = None, *, axes: Any = None) -> Any:
        """Plot the mean scores, with bands of one standard error.

        Parameters
        ----------
        path : str, path-like or None, default=None
            File to save the figure to, with the extension .pdf, .svg or .png.
        axes : matplotlib.axes.Axes or None, default=None
            Axes to draw on. None creates a figure with the width of a journal column.

        Returns
        -------
        axes : matplotlib.axes.Axes
            The axes that contain the plot.
        """
        return plot_curves(self, None if path is None else Path(path), axes)

    def __repr__(self) -> str:
        columns = [["labels", *(f"{size:,.0f}" for size in self.sizes)]]
        for method in self.scores:
            statistics = zip(self.mean(method), self.standard_error(method), strict=True)
            entries = [f"{mean:.3f} ± {standard_error:.3f}" for mean, standard_error in statistics]
            padding = [""] * (len(self.sizes) - len(entries))
            columns.append([escape_control_characters(method), *entries, *padding])
        aligned_columns = [
            [entry.rjust(max(map(len, column))) for entry in column] for column in columns
        ]
        return "\n".join("  ".join(row).rstrip() for row in zip(*aligned_columns, strict=True))


def compute_corrected_standard_error(scores: Float64Array, n_folds: int) -> Float64Array:
    """Compute the standard error of each column's mean, with Nadeau and Bengio's correction.

    Training sets overlap, so the error does not converge to zero with more repetitions.
    """
    return scores.std(axis=0, ddof=1) * np.sqrt(1 / len(scores) + 1 / (n_folds - 1))
