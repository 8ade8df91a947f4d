"""Loaders of the public datasets for benchmarks and tests. See docs/performance.md for sources."""

import gzip
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from clfast._utils.typing import Float32Array, Float64Array, FloatArray, IndexArray

if TYPE_CHECKING:
    import pandas as pd
    import scipy.sparse as sp

type SparseFeatures = sp.csr_matrix[np.float32]
type Features = FloatArray | sp.csr_matrix[np.float32] | sp.csr_matrix[np.float64]

#: Takes the cache directory.
type FeatureLoader = Callable[[Path], Features]
type DatasetLoader = Callable[[Path], tuple[Features, IndexArray]]

FASHION_DIRECTORY = Path("/usr/share/datasets/fashion-mnist")
#: The loaders return every `SAMPLE_STRIDE`-th sample. The `scaling` benchmark sets it to 10.
SAMPLE_STRIDE = int(os.environ.get("CLFAST_BENCH_STRIDE", "1"))

#: The UCI datasets of the DECORATE paper.
DECORATE_DATASETS = (
    "anneal audiology autos breast-w colic credit-a glass heart-c hepatitis iris labor lymph "
    "segment soybean splice"
).split()


class MissingDataError(Exception):
    """A dataset or an external program is not installed."""


def get_data_path(relative_path: str) -> Path:
    """Return the path of an existing file in the directory `CLFAST_DATA`."""
    data_directory = os.environ.get("CLFAST_DATA")
    if not data_directory:
        raise MissingDataError("CLFAST_DATA is not set; see docs/performance.md")
    path = Path(data_directory, relative_path)
    if not path.exists():
        raise MissingDataError(f"{path} does not exist; see docs/performance.md")
    return path


def load_news(split: str, *, headers: bool = True) -> tuple[list[str], list[str]]:
    """Return the texts and labels of the "train" or "test" split of 20 Newsgroups."""
    with gzip.open(get_data_path(f"20news/{split}.jsonl.gz"), "rt", encoding="utf-8") as file:
        rows = [json.loads(line) for line in file][::SAMPLE_STRIDE]
    texts = [row["text"] if headers else row["text"].partition("\n\n")[2] for row in rows]
    return texts, [row["label"] for row in rows]


def load_uci(name: str) -> tuple[pd.DataFrame, pd.Series]:
    from clfast.io import read_arff

    X, y = read_arff(get_data_path(f"uci/{name}.arff"))
    return X, y


def load_fashion(split: str = "train") -> tuple[Float32Array, NDArray[np.uint8]]:
    """Return the "train" or "t10k" images of Fashion-MNIST, scaled to [0, 1], and their labels."""

    def read_idx(file_name: str, header_bytes: int) -> NDArray[np.uint8]:
        path = FASHION_DIRECTORY / file_name
        if not path.exists():
            path = get_data_path(f"fashion-mnist/{file_name}")
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)

    stride = SAMPLE_STRIDE if split == "train" else 1
    pixels = read_idx(f"{split}-images-idx3-ubyte.gz", 16).reshape(-1, 784)[::stride]
    labels = read_idx(f"{split}-labels-idx1-ubyte.gz", 8)[::stride]
    return pixels.astype(np.float32) / np.float32(255), labels


def load_fashion_components(n_components: int) -> Float64Array:
    """Return the training images projected onto their leading principal components."""
    from clfast.decomposition import PCA

    return PCA(n_components).fit_transform(load_fashion()[0]).astype(np.float64)


def load_news_tfidf(directory: Path, split: str = "train") -> tuple[SparseFeatures, IndexArray]:
    """Return the TF-IDF matrix of a split, cached in `directory`, and its class indices.

    The vectorizer is scikit-learn's, fitted on the training split.
    """
    import scipy.sparse as sp
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts, labels = load_news(split)
    cache_path = directory / f"tfidf-{split}.npz"
    if not cache_path.exists():
        vectorizer = TfidfVectorizer(dtype=np.float32)
        if split == "train":
            X = vectorizer.fit_transform(texts)
        else:
            X = vectorizer.fit(load_news("train")[0]).transform(texts)
        sp.save_npz(cache_path, X.sorted_indices(), compressed=False)
    return cast(SparseFeatures, sp.load_npz(cache_path)), np.unique(labels, return_inverse=True)[1]


def load_binary_news_tfidf(directory: Path) -> tuple[SparseFeatures, IndexArray]:
    """Return the training TF-IDF matrix, with label 1 for the last ten newsgroups and else 0."""
    X, y = load_news_tfidf(directory)
    return X, y // 10


def load_fashion_features(directory: Path) -> Float32Array:
    return load_fashion()[0]


def load_tfidf_features(directory: Path) -> SparseFeatures:
    return load_news_tfidf(directory)[0]


def load_classification_data(
    directory: Path, split: str, *, is_sparse: bool
) -> tuple[Features, IndexArray]:
    """Return the "train" or "test" split of the news TF-IDF matrix or of Fashion-MNIST."""
    if is_sparse:
        return load_news_tfidf(directory, split)
    return load_fashion("train" if split == "train" else "t10k")


def make_blobs(n_samples: int, n_features: int, n_centers: int) -> tuple[Float32Array, IndexArray]:
    """Return standard normal centers plus standard normal noise, and each sample's center index."""
    rng = np.random.default_rng(0)
    n_samples //= SAMPLE_STRIDE
    y = rng.integers(n_centers, size=n_samples)
    X = rng.standard_normal((n_samples, n_features), np.float32)
    X += rng.standard_normal((n_centers, n_features), np.float32)[y]
    return X, y


def sample_stratified_labels[Label: (str, int)](
    labels: Sequence[Label], n_labelled: int, seed: int
) -> list[Label | None]:
    """Retain a stratified random sample of `n_labelled` labels; set the remainder to None."""
    rng = np.random.default_rng(seed)
    _, class_indices, class_counts = np.unique(labels, return_inverse=True, return_counts=True)
    # Round the quotas by the largest remainder method.
    exact_quotas = class_counts * n_labelled / len(labels)
    quotas = exact_quotas.astype(int)
    quotas[np.argsort(quotas - exact_quotas, kind="stable")[: n_labelled - quotas.sum()]] += 1
    selected_indices = {
        int(index)
        for class_index, quota in enumerate(quotas)
        for index in rng.choice(np.flatnonzero(class_indices == class_index), quota, replace=False)
    }
    return [label if index in selected_indices else None for index, label in enumerate(labels)]
