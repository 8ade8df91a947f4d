"""Linear support vector classification."""

from typing import ClassVar, Self

from numpy.typing import ArrayLike

from clfast._base import draw_seed, rollback_on_error, warn_unless_converged
from clfast._utils.param_validation import BOOLEAN, IntegerRange, OneOf, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import ClassWeightLike, LabelsLike, MatrixLike, RandomStateLike, StateDict
from clfast.linear_model._convex import ConvexClassifier, Penalty


class LinearSVC(ConvexClassifier):
    """One-vs-rest linear support vector classifier.

    Unlabelled samples are skipped.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        Norm of the penalty. "l1" gives sparse weights and requires `loss="squared_hinge"`.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        Loss function.
    dual : "auto" or bool, default="auto"
        Ignored. The data and the penalty determine whether the solver is dual coordinate descent
        or a primal Newton method.
    tol : float, default=1e-4
        Tolerance on the range of the dual's projected gradient, or for Newton's method, on the
        gradient norm relative to its value at zero.
    C : float, default=1.0
        Inverse regularization strength.
    multi_class : {"ovr"}, default="ovr"
        Multiclass strategy. Only one-vs-rest is supported.
    %(fit_intercept)s
    intercept_scaling : float, default=1
        Value of the constant feature whose weight gives the intercept. That weight is penalized,
        so a larger value regularizes the intercept less.
    %(class_weight)s
    %(verbose)s
    random_state : int, RandomState instance or None, default=None
        Seed of the sample order in coordinate descent. None uses a fixed seed.
    max_iter : int, default=1000
        Maximum number of coordinate descent epochs or Newton iterations.
    %(n_jobs)s

    Attributes
    ----------
    %(classes_)s
    %(coef_)s
    %(intercept_)s
    n_iter_ : int
        Number of solver iterations.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.svm import LinearSVC
    >>> model = LinearSVC().fit([[-2], [-1], [1], [2]], ["no", "no", "yes", "yes"])
    >>> model.predict([[-3], [3]]).tolist()
    ['no', 'yes']
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = ConvexClassifier._parameter_rules | {
        "penalty": OneOf("l2", "l1"),
        "loss": OneOf("squared_hinge", "hinge"),
        "dual": OneOf("auto") | BOOLEAN,
        "C": RealRange(0, exclusive=True),
        "multi_class": OneOf("ovr"),
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: ClassWeightLike = None,
        verbose: int = 0,
        random_state: RandomStateLike = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @rollback_on_error
    def fit(self, X: MatrixLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model to the labelled samples.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        training_set, labels = self._check_fit_inputs(X, y, sample_weight)
        if self.penalty == "l1" and self.loss == "hinge":
            raise ValueError("loss is 'hinge'; penalty='l1' needs 'squared_hinge'")
        penalties = [Penalty(alpha=1 / float(self.C), l1_ratio=float(self.penalty == "l1"))]
        # The sample order does not change the optimum, so `random_state=None` uses a fixed seed.
        seed = 0 if self.random_state is None else draw_seed(self.random_state)
        with self._open_progress_context(type(self).__name__) as context:
            (fit,) = self._fit_path(context, training_set, self.loss, penalties, seed=seed)
        warn_unless_converged(fit.converged, self.max_iter)
        self._set_coefficients((fit.weights, fit.intercepts))
        self.classes_ = labels.classes
        self.n_iter_ = fit.n_iterations
        return self

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {"iterations": self.n_iter_}

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        self.n_iter_ = state.read_value("iterations", IntegerRange(0))
