"""DECORATE against C4.5, bagging and boosting on small samples (Melville and Mooney, 2003)."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benches import charts, datasets
from benches.markdown import DOCS_DIRECTORY, format_percent, format_table
from clfast.ensemble import AdaBoostM1Classifier, BaggingClassifier, DecorateClassifier
from clfast.evaluation import Curves, compare, learning_curves
from clfast.tree import C45Classifier

METHODS = {
    "C4.5": C45Classifier(),
    "Bagging": BaggingClassifier(n_estimators=15),
    "AdaBoost": AdaBoostM1Classifier(),
    "DECORATE": DecorateClassifier(),
}
TRAIN_PERCENTAGES = 2, 5, 10, 20, 50, 100
N_REPEATS = 10
#: UCI datasets that the paper did not use.
EXTRA_DATASETS = "credit-g diabetes heart-h heart-statlog sonar vehicle vowel".split()
#: Weka 3.6.14's mean accuracy on the paper's datasets for each of `METHODS`, by train percentage.
WEKA_ACCURACIES: dict[int, tuple[float, ...]] = {
    5: (64.4, 66.3, 66.6, 70.0),
    10: (71.5, 74.0, 73.9, 76.5),
    20: (77.0, 79.5, 79.9, 81.1),
    100: (85.7, 87.5, 88.2, 88.1),
}


def _compute_curves(dataset_name: str, sizes: list[float], cache_directory: Path) -> Curves:
    print(f"ensembles: {dataset_name}", file=sys.stderr)
    X, y = datasets.load_uci(dataset_name)
    return learning_curves(METHODS, X, y, sizes=sizes, n_repeats=N_REPEATS, cache=cache_directory)


def _average_curves(dataset_curves: list[Curves]) -> Curves:
    """Average each fold's score over the datasets. The sizes become `TRAIN_PERCENTAGES`."""
    scores = {
        method: np.mean([curves[method] for curves in dataset_curves], axis=0) for method in METHODS
    }
    return replace(dataset_curves[0], sizes=np.array(TRAIN_PERCENTAGES, float), scores=scores)


def _format_accuracies(curves: Curves, *, include_weka: bool = False) -> str:
    rows = []
    for index, percentage in enumerate(TRAIN_PERCENTAGES):
        means = [100 * curves.mean(method)[index] for method in METHODS]
        columns = [f"**{mean:.1f}**" if mean == max(means) else f"{mean:.1f}" for mean in means]
        if include_weka and percentage in WEKA_ACCURACIES:
            columns = [
                f"{column} ({weka_accuracy})"
                for column, weka_accuracy in zip(columns, WEKA_ACCURACIES[percentage], strict=True)
            ]
        rows.append([f"{percentage}%", *columns])
    return format_table(["Training rows", *METHODS], rows)


def report_ensembles(cache_directory: Path) -> Iterator[str]:
    fractions = [percentage / 100 for percentage in TRAIN_PERCENTAGES]
    curves = {
        name: _compute_curves(name, fractions, cache_directory)
        for name in datasets.DECORATE_DATASETS
    }
    mean_curves = _average_curves(list(curves.values()))
    extra_mean_curves = _average_curves(
        [_compute_curves(name, fractions, cache_directory) for name in EXTRA_DATASETS]
    )
    panels = {
        "Mean of the 15 sets": mean_curves,
        "labor": curves["labor"],
        "breast-w": curves["breast-w"],
        "Mean of seven other sets": extra_mean_curves,
    }
    chart_path = DOCS_DIRECTORY / "ensembles.svg"
    charts.plot_learning_curves(panels, chart_path, percent_panel_indices=[0, 3])
    yield "![Accuracy against the number of training rows](ensembles.svg)"

    yield "Mean accuracy (%) on the 15 sets, with Weka's in brackets:"
    yield _format_accuracies(mean_curves, include_weka=True)

    yield "DECORATE's significant wins, draws and losses on them:"
    rows = []
    for baseline in list(METHODS)[:-1]:
        counts_by_size = compare(curves, "DECORATE", baseline).by_size
        rows.append([baseline, *("/".join(map(str, counts)) for counts in counts_by_size)])
    header = ["Against", *(f"{percentage}%" for percentage in TRAIN_PERCENTAGES)]
    yield format_table(header, rows)

    yield "On labor, which has 51 training rows:"
    yield _format_accuracies(curves["labor"])

    yield "On breast-w, from six rows:"
    six_sample_curves = _compute_curves("breast-w", [6], cache_directory)
    row = [format_percent(six_sample_curves.mean(method)[0]) for method in METHODS]
    yield format_table(list(METHODS), [row])

    yield f"On {', '.join(EXTRA_DATASETS)}, which the paper did not use:"
    yield _format_accuracies(extra_mean_curves)
