"""The start-up time of `clfast --help`, compared with importing NumPy."""

import subprocess
import sys
import time
from pathlib import Path

from benches.runner import build_environment

N_REPEATS = 20
COMMANDS = {
    "clfast": [str(Path(sys.executable).with_name("clfast")), "--help"],
    "numpy": [sys.executable, "-c", "import numpy"],
}


def measure_startup(directory: Path) -> dict[str, float]:
    durations: dict[str, list[float]] = {name: [] for name in COMMANDS}
    for _ in range(N_REPEATS):
        for name, command in COMMANDS.items():
            start_time = time.perf_counter()
            subprocess.check_output(command, cwd=directory, env=build_environment())
            durations[name].append(time.perf_counter() - start_time)
    return {name: round(min(seconds), 4) for name, seconds in durations.items()}
