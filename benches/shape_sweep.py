"""`KMeans` and `PCA` against scikit-learn's, with default parameters, over many input shapes."""

import json
import sys
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from benches.libraries import import_estimator
from benches.metrics import measure_fit_seconds, round_significant
from benches.runner import run_module
from clfast._utils.typing import FloatArray


class Shape(NamedTuple):
    n_samples: int
    n_features: int
    #: The number of clusters, and of PCA components up to `min(n_samples, n_features)`.
    k: int
    n_bits: int


class ShapeResult(TypedDict):
    shape: Shape
    #: The fraction of clfast's explained variance that scikit-learn's PCA does not explain.
    variance_shortfall: float
    #: The seconds of each of `LIBRARIES`.
    KMeans: list[float]
    PCA: list[float]


SHAPES = [
    Shape(100, 2, 2, 64),
    Shape(100, 64, 8, 32),
    Shape(100, 4096, 4, 64),
    Shape(100, 4096, 100, 32),
    Shape(300, 300, 256, 64),
    Shape(600, 600, 2, 32),
    Shape(1_000, 2, 32, 32),
    Shape(1_000, 16, 3, 64),
    Shape(1_000, 256, 16, 32),
    Shape(1_000, 1024, 512, 64),
    Shape(1_000, 4096, 32, 32),
    Shape(2_000, 2048, 1024, 32),
    Shape(3_000, 4096, 2, 64),
    Shape(10_000, 3, 8, 64),
    Shape(10_000, 32, 1024, 32),
    Shape(10_000, 100, 10, 64),
    Shape(10_000, 512, 64, 32),
    Shape(10_000, 1024, 2, 64),
    Shape(10_000, 2048, 256, 64),
    Shape(40_000, 4096, 8, 32),
    Shape(100_000, 2, 1024, 64),
    Shape(100_000, 8, 2, 32),
    Shape(100_000, 50, 20, 64),
    Shape(100_000, 128, 256, 32),
    Shape(100_000, 768, 4, 64),
    Shape(200_000, 1000, 16, 32),
    Shape(1_000_000, 2, 2, 64),
    Shape(1_000_000, 4, 64, 32),
    Shape(1_000_000, 16, 8, 64),
    Shape(1_000_000, 64, 3, 32),
    Shape(1_000_000, 200, 10, 32),
]
LIBRARIES = "clfast", "scikit-learn"
SEEDS = range(3)


def _make_blobs(shape: Shape) -> FloatArray:
    """Generate `shape.k` overlapping blobs with feature scales from 1 down to 0.1."""
    n_samples, n_features, k, n_bits = shape
    rng = np.random.default_rng(0)
    dtype = np.dtype(f"float{n_bits}")
    X = rng.standard_normal((n_samples, n_features), dtype)
    X += rng.standard_normal((k, n_features), dtype)[rng.integers(k, size=n_samples)]
    X *= np.geomspace(1, 0.1, n_features, dtype=dtype)
    return X


def _time_estimators(library: str, shape: Shape) -> dict[str, float]:
    X = _make_blobs(shape)
    kmeans_class = import_estimator(library, "cluster.KMeans")
    pca_class = import_estimator(library, "decomposition.PCA")
    kmeans_seconds = [
        measure_fit_seconds(kmeans_class(shape.k, random_state=seed), X) for seed in SEEDS
    ]
    pca_models = [pca_class(min(shape.k, *X.shape), random_state=seed) for seed in SEEDS]
    return {
        # The iteration count of k-means depends on the seed, so the mean time is reported.
        "KMeans": float(np.mean(kmeans_seconds)),
        "PCA": min(measure_fit_seconds(model, X) for model in pca_models),
        "variance": float(pca_models[0].explained_variance_.sum(dtype=np.float64)),
    }


def measure_shapes(directory: Path) -> list[ShapeResult]:
    results = []
    for index, shape in enumerate(SHAPES):
        runs = [run_module("benches.shape_sweep", library, index) for library in LIBRARIES]
        clfast_run, sklearn_run = runs
        result = ShapeResult(
            shape=shape,
            # Adding 0.0 converts -0.0 to 0.0.
            variance_shortfall=round(1 - sklearn_run["variance"] / clfast_run["variance"], 4) + 0.0,
            KMeans=[round_significant(run["KMeans"], 3) for run in runs],
            PCA=[round_significant(run["PCA"], 3) for run in runs],
        )
        print(result, file=sys.stderr)
        results.append(result)
    return results


if __name__ == "__main__":
    print(json.dumps(_time_estimators(sys.argv[1], SHAPES[int(sys.argv[2])])))
