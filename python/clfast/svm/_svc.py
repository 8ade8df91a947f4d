"""Kernel support vector classifier."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from clfast import _core
from clfast._base import Classifier, check_is_fitted, rollback_on_error, warn_unless_converged
from clfast._utils.arrays import as_c_contiguous, cast_result, to_dense
from clfast._utils.labels import CLASS_WEIGHT, compute_class_weights, encode_labels, restore_classes
from clfast._utils.param_validation import (
    BOOLEAN,
    CALLABLE,
    INFINITY,
    RANDOM_STATE,
    IntegerRange,
    OneOf,
    RealRange,
    Rule,
)
from clfast._utils.sparse_interface import get_csr_class
from clfast._utils.state_reader import StateReader
from clfast._utils.tags import CapabilityTags
from clfast._utils.typing import (
    BoolArray,
    ClassWeightLike,
    CsrMatrix,
    Float64Array,
    FloatArray,
    FloatDType,
    InputLike,
    LabelArray,
    LabelsLike,
    MatrixLike,
    RandomStateLike,
    StateDict,
)
from clfast._utils.validation import (
    Features,
    check_features,
    check_sample_weight,
    get_feature_state,
    restore_feature_state,
)
from clfast.neighbors._training_data import StoredRows

#: Maps two collections of samples, which may be strings or trees, to their kernel matrix.
type KernelFunction = Callable[[Any, Any], MatrixLike]

_KERNEL_NAME = OneOf("rbf", "linear", "poly", "sigmoid", "precomputed")
_DEGREE = IntegerRange(0, 1000)
#: With `max_iter=-1`, the limit is this many iterations per sample, and at least `_MIN_AUTO_ITER`.
_AUTO_ITER_PER_SAMPLE = 1000
_MIN_AUTO_ITER = 10**7
#: A smaller tolerance is below the rounding error of the gradient, and is never reached.
_MIN_TOLERANCE = 1e-13
#: The cap on a dual variable's upper bound, which keeps it finite with `C=inf`.
_MAX_COST = 1e150
_MAX_CACHE_MEGABYTES = 2**40
#: `X` has a large offset if its mean squared feature mean exceeds this multiple of its mean
#: feature variance.
_LARGE_OFFSET_RATIO = 100
#: At or below this variance, `gamma="scale"` could overflow, and resolves to 1.
_MIN_VARIANCE = 1e-300


@dataclass(frozen=True)
class _CallableKernel:
    """A user's kernel function, with the training samples that are its second argument."""

    function: KernelFunction
    training_samples: InputLike

    def compute_matrix(self, X: InputLike) -> FloatArray:
        return to_dense(self.function(X, self.training_samples))


class _SupportVectorCache:
    """The support vectors, and their packed copy, which is built at the first prediction."""

    def __init__(self, array: FloatArray | CsrMatrix) -> None:
        self.array = array
        # Read-only, since a write would not update the packed copy.
        (array if isinstance(array, np.ndarray) else array.data).flags.writeable = False
        self._packed: _core.SupportVectors | None = None

    def get_packed(
        self, context: _core.CallContext, kernel: _core.KernelSettings
    ) -> _core.SupportVectors:
        if self._packed is None:
            self._packed = _core.SupportVectors(
                context, Features.from_array(self.array, context).matrix, kernel
            )
        return self._packed

    def __reduce__(self) -> tuple[type[Self], tuple[FloatArray | CsrMatrix]]:
        return type(self), (self.array,)


