"""A classifier that models each class by a Gaussian mixture."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np

from clfast._base import (
    GenerativeClassifier,
    check_is_fitted,
    draw_seed,
    rollback_on_error,
    warn_unless_converged,
)
from clfast._utils.labels import Labels, encode_labels, restore_classes
from clfast._utils.param_validation import ListOf, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    Float64Array,
    FloatDType,
    IndexArray,
    LabelArray,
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
from clfast.mixture._base import EM_DOCSTRING_ENTRIES, EM_PARAMETER_RULES, assign_initial_components
from clfast.mixture._gaussians import GaussianComponents, compute_responsibilities


class GaussianMixtureClassifier(GenerativeClassifier):
    """Classifier with a Gaussian mixture per class, fitted by EM to partially labelled samples.

    A labelled sample can belong to the components of its class, and an unlabelled sample to any
    component. With one component per class and no unlabelled samples, `covariance_type="full"` is
    quadratic discriminant analysis, "tied" is linear discriminant analysis, and "diag" is Gaussian
    naive Bayes.

    Parameters
    ----------
    n_components : int, default=1
        Number of components per class. It is limited to the class's number of labelled samples.
    %(em_parameters)s
    unlabelled_weight : float, default=1.0
        Weight of an unlabelled sample relative to a labelled one.
    %(random_state)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(classes_)s
    weights_ : ndarray of shape (n_total_components,)
        Mixing weights of the components of all classes, in the order of `classes_`.
    means_ : ndarray of shape (n_total_components, n_features)
        Mean of each component.
    covariances_ : ndarray
        Covariances, with the shape that `GaussianMixture` has for `covariance_type`.
    log_likelihoods_ : list of float
        Weighted mean log-likelihood of the samples before each iteration.
    n_iter_ : int
        Number of EM iterations, which is at least 1.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.mixture import GaussianMixtureClassifier
    >>> X = [[0], [1], [2], [10], [11], [12]]
    >>> model = GaussianMixtureClassifier().fit(X, [0, 0, None, 1, 1, None])
    >>> model.means_.ravel()
    array([ 1., 11.])
    >>> model.predict([[3], [9]])
    array([0, 1])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = {
        **GenerativeClassifier._parameter_rules,
        **EM_PARAMETER_RULES,
        "unlabelled_weight": RealRange(0, 1e6),
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = EM_DOCSTRING_ENTRIES

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        unlabelled_weight: float = 1.0,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.unlabelled_weight = unlabelled_weight
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: LabelsLike) -> Self:
        """Fit the mixtures to the labelled and unlabelled samples.

        Parameters
        ----------
        %(X)s
        %(y)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        features = check_features(self, X, self._create_context(), reset=True)
        labels = encode_labels(y, features.n_rows).require_two_classes()
        component_counts = np.minimum(np.bincount(labels.labelled_codes), self.n_components)
        component_classes = np.repeat(np.arange(len(component_counts)), component_counts)
        is_excluded = labels.labelled_mask[:, None] & (labels.codes[:, None] != component_classes)
        weights = np.where(labels.labelled_mask, 1.0, self.unlabelled_weight)
        responsibilities = self._initialize_responsibilities(features, labels, component_counts)
        log_likelihoods: list[float] = []
        # With one component per class and only labelled samples, the first M-step is exact.
        converged = component_counts.max() == 1 and not weights[~labels.labelled_mask].any()
        with self._open_progress_context("GaussianMixtureClassifier") as context:
            while True:
                gaussians = GaussianComponents.from_responsibilities(
                    context, features, responsibilities, self.covariance_type, self.reg_covar
                )
                if len(log_likelihoods) > 1:
                    converged = abs(log_likelihoods[-1] - log_likelihoods[-2]) < self.tol
                if converged or len(log_likelihoods) == self.max_iter:
                    break
                responsibilities, log_densities = compute_responsibilities(
                    np.where(is_excluded, -np.inf, gaussians.compute_log_joint(context, features))
                )
                responsibilities *= weights[:, None]
                log_likelihoods.append(float(np.average(log_densities, weights=weights)))
        warn_unless_converged(converged or not self.max_iter, self.max_iter)
        self._set_fitted_attributes(labels.classes, gaussians, component_counts, log_likelihoods)
        return self

    def _initialize_responsibilities(
        self, features: Features, labels: Labels, component_counts: IndexArray
    ) -> Float64Array:
        """Assign each labelled sample to a component of its class by k-means."""
        responsibilities = np.zeros((features.n_rows, component_counts.sum()))
        seed = draw_seed(self.random_state)
        offsets = component_counts.cumsum() - component_counts
        for code, (n_components, offset) in enumerate(zip(component_counts, offsets, strict=True)):
            indices = np.flatnonzero(labels.codes == code)
            if n_components == 1:
                responsibilities[indices, offset] = 1
            else:
                samples = features.array[indices]
                components = assign_initial_components(samples, n_components, seed, self.n_jobs)
                responsibilities[indices, offset + components] = 1
        return responsibilities

    def _set_fitted_attributes(
        self,
        classes: LabelArray,
        gaussians: GaussianComponents,
        component_counts: IndexArray,
        log_likelihoods: list[float],
    ) -> None:
        self.classes_ = classes
        self._gaussians = gaussians
        self._component_counts = component_counts.astype(np.int64)
        self.weights_ = gaussians.weights
        self.means_ = gaussians.means
        self.covariances_ = gaussians.covariances
        self.log_likelihoods_ = log_likelihoods
        self.n_iter_ = max(len(log_likelihoods), 1)

    def _compute_scores(self, X: MatrixLike) -> tuple[Float64Array, FloatDType]:
        check_is_fitted(self)
        context = self._create_context()
        features = check_features(self, X, context, reset=False)
        log_joint = self._gaussians.compute_log_joint(context, features)
        offsets = self._component_counts.cumsum() - self._component_counts
        return np.logaddexp.reduceat(log_joint, offsets, axis=1), features.dtype

    def _get_fitted_state(self) -> StateDict:
        return {
            **get_feature_state(self),
            **self._gaussians.to_state(),
            "classes": self.classes_,
            "sizes": self._component_counts,
            "history": self.log_likelihoods_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        classes = restore_classes(state)
        gaussians = GaussianComponents.from_state(state, restore_feature_state(self, state))
        component_counts = state.read_array("sizes", classes.shape, np.int64)
        total_count = component_counts.sum()
        n_components = len(gaussians.weights)
        # The comparison with the maximum rejects a sum that has overflowed.
        if not 0 < component_counts.min() <= component_counts.max() <= total_count == n_components:
            raise ValueError(
                f"sizes is {component_counts}; it must contain positive component counts that sum "
                f"to {n_components}"
            )
        log_likelihoods = state.read_value("history", ListOf(RealRange(), min_length=0))
        self._set_fitted_attributes(classes, gaussians, component_counts, log_likelihoods)
