"""The roofline model: peak hardware throughput, and the cost of a naive algorithm per workload."""

import subprocess
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from benches.workload import N_THREADS


class Cost(NamedTuple):
    #: The multiply-adds in all matrix products.
    n_multiply_adds: float
    #: The bytes read in all passes.
    n_bytes: float


class PeakThroughput(TypedDict):
    #: GFLOP/s on float32 values in registers.
    gigaflops: float
    #: GB/s read from memory.
    gigabytes: float


_N_PIXELS = 60_000 * 784
_TFIDF_NNZ = 1_787_565
_N_TOKENS = 400 * 32 * 50
_N_FIRST_LAYER_WEIGHTS = 784 * 256
_N_UPPER_LAYER_WEIGHTS = 256 * 128 + 128 * 10
NAIVE_COSTS = {
    "text-word": Cost(0, 22e6),
    "text-bigram": Cost(0, 22e6),
    "text-char": Cost(0, 22e6),
    "text-predict": Cost(0, 14e6),
    "sgd-sparse": Cost(10 * _TFIDF_NNZ * 20, 10 * _TFIDF_NNZ * 8),
    "sgd-dense": Cost(5 * _N_PIXELS * 10, 5 * _N_PIXELS * 4),
    "sgd-binary": Cost(10 * _TFIDF_NNZ, 10 * _TFIDF_NNZ * 8),
    # Each layer has three matrix products, but the first layer needs no input gradient.
    "mlp": Cost(
        3 * 60_000 * (2 * _N_FIRST_LAYER_WEIGHTS + 3 * _N_UPPER_LAYER_WEIGHTS), 3 * _N_PIXELS * 4
    ),
    "mlp-sparse": Cost(2 * _TFIDF_NNZ * 256, 3 * 130_107 * 256 * 4),
    "lstm": Cost(3 * _N_TOKENS * (64 + 128) * 4 * 128, 0),
    "cnn": Cost(_N_TOKENS * (3 + 4 + 5) * 64 * 100, 0),
    "kmeans-wide": Cost(20 * _N_PIXELS * 100, 20 * _N_PIXELS * 4),
    "kmeans-tall": Cost(20 * 32e6 * 256, 20 * 32e6 * 4),
    "kmeans-sparse": Cost(20 * _TFIDF_NNZ * 20, 20 * _TFIDF_NNZ * 8),
    "pca-dense": Cost(_N_PIXELS * 784 / 2, _N_PIXELS * 4),
    "hmrf-small": Cost(2 * 5000 * 50 * 10, 5000 * 50 * 8),
    "hmrf-tall": Cost(20 * 32e6 * 256, 20 * 32e6 * 4),
    "knn": Cost(10_000 * _N_PIXELS, _N_PIXELS * 4),
    "svc": Cost(10_000**2 / 2 * 784, 10_000 * 784 * 4),
}


def measure_peak_throughput(directory: Path) -> PeakThroughput:
    command = f"cargo run --quiet --release --package clfast-core --example peak {N_THREADS}"
    gigaflops = float(subprocess.check_output(command.split(), cwd=Path(__file__).parent))
    chunks = np.ones((N_THREADS, 2**27), np.int32)
    with ThreadPoolExecutor(N_THREADS) as pool:
        seconds = min(timeit.repeat(lambda: list(pool.map(np.max, chunks)), number=1, repeat=10))
    return PeakThroughput(gigaflops=gigaflops, gigabytes=round(chunks.nbytes / seconds / 1e9, 1))


def compute_roofline_seconds(workload_name: str, peak: PeakThroughput) -> float:
    """Return the time that the naive algorithm would take at peak throughput."""
    cost = NAIVE_COSTS[workload_name]
    return max(2 * cost.n_multiply_adds / peak["gigaflops"], cost.n_bytes / peak["gigabytes"]) / 1e9
