"""Semi-supervised naive Bayes, fitted by expectation-maximization (EM)."""

from typing import ClassVar, Self

import numpy as np

from clfast import _core
from clfast._base import check_is_fitted, draw_seed, rollback_on_error, warn_unless_converged
from clfast._utils.param_validation import NONE, RANDOM_STATE, IntegerRange, OneOf, RealRange, Rule
from clfast._utils.softmax import softmax
from clfast._utils.state_reader import StateReader
from clfast._utils.tags import CapabilityTags
from clfast._utils.typing import (
    Float64Array,
    FloatDType,
    InputLike,
    LabelsLike,
    MatrixLike,
    RandomStateLike,
    StateDict,
)
from clfast._utils.validation import (
    Features,
    check_features,
    get_feature_state,
    restore_feature_state,
)
from clfast.semi_supervised._base import ProbabilisticClassifier

#: The candidates for `unlabelled_weight="auto"`. A tie selects the earlier one.
_AUTO_UNLABELLED_WEIGHTS = (1.0, 0.3, 0.1, 0.01, 0.0)
_DOCUMENT_LENGTH = NONE | RealRange(0, 1e100, exclusive=True)


class EMNaiveBayes(ProbabilisticClassifier):
    """Multinomial naive Bayes that also learns from unlabelled samples (Nigam et al., 2000).

    Parameters
    ----------
    alpha : float, default=0.01
        Pseudo-count that is added to the count of each feature in each component.
    unlabelled_weight : float in [0, 1] or "auto", default=1.0
        Weight of an unlabelled sample relative to a labelled one. "auto" selects it by
        leave-one-out accuracy.
    document_length : float or None, default=10
        Sum to which the counts of each sample are scaled. A small value prevents overconfident
        responsibilities in early iterations. None disables scaling.
    n_components : int, default=1
        Number of multinomial components per class. Increase it if a class spans several topics.
    max_iter : int, default=100
        Maximum number of EM iterations.
    tol : float, default=1e-2
        EM stops when an iteration increases the objective per sample by at most `tol`.
    %(unlabelled)s
    %(random_state)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(classes_)s
    %(transduction_)s
    feature_log_prob_ : ndarray of shape (n_classes * n_components, n_features)
        Log-probability of each feature in each component. The components of a class are
        consecutive.
    component_log_prior_ : ndarray of shape (n_classes * n_components,)
        Log prior probability of each component.
    unlabelled_weight_ : float
        The weight of an unlabelled sample that was used.
    objective_curve_ : list of float
        Log posterior after each M-step, which is non-decreasing. The first M-step uses only the
        labelled samples.
    n_iter_ : int
        Number of EM iterations.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.semi_supervised import EMNaiveBayes
    >>> X = [[3, 0, 0, 0], [0, 0, 0, 3], [2, 2, 0, 0], [0, 0, 2, 2]]
    >>> model = EMNaiveBayes().fit(X, [0, 1, -1, -1])
    >>> model.transduction_
    array([0, 1, 0, 1])
    >>> model.predict([[0, 0, 5, 0]])
    array([1])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = ProbabilisticClassifier._parameter_rules | {
        "alpha": RealRange(0, exclusive=True),
        "unlabelled_weight": RealRange(0, 1) | OneOf("auto"),
        "document_length": _DOCUMENT_LENGTH,
        "n_components": IntegerRange(1, 10_000),
        "max_iter": IntegerRange(0),
        "tol": RealRange(0),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        *,
        alpha: float = 0.01,
        unlabelled_weight: float | str = 1.0,
        document_length: float | None = 10,
        n_components: int = 1,
        max_iter: int = 100,
        tol: float = 1e-2,
        unlabelled: str | int | None = -1,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.unlabelled_weight = unlabelled_weight
        self.document_length = document_length
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.unlabelled = unlabelled
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: LabelsLike) -> Self:
        """Fit the mixture to the labelled and unlabelled samples.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Non-negative counts or frequencies.
        %(y)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        features = check_features(self, X, self._create_context(), reset=True)
        labels = self._fit_classes(y, features.n_rows)
        with self._open_progress_context(type(self).__name__) as context:
            fit = _core.fit_mixture(context, features.matrix, labels.codes, self._build_settings())
        warn_unless_converged(fit.converged or not self.max_iter, self.max_iter)
        self._set_fitted_attributes(fit)
        self._set_transduction(labels, self._compute_posteriors(features).argmax(axis=1))
        return self

    def _build_settings(self) -> _core.MixtureSettings:
        """Return the settings of one fit. Each call draws a seed from `random_state`."""
        weight = self.unlabelled_weight
        candidate_weights = _AUTO_UNLABELLED_WEIGHTS if isinstance(weight, str) else [float(weight)]
        return {
            "n_classes": len(self.classes_),
            "components_per_class": self.n_components,
            "alpha": self.alpha,
            "document_length": self.document_length,
            "seed": draw_seed(self.random_state),
            "unlabelled_weights": candidate_weights,
            "stopping": {"tolerance": self.tol, "max_iterations": self.max_iter},
        }

    def _set_fitted_attributes(self, fit: _core.MixtureFit) -> None:
        self.feature_log_prob_ = fit.feature_log_probs.T
        self.component_log_prior_ = fit.component_log_priors
        self.objective_curve_ = fit.objectives
        self.n_iter_ = len(self.objective_curve_) - 1
        self.unlabelled_weight_ = fit.unlabelled_weight
        self._document_length = self.document_length

    def _compute_probabilities(self, X: InputLike) -> tuple[Float64Array, FloatDType]:
        check_is_fitted(self)
        features = check_features(self, X, self._create_context(), reset=False)
        return self._compute_posteriors(features), features.dtype

    def _compute_posteriors(self, features: Features) -> Float64Array:
        context = self._create_context()
        scales = _core.compute_length_scales(context, features.matrix, self._document_length)
        log_likelihoods = features.matmul(self.feature_log_prob_.T, 0, context) * scales[:, None]
        responsibilities = softmax(log_likelihoods + self.component_log_prior_)
        return responsibilities.reshape(features.n_rows, len(self.classes_), -1).sum(axis=2)

    def _get_fitted_state(self) -> StateDict:
        return {
            **get_feature_state(self),
            **self._get_label_state(),
            "log_words": self.feature_log_prob_.T,
            "log_priors": self.component_log_prior_,
            "length": self._document_length,
            "unlabelled_weight": self.unlabelled_weight_,
            "iterations": self.n_iter_,
            "objectives": np.array(self.objective_curve_),
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        self._restore_label_state(state)
        n_features = restore_feature_state(self, state)
        feature_log_probs = state.read_array("log_words", (n_features, None), np.float64)
        n_components = feature_log_probs.shape[1]
        if not n_components or n_components % len(self.classes_):
            raise ValueError(
                f"log_words has {n_components} components; that must be a positive multiple of "
                f"n_classes={len(self.classes_)}"
            )
        self.feature_log_prob_ = feature_log_probs.T
        self._document_length = state.read_value("length", _DOCUMENT_LENGTH)
        self.component_log_prior_ = state.read_array("log_priors", (n_components,), np.float64)
        self.unlabelled_weight_ = state.read_value("unlabelled_weight", RealRange(0, 1))
        self.n_iter_ = state.read_value("iterations", IntegerRange(0))
        objectives = state.read_array("objectives", (self.n_iter_ + 1,), np.float64)
        self.objective_curve_ = objectives.tolist()

    def __sklearn_tags__(self) -> CapabilityTags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True
        return tags
