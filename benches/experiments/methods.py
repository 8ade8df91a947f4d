"""Semi-supervised and transfer estimators, each compared with its supervised baseline."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from benches import charts
from benches.charts import AccuracyCurves
from benches.libraries import Model
from benches.markdown import DOCS_DIRECTORY, format_percent, format_table
from benches.text_sets import PartialLabels, TextDataset, load_broad_topics, load_text_dataset
from clfast import TextClassifier
from clfast.linear_model import LogisticRegression
from clfast.naive_bayes import MultinomialNB
from clfast.semi_supervised import (
    CoTrainingClassifier,
    EMNaiveBayes,
    LabelSpreading,
    SelfTrainingClassifier,
    TransductiveSVM,
)
from clfast.svm import LinearSVC
from clfast.text import CountVectorizer, TfidfVectorizer
from clfast.transfer import CorpusMixing, MultitaskClassifier, SourcePrior

SEEDS = range(5)

#: Fits a model with the labels and returns its test accuracy.
type Scorer = Callable[[PartialLabels], float]


class Comparison(NamedTuple):
    method: Scorer
    baseline: Scorer


def _make_scorer(
    X: object, X_test: object, y_test: list[str], model: Model, **fit_params: object
) -> Scorer:
    return lambda y: model.fit(X, y, **fit_params).score(X_test, y_test)


def _run_comparisons(
    dataset: TextDataset, comparisons: dict[str, Comparison], label_counts: Sequence[int]
) -> dict[str, AccuracyCurves]:
    labels_by_count = [
        [dataset.sample_labels(n_labels, seed) for seed in SEEDS] for n_labels in label_counts
    ]

    def compute_curve(scorer: Scorer) -> list[float]:
        return [float(np.mean(list(map(scorer, label_sets)))) for label_sets in labels_by_count]

    return {
        name: AccuracyCurves(compute_curve(comparison.method), compute_curve(comparison.baseline))
        for name, comparison in comparisons.items()
    }


def _format_gains(
    title: str, results: dict[str, AccuracyCurves], label_counts: Sequence[int]
) -> str:
    rows = []
    for name, curves in results.items():
        columns = [
            f"{format_percent(accuracy)} ({100 * (accuracy - baseline_accuracy):+.1f})"
            for accuracy, baseline_accuracy in zip(curves.method, curves.baseline, strict=True)
        ]
        rows.append([name, *columns])
    return format_table([title, *(f"{n_labels:,} labels" for n_labels in label_counts)], rows)


def _build_semi_supervised_comparisons(
    dataset: TextDataset, stop_words: str | None
) -> dict[str, Comparison]:
    def bind_features(vectorizer: Model) -> Callable[[Model], Scorer]:
        X = vectorizer.fit_transform(dataset.texts)
        X_test = vectorizer.transform(dataset.test_texts)
        return partial(_make_scorer, X, X_test, dataset.test_labels)

    make_count_scorer = bind_features(CountVectorizer(min_df=2, stop_words=stop_words))
    make_tfidf_scorer = bind_features(
        TfidfVectorizer(min_df=3, stop_words=stop_words, sublinear_tf=True)
    )
    return {
        "EMNaiveBayes": Comparison(
            make_count_scorer(EMNaiveBayes()), make_count_scorer(EMNaiveBayes(max_iter=0))
        ),
        "SelfTrainingClassifier, balanced": Comparison(
            make_tfidf_scorer(SelfTrainingClassifier(criterion="balanced")),
            make_tfidf_scorer(LogisticRegression(C=10)),
        ),
        "CoTrainingClassifier": Comparison(
            make_tfidf_scorer(CoTrainingClassifier(random_state=0)),
            make_tfidf_scorer(MultinomialNB(alpha=0.1)),
        ),
        "TransductiveSVM": Comparison(
            make_tfidf_scorer(TransductiveSVM()), make_tfidf_scorer(LinearSVC())
        ),
        "LabelSpreading": Comparison(
            make_tfidf_scorer(LabelSpreading()), make_tfidf_scorer(LinearSVC())
        ),
    }


def report_semi_supervised(cache_directory: Path) -> Iterator[str]:
    label_counts = 40, 300, 3000
    results = {}
    for name, stop_words in {"20 Newsgroups": "english", "TREC": None}.items():
        dataset = load_text_dataset(name)
        comparisons = _build_semi_supervised_comparisons(dataset, stop_words)
        results[name] = _run_comparisons(dataset, comparisons, label_counts)
        yield _format_gains(name, results[name], label_counts)
    charts.plot_accuracy_gains(results, label_counts, DOCS_DIRECTORY / "semi-supervised.svg")


def report_transfer(cache_directory: Path) -> Iterator[str]:
    source = load_broad_topics("source")
    target = load_broad_topics("target")
    label_counts = 4, 12, 40, 160, 640
    vectorizer = TfidfVectorizer(min_df=2, sublinear_tf=True).fit(source.texts + target.texts)
    X_source = vectorizer.transform(source.texts)
    X_target = vectorizer.transform(target.texts)
    X_test = vectorizer.transform(target.test_texts)
    make_tfidf_scorer = partial(_make_scorer, X_target, X_test, target.test_labels)
    make_mixing_scorer = partial(make_tfidf_scorer, X_source=X_source, y_source=source.labels)
    make_text_scorer = partial(_make_scorer, target.texts, target.test_texts, target.test_labels)

    def score_multitask(y: PartialLabels) -> float:
        tasks = ["source"] * X_source.shape[0] + ["target"] * len(y)
        X = sp.vstack([X_source, X_target])
        model = MultitaskClassifier().fit(X, [*source.labels, *y], tasks)
        return model.score(X_test, target.test_labels, task="target")

    score_logistic = make_tfidf_scorer(LogisticRegression(C=10))
    source_text_model = TextClassifier(random_state=0).fit(source.texts, source.labels)
    source_logistic = LogisticRegression(C=10).fit(X_source, source.labels)
    source_naive_bayes = MultinomialNB(alpha=0.1).fit(X_source, source.labels)
    comparisons = {
        "CorpusMixing": Comparison(
            make_mixing_scorer(CorpusMixing(LogisticRegression(C=10))), score_logistic
        ),
        "CorpusMixing, auto": Comparison(
            make_mixing_scorer(CorpusMixing(LogisticRegression(C=10), "auto")), score_logistic
        ),
        "SourcePrior, logistic": Comparison(
            make_tfidf_scorer(SourcePrior(source_logistic)), score_logistic
        ),
        "SourcePrior, naive Bayes": Comparison(
            make_tfidf_scorer(SourcePrior(source_naive_bayes)),
            make_tfidf_scorer(MultinomialNB(alpha=0.1)),
        ),
        "MultitaskClassifier": Comparison(score_multitask, score_logistic),
        "train --source": Comparison(
            make_text_scorer(SourcePrior(source_text_model)),
            make_text_scorer(TextClassifier(calibrate=False, random_state=0)),
        ),
    }
    results = _run_comparisons(target, comparisons, label_counts)
    chart_path = DOCS_DIRECTORY / "transfer.svg"
    charts.plot_accuracy_gains({"Four broad topics": results}, label_counts, chart_path)
    yield _format_gains("Method", results, label_counts)
