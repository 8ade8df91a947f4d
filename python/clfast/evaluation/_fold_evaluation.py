"""Evaluation of one learning method on one fold, at one training size."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._meta.partial_labels import PartialLabels, SemiSupervised, fit_partially_labelled
from clfast._meta.subestimators import has_capability
from clfast._utils.categorical import Schema
from clfast._utils.indexing import EncodedTable, is_pandas, take_rows
from clfast._utils.param_validation import NONE, IntegerRange
from clfast._utils.typing import ClassifierLike, FittedClassifier, Indexable, LabelArray
from clfast.active import ActiveLearner, QueryGeneration, Strategy
from clfast.active._learner import ESTIMATOR, STRATEGY
from clfast.active._strategies import BY_NAME

if TYPE_CHECKING:
    import pandas as pd

type Method = ClassifierLike | SemiSupervised | Active
type Metric = Callable[[LabelArray, LabelArray], float]

#: The default query batch is the number of labelled samples divided by this.
_BATCH_SIZE_DIVISOR = 10
_MIN_BATCH_SIZE = 2


@dataclass(frozen=True)
class Active:
    """Method for `learning_curves` that selects its training samples with an `ActiveLearner`.

    It starts from the random samples of the smallest size, and then queries labels in batches.

    Parameters
    ----------
    estimator : classifier, SemiSupervised or None, default=None
        The classifier to fit. None selects the default of `strategy`.
    strategy : Strategy or str, default="uncertainty"
        Query strategy, as in `ActiveLearner`. `QueryGeneration` is not supported.
    batch_size : int or None, default=None
        Number of samples in each query. None means a tenth of the current number of labelled
        samples, and at least 2.
    """

    estimator: ClassifierLike | SemiSupervised | None = None
    strategy: Strategy | str = "uncertainty"
    batch_size: int | None = None

    def __post_init__(self) -> None:
        ESTIMATOR.check("estimator", self.estimator)
        STRATEGY.check("strategy", self.strategy)
        (NONE | IntegerRange(1)).check("batch_size", self.batch_size)
        if self.strategy == "generation" or isinstance(self.strategy, QueryGeneration):
            raise ValueError(
                f"strategy is {self.strategy!r}, whose generated samples have no true labels; a "
                "learning curve requires a strategy that selects samples from X"
            )


@dataclass(frozen=True)
class Fold:
    """A cross-validation split, with the order in which training labels become available."""

    #: The `n_labelled` labelled samples in that order, followed by the unlabelled samples.
    train_indices: NDArray[np.intp]
    n_labelled: int
    test_indices: NDArray[np.intp]
    seed: int


class FoldResult(NamedTuple):
    score: float
    #: The samples that are labelled at the next size, as indices into `Fold.train_indices`.
    next_labelled_indices: NDArray[np.intp]


@dataclass(frozen=True)
class Experiment:
    """A method, a data set and a metric, which together determine the result of each fold."""

    method: Method
    X: Indexable
    labels: PartialLabels
    metric: Metric

    def evaluate_fold(
        self, fold: Fold, labelled_indices: NDArray[np.intp], next_size: int, n_jobs: int
    ) -> FoldResult:
        """Score a fit with the labels at `labelled_indices`, and select `next_size` samples."""
        method = self.method
        X_train = take_rows(self.X, fold.train_indices)
        true_labels = self.labels.take(fold.train_indices)
        visible_labels = true_labels.mask_except(labelled_indices)
        if not isinstance(method, Active):
            model = fit_partially_labelled(method, X_train, visible_labels, fold.seed, n_jobs)
            return FoldResult(self._compute_score(model, fold), np.arange(next_size))
        learner = ActiveLearner(
            X_train,
            method.estimator,
            method.strategy,
            y=visible_labels.as_y(),
            random_state=fold.seed,
            n_jobs=n_jobs,
        )
        # Samples without a true label are marked as skipped, so that they are never queried.
        unlabelled_indices = np.arange(fold.n_labelled, len(fold.train_indices))
        learner.teach(unlabelled_indices, [None] * len(unlabelled_indices))
        score = self._compute_score(learner, fold)
        if next_size == fold.n_labelled:
            return FoldResult(score, np.arange(next_size))
        while len(labelled_indices) < next_size:
            size = len(labelled_indices)
            batch_size = method.batch_size or max(size // _BATCH_SIZE_DIVISOR, _MIN_BATCH_SIZE)
            query_indices = learner.query(min(batch_size, next_size - size))
            learner.teach(query_indices, true_labels.labels[query_indices])
            labelled_indices = np.concatenate([labelled_indices, query_indices])
        return FoldResult(score, labelled_indices)

    def _compute_score(self, model: FittedClassifier | ActiveLearner, fold: Fold) -> float:
        test_labels = self.labels.take(fold.test_indices).encode()
        predictions = model.predict(take_rows(self.X, fold.test_indices))
        # The conversion through a list replaces an object dtype by that of the labels.
        y_pred = np.array(np.asarray(predictions).tolist())
        return float(self.metric(test_labels.classes[test_labels.codes], y_pred))


def encode_table_if_supported(method: Method, X: Indexable) -> Indexable:
    """Encode a data frame once for all folds, if `method` accepts an `EncodedTable`."""
    estimator: object = method
    if isinstance(method, Active):
        strategy = (
            BY_NAME[method.strategy]() if isinstance(method.strategy, str) else method.strategy
        )
        # A user-defined strategy receives the samples too, and may expect the data frame.
        if type(strategy) not in BY_NAME.values():
            return X
        estimator = strategy.learner(method.estimator, is_sparse=False)
    if not (is_pandas(X) and has_capability(estimator, "encoded_table")):
        return X
    # The categories of a string column must be inferred from the training samples alone.
    dtypes = cast("pd.DataFrame", X).dtypes
    if any(dtype.kind == "O" and not hasattr(dtype, "categories") for dtype in dtypes):
        return X
    schema = Schema.from_data(X)
    if not schema.column_types:
        return X
    return EncodedTable(schema.encode(X, _core.CallContext()).array, schema.column_types)
