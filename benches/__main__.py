"""Run the named benchmarks (default: all) and update their results in docs/performance.md."""

import argparse
import json
import platform
import re
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

from benches import (
    batch,
    latency,
    mlp_shapes,
    queries,
    report,
    roofline,
    runner,
    scaling,
    shape_sweep,
    startup,
)
from benches.command_line import select_names
from benches.datasets import MissingDataError
from benches.workload import N_THREADS
from benches.workloads import WORKLOADS
from clfast import _core, _runtime  # noqa: F401 (`_runtime` applies CLFAST_SIMD)

#: Each function takes a temporary directory and returns JSON-serializable metrics.
BENCHMARKS: dict[str, Callable[[Path], object]] = {
    **{name: partial(runner.measure_workload, name) for name in WORKLOADS},
    "active-queries": queries.measure_query_curves,
    "streams": batch.measure_streaming,
    "shapes": shape_sweep.measure_shapes,
    "mlp-shapes": mlp_shapes.measure_architectures,
    "scaling": scaling.measure_scaling,
    "small-calls": latency.measure_latency,
    "peak": roofline.measure_peak_throughput,
    "start-up": startup.measure_startup,
}
RESULTS_PATH = Path(__file__).with_name("results.json")
_BASELINE_DISTRIBUTIONS = (
    "scikit-learn",
    "scikit-learn-intelex",
    "faiss-cpu",
    "fasttext",
    "jax",
    "torch",
    "python-crfsuite",
    "eflomal",
    "nltk",
    "minisom",
    "artlib",
)


def describe_setup() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    cpu_names = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    installed = {
        distribution.name.lower().replace("_", "-"): distribution.version
        for distribution in distributions()
    }
    versions = ", ".join(
        f"{name} {installed[name]}" for name in _BASELINE_DISTRIBUTIONS if name in installed
    )
    return (
        f"{cpu_names[0] if cpu_names else platform.processor()}, {N_THREADS} threads, "
        f"{_core.simd_level()}, {platform.system()}, Python {platform.python_version()}, {versions}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = select_names(parser, parser.parse_args().names, BENCHMARKS)
    results = json.loads(RESULTS_PATH.read_text()) if RESULTS_PATH.exists() else {}
    with tempfile.TemporaryDirectory() as directory:
        for name in names:
            results[name] = {
                "setup": describe_setup(),
                "metrics": BENCHMARKS[name](Path(directory)),
            }
            results = {name: results[name] for name in BENCHMARKS if name in results}
            RESULTS_PATH.write_text(json.dumps(results, indent=1) + "\n")
            report.write_report(results)
    print(report.format_report({name: results[name] for name in names}))


if __name__ == "__main__":
    try:
        main()
    except MissingDataError as error:
        sys.exit(str(error))
