"""Parameter types and docstring entries of the estimators with built-in cross-validation."""

from collections.abc import Callable, Iterable

from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator, BaseShuffleSplit

type CvLike = (
    int | BaseCrossValidator | BaseShuffleSplit | Iterable[tuple[ArrayLike, ArrayLike]] | None
)
#: Called as `scorer(estimator, X, y)`. A higher score is better.
type Scorer = Callable[..., float]
type ScoringLike = str | Scorer | None

CV_DOCSTRING_ENTRIES = {
    "groups": """
        groups : array-like of shape (n_samples,), default=None
            Group label of each sample, which is passed to the splitter.""",
}
