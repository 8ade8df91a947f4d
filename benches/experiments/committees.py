"""Label savings of query-by-committee active learning (Melville and Mooney, 2004)."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean

from benches import charts, datasets
from benches.markdown import DOCS_DIRECTORY, format_table
from clfast.ensemble import DecorateClassifier
from clfast.evaluation import Active, Curves, Utilization, data_utilization, learning_curves

BASELINE = "DECORATE, random rows"
STRATEGIES = {
    "ActiveDECORATE": "decorate",
    "QueryByBagging": "bagging",
    "QueryByBoosting": "boosting",
}
#: Cross-validation on a larger dataset has one repeat instead of two.
MAX_SAMPLES_FOR_TWO_REPEATS = 1000
#: From Mooney's talk "Maximizing the Utility of Small Training Sets in Machine Learning".
PUBLISHED_SAVINGS = {"soybean": 0.6, "vowel": 0.5}


def _compute_curves(dataset_name: str, cache_directory: Path) -> Curves:
    print(f"committees: {dataset_name}", file=sys.stderr)
    X, y = datasets.load_uci(dataset_name)
    pool_size = len(y) * 9 // 10
    batch_size = max(round(0.02 * pool_size), 2)
    cross_validate = partial(
        learning_curves,
        sizes=[*range(batch_size, pool_size, batch_size), 1.0],
        n_repeats=1 if len(y) > MAX_SAMPLES_FOR_TWO_REPEATS else 2,
        cache=cache_directory,
    )
    passive_curves = cross_validate({BASELINE: DecorateClassifier()}, X, y)
    # The plotted datasets need complete curves; the remaining ones stop at the target accuracy.
    stop_at = None
    if dataset_name not in PUBLISHED_SAVINGS:
        stop_at = data_utilization(passive_curves, BASELINE, BASELINE).target
    methods = {name: Active(None, strategy, batch_size) for name, strategy in STRATEGIES.items()}
    active_curves = cross_validate(methods, X, y, stop_at=stop_at)
    return replace(passive_curves, scores=passive_curves.scores | active_curves.scores)


def _compute_label_ratio(curves: Curves, utilization: Utilization) -> float:
    """Use the pool size as the label count of a method that never reaches the target accuracy."""
    return (utilization.labels or curves.sizes[-1]) / utilization.baseline_labels


def _format_savings(utilization: Utilization) -> str:
    return "none" if utilization.saved is None else f"{utilization.saved:.0%}"


def _format_label_count(utilization: Utilization) -> str:
    if utilization.labels is None:
        return "never"
    return f"{utilization.labels:.0f} ({utilization.ratio:.2f})"


def report_committees(cache_directory: Path) -> Iterator[str]:
    dataset_names = datasets.DECORATE_DATASETS
    curves = {name: _compute_curves(name, cache_directory) for name in [*dataset_names, "vowel"]}
    utilizations = {
        name: [data_utilization(curves[name], method, BASELINE) for method in STRATEGIES]
        for name in curves
    }
    panels = {name: curves[name] for name in PUBLISHED_SAVINGS}
    charts.plot_learning_curves(panels, DOCS_DIRECTORY / "committees.svg", min_accuracy=60)
    yield "![Accuracy against the number of labels, on soybean and vowel](committees.svg)"

    yield "The labels saved:"
    rows = [
        [name, f"{savings:.0%}", *map(_format_savings, utilizations[name])]
        for name, savings in PUBLISHED_SAVINGS.items()
    ]
    yield format_table(["Set", "ActiveDECORATE, published", *STRATEGIES], rows)

    yield "The labels needed, and their ratio to those that random choice needs:"
    rows = [
        [
            name,
            f"{100 - 100 * utilizations[name][0].target:.1f}",
            f"{utilizations[name][0].baseline_labels:.0f}",
            *map(_format_label_count, utilizations[name]),
        ]
        for name in dataset_names
    ]
    mean_ratios = [
        mean(_compute_label_ratio(curves[name], utilizations[name][i]) for name in dataset_names)
        for i in range(len(STRATEGIES))
    ]
    rows.append(["**Mean ratio**", "", "1", *(f"**{ratio:.2f}**" for ratio in mean_ratios)])
    yield format_table(["Set", "Target error (%)", "Random", *STRATEGIES], rows)
