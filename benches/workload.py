"""The definition of a timed workload."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

N_THREADS = 2
#: The name of the variant that runs clfast with `n_jobs=1`.
SINGLE_THREAD = "clfast, one thread"


@dataclass(frozen=True)
class Job:
    """One library's run of a workload, with its input loaded. Only `run` is timed."""

    run: Callable[[], object]
    #: Computes the quality metric from the result of `run`.
    evaluate: Callable[[Any], float]
    #: If shuffling affects the metric, computes it with the same sample order in every library.
    evaluate_fixed_order: Callable[[], float] | None = None
    #: Returns the divisor of the time, such as an iteration count, from the result of `run`.
    count_units: Callable[[Any], int] = lambda _: 1
    #: If `run` starts a subprocess, returns its peak memory from the result of `run`.
    get_peak_megabytes: Callable[[Any], float] | None = None


#: Takes the seed, which is the index of the repeat, and a directory common to all repeats.
type JobFactory = Callable[[int, Path], Job]


@dataclass(frozen=True)
class Workload:
    description: str
    _: KW_ONLY
    #: The speed-up over the fastest baseline that a release requires.
    target_speedup: float
    #: The long-term goal, if there is one.
    goal_speedup: float | None = None
    #: The name of the quality metric that `Job.evaluate` computes.
    metric: str
    clfast: JobFactory
    baselines: dict[str, JobFactory]
    #: Configurations that are reported, but excluded from the speed-up.
    variants: dict[str, JobFactory] = field(default_factory=dict)
    n_repeats: int = 5
    #: Report the mean time instead of the minimum, because the amount of work depends on the seed.
    use_mean_time: bool = False

    @property
    def job_factories(self) -> dict[str, JobFactory]:
        return {"clfast": self.clfast, **self.baselines, **self.variants}


def bind_libraries(
    prepare_job: Callable[[str, int, Path], Job], *libraries: str
) -> dict[str, JobFactory]:
    """Map each library name to `prepare_job` with that name as its first argument."""
    return {library: partial(prepare_job, library) for library in libraries}
