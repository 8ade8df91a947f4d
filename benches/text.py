"""Text vectorization and prediction workloads."""

import re
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from benches import datasets
from benches.libraries import import_text_module
from benches.metrics import compute_accuracy
from benches.workload import N_THREADS, Job, Workload, bind_libraries

if TYPE_CHECKING:
    import scipy.sparse as sp

SKLEARN_TOKEN_PATTERN = r"(?u)\b\w\w+\b"


def _prepare_vectorizer(params: dict[str, object], library: str, seed: int, directory: Path) -> Job:
    texts, _ = datasets.load_news("train")
    vectorizer = import_text_module(library).TfidfVectorizer(
        token_pattern=SKLEARN_TOKEN_PATTERN, **params
    )
    return Job(lambda: vectorizer.fit_transform(texts), _compute_checksum)


def _prepare_transformer(library: str, seed: int, directory: Path) -> Job:
    vectorizer = import_text_module("clfast").CountVectorizer(token_pattern=SKLEARN_TOKEN_PATTERN)
    counts = vectorizer.fit_transform(datasets.load_news("train")[0])
    transformer = import_text_module(library).TfidfTransformer()
    return Job(lambda: transformer.fit_transform(counts), _compute_checksum)


def _compute_checksum(X: sp.csr_matrix[np.float64]) -> float:
    rng = np.random.default_rng(0)
    n_samples, n_features = X.shape
    return float(rng.random(n_samples) @ (X @ rng.random(n_features)))


def _build_vectorizer_workload(
    description: str, *, target_speedup: float, goal_speedup: float, **params: object
) -> Workload:
    prepare_job = partial(_prepare_vectorizer, params)
    return Workload(
        description,
        target_speedup=target_speedup,
        goal_speedup=goal_speedup,
        metric="checksum",
        clfast=partial(prepare_job, "clfast"),
        baselines=bind_libraries(prepare_job, "scikit-learn"),
        n_repeats=3,
    )


def train_clfast_model(params: Mapping[str, Any], directory: Path) -> Path:
    """Train and save a `TextClassifier`, unless its file exists, and return the path."""
    import clfast

    path = directory / f"{params.get('features', 'default')}.clfast"
    if not path.exists():
        model = clfast.TextClassifier(random_state=0, **params).fit(*datasets.load_news("train"))
        clfast.save(model, path)
    return path


def _prepare_clfast_predict(seed: int, directory: Path, **params: object) -> Job:
    import clfast

    model = clfast.load(train_clfast_model(params, directory))
    texts, labels = datasets.load_news("test")
    return Job(partial(model.predict, texts), partial(compute_accuracy, labels))


def _prepare_sklearn_predict(seed: int, directory: Path) -> Job:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import SGDClassifier
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(TfidfVectorizer(), SGDClassifier(random_state=0, n_jobs=N_THREADS))
    texts, labels = datasets.load_news("test")
    model.fit(*datasets.load_news("train"))
    return Job(partial(model.predict, texts), partial(compute_accuracy, labels))


def _preprocess_for_fasttext(texts: list[str]) -> list[str]:
    """Lowercase the texts and remove punctuation, which fastText does not do."""
    return [" ".join(re.findall(r"\w+", text.lower())) + "\n" for text in texts]


def train_fasttext_model(directory: Path) -> Path:
    """Train and save a fastText model, unless its file exists, and return the path."""
    import fasttext

    path = directory / "fasttext.bin"
    if not path.exists():
        texts, labels = datasets.load_news("train")
        lines = [
            f"__label__{label} {line}"
            for label, line in zip(labels, _preprocess_for_fasttext(texts), strict=True)
        ]
        np.random.default_rng(0).shuffle(lines)
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", dir=directory, delete=False
        ) as file:
            file.writelines(lines)
        model = fasttext.train_supervised(file.name, epoch=25, lr=1.0, thread=N_THREADS, verbose=0)
        model.save_model(str(path))
    return path


def _prepare_fasttext_predict(seed: int, directory: Path) -> Job:
    """Prepare fastText's prediction. Its preprocessing is not timed."""
    import fasttext

    model = fasttext.load_model(str(train_fasttext_model(directory)))
    texts, y_true = datasets.load_news("test")
    lines = _preprocess_for_fasttext(texts)

    def evaluate_predictions(top_labels: list[list[str]]) -> float:
        y_pred = [labels[0].removeprefix("__label__") for labels in top_labels]
        return compute_accuracy(y_true, y_pred)

    return Job(lambda: model.f.multilinePredict(lines, 1, 0.0, "strict")[0], evaluate_predictions)


WORKLOADS = {
    "text-word": _build_vectorizer_workload(
        "TF-IDF of news, words", target_speedup=15, goal_speedup=40
    ),
    "text-bigram": _build_vectorizer_workload(
        "TF-IDF of news, word 1-2-grams", target_speedup=10, goal_speedup=25, ngram_range=(1, 2)
    ),
    "text-char": _build_vectorizer_workload(
        "TF-IDF of news, char_wb 2-5-grams",
        target_speedup=20,
        goal_speedup=50,
        analyzer="char_wb",
        ngram_range=(2, 5),
    ),
    "text-transformer": Workload(
        "TF-IDF of the word counts of news",
        target_speedup=2,
        metric="checksum",
        clfast=partial(_prepare_transformer, "clfast"),
        baselines=bind_libraries(_prepare_transformer, "scikit-learn"),
    ),
    "text-predict": Workload(
        "news test strings to labels, word model",
        target_speedup=8,
        goal_speedup=25,
        metric="accuracy",
        clfast=partial(_prepare_clfast_predict, features="words"),
        baselines={"fastText": _prepare_fasttext_predict, "scikit-learn": _prepare_sklearn_predict},
        variants={"clfast, default model": _prepare_clfast_predict},
    ),
}
