"""Truncated SVD, also known as latent semantic analysis."""

from typing import ClassVar, Self

import scipy.sparse as sp

from clfast import _core
from clfast._base import rollback_on_error
from clfast._utils.arrays import cast_result
from clfast._utils.param_validation import IntegerRange, OneOf, Rule
from clfast._utils.typing import FloatArray, MatrixLike, RandomStateLike
from clfast._utils.validation import Features, check_features
from clfast.decomposition._base import BaseSVD

#: `E[x²] - E[x]²` loses digits to cancellation if it is below this fraction of `E[x²]`.
_CANCELLATION_THRESHOLD = 0.5


class TruncatedSVD(BaseSVD):
    """Projection on the leading right singular vectors of the data, without centering.

    Parameters
    ----------
    n_components : int, default=2
        Number of components, which is at most `min(n_samples, n_features)`.
    algorithm : {"randomized", "arpack"}, default="randomized"
        Ignored. The solver is selected from the shape and sparsity of the data.
    n_iter : int, default=5
        Ignored, since the solver runs until it converges.
    %(n_oversamples)s
    %(power_iteration_normalizer)s
    %(random_state)s
    %(tol)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(components_)s
    %(singular_values_)s
    %(explained_variance_)s
    %(explained_variance_ratio_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.decomposition import TruncatedSVD
    >>> X = [[3, 0, 0], [4, 0, 0], [0, 2, 0], [0, 0, 1]]
    >>> model = TruncatedSVD(n_components=2).fit(X)
    >>> model.singular_values_.round(6).tolist()
    [5.0, 2.0]
    >>> model.transform(X).shape
    (4, 2)
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = BaseSVD._parameter_rules | {
        "n_components": IntegerRange(1),
        "algorithm": OneOf("randomized", "arpack"),
        "n_iter": IntegerRange(0),
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: str = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: RandomStateLike = None,
        tol: float = 0.0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.n_iter = n_iter
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.tol = tol
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Compute the components.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        context = self._create_context()
        features = check_features(self, X, context, reset=True)
        if self.n_components > min(features.shape):
            raise ValueError(
                f"n_components={self.n_components} must be <= min(n_samples={features.n_rows}, "
                f"n_features={features.n_columns})"
            )
        svd = self._compute_svd(features, self.n_components, "auto", center=False)
        mean = _core.compute_column_means(context, features.matrix)
        mean_row = Features.from_array(sp.csr_array(mean[None]), context)
        projected_mean = mean_row.matmul(svd.right_vectors, 0.0, context)[0]
        second_moments = svd.singular_values**2 / features.n_rows
        variances = second_moments - projected_mean**2
        is_inaccurate = variances < _CANCELLATION_THRESHOLD * second_moments
        if is_inaccurate.any():
            coordinates = features.matmul(svd.right_vectors[:, is_inaccurate], 0.0, context)
            variances[is_inaccurate] = coordinates.var(axis=0)
        total_variance = _core.compute_squared_distances(context, features.matrix, mean).mean()
        # If all samples are equal, both terms are rounding errors, and either can be larger.
        total_variance = max(total_variance, variances.sum())
        self._set_components(
            svd.right_vectors.T, svd.singular_values, variances, total_variance, features.dtype
        )
        return self

    def transform(self, X: MatrixLike) -> FloatArray:
        """Project the samples on the components.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(X_new)s
        """
        features = self._check_transform_input(X)
        coordinates = features.matmul(self.components_.T, 0.0, self._create_context())
        return cast_result(coordinates, features.dtype)

    def inverse_transform(self, X: MatrixLike) -> FloatArray:
        """Reconstruct samples from their coordinates along the components.

        Parameters
        ----------
        %(X_transformed)s

        Returns
        -------
        %(X_original)s
        """
        coordinates = self._check_inverse_transform_input(X)
        samples = coordinates.matmul(self.components_, 0.0, self._create_context())
        return cast_result(samples, coordinates.dtype)
