"""k-means workloads."""

from functools import partial
from pathlib import Path

import numpy as np

from benches import datasets
from benches.datasets import FeatureLoader, Features
from benches.libraries import create_estimator
from benches.workload import N_THREADS, SINGLE_THREAD, Job, Workload, bind_libraries
from clfast._utils.typing import Float32Array, FloatArray

N_ITERATIONS = 20
_INERTIA_CHUNK_SIZE = 10_000


def sample_initial_centers(X: Features, n_clusters: int) -> FloatArray:
    centers = X[np.random.default_rng(0).choice(X.shape[0], n_clusters, replace=False)]
    return centers if isinstance(centers, np.ndarray) else centers.toarray()


def compute_inertia(X: Features, centers: FloatArray) -> float:
    """Compute the inertia in float64 from the nearest centers, ignoring the library's labels."""
    centers = centers.astype(np.float64)
    inertia = 0.0
    for start in range(0, X.shape[0], _INERTIA_CHUNK_SIZE):
        chunk = X[start : start + _INERTIA_CHUNK_SIZE].astype(np.float64)
        inertia += ((centers**2).sum(axis=1) - 2 * (chunk @ centers.T)).min(axis=1).sum()
        inertia += ((chunk if isinstance(chunk, np.ndarray) else chunk.data) ** 2).sum()
    return inertia


def load_tall_blobs(directory: Path) -> Float32Array:
    return datasets.make_blobs(1_000_000, 32, 256)[0]


def prepare_faiss(load_features: FeatureLoader, n_clusters: int, seed: int, directory: Path) -> Job:
    import faiss

    X = load_features(directory)
    n_samples, n_features = X.shape
    faiss.omp_set_num_threads(N_THREADS)
    model = faiss.Kmeans(
        n_features, n_clusters, niter=N_ITERATIONS, max_points_per_centroid=n_samples
    )
    fit = partial(model.train, X, init_centroids=sample_initial_centers(X, n_clusters))
    return Job(fit, lambda _: compute_inertia(X, model.centroids))


def _prepare_kmeans(
    load_features: FeatureLoader,
    n_clusters: int,
    library: str,
    seed: int,
    directory: Path,
    *,
    fixed_init: bool,
    **params: object,
) -> Job:
    X = load_features(directory)
    model = create_estimator(library, "cluster.KMeans", n_clusters, random_state=seed, **params)
    if fixed_init:
        init = sample_initial_centers(X, n_clusters)
        model.set_params(init=init, n_init=1, max_iter=N_ITERATIONS, tol=0)
    return Job(partial(model.fit, X), lambda model: compute_inertia(X, model.cluster_centers_))


def _build_fixed_init_workload(
    dataset_name: str,
    load_features: FeatureLoader,
    *,
    n_clusters: int,
    target_speedup: float,
    goal_speedup: float,
    is_sparse: bool = False,
) -> Workload:
    prepare_job = partial(_prepare_kmeans, load_features, n_clusters, fixed_init=True)
    baselines = bind_libraries(prepare_job, "scikit-learn", "intelex")
    if not is_sparse:
        baselines["scikit-learn, Elkan"] = partial(prepare_job, "scikit-learn", algorithm="elkan")
        baselines["faiss"] = partial(prepare_faiss, load_features, n_clusters)
    return Workload(
        f"{dataset_name}, k={n_clusters}, {N_ITERATIONS} iterations",
        target_speedup=target_speedup,
        goal_speedup=goal_speedup,
        metric="inertia",
        clfast=partial(prepare_job, "clfast"),
        baselines=baselines,
        variants=bind_libraries(prepare_job, SINGLE_THREAD),
        n_repeats=3,
    )


_prepare_default = partial(_prepare_kmeans, datasets.load_fashion_features, 100, fixed_init=False)
WORKLOADS = {
    "kmeans-wide": _build_fixed_init_workload(
        "fashion", datasets.load_fashion_features, n_clusters=100, target_speedup=3, goal_speedup=6
    ),
    "kmeans-tall": _build_fixed_init_workload(
        "blobs", load_tall_blobs, n_clusters=256, target_speedup=3, goal_speedup=6
    ),
    "kmeans-sparse": _build_fixed_init_workload(
        "tfidf",
        datasets.load_tfidf_features,
        n_clusters=20,
        target_speedup=5,
        goal_speedup=12,
        is_sparse=True,
    ),
    "kmeans-default": Workload(
        "fashion, k=100, k-means++ to convergence",
        target_speedup=4,
        goal_speedup=10,
        metric="inertia",
        clfast=partial(_prepare_default, "clfast"),
        baselines=bind_libraries(_prepare_default, "scikit-learn", "intelex"),
        variants=bind_libraries(_prepare_default, SINGLE_THREAD),
        use_mean_time=True,
    ),
}
