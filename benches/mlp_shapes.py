"""`MLPClassifier` against scikit-learn's, over a grid of batch sizes and architectures."""

import json
import sys
import warnings
from itertools import product
from pathlib import Path
from typing import NamedTuple

from benches import datasets
from benches.libraries import import_estimator
from benches.metrics import measure_fit_seconds, round_significant
from benches.runner import run_module


class Architecture(NamedTuple):
    hidden_size: int
    n_hidden_layers: int
    dtype: str


BATCH_SIZES = 1, 4, 16, 64, 256, 1024
ARCHITECTURES = [
    Architecture(*values) for values in product((16, 64, 256, 1024), (1, 2), ("float32", "float64"))
]
LIBRARIES = "clfast", "scikit-learn"
N_STEPS = 40
N_REPEATS = 3


def _time_batch_sizes(library: str, architecture: Architecture) -> list[float]:
    images, y = datasets.load_fashion()
    estimator_class = import_estimator(library, "neural_network.MLPClassifier")
    X = images[: N_STEPS * max(BATCH_SIZES)].astype(architecture.dtype)
    hidden_layer_sizes = (architecture.hidden_size,) * architecture.n_hidden_layers
    warnings.simplefilter("ignore")
    return [
        measure_fit_seconds(
            estimator_class(hidden_layer_sizes, batch_size=batch_size, max_iter=1),
            X[: N_STEPS * batch_size],
            y[: N_STEPS * batch_size],
        )
        for batch_size in BATCH_SIZES
    ]


def measure_architectures(directory: Path) -> dict[str, dict[str, list[float]]]:
    """Return the minimum seconds of each of `LIBRARIES`, by architecture and batch size."""
    results = {}
    for index, (hidden_size, n_hidden_layers, dtype) in enumerate(ARCHITECTURES):
        repeats = [
            {library: run_module("benches.mlp_shapes", library, index) for library in LIBRARIES}
            for _ in range(N_REPEATS)
        ]
        name = f"784-{f'{hidden_size}-' * n_hidden_layers}10, {dtype}"
        results[name] = {
            f"{batch_size:,}": [
                round_significant(min(repeat[library][size_index] for repeat in repeats), 3)
                for library in LIBRARIES
            ]
            for size_index, batch_size in enumerate(BATCH_SIZES)
        }
        print(name, results[name], file=sys.stderr)
    return results


if __name__ == "__main__":
    print(json.dumps(_time_batch_sizes(sys.argv[1], ARCHITECTURES[int(sys.argv[2])])))
