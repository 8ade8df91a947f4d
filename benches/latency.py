"""Single-sample prediction latency of clfast and scikit-learn."""

import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.pipeline import make_pipeline

from benches.libraries import create_estimator, import_text_module
from benches.text_sets import load_text_dataset
from clfast import TextClassifier

#: The method to time for each class, which has its default parameters.
TIMED_METHODS = {
    "linear_model.LogisticRegression": "predict",
    "linear_model.SGDClassifier": "predict",
    "linear_model.Ridge": "predict",
    "svm.LinearSVC": "predict",
    "svm.SVC": "predict",
    "naive_bayes.MultinomialNB": "predict",
    "naive_bayes.BernoulliNB": "predict",
    "naive_bayes.GaussianNB": "predict",
    "neural_network.MLPClassifier": "predict",
    "neighbors.KNeighborsClassifier": "predict",
    "ensemble.RandomForestClassifier": "predict",
    "cluster.KMeans": "predict",
    "mixture.GaussianMixture": "predict",
    "decomposition.PCA": "transform",
}
N_REPEATS = 10
N_CALLS_PER_REPEAT = 50


def measure_latency(directory: Path) -> dict[str, list[float]]:
    """Return [clfast seconds, scikit-learn seconds] for each call."""
    with warnings.catch_warnings(action="ignore"):
        clfast_calls = _prepare_calls("clfast")
        sklearn_calls = _prepare_calls("scikit-learn")
    return {name: _time_calls(clfast_calls[name], sklearn_calls[name]) for name in clfast_calls}


def _prepare_calls(library: str) -> dict[str, Callable[[], object]]:
    X, y = load_digits(return_X_y=True)
    news = load_text_dataset("20 Newsgroups")
    calls: dict[str, Callable[[], object]] = {}
    for class_path, method in TIMED_METHODS.items():
        model = create_estimator(library, class_path).fit(X, y)
        calls[f"{type(model).__name__}.{method}"] = partial(getattr(model, method), X[:1])
    median_length_text = sorted(news.test_texts, key=len)[len(news.test_texts) // 2]
    vectorizer = import_text_module(library).TfidfVectorizer()
    model = make_pipeline(vectorizer, create_estimator(library, "svm.LinearSVC"))
    model.fit(news.texts, news.labels)
    calls["TfidfVectorizer.transform"] = partial(model[0].transform, [median_length_text])
    if library == "clfast":
        model = TextClassifier(features="words").fit(news.texts, news.labels)
    calls["A word model, from a text to its label"] = partial(model.predict, [median_length_text])
    return calls


def _time_calls(*calls: Callable[[], object]) -> list[float]:
    """Time the calls alternately and return the minimum seconds per call for each."""
    repeats = [
        [timeit.timeit(call, number=N_CALLS_PER_REPEAT) / N_CALLS_PER_REPEAT for call in calls]
        for _ in range(N_REPEATS)
    ]
    return [min(durations) for durations in zip(*repeats, strict=True)]
