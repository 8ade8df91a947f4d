"""The linear transductive SVM."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from clfast import _core
from clfast._base import draw_seed, rollback_on_error, warn_unless_converged
from clfast._utils.labels import CLASS_SHARES, compute_class_prior
from clfast._utils.param_validation import RANDOM_STATE, IntegerRange, RealRange, Rule
from clfast._utils.softmax import predict_class_indices
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import LabelsLike, MatrixLike, RandomStateLike, StateDict
from clfast._utils.validation import check_features
from clfast.linear_model._base import LinearClassifier, cast_coefficients
from clfast.semi_supervised._base import SemiSupervisedClassifier


class TransductiveSVM(SemiSupervisedClassifier, LinearClassifier):
    """Linear SVM that also maximizes the margin of unlabelled samples (Sindhwani & Keerthi, 2006).

    Multiclass problems are fitted one-vs-rest. Samples should have approximately unit norm, as
    TF-IDF vectors do.

    Parameters
    ----------
    alpha : float, default=1e-3
        L2 penalty, relative to the mean squared hinge loss of the labelled samples.
    unlabelled_weight : float, default=1.0
        Weight of the mean loss of the unlabelled samples at the end of annealing.
    class_shares : dict or None, default=None
        Fixed fraction of the unlabelled samples in each class. None uses the class frequencies of
        the labelled samples.
    max_switches : int, default=10_000
        Maximum number of pairs of unlabelled samples whose labels are swapped between two refits.
    max_iter : int, default=1000
        Maximum number of epochs in each refit.
    tol : float, default=1e-3
        Stopping tolerance on the projected gradient of the dual problem.
    %(unlabelled)s
    random_state : int, RandomState instance or None, default=None
        Seed for shuffling the samples. None uses a fixed seed.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(classes_)s
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        Feature weights. There is one row if there are two classes.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Intercepts of the decision function.
    %(transduction_)s
    n_iter_ : int
        Maximum over the classes of the total number of epochs.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.semi_supervised import TransductiveSVM
    >>> X = [[1.0, 0.0], [0.0, 1.0], [0.9, 0.2], [0.2, 0.9]]
    >>> TransductiveSVM().fit(X, [0, 1, -1, -1]).transduction_
    array([0, 1, 0, 1])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = SemiSupervisedClassifier._parameter_rules | {
        "alpha": RealRange(1e-30, 1e30),
        "unlabelled_weight": RealRange(0, 1e6),
        "class_shares": CLASS_SHARES,
        "max_switches": IntegerRange(1),
        "max_iter": IntegerRange(1),
        "tol": RealRange(0),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        *,
        alpha: float = 1e-3,
        unlabelled_weight: float = 1.0,
        class_shares: Mapping[Any, float] | None = None,
        max_switches: int = 10_000,
        max_iter: int = 1000,
        tol: float = 1e-3,
        unlabelled: str | int | None = -1,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.unlabelled_weight = unlabelled_weight
        self.class_shares = class_shares
        self.max_switches = max_switches
        self.max_iter = max_iter
        self.tol = tol
        self.unlabelled = unlabelled
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: LabelsLike) -> Self:
        """Fit the SVM to the labelled and unlabelled samples.

        Parameters
        ----------
        %(X)s
        %(y)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        with self._open_progress_context(type(self).__name__) as context:
            features = check_features(self, X, context, reset=True)
            labels = self._fit_classes(y, features.n_rows)
            settings: _core.TransductiveSettings = {
                "alpha": self.alpha,
                "unlabelled_weight": self.unlabelled_weight,
                "class_priors": compute_class_prior(labels, self.class_shares).tolist(),
                "max_switches": self.max_switches,
                # The seed affects only the sample order, so the default can be deterministic.
                "seed": 0 if self.random_state is None else draw_seed(self.random_state),
            }
            stopping: _core.Stopping = {"tolerance": self.tol, "max_iterations": self.max_iter}
            fits = _core.fit_transductive(
                context, features.matrix, labels.codes, settings, stopping
            )
        warn_unless_converged(all(fit.converged for fit in fits), self.max_iter)
        self.n_iter_ = max(fit.n_epochs for fit in fits)
        # The last row contains the intercepts.
        weights = np.column_stack([fit.weights for fit in fits])
        self._set_coefficients(cast_coefficients((weights[:-1], weights[-1]), features.dtype))
        scores = features.matmul(*self._get_coefficients(), self._create_context())
        self._set_transduction(labels, predict_class_indices(scores))
        return self

    def _get_fitted_state(self) -> StateDict:
        linear_state = LinearClassifier._get_fitted_state(self)
        return linear_state | self._get_label_state() | {"passes": self.n_iter_}

    def _set_fitted_state(self, state: StateReader) -> None:
        LinearClassifier._set_fitted_state(self, state)
        self._restore_label_state(state)
        self.n_iter_ = state.read_value("passes", IntegerRange(0))