class SVC(Classifier):
    """Kernel support vector classifier, with a binary SVM for each pair of classes.

    The parameters and attributes are scikit-learn's. Unlabelled samples are skipped.

    Parameters
    ----------
    C : float, default=1.0
        Inverse regularization strength. Infinity gives a hard margin.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        Kernel function. With "precomputed", `X` contains the kernel values between the samples
        and the training samples. A callable `kernel(X, X_train)` returns that matrix.
    degree : int, default=3
        Degree of the "poly" kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        Coefficient of the "rbf", "poly" and "sigmoid" kernels. "scale" is
        `1 / (n_features * X.var())`, and "auto" is `1 / n_features`.
    coef0 : float, default=0.0
        Constant term of the "poly" and "sigmoid" kernels.
    shrinking : bool, default=True
        Ignored. Present for compatibility with scikit-learn.
    probability : False or "deprecated", default="deprecated"
        Ignored. For probabilities, use `CalibratedClassifierCV(SVC(), ensemble=False)`.
    tol : float, default=1e-3
        Stopping tolerance for the violation of the optimality conditions.
    cache_size : float, default=200
        Size of the kernel cache in megabytes. It does not limit a callable `kernel`, which
        computes the full matrix.
    %(class_weight)s
    max_iter : int, default=-1
        Maximum number of iterations for each pair of classes. -1 is 1,000 per sample, and at
        least 10 million.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair of classes.
    break_ties : bool, default=False
        Whether `predict` breaks tied votes by the decision values. Otherwise it returns the
        first of the tied classes.
    random_state : int, RandomState instance or None, default=None
        Ignored, since the solver is deterministic. Present for compatibility with scikit-learn.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(classes_)s
    class_weight_ : ndarray of shape (n_classes,)
        Multiplier of `C` for each class.
    support_ : ndarray of shape (n_support_vectors,)
        Indices of the support vectors in the training samples, grouped by class.
    support_vectors_ : {ndarray, sparse matrix} of shape (n_support_vectors, n_features)
        The support vectors, read-only.
    n_support_ : ndarray of shape (n_classes,)
        Number of support vectors of each class.
    dual_coef_ : ndarray of shape (n_classes - 1, n_support_vectors)
        Coefficients of each support vector against the other classes, in scikit-learn's layout.
    coef_ : ndarray of shape (n_pairs, n_features)
        Feature weights of each of the `n_classes * (n_classes - 1) / 2` pairs of classes,
        read-only. Defined only for `kernel="linear"`.
    intercept_ : ndarray of shape (n_pairs,)
        Intercept of each pair of classes.
    n_iter_ : ndarray of shape (n_pairs,)
        Number of iterations for each pair of classes.
    fit_status_ : int
        0 if every pair converged, and 1 otherwise.
    shape_fit_ : tuple of int
        Shape of the training matrix.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.svm import SVC
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> SVC(C=10).fit(X, [0, 1, 1, 0]).predict([[0.1, 0.1], [0.9, 0.1]])
    array([0, 1])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = Classifier._parameter_rules | {
        "kernel": _KERNEL_NAME | CALLABLE,
        "gamma": OneOf("scale", "auto") | RealRange(0),
        "coef0": RealRange(),
        "degree": _DEGREE,
        "C": RealRange(0, exclusive=True) | INFINITY,
        "probability": Rule(
            "False; for probabilities, use CalibratedClassifierCV(SVC(), ensemble=False)",
            lambda value: value in (False, "deprecated"),
        ),
        "shrinking": BOOLEAN,
        "tol": RealRange(0, exclusive=True),
        "cache_size": RealRange(0, exclusive=True),
        "class_weight": CLASS_WEIGHT,
        "max_iter": IntegerRange(-1),
        "decision_function_shape": OneOf("ovr", "ovo"),
        "break_ties": BOOLEAN,
        "random_state": RANDOM_STATE,
    }
    _callable_kernel: _CallableKernel | None
    #: The kernel's hyperparameters at the time of the fit. The keys are also keys in model files.
    _kernel_settings: _core.KernelSettings

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = "deprecated",
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeightLike = None,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: InputLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit a binary SVM to the labelled samples of each pair of classes.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        self._callable_kernel = _CallableKernel(self.kernel, X) if callable(self.kernel) else None
        features = self._check_input(X, self._create_context(), reset=True)
        labels = encode_labels(y, features.n_rows).require_two_classes()
        user_weights = check_sample_weight(sample_weight, features.n_rows)
        weights = labels.labelled_mask * (1.0 if user_weights is None else user_weights)
        self.class_weight_ = compute_class_weights(self.class_weight, labels)
        self.classes_ = labels.classes
        codes = labels.codes.clip(0).astype(np.uint32)
        costs = self._compute_costs(codes, weights)
        kernel_name = self.kernel if isinstance(self.kernel, str) else "precomputed"
        variance, has_large_offset = self._compute_scale(features, weights > 0)
        self._kernel_settings = {
            "kernel": kernel_name,
            "gamma": self._resolve_gamma(features.n_columns, variance),
            "coef0": float(self.coef0),
            "degree": int(self.degree),
        }
        auto_max_iter = max(_MIN_AUTO_ITER, _AUTO_ITER_PER_SAMPLE * features.n_rows)
        settings: _core.SvmSettings = {
            "tolerance": max(self.tol, _MIN_TOLERANCE),
            "max_iterations": auto_max_iter if self.max_iter < 0 else self.max_iter,
            "cache_bytes": int(min(self.cache_size, _MAX_CACHE_MEGABYTES) * 2**20),
        }
        # The solver centers `X` only for a dense RBF kernel. With the other kernels that it
        # computes, a large offset needs float64 to limit cancellation.
        is_centered = kernel_name == "rbf" and not features.is_sparse
        needs_float64 = has_large_offset and not is_centered and kernel_name != "precomputed"
        with self._open_progress_context("SVC") as context:
            solver_input = (
                features.to_dtype(np.dtype(float), context) if needs_float64 else features
            )
            binary_fits = _core.fit_svm(
                context,
                solver_input.matrix,
                codes,
                len(self.classes_),
                costs,
                self._kernel_settings,
                settings,
            )
        self.fit_status_ = int(not all(binary_fit.converged for binary_fit in binary_fits))
        warn_unless_converged(not self.fit_status_, None if self.max_iter < 0 else self.max_iter)
        self._set_fitted_attributes(features, codes, binary_fits)
        return self

    def _check_input(self, X: InputLike, context: _core.CallContext, *, reset: bool) -> Features:
        """Validate `X`, or with a callable kernel its kernel matrix."""
        if self._callable_kernel:
            X = self._callable_kernel.compute_matrix(X)
        return check_features(self, X, context, reset=reset)

    def _compute_costs(self, codes: NDArray[np.uint32], weights: FloatArray) -> Float64Array:
        """Return the upper bound of each sample's dual variable."""
        with np.errstate(over="ignore"):
            costs = min(self.C, _MAX_COST) * self.class_weight_[codes] * weights
        costs = np.minimum(costs, _MAX_COST)
        zero_cost_codes = np.flatnonzero(np.bincount(codes, costs, len(self.classes_)) == 0)
        if len(zero_cost_codes):
            label = self.classes_.tolist()[zero_cost_codes[0]]
            raise ValueError(
                f"every sample of the class {label!r} has a weight of zero; give it a positive "
                "sample_weight and class_weight, or remove its samples"
            )
        return costs

    def _compute_scale(self, features: Features, training_mask: BoolArray) -> tuple[float, bool]:
        """Return the variance of all training values, and whether they have a large offset."""
        moments = _core.compute_column_moments(
            self._create_context(), features.matrix, training_mask.astype(float)
        )
        means = moments.mean
        with np.errstate(over="ignore", invalid="ignore"):
            mean_variance = moments.scatter.mean() / training_mask.sum()
            has_large_offset = bool(np.mean(means**2) > _LARGE_OFFSET_RATIO * mean_variance)
            return mean_variance + means.var(), has_large_offset

    def _resolve_gamma(self, n_features: int, variance: float) -> float:
        if self.gamma == "auto":
            return 1 / n_features
        if self.gamma != "scale":
            return float(self.gamma)
        if not np.isfinite(variance):
            raise ValueError("X is so large that its variance overflows in gamma='scale'; scale X")
        return float(1 / (n_features * variance)) if variance > _MIN_VARIANCE else 1.0

    def _set_fitted_attributes(
        self, features: Features, codes: NDArray[np.uint32], binary_fits: list[_core.BinarySvmFit]
    ) -> None:
        pair_supports = [binary_fit.support for binary_fit in binary_fits]
        # A fit with no iterations still needs one support vector, whose coefficients are zero.
        support = (
            np.unique(np.concatenate(pair_supports))
            if any(map(len, pair_supports))
            else np.zeros(1, np.int64)
        )
        self.support_ = support[np.argsort(codes[support], kind="stable")].astype(np.int32)
        sample_to_column = np.zeros(features.n_rows, np.intp)
        sample_to_column[self.support_] = np.arange(len(support))
        n_classes = len(self.classes_)
        coefficients = np.zeros((n_classes - 1, len(support)))
        for (first_class, second_class), sample_indices, binary_fit in zip(
            combinations(range(n_classes), 2), pair_supports, binary_fits, strict=True
        ):
            # The row is the index of the opposing class among the other `n_classes - 1` classes.
            rows = np.where(codes[sample_indices] == first_class, second_class - 1, first_class)
            coefficients[rows, sample_to_column[sample_indices]] = binary_fit.dual_coefficients
        # With two classes, scikit-learn's decision values are positive for `classes_[1]`.
        sign = -1 if n_classes == 2 else 1
        self.dual_coef_ = sign * coefficients
        self.intercept_ = sign * np.array([binary_fit.intercept for binary_fit in binary_fits])
        self.n_support_ = np.bincount(codes[support], minlength=n_classes).astype(np.int32)
        # With a precomputed kernel, a support vector is the one-hot selector of its column of `X`.
        is_precomputed = self._kernel_settings["kernel"] == "precomputed"
        samples = sp.eye_array(features.n_rows, format="csr") if is_precomputed else features.array
        self._support_vector_cache = _SupportVectorCache(samples[self.support_])
        self.n_iter_ = np.array([binary_fit.n_iterations for binary_fit in binary_fits], np.int64)
        self.shape_fit_ = features.array.shape

    @property
    def support_vectors_(self) -> FloatArray | CsrMatrix:
        """The training samples at the indices `support_`."""
        vectors = self._support_vector_cache.array
        return get_csr_class()(vectors) if sp.issparse(vectors) else vectors

    @property
    def coef_(self) -> Float64Array:
        """Feature weights of each pair of classes, if the kernel is linear."""
        if not self.__sklearn_is_fitted__() or self._kernel_settings["kernel"] != "linear":
            raise AttributeError("coef_ is available only after a fit with kernel='linear'")
        support_codes = np.repeat(np.arange(len(self.classes_)), self.n_support_)
        pair_coefficients = [
            self.dual_coef_[second_class - 1] * (support_codes == first_class)
            + self.dual_coef_[first_class] * (support_codes == second_class)
            for first_class, second_class in combinations(range(len(self.classes_)), 2)
        ]
        weights = to_dense(sp.csr_array(np.array(pair_coefficients)) @ self.support_vectors_)
        # Read-only, since a write would have no effect on predictions.
        weights.flags.writeable = False
        return weights

    def decision_function(self, X: InputLike) -> FloatArray:
        """Compute the decision values of each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        scores : ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            With two classes, a value that is positive for `classes_[1]`. Otherwise, with "ovr",
            each class's vote count plus a confidence in (-1/3, 1/3), and with "ovo", the decision
            value of each pair of classes.
        """
        check_is_fitted(self)
        is_binary = len(self.classes_) == 2
        is_pairwise = is_binary or self.decision_function_shape == "ovo"
        scores, dtype = self._compute_decision_values(X, is_pairwise=is_pairwise)
        if not is_pairwise:
            return cast_result(_add_confidences_to_votes(scores), dtype)
        return cast_result(scores[:, 0] if is_binary else scores, dtype)

    def predict(self, X: InputLike) -> LabelArray:
        """Predict the class with the most pairwise votes for each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(y_pred)s
        """
        check_is_fitted(self)
        n_classes = len(self.classes_)
        scores, _ = self._compute_decision_values(X, is_pairwise=n_classes == 2)
        if n_classes == 2:
            return self.classes_[(scores[:, 0] > 0).astype(np.intp)]
        votes = _add_confidences_to_votes(scores) if self.break_ties else scores[:, :n_classes]
        return self.classes_[votes.argmax(axis=1)]

    def _compute_decision_values(
        self, X: InputLike, *, is_pairwise: bool
    ) -> tuple[Float64Array, FloatDType]:
        """Return the decision values, and the dtype for public results.

        If `is_pairwise`, there is a column for each pair of classes. Otherwise the vote count of
        each class is followed by the summed decision values of each class.
        """
        context = self._create_context()
        features = self._check_input(X, context, reset=False)
        support_vectors = self._support_vector_cache.get_packed(context, self._kernel_settings)
        scores = support_vectors.compute_decision_values(
            context,
            features.matrix,
            self.n_support_.tolist(),
            as_c_contiguous(self.dual_coef_),
            as_c_contiguous(self.intercept_),
            is_pairwise,
        )
        return scores, features.dtype

    def _get_fitted_state(self) -> StateDict:
        if self._callable_kernel:
            raise TypeError(
                "SVC was fitted with a callable kernel, which a model file cannot store; "
                "use kernel='precomputed'"
            )
        support_vectors = Features.from_array(self.support_vectors_, self._create_context())
        return {
            **get_feature_state(self),
            **StoredRows(support_vectors).to_state(),
            **self._kernel_settings,
            "classes": self.classes_,
            "class_weights": self.class_weight_,
            "support": self.support_,
            "n_support": self.n_support_,
            "coefficients": self.dual_coef_,
            "intercepts": self.intercept_,
            "steps": self.n_iter_,
            "status": self.fit_status_,
            "n_fitted": self.shape_fit_[0],
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        support_vectors = StoredRows.from_state(state, restore_feature_state(self, state)).array
        self._support_vector_cache = _SupportVectorCache(support_vectors)
        self._kernel_settings = {
            "kernel": state.read_value("kernel", _KERNEL_NAME),
            "gamma": state.read_value("gamma", RealRange(0)),
            "coef0": state.read_value("coef0", RealRange()),
            "degree": state.read_value("degree", _DEGREE),
        }
        self.classes_ = restore_classes(state)
        n_classes = len(self.classes_)
        n_pairs = n_classes * (n_classes - 1) // 2
        n_vectors = support_vectors.shape[0]
        self.class_weight_ = state.read_array("class_weights", (n_classes,), np.float64)
        self.support_ = state.read_array("support", (n_vectors,), np.int32)
        self.n_support_ = state.read_array("n_support", (n_classes,), np.int32)
        if self.n_support_.min() < 0 or self.n_support_.sum() != n_vectors:
            raise ValueError(
                f"n_support is {self.n_support_}; it must be non-negative and sum to the number "
                f"of support vectors, {n_vectors}"
            )
        self.dual_coef_ = state.read_array("coefficients", (n_classes - 1, n_vectors), np.float64)
        self.intercept_ = state.read_array("intercepts", (n_pairs,), np.float64)
        self.n_iter_ = state.read_array("steps", (n_pairs,), np.int64)
        self.fit_status_ = state.read_value("status", IntegerRange(0, 1))
        self.shape_fit_ = (state.read_value("n_fitted", IntegerRange(1)), self.n_features_in_)
        self._callable_kernel = None

    def __sklearn_tags__(self) -> CapabilityTags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags


def _add_confidences_to_votes(votes_and_confidences: Float64Array) -> Float64Array:
    """Map each confidence into (-1/3, 1/3) and add it to the votes, so that it only breaks ties."""
    votes, confidences = np.hsplit(votes_and_confidences, 2)
    return votes + confidences / (3 * (abs(confidences) + 1))
