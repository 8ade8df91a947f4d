"""Cross-validated learning curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import f1_score
from sklearn.utils.parallel import Parallel, delayed

from clfast import _core
from clfast._base import draw_seed
from clfast._meta.partial_labels import PartialLabels, SemiSupervised
from clfast._meta.subestimators import CLASSIFIER
from clfast._runtime import resolve_max_threads
from clfast._utils.docstrings import expand_docstrings
from clfast._utils.indexing import as_indexable
from clfast._utils.param_validation import (
    CALLABLE,
    FRACTION,
    N_JOBS,
    NONE,
    RANDOM_STATE,
    InstanceOf,
    IntegerRange,
    ListOf,
    OneOf,
    RealRange,
    Rule,
)
from clfast._utils.progress import open_progress_bar
from clfast._utils.typing import (
    Float64Array,
    Indexable,
    InputLike,
    LabelArray,
    LabelsLike,
    MarkersLike,
    RandomStateLike,
    StrPath,
)
from clfast.evaluation._cache import CachedExperiment
from clfast.evaluation._curve_results import Curves
from clfast.evaluation._fold_evaluation import (
    Active,
    Experiment,
    Fold,
    Method,
    Metric,
    encode_table_if_supported,
)
from clfast.evaluation._folds import PartlyLabelledKFold
from clfast.evaluation._training_sizes import compute_default_sizes, resolve_sizes


def _compute_accuracy(y_true: LabelArray, y_pred: LabelArray) -> float:
    return float((y_true == y_pred).mean())


def _compute_macro_f1(y_true: LabelArray, y_pred: LabelArray) -> float:
    return float(f1_score(y_true, y_pred, average="macro", zero_division=0))


_METRICS: dict[str, Metric] = {"accuracy": _compute_accuracy, "macro_f1": _compute_macro_f1}
_METHOD = CLASSIFIER | InstanceOf(SemiSupervised | Active, "a SemiSupervised or an Active")
_COUNT = Rule("a positive integer", lambda value: RealRange(1).accepts(value) and value % 1 == 0)


@expand_docstrings
def learning_curves(
    methods: Mapping[str, Method],
    X: InputLike,
    y: LabelsLike,
    *,
    sizes: Sequence[float] | None = None,
    n_folds: int = 10,
    n_repeats: int = 2,
    metric: str | Metric = "accuracy",
    unlabelled: MarkersLike = "auto",
    stop_at: float | None = None,
    cache: StrPath | None = None,
    random_state: RandomStateLike = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Curves:
    """Cross-validate several methods with increasing numbers of labels, on identical folds.

    Each training fold is shuffled, and at size `n` its first `n` samples are labelled. A
    semi-supervised method also receives the remaining training samples, without labels. Only
    labelled samples are scored. Duplicate texts are never in both the training and the test set.

    Parameters
    ----------
    methods : dict of str to classifier, SemiSupervised or Active
        The methods to evaluate, by name.
    X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features) or list of str
        Input samples, in a form that all methods accept.
    %(y)s
    sizes : list of int or float, default=None
        Numbers of labels. A float in (0, 1] is a fraction of the labels in a training fold. None
        selects up to 8 geometrically spaced sizes, of which the largest is all labels.
    n_folds : int, default=10
        Number of stratified folds.
    n_repeats : int, default=2
        Number of repetitions of the cross-validation.
    metric : {"accuracy", "macro_f1"} or callable, default="accuracy"
        The score, or a function `metric(y_true, y_pred)` for which higher is better.
    %(unlabelled)s
    stop_at : float or None, default=None
        Mean score at which a curve ends.
    cache : str, path-like or None, default=None
        Directory that stores each fold's results, which a repeated or resumed run reuses.
    random_state : int, RandomState instance or None, default=0
        Seed of the folds, the order of the labels and the estimators that have no seed.
    %(n_jobs)s
    %(verbose)s

    Returns
    -------
    curves : Curves
        The score of each method in each fold, at each size.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from clfast.evaluation import learning_curves
    >>> from clfast.tree import C45Classifier
    >>> X, y = load_iris(return_X_y=True)
    >>> curves = learning_curves({"C4.5": C45Classifier()}, X, y, sizes=[10, 1.0], n_folds=3)
    >>> curves.sizes.tolist()
    [10.0, 100.0]
    >>> curves["C4.5"].shape
    (6, 2)
    """
    if not isinstance(methods, Mapping) or not methods:
        raise ValueError(f"methods is {methods!r}; it must be a dict of classifiers by name")
    for name, method in methods.items():
        _METHOD.check(f"methods[{name!r}]", method)
    (NONE | ListOf(_COUNT | FRACTION)).check("sizes", sizes)
    IntegerRange(2).check("n_folds", n_folds)
    (OneOf(*_METRICS) | CALLABLE).check("metric", metric)
    (NONE | RealRange()).check("stop_at", stop_at)
    RANDOM_STATE.check("random_state", random_state)
    N_JOBS.check("n_jobs", n_jobs)
    samples = as_indexable(X)
    labels = PartialLabels.from_y(y, samples.shape[0], unlabelled)
    n_classes = len(labels.encode().require_two_classes().classes)

    folds = _make_folds(samples, labels, n_folds, n_repeats, draw_seed(random_state))
    n_labelled_per_fold = np.array([fold.n_labelled for fold in folds])
    counts_by_size = resolve_sizes(
        compute_default_sizes(int(n_labelled_per_fold.min()), n_classes)
        if sizes is None
        else sizes,
        n_labelled_per_fold,
    )
    label_counts = np.maximum.accumulate(list(counts_by_size.values()))

    metric_function = _METRICS[metric] if isinstance(metric, str) else metric
    experiments: dict[str, Experiment | CachedExperiment] = {}
    for name, method in methods.items():
        method_input = encode_table_if_supported(method, samples)
        experiment = Experiment(method, method_input, labels, metric_function)
        experiments[name] = (
            experiment if cache is None else CachedExperiment(experiment, Path(cache))
        )
    scores = _run_experiments(
        experiments, folds, label_counts, stop_at=stop_at, n_jobs=n_jobs, verbose=verbose
    )
    return Curves(
        sizes=label_counts.mean(axis=1),
        scores=scores,
        metric=getattr(metric, "__name__", str(metric)),
        n_folds=n_folds,
        size_names=None if sizes is None else tuple(counts_by_size),
    )


def _make_folds(
    X: Indexable, labels: PartialLabels, n_folds: int, n_repeats: int, seed: int
) -> list[Fold]:
    rng = np.random.default_rng([seed, 1])
    labelled_mask = labels.labelled_mask
    splitter = PartlyLabelledKFold(
        n_folds, n_repeats=n_repeats, unlabelled=None, random_state=seed % 2**32
    )
    folds = []
    for train_indices, test_indices in splitter.split(X, labels.labels):
        is_labelled = labelled_mask[train_indices]
        labelled_indices = rng.permutation(train_indices[is_labelled])
        ordered_indices = np.concatenate([labelled_indices, train_indices[~is_labelled]])
        fold_seed = int(rng.integers(2**31))
        folds.append(Fold(ordered_indices, len(labelled_indices), test_indices, fold_seed))
    return folds


def _run_experiments(
    experiments: Mapping[str, Experiment | CachedExperiment],
    folds: list[Fold],
    label_counts: NDArray[np.intp],
    *,
    stop_at: float | None,
    n_jobs: int | None,
    verbose: int,
) -> dict[str, Float64Array]:
    """Return each experiment's scores, with a row for each fold and a column for each size.

    `label_counts` has shape `(n_sizes, len(folds))`.
    """
    n_threads = resolve_max_threads(n_jobs) or _core.num_threads()
    threads_per_fold = max(n_threads // len(folds), 1)
    scores: dict[str, list[list[float]]] = {name: [] for name in experiments}
    labelled_indices = {
        name: [np.arange(count) for count in label_counts[0]] for name in experiments
    }
    running_names = list(experiments)
    n_processed_labels = 0
    next_label_counts = [*label_counts[1:], label_counts[-1]]
    with (
        open_progress_bar("Learning curves", show=bool(verbose)) as report_progress,
        Parallel(n_threads, prefer="threads") as parallel,
    ):
        for counts, next_counts in zip(label_counts, next_label_counts, strict=True):
            for name in running_names.copy():
                evaluate_fold = delayed(experiments[name].evaluate_fold)
                tasks = zip(folds, labelled_indices[name], next_counts, strict=True)
                try:
                    results = parallel(evaluate_fold(*task, threads_per_fold) for task in tasks)
                except Exception as error:
                    error.add_note(f"Raised by methods[{name!r}] with {counts.min()} labels.")
                    raise
                scores[name].append([result.score for result in results])
                labelled_indices[name] = [result.next_labelled_indices for result in results]
                if stop_at is not None and np.mean(scores[name][-1]) >= stop_at:
                    running_names.remove(name)
                n_processed_labels += counts.sum()
                if report_progress:
                    report_progress(n_processed_labels / label_counts.sum() / len(experiments))
    return {str(name): np.array(method_scores).T for name, method_scores in scores.items()}
