"""Generate the tables and charts of docs/performance.md from benchmark results."""

from collections import defaultdict
from typing import Any, TypedDict

from benches import charts
from benches.charts import Speedup
from benches.markdown import DOCS_DIRECTORY, format_table, replace_section
from benches.queries import QUERY_BUDGETS, QueryCurve
from benches.roofline import NAIVE_COSTS, PeakThroughput, compute_roofline_seconds
from benches.runner import RunSummary
from benches.shape_sweep import ShapeResult
from benches.workload import SINGLE_THREAD
from benches.workloads import WORKLOADS

#: A smaller standard error is rounding noise, and is not printed.
_MIN_QUALITY_ERROR = 1e-9


class BenchmarkResult(TypedDict):
    setup: str
    #: The return value of the benchmark's function in `BENCHMARKS`.
    metrics: Any


type Results = dict[str, BenchmarkResult]
#: Summaries by workload name and then by library name.
type WorkloadSummaries = dict[str, dict[str, RunSummary]]


def write_report(results: Results) -> None:
    replace_section(DOCS_DIRECTORY / "performance.md", "make bench", format_report(results))
    speedups = _compute_speedups(_select_workloads(results))
    charts.plot_speedups(speedups, DOCS_DIRECTORY / "performance.svg")
    charts.plot_speedup_summary(speedups, DOCS_DIRECTORY / "speed.svg")
    if "active-queries" in results:
        curves = results["active-queries"]["metrics"]
        charts.plot_query_curves(QUERY_BUDGETS, curves, DOCS_DIRECTORY / "queries.svg")


def format_report(results: Results) -> str:
    metrics = {name: result["metrics"] for name, result in results.items()}
    peak = metrics.get("peak")
    blocks = []
    if workloads := _select_workloads(results):
        blocks += [
            "## Speed",
            _format_speedups(workloads, peak),
            _format_slower_workloads(workloads),
            _format_run_summaries(workloads),
        ]
    if peak:
        blocks.append(
            f"The machine's peaks are {peak['gigaflops']:.0f} GFLOP/s in float32, and "
            f"{peak['gigabytes']:.0f} GB/s from memory."
        )
    if "start-up" in metrics:
        seconds = metrics["start-up"]
        blocks.append(
            f'`clfast --help` takes {seconds["clfast"] * 1000:.0f} ms, and `python -c "import '
            f"numpy\"` {seconds['numpy'] * 1000:.0f} ms. The target is at most twice NumPy's time."
        )
    if "scaling" in metrics:
        blocks += ["## Growth", _format_scaling(metrics["scaling"])]
    if "small-calls" in metrics:
        blocks += ["## One row at a time", _format_latencies(metrics["small-calls"])]
    if "streams" in metrics:
        blocks += ["## Learning from a stream", _format_streaming(metrics["streams"])]
    if "active-queries" in metrics:
        chart = "![NMI against the number of questions](queries.svg)"
        blocks += ["## Active queries", chart, _format_query_curves(metrics["active-queries"])]
    if "shapes" in metrics:
        blocks += ["## Many shapes", _format_shapes(metrics["shapes"])]
    if "mlp-shapes" in metrics:
        blocks += ["## Many networks", _format_architectures(metrics["mlp-shapes"])]
    names_by_setup = defaultdict(list)
    for name, result in results.items():
        names_by_setup[result["setup"]].append(name)
    for setup, names in names_by_setup.items():
        suffix = f": {', '.join(names)}" if len(names_by_setup) > 1 else ""
        blocks.append(f"Measured on {setup}{suffix}.")
    return "\n\n".join(blocks)


def _select_workloads(results: Results) -> WorkloadSummaries:
    return {name: result["metrics"] for name, result in results.items() if name in WORKLOADS}


def _compute_speedups(workloads: WorkloadSummaries) -> dict[str, Speedup]:
    speedups = {}
    for name, summaries in workloads.items():
        seconds = {library: summary["seconds"] for library, summary in summaries.items()}
        fastest_baseline = min(WORKLOADS[name].baselines, key=seconds.__getitem__)
        speedups[name] = Speedup(fastest_baseline, seconds[fastest_baseline] / seconds["clfast"])
    return speedups


