"""PCA and truncated SVD workloads."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse.linalg import svds

from benches import datasets
from benches.datasets import FeatureLoader, Features
from benches.libraries import Model, create_estimator
from benches.workload import SINGLE_THREAD, Job, Workload, bind_libraries
from clfast._utils.typing import FloatArray


def _compute_reference_singular_values(X: Features, n_components: int) -> FloatArray:
    """Compute the largest singular values in float64. A dense `X` is centered first."""
    matrix = X.astype(np.float64)
    if isinstance(matrix, np.ndarray):
        return np.linalg.svd(matrix - matrix.mean(axis=0), compute_uv=False)[:n_components]
    return np.sort(svds(matrix, n_components, return_singular_vectors=False))[::-1]


def _prepare_decomposition(
    class_name: str,
    load_features: FeatureLoader,
    n_components: int,
    library: str,
    seed: int,
    directory: Path,
    **params: object,
) -> Job:
    X = load_features(directory)

    def compute_max_relative_error(model: Model) -> float:
        cache_path = directory / f"{class_name}.npy"
        if not cache_path.exists():
            np.save(cache_path, _compute_reference_singular_values(X, n_components))
        return float(abs(model.singular_values_ / np.load(cache_path) - 1).max())

    model = create_estimator(
        library, f"decomposition.{class_name}", n_components, random_state=seed, **params
    )
    return Job(partial(model.fit, X), compute_max_relative_error)


_prepare_pca = partial(_prepare_decomposition, "PCA", datasets.load_fashion_features, 50)
_prepare_lsa = partial(_prepare_decomposition, "TruncatedSVD", datasets.load_tfidf_features, 100)
WORKLOADS = {
    "pca-dense": Workload(
        "fashion, 50 components",
        target_speedup=1.3,
        goal_speedup=2,
        metric="error",
        clfast=partial(_prepare_pca, "clfast"),
        baselines=bind_libraries(_prepare_pca, "scikit-learn", "intelex"),
        variants=bind_libraries(_prepare_pca, SINGLE_THREAD),
    ),
    "svd-sparse": Workload(
        "tfidf, 100 components",
        target_speedup=4,
        goal_speedup=10,
        metric="error",
        clfast=partial(_prepare_lsa, "clfast"),
        baselines={
            "scikit-learn, ARPACK": partial(_prepare_lsa, "scikit-learn", algorithm="arpack")
        },
        variants={
            SINGLE_THREAD: partial(_prepare_lsa, SINGLE_THREAD),
            "scikit-learn, randomized": partial(_prepare_lsa, "scikit-learn"),
        },
        n_repeats=3,
    ),
}
