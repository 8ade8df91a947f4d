"""A scatter plot of clustered texts."""

from pathlib import Path

import numpy as np

from clfast._utils.escape import escape_control_characters
from clfast._utils.plotting import save_figure
from clfast._utils.typing import FloatArray, IndexArray
from clfast._workflows.reporter import Reporter

#: More points would overlap.
_MAX_POINTS = 20_000
_MAX_LEGEND_ENTRIES = 20
#: The size of a cluster's numbered marker, as a fraction of the plot's width and height.
_MARKER_SIZE = np.array([0.045, 0.055])
_N_SPIRAL_STEPS = 200


def plot_clusters(
    path: Path,
    coordinates: FloatArray,
    labels: IndexArray,
    top_terms: list[list[str]],
    reporter: Reporter,
) -> None:
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 6), dpi=130, layout="constrained")
    axes = figure.subplots()
    palette = colormaps["tab10" if len(top_terms) <= 10 else "tab20"]
    colors = palette(np.arange(palette.N))
    indices = np.random.default_rng(0).permutation(len(labels))[:_MAX_POINTS]
    axes.scatter(
        coordinates[indices, 0],
        coordinates[indices, 1],
        s=float(np.clip(12_000 / len(indices), 3, 40)),
        c=colors[labels[indices] % len(colors)],
        alpha=0.7,
        linewidths=0,
    )
    clusters = np.unique(labels)
    centers = np.array([coordinates[labels == cluster].mean(axis=0) for cluster in clusters])
    positions = separate_markers(centers, _MARKER_SIZE * np.ptp(coordinates, axis=0))
    style = {"ha": "center", "va": "center", "bbox": {"boxstyle": "circle", "fc": "white"}}
    fonts = []
    for cluster, center, position in zip(clusters, centers, positions, strict=True):
        if (position != center).any():
            axes.plot(*zip(center, position, strict=True), color="black", linewidth=0.6)
        axes.text(position[0], position[1], str(cluster), style, fontsize=9)
        if cluster < _MAX_LEGEND_ENTRIES:
            terms = ", ".join(term[:20] for term in top_terms[cluster][:3])
            entry = escape_control_characters(f"{cluster}: {terms}")
            fonts.append(_find_font(entry))
            entry = entry if fonts[-1] else f"{cluster} (no font has its words)"
            axes.plot([], [], "o", color=colors[cluster % len(colors)], label=entry)
    axes.set(xticks=[], yticks=[])
    legend = figure.legend(loc="outside right upper", frameon=False)
    for text, font in zip(legend.get_texts(), fonts, strict=True):
        text.set(parse_math=False, fontfamily=["DejaVu Sans", *filter(None, [font])])
    save_figure(figure, path)
    if None in fonts:
        reporter.log(
            f"{path} omits some words; install a font for their script, such as one of Noto's"
        )


def separate_markers(centers: FloatArray, marker_size: FloatArray) -> FloatArray:
    """Move each marker along a spiral, to the first position that overlaps no earlier marker."""
    steps = np.arange(_N_SPIRAL_STEPS)
    spiral = 0.4 * np.sqrt(steps)[:, None] * np.c_[np.cos(2.4 * steps), np.sin(2.4 * steps)]
    positions = centers.copy()
    # More markers than steps do not fit on the plot.
    for index in range(1, min(len(positions), len(steps)) if marker_size.all() else 0):
        offsets = (centers[index] - positions[:index]) / marker_size
        distances = np.linalg.norm(spiral[:, None] + offsets, axis=2)
        positions[index] += marker_size * spiral[(distances.min(axis=1) >= 1).argmax()]
    return positions


def _find_font(text: str) -> str | None:
    """Return an installed font with the characters of `text` that the default font is missing."""
    from matplotlib.font_manager import findfont, fontManager, get_font

    missing = set(map(ord, text)) - get_font(findfont("DejaVu Sans")).get_charmap().keys()
    for font in sorted(fontManager.ttflist, key=lambda font: font.name != "DejaVu Sans"):
        # "Last Resort" has a placeholder glyph for every character.
        if "Last Resort" not in font.name and missing <= get_font(font.fname).get_charmap().keys():
            return font.name
    return None