def _format_speedups(workloads: WorkloadSummaries, peak: PeakThroughput | None) -> str:
    rows = []
    for name, speedup in _compute_speedups(workloads).items():
        workload = WORKLOADS[name]
        seconds = workloads[name]["clfast"]["seconds"]
        single_thread = workloads[name].get(SINGLE_THREAD)
        min_seconds = compute_roofline_seconds(name, peak) if peak and name in NAIVE_COSTS else 0
        rows.append(
            [
                name,
                workload.description,
                speedup.baseline,
                f"**{speedup.ratio:.1f}×**",
                f"{workload.target_speedup:g}×",
                f"{workload.goal_speedup:g}×" if workload.goal_speedup else "",
                f"{single_thread['seconds'] / seconds:.2f}×" if single_thread else "",
                f"{min_seconds / seconds:.0%}" if min_seconds else "",
            ]
        )
    header = ["Name", "Work", "Fastest peer", "Speed-up", "Target", "Goal", "Two threads over one"]
    return format_table([*header, "Share of the limit"], rows)


def _format_slower_workloads(workloads: WorkloadSummaries) -> str:
    speedups = _compute_speedups(workloads)
    names = [f"`{name}`" for name, speedup in speedups.items() if speedup.ratio < 1]
    return f"A peer is faster on {', '.join(names) or 'none of these'}."


def _format_run_summaries(workloads: WorkloadSummaries) -> str:
    rows = [
        [
            name,
            library,
            f"{summary['seconds']:.3g}",
            f"{summary['megabytes']:.0f}",
            _format_quality(WORKLOADS[name].metric, summary),
        ]
        for name, summaries in workloads.items()
        for library, summary in summaries.items()
    ]
    return format_table(["Name", "Library", "Seconds", "Extra MB", "Quality"], rows)


def _format_quality(metric: str, summary: RunSummary) -> str:
    if metric == "error":
        return f"{metric} {summary['quality']:.0e}"
    if metric in ("inertia", "minimum"):
        return f"{metric} {summary['quality']:.7g}"
    text = f"{metric} {summary['quality']:.4f}"
    if summary["quality_error"] > _MIN_QUALITY_ERROR:
        text += f" ± {summary['quality_error']:.4f}"
    if "fixed_order_quality" in summary:
        text += f"; {summary['fixed_order_quality']:.4f} in one order"
    return text


def _format_scaling(costs_by_workload: dict[str, list[list[float]]]) -> str:
    rows = []
    for name, costs in costs_by_workload.items():
        subsample_seconds, full_seconds = (seconds for seconds, _ in costs)
        columns = [f"{seconds:.3g} s, {megabytes:.0f} MB" for seconds, megabytes in costs]
        rows.append([name, *columns, f"{full_seconds / subsample_seconds:.1f}×"])
    return format_table(["Name", "A tenth", "All", "Growth in time"], rows)


def _format_shapes(results: list[ShapeResult]) -> str:
    rows = []
    for result in results:
        *sizes, n_bits = result["shape"]
        speedups = [
            f"{sklearn_seconds / clfast_seconds:.2f}× ({clfast_seconds:.2g} s)"
            for clfast_seconds, sklearn_seconds in (result["KMeans"], result["PCA"])
        ]
        shortfall = f"{result['variance_shortfall']:.2%}"
        rows.append([*(f"{size:,}" for size in sizes), f"float{n_bits}", *speedups, shortfall])
    header = ["Rows", "Columns", "k", "Type", "KMeans", "PCA", "scikit-learn's shortfall"]
    return format_table(header, rows)


def _format_latencies(seconds_by_call: dict[str, list[float]]) -> str:
    rows = [
        [
            name,
            f"{clfast_seconds * 1e6:.1f}",
            f"{sklearn_seconds * 1e6:.0f}",
            f"**{sklearn_seconds / clfast_seconds:.1f}×**",
        ]
        for name, (clfast_seconds, sklearn_seconds) in seconds_by_call.items()
    ]
    return format_table(["Call", "clfast, µs", "scikit-learn, µs", "Speed-up"], rows)


def _format_streaming(costs_by_command: dict[str, list[list[float]]]) -> str:
    rows = [
        [name, *(f"{seconds:.0f} s, {megabytes:.0f} MB" for seconds, megabytes in costs)]
        for name, costs in costs_by_command.items()
    ]
    return format_table(["With `--stream`", "100 MB", "1 GB"], rows)


def _format_architectures(results: dict[str, dict[str, list[float]]]) -> str:
    rows = []
    for name, seconds_by_batch_size in results.items():
        speedups = [
            f"{sklearn_seconds / clfast_seconds:.1f}×"
            for clfast_seconds, sklearn_seconds in seconds_by_batch_size.values()
        ]
        rows.append([name, *speedups])
    batch_sizes = next(iter(results.values()))
    return format_table(["Network", *(f"Batch {size}" for size in batch_sizes)], rows)


def _format_query_curves(curves: dict[str, QueryCurve]) -> str:
    rows = [[method, *(f"{nmi:.3f}" for nmi in curve["mean"])] for method, curve in curves.items()]
    return format_table(["Questions", *(f"{budget:,}" for budget in QUERY_BUDGETS)], rows)
