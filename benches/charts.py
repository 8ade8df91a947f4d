"""The charts of the manual."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benches.queries import QueryCurve
from benches.workloads import WORKLOADS
from clfast.evaluation import Curves

_BAR_COLOR = "#4c9be8"
#: Display names of the workloads that have a `goal_speedup`.
_DISPLAY_NAMES = {
    "text-word": "TF-IDF of words",
    "text-bigram": "TF-IDF of word pairs",
    "text-char": "TF-IDF of characters",
    "text-predict": "Labelling texts",
    "sgd-sparse": "SGD, sparse",
    "sgd-dense": "SGD, dense",
    "sgd-binary": "SGD, two classes",
    "logistic": "Logistic regression",
    "linear-svm": "Linear SVM",
    "mlp": "Neural network, dense",
    "mlp-sparse": "Neural network, sparse",
    "lstm": "LSTM",
    "cnn": "Convolutional network",
    "kmeans-wide": "k-means, many columns",
    "kmeans-tall": "k-means, many rows",
    "kmeans-sparse": "k-means, sparse",
    "kmeans-default": "k-means at its defaults",
    "pca-dense": "PCA",
    "svd-sparse": "Latent semantic analysis",
    "hmrf-small": "k-means with constraints",
    "hmrf-tall": "k-means with constraints, many rows",
    "decorate": "DECORATE ensemble",
    "forest": "Random forest",
    "knn": "Nearest neighbours",
    "svc": "Kernel SVM",
    "tagger": "Training a tagger",
    "align": "Word alignment",
}


class Speedup(NamedTuple):
    """The fastest baseline of a workload, and its time divided by clfast's."""

    baseline: str
    ratio: float


class AccuracyCurves(NamedTuple):
    """The accuracies of a method and of its baseline at each label count."""

    method: list[float]
    baseline: list[float]


def plot_speedups(speedups: dict[str, Speedup], path: Path) -> None:
    figure = Figure(figsize=(7.5, 1.2 + 0.32 * len(speedups)), layout="constrained")
    axes = figure.subplots()
    labels = [f"{name}: {ratio:.1f}× {baseline}" for name, (baseline, ratio) in speedups.items()]
    ratios = [speedup.ratio for speedup in speedups.values()]
    axes.barh(labels, ratios, color=_BAR_COLOR, label="measured")
    targets = [WORKLOADS[name].target_speedup for name in speedups]
    goals = [WORKLOADS[name].goal_speedup or np.nan for name in speedups]
    axes.plot(targets, labels, "|", color="black", markersize=8, label="target")
    axes.plot(goals, labels, "d", color="black", markersize=8, label="goal")
    _configure_speedup_axes(axes, min_ratio=1 / 2)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.legend(loc="center right", frameon=False)
    _hide_spines(axes)
    _save_figure(figure, path)


def plot_speedup_summary(speedups: dict[str, Speedup], path: Path) -> None:
    """Plot the workloads in `_DISPLAY_NAMES` in descending order of speed-up."""
    names = sorted(filter(speedups.get, _DISPLAY_NAMES), key=lambda name: -speedups[name].ratio)
    figure = Figure(figsize=(7.5, 0.7 + 0.19 * len(names)), layout="constrained")
    axes = figure.subplots()
    ratios = [speedups[name].ratio for name in names]
    bars = axes.barh([_DISPLAY_NAMES[name] for name in names], ratios, color=_BAR_COLOR)
    labels = []
    for name in names:
        library = speedups[name].baseline.split(",")[0].replace("intelex", "Intel's scikit-learn")
        labels.append(f"{speedups[name].ratio:.1f}× {library}")
    axes.bar_label(bars, labels, padding=3, fontsize=9)
    _configure_speedup_axes(axes, min_ratio=1)
    axes.set_xlim(right=8 * ratios[0])
    _hide_spines(axes)
    _save_figure(figure, path)


def _configure_speedup_axes(axes: Axes, min_ratio: float) -> None:
    axes.set(xscale="log", xlabel="Times as fast as the fastest peer, on two cores")
    axes.xaxis.set_major_formatter("{x:,g}×")
    axes.margins(y=0.01)
    axes.set_xlim(left=min_ratio)
    axes.invert_yaxis()


def plot_query_curves(budgets: Sequence[int], curves: dict[str, QueryCurve], path: Path) -> None:
    figure = Figure(figsize=(6.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for method, curve in curves.items():
        mean = np.array(curve["mean"])
        standard_error = np.array(curve["error"])
        axes.plot(budgets, mean, marker=".", label=method)
        axes.fill_between(budgets, mean - standard_error, mean + standard_error, alpha=0.15)
    axes.set(xlabel="Questions", ylabel="NMI on the other half", ylim=(0, None))
    axes.legend(loc="center right", frameon=False)
    _hide_spines(axes)
    _save_figure(figure, path)


def plot_learning_curves(
    panels: dict[str, Curves],
    path: Path,
    percent_panel_indices: Sequence[int] = (),
    min_accuracy: float | None = None,
) -> None:
    """Plot two panels per row. In `percent_panel_indices`, the sizes are percentages."""
    n_rows = len(panels) // 2
    figure = Figure(figsize=(9, 3.4 * n_rows), layout="constrained")
    for index, (title, curves) in enumerate(panels.items()):
        axes = curves.plot(axes=figure.add_subplot(n_rows, 2, index + 1))
        axes.set(title=title, ylim=(min_accuracy, None))
        if index in percent_panel_indices:
            axes.set_xlabel("Training rows (%)")
    _save_figure(figure, path)


def plot_accuracy_gains(
    panels: dict[str, dict[str, AccuracyCurves]], label_counts: Sequence[int], path: Path
) -> None:
    """Plot each method's accuracy minus its baseline's, in percentage points."""
    figure = Figure(figsize=(4 + 3.2 * len(panels), 3.6), layout="constrained")
    for position, (title, methods) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), position)
        axes.axhline(0, color="black", linewidth=0.8)
        for name, curves in methods.items():
            gains = 100 * (np.array(curves.method) - curves.baseline)
            axes.plot(label_counts, gains, marker=".", label=name)
        axes.set(title=title, xscale="log", xlabel="Labels", ylabel="Points above its own baseline")
        axes.set_xticks(label_counts, list(map(str, label_counts)))
        _hide_spines(axes)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    _save_figure(figure, path)


def plot_accuracies(
    curves: dict[str, list[float]], label_counts: Sequence[int], path: Path, title: str = ""
) -> None:
    figure = Figure(figsize=(6.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, accuracies in curves.items():
        axes.plot(label_counts, accuracies, marker=".", label=name)
    axes.set(xscale="log", xlabel="Labels", ylabel="Accuracy (%)", title=title)
    axes.set_xticks(label_counts, [f"{count:,}" for count in label_counts])
    axes.legend(loc="lower right", frameon=False)
    _hide_spines(axes)
    _save_figure(figure, path)


def _hide_spines(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)


def _save_figure(figure: Figure, path: Path) -> None:
    # A fixed hash salt and no date make the SVG file reproducible.
    with mpl.rc_context({"svg.hashsalt": "clfast", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
