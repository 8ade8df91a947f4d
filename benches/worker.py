"""Time one library on one workload in a separate process, and print the result as JSON."""

import ctypes
import gc
import json
import re
import sys
import time
from pathlib import Path
from typing import NotRequired, TypedDict

import threadpoolctl

from benches.datasets import MissingDataError
from benches.workloads import WORKLOADS

_STATUS_PATH = Path("/proc/self/status")


class RunResult(TypedDict):
    seconds: float
    megabytes: float
    quality: float
    fixed_order_quality: NotRequired[float]
    #: The architectures of the loaded BLAS kernels.
    blas: list[str]


def _read_status_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", _STATUS_PATH.read_text())[0]) * 1024 / 1e6


def _reset_peak_memory() -> None:
    # Without `malloc_trim`, the job would reuse pages freed after loading and appear to need fewer.
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    Path("/proc/self/clear_refs").write_text("5")


def main(workload_name: str, library: str, seed: str, directory: str) -> None:
    job = WORKLOADS[workload_name].job_factories[library](int(seed), Path(directory))
    gc.collect()
    has_procfs = _STATUS_PATH.exists()
    if has_procfs:
        _reset_peak_memory()
    initial_megabytes = _read_status_megabytes("VmRSS") if has_procfs else 0.0
    start_time = time.perf_counter()
    output = job.run()
    seconds = time.perf_counter() - start_time
    peak_megabytes = _read_status_megabytes("VmHWM") if has_procfs else float("nan")
    extra_megabytes = peak_megabytes - initial_megabytes
    architectures = {pool.get("architecture") for pool in threadpoolctl.threadpool_info()} - {None}
    result = RunResult(
        seconds=seconds / job.count_units(output),
        megabytes=job.get_peak_megabytes(output) if job.get_peak_megabytes else extra_megabytes,
        quality=job.evaluate(output),
        blas=sorted(architectures),
    )
    if job.evaluate_fixed_order:
        result["fixed_order_quality"] = job.evaluate_fixed_order()
    print(json.dumps(result))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except MissingDataError as error:
        sys.exit(str(error))
