"""The Pareto front of cross-validated error and model size."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils.parallel import Parallel, delayed

from clfast import _core
from clfast._base import compute_accuracy, draw_seed
from clfast._meta.partial_labels import PartialLabels, fit_partially_labelled
from clfast._meta.subestimators import CLASSIFIER, ConstantClassifier, get_final_step
from clfast._runtime import resolve_max_threads
from clfast._utils.docstrings import expand_docstrings
from clfast._utils.indexing import as_indexable, take_rows
from clfast._utils.param_validation import CALLABLE, COLLECTION, CV, N_JOBS, NONE, RANDOM_STATE
from clfast._utils.typing import (
    ClassifierLike,
    FittedClassifier,
    InputLike,
    LabelsLike,
    MarkersLike,
    RandomStateLike,
)
from clfast.evaluation._folds import PartlyLabelledKFold

type Split = tuple[NDArray[np.intp], NDArray[np.intp]]

_DEFAULT_N_FOLDS = 5
#: Mean errors are rounded to this many decimals, so that summation order cannot break a tie.
_ERROR_DECIMALS = 12


@dataclass(frozen=True)
class ParetoPoint:
    """A model on the Pareto front.

    Parameters
    ----------
    value : object
        Value of the varied parameter.
    error : float
        Cross-validated error rate.
    size : float
        Size of `model`.
    model : classifier
        The classifier with that value, fitted on all samples.
    """

    value: object
    error: float
    size: float
    model: FittedClassifier = field(repr=False)


@expand_docstrings
def pareto_front(
    estimator: ClassifierLike,
    X: InputLike,
    y: LabelsLike,
    parameter: str,
    values: Iterable[object],
    *,
    cv: int | BaseCrossValidator | Iterable[Split] | None = _DEFAULT_N_FOLDS,
    size: Callable[[Any], float] | None = None,
    unlabelled: MarkersLike = "auto",
    random_state: RandomStateLike = 0,
    n_jobs: int | None = None,
) -> list[ParetoPoint]:
    """Find the values of a parameter whose models are Pareto-optimal in error and size.

    Parameters
    ----------
    estimator : classifier
        The classifier to clone and fit.
    X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features) or list of str
        Input samples, in a form that `estimator` accepts.
    y : array-like of shape (n_samples,)
        Class labels. None, NaN and "" mark unlabelled samples, which are never scored.
    parameter : str
        Name of the parameter to vary.
    values : iterable
        Values of `parameter` to evaluate.
    cv : int, cross-validation splitter or iterable of splits, default=5
        The splits. An int is a number of folds for `PartlyLabelledKFold`.
    size : callable or None, default=None
        Function that returns the size of a fitted model. None counts the nodes of a tree or the
        nonzero weights, and sums these over the members of an ensemble.
    %(unlabelled)s
    random_state : int, RandomState instance or None, default=0
        Seed of the folds, and of `estimator` if it has no seed.
    %(n_jobs)s

    Returns
    -------
    front : list of ParetoPoint
        The non-dominated models, in ascending order of size.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from clfast.evaluation import pareto_front
    >>> from clfast.tree import C45Classifier
    >>> X, y = load_iris(return_X_y=True)
    >>> front = pareto_front(C45Classifier(), X, y, "min_weight", [20, 100])
    >>> [(point.value, point.size) for point in front]
    [(100, 1), (20, 5)]
    """
    CLASSIFIER.check("estimator", estimator)
    COLLECTION.check("values", values)
    CV.check("cv", cv)
    (NONE | CALLABLE).check("size", size)
    RANDOM_STATE.check("random_state", random_state)
    N_JOBS.check("n_jobs", n_jobs)
    samples = as_indexable(X)
    values = list(values)
    seed = draw_seed(random_state)
    if unlabelled == "auto":
        unlabelled = getattr(cv, "unlabelled", unlabelled)
    labels = PartialLabels.from_y(y, samples.shape[0], unlabelled)
    labels.encode().require_two_classes()
    if isinstance(cv, int | np.integer | None):
        n_folds = int(cv or _DEFAULT_N_FOLDS)
        cv = PartlyLabelledKFold(n_folds, unlabelled=unlabelled, random_state=seed % 2**32)
    all_splits = list(cv.split(samples, y) if hasattr(cv, "split") else cv)
    labelled_mask = labels.labelled_mask
    splits = [
        split for split in all_splits if all(labelled_mask[indices].any() for indices in split)
    ]
    if not splits:
        raise ValueError(
            f"none of the {len(all_splits)} splits of cv has labelled samples in both its training "
            "and its test set; use PartlyLabelledKFold"
        )

    def fit_model(
        value: object, train_indices: NDArray[np.intp], n_jobs: int | None
    ) -> FittedClassifier:
        candidate = clone(estimator).set_params(**{parameter: value})
        X_train = take_rows(samples, train_indices)
        return fit_partially_labelled(candidate, X_train, labels.take(train_indices), seed, n_jobs)

    def compute_error(
        value: object, train_indices: NDArray[np.intp], test_indices: NDArray[np.intp]
    ) -> float:
        model = fit_model(value, train_indices, n_jobs=1)
        y_pred = model.predict(take_rows(samples, test_indices))
        return 1 - compute_accuracy(labels.labels[test_indices], y_pred)

    with Parallel(resolve_max_threads(n_jobs) or _core.num_threads(), prefer="threads") as parallel:
        all_indices = np.arange(samples.shape[0])
        models = parallel(delayed(fit_model)(value, all_indices, n_jobs) for value in values)
        sizes = [(size or _compute_model_size)(model) for model in models]
        errors = parallel(
            delayed(compute_error)(value, *split) for value in values for split in splits
        )
    mean_errors = np.reshape(errors, (len(values), len(splits))).mean(axis=1).round(_ERROR_DECIMALS)
    return _select_non_dominated(
        map(ParetoPoint, values, mean_errors.tolist(), sizes, models, strict=True)
    )


def _select_non_dominated(points: Iterable[ParetoPoint]) -> list[ParetoPoint]:
    front: list[ParetoPoint] = []
    for point in sorted(points, key=lambda point: (point.size, point.error)):
        if not front or point.error < front[-1].error:
            front.append(point)
    return front


def _compute_model_size(model: object) -> int:
    estimator = get_final_step(model)
    if hasattr(estimator, "tree_"):
        return int(estimator.tree_.node_count)
    if hasattr(estimator, "estimators_"):
        members = estimator.estimators_
        if isinstance(members, np.ndarray):
            members = members.flat
        return sum(map(_compute_model_size, members))
    if hasattr(estimator, "coef_") or hasattr(estimator, "coefs_"):
        weight_matrices = getattr(estimator, "coefs_", None) or [estimator.coef_]
        return sum(int((weights != 0).sum()) for weights in weight_matrices)
    if isinstance(estimator, ConstantClassifier):
        return 1
    raise ValueError(
        f"size is None, but {type(estimator).__name__} has no tree_, estimators_, coef_ or coefs_ "
        "to measure; pass size= with a function of the fitted model"
    )
