"""Parameter rules, docstring entries and initialization that both mixture estimators use."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from clfast._utils.param_validation import RANDOM_STATE, IntegerRange, RealRange, Rule
from clfast._utils.typing import IndexArray, MatrixLike
from clfast.cluster._kmeans import KMeans
from clfast.mixture._gaussians import COVARIANCE_TYPE

EM_PARAMETER_RULES: dict[str, Rule] = {
    "n_components": IntegerRange(1),
    "covariance_type": COVARIANCE_TYPE,
    "tol": RealRange(0),
    "reg_covar": RealRange(0, 1e100),
    "max_iter": IntegerRange(0),
    "random_state": RANDOM_STATE,
}
EM_DOCSTRING_ENTRIES = {
    "em_parameters": """
        covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
            A covariance matrix per component, one matrix for all components, a diagonal matrix per
            component, or one variance per component.
        tol : float, default=1e-3
            EM stops when the mean log-likelihood changes by less than `tol`.
        reg_covar : float, default=1e-6
            Regularization that is added to every variance. Increase it if there are few samples
            relative to the number of features.
        max_iter : int, default=100
            Maximum number of EM iterations.""",
}


def assign_initial_components(
    X: MatrixLike, n_components: int, seed: int, n_jobs: int | None, **kmeans_params: Any
) -> IndexArray:
    """Return the k-means cluster of each sample. An empty cluster is a zero-weight component."""
    kmeans = KMeans(
        n_components, n_init=1, random_state=seed % 2**32, n_jobs=n_jobs, **kmeans_params
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return kmeans.fit(X).labels_
