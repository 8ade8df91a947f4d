"""Run the libraries of a workload alternately, with a new process for each run."""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from benches.metrics import round_significant
from benches.worker import RunResult
from benches.workload import N_THREADS
from benches.workloads import WORKLOADS
from clfast import _core

#: Environment variables that restrict the baseline libraries to AVX2.
_AVX2_VARIABLES = {
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "FAISS_OPT_LEVEL": "avx2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


class RunSummary(RunResult):
    """One library's minimum or mean time, maximum memory and mean quality over all repeats."""

    #: The standard error of `quality`.
    quality_error: float


def build_environment() -> dict[str, str]:
    """Return an environment that sets the same thread count and SIMD level for every library.

    `OPENBLAS_*` variables are not inherited, since they could select a slower BLAS kernel.
    """
    variables = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    if _core.simd_level() == "avx512":
        # The OpenBLAS in faiss does not detect newer processors, and would be three times slower.
        variables["OPENBLAS_CORETYPE"] = "SkylakeX"
    elif os.environ.get("CLFAST_SIMD") == "avx2":
        variables |= _AVX2_VARIABLES
    return variables | dict.fromkeys(["CLFAST_NUM_THREADS", "OMP_NUM_THREADS"], str(N_THREADS))


def run_module(module_name: str, *arguments: object) -> Any:
    """Run a module in a subprocess and parse its output as JSON."""
    command = [sys.executable, "-m", module_name, *map(str, arguments)]
    return json.loads(subprocess.check_output(command, env=build_environment()))


def measure_workload(name: str, directory: Path) -> dict[str, RunSummary]:
    """Return a summary for each library."""
    workload = WORKLOADS[name]
    runs: dict[str, list[RunResult]] = {library: [] for library in workload.job_factories}
    for seed in range(workload.n_repeats):
        for library, results in runs.items():
            results.append(run_worker(name, library, seed, directory))
            print(f"{name}, {library}: {results[-1]['seconds']:.4f} s", file=sys.stderr)
    return {
        library: _summarize_runs(results, workload.use_mean_time)
        for library, results in runs.items()
    }


def run_worker(
    name: str, library: str, seed: int, directory: Path, sample_stride: int = 1
) -> RunResult:
    command = [sys.executable, "-m", "benches.worker", name, library, str(seed), str(directory)]
    environment = build_environment() | {"CLFAST_BENCH_STRIDE": str(sample_stride)}
    # A baseline whose dependencies conflict with clfast's is installed in a separate directory.
    install_directory = Path(sys.prefix, "peers", library)
    if install_directory.is_dir():
        environment["PYTHONPATH"] = str(install_directory)
    process = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
    if process.returncode:
        sys.exit(
            f"workload {name!r} failed for library {library!r} with exit code {process.returncode}"
        )
    return json.loads(process.stdout.splitlines()[-1])


def _summarize_runs(results: list[RunResult], use_mean_time: bool) -> RunSummary:
    durations = [result["seconds"] for result in results]
    qualities = [result["quality"] for result in results]
    summary = RunSummary(
        seconds=round_significant(mean(durations) if use_mean_time else min(durations), 4),
        megabytes=round(max(result["megabytes"] for result in results), 1),
        quality=round_significant(mean(qualities), 10),
        quality_error=round_significant(stdev(qualities) / len(qualities) ** 0.5, 2),
        blas=results[0]["blas"],
    )
    if "fixed_order_quality" in results[0]:
        fixed_order_quality = mean(result["fixed_order_quality"] for result in results)
        summary["fixed_order_quality"] = round(fixed_order_quality, 6)
    return summary
