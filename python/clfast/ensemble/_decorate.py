"""The DECORATE classifier."""

from typing import ClassVar, Self

from numpy.typing import ArrayLike

from clfast import _core
from clfast._base import draw_seed, rollback_on_error
from clfast._utils.param_validation import IntegerRange, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import ClassifierLike, LabelsLike, MatrixLike, RandomStateLike, StateDict
from clfast.ensemble._base import BASE_ESTIMATOR, Ensemble


class DecorateClassifier(Ensemble):
    """Melville and Mooney's DECORATE, an ensemble for very small training sets.

    Each candidate member is fitted on the training samples and on artificial samples, whose labels
    are drawn in inverse proportion to the current ensemble's probabilities. It is accepted if the
    ensemble's training error does not increase. Unlabelled samples are ignored.

    Parameters
    ----------
    estimator : classifier or None, default=None
        Base estimator. None means `C45Classifier()`. It receives the artificial samples in the
        container type of `X`.
    n_estimators : int, default=15
        Target number of members.
    max_trials : int, default=50
        Maximum number of candidates to fit, including the first member.
    artificial_size : float, default=1.0
        Number of artificial samples in each trial, as a multiple of the number of training samples.
    %(random_state)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(estimators_)s
    n_trials_ : int
        Number of candidates fitted.
    %(classes_)s
    %(feature_importances_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.ensemble import DecorateClassifier
    >>> X = [[1], [2], [3], [7], [8], [9]]
    >>> model = DecorateClassifier(random_state=0).fit(X, ["low"] * 3 + ["high"] * 3)
    >>> model.predict([[2], [8]]).tolist()
    ['low', 'high']
    """

    _accepts_encoded_table = True
    _parameter_rules: ClassVar[dict[str, Rule]] = Ensemble._parameter_rules | {
        "estimator": BASE_ESTIMATOR,
        "max_trials": IntegerRange(1, 10**9),
        "artificial_size": RealRange(0, 1000),
    }

    def __init__(
        self,
        estimator: ClassifierLike | None = None,
        n_estimators: int = 15,
        *,
        max_trials: int = 50,
        artificial_size: float = 1.0,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_trials = max_trials
        self.artificial_size = artificial_size
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the ensemble. Each artificial sample has the mean weight of the labelled samples.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        with self._prepare_fit(X, y, sample_weight, requires_features=True) as inputs:
            assert inputs.features is not None
            settings: _core.DecorateSettings = {
                "n_estimators": self.n_estimators,
                "max_trials": self.max_trials,
                "n_artificial": max(int(self.artificial_size * inputs.features.n_rows), 1),
                "seed": draw_seed(self.random_state),
            }
            result = _core.fit_decorate(
                inputs.context,
                inputs.learner,
                inputs.targets.rescale_fractional_weights().to_weighted_labels(),
                inputs.features.matrix,
                self._schema.n_values,
                settings,
            )
        self._members = result.members
        self.n_trials_ = result.n_trials
        return self

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {"trials": self.n_trials_}

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        self.n_trials_ = state.read_value("trials", IntegerRange(1))
