"""Time and memory on a 10% subsample of each input and on the full input."""

from pathlib import Path

from benches import runner
from benches.metrics import round_significant
from benches.workloads import WORKLOADS

N_REPEATS = 2


def measure_scaling(directory: Path) -> dict[str, list[list[float]]]:
    """Return [seconds, megabytes] at both sizes for each workload that has a `goal_speedup`."""
    subsample_directory = directory / "subsample"
    subsample_directory.mkdir(exist_ok=True)
    return {
        name: [
            _measure_min_cost(name, subsample_directory, sample_stride=10),
            _measure_min_cost(name, directory, sample_stride=1),
        ]
        for name, workload in WORKLOADS.items()
        # A 10% subsample of the smallest dataset of "decorate" would have five samples.
        if workload.goal_speedup and name != "decorate"
    }


def _measure_min_cost(name: str, directory: Path, sample_stride: int) -> list[float]:
    results = [
        runner.run_worker(name, "clfast", 0, directory, sample_stride) for _ in range(N_REPEATS)
    ]
    return [
        round_significant(min(result["seconds"] for result in results), 3),
        round_significant(min(result["megabytes"] for result in results), 3),
    ]
