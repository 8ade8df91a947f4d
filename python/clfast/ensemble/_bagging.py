"""The bagging classifier."""

from numbers import Integral
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from clfast._base import check_is_fitted
from clfast._utils.param_validation import BOOLEAN, FRACTION, IntegerRange, Rule
from clfast._utils.typing import ClassifierLike, RandomStateLike
from clfast.ensemble._base import BASE_ESTIMATOR
from clfast.ensemble._bootstrap import BootstrapEnsemble, OobScoreLike


class BaggingClassifier(BootstrapEnsemble):
    """Average the probabilities of classifiers fitted on random subsamples.

    The parameters and attributes are scikit-learn's, except that the default `estimator` is
    `C45Classifier`. Unlabelled samples are ignored.

    Parameters
    ----------
    estimator : classifier or None, default=None
        Base estimator. None means `C45Classifier()`.
    n_estimators : int, default=10
        Number of members.
    max_samples : int, float or None, default=None
        Number of samples to draw for each member. A float is a fraction of the total sample
        weight, or of `n_samples` if `bootstrap=False`. None means `n_samples`.
    max_features : int or float, default=1.0
        Number of features to draw for each member. A float is a fraction of `n_features`.
    bootstrap : bool, default=True
        Whether samples are drawn with replacement.
    bootstrap_features : bool, default=False
        Whether features are drawn with replacement.
    %(oob_score)s
    %(warm_start)s
    %(n_jobs)s
    %(random_state)s
    %(verbose)s

    Attributes
    ----------
    %(estimators_)s
    %(estimators_samples_)s
    estimators_features_ : list of ndarray
        Sorted indices of the features drawn for each member.
    %(classes_)s
    %(n_classes_)s
    %(feature_importances_)s
    %(oob_score_)s
    %(oob_decision_function_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.ensemble import BaggingClassifier
    >>> X = [[value] for value in range(20)]
    >>> model = BaggingClassifier(random_state=0).fit(X, ["low"] * 10 + ["high"] * 10)
    >>> model.predict([[1], [18]]).tolist()
    ['low', 'high']
    """

    _accepts_encoded_table = True
    _parameter_rules: ClassVar[dict[str, Rule]] = BootstrapEnsemble._parameter_rules | {
        "estimator": BASE_ESTIMATOR,
        "max_features": IntegerRange(1) | FRACTION,
        "bootstrap_features": BOOLEAN,
    }

    def __init__(
        self,
        estimator: ClassifierLike | None = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: OobScoreLike = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.bootstrap_features = bootstrap_features
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def estimators_features_(self) -> list[NDArray[np.intp]]:
        """The sorted indices of the features drawn for each member."""
        check_is_fitted(self)
        all_indices = np.arange(self._sampling_settings["n_features"])
        return [
            all_indices if subsample.features is None else all_indices[subsample.features]
            for subsample in self._iter_subsamples()
        ]

    def _count_feature_draws(self) -> int:
        n_features = self._n_features
        is_count = isinstance(self.max_features, Integral)
        if not n_features and (is_count or self.max_features < 1 or self.bootstrap_features):
            raise ValueError(
                f"max_features={self.max_features} with bootstrap_features="
                f"{self.bootstrap_features} requires two-dimensional X; for one-dimensional X "
                "they must be 1.0 and False"
            )
        if not is_count:
            return int(max(self.max_features * n_features, min(n_features, 1)))
        if self.max_features > n_features:
            raise ValueError(
                f"max_features is {self.max_features}; it must be at most n_features={n_features}"
            )
        return int(self.max_features)
