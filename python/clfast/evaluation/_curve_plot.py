"""Plotting of learning curves with Matplotlib, which is imported on demand."""

from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from clfast._utils.escape import escape_control_characters
from clfast._utils.optional_dependencies import require_extra
from clfast._utils.plotting import check_figure_path, save_figure
from clfast._utils.typing import Float64Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

    from clfast.evaluation._curve_results import Curves

#: Okabe and Ito's colorblind-safe palette. Markers and line styles identify curves in grayscale.
_COLORS = "#0072b2 #d55e00 #009e73 #cc79a7 #e69f00 #56b4e9 #000000".split()
_MARKERS = "os^Dv<>P"
_LINE_STYLES = ("-", "--", "-.", ":")
#: The axis labels of the metrics that are plotted as percentages.
_PERCENTAGE_LABELS = {"accuracy": "Accuracy (%)", "macro_f1": "Macro F1 (%)"}
_MAX_MARKERS_PER_CURVE = 16
#: With more methods, the legend is outside the axes.
_MAX_INSET_LEGEND_ENTRIES = 5
#: The size axis is logarithmic if both ratios are exceeded: that of the largest to the smallest
#: size, and that of the largest step to the median step in the first half of the sizes.
_LOG_SCALE_SIZE_RATIO = 8
_LOG_SCALE_STEP_RATIO = 4
#: From this ratio of the largest to the smallest size, only powers of ten have major ticks.
_DECADE_TICKS_SIZE_RATIO = 300


def plot_curves(curves: Curves, path: Path | None, axes: Axes | None) -> Axes:
    """Implement `Curves.plot`."""
    require_extra("plot", "plotting")
    from matplotlib.figure import Figure

    if path is not None:
        check_figure_path(path)
    is_legend_outside = len(curves.scores) > _MAX_INSET_LEGEND_ENTRIES
    if axes is None:
        width = 6.4 if is_legend_outside else 4.6
        axes = Figure(figsize=(width, 3.3), dpi=300, layout="constrained").subplots()
    lines = _draw_curves(curves, axes)
    _configure_size_axis(curves.sizes, axes)
    score_label = _PERCENTAGE_LABELS.get(curves.metric, curves.metric)
    axes.set(xlabel="Labelled examples", ylabel=score_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92", linewidth=0.6)
    axes.set_axisbelow(True)
    names = [escape_control_characters(name) for name in curves.scores]
    position = {"loc": "center left", "bbox_to_anchor": (1, 0.5)} if is_legend_outside else {}
    legend = axes.legend(lines, names, frameon=False, fontsize=9, **position)
    for text in legend.get_texts():
        text.set_parse_math(False)
    if path is not None:
        save_figure(cast("Figure", axes.figure), path)
    return axes


def _draw_curves(curves: Curves, axes: Axes) -> list[Line2D]:
    is_percentage = curves.metric in _PERCENTAGE_LABELS
    scale = 100 if is_percentage else 1
    max_score = 100 if is_percentage else np.inf
    lines = []
    for method, color, marker, line_style in zip(
        curves.scores, cycle(_COLORS), cycle(_MARKERS), cycle(_LINE_STYLES)
    ):
        means = scale * curves.mean(method)
        standard_errors = scale * curves.standard_error(method)
        sizes = curves.sizes[: len(means)]
        lines += axes.plot(
            sizes,
            means,
            line_style,
            color=color,
            linewidth=1.3,
            marker=marker,
            markersize=3.5,
            markevery=1 + len(curves.sizes) // _MAX_MARKERS_PER_CURVE,
        )
        lower_bounds = means - standard_errors
        upper_bounds = np.minimum(means + standard_errors, max_score)
        axes.fill_between(sizes, lower_bounds, upper_bounds, color=color, alpha=0.14, linewidth=0)
    return lines


def _configure_size_axis(sizes: Float64Array, axes: Axes) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

    steps = np.diff(sizes)
    initial_steps = steps[: 1 + len(steps) // 2]
    has_large_range = sizes[-1] > _LOG_SCALE_SIZE_RATIO * sizes[0]
    if has_large_range and steps.max() > _LOG_SCALE_STEP_RATIO * np.median(initial_steps):
        axes.set_xscale("log")
        tick_multiples = (1, 2, 5) if sizes[-1] < _DECADE_TICKS_SIZE_RATIO * sizes[0] else (1,)
        axes.xaxis.set_major_locator(LogLocator(subs=tick_multiples))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
