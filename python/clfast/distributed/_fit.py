"""Dispatches a fit on a Dask collection by estimator type."""

from collections.abc import Callable
from copy import copy
from typing import Any

from sklearn.pipeline import Pipeline

from clfast.cluster import KMeans
from clfast.decomposition import PCA
from clfast.distributed._apply import transform
from clfast.distributed._kmeans import fit_kmeans
from clfast.distributed._logistic import fit_logistic
from clfast.distributed._naive_bayes import fit_naive_bayes
from clfast.distributed._pca import fit_pca
from clfast.distributed._shards import Collection
from clfast.distributed._vocabulary import fit_vectorizer
from clfast.linear_model import LogisticRegression
from clfast.semi_supervised import EMNaiveBayes
from clfast.text import CountVectorizer, HashingVectorizer, TfidfVectorizer

_FIT_FUNCTIONS: dict[type, Callable[[Any, Any, Any], object]] = {
    CountVectorizer: fit_vectorizer,
    EMNaiveBayes: fit_naive_bayes,
    HashingVectorizer: lambda model, _, __: model.fit([]),
    KMeans: fit_kmeans,
    LogisticRegression: fit_logistic,
    PCA: fit_pca,
    TfidfVectorizer: fit_vectorizer,
}


def fit[Model](estimator: Model, X: Collection, y: Collection | None = None) -> Model:
    """Fit an estimator on the partitions of a Dask collection.

    Parameters
    ----------
    estimator : estimator
        A `KMeans`, `PCA`, `LogisticRegression`, `EMNaiveBayes` or vectorizer, or a `Pipeline` of
        them. It is unchanged if the fit fails.
    X : Dask array, data frame, series or bag, or list of delayed blocks
        Training samples.
    y : Dask collection, array-like of shape (n_samples,) or None, default=None
        Labels. Their partitions need not match those of `X`.

    Returns
    -------
    estimator : estimator
        The same object, fitted.
    """
    steps: list[Any] = (
        [step for _, step in estimator.steps] if isinstance(estimator, Pipeline) else [estimator]
    )
    steps = [step for step in steps if step not in (None, "passthrough")]
    for step in steps:
        if type(step) not in _FIT_FUNCTIONS:
            names = ", ".join(cls.__name__ for cls in _FIT_FUNCTIONS)
            raise TypeError(
                f"cannot fit a {type(step).__module__}.{type(step).__name__} on a Dask collection; "
                f"it must be one of clfast's {names}"
            )
        step._check_parameters()
    copies = list(map(copy, steps))
    for step_copy in copies:
        _FIT_FUNCTIONS[type(step_copy)](step_copy, X, y)
        if step_copy is not copies[-1]:
            X = transform(step_copy, X)
    for step, step_copy in zip(steps, copies, strict=True):
        step.__dict__ = vars(step_copy)
    return estimator
